/* Whatever a program does to its descriptors, environment and objects, the preload stays unseen. */
#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/topology.h"

/* Above the test's own descriptors, and below the preload's. */
#define FIRST_FOREIGN_FD 64
#define FD_LIMIT 1024
/* Enough empty polls for the preload to look whether the daemon is there. */
#define POLLS_PAST_LIFE_CHECK 5000

static const char *const chips[] = { "mlx5", "hip08", "hip09" };

static struct rig_pair start_on(const char *chip)
{
	return topology_pair(&(struct topology){ .from = chip }, IBV_QPT_RC);
}

static void expect_write(struct rig_pair pair)
{
	static uint64_t seed;

	rig_fill(pair.a->buf.data, 64, ++seed);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 64);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_check_fill(pair.b->buf.data, 64, seed);
}

static void await_qp_count(size_t count)
{
	for (struct rig_timer t = rig_timer(rig_patience);
	     json_array_size(emu_json("show qps --json")) != count;)
		ck_assert_msg(rig_tick(&t), "the daemon does not have %zu QPs", count);
}

static void close_one_by_one(void)
{
	for (int fd = FIRST_FOREIGN_FD; fd < FD_LIMIT; fd++)
		close(fd);
}

static void close_all_at_once(void)
{
	closefrom(FIRST_FOREIGN_FD);
}

static void close_by_system_call(void)
{
	for (int fd = FIRST_FOREIGN_FD; fd < FD_LIMIT; fd++)
		syscall(SYS_close, fd);
}

/* Nothing may ever arrive at this socket, whose peer takes over the numbers. */
static int bystander = -1;

static void reuse_the_numbers(void)
{
	int ends[2];

	RIG_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	bystander = ends[0];
	for (int fd = FIRST_FOREIGN_FD; fd < FD_LIMIT; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			ck_assert_int_eq(dup2(ends[1], fd), fd);
}

static void (*const closers[])(void) = { close_one_by_one, close_all_at_once, close_by_system_call,
					 reuse_the_numbers };

START_TEST(qps_outlive_descriptors_that_the_program_never_opened)
{
	struct rig_pair pair = start_on("mlx5");
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	for (size_t qps = 2; qps <= 4; qps += 2) {
		closers[_i]();
		/* The daemon has seen the hang-up by the time that it answers. */
		ck_assert_uint_eq(json_array_size(emu_json("show qps --json")), qps);
		expect_write(pair);
		ck_assert_int_eq(rig_state(pair.a), IBV_QPS_RTS);
		expect_write(rig_pair(pair.a->dev, pair.a->dev, &config));
	}
	rig_end_destroy(pair.a);
	ck_assert(bystander < 0 || !rig_readable(bystander, 0));
	emu_expect_silence();
}
END_TEST

/* No hook of the preload sees either of the two steps. */
START_TEST(an_exec_after_closing_frees_the_objects)
{
	int ready[2];
	pid_t child;
	char byte;

	emu_start("--nic mlx5");
	RIG_OK(pipe2(ready, O_CLOEXEC));
	child = fork();
	if (!child) {
		struct rig_config config = rig_defaults(IBV_QPT_RC);
		struct rig_dev *dev = rig_open(NULL);

		rig_end(dev, &config);
		/* With the file still open, only the end of the address space can free the QP. */
		fcntl(dev->context->cmd_fd, F_SETFD, 0);
		closefrom(FIRST_FOREIGN_FD);
		await_qp_count(1);
		syscall(SYS_execve, "/bin/sleep", (const char *[]){ "sleep", "60", NULL }, environ);
		_exit(EXIT_FAILURE);
	}
	close(ready[1]);
	ck_assert_int_eq(read(ready[0], &byte, 1), 0);
	await_qp_count(0);
	ck_assert_int_eq(waitpid(child, NULL, WNOHANG), 0);
	kill(child, SIGKILL);
}
END_TEST

/* Linux keeps the file open for as long as the provider has its UAR mapped. */
START_TEST(a_context_outlives_its_descriptor_until_its_uar_is_unmapped)
{
	emu_share_uars();
	struct rig_pair pair = start_on(chips[_i]);
	struct ibv_context *context = pair.a->dev->context;
	struct ibv_wc wc;
	int ends[2];

	/* A pipe with no writer, under the same number, must not pass for a daemon that is gone. */
	RIG_OK(pipe(ends));
	close(ends[1]);
	RIG_OK(close(context->cmd_fd));
	ck_assert_int_eq(dup2(ends[0], context->cmd_fd), context->cmd_fd);
	for (int i = 0; i < POLLS_PAST_LIFE_CHECK; i++)
		ck_assert_int_eq(ibv_poll_cq(pair.a->cq, 1, &wc), 0);
	expect_write(pair);
	RIG_OK(ibv_close_device(context));
	/* The peer has a context of its own. */
	await_qp_count(1);
}
END_TEST

static const uint32_t bad_handles[] = { 1, 77, UINT32_MAX / 2, UINT32_MAX };

/* Only the kernel reads a handle, so on a card the data path does not care. */
START_TEST(a_corrupted_handle_fails_commands_and_nothing_else)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic %s", chips[_i]);
	struct rig_dev *dev = rig_open(NULL);
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	struct ibv_cq_ex *cq = RIG_NEW(ibv_create_cq_ex(
		dev->context, &(struct ibv_cq_init_attr_ex){ .cqe = 16, .channel = channel }));
	struct rig_end *a, *b;

	config.init.send_ops_flags = rig_send_ops(IBV_QPT_RC);
	a = rig_end(dev, &config);
	config.init.send_cq = ibv_cq_ex_to_cq(cq);
	config.own_srq = dev->attr.max_srq;
	b = rig_end(dev, &config);
	rig_connect(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(bad_handles); i++) {
		a->qp->handle = b->qp->handle = cq->handle = bad_handles[i];
		if (b->srq)
			b->srq->handle = bad_handles[i];
		RIG_OK(ibv_req_notify_cq(b->cq, 0));
		rig_post_recv(b, i, 0, 8);
		rig_post_op(a, IBV_WR_SEND, 8);
		ck_assert_ptr_eq(rig_wait_cq_event(channel), b->cq);
		RIG_OK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
		ck_assert_uint_eq(cq->wr_id, i);
		ibv_end_poll(cq);
		expect_done(a, IBV_WC_SEND);
	}
	ck_assert_int_ne(rig_try_move(a, IBV_QPS_ERR), 0);
	ck_assert_int_ne(ibv_destroy_qp(a->qp), 0);
	expect_write((struct rig_pair){ a, b });
}
END_TEST

START_TEST(a_closed_standard_descriptor_stays_closed)
{
	struct rlimit few = { 48, 48 };

	emu_start("--nic mlx5");
	RIG_OK(setrlimit(RLIMIT_NOFILE, &few));
	close(STDIN_FILENO);
	rig_find(NULL);
	ck_assert_int_eq(fcntl(STDIN_FILENO, F_GETFD), -1);
}
END_TEST

START_TEST(a_line_that_nobody_reads_raises_no_sigpipe)
{
	struct ibv_port_attr port;
	int ends[2];

	emu_start("--nic mlx5");
	signal(SIGPIPE, SIG_DFL);
	RIG_OK(pipe(ends));
	close(ends[0]);
	dup2(ends[1], STDERR_FILENO);
	ck_assert_int_eq(ibv_query_port(rig_open(NULL)->context, 2, &port), EINVAL);
	emu_expect_log("there is no port 2");
}
END_TEST

START_TEST(a_cleared_environment_changes_nothing)
{
	char *folder = dirname(RIG_NEW(realpath("/proc/self/exe", NULL)));

	emu_start("--nic mlx5");
	ck_assert_str_eq(emu_shell(NULL, "RNICEMU_QUIET=1 '%s/clear_environment' 2>&1", folder),
			 "");
	emu_shell(NULL, "'%s/clear_environment'", folder);
	emu_expect_line("there is no port 2");
}
END_TEST

START_TEST(a_pending_dlerror_survives_the_first_call_of_a_hook)
{
	struct statx st;

	emu_start("--nic mlx5");
	/* The first listing makes libibverbs itself call dlopen(). */
	struct ibv_device *device = rig_find(NULL);

	ck_assert_ptr_null(dlopen("no-such-library.so", RTLD_NOW));
	RIG_OK(eaccess("/", R_OK));
	RIG_OK(statx(AT_FDCWD, "/sys/class/infiniband", 0, 0, &st));
	rig_cq(rig_adopt(RIG_NEW(ibv_open_device(device))), 1);
	ck_assert_ptr_nonnull(strstr(dlerror() ?: "", "no-such-library.so"));
}
END_TEST

START_TEST(the_data_path_keeps_errno)
{
	struct rig_pair pair = start_on(chips[_i]);
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 8);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1), *bad;
	struct ibv_wc wc;
	int err, seen;

	errno = EDOM;
	for (int i = 0; i < POLLS_PAST_LIFE_CHECK; i++)
		ibv_poll_cq(pair.a->cq, 1, &wc);
	err = ibv_req_notify_cq(pair.a->cq, 0) ?: ibv_post_send(pair.a->qp, &wr, &bad);
	seen = errno;
	ck_assert_int_eq(err, 0);
	ck_assert_int_eq(seen, EDOM);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("host_program");

	ADD_ROWS(suite, qps_outlive_descriptors_that_the_program_never_opened, closers);
	ADD_TEST(suite, an_exec_after_closing_frees_the_objects);
	ADD_ROWS(suite, a_context_outlives_its_descriptor_until_its_uar_is_unmapped, chips);
	ADD_ROWS(suite, a_corrupted_handle_fails_commands_and_nothing_else, chips);
	ADD_TEST(suite, a_closed_standard_descriptor_stays_closed);
	ADD_TEST(suite, a_line_that_nobody_reads_raises_no_sigpipe);
	ADD_TEST(suite, a_cleared_environment_changes_nothing);
	ADD_TEST(suite, a_pending_dlerror_survives_the_first_call_of_a_hook);
	ADD_ROWS(suite, the_data_path_keeps_errno, chips);
	return suite;
}
