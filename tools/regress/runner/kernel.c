/*
 * Runs cases in guests. Each job is a thread with a guest, which it keeps for as long as the cases
 * need the same NIC and leave the kernel sound.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "emu/notes.h"
#include "tools/cli/environment.h"
#include "tools/regress/kernel/protocol.h"
#include "tools/regress/runner/guest.h"
#include "tools/vm/console.h"

/* A case notices a stall by itself. This many timeouts end one that is stuck in the kernel. */
#define TIMEOUTS_PER_CASE 10
/* Fewer than this are done before another guest would be up. */
#define CASES_WORTH_A_GUEST 8
/* Long enough for the rest of a report to arrive, and for the daemon to stop folding its lines. */
#define SETTLING_TIME (2500 * MSEC)
#define TICK (200 * MSEC)
#define MAX_OUTPUT (4 * MiB)

struct run {
	const struct regress_options *options;
	char *const *variables;
	struct result *results;
	size_t count;
	atomic_bool abandoned;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t claimed;
	bool *finished;
	char *release;	    /* the kernel's, once a guest is up */
	char *boot_failure; /* the output of a guest that did not come up */
};

struct job {
	struct run *run;
	pthread_t thread;
	size_t next, end; /* of the cases that it has claimed */
	struct regress_guest guest;
	uint64_t findings;
	char *faulty_boot; /* the output of a boot with a kernel bug or a finding, or NULL */

	/* Of the boot or the case that is under way. */
	struct evbuffer *output;
	bool has_bug;	  /* the kernel has reported one */
	bool has_failure; /* a check has failed, or --strict has a finding */
};

static bool same_text(const char *a, const char *b)
{
	return !strcmp(a ?: "", b ?: "");
}

static bool same_guest(const struct result *a, const struct result *b)
{
	return a->target == b->target && same_text(a->nic_keys, b->nic_keys) &&
	       same_text(a->kernel_words, b->kernel_words);
}

/* Cases that need a special guest are claimed together, so that it is booted once. */
static struct result *claim(struct job *job)
{
	struct run *run = job->run;

	pthread_mutex_lock(&run->lock);
	if (job->next == job->end && run->claimed < run->count) {
		const struct result *first = &run->results[run->claimed];
		bool special =
			!same_text(first->nic_keys, "") || !same_text(first->kernel_words, "");

		job->next = run->claimed++;
		while (special && run->claimed < run->count &&
		       same_guest(first, &run->results[run->claimed]))
			run->claimed++;
		job->end = run->claimed;
	}
	pthread_mutex_unlock(&run->lock);
	return job->next == job->end || run->abandoned ? NULL : &run->results[job->next++];
}

static void record(struct job *job, const char *line)
{
	bool is_bug =
		starts_with(line, TAG_KERNEL) && console_starts_bug(line + strlen(TAG_KERNEL));
	bool is_failure = starts_with(line, TAG_FAILED) || strstr(line, FINDING_MARK);

	job->has_bug |= is_bug;
	job->has_failure |= is_failure;
	if (is_bug || is_failure || evbuffer_get_length(job->output) < MAX_OUTPUT)
		evbuffer_add_printf(job->output, "%s\n", line);
}

static bool is_clean(const struct job *job)
{
	return !job->has_bug && !job->has_failure;
}

static void record_failure(struct job *job, const char *text)
{
	char *line = xasprintf(TAG_FAILED "%s", text);

	record(job, line);
	free(line);
}

static char *take_output(struct job *job)
{
	size_t length = evbuffer_get_length(job->output);
	char *text = xzalloc(length + 1);

	evbuffer_remove(job->output, text, length);
	job->has_bug = job->has_failure = false;
	return text;
}

static void record_until(struct job *job, uint64_t deadline)
{
	while (monotonic_now() < deadline) {
		char *line = regress_guest_read(&job->guest, TICK);

		if (!line && regress_guest_has_ended(&job->guest))
			return;
		if (line)
			record(job, line);
		free(line);
	}
}

/* Returns the wait status of `rnicemu vm`. */
static int stop_guest(struct job *job, bool at_once)
{
	regress_guest_dismiss(&job->guest, at_once);
	record_until(job, NEVER);
	return regress_guest_reap(&job->guest);
}

static void await_findings(struct job *job)
{
	uint64_t findings = regress_guest_findings(&job->guest);

	if (findings > job->findings || job->has_bug)
		record_until(job, monotonic_now() + SETTLING_TIME);
	if (findings > job->findings && !job->has_failure)
		record_failure(job, "--strict had a finding, whose line was lost");
	job->findings = findings;
}

/* Keeps the first value, and takes over the text. */
static void announce(struct run *run, char **value, char *text)
{
	pthread_mutex_lock(&run->lock);
	if (*value)
		free(text);
	else
		*value = text;
	pthread_cond_signal(&run->changed);
	pthread_mutex_unlock(&run->lock);
}

/* `rnicemu vm` has the time limit. A download may take long, so the user hears of it. */
static bool await_ready(struct job *job)
{
	bool ready = false;

	while (!ready && !job->run->abandoned) {
		char *line = regress_guest_read(&job->guest, TICK);

		if (!line && regress_guest_has_ended(&job->guest))
			break;
		if (!line)
			continue;
		ready = starts_with(line, TAG_READY);
		if (ready)
			announce(job->run, &job->run->release,
				 xasprintf("%s", line + strlen(TAG_READY)));
		else if (starts_with(line, "rnicemu: fetching "))
			fprintf(stderr, "%s\n", line);
		else
			record(job, line);
		free(line);
	}
	return ready;
}

/* Leaves a running guest, or `faulty_boot`, or else the run abandoned. */
static void boot(struct job *job, const struct result *result)
{
	struct run *run = job->run;
	bool ready;

	job->findings = 0;
	regress_guest_start(&job->guest, run->options, result, run->variables);
	ready = await_ready(job);
	if (ready)
		await_findings(job);
	if (ready && is_clean(job)) {
		free(take_output(job));
		return;
	}
	stop_guest(job, true);
	if (!is_clean(job)) {
		record_failure(job, "the kernel did not boot cleanly");
		job->faulty_boot = take_output(job);
	} else if (!atomic_exchange(&run->abandoned, true)) {
		announce(run, &run->boot_failure, take_output(job));
	}
}

/* True once the case has ended. */
static bool take_line(struct job *job, const char *line, int *status)
{
	struct refusal why;

	if (starts_with(line, TAG_ENDED)) {
		*status = (int)strtol(line + strlen(TAG_ENDED), NULL, 10);
		return true;
	}
	record(job, line);
	if (starts_with(line, TAG_FAULT) &&
	    !regress_guest_fault(&job->guest, line + strlen(TAG_FAULT), &why))
		record_failure(job, why.text);
	return false;
}

/* False if it did not end. A consumer that has gone wrong may retry for ever, so it is not awaited.
 */
static bool await_case(struct job *job, const struct result *result, int *status)
{
	uint64_t deadline = monotonic_now() + SEC * TIMEOUTS_PER_CASE * job->run->options->timeout;

	while (monotonic_now() < deadline && !job->run->abandoned) {
		char *line = regress_guest_read(&job->guest, TICK);
		bool ended = line && take_line(job, line, status);

		if (!line && regress_guest_has_ended(&job->guest)) {
			record_failure(job, "the guest stopped");
			return false;
		}
		free(line);
		if (ended)
			return true;
		if (job->has_failure && result->needs_kernel)
			deadline = MIN(deadline, monotonic_now() + SETTLING_TIME);
	}
	if (!job->has_failure)
		record_failure(job, "hung");
	return false;
}

/* What a guest reports as it leaves counts against its last case. Returns the wait status. */
static int run_case(struct job *job, const struct result *result, const struct result *next)
{
	int status = 0;
	bool ended, sound;

	regress_guest_tell(&job->guest, result->name);
	ended = await_case(job, result, &status);
	if (ended)
		await_findings(job);
	sound = ended && !job->has_bug && !(result->needs_kernel && (status || job->has_failure));
	if (!sound) {
		stop_guest(job, true);
	} else if (!next || !same_guest(result, next)) {
		int end = stop_guest(job, false);
		bool only_findings = WIFEXITED(end) && WEXITSTATUS(end) == EXIT_FINDINGS;

		if (end && !only_findings && is_clean(job))
			record_failure(job, "the guest did not end cleanly");
	}
	return status;
}

static void finish(struct run *run, const struct result *result)
{
	pthread_mutex_lock(&run->lock);
	run->finished[result - run->results] = true;
	pthread_cond_signal(&run->changed);
	pthread_mutex_unlock(&run->lock);
}

static void *work(void *argument)
{
	struct job *job = argument;
	sigset_t broken_pipe;

	/* A guest may end while it is being told something. */
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
	job->output = evbuffer_new();
	for (struct result *result = claim(job), *next; result; result = next) {
		uint64_t start;
		int status = 0;

		/* A listing that failed has its verdict already. */
		if (result->verdict != VERDICT_PENDING) {
			next = claim(job);
			finish(job->run, result);
			continue;
		}
		if (!job->guest.pid && !job->faulty_boot)
			boot(job, result);
		if (job->run->abandoned)
			break;
		next = claim(job);
		start = monotonic_now();
		if (!job->faulty_boot)
			status = run_case(job, result, next);
		result->output =
			job->faulty_boot ? xasprintf("%s", job->faulty_boot) : take_output(job);
		result->duration = monotonic_now() - start;
		if (!next || !same_guest(result, next)) {
			free(job->faulty_boot);
			job->faulty_boot = NULL;
		}
		judge(result, status);
		finish(job->run, result);
	}
	if (job->guest.pid)
		stop_guest(job, true);
	evbuffer_free(job->output);
	return NULL;
}

/* False if no guest can be booted for it. */
static bool await_result(struct run *run, size_t index)
{
	bool finished;

	pthread_mutex_lock(&run->lock);
	while (!(finished = run->finished[index]) && !run->boot_failure)
		pthread_cond_wait(&run->changed, &run->lock);
	if (finished && !index && run->release)
		printf("# the kernel is %s\n", run->release);
	pthread_mutex_unlock(&run->lock);
	return finished;
}

/* The build under test is for the suite's program alone, and not for QEMU or the guest's tools. */
static char **suite_variables(const struct regress_options *options)
{
	static const char *const names[] = { "LD_LIBRARY_PATH", "RDMAV_DRIVERS" };
	static char *variables[ARRAY_SIZE(names) + 2];
	char *before[ARRAY_SIZE(names)];

	if (!options->lib_dir)
		return variables;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		before[i] = getenv(names[i]) ? xasprintf("%s", getenv(names[i])) : NULL;
	environment_add_rdma_core(options->lib_dir);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		variables[i] = xasprintf("%s=%s", names[i], getenv(names[i]) ?: "");
		if (before[i])
			setenv(names[i], before[i], true);
		else
			unsetenv(names[i]);
		free(before[i]);
	}
	if (options->sanitizer)
		variables[ARRAY_SIZE(names)] = xasprintf("LD_PRELOAD=%s", options->sanitizer);
	return variables;
}

void execute_in_guests(const struct regress_options *options, struct result *results, size_t count,
		       bool (*done)(struct result *result, void *context), void *context)
{
	struct run run = { .options = options,
			   .variables = suite_variables(options),
			   .results = results,
			   .count = count,
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .changed = PTHREAD_COND_INITIALIZER,
			   .finished = xzalloc(count * sizeof(bool)) };
	size_t job_count = MIN(options->jobs, howmany(count, CASES_WORTH_A_GUEST));
	struct job *jobs = xzalloc(job_count * sizeof(*jobs));

	for (size_t i = 0; i < job_count; i++) {
		jobs[i].run = &run;
		errno = pthread_create(&jobs[i].thread, NULL, work, &jobs[i]);
		if (errno) {
			complain("cannot start a job: %s", strerror(errno));
			exit(EXIT_UNTESTABLE);
		}
	}
	for (size_t i = 0; i < count && await_result(&run, i) && done(&results[i], context); i++)
		continue;
	run.abandoned = true;
	for (size_t i = 0; i < job_count; i++)
		pthread_join(jobs[i].thread, NULL);
	if (run.boot_failure) {
		puts("Bail out! The guest does not come up.");
		complain("--kernel %s: the guest does not come up:\n%s", options->kernel,
			 run.boot_failure);
		exit(EXIT_UNTESTABLE);
	}
	free(jobs);
	free(run.finished);
	free(run.release);
}
