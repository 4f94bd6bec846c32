/* Memory keys: the checks and the translation that every payload byte passes. */
#pragma once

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
	bool privileged; /* its extents came from the kernel */
	uint32_t room;	 /* for the pages or extents of a key_op */
	uint64_t iova, length;

	struct mtt mtt;

	/* Windows and indirect keys. */
	struct placed_extent *extents;
	uint32_t extent_count;
	uint64_t period; /* bytes in one repeat */
	struct qp *qp;	 /* that a type 2 window is bound to */
};

struct mkeys {
	struct id_table table;
	uint32_t windows;
	uint64_t mtt_entries; /* taken from the model's pool */
};

static inline bool mkey_is_window(const struct mkey *mkey)
{
	return mkey->flags & MKEY_WINDOW;
}

/* Zeroed, with room for `count` entries: pages for KEY_REGISTER, otherwise extents. */
struct key_op *key_op_new(int kind, uint32_t count);

struct mkeys *mkeys_new(void);
void mkeys_free(struct mkeys *mkeys);
/* Gives it an index. */
int mkey_add(struct nic *nic, struct mkey *mkey, uint8_t tag, struct refusal *why);
void mkey_remove(struct nic *nic, struct mkey *mkey);
/* These give NULL with a refusal. The first ignores the tag; the second wants a valid key. */
struct mkey *mkey_entry(struct nic *nic, uint32_t key, struct refusal *why);
struct mkey *mkey_find(struct nic *nic, uint32_t key, struct refusal *why);
/* Whether the key covers the bytes, whatever their PD and rights. */
int mkey_check_range(const struct mkey *mkey, const struct key_access *access, struct refusal *why);
/* For MKEY_ON_DEMAND. */
int mkey_page_fault(struct nic *nic, const struct mkey *mkey, uint64_t offset, uint64_t length,
		    bool write, uint64_t *bus, struct refusal *why);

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
int mkey_apply(struct qp *qp, const struct key_op *op, struct refusal *why);
/* For SEND with invalidate. */
int mkey_invalidate_remote(struct qp *qp, uint32_t key, struct refusal *why);
/* Invalidates the windows that are bound to a QP that is going away. */
void mkey_forget_qp(struct qp *qp);
