#include "hw/hns/rings.h"

#include <errno.h>

#include "hw/core/qp.h"

/* Entries read on the chance that they have been posted, in the same transfer as the record. */
#define GUESS_BYTES 512U

int hns_unreadable(const char *name, struct refusal *why)
{
	return refuse(why, "ring-unreadable", EFAULT, "the memory of the %s cannot be read", name);
}

int hns_record_read(struct nic *nic, uint64_t record, uint32_t *value)
{
	int ret = nic->host->ops->dma_read(nic->host, record, value, sizeof(*value));

	return nic->host->ops->sync_reads(nic->host) ? -EFAULT : ret;
}

int hns_read_wrapped(struct nic *nic, const struct mtt *memory, uint32_t offset, uint32_t size,
		     uint32_t start, uint8_t *buf, uint32_t length)
{
	uint32_t before_wrap = MIN(length, size - start);
	int ret = mtt_read(nic->host, memory, (uint64_t)offset + start, buf, before_wrap);

	if (!ret && before_wrap < length)
		ret = mtt_read(nic->host, memory, offset, buf + before_wrap, length - before_wrap);
	return ret;
}

static uint32_t byte_of(const struct hns_ring *ring, uint32_t index)
{
	return (index & (ring->depth - 1)) << ring->shift;
}

/* Entries `first` to `end` - 1, counted from ring->next, to their places in `buf`. */
static int read_entries(struct nic *nic, const struct hns_ring *ring, uint8_t *buf,
			unsigned int first, unsigned int end)
{
	int ret = hns_read_wrapped(nic, ring->memory, ring->offset, ring->depth << ring->shift,
				   byte_of(ring, ring->next + first), buf + (first << ring->shift),
				   (end - first) << ring->shift);

	/* Even after a failure, nothing may stay queued for a buffer on the stack. */
	return nic->host->ops->sync_reads(nic->host) ?: ret;
}

/* As many as lie in one page before the wrap: a further range costs more than its bytes. */
static unsigned int entries_to_guess(const struct hns_ring *ring)
{
	uint32_t start = byte_of(ring, ring->next);
	uint32_t end = MIN(ring->depth << ring->shift, align_up(start + 1, HNS_PAGE_SIZE));

	return MAX(1, MIN(end - start, GUESS_BYTES) >> ring->shift);
}

/*
 * Updates ring->head, and returns how many entries it has read as well. The record is read first,
 * so the entries that it covers are complete: this pairs with the library's barrier before it.
 */
static int read_head(struct nic *nic, struct hns_ring *ring, uint8_t *buf, unsigned int max)
{
	unsigned int guess = MIN(max, entries_to_guess(ring));
	uint32_t head;

	if (nic->host->ops->dma_read(nic->host, ring->record, &head, sizeof(head)) ||
	    read_entries(nic, ring, buf, 0, guess))
		return -EFAULT;
	if (ring->head_by_doorbell && (uint16_t)(ring->head - head) < ring->depth)
		return 0;
	ring->head = head;
	ring->head_by_doorbell = false;
	return (int)guess;
}

int hns_ring_peek(struct nic *nic, struct hns_ring *ring, const char *name, bool refresh,
		  uint8_t *buf, unsigned int max, struct refusal *why)
{
	int have = 0, count;

	if (!ring->depth || !max)
		return 0;
	if (refresh && ring->record) {
		have = read_head(nic, ring, buf, max);
		if (have < 0)
			return hns_unreadable(name, why);
	}
	if (hns_ring_known(ring) > ring->depth) {
		uint16_t head = ring->head;

		ring->head = ring->next;
		return refuse(
			why, "ring-overrun", EOVERFLOW,
			"%s overrun: producer index %u is %u past the NIC's %u, in a ring of %u",
			name, head, (uint16_t)(head - ring->next), ring->next, ring->depth);
	}
	count = MIN(hns_ring_known(ring), max);
	if (count > have && read_entries(nic, ring, buf, have, count))
		return hns_unreadable(name, why);
	return count;
}

/* libhns resets only its private indexes, and a stale record would replay old WQEs. */
static void reset_ring(struct nic *nic, struct hns_ring *ring)
{
	static const uint32_t zero;

	ring->head = 0;
	ring->head_by_doorbell = false;
	ring->next = 0;
	if (ring->record)
		nic->host->ops->dma_write(nic->host, ring->record, &zero, sizeof(zero), 0);
}

static void reset_qp(struct qp *qp)
{
	struct hns_qp *rings = qp->rings;

	hns_retire_doorbell(qp);
	reset_ring(qp->nic, &rings->sq);
	reset_ring(qp->nic, &rings->rq);
	rings->next_ext = 0;
	rings->next_ext_unknown = false;
}

static struct queue_fill ring_fill(struct nic *nic, const struct hns_ring *ring)
{
	uint32_t head;

	/* The library writes the record after the doorbell, so the record may be behind. */
	if (!ring->record || hns_record_read(nic, ring->record, &head) ||
	    (uint16_t)(head - ring->next) > ring->depth)
		head = ring->head;
	return (struct queue_fill){ .posted = (uint16_t)(head - ring->next), .depth = ring->depth };
}

static void queue_fill(struct qp *qp, struct queue_fill *send, struct queue_fill *recv)
{
	const struct hns_qp *rings = qp->rings;

	*send = ring_fill(qp->nic, &rings->sq);
	*recv = ring_fill(qp->nic, &rings->rq);
}

const struct engine hns_engine = {
	.create_qp = hns_set_up_qp,
	.create_srq = hns_set_up_srq,
	.create_cq = hns_set_up_cq,
	.retire_qp = hns_retire_doorbell,
	.write_uar = hns_write_uar,
	.fetch_send = hns_fetch_send,
	.fetch_recv = hns_fetch_recv,
	.fetch_srq = hns_fetch_srq,
	.reset_qp = reset_qp,
	.queue_fill = queue_fill,
	.write_cqe = hns_write_cqe,
	.cq_unread = hns_cq_unread,
};
