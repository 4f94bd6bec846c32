/* Receive WQEs, which are bare lists of SGEs, from a QP's own ring or from an SRQ. */
#include "hw/core/srq.h"
#include "hw/core/trace.h"
#include "hw/hns/wqe.h"
#include "util/shortage.h"

/* Holds at least one WQE of the largest size. */
#define BATCH_BYTES (HNS_RECV_SGES_MAX * HNS_SGE_SIZE)

static const uint8_t *entry_at(const struct hns_recv_wqe *wqe, size_t i)
{
	return wqe->base.bytes + i * HNS_SGE_SIZE;
}

static struct sge sge_at(const struct hns_recv_wqe *wqe, size_t i)
{
	return hns_sge(entry_at(wqe, i));
}

static bool ends_list(struct sge sge, enum hns_list_end list_end)
{
	if (sge.addr)
		return false;
	if (sge.lkey == HNS_END_LKEY)
		return list_end == HNS_END_KEY || !sge.length;
	return !sge.lkey && (!sge.length || sge.length == HNS_END_LENGTH);
}

static void check_list_end(struct hns_recv_wqe *wqe, enum hns_list_end list_end, uint32_t end)
{
	if (list_end == HNS_END_SPARE && end == wqe->count)
		wqe_finding(&wqe->base, entry_at(wqe, end - 1), &sge_length,
			    "none of its %u SGEs ends the list", end);
	if (list_end != HNS_END_ZEROS || end == wqe->count || sge_at(wqe, end).lkey)
		return;
	for (uint32_t i = end + 1; i < wqe->count; i++)
		if (sge_at(wqe, i).length)
			wqe_finding(&wqe->base, entry_at(wqe, i), &sge_length,
				    "SGE %u is not cleared, and the list ends at %u", i, end);
}

/* `bytes` is a copy of entry `index` of `ring`. NULL if memory has run out. */
static struct recv_wr *decode_recv(const struct queue_name *queue, const struct wqe_ring *ring,
				   uint16_t index, const uint8_t *bytes, enum hns_list_end list_end)
{
	struct hns_recv_wqe wqe = {
		.base = { .queue = queue,
			  .printer = &hns_recv_printer,
			  .bytes = bytes,
			  .index = index },
		.count = 1U << (ring->shift - HNS_SGE_SHIFT),
	};
	struct recv_wr *wr;
	uint32_t end = 0;

	while (end < wqe.count && !ends_list(sge_at(&wqe, end), list_end))
		end++;
	if (queue->nic->config.strict) {
		check_list_end(&wqe, list_end, end);
		wqe_report(&wqe.base);
	}

	wr = recv_wr_new(end);
	if (!wr)
		return NULL;
	wr->index = index;
	wr->num_sge = 0;
	for (uint32_t i = 0; i < end; i++)
		if (sge_at(&wqe, i).length)
			wr->sge[wr->num_sge++] = sge_at(&wqe, i);
	return wr;
}

int hns_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why)
{
	struct queue_name queue = queue_of_receives(qp);
	struct hns_qp *rings = qp->rings;
	struct wqe_ring *rq = &rings->rq;
	uint16_t was_posted = rq->posted;
	uint8_t bytes[BATCH_BYTES];
	uint32_t wanted = MIN(max, sizeof(bytes) >> rq->shift);
	uint32_t guess = ring_waiting(rq) ? 0 : hns_entries_to_guess(rq, wanted);
	int count = ring_peek(&queue, rq, guess, bytes, wanted, why);

	if (count > 0 && rq->posted != was_posted)
		trace(qp, TRACE_DOORBELL, "RQ producer index %u, %u new", rq->posted,
		      ring_waiting(rq));

	for (int i = 0; i < count; i++) {
		struct recv_wr *wr = decode_recv(&queue, rq, rq->fetched,
						 bytes + ((size_t)i << rq->shift), rings->list_end);

		if (!wr)
			return refuse_memory(why, "a receive");
		if (unlikely(qp->nic->tracing))
			trace_emit(qp,
				   (struct trace_event){ .point = TRACE_WQE,
							 .index = wr->index,
							 .is_recv = true },
				   "receive, %u SGEs", wr->num_sge);
		STAILQ_INSERT_TAIL(list, wr, link);
		rq->fetched++;
	}
	return count;
}

/* Fills rings->ahead from the index queue, and returns how many entries it then holds. */
static int read_indexes(const struct queue_name *queue, struct hns_srq *rings, struct refusal *why)
{
	const struct nic *nic = queue->nic;
	struct wqe_ring *indexes = &rings->indexes;
	bool refresh = queue->srq->limit || !ring_waiting(indexes);
	uint32_t guess = refresh ? hns_entries_to_guess(indexes, HNS_SRQ_READ_AHEAD) : 0;

	if (refresh && !indexes->record) {
		if (nic->front_end_ops->flush_doorbells)
			nic->front_end_ops->flush_doorbells(nic->front_end, queue->srq->cookie);
		if (ring_advance(queue, indexes, rings->doorbell_index, why))
			return -why->code;
	}
	return ring_peek(queue, indexes, guess, rings->ahead, HNS_SRQ_READ_AHEAD, why);
}

/* Gives the next slot that was posted, and returns how many are. */
static int next_slot(const struct queue_name *queue, struct hns_srq *rings, uint32_t *slot,
		     struct refusal *why)
{
	struct wqe_ring *indexes = &rings->indexes;
	int posted;

	/* The limit event needs an exact count. */
	if (!rings->ahead_count || queue->srq->limit) {
		int count = read_indexes(queue, rings, why);

		rings->ahead_first = 0;
		rings->ahead_count = MAX(count, 0);
		if (count <= 0)
			return count;
	}
	*slot = le32toh(rings->ahead[rings->ahead_first++]);
	rings->ahead_count--;
	posted = ring_waiting(indexes);
	indexes->fetched++;
	if (*slot < indexes->depth)
		return posted;
	refuse(why, "srq-bad-slot", EOVERFLOW,
	       "the SRQ's index queue names slot %u, and there are %u", *slot, indexes->depth);
	queue_finding(queue, why->name, "%s", why->text);
	return -EOVERFLOW;
}

int hns_srq_posted(struct srq *srq, struct refusal *why)
{
	struct queue_name queue = queue_of_srq(srq);
	struct hns_srq *rings = srq->rings;
	int count = read_indexes(&queue, rings, why);

	rings->ahead_count = 0;
	return count <= 0 ? count : (int)ring_waiting(&rings->indexes);
}

int hns_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why)
{
	struct queue_name queue = queue_of_srq(srq);
	struct hns_srq *rings = srq->rings;
	uint8_t bytes[BATCH_BYTES];
	uint32_t slot = 0;
	int posted = next_slot(&queue, rings, &slot, why);

	if (posted <= 0)
		return posted;
	if (ring_read(srq->nic, &rings->wqes, slot, 1, bytes, why))
		return -why->code;
	*wr = decode_recv(&queue, &rings->wqes, slot, bytes, rings->list_end);
	return *wr ? posted : refuse_memory(why, "a receive");
}
