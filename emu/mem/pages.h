/* The pinned pages of one NIC's clients, found by address and by bus address. */
#pragma once

#include <sys/queue.h>

#include "emu/mem/dma.h"
#include "emu/mem/layout.h"
#include "emu/mem/mappings.h"
#include "emu/mem/page_faults.h"
#include "emu/mem/page_table.h"

#define FRAME_CACHE_SIZE 256
/* No machine has user addresses beyond this. */
#define ADDRESS_LIMIT (UINT64_C(1) << 57)

/* The address space of a client, or with no process, of the daemon. It lasts while it has pins. */
struct space {
	struct pages *pages;
	struct dma_target target, rings;
	struct mappings mappings; /* the control thread's, which uses them with no lock too */
	void *blocks;		  /* a tree by address */
	uint64_t pins, pins_made;
	uint64_t salt; /* moves new frames out of the way of orphans */
	/* For on-demand regions. The mappings are opened by the first fault. */
	struct mappings fault_mappings;
	uint64_t fault_epoch; /* in which those were last walked */
	struct page_faults faults;
	/* Pages that have gone, and are not all orphans yet. Both are 0 if there are none. */
	uint64_t released_start, released_end;
	LIST_ENTRY(space) link;
};

/* The frames that have mapped pages in one block, newest first. Only stale pages make it two. */
struct block {
	uint64_t address;
	LIST_HEAD(, bus_frame) frames;
};

/* A frame on the bus, and the pins on its pages. */
struct bus_frame {
	struct placement place;
	uint64_t address;
	struct space *space;
	struct stale *stale;	/* NULL until one of its pages is about to be unmapped */
	struct alias **aliases; /* NULL, or one for each page, which may be NULL */
	struct block *block;	/* NULL once every pinned page is an orphan */
	LIST_ENTRY(bus_frame) link;
	uint16_t pinned, mapped; /* pages; the second leaves out orphans */
	uint32_t pins[BLOCK_PAGES];
};

struct pin {
	struct space *space;
	uint64_t seed;
	struct page_table *table; /* of an on-demand region, which has no spans; or NULL */
	uint32_t span_count, capacity;
	struct span {
		struct bus_frame *frame;
		uint16_t first, count;
	} spans[];
};

struct pages {
	struct memory_config config;
	uint64_t seed;
	struct host *host;
	uint64_t copies, copy_limit; /* of stale pages */
	LIST_HEAD(, space) spaces;
	void *frames; /* a tree of frames by bus address */
	struct bus_frame *cache[FRAME_CACHE_SIZE];
};

/* As phys_ops describes. No DMA may be queued for pages that are let go. */
int pages_open(struct pages *pages, struct process *process, struct pin **pin, struct refusal *why);
int pages_survey(struct pin *pin, uint64_t address, unsigned int flags, struct survey *survey,
		 struct refusal *why);
int pages_pin(struct pin **pin, const struct page_range *range, uint64_t *bus, struct refusal *why);
bool pages_unpin(struct pin *pin);

struct bus_frame *pages_search_frame(struct pages *pages, uint64_t frame);

static inline struct bus_frame **pages_cache_slot(struct pages *pages, uint64_t frame)
{
	return &pages->cache[(frame * 0x9e3779b97f4a7c15 >> 56) % FRAME_CACHE_SIZE];
}

/* NULL if the bus has no frame there. */
static inline struct bus_frame *pages_frame_at(struct pages *pages, uint64_t bus)
{
	uint64_t frame = align_down(bus, BLOCK_BYTES);
	struct bus_frame **slot = pages_cache_slot(pages, frame);

	if (unlikely(!*slot || (*slot)->place.frame != frame))
		*slot = pages_search_frame(pages, frame);
	return *slot;
}

/* NULL if the process has no pins. */
struct space *pages_find_space(const struct pages *pages, const struct process *process);
/* The lowest block that the bytes from `start` up to `end` touch, or NULL. */
struct block *space_first_block(const struct space *space, uint64_t start, uint64_t end);
/* Part of a walk of the mappings: the one at `address`, or NULL and `why` if DMA may not use it. */
const struct mapping *mapping_for_dma(struct mappings *mappings, uint64_t address, bool writable,
				      struct refusal *why);
/* One of its pinned pages has lost its address. This may free the frame's block. */
void frame_lose_page(struct bus_frame *frame);
