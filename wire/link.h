/*
 * A NIC's attachment to the network. Packets for its own addresses loop back in memory and the
 * rest cross a UDP socket; both pass the same impairments and capture. The caller serialises.
 */
#pragma once

#include "wire/packet.h"

/* The most that one call of link_ops.receive hands over, unless link_send() was given more. */
#define LINK_BURST_PACKETS 256
#define LINK_BURST_BYTES (256 * KiB)
/* Each takes a socket. */
#define LINK_MAX_GROUPS 256

struct link;
struct capture;

struct link_config {
	struct gid addr;	 /* all zeros: take a free address in 127/8 */
	uint16_t udp_port;	 /* 0: ROCE_UDP_PORT */
	uint32_t mtu;		 /* the active MTU; 0: what the interface allows, 1024 in 127/8 */
	uint32_t socket_buffer;	 /* bytes, as the kernel reports them; 0: what the host grants */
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
	/* One of them is readable when link_poll() has packets. Both are -1 when offline. */
	int fd, group_fd;
	/* The link_cost() that may be outstanding towards one peer without filling a socket. */
	uint32_t window;
};

int link_open(const struct link_config *config, const struct link_ops *ops, void *nic,
	      struct link **link, struct refusal *why);
void link_close(struct link *link);
const struct link_info *link_info(const struct link *link);
bool link_is_local(const struct link *link, const struct gid *addr);
/* What one packet of `length` payload bytes takes of link_info.window. */
uint32_t link_cost(uint32_t length);
/*
 * How many of `count` unacknowledged packets of `length` bytes may go to `peer` now without filling
 * its socket. `all_sent` says that those admitted earlier have left, so that it can look again.
 */
uint32_t link_admit(struct link *link, const struct gid *peer, uint32_t length, uint32_t count,
		    bool all_sent);

/*
 * Sends one QP's burst, and may deliver it before returning. Payloads need only last until then.
 * A multicast is both looped back and transmitted.
 */
void link_send(struct link *link, const struct route *route, uint32_t src_qpn,
	       const struct packet *packets, unsigned int count, uint64_t now);
/* Delivers a bounded batch from the socket, without waiting. Returns the number of datagrams. */
unsigned int link_poll(struct link *link);
/* Checks one datagram, and delivers it, as if the socket had given it. */
void link_inject(struct link *link, const struct route *route, const uint8_t *data, size_t size);
/* Lets go of the packets that impairments held back until `now`. */
void link_release(struct link *link, uint64_t now);
/* When link_release() next has something to do, or NEVER. */
uint64_t link_deadline(const struct link *link);

/* What becomes of one packet on its way out. All zeros leaves it alone. */
struct impairment {
	bool drop, duplicate, corrupt;
	uint32_t corrupt_bit; /* any number: it is taken modulo the size of the packet */
	uint64_t due;	      /* when it leaves; 0 for at once */
};

typedef void link_judge(void *nic, uint32_t src_qpn, const struct packet *packet,
			struct impairment *impairment);

/* From now on `judge`, unless it is NULL, is asked about every packet that is sent. */
void link_impair(struct link *link, link_judge *judge);
/* So much is being held back that senders should wait for link_deadline(). */
bool link_congested(const struct link *link);

/* Once for each group. -ENOMEM past LINK_MAX_GROUPS. One of the other family only loops back. */
int link_join(struct link *link, const struct gid *group);
void link_leave(struct link *link, const struct gid *group);
