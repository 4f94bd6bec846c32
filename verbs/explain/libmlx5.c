/* Why libmlx5 refused a call without asking the kernel, by its own sizing of queues. */
#include "hw/port.h"
#include "verbs/explain/provider.h"
#include "verbs/mlx5/mlx5.h"

/* Control, UMR control, key context, and one block of entries. */
#define BIND_SIZE 192
/* This many trial QPs in a row are a search, not a mistake. */
#define SEARCH_PROBES 3

#define RDMA_OPS \
	(IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ)
#define ATOMIC_OPS (IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)
#define KEY_OPS (IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV)
#define SEND_OPS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)
#define RELIABLE_OPS (SEND_OPS | IBV_QP_EX_WITH_SEND_WITH_INV | RDMA_OPS | ATOMIC_OPS | KEY_OPS)

/* The bytes that each send WQE keeps for the largest headers that the QP may need. */
static uint32_t send_overhead(const struct asked_qp *asked)
{
	uint64_t default_ops = asked->type == IBV_QPT_UD ? SEND_OPS : RELIABLE_OPS;
	uint64_t ops = asked->has_send_ops ? asked->send_ops_flags : default_ops;
	uint32_t size = MLX5_DS;

	if (ops & KEY_OPS)
		size = BIND_SIZE;
	else if (ops & ATOMIC_OPS)
		size = 3 * MLX5_DS;
	else if (ops & RDMA_OPS)
		size = 2 * MLX5_DS;
	if (asked->type == IBV_QPT_UD)
		size += sizeof(struct mlx5_wqe_datagram_seg);
	else if (asked->type == IBV_QPT_XRC_SEND)
		size += MLX5_DS;
	return size;
}

static int explain_send_queue(struct command *cmd, const struct asked_qp *asked)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	const struct model *model = cmd->model;
	const char *type = verbs_qp_type_name(asked->type);
	uint32_t overhead = send_overhead(asked);
	uint32_t room = model->max_send_wqe - MIN(overhead, model->max_send_wqe);
	uint64_t inline_size =
		asked->max_inline_data ? asked->max_inline_data + MLX5_INLINE_HEADER : 0;
	uint64_t payload = MAX((uint64_t)asked->max_send_sge * MLX5_DS, inline_size);
	uint64_t blocks = howmany(overhead + payload, MLX5_SEND_WQE_BB);
	uint64_t ring = roundup_pow2(model->max_qp_wr);
	const char *hint =
		overhead >= BIND_SIZE ?
			"; ibv_create_qp_ex with fewer send_ops_flags has smaller headers" :
			"";

	if (asked->max_send_sge > room / MLX5_DS)
		return refuse(
			&cmd->why, "max-send-sge", EINVAL,
			"max_send_sge %u; this %s QP can have %u: %s's WQE is at most %u bytes, the headers take %u, and each SGE 16%s",
			asked->max_send_sge, type, room / MLX5_DS, model->title,
			model->max_send_wqe, overhead, hint);
	if (inline_size > room)
		return refuse_as(
			&cmd->why, context->probes >= SEARCH_PROBES ? NOTE_ROUTINE : NOTE_MISTAKE,
			"max-inline-data", EINVAL,
			"max_inline_data %u; this %s QP can have %zu: %s's WQE is at most %u bytes, and the headers take %zu%s",
			asked->max_inline_data, type,
			MAX(room, MLX5_INLINE_HEADER) - MLX5_INLINE_HEADER, model->title,
			model->max_send_wqe, overhead + MLX5_INLINE_HEADER, hint);
	if (blocks * asked->max_send_wr > ring)
		return refuse(
			&cmd->why, "max-qp-wr", EINVAL,
			"max_send_wr %u; this %s QP can have %llu: %s's send queue holds %llu blocks of 64 bytes (max_qp_wr), and each request takes %llu%s",
			asked->max_send_wr, type, (unsigned long long)(ring / blocks), model->title,
			(unsigned long long)ring, (unsigned long long)blocks, hint);
	return 0;
}

static int explain_recv_queue(struct command *cmd, const struct asked_qp *asked)
{
	const struct model *model = cmd->model;

	if (asked->max_recv_wr > model->max_qp_wr)
		return refuse(&cmd->why, "max-qp-wr", EINVAL,
			      "max_recv_wr %u; %s allows %u (max_qp_wr)%s", asked->max_recv_wr,
			      model->title, model->max_qp_wr,
			      asked->has_srq ? ", and libmlx5 checks it even with an SRQ: pass 0" :
					       "");
	if (!asked->has_srq && mlx5_recv_stride(asked->max_recv_sge, false) > model->max_recv_wqe)
		return refuse(
			&cmd->why, "max-recv-sge", EINVAL,
			"max_recv_sge %u; a QP can have %u: %s's receive WQE is at most %u bytes, and each SGE takes 16",
			asked->max_recv_sge, (1U << ilog2(model->max_recv_wqe)) / MLX5_DS,
			model->title, model->max_recv_wqe);
	return 0;
}

static int explain_send_ops(struct command *cmd, const struct asked_qp *asked)
{
	uint64_t known = asked->type == IBV_QPT_UD ? SEND_OPS : RELIABLE_OPS;

	if (asked->type == IBV_QPT_UC)
		known &= ~(uint64_t)(ATOMIC_OPS | IBV_QP_EX_WITH_RDMA_READ);
	if (asked->has_send_ops && asked->send_ops_flags & ~known)
		return refuse(&cmd->why, "provider-lacks-send-ops", EINVAL,
			      "libmlx5 has no send_ops_flags %#llx on this %s QP",
			      (unsigned long long)(asked->send_ops_flags & ~known),
			      verbs_qp_type_name(asked->type));
	return not_modelled(cmd, "an mlx5dv operation or flag that this QP asks for");
}

static int explain_create_qp(struct command *cmd, const struct asked_qp *asked, int err)
{
	if (err == EOPNOTSUPP)
		return explain_send_ops(cmd, asked);
	if (asked->max_send_wr && explain_send_queue(cmd, asked))
		return -EINVAL;
	return asked->max_recv_wr ? explain_recv_queue(cmd, asked) : 0;
}

static int explain_create_srq(struct command *cmd, const struct asked_srq *asked)
{
	const struct model *model = cmd->model;
	uint64_t stride = mlx5_recv_stride(asked->max_sge, true);

	if (asked->max_wr > model->max_srq_wr)
		return refuse(&cmd->why, "max-srq-wr", EINVAL,
			      "max_wr %u; %s allows %u (max_srq_wr)", asked->max_wr, model->title,
			      model->max_srq_wr);
	if (asked->max_sge > model->max_recv_wqe / MLX5_DS)
		return refuse(&cmd->why, "max-srq-sge", EINVAL,
			      "max_sge %u; %s allows %u (max_srq_sge)", asked->max_sge,
			      model->title, MIN(model->max_srq_sge, model->max_recv_wqe / MLX5_DS));
	if (stride > model->max_qp_wr)
		return refuse(
			&cmd->why, "max-srq-sge", EINVAL,
			"max_sge %u makes %llu-byte WQEs, and libmlx5 compares that size with max_qp_wr, which is %u",
			asked->max_sge, (unsigned long long)stride, model->max_qp_wr);
	return 0;
}

static int explain_cq_size(struct command *cmd, const struct asked_cq *asked)
{
	if (!asked->entries || asked->entries > cmd->model->max_cqe)
		return refuse(&cmd->why, "max-cqe", EINVAL,
			      "%d entries; %s allows 1 to %u (max_cqe)", (int)asked->entries,
			      cmd->model->title, cmd->model->max_cqe);
	return 0;
}

static int explain_create_cq(struct command *cmd, const struct asked_cq *asked, int err)
{
	if (explain_cq_size(cmd, asked))
		return -EINVAL;
	if (err == ENOMEM)
		return 0;
	return refuse(
		&cmd->why, "provider-cq-flags", EINVAL,
		"libmlx5 refused a flag or the CQE size: CQEs are 64 or 128 bytes (MLX5_CQE_SIZE), and only the longer can be padded");
}

static int explain_create_ah(struct command *cmd)
{
	return refuse(
		&cmd->why, "provider-ah-arguments", EINVAL,
		"on RoCE libmlx5 needs port_num 1, is_global 1, and a grh.sgid_index below %u; this NIC's routable GID is index %u",
		cmd->model->gid_tbl_len, nic_default_gid_index(cmd->dev->nic));
}

/* Whether the provider has every block of the send ring back. */
static bool send_queue_is_idle(struct nic *nic, const struct uqp *qp)
{
	struct qp_progress progress;
	struct cq_status cq;

	if (!qp->send_cq || qp->ops)
		return false;
	nic_inspect_qp(nic, qp->qpn, &progress, NULL);
	nic_query_cq(nic, qp->send_cq->cqn, &cq, NULL);
	return !progress.send_posted && !progress.send_unreported && !cq.unread;
}

/* The preload does not see the mlx5dv builders, so this goes by the errno. */
static int explain_key_work(struct command *cmd, const struct failed_verb *failed,
			    const struct uqp *qp)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	const struct ibv_qp_cap *cap = &qp->cap;
	bool batch_lacks_room = failed->verb == VERB_WR_COMPLETE && failed->error == ENOMEM;
	bool requests_fit = failed->post.num_sge <= cap->max_send_sge &&
			    failed->post.inline_length <= cap->max_inline_data;

	if (failed->error == EOPNOTSUPP)
		return refuse(
			&cmd->why, "bind-arguments", EINVAL,
			"QP %#x: libmlx5 binds windows of up to 2 GiB, and configures a key only with IBV_SEND_INLINE in wr_flags",
			qp->qpn);
	if (batch_lacks_room && requests_fit && context->has_indirect_keys &&
	    send_queue_is_idle(cmd->dev->nic, qp))
		return refuse(
			&cmd->why, "batch-too-large", EINVAL,
			"QP %#x: the batch is larger than the send queue, or a key's layout has too many entries: the limits are the key's max_entries, and %zu for max_inline_data %u, less one if interleaved",
			qp->qpn, (cap->max_inline_data + MLX5_INLINE_HEADER) / MLX5_DS,
			cap->max_inline_data);
	return 0;
}

/* Since version 40, libmlx5 refuses early work as if it had too many SGEs. */
static int explain_too_early(struct command *cmd, const struct uqp *qp, enum ibv_qp_state needed)
{
	if (uqp_status(qp).state < needed)
		return refuse(&cmd->why, "post-in-wrong-state", EINVAL,
			      "QP %#x is in %s; libmlx5 takes this work from %s on", qp->qpn,
			      qp_state_name(uqp_status(qp).state), qp_state_name(needed));
	return 0;
}

static int explain_send(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp)
{
	if (explain_too_early(cmd, qp, IBV_QPS_RTS))
		return -EINVAL;
	return explain_key_work(cmd, failed, qp);
}

int libmlx5_explain(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp)
{
	switch (failed->verb) {
	case VERB_CREATE_QP:
		return explain_create_qp(cmd, &failed->qp, failed->error);
	case VERB_CREATE_SRQ:
		return explain_create_srq(cmd, &failed->srq);
	case VERB_CREATE_CQ:
		return explain_create_cq(cmd, &failed->cq, failed->error);
	case VERB_RESIZE_CQ:
		return explain_cq_size(cmd, &failed->cq);
	case VERB_CREATE_AH:
		return explain_create_ah(cmd);
	case VERB_POST_SEND:
	case VERB_WR_COMPLETE:
		return qp ? explain_send(cmd, failed, qp) : 0;
	case VERB_POST_RECV:
		return qp ? explain_too_early(cmd, qp, IBV_QPS_INIT) : 0;
	default:
		return 0;
	}
}
