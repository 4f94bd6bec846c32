/*
 * Pinned pages that their process unmaps. A real NIC keeps such pages, so the daemon keeps a copy,
 * and DMA goes there rather than to whatever is mapped at the address next.
 */
#pragma once

#include "emu/mem/pages.h"

enum page_state {
	PAGE_LIVE,
	PAGE_PAUSED, /* a call that may unmap it is under way */
	PAGE_ORPHAN,
};

struct stale {
	bool reported;
	uint8_t states[BLOCK_PAGES];
	bool uncopied[BLOCK_PAGES];	       /* it had content, and there was no room for that */
	struct page_copy *copies[BLOCK_PAGES]; /* NULL for a page of zeros */
};

static inline enum page_state page_state(const struct leaf *leaf, unsigned int page)
{
	return unlikely(leaf->stale) ? leaf->stale->states[page] : PAGE_LIVE;
}

/* These two need the DMA queue empty. The first says whether any page was pinned there. */
bool stale_pause(struct space *space, uint64_t start, uint64_t end);
/*
 * Paused pages that are gone become orphans, and the others get what DMA wrote meanwhile. With
 * FATE_KEPT, a page at which nothing is mapped now is an orphan even if it was not paused.
 */
void stale_settle(struct space *space, uint64_t start, uint64_t end, enum page_fate fate);

/*
 * DMA within one page that is not live. `offset` is from the start of the block.
 * -EFAULT if there was no room for the page's copy.
 */
int stale_read(struct leaf *leaf, size_t offset, void *buf, size_t length);
int stale_write(struct leaf *leaf, size_t offset, const void *buf, size_t length);
/* The page has lost its last pin. */
void stale_forget(struct leaf *leaf, unsigned int page);
