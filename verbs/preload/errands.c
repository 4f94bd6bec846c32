/* The part of a verb that may be slow, which the daemon leaves to the thread that called it. */
#include "verbs/preload/preload.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

/* The mmap lock is held for each piece, and DMA to this process may have to wait for that. */
#define POPULATE_PIECE ((uint64_t)2 << 20)

static int populate_range(uint64_t start, uint64_t end, int advice)
{
	/* An empty range fails only before Linux 5.14, where pages have to come when DMA needs
	 * them. */
	if (syscall(SYS_madvise, 0, 0, advice))
		return 0;
	for (start &= -(uint64_t)getpagesize(); start < end; start += POPULATE_PIECE)
		if (syscall(SYS_madvise, start, MIN(end - start, POPULATE_PIECE), advice))
			return errno;
	return 0;
}

int64_t daemon_ioctl(uint64_t inode, void *argument)
{
	struct errand errand = { 0 };
	struct request request = { .op = REQUEST_IOCTL,
				   .inode = inode,
				   .address = (uintptr_t)argument,
				   .errand = (uintptr_t)&errand };
	int saved_errno = errno;
	int64_t result;

	while ((result = daemon_call(request, NULL, NULL)) == IOCTL_UNFINISHED) {
		if (errand.kind != ERRAND_NONE)
			errand.error = populate_range(errand.start, errand.end,
						      errand.kind == ERRAND_FAULT_WRITE ?
							      MADV_POPULATE_WRITE :
							      MADV_POPULATE_READ);
		request.attempt_id = errand.attempt_id;
	}
	unmap_spent_aliases();
	errno = saved_errno;
	return result;
}
