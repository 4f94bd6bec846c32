/* The life of a QP: creation, sharing and destruction. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdlib.h>

#include "hw/port.h"
#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/doorbell.h"
#include "verbs/driver.h"
#include "verbs/objects/event_file.h"

/* The three flags of cross-channel work have no names in the ABI. */
#define CROSS_CHANNEL_FLAGS (7 << 2)
#define KNOWN_FLAGS                                                                            \
	(IBV_QP_CREATE_BLOCK_SELF_MCAST_LB | CROSS_CHANNEL_FLAGS | IBV_QP_CREATE_SCATTER_FCS | \
	 IBV_QP_CREATE_CVLAN_STRIPPING | IBV_QP_CREATE_SOURCE_QPN |                            \
	 IBV_QP_CREATE_PCI_WRITE_END_PADDING)

static void count_users(struct uqp *qp, int change)
{
	if (qp->pd)
		qp->pd->base.users += change;
	if (qp->xrcd)
		qp->xrcd->base.users += change;
	if (qp->wq_table)
		qp->wq_table->users += change;
	if (qp->srq)
		qp->srq->base.users += change;
	if (qp->send_cq)
		qp->send_cq->base.users += change;
	if (qp->recv_cq && qp->recv_cq != qp->send_cq)
		qp->recv_cq->base.users += change;
}

static void close_qp(struct uobject *object)
{
	struct opened_qp *opened = container_of(object, struct opened_qp, base);

	LIST_REMOVE(opened, link);
	opened->xrcd->base.users--;
	free(opened);
}

static void remove_from_nic(struct uqp *qp)
{
	if (qp->ops)
		qp->ops->destroy(qp);
	else
		nic_destroy_qp(qp->base.uctx->dev->nic, qp->qpn, NULL);
}

static void destroy_qp(struct uobject *object)
{
	struct uqp *qp = container_of(object, struct uqp, base);
	const struct device *dev = object->uctx->dev;
	struct opened_qp *heir = LIST_FIRST(&qp->openers);

	count_users(qp, -1);
	/* A shared QP lives until its last handle goes, so it moves into another's place. */
	if (heir) {
		qp->base = heir->base;
		uobject_inherit_backlog(&qp->base);
		qp->base.destroy = destroy_qp;
		qp->base.opened = false;
		nic_transfer_qp(dev->nic, qp->qpn, heir->base.owner);
		qp->xrcd = heir->xrcd;
		id_table_replace(&heir->base.uctx->handles, heir->base.handle, qp);
		id_table_replace(&heir->base.uctx->objects[OBJECT_QP], heir->base.place, qp);
		LIST_REMOVE(heir, link);
		free(heir);
		return;
	}
	remove_from_nic(qp);
	uqp_drop_attachments(qp);
	if (dev->driver->destroy_qp)
		dev->driver->destroy_qp(qp);
	queue_memory_release(&qp->memory);
	free(qp->driver_data);
	free(qp);
}

struct uqp *uqp_of_object(struct uobject *object)
{
	if (object && object->opened)
		return container_of(object, struct opened_qp, base)->qp;
	return (struct uqp *)object;
}

struct uqp *uqp_find(struct command *cmd, uint32_t handle)
{
	return uqp_of_object(uobject_find(cmd, OBJECT_QP, handle));
}

struct qp_status uqp_status(const struct uqp *qp)
{
	struct qp_status status;

	if (qp->ops)
		return (struct qp_status){ .state = qp->ops->state(qp) };
	nic_query_qp(qp->base.uctx->dev->nic, qp->qpn, &status, NULL);
	return status;
}

/* QP_TYPES for one that the NIC does not have. */
static enum qp_type nic_type(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
		return QP_RC;
	case IBV_QPT_UC:
		return QP_UC;
	case IBV_QPT_UD:
		return QP_UD;
	case IBV_QPT_XRC_SEND:
		return QP_XRC_INITIATOR;
	case IBV_QPT_XRC_RECV:
		return QP_XRC_TARGET;
	default:
		return QP_TYPES;
	}
}

const char *verbs_qp_type_name(enum ibv_qp_type type)
{
	if (type == IBV_QPT_DRIVER)
		return "DC";
	return type == IBV_QPT_RAW_PACKET ? "raw packet" : qp_type_name(nic_type(type));
}

static int check_flags(struct command *cmd, const struct ib_uverbs_ex_create_qp *req)
{
	bool is_raw = req->qp_type == IBV_QPT_RAW_PACKET;
	uint32_t modelled =
		is_raw ? IBV_QP_CREATE_CVLAN_STRIPPING : IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;

	if (req->comp_mask & ~IB_UVERBS_CREATE_QP_SUP_COMP_MASK || req->reserved ||
	    req->create_flags & ~KNOWN_FLAGS)
		return refuse(
			&cmd->why, "unknown-flags", EINVAL,
			"comp_mask %#x or create_flags %#x have unknown bits, or a reserved field is set",
			req->comp_mask, req->create_flags);
	if (req->comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE && !is_raw)
		return refuse(&cmd->why, "object-not-for-qp-type", EOPNOTSUPP,
			      "only a raw packet QP can have an indirection table");
	if (req->create_flags & IBV_QP_CREATE_SOURCE_QPN)
		return require_net_raw(cmd, "a QP with a source_qpn") ?:
			       not_modelled(cmd, "a QP with a source_qpn");
	if (req->create_flags & ~modelled)
		return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "create-flags-not-modelled",
				 EOPNOTSUPP, "create_flags %#x are not modelled",
				 req->create_flags);
	return 0;
}

static int check_type(struct command *cmd, const struct ib_uverbs_ex_create_qp *req)
{
	if (nic_type(req->qp_type) != QP_TYPES)
		return 0;
	switch (req->qp_type) {
	case IBV_QPT_RAW_PACKET:
		return require_net_raw(cmd, "a raw packet QP") ?:
			       require_feature(cmd, FEATURE_RAW_ETHERNET, "raw packet QPs");
	case IBV_QPT_DRIVER:
		if (!require_feature(cmd, FEATURE_DC, "DC transport"))
			return 0;
		/* With queues too small to use, it only asks whether the type exists. */
		if (MAX(req->max_send_wr, req->max_recv_wr) <= 1)
			cmd->why.kind = NOTE_ROUTINE;
		return -cmd->why.code;
	default:
		return refuse(&cmd->why, "no-such-qp-type", EINVAL, "there is no QP type %u",
			      req->qp_type);
	}
}

static int find_receive_side(struct command *cmd, const struct ib_uverbs_ex_create_qp *req,
			     struct uqp *qp)
{
	qp->recv_cq = uobject_find(cmd, OBJECT_CQ, req->recv_cq_handle);
	if (!qp->recv_cq)
		return -cmd->why.code;
	if (!req->is_srq)
		return 0;
	qp->srq = uobject_find(cmd, OBJECT_SRQ, req->srq_handle);
	if (!qp->srq)
		return -cmd->why.code;
	if (qp->srq->xrcd)
		return refuse(&cmd->why, "object-not-for-qp-type", EINVAL,
			      "this type of QP cannot have an XRC SRQ");
	return 0;
}

static int find_resources(struct command *cmd, const struct ib_uverbs_ex_create_qp *req,
			  struct uqp *qp)
{
	if (req->qp_type == IBV_QPT_XRC_RECV) {
		qp->xrcd = uobject_find(cmd, OBJECT_XRCD, req->pd_handle);
		return qp->xrcd ? 0 : -EINVAL;
	}
	qp->pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	if (qp->pd && req->comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE) {
		qp->wq_table = uobject_find(cmd, OBJECT_WQ_TABLE, req->rwq_ind_tbl_handle);
		return qp->wq_table ? 0 : -cmd->why.code;
	}
	qp->send_cq = qp->pd ? uobject_find(cmd, OBJECT_CQ, req->send_cq_handle) : NULL;
	if (!qp->send_cq)
		return -cmd->why.code;
	if (req->qp_type != IBV_QPT_XRC_SEND)
		return find_receive_side(cmd, req, qp);
	qp->cap.max_recv_wr = qp->cap.max_recv_sge = 0;
	return 0;
}

static int add_qp(struct command *cmd, struct uqp *qp)
{
	struct qp_config config = {
		.owner = cmd->call->process->id,
		.cookie = qp,
		.type = nic_type(qp->type),
		.uar = qp->send_cq ? cmd->uctx->uar_number : NO_OBJECT,
		.pd = qp->pd ? qp->pd->pdn : NO_OBJECT,
		.xrcd = qp->xrcd ? qp->xrcd->xrcd->xrcdn : NO_OBJECT,
		.send_cq = qp->send_cq ? qp->send_cq->cqn : NO_OBJECT,
		.recv_cq = qp->recv_cq ? qp->recv_cq->cqn : NO_OBJECT,
		.srq = qp->srq ? qp->srq->srqn : NO_OBJECT,
		.no_self_multicast =
			qp->create_flags & IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK,
	};
	int err = uobject_add(cmd, &qp->base, OBJECT_QP);

	if (err)
		return err;
	err = cmd->dev->driver->create_qp(cmd, qp, &config);
	if (!err) {
		err = doorbells_add_qp(qp, &cmd->why);
		if (err)
			remove_from_nic(qp);
	}
	if (err) {
		queue_memory_release(&qp->memory);
		free(qp->driver_data);
		uobject_remove(&qp->base);
	}
	return err;
}

static int create_qp(struct command *cmd, const struct ib_uverbs_ex_create_qp *req,
		     struct ib_uverbs_create_qp_resp *resp)
{
	struct uqp *qp;
	int err = check_type(cmd, req) ?: check_flags(cmd, req);

	if (err)
		return err;
	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return refuse_memory(&cmd->why, "a QP");
	qp->base.destroy = destroy_qp;
	qp->base.user_handle = req->user_handle;
	qp->type = req->qp_type;
	qp->doorbell.offset = NO_REGISTER;
	qp->create_flags = req->create_flags;
	qp->sq_sig_all = req->sq_sig_all;
	qp->cap = (struct ibv_qp_cap){
		.max_send_wr = req->max_send_wr,
		.max_recv_wr = req->max_recv_wr,
		.max_send_sge = req->max_send_sge,
		.max_recv_sge = req->max_recv_sge,
		.max_inline_data = req->max_inline_data,
	};
	err = find_resources(cmd, req, qp);
	if (!err)
		err = add_qp(cmd, qp);
	if (err) {
		free(qp);
		return err;
	}
	count_users(qp, 1);
	resp->qp_handle = qp->base.handle;
	resp->qpn = qp->hides_qpn ? 0 : qp->qpn;
	resp->max_send_wr = qp->cap.max_send_wr;
	resp->max_recv_wr = qp->cap.max_recv_wr;
	resp->max_send_sge = qp->cap.max_send_sge;
	resp->max_recv_sge = qp->cap.max_recv_sge;
	resp->max_inline_data = qp->cap.max_inline_data;
	if (cmd->dev->driver->echoes_receive_caps && qp->cap.max_recv_wr) {
		resp->max_recv_wr = req->max_recv_wr;
		resp->max_recv_sge = req->max_recv_sge;
	}
	return 0;
}

int cmd_create_qp(struct command *cmd)
{
	const struct ib_uverbs_create_qp *plain = cmd->core.in;
	struct ib_uverbs_ex_create_qp req = { 0 };

	/* After the response pointer, the plain command is the start of the extended one. */
	memcpy(&req, &plain->user_handle, offsetof(struct ib_uverbs_ex_create_qp, comp_mask));
	return create_qp(cmd, &req, cmd->core.out);
}

int cmd_create_qp_ex(struct command *cmd)
{
	struct ib_uverbs_ex_create_qp_resp *resp = cmd->core.out;

	resp->response_length = response_length(cmd, sizeof(*resp));
	return create_qp(cmd, cmd->core.in, &resp->base);
}

static struct uqp *find_by_number(struct nic *nic, uint32_t qpn)
{
	struct qp_status status;

	return nic_query_qp(nic, qpn, &status, NULL) ? NULL : status.cookie;
}

int cmd_open_qp(struct command *cmd)
{
	const struct ib_uverbs_open_qp *req = cmd->core.in;
	struct ib_uverbs_create_qp_resp *resp = cmd->core.out;
	struct uxrcd *xrcd = uobject_find(cmd, OBJECT_XRCD, req->pd_handle);
	struct uqp *target = find_by_number(cmd->dev->nic, req->qpn);
	struct opened_qp *opened;
	int err;

	if (!xrcd)
		return -EINVAL;
	if (req->qp_type != IBV_QPT_XRC_RECV || !target || !target->xrcd ||
	    target->xrcd->xrcd != xrcd->xrcd)
		return refuse(&cmd->why, "no-such-xrc-qp", EINVAL,
			      "this XRC domain has no XRC receive QP %#x", req->qpn);
	opened = calloc(1, sizeof(*opened));
	if (!opened)
		return refuse_memory(&cmd->why, "a QP");
	opened->base.destroy = close_qp;
	opened->base.opened = true;
	opened->base.user_handle = req->user_handle;
	opened->qp = target;
	opened->xrcd = xrcd;
	xrcd->base.users++;
	LIST_INSERT_HEAD(&opened->qp->openers, opened, link);
	err = uobject_add(cmd, &opened->base, OBJECT_QP);
	resp->qp_handle = opened->base.handle;
	resp->qpn = req->qpn;
	if (err)
		close_qp(&opened->base);
	return err;
}

int cmd_destroy_qp(struct command *cmd)
{
	const struct ib_uverbs_destroy_qp *req = cmd->core.in;
	struct ib_uverbs_destroy_qp_resp *resp = cmd->core.out;
	const struct uqp *qp = uqp_find(cmd, req->qp_handle);

	if (!qp)
		return -cmd->why.code;
	if (uqp_status(qp).groups)
		return refuse(&cmd->why, "qp-still-attached", EBUSY,
			      "QP %#x is still attached to %u multicast groups", qp->qpn,
			      uqp_status(qp).groups);
	return uobject_destroy_counting(cmd, OBJECT_QP, req->qp_handle, &resp->events_reported,
					NULL);
}
