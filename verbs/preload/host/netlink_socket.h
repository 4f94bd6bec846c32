/*
 * What the daemon and the preload agree on about NETLINK_RDMA. Each such socket is one end of a
 * SOCK_SEQPACKET pair, whose packets are netlink's datagrams. Its inode number is its port ID.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#define NETLINK_MARK (S_IFSOCK | S_ISVTX | S_IRUSR | S_IWUSR)

/* Too short to be a netlink message: the preload sends it to change a socket's multicast groups. */
struct netlink_membership {
	uint32_t leave, join; /* bit 0 is group 1, as in sockaddr_nl */
};
