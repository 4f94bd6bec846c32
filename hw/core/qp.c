#include "hw/core/qp.h"

#include <stdio.h>
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/port.h"
#include "hw/core/srq.h"
#include "hw/core/trace.h"
#include "hw/engine/engine.h"
#include "hw/fault/match.h"
#include "hw/mem/mkey.h"
#include "hw/transport/burst.h"

static void resume(struct timer *pace)
{
	qp_schedule(container_of(pace, struct qp, pace));
}

int qp_add(struct nic *nic, struct qp *qp)
{
	qp->nic = nic;
	qp->state = IBV_QPS_RESET;
	qp->pace.expired = resume;
	requester_init(qp);
	responder_init(qp);
	return id_table_add(&nic->qps, qp, &qp->qpn);
}

static void enter_state(struct qp *qp, enum ibv_qp_state state)
{
	if ((qp->state == IBV_QPS_ERR) != (state == IBV_QPS_ERR))
		qp->nic->interrupts->qp_flushing(qp, state == IBV_QPS_ERR);
	if (qp->state != state)
		trace(qp, TRACE_STATE, "%s -> %s", qp_state_name(qp->state), qp_state_name(state));
	qp->state = state;
}

static void discard_work(struct qp *qp)
{
	struct srq *srq;

	requester_reset(qp);
	responder_reset(qp);
	timer_stop(&qp->nic->timers, &qp->pace);
	if (qp->send_cq)
		cq_forget_qp(qp->send_cq, qp);
	if (qp->recv_cq)
		cq_forget_qp(qp->recv_cq, qp);
	if (qp->type == IBV_QPT_XRC_RECV)
		ID_TABLE_FOREACH(srq, &qp->nic->srqs)
			if (srq->cq)
				cq_forget_qp(srq->cq, qp);
	if (qp->runnable)
		TAILQ_REMOVE(&qp->nic->runnable, qp, runnable_link);
	qp->runnable = false;
	qp->established = false;
	free(qp->last_error);
	qp->last_error = NULL;
	nic_sync(qp->nic);
}

void qp_remove(struct qp *qp)
{
	enter_state(qp, IBV_QPS_RESET);
	discard_work(qp);
	qp_detach_groups(qp);
	mkey_forget_qp(qp);
	id_table_remove(&qp->nic->qps, qp->qpn);
}

static void flush(struct qp *qp)
{
	if (qp->held)
		return;
	requester_flush(qp);
	responder_flush(qp);
}

void qp_set_state(struct qp *qp, enum ibv_qp_state state)
{
	enum ibv_qp_state old = qp->state;

	enter_state(qp, state);
	switch (state) {
	case IBV_QPS_RESET:
		discard_work(qp);
		qp->nic->engine->reset_qp(qp);
		break;
	case IBV_QPS_RTR:
		responder_start(qp);
		break;
	case IBV_QPS_RTS:
		if (old == IBV_QPS_RTR)
			requester_start(qp);
		qp_ring(qp);
		break;
	case IBV_QPS_SQD:
		if (old == IBV_QPS_RTS)
			qp->req.drained = false;
		requester_check_drained(qp);
		break;
	case IBV_QPS_SQE:
		requester_flush(qp);
		break;
	case IBV_QPS_ERR:
		flush(qp);
		if (qp->srq && old != IBV_QPS_ERR) {
			nic_sync(qp->nic);
			qp->nic->interrupts->qp_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
		}
		break;
	default:
		break;
	}
}

void qp_schedule(struct qp *qp)
{
	if (!qp->runnable) {
		qp->runnable = true;
		TAILQ_INSERT_TAIL(&qp->nic->runnable, qp, runnable_link);
	}
}

void qp_ring(struct qp *qp)
{
	qp->req.doorbell = true;
	qp_schedule(qp);
}

bool qp_serve(struct qp *qp)
{
	struct nic *nic = qp->nic;
	uint64_t sent = qp->tx_packets, next;
	bool more;

	if (qp->held || (timer_running(&qp->pace) && qp->state < IBV_QPS_SQE))
		return false;
	nic->burst->limit = unlikely(nic->faults) ? fault_burst_limit(qp) : BURST_BYTES;
	more = responder_send(qp);
	if (qp->state == IBV_QPS_ERR)
		flush(qp);
	else if (qp->state == IBV_QPS_SQE)
		requester_flush(qp);
	else if (qp->state >= IBV_QPS_RTS && qp->send_cq)
		more |= requester_send(qp);
	if (unlikely(nic->faults) && qp->tx_packets != sent &&
	    (next = fault_next_burst(qp)) > nic->now)
		timer_start(&nic->timers, &qp->pace, next);
	return more;
}

void qp_hold(struct qp *qp, bool held)
{
	qp->held = held;
	if (!held)
		qp_ring(qp);
}

enum service qp_service(const struct qp *qp)
{
	switch (qp->type) {
	case IBV_QPT_RC:
		return SERVICE_RC;
	case IBV_QPT_UC:
		return SERVICE_UC;
	case IBV_QPT_UD:
		return SERVICE_UD;
	default:
		return SERVICE_XRC;
	}
}

static PRINTF(4, 0) void vexplain(struct qp *qp, enum note_kind kind, const char *name,
				  const char *format, va_list args)
{
	char text[2 * sizeof(struct refusal)];

	if (kind != NOTE_ROUTINE && qp->state != IBV_QPS_ERR) {
		va_list copy;

		va_copy(copy, args);
		vsnprintf(text, sizeof(text), format, copy);
		va_end(copy);
		free(qp->last_error);
		qp->last_error = xasprintf("%.*s", (int)strcspn(text, "\n"), text);
	}
	snprintf(text, sizeof(text), "QP %#x", qp->qpn);
	nic_vexplain(qp->nic, qp->owner, kind, name, text, format, args);
}

void qp_explain(struct qp *qp, enum note_kind kind, const char *name, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vexplain(qp, kind, name, format, args);
	va_end(args);
}

void qp_drop(struct qp *qp, enum counter counter, enum note_kind kind, const char *name,
	     const char *format, ...)
{
	va_list args;

	nic_count(qp->nic, counter);
	va_start(args, format);
	vexplain(qp, kind, name, format, args);
	va_end(args);
}

void qp_fail(struct qp *qp, enum ibv_event_type event, const char *name, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vexplain(qp, NOTE_MISTAKE, name, format, args);
	va_end(args);
	qp->nic->interrupts->qp_event(qp, event);
	qp_set_state(qp, IBV_QPS_ERR);
}

static const char *waiting_for(const struct qp *qp, const struct qp_status *status)
{
	if (qp->held)
		return "its process is in exec";
	if (qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE)
		return "it has failed, and flushes what is posted";
	if (qp->state < IBV_QPS_RTS && status->send_posted)
		return "sends are posted, but it is not in RTS";
	if (status->send_active && qp->nic->port_down)
		return "the port is down";
	if (status->send_active)
		return requester_waiting(qp);
	if (qp->resp.not_ready && !status->recv_posted)
		return "its peer is sending, and no receive is posted";
	return NULL;
}

void qp_get_status(struct qp *qp, struct qp_status *status)
{
	struct queue_fill send = { 0 }, recv = { 0 };
	const struct recv_wr *wr;

	if (!qp->held)
		qp->nic->engine->queue_fill(qp, &send, &recv);
	STAILQ_FOREACH(wr, &qp->resp.receives, link)
		recv.posted++;
	*status = (struct qp_status){
		.next_psn = qp->req.next_psn,
		.unacked_psn = qp->req.unacked_psn,
		.expected_psn = qp->resp.expected_psn,
		.send_active = qp->req.queued,
		.send_posted = send.posted,
		.send_depth = send.depth,
		.recv_posted = recv.posted,
		.recv_depth = recv.depth,
	};
	status->waiting = waiting_for(qp, status);
}
