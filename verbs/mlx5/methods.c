/* What mlx5 adds to the core's objects, and the list of all its methods. */
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "verbs/mlx5/mlx5.h"

/* Older headers lack these. */
#define METHOD_DATA_DIRECT_PATH (MLX5_IB_METHOD_QUERY_PORT + 1)
#define ATTR_DATA_DIRECT_PATH (1U << UVERBS_ID_NS_SHIFT)

/* All that it could tell is of a port in switchdev mode. */
static int query_port(struct command *cmd)
{
	const struct mlx5_ib_uapi_query_port none = { 0 };
	int err = check_port(cmd, attr_value(cmd, MLX5_IB_ATTR_QUERY_PORT_PORT_NUM));

	return err ? err : attr_write(cmd, MLX5_IB_ATTR_QUERY_PORT, &none, sizeof(none));
}

static int query_data_direct(struct command *cmd)
{
	return refuse_as(&cmd->why, NOTE_ROUTINE, "no-data-direct", ENODEV,
			 "%s has no data direct function", cmd->model->title);
}

static int query_pd(struct command *cmd)
{
	const struct upd *pd = attr_object(cmd, MLX5_IB_ATTR_QUERY_PD_HANDLE);

	return attr_write(cmd, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, &pd->pdn, sizeof(pd->pdn));
}

static const struct method core_object_methods[] = {
	{ UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT, "mlx5dv_query_port", query_port,
	  ATTRS(ATTR_IN(MLX5_IB_ATTR_QUERY_PORT_PORT_NUM, uint32_t, MANDATORY),
		ATTR_STRUCT(ATTR_OUTPUT, MLX5_IB_ATTR_QUERY_PORT,
			    offsetof(struct mlx5_ib_uapi_query_port, reg_c0) +
				    sizeof(struct mlx5_ib_uapi_reg),
			    struct mlx5_ib_uapi_query_port, MANDATORY)),
	  0 },
	{ UVERBS_OBJECT_DEVICE, METHOD_DATA_DIRECT_PATH, "mlx5dv_get_data_direct_sysfs_path",
	  query_data_direct, ATTRS(ATTR_OUT_BUFFER(ATTR_DATA_DIRECT_PATH, 0, MANDATORY)), 0 },
	{ UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, "ibv_import_pd", query_pd,
	  ATTRS(ATTR_OBJECT(MLX5_IB_ATTR_QUERY_PD_HANDLE, OBJECT_PD, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_QUERY_PD_RESP_PDN, uint32_t, MANDATORY)),
	  0 },
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, "ibv_create_cq", NULL,
	  ATTRS(ATTR_IN(MLX5_ATTR_CQ_UAR, uint32_t, OPTIONAL)), 0 },
	{ 0 },
};

const struct method *const mlx5_methods[] = {
	core_object_methods,
	mlx5_uar_methods,
	mlx5_devx_methods,
	NULL,
};
