/* Reading a ring that a provider fills, and the doorbell record that says how far. */
#pragma once

#include "hw/engine/engine.h"
#include "hw/engine/finding.h"
#include "hw/mem/dma.h"

/* The indexes count modulo 2^16, so a larger ring could not tell full from empty. */
#define RING_MAX_DEPTH 32768

struct wqe_ring {
	const struct mtt *buffer;
	uint64_t record; /* 0 if doorbells alone tell what is posted */
	uint32_t offset;
	uint32_t depth;	 /* a power of two; 0 if the queue does not exist */
	uint8_t shift;	 /* of an entry's size */
	bool big_endian; /* its record is */

	bool record_lags; /* `posted` came by a doorbell, which is written before the record */
	uint16_t posted;  /* as last learnt */
	uint16_t fetched; /* entries taken so far; the caller advances it */
};

struct wqe_ring ring_of(const struct mtt *buffer, const struct ring_config *config,
			bool big_endian);
void ring_reset(struct wqe_ring *ring);

static inline uint16_t ring_waiting(const struct wqe_ring *ring)
{
	return ring->posted - ring->fetched;
}

/* Queues the read of `count` entries from `index` on, which may wrap. ring_sync() must follow. */
int ring_queue_read(struct nic *nic, const struct wqe_ring *ring, uint32_t index, uint32_t count,
		    void *buf);
/* Performs the queued reads. `err` is that of queueing them. */
int ring_sync(struct nic *nic, int err, struct refusal *why);
/* Reads `count` entries from `index` on, now. */
int ring_read(struct nic *nic, const struct wqe_ring *ring, uint32_t index, uint32_t count,
	      void *buf, struct refusal *why);
/* Reads one word of a doorbell record now, and gives it as it is in memory. */
int ring_read_record(struct nic *nic, uint64_t record, uint32_t *word, struct refusal *why);

/* Takes a new producer index, unless it announces more than the ring holds. */
int ring_advance(const struct queue_name *queue, struct wqe_ring *ring, uint16_t posted,
		 struct refusal *why);
/* Advances to the record, and reads `count` entries from `index` on in the same transfer. */
int ring_refresh(const struct queue_name *queue, struct wqe_ring *ring, uint32_t index,
		 uint32_t count, void *buf, struct refusal *why);
/*
 * Copies up to `max` posted entries from ring->fetched on, and returns how many. Unless `guess` is
 * 0 it looks at the record first, and reads that many entries along on the chance that they have
 * been posted, which saves a transfer. `guess` is at most `max`, and at most the depth.
 */
int ring_peek(const struct queue_name *queue, struct wqe_ring *ring, uint32_t guess, void *buf,
	      uint32_t max, struct refusal *why);

/* Leaves `unreported` at 0. */
struct queue_fill ring_fill(struct nic *nic, const struct wqe_ring *ring);
