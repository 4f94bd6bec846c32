#include "tools/regress/arena.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Unused bytes on each side of a piece. */
#define GUARD 8
#define MAX_JITTER 16
#define PIECE_OVERHEAD (2 * GUARD + MAX_JITTER + 8)
/* The regions start and end inside pages. */
#define MARGIN 0x7c8

static size_t total_size(const struct arena *arena)
{
	return ARENA_REGIONS * arena->region_size + (size_t)2 * MARGIN;
}

void arena_init(struct arena *arena, struct rig_dev *dev, size_t region_size, int access)
{
	static uint64_t seeds;
	size_t size;

	*arena = (struct arena){ .region_size = region_size, .random = random_next(&seeds) };
	size = total_size(arena);
	arena->data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (arena->data == MAP_FAILED)
		rig_fail("mapping %zu bytes: %s", size, strerror(errno));
	rig_fill(arena->data, size, arena->random);
	arena->shadow = memcpy(xzalloc(size), arena->data, size);
	for (int i = 0; i < ARENA_REGIONS; i++) {
		struct arena_region *region = &arena->regions[i];

		region->start = arena->data + MARGIN + i * region_size;
		region->mr = RIG_NEW((ibv_reg_mr)(dev->pd, region->start, region_size, access));
	}
}

void arena_destroy(struct arena *arena)
{
	for (int i = 0; i < ARENA_REGIONS; i++)
		RIG_OK(ibv_dereg_mr(arena->regions[i].mr));
	munmap(arena->data, total_size(arena));
	free(arena->shadow);
}

bool arena_has_room(const struct arena *arena, size_t length, int pieces)
{
	size_t needed = length + (size_t)pieces * PIECE_OVERHEAD;

	for (int i = 0; i < ARENA_REGIONS; i++)
		if (arena->regions[i].used + needed > arena->region_size)
			return false;
	return true;
}

void arena_recycle(struct arena *arena)
{
	rig_check_same("memory that no request names", arena->data, arena->shadow,
		       total_size(arena));
	for (int i = 0; i < ARENA_REGIONS; i++)
		arena->regions[i].used = 0;
}

struct ibv_sge arena_take(struct arena *arena, uint32_t length, unsigned int alignment)
{
	struct arena_region *region = &arena->regions[random_next(&arena->random) % ARENA_REGIONS];
	size_t jitter = random_next(&arena->random) % MAX_JITTER;
	size_t offset = align_up(region->used + GUARD + jitter, alignment);

	region->used = offset + length + GUARD;
	if (region->used > arena->region_size)
		rig_fail("the case's memory is too small for %u bytes", length);
	return (struct ibv_sge){ (uintptr_t)region->start + offset, length, region->mr->lkey };
}

static size_t offset_of(const struct arena *arena, uint64_t address)
{
	return address - (uintptr_t)arena->data;
}

struct ibv_mr *arena_mr(const struct arena *arena, uint64_t address)
{
	return arena->regions[(offset_of(arena, address) - MARGIN) / arena->region_size].mr;
}

uint8_t *arena_shadow(const struct arena *arena, uint64_t address)
{
	return arena->shadow + offset_of(arena, address);
}

void arena_scribble(struct arena *arena, const struct ibv_sge *piece)
{
	size_t offset = offset_of(arena, piece->addr);

	rig_fill(arena->shadow + offset, piece->length, random_next(&arena->random));
	memcpy(arena->data + offset, arena->shadow + offset, piece->length);
}

void arena_adopt(struct arena *arena, const struct ibv_sge *piece)
{
	size_t offset = offset_of(arena, piece->addr);

	memcpy(arena->shadow + offset, arena->data + offset, piece->length);
}

bool arena_matches(const struct arena *arena, const struct ibv_sge *piece)
{
	size_t offset = offset_of(arena, piece->addr) - GUARD;

	return !memcmp(arena->data + offset, arena->shadow + offset, piece->length + 2 * GUARD);
}

void arena_check(const struct arena *arena, const struct ibv_sge *piece, const char *what)
{
	size_t offset = offset_of(arena, piece->addr);

	rig_check_same(what, arena->data + offset, arena->shadow + offset, piece->length);
	if (!arena_matches(arena, piece))
		rig_fail("%s: bytes just outside it were overwritten", what);
}
