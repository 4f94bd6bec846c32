/* The host's side of a link: its interface, and the UDP sockets on it. */
#pragma once

#include "wire/link.h"

/* Binds the link's address, and fills in all of `info` but the descriptors. Returns the socket. */
int socket_open(const struct link_config *config, struct link_info *info, struct refusal *why);
/* Returns a socket that receives one group, which other NICs of this host may join too. */
int socket_open_group(const struct link_config *config, const struct link_info *info,
		      const struct gid *group);
/* What socket_open() would fill in, for a link that has no socket. */
void socket_pretend(const struct link_config *config, struct link_info *info);
