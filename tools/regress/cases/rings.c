/* Where a request lands in the ring, and what was there before it. */
#include "tools/regress/cases/suite.h"

#define LENGTH 90

static struct flow_request shrunk(struct flow_request request, unsigned int divisor)
{
	if (!opcode_is_atomic(request.opcode))
		request.length = MAX(request.length / divisor, 1);
	request.sges = MAX(request.sges / (int)divisor, 1);
	request.recv_sges = MAX(request.recv_sges / (int)divisor, 1);
	return request;
}

/* More than fits beside the header in one ring entry, where the device allows that. */
static struct flow *open_with_long_inline(struct rig_dev *dev, struct setup setup)
{
	require(dev, &setup);
	setup.cap.max_inline_data = inline_limit(dev, &setup, 64);
	return flow_open(dev, dev, &setup);
}

/*
 * The largest request alone, then by turns with a smaller one. One of these rounds fills an odd
 * number of ring entries, so that the largest starts in every slot and straddles the wrap.
 */
static void at_every_slot(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_with_long_inline(dev, test->setup);
	struct flow_request largest = flow_largest(flow, test->operation, LENGTH);
	const struct flow_request partners[] = { largest, shrunk(largest, 2),
						 shrunk(largest, LENGTH) };

	for (size_t i = 0; i < ARRAY_SIZE(partners); i++) {
		for (int n = 0; n < LAP; n++) {
			flow_add(flow, largest);
			if (i)
				flow_add(flow, partners[i]);
		}
	}
	for (int n = 0; n < LAP; n++)
		flow_add(flow, flow_any(flow, test->operation));
	flow_close(flow);
}

/* Fills the ring with each kind of request, every flag set, then follows with no flag set. */
static void after_every_other(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct flow_request largest = flow_largest(flow, test->operation, LENGTH);

	flow->batch = flow_depth(flow);
	for (const struct flow_operation *op = operations; op < operations + OPERATION_COUNT;
	     op++) {
		struct flow_request before = flow_largest(flow, op, LENGTH);

		if (!operation_exists(op, test->setup.type))
			continue;
		before.flags |= IBV_SEND_SIGNALED;
		if (opcode_takes_receive(op->opcode))
			before.flags |= IBV_SEND_SOLICITED;
		if (test->setup.type != IBV_QPT_UD && test->setup.type != IBV_QPT_UC)
			before.flags |= IBV_SEND_FENCE;
		for (int n = 0; n < LAP / 2; n++)
			flow_add(flow, before);
		for (int n = 0; n < LAP / 2; n++)
			flow_add(flow, shrunk(largest, 1U << flow_random(flow, 0, 3)));
	}
	flow_close(flow);
}

/* Providers ring the doorbell in another way for a single request. */
static void one_at_a_time(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int round = 0; round < 4; round++) {
		flow->batch = round % 2 ? 0 : 1;
		flow_mix(flow, LAP / 2);
	}
	flow_close(flow);
}

/* A fenced request must see what the READ or atomic before it brought. */
static void fence(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < LAP / 2; n++) {
		uint32_t length = n % 4 ? flow_random(flow, 65, 16 * KiB) : sizeof(uint64_t);
		struct job *fetch = flow_add(flow, plain(n % 4 ? "read" : "fetch-add", length));
		struct job *fenced = flow_add(flow, plain(n % 3 ? "write" : "send", length));

		/* Unsignalled, or the result might wait in a CQE until it is polled. */
		fetch->wr.send_flags = 0;
		fenced->wr.send_flags |= IBV_SEND_FENCE;
		fenced->wr.sg_list[0] = fetch->wr.sg_list[0];
		flow_finish(flow);
	}
	flow_close(flow);
}

/* Doorbells and CQEs count in 16 bits. */
static void counter_wrap(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	flow->batch = flow_depth(flow) - 1;
	for (int n = 0; n < UINT16_MAX + LAP; n++)
		flow_add(flow, plain("send-imm", 4));
	flow_mix(flow, LAP);
	flow_close(flow);
}

static void add_for_operation(const struct variant *variant, const struct flow_operation *op)
{
	suite_add(at_every_slot, variant, "slots/%s/%s", variant->name, op->name)->operation = op;
	/* UC and XRC share RC's code in every provider; the mixed cases cover their reuse. */
	if (variant->type == IBV_QPT_RC || variant->type == IBV_QPT_UD)
		suite_add(after_every_other, variant, "reuse/%s/%s", variant->name, op->name)
			->operation = op;
}

void add_ring_cases(void)
{
	for (const struct variant *variant = variants; variant->name; variant++) {
		suite_add(run_mix, variant, "mix/%s/batched", variant->name);
		suite_add(one_at_a_time, variant, "mix/%s/single", variant->name);
		suite_add(run_mix, variant, "mix/%s/sig-all", variant->name)->setup.sig_all = true;
		if (variant->type == IBV_QPT_RC)
			suite_add(fence, variant, "fence/%s", variant->name);
	}
	for (const struct variant *variant = variants; variant->name; variant++)
		for (int i = 0; i < OPERATION_COUNT; i++)
			if (operation_exists(&operations[i], variant->type))
				add_for_operation(variant, &operations[i]);
	for (const struct variant *variant = variants; variant->name; variant++) {
		struct test_case *test;

		if (variant->interface == WR_LIST || variant->type == IBV_QPT_UC)
			continue;
		test = suite_add(counter_wrap, variant, "counters/%s", variant->name);
		test->setup.cap.max_send_wr = test->setup.cap.max_recv_wr = 256;
	}
}
