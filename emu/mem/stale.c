#include "emu/mem/stale.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One step of a release deals with this many blocks. */
#define STEP_BLOCKS 256

struct page_copy {
	uint8_t bytes[HOST_PAGE];
	/* For a page that is paused or whose content is unseen: the bytes that DMA has written. */
	bool *written;
};

/* Stands in for the record of a frame for which there was no memory. Nothing ever changes it. */
static struct stale exhausted = {
	.reported = true,
	.states = { [0 ... BLOCK_PAGES - 1] = PAGE_ORPHAN },
	.contents = { [0 ... BLOCK_PAGES - 1] = CONTENT_NO_ROOM },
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

static void tell(const struct bus_frame *frame, const struct refusal *line)
{
	struct host *host = frame->space->pages->host;

	host->ops->explain(host, frame->space->target.process->id, line->kind, line->name,
			   line->text);
}

static void report(struct bus_frame *frame, size_t offset, const char *action)
{
	struct refusal line;

	if (frame->stale->reported)
		return;
	refuse(&line, "stale-memory", 0,
	       "DMA %s %#" PRIx64
	       ", which was unmapped or freed while still registered. As on hardware, "
	       "the NIC keeps the old pages, which the application no longer sees; deregister first",
	       action, frame->address + offset);
	tell(frame, &line);
	frame->stale->reported = true;
}

static int refuse_for_room(struct bus_frame *frame, size_t offset)
{
	struct refusal line;

	refuse_as(&line, NOTE_EMULATOR, "stale-memory-limit", 0,
		  "DMA at %#" PRIx64 " fails: memory there was unmapped or freed while still "
		  "registered, and rnicemu has no room for a copy (it keeps at most %s of such "
		  "pages); deregister first",
		  frame->address + offset,
		  format_size(frame->space->pages->copy_limit * HOST_PAGE).text);
	tell(frame, &line);
	return -EFAULT;
}

static int refuse_unseen(struct bus_frame *frame, size_t offset)
{
	struct refusal line;

	refuse_as(&line, NOTE_EMULATOR, "stale-memory-unseen", 0,
		  "DMA fails to read %#" PRIx64 ", which was unmapped or freed while still "
		  "registered. Hardware would read the old pages, but they were gone before "
		  "rnicemu could copy them; deregister first",
		  frame->address + offset);
	tell(frame, &line);
	return -EFAULT;
}

/* A page of zeros; NULL if there is no room. */
static struct page_copy *add_copy(struct bus_frame *frame, unsigned int page)
{
	struct pages *pages = frame->space->pages;
	struct page_copy *copy;

	if (pages->copies == pages->copy_limit)
		return NULL;
	copy = frame->stale->copies[page] = calloc(1, sizeof(*copy));
	pages->copies += copy != NULL;
	return copy;
}

static bool was_written(const struct page_copy *copy, size_t offset, size_t length)
{
	return copy && copy->written && !memchr(copy->written + offset, false, length);
}

int stale_read(struct bus_frame *frame, size_t offset, void *buf, size_t length)
{
	unsigned int page = offset / HOST_PAGE;
	const struct page_copy *copy = frame->stale->copies[page];
	enum page_content content = frame->stale->contents[page];

	if (content == CONTENT_NO_ROOM)
		return refuse_for_room(frame, offset);
	if (content == CONTENT_UNSEEN && !was_written(copy, offset % HOST_PAGE, length))
		return refuse_unseen(frame, offset);
	if (copy)
		memcpy(buf, copy->bytes + offset % HOST_PAGE, length);
	else
		memset(buf, 0, length);
	if (page_state(frame, page) == PAGE_ORPHAN)
		report(frame, offset, "read from");
	return 0;
}

static bool mark_written(struct page_copy *copy, size_t offset, size_t length)
{
	if (!copy->written)
		copy->written = calloc(HOST_PAGE, sizeof(*copy->written));
	if (copy->written)
		memset(copy->written + offset, true, length);
	return copy->written;
}

int stale_write(struct bus_frame *frame, size_t offset, const void *buf, size_t length)
{
	unsigned int page = offset / HOST_PAGE;
	struct page_copy *copy = frame->stale->copies[page];
	enum page_content content = frame->stale->contents[page];
	bool paused = page_state(frame, page) == PAGE_PAUSED;

	if (!copy && content != CONTENT_NO_ROOM)
		copy = add_copy(frame, page);
	if (!copy)
		return refuse_for_room(frame, offset);
	if ((paused || content == CONTENT_UNSEEN) &&
	    !mark_written(copy, offset % HOST_PAGE, length))
		return refuse_for_room(frame, offset);
	memcpy(copy->bytes + offset % HOST_PAGE, buf, length);
	if (!paused)
		report(frame, offset, "wrote to");
	return 0;
}

void stale_forget(struct bus_frame *frame, unsigned int page)
{
	struct stale *stale = frame->stale;

	if (stale == &exhausted)
		return;
	if (stale->copies[page]) {
		free(stale->copies[page]->written);
		free(stale->copies[page]);
		frame->space->pages->copies--;
	}
	stale->copies[page] = NULL;
	stale->contents[page] = CONTENT_KEPT;
	stale->states[page] = PAGE_LIVE;
}

void stale_free(struct bus_frame *frame)
{
	if (frame->stale != &exhausted)
		free(frame->stale);
}

static bool make_record(struct bus_frame *frame)
{
	if (!frame->stale)
		frame->stale = calloc(1, sizeof(*frame->stale));
	return frame->stale;
}

static void pause_page(struct bus_frame *frame, unsigned int page, bool untouched)
{
	static const uint8_t zeros[HOST_PAGE];
	uint8_t bytes[HOST_PAGE];

	/* With no record it stays live, and is dealt with once it has gone. */
	if (!make_record(frame))
		return;
	frame->stale->states[page] = PAGE_PAUSED;
	if (untouched)
		return;
	if (process_read(frame->space->target.process, frame->address + page * HOST_PAGE, bytes,
			 HOST_PAGE))
		frame->stale->contents[page] = CONTENT_UNSEEN;
	else if (!memcmp(bytes, zeros, HOST_PAGE))
		return;
	else if (add_copy(frame, page))
		memcpy(frame->stale->copies[page]->bytes, bytes, HOST_PAGE);
	else
		frame->stale->contents[page] = CONTENT_NO_ROOM;
}

static bool fate_takes(enum page_fate fate, const struct mapping *mapping)
{
	return fate == FATE_GONE ||
	       fate == (mapping->shared ? FATE_SHARED_GONE : FATE_PRIVATE_GONE);
}

static void pause_in_block(struct space *space, const struct block *block, struct stretch pages)
{
	enum page_presence presence[BLOCK_PAGES];
	struct bus_frame *frame;

	mappings_presence(&space->mappings, block->address + pages.first * HOST_PAGE,
			  pages.end - pages.first, presence + pages.first);
	LIST_FOREACH(frame, &block->frames, link)
		for (unsigned int page = pages.first; page < pages.end; page++)
			if (frame->pins[page] && page_state(frame, page) == PAGE_LIVE)
				pause_page(frame, page, presence[page] == PRESENCE_UNTOUCHED);
}

void stale_pause(struct space *space, uint64_t start, uint64_t end, enum page_fate fate)
{
	mappings_rewind(&space->mappings);
	for (const struct block *block; (block = space_first_block(space, start, end));) {
		uint64_t stop = MIN(end, block->address + BLOCK_BYTES);
		const struct mapping *mapping;

		start = MAX(start, block->address);
		mapping = mappings_from(&space->mappings, start);
		if (!mapping)
			return;
		start = MAX(start, mapping->start);
		if (start >= stop)
			continue;
		stop = MIN(stop, mapping->end);
		if (fate_takes(fate, mapping))
			pause_in_block(space, block, stretch_of(block, start, stop));
		start = stop;
	}
}

static void resume_page(struct bus_frame *frame, unsigned int page)
{
	const struct page_copy *copy = frame->stale->copies[page];

	for (size_t at = 0, stop; copy && copy->written && at < HOST_PAGE; at = stop) {
		for (stop = at + 1; stop < HOST_PAGE && copy->written[stop] == copy->written[at];)
			stop++;
		if (copy->written[at])
			process_write(frame->space->target.process,
				      frame->address + page * HOST_PAGE + at, copy->bytes + at,
				      stop - at);
	}
	stale_forget(frame, page);
}

/* With no memory for a record, all DMA to the frame fails, which still keeps it off a new owner. */
static void orphan_frame(struct bus_frame *frame)
{
	frame->stale = &exhausted;
	while (frame->mapped)
		frame_lose_page(frame);
}

static void orphan_page(struct bus_frame *frame, unsigned int page)
{
	if (!make_record(frame)) {
		orphan_frame(frame);
		return;
	}
	if (page_state(frame, page) == PAGE_LIVE)
		frame->stale->contents[page] = CONTENT_UNSEEN;
	frame->stale->states[page] = PAGE_ORPHAN;
	if (frame->stale->copies[page] && frame->stale->copies[page]->written)
		report(frame, page * HOST_PAGE, "wrote to");
	frame_lose_page(frame);
}

static bool has_address(const struct bus_frame *frame, unsigned int page)
{
	return frame->pins[page] && page_state(frame, page) != PAGE_ORPHAN;
}

static void apply_fate_to_page(struct bus_frame *frame, unsigned int page, enum page_fate fate)
{
	bool paused = page_state(frame, page) == PAGE_PAUSED;
	bool gone = fate == FATE_KEPT ? !mappings_at(&frame->space->mappings,
						     frame->address + page * HOST_PAGE) :
					paused;

	if (gone)
		orphan_page(frame, page);
	else if (paused)
		resume_page(frame, page);
}

void stale_apply_fate(struct space *space, uint64_t start, uint64_t end, enum page_fate fate)
{
	for (struct block *block; (block = space_first_block(space, start, end));) {
		struct stretch pages = stretch_of(block, start, end);

		start = block->address + BLOCK_BYTES;
		for (struct bus_frame *frame = LIST_FIRST(&block->frames), *next; frame;
		     frame = next) {
			next = LIST_NEXT(frame, link);
			mappings_rewind(&space->mappings);
			for (unsigned int page = pages.first; page < pages.end; page++)
				if (has_address(frame, page))
					apply_fate_to_page(frame, page, fate);
		}
	}
}

bool stale_release(struct space *space, uint64_t start, uint64_t end, enum page_fate fate)
{
	if (fate == FATE_KEPT || !space_first_block(space, start, end))
		return false;
	if (fate != FATE_GONE) {
		const struct mapping *mapping;

		mappings_rewind(&space->mappings);
		mapping = mappings_at(&space->mappings, start);
		if (mapping && !fate_takes(fate, mapping))
			return false;
	}
	space->released_start = start;
	space->released_end = end;
	return true;
}

void stale_catch_up(struct bus_frame *frame)
{
	uint64_t start = frame->space->released_start, end = frame->space->released_end;
	struct stretch pages;

	if (!frame->block || end <= frame->address || frame->address + BLOCK_BYTES <= start)
		return;
	pages = stretch_of(frame->block, start, end);
	for (unsigned int page = pages.first; page < pages.end; page++)
		if (has_address(frame, page))
			orphan_page(frame, page);
}

bool stale_release_step(struct space *space)
{
	for (unsigned int i = 0; i < STEP_BLOCKS; i++) {
		struct block *block =
			space_first_block(space, space->released_start, space->released_end);
		uint64_t block_end;

		if (!block) {
			space->released_start = space->released_end = 0;
			return false;
		}
		block_end = block->address + BLOCK_BYTES;
		for (struct bus_frame *frame = LIST_FIRST(&block->frames), *next; frame;
		     frame = next) {
			next = LIST_NEXT(frame, link);
			stale_catch_up(frame);
		}
		space->released_start = block_end;
	}
	return true;
}
