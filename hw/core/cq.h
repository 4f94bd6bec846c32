/* Completion queues: overrun, arming and events. */
#pragma once

#include "hw/core/nic.h"
#include "hw/core/work.h"

struct cq {
	/* Set before cq_add(). */
	owner_t owner;
	void *cookie;
	struct uar *uar;
	LIST_ENTRY(cq) uar_link;
	struct mtt buffer;
	uint64_t record;
	uint32_t cqe_size;
	bool reserved;
	uint32_t depth; /* entries in the ring */
	bool raises_events;
	bool ignore_overrun;
	void *rings;

	struct nic *nic;
	uint32_t cqn;
	uint32_t users;	   /* QPs and SRQs */
	uint32_t producer; /* entries written */
	uint32_t events;   /* completion events raised */
	bool overrun;

	uint32_t room;	    /* entries known to be free; zero it when `depth` changes */
	uint32_t announced; /* `producer` at the last event */
	uint32_t solicited; /* `producer` after the last solicited or failed completion */
	bool armed, solicited_only;
	uint32_t arm_consumer; /* the index that came with the arming, on the scale of `producer` */
	bool written;
	LIST_ENTRY(cq) written_link;
	STAILQ_HEAD(, late_completion) late;
	struct timer late_timer;
};

/* Gives it a number. */
int cq_add(struct nic *nic, struct cq *cq, struct refusal *why);
void cq_remove(struct cq *cq);
/* Asks for one event. `unread` entries lie past the consumer index of the doorbell. */
void cq_arm(struct cq *cq, bool solicited_only, uint32_t unread);
void cq_complete(struct cq *cq, struct completion *completion);
/* For the journal. The first puts an entry behind any that are held back, and the second before. */
void cq_add_entry(struct cq *cq, const struct completion *completion, uint64_t delay);
void cq_write_entry(struct cq *cq, const struct completion *completion);
/* The latest entry has not reached the ring, and never will. */
void cq_take_back_entry(struct cq *cq);
/*
 * A queue that is no QP writes entry cq->producer itself, between these two. The first gives false
 * if the CQ has failed, and the second takes the result of the write. Its `qp` is NULL.
 */
bool cq_begin_entry(struct cq *cq, const struct qp *qp);
void cq_end_entry(struct cq *cq, int err, bool solicited);
/* Raises IBV_EVENT_CQ_ERR, and fails the QPs that complete into it. */
void cq_fail(struct cq *cq, const struct refusal *why);
/* Drops the completions of a QP that a fault rule is still holding back. */
void cq_forget_qp(struct cq *cq, const struct qp *qp);
/* The same for the receives of an SRQ. */
void cq_forget_srq(struct cq *cq, const struct srq *srq);
/* The CQEs queued so far have landed. */
void cq_notify_written(struct nic *nic);
