/* Shared receive queues. */
#pragma once

#include "hw/core/nic.h"
#include "hw/core/work.h"

struct srq {
	/* Set before srq_add(). */
	owner_t owner;
	void *cookie;
	struct uar *uar; /* may be NULL */
	struct mtt buffer;
	uint32_t depth;
	uint32_t pd;
	uint32_t xrcd; /* with `cq`, for an XRC SRQ */
	struct cq *cq;
	uint32_t limit; /* an event is due when fewer are posted; then it is 0 again */
	void *rings;

	struct nic *nic;
	uint32_t srqn;
	uint32_t users; /* QPs */
	bool failed;
	struct recv_list returned; /* taken for messages that never ended */
};

/* Gives it a number. */
int srq_add(struct nic *nic, struct srq *srq, struct refusal *why);
/* The XRC SRQ of this number in the domain of `qp`, or NULL. */
struct srq *srq_find_xrc(const struct qp *qp, uint32_t srqn);
void srq_remove(struct srq *srq);
/* NULL if none is posted. */
struct recv_wr *srq_take(struct srq *srq);
/* Raises IBV_EVENT_SRQ_ERR, and fails the QPs that receive from it. */
void srq_fail(struct srq *srq, const struct refusal *why);
