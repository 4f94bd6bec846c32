/* Zeroed memory with a chosen physical layout. It starts on the boundary of a huge page. */
#pragma once

#include "tools/regress/kernel/suite.h"

/*
 * Memory in physically contiguous runs, whose lengths in pages are `runs`, over and over until its
 * 0. If the kernel has transparent huge pages, each page also has the same offset in a huge page
 * physically as virtually, so that only the breaks rule out a larger page size.
 */
uint8_t *pages_in_runs(size_t size, const unsigned int *runs);
/* No page is next to its neighbour. */
uint8_t *pages_scattered(size_t size);
/* Skips the case if the kernel has no hugetlbfs, which pages_huge() takes its memory from. */
void reserve_huge_pages(void);
uint8_t *pages_huge(size_t size);
/* As rig_check_zero(), but with no second buffer, whose page faults a guest pays dearly for. */
void check_zeros(const char *what, const uint8_t *memory, size_t size);
