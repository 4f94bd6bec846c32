#include "emu/mem/page_table.h"

#include <search.h>
#include <stdlib.h>

#include "emu/mem/layout.h"
#include "util/shortage.h"

/* A sweep of these takes about a millisecond. */
#define SWEEP_BLOCKS 256

struct table_block {
	uint64_t address;
	STAILQ_ENTRY(table_block) link;
	uint8_t mapped[BLOCK_PAGES / NBBY];
};

/* Pages of one block, as both the NIC and the process have them. */
struct view {
	struct table_block *block; /* NULL if the NIC has never mapped any */
	uint64_t address;	   /* of the block */
	unsigned int first, end;
	bool resident[BLOCK_PAGES];
};

static int compare_blocks(const void *a, const void *b)
{
	uint64_t x = ((const struct table_block *)a)->address;
	uint64_t y = ((const struct table_block *)b)->address;

	return (x > y) - (x < y);
}

static bool is_mapped(const struct view *view, unsigned int page)
{
	return view->block && isset(view->block->mapped, page);
}

/* Takes as much of the range as lies in one block, and unmaps what the process has lost there. */
static void look(struct page_table *table, struct mappings *mappings, uint64_t start, uint64_t end,
		 struct view *view)
{
	struct table_block key = { .address = align_down(start, BLOCK_BYTES) };
	struct table_block **found = tfind(&key, &table->tree, compare_blocks);

	view->block = found ? *found : NULL;
	view->address = key.address;
	view->first = (start - key.address) / HOST_PAGE;
	view->end = howmany(MIN(end - key.address, BLOCK_BYTES), HOST_PAGE);
	mappings_resident(mappings, key.address + view->first * HOST_PAGE, view->end - view->first,
			  view->resident + view->first);
	for (unsigned int page = view->first; page < view->end; page++) {
		if (is_mapped(view, page) && !view->resident[page]) {
			clrbit(view->block->mapped, page);
			table->invalidations++;
		}
	}
}

struct page_gaps page_table_gaps(struct page_table *table, struct mappings *mappings,
				 uint64_t start, uint64_t end)
{
	struct page_gaps gaps = { end, end };
	struct view view;

	for (uint64_t at = start; at < end; at = view.address + BLOCK_BYTES) {
		look(table, mappings, at, end, &view);
		for (unsigned int page = view.first; page < view.end; page++) {
			uint64_t address = view.address + page * HOST_PAGE;

			if (!is_mapped(&view, page))
				gaps.unmapped = MIN(gaps.unmapped, address);
			if (!view.resident[page])
				gaps.absent = MIN(gaps.absent, address);
		}
	}
	return gaps;
}

static struct table_block *add_block(struct page_table *table, uint64_t address)
{
	struct table_block *block = calloc(1, sizeof(*block));

	if (!block)
		return NULL;
	block->address = address;
	if (!tsearch(block, &table->tree, compare_blocks)) {
		free(block);
		return NULL;
	}
	STAILQ_INSERT_TAIL(&table->blocks, block, link);
	return block;
}

int64_t page_table_fill(struct page_table *table, struct mappings *mappings, uint64_t start,
			uint64_t end, struct refusal *why)
{
	int64_t count = 0;
	struct view view;

	for (uint64_t at = start; at < end; at = view.address + BLOCK_BYTES) {
		look(table, mappings, at, end, &view);
		for (unsigned int page = view.first; page < view.end; page++) {
			if (!view.resident[page] || is_mapped(&view, page))
				continue;
			if (!view.block)
				view.block = add_block(table, view.address);
			if (!view.block)
				return refuse_memory(why, "the page table of an on-demand region");
			setbit(view.block->mapped, page);
			count++;
		}
	}
	return count;
}

void page_table_sweep(struct page_table *table, struct mappings *mappings)
{
	const struct table_block *first = STAILQ_FIRST(&table->blocks);
	struct view view;

	for (unsigned int i = 0; first && i < SWEEP_BLOCKS; i++) {
		struct table_block *block = STAILQ_FIRST(&table->blocks);

		if (i && block == first)
			break;
		look(table, mappings, block->address, block->address + BLOCK_BYTES, &view);
		STAILQ_REMOVE_HEAD(&table->blocks, link);
		STAILQ_INSERT_TAIL(&table->blocks, block, link);
	}
}

struct page_table *page_table_new(struct refusal *why)
{
	struct page_table *table = calloc(1, sizeof(*table));

	if (table)
		STAILQ_INIT(&table->blocks);
	else
		refuse_memory(why, "the page table of an on-demand region");
	return table;
}

void page_table_free(struct page_table *table)
{
	tdestroy(table->tree, free);
	free(table);
}
