/* What hip08 and hip09 read and write in host memory. All of it is little-endian. */
#pragma once

#include <assert.h>

#include "util/field.h"

#define HNS_PAGE_SHIFT 12
#define HNS_PAGE_SIZE (1U << HNS_PAGE_SHIFT)
#define HNS_WQE_SHIFT 6
#define HNS_WQE_SIZE (1U << HNS_WQE_SHIFT)
#define HNS_SGE_SHIFT 4
#define HNS_SGE_SIZE (1U << HNS_SGE_SHIFT)
#define HNS_RECV_SGES_MAX 256U /* in one WQE, the spare one included */
#define HNS_SRQ_INDEX_SHIFT 2
#define HNS_RECORD_SIZE 4
#define HNS_CQE_SIZE_MIN 32
#define HNS_CQE_SIZE_MAX 64

/* The second half of an RC WQE holds two SGEs, or as many bytes of inline data. */
#define HNS_WQE_BODY 32
#define HNS_WQE_SGES 2
#define HNS_RC_INLINE 32
/* A UD WQE has no room for SGEs, and packs short inline data into spare bits. */
#define HNS_UD_INLINE 8
#define HNS_UD_DGID 48
#define HNS_ATOMIC_SIZE 8

static_assert(HNS_WQE_BODY + HNS_WQE_SGES * HNS_SGE_SIZE == HNS_WQE_SIZE, "SGEs end an RC WQE");
static_assert(HNS_WQE_BODY + HNS_RC_INLINE == HNS_WQE_SIZE, "or inline data does");
static_assert(HNS_UD_DGID + 16 == HNS_WQE_SIZE, "the GID ends a UD WQE");

enum hns_opcode {
	HNS_OP_SEND,
	HNS_OP_SEND_INV,
	HNS_OP_SEND_IMM,
	HNS_OP_WRITE,
	HNS_OP_WRITE_IMM,
	HNS_OP_READ,
	HNS_OP_CMP_SWAP,
	HNS_OP_FETCH_ADD,
	HNS_OP_MASKED_CMP_SWAP,
	HNS_OP_MASKED_FETCH_ADD,
	HNS_OP_FAST_REG,
	HNS_OP_LOCAL_INV,
	HNS_OP_BIND,
};

/* Every field lies within the largest descriptor. */
#define HNS_FIELD(id, name, dword, hi, lo)                          \
	static_assert(4 * (dword) + (hi) / 8 < HNS_WQE_SIZE, name); \
	static const struct field id = { name, dword, hi, lo }

/* Every doorbell of a context is one 64-bit store to the same word of its UAR page. */
#define HNS_DOORBELL_OFFSET 0x230

enum hns_doorbell_command {
	HNS_DB_SQ,
	HNS_DB_RQ,
	HNS_DB_SRQ,
	HNS_DB_CQ_CONSUMER,
	HNS_DB_CQ_ARM,
};

HNS_FIELD(db_tag, "tag", 0, 23, 0);
HNS_FIELD(db_command, "command", 0, 27, 24);
HNS_FIELD(db_producer, "producer", 1, 15, 0);
HNS_FIELD(db_sl, "sl", 1, 18, 16);
HNS_FIELD(db_consumer, "consumer", 1, 23, 0);
HNS_FIELD(db_solicited, "solicited", 1, 24, 24);

/* The start of every send WQE. */
HNS_FIELD(wqe_opcode, "opcode", 0, 4, 0);
HNS_FIELD(wqe_direct_sl, "direct_sl", 0, 6, 5);
HNS_FIELD(wqe_owner, "owner", 0, 7, 7);
HNS_FIELD(wqe_signaled, "signaled", 0, 8, 8);
HNS_FIELD(wqe_fence, "fence", 0, 9, 9);
HNS_FIELD(wqe_strong_order, "strong_order", 0, 10, 10);
HNS_FIELD(wqe_solicited, "solicited", 0, 11, 11);
HNS_FIELD(wqe_inline, "inline", 0, 12, 12);
HNS_FIELD(wqe_direct, "direct_wqe", 0, 31, 13);

/* Those that carry a message. */
HNS_FIELD(wqe_length, "msg_len", 1, 31, 0);
HNS_FIELD(wqe_imm, "imm_or_key", 2, 31, 0);
HNS_FIELD(wqe_sge_count, "sge_num", 3, 31, 24);
HNS_FIELD(wqe_ext_index, "ext_sge_index", 4, 23, 0);
HNS_FIELD(wqe_reserved, "reserved", 4, 30, 24);
HNS_FIELD(wqe_inline_ext, "inline_in_ext", 4, 31, 31);

HNS_FIELD(rc_xrc_srqn, "xrc_srqn", 3, 23, 0);
HNS_FIELD(rc_rkey, "rkey", 5, 31, 0);
HNS_FIELD(rc_va, "va", 6, 63, 0);
HNS_FIELD(atomic_swap_add, "swap_add", 12, 63, 0);
HNS_FIELD(atomic_compare, "compare", 14, 63, 0);

HNS_FIELD(ud_inline_length, "inline_len", 1, 15, 0);
HNS_FIELD(ud_inline_0, "inline_0", 1, 31, 16);
HNS_FIELD(ud_inline_2, "inline_2", 3, 31, 24);
HNS_FIELD(ud_inline_3, "inline_3", 4, 23, 0);
HNS_FIELD(ud_inline_6, "inline_6", 5, 15, 0);
HNS_FIELD(ud_pd, "pd", 3, 23, 0);
HNS_FIELD(ud_udp_port, "udp_sport", 5, 31, 16);
HNS_FIELD(ud_qkey, "qkey", 6, 31, 0);
HNS_FIELD(ud_qpn, "dqpn", 7, 23, 0);
HNS_FIELD(ud_reserved_qpn, "reserved_dqpn", 7, 31, 24);
HNS_FIELD(ud_hop_limit, "hop_limit", 8, 23, 16);
HNS_FIELD(ud_dscp, "dscp", 8, 31, 24);
HNS_FIELD(ud_flow_label, "flow_label", 9, 19, 0);
HNS_FIELD(ud_sl, "sl", 9, 23, 20);
HNS_FIELD(ud_reserved_port, "reserved_port", 9, 29, 27);
HNS_FIELD(ud_sgid_index, "sgid_index", 11, 23, 16);

/* Binding and fast registration put the range in rc_va and key_length, and a key in rc_rkey. */
HNS_FIELD(key_length, "length", 3, 63, 0);

HNS_FIELD(bind_type2, "type_2", 8, 0, 0);
HNS_FIELD(bind_atomic, "remote_atomic", 8, 2, 2);
HNS_FIELD(bind_read, "remote_read", 8, 3, 3);
HNS_FIELD(bind_write, "remote_write", 8, 4, 4);
/* The same four, in the format that has them in the header. */
HNS_FIELD(header_bind_type2, "type_2", 0, 14, 14);
HNS_FIELD(header_bind_atomic, "remote_atomic", 0, 20, 20);
HNS_FIELD(header_bind_read, "remote_read", 0, 21, 21);
HNS_FIELD(header_bind_write, "remote_write", 0, 22, 22);

HNS_FIELD(frmr_page_list, "page_list", 1, 63, 0);
HNS_FIELD(frmr_pages, "pages", 8, 31, 0);
HNS_FIELD(frmr_page_order, "page_order", 9, 7, 4); /* over HNS_PAGE_SIZE */
HNS_FIELD(frmr_bind, "mw_bind", 9, 10, 10);
HNS_FIELD(frmr_atomic, "remote_atomic", 9, 11, 11);
HNS_FIELD(frmr_read, "remote_read", 9, 12, 12);
HNS_FIELD(frmr_write, "remote_write", 9, 13, 13);
HNS_FIELD(frmr_local_write, "local_write", 9, 14, 14);

/* The bit that grants one ibv_access_flags right. A table of them ends with a NULL field. */
struct hns_right {
	const struct field *field;
	unsigned int access;
};

extern const struct hns_right hns_frmr_rights[];

HNS_FIELD(sge_length, "length", 0, 31, 0);
HNS_FIELD(sge_lkey, "lkey", 1, 31, 0);
HNS_FIELD(sge_addr, "addr", 2, 63, 0);

/* What ends a short receive list: this length on hip08, or this key. */
#define HNS_END_LENGTH 0x80000000
#define HNS_END_LKEY 0x100

HNS_FIELD(cqe_opcode, "opcode", 0, 4, 0);
HNS_FIELD(cqe_is_recv, "is_recv", 0, 6, 6);
HNS_FIELD(cqe_owner, "owner", 0, 7, 7);
HNS_FIELD(cqe_status, "status", 0, 15, 8);
HNS_FIELD(cqe_index, "wqe_index", 0, 31, 16);
HNS_FIELD(cqe_imm, "imm_or_key", 1, 31, 0);
HNS_FIELD(cqe_xrc_srqn, "xrc_srqn", 2, 23, 0);
HNS_FIELD(cqe_qpn, "qpn", 3, 23, 0);
HNS_FIELD(cqe_length, "byte_cnt", 4, 31, 0);
HNS_FIELD(cqe_packet_type, "port_type", 6, 17, 16);
HNS_FIELD(cqe_src_qpn, "src_qpn", 7, 23, 0);
HNS_FIELD(cqe_grh, "grh", 7, 30, 30);

/* The cqe_opcode of a receive. A send's is that of its WQE. */
enum hns_recv_opcode {
	HNS_RECV_WRITE_IMM,
	HNS_RECV_SEND,
	HNS_RECV_SEND_IMM,
	HNS_RECV_SEND_INV,
};

enum hns_cqe_status {
	HNS_CQE_SUCCESS = 0x00,
	HNS_CQE_LOCAL_LENGTH = 0x01,
	HNS_CQE_LOCAL_QP_OP = 0x02,
	HNS_CQE_LOCAL_PROTECTION = 0x04,
	HNS_CQE_FLUSHED = 0x05,
	HNS_CQE_BIND = 0x06,
	HNS_CQE_BAD_RESPONSE = 0x10,
	HNS_CQE_LOCAL_ACCESS = 0x11,
	HNS_CQE_REMOTE_INVALID_REQUEST = 0x12,
	HNS_CQE_REMOTE_ACCESS = 0x13,
	HNS_CQE_REMOTE_OP = 0x14,
	HNS_CQE_RETRY_EXCEEDED = 0x15,
	HNS_CQE_RNR_RETRY_EXCEEDED = 0x16,
	HNS_CQE_REMOTE_ABORT = 0x22,
	HNS_CQE_GENERAL = 0x23,
	HNS_CQE_XRC_VIOLATION = 0x24,
};

enum hns_packet_type {
	HNS_PACKET_ROCE_V1,
	HNS_PACKET_IPV4,
	HNS_PACKET_IPV6,
};

/* Of a WQE or a CQE: 1 on even laps, so that a zeroed ring is empty. */
static inline bool hns_owner_bit(uint32_t index, uint32_t depth)
{
	return !(index & depth);
}
