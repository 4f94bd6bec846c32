/* A program that waits for what can never come is told why, and `show` sees the same. */
#include <pthread.h>

#include "tests/support/emu.h"

static const char *const models[] = { "mlx5", "hip09" };

static struct rig_dev *start(int row)
{
	emu_start("--nic %s", models[row]);
	return rig_open(NULL);
}

static json_t *shown(const char *listing, size_t row, const char *key)
{
	return json_object_get(json_array_get(emu_json("show %s --json", listing), row), key);
}

/* Returns how many went in. Only the request of that index is signalled. */
static uint32_t fill_send_queue(struct rig_end *end, uint32_t signalled)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, 8);
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, &sge, 1);
	uint32_t count = 0;

	for (;; count++) {
		wr.send_flags = count == signalled ? IBV_SEND_SIGNALED : 0;
		if (rig_try_post(end, &wr))
			return count;
	}
}

/* Lines reach a program in its calls. */
static void poll_until_line(struct ibv_cq *cq, const char *pattern)
{
	for (struct rig_timer t = rig_timer(rig_patience);
	     !emu_count_lines(emu_stderr(), pattern);) {
		ck_assert_msg(rig_tick(&t), "no line has '%s'", pattern);
		rig_expect_empty(cq);
	}
}

START_TEST(a_queue_full_of_unsignalled_requests_is_explained)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = start(_i);
	struct rig_pair pair = rig_pair(dev, dev, &config);
	uint32_t count = fill_send_queue(pair.a, UINT32_MAX);

	poll_until_line(pair.a->cq, "set IBV_SEND_SIGNALED*unsignalled-queue-full");
	ck_assert_int_eq(json_integer_value(shown("qps", 0, "send_unsignalled")), count);
}
END_TEST

START_TEST(a_full_queue_with_one_signalled_request_is_no_mistake)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = start(_i);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	fill_send_queue(pair.a, 0);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	emu_expect_silence();
}
END_TEST

START_TEST(an_empty_srq_is_explained_at_both_ends)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = start(_i);
	struct rig_pair pair;

	config.init.srq = rig_srq(dev, 16, 1);
	pair = rig_pair(dev, dev, &config);
	rig_post_op(pair.a, IBV_WR_SEND, 8);
	poll_until_line(pair.a->cq, "SRQ 0x* is empty; post to it*srq-empty");
	poll_until_line(pair.a->cq, "SEND has waited 3 s for a receive*peer-not-ready");
	ck_assert_int_eq(json_integer_value(shown("srqs", 0, "qps")), 2);
	for (int i = 0; i < 4; i++)
		rig_post_recv(pair.b, i, 0, 8);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	ck_assert_int_eq(json_integer_value(shown("srqs", 0, "posted")), 3);
	rig_post_op(pair.a, IBV_WR_SEND, 8);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	ck_assert_int_eq(json_integer_value(shown("srqs", 0, "posted")), 2);
}
END_TEST

/* A pair whose sender's CQ has given one event, which has not been acknowledged. */
static struct rig_pair pair_after_event(struct rig_dev *dev)
{
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;
	struct ibv_cq *cq;
	void *context;

	config.init.send_cq = RIG_NEW(ibv_create_cq(dev->context, 16, NULL, channel, 0));
	pair = rig_pair(dev, dev, &config);
	RIG_OK(ibv_req_notify_cq(pair.a->cq, 0));
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	RIG_OK(ibv_get_cq_event(channel, &cq, &context));
	rig_expect(cq, IBV_WC_SUCCESS);
	return pair;
}

static void *wait_for_event(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	RIG_OK(ibv_get_cq_event(channel, &cq, &context));
	return cq;
}

START_TEST(a_cq_that_was_not_armed_again_is_explained)
{
	struct rig_pair pair = pair_after_event(start(_i));
	pthread_t waiter;
	void *woken;

	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	RIG_OK(pthread_create(&waiter, NULL, wait_for_event, pair.a->cq->channel));
	emu_expect_line("call ibv_req_notify_cq again after each event*cq-not-armed");
	ck_assert(json_is_false(shown("cqs", 0, "armed")));
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	RIG_OK(ibv_req_notify_cq(pair.a->cq, 0));
	for (struct rig_timer t = rig_timer(rig_patience); !json_is_true(shown("cqs", 0, "armed"));)
		ck_assert(rig_tick(&t));
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	RIG_OK(pthread_join(waiter, &woken));
	ck_assert_ptr_eq(woken, pair.a->cq);
}
END_TEST

static void *destroy_cq(void *cq)
{
	RIG_OK(ibv_destroy_cq(cq));
	return NULL;
}

START_TEST(an_unacknowledged_completion_event_is_explained)
{
	struct rig_pair pair = pair_after_event(start(_i));
	pthread_t destroyer;

	RIG_OK(ibv_destroy_qp(pair.a->qp));
	RIG_OK(ibv_destroy_qp(pair.b->qp));
	RIG_OK(pthread_create(&destroyer, NULL, destroy_cq, pair.a->cq));
	emu_expect_line("ibv_destroy_cq: it waits for ibv_ack_cq_events*(1)");
	ibv_ack_cq_events(pair.a->cq, 1);
	RIG_OK(pthread_join(destroyer, NULL));
}
END_TEST

static void *destroy_qp(void *qp)
{
	RIG_OK(ibv_destroy_qp(qp));
	return NULL;
}

START_TEST(an_unacknowledged_async_event_is_explained)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = start(0);
	struct ibv_async_event event;
	pthread_t destroyer;
	struct rig_pair pair;

	config.init.srq = rig_srq(dev, 16, 1);
	pair = rig_pair(dev, dev, &config);
	rig_move(pair.a, IBV_QPS_ERR);
	RIG_OK(ibv_get_async_event(dev->context, &event));
	RIG_OK(pthread_create(&destroyer, NULL, destroy_qp, pair.a->qp));
	emu_expect_line("ibv_destroy_qp: it waits for ibv_ack_async_event*(1)");
	ibv_ack_async_event(&event);
	RIG_OK(pthread_join(destroyer, NULL));
}
END_TEST

START_TEST(a_requester_hears_why_its_peer_refused)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = start(_i);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	pair.b->buf = rig_buf(dev, 4096, IBV_ACCESS_LOCAL_WRITE);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_expect(pair.a->cq, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("was refused by QP*REMOTE_WRITE*remote-access-error");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hangs");

	ADD_ROWS(suite, a_queue_full_of_unsignalled_requests_is_explained, models);
	ADD_ROWS(suite, a_full_queue_with_one_signalled_request_is_no_mistake, models);
	ADD_ROWS(suite, an_empty_srq_is_explained_at_both_ends, models);
	ADD_ROWS(suite, a_cq_that_was_not_armed_again_is_explained, models);
	ADD_ROWS(suite, an_unacknowledged_completion_event_is_explained, models);
	ADD_TEST(suite, an_unacknowledged_async_event_is_explained);
	ADD_ROWS(suite, a_requester_hears_why_its_peer_refused, models);
	return suite;
}
