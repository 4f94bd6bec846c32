/* PDs, XRC domains and UARs, which the core keeps by itself. */
#include "hw/core/objects.h"
#include "hw/mlx5/fw/commands.h"

int fw_alloc_pd(const struct fw_command *command)
{
	uint32_t pd;

	if (nic_alloc_pd(command->nic, &pd, command->why))
		return fw_refused(command);
	fw_assign_pd(command->fw, pd, command->uid);
	IFC_SET(alloc_pd_out, command->out, pd, pd);
	return 0;
}

int fw_dealloc_pd(const struct fw_command *command)
{
	uint32_t pd = IFC_GET(dealloc_pd_in, command->in, pd);

	return fw_reach(command, FW_PD, pd, NULL) ?: nic_free_pd(command->nic, pd, command->why);
}

int fw_alloc_xrcd(const struct fw_command *command)
{
	uint32_t xrcd;

	if (nic_alloc_xrcd(command->nic, &xrcd, command->why))
		return fw_refused(command);
	((struct domain *)id_table_get(&command->nic->xrcds, xrcd))->uid = command->uid;
	IFC_SET(alloc_xrcd_out, command->out, xrcd, xrcd);
	return 0;
}

int fw_dealloc_xrcd(const struct fw_command *command)
{
	uint32_t xrcd = IFC_GET(dealloc_xrcd_in, command->in, xrcd);

	return fw_reach(command, FW_XRCD, xrcd, NULL) ?:
		       nic_free_xrcd(command->nic, xrcd, command->why);
}

int fw_alloc_uar(const struct fw_command *command)
{
	uint32_t uar;

	if (nic_alloc_uar(command->nic, command->caller->owner, &uar, command->why))
		return fw_refused(command);
	fw_assign_uar(command->fw, uar, command->uid);
	IFC_SET(alloc_uar_out, command->out, uar, uar);
	return 0;
}

int fw_dealloc_uar(const struct fw_command *command)
{
	uint32_t uar = IFC_GET(dealloc_uar_in, command->in, uar);

	return fw_reach(command, FW_UAR, uar, NULL) ?:
						      nic_retire_uar(command->nic, uar, command->why);
}
