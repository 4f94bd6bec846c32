/* Fast registration: the UMR WQEs that the kernel posts to its own QP. */
#include "hw/mlx5/wqe.h"
#include "util/shortage.h"
#include "verbs/fastreg/key_queue.h"
#include "verbs/mlx5/mlx5.h"

/* A longer list stays in memory, and the WQE points at it. */
#define INLINE_LIST_MAX 64

void mlx5_describe_key_queue(struct key_queue *queue, struct cq_config *cq, struct qp_config *qp)
{
	static const struct mlx5_qp_config plain;
	struct mlx5_cqe64 *cqe = (void *)queue->memory->cqe;

	cqe->op_own = MLX5_CQE_INVALID << 4;
	cq->ring.shift = ilog2(sizeof(*cqe));
	qp->sq = (struct ring_config){
		.depth = sizeof(queue->memory->sq) / MLX5_SEND_WQE_BB,
		.shift = MLX5_SEND_WQE_SHIFT,
		.record = KEY_QUEUE_BUS(queue, qp_record[MLX5_SND_DBR]),
	};
	queue->vendor = &plain;
}

static uint64_t list_size(const struct page_list *list)
{
	return align_up((uint64_t)list->count * (list->gaps ? MLX5_DS : sizeof(__be64)),
			MLX5_SEND_WQE_BB);
}

static void write_list(uint8_t *to, const struct page_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->gaps) {
			field_set_be(to + i * MLX5_DS, klm_count, list->extents[i].length);
			field_set_be(to + i * MLX5_DS, klm_key, list->extents[i].key);
			field_set_be64(to + i * MLX5_DS, klm_addr, list->extents[i].addr);
		} else {
			((__be64 *)(void *)to)[i] = htobe64(list->pages[i] | MTT_READ_WRITE);
		}
	}
}

/* Returns the size of the WQE. */
static int write_registration(struct command *cmd, struct key_queue *queue,
			      const struct key_request *request)
{
	const struct page_list *list = request->list;
	uint8_t *wqe = queue->memory->sq;
	uint8_t *ctrl = wqe + UMR_CTRL_AT, *mkc = wqe + UMR_MKC_AT, *rest = wqe + UMR_ENTRIES_AT;
	uint64_t size = list_size(list);
	bool is_inline = size <= INLINE_LIST_MAX;
	uint8_t *entries = rest;

	/* A data segment counts 31 bits. */
	if (!is_inline)
		entries = size < 2 * GiB ? umem_alloc(cmd->dev, &queue->list, size) : NULL;
	if (!entries)
		return refuse_memory(&cmd->why, "a page list");
	field_set_be(ctrl, umr_flags,
		     MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE |
			     (is_inline ? MLX5_WQE_UMR_CTRL_FLAG_INLINE : 0));
	field_set_be(ctrl, umr_octowords, size / MLX5_DS);
	field_set_be64(ctrl, umr_mask,
		       MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY |
			       MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR |
			       MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | UMR_MASK_ACCESS |
			       UMR_MASK_PAGE_SIZE);
	field_set_be(mkc, mkc_access, mlx5_access_to_mkc(request->access));
	field_set_be(mkc, mkc_qpn, NO_QPN);
	field_set_be(mkc, mkc_tag, request->new_key);
	field_set_be64(mkc, mkc_start, list->iova);
	field_set_be64(mkc, mkc_length, list->length);
	field_set_be(mkc, mkc_page_shift, ilog2(list->page_size));
	write_list(entries, list);
	if (is_inline)
		return UMR_ENTRIES_AT + size;
	field_set_be(rest, data_count, size);
	field_set_be(rest, data_lkey, RESERVED_LKEY);
	field_set_be64(rest, data_addr, mtt_translate(&queue->list.mtt, 0));
	return UMR_ENTRIES_AT + MLX5_DS;
}

static int write_invalidation(uint8_t *wqe)
{
	field_set_be(wqe + UMR_CTRL_AT, umr_flags, MLX5_WQE_UMR_CTRL_FLAG_INLINE);
	field_set_be64(wqe + UMR_CTRL_AT, umr_mask, MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE);
	field_set_be(wqe + UMR_MKC_AT, mkc_free, 1);
	return UMR_ENTRIES_AT;
}

int mlx5_post_key_request(struct command *cmd, struct key_queue *queue,
			  const struct key_request *request)
{
	uint8_t *wqe = queue->memory->sq;
	int size =
		request->list ? write_registration(cmd, queue, request) : write_invalidation(wqe);
	uint64_t doorbell;

	if (size < 0)
		return size;
	field_set_be(wqe, ctrl_opcode, MLX5_OPCODE_UMR);
	field_set_be(wqe, ctrl_qpn, queue->qpn);
	field_set_be(wqe, ctrl_ds, size / MLX5_DS);
	field_set_be(wqe, ctrl_flags, MLX5_WQE_CTRL_CQ_UPDATE);
	field_set_be(wqe, ctrl_imm, request->key);
	queue->memory->qp_record[MLX5_SND_DBR] = htobe32(howmany(size, MLX5_SEND_WQE_BB));
	memcpy(&doorbell, wqe, sizeof(doorbell));
	nic_write_uar(cmd->dev->nic, queue->uar, MLX5_BFREG_OFFSET, &doorbell, sizeof(doorbell));
	return 0;
}
