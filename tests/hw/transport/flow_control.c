/* How QPs share the way to a peer, between two NICs with small sockets, on a virtual clock. */
#include <unistd.h>

#include "tests/support/sim.h"
#include "tests/support/test.h"
#include "wire/link_private.h"

#define CROWD 300
#define LONG_MESSAGE (512 * KiB)
#define BYSTANDER 2
/* The longest that one client may hold up another. */
#define STALL_LIMIT (50 * MSEC)

static const struct scene {
	enum wr_opcode opcode;
	bool sockets_are_hidden; /* as those of another host are */
} scenes[] = { { WR_WRITE, false }, { WR_WRITE, true }, { WR_READ, false }, { WR_READ, true } };

static struct sim *near, *far;

static struct sim *new_nic(uint64_t seed, bool hide_sockets)
{
	struct sim *sim = sim_new(seed, &(struct link_config){ .socket_buffer = 212992 });

	if (hide_sockets) {
		close(sim->nic->link->pause.fd);
		sim->nic->link->pause.fd = -1;
	}
	return sim;
}

static void start(bool hide_sockets)
{
	near = new_nic(1, hide_sockets);
	far = new_nic(2, hide_sockets);
}

static void stop(void)
{
	sim_free(near);
	sim_free(far);
}

static struct sim_qp *connected_qp(void)
{
	struct sim_qp *qp = sim_qp(near, QP_RC);

	sim_connect(qp, sim_qp(far, QP_RC));
	return qp;
}

static void post(struct sim_qp *qp, enum wr_opcode opcode, uint32_t length)
{
	struct send_wr *wr = sim_wr(qp, opcode, SIM_GUARD, length);

	wr->rkey = far->region->key;
	wr->remote_addr = SIM_GUARD;
	sim_post(qp, wr);
}

static void expect_successes(const struct sim_qp *qp, uint32_t count)
{
	ck_assert_uint_eq(qp->sent.cq.producer, count);
	for (uint32_t i = 0; i < count; i++)
		ck_assert_int_eq(qp->sent.entries[i].status, IBV_WC_SUCCESS);
}

static void expect_no_loss(void)
{
	ck_assert_uint_eq(nic_counter(near->nic, COUNTER_retransmitted_packets), 0);
	ck_assert_uint_eq(nic_counter(near->nic, COUNTER_rx_socket_overflow), 0);
	ck_assert_uint_eq(nic_counter(far->nic, COUNTER_rx_socket_overflow), 0);
}

START_TEST(qps_whose_peers_are_gone_do_not_stall_another_owner)
{
	const struct scene *scene = &scenes[_i];
	struct sim_qp *healthy;

	start(scene->sockets_are_hidden);
	healthy = connected_qp();
	healthy->qp.owner = BYSTANDER;
	for (int i = 0; i < CROWD; i++) {
		struct sim_qp *qp = sim_qp(near, QP_RC);

		sim_aim(qp, &far->nic->port->addr, 0xabcdef);
		post(qp, scene->opcode, i % 2 ? LONG_MESSAGE : 16 * KiB);
	}
	for (uint32_t done = 1; done <= 5; done++) {
		sim_run(near, far, sim_now + MSEC);
		post(healthy, scene->opcode, 8 * KiB);
		sim_run(near, far, sim_now + STALL_LIMIT - 1);
		expect_successes(healthy, done);
	}
	stop();
}
END_TEST

static uint64_t packets_until_complete(struct sim *other, const struct sim_qp *qp)
{
	uint64_t before = nic_counter(near->nic, COUNTER_port_xmit_packets);

	while (!qp->sent.cq.producer) {
		struct sim *sims[] = { near, other };

		for (size_t i = 0; i < ARRAY_SIZE(sims); i++) {
			nic_lock(sims[i]->nic);
			nic_poll(sims[i]->nic);
			nic_run(sims[i]->nic);
			nic_unlock(sims[i]->nic);
		}
	}
	return nic_counter(near->nic, COUNTER_port_xmit_packets) - before;
}

static const bool crosses_the_wire[] = { false, true };

START_TEST(an_owner_waits_for_a_few_of_anothers_busy_qps)
{
	struct sim *peer;
	struct sim_qp *qp = NULL;

	start(false);
	peer = crosses_the_wire[_i] ? far : near;
	for (int i = 0; i <= CROWD; i++) {
		struct send_wr *wr;

		qp = sim_qp(near, QP_RC);
		if (i == CROWD)
			qp->qp.owner = BYSTANDER;
		sim_connect(qp, sim_qp(peer, QP_RC));
		wr = sim_wr(qp, WR_WRITE, SIM_GUARD, i == CROWD ? 8 : 16 * KiB);
		wr->rkey = peer->region->key;
		wr->remote_addr = LONG_MESSAGE;
		sim_post(qp, wr);
	}
	/* That is a tenth of what the crowd has to send. */
	ck_assert_uint_lt(packets_until_complete(peer, qp), CROWD * 16 / 10);
	expect_successes(qp, 1);
	stop();
}
END_TEST

START_TEST(a_qp_that_cannot_send_keeps_no_place_in_the_queue)
{
	struct sim_qp *first, *second, *last;

	start(false);
	first = connected_qp();
	second = connected_qp();
	last = connected_qp();
	post(first, scenes[_i].opcode, LONG_MESSAGE);
	post(second, scenes[_i].opcode, LONG_MESSAGE);
	post(last, scenes[_i].opcode, LONG_MESSAGE);
	sim_run(near, NULL, sim_now);
	first->qp.suspended = second->qp.suspended = true;
	sim_run(near, far, sim_now + STALL_LIMIT);
	expect_successes(last, 1);
	stop();
}
END_TEST

static const bool hidden[] = { false, true };

START_TEST(long_reads_are_one_request_each_and_overflow_no_socket)
{
	struct sim_qp *qps[8];

	start(hidden[_i]);
	for (size_t i = 0; i < LONG_MESSAGE; i++)
		far->memory[SIM_GUARD + i] = i % 251;
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
		qps[i] = connected_qp();
		post(qps[i], WR_READ, LONG_MESSAGE);
		post(qps[i], WR_READ, 4 * KiB);
		post(qps[i], WR_READ, LONG_MESSAGE);
	}
	sim_run(near, far, NEVER);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		expect_successes(qps[i], 3);
	ck_assert(!memcmp(near->memory + SIM_GUARD, far->memory + SIM_GUARD, LONG_MESSAGE));
	ck_assert_uint_eq(nic_counter(near->nic, COUNTER_port_xmit_packets), 3 * ARRAY_SIZE(qps));
	expect_no_loss();
	stop();
}
END_TEST

START_TEST(a_long_response_waits_for_a_requester_that_is_not_reading)
{
	struct sim_qp *qp;

	start(false);
	qp = connected_qp();
	post(qp, WR_READ, LONG_MESSAGE);
	sim_run(near, NULL, sim_now);
	sim_run(far, NULL, sim_now + 20 * MSEC);
	sim_run(near, far, NEVER);
	expect_successes(qp, 1);
	expect_no_loss();
	stop();
}
END_TEST

START_TEST(a_long_read_survives_a_hidden_socket_that_overflows)
{
	struct sim_qp *qp;

	start(true);
	memset(far->memory + SIM_GUARD, 7, LONG_MESSAGE);
	qp = connected_qp();
	post(qp, WR_READ, LONG_MESSAGE);
	sim_run(near, NULL, sim_now);
	sim_run(far, NULL, sim_now + 20 * MSEC);
	sim_run(near, far, NEVER);
	expect_successes(qp, 1);
	ck_assert_uint_gt(nic_counter(near->nic, COUNTER_retransmitted_packets), 0);
	ck_assert(!memcmp(near->memory + SIM_GUARD, far->memory + SIM_GUARD, LONG_MESSAGE));
	stop();
}
END_TEST

static void inject_response(const struct sim_qp *qp, enum operation operation, uint32_t psn)
{
	struct packet packet = {
		.opcode = opcode_of(SERVICE_RC, operation),
		.dest_qpn = qp->qp.qpn,
		.psn = psn,
		.pkey = 0xffff,
		.payload = far->memory,
		.length = qp->qp.attr.mtu,
	};

	sim_inject(near, &far->nic->port->addr, &packet);
	sim_run(near, NULL, sim_now);
}

/* While the retry waits nothing is in flight, so no timeout would rescue the QP. */
START_TEST(a_late_response_does_not_cancel_a_retry_that_waits_for_the_window)
{
	const uint32_t packets = 8;
	struct sim_qp *reader, *writer;
	uint32_t psn;

	start(false);
	sim_fault(far, "drop,opcode=read_response,count=%u", packets);
	reader = connected_qp();
	writer = connected_qp();
	psn = reader->qp.req.next_psn;
	post(reader, WR_READ, packets * reader->qp.attr.mtu);
	sim_run(near, NULL, sim_now);
	post(writer, WR_WRITE, LONG_MESSAGE);
	sim_run(near, NULL, sim_now);
	inject_response(reader, OP_READ_RESPONSE_FIRST, psn);
	inject_response(reader, OP_READ_RESPONSE_MIDDLE, psn_add(psn, 2));
	ck_assert(reader->qp.share.window_wait.queued);
	inject_response(reader, OP_READ_RESPONSE_MIDDLE, psn_add(psn, 1));
	sim_run(near, far, NEVER);
	expect_successes(writer, 1);
	expect_successes(reader, 1);
	stop();
}
END_TEST

START_TEST(sqd_finishes_started_work_and_holds_the_rest)
{
	const struct qp_attr attr = { .notify_drained = true };
	struct sim_qp *qp;

	start(false);
	qp = connected_qp();
	post(qp, WR_WRITE, LONG_MESSAGE);
	sim_run(near, NULL, sim_now + MSEC);
	ck_assert(!nic_modify_qp(near->nic, qp->qp.qpn, IBV_QPS_SQD, &attr,
				 IBV_QP_EN_SQD_ASYNC_NOTIFY, NULL));
	post(qp, WR_WRITE, 100);
	ck_assert(qp_draining(&qp->qp));
	ck_assert_uint_eq(near->host.events[IBV_EVENT_SQ_DRAINED], 0);
	sim_run(near, far, NEVER);
	ck_assert_uint_eq(near->host.events[IBV_EVENT_SQ_DRAINED], 1);
	ck_assert_int_eq(qp->qp.state, IBV_QPS_SQD);
	expect_successes(qp, 1);
	ck_assert(!nic_modify_qp(near->nic, qp->qp.qpn, IBV_QPS_RTS, &attr, 0, NULL));
	sim_run(near, far, NEVER);
	expect_successes(qp, 2);
	stop();
}
END_TEST

START_TEST(a_path_that_is_changed_in_sqd_gets_its_peers_window)
{
	struct sim_qp *qp, *remote;
	struct qp_attr attr;

	start(false);
	qp = sim_qp(near, QP_RC);
	remote = sim_qp(far, QP_RC);
	sim_aim(qp, &near->nic->port->addr, remote->qp.qpn);
	sim_aim(remote, &near->nic->port->addr, qp->qp.qpn);
	attr = qp->qp.attr;
	attr.route.dst = far->nic->port->addr;
	ck_assert(!nic_set_gid(near->nic, 0, &(struct gid_entry){ attr.route.src, .roce_v2 = true },
			       NULL));
	ck_assert(!nic_modify_qp(near->nic, qp->qp.qpn, IBV_QPS_SQD, &attr, 0, NULL));
	ck_assert(!nic_modify_qp(near->nic, qp->qp.qpn, IBV_QPS_SQD, &attr, IBV_QP_AV, NULL));
	ck_assert(!nic_modify_qp(near->nic, qp->qp.qpn, IBV_QPS_RTS, &attr, 0, NULL));
	post(qp, WR_WRITE, LONG_MESSAGE);
	sim_run(near, NULL, sim_now + 20 * MSEC);
	sim_run(near, far, NEVER);
	expect_successes(qp, 1);
	expect_no_loss();
	stop();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("flow control");

	ADD_ROWS(suite, qps_whose_peers_are_gone_do_not_stall_another_owner, scenes);
	ADD_ROWS(suite, an_owner_waits_for_a_few_of_anothers_busy_qps, crosses_the_wire);
	ADD_ROWS(suite, a_qp_that_cannot_send_keeps_no_place_in_the_queue, scenes);
	ADD_ROWS(suite, long_reads_are_one_request_each_and_overflow_no_socket, hidden);
	ADD_TEST(suite, a_long_response_waits_for_a_requester_that_is_not_reading);
	ADD_TEST(suite, a_long_read_survives_a_hidden_socket_that_overflows);
	ADD_TEST(suite, a_late_response_does_not_cancel_a_retry_that_waits_for_the_window);
	ADD_TEST(suite, sqd_finishes_started_work_and_holds_the_rest);
	ADD_TEST(suite, a_path_that_is_changed_in_sqd_gets_its_peers_window);
	return suite;
}
