/*
 * A block's place on the bus is computed from seeds, and no table is kept: a frame, drawn so that
 * the frames of one invented huge page adjoin, and a permutation of the pages within that frame.
 */
#include "emu/mem/layout.h"

#define BUS_SIZE (UINT64_C(1) << 56)
#define RANDOM_RUN_SIZES 12 /* 4 KiB to 8 MiB */

/* One of the slots of that size on the bus, but never the first. */
static uint64_t pick_slot(uint64_t seed, uint64_t size)
{
	return (1 + seed % (BUS_SIZE / size - 1)) * size;
}

/*
 * Slots have room to spare, so no two huge pages touch. The lowest bit of a huge page's number is
 * the opposite of that in its address, so no larger page fits by luck.
 */
static uint64_t frame_in_huge_page(const struct placement_request *request, uint64_t size)
{
	uint64_t seed = mix_seed(request->frame_seed, request->address / size);

	return pick_slot(seed, 4 * size) + (~request->address & size) + request->address % size;
}

static uint16_t inverse_of(unsigned int odd)
{
	uint16_t inverse = 1;

	while (inverse * odd % BLOCK_PAGES != 1)
		inverse += 2;
	return inverse;
}

/*
 * Builds an affine permutation of the block's runs of `run` pages, and its inverse: run i goes to
 * place i * factor + turns, modulo the number of runs. That is a power of two, so any odd factor
 * gives a permutation. One that is 3 modulo 8 also keeps every run from following its predecessor.
 */
static void shuffle(struct placement *place, unsigned int run, uint64_t seed)
{
	unsigned int runs = BLOCK_PAGES / run, turns = (seed >> 32) % runs;
	/*
	 * An odd number of turns moves even runs to odd places. Single pages need that, so that
	 * none is aligned as a larger page would be, and a block of two runs needs it to move at
	 * all.
	 */
	bool changes_parity = run == 1 || runs == 2;

	place->run_mask = run - 1;
	place->factor = align_down(seed % BLOCK_PAGES, 8) + 3;
	place->inverse = inverse_of(place->factor);
	place->rotation = (align_down(turns, 2) + changes_parity) * run;
}

/* A region has a typical run, which some of its blocks exceed. Some regions lie askew. */
static uint64_t random_run(const struct placement_request *request, uint64_t block_seed,
			   unsigned int *skew)
{
	uint64_t state = request->region_seed;
	uint64_t run = HOST_PAGE << random_next(&state) % RANDOM_RUN_SIZES;

	if (run >= BLOCK_BYTES)
		return run;
	if (random_next(&state) % 4 == 0)
		*skew = 1U << random_next(&state) % ilog2(BLOCK_PAGES);
	return MIN(run << random_next(&block_seed) % 4 / 2, BLOCK_BYTES);
}

struct placement layout_place(const struct placement_request *request)
{
	struct placement place = { .factor = 1, .inverse = 1 };
	uint64_t seed = mix_seed(request->region_seed, request->ordinal);
	uint64_t run = request->layout == PAGES_BLOCKS ? request->block_size : HOST_PAGE;
	unsigned int skew = 0;

	if (request->layout == PAGES_CONTIGUOUS) {
		place.frame = pick_slot(request->frame_seed, 4 * GiB) + request->address;
		return place;
	}
	if (request->layout == PAGES_RANDOM)
		run = random_run(request, seed, &skew);
	place.frame = frame_in_huge_page(request, MAX(run, BLOCK_BYTES));
	if (run < BLOCK_BYTES)
		shuffle(&place, run / HOST_PAGE, seed);
	place.rotation += skew;
	return place;
}
