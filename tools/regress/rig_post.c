/* The rig's posting, through either interface. */
#include "tools/regress/rig.h"

#include <stdlib.h>

struct ibv_send_wr rig_wr(const struct rig_end *end, enum ibv_wr_opcode opcode,
			  struct ibv_sge *sges, int count)
{
	const struct rig_buf *remote = &end->peer->buf;
	uint32_t rkey = remote->mr ? remote->mr->rkey : 0;
	struct ibv_send_wr wr = {
		.opcode = opcode, .sg_list = sges, .num_sge = count, .send_flags = IBV_SEND_SIGNALED
	};

	if (end->qp->qp_type == IBV_QPT_XRC_SEND && end->peer->srq)
		RIG_OK(ibv_get_srq_num(end->peer->srq, &wr.qp_type.xrc.remote_srqn));
	if (end->qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = end->ah;
		wr.wr.ud.remote_qpn = end->peer->qp->qp_num;
		wr.wr.ud.remote_qkey = end->peer->config.attr.qkey;
	} else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = (uintptr_t)remote->data;
		wr.wr.atomic.rkey = rkey;
	} else {
		wr.wr.rdma.remote_addr = (uintptr_t)remote->data;
		wr.wr.rdma.rkey = rkey;
	}
	return wr;
}

/* Returns whether the operation takes data. */
static bool build_operation(struct ibv_qp_ex *qpx, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qpx);
		return true;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qpx, wr->imm_data);
		return true;
	case IBV_WR_SEND_WITH_INV:
		ibv_wr_send_inv(qpx, wr->invalidate_rkey);
		return true;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qpx, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		return true;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qpx, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		return true;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qpx, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		return true;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qpx, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		return true;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qpx, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		return true;
	case IBV_WR_BIND_MW:
		ibv_wr_bind_mw(qpx, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		return false;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(qpx, wr->invalidate_rkey);
		return false;
	default:
		rig_fail("the rig has no builder for opcode %d", wr->opcode);
	}
}

static void *sge_data(const struct ibv_sge *sge)
{
	return (void *)(uintptr_t)sge->addr;
}

static void set_inline_list(struct ibv_qp_ex *qpx, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf *list = xzalloc((wr->num_sge + 1) * sizeof(*list));

	for (int i = 0; i < wr->num_sge; i++)
		list[i] = (struct ibv_data_buf){ sge_data(&wr->sg_list[i]), wr->sg_list[i].length };
	ibv_wr_set_inline_data_list(qpx, wr->num_sge, list);
	free(list);
}

static void set_data(const struct rig_end *end, const struct ibv_send_wr *wr)
{
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	bool single = wr->num_sge == 1 && !end->config.list_setters;
	const struct ibv_sge *sge = wr->sg_list;

	if (is_inline && single)
		ibv_wr_set_inline_data(end->qpx, sge_data(sge), sge->length);
	else if (is_inline)
		set_inline_list(end->qpx, wr);
	else if (single)
		ibv_wr_set_sge(end->qpx, sge->lkey, sge->addr, sge->length);
	else
		ibv_wr_set_sge_list(end->qpx, wr->num_sge, sge);
}

void rig_build(struct rig_end *end, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *qpx = end->qpx;
	/* Setters may come in either order, and a flow's identifiers are random. */
	bool data_first = wr->wr_id % 2, takes_data;

	qpx->wr_id = wr->wr_id;
	/* Here it is the setter that makes data inline. */
	qpx->wr_flags = wr->send_flags & ~IBV_SEND_INLINE;
	takes_data = build_operation(qpx, wr);
	if (takes_data && data_first)
		set_data(end, wr);
	if (end->qp->qp_type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qpx, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (end->qp->qp_type == IBV_QPT_XRC_SEND && takes_data)
		ibv_wr_set_xrc_srqn(qpx, wr->qp_type.xrc.remote_srqn);
	if (takes_data && !data_first)
		set_data(end, wr);
}

int rig_try_post(struct rig_end *end, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	if (!end->qpx)
		return ibv_post_send(end->qp, wr, &bad);
	ibv_wr_start(end->qpx);
	for (; wr; wr = wr->next)
		rig_build(end, wr);
	return ibv_wr_complete(end->qpx);
}

void rig_post(struct rig_end *end, struct ibv_send_wr *wr)
{
	rig_ok(abs(rig_try_post(end, wr)), end->qpx ? "ibv_wr_complete" : "ibv_post_send");
}

void rig_post_op(struct rig_end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, length);
	struct ibv_send_wr wr = rig_wr(end, opcode, &sge, 1);

	rig_post(end, &wr);
}

int rig_try_post_recv(struct rig_end *end, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return end->srq ? ibv_post_srq_recv(end->srq, wr, bad) : ibv_post_recv(end->qp, wr, bad);
}

void rig_post_recv_sges(struct rig_end *end, uint64_t wr_id, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = sges, .num_sge = count }, *bad;

	rig_ok(abs(rig_try_post_recv(end, &wr, &bad)), "posting a receive");
}

void rig_post_recv(struct rig_end *end, uint64_t wr_id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = rig_sge(&end->buf, offset, length);

	rig_post_recv_sges(end, wr_id, &sge, 1);
}
