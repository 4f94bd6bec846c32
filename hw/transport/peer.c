#include "hw/transport/peer.h"

#include <stdlib.h>

#include "hw/core/qp.h"

/* A quarter of the PSN space, so that distances within a message stay unambiguous. */
#define LOOPBACK_STRIDE (1U << 22)

struct peer {
	LIST_ENTRY(peer) link;
	struct gid addr;
	uint32_t users;
	uint64_t charged;
	TAILQ_HEAD(, qp) line;
};

void peer_join(struct qp *qp)
{
	const struct gid *addr = &qp->attr.route.dst;
	struct nic *nic = qp->nic;
	struct peer *peer;

	if (!qp->transport->reliable || link_loops_back(nic->link, &qp->attr.route))
		return;
	LIST_FOREACH(peer, &nic->peers, link)
		if (gid_equal(&peer->addr, addr))
			break;
	if (!peer) {
		peer = xzalloc(sizeof(*peer));
		peer->addr = *addr;
		TAILQ_INIT(&peer->line);
		LIST_INSERT_HEAD(&nic->peers, peer, link);
	}
	peer->users++;
	qp->req.share = (struct share){ .peer = peer, .cost = link_cost(qp->attr.mtu) };
}

void peer_leave(struct qp *qp)
{
	struct peer *peer = qp->req.share.peer;

	if (!peer)
		return;
	peer_end_turn(qp, false, false);
	peer_charge(qp, 0);
	qp->req.share.peer = NULL;
	if (!--peer->users) {
		LIST_REMOVE(peer, link);
		free(peer);
	}
}

uint32_t peer_stride(const struct qp *qp)
{
	const struct share *share = &qp->req.share;

	/* Half the window, so that one half is on its way while the other is acknowledged. */
	return share->peer ? MAX(1, qp->nic->port->window / share->cost / 2) : LOOPBACK_STRIDE;
}

uint32_t peer_allowance(const struct qp *qp)
{
	const struct share *share = &qp->req.share;
	const struct peer *peer = share->peer;
	uint32_t window = qp->nic->port->window;

	if (!peer)
		return LOOPBACK_STRIDE;
	if (!TAILQ_EMPTY(&peer->line) && TAILQ_FIRST(&peer->line) != qp)
		return 0;
	if (!peer->charged)
		return peer_stride(qp);
	return peer->charged < window ?
		       MIN(peer_stride(qp), (window - peer->charged) / share->cost) :
		       0;
}

static void call_next(struct peer *peer)
{
	if (!TAILQ_EMPTY(&peer->line))
		qp_schedule(TAILQ_FIRST(&peer->line));
}

void peer_charge(struct qp *qp, uint32_t packets)
{
	struct share *share = &qp->req.share;

	if (!share->peer)
		return;
	share->peer->charged += ((int64_t)packets - share->packets) * share->cost;
	if (packets < share->packets)
		call_next(share->peer);
	share->packets = packets;
}

void peer_end_turn(struct qp *qp, bool blocked, bool sent)
{
	struct share *share = &qp->req.share;
	bool leaves = share->waiting && (sent || !blocked);

	if (!share->peer)
		return;
	if (leaves) {
		TAILQ_REMOVE(&share->peer->line, qp, req.share.link);
		share->waiting = false;
	}
	if (blocked && !share->waiting) {
		TAILQ_INSERT_TAIL(&share->peer->line, qp, req.share.link);
		share->waiting = true;
	}
	/* A turn also ends at the stride, with some of the window left. */
	if (leaves || (blocked && sent))
		call_next(share->peer);
}
