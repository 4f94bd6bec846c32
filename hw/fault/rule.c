#include "hw/faults.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "hw/core/work.h"

#define MAX_TIME (3600 * SEC)
/* The NIC stands still for this long. */
#define MAX_PLACEMENT_DELAY (100 * MSEC)
#define REORDER_DELAY (100 * USEC)
#define MAX_RATE UINT64_C(1000000000000)

/* Returns NULL, or what the value should have been. */
typedef const char *value_parser(struct fault_rule *rule, const char *value);

static const char *parse_time(const char *text, uint64_t *time)
{
	static const struct word units[] = {
		{ "ns", 1 },	{ "us", USEC }, { "\u00b5s", USEC },
		{ "ms", MSEC }, { "s", SEC },	{ 0 },
	};

	if (parse_quantity(text, units, time) && *time && *time <= MAX_TIME)
		return NULL;
	return "a time from 1ns to 3600s, such as 500us or 2ms";
}

static const char *parse_positive(const char *text, uint64_t *count)
{
	return parse_number(text, count) && *count ? NULL : "a number from 1 up";
}

static const char *parse_chance(struct fault_rule *rule, const char *value)
{
	static const struct word percent[] = { { "%", FAULT_CERTAIN / 100 }, { 0 } };

	if (!parse_quantity(value, percent, &rule->chance) || rule->chance > FAULT_CERTAIN)
		return "a percentage from 0% to 100%";
	return NULL;
}

static const char *parse_delay(struct fault_rule *rule, const char *value)
{
	const char *expected = parse_time(value, &rule->delay);

	if (rule->kind == FAULT_LATE_PLACEMENT && (expected || rule->delay > MAX_PLACEMENT_DELAY))
		return "a time from 1ns to 100ms, such as 50us";
	return expected;
}

static const char *parse_rate(struct fault_rule *rule, const char *value)
{
	static const struct word units[] = {
		{ "kbit", 1000 },	{ "Mbit", 1000000 },
		{ "Gbit", 1000000000 }, { "kbit/s", 1000 },
		{ "Mbit/s", 1000000 },	{ "Gbit/s", 1000000000 },
		{ "kbps", 1000 },	{ "Mbps", 1000000 },
		{ "Gbps", 1000000000 }, { 0 },
	};

	if (parse_quantity(value, units, &rule->rate) && rule->rate <= MAX_RATE &&
	    rule->rate >= 1000)
		return NULL;
	return "a rate from 1kbit to 1000Gbit, such as 100Mbit";
}

static const char *parse_kind(struct fault_rule *rule, const char *value, const struct word *kinds,
			      const char *expected)
{
	const struct word *kind = find_word(kinds, value);

	if (!kind)
		return expected;
	rule->kind = kind->value;
	return NULL;
}

static const char *parse_port(struct fault_rule *rule, const char *value)
{
	static const struct word kinds[] = {
		{ "down", FAULT_PORT_DOWN },
		{ "up", FAULT_PORT_UP },
		{ 0 },
	};

	return parse_kind(rule, value, kinds, "down or up");
}

static const char *parse_fatal(struct fault_rule *rule, const char *value)
{
	static const struct word kinds[] = {
		{ "qp", FAULT_FATAL_QP },
		{ "cq", FAULT_FATAL_CQ },
		{ "srq", FAULT_FATAL_SRQ },
		{ "device", FAULT_FATAL_DEVICE },
		{ 0 },
	};

	return parse_kind(rule, value, kinds, "qp, cq, srq or device");
}

static const char *parse_side(struct fault_rule *rule, const char *value)
{
	static const struct word kinds[] = {
		{ "send", FAULT_SEND_STATUS },
		{ "recv", FAULT_RECV_STATUS },
		{ 0 },
	};

	return parse_kind(rule, value, kinds, "send or recv");
}

static const char *skip_prefix(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
}

static const char *parse_verb(struct fault_rule *rule, const char *value)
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

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(verbs[i], skip_prefix(value, "ibv_")))
			rule->verb = verbs[i];
	return rule->verb ? NULL : "a verb that can be failed, such as reg_mr or create_qp";
}

static const char *parse_errno(struct fault_rule *rule, const char *value)
{
	uint64_t number;

	if (!parse_number(value, &number))
		number = 0;
	for (rule->error = 1; rule->error <= EHWPOISON; rule->error++) {
		const char *name = strerrorname_np(rule->error);

		if (name && (number == (uint64_t)rule->error || !strcasecmp(name, value)))
			return NULL;
	}
	return "an errno, such as ENOMEM or 12";
}

static const char *parse_status(struct fault_rule *rule, const char *value)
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
		rule->status = statuses[i];
		if (number == rule->status ||
		    !strcasecmp(skip_prefix(wc_status_name(rule->status), "IBV_WC_"),
				skip_prefix(value, "IBV_WC_")))
			return NULL;
	}
	return "an error that a CQE can carry, such as rem_access_err or IBV_WC_RETRY_EXC_ERR";
}

static const char *parse_year(struct fault_rule *rule, const char *value)
{
	static const struct word years[] = {
		{ "2019", 2019 },
		{ "2020", 2020 },
		{ "earlier", 2020 },
		{ 0 },
	};
	const struct word *year = find_word(years, value);

	if (!year)
		return "2019, or 2020 (also called earlier)";
	rule->year = year->value;
	return NULL;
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

static bool take_opcode(struct fault_rule *rule, const char *name)
{
	const struct word *set = find_word(operations, name);
	uint64_t number;

	for (size_t opcode = 0; set && opcode < ARRAY_SIZE(opcodes); opcode++)
		if (set->value >> (opcode & ~SERVICE_MASK) & 1)
			clrbit(rule->spared_opcodes, opcode);
	if (set || !parse_number(name, &number) || number >= ARRAY_SIZE(opcodes))
		return set;
	clrbit(rule->spared_opcodes, number);
	return opcodes[number].name;
}

static const char *parse_opcodes(struct fault_rule *rule, const char *value)
{
	char *rest = strdupa(value);

	memset(rule->spared_opcodes, 0xff, sizeof(rule->spared_opcodes));
	while (rest)
		if (!take_opcode(rule, strsep(&rest, ":")))
			return "send, write, read, read_response, atomic, atomic_ack, ack, one part "
			       "such as write_last, or a BTH opcode";
	return NULL;
}

static const char *parse_nic(struct fault_rule *rule, const char *value)
{
	if (!*value || strlen(value) >= sizeof(rule->nic))
		return "the name of a NIC";
	snprintf(rule->nic, sizeof(rule->nic), "%s", value);
	return NULL;
}

static const char *parse_qp(struct fault_rule *rule, const char *value)
{
	if (parse_positive(value, &rule->qpn) || rule->qpn >= QPN_MULTICAST)
		return "a QP number, such as 0x11a";
	return NULL;
}

static const char *parse_queue(struct fault_rule *rule, const char *value)
{
	rule->has_queue = parse_number(value, &rule->queue) && rule->queue <= UINT32_MAX;
	return rule->has_queue ? NULL : "its number, such as 0x40";
}

#define FIELD_PARSER(field, parser)                                                  \
	static const char *parse_##field(struct fault_rule *rule, const char *value) \
	{                                                                            \
		return parser(value, &rule->field);                                  \
	}

FIELD_PARSER(nth, parse_positive)
FIELD_PARSER(every, parse_positive)
FIELD_PARSER(count, parse_positive)
FIELD_PARSER(after, parse_time)
FIELD_PARSER(duration, parse_time)
FIELD_PARSER(jitter, parse_time)

/* The first word of a rule. One that takes a chance may also stand alone. */
static const struct fault_word {
	const char *name;
	enum fault_kind kind;
	value_parser *parse;
} fault_words[] = {
	{ "drop", FAULT_DROP, parse_chance },
	{ "duplicate", FAULT_DUPLICATE, parse_chance },
	{ "reorder", FAULT_REORDER, parse_chance },
	{ "corrupt", FAULT_CORRUPT, parse_chance },
	{ "delay", FAULT_DELAY, parse_delay },
	{ "rate", FAULT_RATE, parse_rate },
	{ "port", FAULT_PORT_DOWN, parse_port },
	{ "fatal", FAULT_FATAL_QP, parse_fatal },
	{ "fail", FAULT_VERB, parse_verb },
	{ "status", FAULT_SEND_STATUS, parse_status },
	{ "rnr", FAULT_RNR, parse_chance },
	{ "late_completion", FAULT_LATE_COMPLETION, parse_delay },
	{ "late_read", FAULT_LATE_READ, parse_delay },
	{ "late_placement", FAULT_LATE_PLACEMENT, parse_delay },
	{ "pgsz", FAULT_PGSZ, parse_year },
};

#define KIND(name) (1U << FAULT_##name)
#define KINDS(first, last) (2 * KIND(last) - KIND(first))
#define ALL_KINDS KINDS(DROP, PGSZ)
#define COUNTED_KINDS (ALL_KINDS & ~(KIND(RATE) | KIND(PORT_UP) | KIND(PGSZ)))

static const struct key {
	const char *name;
	value_parser *parse;
	unsigned int kinds;
	bool picks_packet; /* it makes an event wait for one */
} keys[] = {
	{ "nic", parse_nic, ALL_KINDS, false },
	{ "qp", parse_qp, (COUNTED_KINDS | KIND(RATE)) & ~KIND(VERB), false },
	{ "cq", parse_queue, KIND(FATAL_CQ), false },
	{ "srq", parse_queue, KIND(FATAL_SRQ), false },
	{ "opcode", parse_opcodes, KINDS(DROP, FATAL_DEVICE) & COUNTED_KINDS, true },
	{ "nth", parse_nth, COUNTED_KINDS, true },
	{ "every", parse_every, COUNTED_KINDS, true },
	{ "count", parse_count, COUNTED_KINDS, true },
	{ "chance", parse_chance, COUNTED_KINDS, true },
	{ "after", parse_after, ALL_KINDS, false },
	{ "for", parse_duration, ALL_KINDS & ~KINDS(PORT_UP, FATAL_DEVICE), false },
	{ "by", parse_delay, KIND(REORDER), false },
	{ "jitter", parse_jitter, KIND(DELAY) | KINDS(LATE_COMPLETION, LATE_PLACEMENT), false },
	{ "errno", parse_errno, KIND(VERB), false },
	{ "queue", parse_side, KINDS(SEND_STATUS, RECV_STATUS), false },
};

int fault_rule_refuse(const struct fault_rule *rule, struct refusal *why, const char *format, ...)
{
	struct refusal cause;
	va_list args;

	va_start(args, format);
	vsnprintf(cause.text, sizeof(cause.text), format, args);
	va_end(args);
	return refuse(why, "bad-fault-rule", EINVAL, "fault rule '%s': %s", rule->text, cause.text);
}

static char *trim(char *text)
{
	char *end = strchr(text, '\0');

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	return text + strspn(text, " \t");
}

/* Takes `name=value` off a list. The value is NULL if there is no equals sign. */
static char *next_item(char **rest, char **value)
{
	char *name;

	*value = strsep(rest, ",");
	name = trim(strsep(value, "="));
	if (*value)
		*value = trim(*value);
	return name;
}

static int take_value(struct fault_rule *rule, const char *name, value_parser *parse,
		      const char *value, struct refusal *why)
{
	const char *expected = parse(rule, value ?: "");

	if (!expected)
		return 0;
	if (!value || !*value)
		return fault_rule_refuse(rule, why, "%s needs a value: %s", name, expected);
	return fault_rule_refuse(rule, why, "%s '%s' is not %s", name, value, expected);
}

static const struct fault_word *find_fault(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(fault_words); i++)
		if (!strcmp(fault_words[i].name, name))
			return &fault_words[i];
	return NULL;
}

static void list_add(struct refusal *list, const char *name)
{
	size_t length = strlen(list->text);

	snprintf(list->text + length, sizeof(list->text) - length, "%s%s", length ? ", " : "",
		 name);
}

static int take_fault(struct fault_rule *rule, char **rest, struct refusal *why)
{
	char *value, *name = next_item(rest, &value);
	const struct fault_word *fault = find_fault(name);
	struct refusal list = { .text = "" };

	if (fault) {
		rule->kind = fault->kind;
		if (!value && fault->parse == parse_chance)
			return 0;
		return take_value(rule, name, fault->parse, value, why);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fault_words); i++)
		list_add(&list, fault_words[i].name);
	return fault_rule_refuse(rule, why, "unknown fault '%s'; a rule starts with one of %s",
				 name, list.text);
}

static int take_key(struct fault_rule *rule, char **rest, unsigned int *given, struct refusal *why)
{
	char *value, *name = next_item(rest, &value);
	struct refusal list = { .text = "" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (!(keys[i].kinds & 1U << rule->kind))
			continue;
		list_add(&list, keys[i].name);
		if (strcmp(keys[i].name, name) != 0)
			continue;
		if (*given & 1U << i ||
		    (keys[i].parse == parse_chance && rule->chance != FAULT_CERTAIN))
			return fault_rule_refuse(rule, why, "%s is given twice", name);
		*given |= 1U << i;
		rule->on_packet |= keys[i].picks_packet;
		return take_value(rule, name, keys[i].parse, value, why);
	}
	if (find_fault(name))
		return fault_rule_refuse(rule, why,
					 "'%s' is a second fault; give it a rule of its own", name);
	return fault_rule_refuse(rule, why, "unknown key '%s'; this fault takes %s", name,
				 list.text);
}

int fault_rule_parse(const char *text, struct fault_rule *rule, struct refusal *why)
{
	char copy[FAULT_TEXT_SIZE], *rest;
	unsigned int given = 0;
	int error;

	if (strlen(text) >= sizeof(copy))
		return refuse(why, "bad-fault-rule", EINVAL,
			      "fault rule '%.40s...' is longer than %zu characters", text,
			      sizeof(copy) - 1);
	*rule = (struct fault_rule){ .chance = FAULT_CERTAIN,
				     .delay = REORDER_DELAY,
				     .error = ENOMEM };
	snprintf(copy, sizeof(copy), "%s", text);
	rest = trim(copy);
	snprintf(rule->text, sizeof(rule->text), "%s", rest);
	error = take_fault(rule, &rest, why);
	while (!error && rest)
		error = take_key(rule, &rest, &given, why);
	if (error)
		return error;
	if (rule->jitter > rule->delay)
		return fault_rule_refuse(rule, why, "the jitter is larger than the delay");
	if ((rule->kind == FAULT_PORT_DOWN || rule->kind == FAULT_FATAL_DEVICE) && rule->qpn &&
	    !rule->on_packet)
		return fault_rule_refuse(rule, why, "qp= says whose packets to count; add nth=");
	return 0;
}
