/* Memory keys: the checks and the translation that every payload byte passes. */
#pragma once

#include <sys/queue.h>

#include "hw/keys.h"
#include "util/id_table.h"

struct qp;

/* One use of a key. */
struct key_access {
	const struct qp *qp;
	uint32_t pd;
	uint32_t key;
	unsigned int rights; /* one ibv_access_flags bit, or 0 for a local read */
	uint64_t addr;
	uint64_t length;
	uint64_t ahead; /* as in struct page_request */
};

/* Where an extent starts, counted from the start of one repeat. */
struct placed_extent {
	struct key_extent extent;
	uint64_t start;
};

/* An entry of the NIC's key table. */
struct mkey {
	owner_t owner;
	void *cookie;
	const char *title;
	enum mkey_mode mode;
	unsigned int flags;
	uint32_t key;
	uint32_t pd;
	unsigned int access;
	bool valid;
	uint32_t qpn; /* that alone may use it, or NO_OBJECT */
	uint64_t iova, length;

	struct mtt mtt; /* its length falls short of the key's while pages are missing */

	struct dm *dm; /* for MKEY_DEVICE, in which it starts at mtt.first */

	struct placed_extent *extents;
	uint32_t extent_count;
	uint32_t repeat;
	uint64_t period; /* bytes in one repeat */
	bool privileged; /* its extents may name RESERVED_LKEY */

	uint32_t room;	      /* for the pages or extents of a key_op */
	uint64_t list_memory; /* the bytes allocated for either */
	bool on_qp_list;      /* which it is not, if `qpn` named no QP when it was bound */
	LIST_ENTRY(mkey) qp_link;
};

struct mkeys {
	struct id_table table;
	uint32_t windows;
	uint64_t mtt_entries; /* taken from the model's pool */
	uint64_t list_memory;
};

static inline bool mkey_is_window(const struct mkey *mkey)
{
	return mkey->flags & MKEY_WINDOW;
}

/* The pages that the range of an MKEY_MTT key touches. */
static inline uint64_t mkey_pages_needed(const struct mkey *mkey)
{
	uint64_t mask = mtt_page_size(&mkey->mtt) - 1;
	uint64_t partial = (mkey->iova & mask) + (mkey->length & mask);

	return (mkey->length >> mkey->mtt.shift) + (partial > 0) + (partial > mask + 1);
}

struct mkeys *mkeys_new(void);
void mkeys_free(struct mkeys *mkeys);
/* Gives it an index. */
int mkey_add(struct nic *nic, struct mkey *mkey, uint8_t tag, struct refusal *why);
void mkey_remove(struct nic *nic, struct mkey *mkey);
/* These give NULL with a refusal. The first ignores the tag; the second wants a valid key. */
struct mkey *mkey_entry(struct nic *nic, uint32_t key, struct refusal *why);
struct mkey *mkey_find(struct nic *nic, uint32_t key, struct refusal *why);
int mkey_check_tag(const struct mkey *mkey, uint32_t key, struct refusal *why);
/* Whether it is bound to no QP but this one, which may be NULL. */
int mkey_check_qp(const struct mkey *mkey, const struct qp *qp, struct refusal *why);
/* Whether extents that lead to `span` bytes will do for a key of that length. */
int mkey_check_span(uint64_t length, uint64_t span, struct refusal *why);
/* Whether the key covers the bytes, whatever their PD and rights. */
int mkey_check_range(const struct mkey *mkey, const struct key_access *access, struct refusal *why);
/* For MKEY_ON_DEMAND. The access is within the key. */
int mkey_page_fault(struct nic *nic, const struct mkey *mkey, const struct key_access *access,
		    bool write, uint64_t *bus, struct refusal *why);

/* The extent that holds byte `offset` of one repeat. */
const struct placed_extent *mkey_extent_at(const struct mkey *mkey, uint64_t offset);
/*
 * Where byte `offset` of a window or an indirect key leads: sets key and addr, and cuts length at
 * the end of the extent.
 */
void mkey_follow(const struct mkey *mkey, uint64_t offset, struct key_access *next);

/* The two that move data check first, and then queue DMA as host_ops describes. */
int mkey_check(struct nic *nic, const struct key_access *access, struct refusal *why);
int mkey_read(struct nic *nic, const struct key_access *access, void *buf, struct refusal *why);
int mkey_write(struct nic *nic, const struct key_access *access, const void *buf,
	       unsigned int dma_flags, struct refusal *why);

/* NO_OBJECT unbinds it. */
void mkey_bind_qp(struct nic *nic, struct mkey *mkey, uint32_t qpn);
void mkey_invalidate(struct nic *nic, struct mkey *mkey);
int mkey_refuse_invalidation(const struct mkey *mkey, struct refusal *why);
/* For SEND with invalidate. */
int mkey_invalidate_remote(struct qp *qp, uint32_t key, struct refusal *why);
/* Invalidates the keys that are bound to a QP that is going away. */
void mkey_forget_qp(struct qp *qp);
