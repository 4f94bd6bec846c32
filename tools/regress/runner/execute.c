/* Runs cases side by side. On an emulated NIC each has a strict daemon of its own. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "emu/notes.h"
#include "tools/regress/protocol.h"
#include "tools/regress/runner/regress.h"
#include "verbs/preload/protocol.h"

/* The suite notices a stall by itself. This many timeouts end a case that is past noticing. */
#define TIMEOUTS_PER_CASE 30
#define MAX_OUTPUT (4 * MiB)
#define WATCH_PERIOD (50 * MSEC)
/* After this finding a case waits for work that the NIC will never start. */
#define NEVER_RUNG "[doorbell-missing]" FINDING_MARK

struct case_slot {
	struct result *result;
	pid_t pid; /* 0 while the slot is free */
	int output;
	uint64_t start;
	off_t watched; /* the length of the output when it was last searched */
};

static _Noreturn void exec_case(const struct regress_options *options, const struct result *result)
{
	const struct target *target = result->target;
	const char *argv[24], **next = argv, *keys = result->nic_keys ?: "";

	/* A device by name is a running daemon's if the environment points at one. */
	if (target->model || getenv(SOCKET_ENV)) {
		*next++ = self_path();
		*next++ = "run";
		if (target->model) {
			*next++ = "--strict";
			*next++ = "--seed=1";
			*next++ = xasprintf("--nic=%s%s%s", target->label, *keys ? "," : "", keys);
		}
		if (target->model && options->lib_dir)
			*next++ = xasprintf("--lib-dir=%s", options->lib_dir);
		*next++ = "--";
	}
	/* Here, so that the daemon runs without it. */
	if (options->sanitizer) {
		*next++ = "/bin/sh";
		*next++ = "-c";
		*next++ = "LD_PRELOAD=$0:$LD_PRELOAD exec \"$@\"";
		*next++ = options->sanitizer;
	}
	*next++ = options->suite;
	*next++ = result->name ? "run" : "list";
	*next++ = target->model ? "" : target->label;
	*next++ = xasprintf("%u", options->timeout);
	*next++ = result->name;
	*next = NULL;
	execv(argv[0], (char **)argv);
	complain("cannot run %s: %s", argv[0], strerror(errno));
	_exit(EXIT_UNTESTABLE);
}

/* Forks. The child writes both of its streams to *output. */
static pid_t fork_captured(int *output)
{
	sigset_t none;
	pid_t pid;

	*output = memfd_create("output", MFD_CLOEXEC);
	/* Several processes write to it. */
	if (*output < 0 || fcntl(*output, F_SETFL, O_APPEND) || (pid = fork()) < 0) {
		complain("cannot start a case: %s", strerror(errno));
		exit(EXIT_UNTESTABLE);
	}
	if (pid)
		return pid;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	/* It may come when the case has ended, and only its daemon is left. */
	signal(SIGNAL_NEVER_RUNG, SIG_IGN);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(*output, STDOUT_FILENO);
	dup2(*output, STDERR_FILENO);
	return 0;
}

static char *read_output(int fd)
{
	size_t size = MIN((size_t)lseek(fd, 0, SEEK_END), MAX_OUTPUT);
	char *text = xzalloc(size + 1);

	if (pread(fd, text, size, 0) < 0)
		text[0] = '\0';
	return text;
}

char *output_of(const char *const *argv)
{
	int output;
	pid_t pid = fork_captured(&output);
	char *text;

	if (!pid) {
		execv(argv[0], (char **)argv);
		_exit(EXIT_NOT_FOUND);
	}
	waitpid(pid, NULL, 0);
	text = read_output(output);
	close(output);
	return text;
}

static void start(const struct regress_options *options, struct case_slot *slot,
		  struct result *result)
{
	*slot = (struct case_slot){ .result = result, .start = monotonic_now() };
	slot->pid = fork_captured(&slot->output);
	if (!slot->pid) {
		unsetenv(QUIET_ENV);
		exec_case(options, result);
	}
}

static void finish(struct case_slot *slot, int status)
{
	struct result *result = slot->result;
	int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;

	result->duration = monotonic_now() - slot->start;
	result->output = read_output(slot->output);
	close(slot->output);
	slot->pid = 0;
	/* No daemon, or a library that the loader refuses: no verdict on the provider's work. */
	if (!result->name && (code >= EXIT_NO_DAEMON || code == EXIT_USAGE)) {
		puts("Bail out! The suite cannot run.");
		complain("%s: the suite cannot run:\n%s", result->target->label, result->output);
		exit(EXIT_UNTESTABLE);
	}
	judge(result, status);
}

static void end_futile_wait(struct case_slot *slot)
{
	off_t length = lseek(slot->output, 0, SEEK_END);
	char *text;

	if (length == slot->watched)
		return;
	slot->watched = length;
	text = read_output(slot->output);
	if (strstr(text, NEVER_RUNG))
		kill(slot->pid, SIGNAL_NEVER_RUNG);
	free(text);
}

static void tend(const struct regress_options *options, struct case_slot *slot)
{
	int status;

	if (waitpid(slot->pid, &status, WNOHANG) == slot->pid)
		finish(slot, status);
	else if (monotonic_now() - slot->start > SEC * TIMEOUTS_PER_CASE * options->timeout)
		kill(slot->pid, SIGKILL);
	else
		end_futile_wait(slot);
}

void execute_all(const struct regress_options *options, struct result *results, size_t count,
		 bool (*done)(struct result *result, void *context), void *context)
{
	struct case_slot *slots = xzalloc(options->jobs * sizeof(*slots)),
			 *end = slots + options->jobs;
	size_t started = 0, reported = 0;
	sigset_t children;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	while (reported < count) {
		for (struct case_slot *slot = slots; slot < end && started < count; slot++)
			if (!slot->pid && results[started++].verdict == VERDICT_PENDING)
				start(options, slot, &results[started - 1]);
		sigtimedwait(&children, NULL, &(struct timespec){ .tv_nsec = WATCH_PERIOD });
		for (struct case_slot *slot = slots; slot < end; slot++)
			if (slot->pid)
				tend(options, slot);
		while (reported < count && results[reported].verdict != VERDICT_PENDING)
			if (!done(&results[reported++], context))
				count = reported;
	}
	for (struct case_slot *slot = slots; slot < end; slot++) {
		if (slot->pid) {
			kill(slot->pid, SIGTERM);
			waitpid(slot->pid, NULL, 0);
			close(slot->output);
		}
	}
	free(slots);
}
