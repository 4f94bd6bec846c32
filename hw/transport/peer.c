#include "hw/transport/peer.h"

#include <stdlib.h>

#include "hw/core/qp.h"
#include "hw/transport/pacing.h"
#include "hw/transport/window.h"
#include "util/shortage.h"

static struct peer *find_or_add(struct nic *nic, const struct route *route)
{
	struct peer *peer;

	LIST_FOREACH(peer, &nic->peers, link)
		if (gid_equal(&peer->route.dst, &route->dst))
			return peer;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->nic = nic;
	peer->route = *route;
	window_init(peer);
	pacing_init(peer);
	LIST_INSERT_HEAD(&nic->peers, peer, link);
	return peer;
}

int peer_join(struct qp *qp, const struct route *route, struct refusal *why)
{
	struct peer *peer = NULL;

	if (qp->transport->reliable && !link_loops_back(qp->nic->link, route)) {
		peer = find_or_add(qp->nic, route);
		if (!peer)
			return refuse_memory(why, "the QP's path");
		peer->users++;
	}
	peer_leave(qp);
	qp->share.peer = peer;
	return 0;
}

void peer_leave(struct qp *qp)
{
	struct peer *peer = qp->share.peer;

	if (!peer)
		return;
	window_withdraw(qp);
	pacing_withdraw(qp);
	qp->share.peer = NULL;
	if (--peer->users)
		return;
	timer_stop(&qp->nic->timers, &peer->window.timer);
	timer_stop(&qp->nic->timers, &peer->pacing.timer);
	LIST_REMOVE(peer, link);
	free(peer);
}

bool peer_paces(const struct qp *qp, uint32_t packets)
{
	/* A window is three eighths of a socket, so this is nearly all of one. */
	uint64_t most = (uint64_t)qp->nic->port->window * 5 / 2;

	return qp->share.peer && (uint64_t)packets * link_cost(qp->attr.mtu) > most;
}
