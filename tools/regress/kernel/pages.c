#include "tools/regress/kernel/pages.h"

#include <sys/mman.h>

#include "tools/regress/kernel/system.h"

#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define HUGE_PAGES_RESERVED 4

static uint8_t *map_aligned(size_t size)
{
	uint8_t *area = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);

	if (area == MAP_FAILED)
		rig_fail("mapping %zu bytes: %s", size, strerror(errno));
	return area + (-(uintptr_t)area & (HUGE_PAGE - 1));
}

static uint8_t *map_transparent_huge(size_t size)
{
	uint8_t *area = map_aligned(size);

	madvise(area, size, MADV_HUGEPAGE);
	for (size_t at = 0; at < size; at += PAGE)
		area[at] = 0;
	return area;
}

static void move_pages(uint8_t *from, uint8_t *to, size_t length)
{
	if (mremap(from, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED)
		rig_fail("moving %zu bytes of pages: %s", length, strerror(errno));
}

/*
 * Every other run is taken from a second area. The pages that it displaces stay allocated, so a DMA
 * that overlooks a break lands in them, and not in the kernel's memory.
 */
uint8_t *pages_in_runs(size_t size, const unsigned int *runs)
{
	size_t whole = align_up(size, HUGE_PAGE);
	uint8_t *memory = map_transparent_huge(whole), *other = map_transparent_huge(whole);
	uint8_t *displaced = map_aligned(whole);
	const unsigned int *run = runs;
	bool from_other = false;

	for (size_t at = 0, length; at < size; at += length) {
		length = MIN((size_t)*run * PAGE, whole - at);
		if (from_other) {
			move_pages(memory + at, displaced + at, length);
			move_pages(other + at, memory + at, length);
		}
		from_other = !from_other;
		run = run[1] ? run + 1 : runs;
	}
	return memory;
}

uint8_t *pages_scattered(size_t size)
{
	return pages_in_runs(size, (const unsigned int[]){ 1, 0 });
}

void reserve_huge_pages(void)
{
	if (try_write("/proc/sys/vm/nr_hugepages", text_of("%d", HUGE_PAGES_RESERVED)))
		skip_case("the kernel has no hugetlbfs");
}

uint8_t *pages_huge(size_t size)
{
	uint8_t *memory;

	reserve_huge_pages();
	memory = mmap(NULL, align_up(size, HUGE_PAGE), PROT_READ | PROT_WRITE,
		      ANONYMOUS | MAP_HUGETLB | MAP_POPULATE, -1, 0);
	if (memory == MAP_FAILED)
		rig_fail("mapping %zu bytes of huge pages: %s", size, strerror(errno));
	return memory;
}

void check_zeros(const char *what, const uint8_t *memory, size_t size)
{
	static const uint8_t zeros[PAGE];

	for (size_t at = 0; at < size; at += PAGE) {
		size_t length = MIN(PAGE, size - at);

		if (memcmp(memory + at, zeros, length) != 0)
			rig_check_same(text_of("%s, from byte %zu", what, at), memory + at, zeros,
				       length);
	}
}
