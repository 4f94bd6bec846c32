/*
 * UMR WQEs. The mask says which fields of the key context the key takes, and the key's mode says
 * whether the entries are pages or KLMs.
 */
#include <stdlib.h>

#include "hw/mem/key_op.h"
#include "hw/mem/mkey.h"
#include "hw/mlx5/decode.h"

/* A UMR WQE taken apart. */
struct umr {
	struct qp *qp;
	struct mlx5_wqe *wqe;
	struct send_wr *wr;
	struct key_op *op;
	const uint8_t *ctrl, *mkc;
	const uint8_t *entries; /* if they are inline */
	uint32_t octowords;
};

static const struct {
	unsigned int verbs;
	uint8_t mkc;
	uint64_t mask;
} rights[] = {
	{ IBV_ACCESS_LOCAL_WRITE, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE,
	  MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE },
	{ IBV_ACCESS_REMOTE_READ, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ,
	  MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ },
	{ IBV_ACCESS_REMOTE_WRITE, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE,
	  MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE },
	{ IBV_ACCESS_REMOTE_ATOMIC, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC,
	  MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC },
};

/* The other bits are for ordering and fences, which change nothing here, and for signatures. */
static const struct {
	uint64_t mask;
	enum key_field field;
} fields[] = {
	{ MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN, KEY_SET_LENGTH },
	{ UMR_MASK_PAGE_SIZE, KEY_SET_PAGE_SHIFT },
	{ MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR, KEY_SET_IOVA },
	{ UMR_MASK_PD, KEY_SET_PD },
	{ UMR_MASK_REMOTE_INVALIDATE, KEY_SET_INVALIDATABLE },
	{ MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY, KEY_SET_TAG },
	{ MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN, KEY_SET_QPN },
	{ MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE, KEY_SET_VALID },
};

uint8_t mlx5_access_to_mkc(unsigned int access)
{
	uint8_t mkc = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_READ;

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		if (access & rights[i].verbs)
			mkc |= rights[i].mkc;
	return mkc;
}

static void decode_context(struct key_op *op, uint64_t mask, const uint8_t *mkc)
{
	uint32_t qpn = field_get_be(mkc, mkc_qpn);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (mask & fields[i].mask)
			op->fields |= fields[i].field;
	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		if (mask & rights[i].mask)
			op->access_mask |= rights[i].verbs;
		if (field_get_be(mkc, mkc_access) & rights[i].mkc)
			op->access |= rights[i].verbs;
	}
	op->valid = !field_get_be(mkc, mkc_free);
	op->invalidatable = field_get_be(mkc, mkc_remote_invalidate);
	op->tag = field_get_be(mkc, mkc_tag);
	op->qpn = qpn == NO_QPN ? NO_OBJECT : qpn;
	op->pd = field_get_be(mkc, mkc_pd);
	op->iova = field_get_be64(mkc, mkc_start);
	op->length = field_get_be64(mkc, mkc_length);
	/* The provider leaves this bit stale in a bind, whose length is never 0. */
	if (!op->length && field_get_be(mkc, mkc_length64))
		op->length = KEY_LENGTH_ALL;
	op->page_shift = field_get_be(mkc, mkc_page_shift);
}

static unsigned int decode_conditions(uint32_t flags)
{
	unsigned int conditions = 0;

	if (flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE)
		conditions |= KEY_IF_FREE;
	if (flags & UMR_FLAG_CHECK_VALID)
		conditions |= KEY_IF_VALID;
	if (flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN)
		conditions |= KEY_IF_OWN_QP;
	return conditions;
}

static struct key_list *parse_pages(const uint8_t *entries, uint32_t size, struct refusal *why)
{
	struct key_list *list = key_list_new(MKEY_MTT, size / sizeof(__be64), why);

	for (uint32_t i = 0; list && i < list->count; i++) {
		uint64_t entry = field_get_be64(entries + i * sizeof(__be64), mtt_entry);

		list->pages[i] = entry ? entry & ~(uint64_t)MTT_READ_WRITE : PAGE_ABSENT;
	}
	return list;
}

static struct key_list *parse_klms(const uint8_t *klm, uint32_t size, struct refusal *why)
{
	struct key_list *list = key_list_new(MKEY_KLM, size / MLX5_DS, why);

	for (uint32_t i = 0; list && i < list->count; i++, klm += MLX5_DS)
		list->extents[i] = (struct key_extent){
			.addr = field_get_be64(klm, klm_addr),
			.key = field_get_be(klm, klm_key),
			.length = field_get_be(klm, klm_count),
		};
	return list;
}

static int check_repeat_block(const uint8_t *block, uint32_t size, struct refusal *why)
{
	uint32_t count = field_get_be(block, repeat_entries);
	uint32_t room = size / MLX5_DS - 1;

	if (count <= room)
		return 0;
	return refuse(why, "malformed-send-wqe", EINVAL,
		      "the repeat block has %u entries, but klm_octowords leaves room for %u",
		      count, room);
}

static struct key_list *parse_repeat_block(const uint8_t *block, uint32_t size, struct refusal *why)
{
	const uint8_t *entry = block + MLX5_DS;
	struct key_list *list;

	if (check_repeat_block(block, size, why))
		return NULL;
	list = key_list_new(MKEY_KLM, field_get_be(block, repeat_entries), why);
	if (!list)
		return NULL;
	list->repeat = field_get_be(block, repeat_count);
	for (uint32_t i = 0; i < list->count; i++, entry += MLX5_DS)
		list->extents[i] = (struct key_extent){
			.addr = field_get_be64(entry, klm_addr),
			.key = field_get_be(entry, klm_key),
			.length = field_get_be(entry, stride_count),
			.stride = field_get_be(entry, stride_step),
		};
	return list;
}

static bool is_repeat_block(const struct key_op *op, const uint8_t *entries)
{
	return !op->source_offset && op->source.length >= MLX5_DS &&
	       field_get_be(entries, repeat_op) == UMR_REPEAT_BLOCK;
}

static struct key_list *parse_entries(const struct key_op *op, enum mkey_mode mode,
				      const uint8_t *entries, struct refusal *why)
{
	uint32_t size = op->source.length;
	struct key_list *list;

	if (mode != MKEY_KLM)
		list = parse_pages(entries, size, why);
	else if (is_repeat_block(op, entries))
		list = parse_repeat_block(entries, size, why);
	else
		list = parse_klms(entries, size, why);
	if (!list)
		return NULL;
	list->first = op->source_offset / (mode == MKEY_KLM ? MLX5_DS : sizeof(__be64));
	/* Extents have no fixed size, so those behind a new length can no longer be reached. */
	list->last = mode == MKEY_KLM && op->fields & KEY_SET_LENGTH;
	return list;
}

/* Names the entries that are in the WQE, so that a finding shows them. */
static void take_entries(struct umr *umr, enum mlx5_segment kind, uint32_t count)
{
	while (count-- && mlx5_wqe_take(umr->wqe, kind, MLX5_DS))
		continue;
}

static uint64_t bytes_in(const struct key_list *list)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < list->count; i++)
		bytes += list->extents[i].length;
	return bytes;
}

static void check_window(struct umr *umr)
{
	const struct key_op *op = umr->op;
	const struct key_list *list = op->list;
	const struct key_extent *region = list->extents;

	if (region->length != op->length)
		wqe_finding(&umr->wqe->base, umr->entries, &klm_count,
			    "the window is %llu bytes long, but its KLM entry covers %u",
			    (unsigned long long)op->length, region->length);
	if (op->fields & KEY_SET_IOVA && op->iova && op->iova != region->addr)
		wqe_finding(&umr->wqe->base, umr->entries, &klm_addr,
			    "the window starts at %#llx, but its KLM entry at %#llx",
			    (unsigned long long)op->iova, (unsigned long long)region->addr);
	for (size_t i = 1; i < list->count; i++)
		if (list->extents[i].length || list->extents[i].key)
			wqe_finding(&umr->wqe->base, umr->entries + i * MLX5_DS, &klm_count,
				    "the padding after a window's KLM entry is not zero");
	if (op->fields & KEY_SET_QPN && op->qpn != umr->qp->qpn)
		wqe_finding(&umr->wqe->base, umr->mkc, &mkc_qpn,
			    "a type 2 window is bound to QP %#x, not to this one",
			    field_get_be(umr->mkc, mkc_qpn));
}

static void check_indirect(struct umr *umr)
{
	const struct key_op *op = umr->op;
	uint64_t period = bytes_in(op->list), covered = period * op->list->repeat;
	bool is_whole = op->list->last && !op->list->first;
	/* Linux leaves stale bytes in the padding, and a consumer may then shorten the key. */
	bool may_exceed = umr->qp->privileged;

	if (is_repeat_block(op, umr->entries) && period != field_get_be(umr->entries, repeat_bytes))
		wqe_finding(&umr->wqe->base, umr->entries, &repeat_bytes,
			    "the repeat block says %u bytes, but its entries cover %llu",
			    field_get_be(umr->entries, repeat_bytes), (unsigned long long)period);
	if (is_whole && (covered < op->length || (covered > op->length && !may_exceed)))
		wqe_finding(&umr->wqe->base, umr->mkc, &mkc_length,
			    "the key is %llu bytes long, but its entries cover %llu",
			    (unsigned long long)op->length, (unsigned long long)covered);
}

static void take_klms(struct umr *umr)
{
	struct refusal why;

	if (!is_repeat_block(umr->op, umr->entries)) {
		take_entries(umr, SEG_KLM, umr->octowords);
		return;
	}
	take_entries(umr, SEG_REPEAT, 1);
	take_entries(umr, SEG_STRIDE,
		     MIN(field_get_be(umr->entries, repeat_entries), umr->octowords - 1));
	if (check_repeat_block(umr->entries, umr->op->source.length, &why))
		wqe_malformed(&umr->wqe->base, IBV_WC_LOC_QP_OP_ERR, umr->entries, &repeat_entries,
			      "%s", why.text);
}

static void decode_inline_entries(struct umr *umr)
{
	struct mlx5_wqe *wqe = umr->wqe;
	struct key_op *op = umr->op;
	const struct mkey *mkey = mkey_entry(umr->qp->nic, op->key, NULL);
	/* A key that does not exist fails the request when its turn comes. */
	enum mkey_mode mode = mkey ? mkey->mode : MKEY_KLM;
	struct refusal why;

	umr->entries = wqe->base.bytes + wqe->taken;
	op->source.length = umr->octowords * MLX5_DS;
	if (op->source.length > wqe->size - wqe->taken)
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, umr->ctrl, &umr_octowords,
			      "klm_octowords is %u, but ds %u leaves room for %u", umr->octowords,
			      wqe->size / MLX5_DS, (wqe->size - wqe->taken) / MLX5_DS);
	else if (mode == MKEY_KLM)
		take_klms(umr);
	if (umr->wr->status)
		return;
	op->list = parse_entries(op, mode, umr->entries, &why);
	if (!op->list) {
		send_wr_refuse(umr->wr, IBV_WC_MW_BIND_ERR, &why);
		return;
	}
	if (!umr->qp->nic->config.strict || mode != MKEY_KLM || !op->list->count)
		return;
	if (mkey && mkey_is_window(mkey))
		check_window(umr);
	else
		check_indirect(umr);
}

/* The data segment gives the size, because 65,536 KLMs overflow klm_octowords. */
static void decode_entry_pointer(struct umr *umr)
{
	const uint8_t *pointer;

	if (!umr->qp->privileged) {
		wqe_not_modelled(&umr->wqe->base, "umr-not-modelled",
				 "a UMR whose entries are not inline is not modelled");
		return;
	}
	pointer = mlx5_wqe_need(umr->wqe, SEG_DATA, MLX5_DS);
	if (!pointer)
		return;
	umr->op->source = mlx5_decode_sge(pointer);
	umr->op->parse = parse_entries;
}

void mlx5_decode_umr(struct qp *qp, struct mlx5_wqe *wqe, struct send_wr *wr)
{
	struct umr umr = { .qp = qp, .wqe = wqe, .wr = wr };
	uint64_t offset;
	uint32_t flags;

	umr.ctrl = mlx5_wqe_need(wqe, SEG_UMR, UMR_MKC_AT - UMR_CTRL_AT);
	umr.mkc = umr.ctrl ? mlx5_wqe_need(wqe, SEG_MKC, UMR_ENTRIES_AT - UMR_MKC_AT) : NULL;
	if (!umr.mkc)
		return;
	flags = field_get_be(umr.ctrl, umr_flags);
	offset = field_get_be(umr.ctrl, umr_offset);
	umr.octowords = field_get_be(umr.ctrl, umr_octowords);
	umr.op = key_op_new(wr, wr->imm);
	if (!umr.op)
		return;
	umr.op->conditions = decode_conditions(flags);
	decode_context(umr.op, field_get_be64(umr.ctrl, umr_mask), umr.mkc);

	/* Without this flag, the offset's place holds the size of a signature block. */
	if (flags & MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET) {
		offset |= (uint64_t)field_get_be(umr.ctrl, umr_offset_high) << 16;
		umr.op->source_offset = offset * MLX5_DS;
	} else if (offset) {
		wqe_not_modelled(&wqe->base, "umr-not-modelled",
				 "a UMR with a signature block is not modelled");
		return;
	}
	if (!(flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE))
		decode_entry_pointer(&umr);
	else if (umr.octowords)
		decode_inline_entries(&umr);
}
