/* A daemon that runs out of descriptors or of memory refuses, says why, and goes on. */
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/un.h>

#include "tests/support/emu.h"
#include "tools/lib/rnicemu/fault.h"
#include "verbs/preload/protocol.h"

#define DESCRIPTOR_LIMIT 90
#define DESCRIPTOR_LINE "Too many open files*ulimit*\\[daemon-descriptors]"
#define MEMORY_LINE "daemon*memory*\\[daemon-memory]"

static struct rig_dev *dev;
static struct rig_pair bystander;

static void start(const char *model)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic %s", model);
	dev = rig_open(NULL);
	bystander = rig_pair(dev, dev, &config);
}

static void set_daemon_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	ck_assert_int_eq(prlimit(emu_pid(), resource, NULL, &limit), 0);
	limit.rlim_cur = MIN(value, limit.rlim_max);
	ck_assert_int_eq(prlimit(emu_pid(), resource, &limit, NULL), 0);
}

static void expect_traffic(void)
{
	rig_fill(bystander.a->buf.data, 5000, 1);
	rig_post_op(bystander.a, IBV_WR_RDMA_WRITE, 5000);
	rig_expect(bystander.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(bystander.b->buf.data, 5000, 1);
}

/* Each makes one more of its kind, and is false if that is refused. */

static bool make_context(void)
{
	return ibv_open_device(dev->context->device);
}

static bool make_channel(void)
{
	return ibv_create_comp_channel(dev->context);
}

static bool make_cm_channel(void)
{
	return open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC) >= 0;
}

static bool make_group(void)
{
	static union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 77, 1, 0 } };
	static struct rig_end *end;
	struct rig_config config = rig_defaults(IBV_QPT_UD);

	if (!end)
		end = rig_end(dev, &config);
	group.raw[15]++;
	return !ibv_attach_mcast(end->qp, &group, 0);
}

/* It stays until the test ends. */
static bool make_process(void)
{
	int result[2], hold[2];
	bool made;

	ck_assert(!pipe(result) && !pipe(hold));
	if (!fork()) {
		close(hold[1]);
		made = make_context();
		_exit(write(result[1], &made, 1) != 1 || read(hold[0], &made, 1));
	}
	ck_assert_int_eq(read(result[0], &made, 1), 1);
	return made;
}

static bool (*const descriptor_users[])(void) = { make_context, make_channel, make_cm_channel,
						  make_group, make_process };

static void make_until_refused(bool (*make)(void), int most)
{
	for (int made = 0; make(); made++)
		ck_assert_msg(made < most, "%d were made, and none refused", made);
}

START_TEST(the_descriptor_limit_is_named_and_the_daemon_goes_on)
{
	start("mlx5");
	set_daemon_limit(RLIMIT_NOFILE, DESCRIPTOR_LIMIT);
	make_until_refused(descriptor_users[_i], DESCRIPTOR_LIMIT);
	emu_expect_line(DESCRIPTOR_LINE);
	/* These need descriptors only for a moment. */
	rig_buf(dev, MiB, RIG_ACCESS);
	ck_assert_uint_ge(json_array_size(emu_json("show qps --json")), 2);
	expect_traffic();
	set_daemon_limit(RLIMIT_NOFILE, RLIM_INFINITY);
	ck_assert(descriptor_users[_i]());
}
END_TEST

static const char *const vendors[] = { "mlx5", "hns" };

/* A new process takes several descriptors in turn, and any of them may be the one too many. */
START_TEST(each_step_of_a_new_process_names_the_descriptor_limit)
{
	start(vendors[_i]);
	set_daemon_limit(RLIMIT_NOFILE, DESCRIPTOR_LIMIT);
	make_until_refused(make_channel, DESCRIPTOR_LIMIT);
	for (int spare = 0, status = 1; status; spare++) {
		char *said;

		ck_assert_int_lt(spare, 20);
		set_daemon_limit(RLIMIT_NOFILE, DESCRIPTOR_LIMIT + spare);
		said = emu_shell(&status, "ibv_devinfo 2>&1");
		ck_assert_msg(!emu_count_lines(said, "not modelled"), "%s", said);
		ck_assert_msg(!status || emu_count_lines(said, DESCRIPTOR_LINE), "%d spare: %s",
			      spare, said);
	}
}
END_TEST

START_TEST(a_connection_past_the_descriptor_limit_is_told_why)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int status;

	start("mlx5");
	set_daemon_limit(RLIMIT_NOFILE, DESCRIPTOR_LIMIT);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", getenv(SOCKET_ENV));
	for (int i = 0; i < DESCRIPTOR_LIMIT && !emu_count_lines(emu_log(), DESCRIPTOR_LINE); i++) {
		int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

		ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
		/* By the time of this answer the daemon has seen the connection. */
		rig_state(bystander.a);
	}
	emu_expect_log(DESCRIPTOR_LINE);
	ck_assert_int_eq(emu_count_lines(emu_shell(&status, "LD_PRELOAD= rnicemu show nics 2>&1"),
					 DESCRIPTOR_LINE),
			 1);
	ck_assert_int_eq(status, 1);
	ck_assert_int_gt(emu_count_lines(emu_shell(&status, "ibv_devinfo 2>&1"), DESCRIPTOR_LINE),
			 0);
	expect_traffic();
}
END_TEST

static bool make_pd(void)
{
	return ibv_alloc_pd(dev->context);
}

static bool make_xrcd(void)
{
	return ibv_open_xrcd(dev->context,
			     &(struct ibv_xrcd_init_attr){ .comp_mask = IBV_XRCD_INIT_ATTR_FD |
									IBV_XRCD_INIT_ATTR_OFLAGS,
							   .fd = -1,
							   .oflags = O_CREAT });
}

static bool make_mw(void)
{
	return ibv_alloc_mw(dev->pd, IBV_MW_TYPE_1);
}

static bool make_ah(void)
{
	return rig_try_ah(dev, dev);
}

/* Each has an unread event too. */
static bool make_cm_id(void)
{
	struct sockaddr_in host = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	static struct rdma_event_channel *channel;
	struct rdma_cm_id *id;

	if (!channel)
		channel = RIG_NEW(rdma_create_event_channel());
	return !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) &&
	       !rdma_resolve_addr(id, NULL, (struct sockaddr *)&host, 1000);
}

static const struct {
	const char *model;
	bool (*make)(void);
	int resource;
} memory_users[] = {
	{ "mlx5", make_context, RLIMIT_AS },   { "mlx5", make_context, RLIMIT_DATA },
	{ "hns", make_context, RLIMIT_DATA },  { "mlx5", make_channel, RLIMIT_DATA },
	{ "mlx5", make_process, RLIMIT_DATA }, { "mlx5", make_pd, RLIMIT_DATA },
	{ "mlx5", make_xrcd, RLIMIT_DATA },    { "mlx5", make_mw, RLIMIT_DATA },
	{ "mlx5", make_ah, RLIMIT_DATA },      { "mlx5", make_cm_id, RLIMIT_DATA },
};

/* Leaves the daemon only what is free in its heap. */
static void freeze_daemon_memory(int resource)
{
	char *used = emu_shell(NULL, "awk '/^%s/ { print $2 }' /proc/%d/status",
			       resource == RLIMIT_AS ? "VmSize" : "VmData", emu_pid());

	set_daemon_limit(resource, strtoull(used, NULL, 10) * KiB);
}

static void skip_under_sanitizer(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	test_skip("a sanitizer's allocator takes no notice of resource limits");
#endif
}

START_TEST(a_lack_of_memory_is_named_and_the_daemon_goes_on)
{
	struct rlimit files;

	skip_under_sanitizer();
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	start(memory_users[_i].model);
	ck_assert(memory_users[_i].make());
	expect_traffic();
	freeze_daemon_memory(memory_users[_i].resource);
	make_until_refused(memory_users[_i].make, 100000);
	emu_expect_line(MEMORY_LINE);
	set_daemon_limit(memory_users[_i].resource, RLIM_INFINITY);
	expect_traffic();
	ck_assert(memory_users[_i].make());
}
END_TEST

START_TEST(every_command_survives_a_daemon_with_no_memory_at_all)
{
	static const char *const commands[] = { "show qps",	   "show mrs",
						"show counters",   "show log",
						"fault rnr,qp=5",  "translate 1 1",
						"trace --nic none" };
	int status;

	skip_under_sanitizer();
	start("mlx5");
	ck_assert(make_cm_id());
	expect_traffic();
	freeze_daemon_memory(RLIMIT_DATA);
	make_until_refused(make_pd, 100000);
	make_until_refused(make_ah, 100000);
	for (size_t i = 0; i < ARRAY_SIZE(memory_users); i++)
		make_until_refused(memory_users[i].make, 1000);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		char *said = emu_shell(&status, "LD_PRELOAD= rnicemu %s 2>&1", commands[i]);

		ck_assert_msg(!status || emu_count_lines(said, "no memory left"), "%s: %s",
			      commands[i], said);
	}
	for (int rules = 0; !rnicemu_fault(dev->context, "drop,qp=5");)
		ck_assert_int_lt(++rules, 64);
	set_daemon_limit(RLIMIT_DATA, RLIM_INFINITY);
	expect_traffic();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("shortage");

	ADD_ROWS(suite, the_descriptor_limit_is_named_and_the_daemon_goes_on, descriptor_users);
	ADD_ROWS(suite, each_step_of_a_new_process_names_the_descriptor_limit, vendors);
	ADD_TEST(suite, a_connection_past_the_descriptor_limit_is_told_why);
	ADD_ROWS(suite, a_lack_of_memory_is_named_and_the_daemon_goes_on, memory_users);
	ADD_TEST(suite, every_command_survives_a_daemon_with_no_memory_at_all);
	return suite;
}
