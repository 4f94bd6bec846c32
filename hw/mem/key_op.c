#include "hw/mem/key_op.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/mem/mkey.h"
#include "hw/mem/page_checks.h"
#include "util/shortage.h"

/* Loading this many entries takes about as long as a burst of packets. */
#define ENTRIES_PER_TURN 4096
/* Linux rounds the room of a fast MR, and the length of a list of extents, up to this many. */
#define FAST_REG_ROOM_UNIT 4
/* It pads a list to 64 bytes, which hold no more entries than this. */
#define FAST_REG_PADDING_UNIT 8

/* A request under way. Every check looks at `next`, the key as it would be but for its list. */
struct change {
	struct qp *qp;
	const struct key_op *op;
	struct mkey *mkey;
	struct mkey next;
	bool has_list;
	struct key_list list;
};

struct key_op *key_op_new(struct send_wr *wr, uint32_t key)
{
	struct refusal why;

	wr->key_op = calloc(1, sizeof(*wr->key_op));
	if (!wr->key_op) {
		refuse_memory(&why, "a key operation");
		send_wr_refuse(wr, IBV_WC_LOC_QP_OP_ERR, &why);
		return NULL;
	}
	wr->key_op->key = key;
	return wr->key_op;
}

void key_op_free(struct key_op *op)
{
	if (op)
		free(op->list);
	free(op);
}

static struct mkey with_fields(struct mkey mkey, const struct key_op *op)
{
	/* A provider's local invalidate sets the tag to 0, and a driver rolls on from the last one.
	 */
	bool keeps_tag = key_op_invalidates(op) && mkey.flags & MKEY_INVALIDATABLE;

	if (op->fields & KEY_SET_VALID)
		mkey.valid = op->valid;
	if (op->fields & KEY_SET_TAG && !keeps_tag)
		mkey.key = (mkey.key & ~KEY_TAG_MASK) | op->tag;
	if (op->fields & KEY_SET_QPN)
		mkey.qpn = op->qpn;
	if (op->fields & KEY_SET_PD)
		mkey.pd = op->pd;
	if (op->fields & KEY_SET_IOVA)
		mkey.iova = op->iova;
	if (op->fields & KEY_SET_LENGTH)
		mkey.length = op->length;
	if (op->fields & KEY_SET_PAGE_SHIFT && mkey.mode == MKEY_MTT)
		mkey.mtt.shift = op->page_shift;
	if (op->fields & KEY_SET_INVALIDATABLE && !mkey_is_window(&mkey)) {
		mkey.flags &= ~MKEY_INVALIDATABLE;
		mkey.flags |= op->invalidatable ? MKEY_INVALIDATABLE : 0;
	}
	mkey.access = (mkey.access & ~op->access_mask) | (op->access & op->access_mask);
	return mkey;
}

static int check_pd(const struct qp *qp, const struct mkey *mkey, struct refusal *why)
{
	if (qp->manages_keys || mkey->pd == qp->pd)
		return 0;
	return refuse(why, "key-other-pd", EINVAL, "%s %#x is in PD %u, and the QP is in PD %u",
		      mkey->title, mkey->key, mkey->pd, qp->pd);
}

static int check_new_pd(const struct change *change, struct refusal *why)
{
	const struct qp *qp = change->qp;
	uint32_t pd = change->next.pd;

	if (pd == change->mkey->pd)
		return 0;
	if (!qp->manages_keys)
		return refuse(why, "key-other-pd", EINVAL,
			      "only the driver's own QP may move %s %#x to PD %u",
			      change->mkey->title, change->mkey->key, pd);
	return object_find(&qp->nic->pds, "PD", pd, why) ? 0 : -EINVAL;
}

static bool is_type_2(const struct mkey *mkey)
{
	return mkey_is_window(mkey) && mkey->flags & MKEY_INVALIDATABLE;
}

static int refuse_kind(const struct mkey *mkey, const char *wanted, struct refusal *why)
{
	return refuse(why, "wrong-kind-of-key", EINVAL,
		      "key %#x is of the kind \"%s\", and this request is for %s", mkey->key,
		      mkey->title, wanted);
}

static int check_invalidation(const struct change *change, struct refusal *why)
{
	const struct mkey *mkey = change->mkey;
	bool type_1 = mkey_is_window(mkey) && !is_type_2(mkey);

	/* A type 1 window is unbound by a bind of no bytes, which has no word on a QP. */
	if (!(mkey->flags & MKEY_CHANGEABLE) || (type_1 && change->op->fields & KEY_SET_QPN))
		return mkey_refuse_invalidation(mkey, why);
	if (is_type_2(mkey) && change->op->conditions & KEY_IF_WINDOW)
		return refuse_kind(mkey, "a type 1 window", why);
	/* A driver revokes a key by the tag that it was created with. */
	if (type_1 || change->qp->manages_keys)
		return 0;
	return mkey_check_tag(mkey, change->op->key, why);
}

static int check_kind(const struct change *change, struct refusal *why)
{
	const struct mkey *mkey = change->mkey;

	if (change->op->conditions & KEY_IF_WINDOW && !mkey_is_window(mkey))
		return refuse_kind(mkey, "a window", why);
	if (key_op_invalidates(change->op))
		return check_invalidation(change, why);
	if (!(mkey->flags & MKEY_CHANGEABLE))
		return refuse_kind(mkey, "a window, an indirect key or a fast MR", why);
	return 0;
}

static int check_conditions(const struct change *change, struct refusal *why)
{
	const struct mkey *mkey = change->mkey;
	unsigned int conditions = change->op->conditions;
	bool binds_type_2 = is_type_2(mkey) && change->next.valid;
	/* This is all that a guest's driver says of such a window. */
	bool looks_like_type_2 = mkey->mode == MKEY_KLM && mkey->flags & MKEY_INVALIDATABLE;

	if (mkey->valid && (conditions & KEY_IF_FREE || binds_type_2))
		return refuse(why, "key-still-valid", EINVAL,
			      "%s %#x is still valid; invalidate it first", mkey->title, mkey->key);
	/* libmlx5 posts a bind of no bytes as an invalidation. */
	if (looks_like_type_2 && !mkey->valid && conditions & KEY_IF_OWN_QP)
		return refuse(
			why, "window-not-bound", EINVAL,
			"%s %#x is not bound, so it can be neither invalidated nor bound with a length of 0",
			mkey->title, mkey->key);
	if (!mkey->valid && conditions & KEY_IF_VALID)
		return refuse(why, "key-not-valid", EINVAL,
			      "%s %#x is not valid, and the request is only for one that is",
			      mkey->title, mkey->key);
	return conditions & KEY_IF_OWN_QP ? mkey_check_qp(mkey, change->qp, why) : 0;
}

/*
 * A list of bus addresses outlives the key's validity, and the memory behind it does not. So a QP
 * that could not have given the list may only end the key, or give it extents of its own.
 */
static int check_privilege(const struct change *change, struct refusal *why)
{
	const struct key_op *op = change->op;
	const struct mkey *mkey = change->mkey;
	bool names_bus = mkey->mode != MKEY_KLM || mkey->privileged;
	bool only_ends = key_op_invalidates(op) && !change->has_list &&
			 !(op->fields & ~(KEY_SET_VALID | KEY_SET_TAG | KEY_SET_QPN));
	bool replaces_extents = mkey->mode == MKEY_KLM && change->has_list && !change->list.first &&
				change->list.last;

	if (change->qp->privileged || !names_bus || only_ends || replaces_extents)
		return 0;
	return refuse(why, "umr-physical-pages", EINVAL,
		      "%s %#x leads to physical pages, so only the kernel's QPs may change it",
		      mkey->title, mkey->key);
}

static struct key_list *fetch_list(const struct change *change, struct refusal *why)
{
	const struct key_op *op = change->op;
	struct nic *nic = change->qp->nic;
	struct key_access access = { .qp = change->qp,
				     .pd = change->qp->pd,
				     .key = op->source.lkey,
				     .addr = op->source.addr,
				     .length = op->source.length };
	struct key_list *list = NULL;
	uint8_t *bytes;
	int err;

	if (access.length > KEY_LIST_SOURCE_MAX) {
		refuse_as(why, NOTE_EMULATOR, "key-list-too-long", EINVAL,
			  "the request brings a list of %" PRIu64
			  " bytes, and rnicemu takes %u; use larger pages",
			  access.length, KEY_LIST_SOURCE_MAX);
		return NULL;
	}
	bytes = malloc(MAX(access.length, 1));
	if (!bytes) {
		refuse_memory(why, "a key's list");
		return NULL;
	}
	err = mkey_read(nic, &access, bytes, why);
	/* Even after a failure, since some reads may have been queued. */
	if (nic->host->ops->sync_reads(nic->host) && !err)
		err = refuse(why, "dma-fault", EFAULT, "its memory is gone");
	if (err)
		refusal_prefix(why, "the list for key %#x cannot be read: ", op->key);
	else
		list = op->parse(op, change->mkey->mode, bytes, why);
	free(bytes);
	return list;
}

static bool is_empty_entry(const struct key_list *list, uint32_t index)
{
	if (list->mode == MKEY_KLM)
		return !list->extents[index].length && !list->extents[index].key;
	return list->pages[index] == PAGE_ABSENT;
}

/* Drivers pad a list with empty entries, for which the key needs no room. */
static int fit_list(struct change *change, struct refusal *why)
{
	const struct mkey *mkey = change->mkey;
	struct key_list *list = &change->list;
	bool overpadded = qp_is_guest_kernels(change->qp) && !change->qp->manages_keys &&
			  list->count > align_up(mkey->room, FAST_REG_PADDING_UNIT);

	if (list->mode != mkey->mode || (mkey->mode != MKEY_MTT && mkey->mode != MKEY_KLM))
		return refuse_kind(mkey, "one that takes its list", why);
	/* Nothing past a window's one extent is ever looked at. */
	if (mkey_is_window(mkey))
		list->count = MIN(list->count, 1);
	while (!overpadded && list->count && list->first + list->count > mkey->room &&
	       is_empty_entry(list, list->count - 1))
		list->count--;
	if (list->first + list->count > mkey->room)
		return refuse(why, "key-room", EINVAL,
			      "%s %#x has room for %u entries, not %" PRIu64, mkey->title,
			      mkey->key, mkey->room, list->first + list->count);
	return 0;
}

static int check_region_allows(const struct change *change, const struct mkey *mr, uint64_t addr,
			       struct refusal *why)
{
	struct key_access range = { .addr = addr, .length = change->next.length };

	if (mkey_is_window(mr) || !(mr->access & IBV_ACCESS_MW_BIND))
		return refuse(why, "bind-without-right", EINVAL,
			      "a window needs a region with MW_BIND, and %s %#x has %s", mr->title,
			      mr->key, format_rights(mr->access).text);
	if (change->next.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(mr->access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(why, "access-needs-local-write", EINVAL,
			      "a writable window needs LOCAL_WRITE, and region %#x has %s", mr->key,
			      format_rights(mr->access).text);
	return mkey_check_range(mr, &range, why);
}

static int check_bind_target(const struct change *change, const struct key_extent *target,
			     struct refusal *why)
{
	struct qp *qp = change->qp;
	const struct mkey *mr = mkey_find(qp->nic, target->key, why);

	if (!mr || check_pd(qp, mr, why))
		return -EINVAL;
	if (!check_region_allows(change, mr, target->addr, why))
		return 0;
	if (mkey_is_window(mr) || !(qp->nic->model->quirks & QUIRK_UNCHECKED_BINDS))
		return -EINVAL;
	qp_explain(qp, NOTE_MISTAKE, why->name, "%s binds window %#x, though others would not: %s",
		   qp->nic->model->title, change->next.key, why->text);
	return 0;
}

static int check_window(const struct change *change, struct refusal *why)
{
	const struct mkey *next = &change->next;
	bool names_qp = next->qpn != NO_OBJECT;

	if (next->valid && names_qp != is_type_2(next))
		return refuse_kind(change->mkey, names_qp ? "a type 2 window" : "a type 1 window",
				   why);
	if (next->valid && !next->length && is_type_2(next))
		return refuse(why, "bind-arguments", EINVAL,
			      "a type 2 window cannot be bound with a length of 0");
	if (!next->length || (!next->valid && !change->has_list))
		return 0;
	if (!change->has_list || !change->list.count || change->list.first)
		return refuse(why, "bind-arguments", EINVAL, "the bind names no region");
	return check_bind_target(change, change->list.extents, why);
}

/* The bytes that `count` pages hold from the key's start on. */
static uint64_t page_span(const struct mkey *mkey, uint64_t count)
{
	uint64_t page_size = mtt_page_size(&mkey->mtt), span;

	if (__builtin_mul_overflow(count, page_size, &span))
		return UINT64_MAX;
	return span ? span - (mkey->iova & (page_size - 1)) : 0;
}

/* Until a list is known to be complete, more pages may follow, even for a valid key. */
static int check_pages(const struct change *change, struct refusal *why)
{
	const struct mkey *next = &change->next;
	uint64_t count = change->list.first + change->list.count;

	if (!change->list.last || !next->valid || next->length <= page_span(next, count))
		return 0;
	return refuse(why, "page-list-too-short", EINVAL,
		      "%" PRIu64 " pages of 2^%u bytes do not hold %" PRIu64 " bytes at %#" PRIx64,
		      count, next->mtt.shift, next->length, next->iova);
}

/* The driver's own QP loads users' regions, whose lists have no such limit. */
static int check_fast_registration(const struct change *change, struct refusal *why)
{
	const struct model *model = change->qp->nic->model;
	const struct mkey *next = &change->next;
	uint64_t count;

	if (!qp_is_guest_kernels(change->qp) || change->qp->manages_keys || !change->has_list)
		return 0;
	count = next->mode == MKEY_MTT ? mkey_pages_needed(next) : change->list.count;
	if (count <= align_up(model->page_list, FAST_REG_ROOM_UNIT))
		return 0;
	return refuse(why, "fast-reg-too-long", EINVAL,
		      "a fast registration of %" PRIu64 " entries; %s allows %u (page_list)", count,
		      model->title, model->page_list);
}

static int check_translation(const struct change *change, struct refusal *why)
{
	const struct mkey *next = &change->next;

	if (mkey_is_window(next))
		return check_window(change, why);
	if (next->mode == MKEY_MTT)
		return check_pages(change, why);
	if (next->mode == MKEY_KLM && next->valid)
		return mkey_check_span(next->length,
				       key_list_span(next, change->has_list ? &change->list : NULL),
				       why);
	return 0;
}

static void commit(struct change *change)
{
	const struct key_op *op = change->op;
	struct nic *nic = change->qp->nic;
	struct mkey *mkey = change->mkey;
	bool moves_pages = change->has_list ||
			   op->fields & (KEY_SET_IOVA | KEY_SET_LENGTH | KEY_SET_PAGE_SHIFT);

	mkey_bind_qp(nic, mkey, NO_OBJECT);
	domain_count_user(&nic->pds, mkey->pd, -1);
	*mkey = with_fields(*mkey, op);
	domain_count_user(&nic->pds, mkey->pd, 1);
	mkey_bind_qp(nic, mkey, key_op_invalidates(op) ? NO_OBJECT : change->next.qpn);
	if (change->has_list) {
		key_list_load(mkey, &change->list);
		mkey->privileged = change->next.privileged;
	}
	if (mkey->mode == MKEY_MTT && moves_pages) {
		mkey->mtt.first = mkey->iova & (mtt_page_size(&mkey->mtt) - 1);
		mkey->mtt.length = MIN(mkey->length, page_span(mkey, mkey->mtt.count));
	}
}

/* Extents that an unprivileged QP gave must not gain RESERVED_LKEY by a later update. */
static bool extents_stay_privileged(const struct change *change)
{
	const struct mkey *mkey = change->mkey;
	bool keeps_old = mkey->extent_count && (change->list.first || !change->list.last);

	return change->qp->privileged && (mkey->privileged || !keeps_old);
}

static int apply_with(struct change *change, const struct key_list *list, struct refusal *why)
{
	struct mkey *mkey = change->mkey;
	uint64_t old_extents = mkey->extent_count, old_pages = mkey->mtt.count;
	bool was_valid = mkey->valid;

	if (list) {
		change->has_list = true;
		change->list = *list;
		change->next.privileged = extents_stay_privileged(change);
	}
	if (check_privilege(change, why) || (list && fit_list(change, why)) ||
	    check_fast_registration(change, why) || check_translation(change, why) ||
	    (list && key_list_reserve(change->qp->nic, mkey, &change->list, why)))
		return -EINVAL;
	commit(change);
	if (!list)
		return 0;
	if (!was_valid)
		check_key_pages(change->qp->nic, mkey, list->first + list->count,
				change->qp->manages_keys ? LIST_END_EXACT : LIST_END_UNKNOWN);
	/* A part moves the extents behind it, and fills the gap before it. */
	return list->count > ENTRIES_PER_TURN || mkey->mtt.count > old_pages + ENTRIES_PER_TURN ||
	       MAX(mkey->extent_count, old_extents) > ENTRIES_PER_TURN;
}

int key_op_apply(struct qp *qp, const struct key_op *op, struct refusal *why)
{
	struct change change = { .qp = qp, .op = op, .mkey = mkey_entry(qp->nic, op->key, why) };
	struct key_list *fetched;
	int result;

	if (!change.mkey || check_pd(qp, change.mkey, why))
		return -EINVAL;
	change.next = with_fields(*change.mkey, op);
	if (check_kind(&change, why) || check_conditions(&change, why) ||
	    check_new_pd(&change, why))
		return -EINVAL;
	if (!op->parse)
		return apply_with(&change, op->list, why);
	fetched = fetch_list(&change, why);
	result = fetched ? apply_with(&change, fetched, why) : -EINVAL;
	free(fetched);
	return result;
}
