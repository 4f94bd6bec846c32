#include "emu/mem/alias.h"

#include <stdlib.h>

#include "emu/mem/stale.h"

struct alias *alias_new(struct process *process, uint64_t original, uint64_t address,
			uint64_t length)
{
	struct alias *alias = malloc(sizeof(*alias));

	if (alias)
		*alias = (struct alias){ process_get(process), original, address, length, 1 };
	return alias;
}

/* With no free slot the mapping stays, which costs the client only addresses. */
static void tell_preload(const struct alias *alias)
{
	struct client_page *page = alias->process->page;

	for (size_t i = 0; i < ARRAY_SIZE(page->spent_aliases); i++) {
		if (page->spent_aliases[i].address)
			continue;
		page->spent_aliases[i].length = alias->length;
		page->spent_aliases[i].address = alias->address;
		page->has_spent_aliases = true;
		return;
	}
}

void alias_put(struct alias *alias)
{
	if (--alias->users)
		return;
	tell_preload(alias);
	process_put(alias->process);
	free(alias);
}

/* Without memory for that, DMA to the page will fail, with a line. */
static void attach_page(struct alias *alias, struct bus_frame *frame, unsigned int page)
{
	if (!frame->aliases)
		frame->aliases = calloc(BLOCK_PAGES, sizeof(struct alias *));
	if (!frame->aliases || frame->aliases[page])
		return;
	frame->aliases[page] = alias;
	alias->users++;
}

uint64_t alias_attach(struct alias *alias, struct space *space, uint64_t start)
{
	uint64_t end = alias->original + alias->length;
	const struct block *block = space_first_block(space, start, end);
	struct bus_frame *frame;

	if (!block)
		return end;
	end = MIN(end, block->address + BLOCK_BYTES);
	LIST_FOREACH(frame, &block->frames, link) {
		for (uint64_t at = MAX(start, block->address); at < end; at += HOST_PAGE) {
			unsigned int page = (at - block->address) / HOST_PAGE;

			if (frame->pins[page] && page_state(frame, page) != PAGE_ORPHAN)
				attach_page(alias, frame, page);
		}
	}
	return end;
}

void alias_detach(struct bus_frame *frame, unsigned int page)
{
	if (frame->aliases[page])
		alias_put(frame->aliases[page]);
	frame->aliases[page] = NULL;
}
