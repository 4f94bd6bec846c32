/* Raw packet QPs: an SQ and an RQ with a TIR, or for RSS only a TIR. */
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mlx5/ethernet/ethernet.h"

#define HASH_IPV4 (MLX5_RX_HASH_SRC_IPV4 | MLX5_RX_HASH_DST_IPV4)
#define HASH_IPV6 (MLX5_RX_HASH_SRC_IPV6 | MLX5_RX_HASH_DST_IPV6)
#define HASH_TCP (MLX5_RX_HASH_SRC_PORT_TCP | MLX5_RX_HASH_DST_PORT_TCP)
#define HASH_UDP (MLX5_RX_HASH_SRC_PORT_UDP | MLX5_RX_HASH_DST_PORT_UDP)

/* An SQ fails by itself, on a bad WQE. */
static enum ibv_qp_state state_of(const struct uqp *qp)
{
	const struct raw_qp *raw = qp->driver_data;
	bool sq_has_failed =
		raw->sqn && raw_queue_state(qp->base.uctx->dev, true, raw->sqn) == WQ_FAILED;

	return raw->state == IBV_QPS_RTS && sq_has_failed ? IBV_QPS_SQE : raw->state;
}

static int check_transition(struct command *cmd, enum ibv_qp_state from, enum ibv_qp_state to,
			    unsigned int mask)
{
	bool advances = to == from + 1 && to <= IBV_QPS_RTS;
	bool stays = to == from && (to == IBV_QPS_INIT || to == IBV_QPS_RTS);
	bool stops = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
	unsigned int required = from == IBV_QPS_RESET && to == IBV_QPS_INIT ? IBV_QP_PORT : 0;
	unsigned int optional = IBV_QP_STATE | (to == IBV_QPS_RTS ? IBV_QP_RATE_LIMIT : 0);

	if (!advances && !stays && !stops)
		return refuse(&cmd->why, "no-such-transition", EINVAL,
			      "a raw packet QP cannot go from %s to %s", qp_state_name(from),
			      qp_state_name(to));
	if ((mask & ~optional) != required)
		return refuse(
			&cmd->why, "transition-attributes", EINVAL,
			"attr_mask is %#x; a raw packet QP takes IBV_QP_PORT on the way to INIT, IBV_QP_RATE_LIMIT to RTS, and nothing else",
			mask);
	return 0;
}

static int limit_rate(struct command *cmd, struct raw_qp *raw)
{
	const struct ib_uverbs_ex_modify_qp *req = cmd->core.in;
	int index = req->rate_limit ? rate_limit_get(cmd, req->rate_limit, false) : 0;
	int err = index < 0 ? index : raw_queue_limit_rate(cmd, raw->sqn, index);

	rate_limit_put(cmd->dev, err ? MAX(index, 0) : raw->rate_index);
	if (!err)
		raw->rate_index = index;
	return err;
}

static int modify(struct command *cmd, struct uqp *qp, enum ibv_qp_state to, unsigned int mask)
{
	struct raw_qp *raw = qp->driver_data;
	bool sq_is_started = raw->sqn && raw_queue_state(cmd->dev, true, raw->sqn) != WQ_RESET;
	int err;

	if (qp->wq_table)
		return refuse(&cmd->why, "rss-qp-has-no-state", ENOSYS,
			      "a QP with an indirection table has no state; modify its WQs");
	err = check_transition(cmd, state_of(qp), to, mask);
	if (!err && to == IBV_QPS_INIT)
		err = raw_queue_move(cmd, false, raw->rqn, WQ_READY);
	if (!err && to == IBV_QPS_RTS)
		err = raw_queue_move(cmd, true, raw->sqn, WQ_READY);
	if (!err && mask & IBV_QP_RATE_LIMIT)
		err = limit_rate(cmd, raw);
	if (!err && (to == IBV_QPS_RESET || to == IBV_QPS_ERR)) {
		enum wq_state stopped = to == IBV_QPS_ERR ? WQ_FAILED : WQ_RESET;

		err = raw_queue_move(cmd, false, raw->rqn, stopped);
		if (!err && sq_is_started)
			err = raw_queue_move(cmd, true, raw->sqn, stopped);
	}
	if (!err)
		raw->state = to;
	return err;
}

static void destroy(struct uqp *qp)
{
	struct device *dev = qp->base.uctx->dev;
	struct raw_qp *raw = qp->driver_data;

	mlx5_destroy(dev, OP_DESTROY_TIR, raw->tirn, NULL);
	mlx5_destroy(dev, OP_DESTROY_RQ, raw->rqn, NULL);
	mlx5_destroy(dev, OP_DESTROY_SQ, raw->sqn, NULL);
	rate_limit_put(dev, raw->rate_index);
	umem_release(&raw->send_ring);
}

/* A context's QPs share a transport domain, and so do not hear each other unless they ask to. */
static int open_domain(struct command *cmd)
{
	struct mlx5_context *context = cmd->uctx->driver_data;
	uint8_t domain[IFC_SIZE(alloc_transport_domain_in)] = { 0 },
		tis[IFC_SIZE(create_tis_in)] = { 0 };

	if (!context->transport_domain &&
	    mlx5_create(cmd, context->uid, OP_ALLOC_TRANSPORT_DOMAIN, domain, sizeof(domain),
			&context->transport_domain))
		return -cmd->why.code;
	IFC_SET(tisc, IFC_AT(create_tis_in, tis, ctx), transport_domain, context->transport_domain);
	return context->tis ? 0 :
			      mlx5_create(cmd, context->uid, OP_CREATE_TIS, tis, sizeof(tis),
					  &context->tis);
}

static int create_tir(struct command *cmd, uint8_t *in, uint32_t flags, struct raw_qp *raw)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	uint8_t *tirc = IFC_AT(create_tir_in, in, ctx);

	IFC_SET(tirc, tirc, transport_domain, context->transport_domain);
	IFC_SET(tirc, tirc, self_lb_block,
		(flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC ? SELF_LOOPBACK_UNICAST : 0) |
			(flags & MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC ? SELF_LOOPBACK_MULTICAST : 0));
	return mlx5_create(cmd, context->uid, OP_CREATE_TIR, in, IFC_SIZE(create_tir_in),
			   &raw->tirn);
}

static int check_hash(struct command *cmd, const struct mlx5_ib_create_qp_rss *req)
{
	uint64_t fields = req->rx_hash_fields_mask;

	if (req->comp_mask || req->flags & ~SELF_LOOPBACK_FLAGS || fields & ~HASH_FIELDS)
		return not_modelled(cmd, "hashing tunnelled headers or an SPI");
	if (req->rx_hash_function != MLX5_RX_HASH_FUNC_TOEPLITZ)
		return refuse(&cmd->why, "rss-function", EOPNOTSUPP,
			      "rx_hash_function is %#x; the only one is Toeplitz",
			      req->rx_hash_function);
	if (req->rx_key_len != TOEPLITZ_KEY_SIZE)
		return refuse(&cmd->why, "rss-key-length", EINVAL,
			      "rx_hash_key_len is %u, and must be %u", req->rx_key_len,
			      TOEPLITZ_KEY_SIZE);
	if ((fields & HASH_IPV4 && fields & HASH_IPV6) || (fields & HASH_TCP && fields & HASH_UDP))
		return refuse(&cmd->why, "rss-fields", EINVAL,
			      "one QP hashes IPv4 or IPv6, and TCP or UDP, but not both");
	return 0;
}

/* The firmware has one pair of bits for the addresses and one for the ports, of either protocol. */
static uint32_t selected_fields(uint64_t fields)
{
	uint32_t addresses = (fields & HASH_IPV4) | (fields & HASH_IPV6) / MLX5_RX_HASH_SRC_IPV6;
	uint32_t ports = (fields & HASH_TCP) / MLX5_RX_HASH_SRC_PORT_TCP |
			 (fields & HASH_UDP) / MLX5_RX_HASH_SRC_PORT_UDP;

	return addresses | ports << 2;
}

static int set_up_rss(struct command *cmd, struct uqp *qp)
{
	const struct mlx5_ib_create_qp_rss *req = cmd->driver.in;
	uint8_t in[IFC_SIZE(create_tir_in)] = { 0 }, *tirc = IFC_AT(create_tir_in, in, ctx);

	if (check_hash(cmd, req))
		return -cmd->why.code;
	IFC_SET(tirc, tirc, disp_type, DISPATCH_INDIRECT);
	IFC_SET(tirc, tirc, indirect_table, ((struct wq_table *)qp->wq_table)->rqtn);
	IFC_SET(tirc, tirc, rx_hash_fn, HASH_TOEPLITZ);
	memcpy(IFC_AT(tirc, tirc, rx_hash_toeplitz_key), req->rx_hash_key, TOEPLITZ_KEY_SIZE);
	IFC_SET(rx_hash_field_select, IFC_AT(tirc, tirc, rx_hash_field_selector_outer),
		selected_fields, selected_fields(req->rx_hash_fields_mask));
	return create_tir(cmd, in, req->flags, qp->driver_data);
}

static int set_up_queues(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	const struct mlx5_ib_create_qp *req = cmd->driver.in;
	struct raw_qp *raw = qp->driver_data;
	uint8_t tir[IFC_SIZE(create_tir_in)] = { 0 };
	struct raw_queue sq = { .sends = true,
				.pd = config->pd,
				.cq = config->send_cq,
				.uidx = req->uidx,
				.address = req->sq_buf_addr,
				.depth = req->sq_wqe_count,
				.shift = MLX5_SEND_WQE_SHIFT };
	struct raw_queue rq = { .pd = config->pd,
				.cq = config->recv_cq,
				.uidx = req->uidx,
				.strips_vlan = qp->create_flags & IBV_QP_CREATE_CVLAN_STRIPPING,
				.address = req->buf_addr,
				.depth = req->rq_wqe_count,
				.shift = req->rq_wqe_shift };

	if (qp->srq || req->flags & MLX5_QP_FLAG_SIGNATURE)
		return not_modelled(cmd, "a raw packet QP with an SRQ or with signatures");
	if (mlx5_prepare_queues(cmd, qp, config) ||
	    record_map(cmd, &qp->memory.record, req->db_addr, MLX5_RECORD_SIZE))
		return -cmd->why.code;
	sq.uar = config->uar;
	sq.record = rq.record = qp->memory.record.bus;
	if (sq.depth && raw_queue_create(cmd, &sq, &raw->send_ring, &raw->sqn))
		return -cmd->why.code;
	if (!rq.depth)
		return 0;
	qp->cap.max_recv_wr = rq.depth;
	qp->cap.max_recv_sge = (1U << rq.shift) / MLX5_DS;
	if (raw_queue_create(cmd, &rq, &qp->memory.buffer, &raw->rqn))
		return -cmd->why.code;
	IFC_SET(tirc, IFC_AT(create_tir_in, tir, ctx), inline_rqn, raw->rqn);
	return create_tir(cmd, tir, req->flags, raw);
}

/* Only a program that has DEVX can use these numbers. */
static void reply(struct command *cmd, const struct raw_qp *raw)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	struct mlx5_ib_create_qp_resp *resp = cmd->driver.out;

	if (!context->has_devx)
		return;
	resp->tirn = raw->tirn;
	resp->rqn = raw->rqn;
	resp->sqn = raw->sqn;
	resp->tisn = raw->sqn ? context->tis : 0;
	resp->comp_mask =
		(raw->tirn ? MLX5_IB_CREATE_QP_RESP_MASK_TIRN : 0) |
		(raw->rqn ? MLX5_IB_CREATE_QP_RESP_MASK_RQN : 0) |
		(raw->sqn ? MLX5_IB_CREATE_QP_RESP_MASK_SQN | MLX5_IB_CREATE_QP_RESP_MASK_TISN : 0);
}

int mlx5_create_raw_qp(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	static const struct uqp_ops ops = { .modify = modify,
					    .state = state_of,
					    .destroy = destroy };
	struct raw_qp *raw = calloc(1, sizeof(*raw));
	int err;

	if (!raw)
		return refuse_memory(&cmd->why, "a QP");
	qp->driver_data = raw;
	qp->ops = &ops;
	err = open_domain(cmd);
	if (!err)
		err = qp->wq_table ? set_up_rss(cmd, qp) : set_up_queues(cmd, qp, config);
	if (err) {
		destroy(qp);
		return err;
	}
	qp->qpn = raw->sqn ?: raw->rqn;
	reply(cmd, raw);
	return 0;
}
