/* Packets of a Unix socket with descriptors attached. Inline, since the preload uses it too. */
#pragma once

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union message_control {
	struct cmsghdr header;
	char room[CMSG_SPACE(4 * sizeof(int))];
};

/* At most four descriptors. Returns the length sent, or -1 and errno. */
static inline ssize_t message_send(int socket, struct iovec *parts, size_t part_count,
				   const int *fds, size_t fd_count)
{
	union message_control control = { .room = { 0 } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = part_count };
	ssize_t length;

	if (fd_count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
	}
	do
		length = sendmsg(socket, &message, MSG_NOSIGNAL);
	while (length < 0 && errno == EINTR);
	return length;
}

/* The slots of `fds` that nothing came for are -1. Returns the length, or -1 and errno. */
static inline ssize_t message_receive(int socket, void *buf, size_t size, int *fds, size_t fd_count)
{
	union message_control control;
	struct iovec part = { buf, size };
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(fd_count * sizeof(int)),
	};
	ssize_t length;

	memset(fds, -1, fd_count * sizeof(int));
	do
		length = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
	while (length < 0 && errno == EINTR);
	if (length >= 0 && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	return length;
}
