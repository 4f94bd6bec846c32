/* The commands for DC targets, which to the core are QPs. One is ready as soon as it is made. */
#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/mlx5/fw/commands.h"
#include "hw/mlx5/rings.h"
#include "hw/transport/dc.h"

#define DCT_DRAINED 2

static const struct right {
	unsigned int access;
	struct field field;
} rights[] = {
	{ IBV_ACCESS_REMOTE_READ, IFC_FIELD(dctc, rre) },
	{ IBV_ACCESS_REMOTE_WRITE, IFC_FIELD(dctc, rwe) },
	{ IBV_ACCESS_REMOTE_ATOMIC, IFC_FIELD(dctc, rae) },
};

static int make_ready(const struct fw_command *command, uint32_t dctn, const uint8_t *context)
{
	struct qp_attr attr = {
		.route = {
			.traffic_class = IFC_GET(dctc, context, tclass) ?:
				IFC_GET(dctc, context, dscp) << ECN_BITS,
			.hop_limit = IFC_GET(dctc, context, hop_limit),
			.flow_label = IFC_GET(dctc, context, flow_label),
		},
		.mtu = MTU_UNIT << IFC_GET(dctc, context, mtu),
		.min_rnr_timer = IFC_GET(dctc, context, min_rnr_nak),
	};
	int err = 0;

	for (const struct right *right = rights; right < rights + ARRAY_SIZE(rights); right++)
		if (field_get_be(context, right->field))
			attr.access |= right->access;
	for (enum ibv_qp_state to = IBV_QPS_INIT; !err && to <= IBV_QPS_RTR; to++)
		err = nic_modify_qp(command->nic, dctn, to, &attr,
				    qp_transition_rule(QP_DC_TARGET, to - 1, to).required,
				    command->why);
	return err;
}

int fw_create_dct(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_dct_in, command->in, dct_context_entry);
	struct qp_config config = {
		.type = QP_DC_TARGET,
		.pd = IFC_GET(dctc, context, pd),
		.recv_cq = IFC_GET(dctc, context, cqn),
		.srq = IFC_GET(dctc, context, srqn_xrqn),
		.dc_key = IFC_GET64(dctc, context, dc_access_key),
	};
	const struct mlx5_qp_config vendor = {
		.uidx = IFC_GET(dctc, context, user_index),
		.scatter_receives = IFC_GET(dctc, context, cs_res),
	};
	struct fw_qp *dct;
	uint32_t dctn;

	if (FW_REACH(command, FW_PD, dctc, context, pd) ||
	    FW_REACH(command, FW_CQ, dctc, context, cqn) ||
	    FW_REACH(command, FW_SRQ, dctc, context, srqn_xrqn))
		return fw_refused(command);
	dct = fw_object_new(command, FW_QP, sizeof(*dct));
	if (!dct || fw_add_qp(command, dct, &config, &vendor))
		return fw_refused(command);
	dctn = dct->object.number;
	IFC_SET(ads, IFC_AT(qpc, dct->context, primary_address_path), src_addr_index,
		IFC_GET(dctc, context, my_addr_index));
	if (make_ready(command, dctn, context)) {
		nic_destroy_qp(command->nic, dctn, NULL);
		fw_object_free(command->fw, &dct->object);
		return fw_refused(command);
	}
	fw_count_roce_in(command->fw, IFC_GET(dctc, context, counter_set_id));
	IFC_SET(create_dct_out, command->out, dctn, dctn);
	return 0;
}

int fw_drain_dct(const struct fw_command *command)
{
	uint32_t dctn = IFC_GET(drain_dct_in, command->in, dctn);
	struct qp_status status;

	if (fw_find_qp(command, dctn, true, &status) ||
	    nic_modify_qp(command->nic, dctn, IBV_QPS_ERR, &(struct qp_attr){ 0 }, 0, command->why))
		return fw_refused(command);
	fw_announce_drained(command->fw, dctn);
	return 0;
}

int fw_destroy_dct(const struct fw_command *command)
{
	return fw_remove_qp(command, IFC_GET(destroy_dct_in, command->in, dctn), true);
}

int fw_query_dct(const struct fw_command *command)
{
	uint32_t dctn = IFC_GET(query_dct_in, command->in, dctn);
	uint8_t *context = IFC_AT(query_dct_out, command->out, dct_context_entry);
	const struct fw_qp *record = fw_object_get(command->fw, FW_QP, dctn);
	const struct qp *qp = id_table_get(&command->nic->qps, dctn);
	struct qp_status status;

	if (fw_find_qp(command, dctn, true, &status))
		return fw_refused(command);
	IFC_SET(dctc, context, state, status.state == IBV_QPS_ERR ? DCT_DRAINED : 0);
	IFC_SET(dctc, context, user_index, ((const struct mlx5_qp_rings *)qp->rings)->uidx);
	IFC_SET(dctc, context, pd, qp->pd);
	IFC_SET(dctc, context, cqn, qp->recv_cq->cqn);
	IFC_SET(dctc, context, srqn_xrqn, qp->srq->srqn);
	IFC_SET64(dctc, context, dc_access_key, dct_key(qp));
	IFC_SET(dctc, context, dc_access_key_violation_count, dct_key_violations(qp));
	for (const struct right *right = rights; right < rights + ARRAY_SIZE(rights); right++)
		field_set_be(context, right->field, !!(status.attr.access & right->access));
	IFC_SET(dctc, context, mtu, status.attr.mtu ? ilog2(status.attr.mtu / MTU_UNIT) : 0);
	IFC_SET(dctc, context, min_rnr_nak, status.attr.min_rnr_timer);
	IFC_SET(dctc, context, tclass, status.attr.route.traffic_class);
	IFC_SET(dctc, context, hop_limit, status.attr.route.hop_limit);
	IFC_SET(dctc, context, flow_label, status.attr.route.flow_label);
	IFC_SET(dctc, context, port, PORT_NUMBER);
	if (record)
		IFC_SET(dctc, context, my_addr_index,
			IFC_GET(ads, IFC_AT(qpc, record->context, primary_address_path),
				src_addr_index));
	return 0;
}
