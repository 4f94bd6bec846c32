/* The settings of --nic that concern host memory. All zeros is the default. */
#pragma once

#include "hw/model.h"
#include "util/parse.h"

enum page_layout {
	PAGES_BY_MAPPING, /* each hugetlb page is contiguous, the rest scattered */
	PAGES_SCATTERED,
	PAGES_CONTIGUOUS,
	PAGES_BLOCKS, /* each aligned block of `block_size` bytes is contiguous */
	PAGES_RANDOM,
};

/* As many as a fast registration can load. */
#define FMR_MOST_PAGES (1U << 20)

struct memory_config {
	enum page_layout pages;
	uint64_t block_size;
	uint64_t max_segment;
	enum {
		MEMLOCK_REPORT,
		MEMLOCK_RLIMIT,
		MEMLOCK_SIZE
	} memlock;
	uint64_t memlock_size;
	uint32_t max_map_per_fmr;
	uint32_t fmr_pages;
	bool has_page_list; /* page_list= was given */
};

static inline uint64_t max_segment_of(const struct memory_config *config)
{
	return config->max_segment ?: 2 * GiB;
}
