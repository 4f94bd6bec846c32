/* A NIC's counters. Those that mlx5 has carry its names. */
#pragma once

/* Under ports/1/counters in sysfs. The two data counters are in bytes here, words there. */
#define PORT_COUNTERS(X)          \
	X(port_xmit_packets)      \
	X(port_rcv_packets)       \
	X(port_xmit_data)         \
	X(port_rcv_data)          \
	X(port_xmit_discards)     \
	X(port_rcv_errors)        \
	X(multicast_xmit_packets) \
	X(multicast_rcv_packets)  \
	X(link_downed)

/* Under ports/1/hw_counters. */
#define HW_COUNTERS(X)                    \
	X(rx_write_requests)              \
	X(rx_read_requests)               \
	X(rx_atomic_requests)             \
	X(out_of_buffer)                  \
	X(out_of_sequence)                \
	X(duplicate_request)              \
	X(rnr_nak_retry_err)              \
	X(packet_seq_err)                 \
	X(implied_nak_seq_err)            \
	X(local_ack_timeout_err)          \
	X(resp_local_length_error)        \
	X(resp_cqe_error)                 \
	X(req_cqe_error)                  \
	X(req_remote_invalid_request)     \
	X(req_remote_access_errors)       \
	X(resp_remote_access_errors)      \
	X(resp_cqe_flush_error)           \
	X(req_cqe_flush_error)            \
	X(req_transport_retries_exceeded) \
	X(req_rnr_retries_exceeded)       \
	X(rx_icrc_encapsulated)           \
	X(np_ecn_marked_roce_packets)     \
	X(np_cnp_sent)                    \
	X(rp_cnp_handled)                 \
	X(rp_cnp_ignored)                 \
	X(retransmitted_packets)          \
	X(rx_malformed)                   \
	X(rx_bad_source_port)             \
	X(rx_bad_source_address)          \
	X(rx_bad_pkey)                    \
	X(rx_bad_qkey)                    \
	X(rx_bad_length)                  \
	X(rx_bad_opcode)                  \
	X(rx_unknown_gid)                 \
	X(rx_unknown_qp)                  \
	X(rx_qp_not_ready)                \
	X(rx_stale_response)              \
	X(rx_socket_overflow)             \
	X(oversize_packets)               \
	X(port_down_drops)                \
	X(fault_drops)

#define COUNTER_ENUM(name) COUNTER_##name,

enum counter {
	PORT_COUNTERS(COUNTER_ENUM) HW_COUNTERS(COUNTER_ENUM) COUNTER_COUNT,
	FIRST_HW_COUNTER = COUNTER_rx_write_requests,
};

extern const char *const counter_names[COUNTER_COUNT];
