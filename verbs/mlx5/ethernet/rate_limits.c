/* The firmware's table of rates. Those who want the same rate share an entry. */
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mlx5/devx/devx.h"
#include "verbs/mlx5/ethernet/ethernet.h"

/* An OBJECT_RATE_LIMIT. */
struct pacing {
	struct uobject base;
	uint16_t index;
};

/* 0 if the table is full. */
static uint16_t find_entry(const struct rate_limit *table, uint32_t rate, bool is_dedicated)
{
	uint16_t unused = 0;

	for (uint16_t index = RATE_LIMITS - 1; index; index--) {
		if (!table[index].users)
			unused = index;
		else if (table[index].rate == rate && !table[index].is_dedicated && !is_dedicated)
			return index;
	}
	return unused;
}

int rate_limit_get(struct command *cmd, uint32_t rate, bool is_dedicated)
{
	struct rate_limit *table = mlx5_device(cmd->dev)->rate_limits;
	uint16_t index = find_entry(table, rate, is_dedicated);
	uint8_t in[IFC_SIZE(set_pp_rate_limit_in)] = { 0 };

	if (!index)
		return refuse(&cmd->why, "rate-limits-exhausted", ENOSPC,
			      "%s has %u different rates, all in use", cmd->model->title,
			      RATE_LIMITS - 1);
	IFC_SET(set_pp_rate_limit_in, in, rate_limit_index, index);
	IFC_SET(set_pp_rate_limit_context, IFC_AT(set_pp_rate_limit_in, in, ctx), rate_limit, rate);
	if (mlx5_create(cmd, 0, OP_SET_PP_RATE_LIMIT, in, sizeof(in), NULL))
		return -cmd->why.code;
	table[index] = (struct rate_limit){ rate, table[index].users + 1, is_dedicated };
	return index;
}

void rate_limit_put(struct device *dev, uint16_t index)
{
	if (index)
		mlx5_device(dev)->rate_limits[index].users--;
}

static void destroy_pacing(struct uobject *object)
{
	rate_limit_put(object->uctx->dev, ((struct pacing *)object)->index);
	free(object);
}

static int alloc_pacing(struct command *cmd)
{
	uint8_t context[IFC_SIZE(set_pp_rate_limit_context)];
	struct pacing *pacing;
	uint32_t is_dedicated;
	int index;

	if (devx_check_context(cmd) ||
	    attr_read(cmd, MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, context, sizeof(context)) < 0 ||
	    attr_flags(cmd, MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS,
		       MLX5_IB_UAPI_PP_ALLOC_FLAGS_DEDICATED_INDEX, &is_dedicated))
		return -cmd->why.code;
	index = rate_limit_get(cmd, IFC_GET(set_pp_rate_limit_context, context, rate_limit),
			       is_dedicated);
	if (index < 0)
		return index;
	pacing = malloc(sizeof(*pacing));
	if (!pacing) {
		rate_limit_put(cmd->dev, index);
		return refuse_memory(&cmd->why, "a rate limit");
	}
	*pacing = (struct pacing){ .base.destroy = destroy_pacing, .index = index };
	return uobject_publish(cmd, &pacing->base, OBJECT_RATE_LIMIT, MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE) ?:
		       attr_write(cmd, MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, &pacing->index,
				  sizeof(pacing->index));
}

const struct method mlx5_rate_limit_methods[] = {
	{ MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_ALLOC, "mlx5dv_pp_alloc", alloc_pacing,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE, OBJECT_RATE_LIMIT),
		ATTR_IN_BUFFER(MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, 1, MANDATORY),
		ATTR_FLAGS(MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, uint16_t, MANDATORY)),
	  0 },
	DESTROYER(MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_DESTROY, "mlx5dv_pp_free",
		  MLX5_IB_ATTR_PP_OBJ_DESTROY_HANDLE, OBJECT_RATE_LIMIT),
	{ 0 },
};
