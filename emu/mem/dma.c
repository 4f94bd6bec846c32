#include "emu/mem/dma.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "emu/mem/watch.h"

/*
 * The kernel copies each local vector apart from the others, and on x86 such copies become visible
 * in order. Elsewhere it takes a remote vector, which costs a second lookup of the page.
 */
#if defined(__x86_64__) || defined(__i386__)
#define STORES_ARE_ORDERED true
#else
#define STORES_ARE_ORDERED false
#endif

static void report_lost(struct dma_queue *queue, const struct process *process, uint64_t address)
{
	char line[160];

	snprintf(
		line, sizeof(line),
		"DMA at %#" PRIx64
		" is lost: registered memory was unmapped by a call that rnicemu cannot see; deregister it first",
		address);
	queue->host->ops->explain(queue->host, process->id, NOTE_MISTAKE, "dma-lost", line);
}

/* The daemon has yet to read of it. The page is about to be an orphan whose content is unknown. */
static bool is_being_unmapped(const struct process *process, uint64_t address)
{
	uint8_t byte;

	return process->watch && watch_is_changing(process->watch) &&
	       process_read(process, address, &byte, sizeof(byte));
}

/* The file also reaches pages that have been made read-only since they were pinned. */
static void copy_by_file(struct dma_queue *queue, const struct process *process, uint64_t address,
			 void *buf, size_t length, bool write)
{
	ssize_t done = process->stopped ? 0 :
		       write		? pwrite(process->mem_fd, buf, length, (off_t)address) :
					  pread(process->mem_fd, buf, length, (off_t)address);

	if (done == (ssize_t)length)
		return;
	if (done && write && is_being_unmapped(process, address + MAX(done, 0)))
		return;
	/* Nothing at all means that the process has gone. */
	if (done)
		report_lost(queue, process, address + MAX(done, 0));
	if (!write) {
		memset(buf, 0, length);
		queue->read_error = -EFAULT;
	}
}

static void finish_by_file(struct dma_queue *queue, struct dma_lane *lane, size_t done, bool write)
{
	struct iovec *local = lane->local, *remote = lane->remote;

	while (remote < lane->remote + lane->remotes) {
		size_t piece = MIN(local->iov_len, remote->iov_len);

		if (done) {
			piece = MIN(piece, done);
			done -= piece;
		} else {
			copy_by_file(queue, lane->target->process, (uintptr_t)remote->iov_base,
				     local->iov_base, piece, write);
		}
		*local = (struct iovec){ (char *)local->iov_base + piece, local->iov_len - piece };
		*remote =
			(struct iovec){ (char *)remote->iov_base + piece, remote->iov_len - piece };
		local += !local->iov_len;
		remote += !remote->iov_len;
	}
}

/*
 * A pid outlives its address space. The call takes the address space once, and stops at the first
 * bad vector, so with the guard first it moves nothing after an exec.
 */
static ssize_t copy_by_pid(struct dma_lane *lane, bool write)
{
	const struct process *process = lane->target->process;
	uint8_t byte = 0;
	ssize_t done;

	lane->local_guard = (struct iovec){ &byte, sizeof(byte) };
	lane->remote_guard = (struct iovec){ (void *)(uintptr_t)process->exec_guard, sizeof(byte) };
	done = (write ? process_vm_writev :
			process_vm_readv)(process->pid, lane->guarded_local, 1 + lane->locals,
					  lane->guarded_remote, 1 + lane->remotes, 0);
	return done > 0 ? done - (ssize_t)sizeof(byte) : done;
}

/*
 * The file needs no guard, and for one or two small vectors it is quicker than a single call by
 * pid. That makes up for most of what the guard costs a small message's other transfers.
 */
static bool read_few_by_file(const struct dma_lane *lane, size_t total)
{
	if (lane->locals > 2 || lane->remotes != lane->locals || total > 4 * KiB ||
	    lane->local->iov_len != lane->remote->iov_len)
		return false;
	for (unsigned int i = 0; i < lane->locals; i++)
		if (process_read(lane->target->process, (uintptr_t)lane->remote[i].iov_base,
				 lane->local[i].iov_base, lane->local[i].iov_len))
			return false;
	return true;
}

static void run_lane(struct dma_queue *queue, struct dma_lane *lane, bool write)
{
	struct dma_target *target = lane->target;
	size_t total = 0;
	ssize_t done = 0;

	for (unsigned int i = 0; i < lane->remotes; i++)
		total += lane->remote[i].iov_len;
	if (total && !target->process->stopped && !target->by_file)
		done = !write && read_few_by_file(lane, total) ? (ssize_t)total :
								 copy_by_pid(lane, write);
	if (unlikely(done != (ssize_t)total)) {
		target->by_file |= done < 0 && errno != EFAULT && errno != ENOMEM;
		finish_by_file(queue, lane, MAX(done, 0), write);
	}
	lane->locals = lane->remotes = 0;
}

static void run_lanes(struct dma_queue *queue, struct dma_lanes *lanes, bool write)
{
	for (unsigned int i = 0; i < lanes->count; i++)
		run_lane(queue, &lanes->lanes[i], write);
	lanes->count = 0;
}

void dma_flush_reads(struct dma_queue *queue)
{
	run_lanes(queue, &queue->reads, false);
}

static inline struct dma_lane *find_lane(struct dma_lanes *lanes, const struct dma_target *target)
{
	for (unsigned int i = 0; i < lanes->count; i++)
		if (lanes->lanes[i].target == target)
			return &lanes->lanes[i];
	return NULL;
}

static void join_lanes(struct dma_lane *to, struct dma_lane *from)
{
	memcpy(to->local + to->locals, from->local, from->locals * sizeof(struct iovec));
	memcpy(to->remote + to->remotes, from->remote, from->remotes * sizeof(struct iovec));
	to->locals += from->locals;
	to->remotes += from->remotes;
	from->locals = from->remotes = 0;
}

void dma_flush_writes(struct dma_queue *queue)
{
	if (queue->writes.count) {
		struct dma_lane *last = &queue->writes.lanes[queue->writes.count - 1];
		struct dma_lane *completions = find_lane(&queue->completions, last->target);

		if (completions)
			join_lanes(last, completions);
	}
	run_lanes(queue, &queue->writes, true);
	run_lanes(queue, &queue->completions, true);
	queue->write_copies.used = queue->completion_copies.used = 0;
}

/* One with room for two more vectors on each side, or NULL. */
static inline struct dma_lane *open_lane(struct dma_lanes *lanes, struct dma_target *target)
{
	struct dma_lane *lane = find_lane(lanes, target);

	if (lane)
		return MAX(lane->locals, lane->remotes) + 2 <= DMA_LANE_VECTORS ? lane : NULL;
	if (lanes->count == DMA_LANES)
		return NULL;
	lane = &lanes->lanes[lanes->count++];
	lane->target = target;
	return lane;
}

static inline void append(struct iovec *vectors, unsigned int *count, uintptr_t base, size_t length,
			  bool apart)
{
	if (!apart && *count &&
	    (uintptr_t)vectors[*count - 1].iov_base + vectors[*count - 1].iov_len == base)
		vectors[*count - 1].iov_len += length;
	else
		vectors[(*count)++] = (struct iovec){ (void *)base, length };
}

/* With `ordered`, these bytes become visible after those that are already in the lane. */
static inline void add_to_lane(struct dma_lane *lane, uint64_t address, const void *buf,
			       size_t length, bool ordered)
{
	append(lane->local, &lane->locals, (uintptr_t)buf, length, ordered);
	append(lane->remote, &lane->remotes, address, length, ordered && !STORES_ARE_ORDERED);
}

void dma_queue_read(struct dma_queue *queue, struct dma_target *target, uint64_t address, void *buf,
		    size_t length)
{
	struct dma_lane *lane;

	while (unlikely(!(lane = open_lane(&queue->reads, target))))
		dma_flush_reads(queue);
	add_to_lane(lane, address, buf, length, false);
}

void dma_queue_write(struct dma_queue *queue, struct dma_target *target, uint64_t address,
		     const void *buf, size_t length, unsigned int flags)
{
	bool completion = flags & DMA_COMPLETION, copy = flags & (DMA_COPY | DMA_COMPLETION);
	struct dma_lanes *lanes = completion ? &queue->completions : &queue->writes;
	struct dma_copies *copies = completion ? &queue->completion_copies : &queue->write_copies;
	struct dma_lane *lane;

	if (copy && length > sizeof(copies->bytes) - copies->used)
		dma_flush_writes(queue);
	while (unlikely(!(lane = open_lane(lanes, target))))
		dma_flush_writes(queue);
	if (copy) {
		buf = memcpy(copies->bytes + copies->used, buf, length);
		copies->used += length;
	}
	if (!(flags & DMA_RELEASE)) {
		add_to_lane(lane, address, buf, length, completion);
		return;
	}
	if (length > 1)
		add_to_lane(lane, address, buf, length - 1, false);
	add_to_lane(lane, address + length - 1, (const char *)buf + length - 1, 1, true);
}
