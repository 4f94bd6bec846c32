/* The commands for SRQs. A plain one is an RMP to the firmware, and the two kinds share numbers. */
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/core/srq.h"
#include "hw/mlx5/fw/commands.h"
#include "hw/mlx5/queues.h"

enum {
	RMP_READY = 1,
	RMP_FAILED = 3,
};

/* What the two kinds of context say. */
struct srq_request {
	struct srq_config config;
	struct mlx5_srq_config vendor;
	struct fw_buffer buffer;
	struct fw_umem_reference record;
	uint32_t limit;
};

static int set_up_srq(const struct fw_command *command, struct srq_request *request,
		      struct fw_object *object)
{
	struct srq_config *config = &request->config;
	int err;

	config->owner = command->caller->owner;
	config->uar = NO_OBJECT;
	request->buffer.length = (uint64_t)config->ring.depth << config->ring.shift;
	if (fw_reach(command, FW_PD, config->pd, "pd") ||
	    fw_resolve_record(command, &request->record, object, &config->ring.record) ||
	    fw_resolve_buffer(command, &request->buffer, object, &config->buffer))
		return fw_refused(command);
	err = nic_create_srq(command->nic, config, &request->vendor, &object->number, command->why);
	free(config->buffer.pages);
	if (err)
		return err;
	err = nic_modify_srq(command->nic, object->number, request->limit, command->why) ?:
		      fw_object_index(command, object);
	if (err)
		nic_destroy_srq(command->nic, object->number, NULL);
	return err;
}

static const struct fw_object *create(const struct fw_command *command, struct srq_request *request)
{
	struct fw_object *object = fw_object_new(command, FW_SRQ, sizeof(*object));

	if (!object || !set_up_srq(command, request, object))
		return object;
	fw_object_free(command->fw, object);
	return NULL;
}

static const struct srq *find(const struct fw_command *command, uint32_t srqn, bool xrc)
{
	const struct srq *srq = id_table_get(&command->nic->srqs, srqn);

	if (srq && xrc == (srq->cq != NULL))
		return fw_reach(command, FW_SRQ, srqn, NULL) ? NULL : srq;
	refuse(command->why, "no-such-object", EINVAL, "there is no %s %#x",
	       xrc ? "XRC SRQ" : "RMP", srqn);
	return NULL;
}

static int destroy(const struct fw_command *command, uint32_t srqn, bool xrc)
{
	if (!find(command, srqn, xrc) || nic_destroy_srq(command->nic, srqn, command->why))
		return fw_refused(command);
	fw_object_free(command->fw, fw_object_get(command->fw, FW_SRQ, srqn));
	return 0;
}

int fw_create_rmp(const struct fw_command *command)
{
	const uint8_t *wq = IFC_AT(rmpc, IFC_AT(create_rmp_in, command->in, ctx), wq);
	uint32_t type = IFC_GET(wq, wq, wq_type);
	struct srq_request request = {
		.config = {
			.pd = IFC_GET(wq, wq, pd),
			.xrcd = NO_OBJECT,
			.cq = NO_OBJECT,
			.ring = { .depth = 1U << IFC_GET(wq, wq, log_wq_sz),
				  .shift = IFC_GET(wq, wq, log_wq_stride) },
		},
		.vendor.is_cyclic = type == WQ_CYCLIC,
		.buffer = fw_buffer_of_wq(wq),
		.record = FW_UMEM_REFERENCE(wq, wq, dbr_umem, IFC_GET64(wq, wq, dbr_addr)),
		.limit = IFC_GET(wq, wq, lwm),
	};
	const struct fw_object *rmp;

	if (type != WQ_LINKED_LIST && type != WQ_CYCLIC)
		return fw_not_modelled(command, "wq_type = %u", type);
	rmp = create(command, &request);
	if (!rmp)
		return fw_refused(command);
	IFC_SET(create_rmp_out, command->out, rmpn, rmp->number);
	return 0;
}

int fw_modify_rmp(const struct fw_command *command)
{
	uint32_t srqn = IFC_GET(modify_rmp_in, command->in, rmpn);
	const uint8_t *context = IFC_AT(modify_rmp_in, command->in, ctx);

	if (!find(command, srqn, false))
		return fw_refused(command);
	if (IFC_GET(rmpc, context, state) != RMP_READY)
		return fw_not_modelled(command, "moving an RMP to state %u",
				       IFC_GET(rmpc, context, state));
	if (!IFC_GET(rmp_bitmask, IFC_AT(modify_rmp_in, command->in, bitmask), lwm))
		return 0;
	return nic_modify_srq(command->nic, srqn, IFC_GET(wq, IFC_AT(rmpc, context, wq), lwm),
			      command->why);
}

int fw_destroy_rmp(const struct fw_command *command)
{
	return destroy(command, IFC_GET(destroy_rmp_in, command->in, rmpn), false);
}

int fw_query_rmp(const struct fw_command *command)
{
	const struct srq *srq = find(command, IFC_GET(query_rmp_in, command->in, rmpn), false);
	uint8_t *context = IFC_AT(query_rmp_out, command->out, rmp_context);
	uint8_t *wq = IFC_AT(rmpc, context, wq);

	if (!srq)
		return fw_refused(command);
	IFC_SET(rmpc, context, state, srq->failed ? RMP_FAILED : RMP_READY);
	IFC_SET(wq, wq, pd, srq->pd);
	IFC_SET(wq, wq, lwm, srq->limit);
	IFC_SET(wq, wq, log_wq_sz, ilog2(srq->depth));
	return 0;
}

int fw_create_xrc_srq(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_xrc_srq_in, command->in, xrc_srq_context_entry);
	struct srq_request request = {
		.config = {
			.pd = IFC_GET(xrc_srqc, context, pd),
			.xrcd = IFC_GET(xrc_srqc, context, xrcd),
			.cq = IFC_GET(xrc_srqc, context, cqn),
			.ring = { .depth = 1U << IFC_GET(xrc_srqc, context, log_xrc_srq_size),
				  .shift = ilog2(MLX5_DS) + IFC_GET(xrc_srqc, context, log_rq_stride) },
		},
		.vendor.uidx = IFC_GET(xrc_srqc, context, user_index),
		.buffer = {
			.list = IFC_AT(create_xrc_srq_in, command->in, pas),
			.log_page_size = IFC_GET(xrc_srqc, context, log_page_size),
			.page_offset = IFC_GET(xrc_srqc, context, page_offset),
		},
		.record.offset = IFC_GET64(xrc_srqc, context, db_record_addr_h),
		.limit = IFC_GET(xrc_srqc, context, lwm),
	};
	const struct fw_object *srq;

	/* So the command is the kernel's, which has checked that the context may use the domain. */
	if (IFC_GET(create_xrc_srq_in, command->in, xrc_srq_umem_valid))
		return fw_not_modelled(command, "an XRC SRQ in a umem");
	if (FW_REACH(command, FW_CQ, xrc_srqc, context, cqn))
		return fw_refused(command);
	srq = create(command, &request);
	if (!srq)
		return fw_refused(command);
	IFC_SET(create_xrc_srq_out, command->out, xrc_srqn, srq->number);
	return 0;
}

int fw_destroy_xrc_srq(const struct fw_command *command)
{
	return destroy(command, IFC_GET(destroy_xrc_srq_in, command->in, xrc_srqn), true);
}

int fw_query_xrc_srq(const struct fw_command *command)
{
	const struct srq *srq =
		find(command, IFC_GET(query_xrc_srq_in, command->in, xrc_srqn), true);
	uint8_t *context = IFC_AT(query_xrc_srq_out, command->out, xrc_srq_context_entry);

	if (!srq)
		return fw_refused(command);
	IFC_SET(xrc_srqc, context, state, srq->failed);
	IFC_SET(xrc_srqc, context, pd, srq->pd);
	IFC_SET(xrc_srqc, context, xrcd, srq->xrcd);
	IFC_SET(xrc_srqc, context, lwm, srq->limit);
	IFC_SET(xrc_srqc, context, log_xrc_srq_size, ilog2(srq->depth));
	return 0;
}

int fw_arm_xrc_srq(const struct fw_command *command)
{
	uint32_t srqn = IFC_GET(arm_xrc_srq_in, command->in, xrc_srqn);

	if (!find(command, srqn, true))
		return fw_refused(command);
	return nic_modify_srq(command->nic, srqn, IFC_GET(arm_xrc_srq_in, command->in, lwm),
			      command->why);
}
