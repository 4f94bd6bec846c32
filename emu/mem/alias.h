/*
 * Hardware writes to pinned pages whatever their protection, and nothing can write through a shared
 * mapping that is read-only. So before an mprotect() the preload maps such pages a second time, and
 * DMA goes to that alias for as long as they stay pinned.
 */
#pragma once

#include "emu/mem/pages.h"

struct alias {
	struct process *process;
	uint64_t original, address, length;
	uint64_t users; /* pages, over all NICs, and its maker; changed on the control thread */
};

/* The maker has a reference. NULL if memory runs out. */
struct alias *alias_new(struct process *process, uint64_t original, uint64_t address,
			uint64_t length);
/* With the last reference, the preload is told to unmap it. */
void alias_put(struct alias *alias);
/* Gives it to the pinned pages of the first block from `start` on, and returns that block's end. */
uint64_t alias_attach(struct alias *alias, struct space *space, uint64_t start);
/* The page has lost its last pin. */
void alias_detach(struct bus_frame *frame, unsigned int page);

/* Where DMA reaches a byte of a live page. */
static inline uint64_t alias_translate(const struct bus_frame *frame, unsigned int page,
				       uint64_t address)
{
	const struct alias *alias = unlikely(frame->aliases) ? frame->aliases[page] : NULL;

	return alias ? address - alias->original + alias->address : address;
}
