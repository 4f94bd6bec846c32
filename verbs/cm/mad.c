#include "verbs/cm/mad.h"

#include "util/field.h"

#define HEADER_SIZE 24
/* Base version 1, the CM class, class version 2, and the method Send. */
#define HEADER_START 0x01070203

/* Where a member of struct mad lies. A list of these ends with a zero width. */
struct mad_field {
	uint16_t member;
	uint16_t bit, width; /* from the first bit of the MAD */
	uint8_t shift;	     /* the member's lowest bit that is here */
};

/* The specification counts bytes from the end of the header, and bits from the highest. */
#define PART(name, byte, bit, width, shift)                                                  \
	{                                                                                    \
		offsetof(struct mad, name), 8 * (HEADER_SIZE + (byte)) + (bit), width, shift \
	}
#define AT(name, byte, bit, width) PART(name, byte, bit, width, 0)
#define COMM_IDS AT(local_id, 0, 0, 32), AT(remote_id, 4, 0, 32)
#define IP_HEADER(byte)                                                          \
	AT(ip_header_version, byte, 0, 8), AT(ip_version, (byte) + 1, 0, 4),     \
		AT(src_port, (byte) + 2, 0, 16), AT(src_ip, (byte) + 4, 0, 128), \
		AT(dst_ip, (byte) + 20, 0, 128)
#define IP_HEADER_SIZE 36

static const struct mad_field header[] = {
	AT(transaction, -16, 0, 64),
	AT(attribute, -8, 0, 16),
	AT(modifier, -4, 0, 32),
	{},
};

static const struct mad_field req[] = {
	AT(local_id, 0, 0, 32),
	AT(vendor_id, 5, 0, 24),
	AT(service_id, 8, 0, 64),
	AT(guid, 16, 0, 64),
	AT(qpn, 32, 0, 24),
	AT(responder_resources, 35, 0, 8),
	AT(initiator_depth, 39, 0, 8),
	AT(remote_cm_timeout, 43, 0, 5),
	AT(transport, 43, 5, 2),
	AT(flow_control, 43, 7, 1),
	AT(psn, 44, 0, 24),
	AT(local_cm_timeout, 47, 0, 5),
	AT(retry_count, 47, 5, 3),
	AT(pkey, 48, 0, 16),
	AT(mtu, 50, 0, 4),
	AT(rnr_retry_count, 50, 5, 3),
	AT(max_cm_retries, 51, 0, 4),
	AT(srq, 51, 4, 1),
	AT(extended_transport, 51, 5, 3),
	AT(local_lid, 52, 0, 16),
	AT(remote_lid, 54, 0, 16),
	AT(local_gid, 56, 0, 128),
	AT(remote_gid, 72, 0, 128),
	AT(flow_label, 88, 0, 20),
	AT(traffic_class, 92, 0, 8),
	AT(hop_limit, 93, 0, 8),
	AT(ack_timeout, 95, 0, 5),
	IP_HEADER(140),
	{},
};

static const struct mad_field mra[] = {
	COMM_IDS,
	AT(answers, 8, 0, 2),
	AT(service_timeout, 9, 0, 5),
	{},
};

static const struct mad_field rej[] = {
	COMM_IDS,
	AT(answers, 8, 0, 2),
	AT(info_length, 9, 0, 7),
	AT(reason, 10, 0, 16),
	AT(guid, 12, 0, 64), /* the additional information of REJECT_TIMEOUT */
	{},
};

static const struct mad_field rep[] = {
	COMM_IDS,
	AT(qpn, 12, 0, 24),
	PART(vendor_id, 15, 0, 8, 16),
	AT(xrc_qpn, 16, 0, 24),
	PART(vendor_id, 19, 0, 8, 8),
	AT(psn, 20, 0, 24),
	PART(vendor_id, 23, 0, 8, 0),
	AT(responder_resources, 24, 0, 8),
	AT(initiator_depth, 25, 0, 8),
	AT(ack_delay, 26, 0, 5),
	AT(flow_control, 26, 7, 1),
	AT(rnr_retry_count, 27, 0, 3),
	AT(srq, 27, 3, 1),
	AT(guid, 28, 0, 64),
	{},
};

static const struct mad_field ids_only[] = { COMM_IDS, {} };
static const struct mad_field dreq[] = { COMM_IDS, AT(qpn, 8, 0, 24), {} };

static const struct mad_field sidr_req[] = {
	AT(local_id, 0, 0, 32), AT(pkey, 4, 0, 16), AT(service_id, 8, 0, 64), IP_HEADER(16), {},
};

static const struct mad_field sidr_rep[] = {
	AT(remote_id, 0, 0, 32),      AT(reason, 4, 0, 8),
	PART(vendor_id, 6, 0, 16, 8), AT(qpn, 8, 0, 24),
	PART(vendor_id, 11, 0, 8, 0), AT(service_id, 12, 0, 64),
	AT(qkey, 20, 0, 32),	      {},
};

static const struct format {
	const char *name;
	const struct mad_field *fields;
	uint8_t private_data; /* where it starts; it fills the rest */
} formats[] = {
	[MAD_REQ] = { "REQ", req, 140 + IP_HEADER_SIZE },
	[MAD_MRA] = { "MRA", mra, 10 },
	[MAD_REJ] = { "REJ", rej, 84 },
	[MAD_REP] = { "REP", rep, 36 },
	[MAD_RTU] = { "RTU", ids_only, 8 },
	[MAD_DREQ] = { "DREQ", dreq, 12 },
	[MAD_DREP] = { "DREP", ids_only, 8 },
	[MAD_SIDR_REQ] = { "SIDR_REQ", sidr_req, 16 + IP_HEADER_SIZE },
	[MAD_SIDR_REP] = { "SIDR_REP", sidr_rep, 96 },
};

const char *mad_name(enum mad_attribute attribute)
{
	return formats[attribute].name;
}

size_t mad_private_size(enum mad_attribute attribute)
{
	return MAD_SIZE - HEADER_SIZE - formats[attribute].private_data;
}

static struct field field_of(const struct mad_field *field)
{
	uint8_t hi = 31 - field->bit % 32;

	return (struct field){ .dword = field->bit / 32, .hi = hi, .lo = hi + 1 - field->width };
}

static void encode_places(const struct mad_field *field, const struct mad *mad, uint8_t *bytes)
{
	for (; field->width; field++) {
		const void *member = (const char *)mad + field->member;
		const uint64_t *number = member;

		if (field->width > 64)
			memcpy(bytes + field->bit / 8, member, field->width / 8);
		else if (field->width == 64)
			field_set_be64(bytes, field_of(field), *number);
		else
			field_set_be(bytes, field_of(field), *number >> field->shift);
	}
}

static void decode_places(const struct mad_field *field, const uint8_t *bytes, struct mad *mad)
{
	for (; field->width; field++) {
		void *member = (char *)mad + field->member;
		uint64_t *number = member;

		if (field->width > 64)
			memcpy(member, bytes + field->bit / 8, field->width / 8);
		else if (field->width == 64)
			*number = field_get_be64(bytes, field_of(field));
		else
			*number |= field_get_be(bytes, field_of(field)) << field->shift;
	}
}

void mad_encode(const struct mad *mad, uint8_t bytes[MAD_SIZE])
{
	size_t private_size = mad_private_size(mad->attribute);

	memset(bytes, 0, MAD_SIZE);
	store_dword(bytes, 0, htobe32(HEADER_START));
	encode_places(header, mad, bytes);
	encode_places(formats[mad->attribute].fields, mad, bytes);
	memcpy(bytes + MAD_SIZE - private_size, mad->private_data, private_size);
}

bool mad_decode(const uint8_t bytes[MAD_SIZE], struct mad *mad)
{
	size_t private_size;

	*mad = (struct mad){};
	decode_places(header, bytes, mad);
	if (be32toh(load_dword(bytes, 0)) != HEADER_START ||
	    mad->attribute >= ARRAY_SIZE(formats) || !formats[mad->attribute].name)
		return false;
	decode_places(formats[mad->attribute].fields, bytes, mad);
	private_size = mad_private_size(mad->attribute);
	memcpy(mad->private_data, bytes + MAD_SIZE - private_size, private_size);
	return true;
}
