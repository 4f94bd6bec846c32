/*
 * A vendor's WQE engine turns doorbells and ring bytes into neutral work requests, and neutral
 * completions into CQE bytes. It keeps its state behind the `rings` pointer of each QP, SRQ and
 * CQ, in one allocation that the core frees.
 */
#pragma once

#include "hw/core/work.h"

struct cq;
struct uar;

struct queue_fill {
	uint32_t posted;     /* WQEs, or their blocks, that the engine has not fetched yet */
	uint32_t unreported; /* fetched, and not yet given back by a CQE, if the engine counts that
			      */
	uint32_t depth;
};

/* A negative result comes with a refusal. From a queue in use, it means that its rings are bad. */
struct engine {
	/* The core has found the queue's resources, and checked that its rings lie in its buffer.
	 */
	int (*create_qp)(struct qp *qp, const struct qp_config *config, const void *vendor,
			 struct refusal *why);
	int (*create_srq)(struct srq *srq, const struct srq_config *config, const void *vendor,
			  struct refusal *why);
	int (*create_cq)(struct cq *cq, const void *vendor, struct refusal *why);
	/* The QP goes to RESET: its queues start again from 0. */
	void (*reset_qp)(struct qp *qp);
	/* Optional. The QP is about to be destroyed. */
	void (*retire_qp)(struct qp *qp);

	/* Decodes a doorbell of at least 8 bytes, and passes it on to qp_ring() or cq_arm(). */
	void (*write_uar)(const struct uar *uar, uint32_t offset, const void *data, size_t size);
	/* Optional. A doorbell may have been missed, so the arm record counts. */
	void (*assume_cq_rung)(struct cq *cq);
	/* Optional. The same for send queues that are no QPs: one, or for NO_OBJECT all of a UAR.
	 */
	void (*assume_sq_rung)(struct nic *nic, uint32_t sqn, const struct uar *uar);

	/*
	 * Gives up to `max` WQEs to qp_queue_send(). It looks for new ones only after
	 * qp_take_doorbell(). A WQE that is merely bad is queued too, after send_wr_fail().
	 * Returns 1 if more are waiting, else 0.
	 */
	int (*fetch_send)(struct qp *qp, unsigned int max, struct refusal *why);
	/* Appends up to `max` posted receives to `list`, and returns how many. */
	int (*fetch_recv)(struct qp *qp, struct recv_list *list, unsigned int max,
			  struct refusal *why);
	/* Takes one receive if there is one. Returns how many were posted, that one included. */
	int (*fetch_srq)(struct srq *srq, struct recv_wr **wr, struct refusal *why);
	/* How many receives are posted and not taken. */
	int (*srq_posted)(struct srq *srq, struct refusal *why);
	/* By the records, whether or not it was rung. */
	void (*queue_fill)(struct qp *qp, struct queue_fill *send, struct queue_fill *recv);

	/* Queues entry cq->producer with DMA_COMPLETION, so that its owner bit lands last. */
	int (*write_cqe)(struct cq *cq, const struct completion *completion);
	/* From the consumer record: how many of the cq->producer entries are still unread. */
	int (*cq_unread)(struct cq *cq, struct refusal *why);
	/* For FEATURE_RESIZE_CQ: writes the entry that ends the present ring. */
	int (*end_cq_ring)(struct cq *cq, struct refusal *why);
};
