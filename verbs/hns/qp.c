/*
 * Queue pairs. One buffer holds the SQ, the extended SGE ring and the RQ. libhns sends none of
 * their offsets, so the sizes here must come out as its own do.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "verbs/hns/abi.h"
#include "verbs/hns/hns.h"

#define HIP08_MAX_TIMEOUT 20

struct driver_qp {
	struct hns_qp rings;
	struct umem buffer;
	struct hns_send_limits limits;
};

static struct driver_qp *driver_qp(const struct uqp *qp)
{
	return container_of(qp->hw.rings, struct driver_qp, rings);
}

struct hns_send_limits hns_send_limits(const struct uqp *qp)
{
	return driver_qp(qp)->limits;
}

/* libhns holds the depth to max_qp_wr, and then rounds it up. */
static uint32_t deepest_ring(const struct model *model)
{
	return roundup_pow2(MAX(model->max_qp_wr, HNS_MIN_DEPTH));
}

static int check_sq_size(struct command *cmd, const struct ibv_qp_cap *cap)
{
	const struct hns_roce_ib_create_qp *req = cmd->driver.in;
	const struct model *model = cmd->model;
	unsigned int log_depth = ilog2(roundup_pow2(cap->max_send_wr));

	if (req->log_sq_stride != HNS_WQE_SHIFT)
		return refuse(
			&cmd->why, "hns-sq-stride", EINVAL,
			"check SQ size error: libhns sent log_sq_stride %u, expected %u (%u-byte WQEs), and log_sq_bb_count %u, expected %u (%u WRs); use a libhns that computes its shifts correctly",
			req->log_sq_stride, HNS_WQE_SHIFT, HNS_WQE_SIZE, req->log_sq_bb_count,
			log_depth, cap->max_send_wr);
	if (req->log_sq_bb_count > ilog2(deepest_ring(model)))
		return refuse(
			&cmd->why, "max-qp-wr", EINVAL,
			"check SQ size error: libhns sent log_sq_bb_count %u, expected at most %u; %s allows %u WRs (max_qp_wr)",
			req->log_sq_bb_count, ilog2(deepest_ring(model)), model->title,
			model->max_qp_wr);
	if (cap->max_send_sge > model->max_sge)
		return refuse(&cmd->why, "max-send-sge", EINVAL,
			      "check SQ size error: max_send_sge %u; %s allows %u (max_sge)",
			      cap->max_send_sge, model->title, model->max_sge);
	if (cmd->dev->nic.config.strict && req->log_sq_bb_count != log_depth &&
	    cap->max_send_wr != model->max_qp_wr)
		nic_explain(&cmd->dev->nic, cmd->call->process->id, NOTE_FINDING, "hns-sq-count",
			    "ibv_create_qp: libhns sent log_sq_bb_count %u, expected %u (%u WRs)",
			    req->log_sq_bb_count, log_depth, cap->max_send_wr);
	return 0;
}

/* Settles what a send WR may have, and returns each WQE's share of the extended SGE ring. */
static uint32_t share_ext_ring(const struct command *cmd, struct uqp *qp,
			       struct hns_send_limits *limits)
{
	const struct model *model = cmd->model;
	struct ibv_qp_cap *cap = &qp->cap;
	uint32_t own = qp->hw.type == IBV_QPT_UD ? 0 : HNS_WQE_SGES;
	uint32_t sges = MAX(1, cap->max_send_sge);
	uint32_t share = sges - MIN(sges, own), inline_sges;

	if (cap->max_inline_data)
		cap->max_inline_data =
			MIN(roundup_pow2(cap->max_inline_data), model->max_inline_data);
	if (!hns_context(cmd->uctx)->inline_sizes_ext) {
		*limits = (struct hns_send_limits){ sges, sges * HNS_SGE_SIZE };
		return share;
	}
	inline_sges = cap->max_inline_data / HNS_SGE_SIZE;
	if (inline_sges > own)
		share = MAX(share, inline_sges);
	if (share)
		share = roundup_pow2(share);
	*limits =
		(struct hns_send_limits){ MIN(share + own, model->max_sge), share * HNS_SGE_SIZE };
	cap->max_inline_data = MAX(cap->max_inline_data,
				   MIN(MAX(share, own) * HNS_SGE_SIZE, model->max_inline_data));
	return share;
}

static int size_sq(struct command *cmd, struct uqp *qp, struct driver_qp *dqp)
{
	const struct hns_roce_ib_create_qp *req = cmd->driver.in;
	struct hns_ring *sq = &dqp->rings.sq;
	struct hns_ext_ring *ext = &dqp->rings.ext;
	int ret = check_sq_size(cmd, &qp->cap);
	uint32_t share;

	if (ret)
		return ret;
	sq->depth = 1U << req->log_sq_bb_count;
	sq->shift = HNS_WQE_SHIFT;
	ext->offset = hns_ring_bytes(sq->depth, sq->shift);
	share = share_ext_ring(cmd, qp, &dqp->limits);
	if (share) {
		uint32_t count = roundup_pow2((uint64_t)sq->depth * share);

		ext->padded_count = MAX(count, cmd->model->min_ext_sge);
		ext->count = hns_context(cmd->uctx)->early ? count : ext->padded_count;
	}
	return 0;
}

static int size_rq(struct command *cmd, struct uqp *qp, struct hns_qp *rings)
{
	const struct model *model = cmd->model;
	struct ibv_qp_cap *cap = &qp->cap;
	uint32_t sges = hns_recv_sges(cmd, cap->max_recv_sge, model->max_sge);
	struct hns_ring *rq = &rings->rq;

	rq->offset = rings->ext.offset + hns_ring_bytes(rings->ext.count, HNS_SGE_SHIFT);
	if (qp->hw.type == IBV_QPT_XRC_SEND || qp->hw.srq || !cap->max_recv_wr) {
		cap->max_recv_wr = 0;
		cap->max_recv_sge = 0;
		return 0;
	}
	if (cap->max_recv_wr > deepest_ring(model))
		return refuse(&cmd->why, "max-qp-wr", EINVAL,
			      "RQ config error: max_recv_wr %u; %s allows %u (max_qp_wr)",
			      cap->max_recv_wr, model->title, model->max_qp_wr);
	if (!sges)
		return refuse(&cmd->why, "max-recv-sge", EINVAL,
			      "RQ config error: max_recv_sge %u; %s allows %u (max_sge)",
			      cap->max_recv_sge, model->title, model->max_sge);
	rq->depth = roundup_pow2(cap->max_recv_wr);
	rq->shift = HNS_SGE_SHIFT + ilog2(sges);
	cap->max_recv_wr = rq->depth;
	cap->max_recv_sge = sges;
	return 0;
}

static int pin_qp(struct command *cmd, struct driver_qp *dqp)
{
	const struct hns_roce_ib_create_qp *req = cmd->driver.in;
	struct hns_roce_ib_create_qp_resp *resp = cmd->driver.out;
	struct hns_ring *sq = &dqp->rings.sq, *rq = &dqp->rings.rq;
	int ret;

	if (!req->sdb_addr)
		return not_modelled(cmd, "a send queue without a doorbell record");
	ret = umem_pin_queue(cmd, &dqp->buffer, req->buf_addr,
			     rq->offset + hns_ring_bytes(rq->depth, rq->shift), "QP buffer");
	if (!ret)
		ret = record_map(cmd, &sq->record, req->sdb_addr, HNS_RECORD_SIZE);
	if (!ret && rq->depth)
		ret = record_map(cmd, &rq->record, req->db_addr, HNS_RECORD_SIZE);
	sq->memory = &dqp->buffer.mtt;
	rq->memory = &dqp->buffer.mtt;
	resp->cap_flags =
		HNS_ROCE_QP_CAP_SQ_RECORD_DB | (rq->depth ? HNS_ROCE_QP_CAP_RQ_RECORD_DB : 0);
	return ret;
}

static int set_up_rings(struct command *cmd, struct uqp *qp, struct driver_qp *dqp)
{
	struct hns_context *ctx = hns_context(cmd->uctx);
	struct hns_qp *rings = &dqp->rings;
	int ret;

	ctx->before_39 = cmd->driver.out_length <= sizeof(uint64_t);
	ret = size_sq(cmd, qp, dqp);
	if (!ret)
		ret = size_rq(cmd, qp, rings);
	if (!ret)
		ret = pin_qp(cmd, dqp);
	if (ret)
		return ret;
	rings->list_end = hns_list_end(cmd);
	if (qp->hw.srq)
		((struct hns_srq *)qp->hw.srq->rings)->list_end = rings->list_end;
	rings->sig_all = qp->sq_sig_all;
	rings->old_bind = ctx->before_39;
	rings->doorbell = hns_doorbell(cmd->uctx);
	if (cmd->dev->nic.config.strict)
		rings->slot_history = xzalloc(rings->sq.depth);
	return 0;
}

static void free_qp(struct driver_qp *dqp)
{
	record_unmap(&dqp->rings.rq.record);
	record_unmap(&dqp->rings.sq.record);
	umem_release(&dqp->buffer);
	free(dqp->rings.slot_history);
	free(dqp);
}

int hns_create_qp(struct command *cmd, struct uqp *qp)
{
	const struct hns_qp_request *req = cmd->driver.in;
	struct driver_qp *dqp;
	int ret;

	hns_note_consumer_doorbell(cmd->uctx);
	if (qp->create_flags)
		return refuse(&cmd->why, "unknown-flags", EOPNOTSUPP,
			      "create_flags %#x; %s has none", qp->create_flags, cmd->model->title);
	if (req->comp_mask)
		return not_modelled(cmd, "choosing a congestion control algorithm");

	dqp = xzalloc(sizeof(*dqp));
	/* An XRC target has no queues, and may outlive this context. */
	ret = qp->hw.type == IBV_QPT_XRC_RECV ? 0 : set_up_rings(cmd, qp, dqp);
	if (ret)
		free_qp(dqp);
	else
		qp->hw.rings = &dqp->rings;
	return ret;
}

void hns_destroy_qp(struct uqp *qp)
{
	hns_retire_doorbell(&qp->hw);
	free_qp(driver_qp(qp));
}

/* The QP context holds a logarithm. */
static uint8_t round_read_depth(uint8_t depth, uint32_t limit)
{
	return depth ? MIN(roundup_pow2(depth), MIN(limit, UINT8_MAX)) : 0;
}

int hns_modify_qp(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask)
{
	const struct model *model = cmd->model;
	struct hns_qp *rings = qp->hw.rings;

	hns_note_consumer_doorbell(cmd->uctx);
	/* libhns makes this call by itself after each failed completion. */
	if (mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR && !rings->sq.record.page)
		return refuse_as(
			&cmd->why, qp->hw.state == IBV_QPS_ERR ? NOTE_ROUTINE : NOTE_MISTAKE,
			"hns-xrc-to-error", EINVAL,
			"the hns driver cannot move an XRC receive QP to ERR, having no SQ doorbell record to flush by; move it to RESET");
	if (mask & IBV_QP_AV) {
		int ret = hns_check_sl(cmd, attr->ah_attr.sl);

		if (ret)
			return ret;
		rings->sl = attr->ah_attr.sl;
	}
	if (mask & IBV_QP_TIMEOUT && is_hip08(model) && attr->timeout > HIP08_MAX_TIMEOUT) {
		qp_explain(&qp->hw, NOTE_MISTAKE, "timeout-ignored",
			   "timeout %u is ignored, and stays %u; %s takes 0 to %u", attr->timeout,
			   qp->attr.timeout, model->title, HIP08_MAX_TIMEOUT);
		attr->timeout = qp->attr.timeout;
	}
	attr->max_rd_atomic = round_read_depth(attr->max_rd_atomic, model->max_qp_init_rd_atom);
	attr->max_dest_rd_atomic =
		round_read_depth(attr->max_dest_rd_atomic, model->max_qp_rd_atom);
	return 0;
}
