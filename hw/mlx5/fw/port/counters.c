/* The counters of the port, of the vport and of queues. */
#include "hw/mlx5/fw/commands.h"

enum counter_group {
	GROUP_IEEE_802_3 = 0x0,
	GROUP_RFC_2863 = 0x1,
	GROUP_RFC_2819 = 0x2,
	GROUP_PER_PRIORITY = 0x10,
	GROUP_PHYSICAL = 0x12,
	GROUP_INFINIBAND = 0x20,
};

/*
 * The core counts RoCE for the NIC as a whole. So a set that any QP has named shows all of it,
 * from then on. Frames that find no receive are counted in the set of their RQ.
 */
struct counter_set {
	struct fw_object object;
	bool counts_roce;
	uint64_t start[COUNTER_COUNT];
	uint32_t out_of_buffer;
};

#define Q_COUNTER(name)                                              \
	{                                                            \
		COUNTER_##name, IFC_FIELD(query_q_counter_out, name) \
	}

static const struct q_counter {
	enum counter counter;
	struct field field;
} q_counters[] = {
	Q_COUNTER(rx_write_requests),
	Q_COUNTER(rx_read_requests),
	Q_COUNTER(rx_atomic_requests),
	Q_COUNTER(out_of_buffer),
	Q_COUNTER(out_of_sequence),
	Q_COUNTER(duplicate_request),
	Q_COUNTER(rnr_nak_retry_err),
	Q_COUNTER(packet_seq_err),
	Q_COUNTER(implied_nak_seq_err),
	Q_COUNTER(local_ack_timeout_err),
	Q_COUNTER(resp_local_length_error),
	Q_COUNTER(resp_cqe_error),
	Q_COUNTER(req_cqe_error),
	Q_COUNTER(req_remote_invalid_request),
	Q_COUNTER(req_remote_access_errors),
	Q_COUNTER(resp_remote_access_errors),
	Q_COUNTER(resp_cqe_flush_error),
	Q_COUNTER(req_cqe_flush_error),
	Q_COUNTER(req_transport_retries_exceeded),
};

static void clear_set(const struct nic *nic, struct counter_set *set)
{
	memcpy(set->start, nic->counters, sizeof(set->start));
	set->out_of_buffer = 0;
}

void fw_count_roce_in(struct firmware *fw, uint32_t counter_set)
{
	struct counter_set *set = fw_object_get(fw, FW_COUNTER_SET, counter_set);

	if (set && !set->counts_roce) {
		set->counts_roce = true;
		memcpy(set->start, fw->nic->counters, sizeof(set->start));
	}
}

void fw_count_out_of_buffer(struct firmware *fw, uint32_t counter_set)
{
	struct counter_set *set = fw_object_get(fw, FW_COUNTER_SET, counter_set);

	if (set)
		set->out_of_buffer++;
}

int fw_alloc_q_counter(const struct fw_command *command)
{
	struct counter_set *set = fw_object_new(command, FW_COUNTER_SET, sizeof(*set));

	if (!set)
		return fw_refused(command);
	IFC_SET(alloc_q_counter_out, command->out, counter_set_id, set->object.number);
	return 0;
}

int fw_dealloc_q_counter(const struct fw_command *command)
{
	return fw_object_destroy(command, FW_COUNTER_SET,
				 IFC_GET(dealloc_q_counter_in, command->in, counter_set_id));
}

int fw_query_q_counter(const struct fw_command *command)
{
	struct counter_set *set =
		fw_object_find(command, FW_COUNTER_SET,
			       IFC_GET(query_q_counter_in, command->in, counter_set_id), NULL);

	if (!set)
		return fw_refused(command);
	for (size_t i = 0; i < ARRAY_SIZE(q_counters); i++) {
		enum counter counter = q_counters[i].counter;
		uint64_t value = counter == COUNTER_out_of_buffer ? set->out_of_buffer : 0;

		if (set->counts_roce)
			value += nic_counter(command->nic, counter) - set->start[counter];
		field_set_be(command->out, q_counters[i].field, value);
	}
	if (IFC_GET(query_q_counter_in, command->in, clear))
		clear_set(command->nic, set);
	return 0;
}

#define CONGESTION_COUNTER(name)                                                   \
	{                                                                          \
		COUNTER_##name, IFC_FIELD(query_cong_statistics_out, name##_high), \
			IFC_FIELD(query_cong_statistics_out, name##_low)           \
	}

int fw_query_congestion(const struct fw_command *command)
{
	static const struct {
		enum counter counter;
		struct field high, low;
	} counters[] = {
		CONGESTION_COUNTER(rp_cnp_ignored),
		CONGESTION_COUNTER(rp_cnp_handled),
		CONGESTION_COUNTER(np_ecn_marked_roce_packets),
		CONGESTION_COUNTER(np_cnp_sent),
	};

	if (IFC_GET(query_cong_statistics_in, command->in, clear))
		return fw_not_modelled(command, "clearing the congestion counters");
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		uint64_t value = nic_counter(command->nic, counters[i].counter);

		field_set_be(command->out, counters[i].high, value >> 32);
		field_set_be(command->out, counters[i].low, (uint32_t)value);
	}
	return 0;
}

/* One direction of the port. RoCE's octets are those of payloads, and all count as unicast. */
struct direction {
	struct traffic roce[CASTS];
	const struct traffic *frames;
};

static struct direction direction_of(const struct firmware *fw, bool sent)
{
	const uint64_t *counters = fw->nic->counters;
	uint64_t all = counters[sent ? COUNTER_port_xmit_packets : COUNTER_port_rcv_packets];
	uint64_t multicast =
		counters[sent ? COUNTER_multicast_xmit_packets : COUNTER_multicast_rcv_packets];

	return (struct direction){
		.roce[UNICAST] = { all - multicast, counters[sent ? COUNTER_port_xmit_data :
								    COUNTER_port_rcv_data] },
		.roce[MULTICAST] = { multicast, 0 },
		.frames = sent ? fw->port.sent : fw->port.received,
	};
}

static uint64_t packets_of(const struct direction *direction, enum cast cast)
{
	return direction->roce[cast].packets + direction->frames[cast].packets;
}

static struct traffic total_of(const struct direction *direction)
{
	struct traffic total = { 0 };

	for (enum cast cast = 0; cast < CASTS; cast++) {
		total.packets += packets_of(direction, cast);
		total.octets += direction->roce[cast].octets + direction->frames[cast].octets;
	}
	return total;
}

static void put_traffic(uint8_t *counter, struct traffic traffic)
{
	IFC_SET64(traffic_counter, counter, packets, traffic.packets);
	IFC_SET64(traffic_counter, counter, octets, traffic.octets);
}

#define VPORT_COUNTER(name, traffic) \
	put_traffic(IFC_AT(query_vport_counter_out, command->out, name), traffic)

int fw_query_vport_counter(const struct fw_command *command)
{
	struct direction tx = direction_of(command->fw, true),
			 rx = direction_of(command->fw, false);

	if (IFC_GET(query_vport_counter_in, command->in, other_vport))
		return fw_not_modelled(command, "another function's vport");
	if (IFC_GET(query_vport_counter_in, command->in, clear))
		return fw_not_modelled(command, "clearing the vport's counters");
	VPORT_COUNTER(transmitted_ib_unicast, tx.roce[UNICAST]);
	VPORT_COUNTER(transmitted_ib_multicast, tx.roce[MULTICAST]);
	VPORT_COUNTER(transmitted_eth_unicast, tx.frames[UNICAST]);
	VPORT_COUNTER(transmitted_eth_multicast, tx.frames[MULTICAST]);
	VPORT_COUNTER(transmitted_eth_broadcast, tx.frames[BROADCAST]);
	VPORT_COUNTER(received_ib_unicast, rx.roce[UNICAST]);
	VPORT_COUNTER(received_ib_multicast, rx.roce[MULTICAST]);
	VPORT_COUNTER(received_eth_unicast, rx.frames[UNICAST]);
	VPORT_COUNTER(received_eth_multicast, rx.frames[MULTICAST]);
	VPORT_COUNTER(received_eth_broadcast, rx.frames[BROADCAST]);
	return 0;
}

/* Each of these has a high word and then a low one. */
#define IEEE(name, value) IFC_SET64(eth_802_3_cntrs_grp_data_layout, set, name##_high, value)
#define RFC_2863(name, value) IFC_SET64(eth_2863_cntrs_grp_data_layout, set, name##_high, value)
#define RFC_2819(name, value) IFC_SET64(eth_2819_cntrs_grp_data_layout, set, name##_high, value)

int fw_read_port_counters(const struct firmware *fw, uint32_t group, uint8_t *set,
			  struct refusal *why)
{
	struct direction tx = direction_of(fw, true), rx = direction_of(fw, false);
	const uint64_t *counters = fw->nic->counters;

	switch (group) {
	case GROUP_IEEE_802_3:
		IEEE(a_frames_transmitted_ok, total_of(&tx).packets);
		IEEE(a_octets_transmitted_ok, total_of(&tx).octets);
		IEEE(a_multicast_frames_xmitted_ok, packets_of(&tx, MULTICAST));
		IEEE(a_broadcast_frames_xmitted_ok, packets_of(&tx, BROADCAST));
		IEEE(a_frames_received_ok, total_of(&rx).packets);
		IEEE(a_octets_received_ok, total_of(&rx).octets);
		IEEE(a_multicast_frames_received_ok, packets_of(&rx, MULTICAST));
		IEEE(a_broadcast_frames_received_ok, packets_of(&rx, BROADCAST));
		return 0;
	case GROUP_RFC_2863:
		RFC_2863(if_in_discards, counters[COUNTER_rx_socket_overflow]);
		RFC_2863(if_in_errors, counters[COUNTER_port_rcv_errors]);
		RFC_2863(if_out_discards, counters[COUNTER_port_xmit_discards]);
		return 0;
	case GROUP_RFC_2819:
		RFC_2819(ether_stats_pkts, total_of(&rx).packets);
		RFC_2819(ether_stats_octets, total_of(&rx).octets);
		RFC_2819(ether_stats_oversize_pkts, counters[COUNTER_oversize_packets]);
		return 0;
	case GROUP_PER_PRIORITY:
		/* The port keeps no priorities apart, and never pauses. */
		return 0;
	case GROUP_PHYSICAL:
		IFC_SET(phys_layer_cntrs, set, link_down_events, counters[COUNTER_link_downed]);
		return 0;
	case GROUP_INFINIBAND:
		IFC_SET(ib_port_cntrs_grp_data_layout, set, link_downed_counter,
			MIN(counters[COUNTER_link_downed], UINT8_MAX));
		IFC_SET(ib_port_cntrs_grp_data_layout, set, port_rcv_errors,
			MIN(counters[COUNTER_port_rcv_errors], UINT16_MAX));
		IFC_SET(ib_port_cntrs_grp_data_layout, set, port_xmit_discards,
			MIN(counters[COUNTER_port_xmit_discards], UINT16_MAX));
		return 0;
	default:
		return refuse_as(why, NOTE_NOT_MODELLED, "not-modelled", EOPNOTSUPP,
				 "the group %#x of counters is not modelled", group);
	}
}
