#include "hw/core/srq.h"

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/engine/engine.h"

int srq_add(struct nic *nic, struct srq *srq)
{
	srq->nic = nic;
	STAILQ_INIT(&srq->returned);
	return id_table_add(&nic->srqs, srq, &srq->srqn);
}

void srq_remove(struct srq *srq)
{
	struct qp *qp;

	/* An XRC target holds no reference, and may be in the middle of a message for it. */
	if (srq->cq) {
		ID_TABLE_FOREACH(qp, &srq->nic->qps) {
			if (qp->resp.srq == srq)
				responder_abandon_message(qp);
			if (qp->type == IBV_QPT_XRC_RECV)
				cq_forget_qp(srq->cq, qp);
		}
	}
	recv_list_free(&srq->returned);
	id_table_remove(&srq->nic->srqs, srq->srqn);
}

static void report_failure(struct srq *srq, const char *why)
{
	srq->failed = true;
	nic_explain(srq->nic, srq->owner, NOTE_MISTAKE, "srq-failed",
		    "SRQ %#x has failed (IBV_EVENT_SRQ_ERR): %s", srq->srqn, why);
	srq->nic->interrupts->srq_event(srq, IBV_EVENT_SRQ_ERR);
}

void srq_fail(struct srq *srq, const char *why)
{
	struct qp *qp;

	if (srq->failed)
		return;
	report_failure(srq, why);
	ID_TABLE_FOREACH(qp, &srq->nic->qps)
		if (qp->srq == srq && qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_ERR)
			qp_fail(qp, IBV_EVENT_QP_FATAL, "srq-failed", "its SRQ %#x has failed",
				srq->srqn);
}

struct recv_wr *srq_take(struct srq *srq)
{
	struct recv_wr *wr = STAILQ_FIRST(&srq->returned);
	int posted;

	if (srq->failed)
		return NULL;
	if (wr) {
		STAILQ_REMOVE_HEAD(&srq->returned, link);
		return wr;
	}
	posted = srq->nic->engine->fetch_srq(srq, &wr);
	if (posted < 0)
		report_failure(srq, srq->nic->why.text);
	if (posted <= 0)
		return NULL;
	if ((uint32_t)posted - 1 < srq->limit) {
		srq->limit = 0;
		srq->nic->interrupts->srq_event(srq, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return wr;
}
