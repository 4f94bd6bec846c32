/*
 * Pinned pages that their process unmaps. A real NIC keeps such pages, so the daemon keeps a copy,
 * and DMA goes there rather than to whatever is mapped at the address next.
 */
#pragma once

#include "emu/mem/pages.h"

enum page_state {
	PAGE_LIVE,
	PAGE_PAUSED, /* a call that is expected to release it is under way */
	PAGE_ORPHAN,
};

/* What an orphan, or a paused page, held when it stopped being live. */
enum page_content {
	CONTENT_KEPT,
	CONTENT_UNSEEN,	 /* it was gone before the daemon heard of the call */
	CONTENT_NO_ROOM, /* there was no room for a copy */
};

struct stale {
	bool reported;
	uint8_t states[BLOCK_PAGES];
	uint8_t contents[BLOCK_PAGES];
	struct page_copy *copies[BLOCK_PAGES]; /* NULL for a page of zeros, or of unknown bytes */
};

static inline enum page_state page_state(const struct bus_frame *frame, unsigned int page)
{
	return unlikely(frame->stale) ? frame->stale->states[page] : PAGE_LIVE;
}

/*
 * These four need the DMA queue empty. The first copies the pinned pages that a call with that fate
 * takes away, and sends their DMA to the copies.
 */
void stale_pause(struct space *space, uint64_t start, uint64_t end, enum page_fate fate);
/*
 * With FATE_GONE, paused pages become orphans. With FATE_KEPT they get what DMA wrote meanwhile,
 * but a page at which nothing is mapped now is an orphan, even if it was not paused.
 */
void stale_apply_fate(struct space *space, uint64_t start, uint64_t end, enum page_fate fate);
/*
 * Notes pages that go whether or not they were paused, and says whether any may be pinned. Unless
 * the fate is FATE_GONE, they lie in one mapping. Each step makes some of them orphans, and says
 * whether more are left; until then, DMA must let a frame catch up before it looks at its pages.
 */
bool stale_release(struct space *space, uint64_t start, uint64_t end, enum page_fate fate);
bool stale_release_step(struct space *space);
void stale_catch_up(struct bus_frame *frame);

/*
 * DMA within one page that is not live. `offset` is from the start of the block. -EFAULT, and a
 * line, if there is no room for the page's copy, or for a read of bytes that are not known.
 */
int stale_read(struct bus_frame *frame, size_t offset, void *buf, size_t length);
int stale_write(struct bus_frame *frame, size_t offset, const void *buf, size_t length);
/* The page has lost its last pin. */
void stale_forget(struct bus_frame *frame, unsigned int page);
/* The frame has lost its last pin. */
void stale_free(struct bus_frame *frame);
