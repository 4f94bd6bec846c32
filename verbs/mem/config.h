/* The settings of --nic that concern host memory. All zeros is the default. */
#pragma once

#include "hw/model.h"
#include "util/parse.h"

enum page_layout {
	PAGES_BY_MAPPING, /* hugetlb memory is contiguous, the rest scattered */
	PAGES_SCATTERED,
	PAGES_CONTIGUOUS,
	PAGES_2M,
	PAGES_1G,
	PAGES_RANDOM,
};

struct memory_config {
	enum page_layout pages;
	uint64_t max_segment;
	enum {
		MEMLOCK_REPORT,
		MEMLOCK_RLIMIT,
		MEMLOCK_SIZE
	} memlock;
	uint64_t memlock_size;
};

/*
 * Takes pages, max_segment, page_sizes, memlock, mtt_entries and page_list. -ENOENT for another
 * key; -EINVAL and `why` for a bad value.
 */
int memory_config_set(struct memory_config *memory, struct model *model, const char *key,
		      const char *value, struct reason *why);
