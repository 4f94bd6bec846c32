/* Creating, querying and destroying QPs. qp_states.c modifies them. */
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/port.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/core/uar.h"
#include "hw/engine/engine.h"
#include "hw/mem/dma.h"

static int check_type(const struct nic *nic, enum qp_type type, struct refusal *why)
{
	if ((unsigned int)type >= QP_TYPES || type == QP_DC_RESPONDER)
		return refuse(why, "no-such-qp-type", EINVAL, "there is no QP type %u", type);
	if (type == QP_GSI && nic->qp1)
		return refuse(why, "qp1-exists", EINVAL, "QP %#x is already the port's QP1",
			      nic->qp1->qpn);
	return model_require(nic->model, transports[type].feature, transports[type].feature_name,
			     why);
}

static int find_receive_side(struct qp *qp, const struct qp_config *config, struct refusal *why)
{
	struct nic *nic = qp->nic;

	qp->recv_cq = object_find(&nic->cqs, "CQ", config->recv_cq, why);
	if (!qp->recv_cq)
		return -EINVAL;
	if (config->srq == NO_OBJECT)
		return 0;
	qp->srq = object_find(&nic->srqs, "SRQ", config->srq, why);
	if (!qp->srq)
		return -EINVAL;
	if (qp->srq->cq)
		return refuse(why, "xrc-srq-on-qp", EINVAL, "an XRC SRQ cannot serve a %s QP",
			      qp_type_name(qp->type));
	return 0;
}

static int find_resources(struct qp *qp, const struct qp_config *config, struct refusal *why)
{
	struct nic *nic = qp->nic;
	bool needs_pd = !config->manages_keys || config->pd != NO_OBJECT;

	qp->pd = qp->xrcd = NO_OBJECT;
	if (qp->type == QP_XRC_TARGET) {
		qp->xrcd = config->xrcd;
		return object_find(&nic->xrcds, "XRC domain", config->xrcd, why) ? 0 : -EINVAL;
	}
	qp->pd = config->pd;
	if (needs_pd && !object_find(&nic->pds, "PD", config->pd, why))
		return -EINVAL;
	if (!transports[qp->type].operations)
		return find_receive_side(qp, config, why);
	qp->uar = object_find(&nic->uars, "UAR", config->uar, why);
	if (!qp->uar)
		return -EINVAL;
	qp->send_cq = object_find(&nic->cqs, "CQ", config->send_cq, why);
	if (!qp->send_cq)
		return -EINVAL;
	return transports[qp->type].has_receive_queue ? find_receive_side(qp, config, why) : 0;
}

static int check_rings(const struct qp *qp, const struct qp_config *config, struct refusal *why)
{
	uint32_t max_depth = deepest_ring(qp->nic->model->max_qp_wr);
	bool may_have_rq = qp->recv_cq && !qp->srq;
	int err = 0;

	if ((config->sq.depth && !qp->send_cq) || (config->rq.depth && !may_have_rq))
		return refuse(why, "ring-not-of-type", EINVAL, "this %s QP cannot have a %s ring",
			      qp_type_name(qp->type), config->rq.depth ? "receive" : "send");
	if ((config->sq.depth && !config->sq.record) || (config->rq.depth && !config->rq.record))
		return refuse_as(why, NOTE_NOT_MODELLED, "not-modelled", EOPNOTSUPP,
				 "a QP's ring without a doorbell record is not modelled");
	if (config->sq.depth)
		err = check_ring(&config->sq, &config->buffer, "send ring", max_depth, why);
	if (!err && config->rq.depth)
		err = check_ring(&config->rq, &config->buffer, "receive ring", max_depth, why);
	return err;
}

static void count_users(const struct qp *qp, int change)
{
	domain_count_user(&qp->nic->pds, qp->pd, change);
	domain_count_user(&qp->nic->xrcds, qp->xrcd, change);
	if (qp->send_cq)
		qp->send_cq->users += change;
	if (qp->recv_cq)
		qp->recv_cq->users += change;
	if (qp->srq)
		qp->srq->users += change;
	if (qp->reserved)
		qp->nic->reserved_qps += change;
}

static void free_qp(struct qp *qp)
{
	free(qp->buffer.pages);
	free(qp->rings);
	free(qp->dc);
	free(qp);
}

static int set_up_qp(struct qp *qp, const struct qp_config *config, const void *vendor,
		     struct refusal *why)
{
	int err;

	qp->owner = config->owner;
	qp->cookie = config->cookie;
	qp->type = config->type;
	qp->reserved = config->reserved;
	qp->privileged = config->privileged;
	qp->manages_keys = config->manages_keys;
	qp->no_self_multicast = config->no_self_multicast;
	err = find_resources(qp, config, why);
	if (!err)
		err = check_rings(qp, config, why);
	if (!err)
		err = mtt_copy(&qp->buffer, &config->buffer, why);
	if (!err)
		err = qp->nic->engine->create_qp(qp, config, vendor, why);
	if (!err && transports[qp->type].create)
		err = transports[qp->type].create(qp, config, why);
	return err ? err : qp_add(qp->nic, qp, why);
}

int nic_create_qp(struct nic *nic, const struct qp_config *config, const void *vendor,
		  uint32_t *qpn, struct refusal *why)
{
	struct qp *qp;
	int err = check_type(nic, config->type, why);

	if (!err)
		err = check_queue_limit(nic, "max_qp", nic->qps.count, nic->model->max_qp,
					config->reserved, nic->reserved_qps, why);
	if (err)
		return err;
	qp = object_alloc(nic, sizeof(*qp), why);
	if (!qp)
		return -why->code;
	qp->nic = nic;
	err = set_up_qp(qp, config, vendor, why);
	if (err) {
		free_qp(qp);
		return err;
	}
	count_users(qp, 1);
	if (qp->uar) {
		qp->uar->users++;
		LIST_INSERT_HEAD(&qp->uar->qps, qp, uar_link);
	}
	if (qp->type == QP_GSI)
		nic->qp1 = qp;
	*qpn = qp->qpn;
	return 0;
}

int nic_destroy_qp(struct nic *nic, uint32_t qpn, struct refusal *why)
{
	struct qp *qp = object_find(&nic->qps, "QP", qpn, why);

	if (!qp)
		return -EINVAL;
	if (nic->engine->retire_qp)
		nic->engine->retire_qp(qp);
	qp_remove(qp);
	count_users(qp, -1);
	if (qp->uar) {
		LIST_REMOVE(qp, uar_link);
		uar_drop_user(qp->uar);
	}
	if (qp == nic->qp1)
		nic->qp1 = NULL;
	shaper_use(&qp->request_shaper, NULL);
	shaper_use(&qp->response_shaper, NULL);
	free_qp(qp);
	return 0;
}

int nic_set_qp_pd(struct nic *nic, uint32_t qpn, uint32_t pd, struct refusal *why)
{
	struct qp *qp = object_find(&nic->qps, "QP", qpn, why);

	if (!qp || !object_find(&nic->pds, "PD", pd, why))
		return -EINVAL;
	if (!qp->manages_keys || qp->state != IBV_QPS_RESET)
		return refuse(why, "qp-pd-fixed", EINVAL, "QP %#x cannot change its PD", qpn);
	domain_count_user(&nic->pds, qp->pd, -1);
	domain_count_user(&nic->pds, pd, 1);
	qp->pd = pd;
	return 0;
}

int nic_query_qp(struct nic *nic, uint32_t qpn, struct qp_status *status, struct refusal *why)
{
	const struct qp *qp = object_find(&nic->qps, "QP", qpn, why);

	if (!qp)
		return -EINVAL;
	*status = (struct qp_status){
		.owner = qp->owner,
		.cookie = qp->cookie,
		.type = qp->type,
		.state = qp->state,
		.attr = qp->attr,
		.draining = qp_draining(qp),
		.groups = qp->groups,
		.unacked_psn = qp->req.unacked_psn,
		.next_psn = qp->req.next_psn,
		.fresh_psn = qp->req.fresh_psn,
		.expected_psn = qp->resp.expected_psn,
		.tx_packets = qp->tx_packets,
		.tx_bytes = qp->tx_bytes,
		.rx_packets = qp->rx_packets,
		.rx_bytes = qp->rx_bytes,
	};
	status->attr.max_rd_atomic =
		qp_round_read_depth(qp->attr.max_rd_atomic, nic->model->max_qp_init_rd_atom);
	if (qp->last_error)
		status->last_error = *qp->last_error;
	return 0;
}

static const char *waiting_for(const struct qp *qp, const struct qp_progress *progress)
{
	if (qp->suspended)
		return "its memory is out of reach";
	if (qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE)
		return "it has failed, and flushes what is posted";
	if (qp->state < IBV_QPS_RTS && progress->send_posted)
		return "sends are posted, but it is not in RTS";
	if (progress->send_active && qp->nic->port_down)
		return "the port is down";
	if (progress->send_active)
		return requester_waiting(qp);
	if (progress->send_posted && !qp->req.may_fetch)
		return "sends are posted, and no doorbell has come for them";
	if (requester_is_clogged(&qp->req))
		return "its send queue is full of unsignalled requests, and can never empty";
	if (qp->resp.not_ready && !progress->recv_posted)
		return qp->srq ? "its peer is sending, and its SRQ is empty" :
				 "its peer is sending, and no receive is posted";
	return NULL;
}

int nic_inspect_qp(struct nic *nic, uint32_t qpn, struct qp_progress *progress, struct refusal *why)
{
	struct qp *qp = object_find(&nic->qps, "QP", qpn, why);
	struct queue_fill send = { 0 }, recv = { 0 };
	const struct recv_wr *wr;

	if (!qp)
		return -EINVAL;
	if (!qp->suspended)
		nic->engine->queue_fill(qp, &send, &recv);
	STAILQ_FOREACH(wr, &qp->resp.receives, link)
		recv.posted++;
	*progress = (struct qp_progress){
		.send_active = qp->req.queued,
		.send_unreported = send.unreported,
		.send_unsignalled = qp->req.unsignalled,
		.send_posted = send.posted,
		.send_depth = send.depth,
		.recv_posted = recv.posted,
		.recv_depth = recv.depth,
	};
	progress->waiting = waiting_for(qp, progress);
	return 0;
}

void nic_note_full_send_queue(struct nic *nic, uint32_t qpn, uint32_t capacity)
{
	struct qp *qp = id_table_get(&nic->qps, qpn);

	if (!qp || requester_is_clogged(&qp->req))
		return;
	qp->req.capacity = capacity;
	if (requester_is_clogged(&qp->req))
		requester_explain_clog(qp);
}

void nic_transfer_qp(struct nic *nic, uint32_t qpn, owner_t owner)
{
	struct qp *qp = id_table_get(&nic->qps, qpn);

	if (qp)
		qp->owner = owner;
}

void nic_suspend_qps(struct nic *nic, owner_t owner)
{
	struct qp *qp;

	ID_TABLE_FOREACH(qp, &nic->qps) {
		/* An XRC target has no memory of its owner's, and may serve others. */
		if (qp->owner != owner || qp->type == QP_XRC_TARGET)
			continue;
		qp->suspended = true;
	}
}
