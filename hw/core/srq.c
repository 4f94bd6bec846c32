#include "hw/core/srq.h"

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/engine/engine.h"

int srq_add(struct nic *nic, struct srq *srq, struct refusal *why)
{
	srq->nic = nic;
	STAILQ_INIT(&srq->returned);
	return object_add(&nic->srqs, srq, &srq->srqn, why);
}

void srq_remove(struct srq *srq)
{
	struct qp *qp;

	/* An XRC target holds no reference, and may be in the middle of a message for it. */
	if (srq->cq) {
		ID_TABLE_FOREACH(qp, &srq->nic->qps)
			if (qp->resp.srq == srq)
				responder_abandon_message(qp);
		cq_forget_srq(srq->cq, srq);
	}
	recv_list_free(&srq->returned);
	id_table_remove(&srq->nic->srqs, srq->srqn);
}

static void raise_event(struct srq *srq, enum ibv_event_type type)
{
	nic_raise(srq->nic, (struct nic_event){ NIC_EVENT_SRQ, type, srq->srqn, srq->cookie });
}

static void report_failure(struct srq *srq, const struct refusal *why)
{
	srq->failed = true;
	nic_explain(srq->nic, srq->owner, why->kind, why->name,
		    "SRQ %#x has failed (IBV_EVENT_SRQ_ERR): %s", srq->srqn, why->text);
	raise_event(srq, IBV_EVENT_SRQ_ERR);
}

void srq_fail(struct srq *srq, const struct refusal *why)
{
	struct qp *qp;

	if (srq->failed)
		return;
	report_failure(srq, why);
	ID_TABLE_FOREACH(qp, &srq->nic->qps)
		if (qp->srq == srq)
			qp_lose_queue(qp);
}

struct recv_wr *srq_take(struct srq *srq)
{
	struct recv_wr *wr = STAILQ_FIRST(&srq->returned);
	struct refusal why;
	int posted;

	if (srq->failed)
		return NULL;
	if (wr) {
		STAILQ_REMOVE_HEAD(&srq->returned, link);
		return wr;
	}
	posted = srq->nic->engine->fetch_srq(srq, &wr, &why);
	if (posted < 0)
		report_failure(srq, &why);
	if (posted <= 0)
		return NULL;
	if ((uint32_t)posted - 1 < srq->limit) {
		srq->limit = 0;
		raise_event(srq, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return wr;
}

struct srq *srq_find_xrc(const struct qp *qp, uint32_t srqn)
{
	struct srq *srq = id_table_get(&qp->nic->srqs, srqn);
	bool is_xrc = srq && srq->cq;

	return is_xrc && srq->xrcd == qp->xrcd ? srq : NULL;
}
