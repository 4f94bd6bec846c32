/* Work that the provider refuses or the caller withdraws must leave no trace in the ring. */
#include "tools/regress/cases/suite.h"

#define ROUNDS 48

/* ibv_post_send() takes a list up to the bad request; ibv_wr_complete() takes all or nothing. */
static void refuse_after(struct flow *flow, unsigned int good, struct flow_request bad)
{
	flow_finish(flow);
	flow->batch = FLOW_MANUAL;
	while (good--) {
		struct flow_request request = flow_any(flow, NULL);

		request.length = MIN(request.length, 96);
		flow_add(flow, request)->refused = flow->setup.interface != POST_SEND;
	}
	flow_add(flow, bad)->refused = true;
	flow_finish(flow);
	flow->batch = 0;
	flow_mix(flow, flow_random(flow, 1, 12));
}

static void too_many_sges(struct rig_dev *dev, const struct test_case *test)
{
	struct flow_request bad = plain("send", 90);
	struct setup setup = test->setup;
	struct flow *flow;

	/* hns rounds this up to a power of two without saying so, and honours the larger number. */
	if (setup.type == IBV_QPT_UD)
		setup.cap.max_send_sge = 8;
	flow = open_flow(dev, &setup);
	bad.sges = flow->from->end->config.init.cap.max_send_sge + 1;
	for (int n = 0; n < ROUNDS; n++)
		refuse_after(flow, n % 4, bad);
	flow_close(flow);
}

static void too_much_inline(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	uint32_t granted = flow->from->end->config.init.cap.max_inline_data;

	for (int n = 0; n < ROUNDS; n++)
		refuse_after(flow, n % 4, plain("inline-send", granted + 1 + 8 * n));
	flow_close(flow);
}

static void full_send_queue(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flow;

	setup.cap.max_recv_wr = 256;
	flow = open_flow(dev, &setup);
	for (int n = 0; n < ROUNDS / 4; n++)
		refuse_after(flow, flow->from->end->config.init.cap.max_send_wr, plain("send", 8));
	flow_close(flow);
}

static void aborted(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < 2 * ROUNDS; n++) {
		flow_finish(flow);
		flow->batch = FLOW_MANUAL;
		flow_mix(flow, flow_random(flow, 1, 8));
		flow_abort(flow);
		flow_mix(flow, flow_random(flow, 0, 8));
	}
	flow_close(flow);
}

static void expect_refused_receive(struct rig_end *end, struct ibv_recv_wr *wr, const char *what)
{
	struct ibv_recv_wr *bad = NULL;
	int err = rig_try_post_recv(end, wr, &bad);

	if (err <= 0)
		rig_fail("%s: the post returned %d, not an error number", what, err);
	if (bad != wr)
		rig_fail("%s: bad_wr does not point to it", what);
}

static void bad_receives(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct rig_end *end = flow->to->end;
	struct ibv_sge sges[64];
	struct ibv_recv_wr wr = { .sg_list = sges };

	for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
		sges[i] = arena_take(&flow->to->arena, 8, 1);
	for (int n = 0; n < ROUNDS; n++) {
		wr.num_sge = ARRAY_SIZE(sges);
		expect_refused_receive(end, &wr, "a receive with too many SGEs");
		flow_mix(flow, 7);
		flow_finish(flow);
	}
	wr.num_sge = 1;
	for (uint32_t n = 0; n < end->config.init.cap.max_recv_wr; n++)
		rig_post_recv_sges(end, n, sges, 1);
	expect_refused_receive(end, &wr, "a receive on a full queue");
	flow_close(flow);
}

static void missing_queue(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_sge sge = arena_take(&flow->to->arena, 8, 1);
	struct ibv_recv_wr recv = { .sg_list = &sge, .num_sge = 1 }, *bad_recv;
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad_send;

	if (!ibv_post_recv(flow->to->end->qp, &recv, &bad_recv))
		rig_fail("ibv_post_recv succeeded on a QP that has an SRQ");
	if (test->setup.type == IBV_QPT_XRC_SEND &&
	    (!ibv_post_recv(flow->from->end->qp, &recv, &bad_recv) ||
	     !ibv_post_send(flow->to->end->qp, &send, &bad_send)))
		rig_fail("a post succeeded on the queue that an XRC QP lacks");
	flow_mix(flow, LAP);
	flow_close(flow);
}

/* The operands take the place of the second SGE. */
static void split_atomic(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct flow_request bad = plain("fetch-add", sizeof(uint64_t));

	bad.sges = 2;
	for (int n = 0; n < ROUNDS; n++)
		refuse_after(flow, n % 4, bad);
	flow_close(flow);
}

void add_refusal_cases(void)
{
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->type == IBV_QPT_UC)
			continue;
		if (variant->interface != WR_SINGLE)
			suite_add(too_many_sges, variant, "refusal/%s/sges", variant->name);
		suite_add(too_much_inline, variant, "refusal/%s/inline", variant->name);
		suite_add(full_send_queue, variant, "refusal/%s/full", variant->name);
		if (variant->interface == POST_SEND)
			suite_add(bad_receives, variant, "refusal/%s/receives", variant->name);
		else
			suite_add(aborted, variant, "refusal/%s/abort", variant->name);
		/* Other providers take these for undefined behaviour, or have no such limit. */
		if (variant->interface == POST_SEND && variant->type == IBV_QPT_XRC_SEND)
			suite_add(missing_queue, variant, "refusal/%s/no-queue", variant->name)
				->vendor_id = HISILICON;
		if (variant->interface == POST_SEND && variant->type == IBV_QPT_RC)
			suite_add(split_atomic, variant, "refusal/%s/split-atomic", variant->name)
				->vendor_id = HISILICON;
	}
	suite_add(bad_receives, variants, "refusal/%s/srq", variants->name)->setup.srq = true;
	suite_add(missing_queue, variants, "refusal/%s/no-queue", variants->name)->setup.srq = true;
}
