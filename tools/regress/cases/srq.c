/* Shared receive queues, whose entries are reused in the order in which they are polled. */
#include "tools/regress/cases/suite.h"

/* Two QPs take entries by turns, and give them back in the opposite order. */
static void out_of_order(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flows[2];

	flows[0] = open_flow(dev, &setup);
	setup.srq_of = flows[0];
	flows[1] = flow_open(dev, dev, &setup);
	for (int n = 0; n < LAP / 2; n++) {
		for (int i = 0; i < 2; i++) {
			struct flow *flow = flows[(n + i) % 2];

			flow->batch = FLOW_MANUAL;
			for (uint32_t count = flow_random(flow, 1, 8); count; count--)
				flow_add(flow, flow_any(flow, operation_named("send-imm")));
			flow_await_sends(flow);
		}
		flow_finish(flows[(n + 1) % 2]);
		flow_finish(flows[n % 2]);
	}
	flow_close(flows[1]);
	flow_close(flows[0]);
}

/* Entries that stay unpolled leave holes, and all the others are used again and again. */
static void holes(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *slow = open_flow(dev, &setup), *fast;
	uint32_t granted = slow->to->end->config.init.cap.max_recv_wr;

	setup.srq_of = slow;
	setup.cap.max_send_wr = granted;
	fast = flow_open(dev, dev, &setup);
	slow->batch = fast->batch = FLOW_MANUAL;
	for (int n = 0; n < LAP / 4; n++) {
		uint32_t held = 1 + n % 8, count = n % 3 ? flow_random(fast, 1, 9) : granted - held;

		flow_add(slow, plain("send", 80));
		flow_await_sends(slow);
		while (count--)
			flow_add(fast, plain("send", 80));
		flow_finish(fast);
		if (held == 8)
			flow_finish(slow);
	}
	flow_close(fast);
	expect_exact_room(slow);
	flow_close(slow);
}

/* The entries of unpolled completions return to the SRQ when their QP goes. */
static void reclaimed(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *owner = open_flow(dev, &setup);

	setup.srq_of = setup.cqs_of = owner;
	owner->batch = flow_depth(owner);
	for (int n = 0; n < 24; n++) {
		struct flow *flow = flow_open(dev, dev, &setup);

		flow->batch = FLOW_MANUAL;
		for (int i = 0; i <= n % 8; i++)
			flow_add(flow, plain("send", 80));
		flow_await_sends(flow);
		if (test->value)
			rig_move(flow->to->end, IBV_QPS_RESET);
		else
			flow_destroy(flow);
		for (unsigned int i = 0; i < owner->batch; i++)
			flow_add(owner, plain("send", 80));
		flow_finish(owner);
		if (test->value)
			flow_destroy(flow);
	}
	flow_close(owner);
}

static void limit_event(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_srq *srq = flow->to->end->srq;

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < 8; n++) {
		for (int i = 0; i < 12; i++)
			flow_add(flow, plain("send", 8));
		RIG_OK(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 4 },
				      IBV_SRQ_LIMIT));
		flow_finish(flow);
		if (rig_expect_event(dev, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq != srq)
			rig_fail("the event names another SRQ");
	}
	flow_close(flow);
}

static struct test_case *add_shared(void (*run)(struct rig_dev *, const struct test_case *),
				    const char *name)
{
	struct test_case *test = suite_add(run, variants, "srq/%s", name);

	test->setup.srq = true;
	return test;
}

void add_srq_cases(void)
{
	static const char *const again[] = {
		"mix/rc/post/batched",	    "mix/ud/post/batched",     "sges/rc/post/send",
		"sges/ud/post/send",	    "empty/rc/post/some-sges", "empty/rc/post/no-sges",
		"geometry/rc/post/2-sges",  "cq/rc/post/short-send",   "cq-ex/rc/post/short-send",
		"cq-ex/ud/post/short-send", "counters/rc/post",
	};

	for (size_t i = 0; i < ARRAY_SIZE(again); i++)
		suite_copy("srq", again[i])->setup.srq = true;
	add_shared(out_of_order, "out-of-order");
	add_shared(holes, "holes");
	add_shared(reclaimed, "destroyed-qp");
	add_shared(reclaimed, "reset-qp")->value = true;
	add_shared(limit_event, "limit");
}
