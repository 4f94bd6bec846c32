/* The host's side of a link: its interface, and the UDP sockets on it. */
#pragma once

#include <sys/socket.h>

#include "wire/frame.h"
#include "wire/link.h"

/* netinet/in.h lacks it, and older kernel headers hide theirs once that has been included. */
#ifndef IPV6_FLOWINFO
#define IPV6_FLOWINFO 11
#endif

/* The window of a link that has no socket to limit it. */
#define MEMORY_WINDOW (2 * MiB)
/* The most that Linux takes in one datagram that it is to cut up. */
#define GSO_MAX_SEGMENTS 64
#define GSO_MAX_BYTES (0xffff - MAX_ENVELOPE)

/* Binds the link's address, and fills in all of `info` but the descriptors. Returns the socket. */
int socket_open(const struct link_config *config, struct link_info *info, struct refusal *why);
/* Returns a socket that receives one group, which other NICs of this host may join too. */
int socket_open_group(const struct link_config *config, const struct link_info *info,
		      const struct gid *group);
/* What socket_open() would fill in, for a link that has no socket. */
void socket_pretend(const struct link_config *config, struct link_info *info);
/* Returns a socket for a tunnel, which lets the kernel fragment what is too large for the path. */
int socket_open_tunnel(const struct udp_endpoint *local);
/* The link_cost() that may be outstanding towards a peer of the socket that is bound to `addr`. */
uint32_t socket_window(int fd, const struct gid *addr);
/*
 * What waits in the socket at `peer`, which is not known outside of 127/8, if
 * there is no such socket, or if the kernel will not say. `diag_fd` is a NETLINK_SOCK_DIAG socket.
 */
struct link_backlog socket_backlog(int diag_fd, const struct udp_endpoint *local,
				   const struct udp_endpoint *peer);
/* Appends to a message's control data, which has room. */
void socket_add_control(struct msghdr *message, int level, int type, const void *value,
			size_t size);
/* As link_read_interface() and link_follow(). */
int socket_read_interface(const struct link_config *config, const struct link_info *info,
			  struct interface_state *state, struct refusal *why);
int socket_follow(const struct link_config *config, struct link_info *info,
		  const struct interface_state *state, struct refusal *why);
