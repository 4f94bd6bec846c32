/* Threads that share a queue or a context. */
#include "tools/regress/cases/suite.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define THREADS 3
#define ADDS_PER_THREAD 3000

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

static void *churn(void *dev)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	config.buf_size = 4 * KiB;
	for (int n = 0; n < 24; n++) {
		struct rig_pair pair;

		config.own_srq = n % 2;
		pair = rig_pair(dev, dev, &config);
		expect_delivery(pair.a, n);
		rig_end_destroy(pair.a);
		rig_end_destroy(pair.b);
		suite_progress();
	}
	locks_expect_released();
	return NULL;
}

/* Threads make, use and destroy queues of their own, and so share the context's tables. */
static void shared_context(struct rig_dev *dev, const struct test_case *test)
{
	pthread_t ids[THREADS];

	require(dev, &test->setup);
	for (int i = 0; i < THREADS; i++)
		RIG_OK(pthread_create(&ids[i], NULL, churn, dev));
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
}

/*
 * Two verbs that must exclude each other. The first is given an argument in a page that it may not
 * touch, so it stops inside the provider. The second then starts, and must wait for it.
 */
static struct {
	struct rig_pair pair;
	struct rig_end *neighbour; /* another QP on the receiver's CQ and SRQ */
	void *trap;
	sem_t first_is_inside;
	atomic_bool second_is_done;
	bool overlapped;
} duel;

static void post_send_with(void *memory)
{
	struct ibv_send_wr wr = rig_wr(duel.pair.a, IBV_WR_RDMA_WRITE, memory, 1);

	rig_post(duel.pair.a, &wr);
}

static void post_receive_with(void *memory)
{
	rig_post_recv_sges(duel.pair.b, 0, memory, 1);
}

static void poll_with(void *memory)
{
	struct ibv_cq *cq = duel.pair.b->recv_cq;
	struct ibv_cq_ex *extended = (struct ibv_cq_ex *)cq;
	struct ibv_wc *wc = memory;

	if (!cq->cq_context) {
		check_value("what ibv_poll_cq returned", ibv_poll_cq(cq, 1, wc), 1);
		return;
	}
	RIG_OK(ibv_start_poll(extended, &(struct ibv_poll_cq_attr){}));
	wc->wr_id = extended->wr_id;
	ibv_end_poll(extended);
}

static void destroy_neighbour(void *unused)
{
	rig_end_destroy(duel.neighbour);
	duel.neighbour = NULL;
}

static void reset_neighbour(void *unused)
{
	rig_move(duel.neighbour, IBV_QPS_RESET);
}

static void resize_cq(void *unused)
{
	RIG_OK(ibv_resize_cq(duel.pair.b->recv_cq, 2000));
}

static const struct duel_row {
	const char *name;
	void (*first)(void *memory), (*second)(void *memory);
	struct setup setup;
	uint32_t vendor_id;
} duels[] = {
	{ "rc/post/send", post_send_with, post_send_with, {}, 0 },
	{ "rc/wr/send", post_send_with, post_send_with, { .interface = WR_SINGLE }, 0 },
	{ "receive", post_receive_with, post_receive_with, {}, 0 },
	{ "srq", post_receive_with, post_receive_with, { .srq = true }, 0 },
	{ "srq-and-poll", post_receive_with, poll_with, { .srq = true }, 0 },
	{ "poll", poll_with, poll_with, {}, 0 },
	{ "poll-ex", poll_with, poll_with, { .cq_ex = true }, 0 },
	{ "poll-ex-wall-clock",
	  poll_with,
	  poll_with,
	  { .cq_ex = true, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK },
	  MELLANOX },
	{ "poll-and-destroy", poll_with, destroy_neighbour, {}, 0 },
	{ "poll-and-reset", poll_with, reset_neighbour, {}, 0 },
	{ "poll-and-resize", poll_with, resize_cq, {}, MELLANOX },
};

static void hold_first(int signal)
{
	unsigned int waits = lock_waits;

	sem_post(&duel.first_is_inside);
	for (struct rig_timer timer = rig_timer(rig_patience);
	     lock_waits == waits && !duel.second_is_done && rig_tick(&timer);)
		;
	duel.overlapped = duel.second_is_done;
	mprotect(duel.trap, getpagesize(), PROT_READ | PROT_WRITE);
}

static void *run_second(void *row)
{
	union {
		struct ibv_sge sge;
		struct ibv_wc wc;
	} memory = { .sge = rig_sge(&duel.pair.a->buf, 0, 8) };

	sem_wait(&duel.first_is_inside);
	((const struct duel_row *)row)->second(&memory);
	duel.second_is_done = true;
	locks_expect_released();
	return NULL;
}

/* Leaves two completions on the receiver's CQ. */
static void prepare_duel(struct rig_dev *dev, const struct setup *setup)
{
	struct rig_config config = setup_config(setup);

	config.buf_size = 4 * KiB;
	duel.pair.a = rig_end(dev, &config);
	config.own_srq = setup->srq;
	config.init.recv_cq = RIG_NEW(setup_try_cq(setup, dev, NULL));
	duel.pair.b = rig_end(dev, &config);
	duel.neighbour = rig_end(dev, &config);
	rig_connect(duel.pair.a, duel.pair.b);
	/* The third is acknowledged only after the others have their completions. */
	for (int n = 0; n < 3; n++) {
		rig_post_recv(duel.pair.b, n, 0, 100);
		rig_post_op(duel.pair.a, IBV_WR_SEND, 100);
		rig_expect(duel.pair.a->cq, IBV_WC_SUCCESS);
	}
}

static void fight_duel(struct rig_dev *dev, const struct setup *setup, const struct duel_row *row)
{
	struct sigaction action = { .sa_handler = hold_first, .sa_flags = SA_RESETHAND }, usual;
	struct ibv_cq *cq;
	pthread_t second;

	prepare_duel(dev, setup);
	duel.trap = RIG_NEW(valloc(getpagesize()));
	*(struct ibv_sge *)duel.trap = rig_sge(&duel.pair.a->buf, 0, 8);
	duel.second_is_done = false;
	sem_init(&duel.first_is_inside, 0, 0);
	RIG_OK(pthread_create(&second, NULL, run_second, (void *)row));
	RIG_OK(mprotect(duel.trap, getpagesize(), PROT_NONE));
	sigaction(SIGSEGV, &action, &usual);
	row->first(duel.trap);
	sigaction(SIGSEGV, &usual, NULL);
	locks_expect_released();
	pthread_join(second, NULL);
	if (duel.overlapped)
		rig_fail("one thread's verb ran from start to end inside another's");

	cq = duel.pair.b->recv_cq;
	rig_end_destroy(duel.pair.a);
	rig_end_destroy(duel.pair.b);
	if (duel.neighbour)
		rig_end_destroy(duel.neighbour);
	RIG_OK(ibv_destroy_cq(cq));
	free(duel.trap);
}

/* A parent domain without a thread domain promises nothing, so its queues need their locks too. */
static void exclusion(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_parent_domain_init_attr parent = { .pd = dev->pd };
	struct setup setup = test->setup;

	require(dev, &setup);
	fight_duel(dev, &setup, &duels[test->value]);
	setup.pd = ibv_alloc_parent_domain(dev->context, &parent);
	if (!setup.pd)
		return;
	fight_duel(dev, &setup, &duels[test->value]);
	RIG_OK(ibv_dealloc_pd(setup.pd));
}

/* Queues in a thread domain take the provider's paths without locks. */
static void thread_domain(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_parent_domain_init_attr parent = { .pd = dev->pd };
	struct test_case inside = *test;

	parent.td = ibv_alloc_td(dev->context, &(struct ibv_td_init_attr){});
	skip_if_lacking(parent.td, "a thread domain");
	inside.setup.pd = RIG_NEW(ibv_alloc_parent_domain(dev->context, &parent));
	inside.value = LAP;
	run_mix(dev, &inside);
	RIG_OK(ibv_dealloc_pd(inside.setup.pd));
	RIG_OK(ibv_dealloc_td(parent.td));
}

/* On mlx5 each has a doorbell register of its own, and a page holds only a few. */
static void many_domains(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_parent_domain_init_attr parents[7];
	struct flow *flows[ARRAY_SIZE(parents)];
	struct setup setup = test->setup;

	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		parents[i] = (struct ibv_parent_domain_init_attr){
			.pd = dev->pd,
			.td = ibv_alloc_td(dev->context, &(struct ibv_td_init_attr){})
		};
		skip_if_lacking(parents[i].td, "a thread domain");
		setup.pd = RIG_NEW(ibv_alloc_parent_domain(dev->context, &parents[i]));
		flows[i] = flow_open(dev, dev, &setup);
	}
	for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
		setup.pd = flows[i]->setup.pd;
		warm_up(flows[i]);
		flow_close(flows[i]);
		RIG_OK(ibv_dealloc_pd(setup.pd));
		RIG_OK(ibv_dealloc_td(parents[i].td));
	}
}

void add_thread_cases(void)
{
	for (const struct variant *variant = variants; variant->name; variant++) {
		if (variant->type != IBV_QPT_RC || variant->interface == WR_LIST)
			continue;
		suite_add(threads, variant, "threads/%s/shared", variant->name);
		suite_add(thread_domain, variant, "threads/%s/domain", variant->name);
	}
	suite_copy("srq", "threads/rc/post/domain")->setup.srq = true;
	suite_add(many_domains, variants, "threads/domains")->checks_leaks = true;
	suite_add(shared_context, variants, "threads/context")->setup.srq = true;
	for (size_t i = 0; i < ARRAY_SIZE(duels); i++) {
		struct test_case *test = suite_add(exclusion, variants, "locks/%s", duels[i].name);
		struct ibv_qp_cap cap = test->setup.cap;

		test->setup = duels[i].setup;
		test->setup.type = IBV_QPT_RC;
		test->setup.cap = cap;
		test->value = i;
		test->vendor_id = duels[i].vendor_id;
	}
}
