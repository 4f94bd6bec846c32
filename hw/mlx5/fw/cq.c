/* The commands for CQs. */
#include <stdlib.h>

#include "hw/mlx5/fw/commands.h"

enum {
	CQE_64,
	CQE_128,
};

enum {
	SELECT_PERIOD = 1 << 0,
	SELECT_COUNT = 1 << 1,
};

#define CQ_STATUS_OVERFLOW 0x9

static uint8_t entry_shift(const uint8_t *context)
{
	return IFC_GET(cqc, context, cqe_sz) == CQE_128 ? 7 : 6;
}

static uint32_t depth_of(const uint8_t *context)
{
	return 1U << IFC_GET(cqc, context, log_cq_size);
}

static int resolve_ring(const struct fw_command *command, const uint8_t *context,
			const uint8_t *list, struct mtt *mtt)
{
	const struct fw_buffer buffer = {
		.list = list,
		.log_page_size = IFC_GET(cqc, context, log_page_size),
		.page_offset = IFC_GET(cqc, context, page_offset),
		.length = (uint64_t)depth_of(context) << entry_shift(context),
	};

	if (IFC_GET(cqc, context, cqe_sz) > CQE_128)
		return fw_not_modelled(command, "cqe_sz = %u", IFC_GET(cqc, context, cqe_sz));
	return fw_resolve_buffer(command, &buffer, mtt);
}

static int set_up_cq(const struct fw_command *command, struct fw_cq *cq)
{
	static const struct field unmodelled[] = {
		IFC_FIELD(cqc, cc),
		IFC_FIELD(cqc, cqe_comp_en),
		{ 0 },
	};
	const uint8_t *context = cq->context;
	struct cq_config config = {
		.owner = command->caller->owner,
		.cookie = cq,
		.uar = IFC_GET(cqc, context, uar_page),
		.raises_events = true,
		.ignore_overrun = IFC_GET(cqc, context, oi),
		.ring = { .depth = depth_of(context),
			  .shift = entry_shift(context),
			  .record = IFC_GET64(cqc, context, dbr_addr) },
	};
	struct fw_object *eq =
		fw_object_find(command, FW_EQ, IFC_GET(cqc, context, c_eqn_or_apu_element));
	int err = eq ? fw_check_unmodelled(command, context, unmodelled) : fw_refused(command);

	if (!err)
		err = resolve_ring(command, context, IFC_AT(create_cq_in, command->in, pas),
				   &config.buffer);
	if (err)
		return err;
	fw_object_use(&cq->object.uses[0], eq);
	err = nic_create_cq(command->nic, &config, &cq->object.number, command->why);
	free(config.buffer.pages);
	return err;
}

int fw_create_cq(const struct fw_command *command)
{
	struct fw_cq *cq = fw_object_new(command, FW_CQ, sizeof(*cq));
	int err;

	if (!cq)
		return fw_refused(command);
	memcpy(cq->context, IFC_AT(create_cq_in, command->in, cq_context), sizeof(cq->context));
	err = set_up_cq(command, cq);
	if (err)
		fw_object_free(command->fw, &cq->object);
	else
		IFC_SET(create_cq_out, command->out, cqn, cq->object.number);
	return err;
}

int fw_destroy_cq(const struct fw_command *command)
{
	uint32_t cqn = IFC_GET(destroy_cq_in, command->in, cqn);
	struct fw_cq *cq = fw_object_find_unused(command, FW_CQ, cqn);
	int err = cq ? nic_destroy_cq(command->nic, cqn, command->why) : fw_refused(command);

	if (!err)
		fw_object_free(command->fw, &cq->object);
	return err;
}

int fw_query_cq(const struct fw_command *command)
{
	uint32_t cqn = IFC_GET(query_cq_in, command->in, cqn);
	const struct fw_cq *cq = fw_object_find(command, FW_CQ, cqn);
	uint8_t *context = IFC_AT(query_cq_out, command->out, cq_context);
	struct cq_status status;

	if (!cq || nic_query_cq(command->nic, cqn, &status, command->why))
		return fw_refused(command);
	memcpy(context, cq->context, sizeof(cq->context));
	IFC_SET(cqc, context, status, status.failed ? CQ_STATUS_OVERFLOW : 0);
	IFC_SET(cqc, context, producer_counter, status.completions);
	IFC_SET(cqc, context, consumer_counter, status.completions - MAX(status.unread, 0));
	return 0;
}

static int resize(const struct fw_command *command, struct fw_cq *cq, const uint8_t *wanted)
{
	struct mtt buffer = { 0 };
	int err;

	if (entry_shift(wanted) != entry_shift(cq->context))
		return fw_not_modelled(command, "changing the size of a CQ's entries");
	err = resolve_ring(command, wanted, IFC_AT(modify_cq_in, command->in, pas), &buffer);
	if (!err)
		err = nic_resize_cq(command->nic, cq->object.number, &buffer, depth_of(wanted),
				    command->why);
	free(buffer.pages);
	if (err)
		return err;
	IFC_SET(cqc, cq->context, log_cq_size, IFC_GET(cqc, wanted, log_cq_size));
	IFC_SET(cqc, cq->context, log_page_size, IFC_GET(cqc, wanted, log_page_size));
	IFC_SET(cqc, cq->context, page_offset, IFC_GET(cqc, wanted, page_offset));
	return 0;
}

/* Moderation bounds how late an event may come, and ours come at once. */
static int moderate(const struct fw_command *command, struct fw_cq *cq, const uint8_t *wanted)
{
	uint32_t select =
		IFC_GET(modify_cq_in, command->in, modify_field_select_resize_field_select);

	if (select & ~(SELECT_PERIOD | SELECT_COUNT))
		return fw_not_modelled(command, "changing the fields %#x of a CQ", select);
	if (select & SELECT_PERIOD)
		IFC_SET(cqc, cq->context, cq_period, IFC_GET(cqc, wanted, cq_period));
	if (select & SELECT_COUNT)
		IFC_SET(cqc, cq->context, cq_max_count, IFC_GET(cqc, wanted, cq_max_count));
	return 0;
}

int fw_modify_cq(const struct fw_command *command)
{
	struct fw_cq *cq = fw_object_find(command, FW_CQ, IFC_GET(modify_cq_in, command->in, cqn));
	const uint8_t *wanted = IFC_AT(modify_cq_in, command->in, cq_context);

	if (!cq)
		return fw_refused(command);
	switch (command->op_mod) {
	case MODIFY_CQ_FIELDS:
		return moderate(command, cq, wanted);
	case MODIFY_CQ_RESIZE:
		return resize(command, cq, wanted);
	default:
		return fw_refuse_op_mod(command);
	}
}
