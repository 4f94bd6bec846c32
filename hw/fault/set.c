/* Adds and removes rules, and carries out those that are events. */
#include "hw/fault/set.h"

#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "util/shortage.h"

/* So that other clients' QPs go on while a rule fails very many queues. */
#define VICTIMS_PER_ROUND 256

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

	timer_stop(&nic->timers, &fault->event_timer);
	timer_stop(&nic->timers, &fault->hold_timer);
	TAILQ_REMOVE(&nic->faults->list, fault, link);
	nic->faults->count--;
	free(fault);
}

static bool is_spent(const struct fault *fault)
{
	return fault_rule_is_event(&fault->rule) && !fault->rule.on_packet &&
	       !timer_running(&fault->event_timer) && !fault->holds;
}

/* Removes the events that are over, and brings the NIC and the link in line with the rest. */
static void apply_rules(struct nic *nic)
{
	struct nic_outage outage = { 0 };

	for (struct fault *next, *fault = TAILQ_FIRST(&nic->faults->list); fault; fault = next) {
		next = TAILQ_NEXT(fault, link);
		if (fault->holds) {
			outage.port |= fault->rule.kind == FAULT_PORT_DOWN;
			outage.address |= fault->rule.drops_gids;
			outage.device |= fault->rule.kind == FAULT_DEVICE_REMOVE;
		}
		if (is_spent(fault))
			fault_remove(fault);
	}
	if (!nic->faults->count) {
		free(nic->faults);
		nic->faults = NULL;
	}
	link_impair(nic->link, nic->faults ? fault_judge : NULL);
	nic_set_outage(nic, outage);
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
	apply_rules(nic);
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

static enum nic_object victim_kind(const struct fault_rule *rule)
{
	if (rule->kind == FAULT_FATAL_QP)
		return NIC_QP;
	return rule->kind == FAULT_FATAL_CQ ? NIC_CQ : NIC_SRQ;
}

static bool is_victim(const struct fault *fault, uint32_t number)
{
	const struct nic *nic = fault->nic;
	const struct qp *qp, *user = id_table_get(&nic->qps, fault->qpn);
	const struct srq *srq;
	const struct cq *cq;

	switch (victim_kind(&fault->rule)) {
	case NIC_QP:
		qp = id_table_get(&nic->qps, number);
		return aims_at(fault, qp->owner, number, qp == user);
	case NIC_CQ:
		cq = id_table_get(&nic->cqs, number);
		return aims_at(fault, cq->owner, number,
			       user && (user->send_cq == cq || user->recv_cq == cq));
	default:
		srq = id_table_get(&nic->srqs, number);
		return aims_at(fault, srq->owner, number, user && user->srq == srq);
	}
}

/* The lowest number from `first` on of a queue that a fatal event aims at, or NO_OBJECT. */
static uint32_t next_victim(const struct fault *fault, uint32_t first)
{
	enum nic_object kind = victim_kind(&fault->rule);
	uint32_t number = nic_next_object(fault->nic, kind, first);

	while (number != NO_OBJECT && !is_victim(fault, number))
		number = nic_next_object(fault->nic, kind, number + 1);
	return number;
}

static void fail_victims(struct fault *fault, const struct refusal *why)
{
	struct nic *nic = fault->nic;
	uint32_t number = next_victim(fault, fault->resume_at);

	for (int i = 0; i < VICTIMS_PER_ROUND && number != NO_OBJECT; i++) {
		if (fault->rule.kind == FAULT_FATAL_QP)
			qp_fail(id_table_get(&nic->qps, number), IBV_EVENT_QP_FATAL, why);
		else if (fault->rule.kind == FAULT_FATAL_CQ)
			cq_fail(id_table_get(&nic->cqs, number), why);
		else
			srq_fail(id_table_get(&nic->srqs, number), why);
		number = next_victim(fault, number + 1);
	}
	fault->resume_at = number == NO_OBJECT ? 0 : number;
	if (fault->resume_at)
		timer_start(&nic->timers, &fault->event_timer, nic->now + 1);
}

bool fault_has_victim(struct nic *nic, const struct fault_rule *rule, owner_t owner)
{
	struct fault fault = { .rule = *rule, .nic = nic, .owner = owner, .qpn = rule->qpn };

	return next_victim(&fault, 0) != NO_OBJECT;
}

static void hold(struct fault *fault)
{
	struct nic *nic = fault->nic;

	fault->holds = true;
	if (fault->rule.duration)
		timer_start(&nic->timers, &fault->hold_timer, nic->now + fault->rule.duration);
}

static void release_holds(struct nic *nic, enum fault_kind kind)
{
	struct fault *fault;

	TAILQ_FOREACH(fault, &nic->faults->list, link) {
		if (fault->rule.kind == kind) {
			fault->holds = false;
			timer_stop(&nic->timers, &fault->hold_timer);
		}
	}
}

static void hold_timer_expired(struct timer *timer)
{
	struct fault *fault = container_of(timer, struct fault, hold_timer);

	fault->holds = false;
	if (fault->rule.kind == FAULT_FATAL_DEVICE)
		nic_recover(fault->nic);
	apply_rules(fault->nic);
}

/* May free the fault. */
static void fire_event(struct timer *timer)
{
	struct fault *fault = container_of(timer, struct fault, event_timer);
	struct nic *nic = fault->nic;
	struct refusal why;

	refuse(&why, "fault-rule", 0, "failed by the fault rule '%s'", fault->rule.text);
	if (!fault->rule.on_packet && !fault->resume_at)
		fault->hits++;
	switch (fault->rule.kind) {
	case FAULT_PORT_DOWN:
	case FAULT_DEVICE_REMOVE:
		hold(fault);
		break;
	case FAULT_PORT_UP:
		release_holds(nic, FAULT_PORT_DOWN);
		break;
	case FAULT_DEVICE_ADD:
		release_holds(nic, FAULT_DEVICE_REMOVE);
		release_holds(nic, FAULT_FATAL_DEVICE);
		nic_recover(nic);
		break;
	case FAULT_FATAL_DEVICE:
		nic_explain(nic, fault->owner, NOTE_ROUTINE, "fault-rule", "%s", why.text);
		nic_fail(nic);
		if (fault->rule.duration)
			hold(fault);
		break;
	default:
		fail_victims(fault, &why);
	}
	apply_rules(nic);
}

/* Each rule of each NIC draws from a sequence of its own, which other traffic does not advance. */
static uint64_t derive_seed(const struct nic *nic)
{
	uint64_t seed = nic->config.seed;

	for (const char *c = nic->config.name; *c; c++)
		seed = random_next(&seed) + *c;
	return random_next(&seed) + fault_count(nic);
}

int fault_add(struct nic *nic, const struct fault_rule *rule, owner_t owner, struct refusal *why)
{
	struct fault *fault = malloc(sizeof(*fault));
	bool event = fault_rule_is_event(rule);

	if (fault && !nic->faults) {
		nic->faults = calloc(1, sizeof(*nic->faults));
		if (nic->faults)
			TAILQ_INIT(&nic->faults->list);
	}
	if (!fault || !nic->faults) {
		free(fault);
		return refuse_memory(why, "a fault rule");
	}
	*fault = (struct fault){
		.rule = *rule,
		.nic = nic,
		.owner = owner,
		.random = derive_seed(nic),
		.start = nic->now + rule->after,
		.end = rule->duration && !event ? nic->now + rule->after + rule->duration : NEVER,
		.event_timer.expired = fire_event,
		.qpn = rule->qpn,
		.hold_timer.expired = hold_timer_expired,
	};
	TAILQ_INSERT_TAIL(&nic->faults->list, fault, link);
	nic->faults->count++;
	link_impair(nic->link, fault_judge);
	if (rule->kind == FAULT_CALL)
		nic_raise(nic, (struct nic_event){ .kind = NIC_EVENT_CALL_RULE });
	if (event && !rule->on_packet && rule->after)
		timer_start(&nic->timers, &fault->event_timer, fault->start);
	else if (event && !rule->on_packet)
		fire_event(&fault->event_timer);
	return 0;
}
