#include <stdlib.h>

#include "verbs/hns/abi.h"
#include "verbs/hns/hns.h"

struct driver_cq {
	struct hns_cq rings;
	struct umem buffer;
};

static void free_cq(struct driver_cq *dcq)
{
	record_unmap(&dcq->rings.record);
	umem_release(&dcq->buffer);
	free(dcq);
}

static _Atomic uint64_t *prepare_latch(const struct ucq *cq)
{
	struct arm_latch *latch = &cq->base.uctx->bells->arms[cq->base.handle];
	uint64_t match = 0;

	field_set_le(&match, db_tag, cq->hw.cqn);
	field_set_le(&match, db_command, HNS_DB_CQ_ARM);
	latch->match = match;
	latch->doorbell = 0;
	return &latch->doorbell;
}

int hns_create_cq(struct command *cmd, struct ucq *cq)
{
	const struct hns_roce_ib_create_cq *req = cmd->driver.in;
	struct hns_roce_ib_create_cq_resp *resp = cmd->driver.out;
	bool names_size = cmd->driver.in_length > offsetof(struct hns_roce_ib_create_cq, cqe_size);
	uint32_t cqe_size = names_size ? req->cqe_size : HNS_CQE_SIZE_MIN;
	uint64_t depth = roundup_pow2(MAX(cq->cqe, HNS_MIN_DEPTH));
	struct driver_cq *dcq;
	int ret;

	if (cq->flags)
		return refuse(&cmd->why, "hns-cq-flags", EOPNOTSUPP,
			      "flags %#x; %s has neither timestamps nor a way to ignore overruns",
			      cq->flags, cmd->model->title);
	/* libhns has rounded the size up, having held it to the limit first. */
	if (!cq->cqe || depth > roundup_pow2(MAX(cmd->model->max_cqe, HNS_MIN_DEPTH)))
		return refuse(&cmd->why, "max-cqe", EINVAL,
			      "%u entries; %s allows 1 to %u (max_cqe)", cq->cqe, cmd->model->title,
			      cmd->model->max_cqe);
	if (cqe_size != HNS_CQE_SIZE_MIN && cqe_size != HNS_CQE_SIZE_MAX)
		return refuse(&cmd->why, "cqe-size", EINVAL,
			      "cqe_size %u; a CQE has %u or %u bytes", cqe_size, HNS_CQE_SIZE_MIN,
			      HNS_CQE_SIZE_MAX);

	dcq = xzalloc(sizeof(*dcq));
	ret = umem_pin_queue(cmd, &dcq->buffer, req->buf_addr, depth * cqe_size, "CQ buffer") ?:
		      record_map(cmd, &dcq->rings.record, req->db_addr, HNS_RECORD_SIZE);
	if (ret) {
		free_cq(dcq);
		return ret;
	}
	dcq->rings.memory = &dcq->buffer.mtt;
	dcq->rings.cqe_size = cqe_size;
	dcq->rings.arm_latch = prepare_latch(cq);
	cq->hw.rings = &dcq->rings;
	cq->hw.depth = depth;
	cq->cqe = depth - 1; /* libhns uses it as a mask */
	resp->cqn = cq->hw.cqn;
	resp->cap_flags = HNS_ROCE_CQ_FLAG_RECORD_DB;
	return 0;
}

void hns_destroy_cq(struct ucq *cq)
{
	free_cq(container_of(cq->hw.rings, struct driver_cq, rings));
}

void hns_note_consumer_doorbell(const struct ucontext *uctx)
{
	uint64_t doorbell = atomic_load(hns_doorbell(uctx));
	struct hns_cq *rings;
	struct cq *cq;

	if (field_get_le(&doorbell, db_command) != HNS_DB_CQ_CONSUMER)
		return;
	cq = id_table_get(&uctx->dev->nic.cqs, field_get_le(&doorbell, db_tag));
	if (!cq || ucq_of(cq)->base.uctx != uctx)
		return;
	rings = cq->rings;
	rings->has_ignored_consumer = true;
	rings->ignored_consumer = field_get_le(&doorbell, db_consumer);
	/* Once is enough: in time its index would come round again. */
	atomic_compare_exchange_strong(hns_doorbell(uctx), &doorbell, 0);
}
