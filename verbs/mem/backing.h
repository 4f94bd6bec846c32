/* The memory of a registration, and its translation table, before a key leads there. */
#pragma once

#include "verbs/mem/region.h"

struct registration {
	uint64_t address, length, iova;
	unsigned int access;
};

struct backing {
	enum region_kind kind;
	struct umem umem;
	struct pgsz pgsz;
	struct mkey_config config; /* it has the list of pages */
};

/* It may be unfinished, as progress.h describes. */
int backing_prepare(struct command *cmd, const struct registration *reg, struct backing *backing);
/* For one that no key has taken. All zeros is an empty one. */
void backing_release(struct device *dev, struct backing *backing);
