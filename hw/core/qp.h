/* Queue pairs: their context, and the state machine as the hardware sees it. */
#pragma once

#include "hw/core/nic.h"
#include "hw/core/work.h"
#include "hw/transport/congestion.h"
#include "hw/transport/peer.h"
#include "hw/transport/requester.h"
#include "hw/transport/responder.h"
#include "hw/transport/shaper.h"
#include "hw/transport/transport.h"

/* No ring holds more, so a client that keeps posting cannot keep one flush going. */
#define FLUSH_MAX 65536

/* What has happened since the engine last looked for new sends. */
enum rung {
	NOT_RUNG,
	RUNG_BY_DOORBELL,
	RUNG_ASSUMED, /* the latest doorbell is not known, so the record tells what is posted */
};

struct qp {
	/* Set before qp_add(). */
	owner_t owner;
	void *cookie;
	enum qp_type type;
	uint32_t pd, xrcd;
	struct cq *send_cq; /* NULL for a QP with no send queue */
	struct cq *recv_cq; /* NULL for a QP that completes no receives of its own */
	struct srq *srq;
	struct uar *uar; /* NULL for a QP with no queues */
	LIST_ENTRY(qp) uar_link;
	bool reserved;
	bool privileged, manages_keys; /* see struct qp_config */
	bool no_self_multicast;	       /* it does not hear its own multicasts */
	uint32_t recv_to_cqe; /* a SEND of up to this many bytes is delivered inside the CQE */
	struct mtt buffer;
	void *rings;
	void *dc; /* see struct transport */
	struct qp_attr attr;

	struct nic *nic;
	const struct transport *transport;
	uint32_t qpn;
	enum ibv_qp_state state;
	bool suspended;
	enum rung rung;
	bool established;
	bool lost_queue;
	uint32_t groups; /* multicast groups that it is attached to */
	LIST_HEAD(, mkey) bound_keys;
	struct fair_entry runnable;
	struct timer
		pace; /* runs while a fault rule, congestion or a shaper keeps it from sending */
	struct peer_share share;
	struct requester req;
	struct responder resp;

	struct congestion congestion;
	struct shaper *request_shaper, *response_shaper; /* either may be NULL */

	struct refusal *last_error;
	uint64_t tx_packets, tx_bytes, rx_packets, rx_bytes;
};

/* Puts it in RESET. */
void qp_init(struct nic *nic, struct qp *qp);
/* Drops all its work without completions, and makes the NIC forget it. */
void qp_discard_work(struct qp *qp);
/* Gives it a number, in RESET. */
int qp_add(struct nic *nic, struct qp *qp, struct refusal *why);
void qp_remove(struct qp *qp);
/* A legal transition. For ERR, the work posted so far has been flushed on return. */
void qp_set_state(struct qp *qp, enum ibv_qp_state state);
/* Lets the engine look for new sends. */
void qp_ring(struct qp *qp, enum rung rung);
/* Gives it a turn in nic_run(). */
void qp_schedule(struct qp *qp);
/* One turn of nic_run(). True if it has more to do at once. */
bool qp_serve(struct qp *qp);
/* Moves to ERR with an asynchronous event and an explaining line. */
void qp_fail(struct qp *qp, enum ibv_event_type event, const struct refusal *why);
/*
 * Its CQ or its SRQ has failed. It takes no more packets, and fails in its next turn: it may be in
 * the middle of a request now, and flushing thousands of QPs at once would hold up the rest.
 */
void qp_lose_queue(struct qp *qp);
void qp_raise(struct qp *qp, enum ibv_event_type event);
/* For engines: whether a WQE that came with its doorbell can be queued at once. */
bool qp_takes_pushed_send(const struct qp *qp);
/* For engines: takes over `wr`. */
void qp_queue_send(struct qp *qp, struct send_wr *wr);
/* The depth that a QP context, which holds a logarithm, has for max_rd_atomic and its like. */
uint8_t qp_round_read_depth(uint8_t depth, uint32_t limit);
/* In SQD with started requests still outstanding. */
bool qp_draining(const struct qp *qp);

/* These start the line with the names of the NIC and the QP. A mistake becomes `last_error`. */
void qp_report(struct qp *qp, const struct refusal *why);
/* For a request that ends with `status`. Under --strict, a kernel's own fault is a finding. */
void qp_report_request(struct qp *qp, enum ibv_wc_status status, const struct refusal *why);
void qp_explain(struct qp *qp, enum note_kind kind, const char *name, const char *format, ...)
	PRINTF(4, 5);

/* Counts a packet that it discards without an answer, and explains why. */
void qp_drop(struct qp *qp, enum counter counter, enum note_kind kind, const char *name,
	     const char *format, ...) PRINTF(5, 6);

static inline bool qp_is_guest_kernels(const struct qp *qp)
{
	return qp->privileged && qp->nic->port->kind == LINK_GUEST;
}

/* For engines: whether they may look for new sends, which each doorbell allows once. */
static inline enum rung qp_take_doorbell(struct qp *qp)
{
	enum rung rung = qp->rung;

	qp->rung = NOT_RUNG;
	return rung;
}
