#include "verbs/preload/wrap/buffers.h"

#include <errno.h>
#include <sys/param.h>

/* What code that is built with ASan calls for an access. They report with the caller's stack. */
__attribute__((weak, visibility("default"))) void __asan_loadN(uintptr_t address, size_t size);
__attribute__((weak, visibility("default"))) void __asan_storeN(uintptr_t address, size_t size);

__attribute__((weak, visibility("default"))) uintptr_t __asan_region_is_poisoned(uintptr_t address,
										 size_t size);

bool has_memory_checker;

static __attribute__((constructor)) void look_for_checker(void)
{
	has_memory_checker = __asan_loadN || runs_under_valgrind();
}

static struct plain_region *slot_of(const struct wrapped *w, uint32_t lkey)
{
	return &w->objects->regions[(lkey >> 8) % HANDLE_LIMIT];
}

struct ibv_mr *remember_region(struct ibv_mr *mr, uint64_t iova, unsigned int access)
{
	const struct wrapped *w = mr && has_memory_checker ? wrapped_of(mr->context) : NULL;

	if (w && iova == (uintptr_t)mr->addr && !(access & IBV_ACCESS_ZERO_BASED))
		*slot_of(w, mr->lkey) = (struct plain_region){ mr->lkey, iova, iova + mr->length };
	return mr;
}

void forget_region(const struct ibv_mr *mr)
{
	const struct wrapped *w = has_memory_checker ? wrapped_of(mr->context) : NULL;

	if (w && slot_of(w, mr->lkey)->lkey == mr->lkey)
		*slot_of(w, mr->lkey) = (struct plain_region){ 0 };
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	forget_region(mr);
	return REAL(ibv_dereg_mr)(mr);
}

/* ASan tells the kind of an error from the first byte of the access. */
static void show_to_asan(const struct ibv_sge *sge, bool is_written)
{
	uintptr_t first_bad = __asan_region_is_poisoned(sge->addr, sge->length);

	if (first_bad)
		(is_written ? __asan_storeN : __asan_loadN)(first_bad,
							    sge->addr + sge->length - first_bad);
}

/* Valgrind checks the buffer of a system call, which then fails, since the file is a pipe. */
static void show_to_valgrind(const struct wrapped *w, const struct ibv_sge *sge)
{
	int saved_errno = errno;

	syscall(SYS_pread64, w->fd, sge->addr, sge->length, 0);
	errno = saved_errno;
}

void check_buffers(const struct wrapped *w, const struct ibv_sge *list, size_t count,
		   bool is_written)
{
	for (size_t i = 0; i < count; i++) {
		struct ibv_sge sge = list[i];
		const struct plain_region *region = slot_of(w, sge.lkey);

		/* Under any other key the address may be no pointer, and the NIC gives the verdict.
		 */
		if (region->lkey != sge.lkey || sge.addr < region->start || sge.addr >= region->end)
			continue;
		/* The NIC refuses what lies past the region, and a test of that must see its
		 * verdict. */
		sge.length = MIN(sge.length, region->end - sge.addr);
		if (__asan_loadN)
			show_to_asan(&sge, is_written);
		else
			show_to_valgrind(w, &sge);
	}
}
