/* fail=VERB, which fails the command that the driver sends for that verb. */
#include "hw/faults.h"

#include "hw/mlx5/fw/commands.h"

static const char *verb_of(const struct fw_command *command)
{
	static const struct {
		enum fw_opcode opcode;
		const char *verb;
	} verbs[] = {
		{ OP_ALLOC_PD, "alloc_pd" },
		{ OP_DEALLOC_PD, "dealloc_pd" },
		{ OP_CREATE_MKEY, "reg_mr" },
		{ OP_DESTROY_MKEY, "dereg_mr" },
		{ OP_CREATE_CQ, "create_cq" },
		{ OP_DESTROY_CQ, "destroy_cq" },
		{ OP_CREATE_QP, "create_qp" },
		{ OP_RST2INIT_QP, "modify_qp" },
		{ OP_INIT2INIT_QP, "modify_qp" },
		{ OP_INIT2RTR_QP, "modify_qp" },
		{ OP_RTR2RTS_QP, "modify_qp" },
		{ OP_RTS2RTS_QP, "modify_qp" },
		{ OP_SQERR2RTS_QP, "modify_qp" },
		{ OP_2ERR_QP, "modify_qp" },
		{ OP_2RST_QP, "modify_qp" },
		{ OP_QUERY_QP, "query_qp" },
		{ OP_DESTROY_QP, "destroy_qp" },
		{ OP_CREATE_DCT, "create_qp" },
		{ OP_DESTROY_DCT, "destroy_qp" },
		{ OP_ATTACH_TO_MCG, "attach_mcast" },
		{ OP_DETACH_FROM_MCG, "detach_mcast" },
		{ OP_CREATE_RMP, "create_srq" },
		{ OP_CREATE_XRC_SRQ, "create_srq" },
		{ OP_MODIFY_RMP, "modify_srq" },
		{ OP_ARM_XRC_SRQ, "modify_srq" },
		{ OP_QUERY_RMP, "query_srq" },
		{ OP_QUERY_XRC_SRQ, "query_srq" },
		{ OP_DESTROY_RMP, "destroy_srq" },
		{ OP_DESTROY_XRC_SRQ, "destroy_srq" },
		{ OP_ALLOC_XRCD, "open_xrcd" },
		{ OP_DEALLOC_XRCD, "close_xrcd" },
	};

	if (command->opcode == OP_MODIFY_CQ && command->op_mod == MODIFY_CQ_RESIZE)
		return "resize_cq";
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (verbs[i].opcode == command->opcode)
			return verbs[i].verb;
	return NULL;
}

int fw_check_fault_rules(const struct fw_command *command)
{
	const char *verb = verb_of(command);

	return verb ? fault_call(command->nic, command->caller->owner, verb, command->why) : 0;
}
