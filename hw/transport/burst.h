/* The packets that one QP sends in one turn. Their payloads are read from the host together. */
#pragma once

#include "hw/mem/words.h"
#include "wire/packet.h"

struct qp;

#define BURST_PACKETS 256
#define BURST_BYTES (256 * KiB)

struct burst {
	unsigned int count;
	size_t used;
	size_t limit; /* no packet starts past this many bytes */
	struct packet packets[BURST_PACKETS];
	/* If the burst ends inside a word, the rest of that is read with it, and then copied here.
	 */
	struct split_word *read_ahead;
	/* The host copies fastest between whole cache lines. */
	_Alignas(CACHE_LINE) uint8_t data[BURST_BYTES + DMA_WORD];
};

/* How many more packets of `size` payload bytes fit. */
static inline uint32_t burst_room(const struct burst *burst, uint32_t size)
{
	uint32_t room = BURST_PACKETS - burst->count;
	size_t end = MIN(BURST_BYTES, burst->limit + size);
	uint32_t bytes = burst->used < end ? end - burst->used : 0;

	return bytes >= (uint64_t)room * size ? room : bytes / size;
}

static inline uint8_t *burst_reserve(struct burst *burst, size_t length)
{
	burst->used += length;
	return burst->data + burst->used - length;
}

void burst_prefetch(const struct burst *burst);
/*
 * Queues the reading of `length` bytes of the list into the burst's next payload bytes. `ahead` has
 * what the burst before has read of them, and gets what this one reads past them.
 */
int burst_read(const struct sgl *sgl, uint64_t offset, uint32_t length, struct split_word *ahead,
	       struct refusal *why);
/*
 * Completes the payload reads. If one fails, this cuts the burst before that packet and returns how
 * many packets it has cut off, which still follow the others in the array.
 */
unsigned int burst_finish_reads(struct qp *qp, struct refusal *why);
/* Adds a packet with the QP's BTH. The caller fills in the rest. */
struct packet *burst_add(struct qp *qp, enum operation operation, uint32_t psn);
/*
 * Gives the packet just added its share of the payload, and adds copies of it, as `middle` packets,
 * for the rest. Returns the last.
 */
struct packet *burst_segment(struct qp *qp, const uint8_t *payload, uint32_t length, uint32_t mtu,
			     enum operation middle);
/* Sends the packets, whose reads are complete, and empties the burst. */
void burst_send(struct qp *qp, const struct route *route);

/* Every message has at least one packet. */
static inline uint32_t packet_count(uint64_t length, uint32_t mtu)
{
	return length ? ((length - 1) >> ilog2(mtu)) + 1 : 1;
}
