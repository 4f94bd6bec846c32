/* Completion queues: CQEs, the consumer record and arming. */
#include <errno.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/hns/rings.h"

#define STATUS_GENERAL 0x23

static const uint8_t statuses[] = {
	[IBV_WC_LOC_LEN_ERR] = 0x01,	[IBV_WC_LOC_QP_OP_ERR] = 0x02,
	[IBV_WC_LOC_PROT_ERR] = 0x04,	[IBV_WC_WR_FLUSH_ERR] = 0x05,
	[IBV_WC_MW_BIND_ERR] = 0x06,	[IBV_WC_BAD_RESP_ERR] = 0x10,
	[IBV_WC_LOC_ACCESS_ERR] = 0x11, [IBV_WC_REM_INV_REQ_ERR] = 0x12,
	[IBV_WC_REM_ACCESS_ERR] = 0x13, [IBV_WC_REM_OP_ERR] = 0x14,
	[IBV_WC_RETRY_EXC_ERR] = 0x15,	[IBV_WC_RNR_RETRY_EXC_ERR] = 0x16,
	[IBV_WC_REM_ABORT_ERR] = 0x22,	[IBV_WC_REM_INV_RD_REQ_ERR] = 0x24,
};

static uint8_t status_code(enum ibv_wc_status status)
{
	if (status == IBV_WC_SUCCESS)
		return 0;
	return status < ARRAY_SIZE(statuses) && statuses[status] ? statuses[status] :
								   STATUS_GENERAL;
}

static uint8_t recv_opcode(enum wr_opcode opcode)
{
	switch (opcode) {
	case WR_WRITE_IMM:
		return 0;
	case WR_SEND_IMM:
		return 2;
	case WR_SEND_INV:
		return 3;
	default:
		return 1;
	}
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
		field_set_le(cqe, cqe_packet_type,
			     gid_is_ipv4(&completion->from.gid) ? HNS_PACKET_IPV4 :
								  HNS_PACKET_IPV6);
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

	/* The first byte holds the owner bit; this pairs with libhns's barrier after reading it. */
	if (mtt_write(cq->nic->host, &cq->buffer, offset + 1, cqe + 1, sizeof(cqe) - 1, DMA_COPY))
		return -EFAULT;
	return mtt_write(cq->nic->host, &cq->buffer, offset, cqe, 1, DMA_COMPLETION);
}

/* Old releases count modulo twice the depth, and newer ones modulo 2^24. */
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
		"CQ %#x: looks full because libhns moved its consumer index to %u by doorbell and left the record at %u, as releases before 62 do when they discard a QP's completions; poll them first",
		cq->cqn, rings->ignored_consumer, record);
}

int hns_cq_unread(struct cq *cq, struct refusal *why)
{
	struct hns_cq *rings = cq->rings;
	uint32_t record, unread;

	if (hns_record_read(cq->nic, cq->record, &record))
		return hns_unreadable("CQ's consumer record", why);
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
