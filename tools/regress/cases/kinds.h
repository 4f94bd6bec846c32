/* Every kind of object that a provider makes, for the cases that treat them all alike. */
#pragma once

#include "tools/regress/rig.h"

/* What must exist before an object can be made. */
enum {
	NEEDS_CQ = 1 << 0,
	NEEDS_XRCD = 1 << 1,
	NEEDS_XRC_QP = 1 << 2,
};

struct kind {
	const struct rig_kind *calls;
	unsigned int needs;
	/* The kernel's part, as a fault rule names it. NULL if there is none, or more than one. */
	const char *create_verb, *destroy_verb;
	const char *few;   /* the NIC key that allows only a few, if there is one */
	bool in_domain;	   /* it can be made in a parent domain */
	bool holds_domain; /* every provider then counts it as a user; libmlx5 counts no SRQ */
	bool crowds;	   /* it takes a doorbell record, and stands for the other kinds that do */
	bool composite;	   /* it is several objects, each of which is also a kind of its own */
};

/* The last has no calls. */
extern const struct kind kinds[];

/* These come before the first object of the kind is made, and after the last is destroyed. */
void kind_prepare(struct rig_dev *dev, const struct kind *kind);
void kind_release(void);

/* A parent domain, or the case is skipped. On mlx5 its rings come from an allocator of the suite's.
 */
struct ibv_pd *allocating_domain(struct rig_dev *dev);
/* Makes that allocator leave each buffer to the provider. */
extern bool allocator_declines;
/* The buffers that it has lent and not got back. */
extern int allocator_loans;
