/* Addresses, ports and routes: which NIC an id is on, and which listener a request is for. */
#pragma once

#include "verbs/cm/id.h"

#define HOP_LIMIT 64

struct endpoint_text {
	char text[INET6_ADDRSTRLEN + 16];
};

/* False unless the family is AF_INET or AF_INET6. */
bool endpoint_from_sockaddr(const struct sockaddr_in6 *addr, struct endpoint *endpoint);
void endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_in6 *addr);
struct endpoint_text endpoint_format(const struct endpoint *endpoint);

int id_bind(struct cm_id *id, const struct endpoint *addr, struct refusal *why);
void id_release_port(struct cm_id *id);
int id_listen(struct cm_id *id, uint32_t backlog, struct refusal *why);
/* `src` may be of the family AF_UNSPEC. */
int id_resolve_addr(struct cm_id *id, const struct endpoint *src, const struct endpoint *dst,
		    struct refusal *why);
int id_resolve_route(struct cm_id *id, struct refusal *why);
/* The listener for a request to `dst` that arrived on `dev`, or NULL. */
struct cm_id *find_listener(struct device *dev, uint16_t port_space, const struct endpoint *dst);

/* Sets the GIDs and the route of `path`. Fails if `sgid` is not the NIC's, or as nic_route(). */
int path_between(struct device *dev, const struct gid *sgid, const struct gid *dgid,
		 struct cm_path *path, struct refusal *why);
void path_to_ah_attr(const struct cm_path *path, struct ib_uverbs_ah_attr *attr);
