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
#define MAX_OUTPUT (64 * KiB)

struct case_slot {
	struct result *result;
	pid_t pid; /* 0 while the slot is free */
	int output;
	uint64_t start;
};

char *next_tagged(const char **text, const char *tag)
{
	while (**text) {
		const char *line = *text, *end = strchrnul(line, '\n');

		*text = *end ? end + 1 : end;
		if (starts_with(line, tag))
			return xasprintf("%.*s", (int)(end - line - strlen(tag)),
					 line + strlen(tag));
	}
	return NULL;
}

void result_free(struct result *result)
{
	free(result->name);
	free(result->nic_keys);
	free(result->reason);
	free(result->output);
}

static _Noreturn void exec_case(const struct regress_options *options, const struct result *result)
{
	const struct target *target = result->target;
	const char *argv[20], **next = argv, *keys = result->nic_keys ?: "";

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

static void start(const struct regress_options *options, struct case_slot *slot,
		  struct result *result)
{
	*slot = (struct case_slot){ .result = result,
				    .output = memfd_create("output", MFD_CLOEXEC),
				    .start = monotonic_now() };
	/* Several processes write to it. */
	if (slot->output < 0 || fcntl(slot->output, F_SETFL, O_APPEND) ||
	    (slot->pid = fork()) < 0) {
		complain("cannot start a case: %s", strerror(errno));
		exit(EXIT_UNTESTABLE);
	}
	if (!slot->pid) {
		sigset_t none;

		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(slot->output, STDOUT_FILENO);
		dup2(slot->output, STDERR_FILENO);
		unsetenv(QUIET_ENV);
		exec_case(options, result);
	}
}

static char *read_output(int fd, bool whole)
{
	size_t size = MIN((size_t)lseek(fd, 0, SEEK_END), whole ? SIZE_MAX : MAX_OUTPUT);
	char *text = xzalloc(size + 1);

	if (pread(fd, text, size, 0) < 0)
		text[0] = '\0';
	return text;
}

static char *first_tagged(const char *text, const char *tag)
{
	return next_tagged(&text, tag);
}

/* Lines before it are of less interest. */
static const char *from_first_finding(const char *output)
{
	const char *mark = strstr(output, FINDING_MARK);
	const char *before = mark ? memrchr(output, '\n', mark - output) : NULL;

	return before ? before + 1 : output;
}

static char *explain_failure(const struct result *result, int status)
{
	char *reason = first_tagged(result->output, TAG_FAILED);

	if (reason && strstr(result->details, FINDING_MARK)) {
		char *finding = first_tagged(result->details, "rnicemu: ");
		char *both = xasprintf("%s, after: %s", reason, finding);

		free(finding);
		free(reason);
		return both;
	}
	if (reason)
		return reason;
	if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGALRM || WTERMSIG(status) == SIGKILL))
		return xasprintf("hung");
	if (WIFSIGNALED(status))
		return xasprintf("crashed: %s", strsignal(WTERMSIG(status)));
	return first_tagged(result->details, "rnicemu: ") ?:
		       xasprintf("exited with %d", WEXITSTATUS(status));
}

static void judge(struct case_slot *slot, int status)
{
	struct result *result = slot->result;
	int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;

	result->duration = monotonic_now() - slot->start;
	result->output = read_output(slot->output, !result->name);
	result->details = from_first_finding(result->output);
	close(slot->output);
	slot->pid = 0;
	/* No daemon, or a library that the loader refuses: no verdict on the provider's work. */
	if (!result->name && (code >= EXIT_NO_DAEMON || code == EXIT_USAGE)) {
		puts("Bail out! The suite cannot run.");
		complain("%s: the suite cannot run:\n%s", result->target->label, result->output);
		exit(EXIT_UNTESTABLE);
	}
	if (code) {
		result->verdict = VERDICT_FAILED;
		result->reason = explain_failure(result, status);
	} else {
		result->reason = first_tagged(result->output, TAG_SKIPPED);
		result->verdict = result->reason ? VERDICT_SKIPPED : VERDICT_PASSED;
	}
}

static void tend(const struct regress_options *options, struct case_slot *slot)
{
	int status;

	if (waitpid(slot->pid, &status, WNOHANG) == slot->pid)
		judge(slot, status);
	else if (monotonic_now() - slot->start > SEC * TIMEOUTS_PER_CASE * options->timeout)
		kill(slot->pid, SIGKILL);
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
			if (!slot->pid)
				start(options, slot, &results[started++]);
		sigtimedwait(&children, NULL, &(struct timespec){ .tv_sec = 1 });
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
