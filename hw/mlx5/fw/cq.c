/* The commands for CQs. */
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/uar.h"
#include "hw/mlx5/fw/commands.h"
#include "hw/mlx5/queues.h"

enum {
	CQE_64,
	CQE_128,
	CQE_128_PADDED,
};

enum {
	SELECT_PERIOD = 1 << 0,
	SELECT_COUNT = 1 << 1,
};

#define CQ_STATUS_OVERFLOW 0x9

static uint8_t entry_shift(const uint8_t *context)
{
	return IFC_GET(cqc, context, cqe_sz) == CQE_64 ? 6 : 7;
}

static uint32_t depth_of(const uint8_t *context)
{
	return 1U << IFC_GET(cqc, context, log_cq_size);
}

static int resolve_ring(const struct fw_command *command, struct fw_cq *cq, const uint8_t *context,
			struct fw_buffer *buffer, struct mtt *mtt)
{
	buffer->log_page_size = IFC_GET(cqc, context, log_page_size);
	buffer->page_offset = IFC_GET(cqc, context, page_offset);
	buffer->length = (uint64_t)depth_of(context) << entry_shift(context);
	buffer->is_written = true;
	if (IFC_GET(cqc, context, cqe_sz) > CQE_128_PADDED)
		return fw_not_modelled(command, "cqe_sz = %u", IFC_GET(cqc, context, cqe_sz));
	return fw_resolve_buffer(command, buffer, &cq->object, mtt);
}

static int find_eq(const struct fw_command *command, struct fw_cq *cq)
{
	uint32_t number = IFC_GET(cqc, cq->context, c_eqn_or_apu_element);
	const struct fw_listener *listener = command->fw->listener;

	if (!listener) {
		fw_object_use(&cq->object.uses[0], fw_object_find(command, FW_EQ, number, "c_eqn"));
		return cq->object.uses[0] ? 0 : fw_refused(command);
	}
	if (number && number <= listener->eqs)
		return 0;
	return refuse(command->why, "no-such-object", EINVAL,
		      "c_eqn: there is no EQ %#x; mlx5dv_devx_query_eqn gives one", number);
}

static int decode_options(const struct fw_command *command, const uint8_t *context,
			  struct mlx5_cq_config *vendor)
{
	static const struct field unmodelled[] = { IFC_FIELD(cqc, cqe_compression_layout), { 0 } };
	uint32_t format = IFC_GET(cqc, context, mini_cqe_res_format);

	*vendor = (struct mlx5_cq_config){
		.is_collapsed = IFC_GET(cqc, context, cc),
		.is_padded = IFC_GET(cqc, context, cqe_sz) == CQE_128_PADDED,
		.compresses = IFC_GET(cqc, context, cqe_comp_en),
		.mini_format = format,
	};
	if (vendor->compresses && format > MINI_CQE_CHECKSUM &&
	    format != MINI_CQE_CHECKSUM_AND_INDEX)
		return fw_not_modelled(command, "mini_cqe_res_format = %u", format);
	return fw_check_unmodelled(command, context, unmodelled);
}

static int set_up_cq(const struct fw_command *command, struct fw_cq *cq)
{
	const uint8_t *context = cq->context;
	struct mlx5_cq_config vendor;
	struct cq_config config = {
		.owner = command->caller->owner,
		.uar = IFC_GET(cqc, context, uar_page),
		.raises_events = true,
		.ignore_overrun = IFC_GET(cqc, context, oi),
		.ring = { .depth = depth_of(context), .shift = entry_shift(context) },
		.vendor = &vendor,
	};
	struct fw_buffer buffer = {
		.umem = FW_UMEM_REFERENCE(create_cq_in, command->in, cq_umem,
					  IFC_GET64(create_cq_in, command->in, cq_umem_offset)),
		.list = IFC_AT(create_cq_in, command->in, pas),
	};
	const struct fw_umem_reference record =
		FW_UMEM_REFERENCE(cqc, context, dbr_umem, IFC_GET64(cqc, context, dbr_addr));
	int err;

	if (find_eq(command, cq) || FW_REACH(command, FW_UAR, cqc, context, uar_page) ||
	    decode_options(command, context, &vendor) ||
	    fw_resolve_record(command, &record, &cq->object, &config.ring.record) ||
	    resolve_ring(command, cq, context, &buffer, &config.buffer))
		return fw_refused(command);
	err = nic_create_cq(command->nic, &config, &cq->object.number, command->why);
	free(config.buffer.pages);
	if (err)
		return err;
	err = fw_object_index(command, &cq->object);
	if (err)
		nic_destroy_cq(command->nic, cq->object.number, NULL);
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

	if (fw_reach(command, FW_CQ, cqn, NULL) || nic_destroy_cq(command->nic, cqn, command->why))
		return fw_refused(command);
	fw_object_free(command->fw, fw_object_get(command->fw, FW_CQ, cqn));
	return 0;
}

/* As much of a context as the core knows, for a CQ that no command has made. */
static void describe_cq(const struct cq *cq, uint8_t *context)
{
	IFC_SET(cqc, context, cqe_sz, cq->cqe_size == sizeof(struct mlx5_cqe64) ? CQE_64 : CQE_128);
	IFC_SET(cqc, context, oi, cq->ignore_overrun);
	IFC_SET(cqc, context, log_cq_size, ilog2(cq->depth));
	IFC_SET(cqc, context, uar_page, cq->uar->number);
}

int fw_query_cq(const struct fw_command *command)
{
	uint32_t cqn = IFC_GET(query_cq_in, command->in, cqn);
	const struct fw_cq *cq = fw_object_get(command->fw, FW_CQ, cqn);
	uint8_t *context = IFC_AT(query_cq_out, command->out, cq_context);
	struct cq_status status;

	if (fw_reach(command, FW_CQ, cqn, NULL) ||
	    nic_query_cq(command->nic, cqn, &status, command->why))
		return fw_refused(command);
	if (cq)
		memcpy(context, cq->context, sizeof(cq->context));
	else
		describe_cq(id_table_get(&command->nic->cqs, cqn), context);
	IFC_SET(cqc, context, status, status.failed ? CQ_STATUS_OVERFLOW : 0);
	IFC_SET(cqc, context, producer_counter, status.completions);
	IFC_SET(cqc, context, consumer_counter, status.completions - MAX(status.unread, 0));
	return 0;
}

static int resize(const struct fw_command *command, struct fw_cq *cq, const uint8_t *wanted)
{
	struct fw_buffer ring = { .list = IFC_AT(modify_cq_in, command->in, pas) };
	struct mtt buffer = { 0 };
	int err;

	if (!cq || IFC_GET(modify_cq_in, command->in, cq_umem_valid))
		return fw_not_modelled(command, "resizing a CQ through DEVX");
	if (entry_shift(wanted) != entry_shift(cq->context))
		return fw_not_modelled(command, "changing the size of a CQ's entries");
	err = resolve_ring(command, cq, wanted, &ring, &buffer);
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
	if (cq && select & SELECT_PERIOD)
		IFC_SET(cqc, cq->context, cq_period, IFC_GET(cqc, wanted, cq_period));
	if (cq && select & SELECT_COUNT)
		IFC_SET(cqc, cq->context, cq_max_count, IFC_GET(cqc, wanted, cq_max_count));
	return 0;
}

int fw_modify_cq(const struct fw_command *command)
{
	uint32_t cqn = IFC_GET(modify_cq_in, command->in, cqn);
	struct fw_cq *cq = fw_object_get(command->fw, FW_CQ, cqn);
	const uint8_t *wanted = IFC_AT(modify_cq_in, command->in, cq_context);

	if (fw_reach(command, FW_CQ, cqn, NULL))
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
