/*
 * The calls that can take pages away. The daemon reaches memory by address, so it must hear of
 * them when the pages are registered. It keeps DMA off the range for as long as the call lasts.
 */
#include "verbs/preload/preload.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <unistd.h>

#define PAGE ((uintptr_t)1 << FILTER_PAGE_SHIFT)
/* The daemon copies what it pauses, and serves nothing else meanwhile. */
#define PAUSE_PIECE (4096 * PAGE)
/* A longer one is a mistake, which the kernel will refuse. */
#define LONGEST_RANGE ((uint64_t)1 << 48)

/* Whole pages. It is empty unless start is below end. */
struct range {
	uintptr_t start, end;
};

static const struct range nothing;

static uintptr_t page_down(uintptr_t address)
{
	return address & ~(PAGE - 1);
}

static uintptr_t page_up(uintptr_t address)
{
	return page_down(address + PAGE - 1);
}

static struct range range_at(const void *address, size_t length)
{
	return (struct range){ (uintptr_t)address, page_up((uintptr_t)address + length) };
}

static bool has_pins(void)
{
	struct client_page *page = client_page;

	return page && page->pins.spans;
}

static int64_t tell_daemon(enum request_op op, struct range range, enum page_fate fate)
{
	struct request request = { op, .fate = fate, .address = range.start,
				   .length = range.end - range.start };

	return daemon_call(request, NULL, NULL);
}

static bool may_be_pinned(struct range range)
{
	struct client_page *page = client_page;

	return range.start < range.end && page &&
	       pin_filter_hits(&page->pins, range.start, range.end);
}

/* Returns what was paused: the range, or nothing. */
static struct range pause_dma(struct range range)
{
	bool paused = false;

	if (!has_pins() || range.end - range.start > LONGEST_RANGE)
		return nothing;
	for (struct range piece = { .end = range.start }; piece.end < range.end;) {
		piece.start = piece.end;
		piece.end += MIN(range.end - piece.start, PAUSE_PIECE);
		if (may_be_pinned(piece))
			paused |= tell_daemon(REQUEST_UNMAP_BEGIN, piece, FATE_KEPT) > 0;
	}
	return paused ? range : nothing;
}

/* The paused pages from `gone` upwards are no longer there; the others are. */
static void resume_dma(struct range paused, uintptr_t gone)
{
	gone = MIN(MAX(gone, paused.start), paused.end);
	if (paused.start < gone)
		tell_daemon(REQUEST_UNMAP_END, (struct range){ paused.start, gone }, FATE_KEPT);
	if (gone < paused.end)
		tell_daemon(REQUEST_UNMAP_END, (struct range){ gone, paused.end }, FATE_GONE);
}

static void finish_call(struct range paused, bool all_gone)
{
	resume_dma(paused, all_gone ? paused.start : paused.end);
}

static void *map(void *addr, size_t length, int prot, int flags, int fd, off64_t offset)
{
	struct range paused = flags & MAP_FIXED ? pause_dma(range_at(addr, length)) : nothing;
	int saved_errno = errno;
	void *result = REAL(mmap64)(addr, length, prot, flags, fd, offset);
	uint64_t inode;

	if (result == MAP_FAILED && fd_kind(fd, &inode) == FILE_UVERBS) {
		errno = saved_errno;
		result = device_mmap(addr, length, prot, flags, inode, offset);
	}
	finish_call(paused, result != MAP_FAILED);
	return result;
}

EXPORT void *mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset)
{
	return map(addr, length, prot, flags, fd, offset);
}

EXPORT void *mmap64(void *addr, size_t length, int prot, int flags, int fd, off64_t offset)
{
	return map(addr, length, prot, flags, fd, offset);
}

EXPORT int munmap(void *addr, size_t length)
{
	struct range paused = pause_dma(range_at(addr, length));
	int result = REAL(munmap)(addr, length);

	finish_call(paused, !result);
	return result;
}

EXPORT void *mremap(void *addr, size_t old_length, size_t length, int flags, ...)
{
	struct range source = range_at(addr, old_length), target = nothing;
	uintptr_t new_end = range_at(addr, length).end;
	void *wanted = NULL, *result;
	va_list args;

	va_start(args, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		wanted = va_arg(args, void *);
	va_end(args);
	if (flags & MREMAP_FIXED)
		target = pause_dma(range_at(wanted, length));
	if (!(flags & MREMAP_MAYMOVE))
		source.start = new_end;
	source = pause_dma(source);
	result = REAL(mremap)(addr, old_length, length, flags, wanted);
	if (result == addr)
		resume_dma(source, new_end);
	else
		finish_call(source, result != MAP_FAILED);
	finish_call(target, result != MAP_FAILED);
	return result;
}

/* MADV_FREE is not among them, since the kernel does not reclaim pinned pages. */
static enum page_fate fate_under(int advice)
{
	if (advice == MADV_DONTNEED)
		return FATE_PRIVATE_GONE;
	return advice == MADV_REMOVE ? FATE_GONE : FATE_KEPT;
}

EXPORT int madvise(void *addr, size_t length, int advice)
{
	enum page_fate fate = fate_under(advice);
	struct range paused = fate == FATE_KEPT ? nothing : pause_dma(range_at(addr, length));
	int result = REAL(madvise)(addr, length, advice);

	/* ENOMEM says that the range has a hole; the rest has had the advice. */
	if (paused.end)
		tell_daemon(REQUEST_UNMAP_END, paused,
			    !result || errno == ENOMEM ? fate : FATE_KEPT);
	return result;
}

static size_t segment_size(int id)
{
	struct shmid_ds segment;

	return shmctl(id, IPC_STAT, &segment) ? 0 : segment.shm_segsz;
}

/* In the list of mappings, a System V segment's id stands in the place of the inode. */
static struct range segment_at(const void *addr)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char *line = NULL, *field;
	size_t size = 0, length = 0;

	if (!maps)
		return nothing;
	while (getline(&line, &size, maps) > 0) {
		if (strtoul(line, &field, 16) != (uintptr_t)addr || !strstr(line, "/SYSV"))
			continue;
		for (int i = 0; i < 4; i++)
			field += 1 + strcspn(field + 1, " ");
		length = segment_size((int)strtol(field, NULL, 10));
		break;
	}
	free(line);
	fclose(maps);
	return range_at(addr, length);
}

EXPORT int shmdt(const void *addr)
{
	int saved_errno = errno, result;
	struct range paused = has_pins() ? pause_dma(segment_at(addr)) : nothing;

	errno = saved_errno;
	result = REAL(shmdt)(addr);
	finish_call(paused, !result);
	return result;
}

EXPORT void *shmat(int id, const void *addr, int flags)
{
	struct range paused = nothing;
	void *result;

	if (flags & SHM_REMAP)
		paused = pause_dma(range_at((void *)page_down((uintptr_t)addr), segment_size(id)));
	result = REAL(shmat)(id, addr, flags);
	finish_call(paused, (intptr_t)result != -1);
	return result;
}

/*
 * glibc's allocator gives pages back without passing through the wrappers above, which other
 * allocators do pass. From before main(), this is its free() if it is the one in use.
 */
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
struct release {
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
static inline struct release begin_release(const void *pointer)
{
	uintptr_t chunk = (uintptr_t)pointer, next = next_chunk(chunk);
	struct release release = { .mapped = header_of(chunk) & CHUNK_IS_MAPPED,
				   .heap_end = heap_end() };
	struct range own = { release.mapped ? page_down(chunk) : page_up(chunk),
			     page_down(next - WORD) };

	/* Of the chunks in the heap, a call can trim only the one that borders the top. */
	if (own.start < own.end &&
	    (release.mapped || (next < release.heap_end && next_chunk(next) >= release.heap_end)))
		release.paused = pause_dma(own);
	return release;
}

/* `kept` is the end of what is left of a mapped chunk. */
static inline void end_release(const struct release *release, uintptr_t kept)
{
	struct range trimmed = { heap_end(), release->heap_end };

	if (release->paused.end)
		resume_dma(release->paused, release->mapped ? kept : trimmed.start);
	/* Chunks that were freed earlier go with the top. The daemon looks which pages did. */
	if (may_be_pinned(trimmed))
		tell_daemon(REQUEST_UNMAP_END, trimmed, FATE_KEPT);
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
	struct release release;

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

EXPORT void *realloc(void *chunk, size_t size)
{
	struct release release;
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
	struct release release = { .heap_end = heap_end() };
	int result = REAL(malloc_trim)(pad);

	end_release(&release, 0);
	return result;
}
