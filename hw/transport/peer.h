/*
 * A fabric pauses a sender before a receiver's buffer fills; UDP drops instead. So the reliable QPs
 * that are connected to one remote address share a peer, which keeps them from filling a socket.
 * window.c limits what their requesters have outstanding, and pacing.c spreads out the responses
 * that are too long for any window.
 */
#pragma once

#include "util/fair_queue.h"
#include "util/refusal.h"
#include "util/timer.h"
#include "wire/addr.h"

struct qp;

/* Amounts are in the units of link_cost(). */
struct peer {
	LIST_ENTRY(peer) link;
	struct nic *nic;
	struct route route; /* of the QP that came first */
	uint32_t users;

	struct {
		uint64_t charged;
		TAILQ_HEAD(, qp) holders; /* the QPs that are charged, by when they last sent */
		struct fair_queue waiters;
		uint64_t moved_at; /* when a response last came */
		struct timer timer;
	} window;

	struct {
		uint32_t credit;
		uint64_t interval; /* between credits, where the peer's socket cannot be seen */
		uint64_t next_credit_at;
		struct fair_queue waiters;
		struct timer timer;
	} pacing;
};

/* One QP's part in its peer. */
struct peer_share {
	struct peer *peer;  /* NULL for an unreliable QP, and while packets loop back */
	uint32_t charged;   /* packets */
	uint64_t active_at; /* when it last sent a request or got a response */
	bool may_probe;	    /* it may send once, however full the window is */
	TAILQ_ENTRY(qp) holder_link;
	struct fair_entry window_wait, pacing_wait;
};

/* Leaves its peer, if it has one, for the one that `route` leads to. A refusal changes nothing. */
int peer_join(struct qp *qp, const struct route *route, struct refusal *why);
void peer_leave(struct qp *qp);
/*
 * Whether a READ response of this many packets is too long for the requester's socket. Its
 * responder then paces it, and its requester does not make room for it.
 */
bool peer_paces(const struct qp *qp, uint32_t packets);
