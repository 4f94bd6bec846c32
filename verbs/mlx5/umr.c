/* Fast registration: the kernel posts a UMR WQE to a QP of its own, made for the one request. */
#include "hw/mem/mkey.h"
#include "hw/mlx5/wqe.h"
#include "verbs/mlx5/mlx5.h"

/* A longer list stays in memory, and the WQE points at it. */
#define INLINE_LIST_MAX 64

/* All that the hardware sees of the queue. */
struct umr_memory {
	uint8_t sq[4][MLX5_SEND_WQE_BB];
	struct mlx5_cqe64 cqe;
	__be32 qp_record[2], cq_record[2];
	_Alignas(MLX5_SEND_WQE_BB) uint8_t list[];
};

struct umr_queue {
	struct umem umem;
	struct umr_memory *memory;
	struct mtt cq_ring;
	struct mlx5_qp_rings qp_rings;
	struct mlx5_cq_rings cq_rings;
};

static uint64_t list_size(const struct key_op *op)
{
	size_t entry = op->kind == KEY_REGISTER ? sizeof(__be64) : MLX5_DS;

	return align_up((uint64_t)op->count * entry, MLX5_SEND_WQE_BB);
}

static void write_list(uint8_t *list, const struct key_op *op)
{
	for (size_t i = 0; i < op->count; i++) {
		if (op->kind == KEY_REGISTER) {
			((__be64 *)(void *)list)[i] = htobe64(op->pages[i] | MTT_READ_WRITE);
		} else {
			field_set_be(list + i * MLX5_DS, klm_count, op->extents[i].length);
			field_set_be(list + i * MLX5_DS, klm_key, op->extents[i].key);
			field_set_be64(list + i * MLX5_DS, klm_addr, op->extents[i].addr);
		}
	}
}

/* Returns the size of the WQE. */
static uint32_t write_registration(struct umr_queue *queue, uint8_t *wqe, const struct key_op *op)
{
	uint8_t *ctrl = wqe + UMR_CTRL_AT, *mkc = wqe + UMR_MKC_AT, *rest = wqe + UMR_ENTRIES_AT;
	uint64_t size = list_size(op);
	bool is_inline = size <= INLINE_LIST_MAX;

	field_set_be(ctrl, umr_flags,
		     (is_inline ? MLX5_WQE_UMR_CTRL_FLAG_INLINE : 0) |
			     (op->must_be_free ? MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE : 0));
	field_set_be(ctrl, umr_octowords, size / MLX5_DS);
	field_set_be64(ctrl, umr_mask,
		       MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY |
			       MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR |
			       MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | UMR_MASK_ACCESS |
			       (op->kind == KEY_REGISTER ? UMR_MASK_PAGE_SIZE : 0));
	field_set_be(mkc, mkc_access, mlx5_access_to_mkc(op->access));
	field_set_be(mkc, mkc_qpn, NO_QPN);
	field_set_be(mkc, mkc_tag, op->new_key);
	field_set_be64(mkc, mkc_start, op->iova);
	field_set_be64(mkc, mkc_length, op->length);
	field_set_be(mkc, mkc_page_shift, op->page_shift);
	write_list(is_inline ? rest : queue->memory->list, op);
	if (is_inline)
		return UMR_ENTRIES_AT + size;
	field_set_be(rest, data_count, size);
	field_set_be(rest, data_lkey, PHYSICAL_LKEY);
	field_set_be64(rest, data_addr,
		       queue->umem.mtt.pages[0] + offsetof(struct umr_memory, list));
	return UMR_ENTRIES_AT + MLX5_DS;
}

static uint32_t write_invalidation(uint8_t *wqe)
{
	field_set_be(wqe + UMR_CTRL_AT, umr_flags, MLX5_WQE_UMR_CTRL_FLAG_INLINE);
	field_set_be64(wqe + UMR_CTRL_AT, umr_mask, MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE);
	field_set_be(wqe + UMR_MKC_AT, mkc_free, 1);
	return UMR_ENTRIES_AT;
}

static void post(struct umr_queue *queue, const struct key_op *op)
{
	uint8_t *wqe = (uint8_t *)queue->memory->sq;
	uint32_t size = op->kind == KEY_INVALIDATE ? write_invalidation(wqe) :
						     write_registration(queue, wqe, op);

	field_set_be(wqe, ctrl_opcode, MLX5_OPCODE_UMR);
	field_set_be(wqe, ctrl_ds, size / MLX5_DS);
	field_set_be(wqe, ctrl_flags, MLX5_WQE_CTRL_CQ_UPDATE);
	field_set_be(wqe, ctrl_imm, op->key);
	queue->memory->qp_record[MLX5_SND_DBR] = htobe32(howmany(size, MLX5_SEND_WQE_BB));
}

static void describe_queue(struct umr_queue *queue)
{
	const struct mtt *mtt = &queue->umem.mtt;

	queue->cq_ring = *mtt;
	queue->cq_ring.first += offsetof(struct umr_memory, cqe);
	queue->cq_ring.length = sizeof(struct mlx5_cqe64);
	queue->cq_rings = (struct mlx5_cq_rings){
		.buf = &queue->cq_ring,
		.record = { mtt, offsetof(struct umr_memory, cq_record) },
		.cqe_size = sizeof(struct mlx5_cqe64),
	};
	queue->qp_rings = (struct mlx5_qp_rings){
		.sq = { .buf = mtt,
			.count = ARRAY_SIZE(queue->memory->sq),
			.shift = MLX5_SEND_WQE_SHIFT },
		.record = { mtt, offsetof(struct umr_memory, qp_record) },
	};
}

int mlx5_post_key_op(struct command *cmd, const struct key_op *op)
{
	struct umr_queue queue = { 0 };
	int error;

	if (list_size(op) < 2 * GiB)
		queue.memory =
			umem_alloc(cmd->dev, &queue.umem, sizeof(*queue.memory) + list_size(op));
	if (!queue.memory)
		return refuse(&cmd->why, "daemon-memory", ENOMEM,
			      "no memory for a list of %u entries", op->count);
	describe_queue(&queue);
	post(&queue, op);
	error = run_kernel_qp(cmd, &queue.qp_rings, &queue.cq_rings);
	umem_release(&queue.umem);
	return error;
}
