/* The objects that share one set of commands, which tell them apart by their type. */
#include "hw/core/objects.h"
#include "hw/mlx5/fw/devx/scheduling.h"

static int reserve_qpn(const struct fw_command *command, struct fw_object **object)
{
	*object = fw_object_new(command, FW_RESERVED_QPN, sizeof(**object));
	return *object ? 0 : fw_refused(command);
}

/*
 * It is a hint that an address is to have the congestion control that a QP has negotiated. This NIC
 * has one algorithm, which every destination gets.
 */
static int map_address(const struct fw_command *command, struct fw_object **object)
{
	const uint8_t *mapping = command->in + IFC_SIZE(general_object_in);

	if (fw_check_list(command, mapping, 1, IFC_SIZE(av_qp_mapping)) ||
	    !object_find(&command->nic->qps, "QP", IFC_GET(av_qp_mapping, mapping, qpn),
			 command->why))
		return fw_refused(command);
	*object = fw_object_new(command, FW_AV_MAPPING, sizeof(**object));
	return *object ? 0 : fw_refused(command);
}

static const struct general_type {
	enum general_object_type type;
	enum fw_kind kind;
	enum model_feature feature;
	const char *what;
	int (*create)(const struct fw_command *command, struct fw_object **object);
	int (*modify)(const struct fw_command *command, struct fw_object *object); /* optional */
} types[] = {
	{ OBJECT_TYPE_RESERVED_QPN, FW_RESERVED_QPN, FEATURE_RESERVED_QPNS, "reserved QP numbers",
	  reserve_qpn, NULL },
	{ OBJECT_TYPE_AV_QP_MAPPING, FW_AV_MAPPING, FEATURE_AH_MAPPING,
	  "mapping of address handles", map_address, NULL },
	{ OBJECT_TYPE_SCHEDULING_ELEMENT, FW_SCHEDULING_ELEMENT, FEATURE_SCHEDULING,
	  "scheduling elements", element_create, element_modify },
};

uint64_t fw_general_object_types(const struct model *model)
{
	uint64_t bits = 0;

	for (const struct general_type *each = types; each < types + ARRAY_SIZE(types); each++)
		if (model->features & each->feature)
			bits |= UINT64_C(1) << each->type;
	return bits;
}

/* NULL with a refusal. */
static const struct general_type *find_type(const struct fw_command *command)
{
	uint32_t type = IFC_GET(general_obj_in_cmd_hdr, command->in, obj_type);

	for (const struct general_type *each = types; each < types + ARRAY_SIZE(types); each++)
		if (each->type == type)
			return model_require(command->nic->model, each->feature, each->what,
					     command->why) ?
				       NULL :
				       each;
	fw_not_modelled(command, "obj_type = %#x", type);
	return NULL;
}

int fw_create_general_object(const struct fw_command *command)
{
	uint32_t range = IFC_GET(general_obj_in_cmd_hdr, command->in, log_obj_range);
	const struct general_type *type = find_type(command);
	struct fw_object *object;

	if (!type)
		return fw_refused(command);
	if (range)
		return refuse(command->why, "object-range", EINVAL,
			      "log_obj_range is %u; objects are made one by one", range);
	if (type->create(command, &object))
		return fw_refused(command);
	IFC_SET(general_obj_out_cmd_hdr, command->out, obj_id, object->number);
	return 0;
}

int fw_modify_general_object(const struct fw_command *command)
{
	const struct general_type *type = find_type(command);
	struct fw_object *object =
		type ? FW_FIND(command, type->kind, general_obj_in_cmd_hdr, command->in, obj_id) :
		       NULL;

	if (!object)
		return fw_refused(command);
	if (!type->modify)
		return refuse(command->why, "object-is-fixed", EINVAL, "a %s has nothing to modify",
			      fw_kind_name(type->kind));
	return type->modify(command, object);
}

int fw_destroy_general_object(const struct fw_command *command)
{
	const struct general_type *type = find_type(command);

	if (!type)
		return fw_refused(command);
	return fw_object_destroy(command, type->kind,
				 IFC_GET(general_obj_in_cmd_hdr, command->in, obj_id));
}
