/* Flush, reset and destroy, with work outstanding and completions unpolled. */
#include "tools/regress/cases/suite.h"

#include <inttypes.h>

#define ROUNDS 16

enum removal {
	DESTROY,
	RESET,
};

/* Moves the rings on by some amount, and leaves the batching to the caller. */
static void warm_up(struct flow *flow)
{
	flow->batch = 0;
	flow_mix(flow, flow_random(flow, 1, 80));
	flow_finish(flow);
	flow->batch = FLOW_MANUAL;
}

/* SENDs that no receive awaits. On a reliable connection they stay outstanding. */
static void post_doomed(struct flow *flow, unsigned int count)
{
	while (count--)
		flow_add(flow, flow_any(flow, operation_named("send")))->status =
			IBV_WC_WR_FLUSH_ERR;
	flow_post(flow);
}

static bool is_reliable(const struct flow *flow)
{
	return flow->setup.type == IBV_QPT_RC || flow->setup.type == IBV_QPT_XRC_SEND;
}

static void flush_sends(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < ROUNDS; n++) {
		warm_up(flow);
		if (is_reliable(flow))
			post_doomed(flow, n);
		rig_move(flow->from->end, IBV_QPS_ERR);
		flow_finish(flow);
		post_doomed(flow, 1 + n % 5);
		flow_finish(flow);
		flow_reset(flow);
	}
	flow_close(flow);
}

static void expect_flushed(struct rig_end *end, uint64_t wr_id)
{
	struct ibv_wc wc = flow_wait(end->recv_cq);

	if (wc.status != IBV_WC_WR_FLUSH_ERR || wc.wr_id != wr_id || wc.qp_num != end->qp->qp_num)
		rig_fail("receive %" PRIu64 " was to be flushed, but %" PRIu64 " ended with '%s'",
			 wr_id, wc.wr_id, ibv_wc_status_str(wc.status));
}

static void post_idle_receives(struct flow *flow, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct ibv_sge sge = arena_take(&flow->to->arena, 0, 1);

		sge.length = 4;
		rig_post_recv_sges(flow->to->end, i, &sge, 1);
	}
}

static void flush_receives(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < ROUNDS; n++) {
		warm_up(flow);
		post_idle_receives(flow, n);
		rig_move(flow->to->end, IBV_QPS_ERR);
		for (int i = 0; i < n; i++)
			expect_flushed(flow->to->end, i);
		post_idle_receives(flow, 1);
		expect_flushed(flow->to->end, 0);
		flow_reset(flow);
	}
	flow_close(flow);
}

/* What was in the queues before RESET neither runs nor completes after it. */
static void reset_with_work(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < ROUNDS; n++) {
		warm_up(flow);
		if (is_reliable(flow) && (n % 2 || flow->to->end->srq))
			post_doomed(flow, n);
		else
			post_idle_receives(flow, n);
		flow_reset(flow);
	}
	warm_up(flow);
	flow_close(flow);
}

/* Runs short SENDs, and polls only one side's completions. */
static void leave_unpolled(struct flow *flow, unsigned int count, bool sends)
{
	flow->batch = FLOW_MANUAL;
	while (count--)
		flow_add(flow, plain("send-imm", flow_random(flow, 1, 80)));
	if (sends)
		flow_await_receives(flow);
	else
		flow_await_sends(flow);
}

static void remove_flow(struct flow *flow, enum removal removal)
{
	if (removal == RESET) {
		rig_move(flow->from->end, IBV_QPS_RESET);
		rig_move(flow->to->end, IBV_QPS_RESET);
	}
	flow_destroy(flow);
}

/* The room of a removed QP's completions is free again, though nobody has polled since. */
static void room_returns(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;

	setup.cqe = 64;
	for (int sends = 0; sends < 2; sends++) {
		struct flow *owner = open_flow(dev, &setup);
		struct setup guest = setup;

		guest.cqs_of = owner;
		for (int n = 0; n < ROUNDS + 8; n++) {
			struct flow *flow = flow_open(dev, dev, &guest);

			leave_unpolled(flow, 16, sends);
			remove_flow(flow, test->value);
			expect_no_error_event(dev);
		}
		warm_up(owner);
		flow_close(owner);
	}
}

/* Removing a QP's completions moves those of the others, which must stay whole and in order. */
static void neighbours_survive(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *survivor;

	setup.cqe = 63;
	survivor = open_flow(dev, &setup);
	setup.cqs_of = survivor;
	for (int n = 0; n < 2 * ROUNDS; n++) {
		struct flow *victim = flow_open(dev, dev, &setup);

		for (int turn = 0; turn < 3; turn++) {
			leave_unpolled(survivor, flow_random(survivor, 1, 5), n % 2);
			leave_unpolled(victim, flow_random(survivor, 1, 5), n % 2);
		}
		remove_flow(victim, test->value);
		flow_finish(survivor);
	}
	flow_close(survivor);
}

static void destroy_with_work(struct rig_dev *dev, const struct test_case *test)
{
	require(dev, &test->setup);
	for (int n = 0; n < ROUNDS; n++) {
		struct flow *flow = flow_open(dev, dev, &test->setup);

		flow->batch = FLOW_MANUAL;
		flow_mix(flow, 16);
		flow_post(flow);
		flow_destroy(flow);
	}
	run_mix(dev, test);
}

static void add_cleaning_cases(const struct variant *variant, const char *name,
			       enum removal removal)
{
	suite_add(room_returns, variant, "%s/%s/unpolled", name, variant->name)->value = removal;
	suite_add(neighbours_survive, variant, "%s/%s/shared-cq", name, variant->name)->value =
		removal;
}

void add_teardown_cases(void)
{
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->interface == WR_LIST)
			continue;
		suite_add(flush_sends, variant, "flush/%s/sends", variant->name);
		suite_add(reset_with_work, variant, "reset/%s/outstanding", variant->name);
		if (variant->interface != POST_SEND)
			continue;
		suite_add(destroy_with_work, variant, "destroy/%s/outstanding", variant->name);
		if (variant->type != IBV_QPT_XRC_SEND)
			suite_add(flush_receives, variant, "flush/%s/receives", variant->name);
	}
	add_cleaning_cases(variants, "destroy", DESTROY);
	add_cleaning_cases(variants, "reset", RESET);
	suite_copy("cq-ex", "flush/rc/post/sends")->setup.cq_ex = true;
	suite_copy("cq-ex", "flush/rc/post/receives")->setup.cq_ex = true;
	suite_copy("cq-ex", "destroy/rc/post/shared-cq")->setup.cq_ex = true;
}
