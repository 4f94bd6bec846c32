/* Completion queues: both ways of polling, their sizes, events, and errors. */
#include "tools/regress/cases/suite.h"

/* Short data may arrive inside the CQE, for the provider to copy out. */
static void short_results(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int round = 0; round < 4; round++) {
		for (uint32_t length = 1; length <= 80; length++) {
			struct flow_request request = flow_largest(flow, test->operation, length);

			request.flags |= IBV_SEND_SIGNALED;
			request.sges = flow_random(flow, 1, MIN((uint32_t)request.sges, length));
			request.recv_sges = flow_random(flow, 1, request.recv_sges);
			flow_add(flow, request);
		}
	}
	flow_close(flow);
}

/* A CQ holds as many entries as it says. */
static void full_cq(struct rig_dev *dev, const struct test_case *test)
{
	static const int sizes[] = { 1, 2, 3, 31, 63, 64, 65, 127, 200 };
	struct setup setup = test->setup;

	require(dev, &setup);
	setup.cap.max_send_wr = setup.cap.max_recv_wr = 256;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct flow *flow;
		int granted;

		setup.cqe = sizes[i];
		flow = flow_open(dev, dev, &setup);
		granted = flow->to->end->recv_cq->cqe;
		suite_observe("%d CQEs asked, %d granted", setup.cqe, granted);
		/* Linux's hns driver reports one entry less than the ring holds. */
		if (granted + (dev->attr.vendor_id == HISILICON) < setup.cqe)
			rig_fail("%d CQEs were asked for, and only %d granted", setup.cqe, granted);
		flow->batch = MIN((uint32_t)MAX(granted, setup.cqe), flow_depth(flow));
		for (unsigned int n = 0; n < 5 * flow->batch + 1; n++)
			flow_add(flow, plain("send", 8));
		flow_close(flow);
	}
}

/* Several QPs on the same CQs, their completions interleaved. */
static void shared_cq(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flows[5];

	setup.cqe = 1024;
	flows[0] = open_flow(dev, &setup);
	setup.cqs_of = flows[0];
	for (size_t i = 1; i < ARRAY_SIZE(flows); i++)
		flows[i] = flow_open(dev, dev, &setup);
	for (size_t n = 0; n < LAP; n++) {
		struct flow *flow = flows[n % ARRAY_SIZE(flows)];

		flow_finish(flow);
		flow->batch = FLOW_MANUAL;
		flow_mix(flow, flow_random(flow, 1, 8));
		flow_post(flow);
	}
	for (size_t i = ARRAY_SIZE(flows); i--;)
		flow_close(flows[i]);
}

/* Resizes the receiver's CQ while it holds completions. */
static void resize(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < 48; n++) {
		int err, entries = 16 << flow_random(flow, 0, 4);

		for (uint32_t held = flow_random(flow, 0, 15); held; held--)
			flow_add(flow, flow_any(flow, operation_named("send-imm")));
		flow_await_sends(flow);
		err = ibv_resize_cq(flow->to->end->recv_cq, entries - 1);
		if (!n && (err == EOPNOTSUPP || err == ENOSYS))
			suite_skip("resizing a CQ: %s", strerror(err));
		rig_ok(err, "ibv_resize_cq");
		if (flow->to->end->recv_cq->cqe < entries - 1)
			rig_fail("a resize to %d entries gave %d", entries - 1,
				 flow->to->end->recv_cq->cqe);
		flow_add(flow, plain("write", 8));
		flow_finish(flow);
	}
	flow_close(flow);
}

static void expect_no_event(const struct ibv_comp_channel *channel, const char *why)
{
	if (rig_readable(channel->fd, 0))
		rig_fail("a completion event, though %s", why);
}

static void send_one(struct flow *flow, unsigned int flags)
{
	struct flow_request request = plain("send", 8);

	request.flags |= flags;
	flow_add(flow, request);
	flow_finish(flow);
}

static void events(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flow;
	struct ibv_cq *cq;

	setup.channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	setup.cqe = 64;
	flow = open_flow(dev, &setup);
	cq = flow->to->end->recv_cq;
	for (int n = 0; n < LAP / 2; n++) {
		bool solicited_only = flow_random(flow, 0, 1);

		RIG_OK(ibv_req_notify_cq(cq, solicited_only));
		if (solicited_only) {
			send_one(flow, 0);
			expect_no_event(setup.channel, "the message was not solicited");
		}
		send_one(flow, solicited_only ? IBV_SEND_SOLICITED : 0);
		if (rig_wait_cq_event(setup.channel) != cq)
			rig_fail("the event names another CQ");
		send_one(flow, IBV_SEND_SOLICITED);
		expect_no_event(setup.channel, "the CQ was not armed");
	}
	flow_close(flow);
	RIG_OK(ibv_destroy_comp_channel(setup.channel));
}

static void spoil(struct job *job, enum ibv_wc_status status)
{
	job->status = status;
	if (status == IBV_WC_LOC_PROT_ERR)
		job->wr.sg_list[0].lkey = stale_key(job->wr.sg_list[0].lkey);
	else if (status == IBV_WC_REM_ACCESS_ERR)
		job->wr.wr.rdma.rkey = stale_key(job->wr.wr.rdma.rkey);
	else
		job->wr.wr.atomic.remote_addr += 4;
}

/* A request fails with the status in `value`, and those behind it are flushed. */
static void error_then_flush(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	bool misaligned = test->value == IBV_WC_REM_INV_REQ_ERR;

	for (int n = 0; n < 8; n++) {
		struct job *bad;

		flow->batch = 0;
		flow_mix(flow, flow_random(flow, 0, 100));
		flow_finish(flow);
		flow->batch = FLOW_MANUAL;
		bad = flow_add(flow, plain(misaligned ? "fetch-add" : "write", 8));
		spoil(bad, test->value);
		for (int behind = 0; behind < n; behind++)
			flow_add(flow, flow_any(flow, NULL))->status = IBV_WC_WR_FLUSH_ERR;
		flow_await_sends(flow);
		if (!n)
			suite_observe("vendor error 0x%x", bad->vendor_err);
		flow_finish(flow);
		flow_reset(flow);
	}
	flow_close(flow);
}

static void add_polled(const struct variant *variant, const char *poll, bool cq_ex)
{
	static const struct {
		const char *name;
		enum ibv_wc_status status;
	} errors[] = {
		{ "bad-lkey", IBV_WC_LOC_PROT_ERR },
		{ "bad-rkey", IBV_WC_REM_ACCESS_ERR },
		{ "misaligned", IBV_WC_REM_INV_REQ_ERR },
	};
	static const char *const results[] = { "send", "send-imm", "read", "fetch-add" };
	struct test_case *test;

	for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
		if (!operation_exists(operation_named(results[i]), variant->type))
			continue;
		test = suite_add(short_results, variant, "%s/%s/short-%s", poll, variant->name,
				 results[i]);
		test->operation = operation_named(results[i]);
		test->setup.sig_all = true;
		/* In a short ring, many of the lists that a provider reads back straddle the end.
		 */
		if (test->operation->opcode == IBV_WR_RDMA_READ)
			test->setup.cap.max_send_wr = 2;
		test->setup.cq_ex = cq_ex;
	}
	test = suite_add(shared_cq, variant, "%s/%s/shared", poll, variant->name);
	test->setup.one_cq = true;
	test->setup.cq_ex = cq_ex;
	if (variant->type != IBV_QPT_RC)
		return;
	suite_add(full_cq, variant, "%s/%s/full", poll, variant->name)->setup.cq_ex = cq_ex;
	test = suite_add(resize, variant, "%s/%s/resize", poll, variant->name);
	test->setup.cq_ex = cq_ex;
	test->checks_leaks = true;
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		test = suite_add(error_then_flush, variant, "%s/%s/%s", poll, variant->name,
				 errors[i].name);
		test->value = errors[i].status;
		test->setup.cq_ex = cq_ex;
	}
}

void add_completion_cases(void)
{
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->interface == POST_SEND) {
			add_polled(variant, "cq", false);
			add_polled(variant, "cq-ex", true);
		}
		if (variant->interface != WR_LIST)
			suite_add(events, variant, "events/%s", variant->name);
	}
}
