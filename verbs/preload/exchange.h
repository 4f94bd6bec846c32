/* A client's side of the protocol, for the preload and the command. Neither call allocates. */
#pragma once

#include <sys/un.h>

#include "config.h"
#include "util/message.h"
#include "verbs/preload/protocol.h"

/* A reply, as it arrives. */
struct answer {
	struct reply reply;
	char text[MESSAGE_TEXT_MAX + 1]; /* ends in a NUL */
	size_t text_length;
	int fds[MESSAGE_FDS_MAX]; /* -1 where none came */
};

/* `text` may be NULL. */
static inline struct iovec request_text(const char *text)
{
	return (struct iovec){ (void *)text, text ? strnlen(text, MESSAGE_TEXT_MAX) : 0 };
}

/* `fd` may be -1. Returns 0 if a reply came, whatever its result. */
static inline int daemon_exchange(int socket, const struct request *request, struct iovec text,
				  int fd, struct answer *answer)
{
	struct iovec parts[] = { { (void *)request, sizeof(*request) }, text };
	ssize_t length = message_send(socket, parts, 2, &fd, fd >= 0);

	/* A daemon that turns a client away may have replied, and left, before it was asked. */
	if (length >= 0 || errno == EPIPE)
		length = message_receive(socket, answer, sizeof(answer->reply) + MESSAGE_TEXT_MAX,
					 answer->fds, MESSAGE_FDS_MAX);
	if (length < (ssize_t)sizeof(answer->reply))
		return length < 0 ? -errno : -ECONNRESET;
	answer->text_length = length - sizeof(answer->reply);
	answer->text[answer->text_length] = '\0';
	return 0;
}

/*
 * Connects `socket` to the daemon at `path`, and compares versions. -EPERM means that `daemon` is
 * neither ours, nor root's, nor `trusted`'s; -EPROTO that it refuses, and the answer says why.
 */
static inline int daemon_greet(int socket, const char *path, uid_t trusted, struct ucred *daemon,
			       struct answer *answer)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t size = sizeof(*daemon);
	int err;

	memcpy(address.sun_path, path, strnlen(path, sizeof(address.sun_path) - 1));
	if (connect(socket, (struct sockaddr *)&address, sizeof(address)) ||
	    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, daemon, &size))
		return -errno;
	/* The preload is about to give it the program's memory. */
	if (daemon->uid != geteuid() && daemon->uid != 0 && daemon->uid != trusted)
		return -EPERM;
	err = daemon_exchange(socket, &(struct request){ .op = REQUEST_HELLO },
			      request_text(PACKAGE_VERSION), -1, answer);
	if (err)
		return err;
	return answer->reply.result ? -EPROTO : 0;
}
