/* Queue pairs: their context, and the state machine as the hardware sees it. */
#pragma once

#include "hw/core/work.h"
#include "hw/nic.h"
#include "hw/transport/requester.h"
#include "hw/transport/responder.h"

/* No ring holds more, so a client that keeps posting cannot keep one flush going. */
#define FLUSH_MAX 65536

/* The kernel half has checked these, and may change them between calls. */
struct qp_attr {
	struct route route;
	unsigned int access;
	uint32_t mtu; /* bytes; UD follows the port */
	uint32_t dest_qpn;
	uint32_t qkey;
	uint32_t sq_psn, rq_psn; /* taken on the moves to RTS and to RTR */
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer;
	uint8_t max_rd_atomic, max_dest_rd_atomic;
	bool notify_drained;
};

struct qp {
	/* Set before qp_add(). */
	owner_t owner;
	enum ibv_qp_type type;
	uint32_t pd, xrcd;
	struct cq *send_cq; /* NULL for a QP with no send queue */
	struct cq *recv_cq; /* NULL for a QP that completes no receives of its own */
	struct srq *srq;
	bool privileged;	/* the kernel's: it may change keys of any PD */
	bool no_self_multicast; /* it does not hear its own multicasts */
	uint32_t recv_to_cqe;	/* a SEND of up to this many bytes is delivered inside the CQE */
	void *rings;
	struct qp_attr attr;

	struct nic *nic;
	uint32_t qpn;
	enum ibv_qp_state state;
	bool held;
	bool runnable;
	bool established;
	uint32_t groups;  /* multicast groups that it is attached to */
	uint32_t windows; /* bound to it */
	TAILQ_ENTRY(qp) runnable_link;
	struct timer pace; /* runs while a fault rule keeps it from sending */
	struct requester req;
	struct responder resp;

	char *last_error;
	uint64_t tx_packets, tx_bytes, rx_packets, rx_bytes;
};

/* Gives it a number, in RESET; -ENOMEM past max_qp. */
int qp_add(struct nic *nic, struct qp *qp);
void qp_remove(struct qp *qp);
/* A legal transition. For ERR, the work posted so far has been flushed on return. */
void qp_set_state(struct qp *qp, enum ibv_qp_state state);
/* Something may have been posted. */
void qp_ring(struct qp *qp);
/* Puts it in line for nic_run(). */
void qp_schedule(struct qp *qp);
/* One turn of nic_run(). True if it has more to do at once. */
bool qp_serve(struct qp *qp);
/* While held, a QP neither works nor receives, because its memory must not be touched. */
void qp_hold(struct qp *qp, bool held);
/* Moves to ERR with an asynchronous event and an explaining line. */
void qp_fail(struct qp *qp, enum ibv_event_type event, const char *name, const char *format, ...)
	PRINTF(4, 5);
/* For engines: takes over `wr`. */
void qp_queue_send(struct qp *qp, struct send_wr *wr);
/* In SQD with started requests still outstanding. */
bool qp_draining(const struct qp *qp);

/* Starts the line with the names of the NIC and the QP. A mistake becomes `last_error`. */
void qp_explain(struct qp *qp, enum note_kind kind, const char *name, const char *format, ...)
	PRINTF(4, 5);

/* Counts a packet that it discards without an answer, and explains why. */
void qp_drop(struct qp *qp, enum counter counter, enum note_kind kind, const char *name,
	     const char *format, ...) PRINTF(5, 6);

static inline bool qp_is_reliable(const struct qp *qp)
{
	return qp->type != IBV_QPT_UC && qp->type != IBV_QPT_UD;
}

enum service qp_service(const struct qp *qp);

struct qp_status {
	uint32_t next_psn, unacked_psn, expected_psn;
	uint32_t send_active; /* fetched and not complete */
	uint32_t send_posted, send_depth, recv_posted, recv_depth;
	const char *waiting; /* why it is not progressing, or NULL */
};

void qp_get_status(struct qp *qp, struct qp_status *status);
