/* Completion queues: CQEs, the consumer record and arming. */
#include <errno.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/hns/rings.h"

static const uint8_t statuses[] = {
	[IBV_WC_LOC_LEN_ERR] = HNS_CQE_LOCAL_LENGTH,
	[IBV_WC_LOC_QP_OP_ERR] = HNS_CQE_LOCAL_QP_OP,
	[IBV_WC_LOC_PROT_ERR] = HNS_CQE_LOCAL_PROTECTION,
	[IBV_WC_WR_FLUSH_ERR] = HNS_CQE_FLUSHED,
	[IBV_WC_MW_BIND_ERR] = HNS_CQE_BIND,
	[IBV_WC_BAD_RESP_ERR] = HNS_CQE_BAD_RESPONSE,
	[IBV_WC_LOC_ACCESS_ERR] = HNS_CQE_LOCAL_ACCESS,
	[IBV_WC_REM_INV_REQ_ERR] = HNS_CQE_REMOTE_INVALID_REQUEST,
	[IBV_WC_REM_ACCESS_ERR] = HNS_CQE_REMOTE_ACCESS,
	[IBV_WC_REM_OP_ERR] = HNS_CQE_REMOTE_OP,
	[IBV_WC_RETRY_EXC_ERR] = HNS_CQE_RETRY_EXCEEDED,
	[IBV_WC_RNR_RETRY_EXC_ERR] = HNS_CQE_RNR_RETRY_EXCEEDED,
	[IBV_WC_REM_ABORT_ERR] = HNS_CQE_REMOTE_ABORT,
	[IBV_WC_REM_INV_RD_REQ_ERR] = HNS_CQE_XRC_VIOLATION,
};

static enum hns_cqe_status status_code(enum ibv_wc_status status)
{
	if (status == IBV_WC_SUCCESS)
		return HNS_CQE_SUCCESS;
	if (status < ARRAY_SIZE(statuses) && statuses[status])
		return statuses[status];
	return HNS_CQE_GENERAL;
}

static enum hns_recv_opcode recv_opcode(enum wr_opcode opcode)
{
	switch (opcode) {
	case WR_WRITE_IMM:
		return HNS_RECV_WRITE_IMM;
	case WR_SEND_IMM:
		return HNS_RECV_SEND_IMM;
	case WR_SEND_INV:
		return HNS_RECV_SEND_INV;
	default:
		return HNS_RECV_SEND;
	}
}

static enum hns_packet_type packet_type(const struct completion *completion)
{
	if (completion->from.roce_v1)
		return HNS_PACKET_ROCE_V1;
	return gid_is_ipv4(&completion->from.gid) ? HNS_PACKET_IPV4 : HNS_PACKET_IPV6;
}

static void encode_recv(uint8_t *cqe, const struct completion *completion)
{
	field_set_le(cqe, cqe_is_recv, 1);
	field_set_le(cqe, cqe_opcode, recv_opcode(completion->opcode));
	field_set_le(cqe, cqe_imm, completion->imm);
	if (completion->srq)
		field_set_le(cqe, cqe_xrc_srqn, completion->srq->srqn);
	if (completion->qp->transport->datagram) {
		field_set_le(cqe, cqe_grh, 1);
		field_set_le(cqe, cqe_src_qpn, completion->from.qpn);
		field_set_le(cqe, cqe_packet_type, packet_type(completion));
	}
}

int hns_write_cqe(struct cq *cq, const struct completion *completion)
{
	uint64_t offset = (uint64_t)(cq->producer & (cq->depth - 1)) * cq->cqe_size;
	/* The rest of a 64-byte CQE is only for inline data. */
	uint8_t cqe[HNS_CQE_SIZE_MIN] = { 0 };

	if (completion->is_recv)
		encode_recv(cqe, completion);
	else
		field_set_le(cqe, cqe_opcode, completion->native_opcode);
	field_set_le(cqe, cqe_owner, hns_owner_bit(cq->producer, cq->depth));
	field_set_le(cqe, cqe_status, status_code(completion->status));
	field_set_le(cqe, cqe_index, completion->index);
	field_set_le(cqe, cqe_qpn, completion->qp->qpn);
	field_set_le(cqe, cqe_length, completion->byte_len);

	/* The owner bit is in the first byte, which the provider reads before its barrier. */
	if (mtt_write(cq->nic->host, &cq->buffer, offset + 1, cqe + 1, sizeof(cqe) - 1, DMA_COPY))
		return -EFAULT;
	return mtt_write(cq->nic->host, &cq->buffer, offset, cqe, 1, DMA_COMPLETION);
}

/* The chip uses a consumer index only modulo twice the depth. */
static uint32_t entries_past(const struct cq *cq, uint32_t consumer)
{
	return (cq->producer - consumer) & (2 * cq->depth - 1);
}

static void explain_false_fullness(struct cq *cq, uint32_t record)
{
	struct hns_cq *rings = cq->rings;

	rings->has_ignored_consumer = false;
	nic_explain(
		cq->nic, cq->owner, cq->nic->config.strict ? NOTE_FINDING : NOTE_MISTAKE,
		"hns-consumer-doorbell",
		"CQ %#x: looks full because the provider moved its consumer index to %u by doorbell and left the record at %u, as some do when they discard a QP's completions; poll those first",
		cq->cqn, rings->ignored_consumer, record);
}

int hns_cq_unread(struct cq *cq, struct refusal *why)
{
	struct hns_cq *rings = cq->rings;
	uint32_t record, unread;
	int err = ring_read_record(cq->nic, cq->record, &record, why);

	if (err)
		return err;
	record = le32toh(record);
	unread = entries_past(cq, record);
	if (unread > cq->depth) {
		refuse(why, "cq-consumer-ahead", EOVERFLOW,
		       "the consumer record holds %u, and only %u CQEs have been written", record,
		       cq->producer);
		if (cq->nic->config.strict)
			nic_explain(cq->nic, cq->owner, NOTE_FINDING, why->name, "CQ %#x: %s",
				    cq->cqn, why->text);
		return -EOVERFLOW;
	}
	if (rings->has_ignored_consumer && entries_past(cq, rings->ignored_consumer) >= unread)
		rings->has_ignored_consumer = false;
	if (rings->has_ignored_consumer && unread == cq->depth)
		explain_false_fullness(cq, record);
	return (int)unread;
}

void hns_ring_cq(struct cq *cq, uint64_t doorbell)
{
	struct hns_cq *rings = cq->rings;
	uint32_t consumer = field_get_le(&doorbell, db_consumer);

	if (field_get_le(&doorbell, db_command) == HNS_DB_CQ_ARM) {
		cq_arm(cq, field_get_le(&doorbell, db_solicited), entries_past(cq, consumer));
		return;
	}
	rings->has_ignored_consumer = true;
	rings->ignored_consumer = consumer;
}
