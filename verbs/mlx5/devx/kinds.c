/* Which commands a program may give for which objects. */
#include "verbs/mlx5/devx/devx.h"

static const struct devx_kind kinds[] = {
	{ OP_ALLOC_PD, OP_DEALLOC_PD, 0, { 0 } },
	{ OP_ALLOC_XRCD, OP_DEALLOC_XRCD, 0, { 0 } },
	{ OP_CREATE_MKEY, OP_DESTROY_MKEY, OP_QUERY_MKEY, { 0 } },
	{ OP_CREATE_CQ, OP_DESTROY_CQ, OP_QUERY_CQ, { OP_MODIFY_CQ } },
	{ OP_CREATE_QP,
	  OP_DESTROY_QP,
	  OP_QUERY_QP,
	  { OP_RST2INIT_QP, OP_INIT2INIT_QP, OP_INIT2RTR_QP, OP_RTR2RTS_QP, OP_RTS2RTS_QP,
	    OP_SQERR2RTS_QP, OP_2ERR_QP, OP_2RST_QP } },
	{ OP_CREATE_DCT, OP_DESTROY_DCT, OP_QUERY_DCT, { OP_DRAIN_DCT } },
	{ OP_CREATE_RMP, OP_DESTROY_RMP, OP_QUERY_RMP, { OP_MODIFY_RMP } },
	{ OP_CREATE_XRC_SRQ, OP_DESTROY_XRC_SRQ, OP_QUERY_XRC_SRQ, { OP_ARM_XRC_SRQ } },
	{ OP_ALLOC_Q_COUNTER, OP_DEALLOC_Q_COUNTER, OP_QUERY_Q_COUNTER, { 0 } },
	{ OP_ALLOC_FLOW_COUNTER, OP_DEALLOC_FLOW_COUNTER, OP_QUERY_FLOW_COUNTER, { 0 } },
	{ OP_ALLOC_TRANSPORT_DOMAIN, OP_DEALLOC_TRANSPORT_DOMAIN, 0, { 0 } },
	{ OP_CREATE_TIS, OP_DESTROY_TIS, 0, { OP_MODIFY_TIS } },
	{ OP_CREATE_TIR, OP_DESTROY_TIR, 0, { OP_MODIFY_TIR } },
	{ OP_CREATE_RQT, OP_DESTROY_RQT, 0, { OP_MODIFY_RQT } },
	{ OP_CREATE_SQ, OP_DESTROY_SQ, OP_QUERY_SQ, { OP_MODIFY_SQ } },
	{ OP_CREATE_RQ, OP_DESTROY_RQ, OP_QUERY_RQ, { OP_MODIFY_RQ } },
	{ OP_CREATE_GENERAL_OBJECT, OP_DESTROY_GENERAL_OBJECT, 0, { OP_MODIFY_GENERAL_OBJECT } },
};

const struct devx_kind *devx_kind_of(uint16_t create)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].create == create)
			return &kinds[i];
	return NULL;
}

int devx_check_context(struct command *cmd)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;

	if (context->has_devx)
		return 0;
	return refuse(&cmd->why, "context-without-devx", EINVAL,
		      "the context was not opened with MLX5DV_CONTEXT_FLAGS_DEVX");
}
