#include "tests/hw/mlx5/raw.h"

#include <stdatomic.h>

struct raw_sq raw_open(struct rig_end *end)
{
	struct raw_sq sq = { 0 };
	struct mlx5dv_obj object = { .qp = { end->qp, &sq.dv } };

	RIG_OK(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP));
	return sq;
}

union raw_wqe raw_write(const struct rig_end *end, uint16_t index, uint32_t length)
{
	union raw_wqe wqe = { .bytes = { 0 } };

	mlx5dv_set_ctrl_seg(&wqe.rdma.ctrl, index, MLX5_OPCODE_RDMA_WRITE, 0, end->qp->qp_num,
			    MLX5_WQE_CTRL_CQ_UPDATE, 3, 0, 0);
	wqe.rdma.raddr.raddr = htobe64((uintptr_t)end->peer->buf.data);
	wqe.rdma.raddr.rkey = htobe32(end->peer->buf.mr->rkey);
	mlx5dv_set_data_seg(wqe.rdma.data, length, end->buf.mr->lkey, (uintptr_t)end->buf.data);
	return wqe;
}

void raw_set_ds(union raw_wqe *wqe, uint8_t ds)
{
	wqe->rdma.ctrl.qpn_ds = htobe32((be32toh(wqe->rdma.ctrl.qpn_ds) & ~0xffU) | ds);
}

void raw_put(struct raw_sq *sq, const union raw_wqe *wqe, unsigned int blocks)
{
	for (size_t i = 0; i < blocks; i++) {
		size_t slot = sq->producer++ % sq->dv.sq.wqe_cnt;

		memcpy((uint8_t *)sq->dv.sq.buf + slot * MLX5_SEND_WQE_BB,
		       wqe->bytes + i * MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB);
	}
}

void raw_ring(struct raw_sq *sq, uint16_t record, const union raw_wqe *doorbell)
{
	uint64_t value;

	memcpy(&value, doorbell, sizeof(value));
	atomic_store((_Atomic uint32_t *)&sq->dv.dbrec[MLX5_SND_DBR], htobe32(record));
	atomic_store((_Atomic uint64_t *)sq->dv.bf.reg, value);
}

void raw_post(struct raw_sq *sq, const union raw_wqe *wqe, unsigned int blocks)
{
	raw_put(sq, wqe, blocks);
	raw_ring(sq, sq->producer, wqe);
}

struct rig_pair dv_pair(struct rig_dev *dev, uint64_t dv_ops, uint32_t max_inline_data)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = { rig_end(dev, &config), rig_end(dev, &config) };
	struct ibv_qp_init_attr_ex init = config.init;
	struct mlx5dv_qp_init_attr dv = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
					  .send_ops_flags = dv_ops };

	init.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.pd = dev->pd;
	init.send_cq = init.recv_cq = pair.a->cq;
	init.send_ops_flags = rig_send_ops(IBV_QPT_RC) | IBV_QP_EX_WITH_LOCAL_INV;
	init.cap.max_inline_data = max_inline_data;
	RIG_OK(ibv_destroy_qp(pair.a->qp));
	pair.a->qp = RIG_NEW(mlx5dv_create_qp(dev->context, &init, &dv));
	pair.a->qpx = ibv_qp_to_qp_ex(pair.a->qp);
	rig_connect(pair.a, pair.b);
	return pair;
}
