/* Fetches send WQEs in batches, with the extended SGEs of a whole batch in one more transfer. */
#include <errno.h>

#include "hw/core/trace.h"
#include "hw/hns/wqe.h"

#define BATCH_WQES 32U
#define BATCH_EXT_ENTRIES 1024U

static const char sq_name[] = "send queue";

/*
 * See struct hns_ext_ring. The ring starts as zeros and an SGE is never empty, so the entry past
 * the smaller size tells where a list that reaches it goes on. Those releases never wrap inline
 * data.
 */
static void settle_ext_count(const struct wqe *wqe, struct hns_qp *rings)
{
	struct hns_ext_ring *ext = &rings->ext;
	uint32_t first = wqe_get(wqe, wqe_ext_index);
	uint8_t entry[HNS_SGE_SIZE];

	if (ext->count == ext->padded_count || first + wqe->ext_count <= ext->count)
		return;
	if (first < ext->count && wqe->form == FORM_SGES &&
	    !mtt_fetch(wqe->qp->nic->host, rings->sq.memory,
		       ext->offset + (uint64_t)ext->count * HNS_SGE_SIZE, entry, sizeof(entry)) &&
	    !field_get_le(entry, sge_length))
		ext->padded_count = ext->count;
	else
		ext->count = ext->padded_count;
}

/* Queues the read into `buf`. As on the chip, an index past the ring wraps. */
static int read_ext(struct wqe *wqe, struct hns_qp *rings, uint8_t *buf)
{
	const struct hns_ext_ring *ext = &rings->ext;

	settle_ext_count(wqe, rings);
	if (wqe->ext_count > ext->count)
		return 0;
	wqe->ext = buf;
	return hns_read_wrapped(wqe->qp->nic, rings->sq.memory, ext->offset,
				ext->count * HNS_SGE_SIZE,
				(wqe_get(wqe, wqe_ext_index) & (ext->count - 1)) * HNS_SGE_SIZE,
				buf, wqe->ext_count * HNS_SGE_SIZE);
}

/* Fills `wqes` from `bytes`, as far as their extended SGEs fit `ext`, and returns how many. */
static int gather(struct qp *qp, const uint8_t *bytes, size_t count, struct wqe *wqes, uint8_t *ext,
		  struct refusal *why)
{
	struct hns_qp *rings = qp->rings;
	struct host *host = qp->nic->host;
	size_t used = 0, i;
	int ret = 0;

	for (i = 0; i < count && !ret; i++) {
		struct wqe *wqe = &wqes[i];

		*wqe = (struct wqe){
			.qp = qp,
			.bytes = bytes + i * HNS_WQE_SIZE,
			.index = rings->sq.next + i,
		};
		wqe_classify(wqe);
		if (used + wqe->ext_count > BATCH_EXT_ENTRIES)
			break;
		if (wqe->ext_count)
			ret = read_ext(wqe, rings, ext + used * HNS_SGE_SIZE);
		used += wqe->ext_count;
	}
	if (used && (host->ops->sync_reads(host) || ret))
		return hns_unreadable("extended SGE ring", why);
	return (int)i;
}

static void trace_wqe(const struct wqe *wqe)
{
	const struct send_wr *wr = wqe->wr;

	trace_emit(wqe->qp, (struct trace_event){ .point = TRACE_WQE, .index = wqe->index },
		   "%s, opcode %u, %u SGEs, %u extended%s%s%s%s", wr_opcode_name(wr->opcode),
		   wr->native_opcode, wr->num_sge, wqe->ext_count,
		   wr->flags & WR_INLINE ? ", inline" : "",
		   wr->flags & WR_SIGNALED ? ", signaled" : "",
		   wr->flags & WR_SOLICITED ? ", solicited" : "",
		   wr->flags & WR_FENCE ? ", fence" : "");
}

/*
 * The chip goes by the index in the doorbell, which the library writes before the record. False if
 * the doorbell announces more than the ring holds: it is stale or wrong, and the record must tell.
 */
static bool take_doorbell_index(struct hns_qp *rings)
{
	struct hns_ring *sq = &rings->sq;
	uint32_t lead = hns_doorbell_lead(sq, rings->doorbell, sq->head);

	if (lead > sq->depth)
		return false;
	sq->head += lead;
	sq->head_by_doorbell = true;
	return true;
}

int hns_fetch_send(struct qp *qp, unsigned int max, struct refusal *why)
{
	uint8_t bytes[BATCH_WQES * HNS_WQE_SIZE], ext[BATCH_EXT_ENTRIES * HNS_SGE_SIZE];
	struct wqe wqes[BATCH_WQES];
	struct hns_qp *rings = qp->rings;
	struct hns_ring *sq = &rings->sq;
	enum rung rung = hns_ring_known(sq) ? NOT_RUNG : qp_take_doorbell(qp);
	bool strict = qp->nic->config.strict, by_record;
	int count;

	if (rung == RUNG_ASSUMED)
		rings->has_doorbell = false;
	by_record =
		rung == RUNG_ASSUMED || (rung == RUNG_BY_DOORBELL && !take_doorbell_index(rings));
	count = hns_ring_peek(qp->nic, sq, sq_name, by_record, bytes, MIN(max, BATCH_WQES), why);
	if (count == -EOVERFLOW && strict)
		qp_explain(qp, NOTE_FINDING, why->name, "%s", why->text);
	if (count <= 0)
		return count;
	if (rung) {
		trace(qp, TRACE_DOORBELL, "SQ producer index %u, %u new", sq->head,
		      hns_ring_known(sq));
		if (strict)
			hns_check_producer(qp);
	}

	count = gather(qp, bytes, count, wqes, ext, why);
	if (count < 0)
		return count;
	for (struct wqe *wqe = wqes; wqe < wqes + count; wqe++) {
		wqe_decode(wqe);
		if (strict)
			hns_check_wqe(wqe);
		if (unlikely(qp->nic->tracing))
			trace_wqe(wqe);
		sq->next++;
		qp_queue_send(qp, wqe->wr);
	}
	return hns_ring_known(sq) || qp->rung;
}
