/* What the files that make up a link on the switch share, with each other and with wire/. */
#pragma once

#include <sys/uio.h>

#include "wire/link_private.h"

#define DEFAULT_HOP_LIMIT 64

/* port.c */
int port_plug(struct link *link, struct refusal *why);
void port_unplug(struct link *link);
/* Fills in what the sender left to the link, but for a neighbour's MAC. */
void port_complete_route(const struct link *link, struct route *route);
void port_transmit_packets(struct link *link, const struct envelope *envelope, uint32_t src_qpn,
			   const struct packet *packets, unsigned int count);
void port_transmit_datagram(struct link *link, const struct envelope *envelope, uint32_t src_qpn,
			    const uint8_t *data, size_t size);
/* The frames all have the same two MACs. */
void port_transmit_frames(struct link *link, uint32_t src_qpn, const struct iovec *frames,
			  unsigned int count);
unsigned int port_poll(struct link *link);
/* What waits on the way that `route` takes. */
struct link_backlog port_backlog(struct link *link, const struct route *route, uint64_t now);

/* neighbor.c: the MACs of the peers of a LINK_NET. */
struct neighbors *neighbors_new(void);
void neighbors_free(struct link *link);
/* False if it is not known yet. Asks for it, or asks again, as needed. */
bool neighbor_resolve(struct link *link, const struct gid *addr, uint8_t mac[ETH_ALEN]);
/* Keeps a frame, after neighbor_resolve() has failed, until its destination MAC is known. */
void neighbor_hold(struct link *link, const struct gid *addr, uint32_t src_qpn,
		   const uint8_t *frame, size_t size);
/* True while frames wait for an answer that is not yet late. */
bool neighbor_awaited(const struct link *link, const struct gid *addr);
/* An address that is not in the table is added only if `add` is set. */
void neighbor_learn(struct link *link, const struct gid *addr, const uint8_t mac[ETH_ALEN],
		    bool add);

/* discovery.c: ARP, neighbour discovery and ping, for a LINK_NET. */
void discovery_solicit(struct link *link, const struct gid *addr);
void discovery_receive(struct link *link, const uint8_t *frame, size_t size,
		       const struct frame_layout *layout);
