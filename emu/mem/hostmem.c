#include "emu/mem/hostmem.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "emu/mem/alias.h"
#include "emu/mem/stale.h"
#include "util/prefetch.h"
#include "util/shared_copy.h"

/* The bytes of the latest page fault appear on the bus at their address plus this. */
#define FAULT_WINDOW (UINT64_C(1) << 63)
/* Linux's mlx5 driver maps as much of the rest of a message along with the page that faults. */
#define FAULT_AHEAD_MAX (4 * MiB)

struct hostmem {
	struct phys_mem phys;
	struct pages pages;
	struct {
		struct space *space;
		uint64_t bus, length;
	} fault;
	uint64_t epoch;	    /* changes at each sync; within one, mappings are taken to stand */
	const void *unread; /* as of the last sync of reads */
	struct dma_queue queue;
};

/* Where a bus address leads, for `length` bytes. */
struct destination {
	struct space *space;
	uint64_t address;
	size_t length;
	struct bus_frame *stale; /* its frame, if the page is not live */
	uint8_t *ring;		 /* the daemon's own address for it, if it is in the ring arena */
};

static struct hostmem *hostmem_of(struct phys_mem *phys)
{
	return container_of(phys, struct hostmem, phys);
}

static void flush(struct hostmem *mem)
{
	dma_flush_reads(&mem->queue);
	hostmem_sync_writes(mem);
}

static int phys_open(struct phys_mem *phys, struct process *process, struct pin **pin,
		     struct refusal *why)
{
	return pages_open(&hostmem_of(phys)->pages, process, pin, why);
}

static int phys_survey(struct phys_mem *phys, struct pin *pin, uint64_t address, unsigned int flags,
		       struct survey *survey, struct refusal *why)
{
	return pages_survey(pin, address, flags, survey, why);
}

static int phys_pin(struct phys_mem *phys, struct pin **pin, const struct page_range *range,
		    uint64_t *bus, struct refusal *why)
{
	return pages_pin(pin, range, bus, why);
}

static bool phys_unpin(struct phys_mem *phys, struct pin *pin)
{
	struct hostmem *mem = hostmem_of(phys);

	flush(mem);
	mem->fault.length = 0;
	return pages_unpin(pin);
}

/* NULL if memory is short. */
static struct page_table *table_of(struct pin *pin, struct refusal *why)
{
	struct space *space = pin->space;

	if (!space->fault_mappings.process) {
		mappings_open(&space->fault_mappings, space->target.process);
		mappings_rewind(&space->fault_mappings);
	}
	if (!pin->table)
		pin->table = page_table_new(why);
	return pin->table;
}

/* The mapping in which the access ends, or NULL if DMA may not use all of it. */
static const struct mapping *check_mappings(struct hostmem *mem, struct space *space,
					    const struct page_request *request, struct refusal *why)
{
	struct mappings *mappings = &space->fault_mappings;
	const struct mapping *mapping;
	uint64_t at = request->address;

	if (space->fault_epoch != mem->epoch || at < mappings->current.start)
		mappings_rewind(mappings);
	space->fault_epoch = mem->epoch;
	while ((mapping = mapping_for_dma(mappings, at, request->write, why)) &&
	       mapping->end - request->address < request->length)
		at = mapping->end;
	return mapping;
}

static int64_t phys_fault(struct phys_mem *phys, struct pin *pin,
			  const struct page_request *request, uint64_t *bus, struct refusal *why)
{
	struct hostmem *mem = hostmem_of(phys);
	struct space *space = pin->space;
	struct page_table *table = table_of(pin, why);
	const struct mapping *last = table ? check_mappings(mem, space, request, why) : NULL;
	uint64_t end = request->address + request->length, limit;
	struct page_gaps gaps;

	if (!last)
		return -why->code;
	mem->fault.space = space;
	mem->fault.length = request->length;
	*bus = mem->fault.bus = FAULT_WINDOW + request->address;
	gaps = page_table_gaps(table, &space->fault_mappings, request->address, end);
	if (gaps.unmapped == end)
		return 0;
	limit = MIN(last->end, end + MIN(request->ahead, FAULT_AHEAD_MAX));
	if (gaps.absent != end &&
	    page_faults_serve(&space->faults, space->target.process, gaps.absent, end, limit, why))
		return -why->code;
	return page_table_fill(table, &space->fault_mappings, gaps.unmapped, limit, why);
}

static int64_t phys_map(struct phys_mem *phys, struct pin *pin, uint64_t address, uint64_t length,
			struct refusal *why)
{
	struct page_table *table = table_of(pin, why);
	struct mappings *mappings = &pin->space->fault_mappings;

	if (address >= ADDRESS_LIMIT)
		return 0;
	return table ? page_table_fill(table, mappings, address, address + length, why) : -ENOMEM;
}

static uint64_t phys_invalidations(struct phys_mem *phys, struct pin *pin)
{
	if (!pin->table)
		return 0;
	page_table_sweep(pin->table, &pin->space->fault_mappings);
	return pin->table->invalidations;
}

struct hostmem *hostmem_new(const struct device_config *config, struct host *host)
{
	static const struct phys_ops ops = { phys_open,	 phys_survey, phys_pin,		 phys_unpin,
					     phys_fault, phys_map,    phys_invalidations };
	struct hostmem *mem = xzalloc(sizeof(*mem));

	mem->phys.ops = &ops;
	mem->pages.config = config->memory;
	mem->pages.seed = config->nic.seed;
	mem->pages.copy_limit = installed_pages() / 4;
	mem->pages.host = mem->queue.host = host;
	return mem;
}

void hostmem_prefetch(const struct hostmem *mem)
{
	PREFETCH_OBJECT(mem->epoch);
	dma_prefetch(&mem->queue);
}

void hostmem_free(struct hostmem *mem)
{
	free(mem);
}

struct phys_mem *hostmem_phys(struct hostmem *mem)
{
	return &mem->phys;
}

static __always_inline bool resolve(struct hostmem *mem, uint64_t bus, size_t length,
				    struct destination *to)
{
	size_t in_page = bus % HOST_PAGE;
	struct bus_frame *frame;
	unsigned int page;

	if (unlikely(bus >= FAULT_WINDOW)) {
		if (bus != mem->fault.bus || length > mem->fault.length)
			return false;
		*to = (struct destination){ mem->fault.space, bus - FAULT_WINDOW,
					    .length = length };
		return true;
	}
	frame = pages_frame_at(&mem->pages, bus);
	if (unlikely(!frame))
		return false;
	if (unlikely(frame->space->released_end))
		stale_catch_up(frame);
	page = placement_page(&frame->place, bus / HOST_PAGE % BLOCK_PAGES);
	*to = (struct destination){
		.space = frame->space,
		.address = frame->address + page * HOST_PAGE + in_page,
		.length = MIN(length, HOST_PAGE - in_page),
		.stale = page_state(frame, page) == PAGE_LIVE ? NULL : frame,
	};
	if (!to->stale && frame->space->target.process)
		to->ring = process_ring_at(frame->space->target.process, to->address);
	if (!to->stale && !to->ring)
		to->address = alias_translate(frame, page, to->address);
	return frame->pins[page];
}

/* Reads are made in order: a record may be private, and the ring that it speaks of not. */
static void read_ring(struct hostmem *mem, uint8_t *buf, const struct destination *from)
{
	if (unlikely(mem->queue.reads.count))
		dma_flush_reads(&mem->queue);
	copy_from_shared(buf, from->ring, from->length);
}

/* A payload goes by address even into a ring, so that it stays in order with its other pieces. */
static struct dma_target *target_of_write(const struct destination *to, unsigned int flags)
{
	return to->ring && flags & (DMA_COPY | DMA_COMPLETION) ? &to->space->rings :
								 &to->space->target;
}

int hostmem_read(struct hostmem *mem, uint64_t bus, void *buf, size_t length)
{
	struct destination from;
	int err = 0;

	for (size_t done = 0; !err && done < length; done += from.length) {
		uint8_t *piece = (uint8_t *)buf + done;

		if (unlikely(!resolve(mem, bus + done, length - done, &from)))
			return -EFAULT;
		if (unlikely(from.stale))
			err = stale_read(from.stale, from.address % BLOCK_BYTES, piece,
					 from.length);
		else if (from.ring)
			read_ring(mem, piece, &from);
		else if (unlikely(!from.space->target.process))
			memcpy(piece, (void *)(uintptr_t)from.address, from.length);
		else
			dma_queue_read(&mem->queue, &from.space->target, from.address, piece,
				       from.length);
	}
	return err;
}

int hostmem_write(struct hostmem *mem, uint64_t bus, const void *buf, size_t length,
		  unsigned int flags)
{
	struct destination to;
	int err = 0;

	for (size_t done = 0; !err && done < length; done += to.length) {
		const uint8_t *piece = (const uint8_t *)buf + done;

		if (unlikely(!resolve(mem, bus + done, length - done, &to)))
			return -EFAULT;
		if (unlikely(to.stale))
			err = stale_write(to.stale, to.address % BLOCK_BYTES, piece, to.length);
		else if (unlikely(!to.space->target.process))
			memcpy((void *)(uintptr_t)to.address, piece, to.length);
		else
			dma_queue_write(&mem->queue, target_of_write(&to, flags), to.address, piece,
					to.length,
					done + to.length < length ? flags & ~DMA_RELEASE : flags);
	}
	return err;
}

int hostmem_sync_reads(struct hostmem *mem)
{
	dma_flush_reads(&mem->queue);
	mem->epoch++;
	mem->unread = mem->queue.unread;
	mem->queue.unread = NULL;
	return mem->unread ? -EFAULT : 0;
}

const void *hostmem_read_failure(struct hostmem *mem, struct refusal *why)
{
	*why = mem->queue.read_failure;
	return mem->unread;
}

bool hostmem_take_loss(struct hostmem *mem, struct dma_loss *loss)
{
	return dma_take_loss(&mem->queue, loss);
}

void hostmem_sync_writes(struct hostmem *mem)
{
	dma_flush_writes(&mem->queue);
	mem->epoch++;
}

/* NULL if the process has no pins. */
static struct space *flushed_space(struct hostmem *mem, const struct process *process)
{
	flush(mem);
	return pages_find_space(&mem->pages, process);
}

uint64_t hostmem_attach_alias(struct hostmem *mem, struct alias *alias, uint64_t start)
{
	struct space *space = flushed_space(mem, alias->process);

	return space ? alias_attach(alias, space, start) : alias->original + alias->length;
}

uint64_t hostmem_first_pinned(struct hostmem *mem, const struct process *process, uint64_t start,
			      uint64_t end)
{
	const struct space *space = pages_find_space(&mem->pages, process);
	const struct block *block = space ? space_first_block(space, start, end) : NULL;

	return block ? MAX(start, block->address) : end;
}

void hostmem_unmap_begin(struct hostmem *mem, const struct process *process, uint64_t start,
			 uint64_t end, enum page_fate fate)
{
	struct space *space = flushed_space(mem, process);

	if (space)
		stale_pause(space, start, end, fate);
}

void hostmem_unmap_end(struct hostmem *mem, const struct process *process, uint64_t start,
		       uint64_t end, enum page_fate fate)
{
	struct space *space = flushed_space(mem, process);

	if (space)
		stale_apply_fate(space, start, end, fate);
}

bool hostmem_released(struct hostmem *mem, const struct process *process, uint64_t start,
		      uint64_t end, enum page_fate fate)
{
	struct space *space = flushed_space(mem, process);

	return space && stale_release(space, start, end, fate);
}

bool hostmem_released_step(struct hostmem *mem, const struct process *process)
{
	struct space *space = flushed_space(mem, process);

	return space && stale_release_step(space);
}
