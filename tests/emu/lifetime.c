/* What happens when a client or the daemon exits, is killed, forks or execs. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/emu/peer.h"

/* Where the sanitizers leave room for an application. */
#define FIXED_ADDRESS ((uint8_t *)0x7e8000000000)
#define FIXED_SIZE 65536
#define AFTER_EXEC_ENV "RNICEMU_TEST_AFTER_EXEC"

static const char *const vendors[] = { "mlx5", "hns" };

static struct rig_config impatient(void)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	config.attr.timeout = 12;
	return config;
}

static struct peer start(const char *model, void (*child)(struct rig_end *, int))
{
	struct rig_config config = impatient();

	emu_start("--nic %s", model);
	return peer_start(rig_open(NULL), NULL, &config, child);
}

static void write_succeeds(struct rig_end *end)
{
	rig_post_op(end, IBV_WR_RDMA_WRITE, 100);
	rig_expect(end->cq, IBV_WC_SUCCESS);
}

static void wait_for_parent(struct rig_end *end, int socket)
{
	peer_await(socket);
}

static void expect_peer_gone(struct rig_end *end)
{
	await_objects("qps", 1);
	await_objects("cqs", 1);
	await_objects("mrs", 1);
	rig_post_op(end, IBV_WR_RDMA_WRITE, 100);
	rig_expect(end->cq, IBV_WC_RETRY_EXC_ERR);
}

START_TEST(a_client_that_exits_or_is_killed_loses_its_objects)
{
	struct peer peer = start(vendors[_i % 2], wait_for_parent);

	write_succeeds(peer.end);
	if (_i / 2)
		kill(peer.pid, SIGKILL);
	else
		peer_signal(peer.socket);
	peer_reap(&peer);
	expect_peer_gone(peer.end);
}
END_TEST

static void leave_a_child_behind(struct rig_end *end, int socket)
{
	if (!fork())
		peer_await(socket);
}

START_TEST(a_surviving_child_does_not_keep_its_parents_objects)
{
	struct peer peer = start("mlx5", leave_a_child_behind);

	expect_peer_gone(peer.end);
	peer_signal(peer.socket);
	peer_reap(&peer);
}
END_TEST

static void map_fixed(void)
{
	if (mmap(FIXED_ADDRESS, FIXED_SIZE, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != FIXED_ADDRESS)
		_exit(3);
}

/* The new image has memory where the old one's region was, and exits with 0 if it stays clean. */
static __attribute__((constructor)) void after_exec(void)
{
	const char *socket = getenv(AFTER_EXEC_ENV);
	char byte;

	if (!socket)
		return;
	map_fixed();
	if (read((int)strtol(socket, NULL, 10), &byte, 1) != 1)
		_exit(2);
	for (size_t i = 0; i < FIXED_SIZE; i++)
		if (FIXED_ADDRESS[i])
			_exit(1);
	_exit(0);
}

static void exec_under_fire(struct rig_end *end, int socket)
{
	volatile uint8_t *region = FIXED_ADDRESS;
	uint32_t rkey;

	map_fixed();
	rkey = RIG_NEW(ibv_reg_mr(end->dev->pd, FIXED_ADDRESS, FIXED_SIZE, RIG_ACCESS))->rkey;
	ck_assert_int_eq(write(socket, &rkey, sizeof(rkey)), sizeof(rkey));
	for (struct rig_timer t = rig_timer(rig_patience); !*region;)
		ck_assert(rig_tick(&t));
	/* A failed exec changes nothing. */
	ck_assert_int_eq(execl("/nonexistent", "", NULL), -1);
	*region = 0;
	for (struct rig_timer t = rig_timer(rig_patience); !*region;)
		ck_assert(rig_tick(&t));
	setenv(AFTER_EXEC_ENV, xasprintf("%d", socket), 1);
	syscall(SYS_execve, "/proc/self/exe", (const char *[]){ "lifetime", NULL }, environ);
}

START_TEST(dma_does_not_follow_a_client_through_exec)
{
	struct peer peer = start(vendors[_i], exec_under_fire);
	struct ibv_sge sge = rig_sge(&peer.end->buf, 0, FIXED_SIZE);
	struct ibv_send_wr wr = rig_wr(peer.end, IBV_WR_RDMA_WRITE, &sge, 1);
	struct ibv_wc wc;

	rig_fill(peer.end->buf.data, FIXED_SIZE, 1);
	wr.wr.rdma.remote_addr = (uintptr_t)FIXED_ADDRESS;
	ck_assert_int_eq(read(peer.socket, &wr.wr.rdma.rkey, sizeof(uint32_t)), sizeof(uint32_t));
	do {
		rig_post(peer.end, &wr);
		wc = rig_wait(peer.end->cq);
	} while (!wc.status);
	ck_assert_int_eq(wc.status, IBV_WC_RETRY_EXC_ERR);
	await_objects("mrs", 1);
	peer_signal(peer.socket);
	ck_assert_int_eq(peer_reap(&peer), 0);
}
END_TEST

static void transfer(struct rig_pair pair, uint64_t seed)
{
	rig_fill(pair.a->buf.data, 10000, seed);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 10000);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, 10000, seed);
}

static struct rig_pair local_pair(struct rig_dev *dev)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	return rig_pair(dev, dev, &config);
}

START_TEST(a_fork_disturbs_neither_side)
{
	struct rig_pair pair;
	int status;
	pid_t child;

	emu_start("--nic %s", vendors[_i]);
	pair = local_pair(rig_open(NULL));
	transfer(pair, 1);
	child = fork();
	if (!child) {
		transfer(local_pair(rig_open(NULL)), 3);
		/* A context that it inherited works too, on its own memory. */
		transfer(local_pair(rig_adopt(pair.a->dev->context)), 4);
		rig_check_fill(pair.b->buf.data, 10000, 1);
		_exit(0);
	}
	while (!waitpid(child, &status, WNOHANG))
		transfer(pair, 2);
	ck_assert_int_eq(status, 0);
	await_objects("qps", 2);
	transfer(pair, 5);
}
END_TEST

static void *work_alone(void *dev)
{
	for (int round = 0; round < 10; round++) {
		struct rig_pair pair = local_pair(dev);

		for (int i = 0; i < 20; i++)
			transfer(pair, gettid() + i);
		rig_end_destroy(pair.a);
		rig_end_destroy(pair.b);
	}
	return NULL;
}

START_TEST(threads_share_contexts_on_several_nics)
{
	struct rig_dev *devs[2];
	pthread_t threads[8];

	emu_start("--nic mlx5 --nic hns");
	devs[0] = rig_open("mlx5_0");
	devs[1] = rig_open("hns_0");
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		RIG_OK(pthread_create(&threads[i], NULL, work_alone, devs[i % 2]));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		RIG_OK(pthread_join(threads[i], NULL));
	await_objects("qps", 0);
	emu_expect_silence();
}
END_TEST

START_TEST(a_context_lasts_until_its_last_descriptor_is_closed)
{
	struct rig_dev *dev;
	int copy;

	emu_start("--nic mlx5");
	emu_share_uars();
	dev = rig_open(NULL);
	local_pair(dev);
	copy = dup(dev->context->cmd_fd);
	RIG_OK(ibv_close_device(dev->context));
	ck_assert_uint_eq(json_array_size(emu_json("show qps --json")), 2);
	ck_assert_int_eq(close(copy), 0);
	ck_assert_uint_eq(json_array_size(emu_json("show qps --json")), 0);
}
END_TEST

static void *wait_for_event(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	ck_assert_int_eq(ibv_get_cq_event(channel, &cq, &context), -1);
	return NULL;
}

START_TEST(the_daemons_death_is_a_fatal_event_and_errors)
{
	struct ibv_async_event event;
	struct ibv_port_attr port;
	struct ibv_send_wr wr;
	struct rig_pair pair;
	struct rig_dev *dev;
	struct ibv_wc wc;
	pthread_t waiter;

	emu_start("--nic %s", vendors[_i % 2]);
	dev = rig_open(NULL);
	pair = local_pair(dev);
	RIG_OK(pthread_create(&waiter, NULL, wait_for_event,
			      RIG_NEW(ibv_create_comp_channel(dev->context))));
	emu_kill(_i / 2 ? SIGTERM : SIGKILL);
	RIG_OK(pthread_join(waiter, NULL));
	rig_expect_event(dev, IBV_EVENT_DEVICE_FATAL);
	ck_assert_int_eq(ibv_get_async_event(dev->context, &event), -1);
	ck_assert_int_eq(ibv_query_port(dev->context, RIG_PORT, &port), EIO);
	ck_assert_ptr_null(ibv_alloc_pd(dev->context));
	wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, NULL, 0);
	ck_assert_int_eq(rig_try_post(pair.a, &wr), EIO);
	ck_assert_int_lt(ibv_poll_cq(pair.a->cq, 1, &wc), 0);
	ck_assert_int_eq(emu_count_lines(emu_stderr(), "the daemon is gone"), 1);
	RIG_OK(ibv_close_device(dev->context));
}
END_TEST

START_TEST(polling_alone_notices_the_daemons_death)
{
	struct rig_pair pair;
	struct ibv_wc wc;
	int count;

	emu_start("--nic mlx5");
	pair = local_pair(rig_open(NULL));
	rig_post_op(pair.a, IBV_WR_SEND, 8);
	emu_kill(SIGKILL);
	while (!(count = ibv_poll_cq(pair.a->cq, 1, &wc)))
		continue;
	ck_assert_int_lt(count, 0);
}
END_TEST

/* Keeps every kind of object busy, and makes and destroys more, until it is killed. */
static void churn(struct rig_end *end, int socket)
{
	for (;;) {
		struct rig_pair pair = local_pair(end->dev);
		struct ibv_comp_channel *channel =
			RIG_NEW(ibv_create_comp_channel(end->dev->context));

		rig_post_op(end, IBV_WR_RDMA_READ, 60000);
		rig_post_op(pair.a, IBV_WR_SEND, 60000);
		rig_post_op(end, IBV_WR_RDMA_WRITE, 60000);
		rig_wait(end->cq);
		rig_wait(end->cq);
		rig_end_destroy(pair.a);
		rig_end_destroy(pair.b);
		RIG_OK(ibv_destroy_comp_channel(channel));
	}
}

static long daemon_holds(const char *command)
{
	return strtol(emu_shell(NULL, "cd /proc/%d && %s", emu_pid(), command), NULL, 10);
}

static void kill_one(struct rig_dev *dev, const char *device, uint64_t *seed)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct peer peer;

	/* Stopping a process does not stop its NIC, so the wait is for the daemon alone. */
	config.attr.timeout = 14;
	peer = peer_start(dev, device, &config, churn);
	for (uint64_t rounds = random_next(seed) % 20; rounds; rounds--) {
		if (rounds == 3)
			kill(peer.pid, SIGSTOP);
		rig_post_op(peer.end, rounds % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 60000);
		rig_expect(peer.end->cq, IBV_WC_SUCCESS);
	}
	rig_post_op(peer.end, IBV_WR_RDMA_READ, 60000);
	kill(peer.pid, SIGKILL);
	ck_assert_int_eq(peer_reap(&peer), SIGKILL);
	if (random_next(seed) % 64 == 0) {
		enum ibv_wc_status status;

		while (!(status = rig_wait(peer.end->cq).status))
			rig_post_op(peer.end, IBV_WR_RDMA_READ, 60000);
		ck_assert_int_eq(status, IBV_WC_RETRY_EXC_ERR);
	}
	rig_end_destroy(peer.end);
}

START_TEST(clients_killed_in_traffic_leave_nothing_behind)
{
	static const char descriptors[] = "ls fd | wc -l", mappings[] = "grep -c memfd maps";
	long descriptors_before, mappings_before;
	struct rig_timer timer;
	struct rig_dev *dev;
	uint64_t seed = 1;

	emu_start("--nic mlx5 --nic hns");
	dev = rig_open("mlx5_0");
	/* This process gets its ring arena with its first queue, and keeps it. */
	RIG_OK(ibv_destroy_cq(rig_cq(dev, 1)));
	descriptors_before = daemon_holds(descriptors);
	mappings_before = daemon_holds(mappings);
	for (int i = 0; i < 500; i++)
		kill_one(dev, i % 2 ? "hns_0" : "mlx5_0", &seed);
	await_objects("qps", 0);
	await_objects("cqs", 0);
	await_objects("mrs", 0);
	timer = rig_timer(rig_patience);
	while (daemon_holds(descriptors) != descriptors_before ||
	       daemon_holds(mappings) != mappings_before)
		ck_assert(rig_tick(&timer));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lifetime");

	test_add(suite, a_client_that_exits_or_is_killed_loses_its_objects, 4);
	ADD_TEST(suite, a_surviving_child_does_not_keep_its_parents_objects);
	ADD_ROWS(suite, dma_does_not_follow_a_client_through_exec, vendors);
	ADD_ROWS(suite, a_fork_disturbs_neither_side, vendors);
	ADD_TEST(suite, threads_share_contexts_on_several_nics);
	ADD_TEST(suite, a_context_lasts_until_its_last_descriptor_is_closed);
	test_add(suite, the_daemons_death_is_a_fatal_event_and_errors, 4);
	ADD_TEST(suite, polling_alone_notices_the_daemons_death);
	tcase_set_timeout(ADD_TEST(suite, clients_killed_in_traffic_leave_nothing_behind), 240);
	return suite;
}
