/* The libraries' heap: every block is recorded and guarded, and any allocation can be failed. */
#include "tools/regress/cases/watch/watch.h"

#include <dlfcn.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "tools/regress/rig.h"

#define CALLER __builtin_return_address(0)
#define GUARD_SIZE 16
#define GUARD_BYTE 0xc3

struct block {
	uint8_t *start;
	size_t size;
	const void *caller;
	uint64_t serial;
	LIST_ENTRY(block) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *by_address;
static LIST_HEAD(, block) newest_first;
static uint64_t serials;
static unsigned int countdown;
static bool has_failed;
/* Ranges that a fork would leave out. Their pages can be freed and reused, and still be left out.
 */
static atomic_long unforked;

/* AddressSanitizer has guards of its own, which ours would push out of reach. */
extern void __asan_init(void) __attribute__((weak));

static size_t guard_size(void)
{
	return __asan_init ? 0 : GUARD_SIZE;
}

static size_t guarded(size_t size)
{
	return MAX(size, size + guard_size());
}

static int compare_blocks(const void *a, const void *b)
{
	const struct block *first = a, *second = b;

	return (first->start > second->start) - (first->start < second->start);
}

/* NULL for a block that libc allocated on the library's behalf, as in asprintf(). */
static struct block *take_record(void *start)
{
	struct block key = { .start = start }, **node, *block;

	pthread_mutex_lock(&lock);
	node = tfind(&key, &by_address, compare_blocks);
	block = node ? *node : NULL;
	if (block) {
		tdelete(block, &by_address, compare_blocks);
		LIST_REMOVE(block, link);
	}
	pthread_mutex_unlock(&lock);
	return block;
}

static void *record(void *start, size_t size, const void *caller)
{
	struct block *block;

	if (!start)
		return NULL;
	block = xzalloc(sizeof(*block));
	memset((uint8_t *)start + size, GUARD_BYTE, guard_size());
	pthread_mutex_lock(&lock);
	*block = (struct block){
		.start = start, .size = size, .caller = caller, .serial = serials++
	};
	tsearch(block, &by_address, compare_blocks);
	LIST_INSERT_HEAD(&newest_first, block, link);
	pthread_mutex_unlock(&lock);
	return start;
}

static void check_and_forget(void *start)
{
	struct block *block = take_record(start);

	for (size_t i = 0; block && i < guard_size(); i++)
		if (block->start[block->size + i] != GUARD_BYTE)
			rig_fail("a write went past the end of the %zu bytes allocated at %s",
				 block->size, watch_place(block->caller));
	free(block);
}

static void *hook_malloc(size_t size)
{
	return heap_fails_now() ? NULL : record(malloc(guarded(size)), size, CALLER);
}

static void *hook_calloc(size_t count, size_t each)
{
	size_t size;

	if (__builtin_mul_overflow(count, each, &size))
		size = SIZE_MAX;
	return heap_fails_now() ? NULL : record(calloc(1, guarded(size)), size, CALLER);
}

static void *hook_realloc(void *old, size_t size)
{
	if (heap_fails_now())
		return NULL;
	check_and_forget(old);
	return record(realloc(old, guarded(size)), size, CALLER);
}

static int hook_posix_memalign(void **start, size_t alignment, size_t size)
{
	int err = heap_fails_now() ? ENOMEM : posix_memalign(start, alignment, guarded(size));

	if (!err)
		record(*start, size, CALLER);
	return err;
}

static void hook_free(void *start)
{
	check_and_forget(start);
	free(start);
}

/* The preload keeps a provider's mmap() to itself, so a ring fails at the step after that. */
static int hook_dontfork_range(void *start, size_t size)
{
	static int (*_Atomic dontfork_range)(void *, size_t);
	int err;

	if (!dontfork_range)
		dontfork_range = dlsym(RTLD_DEFAULT, "ibv_dontfork_range");
	err = heap_fails_now() ? ENOMEM : dontfork_range(start, size);
	unforked += !err && start && size;
	return err;
}

static int hook_dofork_range(void *start, size_t size)
{
	static int (*_Atomic dofork_range)(void *, size_t);

	if (!dofork_range)
		dofork_range = dlsym(RTLD_DEFAULT, "ibv_dofork_range");
	unforked -= start && size;
	return dofork_range(start, size);
}

const struct hook heap_hooks[] = {
	{ "malloc", hook_malloc },
	{ "calloc", hook_calloc },
	{ "realloc", hook_realloc },
	{ "posix_memalign", hook_posix_memalign },
	{ "free", hook_free },
	{ "ibv_dontfork_range", hook_dontfork_range },
	{ "ibv_dofork_range", hook_dofork_range },
	{},
};

uint64_t heap_mark(void)
{
	return serials;
}

size_t heap_blocks_since(uint64_t mark)
{
	size_t count = 0;

	for (struct block *block = LIST_FIRST(&newest_first); block && block->serial >= mark;
	     block = LIST_NEXT(block, link))
		count++;
	return count;
}

void heap_expect_freed(uint64_t mark, const char *when)
{
	const struct block *last = LIST_FIRST(&newest_first);
	size_t count = heap_blocks_since(mark);

	if (count)
		rig_fail("a leak %s: %zu block%s, the last of %zu bytes from %s", when, count,
			 count == 1 ? "" : "s", last->size, watch_place(last->caller));
	if (unforked)
		rig_fail("%s, ibv_dontfork_range() has had %ld more calls than ibv_dofork_range()",
			 when, (long)unforked);
}

void heap_fail_nth(unsigned int nth)
{
	countdown = nth;
	has_failed = false;
}

bool heap_fails_now(void)
{
	if (!countdown || --countdown)
		return false;
	has_failed = true;
	errno = ENOMEM;
	return true;
}

bool heap_end_failure(void)
{
	countdown = 0;
	return has_failed;
}
