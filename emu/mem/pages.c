#include "emu/mem/pages.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "emu/mem/stale.h"
#include "emu/mem/watch.h"

/* No machine has user addresses beyond this. */
#define ADDRESS_LIMIT (UINT64_C(1) << 57)

_Static_assert(BLOCK_SHIFT == FILTER_BLOCK_SHIFT, "a span lies in one block of the pin filter");

/* A pin in the making. */
struct pinning {
	struct pages *pages;
	struct pin *pin;
	uint32_t capacity;
	struct placement_request request; /* for the block at hand */
	uint64_t *bus;
};

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* A leaf starts with its placement, and that with its frame. */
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

static void tree_insert(void *item, void **root, int (*order)(const void *, const void *))
{
	if (!tsearch(item, root, order))
		abort();
}

struct leaf *pages_search_frame(struct pages *pages, uint64_t frame)
{
	struct leaf **found = tfind(&frame, &pages->frames, compare_frames);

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
		space = xzalloc(sizeof(*space));
		space->pages = pages;
		if (process) {
			space->target.process = process_get(process);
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
		mappings_close(&space->mappings);
		process_put(space->target.process);
	}
	free(space);
}

const struct mapping *space_mapping(struct space *space, uint64_t address, bool writable,
				    struct refusal *why)
{
	const struct mapping *mapping =
		address < ADDRESS_LIMIT ? mappings_at(&space->mappings, address) : NULL;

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

static struct leaf *leaf_new(struct pinning *p, struct block *block)
{
	struct leaf *leaf = xzalloc(sizeof(*leaf));

	leaf->place = place_block(p);
	leaf->address = p->request.address;
	leaf->space = p->pin->space;
	tree_insert(leaf, &p->pages->frames, compare_frames);
	if (!block) {
		block = xzalloc(sizeof(*block));
		block->address = leaf->address;
		tree_insert(block, &leaf->space->blocks, compare_blocks);
	}
	leaf->block = block;
	LIST_INSERT_HEAD(&block->leaves, leaf, link);
	return leaf;
}

void leaf_lose_page(struct leaf *leaf)
{
	struct block *block = leaf->block;

	if (--leaf->mapped)
		return;
	LIST_REMOVE(leaf, link);
	leaf->block = NULL;
	if (LIST_EMPTY(&block->leaves)) {
		tdelete(block, &leaf->space->blocks, compare_blocks);
		free(block);
	}
}

static void add_to_spans(struct pinning *p, struct leaf *leaf, unsigned int page)
{
	struct pin *pin = p->pin;

	if (pin->span_count && pin->spans[pin->span_count - 1].leaf == leaf) {
		pin->spans[pin->span_count - 1].count++;
		return;
	}
	if (pin->span_count == p->capacity) {
		p->capacity = MAX(1, 2 * p->capacity);
		pin = xreallocarray(pin, 1, sizeof(*pin) + p->capacity * sizeof(*pin->spans));
	}
	pin->spans[pin->span_count++] = (struct span){ leaf, page, 1 };
	p->pin = pin;
}

/* The leaf in which the page that is mapped there now is pinned, or NULL. */
static struct leaf *holder_of(const struct block *block, unsigned int page)
{
	struct leaf *leaf;

	LIST_FOREACH(leaf, &block->leaves, link)
		if (leaf->pins[page] && page_state(leaf, page) == PAGE_LIVE)
			return leaf;
	return NULL;
}

static void pin_in_block(struct pinning *p, unsigned int first, unsigned int end)
{
	uint64_t address = p->request.address;
	struct block *block = space_first_block(p->pin->space, address, address + 1);
	struct leaf *home = block ? LIST_FIRST(&block->leaves) : NULL;

	for (unsigned int page = first; home && page < end; page++)
		if (page_state(home, page) != PAGE_LIVE)
			home = NULL;
	for (unsigned int page = first; page < end; page++) {
		struct leaf *leaf = block ? holder_of(block, page) : NULL;

		if (!leaf)
			leaf = home = home ?: leaf_new(p, block);
		if (!leaf->pins[page]++) {
			leaf->pinned++;
			leaf->mapped++;
		}
		add_to_spans(p, leaf, page);
		*p->bus++ = leaf->place.frame + placement_slot(&leaf->place, page) * HOST_PAGE;
	}
}

/* Pins from `address` to `end`, which lie in one mapping. */
static void pin_mapped(struct pinning *p, uint64_t address, uint64_t end)
{
	while (address < end) {
		uint64_t base = align_down(address, BLOCK_BYTES),
			 stop = MIN(end, base + BLOCK_BYTES);

		p->request.address = base;
		pin_in_block(p, (address - base) / HOST_PAGE, (stop - base) / HOST_PAGE);
		p->request.ordinal++;
		address = stop;
	}
}

static int pin_range(struct pinning *p, const struct page_range *range, struct refusal *why)
{
	const struct memory_config *config = &p->pages->config;
	uint64_t end = range->address + range->count * HOST_PAGE;
	const struct mapping *mapping;

	if (!range->process) {
		p->request.layout = PAGES_CONTIGUOUS;
		pin_mapped(p, range->address, end);
		return 0;
	}
	mappings_rewind(&p->pin->space->mappings);
	for (uint64_t address = range->address; address < end; address = mapping->end) {
		mapping = space_mapping(p->pin->space, address, range->writable, why);
		if (!mapping)
			return -EFAULT;
		if (range->process->watch)
			watch_add(range->process->watch, mapping, p->pages->host);
		p->request.layout = config->pages;
		p->request.block_size = config->block_size;
		if (config->pages == PAGES_BY_MAPPING) {
			p->request.layout = PAGES_BLOCKS;
			p->request.block_size = mapping->page_size;
		}
		pin_mapped(p, address, MIN(end, mapping->end));
	}
	return 0;
}

static void tell_preload(const struct pin *pin, int change)
{
	const struct process *process = pin->space->target.process;

	for (uint32_t i = 0; process && i < pin->span_count; i++)
		pin_filter_add(&process->page->pins,
			       pin->spans[i].leaf->address + pin->spans[i].first * HOST_PAGE,
			       pin->spans[i].count, change);
}

int pages_pin(struct pages *pages, const struct page_range *range, uint64_t *bus, struct pin **pin,
	      struct refusal *why)
{
	struct pinning p = { .pages = pages, .pin = xzalloc(sizeof(*p.pin)) };
	int err;

	p.bus = bus;
	p.pin->space = space_get(pages, range->process);
	p.request.region_seed = mix_seed(pages->seed, p.pin->space->pins_made++);
	err = pin_range(&p, range, why);
	tell_preload(p.pin, 1);
	if (err)
		pages_unpin(pages, p.pin);
	else
		*pin = p.pin;
	return err;
}

static void unpin_span(struct pages *pages, const struct span *span)
{
	struct leaf *leaf = span->leaf;

	for (unsigned int page = span->first; page < span->first + span->count; page++) {
		if (--leaf->pins[page])
			continue;
		if (page_state(leaf, page) != PAGE_ORPHAN)
			leaf_lose_page(leaf);
		if (leaf->stale)
			stale_forget(leaf, page);
		leaf->pinned--;
	}
	if (leaf->pinned)
		return;
	tdelete(leaf, &pages->frames, compare_frames);
	*pages_cache_slot(pages, leaf->place.frame) = NULL;
	stale_free(leaf);
	free(leaf);
}

void pages_unpin(struct pages *pages, struct pin *pin)
{
	tell_preload(pin, -1);
	for (uint32_t i = 0; i < pin->span_count; i++)
		unpin_span(pages, &pin->spans[i]);
	space_put(pin->space);
	free(pin);
}
