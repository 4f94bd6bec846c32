/* PDs, XRC domains and UARs, which the core keeps by itself. */
#include "hw/mlx5/fw/commands.h"

int fw_alloc_pd(const struct fw_command *command)
{
	uint32_t pd;
	int err = nic_alloc_pd(command->nic, &pd, command->why);

	if (!err)
		IFC_SET(alloc_pd_out, command->out, pd, pd);
	return err;
}

int fw_dealloc_pd(const struct fw_command *command)
{
	return nic_free_pd(command->nic, IFC_GET(dealloc_pd_in, command->in, pd), command->why);
}

int fw_alloc_xrcd(const struct fw_command *command)
{
	uint32_t xrcd;
	int err = nic_alloc_xrcd(command->nic, &xrcd, command->why);

	if (!err)
		IFC_SET(alloc_xrcd_out, command->out, xrcd, xrcd);
	return err;
}

int fw_dealloc_xrcd(const struct fw_command *command)
{
	return nic_free_xrcd(command->nic, IFC_GET(dealloc_xrcd_in, command->in, xrcd),
			     command->why);
}

int fw_alloc_uar(const struct fw_command *command)
{
	uint32_t uar;
	int err = nic_alloc_uar(command->nic, command->caller->owner, &uar, command->why);

	if (!err)
		IFC_SET(alloc_uar_out, command->out, uar, uar);
	return err;
}

int fw_dealloc_uar(const struct fw_command *command)
{
	return nic_retire_uar(command->nic, IFC_GET(dealloc_uar_in, command->in, uar),
			      command->why);
}
