#include "hw/engine/ring.h"

struct wqe_ring ring_of(const struct mtt *buffer, const struct ring_config *config, bool big_endian)
{
	return (struct wqe_ring){
		.buffer = buffer,
		.record = config->record,
		.offset = config->offset,
		.depth = config->depth,
		.shift = config->shift,
		.big_endian = big_endian,
	};
}

void ring_reset(struct wqe_ring *ring)
{
	ring->record_lags = false;
	ring->posted = 0;
	ring->fetched = 0;
}

int ring_queue_read(struct nic *nic, const struct wqe_ring *ring, uint32_t index, uint32_t count,
		    void *buf)
{
	uint32_t slot = index & (ring->depth - 1);
	size_t before_wrap = (size_t)MIN(count, ring->depth - slot) << ring->shift;
	size_t rest = ((size_t)count << ring->shift) - before_wrap;
	uint64_t start = ring->offset + ((uint64_t)slot << ring->shift);
	int err = mtt_read(nic->host, ring->buffer, start, buf, before_wrap);

	if (err || !rest)
		return err;
	return mtt_read(nic->host, ring->buffer, ring->offset, (uint8_t *)buf + before_wrap, rest);
}

int ring_sync(struct nic *nic, int err, struct refusal *why)
{
	/* The reads that were queued before an error point into the caller's stack too. */
	int sync_err = nic->host->ops->sync_reads(nic->host);

	if (err || sync_err)
		return refuse(why, "ring-unreadable", EFAULT,
			      "its ring or doorbell record cannot be read");
	return 0;
}

int ring_read(struct nic *nic, const struct wqe_ring *ring, uint32_t index, uint32_t count,
	      void *buf, struct refusal *why)
{
	return ring_sync(nic, ring_queue_read(nic, ring, index, count, buf), why);
}

static int queue_record_read(struct nic *nic, uint64_t record, uint32_t *word)
{
	return nic->host->ops->dma_read(nic->host, record, word, sizeof(*word));
}

int ring_read_record(struct nic *nic, uint64_t record, uint32_t *word, struct refusal *why)
{
	*word = 0;
	return ring_sync(nic, queue_record_read(nic, record, word), why);
}

int ring_advance(const struct queue_name *queue, struct wqe_ring *ring, uint16_t posted,
		 struct refusal *why)
{
	uint16_t waiting = posted - ring->fetched;

	if (waiting <= ring->depth) {
		ring->posted = posted;
		return 0;
	}
	refuse(why, "ring-overrun", EOVERFLOW,
	       "%s queue overrun: producer index %u is %u past the NIC's; the %s doorbell%s went from %u to %u, in a ring of %u entries",
	       queue->side, posted, waiting, queue->side, ring->record ? " record" : "",
	       ring->posted, posted, ring->depth);
	queue_finding(queue, why->name, "%s", why->text);
	return -EOVERFLOW;
}

static uint16_t index_in(const struct wqe_ring *ring, uint32_t record_word)
{
	return ring->big_endian ? be32toh(record_word) : le32toh(record_word);
}

static bool is_behind_doorbell(const struct wqe_ring *ring, uint16_t index)
{
	return ring->record_lags && (uint16_t)(ring->posted - index) < ring->depth;
}

/*
 * The record is read first, so the entries that it covers are complete. This pairs with the
 * provider's barrier before it writes the record.
 */
int ring_refresh(const struct queue_name *queue, struct wqe_ring *ring, uint32_t index,
		 uint32_t count, void *buf, struct refusal *why)
{
	uint32_t word = 0;
	int err = queue_record_read(queue->nic, ring->record, &word);

	if (!err)
		err = ring_queue_read(queue->nic, ring, index, count, buf);
	err = ring_sync(queue->nic, err, why);
	if (err || is_behind_doorbell(ring, index_in(ring, word)))
		return err;
	ring->record_lags = false;
	return ring_advance(queue, ring, index_in(ring, word), why);
}

int ring_peek(const struct queue_name *queue, struct wqe_ring *ring, uint32_t guess, void *buf,
	      uint32_t max, struct refusal *why)
{
	uint32_t count;
	int err = guess ? ring_refresh(queue, ring, ring->fetched, guess, buf, why) : 0;

	if (err)
		return err;
	count = MIN(ring_waiting(ring), max);
	if (count > guess)
		err = ring_read(queue->nic, ring, ring->fetched + guess, count - guess,
				(uint8_t *)buf + ((size_t)guess << ring->shift), why);
	return err ? err : (int)count;
}

struct queue_fill ring_fill(struct nic *nic, const struct wqe_ring *ring)
{
	uint16_t posted = ring->posted;
	uint32_t word;

	if (ring->depth && ring->record && !ring_read_record(nic, ring->record, &word, NULL) &&
	    !is_behind_doorbell(ring, index_in(ring, word)))
		posted = index_in(ring, word);
	return (struct queue_fill){ .posted = (uint16_t)(posted - ring->fetched),
				    .depth = ring->depth };
}
