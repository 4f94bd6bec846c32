/* The grammar of fault rules. */
#include <errno.h>
#include <stdio.h>

#include "emu/config/rule.h"
#include "hw/faults.h"
#include "tests/support/test.h"

static struct fault_rule parse(const char *text)
{
	struct fault_rule rule;
	struct refusal why = { .text = "" };

	fault_rule_parse(text, &rule, &why);
	ck_assert_str_eq(why.text, "");
	return rule;
}

#define FIELD(name) offsetof(struct fault_rule, name)

static const struct {
	const char *text;
	enum fault_kind kind;
	size_t field;
	uint64_t value;
} numbers[] = {
	{ "drop", FAULT_DROP, FIELD(chance), FAULT_CERTAIN },
	{ "drop=100%", FAULT_DROP, FIELD(chance), FAULT_CERTAIN },
	{ "corrupt=0%", FAULT_CORRUPT, FIELD(chance), 0 },
	{ "duplicate=12.5%", FAULT_DUPLICATE, FIELD(chance), FAULT_CERTAIN / 8 },
	{ "reorder=1%,by=2ms", FAULT_REORDER, FIELD(delay), 2000000 },
	{ "delay=1.5ms,jitter=250us", FAULT_DELAY, FIELD(delay), 1500000 },
	{ "delay=1.5ms,jitter=250us", FAULT_DELAY, FIELD(jitter), 250000 },
	{ "rate=2.5Gbit", FAULT_RATE, FIELD(rate), 2500000000 },
	{ "rate=100mbit/s", FAULT_RATE, FIELD(rate), 100000000 },
	{ "device=remove,nth=5,for=2s", FAULT_DEVICE_REMOVE, FIELD(duration), 2000000000 },
	{ "fatal=device,for=3s", FAULT_FATAL_DEVICE, FIELD(duration), 3000000000 },
	{ "port=down,after=1s,for=3600s", FAULT_PORT_DOWN, FIELD(duration), 3600000000000 },
	{ "fatal=cq,cq=0x40", FAULT_FATAL_CQ, FIELD(queue), 64 },
	{ "rnr,qp=0x11a", FAULT_RNR, FIELD(qpn), 282 },
	{ " drop , nth = 7 \r\n", FAULT_DROP, FIELD(nth), 7 },
	{ "status=loc_len_err,queue=recv,every=3", FAULT_RECV_STATUS, FIELD(every), 3 },
};

START_TEST(numbers_are_read_with_their_units)
{
	struct fault_rule rule = parse(numbers[_i].text);
	uint64_t value;

	memcpy(&value, (char *)&rule + numbers[_i].field, sizeof(value));
	ck_assert_int_eq(rule.kind, numbers[_i].kind);
	ck_assert_uint_eq(value, numbers[_i].value);
}
END_TEST

START_TEST(names_are_taken_as_programs_print_them)
{
	ck_assert_str_eq(parse("fail=ibv_reg_mr").name, "reg_mr");
	ck_assert_int_eq(parse("fail=reg_mr").value, ENOMEM);
	ck_assert_int_eq(parse("fail=reg_mr,errno=EPERM").value, EPERM);
	ck_assert_int_eq(parse("fail=reg_mr,errno=22").value, EINVAL);
	ck_assert_int_eq(parse("status=IBV_WC_REM_OP_ERR").status, IBV_WC_REM_OP_ERR);
	ck_assert_int_eq(parse("status=retry_exc_err").status, IBV_WC_RETRY_EXC_ERR);
	ck_assert_int_eq(parse("status=13").status, IBV_WC_RNR_RETRY_EXC_ERR);
	ck_assert_int_eq(parse("pgsz=2019").value, 2019);
	ck_assert_int_eq(parse("pgsz=earlier").value, 2020);
}
END_TEST

static const struct {
	const char *text;
	uint8_t hit, spared;
} selections[] = {
	{ "drop,opcode=send", 0x64, 0x06 },	     { "drop,opcode=send", 0x17, 0x11 },
	{ "drop,opcode=write_last", 0x29, 0x0a },    { "drop,opcode=read", 0xac, 0x10 },
	{ "drop,opcode=ack:atomic", 0x14, 0x12 },    { "drop,opcode=0x0a", 0x0a, 0x2a },
	{ "drop,opcode=read_response", 0x0e, 0x0c },
};

START_TEST(opcode_selects_operations_in_every_service)
{
	struct fault_rule rule = parse(selections[_i].text);

	ck_assert(isclr(rule.spared_opcodes, selections[_i].hit));
	ck_assert(isset(rule.spared_opcodes, selections[_i].spared));
}
END_TEST

static const struct {
	const char *text, *cause;
} refusals[] = {
	{ "", "unknown fault ''" },
	{ "dorp=1%", "unknown fault 'dorp'; a rule starts with one of drop, " },
	{ "nic=mlx5_0,drop", "unknown fault 'nic'" },
	{ "drop=1", "drop is '1', but must be a percentage" },
	{ "drop=100.1%", "drop is '100.1%', but must be a percentage" },
	{ "drop=-1%", "'-1%'" },
	{ "drop=nan%", "'nan%'" },
	{ "drop=1.2.3%", "'1.2.3%'" },
	{ "drop=", "drop needs a value" },
	{ "delay", "delay needs a value" },
	{ "delay=2", "delay is '2', but must be a time" },
	{ "delay=3601s", "'3601s'" },
	{ "delay=1ms,jitter=2ms", "jitter is larger" },
	{ "late_placement=101ms", "to 100ms" },
	{ "rate=0Mbit", "'0Mbit', but must be a rate" },
	{ "drop,nth=0", "nth is '0', but must be a number from 1 up" },
	{ "drop,nth=1,nth=2", "nth is given twice" },
	{ "drop=1%,chance=2%", "chance is given twice" },
	{ "drop,qp=0x1000000", "must be a QP number" },
	{ "drop,opcode=wrte", "opcode is 'wrte'" },
	{ "drop,opcode=0x15", "opcode is '0x15'" },
	{ "drop,errno=EIO", "unknown key 'errno'; this fault takes nic, qp, " },
	{ "drop=1%,reorder=1%", "'reorder' is a second fault" },
	{ "drop,", "unknown key ''" },
	{ "fail=frobnicate", "fail is 'frobnicate', but must be a verb" },
	{ "fail=reg_mr,errno=EWHAT", "errno is 'EWHAT'" },
	{ "fail=reg_mr,errno=0", "errno is '0'" },
	{ "status=success", "status is 'success'" },
	{ "fatal=pd", "qp, cq, srq or device" },
	{ "device=add,for=1s", "unknown key 'for'" },
	{ "device=gone", "remove or add" },
	{ "port=down,gids=lose", "keep or drop" },
	{ "port=down,qp=5", "add nth=" },
	{ "pgsz=2018", "pgsz is '2018'" },
};

START_TEST(bad_rule_is_refused_by_name)
{
	struct fault_rule rule;
	struct refusal why;

	ck_assert_int_eq(fault_rule_parse(refusals[_i].text, &rule, &why), -EINVAL);
	ck_assert_msg(strstr(why.text, refusals[_i].cause), "got: %s", why.text);
}
END_TEST

START_TEST(rule_may_be_as_long_as_stated_and_no_longer)
{
	char text[FAULT_TEXT_SIZE + 1];
	struct fault_rule rule;
	struct refusal why;

	snprintf(text, sizeof(text), "drop,nth=%0150d", 1);
	ck_assert_uint_eq(parse(text).nth, 1);
	snprintf(text, sizeof(text), "drop,nth=%0151d", 1);
	ck_assert_int_eq(fault_rule_parse(text, &rule, &why), -EINVAL);
	ck_assert_ptr_nonnull(strstr(why.text, "longer than 159"));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("rules");

	ADD_ROWS(suite, numbers_are_read_with_their_units, numbers);
	ADD_TEST(suite, names_are_taken_as_programs_print_them);
	ADD_ROWS(suite, opcode_selects_operations_in_every_service, selections);
	ADD_ROWS(suite, bad_rule_is_refused_by_name, refusals);
	ADD_TEST(suite, rule_may_be_as_long_as_stated_and_no_longer);
	return suite;
}
