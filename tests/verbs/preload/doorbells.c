/* The NIC hears of every doorbell that a provider writes, and of no other. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/hw/mlx5/raw.h"
#include "tests/support/topology.h"
#include "verbs/preload/doorbell_page.h"

#define THREADS 4
#define ROUNDS 400

static const char *const chips[] = { "mlx5", "hip08", "hip09" };

/* b completes into a CQ with a channel, and receives from an SRQ if the NIC has them. */
static struct rig_pair pair_with_channel(struct rig_dev *dev)
{
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;

	/* A receive whose doorbell is lost fails the SEND. */
	config.attr.rnr_retry = 0;
	pair.a = rig_end(dev, &config);
	config.init.send_cq = RIG_NEW(ibv_create_cq(dev->context, 16, NULL, channel, 0));
	config.own_srq = dev->attr.max_srq;
	pair.b = rig_end(dev, &config);
	rig_connect(pair.a, pair.b);
	return pair;
}

static void send_one(struct rig_pair pair)
{
	rig_post_recv(pair.b, 0, 0, 8);
	rig_post_op(pair.a, IBV_WR_SEND, 8);
	expect_done(pair.a, IBV_WC_SEND);
}

/* A command makes the daemon finish all that it has heard of. */
static void expect_no_event(struct rig_pair pair)
{
	ck_assert_int_eq(rig_state(pair.b), IBV_QPS_RTS);
	ck_assert(!rig_readable(pair.b->cq->channel->fd, 0));
}

START_TEST(an_arm_for_any_completion_survives_one_for_solicited_ones)
{
	emu_start("--nic %s --strict", chips[_i]);
	struct rig_pair pair = pair_with_channel(rig_open(NULL));

	RIG_OK(ibv_req_notify_cq(pair.b->cq, 0));
	RIG_OK(ibv_req_notify_cq(pair.b->cq, 1));
	send_one(pair);
	ck_assert_ptr_eq(rig_wait_cq_event(pair.b->cq->channel), pair.b->cq);
	emu_expect_silence();
}
END_TEST

/* The pages that the provider has mapped are the only small mappings of that file. */
static void for_each_uar(void (*visit)(void *start, size_t size))
{
	FILE *maps = RIG_NEW(fopen("/proc/self/maps", "re"));
	char *line = NULL, *rest;
	size_t size = 0;
	int found = 0;

	while (getline(&line, &size, maps) > 0) {
		uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
		bool is_writable = rest[2] == 'w';

		if (!strstr(line, "rnicemu-doorbells") || !is_writable || end - start > MiB)
			continue;
		visit((void *)start, end - start);
		found++;
	}
	ck_assert_int_gt(found, 0);
	fclose(maps);
}

static void map_over(void *start, size_t size)
{
	ck_assert_ptr_ne(mmap(start, size, PROT_READ | PROT_WRITE,
			      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			 MAP_FAILED);
}

static void disconnect_uar(void)
{
	for_each_uar(map_over);
}

/* The line comes to standard error with a poll, and the request must not complete meanwhile. */
static void expect_unrung(struct rig_end *end)
{
	char *line = xasprintf("QP %#x*ahead of the last doorbell", end->qp->qp_num);

	for (struct rig_timer t = rig_timer(rig_patience); !emu_count_lines(emu_stderr(), line);) {
		rig_expect_empty(end->cq);
		ck_assert_msg(rig_tick(&t), "no line with '%s'", line);
	}
	ck_assert_int_eq(rig_state(end), IBV_QPS_RTS);
	rig_expect_empty(end->cq);
	rig_check_zero(end->peer->buf.data, 8);
}

static void expect_failed_run(void)
{
	int status = emu_kill(SIGTERM);

	ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 3);
}

static const struct topology interfaces[] = { BOTH_INTERFACES("mlx5", NULL),
					      BOTH_INTERFACES("hip09", NULL) };

START_TEST(a_post_without_a_doorbell_hangs_and_strict_says_so)
{
	struct rig_config config = topology_config(&interfaces[_i], IBV_QPT_RC);

	emu_start("--nic %s --strict", interfaces[_i].from);
	struct rig_dev *dev = rig_open(NULL);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	disconnect_uar();
	rig_fill(pair.a->buf.data, 8, 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	expect_unrung(pair.a);
	expect_failed_run();
}
END_TEST

static void write_protect(void *start, size_t size)
{
	RIG_OK(mprotect(start, size, PROT_READ));
}

static volatile sig_atomic_t stalls;

/* It lasts for several of the daemon's checks, as a busy machine can keep a thread waiting. */
static void stall_doorbell(int signal, siginfo_t *info, void *context)
{
	stalls++;
	sleep(1);
	mprotect((void *)align_down((uintptr_t)info->si_addr, getpagesize()), getpagesize(),
		 PROT_READ | PROT_WRITE);
}

START_TEST(a_post_that_stalls_before_its_doorbell_is_no_finding)
{
	struct sigaction action = { .sa_sigaction = stall_doorbell, .sa_flags = SA_SIGINFO };
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic mlx5 --strict");
	struct rig_dev *dev = rig_open(NULL);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	RIG_OK(sigaction(SIGSEGV, &action, NULL));
	/* The daemon checks a QP for as long as it has heard of a recent post. */
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	for_each_uar(write_protect);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	ck_assert_int_eq(stalls, 1);
	emu_expect_silence();
}
END_TEST

START_TEST(an_arm_without_a_doorbell_gives_no_event)
{
	emu_start("--nic %s", chips[_i]);
	struct rig_pair pair = pair_with_channel(rig_open(NULL));

	send_one(pair);
	disconnect_uar();
	/* With its doorbell, this would raise one at once, for the entry that is unread. */
	RIG_OK(ibv_req_notify_cq(pair.b->cq, 0));
	expect_no_event(pair);
}
END_TEST

START_TEST(a_raw_wqe_waits_for_its_doorbell_while_other_qps_are_rung)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic mlx5 --strict");
	struct rig_dev *dev = rig_open(NULL);
	struct rig_pair pair = rig_pair(dev, dev, &config), other = rig_pair(dev, dev, &config);
	struct raw_sq sq = raw_open(pair.a), other_sq = raw_open(other.a);
	union raw_wqe wqe = raw_write(pair.a, 0, 8), other_wqe = raw_write(other.a, 0, 8);

	rig_fill(pair.a->buf.data, 8, 1);
	raw_put(&sq, &wqe, 1);
	atomic_store((_Atomic uint32_t *)&sq.dv.dbrec[MLX5_SND_DBR], htobe32(1));
	raw_post(&other_sq, &other_wqe, 1);
	expect_done(other.a, IBV_WC_RDMA_WRITE);
	rig_post_op(other.b, IBV_WR_RDMA_WRITE, 8);
	expect_done(other.b, IBV_WC_RDMA_WRITE);
	expect_unrung(pair.a);
	raw_ring(&sq, 1, &wqe);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_check_fill(pair.b->buf.data, 8, 1);
	expect_failed_run();
}
END_TEST

/* More QPs than there are registers, so each raw doorbell lands on top of another's. */
START_TEST(raw_and_wrapped_qps_can_share_a_register)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pairs[24];
	struct raw_sq sqs[ARRAY_SIZE(pairs)];

	emu_start("--nic mlx5 --strict");
	struct rig_dev *dev = rig_open(NULL);

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		pairs[i] = rig_pair(dev, dev, &config);
		sqs[i] = raw_open(pairs[i].a);
	}
	for (uint16_t round = 0; round < 8; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
			union raw_wqe wqe = raw_write(pairs[i].a, round, 8);

			raw_post(&sqs[i], &wqe, 1);
			if (round % 2)
				rig_post_op(pairs[i].b, IBV_WR_RDMA_WRITE, 8);
		}
		for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
			expect_done(pairs[i].a, IBV_WC_RDMA_WRITE);
			if (round % 2)
				expect_done(pairs[i].b, IBV_WC_RDMA_WRITE);
		}
	}
	emu_expect_silence();
}
END_TEST

/* Every other round is armed, and each arm must give exactly one event. */
static void *exchange_messages(void *arg)
{
	struct rig_pair pair = *(struct rig_pair *)arg;

	for (int round = 0; round < ROUNDS; round++) {
		if (round % 2)
			RIG_OK(ibv_req_notify_cq(pair.b->cq, 0));
		send_one(pair);
		if (round % 2)
			rig_wait_cq_event(pair.b->cq->channel);
		expect_done(pair.b, IBV_WC_RECV);
		if (rig_readable(pair.b->cq->channel->fd, 0))
			rig_fail("round %d has an event that nobody asked for", round);
	}
	return NULL;
}

static _Atomic bool stop_ringing;

/* Bursts of posts keep the register busy. */
static void *ring_until_stopped(void *arg)
{
	struct rig_end *end = arg;

	while (!stop_ringing) {
		for (int i = 0; i < 32; i++)
			rig_post_op(end, IBV_WR_RDMA_WRITE, 1);
		for (int i = 0; i < 32; i++)
			rig_expect(end->cq, IBV_WC_SUCCESS);
	}
	return NULL;
}

START_TEST(threads_that_share_a_register_lose_and_invent_nothing)
{
	struct rig_pair pairs[THREADS];
	pthread_t threads[THREADS], ringer;

	/* With one register to share, on mlx5 too. */
	setenv("MLX5_TOTAL_UUARS", "2", true);
	setenv("MLX5_NUM_LOW_LAT_UUARS", "0", true);
	emu_start("--nic %s --strict", chips[_i]);
	struct rig_dev *dev = rig_open(NULL);

	RIG_OK(pthread_create(&ringer, NULL, ring_until_stopped, pair_with_channel(dev).a));
	for (int i = 0; i < THREADS; i++) {
		pairs[i] = pair_with_channel(dev);
		RIG_OK(pthread_create(&threads[i], NULL, exchange_messages, &pairs[i]));
	}
	for (int i = 0; i < THREADS; i++) {
		RIG_OK(pthread_join(threads[i], NULL));
		expect_no_event(pairs[i]);
	}
	stop_ringing = true;
	RIG_OK(pthread_join(ringer, NULL));
	emu_expect_silence();
}
END_TEST

#define MAX_INLINE 300

/* One request is rung with a copy of one to four lines, if it fits. A list is rung with none. */
static void *write_inline(void *arg)
{
	struct rig_end *end = arg;
	struct rig_buf *to = &end->peer->buf;

	for (uint32_t round = 0; round < ROUNDS; round++) {
		uint32_t length = 1 + round * 37 % MAX_INLINE, seed = end->qp->qp_num + round;
		struct ibv_sge sge = { (uintptr_t)end->buf.data, length, end->buf.mr->lkey };
		struct ibv_send_wr *bad, first,
			last = {
				.sg_list = &sge,
				.num_sge = 1,
				.opcode = IBV_WR_RDMA_WRITE,
				.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
				.wr.rdma = { (uintptr_t)to->data, to->mr->rkey },
			};

		first = last;
		first.num_sge = 0;
		first.send_flags = 0;
		first.next = &last;
		rig_fill(end->buf.data, length, seed);
		RIG_OK(ibv_post_send(end->qp, round % 3 ? &last : &first, &bad));
		rig_expect(end->cq, IBV_WC_SUCCESS);
		rig_check_fill(to->data, length, seed);
	}
	return NULL;
}

START_TEST(blueflame_copies_that_share_a_register_are_not_mixed)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	pthread_t threads[THREADS];

	/* The first register takes no copies, and the last is the only other. */
	setenv("MLX5_TOTAL_UUARS", "2", true);
	setenv("MLX5_NUM_LOW_LAT_UUARS", "0", true);
	emu_start("--nic mlx5 %s", _i ? "--strict" : "");
	struct rig_dev *dev = rig_open(NULL);

	config.init.cap.max_inline_data = MAX_INLINE;
	for (int i = 0; i < THREADS; i++)
		RIG_OK(pthread_create(&threads[i], NULL, write_inline,
				      rig_pair(dev, dev, &config).a));
	for (int i = 0; i < THREADS; i++)
		RIG_OK(pthread_join(threads[i], NULL));
	emu_expect_silence();
}
END_TEST

/* The preload's mapping is the only one from the start of that file. */
static struct doorbell_page *find_doorbell_page(void)
{
	char *start =
		emu_shell(NULL, "grep 'rw-s 00000000.*rnicemu-doorbells' /proc/%d/maps", getpid());

	return (struct doorbell_page *)strtoul(start, NULL, 16);
}

START_TEST(garbage_in_the_doorbell_page_harms_no_other_context)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	uint64_t seed = 1;

	emu_start("--nic %s", chips[_i]);
	struct rig_pair spoilt = pair_with_channel(rig_open(NULL));
	struct doorbell_page *page = find_doorbell_page();
	struct rig_dev *dev = rig_open(NULL);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	for (int round = 0; round < 20; round++) {
		rig_fill(page->queue, sizeof(page->queue), round);
		for (int i = 0; i < REPORT_QUEUE_SIZE; i += 2) {
			struct doorbell_report *report = &page->queue[i].report;

			report->lines %= MAX_DOORBELL_LINES + 2;
			report->kind %= REPORT_RECEIVES + 1;
			report->overwritten %= 2;
			report->handle %= 4;
		}
		page->produced = random_next(&seed);
		rig_state(spoilt.a);
		ck_assert_uint_eq(page->consumed, page->produced);
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
		expect_done(pair.a, IBV_WC_RDMA_WRITE);
	}
}
END_TEST

START_TEST(more_doorbells_than_the_preload_can_queue_all_arrive)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	const uint32_t count = 3000;

	emu_start("--nic hip09");
	struct rig_dev *dev = rig_open(NULL);

	config.attr.rnr_retry = 0;
	config.own_srq = true;
	config.init.cap.max_recv_wr = count;
	struct rig_pair pair = rig_pair(dev, dev, &config);

	for (uint32_t i = 0; i < count; i++)
		rig_post_recv(pair.b, i, 0, 8);
	for (uint32_t i = 0; i < count; i++) {
		rig_post_op(pair.a, IBV_WR_SEND, 8);
		expect_done(pair.a, IBV_WC_SEND);
		ck_assert_uint_eq(expect_done(pair.b, IBV_WC_RECV).wr_id, i);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("doorbells");

	ADD_ROWS(suite, an_arm_for_any_completion_survives_one_for_solicited_ones, chips);
	ADD_ROWS(suite, a_post_without_a_doorbell_hangs_and_strict_says_so, interfaces);
	ADD_TEST(suite, a_post_that_stalls_before_its_doorbell_is_no_finding);
	ADD_ROWS(suite, an_arm_without_a_doorbell_gives_no_event, chips);
	ADD_TEST(suite, a_raw_wqe_waits_for_its_doorbell_while_other_qps_are_rung);
	ADD_TEST(suite, raw_and_wrapped_qps_can_share_a_register);
	ADD_ROWS(suite, threads_that_share_a_register_lose_and_invent_nothing, chips);
	test_add(suite, blueflame_copies_that_share_a_register_are_not_mixed, 2);
	ADD_ROWS(suite, garbage_in_the_doorbell_page_harms_no_other_context, chips);
	ADD_TEST(suite, more_doorbells_than_the_preload_can_queue_all_arrive);
	return suite;
}
