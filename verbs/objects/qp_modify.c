/* Setting and reading a QP's attributes. */
#include <linux/capability.h>

#include "hw/port.h"
#include "verbs/abi/handlers.h"
#include "verbs/driver.h"

#define STANDARD_ATTRIBUTES (2 * IBV_QP_DEST_QPN - 1)

/* Each attribute that is one number, and as many bits of it as the QP context has room for. */
#define SCALAR_ATTRIBUTES(X)                                  \
	X(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify, 8) \
	X(IBV_QP_ACCESS_FLAGS, qp_access_flags, 4)            \
	X(IBV_QP_PKEY_INDEX, pkey_index, 16)                  \
	X(IBV_QP_PORT, port_num, 8)                           \
	X(IBV_QP_QKEY, qkey, 32)                              \
	X(IBV_QP_PATH_MTU, path_mtu, 8)                       \
	X(IBV_QP_TIMEOUT, timeout, 5)                         \
	X(IBV_QP_RETRY_CNT, retry_cnt, 3)                     \
	X(IBV_QP_RNR_RETRY, rnr_retry, 3)                     \
	X(IBV_QP_RQ_PSN, rq_psn, 24)                          \
	X(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, 8)          \
	X(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 5)             \
	X(IBV_QP_SQ_PSN, sq_psn, 24)                          \
	X(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 8)   \
	X(IBV_QP_PATH_MIG_STATE, path_mig_state, 2)           \
	X(IBV_QP_DEST_QPN, dest_qp_num, 24)

/* The two forms of an address vector differ only in where the GRH's fields are. */
#define PATH_FIELDS(X)                      \
	X(grh.flow_label, flow_label)       \
	X(grh.sgid_index, sgid_index)       \
	X(grh.hop_limit, hop_limit)         \
	X(grh.traffic_class, traffic_class) \
	X(dlid, dlid)                       \
	X(sl, sl)                           \
	X(src_path_bits, src_path_bits)     \
	X(static_rate, static_rate)         \
	X(is_global, is_global)             \
	X(port_num, port_num)

/* Overlays the attributes that the command sets on those that the QP has. */
static void merge(struct ibv_qp_attr *attr, const struct ib_uverbs_modify_qp *req,
		  unsigned int mask)
{
#define TAKE_SCALAR(bit, field, bits) \
	if (mask & (bit))             \
		attr->field = req->field & ((UINT64_C(1) << (bits)) - 1);
#define TAKE_PATH(ours, theirs) attr->ah_attr.ours = req->dest.theirs;

	SCALAR_ATTRIBUTES(TAKE_SCALAR)
	if (mask & IBV_QP_AV) {
		PATH_FIELDS(TAKE_PATH)
		memcpy(&attr->ah_attr.grh.dgid, req->dest.dgid, sizeof(req->dest.dgid));
	}
}

static unsigned int effective_mask(const struct uqp *qp, unsigned int mask)
{
	if (qp->type == IBV_QPT_XRC_SEND)
		return mask & ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	if (qp->type == IBV_QPT_XRC_RECV)
		return mask & ~(IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
	return mask;
}

static int check_mtu(struct command *cmd, enum ibv_mtu mtu)
{
	uint32_t active = cmd->dev->port->mtu;

	if (mtu < IBV_MTU_256 || mtu > IBV_MTU_4096)
		return refuse(&cmd->why, "path-mtu", EINVAL,
			      "path_mtu %u is none of IBV_MTU_256 to IBV_MTU_4096", mtu);
	if (mtu_bytes(mtu) > active && cmd->model->quirks & QUIRK_CHECKS_PATH_MTU)
		return refuse(&cmd->why, "path-mtu-above-port", EINVAL,
			      "path_mtu %u is above the port's active MTU of %u, which %s refuses",
			      mtu_bytes(mtu), active, cmd->model->title);
	return 0;
}

static int check_qkey(struct command *cmd, uint32_t qkey)
{
	if (qkey & QKEY_CONTROLLED && !process_is_capable(cmd->call->process, CAP_NET_RAW))
		return refuse(
			&cmd->why, "controlled-qkey", EPERM,
			"Q_Key %#x has its top bit set, which needs CAP_NET_RAW; choose one below %#x",
			qkey, QKEY_CONTROLLED);
	return 0;
}

/* What Linux's core checks before it asks the driver whether the transition exists. */
static int check_addresses(struct command *cmd, const struct uqp *qp, struct ibv_qp_attr *attr,
			   unsigned int mask, struct route *route)
{
	if (mask & IBV_QP_PORT && check_port(cmd, attr->port_num))
		return -EINVAL;
	if (mask & IBV_QP_QKEY && check_qkey(cmd, attr->qkey))
		return -EPERM;
	if (!(mask & IBV_QP_AV))
		return 0;
	return qp->type == IBV_QPT_DRIVER ? check_path(cmd, &attr->ah_attr, route) :
					    resolve_path(cmd, &attr->ah_attr, route);
}

static int check_values(struct command *cmd, const struct ibv_qp_attr *attr, unsigned int mask)
{
	if (mask & IBV_QP_PATH_MTU && check_mtu(cmd, attr->path_mtu))
		return -EINVAL;
	if (mask & IBV_QP_ALT_PATH)
		return refuse(&cmd->why, "alternate-path", EINVAL, "RoCE has no alternate paths");
	if (attr->pkey_index)
		return refuse(&cmd->why, "pkey-index", EINVAL,
			      "pkey_index %u is past the table of 1 (pkey_tbl_len)",
			      attr->pkey_index);
	return 0;
}

static struct qp_attr nic_attributes(const struct ibv_qp_attr *attr, const struct route *route)
{
	return (struct qp_attr){
		.route = *route,
		.service_level = attr->ah_attr.sl,
		.access = attr->qp_access_flags,
		.mtu = mtu_bytes(attr->path_mtu),
		.dest_qpn = attr->dest_qp_num,
		.qkey = attr->qkey,
		.sq_psn = attr->sq_psn,
		.rq_psn = attr->rq_psn,
		.timeout = attr->timeout,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
		.min_rnr_timer = attr->min_rnr_timer,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.notify_drained = attr->en_sqd_async_notify,
	};
}

static int check_state(struct command *cmd, const struct uqp *qp,
		       const struct ib_uverbs_modify_qp *req, enum ibv_qp_state to,
		       unsigned int mask)
{
	enum ibv_qp_state from = uqp_status(qp).state;

	if (mask & IBV_QP_CUR_STATE && req->cur_qp_state != from)
		return refuse(&cmd->why, "cur-qp-state", EINVAL,
			      "cur_qp_state is %s, but QP %#x is in %s",
			      qp_state_name(req->cur_qp_state), qp->qpn, qp_state_name(from));
	return nic_check_transition(cmd->dev->nic, qp->qpn, to, mask, &cmd->why);
}

static int modify_drivers_qp(struct command *cmd, struct uqp *qp,
			     const struct ib_uverbs_modify_qp *req)
{
	enum ibv_qp_state to = req->attr_mask & IBV_QP_STATE ? req->qp_state : uqp_status(qp).state;
	int err = req->attr_mask & IBV_QP_PORT ? check_port(cmd, req->port_num) : 0;

	if (!err)
		err = qp->ops->modify(cmd, qp, to, req->attr_mask);
	if (!err)
		merge(&qp->attr, req, req->attr_mask);
	return err;
}

int cmd_modify_qp(struct command *cmd)
{
	const struct ib_uverbs_modify_qp *req = cmd->core.in;
	const struct driver *driver = cmd->dev->driver;
	struct uqp *qp = uqp_find(cmd, req->qp_handle);
	struct ibv_qp_attr attr;
	struct route route = { 0 };
	struct qp_attr changes;
	unsigned int mask;
	int err = 0;

	if (!qp)
		return -cmd->why.code;
	if (req->attr_mask & ~(STANDARD_ATTRIBUTES | IBV_QP_RATE_LIMIT))
		return refuse(&cmd->why, "unknown-flags", EOPNOTSUPP,
			      "attr_mask %#x has unknown bits", req->attr_mask);
	if (qp->ops)
		return modify_drivers_qp(cmd, qp, req);
	if (req->attr_mask & IBV_QP_RATE_LIMIT)
		return refuse(&cmd->why, "transition-attributes", EINVAL,
			      "IBV_QP_RATE_LIMIT is for raw packet QPs alone");
	mask = effective_mask(qp, req->attr_mask);
	attr = qp->attr;
	attr.qp_state = mask & IBV_QP_STATE ? req->qp_state : uqp_status(qp).state;
	attr.en_sqd_async_notify = 0;
	merge(&attr, req, mask);
	/* Linux refuses a move to RTR from RESET before it looks at the path. */
	if (attr.qp_state > IBV_QPS_ERR || (attr.qp_state == IBV_QPS_RTR && !qp->attr.port_num))
		err = check_state(cmd, qp, req, attr.qp_state, mask);
	if (!err)
		err = check_addresses(cmd, qp, &attr, mask, &route);
	if (!err)
		err = check_state(cmd, qp, req, attr.qp_state, mask);
	if (!err)
		err = check_values(cmd, &attr, mask);
	if (!err && driver->modify_qp)
		err = driver->modify_qp(cmd, qp, &attr, (int)mask);
	if (err)
		return err;
	qp->modified = true;
	changes = nic_attributes(&attr, &route);
	err = nic_modify_qp(cmd->dev->nic, qp->qpn, attr.qp_state, &changes, mask, &cmd->why);
	if (err)
		return err;
	qp->attr = attr.qp_state == IBV_QPS_RESET ? (struct ibv_qp_attr){ 0 } : attr;
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC)
		qp->responder_depth = attr.max_dest_rd_atomic;
	return 0;
}

int cmd_modify_qp_ex(struct command *cmd)
{
	struct ib_uverbs_ex_modify_qp_resp *resp = cmd->core.out;

	resp->response_length = response_length(cmd, sizeof(*resp));
	return cmd_modify_qp(cmd);
}

int cmd_query_qp(struct command *cmd)
{
	const struct ib_uverbs_query_qp *req = cmd->core.in;
	struct ib_uverbs_query_qp_resp *resp = cmd->core.out;
	const struct uqp *qp = uqp_find(cmd, req->qp_handle);
	struct qp_status status;

	if (!qp)
		return -cmd->why.code;
	if (cmd->dev->driver->check_query_qp &&
	    cmd->dev->driver->check_query_qp(cmd, qp, req->attr_mask))
		return -cmd->why.code;
	status = uqp_status(qp);
#define GIVE_PATH(ours, theirs) resp->dest.theirs = qp->attr.ah_attr.ours;
	*resp = (struct ib_uverbs_query_qp_resp){
		.max_send_wr = qp->cap.max_send_wr,
		.max_recv_wr = qp->cap.max_recv_wr,
		.max_send_sge = qp->cap.max_send_sge,
		.max_recv_sge = qp->cap.max_recv_sge,
		.max_inline_data = qp->cap.max_inline_data,
		.qkey = qp->attr.qkey,
		.rq_psn = status.state >= IBV_QPS_RTR ? status.expected_psn : 0,
		.sq_psn = status.fresh_psn,
		.dest_qp_num = qp->attr.dest_qp_num,
		.qp_access_flags = qp->attr.qp_access_flags,
		.qp_state = status.state,
		.cur_qp_state = status.state,
		.path_mtu = qp->type == IBV_QPT_UD ? IBV_MTU_4096 : qp->attr.path_mtu,
		.path_mig_state = qp->attr.path_mig_state,
		.sq_draining = status.draining,
		.max_rd_atomic = status.attr.max_rd_atomic,
		.max_dest_rd_atomic = status.attr.max_dest_rd_atomic,
		.min_rnr_timer = qp->attr.min_rnr_timer,
		.port_num = qp->attr.port_num,
		.timeout = qp->attr.timeout,
		.retry_cnt = qp->attr.retry_cnt,
		.rnr_retry = qp->attr.rnr_retry,
		.sq_sig_all = qp->sq_sig_all,
	};
	PATH_FIELDS(GIVE_PATH)
	memcpy(resp->dest.dgid, &qp->attr.ah_attr.grh.dgid, sizeof(resp->dest.dgid));
	if (cmd->dev->driver->query_qp)
		cmd->dev->driver->query_qp(qp, resp);
	return 0;
}
