/* Keeps shared pages that are pinned within the daemon's reach when they become read-only. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "verbs/preload/mem/maps.h"

void unmap_spent_aliases(void)
{
	struct client_page *page = client_page;

	if (!page || !page->has_spent_aliases)
		return;
	page->has_spent_aliases = false;
	for (size_t i = 0; i < SPENT_ALIASES_MAX; i++) {
		uint64_t address = page->spent_aliases[i].address;
		uint64_t length = page->spent_aliases[i].length;

		if (address &&
		    atomic_compare_exchange_strong(&page->spent_aliases[i].address, &address, 0))
			syscall(SYS_munmap, address, length);
	}
}

static void make_alias(struct range range)
{
	size_t length = range.end - range.start;
	/* From an old length of 0, this maps the same pages again. */
	long alias = syscall(SYS_mremap, range.start, 0, length, MREMAP_MAYMOVE);
	struct request request = { REQUEST_ALIAS, .alias = alias, .address = range.start,
				   .length = length };

	if (alias == -1)
		return;
	syscall(SYS_madvise, alias, length, MADV_DONTFORK);
	if (daemon_call(request, NULL, NULL) < 0)
		syscall(SYS_munmap, alias, length);
	unmap_spent_aliases();
}

static void before_protecting(void *address, size_t length, int prot)
{
	struct range range = range_at(address, length);
	int saved_errno = errno;
	struct file_mapping mapping;
	struct maps_reader maps;

	if (prot & PROT_WRITE || !may_be_pinned(range))
		return;
	open_maps(&maps);
	while (read_mapping(&maps, &mapping) && mapping.range.start < range.end) {
		struct range part = { MAX(range.start, mapping.range.start),
				      MIN(range.end, mapping.range.end) };

		if (mapping.is_shared_writable && may_be_pinned(part))
			make_alias(part);
	}
	close_maps(&maps);
	errno = saved_errno;
}

EXPORT int mprotect(void *address, size_t length, int prot)
{
	before_protecting(address, length, prot);
	return REAL(mprotect)(address, length, prot);
}

EXPORT int pkey_mprotect(void *address, size_t length, int prot, int key)
{
	before_protecting(address, length, prot);
	return REAL(pkey_mprotect)(address, length, prot, key);
}
