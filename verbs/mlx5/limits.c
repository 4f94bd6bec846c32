/* The limits that libmlx5 can be told of. */
#include "verbs/mlx5/mlx5.h"

#define MAX_CQ_RING (1U << 24)

int mlx5_check_model(const struct model *model, struct refusal *why)
{
	/* Lowering max_recv_wqe alone must not put the chip's own SGE limits out of range. */
	uint32_t recv_sges = MAX(model->max_recv_wqe / MLX5_DS, MLX5_CHIP_MAX_SGE + 1);
	const struct {
		const char *name;
		uint32_t value, least, most;
		const char *cause;
	} bounds[] = {
		{ "max_qp_wr", model->max_qp_wr, 1, MLX5_MAX_RING,
		  "doorbell records have 16 bits" },
		{ "max_srq_wr", model->max_srq_wr, 0, UINT16_MAX, "SRQ indexes have 16 bits" },
		{ "max_cqe", model->max_cqe, 1, MAX_CQ_RING - 1, "CQ indexes have 24 bits" },
		{ "gid_tbl_len", model->gid_tbl_len, 1, 256, "a GID index has 8 bits" },
		{ "max_send_wqe", model->max_send_wqe, MLX5_SEND_WQE_BB, MLX5_MAX_WQE,
		  "a WQE is 1 to 16 blocks" },
		{ "max_recv_wqe", model->max_recv_wqe, 2 * MLX5_DS, MLX5_MAX_WQE,
		  "a WQE is 2 to 64 segments" },
		{ "max_read_wqe", model->max_read_wqe, 2 * MLX5_DS, MLX5_MAX_WQE,
		  "a WQE is 2 to 64 segments" },
		{ "max_sge", model->max_sge, 1, recv_sges, "each takes 16 bytes of max_recv_wqe" },
		{ "max_srq_sge", model->max_srq_sge, 0, MIN(recv_sges, MLX5_MAX_WQE / MLX5_DS - 1),
		  "each takes 16 bytes of max_recv_wqe" },
		{ "max_sge_rd", model->max_sge_rd, 0, MLX5_MAX_WQE / MLX5_DS - 2,
		  "each takes 16 bytes of a WQE" },
		{ "max_inline_data", model->max_inline_data, 0,
		  MLX5_MAX_WQE - MLX5_DS - MLX5_INLINE_HEADER, "inline data is part of the WQE" },
		{ "cqe_size", model->cqe_size, 0, 0, "the application chooses it (MLX5_CQE_SIZE)" },
		{ "min_ext_sge", model->min_ext_sge, 0, 0, "there is no extended SGE ring" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++)
		if (bounds[i].value < bounds[i].least || bounds[i].value > bounds[i].most)
			return refuse(why, "inexpressible-limit", EINVAL,
				      "%s is %u, but libmlx5 can express only %u to %u: %s",
				      bounds[i].name, bounds[i].value, bounds[i].least,
				      bounds[i].most, bounds[i].cause);
	return 0;
}
