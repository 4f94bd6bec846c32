/* The calls that unmap pages or advise them away. */
#include "verbs/preload/mem/announce.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "verbs/preload/loader/loader.h"
#include "verbs/preload/mem/rings.h"

/* From Linux 5.18 and 6.13, which older headers lack. */
#define ADVICE_DONTNEED_LOCKED 24
#define ADVICE_GUARD_INSTALL 102

/* The same mapping is tried at another address. One that lacks room there may yet fit here. */
static bool will_map(size_t length, int prot, int flags, int fd, off64_t offset)
{
	int saved_errno = errno;
	long trial = syscall(SYS_mmap, NULL, length, prot,
			     flags & ~(MAP_FIXED | MAP_POPULATE | MAP_LOCKED), fd, offset);
	uint64_t inode;
	bool will = trial != -1 || errno == ENOMEM || fd_kind(fd, &inode) == FILE_UVERBS;

	if (trial != -1)
		syscall(SYS_munmap, trial, length);
	errno = saved_errno;
	return will;
}

static void *map(void *addr, size_t length, int prot, int flags, int fd, off64_t offset,
		 const void *caller)
{
	/* Some releases of libhns ask for populated pages, as those of a shared ring always are. */
	bool is_private_anonymous = (flags & ~MAP_POPULATE) == (MAP_PRIVATE | MAP_ANONYMOUS);
	bool is_plain = !addr && prot == (PROT_READ | PROT_WRITE) && is_private_anonymous;
	bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
	struct range paused = NO_RANGE;
	int saved_errno = errno;
	uint64_t inode;
	void *result;

	if (is_plain && (result = ring_alloc(RINGS_BY_MMAP, length, caller)))
		return result;
	if (replaces && may_be_pinned(range_at(addr, length)) &&
	    will_map(length, prot, flags, fd, offset))
		paused = pause_dma(range_at(addr, length), FATE_GONE);
	result = REAL(mmap64)(addr, length, prot, flags, fd, offset);
	if (result == MAP_FAILED && fd_kind(fd, &inode) == FILE_UVERBS) {
		errno = saved_errno;
		result = device_mmap(addr, length, prot, flags, inode, offset);
	}
	finish_call(paused, result != MAP_FAILED);
	return result;
}

EXPORT void *mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset)
{
	return map(addr, length, prot, flags, fd, offset, __builtin_return_address(0));
}

EXPORT void *mmap64(void *addr, size_t length, int prot, int flags, int fd, off64_t offset)
{
	return map(addr, length, prot, flags, fd, offset, __builtin_return_address(0));
}

EXPORT int munmap(void *addr, size_t length)
{
	struct range paused;
	int result;

	if (may_be_ring(addr) && is_provider_code(__builtin_return_address(0)) &&
	    ring_free(RINGS_BY_MMAP, addr))
		return 0;
	paused = pause_dma(range_at(addr, length), FATE_GONE);
	result = REAL(munmap)(addr, length);
	finish_call(paused, !result);
	return result;
}

struct remap {
	void *addr, *wanted;
	size_t old_length, length;
	int flags;
};

static void *call_mremap(const struct remap *call, int flags)
{
	return REAL(mremap)(call->addr, call->old_length, call->length, flags, call->wanted);
}

/* msync() without flags changes nothing, and fails if the range has a hole. */
static bool is_mapped(struct range range)
{
	return !syscall(SYS_msync, range.start, range.end - range.start, 0);
}

static bool has_valid_arguments(const struct remap *call)
{
	struct range source = range_at(call->addr, call->old_length);
	struct range target = range_at(call->wanted, call->length);
	bool must_move = call->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);
	bool overlaps = source.start < target.end && target.start < source.end;

	if (call->flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP))
		return false;
	if (call->flags & MREMAP_DONTUNMAP && page_up(call->length) != page_up(call->old_length))
		return false;
	if (must_move && (!(call->flags & MREMAP_MAYMOVE) || overlaps))
		return false;
	return target.start < target.end &&
	       is_mapped((struct range){ source.start, source.start + 1 });
}

static void *move_pages(const struct remap *call)
{
	struct range source = pause_dma(range_at(call->addr, call->old_length), FATE_GONE);
	struct range target = NO_RANGE;
	void *result;

	if (call->flags & MREMAP_FIXED)
		target = pause_dma(range_at(call->wanted, call->length), FATE_GONE);
	result = call_mremap(call, call->flags);
	finish_call(source, result != MAP_FAILED && result != call->addr);
	finish_call(target, result != MAP_FAILED);
	return result;
}

/* Pages move only if the mapping cannot change its size where it is, so that is tried first. */
static void *remap(const struct remap *call)
{
	int saved_errno = errno;
	bool pauses = has_pins() && has_valid_arguments(call);
	struct range tail = range_at(call->addr, call->old_length);
	void *result;

	errno = saved_errno;
	if (!pauses)
		return call_mremap(call, call->flags);
	if (call->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) || !call->old_length)
		return move_pages(call);
	tail.start = range_at(call->addr, call->length).end;
	tail = pause_dma(tail, FATE_GONE);
	result = call_mremap(call, 0);
	finish_call(tail, result != MAP_FAILED);
	if (result != MAP_FAILED || errno != ENOMEM || !(call->flags & MREMAP_MAYMOVE))
		return result;
	errno = saved_errno;
	return move_pages(call);
}

EXPORT void *mremap(void *addr, size_t old_length, size_t length, int flags, ...)
{
	struct remap call = { addr, NULL, old_length, length, flags };
	struct range source = range_at(addr, old_length);
	int saved_errno = errno;
	void *result;
	va_list args;

	va_start(args, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		call.wanted = va_arg(args, void *);
	va_end(args);
	result = remap(&call);
	if (result != MAP_FAILED || errno != EFAULT || !client_page)
		return result;
	/* The range may be two mappings only because the daemon watches one of them. */
	yield_watch(source);
	errno = saved_errno;
	result = remap(&call);
	reclaim_watch(source);
	return result;
}

static enum page_fate fate_under(int advice)
{
	switch (advice) {
	case MADV_DONTNEED:
	case ADVICE_DONTNEED_LOCKED:
	case ADVICE_GUARD_INSTALL:
		return FATE_PRIVATE_GONE;
	case MADV_REMOVE:
		return FATE_SHARED_GONE;
	default:
		return FATE_KEPT;
	}
}

/* The kernel refuses advice that it does not know even for no bytes, and most for locked pages. */
static bool will_take_advice(struct range range, int advice)
{
	int saved_errno = errno;
	bool known = !syscall(SYS_madvise, range.start, 0, advice);
	bool locked = syscall(SYS_msync, range.start, range.end - range.start, MS_INVALIDATE) &&
		      errno == EBUSY;

	errno = saved_errno;
	return known && (!locked || advice == ADVICE_DONTNEED_LOCKED);
}

/* ENOMEM says that the range has a hole, and that the rest has had the advice. */
static bool advise_part(uintptr_t start, uintptr_t end, int advice, int *result)
{
	if (start < end && REAL(madvise)((void *)start, end - start, advice)) {
		*result = -1;
		return errno == ENOMEM;
	}
	return true;
}

/* The kernel never discards a pinned page, so those get advice that keeps their content. */
static int free_lazily(struct range range)
{
	int result = 0;

	while (range.start < range.end) {
		struct range pinned = first_pinned_run(range);

		if (!advise_part(range.start, pinned.start, MADV_FREE, &result) ||
		    !advise_part(pinned.start, pinned.end, MADV_COLD, &result))
			break;
		range.start = pinned.end;
	}
	return result;
}

EXPORT int madvise(void *addr, size_t length, int advice)
{
	struct range range = range_at(addr, length), paused = NO_RANGE;
	enum page_fate fate = fate_under(advice);
	int result;

	if (advice == MADV_FREE && may_be_pinned(range))
		return free_lazily(range);
	if (fate != FATE_KEPT && may_be_pinned(range) && will_take_advice(range, advice))
		paused = pause_dma(range, fate);
	result = REAL(madvise)(addr, length, advice);
	finish_call(paused, !result || errno == ENOMEM);
	return result;
}
