#include "emu/config/keys.h"
#include "emu/config/rule_values.h"
#include "hw/faults.h"
#include "hw/port.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "emu/config/drivers.h"
#include "emu/config/nic_values.h"
#include "util/text.h"
#include "verbs/device.h"
#include "verbs/mem/phys.h"

/* Queue numbers and key indexes have 24 bits, in every descriptor and on the wire. */
#define MAX_OBJECTS (1U << 24)

static bool parse_integer(const struct key *key, const char *value, void *field)
{
	uint64_t number;

	return parse_size(value, &number) && key_store(key, number, field);
}

static bool parse_path(const struct key *key, const char *value, void *field)
{
	return *value && (size_t)snprintf(field, key->size, "%s", value) < key->size;
}

/* clang-format off */
#define FIELD(type, member) offsetof(type, member), sizeof(((type *)0)->member)
#define NIC(member) FIELD(struct device_config, member)
#define WHOLE 0, 0
#define BOUNDS(least, most) .min = (least), .max = (most)
/* Its bounds hold for any vendor. What one provider cannot express is left to its driver. */
#define LIMIT(member, least, most, flags) \
	{ #member, KEY_NIC | KEY_LIMIT | (flags), parse_integer, NIC(nic.model.member), BOUNDS(least, most) }
#define MTUS "256, 512, 1024, 2048 or 4096", BOUNDS(256, MAX_PAYLOAD)

#define RULE(member) FIELD(struct fault_rule, member)
#define KIND(name) (1U << FAULT_##name)
#define KINDS(first, last) (2 * KIND(last) - KIND(first))
#define ALL_KINDS KINDS(DROP, SETTING)
#define COUNTED_KINDS (ALL_KINDS & ~(KIND(RATE) | KINDS(PORT_UP, DEVICE_ADD) | KIND(SETTING)))
#define CHANCE parse_chance, RULE(chance), "a percentage from 0% to 100%", BOUNDS(0, FAULT_CERTAIN)
#define DURATION(member) \
	parse_time, RULE(member), "a time from 1ns to 3600s, such as 500us or 2ms", BOUNDS(1, 3600 * SEC)
#define COUNT(member) parse_integer, RULE(member), "a number from 1 up", BOUNDS(1, UINT64_MAX)

const struct key config_keys[] = {
	LIMIT(max_mr_size, 1, UINT64_MAX, KEY_DEVINFO | KEY_HEX),
	LIMIT(page_size_cap, 1, UINT64_MAX, KEY_DEVINFO | KEY_HEX),
	LIMIT(max_qp, 1, MAX_OBJECTS, KEY_DEVINFO),
	LIMIT(max_qp_wr, 1, INT32_MAX, KEY_DEVINFO),
	LIMIT(max_sge, 1, INT32_MAX, KEY_DEVINFO),
	LIMIT(max_sge_rd, 0, INT32_MAX, KEY_DEVINFO | KEY_ZERO_UNREPORTED),
	LIMIT(max_cq, 1, MAX_OBJECTS, KEY_DEVINFO),
	LIMIT(max_cqe, 1, INT32_MAX, KEY_DEVINFO),
	LIMIT(max_mr, 1, MAX_OBJECTS, KEY_DEVINFO),
	LIMIT(max_pd, 1, MAX_OBJECTS, KEY_DEVINFO),
	LIMIT(max_qp_rd_atom, 0, UINT8_MAX, KEY_DEVINFO),
	LIMIT(max_res_rd_atom, 0, INT32_MAX, KEY_DEVINFO | KEY_ZERO_UNREPORTED),
	LIMIT(max_qp_init_rd_atom, 0, UINT8_MAX, KEY_DEVINFO),
	LIMIT(max_mw, 0, MAX_OBJECTS, KEY_DEVINFO | KEY_ZERO_UNREPORTED),
	LIMIT(max_mcast_grp, 0, INT32_MAX, KEY_DEVINFO),
	LIMIT(max_mcast_qp_attach, 0, INT32_MAX, KEY_DEVINFO),
	LIMIT(max_total_mcast_qp_attach, 0, INT32_MAX, KEY_DEVINFO),
	LIMIT(max_ah, 0, INT32_MAX, KEY_DEVINFO | KEY_ZERO_UNREPORTED),
	LIMIT(max_srq, 0, MAX_OBJECTS, KEY_DEVINFO),
	LIMIT(max_srq_wr, 0, INT32_MAX, KEY_DEVINFO | KEY_OPTIONAL),
	LIMIT(max_srq_sge, 0, INT32_MAX, KEY_DEVINFO | KEY_OPTIONAL),
	LIMIT(max_pkeys, 0, UINT16_MAX, KEY_DEVINFO | KEY_ZERO_UNREPORTED),
	LIMIT(local_ca_ack_delay, 0, 31, KEY_DEVINFO),
	LIMIT(max_msg_sz, 1, 2 * GiB, KEY_DEVINFO | KEY_HEX),
	LIMIT(gid_tbl_len, 1, 1024, KEY_DEVINFO),
	LIMIT(max_send_wqe, 0, INT32_MAX, 0),
	LIMIT(max_recv_wqe, 0, INT32_MAX, 0),
	LIMIT(max_read_wqe, 0, INT32_MAX, 0),
	LIMIT(max_inline_data, 0, INT32_MAX, 0),
	LIMIT(cqe_size, 0, INT32_MAX, 0),
	LIMIT(min_ext_sge, 0, INT32_MAX, 0),
	LIMIT(first_qpn, QPN_GSI + 1, MAX_OBJECTS / 2, KEY_HEX),

	/* The model. */
	{ "like", KEY_NIC, .parse = NULL },
	{ "hca", KEY_NIC, .parse = NULL },

	/* The front end. */
	{ "pci", KEY_NIC, parse_path, NIC(pci_socket),
	  .expected = "a path of at most 107 bytes, for the socket that QEMU connects to" },

	/* The port. */
	{ "name", KEY_NIC, parse_nic_name, NIC(nic.name),
	  .expected = "1 to 63 letters, digits, '_', '-' or '.', and start with a letter or digit" },
	{ "addr", KEY_NIC, parse_address, NIC(link),
	  .expected = "the IPv4 or IPv6 address of one interface, or an interface's name" },
	{ "net", KEY_NIC, parse_net, NIC(link),
	  .expected = "an address and a prefix length, as in 192.0.2.1/24 or 2001:db8::1/64, and neither loopback nor link-local" },
	{ "mtu", KEY_NIC, parse_power_of_two, NIC(link.mtu), MTUS },
	{ "active_mtu", KEY_NIC | KEY_DEVINFO | KEY_OPTIONAL, parse_power_of_two, NIC(link.mtu), MTUS },
	{ "udp_port", KEY_NIC, parse_integer, NIC(link.udp_port), BOUNDS(1, UINT16_MAX) },
	{ "socket_buffer", KEY_NIC, parse_integer, NIC(link.socket_buffer),
	  "a size from 32K to 1G", BOUNDS(32 * KiB, GiB) },
	{ "gso", KEY_NIC, parse_is_off, NIC(link.no_gso), .expected = "on or off" },
	{ "first_gid", KEY_NIC, parse_integer, NIC(first_gid), BOUNDS(0, UINT8_MAX) },

	/* The host. */
	{ "sysfs_refresh", KEY_NIC, parse_time, NIC(sysfs_refresh),
	  "a time from 10ms to 3600s, such as 1s", BOUNDS(10 * MSEC, 3600 * SEC) },

	/* Memory. */
	{ "pages", KEY_NIC, parse_pages, NIC(memory),
	  .expected = "scattered, contiguous, random, or a power of two from 4K to 1G, such as 2M" },
	{ "max_segment", KEY_NIC, parse_integer, NIC(memory.max_segment),
	  "a size from 4K to 0xffffffff", BOUNDS(HOST_PAGE, UINT32_MAX) },
	{ "page_sizes", KEY_NIC, parse_page_sizes, NIC(nic.model.mr_page_sizes),
	  .expected = "powers of two from 4K up, as in 4K:2M:1G, or their bitmap, as in 0xfffff000" },
	{ "memlock", KEY_NIC, parse_memlock, NIC(memory), .expected = "rlimit, or a size such as 64M" },
	{ "mtt_entries", KEY_NIC, parse_integer, NIC(nic.model.mtt_entries),
	  "a number above 0", BOUNDS(1, UINT64_MAX) },
	{ "page_list", KEY_NIC, parse_page_list, WHOLE,
	  .expected = "a 32-bit number of pages, or one of" },
	{ "fmr_pages", KEY_NIC, parse_integer, NIC(memory.fmr_pages), BOUNDS(1, FMR_MOST_PAGES) },

	/* Faults. One whose value is a chance may also stand alone. */
	{ "drop", KEY_FAULT, CHANCE, KIND(DROP) },
	{ "duplicate", KEY_FAULT, CHANCE, KIND(DUPLICATE) },
	{ "reorder", KEY_FAULT, CHANCE, KIND(REORDER) },
	{ "corrupt", KEY_FAULT, CHANCE, KIND(CORRUPT) },
	{ "ecn", KEY_FAULT, CHANCE, KIND(ECN) },
	{ "delay", KEY_FAULT, DURATION(delay), KIND(DELAY) },
	{ "rate", KEY_FAULT, parse_rate, RULE(rate), "a rate from 1kbit to 1000Gbit, such as 100Mbit",
	  BOUNDS(1000, UINT64_C(1000000000000)), KIND(RATE) },
	{ "port", KEY_FAULT, parse_port, RULE(kind), "down or up", .kinds = KIND(PORT_DOWN) },
	{ "device", KEY_FAULT, parse_device, RULE(kind), "remove or add", .kinds = KIND(DEVICE_REMOVE) },
	{ "fatal", KEY_FAULT, parse_fatal, RULE(kind), "qp, cq, srq or device", .kinds = KIND(FATAL_QP) },
	{ "fail", KEY_FAULT, parse_verb, WHOLE, "a verb that can be failed, such as reg_mr or create_qp",
	  .kinds = KIND(CALL) },
	{ "status", KEY_FAULT, parse_status, RULE(status),
	  "an error that a CQE can carry, such as rem_access_err or IBV_WC_RETRY_EXC_ERR",
	  .kinds = KIND(SEND_STATUS) },
	{ "rnr", KEY_FAULT, CHANCE, KIND(RNR) },
	{ "late_completion", KEY_FAULT, DURATION(delay), KIND(LATE_COMPLETION) },
	{ "late_read", KEY_FAULT, DURATION(delay), KIND(LATE_READ) },
	/* The NIC stands still for this long. */
	{ "late_placement", KEY_FAULT, parse_time, RULE(delay), "a time from 1ns to 100ms, such as 50us",
	  BOUNDS(1, 100 * MSEC), KIND(LATE_PLACEMENT) },
	{ "pgsz", KEY_FAULT, parse_year, WHOLE, "2019, or 2020 (also called earlier)",
	  .kinds = KIND(SETTING) },

	/* What follows a fault in its rule. */
	{ "nic", KEY_RULE, parse_nic_name, RULE(nic), "the name of a NIC", .kinds = ALL_KINDS },
	{ "qp", KEY_RULE, parse_integer, RULE(qpn), "a QP number, such as 0x11a",
	  BOUNDS(1, QPN_MULTICAST - 1), (COUNTED_KINDS | KIND(RATE)) & ~KIND(CALL) },
	{ "cq", KEY_RULE, parse_queue, WHOLE, "its number, such as 0x40", .kinds = KIND(FATAL_CQ) },
	{ "srq", KEY_RULE, parse_queue, WHOLE, "its number, such as 0x40", .kinds = KIND(FATAL_SRQ) },
	{ "opcode", KEY_RULE | KEY_PICKS_PACKET, parse_opcodes, RULE(spared_opcodes),
	  "send, write, read, read_response, atomic, atomic_ack, ack, one part such as write_last, or a BTH opcode",
	  .kinds = KINDS(DROP, FATAL_DEVICE) & COUNTED_KINDS },
	{ "nth", KEY_RULE | KEY_PICKS_PACKET, COUNT(nth), COUNTED_KINDS },
	{ "every", KEY_RULE | KEY_PICKS_PACKET, COUNT(every), COUNTED_KINDS },
	{ "count", KEY_RULE | KEY_PICKS_PACKET, COUNT(count), COUNTED_KINDS },
	{ "chance", KEY_RULE | KEY_PICKS_PACKET, CHANCE, COUNTED_KINDS },
	{ "after", KEY_RULE, DURATION(after), ALL_KINDS },
	{ "for", KEY_RULE, DURATION(duration), ALL_KINDS & ~KINDS(PORT_UP, FATAL_SRQ) },
	{ "gids", KEY_RULE, parse_gids, RULE(drops_gids), "keep or drop", .kinds = KIND(PORT_DOWN) },
	{ "by", KEY_RULE, DURATION(delay), KIND(REORDER) },
	{ "jitter", KEY_RULE, DURATION(jitter), KIND(DELAY) | KINDS(LATE_COMPLETION, LATE_PLACEMENT) },
	{ "errno", KEY_RULE, parse_errno, RULE(value), "an errno, such as ENOMEM or 12",
	  .kinds = KIND(CALL) },
	{ "queue", KEY_RULE, parse_side, RULE(kind), "send or recv",
	  .kinds = KINDS(SEND_STATUS, RECV_STATUS) },
	{ 0 },
};
/* clang-format on */

const struct key *key_find(const char *name, unsigned int flags)
{
	for (const struct key *key = config_keys; key->name; key++)
		if (key->flags & flags && !strcmp(key->name, name))
			return key;
	return NULL;
}

static void append_expected(const struct key *key, struct refusal *why)
{
	if (key->expected)
		refusal_append(why, "%s", key->expected);
	else
		refusal_append(why, "a number from %" PRIu64 " to %" PRIu64, key->min, key->max);
	if (key->parse == parse_page_list)
		for (const struct driver_limits *driver = driver_limits; driver->name; driver++)
			refusal_append(why, " %s", driver->name);
}

int key_set(const struct key *key, void *target, const char *value, struct refusal *why)
{
	if (!key->parse || key->parse(key, value, (char *)target + key->offset))
		return 0;
	if (*value)
		refuse(why, "bad-value", EINVAL, "%s is '%.80s', but must be ", key->name, value);
	else
		refuse(why, "bad-value", EINVAL, "%s needs a value: ", key->name);
	append_expected(key, why);
	return -EINVAL;
}

bool key_store(const struct key *key, uint64_t number, void *field)
{
	if (number < key->min || number > key->max)
		return false;
	if (key->size == sizeof(uint64_t))
		*(uint64_t *)field = number;
	else if (key->size == sizeof(uint32_t))
		*(uint32_t *)field = number;
	else
		*(uint16_t *)field = number;
	return true;
}

uint64_t key_get(const struct key *key, const void *target)
{
	const void *field = (const char *)target + key->offset;

	if (key->size == sizeof(uint64_t))
		return *(const uint64_t *)field;
	return key->size == sizeof(uint32_t) ? *(const uint32_t *)field : *(const uint16_t *)field;
}

char *next_item(char **rest, char **value)
{
	char *from = *rest, *to = *rest, *name;

	*value = *rest;
	for (; *from && (*from != ',' || from[1] == ','); from++) {
		*to++ = *from;
		from += *from == ',';
	}
	*rest = *from ? from + 1 : NULL;
	*to = '\0';
	name = text_trim(strsep(value, "="));
	if (*value)
		*value = text_trim(*value);
	return name;
}
