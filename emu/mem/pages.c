#include "emu/mem/pages.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "emu/mem/alias.h"
#include "emu/mem/stale.h"
#include "emu/mem/watch.h"
#include "util/shortage.h"

/* One step of an unpin lets go of this many, which takes some 100 us. */
#define UNPIN_SPANS 64

_Static_assert(BLOCK_SHIFT == FILTER_BLOCK_SHIFT, "a span lies in one block of the pin filter");

/* One call's addition to a pin. */
struct pinning {
	struct pages *pages;
	struct pin *pin;
	uint32_t first_span; /* the filter has counted those before it, so they must not grow */
	struct placement_request request; /* for the block at hand */
	uint64_t *bus;
};

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* A frame starts with its placement, and that with its frame. */
static int compare_frames(const void *a, const void *b)
{
	return compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int compare_blocks(const void *a, const void *b)
{
	return compare(((const struct block *)a)->address, ((const struct block *)b)->address);
}

static int compare_range_to_block(const void *key, const void *node)
{
	const uint64_t *range = key, address = ((const struct block *)node)->address;

	return range[1] <= address ? -1 : range[0] >= address + BLOCK_BYTES;
}

struct bus_frame *pages_search_frame(struct pages *pages, uint64_t frame)
{
	struct bus_frame **found = tfind(&frame, &pages->frames, compare_frames);

	return found ? *found : NULL;
}

struct block *space_first_block(const struct space *space, uint64_t start, uint64_t end)
{
	uint64_t range[2] = { start, end };
	struct block *first = NULL, **found;

	while (range[0] < range[1] &&
	       (found = tfind(range, &space->blocks, compare_range_to_block))) {
		first = *found;
		range[1] = first->address;
	}
	return first;
}

struct space *pages_find_space(const struct pages *pages, const struct process *process)
{
	struct space *space;

	LIST_FOREACH(space, &pages->spaces, link)
		if (space->target.process == process)
			return space;
	return NULL;
}

static struct space *space_get(struct pages *pages, struct process *process)
{
	struct space *space = pages_find_space(pages, process);

	if (!space) {
		space = calloc(1, sizeof(*space));
		if (!space)
			return NULL;
		space->pages = pages;
		if (process) {
			space->target.process = process_get(process);
			space->rings = (struct dma_target){ process, .is_arena = true };
			mappings_open(&space->mappings, process);
		}
		LIST_INSERT_HEAD(&pages->spaces, space, link);
	}
	space->pins++;
	return space;
}

static void space_put(struct space *space)
{
	if (--space->pins)
		return;
	LIST_REMOVE(space, link);
	if (space->target.process) {
		page_faults_abandon(&space->faults);
		mappings_close(&space->fault_mappings);
		mappings_close(&space->mappings);
		process_put(space->target.process);
	}
	free(space);
}

const struct mapping *mapping_for_dma(struct mappings *mappings, uint64_t address, bool writable,
				      struct refusal *why)
{
	const struct mapping *mapping =
		address < ADDRESS_LIMIT ? mappings_at(mappings, address) : NULL;

	if (!mapping)
		refuse(why, "not-mapped", EFAULT, "nothing is mapped at %#" PRIx64, address);
	else if (!mapping->writable && (writable || !mapping->readable))
		refuse(why, "mapping-rights", EFAULT, "the mapping at %#" PRIx64 " is not %s",
		       address, writable ? "writable" : "readable");
	else
		return mapping;
	return NULL;
}

static struct placement place_block(struct pinning *p)
{
	struct space *space = p->pin->space;
	const struct process *process = space->target.process;
	uint64_t seed = mix_seed(p->pages->seed, process ? process->id : 0);

	for (unsigned int attempt = 0;; attempt++) {
		struct placement place;

		space->salt += attempt > 1;
		p->request.frame_seed = mix_seed(seed, attempt ? space->salt : 0);
		place = layout_place(&p->request);
		if (!pages_search_frame(p->pages, place.frame))
			return place;
	}
}

/* These two give NULL if memory runs out. */
static struct block *block_new(struct space *space, uint64_t address)
{
	struct block *block = calloc(1, sizeof(*block));

	if (!block)
		return NULL;
	block->address = address;
	if (tsearch(block, &space->blocks, compare_blocks))
		return block;
	free(block);
	return NULL;
}

static struct bus_frame *frame_new(struct pinning *p, struct block *block)
{
	struct bus_frame *frame = calloc(1, sizeof(*frame));

	if (!frame)
		return NULL;
	frame->place = place_block(p);
	frame->address = p->request.address;
	frame->space = p->pin->space;
	if (tsearch(frame, &p->pages->frames, compare_frames))
		frame->block = block ? block : block_new(frame->space, frame->address);
	if (!frame->block) {
		tdelete(frame, &p->pages->frames, compare_frames);
		free(frame);
		return NULL;
	}
	LIST_INSERT_HEAD(&frame->block->frames, frame, link);
	return frame;
}

void frame_lose_page(struct bus_frame *frame)
{
	struct block *block = frame->block;

	if (--frame->mapped)
		return;
	LIST_REMOVE(frame, link);
	frame->block = NULL;
	if (LIST_EMPTY(&block->frames)) {
		tdelete(block, &frame->space->blocks, compare_blocks);
		free(block);
	}
}

static bool make_room_for_span(struct pinning *p)
{
	uint32_t capacity = 2 * p->pin->capacity;
	struct pin *pin;

	if (p->pin->span_count < p->pin->capacity)
		return true;
	pin = realloc(p->pin, sizeof(*pin) + capacity * sizeof(*pin->spans));
	if (!pin)
		return false;
	pin->capacity = capacity;
	p->pin = pin;
	return true;
}

static bool extends_last_span(const struct pinning *p, const struct bus_frame *frame)
{
	const struct pin *pin = p->pin;

	return pin->span_count > p->first_span && pin->spans[pin->span_count - 1].frame == frame;
}

/* The frame in which the page that is mapped there now is pinned, or NULL. */
static struct bus_frame *holder_of(const struct block *block, unsigned int page)
{
	struct bus_frame *frame;

	LIST_FOREACH(frame, &block->frames, link)
		if (frame->pins[page] && page_state(frame, page) == PAGE_LIVE)
			return frame;
	return NULL;
}

/* False if memory runs out. */
static bool pin_in_block(struct pinning *p, unsigned int first, unsigned int end)
{
	uint64_t address = p->request.address;
	struct block *block = space_first_block(p->pin->space, address, address + 1);
	struct bus_frame *home =
		block ? LIST_FIRST(&block->frames) : NULL; /* for pages with no pin */

	for (unsigned int page = first; home && page < end; page++)
		if (page_state(home, page) != PAGE_LIVE)
			home = NULL;
	for (unsigned int page = first; page < end; page++) {
		struct bus_frame *frame = block ? holder_of(block, page) : NULL;

		if (!frame)
			frame = home;
		if (!frame || !extends_last_span(p, frame)) {
			if (!make_room_for_span(p))
				return false;
			if (!frame)
				frame = home = frame_new(p, block);
			if (!frame)
				return false;
			p->pin->spans[p->pin->span_count++] = (struct span){ frame, page, 0 };
		}
		p->pin->spans[p->pin->span_count - 1].count++;
		if (!frame->pins[page]++) {
			frame->pinned++;
			frame->mapped++;
		}
		*p->bus++ = frame->place.frame + placement_slot(&frame->place, page) * HOST_PAGE;
	}
	return true;
}

static void choose_layout(struct pinning *p, const struct page_range *range)
{
	const struct memory_config *config = &p->pages->config;

	p->request.region_seed = p->pin->seed;
	p->request.layout = p->pin->space->target.process ? config->pages : PAGES_CONTIGUOUS;
	p->request.block_size = config->block_size;
	if (p->request.layout == PAGES_BY_MAPPING) {
		p->request.layout = PAGES_BLOCKS;
		p->request.block_size = range->page_size;
	}
}

static void tell_preload(const struct space *space, const struct span *span, int change)
{
	const struct process *process = space->target.process;

	if (process)
		pin_filter_add(&process->page->pins, span->frame->address + span->first * HOST_PAGE,
			       span->count, change);
}

int pages_open(struct pages *pages, struct process *process, struct pin **out, struct refusal *why)
{
	struct pin *pin = malloc(sizeof(*pin) + sizeof(*pin->spans));
	struct space *space = pin ? space_get(pages, process) : NULL;

	if (!space) {
		free(pin);
		return refuse_memory(why, "the record of pinned pages");
	}
	*pin = (struct pin){ space, mix_seed(pages->seed, space->pins_made++), .capacity = 1 };
	*out = pin;
	return 0;
}

/* If anything else has taken a part of the arena's place, DMA goes by address from then on. */
static bool check_ring_arena(struct ring_arena *rings, const struct mapping *mapping)
{
	bool is_arena = mapping->shared && mapping->device == rings->device &&
			mapping->inode == rings->inode;
	bool overlaps =
		mapping->start < rings->address + RING_ARENA_SIZE && rings->address < mapping->end;

	if (overlaps && !is_arena)
		rings->is_in_place = false;
	return is_arena;
}

int pages_survey(struct pin *pin, uint64_t address, unsigned int flags, struct survey *survey,
		 struct refusal *why)
{
	struct space *space = pin->space;
	struct watch *watch = space->target.process->watch;
	const struct mapping *mapping;
	bool is_ring;

	if (!(flags & SURVEY_ONWARD))
		mappings_rewind(&space->mappings);
	mapping = mapping_for_dma(&space->mappings, address, flags & SURVEY_WRITABLE, why);
	if (!mapping)
		return -EFAULT;
	is_ring = check_ring_arena(&space->target.process->rings, mapping);
	if (flags & SURVEY_FOR_PIN && flags & SURVEY_WRITABLE && mapping->shared && !is_ring &&
	    mapping_is_written_back(space->target.process, mapping))
		return refuse(
			why, "disk-file-not-pinnable", EFAULT,
			"the mapping at %#" PRIx64
			" is a shared one of a file on disk, which Linux has not pinned for writing since 6.5; put the file in /dev/shm, or register it on demand",
			address);
	if (watch && flags & SURVEY_FOR_PIN)
		watch_add(watch, mapping, space->pages->host);
	*survey = (struct survey){
		.end = mapping->end,
		.page_size = mapping->page_size,
		.readable = mapping->readable,
		.writable = mapping->writable,
		.is_plain_memory =
			(mapping->anonymous && mapping->writable) || is_ring || mapping->guessed,
		.has_file = !mapping->anonymous,
	};
	return 0;
}

int pages_pin(struct pin **pin, const struct page_range *range, uint64_t *bus, struct refusal *why)
{
	struct pinning p = { (*pin)->space->pages, *pin, .first_span = (*pin)->span_count };
	uint64_t end = range->address + range->count * HOST_PAGE;
	bool pinned = true;

	p.bus = bus;
	choose_layout(&p, range);
	for (uint64_t address = range->address, stop; pinned && address < end; address = stop) {
		uint64_t base = align_down(address, BLOCK_BYTES);

		stop = MIN(end, base + BLOCK_BYTES);
		p.request.address = base;
		p.request.ordinal = p.pin->span_count;
		pinned = pin_in_block(&p, (address - base) / HOST_PAGE, (stop - base) / HOST_PAGE);
	}
	for (uint32_t i = p.first_span; i < p.pin->span_count; i++)
		tell_preload(p.pin->space, &p.pin->spans[i], 1);
	*pin = p.pin;
	return pinned ? 0 : refuse_memory(why, "the record of pinned pages");
}

static void unpin_span(struct pages *pages, const struct span *span)
{
	struct bus_frame *frame = span->frame;

	for (unsigned int page = span->first; page < span->first + span->count; page++) {
		if (--frame->pins[page])
			continue;
		if (page_state(frame, page) != PAGE_ORPHAN)
			frame_lose_page(frame);
		if (frame->stale)
			stale_forget(frame, page);
		if (frame->aliases)
			alias_detach(frame, page);
		frame->pinned--;
	}
	if (frame->pinned)
		return;
	tdelete(frame, &pages->frames, compare_frames);
	*pages_cache_slot(pages, frame->place.frame) = NULL;
	stale_free(frame);
	free(frame->aliases);
	free(frame);
}

/* The last spans go first, so that the heap shrinks by small steps too. */
bool pages_unpin(struct pin *pin)
{
	for (unsigned int i = 0; i < UNPIN_SPANS && pin->span_count; i++) {
		const struct span *span = &pin->spans[--pin->span_count];

		tell_preload(pin->space, span, -1);
		unpin_span(pin->space->pages, span);
	}
	if (pin->span_count)
		return false;
	if (pin->table)
		page_table_free(pin->table);
	space_put(pin->space);
	free(pin);
	return true;
}
