/*
 * The daemon reaches memory by address, and its watch learns of a release only once that is under
 * way. So wrappers announce the calls that they see: the daemon then copies the pinned pages, and
 * keeps DMA off them until the call has ended. A WRITE that completes meanwhile is in the copy
 * alone, so a wrapper pauses only pages that it expects to go.
 */
#pragma once

#include "verbs/preload/preload.h"

/* Whole pages. It is empty unless start is below end. */
struct range {
	uintptr_t start, end;
};

#define NO_RANGE ((struct range){ 0, 0 })

static inline uintptr_t page_down(uintptr_t address)
{
	return address & -(uintptr_t)getpagesize();
}

static inline uintptr_t page_up(uintptr_t address)
{
	return page_down(address + getpagesize() - 1);
}

/* Empty if the kernel is sure to refuse it: it is misaligned, or wraps, or is far too long. */
struct range range_at(const void *address, size_t length);

static inline bool has_pins(void)
{
	struct client_page *page = client_page;

	return page && page->pins.spans;
}

static inline bool may_be_pinned(struct range range)
{
	struct client_page *page = client_page;

	return range.start < range.end && page && page->pins.spans &&
	       pin_filter_hits(&page->pins, range.start, range.end);
}

/* The first run of pages in the range that may be pinned; if none is, an empty one at its end. */
struct range first_pinned_run(struct range range);

/* These all keep errno. The first faults pages in, as reading them would. */
void populate(struct range range);
/* Returns what it paused: the range, or none. */
struct range pause_dma(struct range range, enum page_fate fate);
/* The paused pages from `gone` upwards are no longer there; the others are. */
void resume_dma(struct range paused, uintptr_t gone);
/* Has the daemon look which pages of the range are still mapped. */
void check_pages(struct range range);

static inline void finish_call(struct range paused, bool succeeded)
{
	resume_dma(paused, succeeded ? paused.start : paused.end);
}

/* A mapping can have one userfaultfd. These take a range from the daemon's, and give it back. */
void yield_watch(struct range range);
void reclaim_watch(struct range range);
