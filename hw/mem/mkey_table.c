/* The table of keys, their binding to QPs, and their invalidation by a peer. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/mem/mkey.h"

/* Keys with a lower index are markers in descriptors, or RESERVED_LKEY. */
#define FIRST_INDEX 0x10
#define INDEX_LIMIT (1U << 24)

_Static_assert(RESERVED_LKEY >> KEY_TAG_BITS < FIRST_INDEX, "no command issues the reserved lkey");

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

void mkey_remove(struct nic *nic, struct mkey *mkey)
{
	mkey_invalidate(nic, mkey);
	nic->mkeys->windows -= mkey_is_window(mkey);
	id_table_remove(&nic->mkeys->table, mkey->key >> KEY_TAG_BITS);
}

void mkey_bind_qp(struct nic *nic, struct mkey *mkey, uint32_t qpn)
{
	struct qp *qp = id_table_get(&nic->qps, qpn);

	if (mkey->on_qp_list)
		LIST_REMOVE(mkey, qp_link);
	mkey->qpn = qpn;
	mkey->on_qp_list = qp != NULL;
	if (qp)
		LIST_INSERT_HEAD(&qp->bound_keys, mkey, qp_link);
}

void mkey_invalidate(struct nic *nic, struct mkey *mkey)
{
	mkey->valid = false;
	mkey_bind_qp(nic, mkey, NO_OBJECT);
}

void mkey_forget_qp(struct qp *qp)
{
	while (!LIST_EMPTY(&qp->bound_keys))
		mkey_invalidate(qp->nic, LIST_FIRST(&qp->bound_keys));
}

int mkey_check_span(uint64_t length, uint64_t span, struct refusal *why)
{
	if (length <= span)
		return 0;
	return refuse(why, "page-list-too-short", EINVAL,
		      "the key's length is %" PRIu64 ", and its entries hold %" PRIu64, length,
		      span);
}

int mkey_refuse_invalidation(const struct mkey *mkey, struct refusal *why)
{
	return refuse(
		why, "key-not-invalidatable", EINVAL,
		"%s %#x cannot be invalidated; only a fast MR, an indirect key or a type 2 window can",
		mkey->title, mkey->key);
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
	if (mkey_check_qp(mkey, qp, why))
		return -EINVAL;
	if (!(mkey->flags & MKEY_INVALIDATABLE))
		return mkey_refuse_invalidation(mkey, why);
	if (mkey_check_tag(mkey, key, why))
		return -EINVAL;
	mkey_invalidate(qp->nic, mkey);
	return 0;
}
