/* The connection manager's datagrams: chapter 12 and annex A11 of the InfiniBand specification. */
#pragma once

#include "wire/addr.h"

#define MAD_SIZE 256
#define MAD_PRIVATE_MAX 224

enum mad_attribute {
	MAD_REQ = 0x10,
	MAD_MRA,
	MAD_REJ,
	MAD_REP,
	MAD_RTU,
	MAD_DREQ,
	MAD_DREP,
	MAD_SIDR_REQ,
	MAD_SIDR_REP,
};

/* What an MRA or a REJ answers. */
enum {
	ANSWERS_REQ,
	ANSWERS_REP,
	ANSWERS_OTHER
};

enum reject_reason {
	REJECT_TIMEOUT = 4,
	REJECT_INVALID_SERVICE_ID = 8,
	REJECT_INVALID_TRANSPORT = 9,
	REJECT_STALE_CONNECTION = 10,
	REJECT_INVALID_GID = 12,
	REJECT_INVALID_MTU = 26,
	REJECT_CONSUMER = 28,
	REJECT_VENDOR_OPTION = 35,
};

enum sidr_status {
	SIDR_VALID,
	SIDR_UNSUPPORTED,
	SIDR_REJECTED
};

enum {
	TRANSPORT_RC,
	TRANSPORT_UC
};
enum {
	EXTENDED_TRANSPORT_XRC = 1
};

/* "Local" is the sender's side. Each attribute has only some of these fields. */
struct mad {
	uint64_t attribute, transaction, modifier;
	uint64_t local_id, remote_id, service_id, guid, vendor_id;
	uint64_t qpn, xrc_qpn, qkey, pkey, psn;
	uint64_t responder_resources, initiator_depth, flow_control, srq;
	uint64_t retry_count, rnr_retry_count, transport, extended_transport;
	uint64_t local_cm_timeout, remote_cm_timeout, max_cm_retries, service_timeout;
	uint64_t mtu, local_lid, remote_lid, flow_label, traffic_class, hop_limit;
	uint64_t ack_timeout, ack_delay;
	uint64_t answers, reason, info_length;
	struct gid local_gid, remote_gid;

	/* The IP header that a REQ or a SIDR_REQ has in front of the application's private data. */
	uint64_t ip_header_version, ip_version, src_port;
	struct gid src_ip, dst_ip; /* an IPv4 address is in the last four bytes, after zeros */

	uint8_t private_data[MAD_PRIVATE_MAX];
};

static inline uint64_t service_id(uint16_t port_space, uint16_t port)
{
	return (uint64_t)port_space << 16 | port;
}

const char *mad_name(enum mad_attribute attribute);
/* How many bytes of private data are the application's. */
size_t mad_private_size(enum mad_attribute attribute);
void mad_encode(const struct mad *mad, uint8_t bytes[MAD_SIZE]);
/* False unless it is one of the attributes above. */
bool mad_decode(const uint8_t bytes[MAD_SIZE], struct mad *mad);
