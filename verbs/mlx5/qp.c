/* Creating and modifying QPs. The provider sizes the queues, and the driver checks little. */
#include <rdma/ib_user_verbs.h>

#include "verbs/mlx5/ethernet/ethernet.h"

#define UAR_FLAGS (MLX5_QP_FLAG_BFREG_INDEX | MLX5_QP_FLAG_UAR_PAGE_INDEX)
#define DC_TYPES (MLX5_QP_FLAG_TYPE_DCT | MLX5_QP_FLAG_TYPE_DCI)
#define KNOWN_FLAGS                                                                           \
	(MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE | \
	 UAR_FLAGS)

/* IBV_RATE_800_GBPS, which older headers lack. */
#define LAST_STATIC_RATE 23
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static bool has_rq(const struct uqp *qp)
{
	bool may_receive = qp->type != IBV_QPT_XRC_SEND && qp->type != IBV_QPT_DRIVER;

	return may_receive && !qp->srq && qp->cap.max_recv_wr;
}

static int check_flags(struct command *cmd, const struct mlx5_ib_create_qp *req,
		       const struct uqp *qp)
{
	uint32_t known = KNOWN_FLAGS;

	if (qp->type == IBV_QPT_DRIVER)
		known |= DC_TYPES | MLX5_QP_FLAG_DCI_STREAM;
	if (qp->type == IBV_QPT_RAW_PACKET)
		known |= SELF_LOOPBACK_FLAGS;
	if (req->flags & MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE)
		return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "not-modelled", EINVAL,
				 "packet-based credit mode is not modelled");
	if (mlx5_check_tail(cmd, offsetof(struct mlx5_ib_create_qp, reserved), EINVAL))
		return -EINVAL;
	if (req->flags & ~known)
		return refuse(&cmd->why, "unknown-flags", EINVAL,
			      "driver flags %#x are unknown, or not for a %s QP",
			      req->flags & ~known, verbs_qp_type_name(qp->type));
	if ((req->flags & UAR_FLAGS) == UAR_FLAGS)
		return refuse(&cmd->why, "uar-named-twice", EINVAL,
			      "both a BlueFlame register and a UAR page are named");
	return mlx5_check_uidx(cmd, req->uidx);
}

static int check_sq(struct command *cmd, const struct mlx5_ib_create_qp *req, const struct uqp *qp)
{
	const struct model *model = cmd->model;

	if (req->sq_wqe_count && !is_pow2(req->sq_wqe_count))
		return refuse(&cmd->why, "ring-not-power-of-two", EINVAL,
			      "sq_wqe_count %u is not a power of two", req->sq_wqe_count);
	if (req->sq_wqe_count > roundup_pow2(model->max_qp_wr))
		return refuse(&cmd->why, "max-qp-wr", EINVAL,
			      "a send ring of %u blocks; %s allows %u (max_qp_wr)",
			      req->sq_wqe_count, model->title, model->max_qp_wr);
	/* The driver looks only at the ring, which cannot express any other limit. */
	if (!is_pow2(model->max_qp_wr) && req->sq_wqe_count &&
	    qp->cap.max_send_wr > model->max_qp_wr)
		return refuse(&cmd->why, "max-qp-wr", EINVAL,
			      "max_send_wr %u; %s allows %u (max_qp_wr)", qp->cap.max_send_wr,
			      model->title, model->max_qp_wr);
	return 0;
}

static int check_rq(struct command *cmd, const struct mlx5_ib_create_qp *req, const struct uqp *qp)
{
	const struct model *model = cmd->model;
	uint32_t least_shift = ilog2(MLX5_DS) + !!(req->flags & MLX5_QP_FLAG_SIGNATURE);

	if (qp->cap.max_recv_wr > model->max_qp_wr)
		return refuse(&cmd->why, "max-qp-wr", EINVAL,
			      "max_recv_wr %u; %s allows %u (max_qp_wr)%s", qp->cap.max_recv_wr,
			      model->title, model->max_qp_wr,
			      qp->srq ? ", and checks it even with an SRQ: pass 0" : "");
	if (!has_rq(qp) && (req->rq_wqe_count || req->rq_wqe_shift))
		return refuse(&cmd->why, "unused-receive-queue", EINVAL,
			      "this %s QP can have no receive queue; pass 0 for max_recv_wr",
			      verbs_qp_type_name(qp->type));
	if (!has_rq(qp))
		return 0;
	if (!is_pow2(req->rq_wqe_count) || req->rq_wqe_count > MLX5_MAX_RING)
		return refuse(&cmd->why, "ring-not-power-of-two", EINVAL,
			      "rq_wqe_count %u is not a power of two up to %u", req->rq_wqe_count,
			      MLX5_MAX_RING);
	if (req->rq_wqe_shift < least_shift || req->rq_wqe_shift > ilog2(model->max_recv_wqe))
		return refuse(
			&cmd->why, "recv-wqe-size", EINVAL,
			"rq_wqe_shift %u; %s takes %u to %u, for receive WQEs of up to %u bytes",
			req->rq_wqe_shift, model->title, least_shift, ilog2(model->max_recv_wqe),
			model->max_recv_wqe);
	return 0;
}

/* No software enforces these on a real ConnectX, but whoever lowers them wants them met. */
static int check_lowered_limits(struct command *cmd, struct ibv_qp_cap *cap)
{
	const struct model *model = cmd->model;
	uint32_t sges = MAX(cap->max_send_sge, cap->max_recv_sge);
	uint64_t explained = MAX(model->max_inline_data, (uint64_t)cap->max_send_sge * MLX5_DS);

	if (model->enforces_max_sge && sges > model->max_sge)
		return refuse(&cmd->why, "max-sge", EINVAL, "max_%s_sge %u; %s allows %u (max_sge)",
			      sges == cap->max_send_sge ? "send" : "recv", sges, model->title,
			      model->max_sge);
	if (!model->max_inline_data)
		return 0;
	/* The provider has raised the request to fill whole blocks, and the room for the SGEs. */
	if (cap->max_inline_data >= explained + MLX5_SEND_WQE_BB)
		return refuse(&cmd->why, "max-inline-data", EINVAL,
			      "max_inline_data rounds up to %u; %s allows %u", cap->max_inline_data,
			      model->title, model->max_inline_data);
	cap->max_inline_data = MIN(cap->max_inline_data, model->max_inline_data);
	return 0;
}

/* The kernel takes the provider's word for these, and the queues then fail in use. */
static void check_geometry(struct command *cmd, const struct uqp *qp, const struct ibv_qp_cap *cap)
{
	const struct mlx5_ib_create_qp *req = cmd->driver.in;
	struct nic *nic = cmd->dev->nic;
	uint64_t stride = mlx5_recv_stride(cap->max_recv_sge, req->flags & MLX5_QP_FLAG_SIGNATURE);
	uint64_t payload = MAX((uint64_t)cap->max_send_sge * MLX5_DS, cap->max_inline_data);
	uint64_t blocks = howmany(MLX5_DS + payload, MLX5_SEND_WQE_BB) * cap->max_send_wr;

	if (has_rq(qp) && req->rq_wqe_shift != ilog2(stride))
		nic_explain(
			nic, qp->base.owner, NOTE_FINDING, "recv-stride-mismatch",
			"QP %#x: rq_wqe_shift is %u; max_recv_sge %u makes %llu-byte WQEs, so %u is expected",
			qp->qpn, req->rq_wqe_shift, cap->max_recv_sge, (unsigned long long)stride,
			ilog2(stride));
	if (has_rq(qp) && req->rq_wqe_count < cap->max_recv_wr)
		nic_explain(nic, qp->base.owner, NOTE_FINDING, "recv-ring-too-small",
			    "QP %#x: rq_wqe_count is %u, for max_recv_wr %u", qp->qpn,
			    req->rq_wqe_count, cap->max_recv_wr);
	if (req->sq_wqe_count < blocks)
		nic_explain(nic, qp->base.owner, NOTE_FINDING, "send-ring-too-small",
			    "QP %#x: sq_wqe_count is %u; max_send_wr %u needs at least %llu blocks",
			    qp->qpn, req->sq_wqe_count, cap->max_send_wr,
			    (unsigned long long)blocks);
}

static int map_queues(struct command *cmd, const struct mlx5_ib_create_qp *req, struct uqp *qp,
		      struct qp_config *config)
{
	struct ring_config *sq = &config->sq, *rq = &config->rq;
	struct queue_memory *memory = &qp->memory;
	uint32_t header_units = !!(req->flags & MLX5_QP_FLAG_SIGNATURE);
	uint64_t size;
	int error = 0;

	if (has_rq(qp)) {
		rq->depth = req->rq_wqe_count;
		rq->shift = req->rq_wqe_shift;
	}
	qp->cap.max_recv_wr = rq->depth;
	qp->cap.max_recv_sge = rq->depth ? (1U << rq->shift) / MLX5_DS - header_units : 0;
	sq->offset = rq->depth << rq->shift;
	sq->depth = req->sq_wqe_count;
	sq->shift = MLX5_SEND_WQE_SHIFT;
	size = sq->offset + (sq->depth << sq->shift);
	if (size && !req->buf_addr)
		return refuse(&cmd->why, "no-rings", EINVAL,
			      "the QP has queues, but buf_addr is 0");
	if (size)
		error = umem_pin_queue(cmd, &memory->buffer, req->buf_addr, size, "QP rings");
	if (!error)
		error = record_map(cmd, &memory->record, req->db_addr, MLX5_RECORD_SIZE);
	config->buffer = memory->buffer.mtt;
	sq->record = MLX5_RECORD_WORD(memory->record.bus, MLX5_SND_DBR);
	rq->record = MLX5_RECORD_WORD(memory->record.bus, MLX5_RCV_DBR);
	return error;
}

static struct mlx5_qp_config describe_qp(const struct mlx5_ib_create_qp *req, const struct uqp *qp)
{
	bool scatters = req->flags & MLX5_QP_FLAG_SCATTER_CQE;
	bool always_signals = qp->sq_sig_all || req->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE;

	return (struct mlx5_qp_config){
		.uidx = req->uidx,
		.signatures = req->flags & MLX5_QP_FLAG_SIGNATURE,
		.scatter_receives = scatters && (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC ||
						 req->flags & MLX5_QP_FLAG_TYPE_DCT),
		.scatter_responses = scatters && always_signals &&
				     (qp->type == IBV_QPT_RC || req->flags & MLX5_QP_FLAG_TYPE_DCI),
		.max_send_sge = qp->cap.max_send_sge,
		.max_inline_data = qp->cap.max_inline_data,
	};
}

int mlx5_prepare_queues(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	const struct mlx5_ib_create_qp *req = cmd->driver.in;
	int error = check_flags(cmd, req, qp);

	if (!error)
		error = check_sq(cmd, req, qp);
	if (!error)
		error = check_rq(cmd, req, qp);
	if (!error)
		error = check_lowered_limits(cmd, &qp->cap);
	return error ?: mlx5_assign_register(cmd, qp, config);
}

static int describe_dc(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	const struct mlx5_ib_create_qp *req = cmd->driver.in;

	switch (req->flags & DC_TYPES) {
	case MLX5_QP_FLAG_TYPE_DCI:
		config->type = QP_DC_INITIATOR;
		config->recv_cq = config->srq = NO_OBJECT;
		if (!(req->flags & MLX5_QP_FLAG_DCI_STREAM))
			return 0;
		config->log_streams = req->dci_streams.log_num_concurent;
		config->log_errored_streams = req->dci_streams.log_num_errored;
		return require_feature(cmd, FEATURE_DC_STREAMS, "DCI streams");
	case MLX5_QP_FLAG_TYPE_DCT:
		if (!qp->srq)
			return refuse(&cmd->why, "missing-object", EINVAL,
				      "a DC target needs an SRQ");
		config->type = QP_DC_TARGET;
		config->uar = config->send_cq = NO_OBJECT;
		config->dc_key = req->access_key;
		/* Linux makes the target, and so learns its number, only on the move to RTR. */
		qp->hides_qpn = true;
		return check_flags(cmd, req, qp);
	default:
		return refuse(&cmd->why, "no-such-qp-type", EINVAL,
			      "a QP of the driver's type is either a DCI or a DCT");
	}
}

int mlx5_create_qp(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	const struct mlx5_ib_create_qp *req = cmd->driver.in;
	const struct mlx5_qp_config mlx5 = describe_qp(req, qp);
	struct ibv_qp_cap asked;
	int error;

	if (qp->type == IBV_QPT_RAW_PACKET)
		return mlx5_create_raw_qp(cmd, qp, config);
	if (qp->type == IBV_QPT_DRIVER && describe_dc(cmd, qp, config))
		return -cmd->why.code;
	if (config->type == QP_XRC_TARGET || config->type == QP_DC_TARGET)
		return nic_create_qp(cmd->dev->nic, config, &mlx5, &qp->qpn, &cmd->why);
	error = mlx5_prepare_queues(cmd, qp, config);
	asked = qp->cap;
	if (!error)
		error = map_queues(cmd, req, qp, config);
	if (!error)
		error = nic_create_qp(cmd->dev->nic, config, &mlx5, &qp->qpn, &cmd->why);
	if (error)
		return error;
	if (cmd->dev->config.nic.strict)
		check_geometry(cmd, qp, &asked);
	return 0;
}

void mlx5_destroy_qp(struct uqp *qp)
{
	struct mlx5_context *context = qp->base.uctx->driver_data;
	uint32_t size = qp->cap.max_inline_data;

	if (qp->modified || size < context->probed_inline)
		context->probes = 0;
	else if (size > context->probed_inline)
		context->probes++;
	context->probed_inline = size;
}

int mlx5_check_static_rate(struct command *cmd, uint8_t rate)
{
	if (rate == IBV_RATE_MAX || (rate >= IBV_RATE_2_5_GBPS && rate <= LAST_STATIC_RATE))
		return 0;
	return refuse(
		&cmd->why, "static-rate", EINVAL,
		"static_rate %u is no enum ibv_rate from %u to %u; pass 0 for the port's rate",
		rate, IBV_RATE_2_5_GBPS, LAST_STATIC_RATE);
}

static int modify_dc_target(struct command *cmd, const struct uqp *qp, enum ibv_qp_state to)
{
	struct mlx5_ib_modify_qp_resp *resp = cmd->driver.out;
	enum ibv_qp_state from = uqp_status(qp).state;

	if (to != from + 1 || to > IBV_QPS_RTR)
		return refuse(&cmd->why, "no-such-transition", EINVAL,
			      "a DC target goes from RESET to INIT to RTR, and not from %s to %s",
			      qp_state_name(from), qp_state_name(to));
	resp->response_length = MIN(cmd->driver.out_length, sizeof(*resp));
	resp->dctn = qp->qpn;
	return 0;
}

int mlx5_modify_qp(struct command *cmd, struct uqp *qp, struct ibv_qp_attr *attr, int mask)
{
	const struct mlx5_ib_modify_qp *req = cmd->driver.in;

	if (cmd->driver.in_length && cmd->driver.in_length < sizeof(*req))
		return refuse(&cmd->why, "driver-data-size", EINVAL,
			      "the driver's request has %zu bytes; it needs %zu",
			      cmd->driver.in_length, sizeof(*req));
	if (mlx5_check_tail(cmd, sizeof(*req), EOPNOTSUPP))
		return -EOPNOTSUPP;
	if (req->comp_mask || req->burst_info.reserved)
		return not_modelled(cmd, "out-of-order placement, or another driver attribute,");
	if (mask & IBV_QP_AV && mlx5_check_static_rate(cmd, attr->ah_attr.static_rate))
		return -EINVAL;
	/* The card has the state, but mlx5_ib has no command that leads to it. */
	if (attr->qp_state == IBV_QPS_SQD)
		return refuse(
			&cmd->why, "no-sqd-state", EINVAL,
			"the mlx5 driver cannot move a QP to SQD; to drain it, wait for the completion of a signalled request");
	if (qp->type == IBV_QPT_UD && attr->qp_state == IBV_QPS_RTR)
		attr->path_mtu = IBV_MTU_4096;
	return qp->hides_qpn ? modify_dc_target(cmd, qp, attr->qp_state) : 0;
}

int mlx5_check_query_qp(struct command *cmd, const struct uqp *qp, uint32_t mask)
{
	const uint32_t of_targets = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT |
				    IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU |
				    IBV_QP_PKEY_INDEX;

	if (!qp->hides_qpn)
		return 0;
	if (mask & ~of_targets)
		return refuse(&cmd->why, "dc-target-query", EINVAL,
			      "a DC target has no attributes %#x; ask only for those in %#x",
			      mask & ~of_targets, of_targets);
	if (uqp_status(qp).state != IBV_QPS_RTR)
		return refuse(&cmd->why, "dc-target-query", EINVAL,
			      "a DC target can be queried only in RTR, and this one is in %s",
			      qp_state_name(uqp_status(qp).state));
	return 0;
}

/* The driver reads the card's context, which has no room for some of what was set. */
void mlx5_query_qp(const struct uqp *qp, struct ib_uverbs_query_qp_resp *resp)
{
	struct ib_uverbs_qp_dest *path = &resp->dest;

	if (qp->hides_qpn)
		return;
	resp->qp_access_flags &= qp->responder_depth ? REMOTE_RIGHTS : IBV_ACCESS_REMOTE_WRITE;
	resp->max_rd_atomic = MAX(resp->max_rd_atomic, 1);
	resp->max_dest_rd_atomic = MAX(resp->max_dest_rd_atomic, 1);
	resp->path_mtu = qp->attr.path_mtu;
	resp->path_mig_state = IBV_MIG_MIGRATED;
	/* The provider fills in the send queue's sizes. */
	resp->max_send_wr = resp->max_send_sge = resp->max_inline_data = 0;
	if (qp->type == IBV_QPT_XRC_RECV)
		resp->max_recv_wr = resp->max_recv_sge = 0;
	path->dlid = path->sl = path->src_path_bits = path->static_rate = 0;
	path->flow_label &= FLOW_LABEL_MASK;
	path->is_global = path->port_num = qp->type == IBV_QPT_UD ? 0 : resp->port_num;
}
