/* --strict on the send queue: what the chip assumes of the provider, and does not check. */
#include <inttypes.h>

#include "hw/hns/wqe.h"
#include "hw/mem/mkey.h"

/* A slot's last use. */
enum {
	WAS_INLINE = 1 << 0,
	WAS_INVALIDATE = 1 << 1,
};

static void check_owner(struct hns_wqe *wqe, const struct hns_qp *rings)
{
	uint32_t depth = rings->sq.depth, slot = wqe->base.index & (depth - 1);
	bool expected = hns_owner_bit(wqe->base.index, depth);

	if (hns_wqe_get(wqe, wqe_owner) != expected)
		wqe_finding(&wqe->base, wqe->base.bytes, &wqe_owner,
			    "the owner bit is %u in slot %u of %u; this lap needs %u%s", !expected,
			    slot, depth, expected,
			    slot == depth - 1 ? ", up to its last slot" : "");
}

static void check_zero(struct hns_wqe *wqe, const struct field *field)
{
	if (hns_wqe_get(wqe, *field))
		wqe_finding(&wqe->base, wqe->base.bytes, field, "%s is %#x, and must be 0",
			    field->name, hns_wqe_get(wqe, *field));
}

/* Without a flow label the provider chooses the port at random. */
static void check_udp_port(struct hns_wqe *wqe)
{
	uint32_t label = hns_wqe_get(wqe, ud_flow_label), port = hns_wqe_get(wqe, ud_udp_port);

	if (label && port != ibv_flow_label_to_udp_sport(label))
		wqe_finding(&wqe->base, wqe->base.bytes, &ud_udp_port,
			    "the UDP source port is %#x, and flow label %#x gives %#x", port, label,
			    ibv_flow_label_to_udp_sport(label));
}

static void check_reserved(struct hns_wqe *wqe)
{
	/* Direct WQEs are never granted. */
	check_zero(wqe, &wqe_direct_sl);
	if (!hns_bind_is_in_header(wqe))
		check_zero(wqe, &wqe_direct);
	if (wqe->base.wr->opcode != WR_KEY)
		check_zero(wqe, &wqe_reserved);
	if (hns_wqe_is_ud(wqe)) {
		check_zero(wqe, &wqe_fence);
		check_zero(wqe, &wqe_strong_order);
		check_zero(wqe, &ud_reserved_qpn);
		check_zero(wqe, &ud_reserved_port);
		check_udp_port(wqe);
	}
}

static void check_inline_length(struct hns_wqe *wqe)
{
	uint32_t length = hns_wqe_get(wqe, wqe_length);

	if (wqe->ext_count != howmany(length, HNS_SGE_SIZE))
		wqe_finding(&wqe->base, wqe->base.bytes, &wqe_sge_count,
			    "sge_num is %u, and %u inline bytes fill %u", wqe->ext_count, length,
			    howmany(length, HNS_SGE_SIZE));
}

static void check_ext(struct hns_wqe *wqe, struct hns_qp *rings)
{
	uint32_t first = hns_wqe_get(wqe, wqe_ext_index), count = rings->ext.depth;
	uint32_t share = rings->ext.depth / rings->sq.depth;
	uint32_t expected = rings->next_ext & (count - 1);

	if (first >= count)
		wqe_finding(&wqe->base, wqe->base.bytes, &wqe_ext_index,
			    "extended SGE index %u is outside the ring of %u", first, count);
	else if (first != expected && !rings->next_ext_unknown)
		wqe_finding(
			&wqe->base, wqe->base.bytes, &wqe_ext_index,
			"extended SGE index %u does not follow the last WQE's entries, which end at %u",
			first, expected);
	if (wqe->ext_count > share)
		wqe_finding(
			&wqe->base, wqe->base.bytes, &wqe_sge_count,
			"it takes %u extended SGEs, and a ring of %u has %u for each of %u WQEs: a full queue overwrites its own",
			wqe->ext_count, rings->ext.depth, share, rings->sq.depth);
	rings->next_ext = first + wqe->ext_count;
	rings->next_ext_unknown = false;
}

static void check_bind(struct hns_wqe *wqe, const struct hns_qp *rings)
{
	uint32_t index = rings->next_ext & (rings->ext.depth - 1);

	if (index && hns_wqe_get(wqe, wqe_ext_index) == index)
		wqe_finding(
			&wqe->base, wqe->base.bytes, &key_length,
			"the extended SGE index %u has overwritten the high word of the window's length",
			index);
}

/*
 * Whether the inline bytes are a list of valid SGEs with the message's length. A short payload
 * could pass by chance, since it leaves the key of an earlier SGE in place.
 */
static bool inline_data_is_sges(const struct hns_wqe *wqe)
{
	uint32_t count = hns_wqe_get(wqe, wqe_sge_count);
	struct refusal ignored;
	uint64_t sum = 0;

	if (count > hns_wqe_own_sges(wqe) || wqe->base.wr->length < 2 * sizeof(uint32_t))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		struct sge sge = hns_sge(hns_wqe_sge(wqe, i));
		struct key_access access = {
			.qp = wqe->qp,
			.pd = wqe->qp->pd,
			.key = sge.lkey,
			.addr = sge.addr,
			.length = sge.length,
		};

		if (!sge.length || mkey_check(wqe->qp->nic, &access, &ignored))
			return false;
		sum += sge.length;
	}
	return sum == wqe->base.wr->length;
}

static void check_stale(struct hns_wqe *wqe, uint8_t *history)
{
	if (*history & WAS_INLINE && wqe->form == FORM_INLINE && inline_data_is_sges(wqe))
		wqe_finding(
			&wqe->base, wqe->base.bytes, &wqe_inline,
			"the inline flag is left from the slot's last use, so SGEs go out as payload");
	/* No provider that posts local invalidates has another use for this flag. */
	if (*history & WAS_INVALIDATE && wqe->form != FORM_INVALIDATE &&
	    hns_wqe_get(wqe, wqe_strong_order))
		wqe_finding(&wqe->base, wqe->base.bytes, &wqe_strong_order,
			    "the strong-order flag is left from a local invalidate in this slot");
	*history = (hns_wqe_get(wqe, wqe_inline) ? WAS_INLINE : 0) |
		   (wqe->form == FORM_INVALIDATE ? WAS_INVALIDATE : 0);
}

static bool buffers_overlap(const struct send_wr *a, const struct send_wr *b)
{
	for (const struct sge *x = a->sge; x < a->sge + a->num_sge; x++)
		for (const struct sge *y = b->sge; y < b->sge + b->num_sge; y++)
			if (x->addr - y->addr < y->length || y->addr - x->addr < x->length)
				return true;
	return false;
}

/* The chip's fence waits for a response to arrive, and only strong order for it to be placed. */
static void check_fence(struct hns_wqe *wqe)
{
	const struct send_wr *wr, *fetch = NULL;

	if (hns_wqe_get(wqe, wqe_strong_order) || wr_has_response(wqe->base.wr))
		return;
	STAILQ_FOREACH(wr, &wqe->qp->req.queue, link)
		if (wr_has_response(wr))
			fetch = wr;
	if (fetch && buffers_overlap(fetch, wqe->base.wr))
		wqe_finding(
			&wqe->base, wqe->base.bytes, &wqe_strong_order,
			"a fence without strong order may send this buffer before the %s of WQE %u has filled it",
			wr_opcode_name(fetch->opcode), fetch->index);
}

void hns_check_wqe(struct hns_wqe *wqe)
{
	struct hns_qp *rings = wqe->qp->rings;

	check_owner(wqe, rings);
	if (rings->slot_history)
		check_stale(wqe, &rings->slot_history[wqe->base.index & (rings->sq.depth - 1)]);
	if (wqe->base.wr->status != IBV_WC_SUCCESS) {
		rings->next_ext_unknown = true;
		return;
	}
	check_reserved(wqe);
	if (wqe->form == FORM_INLINE_EXT)
		check_inline_length(wqe);
	if (wqe->ext_count)
		check_ext(wqe, rings);
	if (hns_wqe_get(wqe, wqe_fence))
		check_fence(wqe);
	if (wqe->form == FORM_BIND)
		check_bind(wqe, rings);
}

static void report_doorbell(struct qp *qp, uint64_t doorbell, uint32_t record)
{
	qp_explain(qp, NOTE_FINDING, "doorbell-record-mismatch",
		   "the SQ doorbell %#" PRIx64 " has producer index %u, and the record has %u",
		   le64toh(doorbell), field_get_le(&doorbell, db_producer), record);
}

void hns_check_producer(struct qp *qp)
{
	const struct hns_qp *rings = qp->rings;
	const struct wqe_ring *sq = &rings->sq;
	uint64_t doorbell = rings->doorbell;

	if (ring_waiting(sq) + qp->req.queued > sq->depth)
		qp_explain(
			qp, NOTE_FINDING, "ring-overrun",
			"send queue overrun: %u WQEs posted behind %u that have not completed, in a ring of %u",
			ring_waiting(sq), qp->req.queued, sq->depth);
	if (!rings->has_doorbell)
		return;
	if (hns_doorbell_lead(sq, doorbell, sq->posted))
		report_doorbell(qp, doorbell, sq->posted);
	if (!qp->transport->datagram && qp->state == IBV_QPS_RTS &&
	    field_get_le(&doorbell, db_sl) != qp->attr.service_level)
		qp_explain(qp, NOTE_FINDING, "doorbell-service-level",
			   "the SQ doorbell has SL %u, and the QP's path has %u",
			   field_get_le(&doorbell, db_sl), qp->attr.service_level);
}

void hns_retire_doorbell(struct qp *qp)
{
	struct hns_qp *rings = qp->rings;
	bool is_last = rings->has_doorbell && qp->rung != RUNG_ASSUMED;
	uint32_t record;

	rings->has_doorbell = false;
	if (!is_last || !qp->nic->config.strict)
		return;
	if (ring_read_record(qp->nic, rings->sq.record, &record, NULL))
		return;
	if (hns_doorbell_lead(&rings->sq, rings->doorbell, le32toh(record)))
		report_doorbell(qp, rings->doorbell, le32toh(record));
}
