/* CQEs, and the two words of a CQ's record: its consumer index and its arming. */
#include <errno.h>

#include "hw/core/cq.h"
#include "hw/core/srq.h"
#include "hw/mlx5/decode.h"

#define CQE_OPCODE_SHIFT 4
#define CQE_SOLICITED (1 << 1)
#define CQE_FORMAT_MASK (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)
#define CQE_OWNER_SCAN 64
/* Of sop_drop_qpn. */
#define CQE_WQE_OPCODE_SHIFT 24
/* An arming carries the count of events modulo this. */
#define ARM_SEQUENCES 4

/* Of flags_rqpn: the receive buffer starts with a GRH. */
#define CQE_GRH (1U << 28)
/* Also of flags_rqpn: on RoCE, the place of the service level holds the kind of IP header. */
#define CQE_ROCE_IPV6 (1U << 24)
#define CQE_ROCE_IPV4 (2U << 24)
/* Of l4_hdr_type_etc. */
#define CQE_VLAN_PRESENT 1

static const struct field arm_sn = { "cmd_sn", 0, 29, 28 };
static const struct field arm_solicited = { "cmd", 0, 24, 24 };
static const struct field arm_ci = { "arm_ci", 0, 23, 0 };

/* With 128-byte entries, the fields are in the second half. */
struct cqe128 {
	uint8_t data[64];
	union {
		struct mlx5_cqe64 good;
		struct mlx5_err_cqe error;
	};
};

static_assert(sizeof(struct cqe128) == 128, "a long CQE");
static_assert(offsetof(struct cqe128, good.op_own) == 127, "the owner bit lands last");
static_assert(offsetof(struct cqe128, error.op_own) == 127, "the owner bit lands last");

static const struct {
	uint8_t syndrome, vendor;
} errors[] = {
	[IBV_WC_LOC_LEN_ERR] = { MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, 0xd7 },
	[IBV_WC_LOC_QP_OP_ERR] = { MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, 0x68 },
	[IBV_WC_LOC_PROT_ERR] = { MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, 0x52 },
	[IBV_WC_WR_FLUSH_ERR] = { MLX5_CQE_SYNDROME_WR_FLUSH_ERR, 0xf9 },
	[IBV_WC_MW_BIND_ERR] = { MLX5_CQE_SYNDROME_MW_BIND_ERR, 0x78 },
	[IBV_WC_BAD_RESP_ERR] = { MLX5_CQE_SYNDROME_BAD_RESP_ERR, 0 },
	[IBV_WC_LOC_ACCESS_ERR] = { MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, 0 },
	[IBV_WC_REM_INV_REQ_ERR] = { MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, 0x8a },
	[IBV_WC_REM_ACCESS_ERR] = { MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, 0x88 },
	[IBV_WC_REM_OP_ERR] = { MLX5_CQE_SYNDROME_REMOTE_OP_ERR, 0x89 },
	[IBV_WC_RETRY_EXC_ERR] = { MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, 0x81 },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, 0x87 },
	[IBV_WC_REM_ABORT_ERR] = { MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, 0 },
};

#define VENDOR_RECV_PROTECTION 0x32

static void encode_error(const struct completion *completion, struct mlx5_err_cqe *cqe)
{
	/* The provider shows a syndrome that it does not know, such as 0, as a general error. */
	if (completion->status < ARRAY_SIZE(errors)) {
		cqe->syndrome = errors[completion->status].syndrome;
		cqe->vendor_err_synd = errors[completion->status].vendor;
	}
	if (completion->is_recv && completion->status == IBV_WC_LOC_PROT_ERR)
		cqe->vendor_err_synd = VENDOR_RECV_PROTECTION;
	cqe->op_own = (completion->is_recv ? MLX5_CQE_RESP_ERR : MLX5_CQE_REQ_ERR)
			      << CQE_OPCODE_SHIFT |
		      CQE_SOLICITED;
}

static uint8_t recv_opcode(enum wr_opcode sent)
{
	switch (sent) {
	case WR_WRITE_IMM:
		return MLX5_CQE_RESP_WR_IMM;
	case WR_SEND_IMM:
		return MLX5_CQE_RESP_SEND_IMM;
	case WR_SEND_INV:
		return MLX5_CQE_RESP_SEND_INV;
	default:
		return MLX5_CQE_RESP_SEND;
	}
}

static void encode_source(const struct datagram_source *from, struct mlx5_cqe64 *cqe)
{
	uint32_t ip_header = gid_is_ipv4(&from->gid) ? CQE_ROCE_IPV4 : CQE_ROCE_IPV6;

	cqe->flags_rqpn = htobe32(CQE_GRH | from->qpn | (from->roce_v1 ? 0 : ip_header));
	if (from->tagged) {
		cqe->l4_hdr_type_etc = CQE_VLAN_PRESENT;
		cqe->vlan_info = htobe16(from->vlan);
	}
}

static void encode_recv(const struct completion *completion, struct mlx5_cqe64 *cqe)
{
	uint8_t opcode = recv_opcode(completion->opcode);

	if (opcode != MLX5_CQE_RESP_SEND)
		cqe->imm_inval_pkey = htobe32(completion->imm);
	else if (completion->qp->type == QP_GSI)
		cqe->imm_inval_pkey = htobe32(completion->from.pkey);
	if (completion->qp->transport->datagram)
		encode_source(&completion->from, cqe);
	else if (completion->qp->type == QP_DC_RESPONDER)
		cqe->flags_rqpn = htobe32(completion->qp->attr.dest_qpn);
	cqe->op_own = opcode << CQE_OPCODE_SHIFT | (completion->solicited ? CQE_SOLICITED : 0);
}

static void encode_success(const struct nic *nic, const struct completion *completion,
			   struct cqe128 *entry)
{
	struct mlx5_cqe64 *cqe = &entry->good;

	if (completion->is_recv)
		encode_recv(completion, cqe);
	cqe->byte_cnt = htobe32(completion->byte_len);
	cqe->timestamp = htobe64(mlx5_cycles(nic->model, completion->timestamp));
	if (!completion->data || !completion->byte_len)
		return;
	if (completion->byte_len <= offsetof(struct mlx5_cqe64, srqn_uidx)) {
		memcpy(cqe, completion->data, completion->byte_len);
		cqe->op_own |= MLX5_INLINE_SCATTER_32;
	} else {
		memcpy(entry->data, completion->data, completion->byte_len);
		cqe->op_own |= MLX5_INLINE_SCATTER_64;
	}
}

/* Where the entry ends that lies `ahead` past the next. */
static uint64_t end_of_entry(const struct cq *cq, uint32_t ahead)
{
	const struct mlx5_cq_rings *rings = cq->rings;
	uint32_t slot = rings->config.is_collapsed ? 0 : (cq->producer + ahead) & (cq->depth - 1);

	return (uint64_t)(slot + 1) * cq->cqe_size;
}

static int put_entry(struct cq *cq, struct cqe128 *entry)
{
	const struct mlx5_cq_rings *rings = cq->rings;
	uint8_t format = entry->good.op_own & CQE_FORMAT_MASK;
	bool is_whole = format == MLX5_INLINE_SCATTER_64 || rings->config.is_padded;
	size_t size = is_whole ? sizeof(*entry) : sizeof(entry->good);

	if (cq->producer & cq->depth)
		entry->good.op_own |= MLX5_CQE_OWNER_MASK;
	/* The owner bit is in the last byte, which the provider reads before its barrier. */
	return mtt_write(cq->nic->host, &cq->buffer, end_of_entry(cq, 0) - size,
			 (uint8_t *)(entry + 1) - size, size, DMA_COMPLETION | DMA_RELEASE);
}

int mlx5_put_cqe(struct cq *cq, const struct mlx5_cqe64 *cqe)
{
	return put_entry(cq, &(struct cqe128){ .good = *cqe });
}

int mlx5_put_mini_cqes(struct cq *cq, uint32_t ahead, const void *array)
{
	size_t size = sizeof(struct mlx5_cqe64);

	return mtt_write(cq->nic->host, &cq->buffer, end_of_entry(cq, ahead) - size, array, size,
			 DMA_COMPLETION);
}

int mlx5_write_cqe(struct cq *cq, const struct completion *completion)
{
	struct qp *qp = completion->qp;
	struct mlx5_qp_rings *rings = qp->rings;
	uint32_t uidx = rings->uidx;
	uint8_t wqe_opcode = 0;
	struct cqe128 entry = { 0 };

	if (!completion->is_recv) {
		wqe_opcode = completion->native_opcode;
		rings->retired =
			completion->index + (completion->native_opcode >> NATIVE_BLOCKS_SHIFT);
	} else if (qp->type == QP_XRC_TARGET) {
		uidx = ((const struct mlx5_srq_rings *)completion->srq->rings)->uidx;
	}
	if (completion->status == IBV_WC_SUCCESS)
		encode_success(cq->nic, completion, &entry);
	else
		encode_error(completion, &entry.error);
	entry.good.srqn_uidx = htobe32(uidx);
	entry.good.sop_drop_qpn = htobe32((uint32_t)wqe_opcode << CQE_WQE_OPCODE_SHIFT | qp->qpn);
	entry.good.wqe_counter = htobe16(completion->index);
	return put_entry(cq, &entry);
}

static int read_consumer(struct cq *cq, uint32_t *consumer, struct refusal *why)
{
	__be32 word;
	int err = ring_read_record(cq->nic, cq->record, &word, why);

	*consumer = be32toh(word) & MLX5_CI_MASK;
	return err;
}

int mlx5_cq_unread(struct cq *cq, struct refusal *why)
{
	struct mlx5_cq_rings *rings = cq->rings;
	uint32_t consumer, unread;
	int err = read_consumer(cq, &consumer, why);

	if (err)
		return err;
	if (consumer != rings->resize_ci)
		rings->resize_cqes = 0;
	unread = (cq->producer - consumer - rings->resize_cqes) & MLX5_CI_MASK;
	if (unread > cq->depth && cq->nic->config.strict && !cq->ignore_overrun)
		nic_explain(
			cq->nic, cq->owner, NOTE_FINDING, "cq-consumer-ahead",
			"CQ %#x: the record has consumer index %u, with %u entries written to a ring of %u",
			cq->cqn, consumer, cq->producer & MLX5_CI_MASK, cq->depth);
	return (int)unread;
}

int mlx5_end_cq_ring(struct cq *cq, struct refusal *why)
{
	struct mlx5_cq_rings *rings = cq->rings;
	struct cqe128 entry = { .good.op_own = MLX5_CQE_RESIZE_CQ << CQE_OPCODE_SHIFT };
	int err = read_consumer(cq, &rings->resize_ci, why);

	if (err)
		return err;
	if (put_entry(cq, &entry))
		return refuse(why, "cqe-unwritable", EFAULT, "its ring cannot be written");
	nic_sync(cq->nic);
	/* The provider moves each unread entry up by one, into the place that this one took. */
	cq->producer++;
	cq->announced++;
	cq->solicited++;
	cq->arm_consumer++;
	rings->resize_cqes++;
	return 0;
}

static void check_arm(struct cq *cq, __be32 word)
{
	uint32_t known = field_mask(arm_sn) | field_mask(arm_solicited) | field_mask(arm_ci);
	uint32_t behind = (cq->events - field_get_be(&word, arm_sn)) % ARM_SEQUENCES;

	if (be32toh(word) & ~known)
		nic_explain(cq->nic, cq->owner, NOTE_FINDING, "arm-reserved-bits",
			    "CQ %#x: the arm record %#010x has reserved bits set", cq->cqn,
			    be32toh(word));
	else if (behind > 1)
		nic_explain(cq->nic, cq->owner, NOTE_FINDING, "arm-sequence",
			    "CQ %#x: armed with sequence number %u after %u events; expected %u",
			    cq->cqn, field_get_be(&word, arm_sn), cq->events,
			    cq->events % ARM_SEQUENCES);
}

/* An arming that carries the sequence number of an event that has come is spent. */
void mlx5_arm_cq(struct cq *cq, __be32 word)
{
	uint32_t unread = (cq->producer - field_get_be(&word, arm_ci)) & MLX5_CI_MASK;

	if (unlikely(cq->nic->config.strict))
		check_arm(cq, word);
	if (field_get_be(&word, arm_sn) == cq->events % ARM_SEQUENCES)
		cq_arm(cq, field_get_be(&word, arm_solicited), unread);
}

void mlx5_arm_cq_by_record(struct cq *cq)
{
	uint64_t record = MLX5_RECORD_WORD(cq->record, MLX5_CQ_ARM_DB);
	__be32 word;

	if (!ring_read_record(cq->nic, record, &word, NULL) && word != MLX5_NEVER_ARMED)
		mlx5_arm_cq(cq, word);
}

/* A wrong stride or count shows at one end of the ring or the other. */
void mlx5_check_empty_ring(struct cq *cq)
{
	uint32_t count = MIN(cq->depth, CQE_OWNER_SCAN);

	for (uint32_t i = 0; i < count; i++) {
		uint32_t slot = i < count / 2 ? i : cq->depth - count + i;
		uint8_t op_own;

		if (mtt_fetch(cq->nic->host, &cq->buffer, (uint64_t)(slot + 1) * cq->cqe_size - 1,
			      &op_own, 1))
			return;
		if (op_own >> CQE_OPCODE_SHIFT != MLX5_CQE_INVALID &&
		    !(op_own & MLX5_CQE_OWNER_MASK)) {
			nic_explain(
				cq->nic, cq->owner, NOTE_FINDING, "cq-not-initialised",
				"CQ %#x: entry %u of the new ring has op_own %#04x, which reads as a completion",
				cq->cqn, slot, op_own);
			return;
		}
	}
}
