/* An access through a key: its checks, and the walk from there to bus addresses. */
#include "hw/mem/mkey.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "hw/core/qp.h"
#include "hw/core/trace.h"

#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

/* Where an access's bytes come from or go to. */
struct transfer {
	uint8_t *buf;
	bool write;
	unsigned int flags;
};

const char *mkey_kind_name(enum mkey_kind kind)
{
	static const char *const names[] = {
		[MKEY_REGION] = "region",	   [MKEY_ON_DEMAND] = "on-demand region",
		[MKEY_FAST] = "fast MR",	   [MKEY_FMR] = "FMR",
		[MKEY_INDIRECT] = "indirect key",  [MKEY_WINDOW_1] = "type 1 window",
		[MKEY_WINDOW_2] = "type 2 window",
	};

	return names[kind];
}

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

struct mkey *mkey_entry(struct nic *nic, uint32_t key)
{
	struct mkey *mkey = id_table_get(&nic->mkeys->table, key >> 8);

	if (!mkey)
		refuse(&nic->why, "no-such-key", EINVAL,
		       "key %#x names nothing: it was never issued here, or is deregistered", key);
	return mkey;
}

struct mkey *mkey_find(struct nic *nic, uint32_t key)
{
	struct mkey *mkey = mkey_entry(nic, key);

	if (!mkey || (mkey->key == key && mkey->valid))
		return mkey;
	if (mkey->key != key)
		refuse(&nic->why, "key-wrong-tag", EINVAL,
		       "key %#x has the wrong tag: that %s's key is %#x", key,
		       mkey_kind_name(mkey->kind), mkey->key);
	else
		refuse(&nic->why, "key-not-valid", EINVAL,
		       "key %#x is not valid: the %s was invalidated, or never set up", key,
		       mkey_kind_name(mkey->kind));
	return NULL;
}

static bool covers(const struct mkey *mkey, const struct key_access *access)
{
	uint64_t offset = access->addr - mkey->iova;

	return offset <= mkey->length && access->length <= mkey->length - offset;
}

bool mkey_check_range(struct nic *nic, const struct mkey *mkey, const struct key_access *access)
{
	if (covers(mkey, access))
		return true;
	refuse(&nic->why, "key-out-of-range", EINVAL,
	       "the range %#" PRIx64 " + %" PRIu64 " is outside key %#x, which covers %#" PRIx64
	       " + %" PRIu64,
	       access->addr, access->length, mkey->key, mkey->iova, mkey->length);
	return false;
}

/* The checks of admit() in full, with a reason for each. */
static __attribute__((noinline)) struct mkey *admit_slowly(struct nic *nic,
							   const struct key_access *access)
{
	struct mkey *mkey = mkey_find(nic, access->key);
	const char *name = access->rights & ACCESS_REMOTE ? "rkey" : "lkey";
	struct refusal *why = &nic->why;

	if (!mkey)
		return NULL;
	if (mkey->pd != access->pd)
		refuse(why, "key-other-pd", EINVAL, "%s %#x is in PD %u, and the queue is in PD %u",
		       name, mkey->key, mkey->pd, access->pd);
	else if (mkey_is_window(mkey) && !(access->rights & ACCESS_REMOTE))
		refuse(why, "window-as-lkey", EINVAL,
		       "lkey %#x is a window, which serves only as an rkey", mkey->key);
	else if (mkey->qp && mkey->qp != access->qp)
		refuse(why, "window-other-qp", EINVAL,
		       "rkey %#x is a type 2 window that is bound to QP %#x", mkey->key,
		       mkey->qp->qpn);
	else if (access->rights & ~mkey->access)
		refuse(why, "key-lacks-rights", EINVAL, "%s %#x lacks %s; the %s has %s", name,
		       mkey->key, format_rights(access->rights).text, mkey_kind_name(mkey->kind),
		       format_rights(mkey->access).text);
	else if (mkey_check_range(nic, mkey, access))
		return mkey;
	return NULL;
}

static inline struct mkey *admit(struct nic *nic, const struct key_access *access)
{
	struct mkey *mkey = id_table_get(&nic->mkeys->table, access->key >> 8);

	if (mkey && mkey->key == access->key && mkey->valid && mkey->pd == access->pd &&
	    !(access->rights & ~mkey->access) && covers(mkey, access) && !mkey_is_window(mkey))
		return mkey;
	return admit_slowly(nic, access);
}

void mkey_follow(const struct mkey *mkey, uint64_t offset, struct key_access *next)
{
	const struct placed_extent *at = mkey->extents;
	uint64_t repeat;

	if (mkey_is_window(mkey)) {
		next->key = at->extent.key;
		next->addr = at->extent.addr + offset;
		return;
	}
	repeat = offset / mkey->period;
	offset %= mkey->period;
	/* The last extent that starts at or before the offset, which skips empty ones. */
	for (uint32_t count = mkey->extent_count; count > 1; count -= count / 2)
		if (at[count / 2].start <= offset)
			at += count / 2;
	offset -= at->start;
	next->key = at->extent.key;
	next->addr = at->extent.addr + repeat * at->extent.stride + offset;
	next->length = MIN(next->length, at->extent.length - offset);
}

static bool dma_fault(struct nic *nic, const struct key_access *access)
{
	refuse(&nic->why, "dma-fault", EFAULT,
	       "DMA fault: key %#x translates some of the %" PRIu64 " bytes at %#" PRIx64
	       " to a bus address with no page; see rnicemu translate",
	       access->key, access->length, access->addr);
	return false;
}

static void trace_translation(const struct key_access *access, const struct transfer *transfer,
			      uint64_t bus)
{
	if (access->qp)
		trace(access->qp, TRACE_TRANSLATE,
		      "%s %" PRIu64 " bytes: key %#x, address %#" PRIx64 " -> PA %#" PRIx64,
		      transfer->write ? "write" : "read", access->length, access->key, access->addr,
		      bus);
}

static bool move_contiguous(struct nic *nic, const struct key_access *access,
			    const struct transfer *transfer, uint64_t bus)
{
	struct host *host = nic->host;

	trace_translation(access, transfer, bus);
	return !(transfer->write ? host->ops->dma_write(host, bus, transfer->buf, access->length,
							transfer->flags) :
				   host->ops->dma_read(host, bus, transfer->buf, access->length)) ||
	       dma_fault(nic, access);
}

static inline bool move_paged(struct nic *nic, const struct mkey *mkey,
			      const struct key_access *access, const struct transfer *transfer)
{
	uint64_t offset = access->addr - mkey->iova;

	if (unlikely(nic->tracing))
		trace_translation(access, transfer, mtt_translate(&mkey->mtt, offset));
	return !(transfer->write ?
			 mtt_write(nic->host, &mkey->mtt, offset, transfer->buf, access->length,
				   transfer->flags) :
			 mtt_read(nic->host, &mkey->mtt, offset, transfer->buf, access->length)) ||
	       dma_fault(nic, access);
}

/* The keys below a window or an indirect key are used as local ones. */
static struct key_access below(const struct key_access *access, bool write)
{
	struct key_access next = *access;

	next.rights = write ? IBV_ACCESS_LOCAL_WRITE : 0;
	return next;
}

static struct mkey *admit_below(struct nic *nic, const struct mkey *above,
				const struct key_access *access)
{
	struct mkey *mkey = admit(nic, access);

	if (!mkey) {
		struct refusal inner = nic->why;

		refuse(&nic->why, inner.name, EINVAL, "behind %s %#x, %s",
		       mkey_kind_name(above->kind), above->key, inner.text);
	}
	return mkey;
}

static bool move(struct nic *nic, struct mkey *mkey, const struct key_access *access,
		 const struct transfer *transfer, unsigned int depth)
{
	uint64_t offset = access->addr - mkey->iova, bus;

	if (mkey->kind == MKEY_ON_DEMAND)
		return mkey->page_fault(mkey, offset, access->length, transfer->write, &bus) &&
		       move_contiguous(nic, access, transfer, bus);
	if (!mkey->extents)
		return move_paged(nic, mkey, access, transfer);
	if (depth == KEY_DEPTH_MAX) {
		refuse(&nic->why, "key-too-deep", ELOOP,
		       "key %#x lies more than %d indirect keys deep", mkey->key,
		       KEY_DEPTH_MAX - 1);
		return false;
	}
	for (uint64_t done = 0; done < access->length;) {
		struct key_access next = below(access, transfer->write);
		struct transfer piece = { transfer->buf + done, transfer->write, transfer->flags };
		struct mkey *lower;

		next.length -= done;
		mkey_follow(mkey, offset + done, &next);
		done += next.length;
		if (done < access->length)
			piece.flags &= ~DMA_RELEASE;
		if (mkey->privileged && next.key == PHYSICAL_LKEY) {
			if (!move_contiguous(nic, &next, &piece, next.addr))
				return false;
			continue;
		}
		lower = admit_below(nic, mkey, &next);
		if (!lower || !move(nic, lower, &next, &piece, depth + 1))
			return false;
	}
	return true;
}

/* The entries of an indirect key may be millions, so they are checked only as data passes. */
bool mkey_check(struct nic *nic, const struct key_access *access)
{
	struct key_access next;
	struct mkey *mkey;

	if (!access->length)
		return true;
	mkey = admit(nic, access);
	if (!mkey || !mkey_is_window(mkey))
		return mkey;
	next = below(access, access->rights & ACCESS_WRITES);
	mkey_follow(mkey, access->addr - mkey->iova, &next);
	return admit_below(nic, mkey, &next);
}

static inline bool access_memory(struct nic *nic, const struct key_access *access,
				 const struct transfer *transfer)
{
	struct mkey *mkey;

	if (unlikely(!access->length))
		return true;
	mkey = admit(nic, access);
	if (unlikely(!mkey))
		return false;
	if (unlikely(mkey->kind != MKEY_REGION))
		return move(nic, mkey, access, transfer, 1);
	return move_paged(nic, mkey, access, transfer);
}

bool mkey_read(struct nic *nic, const struct key_access *access, void *buf)
{
	return access_memory(nic, access, &(struct transfer){ .buf = buf });
}

bool mkey_write(struct nic *nic, const struct key_access *access, const void *buf,
		unsigned int dma_flags)
{
	return access_memory(nic, access, &(struct transfer){ (void *)buf, true, dma_flags });
}
