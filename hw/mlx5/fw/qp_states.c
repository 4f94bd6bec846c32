/* The commands that modify and query a QP's context. */
#include "hw/core/qp.h"
#include "hw/mlx5/fw/devx/scheduling.h"

#define PATH_MIGRATED 3
#define VLAN_PRIORITY_SHIFT 13

/* A transition takes some fields in any case, and these if their bit is in opt_param_mask. */
enum optional_parameter {
	OPTIONAL_ALTERNATE_PATH = 1 << 0,
	OPTIONAL_READ = 1 << 1,
	OPTIONAL_ATOMIC = 1 << 2,
	OPTIONAL_WRITE = 1 << 3,
	OPTIONAL_PKEY_INDEX = 1 << 4,
	OPTIONAL_QKEY = 1 << 5,
	OPTIONAL_RNR_TIMER = 1 << 6,
	OPTIONAL_PORT = 1 << 16,
	OPTIONAL_RIGHTS = OPTIONAL_READ | OPTIONAL_ATOMIC | OPTIONAL_WRITE,
};

/* INIT2INIT_QP and RTS2RTS_QP have more of them, in opt_param_mask_95_32. */
enum {
	OPTIONAL_DC_STREAM = 1 << 0,
	OPTIONAL_QUEUE_GROUPS = 1 << 1,
	OPTIONAL_UDP_PORT = 1 << 2,
};

static const struct right {
	unsigned int access;
	enum optional_parameter parameter;
	struct field field;
} rights[] = {
	{ IBV_ACCESS_REMOTE_READ, OPTIONAL_READ, IFC_FIELD(qpc, rre) },
	{ IBV_ACCESS_REMOTE_WRITE, OPTIONAL_WRITE, IFC_FIELD(qpc, rwe) },
	{ IBV_ACCESS_REMOTE_ATOMIC, OPTIONAL_ATOMIC, IFC_FIELD(qpc, rae) },
};

struct move {
	enum ibv_qp_state from, to;
};

static struct move move_of(enum fw_opcode opcode)
{
	switch (opcode) {
	case OP_RST2INIT_QP:
		return (struct move){ IBV_QPS_RESET, IBV_QPS_INIT };
	case OP_INIT2INIT_QP:
		return (struct move){ IBV_QPS_INIT, IBV_QPS_INIT };
	case OP_INIT2RTR_QP:
		return (struct move){ IBV_QPS_INIT, IBV_QPS_RTR };
	case OP_RTR2RTS_QP:
		return (struct move){ IBV_QPS_RTR, IBV_QPS_RTS };
	case OP_SQERR2RTS_QP:
		return (struct move){ IBV_QPS_SQE, IBV_QPS_RTS };
	default:
		return (struct move){ IBV_QPS_RTS, IBV_QPS_RTS };
	}
}

static unsigned int attributes_of(uint32_t parameters)
{
	unsigned int mask = 0;

	if (parameters & OPTIONAL_RIGHTS)
		mask |= IBV_QP_ACCESS_FLAGS;
	if (parameters & OPTIONAL_PKEY_INDEX)
		mask |= IBV_QP_PKEY_INDEX;
	if (parameters & OPTIONAL_QKEY)
		mask |= IBV_QP_QKEY;
	if (parameters & OPTIONAL_RNR_TIMER)
		mask |= IBV_QP_MIN_RNR_TIMER;
	if (parameters & OPTIONAL_PORT)
		mask |= IBV_QP_PORT;
	return mask;
}

/* Each right has a bit of its own among the parameters, and the others stay as they are. */
static unsigned int decode_rights(const uint8_t *context, uint32_t parameters, unsigned int access)
{
	for (const struct right *right = rights; right < rights + ARRAY_SIZE(rights); right++) {
		if (!(parameters & right->parameter))
			continue;
		access &= ~right->access;
		if (field_get_be(context, right->field))
			access |= right->access;
	}
	return access;
}

static int decode_path(const struct fw_command *command, const uint8_t *path, struct qp_attr *attr)
{
	struct route *route = &attr->route;
	struct gid dgid;
	int err;

	memcpy(&dgid, IFC_AT(ads, path, rgid_rip), sizeof(dgid));
	err = nic_route(command->nic, IFC_GET(ads, path, src_addr_index), &dgid, route,
			command->why);
	if (err)
		return refusal_prefix(command->why, "src_addr_index and rgid_rip: ");
	if (command->nic->port->kind == LINK_GUEST)
		memcpy(route->dmac, IFC_AT(ads, path, rmac_47_32), ETH_ALEN);
	route->traffic_class = IFC_GET(ads, path, tclass) ?: IFC_GET(ads, path, dscp) << ECN_BITS;
	route->hop_limit = IFC_GET(ads, path, hop_limit);
	route->flow_label = IFC_GET(ads, path, flow_label);
	route->src_port = IFC_GET(ads, path, udp_sport);
	attr->service_level = IFC_GET(ads, path, eth_prio);
	if (route->tagged)
		route->vlan |= attr->service_level << VLAN_PRIORITY_SHIFT;
	return 0;
}

static struct qp_attr decode_numbers(const uint8_t *context)
{
	return (struct qp_attr){
		.mtu = MTU_UNIT << IFC_GET(qpc, context, mtu),
		.dest_qpn = IFC_GET(qpc, context, remote_qpn),
		.qkey = IFC_GET(qpc, context, q_key),
		.sq_psn = IFC_GET(qpc, context, next_send_psn),
		.rq_psn = IFC_GET(qpc, context, next_rcv_psn),
		.timeout = IFC_GET(ads, IFC_AT(qpc, context, primary_address_path), ack_timeout),
		.retry_cnt = IFC_GET(qpc, context, retry_count),
		.rnr_retry = IFC_GET(qpc, context, rnr_retry),
		.min_rnr_timer = IFC_GET(qpc, context, min_rnr_nak),
		.max_rd_atomic = 1U << IFC_GET(qpc, context, log_sra_max),
		.max_dest_rd_atomic = 1U << IFC_GET(qpc, context, log_rra_max),
	};
}

static int check_port(const struct fw_command *command, const uint8_t *path, unsigned int mask)
{
	uint32_t port = IFC_GET(ads, path, vhca_port_num);
	uint32_t pkey_index = IFC_GET(ads, path, pkey_index);

	if (mask & IBV_QP_PORT && port != PORT_NUMBER)
		return refuse(command->why, "no-such-port", EINVAL,
			      "vhca_port_num: there is no port %u; the only one is %u", port,
			      PORT_NUMBER);
	if (mask & IBV_QP_PKEY_INDEX && pkey_index)
		return refuse(command->why, "pkey-index", EINVAL,
			      "pkey_index %u is past the table, which has one entry", pkey_index);
	return 0;
}

static int set_udp_port(const struct fw_command *command, uint32_t qpn, struct fw_qp *record)
{
	const uint8_t *context = IFC_AT(rst2init_qp_in, command->in, qpc);
	uint32_t port = IFC_GET(ads, IFC_AT(qpc, context, primary_address_path), udp_sport);
	struct qp *qp = id_table_get(&command->nic->qps, qpn);

	if (model_require(command->nic->model, FEATURE_MODIFY_UDP_PORT, "udp_sport in RTS2RTS_QP",
			  command->why))
		return fw_refused(command);
	qp->attr.route.src_port = port;
	if (record)
		IFC_SET(ads, IFC_AT(qpc, record->context, primary_address_path), udp_sport, port);
	return 0;
}

static int join_queue_groups(const struct fw_command *command, uint32_t qpn,
			     const uint8_t *extension)
{
	struct qp *qp = id_table_get(&command->nic->qps, qpn);
	struct shaper *requests, *responses;

	if (element_find_group(command, IFC_GET(qpc_ext, extension, qos_queue_group_id_requester),
			       &requests) ||
	    element_find_group(command, IFC_GET(qpc_ext, extension, qos_queue_group_id_responder),
			       &responses))
		return fw_refused(command);
	shaper_use(&qp->request_shaper, requests);
	shaper_use(&qp->response_shaper, responses);
	return 0;
}

static int take_extension(const struct fw_command *command, uint32_t qpn, struct fw_qp *record)
{
	uint64_t parameters = IFC_GET64(rts2rts_qp_in, command->in, opt_param_mask_95_32);
	const uint8_t *extension = IFC_AT(rts2rts_qp_in, command->in, qpc_data_ext);

	if (!parameters)
		return 0;
	if (parameters == OPTIONAL_UDP_PORT)
		return set_udp_port(command, qpn, record);
	if ((parameters != OPTIONAL_DC_STREAM && parameters != OPTIONAL_QUEUE_GROUPS) ||
	    !IFC_GET(rts2rts_qp_in, command->in, qpc_ext))
		return fw_not_modelled(command, "opt_param_mask_95_32 = %#llx",
				       (unsigned long long)parameters);
	if (fw_check_list(command, extension, 1, IFC_SIZE(qpc_ext)))
		return fw_refused(command);
	if (parameters == OPTIONAL_QUEUE_GROUPS)
		return join_queue_groups(command, qpn, extension);
	return nic_reset_dc_stream(command->nic, qpn,
				   IFC_GET(qpc_ext, extension, dci_stream_channel_id),
				   command->why);
}

/* Keeps what a query gives back, and the core has no place for. */
static void remember(struct firmware *fw, struct fw_qp *qp, const uint8_t *context,
		     struct move move, unsigned int mask)
{
	if (mask & IBV_QP_AV)
		memcpy(IFC_AT(qpc, qp->context, primary_address_path),
		       IFC_AT(qpc, context, primary_address_path), IFC_SIZE(ads));
	if (move.to == IBV_QPS_RTR)
		IFC_SET(qpc, qp->context, mtu, IFC_GET(qpc, context, mtu));
	if (move.from == IBV_QPS_RESET) {
		IFC_SET(qpc, qp->context, counter_set_id, IFC_GET(qpc, context, counter_set_id));
		fw_count_roce_in(fw, IFC_GET(qpc, context, counter_set_id));
	}
}

/* All of these commands have the layout of the first. */
int fw_modify_qp(const struct fw_command *command)
{
	uint32_t qpn = IFC_GET(rst2init_qp_in, command->in, qpn);
	uint32_t parameters = IFC_GET(rst2init_qp_in, command->in, opt_param_mask);
	const uint8_t *context = IFC_AT(rst2init_qp_in, command->in, qpc);
	const uint8_t *path = IFC_AT(qpc, context, primary_address_path);
	struct fw_qp *qp = fw_object_get(command->fw, FW_QP, qpn);
	struct move move = move_of(command->opcode);
	struct qp_attr attr = decode_numbers(context);
	struct attribute_rule rule;
	struct qp_status status;
	unsigned int mask;
	int err;

	if (fw_find_qp(command, qpn, false, &status))
		return fw_refused(command);
	if (status.state != move.from)
		return refuse(command->why, "no-such-transition", EINVAL,
			      "QP %#x is in %s, and not in %s", qpn, qp_state_name(status.state),
			      qp_state_name(move.from));
	if (parameters & OPTIONAL_ALTERNATE_PATH)
		return fw_not_modelled(command, "an alternate path");
	rule = qp_transition_rule(status.type, move.from, move.to);
	mask = rule.required | (rule.optional & attributes_of(parameters));
	if (rule.required & IBV_QP_ACCESS_FLAGS)
		parameters |= OPTIONAL_RIGHTS;
	attr.access = decode_rights(context, parameters, status.attr.access);
	err = check_port(command, path, mask);
	if (!err && status.type == QP_LOCAL && move.from == IBV_QPS_RESET)
		err = nic_set_qp_pd(command->nic, qpn, IFC_GET(qpc, context, pd), command->why);
	if (!err && mask & IBV_QP_AV)
		err = decode_path(command, path, &attr);
	if (!err && move.from == move.to)
		err = take_extension(command, qpn, qp);
	if (!err)
		err = nic_modify_qp(command->nic, qpn, move.to, &attr, mask, command->why);
	if (!err && qp)
		remember(command->fw, qp, context, move, mask);
	return err;
}

int fw_stop_qp(const struct fw_command *command)
{
	uint32_t qpn = IFC_GET(qp_2err_in, command->in, qpn);
	enum ibv_qp_state to = command->opcode == OP_2ERR_QP ? IBV_QPS_ERR : IBV_QPS_RESET;
	struct fw_qp *qp = fw_object_get(command->fw, FW_QP, qpn);
	struct qp_status status;

	if (fw_find_qp(command, qpn, false, &status) ||
	    nic_modify_qp(command->nic, qpn, to, &(struct qp_attr){ 0 }, 0, command->why))
		return fw_refused(command);
	if (qp && to == IBV_QPS_RESET) {
		memset(IFC_AT(qpc, qp->context, primary_address_path), 0, IFC_SIZE(ads));
		IFC_SET(qpc, qp->context, mtu, 0);
	}
	return 0;
}

static void encode_numbers(const struct qp_status *status, uint8_t *context)
{
	const struct qp_attr *attr = &status->attr;

	IFC_SET(qpc, context, remote_qpn, attr->dest_qpn);
	IFC_SET(qpc, context, q_key, attr->qkey);
	IFC_SET(qpc, context, next_send_psn, status->fresh_psn);
	IFC_SET(qpc, context, next_rcv_psn, status->expected_psn);
	IFC_SET(qpc, context, retry_count, attr->retry_cnt);
	IFC_SET(qpc, context, rnr_retry, attr->rnr_retry);
	IFC_SET(qpc, context, min_rnr_nak, attr->min_rnr_timer);
	IFC_SET(qpc, context, log_sra_max, ilog2(MAX(attr->max_rd_atomic, 1)));
	IFC_SET(qpc, context, log_rra_max, ilog2(MAX(attr->max_dest_rd_atomic, 1)));
}

static void encode_path(const struct nic *nic, const struct qp_attr *attr, uint8_t *path)
{
	const struct route *route = &attr->route;
	struct gid_entry entry;

	for (uint32_t index = 0; index < nic->model->gid_tbl_len; index++)
		if (nic_gid(nic, index, &entry) && gid_equal(&entry.gid, &route->src) &&
		    entry.roce_v2 != route->roce_v1)
			IFC_SET(ads, path, src_addr_index, index);
	memcpy(IFC_AT(ads, path, rgid_rip), &route->dst, sizeof(route->dst));
	IFC_SET(ads, path, tclass, route->traffic_class);
	IFC_SET(ads, path, hop_limit, route->hop_limit);
	IFC_SET(ads, path, flow_label, route->flow_label);
	IFC_SET(ads, path, udp_sport, route->src_port);
	IFC_SET(ads, path, eth_prio, attr->service_level);
}

int fw_query_qp(const struct fw_command *command)
{
	static const uint8_t states[] = {
		[IBV_QPS_RESET] = 0, [IBV_QPS_INIT] = 1, [IBV_QPS_RTR] = 2, [IBV_QPS_RTS] = 3,
		[IBV_QPS_SQE] = 4,   [IBV_QPS_SQD] = 5,	 [IBV_QPS_ERR] = 6,
	};
	uint32_t qpn = IFC_GET(query_qp_in, command->in, qpn);
	const struct fw_qp *qp = fw_object_get(command->fw, FW_QP, qpn);
	uint8_t *context = IFC_AT(query_qp_out, command->out, qpc);
	uint8_t *path = IFC_AT(qpc, context, primary_address_path);
	struct qp_status status;

	if (fw_find_qp(command, qpn, false, &status))
		return fw_refused(command);
	if (qp) {
		memcpy(context, qp->context, sizeof(qp->context));
	} else {
		fw_describe_qp(command->nic, qpn, context);
		encode_path(command->nic, &status.attr, path);
	}
	IFC_SET(qpc, context, state, states[status.state]);
	IFC_SET(qpc, context, pm_state, PATH_MIGRATED);
	encode_numbers(&status, context);
	for (const struct right *right = rights; right < rights + ARRAY_SIZE(rights); right++)
		field_set_be(context, right->field, !!(status.attr.access & right->access));
	IFC_SET(ads, path, ack_timeout, status.attr.timeout);
	IFC_SET(ads, path, vhca_port_num, status.state == IBV_QPS_RESET ? 0 : PORT_NUMBER);
	return 0;
}
