/* Device memory for a guest, whose kernel picks a range of BAR0 for each allocation. */
#include <stdlib.h>

#include "hw/keys.h"
#include "hw/mlx5/fw/commands.h"
#include "util/shortage.h"

uint8_t *fw_device_memory(struct firmware *fw)
{
	return fw->device_memory;
}

int fw_alloc_memic(const struct fw_command *command)
{
	uint64_t start = IFC_GET64(alloc_memic_in, command->in, range_start_addr);
	uint64_t address = start - FW_DEVICE_MEMORY_START;
	uint32_t length = IFC_GET(alloc_memic_in, command->in, memic_size);
	uint32_t log_alignment = IFC_GET(alloc_memic_in, command->in, log_memic_addr_alignment);
	struct firmware *fw = command->fw;

	if (log_alignment > LOG_MAX_DM_ALIGNMENT || address % (DEVICE_MEMORY_UNIT << log_alignment))
		return refuse(command->why, "dm-address", EINVAL,
			      "range_start_addr lacks the log_memic_addr_alignment of %u",
			      log_alignment);
	if (length > IFC_GET(alloc_memic_in, command->in, range_size))
		return refuse(command->why, "dm-length", EINVAL, "memic_size %u is past range_size",
			      length);
	if (!fw->device_memory)
		fw->device_memory = calloc(1, DEVICE_MEMORY_SPACE);
	if (!fw->device_memory)
		return refuse_memory(command->why, "device memory");
	if (nic_alloc_dm(command->nic, address, length,
			 fw->device_memory + MIN(address, DEVICE_MEMORY_SPACE), command->why))
		return fw_refused(command);
	memset(fw->device_memory + address, 0, length);
	IFC_SET64(alloc_memic_out, command->out, memic_start_addr, start);
	return 0;
}

int fw_dealloc_memic(const struct fw_command *command)
{
	uint64_t start = IFC_GET64(dealloc_memic_in, command->in, memic_start_addr);

	return nic_free_dm(command->nic, start - FW_DEVICE_MEMORY_START, command->why);
}
