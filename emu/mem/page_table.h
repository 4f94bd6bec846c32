/*
 * The pages of an on-demand region that the NIC has mapped. Linux hears when the process loses a
 * page; here that is found out by the next look at it. All of this needs the NIC's lock.
 */
#pragma once

#include <sys/queue.h>

#include "emu/mem/mappings.h"

struct page_table {
	void *tree; /* of blocks, by address */
	STAILQ_HEAD(, table_block) blocks;
	uint64_t invalidations;
};

/* Each is the address of the first such page, or else the end of the range. */
struct page_gaps {
	uint64_t unmapped; /* the NIC has not mapped it */
	uint64_t absent;   /* nor has the process */
};

/* These two take the pages that the bytes from `start` up to `end` touch. */
struct page_gaps page_table_gaps(struct page_table *table, struct mappings *mappings,
				 uint64_t start, uint64_t end);
/* Maps those that the process has. Returns how many are new, or -ENOMEM. */
int64_t page_table_fill(struct page_table *table, struct mappings *mappings, uint64_t start,
			uint64_t end, struct refusal *why);
/* Looks for lost pages in a bounded part of the table, another at each call. */
void page_table_sweep(struct page_table *table, struct mappings *mappings);

struct page_table *page_table_new(struct refusal *why);
void page_table_free(struct page_table *table);
