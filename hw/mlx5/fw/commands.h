/* What the handlers of commands share. */
#pragma once

#include "hw/mlx5/fw/memory.h"
#include "hw/mlx5/fw/state.h"

/* Its input and output are at least as long as their layouts. */
struct fw_command {
	struct firmware *fw;
	struct nic *nic;
	const struct fw_caller *caller;
	enum fw_opcode opcode;
	uint16_t op_mod;
	uint16_t uid; /* of a user context; 0 for the kernel */
	const uint8_t *in;
	size_t in_size;
	uint8_t *out;
	size_t out_size;
	struct refusal *why;
};

/* The op_mod of MODIFY_CQ. */
enum {
	MODIFY_CQ_FIELDS,
	MODIFY_CQ_RESIZE,
};

typedef int fw_handler(const struct fw_command *command);

fw_handler fw_enable_hca, fw_disable_hca, fw_nop, fw_query_issi, fw_set_issi, fw_query_pages,
	fw_manage_pages, fw_query_adapter, fw_init_hca, fw_teardown_hca;
fw_handler fw_query_hca_cap, fw_set_hca_cap;
fw_handler fw_alloc_pd, fw_dealloc_pd, fw_alloc_uar, fw_dealloc_uar, fw_alloc_xrcd, fw_dealloc_xrcd;
fw_handler fw_create_mkey, fw_query_mkey, fw_destroy_mkey, fw_query_special_keys;
fw_handler fw_create_eq, fw_destroy_eq;
fw_handler fw_create_cq, fw_destroy_cq, fw_query_cq, fw_modify_cq;
fw_handler fw_create_qp, fw_destroy_qp, fw_attach_to_mcg, fw_detach_from_mcg;
fw_handler fw_modify_qp, fw_stop_qp, fw_query_qp;
fw_handler fw_create_rmp, fw_modify_rmp, fw_destroy_rmp, fw_query_rmp, fw_create_xrc_srq,
	fw_destroy_xrc_srq, fw_query_xrc_srq, fw_arm_xrc_srq;
fw_handler fw_create_dct, fw_drain_dct, fw_query_dct, fw_destroy_dct;
fw_handler fw_create_uctx, fw_destroy_uctx, fw_create_umem, fw_destroy_umem,
	fw_create_general_object, fw_modify_general_object, fw_destroy_general_object,
	fw_alloc_memic, fw_dealloc_memic;
fw_handler fw_alloc_flow_counter, fw_dealloc_flow_counter, fw_query_flow_counter;
fw_handler fw_access_register;
fw_handler fw_query_vport_state, fw_query_vport, fw_modify_vport, fw_set_roce_address,
	fw_query_roce_address, fw_query_pkey, fw_query_lag;
fw_handler fw_query_vport_counter, fw_alloc_q_counter, fw_dealloc_q_counter, fw_query_q_counter,
	fw_query_congestion;
fw_handler fw_alloc_td, fw_dealloc_td, fw_create_tis, fw_modify_tis, fw_destroy_tis, fw_create_tir,
	fw_modify_tir, fw_destroy_tir, fw_create_rqt, fw_modify_rqt, fw_destroy_rqt;
fw_handler fw_set_rate_limit, fw_create_sq, fw_modify_sq, fw_destroy_sq, fw_query_sq, fw_create_rq,
	fw_modify_rq, fw_destroy_rq, fw_query_rq;
fw_handler fw_set_flow_table_root, fw_create_flow_table, fw_modify_flow_table,
	fw_destroy_flow_table, fw_create_flow_group, fw_destroy_flow_group, fw_set_flow_entry,
	fw_delete_flow_entry;

/* What a handler returns after a call that gave NULL with a refusal. */
static inline int fw_refused(const struct fw_command *command)
{
	return -command->why->code;
}

/* Refuses a feature that a real card has: "`what` is not modelled". */
int fw_not_modelled(const struct fw_command *command, const char *format, ...) PRINTF(2, 3);
/* Refuses if `context` has any of these fields set. The list ends with one that has no name. */
int fw_check_unmodelled(const struct fw_command *command, const uint8_t *context,
			const struct field *fields);
/* Refuses what only the kernel may have, to a user context. */
int fw_check_kernels(const struct fw_command *command, const char *what);
int fw_check_raw_tx(const struct fw_command *command);
const char *fw_command_name(const struct fw_command *command);
int fw_refuse_op_mod(const struct fw_command *command);
int fw_check_fault_rules(const struct fw_command *command);
/* Refuses unless the input goes on to hold `count` entries of `size` bytes at `list`. */
int fw_check_list(const struct fw_command *command, const uint8_t *list, uint64_t count,
		  size_t size);

/* Between the files for QPs and for DC targets. */

/* The context's MTUs count from 1 for 256 bytes. */
#define MTU_UNIT 128U

/* Creates it in the core and indexes the record, which is freed on failure. */
int fw_add_qp(const struct fw_command *command, struct fw_qp *qp, struct qp_config *config,
	      const void *vendor);
/* Refuses unless it is a DC target or, without `is_dct`, any other QP. */
int fw_find_qp(const struct fw_command *command, uint32_t qpn, bool is_dct,
	       struct qp_status *status);
int fw_remove_qp(const struct fw_command *command, uint32_t qpn, bool is_dct);
/* As much of a context as the core knows, for a QP that no command has made. */
void fw_describe_qp(struct nic *nic, uint32_t qpn, uint8_t *context);
