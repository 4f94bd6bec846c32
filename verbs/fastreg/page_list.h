/* Turns a scatterlist into the page list of a fast registration, by the kernel's rules. */
#pragma once

#include "hw/keys.h"

/* Set the first three fields; the others start as zeros. */
struct page_list {
	uint32_t room;
	uint64_t page_size;
	bool gaps; /* entries are extents of any alignment, not pages */

	uint64_t iova, length;
	uint32_t count;
	uint32_t segments; /* of which something was taken */
	uint64_t end;	   /* the bus address after the last byte taken */
	uint64_t *pages;
	struct key_extent *extents;
	bool lacked_memory; /* the last segment was not taken for that reason */
};

/*
 * Adds one physically contiguous segment, which is not empty. Returns how many of its bytes the
 * list now covers: fewer than all, because of a gap or a full list, means that nothing may follow.
 */
uint64_t page_list_add(struct page_list *list, uint64_t bus, uint32_t length);
void page_list_fini(struct page_list *list);
