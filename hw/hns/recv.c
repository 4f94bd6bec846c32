/* Receive WQEs, which are bare lists of SGEs, from a QP's own ring or from an SRQ. */
#include <errno.h>

#include "hw/core/srq.h"
#include "hw/core/trace.h"
#include "hw/hns/wqe.h"

/* Holds at least one WQE of the largest size. */
#define BATCH_BYTES (HNS_RECV_SGES_MAX * HNS_SGE_SIZE)

/* A receive WQE, and whom to tell about it. */
struct recv_wqe {
	struct nic *nic;
	owner_t owner;
	const char *queue; /* "QP" or "SRQ" */
	uint32_t number, index;
	const uint8_t *sges;
	uint32_t count;
	enum hns_list_end list_end;
};

#define recv_finding(wqe, bad, format, ...)                                              \
	nic_explain((wqe)->nic, (wqe)->owner, NOTE_FINDING, "malformed-recv-wqe",        \
		    "%s %#x: receive WQE %u: " format "%s", (wqe)->queue, (wqe)->number, \
		    (wqe)->index, ##__VA_ARGS__,                                         \
		    wqe_format_recv((wqe)->sges, (wqe)->count, bad).text)

static struct sge sge_at(const struct recv_wqe *wqe, size_t i)
{
	return hns_sge(wqe->sges + i * HNS_SGE_SIZE);
}

static bool ends_list(struct sge sge, enum hns_list_end list_end)
{
	if (sge.addr)
		return false;
	if (sge.lkey == HNS_END_LKEY)
		return list_end == HNS_END_KEY || !sge.length;
	return !sge.lkey && (!sge.length || sge.length == HNS_END_LENGTH);
}

static void check_list_end(const struct recv_wqe *wqe, uint32_t end)
{
	if (wqe->list_end == HNS_END_SPARE && end == wqe->count)
		recv_finding(wqe, end - 1, "none of its %u SGEs ends the list", end);
	if (wqe->list_end != HNS_END_ZEROS || end == wqe->count || sge_at(wqe, end).lkey)
		return;
	for (uint32_t i = end + 1; i < wqe->count; i++) {
		if (sge_at(wqe, i).length) {
			recv_finding(wqe, i, "SGE %u is not cleared, and the list ends at %u", i,
				     end);
			return;
		}
	}
}

static struct recv_wr *decode_recv(const struct recv_wqe *wqe)
{
	struct recv_wr *wr;
	uint32_t end = 0;

	while (end < wqe->count && !ends_list(sge_at(wqe, end), wqe->list_end))
		end++;
	if (wqe->nic->config.strict)
		check_list_end(wqe, end);

	wr = recv_wr_new(end);
	wr->index = wqe->index;
	wr->num_sge = 0;
	for (uint32_t i = 0; i < end; i++)
		if (sge_at(wqe, i).length)
			wr->sge[wr->num_sge++] = sge_at(wqe, i);
	return wr;
}

int hns_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why)
{
	struct hns_qp *rings = qp->rings;
	struct hns_ring *rq = &rings->rq;
	uint16_t old_head = rq->head;
	uint8_t bytes[BATCH_BYTES];
	int count;

	count = hns_ring_peek(qp->nic, rq, "receive queue", !hns_ring_known(rq), bytes,
			      MIN(max, sizeof(bytes) >> rq->shift), why);
	if (count == -EOVERFLOW && qp->nic->config.strict)
		qp_explain(qp, NOTE_FINDING, why->name, "%s", why->text);
	if (count > 0 && rq->head != old_head)
		trace(qp, TRACE_DOORBELL, "RQ producer index %u, %u new", rq->head,
		      hns_ring_known(rq));

	for (int i = 0; i < count; i++) {
		struct recv_wr *wr = decode_recv(&(struct recv_wqe){
			.nic = qp->nic,
			.owner = qp->owner,
			.queue = "QP",
			.number = qp->qpn,
			.index = rq->next++,
			.sges = bytes + ((size_t)i << rq->shift),
			.count = 1U << (rq->shift - HNS_SGE_SHIFT),
			.list_end = rings->list_end,
		});

		if (unlikely(qp->nic->tracing))
			trace_emit(qp,
				   (struct trace_event){ .point = TRACE_WQE,
							 .index = wr->index,
							 .is_recv = true },
				   "receive, %u SGEs", wr->num_sge);
		STAILQ_INSERT_TAIL(list, wr, link);
	}
	return count;
}

/* Gives the next slot that was posted, and returns how many are. */
static int next_slot(struct srq *srq, uint32_t *slot, struct refusal *why)
{
	struct hns_srq *rings = srq->rings;
	struct hns_ring *indexes = &rings->indexes;
	int posted;

	/* The limit event needs an exact count. */
	if (!rings->ahead_count || srq->limit) {
		bool refresh = srq->limit || !hns_ring_known(indexes);
		const struct nic *nic = srq->nic;
		int count;

		if (refresh && !indexes->record && nic->front_end_ops->flush_doorbells)
			nic->front_end_ops->flush_doorbells(nic->front_end, srq->cookie);
		count = hns_ring_peek(srq->nic, indexes, "SRQ", refresh, (uint8_t *)rings->ahead,
				      ARRAY_SIZE(rings->ahead), why);
		rings->ahead_first = 0;
		rings->ahead_count = MAX(count, 0);
		if (count <= 0)
			return count;
	}
	*slot = le32toh(rings->ahead[rings->ahead_first++]);
	rings->ahead_count--;
	posted = hns_ring_known(indexes);
	indexes->next++;
	if (*slot >= indexes->depth)
		return refuse(why, "srq-bad-slot", EOVERFLOW,
			      "the SRQ's index queue names slot %u, and there are %u", *slot,
			      indexes->depth);
	return posted;
}

int hns_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why)
{
	const struct hns_srq *rings = srq->rings;
	struct nic *nic = srq->nic;
	uint8_t bytes[BATCH_BYTES];
	uint32_t slot = 0;
	int posted = next_slot(srq, &slot, why);

	if (posted == -EOVERFLOW && nic->config.strict)
		nic_explain(nic, srq->owner, NOTE_FINDING, why->name, "SRQ %#x: %s", srq->srqn,
			    why->text);
	if (posted <= 0)
		return posted;
	if (mtt_fetch(nic->host, rings->wqes,
		      rings->wqe_offset + ((uint64_t)slot << rings->wqe_shift), bytes,
		      (size_t)1 << rings->wqe_shift))
		return hns_unreadable("SRQ", why);
	*wr = decode_recv(&(struct recv_wqe){
		.nic = nic,
		.owner = srq->owner,
		.queue = "SRQ",
		.number = srq->srqn,
		.index = slot,
		.sges = bytes,
		.count = 1U << (rings->wqe_shift - HNS_SGE_SHIFT),
		.list_end = rings->list_end,
	});
	return posted;
}
