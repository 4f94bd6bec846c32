/* Each kind of fault, as an application on a stock provider sees it. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/emu.h"
#include "tools/lib/rnicemu/fault.h"

static const char *const nics[] = { "mlx5_0", "hns_0" };

static struct rig_dev *dev;
static struct rig_pair pair;

static void connect_with(const char *nic, const struct rig_config *config)
{
	dev = rig_open(nic);
	pair = rig_pair(dev, dev, config);
}

static void start(const char *nic)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("%s", "");
	config.attr.timeout = 10;
	connect_with(nic, &config);
}

static PRINTF(1, 2) void set_rule(const char *format, ...)
{
	char rule[160];
	va_list args;

	va_start(args, format);
	vsnprintf(rule, sizeof(rule), format, args);
	va_end(args);
	RIG_OK(rnicemu_fault(dev->context, rule));
}

static void write_expecting(enum ibv_wc_status status)
{
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 100);
	rig_expect(pair.a->cq, status);
}

static size_t rule_count(void)
{
	return json_array_size(json_object_get(emu_json("fault --json"), "rules"));
}

START_TEST(nth_call_of_a_verb_fails_with_the_chosen_errno)
{
	start(nics[_i]);
	set_rule("fail=reg_mr,nth=2,errno=EPERM");
	for (int call = 1; call <= 3; call++) {
		struct ibv_mr *mr = ibv_reg_mr(dev->pd, pair.a->buf.data, 100, 0);

		ck_assert_int_eq(mr ? 0 : errno, call == 2 ? EPERM : 0);
	}
	emu_expect_line("reg_mr*fault rule");
}
END_TEST

START_TEST(posting_verbs_fail_and_post_nothing)
{
	struct ibv_recv_wr recv = { 0 }, *bad = NULL;
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_send_wr send;

	emu_start("--fault fail=post_send,every=2,errno=EAGAIN");
	for (int extended = 0; extended <= !_i; extended++) {
		config.init.send_ops_flags = extended ? rig_send_ops(IBV_QPT_RC) : 0;
		connect_with(nics[_i], &config);
		send = rig_wr(pair.a, IBV_WR_RDMA_WRITE, NULL, 0);
		for (send.wr_id = 1; send.wr_id <= 4; send.wr_id++)
			ck_assert_int_eq(rig_try_post(pair.a, &send), send.wr_id % 2 ? 0 : EAGAIN);
		ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_SUCCESS).wr_id, 1);
		ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_SUCCESS).wr_id, 3);
	}

	emu_command("fault --clear");
	RIG_OK(ibv_post_recv(pair.b->qp, &recv, &bad));
	set_rule("fail=post_recv,nth=1");
	ck_assert_int_eq(ibv_post_recv(pair.b->qp, &recv, &bad), ENOMEM);
	ck_assert_ptr_eq(bad, &recv);
	RIG_OK(ibv_post_recv(pair.b->qp, &recv, &bad));
}
END_TEST

START_TEST(nth_work_request_ends_with_the_chosen_status)
{
	start(nics[_i]);
	set_rule("status=rem_op_err,nth=3");
	write_expecting(IBV_WC_SUCCESS);
	write_expecting(IBV_WC_SUCCESS);
	write_expecting(IBV_WC_REM_OP_ERR);
	write_expecting(IBV_WC_WR_FLUSH_ERR);
	emu_expect_line("fault rule*IBV_WC_REM_OP_ERR");
}
END_TEST

static const enum ibv_wc_status statuses[] = {
	IBV_WC_LOC_LEN_ERR,    IBV_WC_LOC_QP_OP_ERR,   IBV_WC_LOC_PROT_ERR,
	IBV_WC_WR_FLUSH_ERR,   IBV_WC_MW_BIND_ERR,     IBV_WC_BAD_RESP_ERR,
	IBV_WC_LOC_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR,
	IBV_WC_REM_OP_ERR,     IBV_WC_RETRY_EXC_ERR,   IBV_WC_RNR_RETRY_EXC_ERR,
	IBV_WC_REM_ABORT_ERR,  IBV_WC_GENERAL_ERR,
};

START_TEST(provider_reports_every_status_that_a_rule_takes)
{
	start(nics[_i]);
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		pair = rig_pair(dev, dev, &pair.a->config);
		set_rule("status=%d,qp=%u", statuses[i], pair.a->qp->qp_num);
		write_expecting(statuses[i]);
	}
}
END_TEST

START_TEST(receive_ends_with_the_chosen_status)
{
	start(nics[_i]);
	set_rule("status=loc_prot_err,queue=recv");
	rig_post_recv(pair.b, 1, 0, 100);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	rig_expect(pair.b->recv_cq, IBV_WC_LOC_PROT_ERR);
	rig_expect(pair.a->cq, IBV_WC_REM_OP_ERR);
}
END_TEST

START_TEST(rnr_is_forced_though_a_receive_is_posted)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--fault rnr,count=5");
	config.attr.rnr_retry = 2;
	connect_with(nics[_i], &config);
	rig_post_recv(pair.b, 1, 0, 100);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	rig_expect(pair.a->cq, IBV_WC_RNR_RETRY_EXC_ERR);

	/* Two NAKs are left, and two retries outlast them. */
	pair = rig_pair(dev, dev, &config);
	rig_post_recv(pair.b, 1, 0, 100);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
}
END_TEST

START_TEST(qp_fails_alone)
{
	start(nics[_i]);
	emu_command("fault fatal=qp,nic=%s,qp=%u", nics[_i], pair.a->qp->qp_num);
	ck_assert_ptr_eq(rig_expect_event(dev, IBV_EVENT_QP_FATAL).element.qp, pair.a->qp);
	ck_assert_int_eq(rig_state(pair.a), IBV_QPS_ERR);
	ck_assert_int_eq(rig_state(pair.b), IBV_QPS_RTS);
	ck_assert_uint_eq(rule_count(), 0);
}
END_TEST

START_TEST(cq_fails_and_takes_its_qp_along)
{
	start(nics[_i]);
	set_rule("fatal=cq,qp=%u", pair.b->qp->qp_num);
	ck_assert_ptr_eq(rig_expect_event(dev, IBV_EVENT_CQ_ERR).element.cq, pair.b->cq);
	ck_assert_ptr_eq(rig_expect_event(dev, IBV_EVENT_QP_FATAL).element.qp, pair.b->qp);
	ck_assert_int_eq(rig_state(pair.a), IBV_QPS_RTS);
}
END_TEST

START_TEST(srq_fails)
{
	struct ibv_srq *srq;

	start(nics[_i]);
	ck_assert_int_eq(rnicemu_fault(dev->context, "fatal=srq"), EINVAL);
	srq = rig_srq(dev, 8, 1);
	set_rule("fatal=srq");
	ck_assert_ptr_eq(rig_expect_event(dev, IBV_EVENT_SRQ_ERR).element.srq, srq);
}
END_TEST

START_TEST(device_fails_at_the_nth_packet)
{
	start(nics[_i]);
	set_rule("fatal=device,opcode=write,nth=2");
	write_expecting(IBV_WC_SUCCESS);
	write_expecting(IBV_WC_WR_FLUSH_ERR);
	rig_expect_event(dev, IBV_EVENT_DEVICE_FATAL);
}
END_TEST

static enum ibv_port_state port_state(void)
{
	struct ibv_port_attr port;

	RIG_OK(ibv_query_port(dev->context, RIG_PORT, &port));
	return port.state;
}

static const char *const ways_up[] = { "port=up", "--clear" };

START_TEST(port_goes_down_and_up_with_its_events)
{
	start("mlx5_0");
	emu_command("fault port=down,nic=mlx5_0");
	rig_expect_event(dev, IBV_EVENT_PORT_ERR);
	ck_assert_int_eq(port_state(), IBV_PORT_DOWN);
	ck_assert_int_eq(rig_open("hns_0")->port.state, IBV_PORT_ACTIVE);
	write_expecting(IBV_WC_RETRY_EXC_ERR);

	emu_command("fault %s", ways_up[_i]);
	rig_expect_event(dev, IBV_EVENT_PORT_ACTIVE);
	ck_assert_int_eq(port_state(), IBV_PORT_ACTIVE);
	ck_assert_uint_eq(rule_count(), 0);
	pair = rig_pair(dev, dev, &pair.a->config);
	write_expecting(IBV_WC_SUCCESS);
}
END_TEST

static bool has_active_send(void)
{
	json_t *qps = emu_json("show qps --json"), *qp;
	size_t i;

	json_array_foreach(qps, i, qp)
		if (json_integer_value(json_object_get(qp, "send_active")))
			return true;
	return false;
}

START_TEST(late_completion_comes_after_the_data)
{
	start(nics[_i]);
	set_rule("late_completion=3600s");
	pair.a->buf.data[99] = 1;
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 100);
	for (struct rig_timer t = rig_timer(rig_patience); !pair.b->buf.data[99] && rig_tick(&t);)
		;
	ck_assert_uint_eq(pair.b->buf.data[99], 1);
	/* Once the ACK has retired the request, only the rule can be keeping its completion. */
	for (struct rig_timer t = rig_timer(rig_patience); has_active_send();)
		ck_assert(rig_tick(&t));
	ck_assert_int_eq(ibv_poll_cq(pair.a->cq, 1, &(struct ibv_wc){ 0 }), 0);
}
END_TEST

START_TEST(destroying_an_xrc_srq_leaves_the_late_completions_of_another)
{
	struct rig_config config = rig_defaults(IBV_QPT_XRC_SEND);
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 8, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
	};
	struct ibv_srq *idle;

	emu_start("--nic mlx5");
	connect_with("mlx5_0", &config);
	init.pd = dev->pd;
	init.xrcd = pair.b->xrcd;
	init.cq = pair.b->recv_cq;
	idle = RIG_NEW(ibv_create_srq_ex(dev->context, &init));
	set_rule("late_completion=500ms");
	pair.a->buf.data[99] = 1;
	rig_post_recv(pair.b, 7, 0, 100);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	for (struct rig_timer t = rig_timer(rig_patience); !pair.b->buf.data[99];)
		ck_assert(rig_tick(&t));
	RIG_OK(ibv_destroy_srq(idle));
	ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS).wr_id, 7);
}
END_TEST

/* Nothing stops this process from being held up for longer, so these try until they see it. */
START_TEST(late_read_sends_a_buffer_that_was_reused_too_soon)
{
	bool seen = false;

	start(nics[_i]);
	set_rule("late_read=50ms");
	for (struct rig_timer t = rig_timer(rig_patience); !seen && rig_tick(&t);) {
		pair.a->buf.data[0] = 1;
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 100);
		emu_command("show nics");
		pair.a->buf.data[0] = 2;
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		seen = pair.b->buf.data[0] == 2;
	}
	ck_assert(seen);
}
END_TEST

START_TEST(late_placement_shows_the_last_byte_before_the_first)
{
	volatile uint8_t *target;
	bool seen = false;

	start(nics[_i]);
	set_rule("late_placement=20ms");
	target = pair.b->buf.data;
	rig_fill(pair.a->buf.data, 3000, 1);
	for (struct rig_timer t = rig_timer(rig_patience); !seen && rig_tick(&t);) {
		memset(pair.b->buf.data, 0, 3000);
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 3000);
		while (!target[2999] && rig_tick(&t))
			;
		seen = !target[0];
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		rig_check_fill(pair.b->buf.data, 3000, 1);
	}
	ck_assert(seen);
}
END_TEST

START_TEST(bad_rule_changes_nothing)
{
	int status;

	start("mlx5_0");
	ck_assert_ptr_nonnull(
		strstr(emu_shell(&status, "rnicemu fault drop dorp=1%% 2>&1"), "'dorp'"));
	ck_assert_int_eq(status, 2);
	ck_assert_ptr_nonnull(
		strstr(emu_shell(&status, "rnicemu fault drop rnr,nic=nope 2>&1"), "'nope'"));
	ck_assert_int_ne(status, 0);
	emu_shell(&status, "rnicemu fault port=down fatal=qp,qp=0xfffff 2>&1");
	ck_assert_int_ne(status, 0);
	ck_assert_int_eq(rnicemu_fault(dev->context, "drop,nth=x"), EINVAL);
	emu_expect_line("nth is 'x'");
	ck_assert_int_eq(rnicemu_fault(dev->context, "drop,nic=hns_0"), EINVAL);
	ck_assert_uint_eq(rule_count(), 0);
	write_expecting(IBV_WC_SUCCESS);
}
END_TEST

START_TEST(nic_takes_64_rules)
{
	start("mlx5_0");
	for (int i = 0; i < 64; i++)
		set_rule("rnr");
	ck_assert_int_eq(rnicemu_fault(dev->context, "rnr"), ENOSPC);
	RIG_OK(rnicemu_fault_clear(dev->context));
	ck_assert_uint_eq(rule_count(), 0);
}
END_TEST

START_TEST(rules_of_a_process_spare_others_and_end_with_it)
{
	int ready[2], done[2], status;
	char byte;

	start("mlx5_0");
	ck_assert(!pipe(ready) && !pipe(done));
	if (!fork()) {
		struct ibv_context *context = ibv_open_device(rig_find("mlx5_0"));

		status = rnicemu_fault(context, "drop") ||
			 rnicemu_fault(context, "fail=alloc_pd") || ibv_alloc_pd(context);
		close(ready[1]);
		close(done[1]);
		_exit(status || read(done[0], &byte, 1));
	}
	close(ready[1]);
	ck_assert_int_eq(read(ready[0], &byte, 1), 0);
	ck_assert_uint_eq(rule_count(), 2);
	RIG_NEW(ibv_alloc_pd(dev->context));
	write_expecting(IBV_WC_SUCCESS);

	close(done[1]);
	wait(&status);
	ck_assert_int_eq(status, 0);
	for (struct rig_timer t = rig_timer(rig_patience); rule_count() && rig_tick(&t);)
		;
	ck_assert_uint_eq(rule_count(), 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("faults");

	ADD_ROWS(suite, nth_call_of_a_verb_fails_with_the_chosen_errno, nics);
	ADD_ROWS(suite, posting_verbs_fail_and_post_nothing, nics);
	ADD_ROWS(suite, nth_work_request_ends_with_the_chosen_status, nics);
	ADD_ROWS(suite, provider_reports_every_status_that_a_rule_takes, nics);
	ADD_ROWS(suite, receive_ends_with_the_chosen_status, nics);
	ADD_ROWS(suite, rnr_is_forced_though_a_receive_is_posted, nics);
	ADD_ROWS(suite, qp_fails_alone, nics);
	ADD_ROWS(suite, cq_fails_and_takes_its_qp_along, nics);
	ADD_ROWS(suite, srq_fails, nics);
	ADD_ROWS(suite, device_fails_at_the_nth_packet, nics);
	ADD_ROWS(suite, port_goes_down_and_up_with_its_events, ways_up);
	ADD_ROWS(suite, late_completion_comes_after_the_data, nics);
	ADD_TEST(suite, destroying_an_xrc_srq_leaves_the_late_completions_of_another);
	ADD_ROWS(suite, late_read_sends_a_buffer_that_was_reused_too_soon, nics);
	ADD_ROWS(suite, late_placement_shows_the_last_byte_before_the_first, nics);
	ADD_TEST(suite, bad_rule_changes_nothing);
	ADD_TEST(suite, nic_takes_64_rules);
	ADD_TEST(suite, rules_of_a_process_spare_others_and_end_with_it);
	return suite;
}
