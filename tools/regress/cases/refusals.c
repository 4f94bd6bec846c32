/* Work that the provider refuses or the caller withdraws must leave no trace in the ring. */
#include "tools/regress/cases/suite.h"

#include <stdlib.h>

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
		refuse_after(flow, flow->from->end->config.init.cap.max_send_wr,
			     flow_any(flow, NULL));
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

/* A list is taken up to its bad entry. */
static void bad_receives(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct rig_end *end = flow->to->end;
	uint32_t granted = end->config.init.cap.max_recv_sge;
	struct ibv_sge *sges = xzalloc((granted + 1) * sizeof(*sges));
	struct ibv_recv_wr bad = { .sg_list = sges, .num_sge = granted + 1 };

	for (uint32_t i = 0; i <= granted; i++)
		sges[i] = arena_take(&flow->to->arena, 8, 1);
	for (int n = 0; n < ROUNDS; n++) {
		struct job *job;

		expect_refused_receive(end, &bad, &bad, "a receive with too many SGEs");
		warm_up(flow);
		job = flow_add(flow, plain("send", 90));
		job->recv.next = &bad;
		expect_refused_receive(end, &job->recv, &bad, "too many SGEs after a good receive");
		job->recv_is_posted = true;
		flow_finish(flow);
	}
	expect_exact_room(flow);
	flow_close(flow);
	free(sges);
}

static void expect_refused_send(struct rig_end *end, struct ibv_send_wr *wr, const char *what)
{
	struct ibv_send_wr *bad = NULL;
	int err = ibv_post_send(end->qp, wr, &bad);

	if (err <= 0)
		rig_fail("%s: the post returned %d, not an error number", what, err);
	if (bad != wr)
		rig_fail("%s: bad_wr does not point to it", what);
}

static void refuse_early_send(struct flow *flow, struct flow_request request)
{
	flow_add(flow, request)->refused = true;
	flow_finish(flow);
}

/* A QP takes receives from INIT on, and sends from RTS on: when it is new, and after a reset. */
static void too_early(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct rig_config config = setup_config(&test->setup);
	struct rig_end *sender = flow->from->end, *fresh = rig_end(dev, &config);
	struct ibv_recv_wr receive = {};

	fresh->peer = sender->peer;
	fresh->ah = sender->ah;
	flow->from->end = fresh;
	refuse_early_send(flow, plain("send", 8));
	flow->from->end = sender;
	fresh->ah = NULL;
	expect_refused_receive(fresh, &receive, &receive, "a receive on a new QP");
	rig_end_destroy(fresh);

	warm_up(flow);
	rig_move(sender, IBV_QPS_RESET);
	expect_refused_receive(sender, &receive, &receive, "a receive in RESET");
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		refuse_early_send(flow, plain("send", 8));
		rig_move(sender, state);
		if (state == IBV_QPS_INIT)
			rig_post_recv_sges(sender, 0, NULL, 0);
	}
	flow_reset(flow);
	expect_exact_room(flow);
	flow_close(flow);
}

/* libmlx5 posts any opcode that it knows, and leaves the rest to the device. */
static void bad_opcodes(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_send_wr wr = rig_wr(flow->from->end, IBV_WR_SEND, NULL, 0);

	for (int n = 0; n < ROUNDS / 4; n++) {
		wr.opcode = (enum ibv_wr_opcode)(IBV_WR_DRIVER1 + 1 + n);
		expect_refused_send(flow->from->end, &wr, "an unknown opcode");
		warm_up(flow);
		if (dev->attr.vendor_id != HISILICON)
			continue;
		wr.opcode = test->setup.type == IBV_QPT_UD ? IBV_WR_RDMA_WRITE : IBV_WR_TSO;
		expect_refused_send(flow->from->end, &wr, "an opcode of another transport");
		wr.opcode = IBV_WR_RDMA_READ;
		wr.send_flags |= IBV_SEND_INLINE;
		expect_refused_send(flow->from->end, &wr, "an inline READ");
	}
	flow_close(flow);
}

/* hns inlines no more than one packet, whatever the QP was granted. */
static void inline_over_mtu(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flow;

	require(dev, &setup);
	setup.cap.max_send_sge = dev->attr.max_sge;
	setup.cap.max_inline_data = inline_limit(dev, &setup, 1024);
	for (setup.mtu = IBV_MTU_256; setup.mtu <= IBV_MTU_512; setup.mtu++) {
		flow = flow_open(dev, dev, &setup);
		flow_add(flow, flow_largest(flow, operation_named("inline-send"), 0));
		refuse_after(flow, 0, plain("inline-send", flow_mtu(flow) + 1));
		flow_close(flow);
	}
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
		if (variant->interface != WR_LIST && variant->type != IBV_QPT_XRC_SEND)
			suite_add(too_early, variant, "refusal/%s/state", variant->name);
		if (variant->interface == POST_SEND)
			suite_add(bad_opcodes, variant, "refusal/%s/opcode", variant->name);
		if (variant->type == IBV_QPT_RC)
			suite_add(inline_over_mtu, variant, "refusal/%s/mtu", variant->name)
				->vendor_id = HISILICON;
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
