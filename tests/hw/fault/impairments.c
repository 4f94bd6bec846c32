/* Which packets the link rules hit, and when, on the virtual clock. */
#include <stdlib.h>

#include "hw/fault/set.h"
#include "tests/support/sim.h"
#include "tests/support/test.h"

static struct sim *sim;
static struct sim_qp *from, *to;

static void start(uint64_t seed, enum qp_type type, const char *rule)
{
	sim_now = 0;
	sim = sim_new(seed, NULL);
	from = sim_qp(sim, type);
	to = sim_qp(sim, type);
	sim_connect(from, to);
	sim_fault(sim, "%s", rule);
}

/* UC delivers each message of one packet as it comes, so the receives show what the link did. */
static void send_numbered(uint32_t count, uint64_t gap)
{
	for (uint32_t number = 1; number <= count; number++) {
		struct send_wr *wr = sim_wr(from, WR_SEND_IMM, SIM_GUARD, 8);

		wr->imm = number;
		sim_post_recv(to, SIM_GUARD, 8);
		sim_post_recv(to, SIM_GUARD, 8);
		sim_post(from, wr);
		if (gap)
			sim_run(sim, NULL, sim_now + gap);
	}
	sim_run(sim, NULL, NEVER);
}

static const struct {
	const char *rule, *arrivals;
} patterns[] = {
	{ "drop,nth=3", "1245678" },
	{ "drop,nth=3,count=2", "125678" },
	{ "drop,every=3", "124578" },
	{ "drop,nth=1,every=3", "23568" },
	{ "drop,every=2,count=2", "135678" },
	{ "drop,count=2", "345678" },
	{ "drop=0%", "12345678" },
	{ "drop,opcode=write", "12345678" },
	{ "drop,qp=0xfffff", "12345678" },
	{ "drop,after=15us,for=30us", "12678" },
	{ "corrupt,nth=8", "1234567" },
	{ "duplicate,nth=2", "122345678" },
	{ "reorder,nth=2,by=25us", "13425678" },
	{ "reorder,nth=2", "13456782" },
	{ "delay=1ms,jitter=900us", "12345678" },
	{ "port=down,nth=3,for=25us", "12678" },
	{ "port=down,after=35us", "1234" },
	{ "fatal=qp,nth=4", "123" },
};

START_TEST(rule_hits_exactly_the_packets_it_names)
{
	char arrivals[20] = "";

	start(1, QP_UC, patterns[_i].rule);
	send_numbered(8, 10 * USEC);
	for (uint32_t i = 0; i < to->received.cq.producer; i++)
		arrivals[i] = (char)('0' + to->received.entries[i].imm);
	ck_assert_str_eq(arrivals, patterns[_i].arrivals);
	sim_free(sim);
}
END_TEST

START_TEST(event_cuts_a_burst_at_its_packet)
{
	start(1, QP_UC, "port=down,nth=5,for=1ms");
	send_numbered(8, 0);
	ck_assert_uint_eq(to->received.cq.producer, 4);
	ck_assert_uint_eq(sim->host.events[IBV_EVENT_PORT_ERR], 1);
	ck_assert_uint_eq(sim->host.events[IBV_EVENT_PORT_ACTIVE], 1);
	ck_assert_uint_eq(sim_now, MSEC);
	sim_free(sim);
}
END_TEST

START_TEST(jitter_stays_within_its_bounds)
{
	uint64_t least = NEVER, most = 0;

	start(1, QP_UC, "delay=2ms,jitter=500us");
	send_numbered(100, 10 * MSEC);
	for (uint32_t i = 0; i < 100; i++) {
		least = MIN(least, to->received.entries[i].timestamp % (10 * MSEC));
		most = MAX(most, to->received.entries[i].timestamp % (10 * MSEC));
	}
	ck_assert(least >= 1500 * USEC && least < 1600 * USEC);
	ck_assert(most <= 2500 * USEC && most > 2400 * USEC);
	sim_free(sim);
}
END_TEST

static void transfer(struct sim_qp *qp, enum wr_opcode opcode, unsigned int count, uint32_t length)
{
	while (count--) {
		struct send_wr *wr = sim_wr(qp, opcode, SIM_GUARD, length);

		wr->remote_addr = SIM_MEMORY / 2;
		sim_post(qp, wr);
	}
}

static uint64_t finish_time(const struct sim_qp *qp, uint32_t count)
{
	ck_assert_uint_eq(qp->sent.cq.producer, count);
	ck_assert_int_eq(qp->sent.entries[count - 1].status, IBV_WC_SUCCESS);
	return qp->sent.entries[count - 1].timestamp;
}

START_TEST(percentage_is_met)
{
	const struct fault *fault;

	start(1, QP_UC, "corrupt=2.5%");
	transfer(from, WR_WRITE, 200, 400 * KiB);
	sim_run(sim, NULL, NEVER);
	fault = TAILQ_FIRST(&sim->nic->faults->list);
	ck_assert_uint_eq(fault->seen, 80000);
	/* Four standard deviations. */
	ck_assert(fault->hits > 2000 - 180 && fault->hits < 2000 + 180);
	ck_assert_uint_eq(sim->nic->counters[COUNTER_rx_icrc_encapsulated], fault->hits);
	sim_free(sim);
}
END_TEST

static const enum wr_opcode directions[] = { WR_WRITE, WR_READ };

START_TEST(rate_is_kept_and_shared_without_retransmission)
{
	struct sim_qp *other;

	start(1, QP_RC, "rate=10Mbit");
	other = sim_qp(sim, QP_RC);
	sim_connect(other, sim_qp(sim, QP_RC));
	transfer(from, directions[_i], 2, 250 * KiB);
	transfer(other, directions[_i], 2, 250 * KiB);
	sim_run(sim, NULL, NEVER);
	/* 1000 frames of 1106 bytes take 885 ms, and acknowledgements take some more. */
	for (int i = 0; i < 2; i++) {
		ck_assert_uint_gt(finish_time(i ? other : from, 2), 870 * MSEC);
		ck_assert_uint_lt(finish_time(i ? other : from, 2), 960 * MSEC);
	}
	ck_assert_uint_eq(sim->nic->counters[COUNTER_retransmitted_packets], 0);
	sim_free(sim);
}
END_TEST

/* On the virtual clock, a transfer that nothing slows takes no time. */
START_TEST(marks_slow_the_sender_until_they_stop)
{
	const uint64_t *counters;
	uint64_t recovered;

	start(1, QP_RC, "ecn");
	counters = sim->nic->counters;
	transfer(from, directions[_i], 100, 250 * KiB);
	sim_run(sim, NULL, NEVER);
	/* 25 MiB take 2 ms at the line's rate, and 22 s at the lowest. */
	ck_assert_uint_gt(finish_time(from, 100), 100 * MSEC);
	ck_assert_uint_lt(finish_time(from, 100), 22 * SEC);
	ck_assert_uint_ge(counters[COUNTER_np_ecn_marked_roce_packets], 25000);
	ck_assert_uint_gt(counters[COUNTER_np_cnp_sent], 0);
	ck_assert_uint_eq(counters[COUNTER_rp_cnp_handled], counters[COUNTER_np_cnp_sent]);
	ck_assert_uint_eq(counters[COUNTER_retransmitted_packets], 0);

	nic_lock(sim->nic);
	faults_clear(sim->nic);
	nic_unlock(sim->nic);
	recovered = sim_now += SEC;
	transfer(from, directions[_i], 100, 250 * KiB);
	sim_run(sim, NULL, NEVER);
	ck_assert_uint_eq(finish_time(from, 200), recovered);
	sim_free(sim);
}
END_TEST

START_TEST(only_the_rule_marks_and_only_the_peer_is_heeded)
{
	struct packet cnp = { .opcode = OPCODE_CNP, .pkey = PKEY_DEFAULT };
	struct gid stranger;

	start(1, QP_RC, "ecn=0%");
	from->qp.attr.route.traffic_class = 0xff;
	transfer(from, WR_WRITE, 1, 10000);
	sim_run(sim, NULL, NEVER);
	ck_assert_uint_eq(sim->nic->counters[COUNTER_np_ecn_marked_roce_packets], 0);

	stranger = from->qp.attr.route.dst;
	stranger.raw[15] ^= 1;
	cnp.dest_qpn = from->qp.qpn;
	sim_inject(sim, &stranger, &cnp);
	cnp.dest_qpn = 0xfffff;
	sim_inject(sim, &from->qp.attr.route.dst, &cnp);
	ck_assert_uint_eq(sim->nic->counters[COUNTER_rp_cnp_ignored], 2);
	ck_assert_uint_eq(sim->nic->counters[COUNTER_rp_cnp_handled], 0);
	sim_free(sim);
}
END_TEST

START_TEST(clearing_a_rate_frees_the_sender_at_once)
{
	start(1, QP_UC, "rate=1kbit");
	transfer(from, WR_WRITE, 1, 10000);
	sim_run(sim, NULL, MSEC);
	ck_assert_uint_eq(from->sent.cq.producer, 0);
	nic_lock(sim->nic);
	faults_clear(sim->nic);
	nic_unlock(sim->nic);
	sim_run(sim, NULL, NEVER);
	ck_assert_uint_eq(finish_time(from, 1), MSEC);
	sim_free(sim);
}
END_TEST

START_TEST(long_delay_slows_the_sender_and_loses_nothing)
{
	start(1, QP_RC, "delay=10ms");
	transfer(from, directions[_i], 200, 400 * KiB);
	sim_run(sim, NULL, NEVER);
	ck_assert_uint_ge(finish_time(from, 200), 20 * MSEC);
	ck_assert_uint_eq(sim->nic->counters[COUNTER_fault_drops], 0);
	ck_assert_uint_eq(sim->nic->counters[COUNTER_retransmitted_packets], 0);
	sim_free(sim);
}
END_TEST

static char *packets_under(uint64_t seed)
{
	char *text;
	size_t size;

	start(seed, QP_RC, "drop=5%");
	sim_fault(sim, "reorder=5%%");
	sim_fault(sim, "delay=50us,jitter=50us");
	sim->host.packet_log = open_memstream(&text, &size);
	transfer(from, WR_WRITE, 10, 10000);
	transfer(from, WR_READ, 10, 10000);
	sim_run(sim, NULL, NEVER);
	finish_time(from, 20);
	sim->nic->tracing = false;
	fclose(sim->host.packet_log);
	sim_free(sim);
	return text;
}

START_TEST(same_seed_gives_the_same_faults)
{
	char *first = packets_under(7), *again = packets_under(7), *other = packets_under(8);

	ck_assert(!strcmp(first, again));
	ck_assert(strcmp(first, other) != 0);
	free(first);
	free(again);
	free(other);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("impairments");

	ADD_ROWS(suite, rule_hits_exactly_the_packets_it_names, patterns);
	ADD_TEST(suite, event_cuts_a_burst_at_its_packet);
	ADD_TEST(suite, jitter_stays_within_its_bounds);
	ADD_TEST(suite, percentage_is_met);
	ADD_ROWS(suite, rate_is_kept_and_shared_without_retransmission, directions);
	ADD_ROWS(suite, marks_slow_the_sender_until_they_stop, directions);
	ADD_TEST(suite, only_the_rule_marks_and_only_the_peer_is_heeded);
	ADD_TEST(suite, clearing_a_rate_frees_the_sender_at_once);
	ADD_ROWS(suite, long_delay_slows_the_sender_and_loses_nothing, directions);
	ADD_TEST(suite, same_seed_gives_the_same_faults);
	return suite;
}
