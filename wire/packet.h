/* InfiniBand transport headers: the opcode table, and packets parsed and built from it. */
#pragma once

#include "util/parse.h"
#include "wire/addr.h"

#define PSN_MASK 0xffffffU
#define QPN_MULTICAST 0xffffffU
#define PKEY_DEFAULT 0xffff
#define MAX_PAYLOAD 4096
#define GRH_SIZE 40
#define BTH_SIZE 12
#define MAX_STANDARD_HEADERS 44 /* BTH, XRCETH and AtomicETH */
#define MAX_HEADERS 60		/* BTH, DCETH and AtomicETH */
#define ICRC_SIZE 4
/* UDP, IPv4, Ethernet, and the preamble and gap between frames. */
#define FRAME_OVERHEAD (8 + 20 + 18 + 20)

_Static_assert(GRH_SIZE == 8 + 2 * sizeof(struct gid), "a GRH ends with two GIDs");

/* A BTH opcode is a service ORed with an operation. */
enum service {
	SERVICE_RC = 0x00,
	SERVICE_UC = 0x20,
	SERVICE_UD = 0x60,
	SERVICE_XRC = 0xa0,
	SERVICE_DC = 0xc0, /* ours, among the opcodes that the IBA leaves to manufacturers */
	SERVICE_MASK = 0xe0,
};

enum operation {
	OP_SEND_FIRST,
	OP_SEND_MIDDLE,
	OP_SEND_LAST,
	OP_SEND_LAST_IMM,
	OP_SEND_ONLY,
	OP_SEND_ONLY_IMM,
	OP_WRITE_FIRST,
	OP_WRITE_MIDDLE,
	OP_WRITE_LAST,
	OP_WRITE_LAST_IMM,
	OP_WRITE_ONLY,
	OP_WRITE_ONLY_IMM,
	OP_READ_REQUEST,
	OP_READ_RESPONSE_FIRST,
	OP_READ_RESPONSE_MIDDLE,
	OP_READ_RESPONSE_LAST,
	OP_READ_RESPONSE_ONLY,
	OP_ACK,
	OP_ATOMIC_ACK,
	OP_CMP_SWAP,
	OP_FETCH_ADD,
	OP_SEND_LAST_INV = 0x16,
	OP_SEND_ONLY_INV,
};

/* A congestion notification is of no service. Its payload is reserved. */
#define OPCODE_CNP 0x81

/* What follows the BTH, in wire order. */
enum header {
	HDR_DETH = 1 << 0,
	HDR_XRCETH = 1 << 1,
	HDR_DCETH = 1 << 2,
	HDR_RETH = 1 << 3,
	HDR_ATOMICETH = 1 << 4,
	HDR_AETH = 1 << 5,
	HDR_ATOMICACKETH = 1 << 6,
	HDR_IMM = 1 << 7,
	HDR_IETH = 1 << 8,
	HDR_PAYLOAD = 1 << 9,
};

enum message_flag {
	MSG_FIRST = 1 << 0, /* an Only packet is both first and last */
	MSG_LAST = 1 << 1,
	MSG_SEND = 1 << 2,
	MSG_WRITE = 1 << 3,
	MSG_READ = 1 << 4, /* the request or a response */
	MSG_ATOMIC = 1 << 5,
	MSG_RESPONSE = 1 << 6, /* goes to the requester */
};

struct opcode_desc {
	const char *name; /* NULL for an opcode that we do not know */
	uint16_t headers;
	uint8_t flags;
};

extern const struct opcode_desc opcodes[256];

/* The AETH syndrome: a kind ORed with a credit count, an RNR timer code or a NAK code. */
enum {
	AETH_ACK = 0x00,
	AETH_RNR = 0x20,
	AETH_NAK = 0x60,
	AETH_KIND_MASK = 0xe0,
	AETH_VALUE_MASK = 0x1f,
	AETH_NO_CREDITS = 0x1f,
	NAK_SEQUENCE = AETH_NAK | 0,
	NAK_INVALID_REQUEST = AETH_NAK | 1,
	NAK_REMOTE_ACCESS = AETH_NAK | 2,
	NAK_REMOTE_OPERATION = AETH_NAK | 3,
};

/* Numbers are in host order. Fields of headers that the opcode lacks mean nothing. */
struct packet {
	const uint8_t *payload;
	uint32_t length; /* of the payload, without padding */
	uint32_t dest_qpn, psn;
	uint16_t pkey;
	uint8_t opcode;
	uint8_t syndrome;
	bool solicited, migrated, ack_request;
	uint32_t msn;
	uint32_t rkey, dma_length;
	uint32_t imm;	  /* ImmDt, or the key in an IETH */
	uint32_t src_qpn; /* of a DETH or a DCETH */
	union {
		uint32_t qkey;
		uint32_t dc_oldest_psn; /* the first that its initiator awaits a response to */
	};
	union {
		uint32_t xrc_srqn;
		uint32_t dc_connection;
	};
	uint64_t va;
	uint64_t swap_add, compare;
	union {
		uint64_t original;
		uint64_t dc_key;
	};
};

static inline uint8_t opcode_of(enum service service, enum operation operation)
{
	return (uint8_t)service | (uint8_t)operation;
}

/* How far `to` is ahead of `from`; negative if it is behind. */
static inline int32_t psn_distance(uint32_t from, uint32_t to)
{
	return (int32_t)((to - from) << 8) >> 8;
}

/* The same where `to` cannot be behind. One READ can take half of all the PSNs. */
static inline uint32_t psn_offset(uint32_t from, uint32_t to)
{
	return (to - from) & PSN_MASK;
}

static inline uint32_t psn_add(uint32_t psn, uint32_t count)
{
	return (psn + count) & PSN_MASK;
}

static inline uint32_t packet_padding(const struct packet *packet)
{
	return -packet->length & 3;
}

/* The BTH and the extension headers. */
size_t packet_header_size(uint8_t opcode);
/* From the BTH to the ICRC: the payload of its UDP datagram. */
size_t packet_size(const struct packet *packet);
/* Writes packet_header_size() bytes. */
void packet_build_headers(const struct packet *packet, uint8_t *out);
/*
 * Reads the payload of a UDP datagram, and leaves the ICRC unchecked. Returns NULL, or what is
 * wrong with it. The packet's payload points into `data`.
 */
const char *packet_parse(const uint8_t *data, size_t size, struct packet *packet);

/* The 40 bytes that precede the payload in a UD receive buffer. */
void packet_grh(const struct route *route, const struct packet *packet, uint8_t grh[GRH_SIZE]);
/* The packet's name and headers on one line, for traces. */
void packet_describe(const struct packet *packet, char *text, size_t size);
