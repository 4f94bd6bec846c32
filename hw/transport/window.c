#include "hw/transport/window.h"

#include "hw/core/qp.h"

/*
 * A QP whose remote end is gone gets no response, and must not keep its share from the others. So
 * while any QP waits, we look this often for other signs that packets have left the socket.
 */
#define CHECK_INTERVAL MSEC
/* No healthy QP is silent for this long while its peer is running. */
#define SUSPECT_SILENCE (10 * MSEC)
/* After this long without a response, packets are lost rather than in the peer's socket. */
#define CHARGE_LIFETIME (100 * MSEC)

static struct qp *waiter(struct fair_entry *entry)
{
	return container_of(entry, struct qp, share.window_wait);
}

static void wake_next(struct peer *peer)
{
	struct fair_entry *next = fair_queue_first(&peer->window.waiters);

	if (next)
		qp_schedule(waiter(next));
}

static void reduce_charge(struct qp *qp, uint32_t packets)
{
	struct peer_share *share = &qp->share;
	struct peer *peer = share->peer;

	if (packets >= share->charged)
		return;
	peer->window.charged -= (uint64_t)(share->charged - packets) * link_cost(qp->attr.mtu);
	share->charged = packets;
	if (!packets)
		TAILQ_REMOVE(&peer->window.holders, qp, share.holder_link);
	wake_next(peer);
}

/* Frees the shares that have had no response for `silence`, among the holders before `end`. */
static void release_silent(struct peer *peer, const struct qp *end, uint64_t silence)
{
	for (struct qp *qp = TAILQ_FIRST(&peer->window.holders), *next; qp != end; qp = next) {
		next = TAILQ_NEXT(qp, share.holder_link);
		if (qp->share.active_at + silence <= peer->nic->now)
			reduce_charge(qp, 0);
	}
}

static bool owner_holds_share(const struct peer *peer, owner_t owner)
{
	const struct qp *qp;

	TAILQ_FOREACH(qp, &peer->window.holders, share.holder_link)
		if (qp->owner == owner)
			return true;
	return false;
}

/* The response to a probe shows that the peer is running, and has read what came before it. */
static void allow_probes(struct peer *peer)
{
	struct fair_entry *entry;

	FAIR_QUEUE_FOREACH_OWNER(entry, &peer->window.waiters) {
		struct qp *qp = waiter(entry);

		if (!owner_holds_share(peer, qp->owner)) {
			qp->share.may_probe = true;
			qp_schedule(qp);
		}
	}
}

static void unblock(struct peer *peer)
{
	struct nic *nic = peer->nic;
	struct link_backlog backlog = link_backlog(nic->link, &peer->route);
	bool socket_is_empty = backlog.is_known && !backlog.cost;

	release_silent(peer, NULL, socket_is_empty ? CHECK_INTERVAL : CHARGE_LIFETIME);
	if (!socket_is_empty && peer->window.moved_at + SUSPECT_SILENCE <= nic->now)
		allow_probes(peer);
}

static void check_progress(struct timer *timer)
{
	struct peer *peer = container_of(timer, struct peer, window.timer);
	struct nic *nic = peer->nic;

	if (!fair_queue_first(&peer->window.waiters))
		return;
	if (peer->window.moved_at + CHECK_INTERVAL <= nic->now)
		unblock(peer);
	else
		release_silent(peer, NULL, CHARGE_LIFETIME);
	timer_start(&nic->timers, timer, nic->now + CHECK_INTERVAL);
}

void window_init(struct peer *peer)
{
	TAILQ_INIT(&peer->window.holders);
	fair_queue_init(&peer->window.waiters);
	peer->window.timer.expired = check_progress;
}

/* One turn takes half the window, so that one half is on its way while the other is acknowledged.
 */
static uint32_t packets_per_turn(const struct qp *qp)
{
	return MAX(1, qp->nic->port->window / link_cost(qp->attr.mtu) / 2);
}

/* How many of the QP's packets would bring the charges up to `limit`. */
static uint32_t packets_below(const struct qp *qp, uint64_t limit)
{
	uint64_t charged = qp->share.peer->window.charged;

	return charged < limit ? (limit - charged) / link_cost(qp->attr.mtu) : 0;
}

uint32_t window_room(const struct qp *qp)
{
	const struct peer_share *share = &qp->share;
	uint32_t room;

	if (!share->peer)
		return UINT32_MAX;
	if (!fair_queue_is_next(&share->peer->window.waiters, &share->window_wait))
		return share->may_probe;
	room = packets_below(qp, qp->nic->port->window);
	if (share->may_probe || !share->peer->window.charged)
		room = MAX(room, 1);
	return MIN(room, packets_per_turn(qp));
}

bool window_admits(const struct qp *qp, uint32_t packets)
{
	const struct peer_share *share = &qp->share;
	uint64_t limit = qp->nic->port->window;

	if (!share->peer || share->may_probe)
		return true;
	if (!fair_queue_is_next(&share->peer->window.waiters, &share->window_wait))
		return false;
	/* Our socket has a second window, for the peer's requests. A large response borrows it. */
	if (packets > packets_per_turn(qp))
		limit *= 2;
	return !share->peer->window.charged || packets <= packets_below(qp, limit);
}

void window_charge(struct qp *qp, uint32_t packets)
{
	struct peer_share *share = &qp->share;
	struct peer *peer = share->peer;

	if (!peer)
		return;
	if (!peer->window.charged)
		peer->window.moved_at = qp->nic->now;
	if (share->charged)
		TAILQ_REMOVE(&peer->window.holders, qp, share.holder_link);
	TAILQ_INSERT_TAIL(&peer->window.holders, qp, share.holder_link);
	peer->window.charged += (uint64_t)packets * link_cost(qp->attr.mtu);
	share->charged += packets;
	share->active_at = qp->nic->now;
	share->may_probe = false;
}

void window_end_turn(struct qp *qp, bool blocked, bool sent)
{
	struct peer_share *share = &qp->share;
	struct peer *peer = share->peer;
	bool keeps_place = blocked && !sent;
	bool was_waiting = share->window_wait.queued;

	if (!peer)
		return;
	share->may_probe = false;
	if (!keeps_place)
		fair_queue_remove(&peer->window.waiters, &share->window_wait);
	if (blocked)
		fair_queue_add(&peer->window.waiters, &share->window_wait, qp->owner);
	if (blocked && !timer_running(&peer->window.timer))
		timer_start(&qp->nic->timers, &peer->window.timer, qp->nic->now + CHECK_INTERVAL);
	/* The queue has changed, and some of the window may be left for its new head. */
	if (!keeps_place && (was_waiting || blocked))
		wake_next(peer);
}

void window_answered(struct qp *qp, uint32_t outstanding)
{
	struct peer_share *share = &qp->share;
	struct peer *peer = share->peer;

	if (!peer)
		return;
	peer->window.moved_at = share->active_at = qp->nic->now;
	/* A socket is read in order, so whatever was sent before this QP's last packet has left it.
	 */
	if (!outstanding && share->charged)
		release_silent(peer, qp, SUSPECT_SILENCE);
	reduce_charge(qp, outstanding);
}

void window_withdraw(struct qp *qp)
{
	window_end_turn(qp, false, false);
	reduce_charge(qp, 0);
}
