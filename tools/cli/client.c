#include "tools/cli/client.h"

#include <errno.h>
#include <unistd.h>

#include "tools/cli/cli.h"
#include "tools/cli/socket_path.h"
#include "tools/cli/table.h"
#include "verbs/preload/exchange.h"

#define ANSWER_SECONDS 60

static int refuse_error(struct refusal *why, int err)
{
	if (err == EAGAIN)
		return refuse(why, "daemon-silent", ETIMEDOUT,
			      "the daemon has not answered for %d seconds", ANSWER_SECONDS);
	if (err == EPIPE || err == ECONNRESET)
		return refuse(why, "daemon-gone", ECONNREFUSED, "the daemon has gone");
	return refuse(why, "daemon-unreachable", err, "cannot reach the daemon: %s", strerror(err));
}

/* The daemon's first line, without the name that we put before it anyway. */
static const char *first_line(struct answer *answer)
{
	static const char prefix[] = "rnicemu: ";
	char *line = answer->text;

	line[strcspn(line, "\n")] = '\0';
	return strncmp(line, prefix, strlen(prefix)) ? line : line + strlen(prefix);
}

/* Returns the descriptor that comes with the reply. */
static int send_control(int connection, const char *text, struct refusal *why)
{
	struct answer answer;
	int err;

	if (strlen(text) >= MESSAGE_TEXT_MAX)
		return refuse(why, "request-too-long", E2BIG,
			      "the request must be shorter than %d bytes", MESSAGE_TEXT_MAX);
	err = daemon_exchange(connection, &(struct request){ .op = REQUEST_CONTROL },
			      request_text(text), -1, &answer);
	if (err)
		return refuse_error(why, -err);
	if (answer.reply.result < 0)
		return refuse(why, "daemon-refuses", EPROTO, "the daemon refuses: %s",
			      answer.text_length ? first_line(&answer) :
						   strerror(-answer.reply.result));
	if (answer.fds[0] < 0)
		return refuse(why, "daemon-silent", EPROTO, "the daemon sent no answer");
	return answer.fds[0];
}

static int greet(int connection, const char *socket_path, struct refusal *why)
{
	struct timeval timeout = { .tv_sec = ANSWER_SECONDS };
	struct answer answer;
	struct ucred daemon;
	int err;

	setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	err = -daemon_greet(connection, socket_path, geteuid(), &daemon, &answer);
	switch (err) {
	case 0:
		return 0;
	case ENOENT:
	case ECONNREFUSED:
		return refuse(why, "no-daemon", ECONNREFUSED,
			      "no daemon is running at %s; `rnicemu daemon --detach` starts one",
			      socket_path);
	case EPERM:
	case EACCES:
		return refuse(why, "daemon-of-other-user", EACCES,
			      "the daemon at %s is another user's; unset " SOCKET_ENV
			      " to use one of your own",
			      socket_path);
	case EPROTO:
		return refuse(why, "daemon-refuses", EPROTO, "%s", first_line(&answer));
	case EAGAIN:
	case EPIPE:
	case ECONNRESET:
		return refuse_error(why, err);
	default:
		return refuse(why, "daemon-unreachable", err, "cannot connect to %s: %s",
			      socket_path, strerror(err));
	}
}

int client_connect(const char *socket_path, struct refusal *why)
{
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), err;

	if (connection < 0)
		return refuse_error(why, errno);
	err = greet(connection, socket_path, why);
	if (!err)
		return connection;
	close(connection);
	return err;
}

/* Takes over `request`, and returns the descriptor of the answer or the stream. */
static int send_request(int connection, json_t *request, struct refusal *why)
{
	char *text = json_dumps(request, JSON_COMPACT);
	int fd;

	json_decref(request);
	if (!text)
		return refuse(why, "request-not-utf8", EINVAL, "the request is not UTF-8");
	fd = send_control(connection, text, why);
	free(text);
	return fd;
}

/* Closes `fd`. */
static json_t *read_answer(int fd, struct refusal *why)
{
	FILE *file = fdopen(fd, "r");
	json_t *answer = json_loadf(file, 0, NULL);
	json_t *result = json_incref(json_object_get(answer, "result"));

	if (!result)
		refuse(why, "daemon-refuses", EINVAL, "%s",
		       json_string_value(json_object_get(answer, "error")) ?:
			       "the daemon's answer is not JSON");
	json_decref(answer);
	fclose(file);
	return result;
}

json_t *ask_daemon(int connection, json_t *request, struct refusal *why)
{
	int fd = send_request(connection, request, why);

	return fd < 0 ? NULL : read_answer(fd, why);
}

json_t *ask_status(int connection)
{
	struct refusal why;

	return ask_daemon(connection, json_pack("{ss}", "command", "daemon"), &why);
}

json_t *list_private_daemons(void)
{
	json_t *daemons = json_object();
	glob_t found;

	socket_path_find_private(&found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct refusal why;
		struct stat st;
		bool is_ours = !lstat(found.gl_pathv[i], &st) && st.st_uid == geteuid();
		int connection = is_ours ? client_connect(found.gl_pathv[i], &why) : -1;

		if (connection < 0)
			continue;
		json_object_set_new_nocheck(daemons, found.gl_pathv[i], ask_status(connection));
		close(connection);
	}
	globfree(&found);
	return daemons;
}

const char *options_of(const json_t *status)
{
	return json_string_value(json_object_get(status, "options")) ?: "no options";
}

/* One that is not asked for by name is only looked at, and never changed or stopped. */
static int connect_to_private(const json_t *request, struct refusal *why)
{
	const char *command = json_string_value(json_object_get(request, "command")), *path;
	bool only_looks = strcmp(command, "stop") != 0 && strcmp(command, "fault") != 0;
	json_t *daemons = list_private_daemons(), *status;
	int connection = -ECONNREFUSED;

	if (only_looks && json_object_size(daemons) == 1) {
		path = json_object_iter_key(json_object_iter(daemons));
		complain("using the private daemon at %s", path);
		setenv(SOCKET_ENV, path, true);
		connection = client_connect(path, why);
	} else if (json_object_size(daemons)) {
		complain(
			"these daemons are private to their commands; set the variable to choose one:");
		json_object_foreach(daemons, path, status) {
			fprintf(stderr, "  " SOCKET_ENV "=%s  # pid %lld: ", path,
				json_count(status, "pid"));
			print_text(stderr, options_of(status), 0);
			putc('\n', stderr);
		}
	}
	json_decref(daemons);
	return connection;
}

static int send_to_daemon(json_t *request)
{
	struct socket_path location;
	struct refusal why;
	int connection, fd;

	socket_path_shared(&location);
	connection = client_connect(location.socket, &why);
	if (connection == -ECONNREFUSED && !getenv(SOCKET_ENV))
		connection = connect_to_private(request, &why);
	if (connection < 0) {
		json_decref(request);
		die("%s", why.text);
	}
	fd = send_request(connection, request, &why);
	if (fd < 0)
		die("%s", why.text);
	close(connection);
	return fd;
}

json_t *call_daemon(json_t *request)
{
	struct refusal why;
	json_t *result = read_answer(send_to_daemon(request), &why);

	if (!result)
		die("%s", why.text);
	return result;
}

int stream_from_daemon(json_t *request)
{
	int fd = send_to_daemon(request);
	struct refusal why = { .text = "the daemon sent no stream" };
	struct stat st;

	if (fstat(fd, &st) || S_ISREG(st.st_mode)) {
		json_decref(read_answer(fd, &why));
		die("%s", why.text);
	}
	return fd;
}
