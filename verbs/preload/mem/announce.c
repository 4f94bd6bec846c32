#include "verbs/preload/mem/announce.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Without asking for more, no process has addresses beyond this. */
#define LONGEST_RANGE ((uint64_t)1 << 47)

struct range range_at(const void *address, size_t length)
{
	uintptr_t start = (uintptr_t)address;

	if (start != page_down(start) || length >= LONGEST_RANGE)
		return NO_RANGE;
	return (struct range){ start, page_up(start + length) };
}

static bool page_may_be_pinned(uintptr_t page)
{
	return may_be_pinned((struct range){ page, page + getpagesize() });
}

struct range first_pinned_run(struct range range)
{
	struct range run = { range.end, range.end };

	if (!may_be_pinned(range))
		return run;
	for (run.start = range.start; run.start < range.end && !page_may_be_pinned(run.start);)
		run.start += getpagesize();
	for (run.end = run.start; run.end < range.end && page_may_be_pinned(run.end);)
		run.end += getpagesize();
	return run;
}

static struct request request_about(enum request_op op, struct range range)
{
	return (struct request){ op, .address = range.start, .length = range.end - range.start };
}

void populate(struct range range)
{
	int saved_errno = errno;

	syscall(SYS_madvise, range.start, range.end - range.start, MADV_POPULATE_READ);
	errno = saved_errno;
}

/* The daemon takes a little at a time, and serves its other clients in between. */
static void announce(enum request_op op, struct range range, enum page_fate fate)
{
	for (bool populated = false; range.start < range.end;) {
		struct request request = request_about(op, range);
		int64_t done;

		request.fate = fate;
		request.populated = populated;
		done = daemon_call(request, NULL, NULL);
		if (done < 0 || (!done && populated))
			return;
		range.start += done;
		populated = !done;
		if (populated)
			populate((struct range){ range.start,
						 MIN(range.end, range.start + UNMAP_PIECE) });
	}
}

struct range pause_dma(struct range range, enum page_fate fate)
{
	if (!may_be_pinned(range))
		return NO_RANGE;
	announce(REQUEST_UNMAP_BEGIN, range, fate);
	return range;
}

void resume_dma(struct range paused, uintptr_t gone)
{
	gone = MIN(MAX(gone, paused.start), paused.end);
	announce(REQUEST_UNMAP_END, (struct range){ paused.start, gone }, FATE_KEPT);
	announce(REQUEST_UNMAP_END, (struct range){ gone, paused.end }, FATE_GONE);
}

void check_pages(struct range range)
{
	if (may_be_pinned(range))
		announce(REQUEST_UNMAP_END, range, FATE_KEPT);
}

void yield_watch(struct range range)
{
	daemon_call(request_about(REQUEST_YIELD, range), NULL, NULL);
}

void reclaim_watch(struct range range)
{
	daemon_call(request_about(REQUEST_RECLAIM, range), NULL, NULL);
}
