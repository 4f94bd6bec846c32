/*
 * The workers of two CPUs take turns on a NIC, so each finds its state in the other's cache. Asked
 * for together, those lines come in about the time that one takes. Every function that is named
 * *_prefetch() is such a hint, and needs no lock.
 */
#pragma once

#include "util/base.h"

/* Any address will do, even one that has been freed. */
static inline void prefetch_range(uintptr_t start, size_t size)
{
	for (uintptr_t line = align_down(start, CACHE_LINE); line < start + size;
	     line += CACHE_LINE)
		__builtin_prefetch((const void *)line, 1);
}

#define PREFETCH_OBJECT(object) prefetch_range((uintptr_t) & (object), sizeof(object))
