/*
 * Queue pairs. One buffer holds the SQ, the extended SGE ring and the RQ. libhns sends none of
 * their offsets, so the sizes here must come out as its own do.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/hns/abi.h"
#include "verbs/hns/hns.h"

#define TIMEOUT_MAX 31
#define SHORT_TIMEOUT_MAX 20
#define SHORTEST_RNR_TIMER 1

struct hns_send_limits hns_send_limits(const struct uqp *qp)
{
	return *(const struct hns_send_limits *)qp->driver_data;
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
	if (cmd->dev->config.nic.strict && req->log_sq_bb_count != log_depth &&
	    cap->max_send_wr != model->max_qp_wr)
		nic_explain(cmd->dev->nic, cmd->call->process->id, NOTE_FINDING, "hns-sq-count",
			    "ibv_create_qp: libhns sent log_sq_bb_count %u, expected %u (%u WRs)",
			    req->log_sq_bb_count, log_depth, cap->max_send_wr);
	return 0;
}

/* Works out what a send WR may have, and returns each WQE's share of the extended SGE ring. */
static uint32_t share_ext_ring(const struct command *cmd, struct uqp *qp,
			       struct hns_send_limits *limits)
{
	const struct model *model = cmd->model;
	struct ibv_qp_cap *cap = &qp->cap;
	uint32_t own = qp->type == IBV_QPT_UD ? 0 : HNS_WQE_SGES;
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

static int size_sq(struct command *cmd, struct uqp *qp, struct ring_config *sq,
		   struct hns_ext_ring *ext)
{
	const struct hns_roce_ib_create_qp *req = cmd->driver.in;
	int err = check_sq_size(cmd, &qp->cap);
	uint32_t share;

	if (err)
		return err;
	sq->depth = 1U << req->log_sq_bb_count;
	sq->shift = HNS_WQE_SHIFT;
	ext->offset = hns_ring_bytes(sq->depth, sq->shift);
	share = share_ext_ring(cmd, qp, qp->driver_data);
	if (share) {
		uint32_t count = roundup_pow2((uint64_t)sq->depth * share);

		ext->count = MAX(count, cmd->model->min_ext_sge);
		libhns_check_ext_padding(cmd, count);
	}
	return 0;
}

static int size_rq(struct command *cmd, struct uqp *qp, struct ring_config *rq,
		   const struct hns_ext_ring *ext)
{
	const struct model *model = cmd->model;
	struct ibv_qp_cap *cap = &qp->cap;
	uint32_t sges = hns_recv_sges(cmd, cap->max_recv_sge, model->max_sge);

	rq->offset = ext->offset + hns_ring_bytes(ext->count, HNS_SGE_SHIFT);
	if (qp->type == IBV_QPT_XRC_SEND || qp->srq || !cap->max_recv_wr) {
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

static int pin_qp(struct command *cmd, struct queue_memory *memory, struct qp_config *config)
{
	const struct hns_roce_ib_create_qp *req = cmd->driver.in;
	struct hns_roce_ib_create_qp_resp *resp = cmd->driver.out;
	struct ring_config *rq = &config->rq;
	int err;

	if (!req->sdb_addr)
		return not_modelled(cmd, "a send queue without a doorbell record");
	err = umem_pin_queue(cmd, &memory->buffer, req->buf_addr,
			     rq->offset + hns_ring_bytes(rq->depth, rq->shift), "QP buffer");
	if (!err)
		err = record_map(cmd, &memory->send_record, req->sdb_addr, HNS_RECORD_SIZE);
	if (!err && rq->depth)
		err = record_map(cmd, &memory->record, req->db_addr, HNS_RECORD_SIZE);
	config->buffer = memory->buffer.mtt;
	config->sq.record = memory->send_record.bus;
	rq->record = memory->record.bus;
	resp->cap_flags =
		HNS_ROCE_QP_CAP_SQ_RECORD_DB | (rq->depth ? HNS_ROCE_QP_CAP_RQ_RECORD_DB : 0);
	return err;
}

static int set_up_rings(struct command *cmd, struct uqp *qp, struct qp_config *config,
			struct hns_qp_config *hns)
{
	int err;

	libhns_set_qp_formats(cmd, hns);
	hns->sig_all = qp->sq_sig_all;
	err = size_sq(cmd, qp, &config->sq, &hns->ext);
	if (!err)
		err = size_rq(cmd, qp, &config->rq, &hns->ext);
	return err ? err : pin_qp(cmd, &qp->memory, config);
}

int hns_create_qp(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	const struct hns_qp_request *req = cmd->driver.in;
	struct hns_qp_config hns = { 0 };
	int err = 0;

	qp->doorbell.offset = HNS_DOORBELL_OFFSET;
	if (qp->create_flags)
		return refuse(&cmd->why, "unknown-flags", EOPNOTSUPP,
			      "create_flags %#x; %s has none", qp->create_flags, cmd->model->title);
	if (req->comp_mask & HNS_QP_NAMES_CONGESTION)
		return not_modelled(cmd, "choosing a congestion control algorithm");
	qp->driver_data = calloc(1, sizeof(struct hns_send_limits));
	if (!qp->driver_data)
		return refuse_memory(&cmd->why, "a QP");
	/* An XRC target has no queues, and may outlive this context. */
	if (qp->type != IBV_QPT_XRC_RECV)
		err = set_up_rings(cmd, qp, config, &hns);
	return err ? err : nic_create_qp(cmd->dev->nic, config, &hns, &qp->qpn, &cmd->why);
}

int hns_modify_qp(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask)
{
	const struct model *model = cmd->model;
	const struct ib_uverbs_modify_qp *req = cmd->core.in;
	uint8_t longest = model->quirks & QUIRK_SHORT_ACK_TIMEOUT ? SHORT_TIMEOUT_MAX : TIMEOUT_MAX;

	/* libhns makes this call by itself after each failed completion. */
	if (mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR && qp->type == IBV_QPT_XRC_RECV)
		return refuse_as(
			&cmd->why,
			uqp_status(qp).state == IBV_QPS_ERR ? NOTE_ROUTINE : NOTE_MISTAKE,
			"hns-xrc-to-error", EINVAL,
			"the hns driver cannot move an XRC receive QP to ERR, having no SQ doorbell record to flush by; move it to RESET");
	if (mask & IBV_QP_AV && hns_check_sl(cmd, attr->ah_attr.sl))
		return -EINVAL;
	if (mask & IBV_QP_TIMEOUT && req->timeout > longest) {
		nic_explain(cmd->dev->nic, qp->base.owner, NOTE_MISTAKE, "timeout-ignored",
			    "QP %#x: timeout %u is ignored, and stays %u; %s takes 0 to %u",
			    qp->qpn, req->timeout, qp->attr.timeout, model->title, longest);
		attr->timeout = qp->attr.timeout;
	}
	if (mask & IBV_QP_MIN_RNR_TIMER && model->quirks & QUIRK_FIXED_RNR_TIMER)
		attr->min_rnr_timer = SHORTEST_RNR_TIMER;
	return 0;
}

/* The driver reads the chip's context back, which has the depths as logarithms. */
void hns_query_qp(const struct uqp *qp, struct ib_uverbs_query_qp_resp *resp)
{
	uint32_t rights = IBV_ACCESS_REMOTE_WRITE;

	if (resp->qp_state == IBV_QPS_RESET)
		return;
	if (qp->attr.max_dest_rd_atomic)
		rights |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	resp->qp_access_flags &= rights;
	resp->path_mig_state = IBV_MIG_ARMED;
	resp->max_rd_atomic = MAX(resp->max_rd_atomic, 1);
	resp->max_dest_rd_atomic = MAX(resp->max_dest_rd_atomic, 1);
}
