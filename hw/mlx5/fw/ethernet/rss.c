/* Receive-side scaling: the hash by which a TIR spreads flows over its RQs. */
#include "hw/mlx5/fw/ethernet/ethernet.h"

/* Each pair has its source in the lower bit. */
enum {
	SELECT_ADDRESSES_SHIFT = 0,
	SELECT_PORTS_SHIFT = 2,
	SELECT_SOURCE = 1 << 0,
	SELECT_DESTINATION = 1 << 1,
	SELECT_BOTH = SELECT_SOURCE | SELECT_DESTINATION,
};

enum {
	HASHED_IPV4 = 1 << 2,
	HASHED_IPV6 = 2 << 2,
	HASHED_TCP = 1 << 6,
	HASHED_UDP = 2 << 6,
};

struct hash_input {
	bool symmetric;
	size_t size;
	uint8_t bytes[2 * sizeof(struct gid) + 2 * sizeof(uint16_t)];
};

/* A symmetric hash takes a pair's OR and XOR, which both directions of a flow share. */
static void add_pair(struct hash_input *input, uint32_t select, const uint8_t *source,
		     const uint8_t *destination, size_t size)
{
	bool mixes = input->symmetric && select == SELECT_BOTH;

	for (size_t i = 0; i < size && select & SELECT_SOURCE; i++)
		input->bytes[input->size++] = mixes ? source[i] | destination[i] : source[i];
	for (size_t i = 0; i < size && select & SELECT_DESTINATION; i++)
		input->bytes[input->size++] = mixes ? source[i] ^ destination[i] : destination[i];
}

/* The key is four bytes longer than the longest input. */
static uint32_t toeplitz(const uint8_t *key, const struct hash_input *input)
{
	uint64_t window = be32toh(load_dword(key, 0));
	uint32_t hash = 0;

	for (size_t i = 0; i < input->size; i++) {
		window = window << 8 | key[i + sizeof(uint32_t)];
		for (int bit = 0; bit < 8; bit++)
			if (input->bytes[i] & 0x80 >> bit)
				hash ^= window >> (8 - bit);
	}
	return hash;
}

static uint32_t xor8(const struct hash_input *input)
{
	uint8_t hash = 0;

	for (size_t i = 0; i < input->size; i++)
		hash ^= input->bytes[i];
	return hash;
}

#define HEADER_AT(field) IFC_AT(fte_match_set_lyr_2_4, arrival->headers, field)

void rss_hash(const struct tir *tir, struct arrival *arrival)
{
	const struct frame_checks *checks = arrival->checks;
	uint32_t function = IFC_GET(tirc, tir->context, rx_hash_fn);
	uint32_t selected =
		IFC_GET(rx_hash_field_select,
			IFC_AT(tirc, tir->context, rx_hash_field_selector_outer), selected_fields);
	uint32_t addresses = selected >> SELECT_ADDRESSES_SHIFT & SELECT_BOTH;
	uint32_t ports = selected >> SELECT_PORTS_SHIFT & SELECT_BOTH;
	struct hash_input input = { .symmetric = IFC_GET(tirc, tir->context, rx_hash_symmetric) };
	size_t skipped = checks->ipv4 ? GID_IPV4_OFFSET : 0;

	arrival->hash = arrival->hash_type = 0;
	if (function == HASH_NONE)
		return;
	if (addresses && (checks->ipv4 || checks->ipv6)) {
		add_pair(&input, addresses, HEADER_AT(src_ipv4_src_ipv6) + skipped,
			 HEADER_AT(dst_ipv4_dst_ipv6) + skipped, sizeof(struct gid) - skipped);
		arrival->hash_type |= checks->ipv4 ? HASHED_IPV4 : HASHED_IPV6;
	}
	if (ports && checks->tcp) {
		add_pair(&input, ports, HEADER_AT(tcp_sport), HEADER_AT(tcp_dport),
			 sizeof(uint16_t));
		arrival->hash_type |= HASHED_TCP;
	} else if (ports && checks->udp) {
		add_pair(&input, ports, HEADER_AT(udp_sport), HEADER_AT(udp_dport),
			 sizeof(uint16_t));
		arrival->hash_type |= HASHED_UDP;
	}
	if (function == HASH_TOEPLITZ)
		arrival->hash = toeplitz(IFC_AT(tirc, tir->context, rx_hash_toeplitz_key), &input);
	else
		arrival->hash = xor8(&input);
}
