/*
 * glibc's allocator gives pages back without passing through the wrappers of the mapping calls,
 * which other allocators do pass. These keep the content of the chunk that is being freed.
 */
#include "verbs/preload/mem/announce.h"

#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdlib.h>

#include "verbs/preload/mem/rings.h"

/* From before main(), this is glibc's free() if that is the one in use. */
static void (*glibc_free)(void *chunk);

static bool in_glibc(const void *symbol)
{
	Dl_info info, glibc;

	return dladdr(symbol, &info) && dladdr(gnu_get_libc_version(), &glibc) &&
	       info.dli_fbase == glibc.dli_fbase;
}

__attribute__((constructor)) static void find_allocator(void)
{
	void (*next)(void *) = REAL(free);

	if (in_glibc(next))
		glibc_free = next;
}

/* A call of free(), realloc() or malloc_trim() in progress. */
struct heap_release {
	struct range paused;
	bool mapped; /* the chunk has a mapping to itself */
	uintptr_t heap_end;
};

/* What sbrk(0) returns. UCX replaces that function with one that takes a lock. */
extern void *__curbrk;

static uintptr_t heap_end(void)
{
	return page_up((uintptr_t)__atomic_load_n(&__curbrk, __ATOMIC_RELAXED));
}

/* The word before each of glibc's chunks holds its size, and flags in the low bits. */
#define WORD sizeof(size_t)
#define CHUNK_FLAGS 7
#define CHUNK_IS_MAPPED 2

static size_t header_of(uintptr_t chunk)
{
	return *(const volatile size_t *)(chunk - WORD);
}

static uintptr_t next_chunk(uintptr_t chunk)
{
	return chunk + (header_of(chunk) & ~(size_t)CHUNK_FLAGS);
}

/* It pauses no page that another chunk shares, since another thread may be using that. */
static inline struct heap_release begin_release(const void *pointer)
{
	uintptr_t chunk = (uintptr_t)pointer, next = next_chunk(chunk);
	struct heap_release release = { .mapped = header_of(chunk) & CHUNK_IS_MAPPED,
					.heap_end = heap_end() };
	struct range own = { release.mapped ? page_down(chunk) : page_up(chunk),
			     page_down(next - WORD) };

	/* Of the chunks in the heap, a call can trim only the one that borders the top. */
	if (own.start < own.end &&
	    (release.mapped || (next < release.heap_end && next_chunk(next) >= release.heap_end)))
		release.paused = pause_dma(own, FATE_GONE);
	return release;
}

/* `kept` is the end of what is left of a mapped chunk. */
static inline void end_release(const struct heap_release *release, uintptr_t kept)
{
	struct range trimmed = { heap_end(), release->heap_end };

	if (release->paused.end)
		resume_dma(release->paused, release->mapped ? kept : trimmed.start);
	/* Chunks that were freed earlier go with the top. The daemon looks which pages did. */
	check_pages(trimmed);
}

/* dlsym() frees its last error message, so the lookup of free() itself may come back here. */
static void pass_to_free(void *chunk)
{
	static __thread bool looking_up __attribute__((tls_model("initial-exec")));
	void (*next)(void *);

	if (!chunk || looking_up)
		return;
	looking_up = true;
	atomic_signal_fence(memory_order_seq_cst);
	next = REAL(free);
	atomic_signal_fence(memory_order_seq_cst);
	looking_up = false;
	next(chunk);
}

EXPORT void free(void *chunk)
{
	struct heap_release release;

	if (may_be_ring(chunk) && ring_free(RINGS_BY_POSIX_MEMALIGN, chunk))
		return;
	if (!glibc_free) {
		pass_to_free(chunk);
	} else if (!chunk || !has_pins()) {
		glibc_free(chunk);
	} else {
		release = begin_release(chunk);
		glibc_free(chunk);
		end_release(&release, 0);
	}
}

EXPORT int posix_memalign(void **chunk, size_t alignment, size_t size)
{
	void *ring = NULL;

	if (alignment == (size_t)getpagesize())
		ring = ring_alloc(RINGS_BY_POSIX_MEMALIGN, size, __builtin_return_address(0));
	if (!ring)
		return REAL(posix_memalign)(chunk, alignment, size);
	*chunk = ring;
	return 0;
}

EXPORT void *realloc(void *chunk, size_t size)
{
	struct heap_release release;
	uintptr_t kept = 0;
	void *result;

	if (!chunk || !glibc_free || !has_pins())
		return REAL(realloc)(chunk, size);
	release = begin_release(chunk);
	result = REAL(realloc)(chunk, size);
	if (!result && size)
		kept = UINTPTR_MAX;
	else if (result == chunk)
		kept = page_down(next_chunk((uintptr_t)result));
	end_release(&release, kept);
	return result;
}

EXPORT int malloc_trim(size_t pad)
{
	struct heap_release release = { .heap_end = heap_end() };
	int result = REAL(malloc_trim)(pad);

	end_release(&release, 0);
	return result;
}
