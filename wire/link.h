/*
 * A NIC's attachment to the network. Packets for its own addresses loop back in memory and the
 * rest cross a UDP socket; both pass the same impairments and capture. The caller serialises.
 */
#pragma once

#include "wire/packet.h"

struct link;
struct capture;

struct link_config {
	struct gid addr;	 /* all zeros: take a free address in 127/8 */
	uint16_t udp_port;	 /* 0: ROCE_UDP_PORT */
	uint32_t mtu;		 /* the active MTU; 0: what the interface allows, 1024 in 127/8 */
	uint32_t socket_buffer;	 /* bytes to ask for; 0: as many as the host grants */
	bool no_gso;		 /* send one datagram a packet, for captures of the interface */
	bool offline;		 /* no socket, so only loopback: for tests on a virtual clock */
	struct capture *capture; /* may be NULL, and may be shared between links */
};

/* Why the link itself discarded a packet. */
enum link_drop {
	LINK_DROP_MALFORMED, /* too short, an unknown opcode or version, bad padding */
	LINK_DROP_ICRC,
	LINK_DROP_SOURCE_PORT,
	LINK_DROP_OVERSIZE, /* larger than the link's MTU, in either direction */
	LINK_DROP_SEND,	    /* the socket refused it */
	LINK_DROP_OVERFLOW, /* the socket's receive buffer was full */
	LINK_DROP_FAULT,    /* an impairment that the user asked for */
};

/* Neither may call back into the link. */
struct link_ops {
	/* The packets and their payloads last until this returns. */
	void (*receive)(void *nic, const struct route *route, const struct packet *packets,
			unsigned int count);
	/* `qpn` is the QP of this NIC that the packet was from or for; 0 if that is unknown. */
	void (*dropped)(void *nic, enum link_drop kind, uint32_t qpn, const char *why);
};

/* Fixed once the link is open. */
struct link_info {
	struct gid addr, link_local;
	uint32_t mtu;
	unsigned int ifindex; /* of the host interface that carries `addr` */
	int fd;		      /* readable when link_poll() has packets; -1 when offline */
	/* Payload bytes that may be unacknowledged towards one peer without filling its socket. */
	uint32_t window;
};

int link_open(const struct link_config *config, const struct link_ops *ops, void *nic,
	      struct link **link, struct reason *why);
void link_close(struct link *link);
const struct link_info *link_info(const struct link *link);
bool link_is_local(const struct link *link, const struct gid *addr);
/* What one packet of `length` payload bytes takes of link_info.window. */
uint32_t link_cost(uint32_t length);

/*
 * Sends one QP's burst, and may deliver it before returning. Payloads need only last until then.
 * A multicast is both looped back and transmitted.
 */
void link_send(struct link *link, const struct route *route, uint32_t src_qpn,
	       const struct packet *packets, unsigned int count, uint64_t now);
/* Delivers a bounded batch from the socket, without waiting. Returns the number of datagrams. */
unsigned int link_poll(struct link *link);
/* Lets go of the packets that impairments held back until `now`. */
void link_release(struct link *link, uint64_t now);
/* When link_release() next has something to do, or NEVER. */
uint64_t link_deadline(const struct link *link);

int link_join(struct link *link, const struct gid *group);
void link_leave(struct link *link, const struct gid *group);
