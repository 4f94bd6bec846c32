#include "emu/config/rule_values.h"

#include <errno.h>

#include "hw/faults.h"
#include "hw/queues.h"
#include "verbs/mem/pgsz.h"

static bool store_quantity(const struct key *key, const char *value, const struct word *units,
			   void *field)
{
	uint64_t quantity;

	return parse_quantity(value, units, &quantity) && key_store(key, quantity, field);
}

bool parse_chance(const struct key *key, const char *value, void *field)
{
	static const struct word percent[] = { { "%", FAULT_CERTAIN / 100 }, { 0 } };

	return store_quantity(key, value, percent, field);
}

bool parse_time(const struct key *key, const char *value, void *field)
{
	static const struct word units[] = {
		{ "ns", 1 },	{ "us", USEC }, { "\u00b5s", USEC },
		{ "ms", MSEC }, { "s", SEC },	{ 0 },
	};

	return store_quantity(key, value, units, field);
}

bool parse_rate(const struct key *key, const char *value, void *field)
{
	static const struct word units[] = {
		{ "kbit", 1000 },	{ "Mbit", 1000000 },
		{ "Gbit", 1000000000 }, { "kbit/s", 1000 },
		{ "Mbit/s", 1000000 },	{ "Gbit/s", 1000000000 },
		{ "kbps", 1000 },	{ "Mbps", 1000000 },
		{ "Gbps", 1000000000 }, { 0 },
	};

	return store_quantity(key, value, units, field);
}

static bool store_kind(const char *value, const struct word *kinds, enum fault_kind *field)
{
	const struct word *kind = find_word(kinds, value);

	if (kind)
		*field = kind->value;
	return kind;
}

bool parse_port(const struct key *key, const char *value, void *field)
{
	static const struct word kinds[] = {
		{ "down", FAULT_PORT_DOWN },
		{ "up", FAULT_PORT_UP },
		{ 0 },
	};

	return store_kind(value, kinds, field);
}

bool parse_gids(const struct key *key, const char *value, void *field)
{
	static const struct word fates[] = { { "keep", false }, { "drop", true }, { 0 } };
	const struct word *fate = find_word(fates, value);

	if (fate)
		*(bool *)field = fate->value;
	return fate;
}

bool parse_device(const struct key *key, const char *value, void *field)
{
	static const struct word kinds[] = {
		{ "remove", FAULT_DEVICE_REMOVE },
		{ "add", FAULT_DEVICE_ADD },
		{ 0 },
	};

	return store_kind(value, kinds, field);
}

bool parse_fatal(const struct key *key, const char *value, void *field)
{
	static const struct word kinds[] = {
		{ "qp", FAULT_FATAL_QP },
		{ "cq", FAULT_FATAL_CQ },
		{ "srq", FAULT_FATAL_SRQ },
		{ "device", FAULT_FATAL_DEVICE },
		{ 0 },
	};

	return store_kind(value, kinds, field);
}

bool parse_side(const struct key *key, const char *value, void *field)
{
	static const struct word kinds[] = {
		{ "send", FAULT_SEND_STATUS },
		{ "recv", FAULT_RECV_STATUS },
		{ 0 },
	};

	return store_kind(value, kinds, field);
}

static const char *skip_prefix(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
}

bool parse_verb(const struct key *key, const char *value, void *field)
{
	// clang-format off
	static const char *const verbs[] = {
		"open_device", "query_device", "query_port", "alloc_pd", "dealloc_pd",
		"reg_mr", "rereg_mr", "dereg_mr", "alloc_mw", "dealloc_mw",
		"create_comp_channel", "create_cq", "resize_cq", "destroy_cq",
		"create_qp", "open_qp", "modify_qp", "query_qp", "destroy_qp",
		"create_srq", "modify_srq", "query_srq", "destroy_srq", "create_ah", "destroy_ah",
		"attach_mcast", "detach_mcast", "open_xrcd", "close_xrcd",
		"post_send", "post_recv", "post_srq_recv",
	};
	// clang-format on
	struct fault_rule *rule = field;

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(verbs[i], skip_prefix(value, "ibv_")))
			rule->name = verbs[i];
	return rule->name;
}

bool parse_errno(const struct key *key, const char *value, void *field)
{
	uint64_t number;

	if (!parse_number(value, &number))
		number = 0;
	for (int err = 1; err <= EHWPOISON; err++) {
		const char *name = strerrorname_np(err);

		if (name && (number == (uint64_t)err || !strcasecmp(name, value))) {
			*(int *)field = err;
			return true;
		}
	}
	return false;
}

bool parse_status(const struct key *key, const char *value, void *field)
{
	/* Those that a CQE can say. */
	static const enum ibv_wc_status statuses[] = {
		IBV_WC_LOC_LEN_ERR,    IBV_WC_LOC_QP_OP_ERR,   IBV_WC_LOC_PROT_ERR,
		IBV_WC_WR_FLUSH_ERR,   IBV_WC_MW_BIND_ERR,     IBV_WC_BAD_RESP_ERR,
		IBV_WC_LOC_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR,
		IBV_WC_REM_OP_ERR,     IBV_WC_RETRY_EXC_ERR,   IBV_WC_RNR_RETRY_EXC_ERR,
		IBV_WC_REM_ABORT_ERR,  IBV_WC_GENERAL_ERR,
	};
	uint64_t number;

	if (!parse_number(value, &number))
		number = IBV_WC_SUCCESS;
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		const char *name = skip_prefix(wc_status_name(statuses[i]), "IBV_WC_");

		if (number == statuses[i] || !strcasecmp(name, skip_prefix(value, "IBV_WC_"))) {
			*(enum ibv_wc_status *)field = statuses[i];
			return true;
		}
	}
	return false;
}

bool parse_year(const struct key *key, const char *value, void *field)
{
	static const struct word years[] = {
		{ "2019", PGSZ_2019 },
		{ "2020", PGSZ_2020 },
		{ "earlier", PGSZ_2020 },
		{ 0 },
	};
	const struct word *year = find_word(years, value);
	struct fault_rule *rule = field;

	if (!year)
		return false;
	rule->name = PGSZ_SETTING;
	rule->value = (int)year->value;
	return true;
}

#define OP(name) (1U << OP_##name)
#define OPS(first, last) (2 * OP(last) - OP(first))

/* Each stands for a set of operations, in any service. */
static const struct word operations[] = {
	{ "send", OPS(SEND_FIRST, SEND_ONLY_IMM) | OP(SEND_LAST_INV) | OP(SEND_ONLY_INV) },
	{ "send_first", OP(SEND_FIRST) },
	{ "send_middle", OP(SEND_MIDDLE) },
	{ "send_last", OP(SEND_LAST) | OP(SEND_LAST_IMM) | OP(SEND_LAST_INV) },
	{ "send_only", OP(SEND_ONLY) | OP(SEND_ONLY_IMM) | OP(SEND_ONLY_INV) },
	{ "write", OPS(WRITE_FIRST, WRITE_ONLY_IMM) },
	{ "write_first", OP(WRITE_FIRST) },
	{ "write_middle", OP(WRITE_MIDDLE) },
	{ "write_last", OP(WRITE_LAST) | OP(WRITE_LAST_IMM) },
	{ "write_only", OP(WRITE_ONLY) | OP(WRITE_ONLY_IMM) },
	{ "read", OP(READ_REQUEST) },
	{ "read_response", OPS(READ_RESPONSE_FIRST, READ_RESPONSE_ONLY) },
	{ "atomic", OP(CMP_SWAP) | OP(FETCH_ADD) },
	{ "atomic_ack", OP(ATOMIC_ACK) },
	{ "ack", OP(ACK) },
	{ 0 },
};

/* Takes what `name` stands for out of the set of spared opcodes. */
static bool take_opcode(uint8_t *spared, const char *name)
{
	const struct word *set = find_word(operations, name);
	uint64_t number;

	if (set) {
		for (size_t opcode = 0; opcode < ARRAY_SIZE(opcodes); opcode++)
			if (set->value >> (opcode & ~SERVICE_MASK) & 1)
				clrbit(spared, opcode);
		return true;
	}
	if (!parse_number(name, &number) || number >= ARRAY_SIZE(opcodes) || !opcodes[number].name)
		return false;
	clrbit(spared, number);
	return true;
}

bool parse_opcodes(const struct key *key, const char *value, void *field)
{
	memset(field, 0xff, key->size);
	for (char *rest = strdupa(value); rest;)
		if (!take_opcode(field, strsep(&rest, ":")))
			return false;
	return true;
}

bool parse_queue(const struct key *key, const char *value, void *field)
{
	struct fault_rule *rule = field;

	rule->has_queue = parse_number(value, &rule->queue) && rule->queue <= UINT32_MAX;
	return rule->has_queue;
}
