/* The fields of mlx5 WQEs, placed by the structs of mlx5dv.h. All are big-endian. */
#pragma once

#include <assert.h>

#include "hw/mlx5/queues.h"
#include "util/field.h"

static_assert(sizeof(struct mlx5_wqe_ctrl_seg) == MLX5_DS, "the control segment");
static_assert(sizeof(struct mlx5_wqe_raddr_seg) == MLX5_DS, "the remote address segment");
static_assert(sizeof(struct mlx5_wqe_atomic_seg) == MLX5_DS, "the atomic segment");
static_assert(sizeof(struct mlx5_wqe_data_seg) == MLX5_DS, "a data pointer");
static_assert(sizeof(struct mlx5_wqe_srq_next_seg) == MLX5_DS, "an SRQ's link");
static_assert(sizeof(struct mlx5_wqe_umr_klm_seg) == MLX5_DS, "a KLM entry");
static_assert(sizeof(struct mlx5_wqe_umr_repeat_block_seg) == MLX5_DS, "a repeat block");
static_assert(sizeof(struct mlx5_wqe_umr_repeat_ent_seg) == MLX5_DS, "a repeat block's entry");
static_assert(sizeof(struct mlx5_wqe_av) == 48, "the address vector");
static_assert(sizeof(struct mlx5_wqe_umr_ctrl_seg) == 48, "the UMR control segment");
static_assert(sizeof(struct mlx5_wqe_mkey_context_seg) == 64, "the key context");

#define MEMBER_BITS(type, member) (8 * sizeof(((struct type *)0)->member))
#define MEMBER_TOP(type, member) (31 - 8 * (offsetof(struct type, member) % 4))

/* Bits hi..lo of a 32-bit member. */
#define BITS(name, type, member, hi, lo)                        \
	{                                                       \
		name, offsetof(struct type, member) / 4, hi, lo \
	}
/* All of a member of up to 32 bits. */
#define WHOLE(name, type, member)                          \
	BITS(name, type, member, MEMBER_TOP(type, member), \
	     MEMBER_TOP(type, member) + 1 - MEMBER_BITS(type, member))
#define WIDE(name, type, member) BITS(name, type, member, 63, 0)

static const struct field ctrl_opmod = BITS("opmod", mlx5_wqe_ctrl_seg, opmod_idx_opcode, 31, 24);
static const struct field ctrl_index = BITS("index", mlx5_wqe_ctrl_seg, opmod_idx_opcode, 23, 8);
static const struct field ctrl_opcode = BITS("opcode", mlx5_wqe_ctrl_seg, opmod_idx_opcode, 7, 0);
static const struct field ctrl_qpn = BITS("qpn", mlx5_wqe_ctrl_seg, qpn_ds, 31, 8);
static const struct field ctrl_ds = BITS("ds", mlx5_wqe_ctrl_seg, qpn_ds, 7, 0);
static const struct field ctrl_signature = WHOLE("signature", mlx5_wqe_ctrl_seg, signature);
static const struct field ctrl_reserved = BITS("reserved", mlx5_wqe_ctrl_seg, signature, 23, 8);
/* A DC initiator has its stream in those reserved bits. */
static const struct field ctrl_stream = BITS("dci_stream", mlx5_wqe_ctrl_seg, signature, 23, 8);
static const struct field ctrl_flags = WHOLE("fm_ce_se", mlx5_wqe_ctrl_seg, fm_ce_se);
static const struct field ctrl_imm = WHOLE("imm", mlx5_wqe_ctrl_seg, imm);

enum {
	CTRL_FENCE_MASK = 7 << 5,
	CTRL_RESERVED_FLAGS = 1 << 4 | 1 << 0,
};

static const struct field xrc_srqn = { "xrc_srqn", 0, 23, 0 };

static const struct field av_qkey = WHOLE("qkey", mlx5_wqe_av, key.qkey.qkey);
static const struct field av_dc_key = WIDE("dc_key", mlx5_wqe_av, key.dc_key);
static const struct field av_extended = BITS("extended", mlx5_wqe_av, dqp_dct, 31, 31);
static const struct field av_dqp = BITS("dqp", mlx5_wqe_av, dqp_dct, 23, 0);
static const struct field av_udp_sport = WHOLE("udp_sport", mlx5_wqe_av, rlid);
static const struct field av_tclass = WHOLE("tclass", mlx5_wqe_av, tclass);
static const struct field av_hop_limit = WHOLE("hop_limit", mlx5_wqe_av, hop_limit);
static const struct field av_sgid_index = BITS("sgid_index", mlx5_wqe_av, grh_gid_fl, 27, 20);
static const struct field av_flow_label = BITS("flow_label", mlx5_wqe_av, grh_gid_fl, 19, 0);
static const struct field av_rgid_high = WIDE("rgid[0:7]", mlx5_wqe_av, rgid);
static const struct field av_rgid_low = WIDE("rgid[8:15]", mlx5_wqe_av, rgid[8]);

static const struct field raddr_addr = WIDE("raddr", mlx5_wqe_raddr_seg, raddr);
static const struct field raddr_rkey = WHOLE("rkey", mlx5_wqe_raddr_seg, rkey);
static const struct field raddr_reserved = WHOLE("reserved", mlx5_wqe_raddr_seg, reserved);

static const struct field atomic_swap_add = WIDE("swap_add", mlx5_wqe_atomic_seg, swap_add);
static const struct field atomic_compare = WIDE("compare", mlx5_wqe_atomic_seg, compare);

/* An inline segment has the first word only, and its bytes follow that. */
static const struct field data_inline = BITS("inline", mlx5_wqe_data_seg, byte_count, 31, 31);
static const struct field data_count = BITS("byte_count", mlx5_wqe_data_seg, byte_count, 30, 0);
static const struct field data_lkey = WHOLE("lkey", mlx5_wqe_data_seg, lkey);
static const struct field data_addr = WIDE("addr", mlx5_wqe_data_seg, addr);

static const struct field umr_flags = WHOLE("flags", mlx5_wqe_umr_ctrl_seg, flags);
static const struct field umr_octowords =
	WHOLE("klm_octowords", mlx5_wqe_umr_ctrl_seg, klm_octowords);
static const struct field umr_offset =
	WHOLE("translation_offset", mlx5_wqe_umr_ctrl_seg, translation_offset);
static const struct field umr_offset_high =
	BITS("offset_47_16", mlx5_wqe_umr_ctrl_seg, rsvd1, 31, 0);
static const struct field umr_mask = WIDE("mkey_mask", mlx5_wqe_umr_ctrl_seg, mkey_mask);

static const struct field mkc_free = BITS("free", mlx5_wqe_mkey_context_seg, free, 30, 30);
static const struct field mkc_access = WHOLE("access", mlx5_wqe_mkey_context_seg, access_flags);
static const struct field mkc_qpn = BITS("qpn", mlx5_wqe_mkey_context_seg, qpn_mkey, 31, 8);
static const struct field mkc_tag = BITS("mkey_7_0", mlx5_wqe_mkey_context_seg, qpn_mkey, 7, 0);
static const struct field mkc_start = WIDE("start_addr", mlx5_wqe_mkey_context_seg, start_addr);
static const struct field mkc_length = WIDE("len", mlx5_wqe_mkey_context_seg, len);
static const struct field mkc_length64 =
	BITS("length64", mlx5_wqe_mkey_context_seg, flags_pd, 31, 31);
static const struct field mkc_remote_invalidate =
	BITS("en_rinval", mlx5_wqe_mkey_context_seg, flags_pd, 24, 24);
static const struct field mkc_pd = BITS("pd", mlx5_wqe_mkey_context_seg, flags_pd, 23, 0);
static const struct field mkc_page_shift =
	BITS("log_page_size", mlx5_wqe_mkey_context_seg, log_page_size, 5, 0);

static const struct field mtt_entry = { "mtt", 0, 63, 0 };

static const struct field klm_count = WHOLE("byte_count", mlx5_wqe_umr_klm_seg, byte_count);
static const struct field klm_key = WHOLE("mkey", mlx5_wqe_umr_klm_seg, mkey);
static const struct field klm_addr = WIDE("address", mlx5_wqe_umr_klm_seg, address);

static const struct field repeat_bytes =
	WHOLE("byte_count", mlx5_wqe_umr_repeat_block_seg, byte_count);
static const struct field repeat_op = WHOLE("op", mlx5_wqe_umr_repeat_block_seg, op);
static const struct field repeat_count =
	WHOLE("repeat_count", mlx5_wqe_umr_repeat_block_seg, repeat_count);
static const struct field repeat_entries = WHOLE("num_ent", mlx5_wqe_umr_repeat_block_seg, num_ent);

/* An entry of a repeat block is a KLM with a stride in the upper half of its count. */
static const struct field stride_step = WHOLE("stride", mlx5_wqe_umr_repeat_ent_seg, stride);
static const struct field stride_count =
	WHOLE("byte_count", mlx5_wqe_umr_repeat_ent_seg, byte_count);

static const struct field srq_next = WHOLE("next_wqe_index", mlx5_wqe_srq_next_seg, next_wqe_index);
static const struct field recv_signature = WHOLE("signature", mlx5_wqe_srq_next_seg, signature);

enum {
	/* Linux calls this one CHECK_FREE, and mlx5dv.h's CHECK_FREE it calls CHECK_NOT_FREE. */
	UMR_FLAG_CHECK_VALID = 1 << 6,
	UMR_MASK_PAGE_SIZE = 1 << 1,
	UMR_MASK_PD = 1 << 7,
	UMR_MASK_REMOTE_INVALIDATE = 1 << 8,
	UMR_MASK_ACCESS = MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE |
			  MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ |
			  MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE |
			  MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC,
	/* In place of a first KLM's key: the entries that follow are repeated. */
	UMR_REPEAT_BLOCK = 0x400,
	/* The low bits of a page's address in a translation entry. */
	MTT_READ_WRITE = 3,
	NO_QPN = 0xffffff,
};

/* Where the parts of a UMR WQE start. */
#define UMR_CTRL_AT sizeof(struct mlx5_wqe_ctrl_seg)
#define UMR_MKC_AT (UMR_CTRL_AT + sizeof(struct mlx5_wqe_umr_ctrl_seg))
#define UMR_ENTRIES_AT (UMR_MKC_AT + sizeof(struct mlx5_wqe_mkey_context_seg))

/* Between IBV_ACCESS_* and a key context's access byte. */
uint8_t mlx5_access_to_mkc(unsigned int access);
