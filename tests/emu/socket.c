/* The control socket: whom it admits, and what a client that breaks the protocol gets. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "config.h"
#include "tests/support/emu.h"
#include "verbs/preload/exchange.h"

#define NOBODY 65534

/* -1 if the daemon's socket refuses. */
static int dial(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", getenv(SOCKET_ENV));
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	return -1;
}

/* The result, or -EPIPE if the daemon hung up. */
static int64_t ask(int fd, uint32_t op, const char *text, struct answer *answer)
{
	*answer = (struct answer){ 0 };
	if (daemon_exchange(fd, &(struct request){ .op = op }, request_text(text), -1, answer))
		return -EPIPE;
	return answer->reply.result;
}

START_TEST(the_socket_is_closed_to_other_users)
{
	struct stat st;

	emu_start("--nic mlx5");
	ck_assert_int_eq(stat(RIG_NEW(getenv(SOCKET_ENV)), &st), 0);
	ck_assert_uint_eq(st.st_mode & ACCESSPERMS, 0600);
}
END_TEST

/*
 * An ordinary user cannot be somebody else, even in a user namespace, which maps one id alone. So
 * the daemon is told by geteuid() that it belongs to root.
 */
static _Noreturn void exec_daemon_of_root(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_geteuid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	unsetenv("LD_PRELOAD");
	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		   &(struct sock_fprog){ ARRAY_SIZE(code), code }))
		execlp("rnicemu", "rnicemu", "daemon", "--nic", "mlx5", "--log",
		       xasprintf("%s/log", emu_dir()), NULL);
	_exit(127);
}

START_TEST(another_user_who_reaches_the_socket_is_refused)
{
	uid_t self = geteuid(), stranger = self ? self : NOBODY;
	struct answer answer;
	pid_t daemon;
	int fd;

	setenv(SOCKET_ENV, xasprintf("%s/socket", emu_dir()), true);
	daemon = fork();
	if (!daemon)
		exec_daemon_of_root();
	if (seteuid(stranger))
		test_skip("root cannot become user %u here", stranger);
	setfsuid(self);
	for (struct rig_timer t = rig_timer(rig_patience); (fd = dial()) < 0;)
		ck_assert(rig_tick(&t));
	ck_assert_int_eq(seteuid(self), 0);
	ck_assert_int_eq(ask(fd, REQUEST_HELLO, PACKAGE_VERSION, &answer), -EACCES);
	ck_assert_int_eq(ask(fd, REQUEST_HELLO, PACKAGE_VERSION, &answer), -EPIPE);
	emu_expect_log("refused process %d of user %u", getpid(), stranger);
	kill(daemon, SIGTERM);
	waitpid(daemon, NULL, 0);
}
END_TEST

START_TEST(another_version_is_refused_with_both_numbers)
{
	struct answer answer;
	int fd;

	emu_start("--nic mlx5");
	fd = dial();
	ck_assert_int_eq(ask(fd, REQUEST_HELLO, "99.1", &answer), -EPROTO);
	ck_assert_int_eq(emu_count_lines(answer.text, "version 99.1*version " PACKAGE_VERSION), 1);
	ck_assert_int_eq(ask(fd, REQUEST_CONTROL, "{}", &answer), -EPROTO);
}
END_TEST

START_TEST(a_client_that_breaks_the_protocol_harms_only_itself)
{
	struct request request = { .op = REQUEST_SYSFS };
	struct answer answer;
	int fd;

	emu_start("--nic mlx5");
	fd = dial();
	ck_assert_int_eq(ask(fd, REQUEST_HELLO, PACKAGE_VERSION, &answer), 0);
	ck_assert_int_eq(ask(fd, REQUEST_IOCTL, "", &answer), -EPROTO);
	ck_assert_int_eq(ask(fd, REQUEST_ATTACH, "", &answer), -EINVAL);
	/* It asks and never reads, until it is dropped. */
	while (send(fd, &request, sizeof(request), MSG_NOSIGNAL) > 0)
		continue;
	fd = dial();
	ck_assert_int_eq(send(fd, "x", 1, 0), 1);
	ck_assert_int_eq(recv(fd, &answer, sizeof(answer), 0), 0);
	rig_open(NULL);
}
END_TEST

START_TEST(repeated_lines_are_folded)
{
	struct ibv_port_attr port;
	struct rig_dev *dev;

	emu_start("--nic mlx5");
	dev = rig_open(NULL);
	for (int i = 0; i < 150; i++)
		ck_assert_int_eq(ibv_query_port(dev->context, 2, &port), EINVAL);
	ck_assert_int_eq(ibv_query_port(dev->context, 3, &port), EINVAL);
	ck_assert_int_eq(emu_count_lines(emu_stderr(), "there is no port 2"), 3);
	emu_expect_line("there is no port 2*(100 like this so far) \\[no-such-port]");
	emu_expect_line("there is no port 3");
}
END_TEST

START_TEST(lines_are_folded_by_name_whatever_their_words)
{
	struct ibv_port_attr port;
	struct rig_dev *devs[2];

	emu_start("--nic mlx5,name=one --nic hns,name=other");
	devs[0] = rig_open("one");
	devs[1] = rig_open("other");
	for (int i = 0; i < 10; i++)
		ck_assert_int_eq(ibv_query_port(devs[i % 2]->context, 2, &port), EINVAL);
	ck_assert_int_eq(emu_count_lines(emu_stderr(), "\\[no-such-port]"), 3);
	emu_expect_line("other*(10 like this so far) \\[no-such-port]");
	emu_expect_log("\\[no-such-port] \\[pid %d]", getpid());
}
END_TEST

START_TEST(a_quiet_daemon_keeps_its_lines_in_the_log)
{
	struct ibv_port_attr port;

	emu_start("--nic mlx5 --quiet");
	ck_assert_int_eq(ibv_query_port(rig_open(NULL)->context, 2, &port), EINVAL);
	emu_expect_log("there is no port 2*pid %d", getpid());
	emu_expect_silence();
}
END_TEST

/* A name of ours that leaked could displace one of the application's. */
START_TEST(the_preload_exports_only_what_it_wraps_and_needs_only_libc)
{
	static const char preload[] = "$(grep -om1 '/.*librnicemu-preload.so' /proc/self/maps)";

	emu_start("--nic mlx5");
	ck_assert_str_eq(
		emu_shell(
			NULL,
			"names() { nm -D --defined-only \"$@\" | sed -n 's/@.*//; s/^[0-9a-f]* . //p'; }; "
			"names $(ldd /proc/%d/exe | grep -o '/.*lib[cm]\\.so.6\\|/.*libibverbs.so.1') >'%s/known'; "
			"names \"%s\" | grep -vxFf '%s/known' | grep -v '^mlx5dv_\\|^hnsdv_' || true",
			getpid(), emu_dir(), preload, emu_dir()),
		"");
	ck_assert_str_eq(emu_shell(NULL,
				   "objdump -p \"%s\" | awk '/NEEDED/ && !/ld-/ { print $2 }'",
				   preload),
			 "libc.so.6\n");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("socket");

	ADD_TEST(suite, the_socket_is_closed_to_other_users);
	ADD_TEST(suite, another_user_who_reaches_the_socket_is_refused);
	ADD_TEST(suite, another_version_is_refused_with_both_numbers);
	ADD_TEST(suite, a_client_that_breaks_the_protocol_harms_only_itself);
	ADD_TEST(suite, repeated_lines_are_folded);
	ADD_TEST(suite, lines_are_folded_by_name_whatever_their_words);
	ADD_TEST(suite, a_quiet_daemon_keeps_its_lines_in_the_log);
	ADD_TEST(suite, the_preload_exports_only_what_it_wraps_and_needs_only_libc);
	return suite;
}
