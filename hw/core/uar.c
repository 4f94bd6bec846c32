#include "hw/core/uar.h"

#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/engine/engine.h"

void nic_number_uars(struct nic *nic, uint32_t first, uint32_t count)
{
	id_table_init(&nic->uars, first, count);
}

int nic_alloc_uar(struct nic *nic, owner_t owner, uint32_t *number, struct refusal *why)
{
	struct uar *uar = object_alloc(nic, sizeof(*uar), why);
	int err;

	if (!uar)
		return -why->code;
	err = object_add(&nic->uars, uar, &uar->number, why);
	if (err) {
		free(uar);
		return err;
	}
	uar->nic = nic;
	uar->owner = owner;
	*number = uar->number;
	return 0;
}

int nic_free_uar(struct nic *nic, uint32_t number, struct refusal *why)
{
	struct uar *uar = object_find(&nic->uars, "UAR", number, why);
	int err = uar ? check_unused("UAR", number, uar->users, why) : -EINVAL;

	if (err)
		return err;
	id_table_remove(&nic->uars, number);
	free(uar);
	return 0;
}

int nic_retire_uar(struct nic *nic, uint32_t number, struct refusal *why)
{
	struct uar *uar = object_find(&nic->uars, "UAR", number, why);

	if (!uar)
		return -EINVAL;
	if (uar->retired)
		return refuse(why, "no-such-object", EINVAL, "UAR %#x is freed already", number);
	uar->retired = true;
	return uar->users ? 0 : nic_free_uar(nic, number, why);
}

void uar_drop_user(struct uar *uar)
{
	uar->users--;
	if (uar->retired && !uar->users)
		nic_free_uar(uar->nic, uar->number, NULL);
}

void nic_set_uar_stock(struct nic *nic, uint32_t number, bool stock)
{
	struct uar *uar = id_table_get(&nic->uars, number);

	if (uar)
		uar->stock = stock;
}

bool uar_reaches(const struct uar *uar, const struct uar *queue_uar, const char *kind,
		 uint32_t number)
{
	if (queue_uar != uar)
		nic_explain(
			uar->nic, uar->owner, NOTE_MISTAKE, "doorbell-other-uar",
			"a doorbell for %s %#x is ignored: it was written to UAR %u, which is not that queue's",
			kind, number, uar->number);
	return queue_uar == uar;
}

struct qp *uar_find_qp(const struct uar *uar, uint32_t qpn)
{
	struct qp *qp = id_table_get(&uar->nic->qps, qpn);
	enum note_kind kind = uar->nic->config.strict ? NOTE_FINDING : NOTE_MISTAKE;

	/* The doorbells of a stock provider are passed on in order, so none is late. */
	if (!qp && uar->stock)
		nic_explain(uar->nic, uar->owner, kind, "doorbell-no-such-qp",
			    "the doorbell rang for QP %#x, which does not exist", qpn);
	return qp && uar_reaches(uar, qp->uar, "QP", qpn) ? qp : NULL;
}

/* A queue may be destroyed while its last doorbell is on the way, so only a live one is news. */
struct cq *uar_find_cq(const struct uar *uar, uint32_t cqn)
{
	struct cq *cq = id_table_get(&uar->nic->cqs, cqn);

	return cq && uar_reaches(uar, cq->uar, "CQ", cqn) ? cq : NULL;
}

struct srq *uar_find_srq(const struct uar *uar, uint32_t srqn)
{
	struct srq *srq = id_table_get(&uar->nic->srqs, srqn);

	return srq && uar_reaches(uar, srq->uar, "SRQ", srqn) ? srq : NULL;
}

void nic_write_uar(struct nic *nic, uint32_t number, uint32_t offset, const void *data, size_t size)
{
	const struct uar *uar = id_table_get(&nic->uars, number);

	if (uar && size >= sizeof(uint64_t))
		nic->engine->write_uar(uar, offset, data, size);
}

void nic_assume_qp_rung(struct nic *nic, uint32_t qpn)
{
	struct qp *qp = id_table_get(&nic->qps, qpn);

	if (qp && qp->uar)
		qp_ring(qp, RUNG_ASSUMED);
	else if (!qp && nic->engine->assume_sq_rung)
		nic->engine->assume_sq_rung(nic, qpn, NULL);
}

void nic_assume_sends_rung(struct nic *nic, uint32_t number)
{
	const struct uar *uar = id_table_get(&nic->uars, number);
	struct qp *qp;

	if (!uar)
		return;
	/* An early assumption would stay with the QP until it can send. */
	LIST_FOREACH(qp, &uar->qps, uar_link)
		if (qp->state >= IBV_QPS_RTS)
			qp_ring(qp, RUNG_ASSUMED);
	if (nic->engine->assume_sq_rung)
		nic->engine->assume_sq_rung(nic, NO_OBJECT, uar);
}

void nic_assume_cqs_rung(struct nic *nic, uint32_t number)
{
	const struct uar *uar = id_table_get(&nic->uars, number);
	struct cq *cq;

	if (!uar || !nic->engine->assume_cq_rung)
		return;
	LIST_FOREACH(cq, &uar->cqs, uar_link)
		if (cq->raises_events)
			nic->engine->assume_cq_rung(cq);
}

void nic_poll_qp(struct nic *nic, uint32_t qpn)
{
	struct qp *qp = id_table_get(&nic->qps, qpn);

	if (qp && qp->state == IBV_QPS_ERR)
		qp_schedule(qp);
}

void nic_check_qp_rung(struct nic *nic, uint32_t qpn)
{
	struct qp *qp = id_table_get(&nic->qps, qpn);
	struct queue_fill send, recv;

	/* While the requester has more to fetch, the engine's index says nothing of doorbells. */
	if (!nic->config.strict || !qp || !qp->uar || qp->state != IBV_QPS_RTS || qp->suspended ||
	    qp->req.may_fetch)
		return;
	nic->engine->queue_fill(qp, &send, &recv);
	if (send.posted)
		qp_explain(
			qp, NOTE_FINDING, "doorbell-missing",
			"the send doorbell record is %u ahead of the last doorbell; the NIC starts no work that was not rung",
			send.posted);
}
