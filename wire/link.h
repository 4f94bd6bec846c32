/*
 * A NIC's attachment to the network. Packets for the NIC itself loop back in memory, and the rest
 * cross a UDP socket or the daemon's Ethernet switch. All pass the same impairments and capture.
 * The caller serialises the calls on one link; different links need no common lock.
 */
#pragma once

#include <net/if.h>

#include "wire/backlog.h"
#include "wire/packet.h"

/* The most that one call of link_ops.receive hands over, unless link_send() was given more. */
#define LINK_BURST_PACKETS 256
#define LINK_BURST_BYTES (256 * KiB)
/* Off the switch, each takes a socket. */
#define LINK_MAX_GROUPS 256
#define LINK_ACK_DELAY (250 * USEC)

struct link;
struct capture;
struct ethernet_switch;

enum link_kind {
	/* RoCEv2 on a UDP socket of the host. */
	LINK_SOCKET,
	/* On the switch, with one address. The link does ARP and neighbour discovery itself. */
	LINK_NET,
	/*
	 * On the switch, with no address: a guest's kernel chooses them all, and each route brings
	 * its GIDs, destination MAC, VLAN and RoCE version. RoCE for the link's MAC, for any other
	 * that it has sent from, or for a joined group goes to link_ops.receive, whatever its
	 * destination GID and VLAN: the NIC checks those. Every frame that is not RoCE goes to
	 * link_ops.frame.
	 */
	LINK_GUEST,
};

struct link_config {
	enum link_kind kind;
	struct gid addr;	     /* all zeros for a socket: take a free address in 127/8 */
	char interface[IF_NAMESIZE]; /* unless empty, a socket takes its address from that */
	uint8_t prefix_length;	     /* of a LINK_NET, in bits of its family */
	uint16_t udp_port;	     /* 0: ROCE_UDP_PORT */
	uint32_t mtu;		 /* the active MTU; 0: what the interface allows, 1024 in 127/8 */
	uint32_t socket_buffer;	 /* bytes, as the kernel reports them; 0: what the host grants */
	bool no_gso;		 /* send one datagram a packet, for captures of the interface */
	bool offline;		 /* no socket, so only loopback: for tests on a virtual clock */
	struct capture *capture; /* may be NULL, and may be shared between links */
	struct ethernet_switch *ethernet_switch; /* a LINK_SOCKET needs it only for frames */
};

/* Why the link itself discarded a packet. */
enum link_drop {
	LINK_DROP_MALFORMED, /* too short, an unknown opcode or version, bad padding */
	LINK_DROP_ICRC,
	LINK_DROP_SOURCE_PORT,
	LINK_DROP_OVERSIZE, /* larger than the link's MTU, in either direction */
	LINK_DROP_SEND,	    /* the socket refused it, or no neighbour answers */
	LINK_DROP_OVERFLOW, /* the socket's buffer or the switch's queue was full */
	LINK_DROP_FAULT,    /* an impairment that the user asked for */
};

/* What a NIC works out about a frame that it receives. All zeros unless it is IPv4 or IPv6. */
struct frame_checks {
	bool ipv4, ipv6;
	bool tcp, udp; /* neither, for a fragment */
	bool ip_ok,
		l4_ok; /* the IPv4 header's checksum is right, or it is IPv6; TCP's or UDP's is */
	/* The ones' complement sum, in host order, of the IP packet: no VLAN tag and no padding. */
	uint16_t sum;
};

/* None may call back into the link. */
struct link_ops {
	/* The packets and their payloads last until this returns. */
	void (*receive)(void *nic, const struct route *route, const struct packet *packets,
			unsigned int count);
	/* `qpn` is the QP of this NIC that the packet was from or for; 0 if that is unknown. */
	void (*dropped)(void *nic, enum link_drop kind, uint32_t qpn, const char *why);
	/*
	 * From link_poll() alone, for a frame that is not RoCE; may be NULL. The frame has its
	 * Ethernet header and any VLAN tag, has no FCS, fits the MTU, and lasts until this returns.
	 * As on a real switch, it may be one that was flooded, for a MAC or a group that is not
	 * ours.
	 */
	void (*frame)(void *nic, const uint8_t *frame, size_t size,
		      const struct frame_checks *checks);
};

/* Fixed once the link is open, but for link_set_mac(), link_set_mtu() and link_follow(). */
struct link_info {
	enum link_kind kind;
	struct gid addr; /* all zeros for a LINK_GUEST */
	struct gid link_local;
	uint8_t prefix_length;
	uint8_t mac[ETH_ALEN]; /* a LINK_GUEST starts with a random one */
	uint32_t mtu;	       /* RoCE's active MTU */
	uint32_t ethernet_mtu; /* on the switch: the most after a frame's header and tag */
	unsigned int ifindex;  /* of the host interface that carries `addr`; 0 on the switch */
	char interface[IF_NAMESIZE]; /* its name */
	/* One of them is readable when link_poll() has something. Either may be -1. */
	int fd, group_fd;
	/* The link_cost() that may be outstanding towards one peer with no loss. */
	uint32_t window;
};

int link_open(const struct link_config *config, struct link **link, struct refusal *why);
/* Comes before anything is sent or polled. */
void link_attach(struct link *link, const struct link_ops *ops, void *nic);
void link_close(struct link *link);
void link_prefetch(const struct link *link);
const struct link_info *link_info(const struct link *link);
bool link_is_local(const struct link *link, const struct gid *addr);
/* Whether the link is a LINK_NET, and `addr` is within its prefix. */
bool link_prefix_has(const struct link *link, const struct gid *addr);
/* Refuses a route of a LINK_NET to an address that cannot be a neighbour. */
int link_check_route(const struct link *link, const struct route *route, struct refusal *why);
/* While its port is down, a LINK_NET answers no ARP and no ping. The NIC drops the rest itself. */
void link_set_down(struct link *link, bool down);

/* What the host's interface has to offer a LINK_SOCKET. */
struct interface_state {
	unsigned int ifindex; /* 0 if it is gone */
	bool has_carrier;
	/* The link's own, or else another if it was given the interface's name; or all zeros. */
	struct gid addr;
};

/* It changes nothing, and needs no serialising but with link_follow(). */
int link_read_interface(const struct link *link, struct interface_state *state,
			struct refusal *why);
/*
 * Moves to the state's address, if it has one, with a new MAC and link-local GID. The new socket
 * has the old one's descriptor. On failure the link stays where it was.
 */
int link_follow(struct link *link, const struct interface_state *state, struct refusal *why);

/* Whether packets on this route stay within the NIC. For a LINK_GUEST its MACs decide. */
bool link_loops_back(const struct link *link, const struct route *route);
/* What one packet of `length` payload bytes takes of link_info.window. */
uint32_t link_cost(uint32_t length);
/* What waits in the buffers that `route` leads to. */
struct link_backlog link_backlog(struct link *link, const struct route *route);
/*
 * How many of `count` unacknowledged packets of `length` bytes may take `route` now without filling
 * a buffer. `all_sent` says that those admitted earlier have left, so that it can look again.
 */
uint32_t link_admit(struct link *link, const struct route *route, uint32_t length, uint32_t count,
		    bool all_sent);

/*
 * Sends one QP's burst, and may deliver it before returning. Payloads need only last until then.
 * A multicast is both looped back and transmitted.
 */
void link_send(struct link *link, const struct route *route, uint32_t src_qpn,
	       const struct packet *packets, unsigned int count, uint64_t now);
/* While this is on, an ACK may wait up to LINK_ACK_DELAY, to leave with the next request. */
void link_delay_acks(struct link *link, bool on);
/* Sends an ACK that is waiting. */
void link_flush_ack(struct link *link);
/* Delivers a bounded batch of what has arrived, without waiting. Returns 0 if nothing had. */
unsigned int link_poll(struct link *link);
/* Checks one datagram, and delivers it, as if the socket had given it. */
void link_inject(struct link *link, const struct route *route, const uint8_t *data, size_t size);
/* Lets go of the packets that impairments held back until `now`, and repeats ARP requests. */
void link_release(struct link *link, uint64_t now);
/* When link_release() next has something to do, or NEVER. */
uint64_t link_deadline(const struct link *link);

/* What becomes of one packet on its way out. All zeros leaves it alone. */
struct impairment {
	bool drop, duplicate, corrupt;
	bool mark;	      /* as a congested switch does */
	uint32_t corrupt_bit; /* any number: it is taken modulo the size of the packet */
	uint64_t due;	      /* when it leaves; 0 for at once */
};

typedef void link_judge(void *nic, uint32_t src_qpn, const struct packet *packet,
			struct impairment *impairment);

/* From now on `judge`, unless it is NULL, is asked about every packet that is sent. */
void link_impair(struct link *link, link_judge *judge);
/* So much is being held back that senders should wait for link_deadline(). */
bool link_congested(const struct link *link);

/* Once for each group. -ENOMEM past LINK_MAX_GROUPS. A socket gets only those of its family. */
int link_join(struct link *link, const struct gid *group);
void link_leave(struct link *link, const struct gid *group);

/* These two are for a LINK_GUEST. */
void link_set_mac(struct link *link, const uint8_t mac[ETH_ALEN]);
/* As `ip link` shows it: 1500 at first, and at most 9978. RoCE's active MTU follows, as in Linux.
 */
void link_set_mtu(struct link *link, uint32_t ethernet_mtu);

/* Gives a LINK_SOCKET a port on the switch for the frames below, unless it has one. */
int link_open_frames(struct link *link, struct refusal *why);

/* Whatever the checksum fields held is ignored, and a protocol that has none is left alone. */
struct send_offloads {
	bool ip_checksum; /* IPv4's header */
	bool l4_checksum; /* TCP or UDP, over IPv4 or IPv6 */
	uint16_t mss; /* unless 0: cut TCP or UDP into payloads of this size, with all checksums */
	/* Unless NULL, it gets each finished frame that is for a group or for this port itself. */
	void (*loop_back)(void *sender, const uint8_t *frame, size_t size,
			  const struct frame_checks *checks);
	void *sender;
};

struct frames_sent {
	uint32_t frames;
	uint64_t bytes;
};

/*
 * Sends a frame that has its Ethernet header and any VLAN tag, and no FCS. It may write checksums
 * into `frame`. It never waits. A frame that is too short, too long for the
 * MTU or impossible to segment goes to link_ops.dropped. Impairments apply to RoCE alone.
 */
struct frames_sent link_send_frame(struct link *link, uint8_t *frame, size_t size,
				   const struct send_offloads *offloads);
