/*
 * Registered memory with a shadow. The device works on the memory, a model of the device works on
 * the shadow, and the two must stay equal.
 */
#pragma once

#include "tools/regress/rig.h"

/* More than one, so that a key left over from another request is a wrong key. */
#define ARENA_REGIONS 2

struct arena {
	uint8_t *data, *shadow;
	size_t region_size;
	struct arena_region {
		struct ibv_mr *mr;
		uint8_t *start;
		size_t used;
	} regions[ARENA_REGIONS];
	uint64_t random;
};

void arena_init(struct arena *arena, struct rig_dev *dev, size_t region_size, int access);
void arena_destroy(struct arena *arena);
/* Whether `length` bytes can be taken in that many pieces. */
bool arena_has_room(const struct arena *arena, size_t length, int pieces);
/* Checks all the memory, and makes it available again. */
void arena_recycle(struct arena *arena);

/* Memory that no other piece touches, at an arbitrary multiple of `alignment` (up to 8). */
struct ibv_sge arena_take(struct arena *arena, uint32_t length, unsigned int alignment);
struct ibv_mr *arena_mr(const struct arena *arena, uint64_t address);
uint8_t *arena_shadow(const struct arena *arena, uint64_t address);
/* Gives a piece new contents, in the memory and the shadow. */
void arena_scribble(struct arena *arena, const struct ibv_sge *piece);
/* Accepts whatever a piece holds now. */
void arena_adopt(struct arena *arena, const struct ibv_sge *piece);
/* Whether a piece and the bytes around it are as in the shadow. The second fails if not. */
bool arena_matches(const struct arena *arena, const struct ibv_sge *piece);
void arena_check(const struct arena *arena, const struct ibv_sge *piece, const char *what);
