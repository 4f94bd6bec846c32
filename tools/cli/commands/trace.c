/* rnicemu trace: follows requests through the NICs, as lines of text or as a timeline. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/cli/cli.h"
#include "tools/cli/client.h"
#include "tools/cli/table.h"
#include "tools/cli/timeline.h"

static const char *const point_names[] = {
	[TRACE_DOORBELL] = "doorbell",
	[TRACE_WQE] = "wqe",
	[TRACE_TRANSLATE] = "translate",
	[TRACE_TX] = "tx",
	[TRACE_RX] = "rx",
	[TRACE_CQE] = "cqe",
	[TRACE_STATE] = "state",
	[TRACE_POST] = "post",
	[TRACE_CM] = "cm",
};

struct trace {
	json_t *nics;
	uint64_t start;
	uint64_t left; /* events to take */
	FILE *out;
	struct timeline *timeline; /* NULL for text */
};

static int stream;
static volatile sig_atomic_t finishing;

/* The daemon then sends what it still has, and ends the stream. */
static void finish_stream(int signal)
{
	int saved = errno;

	finishing = true;
	shutdown(stream, SHUT_WR);
	errno = saved;
}

static void take_record(struct trace *trace, const struct trace_record *record, const char *text)
{
	const char *nic = json_string_value(
		json_object_get(json_array_get(trace->nics, record->nic), "name"));
	uint64_t time = record->time - MIN(trace->start, record->time);

	if (record->lost) {
		fflush(trace->out);
		complain("the trace fell behind and lost %" PRIu64 " events", record->lost);
		if (trace->timeline)
			timeline_add_gap(trace->timeline, time, record->lost);
		return;
	}
	trace->left--;
	if (trace->timeline) {
		timeline_add(trace->timeline, record, time, point_names[record->point], nic, text);
		return;
	}
	fprintf(trace->out, "%3" PRIu64 ".%06" PRIu64 " %s pid %u QP %#x %-9s ", time / SEC,
		time % SEC / USEC, nic, record->pid, record->qpn, point_names[record->point]);
	print_text(trace->out, text, 8);
	putc('\n', trace->out);
}

static void on_ending_signals(sighandler_t handler)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD };
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART | SA_NOCLDSTOP };

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
}

static pid_t start_command(int count, char **command)
{
	char **words = xzalloc((count + 4) * sizeof(*words));
	pid_t pid;
	int err;

	words[0] = (char *)self_path();
	words[1] = "run";
	words[2] = "--";
	memcpy(words + 3, command, count * sizeof(*words));
	err = posix_spawn(&pid, words[0], NULL, NULL, words, environ);
	free(words);
	if (err)
		die("cannot run %s: %s", self_path(), strerror(err));
	return pid;
}

/* A signal that has ended the trace ends the command too, which --count does not. */
static int await_command(pid_t pid)
{
	int status = 0;

	on_ending_signals(SIG_DFL);
	if (finishing)
		kill(pid, SIGTERM);
	waitpid(pid, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void follow(struct trace *trace)
{
	FILE *in = fdopen(stream, "r");
	struct trace_record record;

	while (trace->left && !ferror(trace->out) && fread(&record, sizeof(record), 1, in)) {
		char text[TRACE_TEXT_MAX + 1];
		int waiting = 0;

		if (record.length > TRACE_TEXT_MAX ||
		    fread(text, 1, record.length, in) != record.length)
			break;
		text[record.length] = '\0';
		take_record(trace, &record, text);
		ioctl(stream, FIONREAD, &waiting);
		if (!waiting)
			fflush(trace->out);
	}
	if (feof(in) && !finishing)
		complain("the daemon has gone, and the last events may have gone with it");
	fclose(in);
}

int trace_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "nic", required_argument, NULL, 'n' },
		{ "pid", required_argument, NULL, 'p' },
		{ "qp", required_argument, NULL, 'q' },
		{ "count", required_argument, NULL, 'c' },
		{ "chrome", required_argument, NULL, 'o' },
		{ 0 },
	};
	json_t *request = json_pack("{ss}", "command", "trace");
	struct trace trace = { .left = UINT64_MAX, .out = stdout };
	const char *chrome = NULL;
	pid_t command = 0;

	for (int option; (option = next_leading_option(argc, argv, options)) != -1;) {
		if (option == 'n')
			json_object_set_new(request, "nic", json_text(optarg));
		else if (option == 'p')
			json_object_set_new(
				request, "pid",
				json_integer(number_option("--pid", optarg, INT32_MAX)));
		else if (option == 'q')
			json_object_set_new(
				request, "qpn",
				json_integer(number_option("--qp", optarg, QPN_MULTICAST)));
		else if (option == 'c')
			trace.left = number_option("--count", optarg, UINT64_MAX);
		else
			chrome = optarg;
	}
	trace.nics = call_daemon(json_pack("{ss}", "command", "nics"));
	trace.start = monotonic_now();
	stream = stream_from_daemon(request);
	if (chrome && strcmp(chrome, "-") != 0 && !(trace.out = fopen(chrome, "we")))
		die("cannot write %s: %s", chrome, strerror(errno));
	if (chrome)
		trace.timeline = timeline_begin(trace.out);
	on_ending_signals(finish_stream);
	if (optind < argc)
		command = start_command(argc - optind, argv + optind);
	else
		complain("tracing; Ctrl-C ends it");
	follow(&trace);
	if (chrome)
		timeline_end(trace.timeline);
	if (trace.out != stdout && (ferror(trace.out) || fclose(trace.out)))
		die("cannot write %s: %s", chrome, strerror(errno));
	json_decref(trace.nics);
	fflush(stdout);
	return command ? await_command(command) : EXIT_SUCCESS;
}
