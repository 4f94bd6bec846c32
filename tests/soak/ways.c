#include "tests/soak/ways.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/soak/soak.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define MOVE (MREMAP_MAYMOVE | MREMAP_FIXED)
/* Room for an aligned area, clear of the allocator's own words at either end. */
#define CHUNK_SIZE (3 * AREA_SIZE)
#define MMAP_THRESHOLD MiB
#define HOME_DISTANCE (16 * GiB)

enum {
	SHARED = 1 << 0, /* the mapping is of a file */
	KEEPS = 1 << 1,	 /* the call releases no pinned page */
	/* DMA during the call itself can reach the new pages: see docs/memory.md. */
	NEEDS_QUIET = 1 << 2,
};

/* Far below where the kernel places mappings, so no other thread takes it while it is free. */
static uint8_t *home;

static void expect_address(long result, const void *wanted)
{
	if (result != (long)wanted)
		rig_fail("mapping memory at %p: %s", wanted, strerror(errno));
}

static void map_raw(uint8_t *data, int flags)
{
	expect_address(syscall(SYS_mmap, data, AREA_SIZE, READ_WRITE, ANONYMOUS | flags, -1, 0),
		       data);
}

static void unmap(const struct area *area)
{
	RIG_OK(munmap(area->data, AREA_SIZE));
	map_raw(area->data, MAP_FIXED_NOREPLACE);
}

static void unmap_raw(const struct area *area)
{
	RIG_OK(syscall(SYS_munmap, area->data, AREA_SIZE));
	map_raw(area->data, MAP_FIXED_NOREPLACE);
}

static void map_over(const struct area *area)
{
	expect_address((long)mmap(area->data, AREA_SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0),
		       area->data);
}

static void map_over_raw(const struct area *area)
{
	map_raw(area->data, MAP_FIXED);
}

static void move_away(const struct area *area)
{
	uint8_t *next = area->data + AREA_SIZE;

	expect_address((long)mremap(area->data, AREA_SIZE, AREA_SIZE, MOVE, next), next);
	map_raw(area->data, MAP_FIXED_NOREPLACE);
}

static void move_away_raw(const struct area *area)
{
	uint8_t *next = area->data + AREA_SIZE;

	expect_address(syscall(SYS_mremap, area->data, AREA_SIZE, AREA_SIZE, MOVE, next), next);
	map_raw(area->data, MAP_FIXED_NOREPLACE);
}

static void drop(const struct area *area)
{
	RIG_OK(madvise(area->data, AREA_SIZE, MADV_DONTNEED));
}

static void drop_raw(const struct area *area)
{
	RIG_OK(syscall(SYS_madvise, area->data, AREA_SIZE, MADV_DONTNEED));
}

static void remove_pages(const struct area *area)
{
	RIG_OK(madvise(area->data, AREA_SIZE, MADV_REMOVE));
}

static void punch_hole(const struct area *area)
{
	RIG_OK(fallocate(area->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, AREA_SIZE));
}

static void truncate_file(const struct area *area)
{
	RIG_OK(ftruncate(area->fd, 0));
	RIG_OK(ftruncate(area->fd, AREA_SIZE));
}

static void resize_in_place(const struct area *area)
{
	expect_address((long)mremap(area->data, AREA_SIZE, 2 * AREA_SIZE, MREMAP_MAYMOVE),
		       area->data);
	expect_address((long)mremap(area->data, 2 * AREA_SIZE, AREA_SIZE, MREMAP_MAYMOVE),
		       area->data);
}

static void free_lazily(const struct area *area)
{
	RIG_OK(madvise(area->data, AREA_SIZE, MADV_FREE));
	RIG_OK(madvise(area->data, AREA_SIZE, MADV_PAGEOUT));
}

static void on_mapping(const struct way *way, const struct trial *trial)
{
	struct area area = { home, -1 };
	int flags = ANONYMOUS;

	if (way->flags & SHARED) {
		area.fd = memfd_create("soak", MFD_CLOEXEC);
		RIG_OK(ftruncate(area.fd, AREA_SIZE));
		flags = MAP_SHARED;
	}
	expect_address(
		(long)mmap(home, AREA_SIZE, READ_WRITE, flags | MAP_FIXED_NOREPLACE, area.fd, 0),
		home);
	trial->before(home, !(way->flags & NEEDS_QUIET));
	way->call(&area);
	if (way->flags & KEEPS)
		trial->kept(home);
	else
		trial->replaced(home);
	RIG_OK(munmap(home, 2 * AREA_SIZE));
	if (area.fd >= 0)
		close(area.fd);
}

static void run_thread(void *(*function)(void *), void *arg)
{
	pthread_t thread;

	RIG_OK(pthread_create(&thread, NULL, function, arg));
	RIG_OK(pthread_join(thread, NULL));
}

static uint8_t *area_within(void *chunk)
{
	return (uint8_t *)align_up((uintptr_t)chunk + AREA_SIZE / 2, AREA_SIZE);
}

/* Pages that an allocator keeps stay shared with the NIC, as on hardware, and prove nothing. */
static bool pages_are_gone(uint8_t *data)
{
	size_t page = getpagesize();

	for (size_t offset = 0; offset < AREA_SIZE; offset += page) {
		unsigned char resident;

		if (!mincore(data + offset, page, &resident) && resident & 1)
			return false;
	}
	return true;
}

/* `chunk` is what the caller got after giving up `data`. */
static void conclude(const struct trial *trial, uint8_t *data, bool gone, const uint8_t *chunk,
		     size_t size)
{
	bool owned = chunk <= data && data + AREA_SIZE <= chunk + size;

	if (gone && owned)
		trial->replaced(data);
	else
		trial->abandoned();
}

static void *free_chunk(void *chunk)
{
	free(chunk);
	return NULL;
}

static void free_in_second_thread(const struct way *way, const struct trial *trial)
{
	void *chunk = malloc(2 * MMAP_THRESHOLD);
	uint8_t *data = area_within(chunk);

	trial->before(data, false);
	run_thread(free_chunk, chunk);
	if (mmap(data, AREA_SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != data) {
		trial->abandoned();
		return;
	}
	trial->replaced(data);
	RIG_OK(munmap(data, AREA_SIZE));
}

static void trim_heap(const struct way *way, const struct trial *trial)
{
	void *chunk = malloc(CHUNK_SIZE);
	uint8_t *data = area_within(chunk);
	bool gone;

	trial->before(data, false);
	free(chunk);
	malloc_trim(0);
	gone = pages_are_gone(data);
	chunk = malloc(CHUNK_SIZE);
	conclude(trial, data, gone, chunk, CHUNK_SIZE);
	free(chunk);
}

/* The last chunk is beyond the padding that a heap keeps when it shrinks. */
static void *shrink_own_heap(void *arg)
{
	const struct trial *trial = arg;
	void *volatile chunks[4], *volatile for_the_region = malloc(AREA_SIZE);
	const size_t last = ARRAY_SIZE(chunks) - 1;
	const size_t whole_size = AREA_SIZE + ARRAY_SIZE(chunks) * CHUNK_SIZE;
	uint8_t *data, *whole;
	bool gone;

	for (size_t i = 0; i <= last; i++)
		chunks[i] = malloc(CHUNK_SIZE);
	/* Were the region's own allocation above the chunks, the heap could not shrink. */
	free(for_the_region);
	data = area_within(chunks[last]);
	trial->before(data, false);
	for (size_t i = 0; i <= last; i++)
		free(chunks[i]);
	gone = pages_are_gone(data);
	whole = malloc(whole_size);
	conclude(trial, data, gone, whole, whole_size);
	free(whole);
	return NULL;
}

static void shrink_thread_heap(const struct way *way, const struct trial *trial)
{
	run_thread(shrink_own_heap, (void *)trial);
}

struct stack_use {
	const struct trial *trial;
	uint8_t *data; /* NULL for the first thread */
	bool gone;
};

/* The second thread gets the stack that the first one left. */
static void *use_stack(void *arg)
{
	struct stack_use *use = arg;
	uint8_t bytes[CHUNK_SIZE];

	if (use->data) {
		conclude(use->trial, use->data, use->gone, bytes, sizeof(bytes));
	} else {
		use->data = area_within(bytes);
		use->trial->before(use->data, false);
	}
	return NULL; /* NOLINT(*StackAddressEscape): the stale address is the point */
}

static void exit_thread(const struct way *way, const struct trial *trial)
{
	struct stack_use use = { .trial = trial };

	run_thread(use_stack, &use);
	use.gone = pages_are_gone(use.data);
	run_thread(use_stack, &use);
}

/* malloc() may move the break meanwhile, and the chunk then has to stay. */
static void lower_break(const struct way *way, const struct trial *trial)
{
	const intptr_t size = CHUNK_SIZE;
	uint8_t *chunk = sbrk(size), *data = area_within(chunk);

	trial->before(data, false);
	if (sbrk(0) != chunk + size) {
		trial->abandoned();
		return;
	}
	sbrk(-size);
	expect_address((long)sbrk(size), chunk);
	trial->replaced(data);
	if (sbrk(0) == chunk + size)
		sbrk(-size);
}

const struct way ways[] = {
	{ "munmap", on_mapping, unmap, 0 },
	{ "munmap of a file", on_mapping, unmap, SHARED },
	{ "raw munmap", on_mapping, unmap_raw, 0 },
	{ "MAP_FIXED", on_mapping, map_over, 0 },
	{ "raw MAP_FIXED", on_mapping, map_over_raw, NEEDS_QUIET },
	{ "mremap", on_mapping, move_away, 0 },
	{ "raw mremap", on_mapping, move_away_raw, 0 },
	{ "MADV_DONTNEED", on_mapping, drop, 0 },
	{ "raw MADV_DONTNEED", on_mapping, drop_raw, 0 },
	{ "MADV_REMOVE", on_mapping, remove_pages, SHARED },
	{ "a punched hole", on_mapping, punch_hole, SHARED },
	{ "ftruncate", on_mapping, truncate_file, SHARED },
	{ "free in a second thread", free_in_second_thread, NULL, 0 },
	{ "malloc_trim", trim_heap, NULL, 0 },
	{ "a thread's heap that shrinks", shrink_thread_heap, NULL, 0 },
	{ "a thread's exit", exit_thread, NULL, 0 },
	{ "sbrk", lower_break, NULL, 0 },
	{ "mremap in place, which keeps the pages", on_mapping, resize_in_place, KEEPS },
	{ "MADV_DONTNEED on a file, which keeps them", on_mapping, drop, SHARED | KEEPS },
	{ "MADV_FREE and reclaim, which keep them", on_mapping, free_lazily, KEEPS },
};
const unsigned int way_count = ARRAY_SIZE(ways);

_Static_assert(ARRAY_SIZE(ways) <= MAX_TALLIES, "each way has a tally");

void ways_prepare(void)
{
	uint8_t *probe = mmap(NULL, AREA_SIZE, PROT_NONE, ANONYMOUS, -1, 0);

	RIG_OK(munmap(probe, AREA_SIZE));
	home = (uint8_t *)align_down((uintptr_t)probe - HOME_DISTANCE, AREA_SIZE);
	/* This also keeps glibc from raising the thresholds as chunks are freed. */
	if (!mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD))
		rig_fail("the soak needs glibc's allocator, which a sanitizer replaces");
}
