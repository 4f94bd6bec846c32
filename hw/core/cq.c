#include "hw/core/cq.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "hw/core/qp.h"
#include "hw/core/trace.h"
#include "hw/engine/engine.h"
#include "hw/fault/match.h"

/* One that a fault rule holds back. */
struct late_completion {
	STAILQ_ENTRY(late_completion) link;
	uint64_t due;
	struct completion completion;
	uint8_t data[];
};

static void fail_qps(struct cq *cq)
{
	struct qp *qp;

	ID_TABLE_FOREACH(qp, &cq->nic->qps)
		if ((qp->send_cq == cq || qp->recv_cq == cq) && qp->state != IBV_QPS_RESET &&
		    qp->state != IBV_QPS_ERR)
			qp_fail(qp, IBV_EVENT_QP_FATAL, "cq-failed", "its CQ %#x has failed",
				cq->cqn);
}

void cq_fail(struct cq *cq, const char *why)
{
	struct nic *nic = cq->nic;

	if (cq->overrun)
		return;
	cq->overrun = true;
	nic_explain(nic, cq->owner, NOTE_MISTAKE, "cq-failed",
		    "CQ %#x has failed (IBV_EVENT_CQ_ERR): %s", cq->cqn, why);
	nic->interrupts->cq_event(cq, IBV_EVENT_CQ_ERR);
	/* Not from here, where one of the QPs may be in the middle of completing a request. */
	timer_start(&nic->timers, &cq->late_timer, nic->now);
}

/* Reads the consumer record only when what it said last time has been used up. */
static bool take_room(struct cq *cq)
{
	char why[160];
	int unread;

	if (!cq->room && !cq->ignore_overrun) {
		unread = cq->nic->engine->cq_unread(cq);
		if (unread < 0) {
			cq_fail(cq, cq->nic->why.text);
			return false;
		}
		if ((uint32_t)unread >= cq->depth) {
			snprintf(
				why, sizeof(why),
				"overrun: all %u entries are unread; poll it sooner, or make it as deep as its QPs",
				cq->depth);
			cq_fail(cq, why);
			return false;
		}
		cq->room = cq->depth - unread;
	}
	cq->room -= !!cq->room;
	return true;
}

static void write_completion(struct cq *cq, const struct completion *c)
{
	struct nic *nic = cq->nic;

	if (cq->overrun || !take_room(cq))
		return;
	if (unlikely(nic->tracing))
		trace_emit(c->qp,
			   (struct trace_event){
				   .point = TRACE_CQE, .index = c->index, .is_recv = c->is_recv },
			   "CQ %#x entry %u: %s %s %u, %s, %u bytes", cq->cqn,
			   cq->producer & (cq->depth - 1), wr_opcode_name(c->opcode),
			   c->is_recv ? "into receive" : "from send", c->index,
			   wc_status_name(c->status), c->byte_len);
	nic->engine->write_cqe(cq, c);
	cq->producer++;
	if (c->solicited || c->status)
		cq->solicited = cq->producer;
	cq_ring(cq);
}

static void release_late(struct timer *timer)
{
	struct cq *cq = container_of(timer, struct cq, late_timer);
	struct late_completion *late;

	while ((late = STAILQ_FIRST(&cq->late)) && late->due <= cq->nic->now) {
		STAILQ_REMOVE_HEAD(&cq->late, link);
		write_completion(cq, &late->completion);
		free(late);
	}
	if (cq->overrun)
		fail_qps(cq);
	else if (late)
		timer_start(&cq->nic->timers, timer, late->due);
}

static void hold_back(struct cq *cq, const struct completion *c, uint64_t delay)
{
	size_t size = c->data ? c->byte_len : 0;
	struct late_completion *late = xzalloc(sizeof(*late) + size);

	late->due = cq->nic->now + delay;
	late->completion = *c;
	if (c->data)
		late->completion.data = memcpy(late->data, c->data, size);
	if (STAILQ_EMPTY(&cq->late))
		timer_start(&cq->nic->timers, &cq->late_timer, late->due);
	STAILQ_INSERT_TAIL(&cq->late, late, link);
}

void cq_complete(struct cq *cq, struct completion *completion)
{
	uint64_t delay = unlikely(cq->nic->faults) && !completion->qp->privileged ?
				 fault_completion_delay(completion->qp) :
				 0;

	completion->timestamp = cq->nic->host->ops->now(cq->nic->host);
	if (unlikely(delay || !STAILQ_EMPTY(&cq->late)) && !cq->overrun)
		hold_back(cq, completion, delay);
	else
		write_completion(cq, completion);
}

/* Of one QP, or of all if it is NULL. */
static void drop_late(struct cq *cq, const struct qp *qp)
{
	struct late_completion *late = STAILQ_FIRST(&cq->late), *next;

	STAILQ_INIT(&cq->late);
	for (; late; late = next) {
		next = STAILQ_NEXT(late, link);
		if (qp && late->completion.qp != qp)
			STAILQ_INSERT_TAIL(&cq->late, late, link);
		else
			free(late);
	}
}

void cq_forget_qp(struct cq *cq, const struct qp *qp)
{
	drop_late(cq, qp);
}

void cq_ring(struct cq *cq)
{
	if (cq->has_channel && !cq->written) {
		cq->written = true;
		LIST_INSERT_HEAD(&cq->nic->written_cqs, cq, written_link);
	}
}

/* An entry raises at most one event, and none if it had been consumed when the CQ was armed. */
static bool event_is_due(struct cq *cq)
{
	uint32_t news = cq->producer - cq->announced;
	struct cq_arm arm;

	if (!news || !cq->nic->engine->cq_armed(cq, &arm))
		return false;
	news = MIN(news, arm.unread);
	return arm.solicited_only ? cq->producer - cq->solicited < news : news;
}

void cq_notify_written(struct nic *nic)
{
	for (struct cq *cq; (cq = LIST_FIRST(&nic->written_cqs));) {
		LIST_REMOVE(cq, written_link);
		cq->written = false;
		/* Pairs with the preload's fence after arming: one side sees the other's store. */
		atomic_thread_fence(memory_order_seq_cst);
		if (event_is_due(cq)) {
			cq->announced = cq->producer;
			cq->events++;
			nic->interrupts->completion(cq);
		}
	}
}

int cq_add(struct nic *nic, struct cq *cq)
{
	cq->nic = nic;
	cq->late_timer.expired = release_late;
	STAILQ_INIT(&cq->late);
	return id_table_add(&nic->cqs, cq, &cq->cqn);
}

void cq_remove(struct cq *cq)
{
	nic_sync(cq->nic);
	drop_late(cq, NULL);
	timer_stop(&cq->nic->timers, &cq->late_timer);
	id_table_remove(&cq->nic->cqs, cq->cqn);
}
