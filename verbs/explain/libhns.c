/*
 * Why libhns refused a call without asking the kernel. Its error codes vary with the release, so
 * the causes are told from the request, in the order in which it checks them.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "verbs/explain/provider.h"
#include "verbs/hns/hns.h"

#define UD_SEND_OPS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)
#define RC_SEND_OPS                                                               \
	(UD_SEND_OPS | IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_RDMA_WRITE | \
	 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |          \
	 IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

/* What libhns takes as the MTU of any UD QP. */
#define UD_INLINE_MTU 4096

static int past_limit(struct command *cmd, const char *name, uint32_t value, uint32_t limit,
		      const char *limit_name)
{
	if (value <= limit)
		return 0;
	return refuse(&cmd->why, "provider-limit", EINVAL, "%s %u; %s allows %u (%s)", name, value,
		      cmd->model->title, limit, limit_name);
}

static int is_zero(struct command *cmd, const char *name, uint32_t value)
{
	return value ? 0 :
		       refuse(&cmd->why, "provider-limit", EINVAL, "%s 0; libhns needs at least 1",
			      name);
}

static int explain_qp_type(struct command *cmd, enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_UD:
		if (cmd->model->features & FEATURE_UD)
			return 0;
		return refuse(
			&cmd->why, "model-lacks-feature", EINVAL,
			"%s has no UD QPs for userspace; use hip09, or keep the program off this NIC",
			cmd->model->title);
	case IBV_QPT_RC:
	case IBV_QPT_XRC_SEND:
	case IBV_QPT_XRC_RECV:
		return 0;
	default:
		return refuse(&cmd->why, "provider-lacks-qp-type", EOPNOTSUPP,
			      "libhns has no %s QPs, only RC, UD and XRC",
			      verbs_qp_type_name(type));
	}
}

static int explain_qp_cap(struct command *cmd, const struct asked_qp *asked)
{
	const struct model *model = cmd->model;
	bool has_rq = asked->max_recv_wr && !asked->has_srq && asked->type != IBV_QPT_XRC_SEND &&
		      asked->type != IBV_QPT_XRC_RECV;

	if (asked->type != IBV_QPT_XRC_RECV && is_zero(cmd, "max_send_wr", asked->max_send_wr))
		return -EINVAL;
	if (past_limit(cmd, "max_send_wr", asked->max_send_wr, model->max_qp_wr, "max_qp_wr") ||
	    past_limit(cmd, "max_recv_wr", asked->max_recv_wr, model->max_qp_wr, "max_qp_wr") ||
	    past_limit(cmd, "max_send_sge", asked->max_send_sge, model->max_sge, "max_sge") ||
	    past_limit(cmd, "max_recv_sge", asked->max_recv_sge, model->max_sge, "max_sge") ||
	    (has_rq && is_zero(cmd, "max_recv_sge", asked->max_recv_sge)))
		return -EINVAL;
	if (asked->max_inline_data > libhns_max_inline_data(cmd))
		return refuse(&cmd->why, "max-inline-data", EINVAL,
			      "max_inline_data %u; this release of libhns allows %u",
			      asked->max_inline_data, libhns_max_inline_data(cmd));
	return 0;
}

static int explain_send_ops(struct command *cmd, const struct asked_qp *asked)
{
	uint64_t missing =
		asked->send_ops_flags & ~(asked->type == IBV_QPT_UD ? UD_SEND_OPS : RC_SEND_OPS);

	if (!asked->has_send_ops || !missing)
		return 0;
	return refuse(&cmd->why, "provider-lacks-send-ops", EOPNOTSUPP,
		      "libhns has no ibv_wr_* calls for send_ops_flags %#" PRIx64 " on a %s QP",
		      missing, verbs_qp_type_name(asked->type));
}

static int explain_create_qp(struct command *cmd, const struct asked_qp *asked, int err)
{
	if (explain_qp_type(cmd, asked->type) || explain_qp_cap(cmd, asked) ||
	    explain_send_ops(cmd, asked))
		return -EINVAL;
	if (err == EOPNOTSUPP)
		return refuse(&cmd->why, "provider-comp-mask", EOPNOTSUPP,
			      "libhns takes only PD, XRCD and SEND_OPS_FLAGS in comp_mask");
	return 0;
}

static int explain_create_cq(struct command *cmd, const struct asked_cq *asked, int err)
{
	if (is_zero(cmd, "cqe", asked->entries) ||
	    past_limit(cmd, "cqe", asked->entries, cmd->model->max_cqe, "max_cqe"))
		return -EINVAL;
	if (err == EOPNOTSUPP)
		return refuse(
			&cmd->why, "provider-wc-flags", EOPNOTSUPP,
			"libhns has only the standard wc_flags and the VLAN, so no timestamps, and before release 53 takes no comp_mask");
	return 0;
}

static int explain_create_srq(struct command *cmd, const struct asked_srq *asked)
{
	const struct model *model = cmd->model;

	if (is_zero(cmd, "max_sge", asked->max_sge) ||
	    past_limit(cmd, "max_wr", asked->max_wr, model->max_srq_wr, "max_srq_wr") ||
	    past_limit(cmd, "max_sge", asked->max_sge, model->max_srq_sge, "max_srq_sge"))
		return -EINVAL;
	return 0;
}

static int explain_create_ah(struct command *cmd)
{
	if (hns_check_ah(cmd))
		return -EOPNOTSUPP;
	return refuse(
		&cmd->why, "provider-no-mac", EINVAL,
		"libhns found no MAC for the peer; before release 50 it asks the host's routes, in which the source GID must be an interface's address");
}

static int explain_reg_mr(struct command *cmd, const struct asked_mr *asked)
{
	if (!asked->address)
		return refuse(&cmd->why, "region-at-zero", EINVAL,
			      "libhns refuses a region at address 0");
	if (!asked->length)
		return refuse(&cmd->why, "region-empty", EINVAL,
			      "libhns refuses a region of length 0");
	return 0;
}

static int queue_is_full(struct command *cmd, const char *queue, uint32_t number, uint32_t depth)
{
	return refuse_as(
		&cmd->why, NOTE_ROUTINE, "queue-full", ENOMEM,
		"the %s %#x is full: all %u WRs are outstanding until their completions are polled",
		queue, number, depth);
}

static int explain_inline(struct command *cmd, const struct failed_verb *failed,
			  const struct uqp *qp)
{
	bool is_ud = qp->type == IBV_QPT_UD;
	uint32_t mtu = is_ud ? UD_INLINE_MTU : uqp_status(qp).attr.mtu;
	uint32_t room = hns_send_limits(qp).ext_inline;
	uint64_t length = failed->post.inline_length;

	if (length > qp->cap.max_inline_data)
		return refuse(
			&cmd->why, "max-inline-data", EINVAL,
			"%" PRIu64
			" inline bytes; QP %#x was granted %u, and %s allows %u; read max_inline_data back after ibv_create_qp",
			length, qp->qpn, qp->cap.max_inline_data, cmd->model->title,
			cmd->model->max_inline_data);
	if (length > mtu)
		return refuse(&cmd->why, "inline-exceeds-mtu", EINVAL,
			      "%" PRIu64
			      " inline bytes; libhns needs them to fit QP %#x's path MTU of %u",
			      length, qp->qpn, mtu);
	if (length > (is_ud ? HNS_UD_INLINE : HNS_RC_INLINE) && length > room)
		return refuse(
			&cmd->why, "inline-exceeds-sges", EINVAL,
			"%" PRIu64
			" inline bytes go where the SGEs would, and QP %#x has %u SGEs of %u bytes, %u in all; raise max_send_sge to %" PRIu64,
			length, qp->qpn, room / HNS_SGE_SIZE, HNS_SGE_SIZE, room,
			howmany(length, HNS_SGE_SIZE) + (is_ud ? 0 : HNS_WQE_SGES));
	if (length && failed->verb == VERB_POST_SEND && failed->post.opcode == IBV_WR_RDMA_READ)
		return refuse(&cmd->why, "inline-with-response", EINVAL,
			      "an RDMA READ cannot be inline");
	return 0;
}

static int explain_opcode(struct command *cmd, const struct failed_verb *failed,
			  const struct uqp *qp)
{
	if (failed->post.opcode == IBV_WR_SEND || failed->post.opcode == IBV_WR_SEND_WITH_IMM)
		return 0;
	if (qp->type == IBV_QPT_UD)
		return refuse(&cmd->why, "opcode-wrong-transport", EINVAL,
			      "opcode %u; a UD QP can only SEND", failed->post.opcode);
	switch (failed->post.opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
	case IBV_WR_RDMA_READ:
	case IBV_WR_SEND_WITH_INV:
		return 0;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return refuse(&cmd->why, "atomic-length", EINVAL,
			      "an atomic needs one SGE of %u bytes", HNS_ATOMIC_SIZE);
	case IBV_WR_LOCAL_INV:
		return refuse(&cmd->why, "provider-lacks-opcode", EINVAL,
			      "libhns has had no local invalidate since release 46");
	case IBV_WR_BIND_MW:
		return refuse(
			&cmd->why, "bind-arguments", EINVAL,
			"libhns binds a window with only the REMOTE_ access flags, and not at all since release 59");
	default:
		return refuse(&cmd->why, "provider-lacks-opcode", EINVAL,
			      "libhns cannot post opcode %u", failed->post.opcode);
	}
}

static int explain_send(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp)
{
	uint32_t sges = hns_send_limits(qp).sges;

	if (qp->type == IBV_QPT_XRC_RECV)
		return refuse(&cmd->why, "no-send-queue", EINVAL,
			      "XRC receive QP %#x has no send queue", qp->qpn);
	if (uqp_status(qp).state < IBV_QPS_RTS)
		return refuse(&cmd->why, "post-in-wrong-state", EINVAL,
			      "QP %#x is in %s; libhns takes sends from RTS on", qp->qpn,
			      qp_state_name(uqp_status(qp).state));
	if (abs(failed->error) == ENOMEM)
		return queue_is_full(cmd, "send queue of QP", qp->qpn, qp->cap.max_send_wr);
	if (failed->post.num_sge > sges)
		return refuse(
			&cmd->why, "too-many-sges", EINVAL,
			"%u SGEs; QP %#x takes %u, having been created with max_send_sge %u, and %s allows %u (max_sge)",
			failed->post.num_sge, qp->qpn, sges, qp->cap.max_send_sge,
			cmd->model->title, cmd->model->max_sge);
	if (failed->verb == VERB_POST_SEND && explain_opcode(cmd, failed, qp))
		return -EINVAL;
	return explain_inline(cmd, failed, qp);
}

static int explain_recv_sges(struct command *cmd, const struct failed_verb *failed,
			     const char *queue, uint32_t number, uint32_t wqe_sges)
{
	uint32_t spare = libhns_spare_sges(cmd);

	if (failed->post.num_sge + (uint64_t)spare <= wqe_sges)
		return 0;
	return refuse(&cmd->why, "too-many-sges", EINVAL,
		      "%u SGEs; %s %#x takes %u%s; create it with more", failed->post.num_sge,
		      queue, number, wqe_sges - spare,
		      spare ? ", since one more in each WQE ends the list" : "");
}

static int explain_recv(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp)
{
	if (uqp_status(qp).state == IBV_QPS_RESET)
		return refuse(&cmd->why, "post-in-wrong-state", EINVAL,
			      "QP %#x is in RESET; libhns takes receives from INIT on", qp->qpn);
	if (!qp->cap.max_recv_wr)
		return refuse(&cmd->why, "no-receive-queue", EINVAL,
			      "QP %#x has no receive queue%s", qp->qpn,
			      qp->srq ? "; post to its SRQ" : "");
	if (explain_recv_sges(cmd, failed, "QP", qp->qpn, qp->cap.max_recv_sge))
		return -EINVAL;
	return queue_is_full(cmd, "receive queue of QP", qp->qpn,
			     MIN(qp->cap.max_recv_wr, cmd->model->max_qp_wr));
}

static int explain_srq_recv(struct command *cmd, const struct failed_verb *failed)
{
	const struct usrq *srq = uobject_find(cmd, OBJECT_SRQ, failed->post.handle);

	if (!srq)
		return -EINVAL;
	if (explain_recv_sges(cmd, failed, "SRQ", srq->srqn, srq->max_sge))
		return -EINVAL;
	return queue_is_full(cmd, "SRQ", srq->srqn, srq->max_wr);
}

int libhns_explain(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp)
{
	switch (failed->verb) {
	case VERB_CREATE_CQ:
		return explain_create_cq(cmd, &failed->cq, failed->error);
	case VERB_CREATE_QP:
		return explain_create_qp(cmd, &failed->qp, failed->error);
	case VERB_CREATE_SRQ:
		return explain_create_srq(cmd, &failed->srq);
	case VERB_CREATE_AH:
		return explain_create_ah(cmd);
	case VERB_REG_MR:
		return explain_reg_mr(cmd, &failed->mr);
	case VERB_POST_SEND:
	case VERB_WR_COMPLETE:
		return qp ? explain_send(cmd, failed, qp) : 0;
	case VERB_POST_RECV:
		return qp ? explain_recv(cmd, failed, qp) : 0;
	case VERB_POST_SRQ_RECV:
		return explain_srq_recv(cmd, failed);
	default:
		return 0;
	}
}
