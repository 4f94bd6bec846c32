/* The kernel's own QP, which runs the WQEs that libhns cannot post. It lasts for one WQE. */
#include <stdlib.h>

#include "hw/mkey.h"
#include "verbs/hns/hns.h"

/* Its memory is contiguous on the bus, as a single-level page list must be. */
struct queue_memory {
	uint8_t wqe[HNS_WQE_SIZE];
	uint8_t cqe[HNS_CQE_SIZE_MIN];
	uint32_t sq_record, cq_record;
	uint64_t page_list[];
};

struct kernel_qp {
	struct qp qp;
	struct cq cq;
	struct hns_qp qp_rings;
	struct hns_cq cq_rings;
	struct umem umem;
	struct mtt cq_memory;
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
	field_set_le(wqe, frmr_page_order, op->page_shift - ilog2(HNS_PAGE_SIZE));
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

static void lay_out(struct kernel_qp *k)
{
	const struct mtt *mtt = &k->umem.mtt;

	k->cq_memory = *mtt;
	k->cq_memory.first += offsetof(struct queue_memory, cqe);
	k->cq_memory.length = HNS_CQE_SIZE_MIN;
	k->cq_rings = (struct hns_cq){
		.memory = &k->cq_memory,
		.record = { mtt, offsetof(struct queue_memory, cq_record) },
		.cqe_size = HNS_CQE_SIZE_MIN,
	};
	k->cq = (struct cq){ .depth = 1, .rings = &k->cq_rings };
	k->qp_rings.sq = (struct hns_ring){
		.memory = mtt,
		.record = { mtt, offsetof(struct queue_memory, sq_record) },
		.depth = 1,
		.shift = HNS_WQE_SHIFT,
	};
	k->qp = (struct qp){
		.type = IBV_QPT_RC,
		.send_cq = &k->cq,
		.privileged = true,
		.rings = &k->qp_rings,
	};
}

static int run(struct command *cmd, struct kernel_qp *k, const struct queue_memory *memory)
{
	struct nic *nic = &cmd->dev->nic;
	struct qp *qp = &k->qp;

	qp->attr.route.src = nic->port->addr;
	qp->attr.route.dst = nic->port->addr;
	qp->attr.mtu = nic->port->mtu;
	qp_set_state(qp, IBV_QPS_INIT);
	qp_set_state(qp, IBV_QPS_RTR);
	qp_set_state(qp, IBV_QPS_RTS);
	while (!k->cq.producer && nic_run(nic))
		;
	nic_sync(nic);
	if (!field_get_le(memory->cqe, cqe_owner) || field_get_le(memory->cqe, cqe_status))
		return refuse(cmd, EINVAL, "%s", qp->last_error ?: "the WQE did not complete");
	return 0;
}

int hns_post_key_op(struct command *cmd, const struct key_op *op)
{
	struct nic *nic = &cmd->dev->nic;
	struct kernel_qp k = { 0 };
	struct queue_memory *memory;
	int ret;

	if (op->kind == KEY_REGISTER && op->page_shift - ilog2(HNS_PAGE_SIZE) >
						field_mask(frmr_page_order) >> frmr_page_order.lo)
		return refuse(cmd, EINVAL, "pages of %s; an FRMR WQE can name 4 KiB to 128 MiB",
			      format_size(UINT64_C(1) << op->page_shift).text);
	memory = umem_alloc(cmd->dev, &k.umem, sizeof(*memory) + op->count * sizeof(uint64_t));
	if (!memory)
		return refuse(cmd, ENOMEM, "no memory for a list of %u pages", op->count);
	post(memory, k.umem.mtt.pages[0], op);
	lay_out(&k);

	if (cq_add(nic, &k.cq)) {
		ret = refuse(cmd, ENOMEM, "the kernel needs a CQ, and all %u are in use (max_cq)",
			     cmd->model->max_cq);
		goto release_memory;
	}
	if (qp_add(nic, &k.qp)) {
		ret = refuse(cmd, ENOMEM, "the kernel needs a QP, and all %u are in use (max_qp)",
			     cmd->model->max_qp);
		goto remove_cq;
	}
	ret = run(cmd, &k, memory);
	qp_remove(&k.qp);
remove_cq:
	cq_remove(&k.cq);
release_memory:
	umem_release(&k.umem);
	return ret;
}
