/*
 * The suite stands between libibverbs and its provider on one side, and libc's allocator and locks
 * on the other. So it sees a leak of one byte, can fail any one allocation, and needs no luck to
 * find a lock that is taken or released on only one side.
 */
#pragma once

#include <stdatomic.h>

#include "util/base.h"

/* imports.c */

struct hook {
	const char *name;
	void *function;
};

/* Redirects the calls of the libraries that are loaded. It comes before they open a device. */
void watch_libraries(void);
/* A code address as a file and an offset, which addr2line takes. */
char *watch_place(const void *address);

/* heap.c */

/* The last has no name. */
extern const struct hook heap_hooks[];

/* A point in time, for the two functions below. */
uint64_t heap_mark(void);
/* The blocks that were allocated after the mark and are still held. */
size_t heap_blocks_since(uint64_t mark);
/* Fails if there is any such block, and says where the last was allocated, or if any range is
 * still kept from a fork. */
void heap_expect_freed(uint64_t mark, const char *when);

/* Makes the nth allocation from now fail. */
void heap_fail_nth(unsigned int nth);
/* Counts one allocation. If it is the one that must fail, this sets errno and returns true. */
bool heap_fails_now(void);
/* Ends heap_fail_nth(), and returns whether its allocation was reached. */
bool heap_end_failure(void);

/* locks.c */

extern const struct hook lock_hooks[];
/* How often a thread has found a lock taken. */
extern atomic_uint lock_waits;

/* Fails if a verb that has returned to this thread kept a lock. */
void locks_expect_released(void);
