/* The threads that answer doorbells, and the page through which clients wake them. */
#include <sched.h>
#include <stdlib.h>

#include "tests/support/emu.h"
#include "verbs/preload/protocol.h"

static struct wake_page *page;
static struct rig_pair pair;

static void start(void)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev;
	char *mapping;

	emu_start("--nic mlx5");
	dev = rig_open(NULL);
	pair = rig_pair(dev, dev, &config);
	mapping = emu_shell(NULL, "grep -m1 rnicemu-wake /proc/%d/maps", getpid());
	page = (struct wake_page *)strtoul(mapping, NULL, 16);
}

static void await_sleep(uint32_t worker)
{
	const uint32_t asleep = WORKER_PRESENT | WORKER_ASLEEP;

	for (struct rig_timer t = rig_timer(rig_patience); page->workers[worker].state != asleep;)
		ck_assert(rig_tick(&t));
}

/* It polls without a pause, as a program must that is to keep the poller. */
static void write_and_check(uint64_t seed)
{
	struct ibv_wc wc;

	rig_fill(pair.a->buf.data, 8, seed);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	while (!ibv_poll_cq(pair.a->cq, 1, &wc))
		;
	ck_assert_int_eq(wc.status, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, 8, seed);
}

static void need_two_cpus(void)
{
	cpu_set_t cpus;

	ck_assert_int_eq(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	if (CPU_COUNT(&cpus) < 2)
		test_skip("a daemon with one CPU has no poller");
}

/* What a client leaves if it is killed just before it wakes a worker, and two kinds of garbage. */
static const uint32_t stuck_states[] = { WORKER_PRESENT | WORKER_ASLEEP | WORKER_NIC,
					 WORKER_PRESENT, 0 };

START_TEST(no_state_of_the_wake_page_stops_the_workers)
{
	start();
	await_sleep(page->first_cpu);
	page->busy_worker[0] = UINT32_MAX;
	page->workers[page->first_cpu].state = stuck_states[_i];
	write_and_check(1);
}
END_TEST

START_TEST(no_state_of_the_wake_page_stops_the_poller)
{
	need_two_cpus();
	start();
	await_sleep(WAKE_POLLER);
	page->polled_nic = WORKER_NIC;
	page->workers[WAKE_POLLER].state = stuck_states[_i];
	write_and_check(1);
}
END_TEST

START_TEST(a_daemon_with_one_cpu_answers_what_is_meant_for_a_poller)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(one), &one), 0);
	start();
	ck_assert_uint_eq(page->workers[WAKE_POLLER].state, 0);
	page->polled_nic = WORKER_NIC;
	write_and_check(1);
}
END_TEST

/* Only the poller changes polled_nic, and only once it has been called. */
START_TEST(lone_messages_call_the_poller_which_sleeps_once_they_stop)
{
	uint64_t seed = 0;

	need_two_cpus();
	start();
	for (int call = 0; call < 3; call++) {
		page->polled_nic = UINT32_MAX;
		while (page->polled_nic == UINT32_MAX)
			write_and_check(++seed);
		for (int i = 0; i < 100; i++)
			write_and_check(++seed);
		await_sleep(WAKE_POLLER);
		ck_assert_uint_eq(page->polled_nic, 0);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("workers");

	ADD_ROWS(suite, no_state_of_the_wake_page_stops_the_workers, stuck_states);
	ADD_ROWS(suite, no_state_of_the_wake_page_stops_the_poller, stuck_states);
	ADD_TEST(suite, a_daemon_with_one_cpu_answers_what_is_meant_for_a_poller);
	ADD_TEST(suite, lone_messages_call_the_poller_which_sleeps_once_they_stop);
	return suite;
}
