/* The table of keys, and the work requests that change its entries. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "hw/core/qp.h"
#include "hw/mem/mkey.h"

/* Keys with a lower index are markers in descriptors, or the kernel's. */
#define FIRST_INDEX 0x10
#define INDEX_LIMIT (1U << 24)

#define deny(nic, ...) (refuse(&(nic)->why, "key-op", EINVAL, __VA_ARGS__), false)

struct mkeys *mkeys_new(struct nic *nic)
{
	struct mkeys *mkeys = xzalloc(sizeof(*mkeys));

	id_table_init(&mkeys->table, FIRST_INDEX, INDEX_LIMIT - FIRST_INDEX);
	return mkeys;
}

void mkeys_free(struct mkeys *mkeys)
{
	id_table_fini(&mkeys->table);
	free(mkeys);
}

int mkey_add(struct nic *nic, struct mkey *mkey)
{
	struct mkeys *mkeys = nic->mkeys;
	bool window = mkey_is_window(mkey);
	uint32_t used = window ? mkeys->windows : mkeys->table.count - mkeys->windows;
	uint32_t index;
	uint8_t tag;

	if (getrandom(&tag, sizeof(tag), 0) < 0)
		return refuse(&nic->why, "key-tag", ENOMEM, "no random tag for the key: %m");
	if (used >= (window ? nic->model->max_mw : nic->model->max_mr) ||
	    id_table_add(&mkeys->table, mkey, &index))
		return refuse(&nic->why, "key-limit", ENOMEM,
			      "%u %s exist, and %s allows no more (%s)", used,
			      window ? "windows" : "regions", nic->model->title,
			      window ? "max_mw" : "max_mr");
	mkeys->windows += window;
	mkey->key = index << 8 | tag;
	return 0;
}

static void invalidate(struct mkey *mkey)
{
	mkey->valid = false;
	if (mkey->qp)
		mkey->qp->windows--;
	mkey->qp = NULL;
}

void mkey_remove(struct nic *nic, struct mkey *mkey)
{
	invalidate(mkey);
	free(mkey->extents);
	if (mkey->kind == MKEY_FAST)
		free(mkey->mtt.pages);
	nic->mkeys->windows -= mkey_is_window(mkey);
	id_table_remove(&nic->mkeys->table, mkey->key >> 8);
}

void mkey_forget_qp(struct qp *qp)
{
	struct mkey *mkey;

	if (!qp->windows)
		return;
	ID_TABLE_FOREACH(mkey, &qp->nic->mkeys->table)
		if (mkey->qp == qp)
			invalidate(mkey);
}

struct key_op *key_op_new(int kind, uint32_t count)
{
	size_t entry = kind == KEY_REGISTER ? sizeof(uint64_t) : sizeof(struct key_extent);
	struct key_op *op = xzalloc(sizeof(*op) + count * entry);

	op->kind = kind;
	op->count = count;
	if (kind == KEY_REGISTER)
		op->pages = (uint64_t *)(op + 1);
	else
		op->extents = (struct key_extent *)(op + 1);
	return op;
}

static void validate(struct mkey *mkey, const struct key_op *op)
{
	mkey->valid = true;
	mkey->key = (mkey->key & ~KEY_TAG_MASK) | (op->new_key & KEY_TAG_MASK);
	if (!op->keep_access)
		mkey->access = op->access;
	if (!op->keep_layout) {
		mkey->iova = op->access & IBV_ACCESS_ZERO_BASED ? 0 : op->iova;
		mkey->length = op->length;
	}
}

static bool check_kind(struct nic *nic, const struct mkey *mkey, enum mkey_kind kind)
{
	return mkey->kind == kind ||
	       deny(nic, "key %#x is of the kind \"%s\", and this request is for the kind \"%s\"",
		    mkey->key, mkey_kind_name(mkey->kind), mkey_kind_name(kind));
}

static bool check_free(struct nic *nic, const struct mkey *mkey)
{
	return !mkey->valid || deny(nic, "%s %#x is still valid; invalidate it first",
				    mkey_kind_name(mkey->kind), mkey->key);
}

static bool check_room(struct nic *nic, const struct mkey *mkey, const struct key_op *op)
{
	return op->count <= mkey->room ||
	       deny(nic, "%s %#x has room for %u entries, not %u", mkey_kind_name(mkey->kind),
		    mkey->key, mkey->room, op->count);
}

static bool check_pd(const struct qp *qp, const struct mkey *mkey)
{
	return qp->privileged || mkey->pd == qp->pd ||
	       deny(qp->nic, "%s %#x is in PD %u, and the QP is in PD %u",
		    mkey_kind_name(mkey->kind), mkey->key, mkey->pd, qp->pd);
}

static bool apply_invalidate(struct qp *qp, struct mkey *mkey, uint32_t key)
{
	if (mkey->kind != MKEY_FAST && mkey->kind != MKEY_INDIRECT && mkey->kind != MKEY_WINDOW_2)
		return deny(
			qp->nic,
			"%s %#x cannot be invalidated; only a fast MR, an indirect key or a type 2 window can",
			mkey_kind_name(mkey->kind), key);
	if (key != mkey->key)
		return deny(qp->nic, "key %#x has the wrong tag: that %s's key is %#x", key,
			    mkey_kind_name(mkey->kind), mkey->key);
	invalidate(mkey);
	return true;
}

static bool apply_register(struct qp *qp, struct mkey *mkey, const struct key_op *op)
{
	struct nic *nic = qp->nic;
	uint64_t page_size = op->page_shift < 32 ? UINT64_C(1) << op->page_shift : 0;
	uint64_t first = op->iova & (page_size - 1), span = op->count * page_size;

	if (!qp->privileged)
		return deny(nic, "only the kernel may register a list of physical pages");
	if (!check_kind(nic, mkey, MKEY_FAST) || !check_free(nic, mkey) ||
	    !check_room(nic, mkey, op))
		return false;
	if (first >= span || op->length > span - first)
		return deny(nic,
			    "%u pages of 2^%u bytes do not hold %" PRIu64 " bytes at %#" PRIx64,
			    op->count, op->page_shift, op->length, op->iova);
	mkey->mtt = (struct mtt){
		.pages = xreallocarray(mkey->mtt.pages, op->count, sizeof(*op->pages)),
		.count = op->count,
		.first = first,
		.length = op->length,
		.shift = op->page_shift,
	};
	for (uint32_t i = 0; i < op->count; i++)
		mkey->mtt.pages[i] = align_down(op->pages[i], page_size);
	validate(mkey, op);
	return true;
}

static void set_extents(struct mkey *mkey, const struct key_extent *extents, uint32_t count)
{
	mkey->extents = xreallocarray(mkey->extents, MAX(count, 1), sizeof(*mkey->extents));
	mkey->extent_count = count;
	mkey->period = 0;
	for (uint32_t i = 0; i < count; i++) {
		mkey->extents[i] = (struct placed_extent){ extents[i], mkey->period };
		mkey->period += extents[i].length;
	}
}

static bool check_bind_target(struct qp *qp, const struct key_op *op)
{
	struct nic *nic = qp->nic;
	const struct mkey *mr = mkey_find(nic, op->extents[0].key);
	struct key_access range = { .addr = op->extents[0].addr, .length = op->length };

	if (!mr || !check_pd(qp, mr))
		return false;
	if (mkey_is_window(mr) || !(mr->access & IBV_ACCESS_MW_BIND))
		return deny(nic, "a window needs a region with MW_BIND, and %s %#x has %s",
			    mkey_kind_name(mr->kind), mr->key, format_rights(mr->access).text);
	if (op->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return deny(nic, "a writable window needs LOCAL_WRITE, and region %#x has %s",
			    mr->key, format_rights(mr->access).text);
	return mkey_check_range(nic, mr, &range);
}

static bool apply_bind(struct qp *qp, struct mkey *mkey, const struct key_op *op)
{
	struct nic *nic = qp->nic;

	if (!check_kind(nic, mkey, op->type2 ? MKEY_WINDOW_2 : MKEY_WINDOW_1))
		return false;
	if ((op->type2 || op->must_be_free) && !check_free(nic, mkey))
		return false;
	if (!op->type2 && op->access & IBV_ACCESS_ZERO_BASED)
		return deny(nic, "only a type 2 window can be zero-based");
	if (op->length) {
		if (!op->count)
			return deny(nic, "the bind names no region");
		if (!check_bind_target(qp, op))
			return false;
		set_extents(mkey, op->extents, 1);
	}
	validate(mkey, op);
	if (op->type2) {
		mkey->qp = qp;
		qp->windows++;
	} else if (!op->length) {
		invalidate(mkey);
	}
	return true;
}

static bool apply_indirect(struct qp *qp, struct mkey *mkey, const struct key_op *op)
{
	struct nic *nic = qp->nic;
	uint64_t period = 0, span;

	if (!check_kind(nic, mkey, MKEY_INDIRECT) || (op->must_be_free && !check_free(nic, mkey)))
		return false;
	if (!op->keep_layout) {
		if (!check_room(nic, mkey, op))
			return false;
		for (uint32_t i = 0; i < op->count; i++)
			period += op->extents[i].length;
		if (!__builtin_mul_overflow(period, MAX(op->repeat, 1), &span) && op->length > span)
			return deny(nic,
				    "the key's length is %" PRIu64
				    ", and its entries hold %" PRIu64,
				    op->length, span);
		set_extents(mkey, op->extents, op->count);
		mkey->privileged = qp->privileged;
	}
	validate(mkey, op);
	return true;
}

bool mkey_apply(struct qp *qp, const struct key_op *op)
{
	struct mkey *mkey = mkey_entry(qp->nic, op->key);

	if (!mkey || !check_pd(qp, mkey))
		return false;
	switch (op->kind) {
	case KEY_INVALIDATE:
		return apply_invalidate(qp, mkey, op->key);
	case KEY_REGISTER:
		return apply_register(qp, mkey, op);
	case KEY_BIND:
		return apply_bind(qp, mkey, op);
	case KEY_INDIRECT:
		return apply_indirect(qp, mkey, op);
	}
	abort();
}

bool mkey_invalidate_remote(struct qp *qp, uint32_t key)
{
	struct mkey *mkey = mkey_entry(qp->nic, key);

	if (!mkey)
		return false;
	/* Not the QP's own: an XRC request takes the PD of the SRQ that it names. */
	if (mkey->pd != qp->resp.pd)
		return deny(qp->nic, "%s %#x is in PD %u, and the queue is in PD %u",
			    mkey_kind_name(mkey->kind), key, mkey->pd, qp->resp.pd);
	if (mkey->qp && mkey->qp != qp)
		return deny(qp->nic, "type 2 window %#x is bound to QP %#x", key, mkey->qp->qpn);
	return apply_invalidate(qp, mkey, key);
}
