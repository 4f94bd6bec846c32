/* Each way of posting, polling and arming by itself, so that no other covers for it. */
#include "tools/regress/cases/suite.h"

#include <inttypes.h>
#include <time.h>

#define TIMESTAMPS \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

/* The CQs are full with every batch, so a poll that does not return its room overruns them. */
static void tight_cqs(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flow;

	setup.cqe = setup.cap.max_send_wr = setup.cap.max_recv_wr = 63;
	flow = open_flow(dev, &setup);
	flow->batch = flow_depth(flow);
	for (int n = 0; n < LAP; n++)
		flow_add(flow, plain("send-imm", 1 + n % 80));
	flow->batch = 0;
	flow_mix(flow, LAP);
	flow_close(flow);
}

static void both_interfaces(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < LAP / 2; n++) {
		for (int turn = 0; turn < 3; turn++) {
			flow->post_send = flow_random(flow, 0, 1);
			flow_mix(flow, flow_random(flow, 1, 2));
			flow_post(flow);
		}
		flow_finish(flow);
	}
	flow_close(flow);
}

/* Calls that ask for nothing do nothing. */
static void empty_calls(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct rig_end *sender = flow->from->end, *receiver = flow->to->end;
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)receiver->recv_cq;
	struct ibv_recv_wr *bad;

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < 16; n++) {
		check_error("starting to poll an empty CQ",
			    ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}), ENOENT);
		flow_add(flow, plain("send", 8));
		flow_await_sends(flow);
		check_error("an unknown comp_mask",
			    ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ .comp_mask = 1 }),
			    EINVAL);
		check_value("a poll for no entries", ibv_poll_cq(receiver->recv_cq, 0, NULL), 0);
		RIG_OK(rig_try_post(sender, NULL));
		RIG_OK(rig_try_post_recv(receiver, NULL, &bad));
		flow_finish(flow);
	}
	flow_close(flow);
}

/* Leaves the CQ between ibv_start_poll() and ibv_end_poll(), at a successful completion. */
static void start_polling(struct ibv_cq_ex *cq)
{
	struct rig_timer timer = rig_timer(rig_patience);
	int err;

	while ((err = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){})) == ENOENT)
		if (!rig_tick(&timer))
			rig_fail("no completion within %" PRIu64 " s", rig_patience / SEC);
	rig_ok(err, "ibv_start_poll");
	check_value("the status", cq->status, IBV_WC_SUCCESS);
}

/* A pair whose second end receives on that CQ. */
static struct rig_pair receiving_on(struct rig_dev *dev, enum ibv_qp_type type,
				    struct ibv_cq_ex *cq)
{
	struct rig_config config = rig_defaults(type);
	struct rig_pair pair;

	config.buf_size = 4 * KiB;
	pair.a = rig_end(dev, &config);
	config.init.recv_cq = ibv_cq_ex_to_cq(cq);
	pair.b = rig_end(dev, &config);
	rig_connect(pair.a, pair.b);
	return pair;
}

static void send_immediate(struct rig_pair pair)
{
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 100);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND_WITH_IMM, &sge, 1);

	wr.imm_data = htobe32(0x89abcdef);
	rig_post_recv(pair.b, 0, 0, pair.b->buf.size);
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
}

static void destroy_pair_and_cq(struct rig_pair pair)
{
	struct ibv_cq *cq = pair.b->recv_cq;

	rig_end_destroy(pair.a);
	rig_end_destroy(pair.b);
	RIG_OK(ibv_destroy_cq(cq));
}

#define CHECK_FIELD(field, want) check_value("ibv_wc_read_" #field, ibv_wc_read_##field(cq), want)

static void check_field(struct ibv_cq_ex *cq, uint64_t flag, const struct ibv_wc *wc)
{
	switch (flag) {
	case IBV_WC_EX_WITH_BYTE_LEN:
		CHECK_FIELD(byte_len, wc->byte_len);
		break;
	case IBV_WC_EX_WITH_IMM:
		CHECK_FIELD(imm_data, wc->imm_data);
		break;
	case IBV_WC_EX_WITH_QP_NUM:
		CHECK_FIELD(qp_num, wc->qp_num);
		break;
	case IBV_WC_EX_WITH_SRC_QP:
		CHECK_FIELD(src_qp, wc->src_qp);
		break;
	case IBV_WC_EX_WITH_SLID:
		CHECK_FIELD(slid, wc->slid);
		break;
	case IBV_WC_EX_WITH_SL:
		CHECK_FIELD(sl, wc->sl);
		break;
	case IBV_WC_EX_WITH_DLID_PATH_BITS:
		CHECK_FIELD(dlid_path_bits, 0);
		break;
	default:
		CHECK_FIELD(cvlan, 0);
	}
	CHECK_FIELD(opcode, wc->opcode);
	CHECK_FIELD(wc_flags, wc->wc_flags);
}

/* A CQ that is made for one field gives that as ibv_poll_cq() does. */
static void one_field(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_cq_init_attr_ex init = { .cqe = 16, .wc_flags = test->value };
	struct ibv_cq_ex *cq;
	struct rig_pair pair;
	struct ibv_wc wc;

	require(dev, &test->setup);
	cq = ibv_create_cq_ex(dev->context, &init);
	skip_if_lacking(cq, "that field of an extended CQ");
	pair = receiving_on(dev, test->setup.type, cq);
	send_immediate(pair);
	wc = flow_wait(pair.b->recv_cq);
	send_immediate(pair);
	start_polling(cq);
	check_field(cq, test->value, &wc);
	ibv_end_poll(cq);
	destroy_pair_and_cq(pair);
}

static uint64_t device_clock(struct rig_dev *dev)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	RIG_OK(ibv_query_rt_values_ex(dev->context, &values));
	check_value("the clock's comp_mask", values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	return values.raw_clock.tv_sec * SEC + values.raw_clock.tv_nsec;
}

static uint64_t wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * SEC + now.tv_nsec;
}

static void check_between(const char *what, uint64_t before, uint64_t stamp, uint64_t after)
{
	if (stamp < before || stamp > after)
		rig_fail("%s is %" PRIu64 ", not from %" PRIu64 " to %" PRIu64, what, stamp, before,
			 after);
}

/* A completion's time lies between its request's posting and its polling. */
static void timestamps(struct rig_dev *dev, const struct test_case *test)
{
	/* A NIC's wall clock is set once, and then drifts. */
	const uint64_t drift = 60 * SEC;
	struct ibv_cq_init_attr_ex init = { .cqe = 16, .wc_flags = test->value };
	struct ibv_cq_ex *cq = RIG_NEW(ibv_create_cq_ex(dev->context, &init));
	struct rig_pair pair = receiving_on(dev, IBV_QPT_RC, cq);
	uint64_t last = 0;

	for (int n = 0; n < 40; n++) {
		uint64_t cycles = device_clock(dev), time = wall_clock();

		send_immediate(pair);
		start_polling(cq);
		if (test->value & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)
			check_between("the timestamp", cycles, ibv_wc_read_completion_ts(cq),
				      device_clock(dev));
		if (test->value & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK) {
			uint64_t stamp = ibv_wc_read_completion_wallclock_ns(cq);

			check_between("the wall-clock time", MAX(time - drift, last + 1), stamp,
				      wall_clock() + drift);
			last = stamp;
		}
		ibv_end_poll(cq);
	}
	check_error("an unknown clock",
		    ibv_query_rt_values_ex(dev->context, &(struct ibv_values_ex){ .comp_mask = 2 }),
		    EINVAL);
	destroy_pair_and_cq(pair);
}

static void expect_event_of(struct ibv_comp_channel *channel, const struct ibv_cq *cq)
{
	if (rig_wait_cq_event(channel) != cq)
		rig_fail("the event names another CQ");
}

/* `value` is for ibv_req_notify_cq(), every time. */
static void one_way_of_arming(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flows[3];

	setup.channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	setup.cqe = 15;
	for (size_t i = 0; i < ARRAY_SIZE(flows); i++)
		flows[i] = open_flow(dev, &setup);
	for (int n = 0; n < 2 * LAP; n++) {
		struct flow *flow = flows[flow_random(flows[0], 0, ARRAY_SIZE(flows) - 1)];
		struct flow_request request = plain(n % 2 ? "write-imm" : "inline-send", 8);

		RIG_OK(ibv_req_notify_cq(flow->to->end->recv_cq, test->value));
		request.flags |= test->value ? IBV_SEND_SOLICITED : 0;
		flow_add(flow, request);
		flow_post(flow);
		expect_event_of(setup.channel, flow->to->end->recv_cq);
		flow_finish(flow);
	}
	/* A failure counts as solicited. */
	RIG_OK(ibv_req_notify_cq(flows[0]->to->end->recv_cq, test->value));
	post_idle_receives(flows[0], 1);
	rig_move(flows[0]->to->end, IBV_QPS_ERR);
	expect_event_of(setup.channel, flows[0]->to->end->recv_cq);
	expect_flushed_receives(flows[0], 1);
	for (size_t i = 0; i < ARRAY_SIZE(flows); i++)
		flow_close(flows[i]);
	RIG_OK(ibv_destroy_comp_channel(setup.channel));
}

/* Moderation may delay an event, and never loses one. */
static void moderation(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE,
					   { .cq_count = 4, .cq_period = 10 } };
	struct setup setup = test->setup;
	struct flow *flow;
	struct ibv_cq *cq;

	setup.channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	flow = open_flow(dev, &setup);
	cq = flow->to->end->recv_cq;
	RIG_OK(ibv_modify_cq(cq, &attr));
	RIG_OK(ibv_req_notify_cq(cq, false));
	flow_add(flow, plain("send", 8));
	flow_post(flow);
	expect_event_of(setup.channel, cq);
	attr.attr_mask = UNKNOWN_BIT;
	check_error("an unknown attribute", ibv_modify_cq(cq, &attr), EINVAL);
	flow_close(flow);
	RIG_OK(ibv_destroy_comp_channel(setup.channel));
}

static void add_field_cases(void)
{
	static const struct {
		const char *name;
		uint64_t flag;
		enum ibv_qp_type type;
	} fields[] = {
		{ "byte-len", IBV_WC_EX_WITH_BYTE_LEN, IBV_QPT_RC },
		{ "imm", IBV_WC_EX_WITH_IMM, IBV_QPT_RC },
		{ "qp-num", IBV_WC_EX_WITH_QP_NUM, IBV_QPT_RC },
		{ "src-qp", IBV_WC_EX_WITH_SRC_QP, IBV_QPT_UD },
		{ "slid", IBV_WC_EX_WITH_SLID, IBV_QPT_UD },
		{ "sl", IBV_WC_EX_WITH_SL, IBV_QPT_UD },
		{ "path-bits", IBV_WC_EX_WITH_DLID_PATH_BITS, IBV_QPT_UD },
		{ "cvlan", IBV_WC_EX_WITH_CVLAN, IBV_QPT_UD },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		struct test_case *test =
			suite_add(one_field, variants, "polling/%s/%s",
				  fields[i].type == IBV_QPT_UD ? "ud" : "rc", fields[i].name);

		test->value = fields[i].flag;
		test->setup.type = fields[i].type;
		test->setup.cq_ex = true;
	}
}

static void add_ways_of_polling(void)
{
	static const struct {
		const char *name;
		bool cq_ex;
		unsigned int completions;
		uint32_t cq_flags;
		uint64_t wc_flags;
	} ways[] = {
		{ "one-by-one", false, 1, 0, 0 },
		{ "all-at-once", false, FLOW_MAX_POLL, 0, 0 },
		{ "start-only", true, 1, 0, 0 },
		{ "until-empty", true, FLOW_MAX_POLL, 0, 0 },
		{ "single-threaded", true, 0, IBV_CREATE_CQ_ATTR_SINGLE_THREADED, 0 },
		{ "wall-clock", true, 0, 0, TIMESTAMPS },
		{ "single-threaded-wall-clock", true, 0, IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
		  TIMESTAMPS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct test_case *test = suite_add(tight_cqs, variants, "polling/%s", ways[i].name);

		test->setup.cq_ex = ways[i].cq_ex;
		test->setup.completions = ways[i].completions;
		test->setup.cq_flags = ways[i].cq_flags;
		test->setup.wc_flags = ways[i].wc_flags;
		test->vendor_id = ways[i].cq_flags || ways[i].wc_flags ? MELLANOX : 0;
	}
}

static void add_timestamp_case(const char *name, uint64_t flags)
{
	struct test_case *test = suite_add(timestamps, variants, "timestamps/%s", name);

	test->value = flags;
	test->vendor_id = MELLANOX;
}

void add_polling_cases(void)
{
	add_ways_of_polling();
	add_field_cases();
	add_timestamp_case("cycles", IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	add_timestamp_case("wall-clock", IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
	add_timestamp_case("both", TIMESTAMPS);
	suite_add(one_way_of_arming, variants, "events/any");
	suite_add(one_way_of_arming, variants, "events/solicited")->value = true;
	suite_add(moderation, variants, "events/moderated")->vendor_id = MELLANOX;
	suite_copy("cq-ex", "events/any")->setup.cq_ex = true;
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->interface == WR_LIST)
			suite_add(both_interfaces, variant, "mix/%s/both-interfaces",
				  variant->name);
		if (variant->interface != WR_LIST && variant->type == IBV_QPT_RC)
			suite_add(empty_calls, variant, "empty/%s/calls", variant->name)
				->setup.cq_ex = true;
	}
	suite_copy("srq", "empty/rc/post/calls")->setup.srq = true;
}
