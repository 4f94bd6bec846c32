#include "emu/control/control.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "config.h"
#include "emu/control/faults.h"
#include "emu/control/keys.h"
#include "emu/control/tracer.h"
#include "util/log.h"
#include "util/shortage.h"

json_t *json_text(const char *text)
{
	json_t *string = text ? json_string(text) : json_null();
	char *ascii;

	if (string)
		return string;
	ascii = xasprintf("%s", text);
	for (char *at = ascii; *at; at++)
		if (*at & 0x80)
			*at = '?';
	string = json_string(ascii);
	free(ascii);
	return string;
}

struct device *control_device(const struct daemon *daemon, const char *name, struct refusal *why)
{
	const struct kernel *kernel = &daemon->kernel;
	struct device *dev = kernel_device(kernel, name);

	if (dev)
		return dev;
	refuse(why, "no-such-nic", ENODEV, "there is no NIC '%.64s', only", name);
	for (unsigned int i = 0; i < kernel->device_count; i++)
		refusal_append(why, "%s %s", i ? "," : "", kernel->devices[i]->config.nic.name);
	return NULL;
}

static json_t *control_daemon(struct daemon *daemon, json_t *request, struct refusal *why)
{
	struct log_alerts alerts = log_alerts();

	return json_pack("{si ss sI so}", "pid", getpid(), "version", PACKAGE_VERSION, "findings",
			 (json_int_t)daemon->findings, "alerts",
			 json_text(alerts.text[0] ? alerts.text : NULL));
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

	if (fstat(STDERR_FILENO, &st) || !S_ISREG(st.st_mode) ||
	    !(log = fopen("/proc/self/fd/2", "re"))) {
		refuse(why, "log-not-a-file", ESPIPE,
		       "the log is the daemon's standard error, which is not a file");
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
	{ "daemon", .handler = control_daemon },     { "stop", .stream = control_stop },
	{ "log", .handler = control_log },	     { "nics", .handler = control_nics },
	{ "qps", .handler = control_qps },	     { "cqs", .handler = control_cqs },
	{ "mrs", .handler = control_mrs },	     { "translate", .handler = control_translate },
	{ "counters", .handler = control_counters }, { "fault", .handler = control_fault },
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
	} else if (!text || pwrite(fd, text, length, 0) != (ssize_t)length) {
		close(fd);
		fd = refuse_memory(why, "its answer");
	}
	free(text);
	json_decref(answer);
	/* A list of every QP or region has taken far more memory than they do themselves. */
	if (length > MiB)
		malloc_trim(0);
	return fd;
}

int control_request(struct daemon *daemon, const char *json, struct refusal *unanswered)
{
	json_t *request = json_loads(json, 0, NULL), *result = NULL;
	struct refusal why = { .text = "the daemon is out of memory" };
	const struct control_command *command = find_command(request, &why);
	int stream = -1;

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
