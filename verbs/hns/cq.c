#include "verbs/hns/abi.h"
#include "verbs/hns/hns.h"

int hns_create_cq(struct command *cmd, struct ucq *cq, struct cq_config *config)
{
	const struct hns_roce_ib_create_cq *req = cmd->driver.in;
	struct hns_roce_ib_create_cq_resp *resp = cmd->driver.out;
	bool names_size = cmd->driver.in_length > offsetof(struct hns_roce_ib_create_cq, cqe_size);
	uint32_t cqe_size = names_size ? req->cqe_size : HNS_CQE_SIZE_MIN;
	uint64_t depth = roundup_pow2(MAX(cq->cqe, HNS_MIN_DEPTH));
	struct queue_memory *memory = &cq->memory;
	int err;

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

	err = umem_pin_queue(cmd, &memory->buffer, req->buf_addr, depth * cqe_size, "CQ buffer");
	if (!err)
		err = record_map(cmd, &memory->record, req->db_addr, HNS_RECORD_SIZE);
	if (err)
		return err;
	config->buffer = memory->buffer.mtt;
	config->ring = (struct ring_config){ .depth = depth,
					     .shift = ilog2(cqe_size),
					     .record = memory->record.bus };
	err = nic_create_cq(cmd->dev->nic, config, &cq->cqn, &cmd->why);
	if (err)
		return err;
	cq->cqe = depth - 1; /* libhns uses it as a mask */
	resp->cqn = cq->cqn;
	resp->cap_flags = HNS_ROCE_CQ_FLAG_RECORD_DB;
	return 0;
}
