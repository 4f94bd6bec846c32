/* Turns a send WQE into a work request. The fields that a form lacks may be stale. */
#include <inttypes.h>
#include <stdlib.h>

#include "hw/core/port.h"
#include "hw/hns/wqe.h"
#include "hw/mem/key_op.h"

/* An extended atomic has a power of two of bytes, up to this. */
#define EXTENDED_ATOMIC_MAX 64

static const struct hns_opcode_row {
	enum hns_wqe_form form;
	enum wr_opcode opcode;
	bool on_ud;
} opcode_rows[32] = {
	[HNS_OP_SEND] = { FORM_SGES, WR_SEND, true },
	[HNS_OP_SEND_INV] = { FORM_SGES, WR_SEND_INV, false },
	[HNS_OP_SEND_IMM] = { FORM_SGES, WR_SEND_IMM, true },
	[HNS_OP_WRITE] = { FORM_SGES, WR_WRITE, false },
	[HNS_OP_WRITE_IMM] = { FORM_SGES, WR_WRITE_IMM, false },
	[HNS_OP_READ] = { FORM_SGES, WR_READ, false },
	[HNS_OP_CMP_SWAP] = { FORM_ATOMIC, WR_CMP_SWAP, false },
	[HNS_OP_FETCH_ADD] = { FORM_ATOMIC, WR_FETCH_ADD, false },
	[HNS_OP_MASKED_CMP_SWAP] = { FORM_NOT_MODELLED, WR_CMP_SWAP, false },
	[HNS_OP_MASKED_FETCH_ADD] = { FORM_NOT_MODELLED, WR_FETCH_ADD, false },
	[HNS_OP_FAST_REG] = { FORM_FAST_REG, WR_KEY, false },
	[HNS_OP_LOCAL_INV] = { FORM_INVALIDATE, WR_KEY, false },
	[HNS_OP_BIND] = { FORM_BIND, WR_KEY, false },
};

const struct hns_right hns_frmr_rights[] = {
	{ &frmr_bind, IBV_ACCESS_MW_BIND },
	{ &frmr_atomic, IBV_ACCESS_REMOTE_ATOMIC },
	{ &frmr_read, IBV_ACCESS_REMOTE_READ },
	{ &frmr_write, IBV_ACCESS_REMOTE_WRITE },
	{ &frmr_local_write, IBV_ACCESS_LOCAL_WRITE },
	{ NULL, 0 },
};

static const struct hns_right bind_rights[] = {
	{ &bind_atomic, IBV_ACCESS_REMOTE_ATOMIC },
	{ &bind_read, IBV_ACCESS_REMOTE_READ },
	{ &bind_write, IBV_ACCESS_REMOTE_WRITE },
	{ NULL, 0 },
};

static const struct hns_right header_bind_rights[] = {
	{ &header_bind_atomic, IBV_ACCESS_REMOTE_ATOMIC },
	{ &header_bind_read, IBV_ACCESS_REMOTE_READ },
	{ &header_bind_write, IBV_ACCESS_REMOTE_WRITE },
	{ NULL, 0 },
};

void hns_wqe_classify(struct hns_wqe *wqe)
{
	const struct hns_opcode_row *row = &opcode_rows[hns_wqe_get(wqe, wqe_opcode)];
	uint32_t sges = hns_wqe_get(wqe, wqe_sge_count);

	wqe->form = hns_wqe_is_ud(wqe) && !row->on_ud ? FORM_UNKNOWN : row->form;
	wqe->ext_count = 0;
	if (wqe->form != FORM_SGES)
		return;
	if (!hns_wqe_get(wqe, wqe_inline)) {
		wqe->ext_count = sges - MIN(sges, hns_wqe_own_sges(wqe));
	} else if (hns_wqe_get(wqe, wqe_inline_ext)) {
		wqe->form = FORM_INLINE_EXT;
		wqe->ext_count = sges;
	} else {
		wqe->form = FORM_INLINE;
	}
}

static bool ext_is_there(struct hns_wqe *wqe)
{
	const struct hns_qp *rings = wqe->qp->rings;

	if (!wqe->ext_count || wqe->ext)
		return true;
	wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &wqe_sge_count,
		      "sge_num %u needs %u extended SGEs, and the QP has room for %u",
		      hns_wqe_get(wqe, wqe_sge_count), wqe->ext_count, rings->ext.depth);
	return false;
}

static void refuse_short_sges(struct hns_wqe *wqe, uint32_t length, uint64_t sum)
{
	const struct hns_qp *rings = wqe->qp->rings;
	/* A provider that sets the owner bit in the wrong word changes a length by its value. */
	bool off_by_owner_bit = length - sum == field_mask(wqe_owner);
	const char *advice = off_by_owner_bit ? rings->owner_bit_advice : NULL;

	wqe_malformed(&wqe->base, IBV_WC_LOC_LEN_ERR, wqe->base.bytes, &wqe_length,
		      "msg_len is %u, and its %u SGEs hold only %" PRIu64 "%s%s", length,
		      wqe->base.wr->num_sge, sum, advice ? "; " : "", advice ? advice : "");
}

/* The message has msg_len bytes, whatever its SGEs add up to. */
static void fit_sges(struct hns_wqe *wqe)
{
	uint32_t length = hns_wqe_get(wqe, wqe_length);
	struct send_wr *wr = wqe->base.wr;
	uint64_t sum = 0;

	for (uint32_t i = 0; i < wr->num_sge; i++)
		sum += wr->sge[i].length;
	if (sum == length)
		return;
	if (sum < length) {
		refuse_short_sges(wqe, length, sum);
		return;
	}
	wqe_finding(&wqe->base, wqe->base.bytes, &wqe_length,
		    "msg_len is %u, and its %u SGEs add up to %" PRIu64, length, wr->num_sge, sum);
	for (wr->num_sge = 0; length; wr->num_sge++) {
		struct sge *sge = &wr->sge[wr->num_sge];

		sge->length = MIN(sge->length, length);
		length -= sge->length;
	}
}

static void decode_sges(struct hns_wqe *wqe)
{
	const struct model *model = wqe->qp->nic->model;
	uint32_t count = hns_wqe_get(wqe, wqe_sge_count);
	struct send_wr *wr = wqe->base.wr;

	if (!ext_is_there(wqe))
		return;
	for (; wr->num_sge < count; wr->num_sge++) {
		wr->sge[wr->num_sge] = hns_sge(hns_wqe_sge(wqe, wr->num_sge));
		if (!wr->sge[wr->num_sge].length) {
			wqe_malformed(
				&wqe->base, IBV_WC_LOC_LEN_ERR, hns_wqe_sge(wqe, wr->num_sge),
				&sge_length,
				"SGE %u of %u is empty; %s needs empty SGEs left out of sge_num",
				wr->num_sge, count, model->title);
			return;
		}
	}
	fit_sges(wqe);
	if (wr->opcode == WR_READ && count > model->max_sge_rd)
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "max-sge-rd",
			     "RDMA READ with %u SGEs; %s allows %u (max_sge_rd)", count,
			     model->title, model->max_sge_rd);
}

static void unpack_ud_inline(const struct hns_wqe *wqe, uint8_t data[HNS_UD_INLINE])
{
	uint64_t bytes =
		htole64(hns_wqe_get(wqe, ud_inline_0) | hns_wqe_get(wqe, ud_inline_2) << 16 |
			(uint64_t)hns_wqe_get(wqe, ud_inline_3) << 24 |
			(uint64_t)hns_wqe_get(wqe, ud_inline_6) << 48);

	memcpy(data, &bytes, HNS_UD_INLINE);
}

/* The bytes that the WQE's form can hold. */
static uint32_t inline_room(const struct hns_wqe *wqe)
{
	if (wqe->form == FORM_INLINE_EXT)
		return wqe->ext_count * HNS_SGE_SIZE;
	return hns_wqe_is_ud(wqe) ? HNS_UD_INLINE : HNS_RC_INLINE;
}

static void decode_inline(struct hns_wqe *wqe)
{
	const struct model *model = wqe->qp->nic->model;
	bool packed = wqe->form == FORM_INLINE && hns_wqe_is_ud(wqe);
	uint32_t length = hns_wqe_get(wqe, packed ? ud_inline_length : wqe_length);
	struct send_wr *wr = wqe->base.wr;

	wr->flags |= WR_INLINE;
	if (!ext_is_there(wqe))
		return;
	if (length > inline_room(wqe)) {
		wqe_malformed(&wqe->base, IBV_WC_LOC_LEN_ERR, wqe->base.bytes, &wqe_inline,
			      "marked inline with %u bytes, and it has room for %u", length,
			      inline_room(wqe));
	} else if (length > model->max_inline_data) {
		wqe_malformed(&wqe->base, IBV_WC_LOC_LEN_ERR, wqe->base.bytes, &wqe_length,
			      "%u inline bytes; %s allows %u", length, model->title,
			      model->max_inline_data);
	} else if (length) {
		wr->length = length;
		if (packed)
			unpack_ud_inline(wqe, wr->data);
		else
			memcpy(wr->data, wqe->ext ? wqe->ext : wqe->base.bytes + HNS_WQE_BODY,
			       length);
	}
}

static void decode_atomic(struct hns_wqe *wqe)
{
	uint32_t count = hns_wqe_get(wqe, wqe_sge_count), length = hns_wqe_get(wqe, wqe_length);
	struct send_wr *wr = wqe->base.wr;

	if (count > 1) {
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &wqe_sge_count,
			      "an atomic with %u SGEs; %s takes one", count,
			      wqe->qp->nic->model->title);
		return;
	}
	if (length > HNS_ATOMIC_SIZE && length <= EXTENDED_ATOMIC_MAX && is_pow2(length)) {
		wqe_not_modelled(&wqe->base, "extended-atomic",
				 "a %u-byte extended atomic is not modelled; use %u bytes", length,
				 HNS_ATOMIC_SIZE);
		return;
	}
	wr->swap_add = field_get_le64(wqe->base.bytes, atomic_swap_add);
	wr->compare = field_get_le64(wqe->base.bytes, atomic_compare);
	decode_sges(wqe);
}

static unsigned int decode_rights(const struct hns_wqe *wqe, const struct hns_right *right)
{
	unsigned int access = 0;

	for (; right->field; right++)
		if (hns_wqe_get(wqe, *right->field))
			access |= right->access;
	return access;
}

/* A bind and an FRMR set all that a key has, and the key that they name brings the new tag. */
static struct key_op *start_registration(struct hns_wqe *wqe, struct field key,
					 const struct hns_right *rights)
{
	struct key_op *op = key_op_new(wqe->base.wr, hns_wqe_get(wqe, key));

	if (!op)
		return NULL;
	op->fields = KEY_SET_VALID | KEY_SET_TAG | KEY_SET_IOVA | KEY_SET_LENGTH;
	op->valid = true;
	op->tag = op->key & KEY_TAG_MASK;
	op->access = decode_rights(wqe, rights);
	op->access_mask = ACCESS_RIGHTS;
	op->iova = field_get_le64(wqe->base.bytes, rc_va);
	op->length = field_get_le64(wqe->base.bytes, key_length);
	return op;
}

static void decode_invalidate(struct hns_wqe *wqe)
{
	struct key_op *op = key_op_new(wqe->base.wr, hns_wqe_get(wqe, wqe_imm));

	if (!op)
		return;
	op->fields = KEY_SET_VALID | KEY_SET_QPN;
	op->qpn = NO_OBJECT;
}

static void decode_bind(struct hns_wqe *wqe)
{
	bool in_header = hns_bind_is_in_header(wqe);
	struct key_op *op =
		start_registration(wqe, wqe_imm, in_header ? header_bind_rights : bind_rights);
	struct refusal why;

	if (!op)
		return;
	op->conditions = KEY_IF_WINDOW;
	if (hns_wqe_get(wqe, in_header ? header_bind_type2 : bind_type2)) {
		op->fields |= KEY_SET_QPN;
		op->qpn = wqe->qp->qpn;
	} else {
		op->valid = op->length;
	}
	if (!op->length)
		return;
	op->list = key_list_new(MKEY_KLM, 1, &why);
	if (!op->list) {
		send_wr_refuse(wqe->base.wr, IBV_WC_MW_BIND_ERR, &why);
		return;
	}
	op->list->last = true;
	op->list->extents[0] =
		(struct key_extent){ .addr = op->iova, .key = hns_wqe_get(wqe, rc_rkey) };
}

static struct key_list *parse_page_list(const struct key_op *op, enum mkey_mode mode,
					const uint8_t *bytes, struct refusal *why)
{
	static const struct field page = { "page", 0, 63, 0 };
	struct key_list *list = key_list_new(MKEY_MTT, op->source.length / sizeof(uint64_t), why);

	if (!list)
		return NULL;
	list->last = true;
	for (uint32_t i = 0; i < list->count; i++)
		list->pages[i] = align_down(field_get_le64(bytes + i * sizeof(uint64_t), page),
					    UINT64_C(1) << op->page_shift);
	return list;
}

static void decode_fast_reg(struct hns_wqe *wqe)
{
	const struct model *model = wqe->qp->nic->model;
	uint32_t pages = hns_wqe_get(wqe, frmr_pages);
	struct key_op *op;

	/* The WQE names its page list by bus address, which no key guards. */
	if (!wqe->qp->privileged) {
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &wqe_opcode,
			      "fast registration is only for the kernel's QPs");
		return;
	}
	if (pages > model->page_list) {
		wqe_malformed(&wqe->base, IBV_WC_MW_BIND_ERR, wqe->base.bytes, &frmr_pages,
			      "a fast registration of %u pages; %s allows %u", pages, model->title,
			      model->page_list);
		return;
	}
	op = start_registration(wqe, rc_rkey, hns_frmr_rights);
	if (!op)
		return;
	op->conditions = KEY_IF_FREE;
	op->fields |= KEY_SET_PAGE_SHIFT;
	op->page_shift = HNS_PAGE_SHIFT + hns_wqe_get(wqe, frmr_page_order);
	op->source = (struct sge){ .addr = field_get_le64(wqe->base.bytes, frmr_page_list),
				   .length = MIN(pages * sizeof(uint64_t), UINT32_MAX),
				   .lkey = RESERVED_LKEY };
	op->parse = parse_page_list;
}

static void decode_ud_address(struct hns_wqe *wqe)
{
	struct send_wr *wr = wqe->base.wr;
	struct qp *qp = wqe->qp;
	struct refusal why;
	struct gid dgid;

	memcpy(&dgid, wqe->base.bytes + HNS_UD_DGID, sizeof(dgid));
	if (hns_wqe_get(wqe, ud_pd) != qp->pd)
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "ah-other-pd",
			     "the address handle belongs to PD %u, and the QP to PD %u",
			     hns_wqe_get(wqe, ud_pd), qp->pd);
	if (nic_route(qp->nic, hns_wqe_get(wqe, ud_sgid_index), &dgid, &wr->to.route, &why))
		send_wr_refuse(wr, IBV_WC_LOC_QP_OP_ERR, &why);
	/* The ECN bits of the traffic class are the chip's own. */
	wr->to.route.traffic_class = hns_wqe_get(wqe, ud_dscp) << ECN_BITS;
	wr->to.route.hop_limit = hns_wqe_get(wqe, ud_hop_limit);
	wr->to.route.flow_label = hns_wqe_get(wqe, ud_flow_label);
	wr->to.qpn = hns_wqe_get(wqe, ud_qpn);
	wr->to.qkey = hns_wqe_get(wqe, ud_qkey);
}

static void decode_header(struct hns_wqe *wqe)
{
	const struct hns_qp *rings = wqe->qp->rings;
	struct send_wr *wr = wqe->base.wr;

	wr->index = wqe->base.index;
	wr->native_opcode = hns_wqe_get(wqe, wqe_opcode);
	wr->opcode = opcode_rows[wr->native_opcode].opcode;
	wr->imm = hns_wqe_get(wqe, wqe_imm);
	if (hns_wqe_get(wqe, wqe_signaled) || rings->sig_all)
		wr->flags |= WR_SIGNALED;
	if (hns_wqe_get(wqe, wqe_solicited))
		wr->flags |= WR_SOLICITED;
	if (hns_wqe_is_ud(wqe))
		return;
	if (hns_wqe_get(wqe, wqe_fence) || hns_wqe_get(wqe, wqe_strong_order))
		wr->flags |= WR_FENCE;
	wr->rkey = hns_wqe_get(wqe, rc_rkey);
	wr->remote_addr = field_get_le64(wqe->base.bytes, rc_va);
	wr->xrc_srqn = hns_wqe_get(wqe, rc_xrc_srqn);
}

void hns_wqe_decode(struct hns_wqe *wqe)
{
	bool has_sges = wqe->form == FORM_SGES || wqe->form == FORM_ATOMIC;
	bool has_data = wqe->form == FORM_INLINE || wqe->form == FORM_INLINE_EXT;

	wqe->base.wr = send_wr_new(has_sges ? hns_wqe_get(wqe, wqe_sge_count) : 0,
				   has_data ? inline_room(wqe) : 0);
	if (!wqe->base.wr)
		return;
	wqe->base.wr->num_sge = 0; /* it counts those decoded */
	decode_header(wqe);

	switch (wqe->form) {
	case FORM_UNKNOWN:
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &wqe_opcode,
			      "%u is no opcode of a %s QP", wqe->base.wr->native_opcode,
			      qp_type_name(wqe->qp->type));
		return;
	case FORM_NOT_MODELLED:
		wqe_not_modelled(&wqe->base, "wqe-opcode-not-modelled",
				 "masked %s (WQE opcode %#x) is not modelled",
				 wr_opcode_name(wqe->base.wr->opcode), wqe->base.wr->native_opcode);
		return;
	case FORM_SGES:
		decode_sges(wqe);
		break;
	case FORM_INLINE:
	case FORM_INLINE_EXT:
		decode_inline(wqe);
		break;
	case FORM_ATOMIC:
		decode_atomic(wqe);
		break;
	case FORM_INVALIDATE:
		decode_invalidate(wqe);
		break;
	case FORM_BIND:
		decode_bind(wqe);
		break;
	case FORM_FAST_REG:
		decode_fast_reg(wqe);
		break;
	}
	if (hns_wqe_is_ud(wqe))
		decode_ud_address(wqe);
}
