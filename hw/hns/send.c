/* Fetches send WQEs in batches, with the extended SGEs of a whole batch in one more transfer. */
#include "hw/core/trace.h"
#include "hw/core/uar.h"
#include "hw/hns/wqe.h"
#include "util/shortage.h"

#define BATCH_WQES 32U
#define BATCH_EXT_ENTRIES 1024U

/* Queues the read into `buf`. As on the chip, an index past the ring wraps. */
static int read_ext(struct hns_wqe *wqe, const struct wqe_ring *ext, uint8_t *buf)
{
	if (wqe->ext_count > ext->depth)
		return 0;
	wqe->ext = buf;
	return ring_queue_read(wqe->qp->nic, ext, hns_wqe_get(wqe, wqe_ext_index), wqe->ext_count,
			       buf);
}

/* Fills `wqes` from `bytes`, as far as their extended SGEs fit `ext`, and returns how many. */
static int gather(const struct queue_name *queue, const uint8_t *bytes, size_t count,
		  struct hns_wqe *wqes, uint8_t *ext, struct refusal *why)
{
	const struct hns_qp *rings = queue->qp->rings;
	size_t used = 0, i;
	int err = 0;

	for (i = 0; i < count && !err; i++) {
		struct hns_wqe *wqe = &wqes[i];

		*wqe = (struct hns_wqe){
			.base = { .queue = queue,
				  .printer = &hns_send_printer,
				  .bytes = bytes + i * HNS_WQE_SIZE,
				  .index = rings->sq.fetched + i },
			.qp = queue->qp,
		};
		hns_wqe_classify(wqe);
		if (used + wqe->ext_count > BATCH_EXT_ENTRIES)
			break;
		if (wqe->ext_count)
			err = read_ext(wqe, &rings->ext, ext + used * HNS_SGE_SIZE);
		used += wqe->ext_count;
	}
	if (used)
		err = ring_sync(queue->nic, err, why);
	return err ? err : (int)i;
}

static void trace_wqe(const struct hns_wqe *wqe)
{
	const struct send_wr *wr = wqe->base.wr;

	trace_emit(wqe->qp, (struct trace_event){ .point = TRACE_WQE, .index = wqe->base.index },
		   "%s, opcode %u, %u SGEs, %u extended%s%s%s%s", wr_opcode_name(wr->opcode),
		   wr->native_opcode, wr->num_sge, wqe->ext_count,
		   wr->flags & WR_INLINE ? ", inline" : "",
		   wr->flags & WR_SIGNALED ? ", signaled" : "",
		   wr->flags & WR_SOLICITED ? ", solicited" : "",
		   wr->flags & WR_FENCE ? ", fence" : "");
}

/*
 * The chip goes by the index in the doorbell, which the provider writes before the record. False if
 * the doorbell announces more than the ring holds: it is stale or wrong, and the record must tell.
 */
static bool take_doorbell_index(struct hns_qp *rings)
{
	struct wqe_ring *sq = &rings->sq;
	uint32_t lead = hns_doorbell_lead(sq, rings->doorbell, sq->posted);

	if (lead > sq->depth)
		return false;
	sq->posted += lead;
	sq->record_lags = true;
	return true;
}

/*
 * Whether the record may stand in for a doorbell that was assumed. A stock provider has rung for
 * certain, and a flush goes by the record whatever it holds. For others the doorbell is a guess.
 */
static bool record_stands_in(struct qp *qp)
{
	return qp->uar->stock || qp->state == IBV_QPS_ERR || !hns_sq_record_is_stale(qp);
}

int hns_fetch_send(struct qp *qp, unsigned int max, struct refusal *why)
{
	uint8_t bytes[BATCH_WQES * HNS_WQE_SIZE], ext[BATCH_EXT_ENTRIES * HNS_SGE_SIZE];
	struct hns_wqe wqes[BATCH_WQES];
	struct hns_qp *rings = qp->rings;
	struct wqe_ring *sq = &rings->sq;
	enum rung rung = ring_waiting(sq) ? NOT_RUNG : qp_take_doorbell(qp);
	struct queue_name queue = queue_of_sends(qp);
	uint32_t wanted = MIN(max, BATCH_WQES);
	bool strict = qp->nic->config.strict;
	bool by_record = rung == RUNG_ASSUMED && record_stands_in(qp);
	int count;

	if (rung == RUNG_ASSUMED)
		rings->has_doorbell = false;
	else if (rung == RUNG_BY_DOORBELL)
		by_record = !take_doorbell_index(rings);
	count = ring_peek(&queue, sq, by_record ? hns_entries_to_guess(sq, wanted) : 0, bytes,
			  wanted, why);
	if (count <= 0)
		return count;
	if (rung) {
		trace(qp, TRACE_DOORBELL, "SQ producer index %u, %u new", sq->posted,
		      ring_waiting(sq));
		if (strict)
			hns_check_producer(qp);
	}

	count = gather(&queue, bytes, count, wqes, ext, why);
	if (count < 0)
		return count;
	for (struct hns_wqe *wqe = wqes; wqe < wqes + count; wqe++) {
		hns_wqe_decode(wqe);
		if (!wqe->base.wr)
			return refuse_memory(why, "a work request");
		if (strict) {
			hns_check_wqe(wqe);
			wqe_report(&wqe->base);
		}
		if (unlikely(qp->nic->tracing))
			trace_wqe(wqe);
		sq->fetched++;
		qp_queue_send(qp, wqe->base.wr);
	}
	return ring_waiting(sq) || qp->rung;
}
