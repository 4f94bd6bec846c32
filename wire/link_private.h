/* What the files that make up a link share. */
#pragma once

#include "util/timer.h"
#include "wire/frame.h"
#include "wire/link.h"

/* A socket that packets arrive on. */
struct inlet {
	struct gid addr;
	int fd;
	uint32_t overflows; /* reported so far */
};

/* Consecutive packets of one route, on their way to one call. */
struct batch {
	struct route route;
	unsigned int count;
	size_t bytes;
	struct packet packets[LINK_BURST_PACKETS];
};

struct delayed_ack {
	bool is_allowed;
	struct timer timer; /* runs while there is one */
	struct route route;
	uint32_t src_qpn;
	struct packet packet;
};

struct link {
	struct link_config config; /* with the UDP port filled in */
	struct link_info info;
	const struct link_ops *ops;
	void *nic;

	struct inlet socket;		      /* which also sends */
	struct inlet groups[LINK_MAX_GROUPS]; /* on the switch, with no sockets */
	unsigned int group_count;
	struct outbox *outbox;
	struct inbox *inbox;
	struct batch received;
	struct delayed_ack delayed_ack;

	/* On the switch. */
	unsigned int port;
	struct queue *queue;	     /* NULL for a link that has no port */
	struct neighbors *neighbors; /* of a LINK_NET */
	bool down;

	uint64_t now;	      /* as the caller last gave it */
	struct timers timers; /* of held packets, a delayed ACK and neighbours */

	struct {
		int fd; /* NETLINK_SOCK_DIAG */
		struct gid peer;
		uint32_t credit; /* known to be free in its buffer */
	} pause;

	link_judge *judge;
	size_t held_bytes;
	struct batch released;
	uint32_t released_qpn;
	struct held_packet *released_storage; /* behind the payloads of `released` */
};

/* Whether its RoCE crosses the switch. Any other link may have a port there for plain frames. */
static inline bool link_is_switched(const struct link *link)
{
	return link->config.kind != LINK_SOCKET;
}

/* link.c */
void link_drop(struct link *link, enum link_drop kind, uint32_t qpn, const char *format, ...)
	PRINTF(4, 5);
/* What a person changes to get a larger active MTU. */
const char *link_mtu_setting(const struct link *link);
bool link_has_joined(const struct link *link, const struct gid *group);
/* What this link puts around the packets that it sends. */
struct envelope link_envelope(const struct link *link, const struct route *route);
/* Puts packets on the wire as they are. */
void link_emit(struct link *link, const struct route *route, uint32_t src_qpn,
	       const struct packet *packets, unsigned int count);
void link_emit_corrupt(struct link *link, const struct route *route, uint32_t src_qpn,
		       const struct packet *packet, uint32_t bit);

/* transmit.c */
struct outbox *outbox_new(void);
void transmit_packets(struct link *link, const struct route *route, uint32_t src_qpn,
		      const struct packet *packets, unsigned int count);
void transmit_datagram(struct link *link, const struct route *route, uint32_t src_qpn,
		       const uint8_t *data, size_t size);

/* delayed_ack.c */
/* As transmit_packets(), with or after any ACK that has been waiting. */
void delayed_ack_transmit(struct link *link, const struct route *route, uint32_t src_qpn,
			  const struct packet *packets, unsigned int count);
/* After a datagram of two packets has joined the batch. */
void delayed_ack_restore_order(struct batch *batch);

/* receive.c */
struct inbox *inbox_new(void);
/* A packet that passes the checks joins link->received, and receive_flush() delivers that. */
void receive_datagram(struct link *link, struct envelope *envelope, const uint8_t *data,
		      size_t size);
void receive_packet(struct link *link, const struct route *route, const struct packet *packet);
void receive_flush(struct link *link);
/* True if `packet` may follow those in the batch. */
bool batch_takes(const struct batch *batch, const struct route *route, const struct packet *packet);
void batch_add(struct batch *batch, const struct route *route, const struct packet *packet);

/* impair.c */
void impair_packets(struct link *link, const struct route *route, uint32_t src_qpn,
		    const struct packet *packets, unsigned int count, uint64_t now);
void impair_fini(struct link *link);
