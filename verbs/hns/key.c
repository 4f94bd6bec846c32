/* The WQEs that libhns cannot post, which run on a QP of the kernel's own. */
#include "hw/mem/mkey.h"
#include "verbs/hns/hns.h"

#define FRMR_MAX_PAGE_SHIFT 27

/* It is contiguous on the bus, as a single-level page list must be. */
struct queue_memory {
	uint8_t wqe[HNS_WQE_SIZE];
	uint8_t cqe[HNS_CQE_SIZE_MIN];
	uint32_t sq_record, cq_record;
	uint64_t page_list[];
};

static void build_fast_reg(struct queue_memory *memory, uint64_t bus, const struct key_op *op)
{
	uint8_t *wqe = memory->wqe;

	for (uint32_t i = 0; i < op->count; i++)
		memory->page_list[i] = htole64(op->pages[i]);
	field_set_le(wqe, wqe_opcode, HNS_OP_FAST_REG);
	field_set_le64(wqe, frmr_page_list, bus + offsetof(struct queue_memory, page_list));
	field_set_le64(wqe, key_length, op->length);
	field_set_le(wqe, rc_rkey, op->new_key);
	field_set_le64(wqe, rc_va, op->iova);
	field_set_le(wqe, frmr_pages, op->count);
	field_set_le(wqe, frmr_page_order, op->page_shift - HNS_PAGE_SHIFT);
	for (const struct hns_right *right = hns_frmr_rights; right->field; right++)
		field_set_le(wqe, *right->field, !!(op->access & right->access));
}

static void post(struct queue_memory *memory, uint64_t bus, const struct key_op *op)
{
	if (op->kind == KEY_REGISTER) {
		build_fast_reg(memory, bus, op);
	} else {
		field_set_le(memory->wqe, wqe_opcode, HNS_OP_LOCAL_INV);
		field_set_le(memory->wqe, wqe_strong_order, 1);
		field_set_le(memory->wqe, wqe_imm, op->key);
	}
	field_set_le(memory->wqe, wqe_signaled, 1);
	field_set_le(memory->wqe, wqe_owner, 1);
	memory->sq_record = 1;
}

static int run(struct command *cmd, const struct mtt *mtt)
{
	struct mtt cq_memory = *mtt;
	struct hns_cq cq_rings = {
		.memory = &cq_memory,
		.record = { mtt, offsetof(struct queue_memory, cq_record) },
		.cqe_size = HNS_CQE_SIZE_MIN,
	};
	struct hns_qp qp_rings = {
		.sq.memory = mtt,
		.sq.record = { mtt, offsetof(struct queue_memory, sq_record) },
		.sq.depth = 1,
		.sq.shift = HNS_WQE_SHIFT,
	};

	cq_memory.first += offsetof(struct queue_memory, cqe);
	cq_memory.length = HNS_CQE_SIZE_MIN;
	return run_kernel_qp(cmd, &qp_rings, &cq_rings);
}

int hns_post_key_op(struct command *cmd, const struct key_op *op)
{
	struct queue_memory *memory;
	struct umem umem = { 0 };
	int ret;

	if (op->kind == KEY_REGISTER &&
	    (op->page_shift < HNS_PAGE_SHIFT || op->page_shift > FRMR_MAX_PAGE_SHIFT))
		return refuse(&cmd->why, "frmr-page-size", EINVAL,
			      "pages of %s; an FRMR WQE can name 4 KiB to 128 MiB",
			      format_size(UINT64_C(1) << op->page_shift).text);
	memory = umem_alloc(cmd->dev, &umem, sizeof(*memory) + op->count * sizeof(uint64_t));
	if (!memory)
		return refuse(&cmd->why, "daemon-memory", ENOMEM,
			      "no memory for a list of %u pages", op->count);
	post(memory, umem.mtt.pages[0], op);
	ret = run(cmd, &umem.mtt);
	umem_release(&umem);
	return ret;
}
