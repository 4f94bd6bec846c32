/* Writing a QP's send ring directly, as UCX does, with the helpers of mlx5dv.h. */
#pragma once

#include <infiniband/mlx5dv.h>

#include "tests/support/emu.h"

struct raw_sq {
	struct mlx5dv_qp dv;
	uint16_t producer;
};

union raw_wqe {
	struct {
		struct mlx5_wqe_ctrl_seg ctrl;
		struct mlx5_wqe_raddr_seg raddr;
		struct mlx5_wqe_data_seg data[6];
	} rdma;
	struct {
		struct mlx5_wqe_ctrl_seg ctrl;
		struct mlx5_wqe_umr_ctrl_seg umr;
		uint8_t mkc[sizeof(struct mlx5_wqe_mkey_context_seg)];
		struct mlx5_wqe_umr_klm_seg klm[4];
	} umr;
	uint8_t bytes[256];
};

struct raw_sq raw_open(struct rig_end *end);
/* A correct, signalled RDMA WRITE from the start of the end's buffer to that of its peer's. */
union raw_wqe raw_write(const struct rig_end *end, uint16_t index, uint32_t length);
void raw_set_ds(union raw_wqe *wqe, uint8_t ds);
/* Copies whole blocks to the ring. */
void raw_put(struct raw_sq *sq, const union raw_wqe *wqe, unsigned int blocks);
/* Writes the record, then the doorbell. */
void raw_ring(struct raw_sq *sq, uint16_t record, const union raw_wqe *doorbell);
/* Both, as a correct driver does them. */
void raw_post(struct raw_sq *sq, const union raw_wqe *wqe, unsigned int blocks);

/* A connected RC pair whose first end also has these MLX5DV_QP_EX_WITH_* operations. */
struct rig_pair dv_pair(struct rig_dev *dev, uint64_t dv_ops, uint32_t max_inline_data);
