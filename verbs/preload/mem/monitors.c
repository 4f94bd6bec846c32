/* Lets a userfaultfd of the program's own, such as libfabric's memory monitor, have what it asks.
 */
#include "verbs/preload/mem/announce.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

/* Another thread's registration can take the range back before the call is repeated. */
#define ATTEMPTS 8

/* The argument may be a bad pointer, which is for the kernel to refuse. */
static bool copy_argument(void *copy, void *argument, size_t size)
{
	struct iovec to = { copy, size }, from = { argument, size };

	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
}

/* Real pinning makes pages present, so a monitor expects no faults on them, and handles none. */
static void populate_pinned(struct range range)
{
	while (range.start < range.end) {
		struct range run = first_pinned_run(range);

		populate(run);
		range.start = run.end;
	}
}

static int change_registration(int fd, unsigned long number, void *argument)
{
	bool adding = (uint32_t)number == UFFDIO_REGISTER, yielded = false;
	int saved_errno = errno, conflict = adding ? EBUSY : EINVAL, result;
	struct uffdio_range wanted;
	struct range range = NO_RANGE;

	/* Both calls' arguments start with the range. */
	if (copy_argument(&wanted, argument, sizeof(wanted)))
		range = range_at((void *)(uintptr_t)wanted.start, wanted.len);
	if (adding)
		populate_pinned(range);
	for (int attempt = 1;; attempt++) {
		errno = saved_errno;
		result = REAL(ioctl)(fd, number, argument);
		if (!result || errno != conflict || attempt == ATTEMPTS)
			break;
		yield_watch(range);
		yielded = true;
	}
	if ((!adding || result) && (yielded || may_be_pinned(range)))
		reclaim_watch(range);
	return result;
}

int foreign_ioctl(int fd, unsigned long number, void *argument)
{
	bool changes_registration =
		(uint32_t)number == UFFDIO_REGISTER || (uint32_t)number == UFFDIO_UNREGISTER;

	if (changes_registration && client_page)
		return change_registration(fd, number, argument);
	return REAL(ioctl)(fd, number, argument);
}
