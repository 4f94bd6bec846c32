/* Walking a WQE segment by segment, and showing it field by field. */
#include "hw/mlx5/decode.h"

static const struct layout layouts[] = {
	[SEG_CTRL] = { "ctrl", true,
		       WQE_FIELDS(&ctrl_opmod, &ctrl_index, &ctrl_opcode, &ctrl_qpn, &ctrl_ds,
				  &ctrl_signature, &ctrl_reserved, &ctrl_flags, &ctrl_imm) },
	[SEG_XRC] = { "xrc", true, WQE_FIELDS(&xrc_srqn) },
	[SEG_AV] = { "av", true,
		     WQE_FIELDS(&av_qkey, &av_extended, &av_dqp, &av_udp_sport, &av_tclass,
				&av_hop_limit, &av_sgid_index, &av_flow_label, &av_rgid_high,
				&av_rgid_low) },
	[SEG_RADDR] = { "raddr", true, WQE_FIELDS(&raddr_addr, &raddr_rkey, &raddr_reserved) },
	[SEG_ATOMIC] = { "atomic", true, WQE_FIELDS(&atomic_swap_add, &atomic_compare) },
	[SEG_DATA] = { "data", true, WQE_FIELDS(&data_count, &data_lkey, &data_addr) },
	[SEG_INLINE] = { "inline", true, WQE_FIELDS(&data_count) },
	[SEG_UMR] = { "umr", true, WQE_FIELDS(&umr_flags, &umr_octowords, &umr_offset, &umr_mask) },
	[SEG_MKC] = { "mkey", true,
		      WQE_FIELDS(&mkc_free, &mkc_access, &mkc_qpn, &mkc_tag, &mkc_pd, &mkc_start,
				 &mkc_length, &mkc_page_shift) },
	[SEG_KLM] = { "klm", true, WQE_FIELDS(&klm_count, &klm_key, &klm_addr) },
	[SEG_REPEAT] = { "repeat", true,
			 WQE_FIELDS(&repeat_bytes, &repeat_op, &repeat_count, &repeat_entries) },
	[SEG_STRIDE] = { "entry", true,
			 WQE_FIELDS(&stride_step, &stride_count, &klm_key, &klm_addr) },
	[SEG_SIGNATURE] = { "sig", true, WQE_FIELDS(&recv_signature) },
	[SEG_NEXT] = { "next", true, WQE_FIELDS(&srq_next) },
};

static void print_wqe(FILE *out, const struct wqe *base)
{
	const struct mlx5_wqe *wqe = container_of(base, const struct mlx5_wqe, base);

	for (uint32_t i = 0; i < wqe->segments; i++)
		wqe_print_segment(out, base, &layouts[wqe->found[i].kind],
				  mlx5_wqe_segment(wqe, i));
}

void mlx5_wqe_init(struct mlx5_wqe *wqe, const struct queue_name *queue, uint16_t index,
		   const uint8_t *bytes, uint32_t size)
{
	static const struct wqe_printer printer = { "malformed-wqe", print_wqe };

	/* This runs for every WQE, and `found` needs no clearing. */
	wqe->base =
		(struct wqe){ .queue = queue, .printer = &printer, .bytes = bytes, .index = index };
	wqe->size = size;
	wqe->taken = 0;
	wqe->segments = 0;
}

const uint8_t *mlx5_wqe_take(struct mlx5_wqe *wqe, enum mlx5_segment kind, uint32_t size)
{
	const uint8_t *segment = wqe->base.bytes + wqe->taken;

	if (size > wqe->size - wqe->taken)
		return NULL;
	wqe->found[wqe->segments].kind = kind;
	wqe->found[wqe->segments++].unit = wqe->taken / MLX5_DS;
	wqe->taken += size;
	return segment;
}

struct sge mlx5_decode_sge(const uint8_t *segment)
{
	uint32_t count = field_get_be(segment, data_count);

	/* The count is 31 bits wide, and 0 stands for the value that does not fit. */
	return (struct sge){
		.addr = field_get_be64(segment, data_addr),
		.length = count ? count : 2 * GiB,
		.lkey = field_get_be(segment, data_lkey),
	};
}
