/* A work request that changes a key: mlx5's UMR, and hns's bind, FRMR and local invalidate. */
#pragma once

#include "hw/core/work.h"
#include "hw/mem/key_list.h"

/* The fields of struct key_op that the key takes. It keeps the others. */
enum key_field {
	KEY_SET_VALID = 1 << 0,
	KEY_SET_TAG = 1 << 1,
	KEY_SET_QPN = 1 << 2,
	KEY_SET_PD = 1 << 3,
	KEY_SET_IOVA = 1 << 4,
	KEY_SET_LENGTH = 1 << 5,
	KEY_SET_PAGE_SHIFT = 1 << 6,
	KEY_SET_INVALIDATABLE = 1 << 7,
};

/* What the request fails without. */
enum key_condition {
	KEY_IF_FREE = 1 << 0,
	KEY_IF_VALID = 1 << 1,
	KEY_IF_OWN_QP = 1 << 2, /* it is bound to no QP but the one that posts */
	KEY_IF_WINDOW = 1 << 3,
};

struct key_op {
	uint32_t key; /* whose index names the entry to change */
	unsigned int fields, conditions;

	bool valid, invalidatable;
	uint8_t tag, page_shift;
	uint32_t qpn; /* NO_OBJECT for none */
	uint32_t pd;
	uint64_t iova, length;
	unsigned int access, access_mask; /* the key takes the rights that are in the mask */

	/* Entries that came in the WQE, or NULL. Owned. */
	struct key_list *list;
	/*
	 * Or entries in memory, if `parse` is set. They are read when the request's turn comes, so
	 * that requests which wait hold none. `parse` gives NULL with a refusal.
	 */
	struct sge source;
	uint64_t source_offset; /* in the key's list, in bytes of the vendor's entries */
	struct key_list *(*parse)(const struct key_op *op, enum mkey_mode mode,
				  const uint8_t *bytes, struct refusal *why);
};

/* Gives the request an operation that changes nothing yet. Without memory: NULL, and it fails. */
struct key_op *key_op_new(struct send_wr *wr, uint32_t key);
void key_op_free(struct key_op *op);
/* One that fails changes nothing. Returns 1 if it was so much work that the QP's turn should end.
 */
int key_op_apply(struct qp *qp, const struct key_op *op, struct refusal *why);

static inline bool key_op_invalidates(const struct key_op *op)
{
	return op->fields & KEY_SET_VALID && !op->valid;
}
