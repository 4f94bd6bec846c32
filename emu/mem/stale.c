#include "emu/mem/stale.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct page_copy {
	uint8_t bytes[HOST_PAGE];
	bool *written; /* while paused: which bytes DMA has changed; NULL for none */
};

/* The pages of a block that a range touches. */
struct stretch {
	unsigned int first, end;
};

static struct stretch stretch_of(const struct block *block, uint64_t start, uint64_t end)
{
	return (struct stretch){
		(MAX(start, block->address) - block->address) / HOST_PAGE,
		howmany(MIN(end - block->address, BLOCK_BYTES), HOST_PAGE),
	};
}

static void tell(const struct leaf *leaf, const struct refusal *line)
{
	struct host *host = leaf->space->pages->host;

	host->ops->explain(host, leaf->space->target.process->id, line->kind, line->name,
			   line->text);
}

static void report(struct leaf *leaf, size_t offset, const char *action)
{
	struct refusal line;

	if (leaf->stale->reported)
		return;
	refuse(&line, "stale-memory", 0,
	       "DMA %s %#" PRIx64
	       ", which was unmapped or freed while still registered. As on hardware, "
	       "the NIC keeps the old pages, which the application no longer sees; deregister first",
	       action, leaf->address + offset);
	tell(leaf, &line);
	leaf->stale->reported = true;
}

static int refuse_for_room(struct leaf *leaf, size_t offset)
{
	struct refusal line;

	refuse(&line, "stale-memory-limit", 0,
	       "DMA at %#" PRIx64 " fails: it was unmapped or freed while still registered, "
	       "and rnicemu keeps at most %s of such pages",
	       leaf->address + offset,
	       format_size(leaf->space->pages->copy_limit * HOST_PAGE).text);
	tell(leaf, &line);
	return -EFAULT;
}

/* A page of zeros; NULL past the limit. */
static struct page_copy *add_copy(struct leaf *leaf, unsigned int page)
{
	struct pages *pages = leaf->space->pages;

	if (pages->copies == pages->copy_limit)
		return NULL;
	pages->copies++;
	return leaf->stale->copies[page] = xzalloc(sizeof(struct page_copy));
}

int stale_read(struct leaf *leaf, size_t offset, void *buf, size_t length)
{
	unsigned int page = offset / HOST_PAGE;
	const struct page_copy *copy = leaf->stale->copies[page];

	if (leaf->stale->uncopied[page])
		return refuse_for_room(leaf, offset);
	if (copy)
		memcpy(buf, copy->bytes + offset % HOST_PAGE, length);
	else
		memset(buf, 0, length);
	if (page_state(leaf, page) == PAGE_ORPHAN)
		report(leaf, offset, "read from");
	return 0;
}

int stale_write(struct leaf *leaf, size_t offset, const void *buf, size_t length)
{
	unsigned int page = offset / HOST_PAGE;
	struct page_copy *copy = leaf->stale->copies[page];

	if (!copy && !leaf->stale->uncopied[page])
		copy = add_copy(leaf, page);
	if (!copy)
		return refuse_for_room(leaf, offset);
	memcpy(copy->bytes + offset % HOST_PAGE, buf, length);
	if (page_state(leaf, page) == PAGE_ORPHAN) {
		report(leaf, offset, "wrote to");
		return 0;
	}
	if (!copy->written)
		copy->written = xzalloc(HOST_PAGE);
	memset(copy->written + offset % HOST_PAGE, true, length);
	return 0;
}

void stale_forget(struct leaf *leaf, unsigned int page)
{
	struct stale *stale = leaf->stale;

	if (stale->copies[page]) {
		free(stale->copies[page]->written);
		free(stale->copies[page]);
		leaf->space->pages->copies--;
	}
	stale->copies[page] = NULL;
	stale->uncopied[page] = false;
	stale->states[page] = PAGE_LIVE;
}

static void set_state(struct leaf *leaf, unsigned int page, enum page_state state)
{
	if (!leaf->stale)
		leaf->stale = xzalloc(sizeof(*leaf->stale));
	leaf->stale->states[page] = state;
}

static void pause_page(struct leaf *leaf, unsigned int page, bool untouched)
{
	static const uint8_t zeros[HOST_PAGE];
	uint8_t bytes[HOST_PAGE];

	set_state(leaf, page, PAGE_PAUSED);
	if (untouched ||
	    pread(leaf->space->target.process->mem_fd, bytes, HOST_PAGE,
		  (off_t)(leaf->address + page * HOST_PAGE)) != HOST_PAGE ||
	    !memcmp(bytes, zeros, HOST_PAGE))
		return;
	if (add_copy(leaf, page))
		memcpy(leaf->stale->copies[page]->bytes, bytes, HOST_PAGE);
	else
		leaf->stale->uncopied[page] = true;
}

bool stale_pause(struct space *space, uint64_t start, uint64_t end)
{
	bool any = false;

	mappings_rewind(&space->mappings);
	for (struct block *block; (block = space_first_block(space, start, end));
	     start = block->address + BLOCK_BYTES) {
		struct stretch pages = stretch_of(block, start, end);
		bool untouched[BLOCK_PAGES];
		struct leaf *leaf;

		mappings_untouched(&space->mappings, block->address + pages.first * HOST_PAGE,
				   pages.end - pages.first, untouched + pages.first);
		LIST_FOREACH(leaf, &block->leaves, link) {
			for (unsigned int page = pages.first; page < pages.end; page++) {
				if (!leaf->pins[page] || page_state(leaf, page) == PAGE_ORPHAN)
					continue;
				if (page_state(leaf, page) == PAGE_LIVE)
					pause_page(leaf, page, untouched[page]);
				any = true;
			}
		}
	}
	return any;
}

static void resume_page(struct leaf *leaf, unsigned int page)
{
	const struct page_copy *copy = leaf->stale->copies[page];

	for (size_t at = 0, stop; copy && copy->written && at < HOST_PAGE; at = stop) {
		for (stop = at + 1; stop < HOST_PAGE && copy->written[stop] == copy->written[at];)
			stop++;
		if (copy->written[at])
			process_write(leaf->space->target.process,
				      leaf->address + page * HOST_PAGE + at, copy->bytes + at,
				      stop - at);
	}
	stale_forget(leaf, page);
}

static void orphan_page(struct leaf *leaf, unsigned int page)
{
	set_state(leaf, page, PAGE_ORPHAN);
	if (leaf->stale->copies[page] && leaf->stale->copies[page]->written)
		report(leaf, page * HOST_PAGE, "wrote to");
	leaf_lose_page(leaf);
}

static bool is_gone(struct leaf *leaf, unsigned int page, enum page_fate fate)
{
	const struct mapping *mapping;

	if (fate == FATE_GONE)
		return true;
	mapping = mappings_at(&leaf->space->mappings, leaf->address + page * HOST_PAGE);
	return !mapping || (fate == FATE_PRIVATE_GONE && !mapping->shared);
}

static void settle_page(struct leaf *leaf, unsigned int page, enum page_fate fate)
{
	enum page_state state = page_state(leaf, page);

	if (!leaf->pins[page] || state == PAGE_ORPHAN || (fate != FATE_KEPT && state == PAGE_LIVE))
		return;
	if (is_gone(leaf, page, fate))
		orphan_page(leaf, page);
	else if (state == PAGE_PAUSED)
		resume_page(leaf, page);
}

void stale_settle(struct space *space, uint64_t start, uint64_t end, enum page_fate fate)
{
	for (struct block *block; (block = space_first_block(space, start, end));) {
		struct stretch pages = stretch_of(block, start, end);

		start = block->address + BLOCK_BYTES;
		for (struct leaf *leaf = LIST_FIRST(&block->leaves), *next; leaf; leaf = next) {
			next = LIST_NEXT(leaf, link);
			mappings_rewind(&space->mappings);
			for (unsigned int page = pages.first; page < pages.end; page++)
				settle_page(leaf, page, fate);
		}
	}
}
