/*
 * The kernel's copy cuts its work at the destination's cache lines. So it reads a client's words
 * whole only into a buffer that has the same alignment. Other reads go here first.
 */
#pragma once

#include "hw/host.h"

/* The most that one read may have. */
#define REALIGN_PIECE (4 * KiB)

/* All zeros is an empty one. */
struct realigner {
	size_t used;
	unsigned int count;
	struct realigned_read {
		uint8_t *to, *from;
		size_t length;
	} reads[256];
	_Alignas(DMA_WORD) uint8_t bytes[256 * KiB];
};

/* Room is left for a read that ends a word, which must go with the one that starts it. */
bool realign_has_room(const struct realigner *realigner, uint64_t address);
/* Where to read `address` to, so that realign_finish() moves it to `buf`. */
uint8_t *realign_add(struct realigner *realigner, uint64_t address, uint8_t *buf, size_t length);
/* Where a byte ends up. That is `byte` itself, unless it is one of the realigner's. */
const uint8_t *realign_destination(const struct realigner *realigner, const uint8_t *byte);
void realign_finish(struct realigner *realigner);
