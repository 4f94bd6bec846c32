/* Shared receive queues, and the shape of the receive WQEs that QPs have too. */
#include "verbs/hns/abi.h"
#include "verbs/hns/hns.h"

uint32_t hns_recv_sges(const struct command *cmd, uint32_t asked, uint32_t limit)
{
	return asked <= roundup_pow2(limit + libhns_spare_sges(cmd)) ? roundup_pow2(asked) : 0;
}

static bool wants_record(const struct command *cmd)
{
	const struct hns_srq_request *req = cmd->driver.in;

	return req->req_cap_flags & HNS_SRQ_RECORD;
}

static int pin_srq(struct command *cmd, struct queue_memory *memory, const struct ring_config *ring)
{
	const struct hns_roce_ib_create_srq *req = cmd->driver.in;
	int err =
		umem_pin_queue(cmd, &memory->indexes, req->que_addr,
			       hns_ring_bytes(ring->depth, HNS_SRQ_INDEX_SHIFT), "SRQ index queue");

	if (!err)
		err = umem_pin_queue(cmd, &memory->buffer, req->buf_addr,
				     hns_ring_bytes(ring->depth, ring->shift), "SRQ buffer");
	if (!err && wants_record(cmd))
		err = record_map(cmd, &memory->record, req->db_addr, HNS_RECORD_SIZE);
	return err;
}

int hns_create_srq(struct command *cmd, struct usrq *srq, struct srq_config *config)
{
	const struct model *model = cmd->model;
	struct hns_srq_response *resp = cmd->driver.out;
	uint32_t sges = hns_recv_sges(cmd, srq->max_sge, model->max_srq_sge);
	uint32_t spare_slots = libhns_spare_srq_slots(cmd);
	uint64_t depth = roundup_pow2((uint64_t)srq->max_wr + spare_slots);
	struct hns_srq_config hns = { .list_end = libhns_list_end(cmd),
				      .wraps_index = spare_slots };
	int err;

	if (srq->max_wr > model->max_srq_wr || depth > UINT16_MAX)
		return refuse(&cmd->why, "max-srq-wr", EINVAL,
			      "max_wr %u; %s allows %u (max_srq_wr)%s", srq->max_wr, model->title,
			      model->max_srq_wr,
			      spare_slots ? ", of which this libhns keeps one spare" : "");
	if (!srq->max_sge || !sges)
		return refuse(&cmd->why, "max-srq-sge", EINVAL,
			      "max_sge %u; %s allows 1 to %u (max_srq_sge)", srq->max_sge,
			      model->title, model->max_srq_sge);

	config->ring = (struct ring_config){ .depth = depth, .shift = HNS_SGE_SHIFT + ilog2(sges) };
	err = pin_srq(cmd, &srq->memory, &config->ring);
	if (err)
		return err;
	hns.indexes = srq->memory.indexes.mtt;
	config->buffer = srq->memory.buffer.mtt;
	config->ring.record = srq->memory.record.bus;
	err = nic_create_srq(cmd->dev->nic, config, &hns, &srq->srqn, &cmd->why);
	if (err)
		return err;
	srq->max_wr = depth - spare_slots;
	if (libhns_takes_srq_sges(cmd))
		srq->max_sge = sges;
	resp->srqn = srq->srqn;
	resp->cap_flags = wants_record(cmd) ? HNS_SRQ_RECORD : 0;
	return 0;
}

uint64_t hns_srq_doorbell(const struct usrq *srq)
{
	uint64_t doorbell = 0;

	field_set_le(&doorbell, db_command, HNS_DB_SRQ);
	field_set_le(&doorbell, db_tag, srq->srqn);
	field_set_le(&doorbell, db_producer, srq->posted);
	return doorbell;
}
