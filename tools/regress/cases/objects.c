/* The provider's own bookkeeping: tables, attributes, locks and domains. */
#include "tools/regress/cases/suite.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tools/regress/protocol.h"

#define THREADS 3
#define ADDS_PER_THREAD 3000

/* QPs come and go, so that doorbell records, registers and table slots are shared and reused. */
static void many_qps(struct rig_dev *dev, const struct test_case *test)
{
	struct setup setup = test->setup;
	struct flow *flows[40];

	setup.memory = 8 * KiB;
	flows[0] = open_flow(dev, &setup);
	setup.cqs_of = flows[0];
	for (size_t i = 1; i < ARRAY_SIZE(flows); i++)
		flows[i] = flow_open(dev, dev, &setup);
	for (size_t n = 0; n < 4 * ARRAY_SIZE(flows); n++) {
		size_t i = 1 + n % (ARRAY_SIZE(flows) - 1);

		flow_add(flows[i], plain("send", 100));
		flow_finish(flows[i]);
		if (!flow_random(flows[0], 0, 3)) {
			flow_close(flows[i]);
			flows[i] = flow_open(dev, dev, &setup);
		}
	}
	for (size_t i = ARRAY_SIZE(flows); i--;)
		flow_close(flows[i]);
}

#define CHECK_ATTRIBUTE(field, want) check_attribute(#field, attr.field, want)

static void check_attribute(const char *name, uint32_t got, uint32_t want)
{
	if (got != want)
		rig_fail("ibv_query_qp gives %s %u, expected %u", name, got, want);
}

static void query(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	const struct rig_end *end = flow->from->end;
	const struct rig_config *config = &end->config;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	RIG_OK(ibv_query_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_CAP | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
			    &init));
	CHECK_ATTRIBUTE(qp_state, IBV_QPS_RTS);
	CHECK_ATTRIBUTE(path_mtu, dev->port.active_mtu);
	CHECK_ATTRIBUTE(dest_qp_num, end->peer->qp->qp_num);
	CHECK_ATTRIBUTE(timeout, config->attr.timeout);
	CHECK_ATTRIBUTE(retry_cnt, config->attr.retry_cnt);
	CHECK_ATTRIBUTE(rnr_retry, config->attr.rnr_retry);
	CHECK_ATTRIBUTE(cap.max_send_wr, config->init.cap.max_send_wr);
	CHECK_ATTRIBUTE(cap.max_send_sge, config->init.cap.max_send_sge);
	CHECK_ATTRIBUTE(cap.max_inline_data, config->init.cap.max_inline_data);
	flow_close(flow);
}

/* A change of one attribute leaves the others, and the traffic, as they were. */
static void modify_in_rts(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < 8; n++) {
		struct ibv_qp_attr attr;

		memset(&attr, 0xff, sizeof(attr));
		attr.qp_state = IBV_QPS_RTS;
		attr.min_rnr_timer = 1 + n;
		RIG_OK(ibv_modify_qp(flow->from->end->qp, &attr,
				     IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER));
		flow_mix(flow, LAP / 4);
		flow_post(flow);
	}
	flow_close(flow);
}

struct crowd {
	struct rig_end *end;
	atomic_uint next, completed;
	unsigned char seen[THREADS * ADDS_PER_THREAD];
};

static void reap(struct crowd *crowd)
{
	struct ibv_wc wc;

	while (rig_poll(crowd->end->cq, &wc, 0)) {
		if (wc.status != IBV_WC_SUCCESS || wc.wr_id >= sizeof(crowd->seen) ||
		    crowd->seen[wc.wr_id]++)
			rig_fail("WR %" PRIu64 " ended with '%s', or ended twice", wc.wr_id,
				 ibv_wc_status_str(wc.status));
		crowd->completed++;
	}
}

static void *post_adds(void *argument)
{
	struct crowd *crowd = argument;

	for (int n = 0; n < ADDS_PER_THREAD; n++) {
		unsigned int ticket = crowd->next++;
		struct ibv_sge sge = rig_sge(&crowd->end->buf, 0, sizeof(uint64_t));
		struct ibv_send_wr wr = rig_wr(crowd->end, IBV_WR_ATOMIC_FETCH_AND_ADD, &sge, 1);

		wr.wr_id = ticket;
		wr.wr.atomic.compare_add = ticket;
		for (struct rig_timer timer = rig_timer(rig_patience);
		     ticket >= crowd->completed + crowd->end->config.init.cap.max_send_wr;) {
			if (!rig_tick(&timer))
				rig_fail("the send queue stays full");
			reap(crowd);
		}
		rig_post(crowd->end, &wr);
		suite_progress();
	}
	return NULL;
}

/* Threads post to one QP and poll one CQ. Each request must run, and complete, exactly once. */
static void threads(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_config config = setup_config(&test->setup);
	uint64_t count = (uint64_t)THREADS * ADDS_PER_THREAD, sum = count * (count - 1) / 2;
	static struct crowd crowd;
	pthread_t ids[THREADS];
	struct rig_pair pair;

	require(dev, &test->setup);
	config.init.cap.max_send_wr = 256;
	config.buf_size = sizeof(uint64_t);
	pair = rig_pair(dev, dev, &config);
	crowd.end = pair.a;
	for (int i = 0; i < THREADS; i++)
		RIG_OK(pthread_create(&ids[i], NULL, post_adds, &crowd));
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
	for (struct rig_timer timer = rig_timer(rig_patience); crowd.completed < count;
	     reap(&crowd))
		if (!rig_tick(&timer))
			rig_fail("only %u of %" PRIu64 " requests completed", crowd.completed,
				 count);
	rig_check_same("the sum", pair.b->buf.data, &sum, sizeof(sum));
	rig_end_destroy(pair.a);
	rig_end_destroy(pair.b);
}

/* Queues in a thread domain take the provider's paths without locks. */
static void thread_domain(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_parent_domain_init_attr parent = { .pd = dev->pd };
	struct test_case inside = *test;

	parent.td = ibv_alloc_td(dev->context, &(struct ibv_td_init_attr){});
	skip_if_lacking(parent.td, "a thread domain");
	inside.setup.pd = RIG_NEW(ibv_alloc_parent_domain(dev->context, &parent));
	run_mix(dev, &inside);
	RIG_OK(ibv_dealloc_pd(inside.setup.pd));
	RIG_OK(ibv_dealloc_td(parent.td));
}

/* Every case opens and closes the device around its own work. */
static void open_and_close(struct rig_dev *dev, const struct test_case *test)
{
	suite_observe("max_sge %d, max_sge_rd %d, max_srq_sge %d, max_qp_wr %d, max_qp_rd_atom %d",
		      dev->attr.max_sge, dev->attr.max_sge_rd, dev->attr.max_srq_sge,
		      dev->attr.max_qp_wr, dev->attr.max_qp_rd_atom);
}

void add_object_cases(void)
{
	suite_add(open_and_close, variants, OPEN_CASE);
	suite_add(many_qps, variants, "objects/many-qps");
	suite_add(query, variants, "objects/query");
	suite_add(modify_in_rts, variants, "objects/modify");
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->type != IBV_QPT_RC || variant->interface == WR_LIST)
			continue;
		suite_add(threads, variant, "threads/%s/shared", variant->name);
		suite_add(thread_domain, variant, "threads/%s/domain", variant->name);
	}
}
