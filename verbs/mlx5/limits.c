/* The limits that libmlx5 can be told of. */
#include "verbs/mlx5/mlx5.h"

#define MAX_CQ_RING (1U << 24)

struct provider_bounds mlx5_bounds(const struct model *model)
{
	/* Lowering max_recv_wqe alone must not put the chip's own SGE limits out of range. */
	uint32_t recv_sges = MAX(model->max_recv_wqe / MLX5_DS, MLX5_CHIP_MAX_SGE + 1);

	/* clang-format off */
	return (struct provider_bounds){ "libmlx5", {
		{ "max_qp_wr", 1, MLX5_MAX_RING, .cause = "doorbell records have 16 bits" },
		{ "max_srq_wr", 0, UINT16_MAX, .cause = "SRQ indexes have 16 bits" },
		{ "max_cqe", 1, MAX_CQ_RING - 1, .cause = "CQ indexes have 24 bits" },
		{ "gid_tbl_len", 1, 256, .cause = "a GID index has 8 bits" },
		{ "max_send_wqe", MLX5_SEND_WQE_BB, MLX5_MAX_WQE, .cause = "a WQE is 1 to 16 blocks" },
		{ "max_recv_wqe", 2 * MLX5_DS, MLX5_MAX_WQE, .cause = "a WQE is 2 to 64 segments" },
		{ "max_read_wqe", 2 * MLX5_DS, MLX5_MAX_WQE, .cause = "a WQE is 2 to 64 segments" },
		{ "max_sge", 1, recv_sges, .cause = "each takes 16 bytes of max_recv_wqe" },
		{ "max_srq_sge", 0, MIN(recv_sges, MLX5_MAX_WQE / MLX5_DS - 1),
		  .cause = "each takes 16 bytes of max_recv_wqe" },
		{ "max_sge_rd", 0, MLX5_MAX_WQE / MLX5_DS - 2,
		  .cause = "each takes 16 bytes of a WQE" },
		{ "max_inline_data", 0,
		  MLX5_MAX_WQE - MLX5_DS - MLX5_INLINE_HEADER,
		  .cause = "inline data is part of the WQE" },
		{ "cqe_size", 0, 0, .cause = "the application chooses it (MLX5_CQE_SIZE)" },
		{ "min_ext_sge", 0, 0, .cause = "there is no extended SGE ring" },
	} };
	/* clang-format on */
}
