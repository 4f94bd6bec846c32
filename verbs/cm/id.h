/* rdma_cm identifiers, their channels and their events. All of it runs on the control thread. */
#pragma once

#include <errno.h>

#include "util/id_table.h"
#include "verbs/cm/cm.h"
#include "verbs/cm/mad.h"

#include <rdma/rdma_user_cm.h>

/* A handle is the low half of a communication ID. */
#define ID_LIMIT 0xffff
#define BUCKETS 1024
/* The most that one connection raises: its outcome, its disconnection and the end of timewait. */
#define CONNECTION_EVENTS 3
#define RDMA_UDP_QKEY 0x01234567

/* As in rdma_cma.h, which clashes with the kernel's header. */
enum cm_event_type {
	EVENT_ADDR_RESOLVED,
	EVENT_ADDR_ERROR,
	EVENT_ROUTE_RESOLVED,
	EVENT_CONNECT_REQUEST = 4,
	EVENT_CONNECT_RESPONSE,
	EVENT_UNREACHABLE = 7,
	EVENT_REJECTED,
	EVENT_ESTABLISHED,
	EVENT_DISCONNECTED,
	EVENT_DEVICE_REMOVAL,
	EVENT_MULTICAST_JOIN,
	EVENT_TIMEWAIT_EXIT = 15,
};

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_LISTENING,
	ID_ADDR_RESOLVED,
	ID_ROUTE_RESOLVED,
	/* From here on, the states of the protocol. A UD id has the first two and the last. */
	ID_REQ_SENT,
	ID_REQ_RECEIVED,
	ID_REP_SENT,
	ID_REP_RECEIVED,
	ID_ESTABLISHED,
	ID_DREQ_SENT,
	ID_DREQ_RECEIVED,
	ID_TIMEWAIT,
	ID_CLOSED,
};

LIST_HEAD(id_list, cm_id);
TAILQ_HEAD(event_queue, cm_event);

struct cm {
	struct kernel *kernel;
	struct id_table ids, memberships;
	struct id_list by_port[BUCKETS], by_remote_id[BUCKETS], by_remote_qpn[BUCKETS];
	struct mad_inbox *inbox;
	TAILQ_HEAD(, early_request) early;
	unsigned int early_count;
	uint32_t next_psn[MAX_DEVICES]; /* of each QP1 */
};

/* An open /dev/infiniband/rdma_cm. */
struct channel {
	struct file file;
	struct id_list ids;
	struct event_queue events;
};

/* An id's place in a multicast group. */
struct membership {
	struct cm_id *id;
	uint32_t handle;
	struct cm_event *event; /* NULL once it is reported */
	LIST_ENTRY(membership) link;
};

struct cm_event {
	struct cm_id *id;	       /* for a connection request, the listener */
	struct cm_id *request;	       /* the new id, or NULL */
	struct membership *membership; /* or NULL */
	TAILQ_ENTRY(cm_event) channel_link, id_link;
	struct rdma_ucm_event_resp response;
};

/* A socket address. One of the family AF_UNSPEC is not set yet. */
struct endpoint {
	sa_family_t family;
	uint16_t port;
	uint32_t scope;
	struct gid addr;    /* all zeros for any */
	bool is_privileged; /* whoever gave it may bind a port below 1024 */
};

struct cm_path {
	struct route route;
	struct gid sgid, dgid;
	uint32_t sgid_index;
	enum ibv_mtu mtu;
	uint8_t packet_life; /* like every time of the protocol, 4.096 us times 2 to this power */
};

struct connection {
	uint32_t local_id, remote_id;
	uint32_t local_qpn, remote_qpn;
	uint32_t rq_psn, sq_psn;
	uint64_t remote_guid, transaction;
	uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count, ack_timeout;
	bool indexed;
	LIST_ENTRY(cm_id) remote_id_link, remote_qpn_link;

	uint8_t request[MAD_SIZE]; /* sent and not answered yet */
	uint8_t max_retries, retries_left;
	uint64_t timeout, interval; /* the agreed wait, and the present one, which an MRA changes */
	bool extended;		    /* only the first MRA counts */
	struct event *timer;
};

struct cm_id {
	struct cm *cm;
	struct channel *channel;
	LIST_ENTRY(cm_id) channel_link, port_link;
	uint32_t handle;
	uint64_t uid;	 /* 0 for a request that is not accepted yet: it gets no events */
	bool unreported; /* a request that still waits in its listener's event */
	bool is_passive; /* it was made for a request */
	bool is_removed; /* with its device: it can only be destroyed */
	owner_t owner;
	enum id_state state;
	uint16_t port_space;
	enum ibv_qp_type qp_type;

	struct device *dev; /* NULL while the address is a wildcard */
	struct endpoint src, dst;
	bool holds_port;
	struct cm_path path;
	struct connection conn;

	bool reuse_addr, af_only, af_only_set, ack_timeout_set;
	uint8_t tos, ack_timeout;

	uint32_t backlog;
	struct event_queue events;
	uint32_t events_waiting, events_reported;
	struct cm_event *spare_events[CONNECTION_EVENTS];
	unsigned int spare_count;
	LIST_HEAD(, membership) memberships;
};

/* NULL for a refusal. */
struct cm_id *id_new(struct channel *channel, owner_t owner, uint16_t port_space,
		     enum ibv_qp_type qp_type, struct refusal *why);
/* Ends its connection, and the requests that a listener has not reported. */
void id_destroy(struct cm_id *id);
/* Moves it, its waiting events and the requests in them. */
void id_migrate(struct cm_id *id, struct channel *to);

/* Events are allocated while a lack of memory can still be refused, so that none is lost. */
int id_reserve_events(struct cm_id *id, unsigned int count, struct refusal *why);
/* Queues a reserved event, whose parameters the caller may still fill in. */
struct cm_event *id_report(struct cm_id *id, enum cm_event_type type, int status);
void cm_event_free(struct cm_event *event);
/* After events have gone: leaves the file readable only if some remain. */
void channel_update_readiness(struct channel *channel);

/* Shows a refusal to `owner`. `dev` may be NULL. */
void cm_report(struct cm *cm, struct device *dev, owner_t owner, const struct refusal *why);
/* Gives the id's owner a line about something that is no command's result. */
void id_note(const struct cm_id *id, enum note_kind kind, const char *name, const char *format, ...)
	PRINTF(4, 5);
/* -EINVAL, for a call that the id's state does not allow. */
int id_out_of_order(struct cm_id *id, const char *call, const char *needs, struct refusal *why);

/* Predictable numbers would let a stranger who can reach the port end a connection. */
uint32_t cm_random(void);

static inline bool id_is_datagram(const struct cm_id *id)
{
	return id->qp_type == IBV_QPT_UD;
}
