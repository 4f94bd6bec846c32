#include "hw/transport/pacing.h"

#include "hw/core/qp.h"

/* How often a full socket is looked at. */
#define WATCH_INTERVAL (50 * USEC)
/* A socket that cannot be seen gets half a window in each interval. */
#define FIRST_INTERVAL (100 * USEC)
#define SHORTEST_INTERVAL (10 * USEC)
#define LONGEST_INTERVAL MSEC
/* Loss doubles the interval, and each one without loss shortens it by this fraction. */
#define RECOVERY_DIVISOR 128

static void wake_next(struct peer *peer)
{
	struct fair_entry *next = fair_queue_first(&peer->pacing.waiters);

	if (next)
		qp_schedule(container_of(next, struct qp, share.pacing_wait));
}

static void credit_is_due(struct timer *timer)
{
	wake_next(container_of(timer, struct peer, pacing.timer));
}

void pacing_init(struct peer *peer)
{
	fair_queue_init(&peer->pacing.waiters);
	peer->pacing.interval = FIRST_INTERVAL;
	peer->pacing.timer.expired = credit_is_due;
}

/* Gives credit for at least one packet of `cost`, or else sets when to try again. */
static void renew_credit(struct peer *peer, uint32_t cost)
{
	struct nic *nic = peer->nic;
	uint32_t window = MAX(nic->port->window, 2 * cost);
	uint64_t interval = peer->pacing.interval;
	struct link_backlog backlog;

	if (nic->now < peer->pacing.next_credit_at)
		return;
	backlog = link_backlog(nic->link, &peer->route);
	if (!backlog.is_known) {
		peer->pacing.credit = window / 2;
		peer->pacing.next_credit_at = nic->now + interval;
		peer->pacing.interval =
			MAX(SHORTEST_INTERVAL, interval - interval / RECOVERY_DIVISOR);
	} else if (backlog.cost <= window / 2) {
		peer->pacing.credit = window - backlog.cost;
	} else {
		peer->pacing.next_credit_at = nic->now + WATCH_INTERVAL;
	}
}

uint32_t pacing_admit(struct qp *qp, uint32_t packets)
{
	struct peer *peer = qp->share.peer;
	struct fair_entry *entry = &qp->share.pacing_wait;
	uint32_t cost = link_cost(qp->attr.mtu), admitted;

	fair_queue_add(&peer->pacing.waiters, entry, qp->owner);
	if (!fair_queue_is_next(&peer->pacing.waiters, entry))
		return 0;
	if (peer->pacing.credit < cost)
		renew_credit(peer, cost);
	admitted = MIN(packets, peer->pacing.credit / cost);
	peer->pacing.credit -= admitted * cost;
	if (admitted)
		pacing_withdraw(qp);
	else
		timer_start(&qp->nic->timers, &peer->pacing.timer, peer->pacing.next_credit_at);
	return admitted;
}

void pacing_saw_loss(struct qp *qp)
{
	struct peer *peer = qp->share.peer;

	peer->pacing.interval = MIN(LONGEST_INTERVAL, 2 * peer->pacing.interval);
}

void pacing_withdraw(struct qp *qp)
{
	if (!qp->share.pacing_wait.queued)
		return;
	fair_queue_remove(&qp->share.peer->pacing.waiters, &qp->share.pacing_wait);
	wake_next(qp->share.peer);
}
