/* The commands for domains, UARs and queues, and the doorbells that start work on them. */
#pragma once

#include "hw/mtt.h"
#include "hw/nic.h"

/* A domain or a UAR cannot be freed while a queue or a key is in it. */
int nic_alloc_pd(struct nic *nic, uint32_t *pd, struct refusal *why);
int nic_free_pd(struct nic *nic, uint32_t pd, struct refusal *why);
int nic_alloc_xrcd(struct nic *nic, uint32_t *xrcd, struct refusal *why);
int nic_free_xrcd(struct nic *nic, uint32_t xrcd, struct refusal *why);

/* A user access region is a page of registers, and the only way to ring the queues that name it. */
int nic_alloc_uar(struct nic *nic, owner_t owner, uint32_t *uar, struct refusal *why);
int nic_free_uar(struct nic *nic, uint32_t uar, struct refusal *why);
/* Frees it once its queues are gone, as a card lets a driver do. */
int nic_retire_uar(struct nic *nic, uint32_t uar, struct refusal *why);
/* Before the first: gives UARs only these numbers, for a front end that has no room for others. */
void nic_number_uars(struct nic *nic, uint32_t first, uint32_t count);
/* Whether only the stock provider writes the WQEs of its queues, which --strict holds to more. */
void nic_set_uar_stock(struct nic *nic, uint32_t uar, bool stock);

/*
 * One write to a register: a store of 8 bytes, or whole lines of 64 that the CPU has combined.
 * `data` must not change during the call.
 */
void nic_write_uar(struct nic *nic, uint32_t uar, uint32_t offset, const void *data, size_t size);

/*
 * For a front end that reads the registers from memory, where one doorbell may overwrite another.
 * The send queue, or each of the UAR, or each of its CQs, counts as rung with what its doorbell
 * record holds.
 */
void nic_assume_qp_rung(struct nic *nic, uint32_t qpn);
void nic_assume_sends_rung(struct nic *nic, uint32_t uar);
void nic_assume_cqs_rung(struct nic *nic, uint32_t uar);

/* Receives have no doorbell. This has a QP in ERR look for new ones to flush. */
void nic_poll_qp(struct nic *nic, uint32_t qpn);
/* Every doorbell so far has been passed on, so under --strict a WQE that has none is a finding. */
void nic_check_qp_rung(struct nic *nic, uint32_t qpn);

/* A ring within a queue's buffer. */
struct ring_config {
	uint32_t offset;
	uint32_t depth;	 /* a power of two; 0 if the queue has no such ring */
	uint8_t shift;	 /* of an entry's size */
	uint64_t record; /* the bus address of its index in the doorbell record; 0 if it has none */
};

/*
 * In each of the configurations below, the device copies the page lists. `vendor` points to
 * the struct of the same name in hw/VENDOR/queues.h. The device passes `cookie` back in events. A
 * few queues may be `reserved`: they are the kernel's own, and do not count against the model's
 * limit.
 */

struct cq_config {
	owner_t owner;
	void *cookie;
	uint32_t uar;
	bool reserved;
	bool raises_events;
	bool ignore_overrun;
	struct mtt buffer;
	struct ring_config ring;
	const void *vendor; /* NULL for a plain CQ */
};

struct cq_status {
	owner_t owner;
	uint32_t depth;
	uint32_t completions, events; /* so far */
	bool raises_events;
	bool armed;
	bool failed;
	int unread; /* negative if its record cannot be read */
};

int nic_create_cq(struct nic *nic, const struct cq_config *config, uint32_t *cqn,
		  struct refusal *why);
/* Ends the present ring in the vendor's way, and goes on in a new one at the buffer's start. */
int nic_resize_cq(struct nic *nic, uint32_t cqn, const struct mtt *buffer, uint32_t depth,
		  struct refusal *why);
int nic_query_cq(struct nic *nic, uint32_t cqn, struct cq_status *status, struct refusal *why);
int nic_destroy_cq(struct nic *nic, uint32_t cqn, struct refusal *why);

struct srq_config {
	owner_t owner;
	void *cookie;
	uint32_t uar; /* NO_OBJECT where the vendor's SRQs have no doorbell */
	uint32_t pd;
	uint32_t xrcd, cq; /* both NO_OBJECT unless it is an XRC SRQ */
	struct mtt buffer;
	struct ring_config ring;
};

struct srq_status {
	owner_t owner;
	uint32_t depth;
	uint32_t limit;
	uint32_t qps; /* that receive from it */
	bool failed;
};

int nic_create_srq(struct nic *nic, const struct srq_config *config, const void *vendor,
		   uint32_t *srqn, struct refusal *why);
/* Asks for one event when fewer than `limit` receives are left; 0 takes that back. */
int nic_modify_srq(struct nic *nic, uint32_t srqn, uint32_t limit, struct refusal *why);
int nic_query_srq(struct nic *nic, uint32_t srqn, struct srq_status *status, struct refusal *why);
/* How many receives wait in it, which only its ring can tell. */
int nic_count_srq_receives(struct nic *nic, uint32_t srqn, struct refusal *why);
int nic_destroy_srq(struct nic *nic, uint32_t srqn, struct refusal *why);

enum qp_type {
	QP_RC,
	QP_UC,
	QP_UD,
	QP_XRC_INITIATOR,
	QP_XRC_TARGET,
	QP_GSI,	  /* QP1 on the wire, whatever its number; a NIC has at most one */
	QP_LOCAL, /* only for key operations: it has no peer and no receive queue */
	QP_DC_INITIATOR,
	QP_DC_TARGET,
	QP_DC_RESPONDER, /* the part of a target that serves one initiator; no command makes one */
	QP_TYPES,
};

/* A DC initiator has at most this many streams, and outlives errors in fewer. */
#define LOG_MAX_DC_STREAMS 4

/*
 * What the type has no use for is NO_OBJECT: an XRC target names only its XRC domain, and a DC
 * target its PD, its SRQ and the CQ of its receives. A QP that manages keys may have no PD.
 */
struct qp_config {
	owner_t owner;
	void *cookie;
	enum qp_type type;
	uint32_t uar;
	uint32_t pd, xrcd;
	uint32_t send_cq, recv_cq, srq;
	bool reserved;
	bool privileged;   /* a kernel's: it may use RESERVED_LKEY, and give keys page lists */
	bool manages_keys; /* the driver's own: it changes keys of any PD, and fault rules spare it
			    */
	bool no_self_multicast; /* it does not hear its own multicasts */
	struct mtt buffer;
	struct ring_config sq, rq;
	uint64_t dc_key; /* that a DC target asks of its initiators */
	/* A DC initiator fails with the error of its 2^log_errored_streams'th stream. */
	uint8_t log_streams, log_errored_streams;
};

/*
 * Each is set under its IBV_QP_* bit; the route and the service level under IBV_QP_AV. A DC QP has
 * no addresses in its route.
 */
struct qp_attr {
	struct route route; /* see nic_route() */
	uint8_t service_level;
	unsigned int access;
	uint32_t mtu; /* bytes; UD follows the port */
	uint32_t dest_qpn;
	uint32_t qkey;
	uint32_t sq_psn, rq_psn; /* taken on the moves to RTS and to RTR */
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer;
	uint8_t max_rd_atomic, max_dest_rd_atomic;
	bool notify_drained;
};

struct qp_status {
	owner_t owner;
	void *cookie;
	enum qp_type type;
	enum ibv_qp_state state;
	struct qp_attr attr;
	bool draining;	 /* in SQD, with started requests still outstanding */
	uint32_t groups; /* multicast groups that it is attached to */
	/* The requester's oldest PSN without a response, its next, and its first never sent. */
	uint32_t unacked_psn, next_psn, fresh_psn;
	uint32_t expected_psn;
	uint64_t tx_packets, tx_bytes, rx_packets, rx_bytes;
	struct refusal last_error; /* it has no name if there was none since RESET */
};

/* What only its rings can tell. */
struct qp_progress {
	uint32_t send_active; /* fetched and not complete */
	uint32_t
		send_unreported; /* entries fetched that no CQE has given back, where it is known */
	uint32_t send_unsignalled; /* requests fetched since the last signalled one */
	uint32_t send_posted, send_depth, recv_posted, recv_depth;
	const char *waiting; /* why it is not progressing, or NULL */
};

/* It starts in RESET. */
int nic_create_qp(struct nic *nic, const struct qp_config *config, const void *vendor,
		  uint32_t *qpn, struct refusal *why);
/* The attributes of a transition, each as an ibv_qp_attr_mask. */
struct attribute_rule {
	unsigned int required, optional;
};

struct attribute_rule qp_transition_rule(enum qp_type type, enum ibv_qp_state from,
					 enum ibv_qp_state to);
/* Whether the state machine has this transition, with the attributes of this ibv_qp_attr_mask. */
int nic_check_transition(struct nic *nic, uint32_t qpn, enum ibv_qp_state to, unsigned int mask,
			 struct refusal *why);
/* On a move to ERR, the work posted so far has been flushed on return. */
int nic_modify_qp(struct nic *nic, uint32_t qpn, enum ibv_qp_state to, const struct qp_attr *attr,
		  unsigned int mask, struct refusal *why);
/* Lets a stream of a DC initiator work again after its error. */
int nic_reset_dc_stream(struct nic *nic, uint32_t qpn, uint16_t stream, struct refusal *why);
/* For a QP in RESET that manages keys, whose driver may name its PD only after creating it. */
int nic_set_qp_pd(struct nic *nic, uint32_t qpn, uint32_t pd, struct refusal *why);
int nic_query_qp(struct nic *nic, uint32_t qpn, struct qp_status *status, struct refusal *why);
int nic_inspect_qp(struct nic *nic, uint32_t qpn, struct qp_progress *progress,
		   struct refusal *why);
/*
 * A post has found the send queue full, with its `capacity` of requests. If none of those turns
 * out to be signalled, its owner is told that the queue can never empty.
 */
void nic_note_full_send_queue(struct nic *nic, uint32_t qpn, uint32_t capacity);
int nic_destroy_qp(struct nic *nic, uint32_t qpn, struct refusal *why);
/* Its lines go to `owner` from now on. */
void nic_transfer_qp(struct nic *nic, uint32_t qpn, owner_t owner);
/* An owner's QPs neither work nor receive from now on, and so touch no memory. */
void nic_suspend_qps(struct nic *nic, owner_t owner);

/* As people know them: "IBV_WC_LOC_PROT_ERR", "RTS", "RC". */
const char *wc_status_name(enum ibv_wc_status status);
const char *qp_state_name(enum ibv_qp_state state);
const char *qp_type_name(enum qp_type type);
