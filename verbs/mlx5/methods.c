/* What mlx5 adds to the core's objects, and the list of all its methods. */
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "verbs/mlx5/devx/devx.h"
#include "verbs/mlx5/ethernet/ethernet.h"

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

static int refuse_object(struct command *cmd)
{
	return not_modelled(cmd, "this kind of object");
}

#define UNMODELLED(object, method, name)                                                         \
	{                                                                                        \
		MLX5_IB_OBJECT_##object, MLX5_IB_METHOD_##method, "mlx5dv_" name, refuse_object, \
			NULL, 0                                                                  \
	}

static const struct method unmodelled_methods[] = {
	UNMODELLED(DEVX_ASYNC_CMD_FD, DEVX_ASYNC_CMD_FD_ALLOC, "devx_create_cmd_comp"),
	UNMODELLED(VAR, VAR_OBJ_ALLOC, "alloc_var"),
	{ 0 },
};

static const struct method core_object_methods[] = {
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, "ibv_import_device", NULL,
	  ATTRS(ATTR_OUT_BUFFER(MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX,
				sizeof(struct mlx5_ib_alloc_ucontext_resp), MANDATORY)),
	  0 },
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
	core_object_methods,  mlx5_uar_methods,	       mlx5_dm_methods,	   devx_command_methods,
	devx_umem_methods,    devx_event_methods,      mlx5_wq_methods,	   mlx5_flow_methods,
	mlx5_counter_methods, mlx5_rate_limit_methods, unmodelled_methods, NULL,
};

/* Two of them end with a list. */
const struct write_command mlx5_write_commands[] = {
	{ EXTENDED_COMMAND(CREATE_WQ), "create_wq", mlx5_create_wq, 0,
	  sizeof(struct ib_uverbs_ex_create_wq), 0, 0 },
	{ EXTENDED_COMMAND(MODIFY_WQ), "modify_wq", mlx5_modify_wq, 0,
	  sizeof(struct ib_uverbs_ex_modify_wq), 0, 0 },
	{ EXTENDED_COMMAND(CREATE_RWQ_IND_TBL), "create_rwq_ind_table", mlx5_create_wq_table, 0,
	  UDATA_MAX, 0, 0 },
	{ EXTENDED_COMMAND(CREATE_FLOW), "create_flow", mlx5_create_flow, 0, UDATA_MAX, 0, 0 },
	{ 0 },
};
