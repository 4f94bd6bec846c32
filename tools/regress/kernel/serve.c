/* Runs the cases that the host names, one at a time, and passes on the kernel's log meanwhile. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "tools/regress/kernel/protocol.h"
#include "tools/regress/kernel/system.h"

/* The host sends a line only when one is awaited, so no process's buffer holds another's line. */
static bool read_request(char *line, size_t size)
{
	if (!fgets(line, (int)size, stdin))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

static unsigned long ask_host(const char *request)
{
	char answer[32];

	printf(TAG_FAULT "%s\n", request);
	if (!read_request(answer, sizeof(answer)))
		rig_fail("the host did not take '%s'", request);
	return strtoul(answer, NULL, 10);
}

void set_fault(const char *rule)
{
	ask_host(rule);
}

void clear_faults(void)
{
	if (!ask_host(CLEAR_FAULTS))
		rig_fail("the I/O ended before its fault came");
}

/* A record is "PRIORITY,...;TEXT\n", and perhaps further lines about a device. */
static void pass_log(int log, int least_urgent)
{
	char record[8192];
	ssize_t got;

	/* EPIPE says that the kernel has overwritten some records. */
	while ((got = read(log, record, sizeof(record) - 1)) > 0 || errno == EPIPE) {
		const char *text;

		record[MAX(got, 0)] = '\0';
		text = strchr(record, ';');
		if (text && LOG_PRI(strtol(record, NULL, 10)) <= least_urgent)
			printf(TAG_KERNEL "%.*s\n", (int)strcspn(text + 1, "\n"), text + 1);
	}
}

static _Noreturn void become_case(char **arguments, const char *name)
{
	const char *suite = arguments[0], *seconds = arguments[1];

	if (run_case(name))
		_exit(EXIT_SUCCESS);
	for (char **variable = arguments + 2; *variable; variable++)
		putenv(*variable);
	execl(suite, suite, "run", DEVICE, seconds, name, NULL);
	rig_fail("cannot run %s: %s", suite, strerror(errno));
}

static int await_case(pid_t pid, int log)
{
	struct pollfd fds[] = { { CHECKED(syscall(SYS_pidfd_open, pid, 0)), POLLIN, 0 },
				{ log, POLLIN, 0 } };
	int status;

	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		pass_log(log, LOG_INFO);
	}
	close(fds[0].fd);
	waitpid(pid, &status, 0);
	return status;
}

void serve(char **arguments)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct utsname kernel;
	char name[256];

	if (log < 0)
		rig_fail("cannot read the kernel's log, /dev/kmsg: %s", strerror(errno));
	dup2(STDOUT_FILENO, STDERR_FILENO);
	pass_log(log, LOG_WARNING);
	uname(&kernel);
	printf(TAG_READY "%s\n", kernel.release);
	while (read_request(name, sizeof(name))) {
		pid_t pid = fork();

		if (pid < 0)
			rig_fail("cannot start a case: %s", strerror(errno));
		if (!pid)
			become_case(arguments, name);
		printf(TAG_ENDED "%d\n", await_case(pid, log));
	}
	pass_log(log, LOG_INFO);
}
