/*
 * The sockets. A reply is made only when there is room to send it, and a dump one datagram at a
 * time, so a reader that stops costs nothing and a long dump holds up no other client.
 */
#include "verbs/netlink/netlink.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "util/shortage.h"
#include "verbs/netlink/nldev.h"
#include "verbs/preload/host/netlink_socket.h"

struct netlink_socket {
	LIST_ENTRY(netlink_socket) link;
	struct kernel *kernel;
	int fd;
	uint32_t port_id, groups;
	struct event *ready;
	/* The datagram that is being answered, and the place of its present message. */
	union message received;
	size_t length, offset;
	struct dump_place place;
};

static void socket_free(struct netlink_socket *sock)
{
	LIST_REMOVE(sock, link);
	if (sock->ready)
		event_free(sock->ready);
	close(sock->fd);
	free(sock);
}

static bool send_message(const struct netlink_socket *sock, const union message *message)
{
	return send(sock->fd, message, message->header.nlmsg_len, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

static void begin_reply(const struct netlink_socket *sock, const struct nlmsghdr *request,
			uint16_t type, uint16_t flags, union message *reply)
{
	reply->header =
		(struct nlmsghdr){ NLMSG_HDRLEN, type, flags, request->nlmsg_seq, sock->port_id };
}

/* A dump ends with its error alone, and an acknowledgement adds the request's header. */
static bool send_outcome(const struct netlink_socket *sock, const struct nlmsghdr *request,
			 bool of_dump, int err)
{
	const struct nlmsgerr outcome = { .error = err, .msg = *request };
	size_t size = of_dump ? sizeof(outcome.error) : sizeof(outcome);
	union message reply;

	begin_reply(sock, request, of_dump ? NLMSG_DONE : NLMSG_ERROR,
		    of_dump ? NLM_F_MULTI : NLM_F_CAPPED, &reply);
	memcpy(reply.bytes + NLMSG_HDRLEN, &outcome, size);
	reply.header.nlmsg_len += size;
	return send_message(sock, &reply);
}

/* NULL once the datagram has no more whole messages. */
static const struct nlmsghdr *present_request(const struct netlink_socket *sock)
{
	const struct nlmsghdr *request;

	if (sock->offset + NLMSG_HDRLEN > sock->length)
		return NULL;
	request = (const void *)(sock->received.bytes + sock->offset);
	if (request->nlmsg_len < NLMSG_HDRLEN || request->nlmsg_len > sock->length - sock->offset)
		return NULL;
	return request;
}

/* Sends the next part of the answer. False if the application has gone. */
static bool answer(struct netlink_socket *sock, const struct nlmsghdr *request)
{
	bool is_command =
		request->nlmsg_flags & NLM_F_REQUEST && request->nlmsg_type >= NLMSG_MIN_TYPE;
	bool is_dump = is_command && request->nlmsg_flags & NLM_F_DUMP && nldev_can_dump(request);
	union message reply;
	int result = 0;

	begin_reply(sock, request, request->nlmsg_type, is_dump ? NLM_F_MULTI : 0, &reply);
	if (is_command)
		result = nldev_answer(sock->kernel, request, is_dump ? &sock->place : NULL, &reply);
	if (result > 0 && !send_message(sock, &reply))
		return false;
	if (result > 0 && is_dump)
		return true;
	sock->offset += NLMSG_ALIGN(request->nlmsg_len);
	sock->place = (struct dump_place){ 0 };
	if (!is_dump && result >= 0 && !(request->nlmsg_flags & NLM_F_ACK))
		return true;
	return send_outcome(sock, request, is_dump, MIN(result, 0));
}

/* False unless that is what the next datagram is. */
static bool take_membership(struct netlink_socket *sock)
{
	struct netlink_membership change;

	if (recv(sock->fd, NULL, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) != sizeof(change) ||
	    recv(sock->fd, &change, sizeof(change), MSG_DONTWAIT) < 0)
		return false;
	sock->groups = (sock->groups & ~change.leave) | change.join;
	return true;
}

static bool receive(struct netlink_socket *sock)
{
	ssize_t length;

	if (take_membership(sock))
		return true;
	length = recv(sock->fd, &sock->received, sizeof(sock->received), MSG_DONTWAIT);
	sock->offset = 0;
	sock->length = MAX(length, 0);
	return length > 0 || (length < 0 && errno == EAGAIN);
}

static void on_ready(evutil_socket_t fd, short what, void *arg)
{
	struct netlink_socket *sock = arg;
	const struct nlmsghdr *request = present_request(sock);
	bool is_open = request ? answer(sock, request) : receive(sock);

	event_assign(sock->ready, sock->kernel->base, fd,
		     present_request(sock) ? EV_WRITE : EV_READ, on_ready, sock);
	if (!is_open || event_add(sock->ready, NULL))
		socket_free(sock);
}

static int add_socket(struct kernel *kernel, int fd, uint32_t port_id, struct refusal *why)
{
	struct netlink_socket *sock = calloc(1, sizeof(*sock));

	if (!sock) {
		close(fd);
		return refuse_memory(why, "a netlink socket");
	}
	LIST_INSERT_HEAD(&kernel->netlink_sockets, sock, link);
	sock->kernel = kernel;
	sock->fd = fd;
	sock->port_id = port_id;
	sock->ready = event_new(kernel->base, fd, EV_READ, on_ready, sock);
	if (sock->ready && !event_add(sock->ready, NULL))
		return 0;
	socket_free(sock);
	return refuse_memory(why, "a netlink socket");
}

int netlink_open(struct kernel *kernel, struct refusal *why)
{
	struct stat st;
	int ends[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return refuse_descriptor(why, errno);
	if (fchmod(ends[1], NETLINK_MARK & ~S_IFMT) || fstat(ends[1], &st)) {
		err = refuse_descriptor(why, errno);
		close(ends[0]);
	} else {
		err = descriptor_keep(ends[0], RESERVE_FROM_OBJECTS, why);
		if (err >= 0)
			err = add_socket(kernel, ends[0], st.st_ino, why);
	}
	if (err)
		close(ends[1]);
	return err ?: ends[1];
}

void netlink_close_all(struct kernel *kernel)
{
	for (struct netlink_socket *next, *sock = LIST_FIRST(&kernel->netlink_sockets); sock;
	     sock = next) {
		next = LIST_NEXT(sock, link);
		socket_free(sock);
	}
}

/* As in Linux, a monitor that has not read its earlier events loses this one. */
void netlink_announce(const struct device *dev)
{
	struct netlink_socket *sock;
	union message event;

	nldev_describe_event(dev, &event);
	LIST_FOREACH(sock, &dev->kernel->netlink_sockets, link) {
		/* A program that has just joined the group must not miss it. */
		take_membership(sock);
		if (sock->groups & 1U << (NLDEV_GROUP_NOTIFY - 1))
			send_message(sock, &event);
	}
}
