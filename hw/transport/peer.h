/*
 * A fabric pauses a sender before a receiver's buffer fills; UDP drops instead. So all the QPs
 * that send to one remote address share a window that fits its socket, and take turns at it.
 */
#pragma once

#include <sys/queue.h>

#include "util/base.h"

struct peer;
struct qp;

/* One QP's part in its peer's window. */
struct share {
	struct peer *peer; /* NULL while packets loop back */
	uint32_t packets;  /* charged */
	uint32_t cost;	   /* of each */
	bool waiting;
	TAILQ_ENTRY(qp) link;
};

void peer_join(struct qp *qp);
void peer_leave(struct qp *qp);
/* The most packets that one burst or one READ request may take. */
uint32_t peer_stride(const struct qp *qp);
/* How many packets it may send now. */
uint32_t peer_allowance(const struct qp *qp);
/* It now has this many packets in the window. */
void peer_charge(struct qp *qp, uint32_t packets);
/* After its turn: joins the line if it was `blocked`, at the back if it had sent, or leaves it. */
void peer_end_turn(struct qp *qp, bool blocked, bool sent);
