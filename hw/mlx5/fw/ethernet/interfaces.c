/* The commands for transport domains, for their interfaces (TIS and TIR), and for RQTs. */
#include "hw/mlx5/fw/ethernet/ethernet.h"

int fw_alloc_td(const struct fw_command *command)
{
	struct fw_object *domain = fw_object_new(command, FW_TRANSPORT_DOMAIN, sizeof(*domain));

	if (!domain)
		return fw_refused(command);
	IFC_SET(alloc_transport_domain_out, command->out, transport_domain, domain->number);
	return 0;
}

int fw_dealloc_td(const struct fw_command *command)
{
	return fw_object_destroy(
		command, FW_TRANSPORT_DOMAIN,
		IFC_GET(dealloc_transport_domain_in, command->in, transport_domain));
}

int fw_create_tis(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_tis_in, command->in, ctx);
	struct fw_object *domain =
		FW_FIND(command, FW_TRANSPORT_DOMAIN, tisc, context, transport_domain);
	struct fw_object *tis;

	if (!domain)
		return fw_refused(command);
	if (IFC_GET(tisc, context, tls_en))
		return fw_not_modelled(command, "TLS");
	tis = fw_object_new(command, FW_TIS, sizeof(*tis));
	if (!tis)
		return fw_refused(command);
	fw_object_use(&tis->uses[0], domain);
	IFC_SET(create_tis_out, command->out, tisn, tis->number);
	return 0;
}

/* What can be changed is its priority and its port in a bond. The link has one of each. */
int fw_modify_tis(const struct fw_command *command)
{
	if (!fw_object_find(command, FW_TIS, IFC_GET(modify_tis_in, command->in, tisn), NULL))
		return fw_refused(command);
	return 0;
}

int fw_destroy_tis(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_TIS, IFC_GET(destroy_tis_in, command->in, tisn));
}

static int check_no_merging(const struct fw_command *command, const uint8_t *context)
{
	return IFC_GET(tirc, context, packet_merge_mask) ? fw_not_modelled(command, "LRO") : 0;
}

int fw_create_tir(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_tir_in, command->in, ctx);
	uint32_t dispatch = IFC_GET(tirc, context, disp_type);
	uint32_t domain = IFC_GET(tirc, context, transport_domain);
	struct fw_object *target;
	struct tir *tir;

	/* One that names no domain hears every sender. */
	if ((domain && fw_reach(command, FW_TRANSPORT_DOMAIN, domain, "transport_domain")) ||
	    check_no_merging(command, context))
		return fw_refused(command);
	if (dispatch == DISPATCH_DIRECT)
		target = FW_FIND(command, FW_RQ, tirc, context, inline_rqn);
	else if (dispatch == DISPATCH_INDIRECT)
		target = FW_FIND(command, FW_RQT, tirc, context, indirect_table);
	else
		return fw_not_modelled(command, "disp_type = %u", dispatch);
	tir = target ? fw_object_new(command, FW_TIR, sizeof(*tir)) : NULL;
	if (!tir)
		return fw_refused(command);
	memcpy(tir->context, context, sizeof(tir->context));
	fw_object_use(&tir->object.uses[0],
		      fw_object_get(command->fw, FW_TRANSPORT_DOMAIN, domain));
	if (dispatch == DISPATCH_INDIRECT)
		fw_object_use(&tir->object.uses[1], target);
	IFC_SET(create_tir_out, command->out, tirn, tir->object.number);
	return 0;
}

static void copy_hash(uint8_t *to, const uint8_t *from)
{
	IFC_SET(tirc, to, rx_hash_fn, IFC_GET(tirc, from, rx_hash_fn));
	IFC_SET(tirc, to, rx_hash_symmetric, IFC_GET(tirc, from, rx_hash_symmetric));
	IFC_SET(tirc, to, rx_hash_field_selector_outer,
		IFC_GET(tirc, from, rx_hash_field_selector_outer));
	memcpy(IFC_AT(tirc, to, rx_hash_toeplitz_key), IFC_AT(tirc, from, rx_hash_toeplitz_key),
	       TOEPLITZ_KEY_SIZE);
}

int fw_modify_tir(const struct fw_command *command)
{
	struct tir *tir =
		fw_object_find(command, FW_TIR, IFC_GET(modify_tir_in, command->in, tirn), NULL);
	const uint8_t *changes = IFC_AT(modify_tir_in, command->in, bitmask);
	const uint8_t *wanted = IFC_AT(modify_tir_in, command->in, ctx);

	if (!tir)
		return fw_refused(command);
	if (IFC_GET(modify_tir_bitmask, changes, packet_merge) && check_no_merging(command, wanted))
		return fw_refused(command);
	if (IFC_GET(modify_tir_bitmask, changes, hash))
		copy_hash(tir->context, wanted);
	if (IFC_GET(modify_tir_bitmask, changes, self_lb_en))
		IFC_SET(tirc, tir->context, self_lb_block, IFC_GET(tirc, wanted, self_lb_block));
	return 0;
}

int fw_destroy_tir(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_TIR, IFC_GET(destroy_tir_in, command->in, tirn));
}

static uint32_t listed_rq(const uint8_t *context, size_t index)
{
	return IFC_GET(rq_num, IFC_AT(rqtc, context, rq_num) + index * IFC_SIZE(rq_num), rq_num);
}

static int fill_rqt(const struct fw_command *command, struct rqt *rqt, const uint8_t *context)
{
	uint32_t size = IFC_GET(rqtc, context, rqt_actual_size);

	if (!is_pow2(size) || size > rqt->room)
		return refuse(
			command->why, "rqt-size", EINVAL,
			"it lists %u RQs, and needs a power of two up to its rqt_max_size of %u",
			size, rqt->room);
	if (fw_check_list(command, IFC_AT(rqtc, context, rq_num), size, IFC_SIZE(rq_num)))
		return fw_refused(command);
	for (uint32_t i = 0; i < size; i++)
		if (!fw_object_find(command, FW_RQ, listed_rq(context, i), NULL))
			return fw_refused(command);
	for (uint32_t i = 0; i < size; i++)
		rqt->rqns[i] = listed_rq(context, i);
	rqt->size = size;
	return 0;
}

int fw_create_rqt(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_rqt_in, command->in, rqt_context);
	uint32_t room = IFC_GET(rqtc, context, rqt_max_size);
	struct rqt *rqt;
	int err;

	if (room > 1U << LOG_MAX_RQT_SIZE)
		return refuse(command->why, "rqt-size", EINVAL,
			      "rqt_max_size is %u; the most is %u (log_max_rqt_size)", room,
			      1U << LOG_MAX_RQT_SIZE);
	rqt = fw_object_new(command, FW_RQT, sizeof(*rqt) + room * sizeof(*rqt->rqns));
	if (!rqt)
		return fw_refused(command);
	rqt->room = room;
	err = fill_rqt(command, rqt, context);
	if (err)
		fw_object_free(command->fw, &rqt->object);
	else
		IFC_SET(create_rqt_out, command->out, rqtn, rqt->object.number);
	return err;
}

int fw_modify_rqt(const struct fw_command *command)
{
	struct rqt *rqt =
		fw_object_find(command, FW_RQT, IFC_GET(modify_rqt_in, command->in, rqtn), NULL);

	if (!rqt)
		return fw_refused(command);
	if (!IFC_GET(rqt_bitmask, IFC_AT(modify_rqt_in, command->in, bitmask), rqn_list))
		return 0;
	return fill_rqt(command, rqt, IFC_AT(modify_rqt_in, command->in, ctx));
}

int fw_destroy_rqt(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_RQT, IFC_GET(destroy_rqt_in, command->in, rqtn));
}
