/* The capabilities: the model's row, in the firmware's terms. */
#include "hw/keys.h"
#include "hw/mlx5/fw/devx/scheduling.h"
#include "hw/mlx5/queues.h"

#define PORT_TYPE_ETHERNET 1
#define UMR_FENCE_SMALL 1
#define INLINE_NOT_REQUIRED 2
#define ARBITER_WEIGHTED 1
/* This leaves the upper half of the numbers to SQs and RQs. */
#define LOG_MAX_QPS 23
#define LOG_MAX_ADDRESS_LIST 12

enum {
	ROCE_V1 = 1 << 0,
	ROCE_V2 = 1 << 2,
	L3_GRH = 1 << 0,
	L3_IPV4 = 1 << 1,
	L3_IPV6 = 1 << 2,
	ATOMIC_COMPARE_SWAP = 1 << 0,
	ATOMIC_FETCH_ADD = 1 << 1,
};

#define GENERAL(field, value) IFC_SET(cmd_hca_cap, caps, field, value)

/* Most limits go by their logarithm, so one that is no power of two is rounded down. */
static unsigned int log_of(uint64_t limit)
{
	return ilog2(MAX(limit, 1));
}

static bool has(const struct model *model, enum model_feature feature)
{
	return model->features & feature;
}

/*
 * The driver works out max_sge from the sizes of WQEs, and shows the lesser of the two. Only that
 * of receives can be lowered, since mlx5e needs the longest send WQE.
 */
static void describe_wqes(const struct model *model, uint8_t *caps)
{
	uint32_t segments = model->max_srq_sge + 1;

	if (model->max_sge < MLX5_CHIP_MAX_SGE)
		segments = MIN(segments, 1U << log_of(model->max_sge));
	GENERAL(max_wqe_sz_sq, model->max_send_wqe);
	GENERAL(max_wqe_sz_rq, MIN(segments * MLX5_DS, model->max_recv_wqe));
}

static void describe_queues(const struct model *model, uint8_t *caps)
{
	GENERAL(log_max_qp, MIN(log_of(model->max_qp), LOG_MAX_QPS));
	GENERAL(log_max_qp_sz, log_of(MIN(model->max_qp_wr, MLX5_MAX_RING)));
	GENERAL(log_max_cq, log_of(model->max_cq));
	GENERAL(log_max_cq_sz, log_of(model->max_cqe + UINT64_C(1)));
	GENERAL(log_max_srq, log_of(model->max_srq));
	GENERAL(log_max_rmp, log_of(model->max_srq));
	GENERAL(log_max_srq_sz, log_of(MIN(model->max_srq_wr + UINT64_C(1), MLX5_MAX_RING)));
	GENERAL(log_max_eq, LOG_MAX_EQS);
	GENERAL(log_max_eq_sz, LOG_MAX_EQ_SIZE);
	GENERAL(log_max_pd, log_of(model->max_pd));
	GENERAL(log_max_ra_req_qp, log_of(model->max_qp_rd_atom));
	GENERAL(log_max_ra_res_qp, log_of(model->max_qp_init_rd_atom));
	GENERAL(log_max_msg, log_of(model->max_msg_sz));
	GENERAL(local_ca_ack_delay, model->local_ca_ack_delay);
	GENERAL(rc, 1);
	GENERAL(uc, has(model, FEATURE_UC));
	GENERAL(ud, has(model, FEATURE_UD));
	GENERAL(xrc, has(model, FEATURE_XRC));
	GENERAL(atomic, 1);
	GENERAL(cqe_version, 1);
	GENERAL(cq_oi, 1);
	GENERAL(cq_moderation, 1);
	GENERAL(cq_resize, has(model, FEATURE_RESIZE_CQ));
	GENERAL(sctr_data_cqe, 1);
	GENERAL(wq_signature, 1);
	if (has(model, FEATURE_MULTICAST)) {
		GENERAL(log_max_mcg, log_of(model->max_mcast_grp));
		GENERAL(max_qp_mcg, model->max_mcast_qp_attach);
		GENERAL(block_lb_mc, 1);
	}
	GENERAL(log_bf_reg_size, log_of(MLX5_BFREG_SIZE));
	GENERAL(cqe_compression, 1);
	GENERAL(cqe_compression_max_num, MLX5_MAX_COMPRESSED);
	GENERAL(cqe_compression_128, has(model, FEATURE_CQE_128));
	GENERAL(cqe_128_always, has(model, FEATURE_CQE_128));
	GENERAL(mini_cqe_resp_stride_index, has(model, FEATURE_CQE_128));
	GENERAL(rts2rts_qp_udp_sport, has(model, FEATURE_MODIFY_UDP_PORT));
}

static void describe_dc(const struct model *model, uint8_t *caps)
{
	if (!has(model, FEATURE_DC))
		return;
	GENERAL(dct, 1);
	GENERAL(dc_req_scat_data_cqe, 1);
	GENERAL(max_wqe_sz_sq_dc, model->max_send_wqe);
	GENERAL(log_max_ra_req_dc, log_of(model->max_qp_rd_atom));
	GENERAL(log_max_ra_res_dc, log_of(model->max_qp_init_rd_atom));
	if (!has(model, FEATURE_DC_STREAMS))
		return;
	GENERAL(qpc_extension, 1);
	GENERAL(log_max_dci_stream_channels, LOG_MAX_DC_STREAMS);
	GENERAL(log_max_dci_errored_streams, LOG_MAX_DC_STREAMS);
}

static void describe_devx(const struct model *model, uint8_t *caps)
{
	GENERAL(log_max_uctx, LOG_MAX_UCTXS);
	GENERAL(log_max_umem, LOG_MAX_UMEMS);
	GENERAL(uctx_cap, UCTX_CAP_RAW_TX);
	GENERAL(device_memory, model->max_dm_size > 0);
	/* All zeros, the second page says that QP numbers are reserved one by one. */
	GENERAL(hca_cap_2, has(model, FEATURE_RESERVED_QPNS));
	IFC_SET64(cmd_hca_cap, caps, general_obj_types, fw_general_object_types(model));
}

/* A guest's kernel would take scheduling to mean its own commands for that, which are not modelled.
 */
static void describe_qos(const struct model *model, bool for_guest, uint8_t *caps, uint8_t *qos)
{
	GENERAL(qos, 1);
	IFC_SET(qos_cap, qos, packet_pacing, 1);
	IFC_SET(qos_cap, qos, packet_pacing_uid, 1);
	IFC_SET(qos_cap, qos, packet_pacing_min_rate, MIN_RATE_LIMIT);
	IFC_SET(qos_cap, qos, packet_pacing_max_rate, MAX_RATE_LIMIT);
	IFC_SET(qos_cap, qos, packet_pacing_rate_table_size, RATE_LIMITS);
	if (for_guest || !has(model, FEATURE_SCHEDULING))
		return;
	IFC_SET(qos_cap, qos, nic_sq_scheduling, 1);
	IFC_SET(qos_cap, qos, nic_qp_scheduling, 1);
	IFC_SET(qos_cap, qos, nic_bw_share, 1);
	IFC_SET(qos_cap, qos, nic_rate_limit, 1);
	IFC_SET(qos_cap, qos, nic_element_type, 1 << ELEMENT_NODE | 1 << ELEMENT_QUEUE_GROUP);
	IFC_SET(qos_cap, qos, nic_tsar_type, ARBITER_WEIGHTED);
}

static void describe_device_memory(const struct model *model, uint8_t *caps)
{
	if (!model->max_dm_size)
		return;
	IFC_SET(device_mem_cap, caps, memic, 1);
	IFC_SET(device_mem_cap, caps, log_max_memic_addr_alignment, LOG_MAX_DM_ALIGNMENT);
	IFC_SET64(device_mem_cap, caps, memic_bar_start_addr, FW_DEVICE_MEMORY_START);
	IFC_SET(device_mem_cap, caps, memic_bar_size, DEVICE_MEMORY_SPACE);
	IFC_SET(device_mem_cap, caps, max_memic_size, model->max_dm_size);
}

static void describe_page_faults(uint8_t *transport, bool is_reliable)
{
	IFC_SET(odp_per_transport_service_cap, transport, send, 1);
	IFC_SET(odp_per_transport_service_cap, transport, write, is_reliable);
	IFC_SET(odp_per_transport_service_cap, transport, read, is_reliable);
	IFC_SET(odp_per_transport_service_cap, transport, atomic, is_reliable);
	IFC_SET(odp_per_transport_service_cap, transport, srq_receive, is_reliable);
}

/*
 * A guest has neither. Its page faults are not modelled, and a BlueFlame copy would cost it eight
 * exits where a doorbell costs one.
 */
static void describe_for_processes(const struct model *model, uint8_t *caps, uint8_t *paging)
{
	GENERAL(bf, 1);
	if (!has(model, FEATURE_ODP))
		return;
	GENERAL(pg, 1);
	describe_page_faults(IFC_AT(odp_cap, paging, rc_odp_caps), true);
	IFC_SET(odp_per_transport_service_cap, IFC_AT(odp_cap, paging, rc_odp_caps), receive, 1);
	describe_page_faults(IFC_AT(odp_cap, paging, ud_odp_caps), false);
	describe_page_faults(IFC_AT(odp_cap, paging, xrc_odp_caps), true);
	if (has(model, FEATURE_DC))
		describe_page_faults(IFC_AT(odp_cap, paging, dc_odp_caps), true);
}

static void describe_keys(const struct model *model, uint8_t *caps)
{
	GENERAL(log_max_mkey, log_of(model->max_mr));
	GENERAL(log_max_mrw_sz, model->max_mr_size == UINT64_MAX ? 64 : log_of(model->max_mr_size));
	GENERAL(log_max_klm_list_size, log_of(model->page_list));
	GENERAL(log_pg_sz,
		model->page_size_cap ? __builtin_ctzll(model->page_size_cap) : ADAPTER_PAGE_SHIFT);
	GENERAL(fixed_buffer_size, 1);
	GENERAL(max_indirection, KEY_DEPTH_MAX);
	GENERAL(imaicl, has(model, FEATURE_WINDOWS));
	GENERAL(umr_extended_translation_offset, 1);
	GENERAL(umr_fence, UMR_FENCE_SMALL);
}

static void describe_port(const struct model *model, uint8_t *caps)
{
	GENERAL(port_type, PORT_TYPE_ETHERNET);
	GENERAL(num_ports, 1);
	GENERAL(roce, 1);
	GENERAL(pkv, !!(model->device_cap_flags & IBV_DEVICE_BAD_PKEY_CNTR));
	GENERAL(qkv, !!(model->device_cap_flags & IBV_DEVICE_BAD_QKEY_CNTR));
	GENERAL(device_frequency_khz, model->hca_core_clock);
	GENERAL(device_frequency_mhz, model->hca_core_clock / 1000);
	GENERAL(vport_counters, 1);
	GENERAL(max_qp_cnt, MAX_COUNTER_SETS);
	GENERAL(cc_query_allowed, 1);
	GENERAL(out_of_seq_cnt, 1);
	GENERAL(retransmission_q_counters, 1);
	GENERAL(enhanced_error_q_counters, 1);

	GENERAL(eth_net_offloads, 1);
	GENERAL(nic_flow_table, 1);
	GENERAL(log_max_transport_domain, LOG_MAX_ETHERNET_OBJECTS);
	GENERAL(log_max_sq, LOG_MAX_ETHERNET_OBJECTS);
	GENERAL(log_max_rq, LOG_MAX_ETHERNET_OBJECTS);
	GENERAL(log_max_tis, LOG_MAX_ETHERNET_OBJECTS);
	GENERAL(log_max_tir, LOG_MAX_ETHERNET_OBJECTS);
	GENERAL(log_max_rqt, LOG_MAX_ETHERNET_OBJECTS);
	GENERAL(log_max_rqt_size, LOG_MAX_RQT_SIZE);
	GENERAL(log_max_wq_sz, LOG_MAX_WQ_SIZE);
	GENERAL(modify_rq_counter_set_id, 1);
	GENERAL(max_flow_counter_15_0, MAX_FLOW_COUNTERS);
	GENERAL(log_max_flow_counter_bulk, LOG_MAX_COUNTER_BULK);
	GENERAL(log_max_current_uc_list, LOG_MAX_ADDRESS_LIST);
	GENERAL(log_max_current_mc_list, LOG_MAX_ADDRESS_LIST);
	GENERAL(log_max_vlan_list, LOG_MAX_ADDRESS_LIST);
}

static void describe_offloads(uint8_t *caps)
{
	IFC_SET(per_protocol_networking_offload_caps, caps, csum_cap, 1);
	IFC_SET(per_protocol_networking_offload_caps, caps, vlan_cap, 1);
	IFC_SET(per_protocol_networking_offload_caps, caps, self_lb_en_modifiable, 1);
	IFC_SET(per_protocol_networking_offload_caps, caps, max_lso_cap, LOG_MAX_LSO);
	IFC_SET(per_protocol_networking_offload_caps, caps, wqe_inline_mode, INLINE_NOT_REQUIRED);
	IFC_SET(per_protocol_networking_offload_caps, caps, rss_ind_tbl_cap, LOG_MAX_RQT_SIZE);
}

static void describe_atomics(uint8_t *caps)
{
	IFC_SET(atomic_caps, caps, atomic_operations, ATOMIC_COMPARE_SWAP | ATOMIC_FETCH_ADD);
	IFC_SET(atomic_caps, caps, atomic_size_qp, sizeof(uint64_t));
	IFC_SET(atomic_caps, caps, atomic_size_dc, sizeof(uint64_t));
	IFC_SET(atomic_caps, caps, supported_atomic_req_8B_endianness_mode_1, 1);
	IFC_SET(atomic_caps, caps, atomic_req_8B_endianness_mode, 1);
}

static void describe_roce(const struct model *model, uint8_t *caps)
{
	IFC_SET(roce_cap, caps, roce_version,
		ROCE_V2 | (has(model, FEATURE_ROCE_V1) ? ROCE_V1 : 0));
	IFC_SET(roce_cap, caps, l3_type, L3_GRH | L3_IPV4 | L3_IPV6);
	IFC_SET(roce_cap, caps, roce_address_table_size, model->gid_tbl_len);
	IFC_SET(roce_cap, caps, sw_r_roce_src_udp_port, 1);
	IFC_SET(roce_cap, caps, r_roce_dest_udp_port, ROCE_UDP_PORT);
	IFC_SET(roce_cap, caps, r_roce_min_src_udp_port, 0xc000);
	IFC_SET(roce_cap, caps, r_roce_max_src_udp_port, UINT16_MAX);
}

static void describe_flow_tables(uint8_t *table)
{
	static const struct field matched[] = {
		IFC_FIELD(flow_table_fields_supported, outer_dmac),
		IFC_FIELD(flow_table_fields_supported, outer_smac),
		IFC_FIELD(flow_table_fields_supported, outer_ether_type),
		IFC_FIELD(flow_table_fields_supported, outer_ip_version),
		IFC_FIELD(flow_table_fields_supported, outer_first_prio),
		IFC_FIELD(flow_table_fields_supported, outer_first_cfi),
		IFC_FIELD(flow_table_fields_supported, outer_first_vid),
		IFC_FIELD(flow_table_fields_supported, outer_ipv4_ttl),
		IFC_FIELD(flow_table_fields_supported, outer_sip),
		IFC_FIELD(flow_table_fields_supported, outer_dip),
		IFC_FIELD(flow_table_fields_supported, outer_frag),
		IFC_FIELD(flow_table_fields_supported, outer_ip_protocol),
		IFC_FIELD(flow_table_fields_supported, outer_ip_ecn),
		IFC_FIELD(flow_table_fields_supported, outer_ip_dscp),
		IFC_FIELD(flow_table_fields_supported, outer_udp_sport),
		IFC_FIELD(flow_table_fields_supported, outer_udp_dport),
		IFC_FIELD(flow_table_fields_supported, outer_tcp_sport),
		IFC_FIELD(flow_table_fields_supported, outer_tcp_dport),
		IFC_FIELD(flow_table_fields_supported, outer_tcp_flags),
	};

	IFC_SET(flow_table_prop_layout, table, ft_support, 1);
	IFC_SET(flow_table_prop_layout, table, flow_counter, 1);
	IFC_SET(flow_table_prop_layout, table, flow_modify_en, 1);
	IFC_SET(flow_table_prop_layout, table, modify_root, 1);
	IFC_SET(flow_table_prop_layout, table, identified_miss_table_mode, 1);
	IFC_SET(flow_table_prop_layout, table, flow_table_modify, 1);
	IFC_SET(flow_table_prop_layout, table, ignore_flow_level, 1);
	IFC_SET(flow_table_prop_layout, table, max_ft_level, UINT8_MAX);
	IFC_SET(flow_table_prop_layout, table, log_max_ft_size, LOG_MAX_FLOW_TABLE_SIZE);
	IFC_SET(flow_table_prop_layout, table, log_max_ft_num, LOG_MAX_ETHERNET_OBJECTS);
	IFC_SET(flow_table_prop_layout, table, log_max_flow, LOG_MAX_FLOW_ENTRIES);
	IFC_SET(flow_table_prop_layout, table, log_max_destination, LOG_MAX_DESTINATIONS);
	for (size_t i = 0; i < ARRAY_SIZE(matched); i++) {
		field_set_be(IFC_AT(flow_table_prop_layout, table, ft_field_support), matched[i],
			     1);
		field_set_be(IFC_AT(flow_table_prop_layout, table, ft_field_bitmask_support),
			     matched[i], 1);
	}
}

void fw_caps_reset(struct firmware *fw)
{
	const struct model *model = advertised_model(&fw->nic->config);
	uint8_t *tables = fw->max_caps[CAP_FLOW_TABLE];

	describe_queues(model, fw->max_caps[CAP_GENERAL]);
	IFC_SET(cmd_hca_cap, fw->max_caps[CAP_GENERAL], log_max_xrcd, log_of(fw->nic->xrcds.limit));
	describe_wqes(model, fw->max_caps[CAP_GENERAL]);
	describe_keys(model, fw->max_caps[CAP_GENERAL]);
	describe_port(model, fw->max_caps[CAP_GENERAL]);
	describe_dc(model, fw->max_caps[CAP_GENERAL]);
	describe_devx(model, fw->max_caps[CAP_GENERAL]);
	describe_device_memory(model, fw->max_caps[CAP_DEVICE_MEMORY]);
	describe_qos(model, fw->slot, fw->max_caps[CAP_GENERAL], fw->max_caps[CAP_QOS]);
	if (!fw->slot)
		describe_for_processes(model, fw->max_caps[CAP_GENERAL], fw->max_caps[CAP_ODP]);
	describe_offloads(fw->max_caps[CAP_ETHERNET]);
	describe_atomics(fw->max_caps[CAP_ATOMIC]);
	describe_roce(model, fw->max_caps[CAP_ROCE]);
	IFC_SET(flow_table_nic_cap, tables, nic_rx_multi_path_tirs, 1);
	describe_flow_tables(IFC_AT(flow_table_nic_cap, tables, flow_table_properties_nic_receive));
	describe_flow_tables(
		IFC_AT(flow_table_nic_cap, tables, flow_table_properties_nic_transmit));
	memcpy(fw->current_caps, fw->max_caps, sizeof(fw->current_caps));
}

/* The op_mod is the type above one bit, which asks for the current values in place of the most. */
static int find_type(const struct fw_command *command, enum cap_type *type)
{
	*type = command->op_mod >> 1;
	switch (*type) {
	case CAP_GENERAL:
	case CAP_ETHERNET:
	case CAP_ODP:
	case CAP_ATOMIC:
	case CAP_ROCE:
	case CAP_FLOW_TABLE:
	case CAP_QOS:
	case CAP_DEVICE_MEMORY:
	case CAP_GENERAL_2:
		break;
	default:
		return fw_not_modelled(command, "what capability type %#x describes", *type);
	}
	if (IFC_GET(query_hca_cap_in, command->in, other_function))
		return fw_not_modelled(command, "another function");
	return 0;
}

/* The output may be cut short, by a caller that knows only the first of the capabilities. */
int fw_query_hca_cap(const struct fw_command *command)
{
	size_t start = IFC_OFFSET_query_hca_cap_out_capability / 8;
	size_t room = command->out_size - MIN(command->out_size, start);
	const struct firmware *fw = command->fw;
	bool current = command->op_mod & 1;
	enum cap_type type;
	int err = find_type(command, &type);

	if (!err)
		memcpy(IFC_AT(query_hca_cap_out, command->out, capability),
		       current ? fw->current_caps[type] : fw->max_caps[type], MIN(room, CAP_SIZE));
	return err;
}

/* A driver sends a whole block, of which these count. Some it may lower, and none raise. */
static const struct setting {
	enum cap_type type;
	struct field field;
	bool may_lower;
} settings[] = {
	{ CAP_GENERAL, IFC_FIELD(cmd_hca_cap, log_max_qp), true },
	{ CAP_GENERAL, IFC_FIELD(cmd_hca_cap, log_max_current_uc_list), true },
	{ CAP_GENERAL, IFC_FIELD(cmd_hca_cap, pkey_table_size), false },
	{ CAP_GENERAL, IFC_FIELD(cmd_hca_cap, cmdif_checksum), false },
	{ CAP_GENERAL, IFC_FIELD(cmd_hca_cap, log_uar_page_sz), false },
	{ CAP_ATOMIC, IFC_FIELD(atomic_caps, atomic_req_8B_endianness_mode), false },
	{ CAP_ROCE, IFC_FIELD(roce_cap, sw_r_roce_src_udp_port), false },
};

static int check_setting(const struct fw_command *command, const struct setting *setting,
			 const uint8_t *wanted)
{
	uint32_t value = field_get_be(wanted, setting->field);
	uint32_t most = field_get_be(command->fw->max_caps[setting->type], setting->field);

	if (value == most || (setting->may_lower && value < most))
		return 0;
	return refuse(command->why, "capability-value", EINVAL, "%s is %u; %s allows %s %u",
		      setting->field.name, value, command->nic->model->title,
		      setting->may_lower ? "at most" : "only", most);
}

int fw_set_hca_cap(const struct fw_command *command)
{
	const uint8_t *wanted = IFC_AT(set_hca_cap_in, command->in, capability);
	struct firmware *fw = command->fw;
	uint8_t caps[CAP_SIZE];
	enum cap_type type;
	int err = find_type(command, &type);

	if (err)
		return err;
	if (fw->stage == STAGE_RUNNING)
		return refuse(command->why, "command-too-late", EINVAL,
			      "capabilities are set before INIT_HCA");
	memcpy(caps, fw->current_caps[type], CAP_SIZE);
	for (const struct setting *s = settings; s < settings + ARRAY_SIZE(settings); s++) {
		if (s->type != type)
			continue;
		err = check_setting(command, s, wanted);
		if (err)
			return err;
		field_set_be(caps, s->field, field_get_be(wanted, s->field));
	}
	memcpy(fw->current_caps[type], caps, CAP_SIZE);
	return 0;
}
