/* Counters of flows. The first flow to use one says which of its values go where in a reading. */
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mlx5/ethernet/steering.h"

#define MAX_POINTS 64
#define MAX_VALUES (UINT16_MAX / sizeof(uint64_t))

/* An OBJECT_COUNTERS. */
struct counters {
	struct uobject base;
	uint32_t number;
	uint32_t point_count;
	struct mlx5_ib_flow_counters_desc points[MAX_POINTS];
};

static void destroy_counters(struct uobject *object)
{
	mlx5_destroy(object->uctx->dev, OP_DEALLOC_FLOW_COUNTER,
		     ((struct counters *)object)->number, NULL);
	free(object);
}

static int create_counters(struct command *cmd)
{
	uint8_t in[IFC_SIZE(alloc_flow_counter_in)] = { 0 };
	struct counters *counters = calloc(1, sizeof(*counters));

	if (!counters)
		return refuse_memory(&cmd->why, "counters");
	counters->base.destroy = destroy_counters;
	if (mlx5_create(cmd, 0, OP_ALLOC_FLOW_COUNTER, in, sizeof(in), &counters->number)) {
		free(counters);
		return -cmd->why.code;
	}
	return uobject_publish(cmd, &counters->base, OBJECT_COUNTERS,
			       UVERBS_ATTR_CREATE_COUNTERS_HANDLE);
}

static int read_points(struct command *cmd, struct counters *counters)
{
	const struct mlx5_ib_create_flow *req = cmd->driver.in;
	uint32_t count = req->ncounters_data == 1 ? req->data->ncounters : 0;

	if (!count || count > MAX_POINTS)
		return refuse(&cmd->why, "counter-points", EINVAL,
			      "the counters have %u points attached, and need 1 to %u", count,
			      MAX_POINTS);
	if (command_read(cmd, (uintptr_t)req->data->counters_data, counters->points,
			 count * sizeof(*counters->points)))
		return -EFAULT;
	for (uint32_t i = 0; i < count; i++)
		if (counters->points[i].description > IBV_COUNTER_BYTES)
			return refuse(&cmd->why, "counter-points", EINVAL,
				      "there is no counter_desc %u",
				      counters->points[i].description);
	counters->point_count = count;
	return 0;
}

int flow_attach_counters(struct command *cmd, struct flow *flow, uint32_t handle)
{
	struct counters *counters = uobject_find(cmd, OBJECT_COUNTERS, handle);

	if (!counters)
		return -cmd->why.code;
	flow->counters = &counters->base;
	flow->counter = counters->number;
	return counters->base.users ? 0 : read_points(cmd, counters);
}

static int read_counters(struct command *cmd)
{
	const struct counters *counters = attr_object(cmd, UVERBS_ATTR_READ_COUNTERS_HANDLE);
	size_t count = attr_length(cmd, UVERBS_ATTR_READ_COUNTERS_BUFF) / sizeof(uint64_t);
	uint8_t in[IFC_SIZE(query_flow_counter_in)] = { 0 };
	uint8_t out[IFC_SIZE(query_flow_counter_out) + IFC_SIZE(traffic_counter)];
	const uint8_t *traffic = IFC_AT(query_flow_counter_out, out, flow_statistics);
	uint64_t values[MAX_VALUES] = { 0 };

	if (!counters->base.users)
		return refuse(&cmd->why, "counters-unused", EINVAL, "no flow has these counters");
	IFC_SET(query_flow_counter_in, in, flow_counter_id, counters->number);
	if (mlx5_execute(cmd, 0, OP_QUERY_FLOW_COUNTER, in, sizeof(in), out, sizeof(out)))
		return -cmd->why.code;
	for (uint32_t i = 0; i < counters->point_count; i++) {
		struct mlx5_ib_flow_counters_desc point = counters->points[i];

		if (point.index >= count)
			return refuse(&cmd->why, "counter-index", EINVAL,
				      "a point has the index %u, and ncounters is %zu", point.index,
				      count);
		values[point.index] += point.description == IBV_COUNTER_BYTES ?
					       IFC_GET64(traffic_counter, traffic, octets) :
					       IFC_GET64(traffic_counter, traffic, packets);
	}
	return attr_write(cmd, UVERBS_ATTR_READ_COUNTERS_BUFF, values, count * sizeof(*values));
}

const struct method mlx5_counter_methods[] = {
	{ UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_CREATE, "ibv_create_counters",
	  create_counters, ATTRS(ATTR_NEW(UVERBS_ATTR_CREATE_COUNTERS_HANDLE, OBJECT_COUNTERS)),
	  0 },
	{ UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_READ, "ibv_read_counters", read_counters,
	  ATTRS(ATTR_OBJECT(UVERBS_ATTR_READ_COUNTERS_HANDLE, OBJECT_COUNTERS, MANDATORY),
		ATTR_OUT_BUFFER(UVERBS_ATTR_READ_COUNTERS_BUFF, 0, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_READ_COUNTERS_FLAGS, OPTIONAL)),
	  0 },
	DESTROYER(UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_DESTROY, "ibv_destroy_counters",
		  UVERBS_ATTR_DESTROY_COUNTERS_HANDLE, OBJECT_COUNTERS),
	{ 0 },
};
