#include "verbs/mlx5/firmware.h"

#include <err.h>
#include <stdlib.h>

#include "verbs/abi/handlers.h"

void mlx5_attach(struct device *dev)
{
	struct mlx5_device *mlx5 = xzalloc(sizeof(*mlx5));

	mlx5->listener = (struct fw_listener){ .eqs = COMP_VECTORS, .event = mlx5_deliver_event };
	mlx5->fw = fw_new_running(dev->nic, &mlx5->listener);
	if (!mlx5->fw)
		err(EXIT_FAILURE, "cannot start the firmware");
	dev->driver_data = mlx5;
}

void mlx5_detach(struct device *dev)
{
	struct mlx5_device *mlx5 = mlx5_device(dev);

	fw_free(mlx5->fw);
	free(mlx5);
}

void mlx5_take_event(struct device *dev, const struct nic_event *event)
{
	fw_take_event(mlx5_device(dev)->fw, event);
}

int mlx5_execute(struct command *cmd, uint16_t uid, enum fw_opcode opcode, uint8_t *in,
		 size_t in_size, uint8_t *out, size_t out_size)
{
	const struct fw_caller caller = { .owner = cmd->call->process->id };

	IFC_SET(general_obj_in_cmd_hdr, in, opcode, opcode);
	IFC_SET(general_obj_in_cmd_hdr, in, uid, uid);
	memset(out, 0, out_size);
	return fw_execute(mlx5_device(cmd->dev)->fw, &caller, in, in_size, out, out_size,
			  &cmd->why);
}

int mlx5_create(struct command *cmd, uint16_t uid, enum fw_opcode opcode, uint8_t *in,
		size_t in_size, uint32_t *number)
{
	uint8_t out[MLX5_SHORT_OUTPUT];
	int err = mlx5_execute(cmd, uid, opcode, in, in_size, out, sizeof(out));

	if (number)
		*number = IFC_GET(general_obj_out_cmd_hdr, out, obj_id);
	return err;
}

int mlx5_clean_up(struct device *dev, enum fw_opcode opcode, uint8_t *in, size_t in_size,
		  uint8_t *out, size_t out_size, struct refusal *why)
{
	const struct fw_caller caller = { .cleans_up = true };
	struct refusal unexpected;

	IFC_SET(general_obj_in_cmd_hdr, in, opcode, opcode);
	memset(out, 0, out_size);
	if (!fw_execute(mlx5_device(dev)->fw, &caller, in, in_size, out, out_size,
			why ?: &unexpected))
		return 0;
	if (!why)
		nic_report(dev->nic, 0, NULL, &unexpected);
	return -(why ?: &unexpected)->code;
}

int mlx5_destroy(struct device *dev, enum fw_opcode opcode, uint32_t number, struct refusal *why)
{
	uint8_t in[IFC_SIZE(general_obj_in_cmd_hdr)] = { 0 }, out[MLX5_SHORT_OUTPUT];

	IFC_SET(general_obj_in_cmd_hdr, in, obj_id, number);
	return number ? mlx5_clean_up(dev, opcode, in, sizeof(in), out, sizeof(out), why) : 0;
}

void mlx5_encode_pages(uint8_t *list, const struct mtt *mtt, uint64_t flags)
{
	for (size_t i = 0; i < mtt->count; i++)
		memcpy(list + i * sizeof(__be64), &(__be64){ htobe64(mtt->pages[i] | flags) },
		       sizeof(__be64));
}
