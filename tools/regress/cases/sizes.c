/* Every size from nothing to the limit: SGE lists, inline data, queues and messages. */
#include "tools/regress/cases/suite.h"

static uint32_t sge_limit(const struct rig_dev *dev, const struct setup *setup)
{
	bool shared = setup->srq || setup->type == IBV_QPT_XRC_SEND;

	return shared ? MIN(dev->attr.max_sge, dev->attr.max_srq_sge) : dev->attr.max_sge;
}

static void every_sge_count(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow_request largest;
	struct flow *flow;

	setup.cap.max_send_sge = setup.cap.max_recv_sge = sge_limit(dev, &setup);
	flow = open_flow(dev, &setup);
	largest = flow_largest(flow, test->operation, 700);
	for (int round = 0; round < 24; round++) {
		for (int sges = 1; sges <= MAX(largest.sges, largest.recv_sges); sges++) {
			struct flow_request request = largest;

			request.sges = MIN(sges, largest.sges);
			request.recv_sges = 1 + (sges * (2 * round + 1)) % largest.recv_sges;
			request.length = flow_random(flow, 64, largest.length);
			flow_add(flow, request);
		}
	}
	flow_close(flow);
}

/* Messages of no bytes or few, among ordinary ones so that the slots hold something else. */
static void sparse(struct rig_dev *dev, const struct test_case *test, int sges, uint32_t longest)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < 2 * LAP; n++) {
		struct flow_request request = flow_any(flow, NULL);

		if (!opcode_is_atomic(request.opcode) && flow_random(flow, 0, 1)) {
			request.length = flow_random(flow, 0, longest);
			request.sges = sges;
			if (!request.length && test->setup.type != IBV_QPT_UD)
				request.recv_sges = flow_random(flow, 0, request.recv_sges);
		}
		flow_add(flow, request);
	}
	flow_close(flow);
}

static void no_sges(struct rig_dev *dev, const struct test_case *test)
{
	sparse(dev, test, 0, 0);
}

static void one_empty_sge(struct rig_dev *dev, const struct test_case *test)
{
	sparse(dev, test, 1, 0);
}

static void some_empty_sges(struct rig_dev *dev, const struct test_case *test)
{
	sparse(dev, test, 6, 5);
}

static void sweep_inline(struct rig_dev *dev, const struct setup *setup, uint32_t requests)
{
	struct flow *flow = flow_open(dev, dev, setup);
	struct flow_request largest;

	flow->cap.max_inline_data = flow->from->end->config.init.cap.max_inline_data;
	if (flow->cap.max_inline_data < setup->cap.max_inline_data)
		rig_fail("%u inline bytes were asked for and %u granted, though a QP can have more",
			 setup->cap.max_inline_data, flow->cap.max_inline_data);
	largest = flow_largest(flow, operation_named("inline-send"), 0);
	suite_observe("%u inline bytes asked with %u SGEs, %u granted", setup->cap.max_inline_data,
		      setup->cap.max_send_sge, flow->cap.max_inline_data);
	for (uint32_t n = 0; n < MAX(requests, largest.length); n++) {
		struct flow_request request = largest;

		if (setup->type != IBV_QPT_UD && flow_random(flow, 0, 1))
			request.opcode = IBV_WR_RDMA_WRITE;
		request.length = 1 + n % largest.length;
		request.sges = flow_random(flow, 1, MIN((uint32_t)largest.sges, request.length));
		flow_add(flow, request);
	}
	flow_close(flow);
}

/* Whatever size is granted must work, at every length. `value` is the QP's SGE count. */
static void every_inline_length(struct rig_dev *dev, const struct test_case *test)
{
	static const uint32_t sizes[] = { 1, 28, 32, 33, 64, 100, 220, 256, 512 };
	struct setup setup = test->setup;
	uint32_t limit;

	require(dev, &setup);
	setup.cap.max_send_sge = MIN(test->value, (uint32_t)dev->attr.max_sge);
	limit = inline_limit(dev, &setup, 128U << dev->port.active_mtu);
	if (!limit)
		suite_skip("no inline data is granted");
	for (size_t i = 0; i < ARRAY_SIZE(sizes) && sizes[i] < limit; i++) {
		setup.cap.max_inline_data = sizes[i];
		sweep_inline(dev, &setup, LAP);
	}
	setup.cap.max_inline_data = limit;
	sweep_inline(dev, &setup, 2 * LAP);
}

/* Fills both queues to the brim with the largest requests, then mixes. */
static void try_geometry(struct rig_dev *dev, const struct setup *setup)
{
	struct flow *flow = flow_open(dev, dev, setup);
	const struct ibv_qp_cap *granted = &flow->cap, *asked = &setup->cap;

	suite_observe("WRs %u/%u and SGEs %u/%u asked, %u/%u and %u/%u granted", asked->max_send_wr,
		      asked->max_recv_wr, asked->max_send_sge, asked->max_recv_sge,
		      granted->max_send_wr, granted->max_recv_wr, granted->max_send_sge,
		      granted->max_recv_sge);
	flow->batch = flow_depth(flow);
	for (uint32_t n = 0; n < 2 * flow->batch + 1; n++)
		flow_add(flow, flow_largest(flow, operation_named("send"), 64));
	flow_mix(flow, MIN(8 * flow->batch, LAP));
	flow_close(flow);
}

/* `value` is the send SGE count. */
static void geometries(struct rig_dev *dev, const struct test_case *test)
{
	static const struct ibv_qp_cap shapes[] = {
		{ .max_send_wr = 1, .max_recv_wr = 1, .max_recv_sge = 1 },
		{ .max_send_wr = 2, .max_recv_wr = 3, .max_recv_sge = 2 },
		{ .max_send_wr = 7, .max_recv_wr = 8, .max_recv_sge = 3 },
		{ .max_send_wr = 63, .max_recv_wr = 65, .max_recv_sge = 4 },
		{ .max_send_wr = 64, .max_recv_wr = 64, .max_recv_sge = 1 },
		{ .max_send_wr = 65, .max_recv_wr = 127, .max_recv_sge = 7 },
		{ .max_send_wr = 300, .max_recv_wr = 256, .max_recv_sge = 8 },
		{ .max_send_wr = 16, .max_recv_wr = 500, .max_recv_sge = 17 },
	};
	struct setup setup = test->setup;

	require(dev, &setup);
	setup.memory = 512 * KiB;
	setup.to_the_brim = true;
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		setup.cap = shapes[i];
		setup.cap.max_send_sge = MIN(test->value, (uint32_t)dev->attr.max_sge);
		setup.cap.max_recv_sge = MIN(setup.cap.max_recv_sge, sge_limit(dev, &setup));
		try_geometry(dev, &setup);
	}
}

static void add_each_kind(struct flow *flow, uint32_t length)
{
	static const char *const kinds[] = { "send", "write-imm", "read" };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (operation_exists(operation_named(kinds[i]), flow->setup.type))
			flow_add(flow, flow_largest(flow, operation_named(kinds[i]), length));
}

static void around_each_mtu(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;

	require(dev, &setup);
	for (setup.mtu = IBV_MTU_256; setup.mtu <= dev->port.active_mtu; setup.mtu++) {
		struct flow *flow = flow_open(dev, dev, &setup);

		for (uint32_t packets = 1; packets <= 3; packets++)
			for (int extra = -4; extra <= 4; extra++)
				add_each_kind(flow, packets * flow_mtu(flow) + extra);
		flow_close(flow);
	}
}

static void across_pages(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flow;

	/* All four regions stay within the usual 8 MiB of locked memory. */
	setup.memory = 1536 * KiB;
	flow = open_flow(dev, &setup);
	for (uint32_t length = 4 * KiB; length <= MiB; length *= 2) {
		add_each_kind(flow, length);
		add_each_kind(flow, flow_random(flow, length / 2, length));
	}
	flow_close(flow);
}

static void add_sge_cases(const struct variant *variant)
{
	static const char *const kinds[] = { "send", "write", "read" };

	suite_add(one_empty_sge, variant, "empty/%s/one-sge", variant->name);
	if (variant->interface == WR_SINGLE)
		return;
	suite_add(no_sges, variant, "empty/%s/no-sges", variant->name);
	suite_add(some_empty_sges, variant, "empty/%s/some-sges", variant->name);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (operation_exists(operation_named(kinds[i]), variant->type))
			suite_add(every_sge_count, variant, "sges/%s/%s", variant->name, kinds[i])
				->operation = operation_named(kinds[i]);
}

static void add_geometry_cases(const struct variant *variant)
{
	static const unsigned int sges[] = { 1, 2, 3, 4, 5, 16, 30 };
	bool thorough = variant->interface == POST_SEND && variant->type != IBV_QPT_UC;

	for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
		if (thorough || (variant->interface != WR_SINGLE && sges[i] == 3))
			suite_add(geometries, variant, "geometry/%s/%u-sges", variant->name,
				  sges[i])
				->value = sges[i];
}

void add_size_cases(void)
{
	for (const struct variant *variant = variants; variant->name; variant++) {
		add_sge_cases(variant);
		suite_add(every_inline_length, variant, "inline/%s/few-sges", variant->name)
			->value = 2;
		suite_add(every_inline_length, variant, "inline/%s/many-sges", variant->name)
			->value = 64;
		add_geometry_cases(variant);
		if (variant->interface != POST_SEND || variant->type == IBV_QPT_UD)
			continue;
		suite_add(around_each_mtu, variant, "lengths/%s/packets", variant->name);
		suite_add(across_pages, variant, "lengths/%s/pages", variant->name);
	}
}
