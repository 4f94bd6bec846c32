/* Invents physical memory: where on the bus the pages of one aligned block of addresses lie. */
#pragma once

#include "verbs/mem/config.h"
#include "verbs/mem/phys.h"

#define BLOCK_SHIFT 21
#define BLOCK_BYTES (UINT64_C(1) << BLOCK_SHIFT)
#define BLOCK_PAGES (1U << (BLOCK_SHIFT - HOST_PAGE_SHIFT))

/* A block fills a frame of the same size, in which its runs of pages are shuffled. */
struct placement {
	uint64_t frame; /* its bus address */
	uint16_t run_mask;
	uint16_t factor, inverse; /* odd, and each other's inverse modulo BLOCK_PAGES */
	uint16_t rotation;
};

struct placement_request {
	enum page_layout layout; /* not PAGES_BY_MAPPING */
	uint64_t block_size;	 /* for PAGES_BLOCKS */
	uint64_t address;
	/* Blocks with the same `frame_seed` keep the layout's promise to each other. */
	uint64_t frame_seed;
	/* These two decide the shuffle without the address, which changes from run to run. */
	uint64_t region_seed, ordinal;
};

struct placement layout_place(const struct placement_request *request);

/* From a page's index in its block to its index in the frame. */
static inline unsigned int placement_slot(const struct placement *place, unsigned int page)
{
	unsigned int in_run = page & place->run_mask;

	return ((page - in_run) * place->factor + in_run + place->rotation) % BLOCK_PAGES;
}

static inline unsigned int placement_page(const struct placement *place, unsigned int slot)
{
	unsigned int rotated = (slot - place->rotation) % BLOCK_PAGES;
	unsigned int in_run = rotated & place->run_mask;

	return ((rotated - in_run) * place->inverse + in_run) % BLOCK_PAGES;
}

static inline uint64_t mix_seed(uint64_t seed, uint64_t value)
{
	uint64_t state = random_next(&seed) ^ value;

	return random_next(&state);
}
