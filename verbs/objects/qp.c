/* The life of a QP: creation, sharing, multicast attachment and destruction. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdlib.h>

#include "hw/core/port.h"
#include "verbs/abi/handlers.h"
#include "verbs/driver.h"

static void count_users(struct uqp *qp, int change)
{
	if (qp->pd)
		qp->pd->base.users += change;
	if (qp->xrcd)
		qp->xrcd->base.users += change;
	if (qp->hw.srq)
		usrq_of(qp->hw.srq)->base.users += change;
	if (qp->hw.send_cq)
		ucq_of(qp->hw.send_cq)->base.users += change;
	if (qp->hw.recv_cq && qp->hw.recv_cq != qp->hw.send_cq)
		ucq_of(qp->hw.recv_cq)->base.users += change;
}

static void close_qp(struct uobject *object)
{
	struct opened_qp *opened = container_of(object, struct opened_qp, base);

	LIST_REMOVE(opened, link);
	opened->xrcd->base.users--;
	free(opened);
}

static void destroy_qp(struct uobject *object)
{
	struct uqp *qp = container_of(object, struct uqp, base);
	struct opened_qp *heir = LIST_FIRST(&qp->openers);

	count_users(qp, -1);
	/* A shared QP lives until its last handle goes, so it moves into another's place. */
	if (heir) {
		qp->base = heir->base;
		qp->base.destroy = destroy_qp;
		qp->hw.owner = heir->base.owner;
		qp->xrcd = heir->xrcd;
		id_table_replace(&heir->base.uctx->objects[OBJECT_QP], heir->base.handle, qp);
		LIST_REMOVE(heir, link);
		free(heir);
		return;
	}
	qp_remove(&qp->hw);
	object->uctx->dev->driver->destroy_qp(qp);
	free(qp);
}

struct uqp *uqp_of_object(struct uobject *object)
{
	if (object && object->destroy == close_qp)
		return container_of(object, struct opened_qp, base)->qp;
	return (struct uqp *)object;
}

struct uqp *uqp_find(struct command *cmd, uint32_t handle)
{
	return uqp_of_object(uobject_find(cmd, OBJECT_QP, handle));
}

static int check_type(struct command *cmd, const struct ib_uverbs_ex_create_qp *req)
{
	if (req->comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE)
		return not_modelled(cmd, "receive-side scaling");
	if (req->create_flags & ~IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK)
		return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "create-flags-not-modelled",
				 EOPNOTSUPP, "create_flags %#x are not modelled",
				 req->create_flags);
	switch (req->qp_type) {
	case IBV_QPT_RC:
		return 0;
	case IBV_QPT_UC:
		return require_feature(cmd, FEATURE_UC, "UC QPs");
	case IBV_QPT_UD:
		return require_feature(cmd, FEATURE_UD, "UD QPs for applications");
	case IBV_QPT_XRC_SEND:
	case IBV_QPT_XRC_RECV:
		return require_feature(cmd, FEATURE_XRC, "XRC");
	case IBV_QPT_RAW_PACKET:
		return not_modelled(cmd, "a raw packet QP");
	case IBV_QPT_DRIVER:
		/* With queues too small to use, it only asks whether the type exists. */
		return refuse_as(&cmd->why,
				 MAX(req->max_send_wr, req->max_recv_wr) > 1 ? NOTE_NOT_MODELLED :
									       NOTE_ROUTINE,
				 "qp-type-not-modelled", EOPNOTSUPP,
				 "a vendor's own QP type, such as DC, is not modelled");
	default:
		return refuse(&cmd->why, "no-such-qp-type", EINVAL, "there is no QP type %u",
			      req->qp_type);
	}
}

static int find_receive_side(struct command *cmd, const struct ib_uverbs_ex_create_qp *req,
			     struct uqp *qp)
{
	struct ucq *cq = uobject_find(cmd, OBJECT_CQ, req->recv_cq_handle);
	struct usrq *srq;

	if (!cq)
		return -EINVAL;
	qp->hw.recv_cq = &cq->hw;
	if (!req->is_srq)
		return 0;
	srq = uobject_find(cmd, OBJECT_SRQ, req->srq_handle);
	if (!srq)
		return -EINVAL;
	if (srq->xrcd)
		return refuse(&cmd->why, "xrc-srq-on-qp", EINVAL, "an XRC SRQ cannot serve a %s QP",
			      qp_type_name(qp->hw.type));
	qp->hw.srq = &srq->hw;
	return 0;
}

static int find_resources(struct command *cmd, const struct ib_uverbs_ex_create_qp *req,
			  struct uqp *qp)
{
	struct ucq *cq;

	if (req->qp_type == IBV_QPT_XRC_RECV) {
		qp->xrcd = uobject_find(cmd, OBJECT_XRCD, req->pd_handle);
		if (!qp->xrcd)
			return -EINVAL;
		qp->hw.xrcd = qp->xrcd->xrcd->xrcdn;
		return 0;
	}
	qp->pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	cq = qp->pd ? uobject_find(cmd, OBJECT_CQ, req->send_cq_handle) : NULL;
	if (!cq)
		return -EINVAL;
	qp->hw.pd = qp->pd->pdn;
	qp->hw.send_cq = &cq->hw;
	if (req->qp_type != IBV_QPT_XRC_SEND)
		return find_receive_side(cmd, req, qp);
	qp->cap.max_recv_wr = qp->cap.max_recv_sge = 0;
	return 0;
}

static int add_qp(struct command *cmd, struct uqp *qp)
{
	int err = uobject_add(cmd, &qp->base, OBJECT_QP);

	if (err)
		return err;
	qp->hw.owner = qp->base.owner;
	if (qp_add(&cmd->dev->nic, &qp->hw)) {
		err = refuse_exhausted(cmd, "max_qp", cmd->model->max_qp);
		goto remove_object;
	}
	err = cmd->dev->driver->create_qp(cmd, qp);
	if (!err)
		return 0;
	qp_remove(&qp->hw);
remove_object:
	uobject_remove(&qp->base);
	return err;
}

static int create_qp(struct command *cmd, const struct ib_uverbs_ex_create_qp *req,
		     struct ib_uverbs_create_qp_resp *resp)
{
	struct uqp *qp;
	int err = check_type(cmd, req);

	if (err)
		return err;
	qp = xzalloc(sizeof(*qp));
	qp->base.destroy = destroy_qp;
	qp->base.user_handle = req->user_handle;
	qp->hw.type = req->qp_type;
	qp->hw.no_self_multicast = req->create_flags & IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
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
	resp->qpn = qp->hw.qpn;
	resp->max_send_wr = qp->cap.max_send_wr;
	resp->max_recv_wr = qp->cap.max_recv_wr;
	resp->max_send_sge = qp->cap.max_send_sge;
	resp->max_recv_sge = qp->cap.max_recv_sge;
	resp->max_inline_data = qp->cap.max_inline_data;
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

	resp->response_length = sizeof(*resp);
	return create_qp(cmd, cmd->core.in, &resp->base);
}

int cmd_open_qp(struct command *cmd)
{
	const struct ib_uverbs_open_qp *req = cmd->core.in;
	struct ib_uverbs_create_qp_resp *resp = cmd->core.out;
	struct uxrcd *xrcd = uobject_find(cmd, OBJECT_XRCD, req->pd_handle);
	struct qp *target = id_table_get(&cmd->dev->nic.qps, req->qpn);
	struct opened_qp *opened;
	int err;

	if (!xrcd)
		return -EINVAL;
	if (req->qp_type != IBV_QPT_XRC_RECV || !target || target->xrcd != xrcd->xrcd->xrcdn)
		return refuse(&cmd->why, "no-such-xrc-qp", EINVAL,
			      "this XRC domain has no XRC receive QP %#x", req->qpn);
	opened = xzalloc(sizeof(*opened));
	opened->base.destroy = close_qp;
	opened->base.user_handle = req->user_handle;
	opened->qp = uqp_of(target);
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
		return -EINVAL;
	if (qp->hw.groups)
		return refuse(&cmd->why, "qp-still-attached", EBUSY,
			      "QP %#x is still attached to %u multicast groups", qp->hw.qpn,
			      qp->hw.groups);
	return uobject_destroy_counting(cmd, OBJECT_QP, req->qp_handle, &resp->events_reported,
					NULL);
}

static struct uqp *find_group_member(struct command *cmd, struct gid *mgid)
{
	const struct ib_uverbs_attach_mcast *req = cmd->core.in;

	memcpy(mgid, req->gid, sizeof(*mgid));
	return uqp_find(cmd, req->qp_handle);
}

int cmd_attach_mcast(struct command *cmd)
{
	struct gid mgid;
	struct uqp *qp = find_group_member(cmd, &mgid);
	int err = qp ? require_feature(cmd, FEATURE_MULTICAST, "multicast") : -EINVAL;

	if (err)
		return err;
	if (qp->hw.type != IBV_QPT_UD)
		return refuse(&cmd->why, "multicast-not-ud", EINVAL,
			      "QP %#x is %s; only UD can join a group", qp->hw.qpn,
			      qp_type_name(qp->hw.type));
	if (!gid_is_multicast(&mgid))
		return refuse(&cmd->why, "not-a-multicast-gid", EINVAL, "%s is not a multicast GID",
			      gid_format(&mgid).text);
	err = qp_attach_group(&qp->hw, &mgid);
	return err ? refuse(&cmd->why, cmd->dev->nic.why.name, -err, "%s", cmd->dev->nic.why.text) :
		     0;
}

int cmd_detach_mcast(struct command *cmd)
{
	struct gid mgid;
	struct uqp *qp = find_group_member(cmd, &mgid);

	if (!qp)
		return -EINVAL;
	if (qp_detach_group(&qp->hw, &mgid))
		return refuse(&cmd->why, "not-attached", EINVAL, "QP %#x is not attached to %s",
			      qp->hw.qpn, gid_format(&mgid).text);
	return 0;
}
