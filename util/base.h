/* Small helpers that every layer uses. Functions that can fail return a negative errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define container_of(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define PRINTF(format_arg, first_arg) __attribute__((format(printf, format_arg, first_arg)))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define KiB (UINT64_C(1) << 10)
#define MiB (UINT64_C(1) << 20)
#define GiB (UINT64_C(1) << 30)
#define CACHE_LINE 64

/* Times are in nanoseconds. */
#define USEC UINT64_C(1000)
#define MSEC (1000 * USEC)
#define SEC (1000 * MSEC)
#define NEVER UINT64_MAX

/* `unit` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
	return value & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return align_down(value + unit - 1, unit);
}

static inline bool is_pow2(uint64_t value)
{
	return value && !(value & (value - 1));
}

/* Rounded down; `value` is not 0. */
static inline unsigned int ilog2(uint64_t value)
{
	return 63 - __builtin_clzll(value);
}

static inline uint64_t roundup_pow2(uint64_t value)
{
	return value <= 1 ? 1 : UINT64_C(2) << ilog2(value - 1);
}

/* SplitMix64: advances `state`, and the same state gives the same sequence everywhere. */
static inline uint64_t random_next(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
	z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
	return z ^ (z >> 31);
}

/* These abort when memory runs out, so a size that a client chooses must not reach them. */
void *xzalloc(size_t size);
void *xzalloc_aligned(size_t alignment, size_t size);
void *xreallocarray(void *old, size_t count, size_t size);
char *xasprintf(const char *format, ...) PRINTF(1, 2);

uint64_t monotonic_now(void);
