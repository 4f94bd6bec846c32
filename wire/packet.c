#include "wire/packet.h"

#include <inttypes.h>

#include "util/field.h"

#define MSG_ONLY (MSG_FIRST | MSG_LAST)

#define ROW(service, operation, text, header_set, flag_set) \
	[SERVICE_##service | OP_##operation] = { #service " " text, header_set, flag_set }

// clang-format off
/* `extra` is the header that each request of the service carries. */
#define SEND_ONLY_ROWS(service, extra) \
	ROW(service, SEND_ONLY, "SEND Only", (extra) | HDR_PAYLOAD, MSG_SEND | MSG_ONLY), \
	ROW(service, SEND_ONLY_IMM, "SEND Only with immediate", \
	    (extra) | HDR_IMM | HDR_PAYLOAD, MSG_SEND | MSG_ONLY)

#define CONNECTED_ROWS(service, extra) \
	SEND_ONLY_ROWS(service, extra), \
	ROW(service, SEND_FIRST, "SEND First", (extra) | HDR_PAYLOAD, MSG_SEND | MSG_FIRST), \
	ROW(service, SEND_MIDDLE, "SEND Middle", (extra) | HDR_PAYLOAD, MSG_SEND), \
	ROW(service, SEND_LAST, "SEND Last", (extra) | HDR_PAYLOAD, MSG_SEND | MSG_LAST), \
	ROW(service, SEND_LAST_IMM, "SEND Last with immediate", \
	    (extra) | HDR_IMM | HDR_PAYLOAD, MSG_SEND | MSG_LAST), \
	ROW(service, WRITE_FIRST, "RDMA WRITE First", \
	    (extra) | HDR_RETH | HDR_PAYLOAD, MSG_WRITE | MSG_FIRST), \
	ROW(service, WRITE_MIDDLE, "RDMA WRITE Middle", (extra) | HDR_PAYLOAD, MSG_WRITE), \
	ROW(service, WRITE_LAST, "RDMA WRITE Last", (extra) | HDR_PAYLOAD, MSG_WRITE | MSG_LAST), \
	ROW(service, WRITE_LAST_IMM, "RDMA WRITE Last with immediate", \
	    (extra) | HDR_IMM | HDR_PAYLOAD, MSG_WRITE | MSG_LAST), \
	ROW(service, WRITE_ONLY, "RDMA WRITE Only", \
	    (extra) | HDR_RETH | HDR_PAYLOAD, MSG_WRITE | MSG_ONLY), \
	ROW(service, WRITE_ONLY_IMM, "RDMA WRITE Only with immediate", \
	    (extra) | HDR_RETH | HDR_IMM | HDR_PAYLOAD, MSG_WRITE | MSG_ONLY)

#define RELIABLE_ROWS(service, extra) \
	CONNECTED_ROWS(service, extra), \
	ROW(service, SEND_LAST_INV, "SEND Last with invalidate", \
	    (extra) | HDR_IETH | HDR_PAYLOAD, MSG_SEND | MSG_LAST), \
	ROW(service, SEND_ONLY_INV, "SEND Only with invalidate", \
	    (extra) | HDR_IETH | HDR_PAYLOAD, MSG_SEND | MSG_ONLY), \
	ROW(service, READ_REQUEST, "RDMA READ request", (extra) | HDR_RETH, MSG_READ | MSG_ONLY), \
	ROW(service, CMP_SWAP, "CmpSwap", (extra) | HDR_ATOMICETH, MSG_ATOMIC | MSG_ONLY), \
	ROW(service, FETCH_ADD, "FetchAdd", (extra) | HDR_ATOMICETH, MSG_ATOMIC | MSG_ONLY), \
	ROW(service, READ_RESPONSE_FIRST, "RDMA READ response First", \
	    HDR_AETH | HDR_PAYLOAD, MSG_RESPONSE | MSG_READ | MSG_FIRST), \
	ROW(service, READ_RESPONSE_MIDDLE, "RDMA READ response Middle", \
	    HDR_PAYLOAD, MSG_RESPONSE | MSG_READ), \
	ROW(service, READ_RESPONSE_LAST, "RDMA READ response Last", \
	    HDR_AETH | HDR_PAYLOAD, MSG_RESPONSE | MSG_READ | MSG_LAST), \
	ROW(service, READ_RESPONSE_ONLY, "RDMA READ response Only", \
	    HDR_AETH | HDR_PAYLOAD, MSG_RESPONSE | MSG_READ | MSG_ONLY), \
	ROW(service, ACK, "Acknowledge", HDR_AETH, MSG_RESPONSE | MSG_ONLY), \
	ROW(service, ATOMIC_ACK, "atomic Acknowledge", \
	    HDR_AETH | HDR_ATOMICACKETH, MSG_RESPONSE | MSG_ATOMIC | MSG_ONLY)
// clang-format on

const struct opcode_desc opcodes[256] = {
	RELIABLE_ROWS(RC, 0),	      CONNECTED_ROWS(UC, 0),
	SEND_ONLY_ROWS(UD, HDR_DETH), RELIABLE_ROWS(XRC, HDR_XRCETH),
	RELIABLE_ROWS(DC, HDR_DCETH), [OPCODE_CNP] = { "CNP", HDR_PAYLOAD, 0 },
};

/* In the order of the bits of enum header. */
static const uint8_t header_sizes[] = { 8, 4, 20, 16, 28, 4, 8, 4, 4 };

#define EXTENSION_HEADERS (HDR_PAYLOAD - 1)

static const struct field bth_opcode = { "OpCode", 0, 31, 24 };
static const struct field bth_solicited = { "SE", 0, 23, 23 };
static const struct field bth_migrated = { "M", 0, 22, 22 };
static const struct field bth_padding = { "PadCnt", 0, 21, 20 };
static const struct field bth_version = { "TVer", 0, 19, 16 };
static const struct field bth_pkey = { "P_Key", 0, 15, 0 };
static const struct field bth_becn = { "BECN", 1, 30, 30 };
static const struct field bth_dest_qpn = { "DestQP", 1, 23, 0 };
static const struct field bth_ack_request = { "A", 2, 31, 31 };
static const struct field bth_psn = { "PSN", 2, 23, 0 };
static const struct field deth_qkey = { "Q_Key", 0, 31, 0 };
static const struct field deth_src_qpn = { "SrcQP", 1, 23, 0 };
static const struct field xrceth_srqn = { "XRCSRQ", 0, 23, 0 };
static const struct field dceth_key = { "DCKey", 0, 63, 0 };
static const struct field dceth_src_qpn = { "SrcQP", 2, 23, 0 };
static const struct field dceth_connection = { "Connection", 3, 31, 0 };
static const struct field dceth_oldest_psn = { "OldestPSN", 4, 23, 0 };
/* An AtomicETH starts as a RETH does. */
static const struct field reth_va = { "VA", 0, 63, 0 };
static const struct field reth_rkey = { "R_Key", 2, 31, 0 };
static const struct field reth_length = { "DMALen", 3, 31, 0 };
static const struct field atomiceth_swap_add = { "SwapDt", 3, 63, 0 };
static const struct field atomiceth_compare = { "CmpDt", 5, 63, 0 };
static const struct field aeth_syndrome = { "Syndrome", 0, 31, 24 };
static const struct field aeth_msn = { "MSN", 0, 23, 0 };
static const struct field atomicacketh_original = { "OrigRemDt", 0, 63, 0 };
static const struct field immdt = { "ImmDt", 0, 31, 0 };

/* Takes the next header out of a set of them, or gives 0. */
static unsigned int next_header(unsigned int *set)
{
	unsigned int header = *set & -*set & EXTENSION_HEADERS;

	*set &= ~header;
	return header;
}

static size_t header_size(unsigned int header)
{
	return header_sizes[ilog2(header)];
}

size_t packet_header_size(uint8_t opcode)
{
	size_t size = BTH_SIZE;

	for (unsigned int set = opcodes[opcode].headers, header; (header = next_header(&set));)
		size += header_size(header);
	return size;
}

size_t packet_size(const struct packet *packet)
{
	return packet_header_size(packet->opcode) + align_up(packet->length, 4) + ICRC_SIZE;
}

static void build_header(const struct packet *packet, unsigned int header, uint8_t *out)
{
	switch (header) {
	case HDR_DETH:
		field_set_be(out, deth_qkey, packet->qkey);
		field_set_be(out, deth_src_qpn, packet->src_qpn);
		break;
	case HDR_XRCETH:
		field_set_be(out, xrceth_srqn, packet->xrc_srqn);
		break;
	case HDR_DCETH:
		field_set_be64(out, dceth_key, packet->dc_key);
		field_set_be(out, dceth_src_qpn, packet->src_qpn);
		field_set_be(out, dceth_connection, packet->dc_connection);
		field_set_be(out, dceth_oldest_psn, packet->dc_oldest_psn);
		break;
	case HDR_RETH:
		field_set_be64(out, reth_va, packet->va);
		field_set_be(out, reth_rkey, packet->rkey);
		field_set_be(out, reth_length, packet->dma_length);
		break;
	case HDR_ATOMICETH:
		field_set_be64(out, reth_va, packet->va);
		field_set_be(out, reth_rkey, packet->rkey);
		field_set_be64(out, atomiceth_swap_add, packet->swap_add);
		field_set_be64(out, atomiceth_compare, packet->compare);
		break;
	case HDR_AETH:
		field_set_be(out, aeth_syndrome, packet->syndrome);
		field_set_be(out, aeth_msn, packet->msn);
		break;
	case HDR_ATOMICACKETH:
		field_set_be64(out, atomicacketh_original, packet->original);
		break;
	default:
		field_set_be(out, immdt, packet->imm);
	}
}

void packet_build_headers(const struct packet *packet, uint8_t *out)
{
	unsigned int set = opcodes[packet->opcode].headers;
	uint8_t bth[BTH_SIZE] = { 0 };

	field_set_be(bth, bth_opcode, packet->opcode);
	field_set_be(bth, bth_solicited, packet->solicited);
	field_set_be(bth, bth_migrated, packet->migrated);
	field_set_be(bth, bth_padding, packet_padding(packet));
	field_set_be(bth, bth_pkey, packet->pkey);
	field_set_be(bth, bth_becn, packet->opcode == OPCODE_CNP);
	field_set_be(bth, bth_dest_qpn, packet->dest_qpn);
	field_set_be(bth, bth_ack_request, packet->ack_request);
	field_set_be(bth, bth_psn, packet->psn);
	out = mempcpy(out, bth, BTH_SIZE);
	for (unsigned int header; (header = next_header(&set)); out += header_size(header))
		build_header(packet, header, memset(out, 0, header_size(header)));
}

static void parse_header(struct packet *packet, unsigned int header, const uint8_t *data)
{
	switch (header) {
	case HDR_DETH:
		packet->qkey = field_get_be(data, deth_qkey);
		packet->src_qpn = field_get_be(data, deth_src_qpn);
		break;
	case HDR_XRCETH:
		packet->xrc_srqn = field_get_be(data, xrceth_srqn);
		break;
	case HDR_DCETH:
		packet->dc_key = field_get_be64(data, dceth_key);
		packet->src_qpn = field_get_be(data, dceth_src_qpn);
		packet->dc_connection = field_get_be(data, dceth_connection);
		packet->dc_oldest_psn = field_get_be(data, dceth_oldest_psn);
		break;
	case HDR_RETH:
		packet->va = field_get_be64(data, reth_va);
		packet->rkey = field_get_be(data, reth_rkey);
		packet->dma_length = field_get_be(data, reth_length);
		break;
	case HDR_ATOMICETH:
		packet->va = field_get_be64(data, reth_va);
		packet->rkey = field_get_be(data, reth_rkey);
		packet->swap_add = field_get_be64(data, atomiceth_swap_add);
		packet->compare = field_get_be64(data, atomiceth_compare);
		break;
	case HDR_AETH:
		packet->syndrome = field_get_be(data, aeth_syndrome);
		packet->msn = field_get_be(data, aeth_msn);
		break;
	case HDR_ATOMICACKETH:
		packet->original = field_get_be64(data, atomicacketh_original);
		break;
	default:
		packet->imm = field_get_be(data, immdt);
	}
}

const char *packet_parse(const uint8_t *data, size_t size, struct packet *packet)
{
	unsigned int set;
	size_t overhead;

	*packet = (struct packet){ 0 };
	if (size < BTH_SIZE + ICRC_SIZE)
		return "it is too short for a BTH and an ICRC";
	packet->opcode = field_get_be(data, bth_opcode);
	packet->solicited = field_get_be(data, bth_solicited);
	packet->migrated = field_get_be(data, bth_migrated);
	packet->pkey = field_get_be(data, bth_pkey);
	packet->dest_qpn = field_get_be(data, bth_dest_qpn);
	packet->ack_request = field_get_be(data, bth_ack_request);
	packet->psn = field_get_be(data, bth_psn);

	set = opcodes[packet->opcode].headers;
	overhead = packet_header_size(packet->opcode) + field_get_be(data, bth_padding) + ICRC_SIZE;
	if (field_get_be(data, bth_version))
		return "its transport version is not 0";
	if (!opcodes[packet->opcode].name)
		return "its opcode is unknown";
	if (size % 4)
		return "its length is not a multiple of 4";
	if (size < overhead)
		return "it is too short for its headers and padding";
	if (size > overhead && !(set & HDR_PAYLOAD))
		return "it has a payload, and its opcode allows none";

	data += BTH_SIZE;
	for (unsigned int header; (header = next_header(&set)); data += header_size(header))
		parse_header(packet, header, data);
	packet->payload = data;
	packet->length = size - overhead;
	return NULL;
}

static const char *syndrome_name(uint8_t syndrome)
{
	static const char *const naks[] = { "NAK sequence error", "NAK invalid request",
					    "NAK remote access error",
					    "NAK remote operational error" };

	if (syndrome >= AETH_NAK && syndrome < AETH_NAK + ARRAY_SIZE(naks))
		return naks[syndrome - AETH_NAK];
	if ((syndrome & AETH_KIND_MASK) == AETH_RNR)
		return "RNR NAK";
	return (syndrome & AETH_KIND_MASK) == AETH_ACK ? "ACK" : "reserved";
}

static void describe_header(FILE *out, const struct packet *packet, unsigned int header)
{
	switch (header) {
	case HDR_DETH:
		fprintf(out, " qkey=%#x src_qp=%#x", packet->qkey, packet->src_qpn);
		break;
	case HDR_XRCETH:
		fprintf(out, " srq=%#x", packet->xrc_srqn);
		break;
	case HDR_DCETH:
		fprintf(out, " dc_key=%#" PRIx64 " src_qp=%#x connection=%#x", packet->dc_key,
			packet->src_qpn, packet->dc_connection);
		break;
	case HDR_RETH:
		fprintf(out, " va=%#" PRIx64 " rkey=%#x dma_length=%u", packet->va, packet->rkey,
			packet->dma_length);
		break;
	case HDR_ATOMICETH:
		fprintf(out, " va=%#" PRIx64 " rkey=%#x swap_add=%#" PRIx64 " compare=%#" PRIx64,
			packet->va, packet->rkey, packet->swap_add, packet->compare);
		break;
	case HDR_AETH:
		fprintf(out, " syndrome=%#x (%s) msn=%u", packet->syndrome,
			syndrome_name(packet->syndrome), packet->msn);
		break;
	case HDR_ATOMICACKETH:
		fprintf(out, " original=%#" PRIx64, packet->original);
		break;
	default:
		fprintf(out, " %s=%#x", header == HDR_IMM ? "imm" : "invalidate", packet->imm);
	}
}

void packet_describe(const struct packet *packet, char *text, size_t size)
{
	const struct opcode_desc *desc = &opcodes[packet->opcode];
	FILE *out = fmemopen(text, size, "w");

	text[0] = '\0';
	if (!out)
		return;
	fprintf(out, "%s dest_qp=%#x psn=%#x", desc->name ?: "unknown opcode", packet->dest_qpn,
		packet->psn);
	for (unsigned int set = desc->headers, header; (header = next_header(&set));)
		describe_header(out, packet, header);
	if (desc->headers & HDR_PAYLOAD)
		fprintf(out, " length=%u", packet->length);
	fprintf(out, "%s%s", packet->solicited ? " solicited" : "",
		packet->ack_request ? " ack_request" : "");
	fclose(out);
}
