/* What the objects that have a key share, and the tables that they draw on. */
#pragma once

#include "hw/keys.h"
#include "verbs/mem/mem.h"
#include "verbs/mem/pgsz.h"
#include "verbs/mem/umem.h"

struct device_memory {
	uint64_t pages, page_limit; /* for which the daemon keeps records */
	/* reclaim.c's. */
	SLIST_HEAD(, leftover) leftovers;
	struct event *reclaimer;
};

enum region_kind {
	REGION_PINNED,
	REGION_ON_DEMAND,
	REGION_FAST,
	REGION_FAST_GAPS, /* a fast MR for a scatterlist with gaps */
	REGION_FMR,
	REGION_DEVICE,
	REGION_WINDOW_1,
	REGION_WINDOW_2,
};

/* Every OBJECT_MR and OBJECT_MW is one of these or starts with one. It is its key's cookie. */
struct region {
	struct uobject base;
	enum region_kind kind;
	uint32_t key;  /* as it was made: work requests may have changed its tag. 0 until then */
	uint32_t room; /* for the entries of a later list */
	/* These are for ibv_rereg_mr. */
	unsigned int access;	/* all the flags, of which the key has only the rights */
	bool was_writable;	/* when its pages were pinned */
	uint64_t first_entries; /* of the MTT, when it got its key */
	struct upd *pd;
	struct uobject *dm; /* REGION_DEVICE */
	struct umem
		umem; /* REGION_PINNED, whose list the NIC has; on demand, only address and pin */
	struct pgsz pgsz; /* REGION_PINNED; for fast MRs and FMRs only sg_entries */
	uint64_t page_faults,
		page_prefetches; /* REGION_ON_DEMAND: the pages that each has mapped */
};

/* Bounds the daemon's own memory: -ENOMEM when the NIC holds more pages than a machine has. */
int reserve_pages(struct device *dev, uint64_t count, struct refusal *why);
void release_pages(struct device *dev, uint64_t count);

/* Refusals are explained. */
int check_access_flags(struct command *cmd, unsigned int access);
/* What the NIC says of its key. */
struct mkey_status region_status(const struct region *region);
/* The start of a configuration for a key of that kind. */
struct mkey_config region_config(enum region_kind kind);
/*
 * Gives a region, whose kind, room and base.destroy are set, a key and a handle; or destroys it.
 * Either way it takes over config->mtt.pages.
 */
int region_add(struct command *cmd, struct region *region, struct upd *pd,
	       struct mkey_config *config);
/* For base.destroy, or the end of one. */
void region_destroy(struct uobject *object);
/* NULL, with an explaining line, unless the handle names an OBJECT_MR of that kind. */
struct region *region_find(struct command *cmd, uint32_t handle, enum region_kind kind);

/*
 * Maps the pages of an on-demand range that are in memory, and adds the new ones to `pages`. It
 * goes on from `done` bytes, and gives -ERESTART when the verb has had its time.
 */
int on_demand_map(struct command *cmd, const struct umem *umem, uint64_t start, uint64_t length,
		  uint64_t *done, uint64_t *pages);

int method_query_mr(struct command *cmd);
int method_advise_mr(struct command *cmd);
