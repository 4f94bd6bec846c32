/*
 * NETLINK_RDMA sockets. Sending needs no hook, since a connected socket ignores the address. The
 * other hooks make the real call first, and look closer only when it ends as it would on ours.
 */
#include "verbs/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "util/base.h"
#include "verbs/preload/host/netlink_socket.h"

#define GROUPS_IN_MASK 32

ssize_t __recvfrom_chk(int fd, void *buf, size_t size, size_t room, int flags,
		       struct sockaddr *from, socklen_t *length);

/* 0 unless `fd` is such a socket. Keeps errno. */
static uint32_t port_id_of(int fd)
{
	int saved_errno = errno;
	struct stat st;
	bool ours = !raw_fstat(fd, &st) && st.st_mode == NETLINK_MARK;

	errno = saved_errno;
	return ours ? st.st_ino : 0;
}

static int fail_with(int error)
{
	errno = error;
	return -1;
}

/* This is the first thing that libibverbs does, so a daemon out of reach is explained here. */
static int open_netlink(int type)
{
	int kind = type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK), fd = -1;
	int64_t err;

	if (kind != SOCK_RAW && kind != SOCK_DGRAM)
		return fail_with(ESOCKTNOSUPPORT);
	err = daemon_call((struct request){ .op = REQUEST_NETLINK }, NULL, &fd);
	if (err < 0)
		return fail_with((int)-err);
	if (!(type & SOCK_CLOEXEC))
		fcntl(fd, F_SETFD, 0);
	if (type & SOCK_NONBLOCK)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	return fd;
}

EXPORT int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && daemon_socket_path())
		return open_netlink(type);
	return REAL(socket)(domain, type, protocol);
}

static int change_groups(int fd, struct netlink_membership change)
{
	return send(fd, &change, sizeof(change), MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/* Whether a call has failed only because a Unix socket takes no netlink address. */
static bool was_netlink_address(int result, int fd, const struct sockaddr *addr, socklen_t length)
{
	return result && errno == EINVAL && port_id_of(fd) &&
	       length >= sizeof(struct sockaddr_nl) && addr->sa_family == AF_NETLINK;
}

EXPORT int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t length)
{
	int saved_errno = errno, result = REAL(bind)(fd, addr, length);
	struct sockaddr_nl name;

	if (!was_netlink_address(result, fd, addr.__sockaddr__, length))
		return result;
	errno = saved_errno;
	memcpy(&name, addr.__sockaddr__, sizeof(name));
	if (!name.nl_groups)
		return 0;
	return change_groups(fd, (struct netlink_membership){ UINT32_MAX, name.nl_groups });
}

EXPORT int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t length)
{
	int saved_errno = errno, result = REAL(connect)(fd, addr, length);

	if (!was_netlink_address(result, fd, addr.__sockaddr__, length))
		return result;
	errno = saved_errno;
	return 0;
}

static int set_netlink_option(int fd, int name, const void *value, socklen_t length)
{
	uint32_t group = 0;

	switch (name) {
	case NETLINK_CAP_ACK:
	case NETLINK_EXT_ACK:
	case NETLINK_GET_STRICT_CHK:
	case NETLINK_NO_ENOBUFS:
		return 0;
	case NETLINK_ADD_MEMBERSHIP:
	case NETLINK_DROP_MEMBERSHIP:
		if (value && length >= sizeof(group))
			memcpy(&group, value, sizeof(group));
		if (!group || group > GROUPS_IN_MASK)
			return fail_with(EINVAL);
		group = 1U << (group - 1);
		return change_groups(fd,
				     (struct netlink_membership){
					     group, name == NETLINK_ADD_MEMBERSHIP ? group : 0 });
	default:
		return fail_with(ENOPROTOOPT);
	}
}

EXPORT int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
	if (level == SOL_NETLINK && port_id_of(fd))
		return set_netlink_option(fd, name, value, length);
	return REAL(setsockopt)(fd, level, name, value, length);
}

static void give_address(uint32_t port_id, void *addr, socklen_t room, socklen_t *length)
{
	struct sockaddr_nl name = { .nl_family = AF_NETLINK, .nl_pid = port_id };

	memcpy(addr, &name, MIN(room, sizeof(name)));
	*length = sizeof(name);
}

EXPORT int getsockname(int fd, __SOCKADDR_ARG addr, socklen_t *restrict length)
{
	uint32_t port_id = port_id_of(fd);

	if (!port_id || !addr.__sockaddr__ || !length)
		return REAL(getsockname)(fd, addr, length);
	give_address(port_id, addr.__sockaddr__, *length, length);
	return 0;
}

/* The daemon's end has no name, and libraries drop what does not come from the kernel's. */
static ssize_t received(ssize_t result, int fd, void *from, socklen_t room, socklen_t *length)
{
	if (result >= 0 && room && !*length && port_id_of(fd))
		give_address(0, from, room, length);
	return result;
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	socklen_t room = message && message->msg_name ? message->msg_namelen : 0;
	ssize_t result = REAL(recvmsg)(fd, message, flags);

	return room ? received(result, fd, message->msg_name, room, &message->msg_namelen) : result;
}

EXPORT ssize_t recvfrom(int fd, void *restrict buf, size_t size, int flags, __SOCKADDR_ARG from,
			socklen_t *restrict length)
{
	socklen_t room = from.__sockaddr__ && length ? *length : 0;

	return received(REAL(recvfrom)(fd, buf, size, flags, from, length), fd, from.__sockaddr__,
			room, length);
}

EXPORT ssize_t __recvfrom_chk(int fd, void *buf, size_t size, size_t buf_room, int flags,
			      struct sockaddr *from, socklen_t *length)
{
	socklen_t room = from && length ? *length : 0;

	return received(REAL(__recvfrom_chk)(fd, buf, size, buf_room, flags, from, length), fd,
			from, room, length);
}
