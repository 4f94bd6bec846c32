/* The commands for flow counters. */
#include "hw/mlx5/fw/ethernet/ethernet.h"

int fw_alloc_flow_counter(const struct fw_command *command)
{
	struct flow_counter *counter;

	if (IFC_GET(alloc_flow_counter_in, command->in, flow_counter_bulk))
		return fw_not_modelled(command, "flow_counter_bulk");
	counter = fw_object_new(command, FW_FLOW_COUNTER, sizeof(*counter));
	if (!counter)
		return fw_refused(command);
	IFC_SET(alloc_flow_counter_out, command->out, flow_counter_id, counter->object.number);
	return 0;
}

int fw_dealloc_flow_counter(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_FLOW_COUNTER,
				 IFC_GET(dealloc_flow_counter_in, command->in, flow_counter_id));
}

static void read_counter(const struct fw_command *command, uint32_t number, uint8_t *statistics)
{
	struct flow_counter *counter = fw_object_get(command->fw, FW_FLOW_COUNTER, number);

	if (!counter || (command->uid && counter->object.uid != command->uid))
		return;
	IFC_SET64(traffic_counter, statistics, packets, counter->traffic.packets);
	IFC_SET64(traffic_counter, statistics, octets, counter->traffic.octets);
	if (IFC_GET(query_flow_counter_in, command->in, clear))
		counter->traffic = (struct traffic){ 0 };
}

/* The kernel reads them by the range, in which those that do not exist read as 0. */
int fw_query_flow_counter(const struct fw_command *command)
{
	uint32_t first = IFC_GET(query_flow_counter_in, command->in, flow_counter_id);
	uint32_t range = IFC_GET(query_flow_counter_in, command->in, num_of_counters);
	uint8_t *statistics = IFC_AT(query_flow_counter_out, command->out, flow_statistics);
	size_t count = MAX(range, 1), size = IFC_SIZE(traffic_counter);

	if (!range && fw_reach(command, FW_FLOW_COUNTER, first, NULL))
		return fw_refused(command);
	if (command->out_size < IFC_SIZE(query_flow_counter_out) + count * size)
		return refuse(command->why, "command-output-length", EINVAL,
			      "its output has room for fewer than %zu counters", count);
	for (size_t i = 0; i < count; i++)
		read_counter(command, first + i, statistics + i * size);
	return 0;
}
