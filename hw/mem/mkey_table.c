/* The table of keys, and the work requests that change its entries. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/mem/mkey.h"

/* Keys with a lower index are markers in descriptors, or the kernel's. */
#define FIRST_INDEX 0x10
#define INDEX_LIMIT (1U << 24)

struct mkeys *mkeys_new(void)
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

int mkey_add(struct nic *nic, struct mkey *mkey, uint8_t tag, struct refusal *why)
{
	uint32_t index;
	int err = object_add(&nic->mkeys->table, mkey, &index, why);

	if (err)
		return err;
	nic->mkeys->windows += mkey_is_window(mkey);
	mkey->key = index << KEY_TAG_BITS | tag;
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
	nic->mkeys->windows -= mkey_is_window(mkey);
	id_table_remove(&nic->mkeys->table, mkey->key >> KEY_TAG_BITS);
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

/* What a work request needs of the key that it loads. */
struct key_form {
	const char *title;
	enum mkey_mode mode;
	unsigned int flags;
};

static const struct key_form fast_mr = { "fast MR", MKEY_MTT,
					 MKEY_CHANGEABLE | MKEY_INVALIDATABLE },
			     indirect_key = { "indirect key", MKEY_KLM,
					      MKEY_CHANGEABLE | MKEY_INVALIDATABLE },
			     window_1 = { "type 1 window", MKEY_KLM,
					  MKEY_CHANGEABLE | MKEY_WINDOW },
			     window_2 = { "type 2 window", MKEY_KLM,
					  MKEY_CHANGEABLE | MKEY_WINDOW | MKEY_INVALIDATABLE };

static int check_form(const struct mkey *mkey, const struct key_form *form, struct refusal *why)
{
	if (mkey->mode == form->mode && mkey->flags == form->flags)
		return 0;
	return refuse(why, "wrong-kind-of-key", EINVAL,
		      "key %#x is of the kind \"%s\", and this request is for the kind \"%s\"",
		      mkey->key, mkey->title, form->title);
}

static int check_free(const struct mkey *mkey, struct refusal *why)
{
	if (!mkey->valid)
		return 0;
	return refuse(why, "key-still-valid", EINVAL, "%s %#x is still valid; invalidate it first",
		      mkey->title, mkey->key);
}

static int check_room(const struct mkey *mkey, const struct key_op *op, struct refusal *why)
{
	if (op->count <= mkey->room)
		return 0;
	return refuse(why, "key-room", EINVAL, "%s %#x has room for %u entries, not %u",
		      mkey->title, mkey->key, mkey->room, op->count);
}

static int check_pd(const struct qp *qp, const struct mkey *mkey, struct refusal *why)
{
	if (qp->manages_keys || mkey->pd == qp->pd)
		return 0;
	return refuse(why, "key-other-pd", EINVAL, "%s %#x is in PD %u, and the QP is in PD %u",
		      mkey->title, mkey->key, mkey->pd, qp->pd);
}

static int apply_invalidate(struct mkey *mkey, uint32_t key, struct refusal *why)
{
	if (!(mkey->flags & MKEY_INVALIDATABLE))
		return refuse(
			why, "key-not-invalidatable", EINVAL,
			"%s %#x cannot be invalidated; only a fast MR, an indirect key or a type 2 window can",
			mkey->title, key);
	if (key != mkey->key)
		return refuse(why, "key-wrong-tag", EINVAL,
			      "key %#x has the wrong tag: that %s's key is %#x", key, mkey->title,
			      mkey->key);
	invalidate(mkey);
	return 0;
}

static int apply_register(struct qp *qp, struct mkey *mkey, const struct key_op *op,
			  struct refusal *why)
{
	uint64_t page_size = op->page_shift < 32 ? UINT64_C(1) << op->page_shift : 0;
	uint64_t first = op->iova & (page_size - 1), span = op->count * page_size;

	if (!qp->privileged)
		return refuse(why, "umr-physical-pages", EINVAL,
			      "only the kernel may register a list of physical pages");
	if (check_form(mkey, &fast_mr, why) || check_free(mkey, why) || check_room(mkey, op, why))
		return -EINVAL;
	if (first >= span || op->length > span - first)
		return refuse(why, "page-list-too-short", EINVAL,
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
	return 0;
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

static int check_bind_target(struct qp *qp, const struct key_op *op, struct refusal *why)
{
	const struct mkey *mr = mkey_find(qp->nic, op->extents[0].key, why);
	struct key_access range = { .addr = op->extents[0].addr, .length = op->length };

	if (!mr || check_pd(qp, mr, why))
		return -EINVAL;
	if (mkey_is_window(mr) || !(mr->access & IBV_ACCESS_MW_BIND))
		return refuse(why, "bind-without-right", EINVAL,
			      "a window needs a region with MW_BIND, and %s %#x has %s", mr->title,
			      mr->key, format_rights(mr->access).text);
	if (op->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(why, "access-needs-local-write", EINVAL,
			      "a writable window needs LOCAL_WRITE, and region %#x has %s", mr->key,
			      format_rights(mr->access).text);
	return mkey_check_range(mr, &range, why);
}

static int apply_bind(struct qp *qp, struct mkey *mkey, const struct key_op *op,
		      struct refusal *why)
{
	if (check_form(mkey, op->type2 ? &window_2 : &window_1, why))
		return -EINVAL;
	if ((op->type2 || op->must_be_free) && check_free(mkey, why))
		return -EINVAL;
	if (!op->type2 && op->access & IBV_ACCESS_ZERO_BASED)
		return refuse(why, "bind-arguments", EINVAL,
			      "only a type 2 window can be zero-based");
	if (op->length) {
		if (!op->count)
			return refuse(why, "bind-arguments", EINVAL, "the bind names no region");
		if (check_bind_target(qp, op, why))
			return -EINVAL;
		set_extents(mkey, op->extents, 1);
	}
	validate(mkey, op);
	if (op->type2) {
		mkey->qp = qp;
		qp->windows++;
	} else if (!op->length) {
		invalidate(mkey);
	}
	return 0;
}

static int apply_indirect(struct qp *qp, struct mkey *mkey, const struct key_op *op,
			  struct refusal *why)
{
	uint64_t period = 0, span;

	if (check_form(mkey, &indirect_key, why) || (op->must_be_free && check_free(mkey, why)))
		return -EINVAL;
	if (!op->keep_layout) {
		if (check_room(mkey, op, why))
			return -EINVAL;
		for (uint32_t i = 0; i < op->count; i++)
			period += op->extents[i].length;
		if (!__builtin_mul_overflow(period, MAX(op->repeat, 1), &span) && op->length > span)
			return refuse(why, "page-list-too-short", EINVAL,
				      "the key's length is %" PRIu64
				      ", and its entries hold %" PRIu64,
				      op->length, span);
		set_extents(mkey, op->extents, op->count);
		mkey->privileged = qp->privileged;
	}
	validate(mkey, op);
	return 0;
}

int mkey_apply(struct qp *qp, const struct key_op *op, struct refusal *why)
{
	struct mkey *mkey = mkey_entry(qp->nic, op->key, why);

	if (!mkey || check_pd(qp, mkey, why))
		return -EINVAL;
	switch (op->kind) {
	case KEY_INVALIDATE:
		return apply_invalidate(mkey, op->key, why);
	case KEY_REGISTER:
		return apply_register(qp, mkey, op, why);
	case KEY_BIND:
		return apply_bind(qp, mkey, op, why);
	case KEY_INDIRECT:
		return apply_indirect(qp, mkey, op, why);
	}
	abort();
}

int mkey_invalidate_remote(struct qp *qp, uint32_t key, struct refusal *why)
{
	struct mkey *mkey = mkey_entry(qp->nic, key, why);

	if (!mkey)
		return -EINVAL;
	/* Not the QP's own: an XRC request takes the PD of the SRQ that it names. */
	if (mkey->pd != qp->resp.pd)
		return refuse(why, "key-other-pd", EINVAL,
			      "%s %#x is in PD %u, and the queue is in PD %u", mkey->title, key,
			      mkey->pd, qp->resp.pd);
	if (mkey->qp && mkey->qp != qp)
		return refuse(why, "window-other-qp", EINVAL,
			      "type 2 window %#x is bound to QP %#x", key, mkey->qp->qpn);
	return apply_invalidate(mkey, key, why);
}
