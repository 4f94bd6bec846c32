#include "wire/ethernet.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#define ETHERTYPE_OFFSET offsetof(struct ether_header, ether_type)
#define IPV6_OPTIONS_UNIT 8

static void set_length(struct frame_layout *layout, size_t length, size_t room)
{
	layout->truncated = length > room;
	layout->routed = !layout->truncated;
	layout->end = layout->network + MIN(length, room);
}

static void parse_ipv4(const uint8_t *frame, size_t size, struct frame_layout *layout)
{
	size_t room = size - layout->network, header_size, length;
	struct iphdr ip;

	if (room < sizeof(ip))
		return;
	memcpy(&ip, frame + layout->network, sizeof(ip));
	header_size = (size_t)ip.ihl * 4;
	/* A driver may leave the length 0 in a frame that is to be segmented. */
	length = ip.tot_len ? ntohs(ip.tot_len) : room;
	if (ip.version != IPVERSION || header_size < sizeof(ip) || MIN(length, room) < header_size)
		return;
	layout->route.src = gid_from_ipv4(&ip.saddr);
	layout->route.dst = gid_from_ipv4(&ip.daddr);
	layout->route.traffic_class = ip.tos;
	layout->route.hop_limit = ip.ttl;
	set_length(layout, length, room);
	layout->fragment = ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK);
	layout->protocol = ip.protocol;
	layout->transport = layout->network + header_size;
}

static void skip_ipv6_options(const uint8_t *frame, struct frame_layout *layout)
{
	while (layout->protocol == IPPROTO_HOPOPTS || layout->protocol == IPPROTO_DSTOPTS) {
		const uint8_t *header = frame + layout->transport;
		size_t room = layout->end - layout->transport;

		if (room < IPV6_OPTIONS_UNIT || header[1] >= room / IPV6_OPTIONS_UNIT)
			return;
		layout->protocol = header[0];
		layout->transport += (size_t)(header[1] + 1) * IPV6_OPTIONS_UNIT;
	}
}

/* A GRH has the same layout. */
static void parse_ipv6(const uint8_t *frame, size_t size, struct frame_layout *layout)
{
	size_t room = size - layout->network, length;
	struct ip6_hdr ip;
	uint32_t flow;

	if (room < sizeof(ip))
		return;
	memcpy(&ip, frame + layout->network, sizeof(ip));
	flow = ntohl(ip.ip6_flow);
	length = ip.ip6_plen ? sizeof(ip) + ntohs(ip.ip6_plen) : room;
	if (flow >> 28 != 6)
		return;
	memcpy(&layout->route.src, &ip.ip6_src, sizeof(struct gid));
	memcpy(&layout->route.dst, &ip.ip6_dst, sizeof(struct gid));
	layout->route.traffic_class = flow >> 20;
	layout->route.flow_label = flow & FLOW_LABEL_MASK;
	layout->route.hop_limit = ip.ip6_hlim;
	set_length(layout, length, room);
	layout->protocol = ip.ip6_nxt;
	layout->transport = layout->network + sizeof(ip);
	skip_ipv6_options(frame, layout);
	layout->fragment = layout->protocol == IPPROTO_FRAGMENT;
}

bool frame_parse(const uint8_t *frame, size_t size, struct frame_layout *layout)
{
	*layout = (struct frame_layout){ .network = ETH_HLEN };
	if (size < ETH_HLEN)
		return false;
	memcpy(layout->route.dmac, frame, ETH_ALEN);
	memcpy(layout->route.smac, frame + ETH_ALEN, ETH_ALEN);
	layout->ethertype = load_be16(frame + ETHERTYPE_OFFSET);
	if (layout->ethertype == ETHERTYPE_VLAN) {
		if (size < MAX_ETHERNET_HEADER)
			return false;
		layout->route.tagged = true;
		layout->route.vlan = load_be16(frame + ETH_HLEN);
		layout->ethertype = load_be16(frame + ETHERTYPE_OFFSET + VLAN_TAG_SIZE);
		layout->network += VLAN_TAG_SIZE;
	}
	layout->route.roce_v1 = layout->ethertype == ETHERTYPE_ROCE_V1;
	if (layout->ethertype == ETHERTYPE_IP)
		parse_ipv4(frame, size, layout);
	else if (layout->ethertype == ETHERTYPE_IPV6 || layout->route.roce_v1)
		parse_ipv6(frame, size, layout);
	return true;
}

uint8_t *ethernet_build(const struct route *route, uint16_t ethertype, uint8_t *out)
{
	out = mempcpy(out, route->dmac, ETH_ALEN);
	out = mempcpy(out, route->smac, ETH_ALEN);
	if (route->tagged) {
		store_be16(out, ETHERTYPE_VLAN);
		store_be16(out + sizeof(uint16_t), route->vlan);
		out += VLAN_TAG_SIZE;
	}
	store_be16(out, ethertype);
	return out + sizeof(uint16_t);
}

uint16_t checksum_add(uint16_t sum, const void *data, size_t size)
{
	const uint8_t *at = data;
	uint64_t total = sum;
	uint32_t word;

	for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		total += word;
	}
	word = 0;
	memcpy(&word, at, size);
	for (total += word; total > UINT16_MAX;)
		total = (total & UINT16_MAX) + (total >> 16);
	return total;
}

uint16_t checksum_transport(const uint8_t *frame, const struct frame_layout *layout)
{
	size_t size = layout->end - layout->transport;
	/* The pseudo-headers of the two families have the same sum. */
	uint32_t rest[] = { htonl(size), htonl(layout->protocol) };
	size_t skip = layout->ethertype == ETHERTYPE_IP ? GID_IPV4_OFFSET : 0;
	uint16_t sum = checksum_add(0, frame + layout->transport, size);

	if (layout->protocol == IPPROTO_ICMP)
		return sum;
	sum = checksum_add(sum, layout->route.src.raw + skip, sizeof(struct gid) - skip);
	sum = checksum_add(sum, layout->route.dst.raw + skip, sizeof(struct gid) - skip);
	return checksum_add(sum, rest, sizeof(rest));
}

void checksum_insert_ipv4(uint8_t *frame, const struct frame_layout *layout)
{
	uint8_t *header = frame + layout->network;
	uint16_t check = 0;

	if (!layout->routed || layout->ethertype != ETHERTYPE_IP)
		return;
	memcpy(header + offsetof(struct iphdr, check), &check, sizeof(check));
	check = ~checksum_add(0, header, layout->transport - layout->network);
	memcpy(header + offsetof(struct iphdr, check), &check, sizeof(check));
}

/* 0 for a protocol that we do not know. */
static size_t checksum_offset(uint8_t protocol)
{
	switch (protocol) {
	case IPPROTO_TCP:
		return offsetof(struct tcphdr, check);
	case IPPROTO_UDP:
		return offsetof(struct udphdr, check);
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return offsetof(struct icmp6_hdr, icmp6_cksum);
	default:
		return 0;
	}
}

void checksum_insert_transport(uint8_t *frame, const struct frame_layout *layout)
{
	size_t offset = checksum_offset(layout->protocol), at = layout->transport + offset;
	uint16_t check = 0;

	if (!layout->routed || layout->fragment || !offset || at + sizeof(check) > layout->end)
		return;
	memcpy(frame + at, &check, sizeof(check));
	check = ~checksum_transport(frame, layout);
	/* In UDP, 0 means that there is no checksum. */
	if (!check && layout->protocol == IPPROTO_UDP)
		check = UINT16_MAX;
	memcpy(frame + at, &check, sizeof(check));
}
