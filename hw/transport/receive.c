#include <inttypes.h>
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/engine/engine.h"
#include "hw/fault/match.h"

#define PREFETCH 16

static struct recv_wr *take_own(struct qp *qp)
{
	struct recv_list *receives = &qp->resp.receives;
	struct recv_wr *wr;
	struct refusal why;

	if (STAILQ_EMPTY(receives) && qp->recv_cq &&
	    qp->nic->engine->fetch_recv(qp, receives, PREFETCH, &why) < 0 &&
	    qp->state != IBV_QPS_ERR)
		qp_report(qp, &why);
	wr = STAILQ_FIRST(receives);
	if (wr)
		STAILQ_REMOVE_HEAD(receives, link);
	return wr;
}

bool receive_take(struct qp *qp)
{
	struct responder *resp = &qp->resp;

	if (!(unlikely(qp->nic->faults) && fault_rnr(qp)))
		resp->recv = resp->srq ? srq_take(resp->srq) : take_own(qp);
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
	if (nic->model->quirks & QUIRK_CHECKS_WHOLE_RECV && qp->resp.message != MSG_WRITE &&
	    sgl_check(&sgl, qp->resp.capacity, why)) {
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
	cq_complete(resp->srq && resp->srq->cq ? resp->srq->cq : qp->recv_cq, completion);
	free(resp->recv);
	resp->recv = NULL;
}

void responder_abandon_message(struct qp *qp)
{
	struct responder *resp = &qp->resp;

	if (resp->recv)
		STAILQ_INSERT_HEAD(resp->srq ? &resp->srq->returned : &resp->receives, resp->recv,
				   link);
	resp->recv = NULL;
	resp->srq = qp->srq;
	resp->message = 0;
	free(resp->held);
	resp->held = NULL;
}

void responder_flush(struct qp *qp)
{
	struct responder *resp = &qp->resp;
	unsigned int flushed = 0;

	if (!resp->parting)
		reply_discard(qp);
	for (; flushed < FLUSH_MAX; flushed++) {
		struct completion completion = { .status = IBV_WC_WR_FLUSH_ERR, .opcode = WR_SEND };

		if (!resp->recv && !qp->srq)
			resp->recv = take_own(qp);
		if (!resp->recv)
			break;
		receive_complete(qp, &completion);
	}
	responder_abandon_message(qp);
	if (flushed)
		qp_explain(qp, NOTE_ROUTINE, "receives-flushed",
			   "%u receives end with IBV_WC_WR_FLUSH_ERR: the QP is in ERR", flushed);
}

static enum ibv_wc_status place_datagram(struct qp *qp, const struct route *route,
					 const struct packet *packet, struct refusal *why)
{
	struct nic *nic = qp->nic;
	enum ibv_wc_status status = receive_check(qp, why);
	struct sgl sgl = receive_sgl(qp);
	uint8_t grh[GRH_SIZE];

	if (status)
		return status;
	if (GRH_SIZE + packet->length > qp->resp.capacity) {
		refuse(why, "receive-too-short", 0,
		       "it holds %" PRIu64 " bytes, and needs %u for the GRH and %u more",
		       qp->resp.capacity, GRH_SIZE, packet->length);
		return nic->model->quirks & QUIRK_SURVIVES_SHORT_UD ? IBV_WC_GENERAL_ERR :
								      IBV_WC_LOC_LEN_ERR;
	}
	packet_grh(route, packet, grh);
	if (sgl_write(&sgl, 0, grh, GRH_SIZE, DMA_COPY, why) ||
	    sgl_write(&sgl, GRH_SIZE, packet->payload, packet->length, 0, why))
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

void responder_receive_datagram(struct qp *qp, const struct route *route,
				const struct packet *packet)
{
	struct completion completion = receive_completion(packet, GRH_SIZE + packet->length);
	struct refusal why;

	if (packet->qkey != qp->attr.qkey) {
		qp_drop(qp, COUNTER_rx_bad_qkey, NOTE_MISTAKE, "wrong-qkey",
			"dropped a datagram from QP %#x at %s: its Q_Key is %#x, and this QP's is %#x",
			packet->src_qpn, gid_format(&route->src).text, packet->qkey, qp->attr.qkey);
		return;
	}
	if (!receive_take(qp)) {
		qp_explain(qp, NOTE_MISTAKE, "no-receive-posted",
			   "dropped a datagram from QP %#x at %s: no receive is posted",
			   packet->src_qpn, gid_format(&route->src).text);
		return;
	}
	completion.src_qpn = packet->src_qpn;
	completion.src = route->src;
	completion.status = place_datagram(qp, route, packet, &why);
	if (completion.status) {
		refusal_prefix(&why, "the receive for a %u-byte datagram fails: ", packet->length);
		qp_report(qp, &why);
	}
	receive_complete(qp, &completion);
	if (completion.status && completion.status != IBV_WC_GENERAL_ERR)
		qp_set_state(qp, IBV_QPS_ERR);
}
