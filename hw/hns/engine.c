/* The hns engine. */
#include "hw/hns/rings.h"

/* Entries read on the chance that they have been posted, in the same transfer as the record. */
#define GUESS_BYTES 512U

/* As many as lie in one page before the wrap: a further range costs more than its bytes. */
uint32_t hns_entries_to_guess(const struct wqe_ring *ring, uint32_t max)
{
	uint32_t start = (ring->fetched & (ring->depth - 1)) << ring->shift;
	uint32_t end = MIN(ring->depth << ring->shift, align_up(start + 1, HNS_PAGE_SIZE));

	if (!ring->depth || !ring->record)
		return 0;
	return MIN(max, MAX(1, MIN(end - start, GUESS_BYTES) >> ring->shift));
}

static uint16_t read_sq_record(struct qp *qp)
{
	const struct hns_qp *rings = qp->rings;
	uint32_t word;

	if (!rings->sq.record || ring_read_record(qp->nic, rings->sq.record, &word, NULL))
		return 0;
	return le32toh(word);
}

bool hns_sq_record_is_stale(struct qp *qp)
{
	struct hns_qp *rings = qp->rings;

	if (!rings->stale_index)
		return false;
	if (rings->sq.posted == rings->stale_index || read_sq_record(qp) != rings->stale_index)
		rings->stale_index = 0;
	return rings->stale_index;
}

static void reset_qp(struct qp *qp)
{
	struct hns_qp *rings = qp->rings;

	hns_retire_doorbell(qp);
	rings->stale_index = read_sq_record(qp);
	ring_reset(&rings->sq);
	ring_reset(&rings->rq);
	rings->next_ext = 0;
	rings->next_ext_unknown = false;
}

static void queue_fill(struct qp *qp, struct queue_fill *send, struct queue_fill *recv)
{
	const struct hns_qp *rings = qp->rings;

	*send = ring_fill(qp->nic, &rings->sq);
	if (hns_sq_record_is_stale(qp))
		send->posted = ring_waiting(&rings->sq);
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
	.srq_posted = hns_srq_posted,
	.reset_qp = reset_qp,
	.queue_fill = queue_fill,
	.write_cqe = hns_write_cqe,
	.cq_unread = hns_cq_unread,
};
