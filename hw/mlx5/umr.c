/* UMR WQEs, which bind windows, fill indirect and fast-registered keys, and invalidate. */
#include <stdlib.h>

#include "hw/mem/mkey.h"
#include "hw/mlx5/decode.h"

/* A UMR WQE taken apart. */
struct umr {
	struct wqe *wqe;
	struct send_wr *wr;
	const uint8_t *ctrl, *mkc;
	uint32_t flags;
	uint64_t mask;
	const uint8_t *entries; /* in the WQE, or fetched */
	uint32_t entry_bytes;
};

static const struct {
	unsigned int verbs;
	uint8_t mkc;
} rights[] = {
	{ IBV_ACCESS_LOCAL_WRITE, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE },
	{ IBV_ACCESS_REMOTE_READ, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ },
	{ IBV_ACCESS_REMOTE_WRITE, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE },
	{ IBV_ACCESS_REMOTE_ATOMIC, MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC },
};

uint8_t mlx5_access_to_mkc(unsigned int access)
{
	uint8_t mkc = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_READ;

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		if (access & rights[i].verbs)
			mkc |= rights[i].mkc;
	return mkc;
}

static unsigned int access_from_mkc(uint8_t mkc)
{
	unsigned int access = 0;

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		if (mkc & rights[i].mkc)
			access |= rights[i].verbs;
	return access;
}

/* Gives the request its operation, with the fields of the key context that the mask selects. */
static struct key_op *start_op(struct umr *umr, int kind, uint32_t count)
{
	struct key_op *op = key_op_new(kind, count);

	op->key = op->new_key = umr->wr->imm;
	if (umr->mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY)
		op->new_key = (op->key & ~0xffU) | field_get_be(umr->mkc, mkc_tag);
	if (umr->mask & UMR_MASK_ACCESS)
		op->access = access_from_mkc(field_get_be(umr->mkc, mkc_access));
	if (umr->mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR)
		op->iova = field_get_be64(umr->mkc, mkc_start);
	if (umr->mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN)
		op->length = field_get_be64(umr->mkc, mkc_length);
	op->must_be_free = umr->flags & MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE;
	op->repeat = 1;
	umr->wr->key_op = op;
	return op;
}

/* Only the provider's windows come with this flag. */
static bool is_window(const struct umr *umr)
{
	return umr->flags & MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET;
}

static void decode_free(struct umr *umr)
{
	bool unbind = is_window(umr) && !(umr->mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN);

	start_op(umr, unbind ? KEY_BIND : KEY_INVALIDATE, 0)->length = 0;
}

static void decode_pages(struct umr *umr)
{
	uint32_t shift = field_get_be(umr->mkc, mkc_page_shift) % 64;
	uint64_t first = field_get_be64(umr->mkc, mkc_start);
	uint64_t length = field_get_be64(umr->mkc, mkc_length);
	uint64_t spanned = length ? ((first + length - 1) >> shift) - (first >> shift) + 1 : 0;
	uint32_t count = MIN(spanned, umr->entry_bytes / sizeof(__be64));
	struct key_op *op = start_op(umr, KEY_REGISTER, count);

	op->page_shift = shift;
	for (uint32_t i = 0; i < count; i++) {
		__be64 entry;

		memcpy(&entry, umr->entries + i * sizeof(entry), sizeof(entry));
		op->pages[i] = be64toh(entry) & ~(uint64_t)MTT_READ_WRITE;
	}
}

static const uint8_t *entry_at(const struct umr *umr, size_t index)
{
	return umr->entries + index * MLX5_DS;
}

static bool is_padding(const uint8_t *klm)
{
	return !field_get_be(klm, klm_count) && !field_get_be(klm, klm_key);
}

/* Names the entries that are in the WQE, so that a finding shows them. */
static void take_entries(struct umr *umr, enum segment kind, uint32_t count)
{
	while (count-- && wqe_take(umr->wqe, kind, MLX5_DS))
		continue;
}

static void check_length(struct umr *umr, const struct key_op *op)
{
	uint64_t covered = 0;

	for (uint32_t i = 0; i < op->count; i++)
		covered += op->extents[i].length;
	covered *= op->repeat;
	if (umr->mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN && op->count && covered != op->length)
		wqe_flag(umr->wqe, umr->mkc, &mkc_length,
			 "the key is %llu bytes long, but its entries cover %llu",
			 (unsigned long long)op->length, (unsigned long long)covered);
}

static void decode_repeat_block(struct umr *umr)
{
	const uint8_t *block = entry_at(umr, 0);
	uint32_t count = field_get_be(block, repeat_entries);
	uint32_t room = umr->entry_bytes / MLX5_DS - 1;
	uint32_t bytes = 0;
	struct key_op *op;

	take_entries(umr, SEG_REPEAT, 1);
	take_entries(umr, SEG_STRIDE, MIN(count, room));
	if (count > room) {
		WQE_MALFORMED(
			umr->wqe, umr->wr, block, &repeat_entries,
			"the repeat block has %u entries, but klm_octowords leaves room for %u",
			count, room);
		return;
	}
	op = start_op(umr, KEY_INDIRECT, count);
	op->repeat = field_get_be(block, repeat_count);
	for (uint32_t i = 0; i < count; i++) {
		const uint8_t *entry = entry_at(umr, i + 1);

		op->extents[i] = (struct key_extent){
			.addr = field_get_be64(entry, klm_addr),
			.key = field_get_be(entry, klm_key),
			.length = field_get_be(entry, stride_count),
			.stride = field_get_be(entry, stride_step),
		};
		bytes += op->extents[i].length;
	}
	if (bytes != field_get_be(block, repeat_bytes))
		wqe_flag(umr->wqe, block, &repeat_bytes,
			 "the repeat block says %u bytes, but its entries cover %u",
			 field_get_be(block, repeat_bytes), bytes);
	check_length(umr, op);
}

static struct key_op *decode_klms(struct umr *umr, int kind, uint32_t count)
{
	struct key_op *op = start_op(umr, kind, count);

	take_entries(umr, SEG_KLM, umr->entry_bytes / MLX5_DS);
	for (uint32_t i = 0; i < count; i++)
		op->extents[i] = (struct key_extent){
			.addr = field_get_be64(entry_at(umr, i), klm_addr),
			.key = field_get_be(entry_at(umr, i), klm_key),
			.length = field_get_be(entry_at(umr, i), klm_count),
		};
	return op;
}

static void decode_bind(struct qp *qp, struct umr *umr)
{
	struct wqe *wqe = umr->wqe;
	struct key_op *op;

	if (!umr->entry_bytes) {
		WQE_MALFORMED(wqe, umr->wr, umr->ctrl, &umr_octowords,
			      "a window is bound with no KLM entry");
		return;
	}
	op = decode_klms(umr, KEY_BIND, 1);
	op->type2 = umr->mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN;
	if (op->extents[0].length != op->length)
		wqe_flag(wqe, umr->entries, &klm_count,
			 "the window is %llu bytes long, but its KLM entry covers %u",
			 (unsigned long long)op->length, op->extents[0].length);
	if (op->iova && op->iova != op->extents[0].addr)
		wqe_flag(wqe, umr->entries, &klm_addr,
			 "the window starts at %#llx, but its KLM entry at %#llx",
			 (unsigned long long)op->iova, (unsigned long long)op->extents[0].addr);
	for (uint32_t i = 1; i < umr->entry_bytes / MLX5_DS; i++)
		if (!is_padding(entry_at(umr, i)))
			wqe_flag(wqe, entry_at(umr, i), &klm_count,
				 "the padding after a window's KLM entry is not zero");
	if (op->type2 && field_get_be(umr->mkc, mkc_qpn) != qp->qpn)
		wqe_flag(wqe, umr->mkc, &mkc_qpn,
			 "a type 2 window is bound to QP %#x, not to this one",
			 field_get_be(umr->mkc, mkc_qpn));
}

static void decode_indirect(struct umr *umr)
{
	uint32_t count = umr->entry_bytes / MLX5_DS;
	struct key_op *op;

	if (count && field_get_be(umr->entries, repeat_op) == UMR_REPEAT_BLOCK) {
		decode_repeat_block(umr);
	} else {
		while (count && is_padding(entry_at(umr, count - 1)))
			count--;
		check_length(umr, decode_klms(umr, KEY_INDIRECT, count));
	}
	op = umr->wr->key_op;
	if (op) {
		op->keep_access = !(umr->mask & UMR_MASK_ACCESS);
		op->keep_layout = !(umr->mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN);
	}
}

static void find_inline_entries(struct umr *umr)
{
	struct wqe *wqe = umr->wqe;
	uint32_t octowords = field_get_be(umr->ctrl, umr_octowords);

	umr->entries = wqe->bytes + wqe->taken;
	umr->entry_bytes = octowords * MLX5_DS;
	if (umr->entry_bytes > wqe->size - wqe->taken)
		WQE_MALFORMED(wqe, umr->wr, umr->ctrl, &umr_octowords,
			      "klm_octowords is %u, but ds %u leaves room for %u", octowords,
			      wqe->size / MLX5_DS, (wqe->size - wqe->taken) / MLX5_DS);
}

/* The kernel points at a long list by its bus address. The caller frees what this returns. */
static uint8_t *fetch_entries(struct qp *qp, struct umr *umr)
{
	struct host *host = qp->nic->host;
	const uint8_t *pointer;
	uint8_t *entries;
	struct refusal why;
	struct sge list;

	if (!qp->privileged) {
		send_wr_fail(umr->wr, IBV_WC_LOC_QP_OP_ERR, "umr-not-modelled",
			     "a UMR whose entries are not inline is not modelled");
		return NULL;
	}
	pointer = wqe_need(umr->wqe, umr->wr, SEG_DATA, MLX5_DS);
	if (!pointer)
		return NULL;
	list = mlx5_decode_sge(pointer);
	entries = xzalloc(list.length);
	if (ring_sync(qp->nic, host->ops->dma_read(host, list.addr, entries, list.length), &why))
		send_wr_fail(umr->wr, IBV_WC_LOC_PROT_ERR, "umr-entries-unreadable",
			     "the UMR's entries cannot be read");
	umr->entries = entries;
	umr->entry_bytes = list.length;
	return entries;
}

void mlx5_decode_umr(struct qp *qp, struct wqe *wqe, struct send_wr *wr)
{
	struct umr umr = { .wqe = wqe, .wr = wr };
	uint8_t *fetched = NULL;

	umr.ctrl = wqe_need(wqe, wr, SEG_UMR, UMR_MKC_AT - UMR_CTRL_AT);
	umr.mkc = umr.ctrl ? wqe_need(wqe, wr, SEG_MKC, UMR_ENTRIES_AT - UMR_MKC_AT) : NULL;
	if (!umr.mkc)
		return;
	umr.flags = field_get_be(umr.ctrl, umr_flags);
	umr.mask = field_get_be64(umr.ctrl, umr_mask);
	if (umr.mask & MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE && field_get_be(umr.mkc, mkc_free)) {
		decode_free(&umr);
		return;
	}

	if (field_get_be(umr.ctrl, umr_offset))
		send_wr_fail(
			wr, IBV_WC_LOC_QP_OP_ERR, "umr-not-modelled",
			"a UMR with a translation offset or a signature block is not modelled");
	else if (umr.mask & UMR_MASK_PAGE_SIZE && !qp->privileged)
		send_wr_fail(wr, IBV_WC_MW_BIND_ERR, "umr-physical-pages",
			     "only the kernel's QP may give a key a list of physical pages");
	else if (umr.flags & MLX5_WQE_UMR_CTRL_FLAG_INLINE)
		find_inline_entries(&umr);
	else
		fetched = fetch_entries(qp, &umr);

	if (!wr->status) {
		if (umr.mask & UMR_MASK_PAGE_SIZE)
			decode_pages(&umr);
		else if (is_window(&umr))
			decode_bind(qp, &umr);
		else
			decode_indirect(&umr);
	}
	free(fetched);
}
