/* The WQEs that libhns cannot post, which run on the kernel's own QP. */
#include "util/shortage.h"
#include "verbs/fastreg/key_queue.h"
#include "verbs/hns/hns.h"

#define FRMR_MAX_PAGE_SHIFT 27

void hns_describe_key_queue(struct key_queue *queue, struct cq_config *cq, struct qp_config *qp)
{
	static const struct hns_qp_config plain;

	cq->ring.shift = ilog2(HNS_CQE_SIZE_MIN);
	qp->sq = (struct ring_config){
		.depth = sizeof(queue->memory->sq) / HNS_WQE_SIZE,
		.shift = HNS_WQE_SHIFT,
		.record = KEY_QUEUE_BUS(queue, qp_record),
	};
	queue->vendor = &plain;
}

static int build_fast_reg(struct command *cmd, struct key_queue *queue,
			  const struct key_request *request)
{
	const struct page_list *list = request->list;
	unsigned int page_shift = ilog2(list->page_size);
	uint8_t *wqe = queue->memory->sq;
	uint64_t *pages;

	if (page_shift < HNS_PAGE_SHIFT || page_shift > FRMR_MAX_PAGE_SHIFT)
		return refuse(&cmd->why, "frmr-page-size", EINVAL,
			      "pages of %s; an FRMR WQE can name 4 KiB to 128 MiB",
			      format_size(list->page_size).text);
	/* It is contiguous on the bus, as a single-level page list must be. */
	pages = umem_alloc(cmd->dev, &queue->list, list->count * sizeof(*pages));
	if (!pages)
		return refuse_memory(&cmd->why, "a page list");
	for (uint32_t i = 0; i < list->count; i++)
		pages[i] = htole64(list->pages[i]);
	field_set_le(wqe, wqe_opcode, HNS_OP_FAST_REG);
	field_set_le64(wqe, frmr_page_list, mtt_translate(&queue->list.mtt, 0));
	field_set_le64(wqe, key_length, list->length);
	field_set_le(wqe, rc_rkey, request->new_key);
	field_set_le64(wqe, rc_va, list->iova);
	field_set_le(wqe, frmr_pages, list->count);
	field_set_le(wqe, frmr_page_order, page_shift - HNS_PAGE_SHIFT);
	for (const struct hns_right *right = hns_frmr_rights; right->field; right++)
		field_set_le(wqe, *right->field, !!(request->access & right->access));
	return 0;
}

static void build_invalidate(uint8_t *wqe, uint32_t key)
{
	field_set_le(wqe, wqe_opcode, HNS_OP_LOCAL_INV);
	field_set_le(wqe, wqe_strong_order, 1);
	field_set_le(wqe, wqe_imm, key);
}

int hns_post_key_request(struct command *cmd, struct key_queue *queue,
			 const struct key_request *request)
{
	uint8_t *wqe = queue->memory->sq;
	uint64_t doorbell = 0;

	if (!request->list)
		build_invalidate(wqe, request->key);
	else if (build_fast_reg(cmd, queue, request))
		return -cmd->why.code;
	field_set_le(wqe, wqe_signaled, 1);
	field_set_le(wqe, wqe_owner, 1);
	queue->memory->qp_record[0] = htole32(1);
	field_set_le(&doorbell, db_command, HNS_DB_SQ);
	field_set_le(&doorbell, db_tag, queue->qpn);
	field_set_le(&doorbell, db_producer, 1);
	nic_write_uar(cmd->dev->nic, queue->uar, HNS_DOORBELL_OFFSET, &doorbell, sizeof(doorbell));
	return 0;
}
