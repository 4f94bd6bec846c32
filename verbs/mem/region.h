/* What the objects that have a key share, and the tables that they draw on. */
#pragma once

#include "hw/mem/mkey.h"
#include "verbs/mem/mem.h"
#include "verbs/mem/pgsz.h"
#include "verbs/mem/umem.h"

struct device_memory {
	uint64_t mtt_entries;
	uint64_t pages, page_limit; /* for which the daemon keeps records */
};

/* Every OBJECT_MR and OBJECT_MW, and so every key, is one of these or starts with one. */
struct region {
	struct uobject base;
	struct mkey key;
	struct upd *pd;
	uint64_t mtt_entries; /* that it has taken from the NIC's pool */
	struct umem umem;     /* MKEY_REGION; for MKEY_ON_DEMAND only the address and the pin */
	struct pgsz pgsz;     /* MKEY_REGION; for fast MRs and FMRs only sg_entries */
};

static inline struct region *region_of(struct mkey *key)
{
	return container_of(key, struct region, key);
}

/* Bounds the daemon's own memory: -ENOMEM when the NIC holds more pages than a machine has. */
int reserve_pages(struct device *dev, uint64_t count, struct refusal *why);
void release_pages(struct device *dev, uint64_t count);

/* Refusals are explained. */
int check_access_flags(struct command *cmd, unsigned int access);
/* Whether the NIC has room for `entries` once the region has given back those that it holds. */
int check_mtt_room(struct command *cmd, const struct region *region, uint64_t entries);
void region_take_mtt(struct device *dev, struct region *region, uint64_t entries);
/* Gives a region, whose key.kind and base.destroy are set, a key and a handle; or destroys it. */
int region_add(struct command *cmd, struct region *region, struct upd *pd);
/* For base.destroy, or the end of one. */
void region_destroy(struct uobject *object);
/* NULL, with an explaining line, unless the handle names an OBJECT_MR of that kind. */
struct region *region_find(struct command *cmd, uint32_t handle, enum mkey_kind kind);

int method_query_mr(struct command *cmd);
int method_advise_mr(struct command *cmd);
