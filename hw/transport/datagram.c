#include "hw/transport/datagram.h"

#include <inttypes.h>

#include "hw/core/qp.h"
#include "hw/transport/receive.h"

static bool is_qp1(const struct qp *qp)
{
	return qp == qp->nic->qp1;
}

/* QP1's is well known, whatever its context holds. */
static uint32_t own_qkey(const struct qp *qp)
{
	return is_qp1(qp) ? QKEY_GSI : qp->attr.qkey;
}

void ud_address(const struct qp *qp, const struct send_wr *wr, struct packet *packet)
{
	packet->dest_qpn = wr->to.qpn;
	packet->src_qpn = is_qp1(qp) ? QPN_GSI : qp->qpn;
	/* A request cannot choose a controlled Q_Key: it gets the QP's own (IBA 10.2.5). */
	packet->qkey = wr->to.qkey & QKEY_CONTROLLED ? own_qkey(qp) : wr->to.qkey;
}

/* The GRH is apart from the payload, unless a word lies across the two. */
static int write_datagram(const struct sgl *sgl, const uint8_t *grh, const struct packet *packet,
			  struct refusal *why)
{
	struct split_word split = { 0 };
	unsigned int kept = packet->length ? word_bytes_before(sgl, GRH_SIZE) : 0;
	int err = sgl_write(sgl, 0, grh, GRH_SIZE - kept, DMA_COPY, why);

	split.length = kept;
	memcpy(split.bytes, grh + GRH_SIZE - kept, kept);
	return err ? err :
		     words_write(sgl, &split, GRH_SIZE, packet->payload, packet->length, true, why);
}

static enum ibv_wc_status place_datagram(struct qp *qp, const struct route *route,
					 const struct packet *packet, struct refusal *why)
{
	struct nic *nic = qp->nic;
	enum ibv_wc_status status = receive_check(qp, why);
	struct sgl sgl = receive_sgl(qp);
	uint8_t grh[GRH_SIZE];
	int err;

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
	if (!journal_begin_request(qp, packet->psn, true))
		return IBV_WC_SUCCESS;
	err = write_datagram(&sgl, grh, packet, why);
	journal_end(nic);
	return err ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS;
}

static void complete_datagram(struct qp *qp, const struct route *route, const struct packet *packet)
{
	struct completion completion = receive_completion(packet, GRH_SIZE + packet->length);
	struct refusal why;

	completion.from = (struct datagram_source){
		.gid = route->src,
		.qpn = packet->src_qpn,
		.pkey = packet->pkey,
		.vlan = route->vlan,
		.tagged = route->tagged,
		.roce_v1 = route->roce_v1,
	};
	completion.status = place_datagram(qp, route, packet, &why);
	if (completion.status == IBV_WC_LOC_PROT_ERR && why.code == EAGAIN) {
		qp_explain(qp, NOTE_MISTAKE, why.name, "dropped a datagram from QP %#x at %s: %s",
			   packet->src_qpn, gid_format(&route->src).text, why.text);
		responder_return_receive(qp);
		return;
	}
	if (completion.status) {
		refusal_prefix(&why, "the receive for a %u-byte datagram fails: ", packet->length);
		qp_report_request(qp, completion.status, &why);
	}
	receive_complete(qp, &completion);
	if (completion.status && completion.status != IBV_WC_GENERAL_ERR)
		qp_set_state(qp, IBV_QPS_ERR);
}

unsigned int ud_receive(struct qp *qp, const struct route *route, const struct packet *packet,
			unsigned int count)
{
	if (packet->qkey != own_qkey(qp))
		qp_drop(qp, COUNTER_rx_bad_qkey, NOTE_MISTAKE, "wrong-qkey",
			"dropped a datagram from QP %#x at %s: its Q_Key is %#x, and this QP's is %#x",
			packet->src_qpn, gid_format(&route->src).text, packet->qkey, own_qkey(qp));
	else if (receive_take(qp))
		complete_datagram(qp, route, packet);
	else
		qp_explain(qp, NOTE_MISTAKE, "no-receive-posted",
			   "dropped a datagram from QP %#x at %s: no receive is posted",
			   packet->src_qpn, gid_format(&route->src).text);
	return 1;
}
