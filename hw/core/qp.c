#include "hw/core/qp.h"

#include <stdio.h>
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/port.h"
#include "hw/core/srq.h"
#include "hw/core/trace.h"
#include "hw/engine/engine.h"
#include "hw/fault/match.h"
#include "hw/mem/mkey.h"
#include "hw/transport/burst.h"
#include "hw/transport/pacing.h"
#include "hw/transport/response.h"
#include "hw/transport/window.h"

static void resume(struct timer *pace)
{
	qp_schedule(container_of(pace, struct qp, pace));
}

void qp_init(struct nic *nic, struct qp *qp)
{
	qp->nic = nic;
	qp->transport = &transports[qp->type];
	qp->state = IBV_QPS_RESET;
	qp->pace.expired = resume;
	requester_init(qp);
	responder_init(qp);
}

int qp_add(struct nic *nic, struct qp *qp, struct refusal *why)
{
	qp_init(nic, qp);
	return object_add(&nic->qps, qp, &qp->qpn, why);
}

/* What ends one connection to a DC target is no event of the target's. */
static bool has_events(const struct qp *qp)
{
	return qp->type != QP_DC_RESPONDER;
}

void qp_raise(struct qp *qp, enum ibv_event_type event)
{
	if (has_events(qp))
		nic_raise(qp->nic, (struct nic_event){ NIC_EVENT_QP, event, qp->qpn, qp->cookie });
}

static void enter_state(struct qp *qp, enum ibv_qp_state state)
{
	bool was_flushing = qp->state == IBV_QPS_ERR, flushes = state == IBV_QPS_ERR;

	if (flushes != was_flushing && qp->recv_cq && has_events(qp))
		nic_raise(qp->nic,
			  (struct nic_event){
				  .kind = flushes ? NIC_EVENT_FLUSH_START : NIC_EVENT_FLUSH_END,
				  .number = qp->qpn,
				  .cookie = qp->cookie,
			  });
	if (qp->state != state)
		trace(qp, TRACE_STATE, "%s -> %s", qp_state_name(qp->state), qp_state_name(state));
	qp->state = state;
	if (qp->transport->stop && (flushes || state == IBV_QPS_RESET))
		qp->transport->stop(qp);
}

void qp_discard_work(struct qp *qp)
{
	struct srq *srq;

	requester_reset(qp);
	responder_reset(qp);
	peer_leave(qp);
	timer_stop(&qp->nic->timers, &qp->pace);
	if (qp->send_cq)
		cq_forget_qp(qp->send_cq, qp);
	if (qp->recv_cq)
		cq_forget_qp(qp->recv_cq, qp);
	if (qp->type == QP_XRC_TARGET)
		ID_TABLE_FOREACH(srq, &qp->nic->srqs)
			if (srq->cq)
				cq_forget_qp(srq->cq, qp);
	fair_queue_remove(&qp->nic->runnable, &qp->runnable);
	qp->congestion = (struct congestion){ 0 };
	qp->rung = NOT_RUNG;
	qp->established = false;
	qp->lost_queue = false;
	free(qp->last_error);
	qp->last_error = NULL;
	nic_sync(qp->nic);
}

void qp_remove(struct qp *qp)
{
	enter_state(qp, IBV_QPS_RESET);
	qp_discard_work(qp);
	qp_detach_groups(qp);
	mkey_forget_qp(qp);
	id_table_remove(&qp->nic->qps, qp->qpn);
}

static void flush(struct qp *qp)
{
	if (qp->suspended)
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
		qp->nic->engine->reset_qp(qp);
		qp_discard_work(qp);
		break;
	case IBV_QPS_RTR:
		responder_start(qp);
		break;
	case IBV_QPS_RTS:
		if (old == IBV_QPS_RTR)
			requester_start(qp);
		qp->req.may_fetch = true;
		qp_schedule(qp);
		break;
	case IBV_QPS_SQD:
		if (old == IBV_QPS_RTS)
			qp->req.drained = false;
		requester_check_drained(qp);
		/* Its responses may have been waiting for a peer that it has just left. */
		qp_schedule(qp);
		break;
	case IBV_QPS_SQE:
		requester_flush(qp);
		break;
	case IBV_QPS_ERR:
		flush(qp);
		if (qp->srq && old != IBV_QPS_ERR) {
			nic_sync(qp->nic);
			qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
		}
		break;
	default:
		break;
	}
}

void qp_schedule(struct qp *qp)
{
	fair_queue_add(&qp->nic->runnable, &qp->runnable, qp->owner);
}

void qp_ring(struct qp *qp, enum rung rung)
{
	qp->rung = MAX(qp->rung, rung);
	qp->req.may_fetch = true;
	qp_schedule(qp);
}

void qp_lose_queue(struct qp *qp)
{
	if (qp->state == IBV_QPS_RESET || qp->state == IBV_QPS_ERR)
		return;
	qp->lost_queue = true;
	qp_schedule(qp);
}

static void fail_with_queue(struct qp *qp)
{
	const struct cq *cq = qp->send_cq && qp->send_cq->overrun ? qp->send_cq : qp->recv_cq;
	struct refusal why;

	qp->lost_queue = false;
	if (qp->state == IBV_QPS_ERR)
		return;
	if (cq && cq->overrun)
		refuse(&why, "cq-failed", EIO, "its CQ %#x has failed", cq->cqn);
	else
		refuse(&why, "srq-failed", EIO, "its SRQ %#x has failed", qp->srq->srqn);
	qp_fail(qp, IBV_EVENT_QP_FATAL, &why);
}

static bool send_requests(struct qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		flush(qp);
	else if (qp->state == IBV_QPS_SQE)
		requester_flush(qp);
	else if (qp->state >= IBV_QPS_RTS && qp->send_cq)
		return requester_send(qp);
	return false;
}

/* Puts `*next_burst` off for as long as the shaper asks. */
static bool send_shaped(struct qp *qp, bool (*send)(struct qp *qp), struct shaper *shaper,
			uint32_t limit, uint64_t *next_burst)
{
	uint64_t bytes = qp->tx_bytes;
	bool more;

	qp->nic->burst->limit = MIN(limit, shaper_burst_limit(shaper));
	more = send(qp);
	if (shaper && qp->tx_bytes != bytes) {
		uint64_t next = shaper_charge(shaper, qp->nic->now, qp->tx_bytes - bytes, more);

		*next_burst = MAX(*next_burst, next);
	}
	return more;
}

static bool send_paced_burst(struct qp *qp)
{
	struct nic *nic = qp->nic;
	uint64_t packets = qp->tx_packets, bytes = qp->tx_bytes, shaped = 0, next_burst;
	uint32_t limit = MIN(BURST_BYTES, congestion_burst_limit(qp));
	bool more;

	if (nic->faults)
		limit = MIN(limit, fault_burst_limit(qp));
	more = send_shaped(qp, response_send, qp->response_shaper, limit, &shaped);
	more |= send_shaped(qp, send_requests, qp->request_shaper, limit, &shaped);
	if (qp->tx_packets == packets)
		return more;
	next_burst = congestion_next_burst(qp, qp->tx_packets - packets, qp->tx_bytes - bytes);
	next_burst = MAX(next_burst, shaped);
	if (nic->faults)
		next_burst = MAX(next_burst, fault_next_burst(qp));
	if (next_burst > nic->now)
		timer_start(&nic->timers, &qp->pace, next_burst);
	return more;
}

static void yield_to_siblings(struct qp *qp)
{
	struct nic *nic = qp->nic;

	if (!timer_running(&qp->pace) && (shaper_is_ahead(qp->request_shaper, nic->now) ||
					  shaper_is_ahead(qp->response_shaper, nic->now)))
		timer_start(&nic->timers, &qp->pace, nic->now + SHAPER_SLICE);
}

static bool is_pausing(const struct qp *qp)
{
	bool flushes = qp->state == IBV_QPS_SQE || qp->state == IBV_QPS_ERR;

	return timer_running(&qp->pace) && !flushes;
}

bool qp_serve(struct qp *qp)
{
	bool is_shaped = qp->request_shaper || qp->response_shaper, more;

	if (unlikely(is_shaped))
		yield_to_siblings(qp);
	if (unlikely(qp->lost_queue))
		fail_with_queue(qp);
	if (unlikely(qp->congestion.owes_cnp))
		congestion_send_cnp(qp);
	if (qp->suspended || is_pausing(qp)) {
		/* Those that wait behind it for its peer must not wait for this too. */
		window_end_turn(qp, false, false);
		pacing_withdraw(qp);
		return false;
	}
	if (unlikely(qp->nic->faults || qp->congestion.rate || is_shaped))
		return send_paced_burst(qp);
	qp->nic->burst->limit = BURST_BYTES;
	more = response_send(qp);
	return send_requests(qp) || more;
}

struct qp_name {
	char text[16];
};

static struct qp_name name_of(const struct qp *qp)
{
	struct qp_name name;

	snprintf(name.text, sizeof(name.text), "QP %#x", qp->qpn);
	return name;
}

/* What follows the error that failed the QP is only its consequence. */
static bool is_new_error(const struct qp *qp, enum note_kind kind)
{
	return kind != NOTE_ROUTINE && kind != NOTE_HINT && qp->state != IBV_QPS_ERR;
}

static void remember_error(struct qp *qp, const struct refusal *why)
{
	if (!qp->last_error)
		qp->last_error = malloc(sizeof(*qp->last_error));
	if (!qp->last_error)
		return;
	*qp->last_error = *why;
	*strchrnul(qp->last_error->text, '\n') = '\0';
}

void qp_report(struct qp *qp, const struct refusal *why)
{
	if (is_new_error(qp, why->kind))
		remember_error(qp, why);
	nic_report(qp->nic, qp->owner, name_of(qp).text, why);
}

/* A datagram's address vector can lose its GID at any time, by no fault of the sender. */
static bool is_posters_fault(const struct qp *qp, enum ibv_wc_status status,
			     const struct refusal *why)
{
	if (why->kind != NOTE_MISTAKE || !strcmp(why->name, "fault-rule"))
		return false;
	return status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_MW_BIND_ERR ||
	       (status == IBV_WC_LOC_QP_OP_ERR && !qp->transport->datagram);
}

/* A kernel's consumers reconnect and try again, so their users may never notice the error. */
void qp_report_request(struct qp *qp, enum ibv_wc_status status, const struct refusal *why)
{
	struct refusal shown = *why;

	if (qp->nic->config.strict && qp_is_guest_kernels(qp) && is_posters_fault(qp, status, why))
		shown.kind = NOTE_FINDING;
	qp_report(qp, &shown);
}

static PRINTF(4, 0) void vexplain(struct qp *qp, enum note_kind kind, const char *name,
				  const char *format, va_list args)
{
	if (is_new_error(qp, kind)) {
		struct refusal why;
		va_list copy;

		va_copy(copy, args);
		vrefuse(&why, kind, name, 0, format, copy);
		va_end(copy);
		remember_error(qp, &why);
	}
	nic_vexplain(qp->nic, qp->owner, kind, name, name_of(qp).text, format, args);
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

void qp_fail(struct qp *qp, enum ibv_event_type event, const struct refusal *why)
{
	qp_report(qp, why);
	qp_raise(qp, event);
	qp_set_state(qp, IBV_QPS_ERR);
}
