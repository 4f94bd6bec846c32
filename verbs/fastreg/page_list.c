#include "verbs/fastreg/page_list.h"

#include <stdlib.h>
#include <string.h>

/* Room may be billions, so arrays double as they fill. One that cannot stays as it is. */
static void *grown(struct page_list *list, void *array, size_t size)
{
	void *larger;

	if (list->count && !is_pow2(list->count))
		return array;
	larger = reallocarray(array, MAX(1, 2 * (size_t)list->count), size);
	list->lacked_memory = !larger;
	return larger ? larger : array;
}

static uint64_t add_extent(struct page_list *list, uint64_t bus, uint32_t length)
{
	if (list->count == list->room)
		return 0;
	list->extents = grown(list, list->extents, sizeof(*list->extents));
	if (list->lacked_memory)
		return 0;
	list->extents[list->count++] =
		(struct key_extent){ .addr = bus, .key = RESERVED_LKEY, .length = length };
	return length;
}

static uint64_t add_pages(struct page_list *list, uint64_t bus, uint32_t length)
{
	uint64_t page = align_down(bus, list->page_size), covered = bus;

	/* Off a page boundary, a segment may only go on exactly where the last one ended. */
	if (list->segments && (list->end | bus) % list->page_size) {
		if (bus != list->end)
			return 0;
		page += list->page_size;
	}
	for (; page < bus + length; page += list->page_size) {
		/* As in the kernel, the last page that was stored does not count as covered. */
		if (list->count == list->room)
			return covered - bus;
		list->pages = grown(list, list->pages, sizeof(*list->pages));
		if (list->lacked_memory)
			return 0;
		list->pages[list->count++] = page;
		covered = MAX(page, bus);
	}
	return length;
}

uint64_t page_list_add(struct page_list *list, uint64_t bus, uint32_t length)
{
	uint64_t taken = (list->gaps ? add_extent : add_pages)(list, bus, length);

	if (!list->segments)
		list->iova = bus;
	list->segments += taken != 0;
	list->length += taken;
	list->end = bus + taken;
	return taken;
}

void page_list_fini(struct page_list *list)
{
	free(list->pages);
	free(list->extents);
}
