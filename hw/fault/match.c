/* Decides which packets, calls and work requests the rules hit. */
#include "hw/fault/match.h"

#include "hw/core/qp.h"
#include "hw/fault/set.h"

/* Under a rate cap a burst lasts this long, and a late one may catch up by as much. */
#define RATE_SLICE MSEC

static bool in_force(const struct fault *fault)
{
	return fault->nic->now >= fault->start && fault->nic->now < fault->end;
}

static bool applies(const struct fault *fault, enum fault_kind kind, const struct qp *qp)
{
	return fault->rule.kind == kind && in_force(fault) &&
	       fault_watches(fault, qp->owner, qp->qpn);
}

/* Whether nth=, every= and count= pick this occasion, counting from 1. */
static bool is_picked(const struct fault_rule *rule, uint64_t occasion)
{
	uint64_t first = rule->nth ? rule->nth : rule->every;

	if (occasion < first)
		return false;
	if (rule->every)
		return (occasion - first) % rule->every == 0;
	/* Without every=, nth= starts one series of count= occasions. */
	if (rule->nth)
		return occasion - first < MAX(rule->count, 1);
	return true;
}

/* Counts one more of the things that the rule watches, and says whether to hit it. */
static bool hits(struct fault *fault)
{
	const struct fault_rule *rule = &fault->rule;
	bool used_up = rule->count && fault->hits >= rule->count;

	fault->seen++;
	if (used_up || !is_picked(rule, fault->seen))
		return false;
	if (random_next(&fault->random) % FAULT_CERTAIN >= rule->chance)
		return false;
	fault->hits++;
	return true;
}

/* Every rule of that kind counts the occasion. Returns the first that hits it, or NULL. */
static struct fault *first_hit(struct qp *qp, enum fault_kind kind)
{
	struct fault *fault, *first = NULL;

	TAILQ_FOREACH(fault, &qp->nic->faults->list, link) {
		bool hit;

		if (!applies(fault, kind, qp))
			continue;
		hit = hits(fault);
		if (hit && !first)
			first = fault;
	}
	return first;
}

static uint64_t draw_delay(struct fault *fault)
{
	const struct fault_rule *rule = &fault->rule;

	return rule->delay - rule->jitter + random_next(&fault->random) % (2 * rule->jitter + 1);
}

static uint64_t delay_of(struct qp *qp, enum fault_kind kind)
{
	struct fault *fault = first_hit(qp, kind);

	return fault ? draw_delay(fault) : 0;
}

int fault_call(struct nic *nic, owner_t owner, const char *name, struct refusal *why)
{
	struct fault *fault, *first = NULL;

	if (!nic->faults)
		return 0;
	TAILQ_FOREACH(fault, &nic->faults->list, link) {
		bool named = fault->rule.kind == FAULT_CALL && !strcmp(fault->rule.name, name);
		bool hit;

		if (!named || !in_force(fault) || !fault_watches(fault, owner, 0))
			continue;
		hit = hits(fault);
		if (hit && !first)
			first = fault;
	}
	if (!first)
		return 0;
	return refuse(why, "fault-rule", first->rule.value, "a fault rule fails this call with %s",
		      strerrorname_np(first->rule.value));
}

bool fault_watches_calls(const struct nic *nic, const char *prefix)
{
	const struct fault *fault;

	if (!nic->faults)
		return false;
	TAILQ_FOREACH(fault, &nic->faults->list, link)
		if (fault->rule.kind == FAULT_CALL &&
		    !strncmp(fault->rule.name, prefix, strlen(prefix)))
			return true;
	return false;
}

enum ibv_wc_status fault_work(struct qp *qp, bool is_recv)
{
	struct fault *fault = first_hit(qp, is_recv ? FAULT_RECV_STATUS : FAULT_SEND_STATUS);

	return fault ? fault->rule.status : IBV_WC_SUCCESS;
}

bool fault_rnr(struct qp *qp)
{
	return first_hit(qp, FAULT_RNR);
}

uint64_t fault_completion_delay(struct qp *qp)
{
	return delay_of(qp, FAULT_LATE_COMPLETION);
}

uint64_t fault_read_delay(struct qp *qp)
{
	return delay_of(qp, FAULT_LATE_READ);
}

uint64_t fault_placement_delay(struct qp *qp)
{
	return delay_of(qp, FAULT_LATE_PLACEMENT);
}

int fault_setting(const struct nic *nic, const char *name)
{
	const struct fault *fault;
	int value = 0;

	if (!nic->faults)
		return 0;
	TAILQ_FOREACH(fault, &nic->faults->list, link)
		if (fault->rule.kind == FAULT_SETTING && !strcmp(fault->rule.name, name) &&
		    in_force(fault))
			value = fault->rule.value;
	return value;
}

uint32_t fault_burst_limit(struct qp *qp)
{
	const struct fault *fault;
	uint64_t limit = UINT32_MAX;

	TAILQ_FOREACH(fault, &qp->nic->faults->list, link)
		if (applies(fault, FAULT_RATE, qp))
			limit = MIN(limit, fault->rule.rate * RATE_SLICE / (NBBY * SEC));
	return limit;
}

uint64_t fault_next_burst(struct qp *qp)
{
	const struct link *link = qp->nic->link;
	uint64_t next = link_congested(link) ? link_deadline(link) : 0;
	const struct fault *fault;

	TAILQ_FOREACH(fault, &qp->nic->faults->list, link)
		if (applies(fault, FAULT_RATE, qp))
			next = MAX(next, fault->busy_until);
	return next;
}

static void occupy_line(struct fault *fault, const struct packet *packet)
{
	uint64_t now = fault->nic->now, bits = NBBY * (packet_size(packet) + FRAME_OVERHEAD);

	fault->busy_until =
		MAX(fault->busy_until, now - MIN(now, RATE_SLICE)) + bits * SEC / fault->rule.rate;
}

static void impair(struct fault *fault, uint32_t qpn, const struct packet *packet,
		   struct impairment *impairment)
{
	struct nic *nic = fault->nic;
	uint64_t due = MAX(impairment->due, nic->now);

	switch (fault->rule.kind) {
	case FAULT_DROP:
		impairment->drop = true;
		break;
	case FAULT_DUPLICATE:
		impairment->duplicate = true;
		break;
	case FAULT_CORRUPT:
		impairment->corrupt = true;
		impairment->corrupt_bit = random_next(&fault->random);
		break;
	case FAULT_ECN:
		impairment->mark = true;
		break;
	case FAULT_REORDER:
		impairment->due = due + fault->rule.delay;
		break;
	case FAULT_DELAY:
		/* Jitter keeps the order, as a queue in a switch does. */
		fault->busy_until = MAX(fault->busy_until + 1, nic->now + draw_delay(fault));
		impairment->due = due + (fault->busy_until - nic->now);
		break;
	case FAULT_RATE:
		occupy_line(fault, packet);
		break;
	default:
		/* The transport is in the middle of a burst, so the event waits for its end. */
		fault->qpn = qpn;
		timer_start(&nic->timers, &fault->event_timer, nic->now);
		impairment->drop = true;
	}
}

static bool watches_packet(const struct fault *fault, const struct qp *qp, uint32_t qpn,
			   const struct packet *packet)
{
	const struct fault_rule *rule = &fault->rule;

	if (rule->kind > FAULT_RATE && !(fault_rule_is_event(rule) && rule->on_packet))
		return false;
	if (rule->kind == FAULT_ECN && packet->opcode == OPCODE_CNP)
		return false;
	return in_force(fault) && fault_watches(fault, qp ? qp->owner : 0, qpn) &&
	       isclr(rule->spared_opcodes, packet->opcode);
}

/* Once a packet has set off an event, nothing more leaves what the event is about to fail. */
static bool silences(const struct fault *fault, uint32_t qpn)
{
	return fault->rule.on_packet && timer_running(&fault->event_timer) &&
	       (fault_rule_stops_nic(&fault->rule) || qpn == fault->qpn);
}

void fault_judge(void *context, uint32_t src_qpn, const struct packet *packet,
		 struct impairment *impairment)
{
	struct nic *nic = context;
	const struct qp *qp = id_table_get(&nic->qps, src_qpn);
	struct fault *fault;

	TAILQ_FOREACH(fault, &nic->faults->list, link) {
		if (silences(fault, src_qpn))
			impairment->drop = true;
		else if (!timer_running(&fault->event_timer) &&
			 watches_packet(fault, qp, src_qpn, packet) && hits(fault))
			impair(fault, src_qpn, packet, impairment);
	}
}
