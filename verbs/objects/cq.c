/* Completion queues and their channels. */
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/doorbell.h"
#include "verbs/driver.h"
#include "verbs/objects/event_file.h"

#define CQ_FLAGS (IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN)

int cmd_create_comp_channel(struct command *cmd)
{
	struct event_file *channel;

	return event_file_new(cmd, FILE_COMP_CHANNEL, cmd->core.out_address, sizeof(uint32_t),
			      &channel);
}

static int check_cq_unused(struct uobject *object, struct refusal *why)
{
	return nic_check_cq_unused(object->uctx->dev->nic, ((struct ucq *)object)->cqn, why);
}

static void destroy_cq(struct uobject *object)
{
	struct ucq *cq = container_of(object, struct ucq, base);

	nic_destroy_cq(object->uctx->dev->nic, cq->cqn, NULL);
	queue_memory_release(&cq->memory);
	if (cq->channel)
		event_file_put(cq->channel);
	free(cq);
}

static int add_cq(struct command *cmd, struct ucq *cq)
{
	struct cq_config config = {
		.owner = cmd->call->process->id,
		.cookie = cq,
		.uar = cmd->uctx->uar_number,
		.raises_events = cq->channel,
		.ignore_overrun = cq->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN,
	};
	int err = uobject_add(cmd, &cq->base, OBJECT_CQ);

	if (err)
		return err;
	cq->arm_offset = cmd->uctx->doorbells.registers[DOORBELL_ARM].offset;
	err = cmd->dev->driver->create_cq(cmd, cq, &config);
	if (!err) {
		err = doorbells_add_cq(cq, &cmd->why);
		if (err)
			nic_destroy_cq(cmd->dev->nic, cq->cqn, NULL);
	}
	if (err) {
		queue_memory_release(&cq->memory);
		uobject_remove(&cq->base);
	}
	return err;
}

static int create_cq(struct command *cmd, const struct ib_uverbs_ex_create_cq *req,
		     struct ib_uverbs_create_cq_resp *resp)
{
	struct event_file *channel = NULL;
	struct ucq *cq;
	int err;

	if (req->comp_vector >= COMP_VECTORS)
		return refuse(&cmd->why, "comp-vector", EINVAL,
			      "comp_vector %u is not below num_comp_vectors, %u", req->comp_vector,
			      COMP_VECTORS);
	if (req->flags & ~CQ_FLAGS)
		return refuse(&cmd->why, "unknown-flags", EOPNOTSUPP, "CQ flags %#x are unknown",
			      req->flags & ~CQ_FLAGS);
	if (req->flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION &&
	    require_feature(cmd, FEATURE_TIMESTAMPS, "completion timestamps"))
		return -EOPNOTSUPP;
	if (req->comp_channel >= 0 &&
	    !(channel = event_file_find(cmd, req->comp_channel, FILE_COMP_CHANNEL)))
		return refuse(&cmd->why, "not-a-channel", EBADF,
			      "descriptor %d is not a completion channel of this device",
			      req->comp_channel);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return refuse_memory(&cmd->why, "a CQ");
	cq->base.release = check_cq_unused;
	cq->base.destroy = destroy_cq;
	cq->base.user_handle = req->user_handle;
	cq->cqe = req->cqe;
	cq->flags = req->flags;
	cq->channel = channel;
	err = add_cq(cmd, cq);
	if (err) {
		free(cq);
		return err;
	}
	if (channel)
		event_file_get(channel);
	resp->cq_handle = cq->base.handle;
	resp->cqe = cq->cqe;
	return 0;
}

int cmd_create_cq(struct command *cmd)
{
	const struct ib_uverbs_create_cq *plain = cmd->core.in;
	struct ib_uverbs_ex_create_cq req = {
		.user_handle = plain->user_handle,
		.cqe = plain->cqe,
		.comp_vector = plain->comp_vector,
		.comp_channel = plain->comp_channel,
	};

	return create_cq(cmd, &req, cmd->core.out);
}

int cmd_create_cq_ex(struct command *cmd)
{
	const struct ib_uverbs_ex_create_cq *req = cmd->core.in;
	struct ib_uverbs_ex_create_cq_resp *resp = cmd->core.out;

	if (req->comp_mask || req->reserved)
		return refuse(&cmd->why, "reserved-field", EINVAL, "a reserved field is set");
	resp->response_length = response_length(cmd, sizeof(*resp));
	return create_cq(cmd, req, &resp->base);
}

int cmd_resize_cq(struct command *cmd)
{
	const struct ib_uverbs_resize_cq *req = cmd->core.in;
	struct ib_uverbs_resize_cq_resp *resp = cmd->core.out;
	struct ucq *cq = uobject_find(cmd, OBJECT_CQ, req->cq_handle);
	int err;

	if (!cq)
		return -cmd->why.code;
	err = require_feature(cmd, FEATURE_RESIZE_CQ, "CQ resizing");
	if (!err)
		err = cmd->dev->driver->resize_cq(cmd, cq, req->cqe);
	if (!err)
		resp->cqe = cq->cqe;
	return err;
}

int cmd_modify_cq_ex(struct command *cmd)
{
	const struct ib_uverbs_ex_modify_cq *req = cmd->core.in;
	const struct driver *driver = cmd->dev->driver;

	if (!driver->moderate_cq)
		return not_modelled(cmd, "CQ moderation");
	if (!req->attr_mask || req->reserved)
		return refuse(&cmd->why, "modify-cq-arguments", EINVAL,
			      "attr_mask is 0, or a reserved field is set");
	if (req->attr_mask != IBV_CQ_ATTR_MODERATE)
		return refuse(&cmd->why, "unknown-flags", EOPNOTSUPP, "attr_mask %#x is unknown",
			      req->attr_mask);
	if (!uobject_find(cmd, OBJECT_CQ, req->cq_handle))
		return -cmd->why.code;
	return driver->moderate_cq(cmd, req->attr.cq_period);
}

int cmd_destroy_cq(struct command *cmd)
{
	const struct ib_uverbs_destroy_cq *req = cmd->core.in;
	struct ib_uverbs_destroy_cq_resp *resp = cmd->core.out;

	return uobject_destroy_counting(cmd, OBJECT_CQ, req->cq_handle,
					&resp->async_events_reported, &resp->comp_events_reported);
}
