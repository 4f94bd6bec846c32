#include "emu/mem/dma.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "emu/mem/dma_failure.h"
#include "emu/mem/watch.h"
#include "util/prefetch.h"
#include "util/shared_copy.h"

/*
 * The kernel copies each local vector apart from the others, and on x86 such copies become visible
 * in order. Elsewhere it takes a remote vector, which costs a second lookup of the page.
 */
#if defined(__x86_64__) || defined(__i386__)
#define STORES_ARE_ORDERED true
#else
#define STORES_ARE_ORDERED false
#endif

/* One transfer may need a vector for its first word, one for its last, and one between them. */
#define TRANSFER_VECTORS 3

/* The file needs no guard, and up to this size it takes half the time of a call by pid. */
#define FILE_IS_QUICKER (4 * KiB)

/* A stretch of a batch that lies in one local vector, one remote vector and one part. */
struct piece {
	const struct process *process;
	struct dma_origin origin;
	uint64_t address;
	uint8_t *buf;
	size_t length;
};

/* The daemon has yet to read of it. The page is about to be an orphan whose content is unknown. */
static bool is_being_unmapped(const struct process *process, uint64_t address)
{
	uint8_t byte;

	return process->watch && watch_is_changing(process->watch) &&
	       process_read(process, address, &byte, sizeof(byte));
}

/* The file also reaches private pages that have been protected since they were pinned. */
static size_t copy_by_file(const struct piece *piece, bool write)
{
	int fd = piece->process->mem_fd;
	ssize_t done;

	if (piece->process->stopped)
		return 0;
	done = write ? pwrite(fd, piece->buf, piece->length, (off_t)piece->address) :
		       pread(fd, piece->buf, piece->length, (off_t)piece->address);
	return MAX(done, 0);
}

static void read_piece(struct dma_queue *queue, const struct piece *piece)
{
	size_t done = copy_by_file(piece, false);
	const void *unread;

	if (done == piece->length)
		return;
	memset(piece->buf + done, 0, piece->length - done);
	unread = realign_destination(&queue->realigner, piece->buf + done);
	if (queue->unread && queue->unread < unread)
		return;
	queue->unread = unread;
	explain_dma_failure(piece->process, piece->address + done, false, &queue->read_failure);
}

static bool has_failed(const struct dma_queue *queue, const void *stream)
{
	for (unsigned int i = 0; i < queue->failure_count; i++)
		if (queue->failures[i].origin.stream == stream)
			return true;
	return false;
}

static void lose_write(struct dma_queue *queue, const struct piece *piece, uint64_t address)
{
	struct dma_failure failure = { .origin = piece->origin };

	explain_dma_failure(piece->process, address, true, &failure.why);
	if (failure.origin.stream)
		queue->failures[queue->failure_count++] = failure;
	else
		queue->host->ops->explain(queue->host, piece->process->id, failure.why.kind,
					  failure.why.name, failure.why.text);
}

static void write_piece(struct dma_queue *queue, struct piece *piece)
{
	while (piece->length && !has_failed(queue, piece->origin.stream)) {
		size_t done = copy_by_file(piece, true);
		uint64_t stop = piece->address + done;

		if (done == piece->length)
			return;
		if (!is_being_unmapped(piece->process, stop)) {
			lose_write(queue, piece, stop);
			return;
		}
		done = MIN(piece->length, align_up(stop + 1, getpagesize()) - piece->address);
		piece->address += done;
		piece->buf += done;
		piece->length -= done;
	}
}

static void consume(struct iovec **vector, size_t length)
{
	(*vector)->iov_base = (char *)(*vector)->iov_base + length;
	(*vector)->iov_len -= length;
	if (!(*vector)->iov_len)
		++*vector;
}

/* Moves the bytes of the batch that come after the first `done`, a piece at a time. */
static void finish_by_file(struct dma_queue *queue, struct dma_batch *batch, size_t done,
			   bool write)
{
	const struct dma_part *part = batch->parts, *last_part = part + batch->part_count - 1;
	struct iovec *local = batch->local, *remote = batch->remote;

	for (size_t at = 0, length; at < batch->length; at += length) {
		struct piece piece = { .process = batch->target->process,
				       .address = (uintptr_t)remote->iov_base,
				       .buf = local->iov_base };

		length = MIN(local->iov_len, remote->iov_len);
		if (at < done) {
			length = MIN(length, done - at);
		} else if (!write) {
			piece.length = length;
			read_piece(queue, &piece);
		} else {
			while (part < last_part && part[1].start <= at)
				part++;
			if (part < last_part)
				length = MIN(length, part[1].start - at);
			piece.length = length;
			piece.origin = part->origin;
			write_piece(queue, &piece);
		}
		consume(&local, length);
		consume(&remote, length);
	}
}

/*
 * A pid outlives its address space. The call takes the address space once, and stops at the first
 * bad vector, so with the guard first it moves nothing after an exec. Returns the bytes moved.
 */
static size_t copy_by_pid(struct dma_batch *batch, bool write)
{
	const struct process *process = batch->target->process;
	uint8_t byte = 0;
	ssize_t done;

	if (process->stopped || batch->target->by_file)
		return 0;
	batch->local_guard = (struct iovec){ &byte, sizeof(byte) };
	batch->remote_guard =
		(struct iovec){ (void *)(uintptr_t)process->exec_guard, sizeof(byte) };
	done = (write ? process_vm_writev :
			process_vm_readv)(process->pid, batch->guarded_local, 1 + batch->locals,
					  batch->guarded_remote, 1 + batch->remotes, 0);
	if (done > 0)
		return done - sizeof(byte);
	batch->target->by_file = done < 0 && errno != EFAULT && errno != ENOMEM;
	return 0;
}

/* No local vector spans two remote ones. Returns the bytes moved. */
static size_t copy_to_arena(const struct dma_batch *batch)
{
	const struct iovec *local = batch->local;
	size_t done = 0;

	for (unsigned int i = 0; i < batch->remotes; i++) {
		const struct iovec *remote = &batch->remote[i];
		uint8_t *to = process_ring_at(batch->target->process, (uintptr_t)remote->iov_base);

		if (!to)
			break;
		for (size_t at = 0; at < remote->iov_len; at += local++->iov_len)
			copy_to_shared(to + at, local->iov_base, local->iov_len);
		done += remote->iov_len;
	}
	return done;
}

/* Returns the bytes moved, and leaves the rest to the file. */
static size_t copy_out(struct dma_batch *batch)
{
	if (batch->target->is_arena)
		return copy_to_arena(batch);
	if (batch->locals == 1 && batch->length <= FILE_IS_QUICKER)
		return 0;
	return copy_by_pid(batch, true);
}

static bool read_few_by_file(const struct dma_batch *batch)
{
	const struct process *process = batch->target->process;

	if (batch->locals > 2 || batch->remotes != batch->locals ||
	    batch->length > FILE_IS_QUICKER || batch->local->iov_len != batch->remote->iov_len ||
	    process->stopped)
		return false;
	for (unsigned int i = 0; i < batch->locals; i++)
		if (process_read(process, (uintptr_t)batch->remote[i].iov_base,
				 batch->local[i].iov_base, batch->local[i].iov_len))
			return false;
	return true;
}

static void empty_batch(struct dma_batch *batch)
{
	batch->locals = batch->remotes = batch->part_count = 0;
	batch->length = 0;
}

void dma_flush_reads(struct dma_queue *queue)
{
	for (unsigned int i = 0; i < queue->reads.count; i++) {
		struct dma_batch *batch = &queue->reads.batches[i];
		size_t done = read_few_by_file(batch) ? batch->length : copy_by_pid(batch, false);

		if (unlikely(done != batch->length))
			finish_by_file(queue, batch, done, false);
		empty_batch(batch);
	}
	queue->reads.count = 0;
	if (unlikely(queue->realigner.count))
		realign_finish(&queue->realigner);
}

static inline struct dma_batch *find_batch(struct dma_batches *batches,
					   const struct dma_target *target)
{
	for (unsigned int i = 0; i < batches->count; i++)
		if (batches->batches[i].target == target)
			return &batches->batches[i];
	return NULL;
}

/* One call for both batches. `completions` keeps its vectors, in case that stops short. */
static size_t copy_with_completions(struct dma_batch *data, const struct dma_batch *completions)
{
	size_t done;

	memcpy(data->local + data->locals, completions->local,
	       completions->locals * sizeof(struct iovec));
	memcpy(data->remote + data->remotes, completions->remote,
	       completions->remotes * sizeof(struct iovec));
	data->locals += completions->locals;
	data->remotes += completions->remotes;
	done = copy_out(data);
	data->locals -= completions->locals;
	data->remotes -= completions->remotes;
	return done;
}

/* Returns how many bytes of `completions`, which may be NULL, have been written too. */
static size_t write_batch(struct dma_queue *queue, struct dma_batch *batch,
			  const struct dma_batch *completions)
{
	size_t length = batch->length, done = 0;

	/* After a failure, the writes of the streams that have failed must be picked out. */
	if (!queue->failure_count)
		done = completions ? copy_with_completions(batch, completions) : copy_out(batch);
	if (done < length)
		finish_by_file(queue, batch, done, true);
	empty_batch(batch);
	return done > length ? done - length : 0;
}

static void withhold_completions(struct dma_queue *queue)
{
	for (unsigned int i = 0; i < queue->completions.count; i++) {
		struct dma_batch *batch = &queue->completions.batches[i];
		uint32_t step = batch->parts->origin.step;

		if (!queue->withholding || step < queue->first_withheld)
			queue->first_withheld = step;
		queue->withholding = true;
		empty_batch(batch);
	}
}

/* The first `done` bytes of `joined`, which may be NULL, went with the data. */
static void write_completions(struct dma_queue *queue, struct dma_batch *joined, size_t done)
{
	for (unsigned int i = 0; i < queue->completions.count; i++) {
		struct dma_batch *batch = &queue->completions.batches[i];

		if (batch != joined) {
			write_batch(queue, batch, NULL);
			continue;
		}
		if (unlikely(done < batch->length))
			finish_by_file(queue, batch, done, true);
		empty_batch(batch);
	}
}

void dma_flush_writes(struct dma_queue *queue)
{
	struct dma_batch *joined = NULL;
	size_t joined_done = 0;

	for (unsigned int i = 0; i < queue->writes.count; i++) {
		struct dma_batch *batch = &queue->writes.batches[i];

		if (i + 1 == queue->writes.count)
			joined = find_batch(&queue->completions, batch->target);
		joined_done = write_batch(queue, batch, joined);
	}
	if (unlikely(queue->failure_count))
		withhold_completions(queue);
	else
		write_completions(queue, joined, joined_done);
	queue->writes.count = queue->completions.count = 0;
	queue->write_copies.used = queue->completion_copies.used = 0;
}

bool dma_take_loss(struct dma_queue *queue, struct dma_loss *loss)
{
	const struct dma_failure *failure;

	if (!queue->failure_count)
		return false;
	loss->withheld = queue->withholding;
	if (queue->withholding) {
		queue->withholding = false;
		loss->step = queue->first_withheld;
		return true;
	}
	failure = &queue->failures[--queue->failure_count];
	loss->step = failure->origin.step;
	loss->why = failure->why;
	return true;
}

/* One with room for a transfer to `address`, or NULL. */
static inline struct dma_batch *open_batch(struct dma_batches *batches, struct dma_target *target,
					   uint64_t address)
{
	struct dma_batch *batch = find_batch(batches, target);
	/* Room is left for a transfer that ends a word, which a flush would cut in two. */
	unsigned int needed = address % DMA_WORD ? TRANSFER_VECTORS : 2 * TRANSFER_VECTORS;

	if (batch) {
		unsigned int used = MAX(MAX(batch->locals, batch->remotes), batch->part_count);

		return used + needed <= DMA_BATCH_VECTORS ? batch : NULL;
	}
	if (batches->count == DMA_BATCHES)
		return NULL;
	batch = &batches->batches[batches->count++];
	batch->target = target;
	return batch;
}

static inline bool is_continued(const struct iovec *vectors, unsigned int count, uintptr_t base)
{
	return count && (uintptr_t)vectors[count - 1].iov_base + vectors[count - 1].iov_len == base;
}

static inline void append(struct iovec *vectors, unsigned int *count, uintptr_t base, size_t length,
			  bool joins)
{
	if (joins)
		vectors[*count - 1].iov_len += length;
	else
		vectors[(*count)++] = (struct iovec){ (void *)base, length };
}

/*
 * The kernel's copy keeps the client's words whole only if it starts at one. So a local vector that
 * starts inside a word ends with that word. With `ordered`, the bytes become visible after those
 * that are already in the batch.
 */
static inline void add_to_batch(struct dma_batch *batch, uint64_t address, const uint8_t *buf,
				size_t length, bool ordered)
{
	bool joins_remote = is_continued(batch->remote, batch->remotes, address) &&
			    (!ordered || STORES_ARE_ORDERED);
	bool joins_local = !ordered && joins_remote &&
			   is_continued(batch->local, batch->locals, (uintptr_t)buf);
	uint64_t start = joins_local ? address - batch->local[batch->locals - 1].iov_len : address;
	size_t first = length;

	if (unlikely(start % DMA_WORD))
		first = MIN(length, align_up(start, DMA_WORD) - address);
	append(batch->remote, &batch->remotes, address, length, joins_remote);
	append(batch->local, &batch->locals, (uintptr_t)buf, first, joins_local);
	if (unlikely(first < length))
		append(batch->local, &batch->locals, (uintptr_t)buf + first, length - first, false);
	batch->length += length;
}

/* Gives the last `length` bytes a vector of their own, unless they have one. */
static inline void split_last(struct iovec *vectors, unsigned int *count, size_t length)
{
	struct iovec *last = &vectors[*count - 1];

	if (last->iov_len <= length)
		return;
	last->iov_len -= length;
	append(vectors, count, (uintptr_t)last->iov_base + last->iov_len, length, false);
}

static inline struct dma_batch *open_read_batch(struct dma_queue *queue, struct dma_target *target,
						uint64_t address)
{
	struct dma_batch *batch;

	while (unlikely(!(batch = open_batch(&queue->reads, target, address))))
		dma_flush_reads(queue);
	return batch;
}

static void queue_realigned_read(struct dma_queue *queue, struct dma_target *target,
				 uint64_t address, uint8_t *buf, size_t length)
{
	for (size_t piece; length; address += piece, buf += piece, length -= piece) {
		struct dma_batch *batch;

		piece = MIN(length, REALIGN_PIECE - address % DMA_WORD);
		if (!realign_has_room(&queue->realigner, address))
			dma_flush_reads(queue);
		batch = open_read_batch(queue, target, address);
		add_to_batch(batch, address, realign_add(&queue->realigner, address, buf, piece),
			     piece, false);
	}
}

void dma_queue_read(struct dma_queue *queue, struct dma_target *target, uint64_t address, void *buf,
		    size_t length)
{
	if (unlikely((address - (uintptr_t)buf) % DMA_WORD))
		queue_realigned_read(queue, target, address, buf, length);
	else
		add_to_batch(open_read_batch(queue, target, address), address, buf, length, false);
}

static inline void note_origin(struct dma_batch *batch, struct dma_origin origin)
{
	if (batch->part_count) {
		const struct dma_origin *last = &batch->parts[batch->part_count - 1].origin;

		if (last->step == origin.step && last->stream == origin.stream)
			return;
	}
	batch->parts[batch->part_count++] = (struct dma_part){ batch->length, origin };
}

void dma_queue_write(struct dma_queue *queue, struct dma_target *target, uint64_t address,
		     const void *buf, size_t length, unsigned int flags)
{
	bool completion = flags & DMA_COMPLETION, copy = flags & (DMA_COPY | DMA_COMPLETION);
	struct dma_batches *batches = completion ? &queue->completions : &queue->writes;
	struct dma_copies *copies = completion ? &queue->completion_copies : &queue->write_copies;
	size_t in_last_word = (address + length - 1) % DMA_WORD + 1;
	struct dma_batch *batch;

	if (copy && length > sizeof(copies->bytes) - copies->used)
		dma_flush_writes(queue);
	while (unlikely(!(batch = open_batch(batches, target, address))))
		dma_flush_writes(queue);
	if (copy) {
		buf = memcpy(copies->bytes + copies->used, buf, length);
		copies->used += length;
	}
	note_origin(batch, queue->host->origin);
	add_to_batch(batch, address, buf, length, completion);
	if (!(flags & DMA_RELEASE))
		return;
	split_last(batch->local, &batch->locals, in_last_word);
	if (!STORES_ARE_ORDERED)
		split_last(batch->remote, &batch->remotes, in_last_word);
}

static void prefetch_batches(const struct dma_batches *batches)
{
	prefetch_range((uintptr_t)batches, offsetof(struct dma_batches, batches[0].parts[1]));
	PREFETCH_OBJECT(batches->batches[0].local[0]);
	PREFETCH_OBJECT(batches->batches[0].remote[0]);
}

void dma_prefetch(const struct dma_queue *queue)
{
	prefetch_batches(&queue->reads);
	prefetch_batches(&queue->writes);
	prefetch_batches(&queue->completions);
	prefetch_range((uintptr_t)&queue->write_copies, CACHE_LINE);
	prefetch_range((uintptr_t)&queue->completion_copies, CACHE_LINE);
	PREFETCH_OBJECT(queue->unread);
}
