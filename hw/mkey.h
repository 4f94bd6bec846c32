/* Memory keys: the checks and the translation that every payload byte passes. */
#pragma once

#include <infiniband/verbs.h>

#include "hw/mtt.h"
#include "util/parse.h"

struct nic;
struct qp;
struct mkeys;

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
	bool type2;	   /* the window is bound to the posting QP */
	bool must_be_free; /* fail if the entry is valid */
	uint8_t page_shift;
	uint64_t iova, length;
	uint32_t repeat;
	uint32_t count; /* of pages or extents */
	uint64_t *pages;
	struct key_extent *extents;
};

/* Zeroed, with room for `count` entries: pages for KEY_REGISTER, otherwise extents. */
struct key_op *key_op_new(int kind, uint32_t count);

struct mkeys *mkeys_new(struct nic *nic);
void mkeys_free(struct mkeys *mkeys);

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
