/*
 * Tells the preload, without a system call, whether a range may hold pinned pages. The daemon
 * counts pins in tables indexed by the low bits of the address, so a wrong answer is always "yes".
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define FILTER_PAGE_SHIFT 12
#define FILTER_BLOCK_SHIFT 21
#define FILTER_BLOCK_PAGES (1U << (FILTER_BLOCK_SHIFT - FILTER_PAGE_SHIFT))
#define FILTER_PAGES (1U << 18)
#define FILTER_BLOCKS (1U << 14)

struct pin_filter {
	_Atomic uint32_t spans;
	/* A pin on a whole block is counted there alone; any other also in each of its pages. */
	struct {
		_Atomic uint32_t whole, partial;
	} blocks[FILTER_BLOCKS];
	_Atomic uint32_t pages[FILTER_PAGES];
};

/* `count` pages from `address`, which lie in one block, gain or lose a pin. */
static inline void pin_filter_add(struct pin_filter *filter, uint64_t address, uint32_t count,
				  int change)
{
	uint64_t block = (address >> FILTER_BLOCK_SHIFT) % FILTER_BLOCKS;

	filter->spans += change;
	if (count == FILTER_BLOCK_PAGES) {
		filter->blocks[block].whole += change;
		return;
	}
	filter->blocks[block].partial += change;
	for (uint64_t page = address >> FILTER_PAGE_SHIFT; count--; page++)
		filter->pages[page % FILTER_PAGES] += change;
}

/* For the pages that the bytes from `start` up to `end`, which is higher, touch. */
static inline bool pin_filter_hits(struct pin_filter *filter, uint64_t start, uint64_t end)
{
	uint64_t page = start >> FILTER_PAGE_SHIFT, last = (end - 1) >> FILTER_PAGE_SHIFT;

	while (page <= last) {
		uint64_t block = page / FILTER_BLOCK_PAGES, next = (block + 1) * FILTER_BLOCK_PAGES;

		if (filter->blocks[block % FILTER_BLOCKS].whole)
			return true;
		if (filter->blocks[block % FILTER_BLOCKS].partial)
			for (; page < next && page <= last; page++)
				if (filter->pages[page % FILTER_PAGES])
					return true;
		page = next;
	}
	return false;
}
