/* Completion events and asynchronous events. */
#include <fcntl.h>

#include "tests/support/topology.h"

static const char *const chips[] = { "mlx5", "hip08", "hip09" };

struct fixture {
	struct rig_pair pair; /* b completes into a CQ with the channel */
	struct ibv_comp_channel *channel;
};

static struct fixture with_channel(struct rig_dev *dev, struct ibv_comp_channel *channel)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct fixture f = { .pair.a = rig_end(dev, &config), .channel = channel };

	if (!channel)
		f.channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	config.init.send_cq = RIG_NEW(ibv_create_cq(dev->context, 128, NULL, f.channel, 0));
	f.pair.b = rig_end(dev, &config);
	rig_connect(f.pair.a, f.pair.b);
	return f;
}

static struct fixture start(int row)
{
	emu_start("--nic %s", chips[row]);
	return with_channel(rig_open(NULL), NULL);
}

/* On return b's CQE, and any event for it, are there. */
static void send_one(struct rig_pair pair, unsigned int flags)
{
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 8);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, &sge, 1);

	wr.send_flags |= flags;
	rig_post_recv(pair.b, 0, 0, 8);
	rig_post(pair.a, &wr);
	expect_done(pair.a, IBV_WC_SEND);
}

START_TEST(an_arm_gives_one_event)
{
	struct fixture f = start(_i);

	send_one(f.pair, 0);
	expect_done(f.pair.b, IBV_WC_RECV);
	RIG_OK(ibv_req_notify_cq(f.pair.b->cq, 0));
	ck_assert_int_eq(rig_state(f.pair.b), IBV_QPS_RTS);
	ck_assert(!rig_readable(f.channel->fd, 0));
	send_one(f.pair, 0);
	send_one(f.pair, 0);
	ck_assert_ptr_eq(rig_wait_cq_event(f.channel), f.pair.b->cq);
	ck_assert(!rig_readable(f.channel->fd, 0));
}
END_TEST

START_TEST(a_solicited_arm_waits_for_a_solicited_message_or_an_error)
{
	struct fixture f = start(_i);

	RIG_OK(ibv_req_notify_cq(f.pair.b->cq, 1));
	send_one(f.pair, 0);
	ck_assert(!rig_readable(f.channel->fd, 0));
	send_one(f.pair, IBV_SEND_SOLICITED);
	rig_wait_cq_event(f.channel);
	expect_done(f.pair.b, IBV_WC_RECV);
	expect_done(f.pair.b, IBV_WC_RECV);
	RIG_OK(ibv_req_notify_cq(f.pair.b->cq, 1));
	rig_post_recv(f.pair.b, 0, 0, 8);
	rig_move(f.pair.b, IBV_QPS_ERR);
	rig_wait_cq_event(f.channel);
}
END_TEST

START_TEST(destroying_a_cq_discards_its_unread_events_and_no_others)
{
	struct fixture doomed = start(_i), kept = with_channel(doomed.pair.a->dev, doomed.channel);

	RIG_OK(ibv_req_notify_cq(doomed.pair.b->cq, 0));
	RIG_OK(ibv_req_notify_cq(kept.pair.b->cq, 0));
	send_one(doomed.pair, 0);
	send_one(kept.pair, 0);
	RIG_OK(ibv_destroy_qp(doomed.pair.b->qp));
	RIG_OK(ibv_destroy_cq(doomed.pair.b->cq));
	ck_assert_ptr_eq(rig_wait_cq_event(kept.channel), kept.pair.b->cq);
	ck_assert(!rig_readable(kept.channel->fd, 0));
}
END_TEST

START_TEST(a_first_packet_in_rtr_establishes_the_connection)
{
	struct rig_pair pair = start(_i).pair;

	rig_move(pair.b, IBV_QPS_RESET);
	rig_move(pair.b, IBV_QPS_INIT);
	rig_move(pair.b, IBV_QPS_RTR);
	send_one(pair, 0);
	send_one(pair, 0);
	ck_assert_ptr_eq(rig_expect_event(pair.b->dev, IBV_EVENT_COMM_EST).element.qp, pair.b->qp);
	ck_assert(!rig_readable(pair.b->dev->context->async_fd, 0));
}
END_TEST

static struct rig_pair pair_on_srq(struct rig_dev *dev, struct ibv_srq *srq)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = { .a = rig_end(dev, &config) };

	config.init.srq = srq;
	pair.b = rig_end(dev, &config);
	rig_connect(pair.a, pair.b);
	return pair;
}

START_TEST(an_srq_reports_its_limit_once_and_a_qps_last_wqe)
{
	struct rig_dev *dev = start(_i).pair.a->dev;
	struct ibv_srq *srq = rig_srq(dev, 16, 1);
	struct rig_pair pair = pair_on_srq(dev, srq);
	struct ibv_srq_attr attr = { .srq_limit = 3 };

	for (int i = 0; i < 5; i++)
		rig_post_recv(pair.b, i, 0, 8);
	RIG_OK(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
	for (int left = 4; left > 0; left--) {
		rig_post_op(pair.a, IBV_WR_SEND, 8);
		expect_done(pair.b, IBV_WC_RECV);
		if (left == 2)
			rig_expect_event(dev, IBV_EVENT_SRQ_LIMIT_REACHED);
		ck_assert(!rig_readable(dev->context->async_fd, 0));
	}
	RIG_OK(ibv_query_srq(srq, &attr));
	ck_assert_uint_eq(attr.srq_limit, 0);
	rig_move(pair.b, IBV_QPS_ERR);
	rig_expect_event(dev, IBV_EVENT_QP_LAST_WQE_REACHED);
	rig_expect_empty(pair.b->cq);
}
END_TEST

START_TEST(events_that_are_not_read_wait_and_harm_nobody)
{
	enum {
		EVENTS = 1000
	};
	struct fixture other = start(0);
	struct rig_dev *dev = rig_open(NULL);
	struct rig_pair pair = pair_on_srq(dev, rig_srq(dev, 1, 1));

	ck_assert_int_gt(fcntl(dev->context->async_fd, F_SETPIPE_SZ, 4096), 0);
	for (int i = 0; i < EVENTS; i++) {
		rig_move(pair.b, IBV_QPS_ERR);
		rig_move(pair.b, IBV_QPS_RESET);
		rig_move(pair.b, IBV_QPS_INIT);
	}
	send_one(other.pair, 0);
	for (int i = 0; i < EVENTS / 2; i++)
		rig_expect_event(dev, IBV_EVENT_QP_LAST_WQE_REACHED);
	RIG_OK(ibv_destroy_qp(pair.b->qp));
	ck_assert(!rig_readable(dev->context->async_fd, 0));
}
END_TEST

/* More than a pipe holds of their events. */
START_TEST(destroying_qps_discards_their_unread_events_and_keeps_the_order_of_the_rest)
{
	enum {
		QPS = 6000
	};
	static struct ibv_qp *qps[QPS];
	struct rig_end *end = start(0).pair.a;
	struct ibv_qp_init_attr init = { .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .srq = rig_srq(end->dev, 1, 1),
					 .cap = { 1, 0, 1, 0, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp_attr attr = { .port_num = RIG_PORT };

	for (int i = 0; i < QPS; i++) {
		qps[i] = RIG_NEW(ibv_create_qp(end->dev->pd, &init));
		attr.qp_state = IBV_QPS_INIT;
		RIG_OK(ibv_modify_qp(qps[i], &attr,
				     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					     IBV_QP_ACCESS_FLAGS));
		attr.qp_state = IBV_QPS_ERR;
		RIG_OK(ibv_modify_qp(qps[i], &attr, IBV_QP_STATE));
	}
	for (int i = 0; i < QPS; i += 3)
		RIG_OK(ibv_destroy_qp(qps[i]));
	for (int i = 0; i < QPS; i++)
		if (i % 3)
			ck_assert_ptr_eq(rig_expect_event(end->dev, IBV_EVENT_QP_LAST_WQE_REACHED)
						 .element.qp,
					 qps[i]);
	ck_assert(!rig_readable(end->dev->context->async_fd, 0));
	/* This would hang if the daemon had counted an event that it never delivered. */
	RIG_OK(ibv_destroy_qp(qps[QPS - 1]));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("events");

	ADD_ROWS(suite, an_arm_gives_one_event, chips);
	ADD_ROWS(suite, a_solicited_arm_waits_for_a_solicited_message_or_an_error, chips);
	ADD_ROWS(suite, destroying_a_cq_discards_its_unread_events_and_no_others, chips);
	ADD_ROWS(suite, a_first_packet_in_rtr_establishes_the_connection, chips);
	ADD_ROWS(suite, an_srq_reports_its_limit_once_and_a_qps_last_wqe, chips);
	ADD_TEST(suite, events_that_are_not_read_wait_and_harm_nobody);
	ADD_TEST(suite,
		 destroying_qps_discards_their_unread_events_and_keeps_the_order_of_the_rest);
	return suite;
}
