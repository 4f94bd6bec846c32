/* Flush, reset and destroy, with work outstanding and completions unpolled. */
#include "tools/regress/cases/suite.h"

#define ROUNDS 16

enum removal {
	DESTROY,
	RESET,
};

static void flush_sends(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < ROUNDS; n++) {
		warm_up(flow);
		if (flow_is_reliable(flow))
			post_doomed(flow, n);
		rig_move(flow->from->end, IBV_QPS_ERR);
		flow_finish(flow);
		post_doomed(flow, 1 + n % 5);
		flow_finish(flow);
		flow_reset(flow);
	}
	flow_close(flow);
}

static void flush_receives(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < ROUNDS; n++) {
		warm_up(flow);
		post_idle_receives(flow, n);
		rig_move(flow->to->end, IBV_QPS_ERR);
		expect_flushed_receives(flow, n);
		post_idle_receives(flow, 1);
		expect_flushed_receives(flow, 1);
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
		if (flow_is_reliable(flow) && (n % 2 || flow->to->end->srq))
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

/* A QP may have one CQ for both queues, or two in either order, and each is cleaned. */
static void any_cqs(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_cq *cqs[] = { rig_cq(dev, 16), rig_cq(dev, 16) };

	for (int n = 0; n < 4; n++) {
		struct rig_config config = rig_defaults(IBV_QPT_RC);
		struct rig_pair pair = { .b = rig_end(dev, &config) };

		config.init.send_cq = cqs[n / 2];
		config.init.recv_cq = cqs[n % 2];
		pair.a = rig_end(dev, &config);
		rig_connect(pair.a, pair.b);
		rig_post_recv(pair.b, 0, 0, 8);
		rig_post_op(pair.a, IBV_WR_SEND, 8);
		rig_expect(pair.b->cq, IBV_WC_SUCCESS);
		rig_post_recv(pair.a, 0, 0, 8);
		rig_post_op(pair.b, IBV_WR_SEND, 8);
		rig_expect(pair.b->cq, IBV_WC_SUCCESS);
		if (test->value == RESET)
			rig_move(pair.a, IBV_QPS_RESET);
		else
			rig_end_destroy(pair.a);
		rig_expect_empty(cqs[0]);
		rig_expect_empty(cqs[1]);
		if (test->value == RESET)
			rig_end_destroy(pair.a);
		rig_end_destroy(pair.b);
	}
	RIG_OK(ibv_destroy_cq(cqs[0]));
	RIG_OK(ibv_destroy_cq(cqs[1]));
}

static void add_cleaning_cases(const struct variant *variant, const char *name,
			       enum removal removal)
{
	suite_add(any_cqs, variant, "%s/%s/any-cqs", name, variant->name)->value = removal;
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
