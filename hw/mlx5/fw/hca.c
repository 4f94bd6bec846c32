/* The commands that start and stop the function. */
#include "hw/mlx5/fw/commands.h"

/* The revision of the command interface, which since 1 has RMPs and SQs. */
#define ISSI 1
#define PSID_SIZE 16

enum {
	QUERY_BOOT_PAGES = 1,
	QUERY_REGULAR_PAGES = 3,
};

enum {
	PAGES_CANNOT_GIVE,
	PAGES_GIVE,
	PAGES_TAKE,
};

static int check_function(const struct fw_command *command, uint32_t function)
{
	if (!function)
		return 0;
	return fw_not_modelled(command, "function %u, a virtual one,", function);
}

int fw_enable_hca(const struct fw_command *command)
{
	int err = check_function(command, IFC_GET(enable_hca_in, command->in, function_id));

	if (!err && command->fw->stage == STAGE_DISABLED)
		command->fw->stage = STAGE_ENABLED;
	return err;
}

int fw_disable_hca(const struct fw_command *command)
{
	int err = check_function(command, IFC_GET(disable_hca_in, command->in, function_id));

	if (!err)
		fw_reset(command->fw);
	return err;
}

int fw_nop(const struct fw_command *command)
{
	return 0;
}

int fw_query_issi(const struct fw_command *command)
{
	IFC_SET(query_issi_out, command->out, current_issi, ISSI);
	IFC_SET(query_issi_out, command->out, supported_issi_dw0, 1U << ISSI);
	return 0;
}

int fw_set_issi(const struct fw_command *command)
{
	uint32_t issi = IFC_GET(set_issi_in, command->in, current_issi);

	return issi == ISSI ? 0 : fw_not_modelled(command, "ISSI %u", issi);
}

/* A card keeps its contexts in pages that the driver lends it. We need none. */
int fw_query_pages(const struct fw_command *command)
{
	if (command->op_mod < QUERY_BOOT_PAGES || command->op_mod > QUERY_REGULAR_PAGES)
		return fw_refuse_op_mod(command);
	IFC_SET(query_pages_out, command->out, num_pages, 0);
	return 0;
}

int fw_manage_pages(const struct fw_command *command)
{
	uint32_t count = IFC_GET(manage_pages_in, command->in, input_num_entries);

	if (command->op_mod > PAGES_TAKE)
		return fw_refuse_op_mod(command);
	if (command->op_mod == PAGES_GIVE && count)
		return refuse(command->why, "pages-not-wanted", EINVAL,
			      "it gives %u pages, and the firmware has asked for none", count);
	IFC_SET(manage_pages_out, command->out, output_num_entries, 0);
	return 0;
}

int fw_query_adapter(const struct fw_command *command)
{
	const struct model *model = command->nic->model;
	uint8_t *adapter = IFC_AT(query_adapter_out, command->out, query_adapter_struct);

	IFC_SET(query_adapter_param_block, adapter, ieee_vendor_id, model->vendor_id);
	IFC_SET(query_adapter_param_block, adapter, vsd_vendor_id, model->pci_vendor);
	if (model->board_id)
		memcpy(IFC_AT(query_adapter_param_block, adapter, vsd_contd_psid), model->board_id,
		       strnlen(model->board_id, PSID_SIZE));
	return 0;
}

int fw_init_hca(const struct fw_command *command)
{
	if (command->fw->stage == STAGE_RUNNING)
		return refuse(command->why, "command-too-late", EINVAL,
			      "the function is running; TEARDOWN_HCA must come first");
	command->fw->stage = STAGE_RUNNING;
	return 0;
}

int fw_teardown_hca(const struct fw_command *command)
{
	uint32_t profile = IFC_GET(teardown_hca_in, command->in, profile);

	if (profile)
		return fw_not_modelled(command, "a forced or fast teardown (profile %u)", profile);
	fw_check_leaks(command->fw);
	fw_tear_down(command->fw);
	return 0;
}
