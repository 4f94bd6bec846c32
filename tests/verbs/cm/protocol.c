/* The test plays a remote connection manager on loopback, and loses or repeats MADs at will. */
#include "tests/verbs/cm/ids.h"
#include "verbs/cm/mad.h"
#include "wire/link.h"

#define PORT 7471
#define PEER_ID 0x1234abcd
#define PEER_QPN 0x77
#define ABOUT_1_MS 8
#define HOURS 31

struct peer {
	struct link *link;
	struct route route;
	struct mad inbox[64];
	unsigned int received, taken;
};

static struct peer peer;

static void on_packets(void *context, const struct route *route, const struct packet *packets,
		       unsigned int count)
{
	struct peer *to = context;

	for (unsigned int i = 0; i < count; i++) {
		ck_assert_int_eq(packets[i].length, MAD_SIZE);
		ck_assert_int_eq(packets[i].qkey, 0x80010000);
		ck_assert_int_lt(to->received, ARRAY_SIZE(to->inbox));
		ck_assert(mad_decode(packets[i].payload, &to->inbox[to->received++]));
	}
}

static void on_drop(void *context, enum link_drop kind, uint32_t qpn, const char *why)
{
	ck_abort_msg("%s", why);
}

static void open_peer(struct peer *new)
{
	static const struct link_ops ops = { .receive = on_packets, .dropped = on_drop };
	struct refusal why;

	ck_assert_msg(!link_open(&(struct link_config){}, &new->link, &why), "%s", why.text);
	link_attach(new->link, &ops, new);
	new->route = (struct route){ .src = link_info(new->link)->addr, .hop_limit = 64 };
	ck_assert(gid_parse(nic_address("mlx5_0"), &new->route.dst));
}

static void start(void)
{
	emu_start("--nic mlx5");
	open_peer(&peer);
}

static void send_from(struct peer *from, struct mad mad)
{
	uint8_t bytes[MAD_SIZE];
	struct packet packet = { .opcode = SERVICE_UD | OP_SEND_ONLY,
				 .pkey = PKEY_DEFAULT,
				 .dest_qpn = 1,
				 .src_qpn = 1,
				 .qkey = 0x80010000,
				 .payload = bytes,
				 .length = MAD_SIZE };

	mad_encode(&mad, bytes);
	link_send(from->link, &from->route, 1, &packet, 1, monotonic_now());
}

static void send_mad(struct mad mad)
{
	send_from(&peer, mad);
}

static struct mad expect_at(struct peer *at, enum mad_attribute attribute)
{
	while (at->taken == at->received) {
		ck_assert_msg(rig_readable(link_info(at->link)->fd, rig_patience), "no %s",
			      mad_name(attribute));
		link_poll(at->link);
	}
	ck_assert_str_eq(mad_name(at->inbox[at->taken].attribute), mad_name(attribute));
	return at->inbox[at->taken++];
}

static struct mad expect_mad(enum mad_attribute attribute)
{
	return expect_at(&peer, attribute);
}

/* A DREQ for no connection is always answered, and after all that was sent before it. */
static void expect_nothing_more(void)
{
	send_mad((struct mad){ .attribute = MAD_DREQ, .transaction = 99 });
	ck_assert_int_eq(expect_mad(MAD_DREP).transaction, 99);
}

static struct mad request(void)
{
	return (struct mad){
		.attribute = MAD_REQ,
		.transaction = 5,
		.local_id = PEER_ID,
		.guid = 9,
		.service_id = RDMA_PS_TCP << 16 | PORT,
		.qpn = PEER_QPN,
		.psn = 0x123456,
		.mtu = IBV_MTU_512,
		.local_cm_timeout = HOURS,
		.max_cm_retries = 3,
		.local_gid = peer.route.src,
		.remote_gid = peer.route.dst,
		.ack_timeout = 14,
		.ip_version = 4,
		.src_ip = peer.route.src,
		.dst_ip = peer.route.dst,
	};
}

static struct mad another_request(void)
{
	struct mad req = request();

	req.local_id++;
	req.qpn++;
	return req;
}

static struct mad answer_to(struct mad theirs, enum mad_attribute attribute)
{
	return (struct mad){ .attribute = attribute,
			     .transaction = theirs.transaction,
			     .local_id = PEER_ID,
			     .remote_id = theirs.local_id,
			     .qpn = PEER_QPN };
}

static struct rdma_cm_id *accepted(struct mad req)
{
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT), *id;

	send_mad(req);
	id = expect_request(listener).event.id;
	give_qp(id);
	CM_OK(rdma_accept(id, NULL));
	return id;
}

static struct rdma_cm_id *connecting(void)
{
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);

	CM_OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){ 1 }, 1));
	resolve(id, NULL, gid_format(&peer.route.src).text, PORT);
	give_qp(id);
	CM_OK(rdma_connect(id, NULL));
	return id;
}

START_TEST(the_qp_follows_the_request)
{
	start();
	struct rdma_cm_id *id = accepted(request());
	struct mad rep = expect_mad(MAD_REP);
	struct ibv_qp_attr attr = query_qp(id);

	ck_assert_int_eq(rep.transaction, 5);
	ck_assert_int_eq(rep.remote_id, PEER_ID);
	ck_assert_int_eq(rep.qpn, id->qp->qp_num);
	ck_assert_int_eq(attr.rq_psn, rep.psn);
	ck_assert_int_eq(attr.sq_psn, 0x123456);
	ck_assert_int_eq(attr.dest_qp_num, PEER_QPN);
	ck_assert_int_eq(attr.path_mtu, IBV_MTU_512);
	ck_assert_int_eq(attr.timeout, 14);
	send_mad(answer_to(rep, MAD_RTU));
	send_mad(answer_to(rep, MAD_RTU));
	expect_nothing_more();
	expect_event(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_no_event(id);
}
END_TEST

START_TEST(a_repeated_request_gets_an_mra_and_no_second_event)
{
	start();
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);

	send_mad(request());
	expect_nothing_more();
	send_mad(request());
	ck_assert_int_eq(expect_mad(MAD_MRA).service_timeout, 24);
	expect_request(listener);
	expect_no_event(listener);
}
END_TEST

START_TEST(an_unconfirmed_reply_is_repeated_as_often_as_the_request_says)
{
	start();
	struct mad req = request();

	req.local_cm_timeout = ABOUT_1_MS;
	struct rdma_cm_id *id = accepted(req);

	for (int i = 0; i < 4; i++)
		expect_mad(MAD_REP);
	expect_event(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	expect_nothing_more();
	emu_expect_line("did not answer a REP that was sent 4 times");
}
END_TEST

START_TEST(notify_stands_in_for_a_lost_rtu)
{
	start();
	struct rdma_cm_id *id = accepted(request());

	CM_OK(rdma_notify(id, IBV_EVENT_COMM_EST));
	expect_event(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	CM_FAILS(rdma_notify(id, IBV_EVENT_COMM_EST), EISCONN);
}
END_TEST

START_TEST(an_mra_sets_the_pace_of_the_retries)
{
	start();
	struct rdma_cm_id *id = connecting();
	struct mad req = expect_mad(MAD_REQ);

	send_mad(answer_to(req, MAD_MRA));
	for (int i = 0; i < 15; i++)
		ck_assert_int_eq(expect_mad(MAD_REQ).local_id, req.local_id);
	expect_event(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	expect_nothing_more();
}
END_TEST

START_TEST(a_repeated_reply_gets_an_mra_and_then_the_rtu_again)
{
	start();
	struct rdma_cm_id *id = connecting();
	struct mad rep = answer_to(expect_mad(MAD_REQ), MAD_REP);

	send_mad(rep);
	send_mad(rep);
	ck_assert_int_eq(expect_mad(MAD_MRA).answers, ANSWERS_REP);
	expect_event(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_mad(MAD_RTU);
	send_mad(rep);
	ck_assert_int_eq(expect_mad(MAD_RTU).remote_id, PEER_ID);
	expect_no_event(id);
}
END_TEST

START_TEST(an_abandoned_request_is_withdrawn)
{
	start();
	struct rdma_cm_id *id = connecting();
	struct mad req = expect_mad(MAD_REQ);

	rdma_destroy_qp(id);
	CM_OK(rdma_destroy_id(id));
	struct mad rej = expect_mad(MAD_REJ);

	ck_assert_int_eq(rej.reason, 4);
	ck_assert_int_eq(rej.guid, req.guid);

	id = accepted(request());
	send_mad((struct mad){ .attribute = MAD_REJ,
			       .local_id = PEER_ID,
			       .answers = ANSWERS_OTHER,
			       .reason = 4,
			       .guid = 9,
			       .info_length = 8 });
	expect_event(id, RDMA_CM_EVENT_REJECTED, 4);
}
END_TEST

START_TEST(an_unanswered_disconnection_times_out)
{
	start();
	struct mad req = request();

	/* Long enough for the application to act before the reply's own retries run out. */
	req.local_cm_timeout = 17;
	req.max_cm_retries = 2;
	struct rdma_cm_id *id = accepted(req);

	CM_OK(rdma_notify(id, IBV_EVENT_COMM_EST));
	CM_OK(rdma_disconnect(id));
	expect_event(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_event(id, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
	expect_event(id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}
END_TEST

START_TEST(only_the_peer_can_end_a_connection)
{
	struct peer stranger = {};

	start();
	open_peer(&stranger);
	struct rdma_cm_id *id = accepted(request());
	struct mad dreq = answer_to(expect_mad(MAD_REP), MAD_DREQ);

	dreq.qpn = id->qp->qp_num;
	send_from(&stranger, dreq);
	expect_at(&stranger, MAD_DREP);
	expect_no_event(id);
	send_mad(dreq);
	expect_event(id, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_nothing_more();
	CM_OK(rdma_disconnect(id));
	expect_mad(MAD_DREP);
	send_mad(dreq);
	expect_mad(MAD_DREP);
}
END_TEST

START_TEST(a_restarted_peer_ends_its_stale_connection)
{
	start();
	struct mad again = request();

	accepted(request());
	send_mad(answer_to(expect_mad(MAD_REP), MAD_RTU));
	again.local_id++;
	send_mad(again);
	ck_assert_int_eq(expect_mad(MAD_REJ).reason, 10);
	ck_assert_int_eq(expect_mad(MAD_DREQ).remote_id, PEER_ID);
}
END_TEST

START_TEST(a_full_backlog_leaves_the_request_to_be_repeated)
{
	start();
	struct rdma_cm_id *listener = new_id(RDMA_PS_TCP);
	struct mad second = another_request();

	CM_OK(rdma_bind_addr(listener, address("0.0.0.0", PORT)));
	CM_OK(rdma_listen(listener, 1));
	send_mad(request());
	send_mad(second);
	expect_nothing_more();
	expect_request(listener);
	expect_no_event(listener);
	send_mad(second);
	ck_assert_int_eq(expect_request(listener).event.param.conn.qp_num, second.qpn);
}
END_TEST

START_TEST(a_request_waits_for_a_late_listener_unless_it_is_withdrawn)
{
	start();
	struct rdma_cm_id *listener = new_id(RDMA_PS_TCP);
	struct mad second = another_request();

	CM_OK(rdma_bind_addr(listener, address("0.0.0.0", PORT)));
	send_mad(request());
	send_mad(second);
	send_mad((struct mad){ .attribute = MAD_REJ, .local_id = PEER_ID, .reason = 4 });
	expect_nothing_more();
	CM_OK(rdma_listen(listener, 0));
	ck_assert_int_eq(expect_request(listener).event.param.conn.qp_num, second.qpn);
	expect_no_event(listener);
	emu_expect_line("came * ms before rdma_listen on port %u*cm-late-listener", PORT);
}
END_TEST

START_TEST(a_request_that_finds_its_listener_gets_no_line)
{
	start();
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);

	send_mad(request());
	expect_request(listener);
	expect_no_event(listener);
	emu_expect_silence();
}
END_TEST

static const struct {
	size_t field;
	uint64_t value, reason;
} bad_requests[] = {
	{ offsetof(struct mad, service_id), RDMA_PS_TCP << 16 | (PORT + 1), 8 },
	{ offsetof(struct mad, ip_version), 5, 8 },
	{ offsetof(struct mad, transport), 2, 9 },
	{ offsetof(struct mad, transport), TRANSPORT_UC, 28 },
	{ offsetof(struct mad, mtu), 6, 26 },
	{ offsetof(struct mad, local_gid), 1, 12 },
	{ offsetof(struct mad, remote_gid), 1, 12 },
};

START_TEST(a_bad_request_is_rejected_with_its_reason)
{
	start();
	struct rdma_cm_id *listener = listening_id(RDMA_PS_TCP, "0.0.0.0", PORT);
	struct mad req = request();

	memcpy((char *)&req + bad_requests[_i].field, &bad_requests[_i].value, sizeof(uint64_t));
	send_mad(req);
	struct mad rej = expect_mad(MAD_REJ);

	ck_assert_int_eq(rej.reason, bad_requests[_i].reason);
	ck_assert_int_eq(rej.remote_id, PEER_ID);
	expect_no_event(listener);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("cm protocol");

	ADD_TEST(suite, the_qp_follows_the_request);
	ADD_TEST(suite, a_repeated_request_gets_an_mra_and_no_second_event);
	ADD_TEST(suite, an_unconfirmed_reply_is_repeated_as_often_as_the_request_says);
	ADD_TEST(suite, notify_stands_in_for_a_lost_rtu);
	ADD_TEST(suite, an_mra_sets_the_pace_of_the_retries);
	ADD_TEST(suite, a_repeated_reply_gets_an_mra_and_then_the_rtu_again);
	ADD_TEST(suite, an_abandoned_request_is_withdrawn);
	ADD_TEST(suite, an_unanswered_disconnection_times_out);
	ADD_TEST(suite, only_the_peer_can_end_a_connection);
	ADD_TEST(suite, a_restarted_peer_ends_its_stale_connection);
	ADD_TEST(suite, a_full_backlog_leaves_the_request_to_be_repeated);
	ADD_TEST(suite, a_request_waits_for_a_late_listener_unless_it_is_withdrawn);
	ADD_TEST(suite, a_request_that_finds_its_listener_gets_no_line);
	ADD_ROWS(suite, a_bad_request_is_rejected_with_its_reason, bad_requests);
	return suite;
}
