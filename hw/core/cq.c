#include "hw/core/cq.h"

#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/core/trace.h"
#include "hw/engine/engine.h"
#include "hw/fault/match.h"
#include "util/shortage.h"

/* One that a fault rule holds back. */
struct late_completion {
	STAILQ_ENTRY(late_completion) link;
	uint64_t due;
	struct completion completion;
	uint8_t data[];
};

void cq_fail(struct cq *cq, const struct refusal *why)
{
	struct nic *nic = cq->nic;
	struct qp *qp;

	if (cq->overrun)
		return;
	cq->overrun = true;
	nic_explain(nic, cq->owner, why->kind, why->name,
		    "CQ %#x has failed (IBV_EVENT_CQ_ERR): %s", cq->cqn, why->text);
	nic_raise(nic, (struct nic_event){ NIC_EVENT_CQ, IBV_EVENT_CQ_ERR, cq->cqn, cq->cookie });
	ID_TABLE_FOREACH(qp, &nic->qps)
		if (qp->send_cq == cq || qp->recv_cq == cq)
			qp_lose_queue(qp);
}

/* Reads the consumer record only when what it said last time has been used up. */
static int take_room(struct cq *cq, struct refusal *why)
{
	if (cq->ignore_overrun)
		return 0;
	if (!cq->room) {
		int unread = cq->nic->engine->cq_unread(cq, why);

		if (unread < 0)
			return unread;
		if ((uint32_t)unread >= cq->depth)
			return refuse(
				why, "cq-overrun", EOVERFLOW,
				"overrun: all %u entries are unread; poll it sooner, or make it as deep as its QPs",
				cq->depth);
		cq->room = cq->depth - unread;
	}
	cq->room--;
	return 0;
}

/* Has cq_notify_written() look at it. */
static void mark_written(struct cq *cq)
{
	if (cq->armed && !cq->written) {
		cq->written = true;
		LIST_INSERT_HEAD(&cq->nic->written_cqs, cq, written_link);
	}
}

bool cq_begin_entry(struct cq *cq, const struct qp *qp)
{
	struct refusal why;

	if (cq->overrun || !take_room(cq, &why))
		return !cq->overrun;
	if (cq->nic->config.strict && qp && qp_is_guest_kernels(qp))
		why.kind = NOTE_FINDING;
	cq_fail(cq, &why);
	return false;
}

void cq_end_entry(struct cq *cq, int err, bool solicited)
{
	struct refusal why;

	if (err) {
		refuse(&why, "cqe-unwritable", EFAULT,
		       "entry %u of its ring is at a bus address with no page",
		       cq->producer & (cq->depth - 1));
		cq_fail(cq, &why);
		return;
	}
	cq->producer++;
	if (solicited)
		cq->solicited = cq->producer;
	mark_written(cq);
}

void cq_write_entry(struct cq *cq, const struct completion *c)
{
	struct nic *nic = cq->nic;
	int err;

	if (!cq_begin_entry(cq, c->qp))
		return;
	if (unlikely(nic->tracing))
		trace_emit(c->qp,
			   (struct trace_event){
				   .point = TRACE_CQE, .index = c->index, .is_recv = c->is_recv },
			   "CQ %#x entry %u: %s %s %u, %s, %u bytes", cq->cqn,
			   cq->producer & (cq->depth - 1), wr_opcode_name(c->opcode),
			   c->is_recv ? "into receive" : "from send", c->index,
			   wc_status_name(c->status), c->byte_len);
	journal_begin_completion(cq, c);
	err = nic->engine->write_cqe(cq, c);
	journal_end(nic);
	cq_end_entry(cq, err, c->solicited || c->status);
}

void cq_take_back_entry(struct cq *cq)
{
	cq->producer--;
	cq->room += !cq->ignore_overrun;
}

static void release_late(struct timer *timer)
{
	struct cq *cq = container_of(timer, struct cq, late_timer);
	struct late_completion *late;

	while ((late = STAILQ_FIRST(&cq->late)) && late->due <= cq->nic->now) {
		STAILQ_REMOVE_HEAD(&cq->late, link);
		journal_make_room(cq->nic);
		cq_write_entry(cq, &late->completion);
		free(late);
	}
	if (late)
		timer_start(&cq->nic->timers, timer, late->due);
}

static void hold_back(struct cq *cq, const struct completion *c, uint64_t delay)
{
	size_t size = c->data ? c->byte_len : 0;
	struct late_completion *late = calloc(1, sizeof(*late) + size);
	struct refusal why;

	if (!late) {
		refuse_memory(&why, "a completion that a fault rule holds back");
		cq_fail(cq, &why);
		return;
	}
	late->due = cq->nic->now + delay;
	late->completion = *c;
	if (c->data)
		late->completion.data = memcpy(late->data, c->data, size);
	if (STAILQ_EMPTY(&cq->late))
		timer_start(&cq->nic->timers, &cq->late_timer, late->due);
	STAILQ_INSERT_TAIL(&cq->late, late, link);
}

void cq_add_entry(struct cq *cq, const struct completion *completion, uint64_t delay)
{
	if (unlikely(delay || !STAILQ_EMPTY(&cq->late)) && !cq->overrun)
		hold_back(cq, completion, delay);
	else
		cq_write_entry(cq, completion);
}

void cq_complete(struct cq *cq, struct completion *completion)
{
	struct nic *nic = cq->nic;
	uint64_t delay = 0;

	/* On a failed device Linux flushes its own QPs, starting after the last good CQE. */
	if (unlikely(nic->dead) && qp_is_guest_kernels(completion->qp))
		return;
	if (unlikely(nic->faults) && !completion->qp->privileged)
		delay = fault_completion_delay(completion->qp);
	/* One that is held back is out of the journal's reach, so its status must be final. */
	if (unlikely(delay || !STAILQ_EMPTY(&cq->late)))
		journal_sync(nic);
	journal_make_room(nic);
	completion->timestamp = nic->host->ops->now(nic->host);
	if (journal_amend(completion))
		cq_add_entry(cq, completion, delay);
}

/* Drops those that `keep` does not want. */
static void filter_late(struct cq *cq, bool (*keep)(const struct completion *, const void *),
			const void *queue)
{
	struct late_completion *late = STAILQ_FIRST(&cq->late), *next;

	STAILQ_INIT(&cq->late);
	for (; late; late = next) {
		next = STAILQ_NEXT(late, link);
		if (keep(&late->completion, queue))
			STAILQ_INSERT_TAIL(&cq->late, late, link);
		else
			free(late);
	}
}

static bool of_other_qp(const struct completion *completion, const void *qp)
{
	return completion->qp != qp;
}

static bool of_other_srq(const struct completion *completion, const void *srq)
{
	return completion->srq != srq;
}

void cq_forget_qp(struct cq *cq, const struct qp *qp)
{
	filter_late(cq, of_other_qp, qp);
}

void cq_forget_srq(struct cq *cq, const struct srq *srq)
{
	filter_late(cq, of_other_srq, srq);
}

void cq_arm(struct cq *cq, bool solicited_only, uint32_t unread)
{
	bool armed_for_any = cq->armed && !cq->solicited_only;

	if (!cq->raises_events)
		return;
	/* Asking for solicited completions does not take back a request for any (IBA 11.4.2.2). */
	cq->solicited_only = solicited_only && !armed_for_any;
	cq->armed = true;
	cq->arm_consumer = cq->producer - unread;
	mark_written(cq);
}

/* An entry raises at most one event, and none if it had been consumed when the CQ was armed. */
static bool event_is_due(const struct cq *cq)
{
	uint32_t fresh = MIN(cq->producer - cq->announced, cq->producer - cq->arm_consumer);
	uint32_t since_solicited = cq->producer - cq->solicited;

	return cq->solicited_only ? since_solicited < fresh : fresh > 0;
}

void cq_notify_written(struct nic *nic)
{
	for (struct cq *cq; (cq = LIST_FIRST(&nic->written_cqs));) {
		LIST_REMOVE(cq, written_link);
		cq->written = false;
		if (!event_is_due(cq))
			continue;
		cq->armed = false;
		cq->announced = cq->producer;
		cq->events++;
		nic_raise(nic, (struct nic_event){ .kind = NIC_EVENT_COMPLETION,
						   .number = cq->cqn,
						   .cookie = cq->cookie });
	}
}

int cq_add(struct nic *nic, struct cq *cq, struct refusal *why)
{
	cq->nic = nic;
	cq->late_timer.expired = release_late;
	STAILQ_INIT(&cq->late);
	return object_add(&nic->cqs, cq, &cq->cqn, why);
}

/* Its QPs and SRQs are gone, and have taken their held completions with them. */
void cq_remove(struct cq *cq)
{
	nic_sync(cq->nic);
	timer_stop(&cq->nic->timers, &cq->late_timer);
	id_table_remove(&cq->nic->cqs, cq->cqn);
}
