#include "wire/envelope.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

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

size_t envelope_build_masked(const struct envelope *envelope, size_t size,
			     uint8_t out[MAX_ENVELOPE])
{
	return build_envelope(envelope, size, true, out) - out;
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
