/* What a HiSilicon chip asks of a new queue, and the doorbells that it takes for one. */
#include <inttypes.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/core/uar.h"
#include "hw/hns/rings.h"

static int check_recv_ring(const struct ring_config *ring, struct refusal *why)
{
	if (ring->depth > RING_MAX_DEPTH || ring->shift < HNS_SGE_SHIFT ||
	    1U << ring->shift > HNS_RECV_SGES_MAX * HNS_SGE_SIZE)
		return refuse(
			why, "recv-wqe-size", EINVAL,
			"a receive ring of %u WQEs of %u bytes; the most is %u, of 1 to %u SGEs",
			ring->depth, 1U << ring->shift, RING_MAX_DEPTH, HNS_RECV_SGES_MAX);
	return 0;
}

static struct ring_config ext_ring(const struct hns_qp_config *hns)
{
	return (struct ring_config){ .offset = hns->ext.offset,
				     .depth = hns->ext.count,
				     .shift = HNS_SGE_SHIFT };
}

static int check_qp(const struct qp_config *config, const struct hns_qp_config *hns,
		    struct refusal *why)
{
	struct ring_config ext = ext_ring(hns);

	if (config->sq.depth > RING_MAX_DEPTH ||
	    (config->sq.depth && config->sq.shift != HNS_WQE_SHIFT))
		return refuse(why, "ring-depth", EINVAL,
			      "a send ring of %u WQEs of %u bytes; the most is %u, of %u",
			      config->sq.depth, 1U << config->sq.shift, RING_MAX_DEPTH,
			      HNS_WQE_SIZE);
	if (config->rq.depth && check_recv_ring(&config->rq, why))
		return -EINVAL;
	if (!ext.depth)
		return 0;
	return check_ring(&ext, &config->buffer, "extended SGE ring",
			  RING_MAX_DEPTH * HNS_RECV_SGES_MAX, why);
}

int hns_set_up_qp(struct qp *qp, const struct qp_config *config, const void *vendor,
		  struct refusal *why)
{
	const struct hns_qp_config *hns = vendor;
	uint32_t history = qp->nic->config.strict ? config->sq.depth : 0;
	struct ring_config ext = ext_ring(hns);
	struct hns_qp *rings;
	int err = check_qp(config, hns, why);

	if (err)
		return err;
	rings = qp->rings = object_alloc(qp->nic, sizeof(*rings) + history, why);
	if (!rings)
		return -why->code;
	*rings = (struct hns_qp){
		.sq = ring_of(&qp->buffer, &config->sq, false),
		.rq = ring_of(&qp->buffer, &config->rq, false),
		.ext = ring_of(&qp->buffer, &ext, false),
		.list_end = hns->list_end,
		.sig_all = hns->sig_all,
		.bind_in_header = hns->bind_in_header,
		.owner_bit_advice = hns->owner_bit_advice,
		.slot_history = history ? (uint8_t *)(rings + 1) : NULL,
	};
	if (qp->srq)
		((struct hns_srq *)qp->srq->rings)->list_end = hns->list_end;
	return 0;
}

int hns_set_up_srq(struct srq *srq, const struct srq_config *config, const void *vendor,
		   struct refusal *why)
{
	const struct hns_srq_config *hns = vendor;
	struct ring_config indexes = { .depth = config->ring.depth,
				       .shift = HNS_SRQ_INDEX_SHIFT,
				       .record = config->ring.record };
	struct hns_srq *rings;
	size_t list_size = hns->indexes.count * sizeof(*hns->indexes.pages);
	int err = check_recv_ring(&config->ring, why);

	if (!err)
		err = mtt_check(&hns->indexes, why);
	if (!err)
		err = check_ring(&indexes, &hns->indexes, "SRQ's index queue", RING_MAX_DEPTH, why);
	if (err)
		return err;
	rings = srq->rings = object_alloc(srq->nic, sizeof(*rings) + list_size, why);
	if (!rings)
		return -why->code;
	*rings = (struct hns_srq){
		.index_memory = hns->indexes,
		.indexes = ring_of(&rings->index_memory, &indexes, false),
		.index_mask = hns->wraps_index ? indexes.depth - 1 : UINT16_MAX,
		.wqes = ring_of(&srq->buffer, &config->ring, false),
		.list_end = hns->list_end,
	};
	rings->index_memory.pages = memcpy(rings + 1, hns->indexes.pages, list_size);
	return 0;
}

int hns_set_up_cq(struct cq *cq, const void *vendor, struct refusal *why)
{
	if (cq->cqe_size != HNS_CQE_SIZE_MIN && cq->cqe_size != HNS_CQE_SIZE_MAX)
		return refuse(why, "cqe-size", EINVAL, "cqe_size %u; a CQE has %u or %u bytes",
			      cq->cqe_size, HNS_CQE_SIZE_MIN, HNS_CQE_SIZE_MAX);
	cq->rings = object_alloc(cq->nic, sizeof(struct hns_cq), why);
	return cq->rings ? 0 : -why->code;
}

static void ring_send_queue(struct qp *qp, uint64_t doorbell)
{
	struct hns_qp *rings = qp->rings;

	rings->doorbell = doorbell;
	rings->has_doorbell = true;
	qp_ring(qp, RUNG_BY_DOORBELL);
}

/* An SRQ that has a record goes by that instead. */
static void ring_srq(struct srq *srq, uint64_t doorbell)
{
	struct hns_srq *rings = srq->rings;
	uint32_t index = field_get_le(&doorbell, db_producer);

	rings->doorbell_index += (index - rings->doorbell_index) & rings->index_mask;
}

/* Every queue here has a record, which the chip reads in place of an RQ's doorbell. */
void hns_write_uar(const struct uar *uar, uint32_t offset, const void *data, size_t size)
{
	uint32_t number = field_get_le(data, db_tag);
	uint64_t doorbell;
	struct srq *srq;
	struct qp *qp;
	struct cq *cq;

	if (offset != HNS_DOORBELL_OFFSET)
		return;
	memcpy(&doorbell, data, sizeof(doorbell));
	switch (field_get_le(&doorbell, db_command)) {
	case HNS_DB_SQ:
		qp = uar_find_qp(uar, number);
		if (qp)
			ring_send_queue(qp, doorbell);
		break;
	case HNS_DB_SRQ:
		srq = uar_find_srq(uar, number);
		if (srq)
			ring_srq(srq, doorbell);
		break;
	case HNS_DB_CQ_CONSUMER:
	case HNS_DB_CQ_ARM:
		cq = uar_find_cq(uar, number);
		if (cq)
			hns_ring_cq(cq, doorbell);
		break;
	default:
		break;
	}
}
