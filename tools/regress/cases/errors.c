/* Work that fails: each status, and what becomes of both queues afterwards. */
#include "tools/regress/cases/suite.h"

#include <stdlib.h>

#include "tools/lib/rnicemu/fault.h"

static const struct {
	const char *name;
	enum ibv_wc_status status;
} statuses[] = {
	{ "loc_len_err", IBV_WC_LOC_LEN_ERR },
	{ "loc_qp_op_err", IBV_WC_LOC_QP_OP_ERR },
	{ "loc_prot_err", IBV_WC_LOC_PROT_ERR },
	{ "wr_flush_err", IBV_WC_WR_FLUSH_ERR },
	{ "mw_bind_err", IBV_WC_MW_BIND_ERR },
	{ "bad_resp_err", IBV_WC_BAD_RESP_ERR },
	{ "loc_access_err", IBV_WC_LOC_ACCESS_ERR },
	{ "rem_inv_req_err", IBV_WC_REM_INV_REQ_ERR },
	{ "rem_access_err", IBV_WC_REM_ACCESS_ERR },
	{ "rem_op_err", IBV_WC_REM_OP_ERR },
	{ "retry_exc_err", IBV_WC_RETRY_EXC_ERR },
	{ "rnr_retry_exc_err", IBV_WC_RNR_RETRY_EXC_ERR },
	{ "rem_abort_err", IBV_WC_REM_ABORT_ERR },
	{ "general_err", IBV_WC_GENERAL_ERR },
};

/* Returns the vendor's code. */
static uint32_t fail_one_send(struct flow *flow, size_t row)
{
	struct rig_dev *dev = flow->from->end->dev;
	struct job *job;
	uint32_t vendor_err;

	warm_up(flow);
	require_fault(dev, "status=%s,nth=1", statuses[row].name);
	job = flow_add(flow, plain("write", 8));
	job->status = statuses[row].status;
	flow_await_sends(flow);
	vendor_err = job->vendor_err;
	flow_finish(flow);
	RIG_OK(rnicemu_fault_clear(dev->context));
	flow_reset(flow);
	return vendor_err;
}

/* Both ways of polling translate each status, and pass on the same vendor's code. */
static void every_status(struct rig_dev *dev, const struct test_case *test)
{
	struct setup extended = test->setup;
	struct flow *flows[2];

	extended.cq_ex = true;
	flows[0] = open_flow(dev, &extended);
	flows[1] = flow_open(dev, dev, &test->setup);
	for (size_t row = 0; row < ARRAY_SIZE(statuses); row++) {
		uint32_t vendor_err = fail_one_send(flows[0], row);

		check_value("vendor_err from ibv_poll_cq", fail_one_send(flows[1], row),
			    vendor_err);
	}
	flow_close(flows[0]);
	flow_close(flows[1]);
}

/* A failed QP gives back the room of what it flushes, and a reset one has all of it again. */
static void refill(struct flow *flow)
{
	const struct rig_end *sender = flow->from->end, *receiver = flow->to->end;

	flow_finish(flow);
	rig_move(flow->from->end, IBV_QPS_ERR);
	for (int round = 0; round < 2; round++) {
		post_doomed(flow, sender->config.init.cap.max_send_wr);
		flow_finish(flow);
	}
	if (!receiver->srq) {
		rig_move(flow->to->end, IBV_QPS_ERR);
		for (int round = 0; round < 2; round++) {
			post_idle_receives(flow, receiver->config.init.cap.max_recv_wr);
			expect_flushed_receives(flow, receiver->config.init.cap.max_recv_wr);
		}
	}
	flow_reset(flow);
	expect_exact_room(flow);
	flow_close(flow);
}

/* The requests behind it are flushed with no help from the caller. */
static struct job *add_failing(struct flow *flow, struct flow_request request,
			       enum ibv_wc_status status)
{
	struct job *job = flow_add(flow, request);

	job->status = status;
	for (int behind = 0; behind < 3; behind++)
		flow_add(flow, plain("send", 8))->status = IBV_WC_WR_FLUSH_ERR;
	return job;
}

static void no_receive(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	flow->from->end->config.attr.rnr_retry = 1;
	flow_reset(flow);
	warm_up(flow);
	add_failing(flow, plain("send", 8), IBV_WC_RNR_RETRY_EXC_ERR);
	refill(flow);
}

static void no_answer(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_qp_attr *attr = &flow->from->end->config.attr, patient = *attr;

	attr->timeout = 8;
	attr->retry_cnt = 1;
	flow_reset(flow);
	*attr = patient;
	rig_move(flow->to->end, IBV_QPS_RESET);
	flow->batch = FLOW_MANUAL;
	add_failing(flow, plain("write", 8), IBV_WC_RETRY_EXC_ERR);
	flow_finish(flow);
	flow_reset(flow);
	warm_up(flow);
	refill(flow);
}

static void bad_send_key(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_sge *sge;

	warm_up(flow);
	sge = add_failing(flow, plain("send", 100), IBV_WC_LOC_PROT_ERR)->wr.sg_list;
	sge->lkey = stale_key(sge->lkey);
	refill(flow);
}

static void long_datagram(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	warm_up(flow);
	add_failing(flow, plain("send", flow_mtu(flow) + 1), IBV_WC_LOC_LEN_ERR);
	refill(flow);
}

static void bad_receive_key(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct job *job;

	warm_up(flow);
	job = flow_add(flow, plain("send", 100));
	job->recv.sg_list->lkey = stale_key(job->recv.sg_list->lkey);
	job->status = flow_is_reliable(flow) ? IBV_WC_REM_OP_ERR : IBV_WC_SUCCESS;
	job->recv_status = IBV_WC_LOC_PROT_ERR;
	refill(flow);
}

/* Leaves a list of the most SGEs, all valid and roomy, in every entry of the receive queue. */
static void soil_receives(struct flow *flow)
{
	struct flow_request request = flow_largest(flow, operation_named("send"), 1000);

	flow->batch = flow_depth(flow);
	for (uint32_t n = 0; n <= flow->to->end->config.init.cap.max_recv_wr; n++)
		flow_add(flow, request);
	flow_finish(flow);
	flow->batch = FLOW_MANUAL;
}

/* A list must end where the caller ended it, or the message goes on into the last user's memory. */
static void short_receive(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	bool datagram = flow->setup.type == IBV_QPT_UD;
	bool survives = datagram && dev->attr.vendor_id == HISILICON;

	for (uint32_t sges = 0; sges <= flow->cap.max_recv_sge; sges++) {
		/* Two of the lengths may come inside a CQE. */
		static const uint32_t lengths[] = { 100, 20, 50 };
		struct flow_request request = plain("send", lengths[sges % ARRAY_SIZE(lengths)]);
		struct job *job;

		soil_receives(flow);
		request.recv_sges = sges;
		job = flow_add(flow, request);
		for (uint32_t i = 0; i < sges; i++)
			job->recv.sg_list[i].length = 1;
		job->status = flow_is_reliable(flow) ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS;
		job->recv_status = survives ? IBV_WC_GENERAL_ERR : IBV_WC_LOC_LEN_ERR;
		flow_finish(flow);
		if (!survives)
			flow_reset(flow);
	}
	soil_receives(flow);
	refill(flow);
}

/* Data that came inside a CQE is lost with it. */
static void adopt_memory(struct flow *flow)
{
	struct job *job;

	STAILQ_FOREACH(job, &flow->jobs, link)
		arena_adopt(&flow->to->arena, job->recv.sg_list);
}

/* The completions that a reset or a destruction removes from a CQ may be failures. */
static void unpolled_failure(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < 4; n++) {
		struct job *job;

		warm_up(flow);
		flow_add(flow, plain("write-imm", 8));
		flow_add(flow, plain("send-imm", 8));
		job = flow_add(flow, plain("send", 100));
		job->recv.sg_list->length = 1;
		job->status = IBV_WC_REM_INV_REQ_ERR;
		job->recv_status = IBV_WC_LOC_LEN_ERR;
		flow_await_sends(flow);
		adopt_memory(flow);
		flow_reset(flow);
		expect_exact_room(flow);
	}
	flow_close(flow);
}

static void failed_queries(struct rig_dev *dev, const struct test_case *test)
{
	static const char *const verbs[] = { "query_device", "query_port", "query_qp",
					     "query_srq" };
	struct flow *flow = open_flow(dev, &test->setup);
	const struct rig_end *end = flow->to->end;

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		require_fault(dev, "fail=%s,errno=EPERM", verbs[i]);
	check_error("ibv_query_device", ibv_query_device(dev->context, &(struct ibv_device_attr){}),
		    EPERM);
	check_error("ibv_query_port",
		    ibv_query_port(dev->context, RIG_PORT, &(struct ibv_port_attr){}), EPERM);
	check_error("ibv_query_qp",
		    ibv_query_qp(end->qp, &(struct ibv_qp_attr){}, IBV_QP_STATE,
				 &(struct ibv_qp_init_attr){}),
		    EPERM);
	check_error("ibv_query_srq", ibv_query_srq(end->srq, &(struct ibv_srq_attr){}), EPERM);
	flow_close(flow);
}

/* Everything can still be destroyed, and nothing leaks. */
static void fatal_error(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	warm_up(flow);
	require_fault(dev, "fatal=device");
	rig_expect_event(dev, IBV_EVENT_DEVICE_FATAL);
	flow_destroy(flow);
}

static void add_error_case(void (*run)(struct rig_dev *, const struct test_case *),
			   const struct variant *variant, const char *subject)
{
	char *name = xasprintf("errors/%s/%s", variant->name, subject);

	suite_add(run, variant, "%s", name)->setup.to_the_brim = true;
	if (variant->interface == POST_SEND && variant->type != IBV_QPT_UC)
		suite_copy("cq-ex", name)->setup.cq_ex = true;
	free(name);
}

void add_error_cases(void)
{
	static const char *const shared[] = {
		"errors/rc/post/short-receive",	      "errors/ud/post/short-receive",
		"errors/rc/post/receive-lkey",	      "errors/rc/post/unpolled",
		"cq-ex/errors/rc/post/short-receive",
	};

	suite_add(every_status, variants, "errors/%s/statuses", variants->name);
	suite_add(failed_queries, variants, "errors/queries")->setup.srq = true;
	suite_add(fatal_error, variants, "errors/device")->checks_leaks = true;
	for (const struct variant *variant = variants; variant->name; variant++) {
		bool reliable = variant->type == IBV_QPT_RC || variant->type == IBV_QPT_XRC_SEND;

		if (variant->interface == WR_LIST)
			continue;
		add_error_case(bad_send_key, variant, "send-lkey");
		if (variant->interface != POST_SEND)
			continue;
		add_error_case(short_receive, variant, "short-receive");
		add_error_case(bad_receive_key, variant, "receive-lkey");
		if (reliable)
			add_error_case(no_receive, variant, "rnr");
		if (variant->type == IBV_QPT_RC) {
			add_error_case(no_answer, variant, "no-answer");
			add_error_case(unpolled_failure, variant, "unpolled");
		}
		if (variant->type == IBV_QPT_UD)
			add_error_case(long_datagram, variant, "too-long");
	}
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++)
		suite_copy("srq", shared[i])->setup.srq = true;
}
