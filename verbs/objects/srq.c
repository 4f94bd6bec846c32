/* Shared receive queues. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/driver.h"

static void count_users(struct usrq *srq, int change)
{
	srq->pd->base.users += change;
	if (srq->xrcd) {
		srq->xrcd->base.users += change;
		srq->cq->base.users += change;
	}
}

static int check_srq_unused(struct uobject *object, struct refusal *why)
{
	return nic_check_srq_unused(object->uctx->dev->nic, ((struct usrq *)object)->srqn, why);
}

static void destroy_srq(struct uobject *object)
{
	struct usrq *srq = container_of(object, struct usrq, base);

	nic_destroy_srq(object->uctx->dev->nic, srq->srqn, NULL);
	queue_memory_release(&srq->memory);
	count_users(srq, -1);
	free(srq);
}

static int find_resources(struct command *cmd, const struct ib_uverbs_create_xsrq *req,
			  struct usrq *srq)
{
	srq->pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	if (!srq->pd)
		return -cmd->why.code;
	if (req->srq_type == IB_UVERBS_SRQT_BASIC)
		return 0;
	if (req->srq_type == IB_UVERBS_SRQT_TM)
		return not_modelled(cmd, "tag matching");
	if (req->srq_type != IB_UVERBS_SRQT_XRC)
		return refuse(&cmd->why, "no-such-srq-type", EOPNOTSUPP, "there is no SRQ type %u",
			      req->srq_type);
	srq->xrcd = uobject_find(cmd, OBJECT_XRCD, req->xrcd_handle);
	if (!srq->xrcd)
		return -EINVAL;
	srq->cq = uobject_find(cmd, OBJECT_CQ, req->cq_handle);
	return srq->cq ? 0 : -cmd->why.code;
}

static int add_srq(struct command *cmd, struct usrq *srq)
{
	struct srq_config config = {
		.owner = cmd->call->process->id,
		.cookie = srq,
		.uar = cmd->uctx->uar_number,
		.pd = srq->pd->pdn,
		.xrcd = srq->xrcd ? srq->xrcd->xrcd->xrcdn : NO_OBJECT,
		.cq = srq->cq ? srq->cq->cqn : NO_OBJECT,
	};
	int err = uobject_add(cmd, &srq->base, OBJECT_SRQ);

	if (err)
		return err;
	err = cmd->dev->driver->create_srq(cmd, srq, &config);
	if (err) {
		queue_memory_release(&srq->memory);
		uobject_remove(&srq->base);
	}
	return err;
}

static int create_srq(struct command *cmd, const struct ib_uverbs_create_xsrq *req)
{
	struct ib_uverbs_create_srq_resp *resp = cmd->core.out;
	struct usrq *srq = calloc(1, sizeof(*srq));
	int err;

	if (!srq)
		return refuse_memory(&cmd->why, "an SRQ");
	srq->base.release = check_srq_unused;
	srq->base.destroy = destroy_srq;
	srq->base.user_handle = req->user_handle;
	srq->max_wr = req->max_wr;
	srq->max_sge = req->max_sge;
	err = find_resources(cmd, req, srq);
	if (!err)
		err = add_srq(cmd, srq);
	if (err) {
		free(srq);
		return err;
	}
	count_users(srq, 1);
	resp->srq_handle = srq->base.handle;
	resp->max_wr = srq->max_wr;
	resp->max_sge = srq->max_sge;
	resp->srqn = srq->xrcd ? srq->srqn : 0;
	return 0;
}

int cmd_create_srq(struct command *cmd)
{
	const struct ib_uverbs_create_srq *plain = cmd->core.in;
	struct ib_uverbs_create_xsrq req = {
		.user_handle = plain->user_handle,
		.srq_type = IB_UVERBS_SRQT_BASIC,
		.pd_handle = plain->pd_handle,
		.max_wr = plain->max_wr,
		.max_sge = plain->max_sge,
	};

	return create_srq(cmd, &req);
}

int cmd_create_xsrq(struct command *cmd)
{
	return create_srq(cmd, cmd->core.in);
}

int cmd_modify_srq(struct command *cmd)
{
	const struct ib_uverbs_modify_srq *req = cmd->core.in;
	struct usrq *srq = uobject_find(cmd, OBJECT_SRQ, req->srq_handle);

	if (!srq)
		return -cmd->why.code;
	if (req->attr_mask & IBV_SRQ_MAX_WR)
		return refuse(&cmd->why, "srq-resize", cmd->dev->driver->srq_resize_error,
			      "%s cannot resize an SRQ", cmd->model->title);
	if (!(req->attr_mask & IBV_SRQ_LIMIT))
		return 0;
	if (req->srq_limit > srq->max_wr)
		return refuse(&cmd->why, "srq-limit", EINVAL,
			      "srq_limit %u is above the SRQ's max_wr of %u", req->srq_limit,
			      srq->max_wr);
	return nic_modify_srq(cmd->dev->nic, srq->srqn, req->srq_limit, &cmd->why);
}

int cmd_query_srq(struct command *cmd)
{
	const struct ib_uverbs_query_srq *req = cmd->core.in;
	struct ib_uverbs_query_srq_resp *resp = cmd->core.out;
	const struct usrq *srq = uobject_find(cmd, OBJECT_SRQ, req->srq_handle);
	struct srq_status status;

	if (!srq || nic_query_srq(cmd->dev->nic, srq->srqn, &status, &cmd->why))
		return -cmd->why.code;
	resp->max_wr = srq->max_wr;
	resp->max_sge = srq->max_sge;
	resp->srq_limit = status.limit;
	return 0;
}

int cmd_destroy_srq(struct command *cmd)
{
	const struct ib_uverbs_destroy_srq *req = cmd->core.in;
	struct ib_uverbs_destroy_srq_resp *resp = cmd->core.out;

	return uobject_destroy_counting(cmd, OBJECT_SRQ, req->srq_handle, &resp->events_reported,
					NULL);
}
