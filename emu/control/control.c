#include "emu/control/control.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config.h"
#include "emu/control/faults.h"
#include "emu/control/keys.h"
#include "emu/control/tracer.h"
#include "emu/faults.h"
#include "emu/machine.h"
#include "emu/notes.h"
#include "util/log.h"
#include "util/shortage.h"

static bool lacked_memory;

static void *allocate(size_t size)
{
	void *memory = malloc(size);

	if (!memory)
		lacked_memory = true;
	return memory;
}

void control_init(void)
{
	json_set_alloc_funcs(allocate, free);
}

bool json_lacked_memory(void)
{
	bool lacked = lacked_memory;

	lacked_memory = false;
	return lacked;
}

json_t *json_text(const char *text)
{
	json_t *string = text ? json_string(text) : json_null();
	size_t length;
	char *ascii;

	if (string)
		return string;
	length = strlen(text);
	ascii = allocate(length);
	if (!ascii)
		return NULL;
	for (size_t i = 0; i < length; i++)
		ascii[i] = (char)(text[i] & 0x80 ? '?' : text[i]);
	string = json_stringn(ascii, length);
	free(ascii);
	return string;
}

struct machine *control_machine(const struct daemon *daemon, const char *name, struct refusal *why)
{
	refuse(why, "no-such-nic", ENODEV, "there is no NIC '%.64s', only", name);
	for (unsigned int i = 0; i < daemon->machine_count; i++) {
		const char *own = nic_config(daemon->machines[i]->nic)->name;

		if (!strcmp(own, name))
			return daemon->machines[i];
		refusal_append(why, "%s %s", i ? "," : "", own);
	}
	return NULL;
}

int control_socket_pair(int ends[2], struct refusal *why)
{
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return refuse_descriptor(why, errno);
	if (descriptor_keep(ends[0], RESERVE_FROM_CONNECTIONS, why) < 0) {
		close(ends[1]);
		return -why->code;
	}
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	return 0;
}

static json_t *control_daemon(struct daemon *daemon, json_t *request, struct refusal *why)
{
	struct log_alerts alerts = log_alerts();
	struct mallinfo2 heap = mallinfo2();
	size_t heap_bytes = heap.uordblks + heap.hblkhd;

	return json_pack("{si ss sI sI so so}", "pid", getpid(), "version", PACKAGE_VERSION,
			 "findings", (json_int_t)daemon->findings, "heap_bytes",
			 (json_int_t)heap_bytes, "alerts",
			 json_text(alerts.text[0] ? alerts.text : NULL), "options",
			 json_text(daemon->config->options));
}

/* Takes those of the request's "run", as counts by name. */
static json_t *control_mistakes(struct daemon *daemon, json_t *request, struct refusal *why)
{
	uint64_t run = json_integer_value(json_object_get(request, "run"));
	json_t *counts = json_object();
	struct mistake mistake;

	while (notes_take_mistake(daemon->notes, run, &mistake))
		if (!faults_can_cause(mistake.name))
			json_object_set_new(counts, mistake.name, json_integer(mistake.count));
	return counts;
}

/* The write end stays open, so the reader sees the end of the pipe when this process is gone. */
static int control_stop(struct daemon *daemon, json_t *request, struct refusal *why)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return refuse_descriptor(why, errno);
	daemon->stopper = ends[1];
	daemon_stop(daemon);
	return ends[0];
}

static json_t *control_log(struct daemon *daemon, json_t *request, struct refusal *why)
{
	struct stat st;
	char *line = NULL;
	size_t size = 0;
	json_t *lines;
	FILE *log;

	if (fstat(STDERR_FILENO, &st) || !S_ISREG(st.st_mode)) {
		refuse(why, "log-not-a-file", ESPIPE,
		       "the log is the daemon's standard error, which is not a file");
		return NULL;
	}
	log = fopen("/proc/self/fd/2", "re");
	if (!log) {
		refuse_descriptor(why, errno);
		return NULL;
	}
	if ((uint64_t)st.st_size > LOG_TAIL_SIZE && !fseeko(log, -(off_t)LOG_TAIL_SIZE, SEEK_END))
		while (!feof(log) && !ferror(log) && getc(log) != '\n')
			;
	lines = json_array();
	while (ftello(log) < st.st_size && getline(&line, &size, log) > 0) {
		line[strcspn(line, "\n")] = '\0';
		json_array_append_new(lines, json_text(line));
	}
	free(line);
	fclose(log);
	return lines;
}

static const struct control_command {
	const char *name;
	control_handler *handler;
	control_stream *stream;
} commands[] = {
	{ "daemon", .handler = control_daemon },
	{ "stop", .stream = control_stop },
	{ "log", .handler = control_log },
	{ "mistakes", .handler = control_mistakes },
	{ "nics", .handler = control_nics },
	{ "qps", .stream = control_qps },
	{ "cqs", .stream = control_cqs },
	{ "srqs", .stream = control_srqs },
	{ "mrs", .stream = control_mrs },
	{ "cm", .handler = control_cm },
	{ "translate", .handler = control_translate },
	{ "counters", .handler = control_counters },
	{ "fault", .handler = control_fault },
	{ "trace", .stream = tracer_add_reader },
};

static const struct control_command *find_command(const json_t *request, struct refusal *why)
{
	const char *name = json_string_value(json_object_get(request, "command"));

	for (size_t i = 0; name && i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i].name, name))
			return &commands[i];
	refuse(why, "bad-control-request", EINVAL,
	       "the request names no command that the daemon knows");
	return NULL;
}

/* Takes over `answer`. */
static int answer_file(json_t *answer, struct refusal *why)
{
	char *text = json_dumps(answer, JSON_COMPACT);
	size_t length = text ? strlen(text) : 0;
	int fd = memfd_create("rnicemu-answer", MFD_CLOEXEC);

	if (fd < 0) {
		fd = refuse_descriptor(why, errno);
	} else if (json_lacked_memory() || !text ||
		   pwrite(fd, text, length, 0) != (ssize_t)length) {
		close(fd);
		fd = refuse_memory(why, "its answer");
	}
	free(text);
	json_decref(answer);
	return fd;
}

int control_request(struct daemon *daemon, const char *json, struct refusal *unanswered)
{
	json_t *request = json_loads(json, 0, NULL), *result = NULL;
	struct refusal why = { .text = "" };
	const struct control_command *command = find_command(request, &why);
	int stream = -1;

	if (json_lacked_memory()) {
		json_decref(request);
		return refuse_memory(unanswered, "a request");
	}
	if (command && command->stream)
		stream = command->stream(daemon, request, &why);
	else if (command)
		result = command->handler(daemon, request, &why);
	json_decref(request);
	if (stream >= 0)
		return stream;
	return answer_file(result ? json_pack("{so}", "result", result) :
				    json_pack("{so}", "error", json_text(why.text)),
			   unanswered);
}
