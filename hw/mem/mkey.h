/* Memory keys: the checks and the translation that every payload byte passes. */
#pragma once

#include <infiniband/verbs.h>

#include "hw/mem/mtt.h"
#include "util/id_table.h"
#include "util/parse.h"

struct nic;
struct qp;

/* The kernel's key for plain bus addresses. Only an indirect key of its own making may use it. */
#define PHYSICAL_LKEY 0x200
#define KEY_TAG_MASK 0xffU
/* An access passes through at most this many keys. */
#define KEY_DEPTH_MAX 4
#define ACCESS_RIGHTS                                                                \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND)
#define ACCESS_WRITES (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* One use of a key. */
struct key_access {
	const struct qp *qp;
	uint32_t pd;
	uint32_t key;
	unsigned int rights; /* one ibv_access_flags bit, or 0 for a local read */
	uint64_t addr;
	uint64_t length;
};

/* One piece of an indirect key. */
struct key_extent {
	uint64_t addr;
	uint32_t key;
	uint32_t length;
	uint32_t stride; /* from one repeat to the next */
};

/* A work request that changes a key. One allocation, which free() releases. */
struct key_op {
	enum {
		KEY_INVALIDATE,
		KEY_REGISTER, /* a page list, into a fast MR */
		KEY_BIND,     /* a window onto extents[0]; length 0 unbinds one of type 1 */
		KEY_INDIRECT, /* `extents`, `repeat` times over */
	} kind;
	uint32_t key;	  /* whose index names the entry to change */
	uint32_t new_key; /* whose tag the entry takes */
	unsigned int access;
	bool type2;		       /* the window is bound to the posting QP */
	bool must_be_free;	       /* fail if the entry is valid */
	bool keep_access, keep_layout; /* KEY_INDIRECT leaves that part as it was */
	uint8_t page_shift;
	uint64_t iova, length;
	uint32_t repeat;
	uint32_t count; /* of pages or extents */
	uint64_t *pages;
	struct key_extent *extents;
};

enum mkey_kind {
	MKEY_REGION,
	MKEY_ON_DEMAND,
	MKEY_FAST,
	MKEY_FMR,
	MKEY_INDIRECT,
	MKEY_WINDOW_1,
	MKEY_WINDOW_2,
};

/* Where an extent starts, counted from the start of one repeat. */
struct placed_extent {
	struct key_extent extent;
	uint64_t start;
};

/* An entry of the NIC's key table. The kernel half fills it in; a key_op changes it later. */
struct mkey {
	enum mkey_kind kind;
	uint32_t key;
	uint32_t pd;
	unsigned int access;
	bool valid;
	bool privileged; /* its extents came from the kernel */
	uint32_t room;	 /* for the pages or extents of a key_op */
	uint64_t iova, length;

	struct mtt mtt; /* the key owns the pages only for MKEY_FAST */
	/* MKEY_ON_DEMAND: makes the range present and contiguous at `*bus`, or sets nic->why. */
	bool (*page_fault)(struct mkey *mkey, uint64_t offset, uint64_t length, bool write,
			   uint64_t *bus);

	/* Windows and indirect keys. */
	struct placed_extent *extents;
	uint32_t extent_count;
	uint64_t period; /* bytes in one repeat */
	struct qp *qp;	 /* that a type 2 window is bound to */
};

struct mkeys {
	struct id_table table;
	uint32_t windows;
};

static inline bool mkey_is_window(const struct mkey *mkey)
{
	return mkey->kind == MKEY_WINDOW_1 || mkey->kind == MKEY_WINDOW_2;
}

/* The same index with the next tag. */
static inline uint32_t key_rolled(uint32_t key)
{
	return (key & ~KEY_TAG_MASK) | ((key + 1) & KEY_TAG_MASK);
}

/* Zeroed, with room for `count` entries: pages for KEY_REGISTER, otherwise extents. */
struct key_op *key_op_new(int kind, uint32_t count);

struct mkeys *mkeys_new(struct nic *nic);
void mkeys_free(struct mkeys *mkeys);
/* Gives it a key with a random tag; -ENOMEM, with nic->why, past max_mr or max_mw. */
int mkey_add(struct nic *nic, struct mkey *mkey);
void mkey_remove(struct nic *nic, struct mkey *mkey);
/* These give NULL and set nic->why. The first ignores the tag; the second wants a valid key. */
struct mkey *mkey_entry(struct nic *nic, uint32_t key);
struct mkey *mkey_find(struct nic *nic, uint32_t key);
/* Whether the key covers the bytes, whatever their PD and rights; sets nic->why if not. */
bool mkey_check_range(struct nic *nic, const struct mkey *mkey, const struct key_access *access);
/* "region", "type 2 window". */
const char *mkey_kind_name(enum mkey_kind kind);

struct rights_text {
	char text[80];
};

/* "LOCAL_WRITE|REMOTE_READ", or "local read only". */
struct rights_text format_rights(unsigned int access);

/*
 * Where byte `offset` of a window or an indirect key leads: sets key and addr, and cuts length at
 * the end of the extent.
 */
void mkey_follow(const struct mkey *mkey, uint64_t offset, struct key_access *next);

/*
 * All of these return false and set nic->why when the key refuses. The two that move data check
 * first, then queue DMA as host_ops describes.
 */
bool mkey_check(struct nic *nic, const struct key_access *access);
bool mkey_read(struct nic *nic, const struct key_access *access, void *buf);
bool mkey_write(struct nic *nic, const struct key_access *access, const void *buf,
		unsigned int dma_flags);
bool mkey_apply(struct qp *qp, const struct key_op *op);
/* For SEND with invalidate. */
bool mkey_invalidate_remote(struct qp *qp, uint32_t key);
/* Invalidates the windows that are bound to a QP that is going away. */
void mkey_forget_qp(struct qp *qp);
