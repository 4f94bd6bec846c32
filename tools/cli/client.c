#include "tools/cli/client.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "config.h"
#include "tools/cli/cli.h"
#include "tools/cli/socket_path.h"
#include "util/message.h"

#define ANSWER_SECONDS 60

static int refuse_errno(struct refusal *why)
{
	if (errno == EAGAIN)
		return refuse(why, "daemon-silent", ETIMEDOUT,
			      "the daemon has not answered for %d seconds", ANSWER_SECONDS);
	if (errno == EPIPE || errno == ECONNRESET)
		return refuse(why, "daemon-gone", ECONNREFUSED, "the daemon has gone");
	return refuse(why, "daemon-unreachable", errno, "cannot reach the daemon: %s",
		      strerror(errno));
}

/* `fd` gets the descriptor of the reply, if it has one. */
static int exchange(int connection, enum request_op op, const char *text, int *fd,
		    struct refusal *why)
{
	struct request request = { .op = op };
	struct iovec parts[] = { { &request, sizeof(request) }, { (char *)text, strlen(text) } };
	struct {
		struct reply reply;
		char text[MESSAGE_TEXT_MAX + 1];
	} in = { 0 };
	char *line = in.text;
	ssize_t length;

	if (strlen(text) >= MESSAGE_TEXT_MAX)
		return refuse(why, "request-too-long", E2BIG,
			      "the request must be shorter than %d bytes", MESSAGE_TEXT_MAX);
	if (message_send(connection, parts, ARRAY_SIZE(parts), NULL, 0) < 0)
		return refuse_errno(why);
	length = message_receive(connection, &in, sizeof(in.reply) + MESSAGE_TEXT_MAX, fd, 1);
	if (length < 0)
		return refuse_errno(why);
	if ((size_t)length < sizeof(in.reply))
		return refuse(why, "daemon-gone", ECONNREFUSED, "the daemon has gone");
	if (in.reply.result >= 0)
		return 0;
	line[strcspn(line, "\n")] = '\0';
	if (!line[0])
		return refuse(why, "daemon-refuses", EPROTO, "the daemon refuses: %s",
			      strerror(-in.reply.result));
	return refuse(why, "daemon-refuses", EPROTO, "%s",
		      line + (strncmp(line, "rnicemu: ", 9) ? 0 : 9));
}

static int greet(int connection, const char *socket_path, struct refusal *why)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct timeval timeout = { .tv_sec = ANSWER_SECONDS };
	struct ucred peer;
	socklen_t size = sizeof(peer);
	int unused;

	setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	strncpy(address.sun_path, socket_path, sizeof(address.sun_path) - 1);
	if (connect(connection, (struct sockaddr *)&address, sizeof(address))) {
		if (errno == ENOENT || errno == ECONNREFUSED)
			return refuse(
				why, "no-daemon", ECONNREFUSED,
				"no daemon is running at %s; `rnicemu daemon --detach` starts one",
				socket_path);
		return refuse(why, "daemon-unreachable", errno, "cannot connect to %s: %s",
			      socket_path, strerror(errno));
	}
	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.uid != geteuid())
		return refuse(why, "daemon-of-other-user", EACCES,
			      "the daemon at %s is another user's", socket_path);
	return exchange(connection, REQUEST_HELLO, PACKAGE_VERSION, &unused, why);
}

int client_connect(const char *socket_path, struct refusal *why)
{
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), err;

	if (connection < 0)
		return refuse_errno(why);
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
	int fd = -1, err;

	json_decref(request);
	if (!text)
		return refuse(why, "request-not-utf8", EINVAL, "the request is not UTF-8");
	err = exchange(connection, REQUEST_CONTROL, text, &fd, why);
	free(text);
	if (!err && fd < 0)
		return refuse(why, "daemon-silent", EPROTO, "the daemon sent no answer");
	return err ?: fd;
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

static int send_to_daemon(json_t *request)
{
	struct place place;
	struct refusal why;
	int connection, fd;

	place_shared(&place);
	connection = client_connect(place.socket, &why);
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
