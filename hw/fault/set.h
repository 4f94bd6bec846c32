/* The rules in force on one NIC. */
#pragma once

#include "hw/core/qp.h"
#include "hw/fault/match.h"
#include "hw/faults.h"

struct fault {
	TAILQ_ENTRY(fault) link;
	struct fault_rule rule;
	struct nic *nic;
	/* The client that set it, whose own work alone it watches unless it names a QP; or 0. */
	owner_t owner;
	uint64_t random;
	uint64_t start, end;
	uint64_t seen, hits;
	/* For a delay, when its last packet leaves. For a rate, when the line is free again. */
	uint64_t busy_until;

	struct timer event_timer; /* runs while an event is due */
	uint32_t qpn;		  /* whose packet set it off */
	uint32_t resume_at;	  /* the next queue that it is to fail; 0 unless it has begun */
	bool holds;		  /* it keeps the port down, or the device away or failed */
	struct timer hold_timer;
};

struct faults {
	TAILQ_HEAD(, fault) list;
	unsigned int count;
};

/* For link_impair(). */
link_judge fault_judge;

/* Whether it watches what this client does with this QP. `qpn` is 0 where there is none. */
static inline bool fault_watches(const struct fault *fault, owner_t owner, uint32_t qpn)
{
	const struct qp *qp1 = fault->nic->qp1;

	/* A guest's QP1 has an ordinary number too. */
	if (fault->rule.qpn == QPN_GSI && qp1)
		return qp1->qpn == qpn;
	if (fault->rule.qpn)
		return fault->rule.qpn == qpn;
	return !fault->owner || fault->owner == owner;
}
