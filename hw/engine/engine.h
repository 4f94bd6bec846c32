/*
 * A vendor's WQE engine turns ring bytes into neutral work requests, and neutral completions into
 * CQE bytes. It keeps its state behind the `rings` pointer of each QP, SRQ and CQ, which the
 * vendor's kernel half sets up and frees.
 */
#pragma once

#include "hw/core/work.h"

struct cq;
struct mtt;

/* A doorbell record. */
struct record {
	const struct mtt *page; /* NULL if there is none */
	uint32_t offset;
};

struct cq_arm {
	bool solicited_only;
	uint32_t unread; /* CQEs written past the consumer index that came with the arm */
};

struct queue_fill {
	uint32_t posted; /* WQEs, or their blocks, that the engine has not fetched yet */
	uint32_t depth;
};

/* A negative result means that the rings cannot be used: the engine has set nic->why. */
struct engine {
	/*
	 * Reads the doorbell record and gives up to `max` new WQEs to qp_queue_send(). A WQE that
	 * is merely bad is queued too, after send_wr_fail(). Returns 1 if more are waiting, else 0.
	 */
	int (*fetch_send)(struct qp *qp, unsigned int max);
	/* Appends up to `max` posted receives to `list`, and returns how many. */
	int (*fetch_recv)(struct qp *qp, struct recv_list *list, unsigned int max);
	/* Takes one receive if there is one. Returns how many were posted, that one included. */
	int (*fetch_srq)(struct srq *srq, struct recv_wr **wr);
	/* The QP goes to RESET: its queues start again from 0. */
	void (*reset_qp)(struct qp *qp);
	/* For display. */
	void (*queue_fill)(struct qp *qp, struct queue_fill *send, struct queue_fill *recv);

	/* Queues entry cq->producer with DMA_COMPLETION, so that its owner bit lands last. */
	void (*write_cqe)(struct cq *cq, const struct completion *completion);
	/* From the consumer record: how many of the cq->producer entries are still unread. */
	int (*cq_unread)(struct cq *cq);
	/* True if the CQ has been armed since its last event; cq->events counts those. */
	bool (*cq_armed)(struct cq *cq, struct cq_arm *arm);
};
