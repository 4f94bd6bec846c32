/* Completion queues: overrun, arming and events. */
#pragma once

#include "hw/core/work.h"
#include "hw/nic.h"

struct cq {
	/* Set before cq_add(). */
	owner_t owner;
	uint32_t depth; /* entries in the ring */
	bool has_channel;
	bool ignore_overrun;
	void *rings;

	struct nic *nic;
	uint32_t cqn;
	uint32_t producer; /* entries written */
	uint32_t events;   /* completion events raised */
	bool overrun;

	uint32_t room;	    /* entries known to be free; zero it when `depth` changes */
	uint32_t announced; /* `producer` at the last event */
	uint32_t solicited; /* `producer` after the last solicited or failed completion */
	bool written;
	LIST_ENTRY(cq) written_link;
	STAILQ_HEAD(, late_completion) late;
	struct timer late_timer;
};

/* Gives it a number; -ENOMEM past max_cq. */
int cq_add(struct nic *nic, struct cq *cq);
void cq_remove(struct cq *cq);
/* The CQ may have been armed. */
void cq_ring(struct cq *cq);
void cq_complete(struct cq *cq, struct completion *completion);
/* Raises IBV_EVENT_CQ_ERR, and fails the QPs that complete into it. */
void cq_fail(struct cq *cq, const char *why);
/* Drops the completions of a QP that a fault rule is still holding back. */
void cq_forget_qp(struct cq *cq, const struct qp *qp);
/* The CQEs queued so far have landed. */
void cq_notify_written(struct nic *nic);
