#include "hw/transport/receive.h"

#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/engine/engine.h"
#include "hw/fault/match.h"

#define PREFETCH 16

static void fetch_own(struct qp *qp)
{
	struct refusal why;
	int err = qp->nic->engine->fetch_recv(qp, &qp->resp.receives, PREFETCH, &why);

	if (err < 0 && qp->state != IBV_QPS_ERR)
		qp_report(qp, &why);
}

static struct recv_wr *take_own(struct qp *qp)
{
	struct recv_list *receives = &qp->resp.receives;
	struct recv_wr *wr;

	if (STAILQ_EMPTY(receives) && qp->recv_cq)
		fetch_own(qp);
	wr = STAILQ_FIRST(receives);
	if (wr)
		STAILQ_REMOVE_HEAD(receives, link);
	return wr;
}

bool receive_try_take(struct qp *qp)
{
	struct responder *resp = &qp->resp;

	resp->recv = resp->srq ? srq_take(resp->srq) : take_own(qp);
	return resp->recv;
}

static void watch_for_hang(struct qp *qp)
{
	struct responder *resp = &qp->resp;

	if (!resp->not_ready || !resp->not_ready_since)
		resp->not_ready_since = qp->nic->now;
	if (!qp->transport->reliable || !has_become_a_hang(&resp->not_ready_since, qp->nic->now))
		return;
	if (qp->srq)
		qp_explain(
			qp, NOTE_HINT, "srq-empty",
			"its peer has waited %d s for a receive, and SRQ %#x is empty; post to it with ibv_post_srq_recv",
			HANG_SECONDS, qp->srq->srqn);
	else
		qp_explain(qp, NOTE_HINT, "receive-queue-empty",
			   "its peer has waited %d s for a receive, and none is posted",
			   HANG_SECONDS);
}

bool receive_take(struct qp *qp)
{
	struct responder *resp = &qp->resp;
	bool withheld = unlikely(qp->nic->faults) && fault_rnr(qp);

	if (!withheld)
		receive_try_take(qp);
	if (unlikely(!resp->recv) && !withheld)
		watch_for_hang(qp);
	resp->not_ready = !resp->recv;
	if (!resp->recv)
		nic_count(qp->nic, COUNTER_out_of_buffer);
	else if (resp->message != MSG_WRITE)
		resp->capacity = sgl_length(resp->recv->sge, resp->recv->num_sge);
	return resp->recv;
}

struct sgl receive_sgl(struct qp *qp)
{
	const struct responder *resp = &qp->resp;

	return (struct sgl){
		.qp = qp,
		.pd = resp->srq ? resp->srq->pd : qp->pd,
		.sge = resp->recv->sge,
		.count = resp->recv->num_sge,
	};
}

enum ibv_wc_status receive_check(struct qp *qp, struct refusal *why)
{
	struct nic *nic = qp->nic;
	enum ibv_wc_status status = unlikely(nic->faults) ? fault_work(qp, true) : IBV_WC_SUCCESS;
	struct sgl sgl = receive_sgl(qp);

	if (status) {
		refuse(why, "fault-rule", 0, "a fault rule ends it with %s",
		       wc_status_name(status));
		return status;
	}
	/* A WRITE with immediate data takes a receive, and leaves its buffers alone. */
	if (!(nic->model->quirks & QUIRK_CHECKS_WHOLE_RECV) || qp->resp.message == MSG_WRITE)
		return IBV_WC_SUCCESS;
	if (sgl_check(&sgl, qp->resp.capacity, why)) {
		refusal_prefix(why, "%s checks the whole receive, however short the message: ",
			       nic->model->title);
		return IBV_WC_LOC_PROT_ERR;
	}
	return IBV_WC_SUCCESS;
}

struct completion receive_completion(const struct packet *packet, uint32_t byte_len)
{
	const struct opcode_desc *desc = &opcodes[packet->opcode];
	struct completion completion = {
		.opcode = WR_SEND,
		.byte_len = byte_len,
		.solicited = packet->solicited,
	};

	if (desc->headers & HDR_IMM)
		completion.opcode = desc->flags & MSG_WRITE ? WR_WRITE_IMM : WR_SEND_IMM;
	else if (desc->headers & HDR_IETH)
		completion.opcode = WR_SEND_INV;
	if (completion.opcode != WR_SEND)
		completion.imm = packet->imm;
	return completion;
}

struct cq *receive_cq(const struct qp *qp)
{
	const struct srq *srq = qp->resp.srq;

	return srq && srq->cq ? srq->cq : qp->recv_cq;
}

void receive_complete(struct qp *qp, struct completion *completion)
{
	struct responder *resp = &qp->resp;

	completion->qp = qp;
	completion->srq = resp->srq;
	completion->is_recv = true;
	completion->index = resp->recv->index;
	if (completion->status)
		nic_count(qp->nic, COUNTER_resp_cqe_error);
	if (completion->status == IBV_WC_WR_FLUSH_ERR)
		nic_count(qp->nic, COUNTER_resp_cqe_flush_error);
	if (completion->status == IBV_WC_LOC_LEN_ERR)
		nic_count(qp->nic, COUNTER_resp_local_length_error);
	cq_complete(receive_cq(qp), completion);
	free(resp->recv);
	resp->recv = NULL;
}

void receive_flush_all(struct qp *qp)
{
	struct responder *resp = &qp->resp;
	unsigned int flushed = 0;

	for (; flushed < FLUSH_MAX; flushed++) {
		struct completion completion = { .status = IBV_WC_WR_FLUSH_ERR, .opcode = WR_SEND };

		if (!resp->recv && !qp->srq)
			resp->recv = take_own(qp);
		if (!resp->recv)
			break;
		receive_complete(qp, &completion);
	}
	if (flushed)
		qp_explain(qp, NOTE_ROUTINE, "receives-flushed",
			   "%u receives end with IBV_WC_WR_FLUSH_ERR: the QP is in ERR", flushed);
}
