/* The objects that share one command. The only type here is a QP number that no QP will get. */
#include "hw/mlx5/fw/commands.h"

static int check_type(const struct fw_command *command)
{
	uint32_t type = IFC_GET(general_obj_in_cmd_hdr, command->in, obj_type);

	if (type != OBJECT_TYPE_RESERVED_QPN)
		return fw_not_modelled(command, "obj_type = %#x", type);
	return model_require(command->nic->model, FEATURE_RESERVED_QPNS, "reserved QP numbers",
			     command->why);
}

int fw_create_general_object(const struct fw_command *command)
{
	uint32_t range = IFC_GET(general_obj_in_cmd_hdr, command->in, log_obj_range);
	struct fw_object *object;

	if (check_type(command))
		return fw_refused(command);
	if (range)
		return refuse(command->why, "object-range", EINVAL,
			      "log_obj_range is %u; QP numbers are reserved one by one", range);
	object = fw_object_new(command, FW_RESERVED_QPN, sizeof(*object));
	if (!object)
		return fw_refused(command);
	IFC_SET(general_obj_out_cmd_hdr, command->out, obj_id, object->number);
	return 0;
}

int fw_destroy_general_object(const struct fw_command *command)
{
	if (check_type(command))
		return fw_refused(command);
	return fw_object_destroy(command, FW_RESERVED_QPN,
				 IFC_GET(general_obj_in_cmd_hdr, command->in, obj_id));
}
