/* Shared receive queues. */
#pragma once

#include "hw/core/work.h"
#include "hw/nic.h"

struct srq {
	/* Set before srq_add(). */
	owner_t owner;
	uint32_t pd;
	uint32_t xrcd; /* with `cq`, for an XRC SRQ */
	struct cq *cq;
	uint32_t limit; /* an event is due when fewer are posted; then it is 0 again */
	void *rings;

	struct nic *nic;
	uint32_t srqn;
	bool failed;
	struct recv_list returned; /* taken for messages that never ended */
};

/* Gives it a number; -ENOMEM past max_srq. */
int srq_add(struct nic *nic, struct srq *srq);
void srq_remove(struct srq *srq);
/* NULL if none is posted. */
struct recv_wr *srq_take(struct srq *srq);
/* Raises IBV_EVENT_SRQ_ERR, and fails the QPs that receive from it. */
void srq_fail(struct srq *srq, const char *why);
