/*
 * The rings and doorbell records that a provider allocates while it creates a queue are no part of
 * the application's memory. They come from an arena that the daemon has mapped too, so that the NIC
 * reaches them with no system call. Whatever does not fit there is private memory, which also
 * works.
 */
#pragma once

#include "verbs/preload/preload.h"

/* Around a create call. With RINGS_PRIVATE, or outside such a call, this thread shares nothing. */
void rings_begin(enum ring_allocator allocator);
void rings_end(void);

/* Whole zeroed pages for a call of that allocator from `caller`; or NULL if it is not for a ring.
 */
void *ring_alloc(enum ring_allocator allocator, size_t size, const void *caller);
/* False, having done nothing, unless ring_alloc() gave that address to that allocator. */
bool ring_free(enum ring_allocator allocator, void *address);

/* 0 until there is an arena. */
extern _Atomic uintptr_t ring_arena;

static inline bool may_be_ring(const void *address)
{
	uintptr_t start = atomic_load_explicit(&ring_arena, memory_order_relaxed);

	return start && (uintptr_t)address - start < RING_ARENA_SIZE;
}

/* Gives a fork child copies of its parent's rings, as private memory would have. */
void rings_unshare(void);
