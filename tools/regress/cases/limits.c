/* Each limit of each kind of queue: what is granted can be used in full, and one more is refused.
 */
#include "tools/regress/cases/suite.h"

/* Queues this small can be filled. libmlx5 keeps one entry of a CQ or an SRQ for itself. */
#define SMALL_MLX5 "max_qp_wr=512,max_srq_wr=255,max_cqe=2047"
#define SMALL_HNS "max_qp_wr=256,max_srq_wr=256,max_cqe=2048"
#define HNS_MIN_DEPTH 64

/* Fills both queues, with requests of the most SGEs and the most inline data. */
static void use_in_full(struct rig_dev *dev, struct setup setup, const struct flow_operation *op)
{
	struct flow *flow;

	setup.to_the_brim = true;
	setup.memory = 512 * KiB;
	flow = flow_open(dev, dev, &setup);
	flow->batch = flow_depth(flow);
	for (uint32_t n = 0; n < 2 * flow->batch + 1; n++) {
		struct flow_request request = flow_largest(flow, op, 200);

		/* The device's max_sge is a promise, and not a limit, for a SEND. */
		if (op->opcode == IBV_WR_SEND && setup.interface != WR_SINGLE && !op->flags)
			request.sges = flow->cap.max_send_sge;
		flow_add(flow, request);
	}
	flow_close(flow);
}

static void expect_refused_qp(struct rig_dev *dev, const struct setup *setup, const char *what)
{
	struct rig_config config = setup_config(setup);

	errno = 0;
	if (rig_try_end(dev, &config))
		rig_fail("a QP was made with %s", what);
	check_error(what, errno, EINVAL);
}

static void expect_refused_srq(struct rig_dev *dev, const struct setup *setup, const char *what)
{
	struct rig_config sender = setup_config(setup), config = rig_mirror(&sender);

	config.own_srq = true;
	errno = 0;
	if (rig_try_end(dev, &config))
		rig_fail("an SRQ was made with %s", what);
	check_error(what, errno, EINVAL);
}

static bool receives_from_srq(const struct setup *setup)
{
	return setup->srq || setup->type == IBV_QPT_XRC_SEND;
}

/* A real device's queues cannot be made small, and each request in one has memory of its own. */
static size_t memory_for_depth(uint32_t depth)
{
	return 128 * KiB + (size_t)depth * 128;
}

/* From late releases of Linux 6.12 on, mlx5_ib reports how many requests of four blocks fit. */
static uint32_t most_qp_depth(struct rig_dev *dev)
{
	bool may_allow_more = dev->attr.vendor_id == MELLANOX && is_under_linux(dev);

	return dev->attr.max_qp_wr * (may_allow_more ? 4 : 1);
}

static void deepest_receive_queue(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	bool shared = receives_from_srq(&setup);
	struct flow *flow;

	setup.cap.max_recv_wr = shared ? dev->attr.max_srq_wr : dev->attr.max_qp_wr;
	setup.memory = memory_for_depth(setup.cap.max_recv_wr);
	flow = open_flow(dev, &setup);
	expect_exact_room(flow);
	flow_close(flow);
	setup.cap.max_recv_wr = 1 + (shared ? setup.cap.max_recv_wr : most_qp_depth(dev));
	(shared ? expect_refused_srq : expect_refused_qp)(dev, &setup, "too many receives");
}

/* On mlx5 only requests of one block reach the advertised depth. */
static void deepest_send_queue(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flow;

	setup.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
	setup.cap.max_send_sge = 1;
	setup.cap.max_inline_data = 0;
	setup.cap.max_send_wr = dev->attr.max_qp_wr;
	setup.memory = memory_for_depth(setup.cap.max_send_wr);
	flow = open_flow(dev, &setup);
	expect_exact_room(flow);
	flow_close(flow);
	setup.cap.max_send_wr = 1 + most_qp_depth(dev);
	expect_refused_qp(dev, &setup, "too many sends");
}

/* What fits a WQE of 1024 bytes beside the largest headers of libmlx5's requests. */
static uint32_t mlx5_data_room(const struct setup *setup)
{
	static const uint32_t headers[][2] = {
		[IBV_QPT_RC] = { 192, 48 },
		[IBV_QPT_UC] = { 192, 32 },
		[IBV_QPT_UD] = { 64, 64 },
		[IBV_QPT_XRC_SEND] = { 208, 64 },
	};

	return 1024 - headers[setup->type][setup->interface != POST_SEND];
}

static void most_send_sges(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;

	require(dev, &setup);
	setup.cap.max_send_sge = dev->attr.vendor_id == MELLANOX ? mlx5_data_room(&setup) / 16 :
								   (uint32_t)dev->attr.max_sge;
	use_in_full(dev, setup, operation_named("send"));
	setup.cap.max_send_sge++;
	expect_refused_qp(dev, &setup, "too many send SGEs");
}

static void most_inline_data(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;

	require(dev, &setup);
	setup.cap.max_inline_data = mlx5_data_room(&setup) - 4;
	use_in_full(dev, setup, operation_named("inline-send"));
	setup.cap.max_inline_data++;
	expect_refused_qp(dev, &setup, "too much inline data");
}

static void most_receive_sges(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	bool shared = receives_from_srq(&setup);
	/* libmlx5 goes by the 512 bytes of a receive WQE, which hold more than max_sge. */
	uint32_t in_rq = dev->attr.vendor_id == MELLANOX ? 32 : dev->attr.max_sge;

	require(dev, &setup);
	setup.cap.max_recv_sge = shared ? (uint32_t)dev->attr.max_srq_sge : in_rq;
	use_in_full(dev, setup, operation_named("send"));
	setup.cap.max_recv_sge++;
	(shared ? expect_refused_srq : expect_refused_qp)(dev, &setup, "too many receive SGEs");
}

static void deepest_cq(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flow;

	setup.cqe = dev->attr.max_cqe;
	flow = open_flow(dev, &setup);
	flow_mix(flow, setup.cqe + LAP);
	flow_close(flow);
	setup.cqe++;
	errno = 0;
	if (setup_try_cq(&setup, dev, NULL))
		rig_fail("a CQ was made with too many entries");
	check_error("too many entries", errno, EINVAL);
}

/* A QP that is made for one operation has room for that, with all that it was granted. */
static void one_operation(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;

	require(dev, &setup);
	for (const struct flow_operation *op = operations; op < operations + OPERATION_COUNT;
	     op++) {
		if (!operation_exists(op, setup.type))
			continue;
		/* The flags have the order of the opcodes. */
		setup.send_ops = UINT64_C(1) << op->opcode;
		setup.cap.max_recv_wr = 128;
		setup.cap.max_inline_data = op->flags ? 32 : 0;
		setup.cap.max_send_sge = opcode_is_atomic(op->opcode) ? 1 : 3;
		use_in_full(dev, setup, op);
	}
}

/* libhns raises a smaller request to this, for the chip's sake. */
static void check_hns_depths(const struct flow *flow)
{
	const struct rig_end *receiver = flow->to->end;

	if (flow->from->end->config.init.cap.max_send_wr < HNS_MIN_DEPTH ||
	    (!receiver->srq && receiver->config.init.cap.max_recv_wr < HNS_MIN_DEPTH))
		rig_fail("a QP was given a queue of fewer than %d entries", HNS_MIN_DEPTH);
}

static void exact_room(struct rig_dev *dev, const struct test_case *test)
{
	static const uint32_t depths[] = { 1, 2, 5, 64, 100 };
	struct setup setup = test->setup;

	require(dev, &setup);
	for (size_t i = 0; i < ARRAY_SIZE(depths); i++) {
		struct flow *flow;

		setup.cap.max_send_wr = setup.cap.max_recv_wr = depths[i];
		flow = flow_open(dev, dev, &setup);
		if (dev->attr.vendor_id == HISILICON)
			check_hns_depths(flow);
		expect_exact_room(flow);
		flow_close(flow);
	}
}

/* A QP that only sends, and on mlx5 one that only receives. */
static void one_queue(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_config sender = rig_defaults(IBV_QPT_RC), receiver = sender;
	struct ibv_recv_wr receive = {};
	struct rig_pair pair;

	sender.init.cap.max_recv_wr = sender.init.cap.max_recv_sge = 0;
	if (dev->attr.vendor_id == MELLANOX)
		receiver.init.cap.max_send_wr = receiver.init.cap.max_send_sge = 0;
	pair = (struct rig_pair){ rig_end(dev, &sender), rig_end(dev, &receiver) };
	check_value("max_recv_wr with no receive queue", pair.a->config.init.cap.max_recv_wr, 0);
	rig_connect(pair.a, pair.b);
	for (int n = 0; n < LAP; n++)
		expect_delivery(pair.a, n);
	expect_refused_receive(pair.a, &receive, &receive, "a receive with no queue");
	rig_end_destroy(pair.a);
	rig_end_destroy(pair.b);
}

/* The sizes that are asked for a receive queue mean nothing beside an SRQ. */
static void no_queue_beside_srq(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_qp_init_attr init = { .cap = { 16, 16, 2, 2, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp;

	init.srq = rig_srq(dev, 16, 1);
	init.send_cq = init.recv_cq = rig_cq(dev, 16);
	qp = RIG_NEW(ibv_create_qp(dev->pd, &init));
	check_value("max_recv_wr beside an SRQ", init.cap.max_recv_wr, 0);
	check_value("max_recv_sge beside an SRQ", init.cap.max_recv_sge, 0);
	RIG_OK(ibv_destroy_qp(qp));
	RIG_OK(ibv_destroy_srq(init.srq));
	RIG_OK(ibv_destroy_cq(init.send_cq));
}

static struct test_case *add_limit(void (*run)(struct rig_dev *, const struct test_case *),
				   const struct variant *variant, const char *subject)
{
	struct test_case *test = suite_add(run, variant, "limits/%s/%s", variant->name, subject);

	test->setup.srq = strstr(subject, "srq-");
	test->checks_leaks = true;
	return test;
}

static void add_depth(void (*run)(struct rig_dev *, const struct test_case *),
		      const struct variant *variant, const char *subject)
{
	struct test_case *test = add_limit(run, variant, subject);

	test->vendor_id = MELLANOX;
	test->nic_keys = SMALL_MLX5;
	test = add_limit(run, variant, subject);
	test->vendor_id = HISILICON;
	test->nic_keys = SMALL_HNS;
}

void add_limit_cases(void)
{
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->interface != WR_LIST)
			add_limit(exact_room, variant, "room");
		if (variant->interface == WR_LIST)
			add_limit(one_operation, variant, "one-operation");
		if (variant->interface != WR_SINGLE) {
			add_limit(most_send_sges, variant, "send-sges");
			add_limit(most_inline_data, variant, "inline")->vendor_id = MELLANOX;
		}
		if (variant->interface == WR_SINGLE && variant->type == IBV_QPT_RC)
			add_depth(deepest_send_queue, variant, "send-depth");
		if (variant->interface == POST_SEND && variant->type != IBV_QPT_UC) {
			add_limit(most_receive_sges, variant, "receive-sges");
			add_depth(deepest_receive_queue, variant, "receive-depth");
		}
	}
	add_limit(exact_room, variants, "srq-room");
	add_limit(most_receive_sges, variants, "srq-sges");
	add_depth(deepest_receive_queue, variants, "srq-depth");
	add_depth(deepest_cq, variants, "cq-depth");
	add_limit(no_queue_beside_srq, variants, "srq-only");
	add_limit(one_queue, variants, "one-queue");
}
