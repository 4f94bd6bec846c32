/* An access through a key: its checks, and the walk from there to bus addresses. */
#include "hw/mem/mkey.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "hw/core/qp.h"
#include "hw/core/trace.h"
#include "hw/mem/dm.h"
#include "hw/mem/dma.h"
#include "hw/transport/transport.h"
#include "util/shared_copy.h"

#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

/* Where an access's bytes come from or go to. */
struct key_transfer {
	uint8_t *buf;
	bool write;
	unsigned int flags;
};

/* It is in no table, so no command or work request can change it. */
static const struct mkey reserved_lkey = {
	.title = "reserved lkey",
	.mode = MKEY_PHYSICAL,
	.key = RESERVED_LKEY,
	.pd = NO_OBJECT,
	.access = IBV_ACCESS_LOCAL_WRITE,
	.valid = true,
	.qpn = NO_OBJECT,
	.length = KEY_LENGTH_ALL,
};

struct rights_text format_rights(unsigned int access)
{
	static const char *const names[] = { "LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ",
					     "REMOTE_ATOMIC", "MW_BIND" };
	struct rights_text rights = { "local read only" };
	size_t used = 0;

	for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++)
		if (access & 1U << bit)
			used += snprintf(rights.text + used, sizeof(rights.text) - used, "%s%s",
					 used ? "|" : "", names[bit]);
	return rights;
}

struct mkey *mkey_entry(struct nic *nic, uint32_t key, struct refusal *why)
{
	struct mkey *mkey = id_table_get(&nic->mkeys->table, key >> KEY_TAG_BITS);

	if (!mkey)
		refuse(why, "no-such-key", EINVAL,
		       "key %#x names nothing: it was never issued here, or is deregistered", key);
	return mkey;
}

int mkey_check_tag(const struct mkey *mkey, uint32_t key, struct refusal *why)
{
	if (mkey->key == key)
		return 0;
	return refuse(why, "key-wrong-tag", EINVAL,
		      "key %#x has the wrong tag: that %s's key is %#x", key, mkey->title,
		      mkey->key);
}

struct mkey *mkey_find(struct nic *nic, uint32_t key, struct refusal *why)
{
	struct mkey *mkey = mkey_entry(nic, key, why);

	if (!mkey || mkey_check_tag(mkey, key, why))
		return NULL;
	if (mkey->valid)
		return mkey;
	refuse(why, "key-not-valid", EINVAL,
	       "key %#x is not valid: the %s was invalidated, or never set up", key, mkey->title);
	return NULL;
}

int mkey_check_qp(const struct mkey *mkey, const struct qp *qp, struct refusal *why)
{
	if (mkey->qpn == NO_OBJECT || (qp && qp->qpn == mkey->qpn))
		return 0;
	return refuse(why, "window-other-qp", EINVAL,
		      "%s %#x is bound to QP %#x, and serves no other", mkey->title, mkey->key,
		      mkey->qpn);
}

static bool covers(const struct mkey *mkey, const struct key_access *access)
{
	uint64_t offset = access->addr - mkey->iova;

	return offset <= mkey->length && access->length <= mkey->length - offset;
}

int mkey_check_range(const struct mkey *mkey, const struct key_access *access, struct refusal *why)
{
	if (covers(mkey, access))
		return 0;
	return refuse(why, "key-out-of-range", EINVAL,
		      "the range %#" PRIx64 " + %" PRIu64
		      " is outside key %#x, which covers %#" PRIx64 " + %" PRIu64,
		      access->addr, access->length, mkey->key, mkey->iova, mkey->length);
}

static int check_use(const struct mkey *mkey, const struct key_access *access, struct refusal *why)
{
	const char *name = access->rights & ACCESS_REMOTE ? "rkey" : "lkey";

	if (mkey->pd != access->pd)
		return refuse(why, "key-other-pd", EINVAL,
			      "%s %#x is in PD %u, and the queue is in PD %u", name, mkey->key,
			      mkey->pd, access->pd);
	if (mkey_is_window(mkey) && !(access->rights & ACCESS_REMOTE))
		return refuse(why, "window-as-lkey", EINVAL,
			      "lkey %#x is a window, which serves only as an rkey", mkey->key);
	if (mkey_check_qp(mkey, access->qp, why))
		return -EINVAL;
	if (access->rights & ~mkey->access)
		return refuse(why, "key-lacks-rights", EINVAL, "%s %#x lacks %s; the %s has %s",
			      name, mkey->key, format_rights(access->rights).text, mkey->title,
			      format_rights(mkey->access).text);
	return mkey_check_range(mkey, access, why);
}

/*
 * The checks of admit() in full, with a reason for each. `above` is the key whose extent leads
 * here, or NULL if the QP itself names the key.
 */
static __attribute__((noinline)) const struct mkey *admit_slowly(struct nic *nic,
								 const struct key_access *access,
								 const struct mkey *above,
								 struct refusal *why)
{
	bool privileged = above ? above->privileged : access->qp && access->qp->privileged;
	const struct mkey *mkey;

	if (access->key == RESERVED_LKEY && privileged && !(access->rights & ACCESS_REMOTE))
		return &reserved_lkey;
	mkey = mkey_find(nic, access->key, why);
	if (mkey && !check_use(mkey, access, why))
		return mkey;
	if (above)
		refusal_prefix(why, "behind %s %#x, ", above->title, above->key);
	return NULL;
}

static inline const struct mkey *admit(struct nic *nic, const struct key_access *access,
				       const struct mkey *above, struct refusal *why)
{
	const struct mkey *mkey = id_table_get(&nic->mkeys->table, access->key >> KEY_TAG_BITS);
	bool plain = mkey && mkey->key == access->key && mkey->valid && !mkey_is_window(mkey) &&
		     mkey->qpn == NO_OBJECT;

	if (plain && mkey->pd == access->pd && !(access->rights & ~mkey->access) &&
	    covers(mkey, access))
		return mkey;
	return admit_slowly(nic, access, above, why);
}

const struct placed_extent *mkey_extent_at(const struct mkey *mkey, uint64_t offset)
{
	const struct placed_extent *at = mkey->extents;

	/* The last extent that starts at or before the offset, which skips empty ones. */
	for (uint32_t count = mkey->extent_count; count > 1; count -= count / 2)
		if (at[count / 2].start <= offset)
			at += count / 2;
	return at;
}

void mkey_follow(const struct mkey *mkey, uint64_t offset, struct key_access *next)
{
	const struct placed_extent *at;
	uint64_t repeat;

	if (mkey_is_window(mkey)) {
		next->key = mkey->extents->extent.key;
		next->addr = mkey->extents->extent.addr + offset;
		return;
	}
	repeat = offset / mkey->period;
	offset %= mkey->period;
	at = mkey_extent_at(mkey, offset);
	offset -= at->start;
	next->key = at->extent.key;
	next->addr = at->extent.addr + repeat * at->extent.stride + offset;
	next->length = MIN(next->length, at->extent.length - offset);
	next->ahead = MIN(next->ahead, at->extent.length - offset - next->length);
}

/* A card does not hold a packet during a fault, so a QP that can try again has to. */
int mkey_page_fault(struct nic *nic, const struct mkey *mkey, const struct key_access *access,
		    bool write, uint64_t *bus, struct refusal *why)
{
	uint64_t offset = access->addr - mkey->iova;
	struct page_request request = { offset, access->length,
					MIN(access->ahead, mkey->length - offset - access->length),
					write };
	int result =
		nic->front_end_ops->page_fault(nic->front_end, mkey->cookie, &request, bus, why);
	bool tries_again = access->qp && access->qp->transport->reliable;

	if (!result || (result > 0 && !tries_again))
		return 0;
	if (result > 0)
		refuse(why, "page-fault", EAGAIN,
		       "%#" PRIx64 " was not mapped yet; ibv_advise_mr can prefetch it",
		       access->addr);
	return refusal_prefix(why, "page fault in %s %#x: ", mkey->title, mkey->key);
}

static int dma_fault(const struct key_access *access, struct refusal *why)
{
	return refuse(why, "dma-fault", EFAULT,
		      "DMA fault: key %#x translates some of the %" PRIu64 " bytes at %#" PRIx64
		      " to a bus address with no page; see rnicemu translate",
		      access->key, access->length, access->addr);
}

static void trace_translation(const struct key_access *access, const struct key_transfer *transfer,
			      uint64_t bus)
{
	if (access->qp)
		trace(access->qp, TRACE_TRANSLATE,
		      "%s %" PRIu64 " bytes: key %#x, address %#" PRIx64 " -> PA %#" PRIx64,
		      transfer->write ? "write" : "read", access->length, access->key, access->addr,
		      bus);
}

static int move_contiguous(struct nic *nic, const struct key_access *access,
			   const struct key_transfer *transfer, uint64_t bus, struct refusal *why)
{
	struct host *host = nic->host;
	int err;

	trace_translation(access, transfer, bus);
	if (transfer->write)
		err = host->ops->dma_write(host, bus, transfer->buf, access->length,
					   transfer->flags);
	else
		err = host->ops->dma_read(host, bus, transfer->buf, access->length);
	return err ? dma_fault(access, why) : 0;
}

static inline int move_paged(struct nic *nic, const struct mkey *mkey,
			     const struct key_access *access, const struct key_transfer *transfer,
			     struct refusal *why)
{
	uint64_t offset = access->addr - mkey->iova;
	int err;

	if (unlikely(nic->tracing) && offset < mkey->mtt.length)
		trace_translation(access, transfer, mtt_translate(&mkey->mtt, offset));
	if (transfer->write)
		err = mtt_write(nic->host, &mkey->mtt, offset, transfer->buf, access->length,
				transfer->flags);
	else
		err = mtt_read(nic->host, &mkey->mtt, offset, transfer->buf, access->length);
	return unlikely(err) ? dma_fault(access, why) : 0;
}

static void move_on_card(struct nic *nic, const struct mkey *mkey, const struct key_access *access,
			 const struct key_transfer *transfer)
{
	uint64_t offset = mkey->mtt.first + access->addr - mkey->iova;

	trace_translation(access, transfer, mkey->dm->address + offset);
	if (!transfer->write) {
		copy_from_shared(transfer->buf, mkey->dm->bytes + offset, access->length);
		return;
	}
	/* It must not overtake the writes to the host that came before it. */
	nic->host->ops->sync_writes(nic->host);
	copy_to_shared(mkey->dm->bytes + offset, transfer->buf, access->length);
}

/* The keys below a window or an indirect key are used as local ones. */
static struct key_access below(const struct key_access *access, bool write)
{
	struct key_access next = *access;

	next.rights = write ? IBV_ACCESS_LOCAL_WRITE : 0;
	return next;
}

static int move(struct nic *nic, const struct mkey *mkey, const struct key_access *access,
		const struct key_transfer *transfer, unsigned int depth, struct refusal *why);

static int move_extents(struct nic *nic, const struct mkey *mkey, const struct key_access *access,
			const struct key_transfer *transfer, unsigned int depth,
			struct refusal *why)
{
	uint64_t offset = access->addr - mkey->iova;
	int err = 0;

	if (depth == KEY_DEPTH_MAX)
		return refuse(why, "key-too-deep", ELOOP,
			      "key %#x lies more than %d indirect keys deep", mkey->key,
			      KEY_DEPTH_MAX - 1);
	for (uint64_t done = 0; !err && done < access->length;) {
		struct key_access next = below(access, transfer->write);
		struct key_transfer piece = { transfer->buf + done, transfer->write,
					      transfer->flags };
		const struct mkey *lower;

		next.length -= done;
		mkey_follow(mkey, offset + done, &next);
		done += next.length;
		if (done < access->length)
			piece.flags &= ~DMA_RELEASE;
		lower = admit(nic, &next, mkey, why);
		err = lower ? move(nic, lower, &next, &piece, depth + 1, why) : -why->code;
	}
	return err;
}

static int move(struct nic *nic, const struct mkey *mkey, const struct key_access *access,
		const struct key_transfer *transfer, unsigned int depth, struct refusal *why)
{
	uint64_t bus;
	int err;

	if (mkey->mode == MKEY_MTT)
		return move_paged(nic, mkey, access, transfer, why);
	if (mkey->mode == MKEY_KLM)
		return move_extents(nic, mkey, access, transfer, depth, why);
	if (mkey->mode == MKEY_PHYSICAL)
		return move_contiguous(nic, access, transfer, access->addr, why);
	if (mkey->mode == MKEY_DEVICE) {
		move_on_card(nic, mkey, access, transfer);
		return 0;
	}
	err = mkey_page_fault(nic, mkey, access, transfer->write, &bus, why);
	return err ? err : move_contiguous(nic, access, transfer, bus, why);
}

/* The entries of an indirect key may be millions, so they are checked only as data passes. */
int mkey_check(struct nic *nic, const struct key_access *access, struct refusal *why)
{
	struct key_access next;
	const struct mkey *mkey;

	if (!access->length)
		return 0;
	mkey = admit(nic, access, NULL, why);
	if (!mkey)
		return -why->code;
	if (!mkey_is_window(mkey))
		return 0;
	next = below(access, access->rights & ACCESS_WRITES);
	mkey_follow(mkey, access->addr - mkey->iova, &next);
	return admit(nic, &next, mkey, why) ? 0 : -why->code;
}

static inline int access_memory(struct nic *nic, const struct key_access *access,
				const struct key_transfer *transfer, struct refusal *why)
{
	const struct mkey *mkey;

	if (unlikely(!access->length))
		return 0;
	mkey = admit(nic, access, NULL, why);
	if (unlikely(!mkey))
		return -why->code;
	if (unlikely(mkey->mode != MKEY_MTT))
		return move(nic, mkey, access, transfer, 1, why);
	return move_paged(nic, mkey, access, transfer, why);
}

int mkey_read(struct nic *nic, const struct key_access *access, void *buf, struct refusal *why)
{
	return access_memory(nic, access, &(struct key_transfer){ .buf = buf }, why);
}

int mkey_write(struct nic *nic, const struct key_access *access, const void *buf,
	       unsigned int dma_flags, struct refusal *why)
{
	return access_memory(nic, access, &(struct key_transfer){ (void *)buf, true, dma_flags },
			     why);
}
