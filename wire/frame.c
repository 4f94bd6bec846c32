#include "wire/frame.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <pthread.h>

/* The ICRC starts with ones where InfiniBand has its local route header. */
#define LRH_SIZE 8
/* FECN, BECN and six reserved bits, which switches may change. */
#define BTH_VARIANT_BYTE 4

/* CRC-32 polynomials are held reflected: the top bit is the coefficient of x^0. */
#define POLYNOMIAL 0xedb88320U
#define POLYNOMIAL_ONE 0x80000000U

/* From the IPv4 ID to the UDP payload. */
#define ID_TO_BTH (sizeof(struct iphdr) - offsetof(struct iphdr, id) + sizeof(struct udphdr))

/* `masked` puts ones in the fields that routers may change, as the ICRC sees them. */
static uint8_t *build_ipv4(const struct envelope *envelope, uint8_t protocol, size_t size,
			   bool masked, uint8_t *out)
{
	const struct route *route = &envelope->route;
	struct iphdr ip = {
		.version = IPVERSION,
		.ihl = sizeof(ip) / 4,
		.tos = masked ? 0xff : route->traffic_class,
		.tot_len = htobe16(sizeof(ip) + size),
		.id = htobe16(envelope->id),
		.frag_off = htobe16(envelope->may_fragment ? 0 : IP_DF),
		.ttl = masked ? 0xff : route->hop_limit,
		.protocol = protocol,
	};

	memcpy(&ip.saddr, route->src.raw + GID_IPV4_OFFSET, sizeof(ip.saddr));
	memcpy(&ip.daddr, route->dst.raw + GID_IPV4_OFFSET, sizeof(ip.daddr));
	ip.check = masked ? 0xffff : (uint16_t)~checksum_add(0, &ip, sizeof(ip));
	return mempcpy(out, &ip, sizeof(ip));
}

static uint8_t *build_ipv6(const struct route *route, uint8_t protocol, size_t size, bool masked,
			   uint8_t *out)
{
	uint32_t flow = route->traffic_class << 20 | (route->flow_label & FLOW_LABEL_MASK);
	struct ip6_hdr ip;

	ip.ip6_flow = htobe32(6 << 28 | (masked ? 0xfffffff : flow));
	ip.ip6_plen = htobe16(size);
	ip.ip6_nxt = protocol;
	ip.ip6_hlim = masked ? 0xff : route->hop_limit;
	memcpy(&ip.ip6_src, &route->src, sizeof(ip.ip6_src));
	memcpy(&ip.ip6_dst, &route->dst, sizeof(ip.ip6_dst));
	return mempcpy(out, &ip, sizeof(ip));
}

uint8_t *ip_build(const struct route *route, uint8_t protocol, size_t size, uint8_t *out)
{
	if (route_is_ipv4(route))
		return build_ipv4(&(struct envelope){ .route = *route }, protocol, size, false,
				  out);
	return build_ipv6(route, protocol, size, false, out);
}

static uint8_t *build_envelope(const struct envelope *envelope, size_t size, bool masked,
			       uint8_t *out)
{
	struct udphdr udp = {
		.source = htobe16(envelope->route.src_port),
		.dest = htobe16(envelope->dst_port),
		.len = htobe16(sizeof(udp) + size),
		.check = masked ? 0xffff : 0,
	};

	if (envelope->route.roce_v1)
		return build_ipv6(&envelope->route, PROTOCOL_BTH, size, masked, out);
	if (gid_is_ipv4(&envelope->route.dst))
		out = build_ipv4(envelope, IPPROTO_UDP, sizeof(udp) + size, masked, out);
	else
		out = build_ipv6(&envelope->route, IPPROTO_UDP, sizeof(udp) + size, masked, out);
	return mempcpy(out, &udp, sizeof(udp));
}

size_t envelope_build(const struct envelope *envelope, size_t size, uint8_t out[MAX_ENVELOPE])
{
	return build_envelope(envelope, size, false, out) - out;
}

void packet_grh(const struct route *route, const struct packet *packet, uint8_t grh[GRH_SIZE])
{
	size_t size = packet_size(packet);
	size_t offset = route_is_ipv4(route) ? GRH_SIZE - sizeof(struct iphdr) : 0;

	memset(grh, 0, GRH_SIZE);
	if (route->roce_v1)
		ip_build(route, PROTOCOL_BTH, size, grh);
	else
		ip_build(route, IPPROTO_UDP, sizeof(struct udphdr) + size, grh + offset);
}

/* The CRC so far of a datagram of `size` bytes that starts with `headers`. */
static uint32_t icrc_start(const struct envelope *envelope, size_t size, const uint8_t *headers,
			   size_t header_size)
{
	uint8_t start[LRH_SIZE + MAX_ENVELOPE + MAX_HEADERS], *bth;

	memset(start, 0xff, LRH_SIZE);
	bth = build_envelope(envelope, size, true, start + LRH_SIZE);
	memcpy(bth, headers, header_size);
	bth[BTH_VARIANT_BYTE] = 0xff;
	return crc32_gzip_refl(0, start, bth + header_size - start);
}

size_t datagram_trailer(const struct envelope *envelope, const struct packet *packet,
			const uint8_t *headers, uint8_t out[MAX_TRAILER])
{
	size_t padding = packet_padding(packet), header_size = packet_header_size(packet->opcode);
	uint32_t icrc = icrc_start(envelope, packet_size(packet), headers, header_size);

	if (packet->length)
		icrc = crc32_gzip_refl(icrc, packet->payload, packet->length);
	if (padding)
		icrc = crc32_gzip_refl(icrc, memset(out, 0, padding), padding);
	icrc = htole32(icrc);
	memcpy(out + padding, &icrc, ICRC_SIZE);
	return padding + ICRC_SIZE;
}

size_t datagram_build(const struct envelope *envelope, const struct packet *packet,
		      uint8_t out[MAX_DATAGRAM])
{
	size_t size = packet_header_size(packet->opcode);

	packet_build_headers(packet, out);
	if (unlikely(envelope->stands_for_v1))
		out[V1_MARK_BYTE] |= V1_MARK;
	if (packet->length)
		memcpy(out + size, packet->payload, packet->length);
	size += packet->length;
	return size + datagram_trailer(envelope, packet, out, out + size);
}

/* Entry n is x^(-8n), which takes a CRC register back over n zero bytes. */
static uint32_t rewinds[ID_TO_BTH + MAX_DATAGRAM];

static void fill_rewinds(void)
{
	uint32_t power = POLYNOMIAL_ONE;

	for (size_t n = 0; n < ARRAY_SIZE(rewinds); n++) {
		rewinds[n] = power;
		for (int bit = 0; bit < 8; bit++)
			power = power & POLYNOMIAL_ONE ? (power ^ POLYNOMIAL) << 1 | 1 : power << 1;
	}
}

static uint32_t polynomial_multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= a & POLYNOMIAL_ONE ? b : 0;
		b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0);
	}
	return product;
}

/*
 * A CRC is linear, so the difference between two of them, taken back to the word that holds the
 * ID and the flags, is the change to that word which would explain it.
 */
static bool recover_id(struct envelope *envelope, uint32_t difference, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t change;

	pthread_once(&once, fill_rewinds);
	change = __builtin_bswap32(
		polynomial_multiply(difference, rewinds[ID_TO_BTH + size - ICRC_SIZE]));
	if (change & 0xffff & ~IP_DF)
		return false;
	envelope->id ^= change >> 16;
	envelope->may_fragment ^= !!(change & IP_DF);
	return true;
}

bool datagram_verify(struct envelope *envelope, const uint8_t *data, size_t size)
{
	uint32_t icrc = icrc_start(envelope, size, data, BTH_SIZE), received;

	icrc = crc32_gzip_refl(icrc, data + BTH_SIZE, size - BTH_SIZE - ICRC_SIZE);
	memcpy(&received, data + size - ICRC_SIZE, ICRC_SIZE);
	icrc ^= le32toh(received);
	if (!icrc)
		return true;
	return route_is_ipv4(&envelope->route) && !envelope->id_known &&
	       recover_id(envelope, icrc, size);
}

void datagram_corrupt(const struct envelope *envelope, uint8_t *data, size_t size, uint32_t bit)
{
	for (;; bit++) {
		struct envelope guess = *envelope;
		uint8_t *byte = data + bit / 8 % size, mask = 1 << bit % 8;

		*byte ^= mask;
		if (!datagram_verify(&guess, data, size))
			return;
		*byte ^= mask;
	}
}

static uint16_t ethertype_of(const struct route *route)
{
	if (route->roce_v1)
		return ETHERTYPE_ROCE_V1;
	return gid_is_ipv4(&route->dst) ? ETHERTYPE_IP : ETHERTYPE_IPV6;
}

size_t frame_build_headers(const struct envelope *envelope, size_t size, uint8_t *out)
{
	uint8_t *network = ethernet_build(&envelope->route, ethertype_of(&envelope->route), out);

	return build_envelope(envelope, size, false, network) - out;
}

size_t frame_build(const struct envelope *envelope, const struct packet *packet,
		   uint8_t out[MAX_ROCE_FRAME])
{
	size_t headers = frame_build_headers(envelope, packet_size(packet), out);

	return headers + datagram_build(envelope, packet, out + headers);
}

bool frame_is_roce(const uint8_t *frame, const struct frame_layout *layout)
{
	const struct route *route = &layout->route;
	size_t plain_header = route_is_ipv4(route) ? sizeof(struct iphdr) : GRH_SIZE;
	struct udphdr udp;

	if (!layout->routed || layout->fragment || layout->ethertype != ethertype_of(route) ||
	    layout->transport - layout->network != plain_header)
		return false;
	if (route->roce_v1)
		return layout->protocol == PROTOCOL_BTH;
	if (layout->protocol != IPPROTO_UDP || layout->end - layout->transport < sizeof(udp))
		return false;
	memcpy(&udp, frame + layout->transport, sizeof(udp));
	return udp.dest == htobe16(ROCE_UDP_PORT);
}

size_t frame_envelope(const uint8_t *frame, const struct frame_layout *layout,
		      struct envelope *envelope)
{
	const uint8_t *ip = frame + layout->network;

	*envelope = (struct envelope){ .route = layout->route, .id_known = true };
	if (layout->route.roce_v1)
		return layout->transport;
	if (layout->ethertype == ETHERTYPE_IP) {
		envelope->id = load_be16(ip + offsetof(struct iphdr, id));
		envelope->may_fragment =
			!(load_be16(ip + offsetof(struct iphdr, frag_off)) & IP_DF);
	}
	envelope->route.src_port = load_be16(frame + layout->transport);
	envelope->dst_port = ROCE_UDP_PORT;
	return layout->transport + sizeof(struct udphdr);
}
