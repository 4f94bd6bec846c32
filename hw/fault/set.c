/* Adds and removes rules, and carries out those that are events. */
#include "hw/fault/set.h"

#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"

unsigned int fault_count(const struct nic *nic)
{
	return nic->faults ? nic->faults->count : 0;
}

struct fault_status fault_query(const struct nic *nic, unsigned int index)
{
	const struct fault *fault = TAILQ_FIRST(&nic->faults->list);

	while (index--)
		fault = TAILQ_NEXT(fault, link);
	return (struct fault_status){ fault->rule.text, fault->owner, fault->seen, fault->hits };
}

static void fault_remove(struct fault *fault)
{
	struct nic *nic = fault->nic;

	timer_stop(&nic->timers, &fault->strike);
	timer_stop(&nic->timers, &fault->port_timer);
	TAILQ_REMOVE(&nic->faults->list, fault, link);
	nic->faults->count--;
	free(fault);
}

static bool is_spent(const struct fault *fault)
{
	return fault_rule_is_event(&fault->rule) && !fault->rule.on_packet &&
	       !timer_running(&fault->strike) && !fault->holds_port;
}

/* Removes the events that are over, and brings the port and the link in line with the rest. */
static void settle(struct nic *nic)
{
	bool down = false;

	for (struct fault *next, *fault = TAILQ_FIRST(&nic->faults->list); fault; fault = next) {
		next = TAILQ_NEXT(fault, link);
		down |= fault->holds_port;
		if (is_spent(fault))
			fault_remove(fault);
	}
	if (!nic->faults->count) {
		free(nic->faults);
		nic->faults = NULL;
	}
	link_impair(nic->link, nic->faults ? fault_judge : NULL);
	if (down != nic->port_down && !nic->dead)
		nic_set_port(nic, !down);
}

static void remove_faults(struct nic *nic, bool all, owner_t owner)
{
	unsigned int before = fault_count(nic);
	struct qp *qp;

	if (!nic->faults)
		return;
	for (struct fault *next, *fault = TAILQ_FIRST(&nic->faults->list); fault; fault = next) {
		next = TAILQ_NEXT(fault, link);
		if (all || fault->owner == owner)
			fault_remove(fault);
	}
	if (fault_count(nic) == before)
		return;
	/* Any of them may have been waiting on a rule that is gone. */
	ID_TABLE_FOREACH(qp, &nic->qps)
		if (timer_running(&qp->pace))
			timer_start(&nic->timers, &qp->pace, nic->now);
	settle(nic);
}

void faults_clear(struct nic *nic)
{
	remove_faults(nic, true, 0);
}

void faults_forget(struct nic *nic, owner_t owner)
{
	remove_faults(nic, false, owner);
}

/* A queue is named by its number, or through a QP that uses it, or else they are all meant. */
static bool aims_at(const struct fault *fault, owner_t owner, uint32_t number, bool used_by_qp)
{
	if (fault->rule.has_queue)
		return fault->rule.queue == number;
	return fault->qpn ? used_by_qp : owner && fault_watches(fault, owner, 0);
}

/* Returns how many objects a fatal event aims at. It fails them unless `why` is NULL. */
static unsigned int fail_victims(const struct fault *fault, const struct refusal *why)
{
	struct nic *nic = fault->nic;
	struct qp *qp, *user = id_table_get(&nic->qps, fault->qpn);
	unsigned int victims = 0;
	struct srq *srq;
	struct cq *cq;

	if (fault->rule.kind == FAULT_FATAL_QP) {
		ID_TABLE_FOREACH(qp, &nic->qps)
			if (aims_at(fault, qp->owner, qp->qpn, qp == user) && ++victims && why)
				qp_fail(qp, IBV_EVENT_QP_FATAL, why);
	} else if (fault->rule.kind == FAULT_FATAL_CQ) {
		ID_TABLE_FOREACH(cq, &nic->cqs)
			if (aims_at(fault, cq->owner, cq->cqn,
				    user && (user->send_cq == cq || user->recv_cq == cq)) &&
			    ++victims && why)
				cq_fail(cq, why);
	} else {
		ID_TABLE_FOREACH(srq, &nic->srqs)
			if (aims_at(fault, srq->owner, srq->srqn, user && user->srq == srq) &&
			    ++victims && why)
				srq_fail(srq, why);
	}
	return victims;
}

bool fault_has_victim(struct nic *nic, const struct fault_rule *rule, owner_t owner)
{
	return fail_victims(
		&(struct fault){ .rule = *rule, .nic = nic, .owner = owner, .qpn = rule->qpn },
		NULL);
}

static void release_port(struct fault *fault)
{
	fault->holds_port = false;
	timer_stop(&fault->nic->timers, &fault->port_timer);
}

static void port_timer_expired(struct timer *timer)
{
	struct fault *fault = container_of(timer, struct fault, port_timer);

	release_port(fault);
	settle(fault->nic);
}

/* May free the fault. */
static void strike(struct timer *timer)
{
	struct fault *other, *fault = container_of(timer, struct fault, strike);
	struct nic *nic = fault->nic;
	struct refusal why;

	refuse(&why, "fault-rule", 0, "failed by the fault rule '%s'", fault->rule.text);
	fault->hits += !fault->rule.on_packet;
	switch (fault->rule.kind) {
	case FAULT_PORT_DOWN:
		fault->holds_port = true;
		if (fault->rule.duration)
			timer_start(&nic->timers, &fault->port_timer,
				    nic->now + fault->rule.duration);
		break;
	case FAULT_PORT_UP:
		TAILQ_FOREACH(other, &nic->faults->list, link)
			release_port(other);
		break;
	case FAULT_FATAL_DEVICE:
		nic_explain(nic, fault->owner, NOTE_ROUTINE, "fault-rule", "%s", why.text);
		nic_fail(nic);
		break;
	default:
		fail_victims(fault, &why);
	}
	settle(nic);
}

/* Each rule of each NIC draws from a sequence of its own, which other traffic does not advance. */
static uint64_t derive_seed(const struct nic *nic)
{
	uint64_t seed = nic->config.seed;

	for (const char *c = nic->config.name; *c; c++)
		seed = random_next(&seed) + *c;
	return random_next(&seed) + fault_count(nic);
}

void fault_add(struct nic *nic, const struct fault_rule *rule, owner_t owner)
{
	struct fault *fault = xzalloc(sizeof(*fault));
	bool event = fault_rule_is_event(rule);

	*fault = (struct fault){
		.rule = *rule,
		.nic = nic,
		.owner = owner,
		.random = derive_seed(nic),
		.start = nic->now + rule->after,
		.end = rule->duration && !event ? nic->now + rule->after + rule->duration : NEVER,
		.strike.expired = strike,
		.qpn = rule->qpn,
		.port_timer.expired = port_timer_expired,
	};
	if (!nic->faults) {
		nic->faults = xzalloc(sizeof(*nic->faults));
		TAILQ_INIT(&nic->faults->list);
	}
	TAILQ_INSERT_TAIL(&nic->faults->list, fault, link);
	nic->faults->count++;
	link_impair(nic->link, fault_judge);
	if (event && !rule->on_packet && rule->after)
		timer_start(&nic->timers, &fault->strike, fault->start);
	else if (event && !rule->on_packet)
		strike(&fault->strike);
}
