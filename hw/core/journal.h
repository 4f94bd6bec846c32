/*
 * What the device has queued for writing since the last sync. Data and the CQEs that report it go
 * to the host together, so a write can turn out to be lost after its request has been completed.
 * The host then keeps the CQEs back, and the journal writes them again with the truth.
 */
#pragma once

#include "hw/core/work.h"
#include "hw/host.h"

struct cq;
struct nic;

/* One side of a QP, from the loss of a write until the QP has failed. */
struct lost_write {
	struct qp *qp; /* NULL while there is none */
	SLIST_ENTRY(lost_write) link;
	uint32_t psn;
	bool owner_gone;
	bool has_request; /* a work request took the blame, and has had its error CQE */
	bool may_repeat;  /* the next completion, if it has `index`, is that request's once more */
	uint32_t index;
};

struct journal *journal_new(void);
void journal_prefetch(const struct journal *journal);

/*
 * The DMA writes up to journal_end() place the packet `psn`: for `wr` at the requester, and for
 * resp.recv, or with no receive, at the responder. False if they must be left out, because that
 * side has lost an earlier write.
 */
bool journal_begin_response(struct qp *qp, const struct send_wr *wr, uint32_t psn);
bool journal_begin_request(struct qp *qp, uint32_t psn, bool uses_receive);
/* The same for a CQE. It needs journal_make_room() first. */
void journal_begin_completion(struct cq *cq, const struct completion *completion);
void journal_end(struct nic *nic);
void journal_make_room(struct nic *nic);

/*
 * For a queue that is no QP: the DMA writes between these two are made at once, by themselves.
 * -EFAULT if any is lost.
 */
void journal_begin_direct(struct nic *nic);
int journal_end_direct(struct nic *nic, struct refusal *why);

/* Turns a completion that follows a lost write into a flush. False if it must be dropped. */
bool journal_amend(struct completion *completion);
/* Makes the queued writes. It changes no QP's state, so it is safe in the middle of a request. */
void journal_sync(struct nic *nic);
/* Fails the QPs that have lost writes. It must come before any of them sends again. */
void journal_fail_qps(struct nic *nic);
