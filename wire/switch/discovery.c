/* The little of an IP stack that a NIC without a kernel needs: RFC 826, RFC 4861 and echo. */
#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip_icmp.h>

#include "wire/switch/port.h"

/* Shows that a message has passed no router. */
#define ND_HOP_LIMIT 255
#define ND_OPTION_UNIT 8

/* A solicitation or an advertisement, and the option that holds a MAC. */
struct nd_message {
	struct nd_neighbor_advert base;
	struct nd_opt_hdr option;
	uint8_t mac[ETH_ALEN];
};

_Static_assert(sizeof(struct nd_message) == 32, "as on the wire");
_Static_assert(sizeof(struct ether_arp) == 28, "as on the wire");

static const uint8_t broadcast[ETH_ALEN] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
static const struct gid all_nodes = { { 0xff, 0x02, [15] = 1 } };

static void send_arp(struct link *link, uint16_t operation, const uint8_t dmac[ETH_ALEN],
		     const struct gid *target)
{
	struct ether_arp arp = { .ea_hdr = { htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN,
					     sizeof(arp.arp_spa), htons(operation) } };
	uint8_t frame[ETH_ZLEN] = { 0 };
	struct route route = { 0 };

	memcpy(route.smac, link->info.mac, ETH_ALEN);
	memcpy(route.dmac, dmac, ETH_ALEN);
	memcpy(arp.arp_sha, link->info.mac, ETH_ALEN);
	memcpy(arp.arp_spa, link->info.addr.raw + GID_IPV4_OFFSET, sizeof(arp.arp_spa));
	if (operation == ARPOP_REPLY)
		memcpy(arp.arp_tha, dmac, ETH_ALEN);
	memcpy(arp.arp_tpa, target->raw + GID_IPV4_OFFSET, sizeof(arp.arp_tpa));
	memcpy(ethernet_build(&route, ETHERTYPE_ARP, frame), &arp, sizeof(arp));
	port_transmit_frames(link, 0, &(struct iovec){ frame, sizeof(frame) }, 1);
}

static void receive_arp(struct link *link, const uint8_t *data, size_t size)
{
	struct gid sender, target;
	struct ether_arp arp;
	bool for_us;

	if (size < sizeof(arp))
		return;
	memcpy(&arp, data, sizeof(arp));
	if (arp.arp_hrd != htons(ARPHRD_ETHER) || arp.arp_pro != htons(ETHERTYPE_IP) ||
	    arp.arp_hln != ETH_ALEN || arp.arp_pln != sizeof(arp.arp_spa))
		return;
	sender = gid_from_ipv4(arp.arp_spa);
	target = gid_from_ipv4(arp.arp_tpa);
	for_us = gid_equal(&target, &link->info.addr);
	if (for_us && arp.arp_op == htons(ARPOP_REQUEST))
		send_arp(link, ARPOP_REPLY, arp.arp_sha, &sender);
	neighbor_learn(link, &sender, arp.arp_sha, for_us);
}

/* Sends `message` with `type` in place of its own, and with its checksum filled in. */
static void send_icmp(struct link *link, struct route *route, uint8_t type, const void *message,
		      size_t size)
{
	bool ipv4 = route_is_ipv4(route);
	struct frame_layout layout;
	uint8_t frame[MAX_FRAME], *at;

	memcpy(route->smac, link->info.mac, ETH_ALEN);
	if (gid_is_multicast(&route->dst))
		gid_to_mac(&route->dst, route->dmac);
	at = ethernet_build(route, ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, frame);
	at = ip_build(route, ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, size, at);
	memcpy(at, message, size);
	*at = type;
	size += at - frame;
	frame_parse(frame, size, &layout);
	checksum_insert_transport(frame, &layout);
	port_transmit_frames(link, 0, &(struct iovec){ frame, size }, 1);
}

static void send_nd(struct link *link, struct route *route, uint8_t type, uint32_t flags,
		    const struct gid *target)
{
	struct nd_message message = {
		.base.nd_na_flags_reserved = flags,
		.option.nd_opt_type = type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR :
								    ND_OPT_TARGET_LINKADDR,
		.option.nd_opt_len = 1,
	};

	memcpy(&message.base.nd_na_target, target, sizeof(*target));
	memcpy(message.mac, link->info.mac, ETH_ALEN);
	route->hop_limit = ND_HOP_LIMIT;
	send_icmp(link, route, type, &message, sizeof(message));
}

void discovery_solicit(struct link *link, const struct gid *addr)
{
	bool from_link_local = gid_is_link_local(addr) || gid_is_ipv4(&link->info.addr);
	/* The solicited-node group has the last three bytes of the address. */
	struct route route = {
		.src = from_link_local ? link->info.link_local : link->info.addr,
		.dst = { { 0xff, 0x02, [11] = 1, 0xff, addr->raw[13], addr->raw[14],
			   addr->raw[15] } },
	};

	if (gid_is_ipv4(addr))
		send_arp(link, ARPOP_REQUEST, broadcast, addr);
	else
		send_nd(link, &route, ND_NEIGHBOR_SOLICIT, 0, addr);
}

static struct route route_back(const struct route *in, const struct gid *src)
{
	struct route back = { .src = *src, .dst = in->src, .hop_limit = DEFAULT_HOP_LIMIT };

	memcpy(back.dmac, in->smac, ETH_ALEN);
	return back;
}

/* The MAC in the option of this type; NULL if there is none. */
static const uint8_t *find_mac_option(const uint8_t *message, size_t size, uint8_t type)
{
	for (size_t at = sizeof(struct nd_neighbor_advert); at + ND_OPTION_UNIT <= size;) {
		size_t length = (size_t)message[at + 1] * ND_OPTION_UNIT;

		if (!length)
			break;
		if (message[at] == type)
			return message + at + sizeof(struct nd_opt_hdr);
		at += length;
	}
	return NULL;
}

static void answer_solicitation(struct link *link, const struct route *in, const struct gid *target)
{
	struct route back = route_back(in, target);
	uint32_t flags = ND_NA_FLAG_OVERRIDE;

	/* The sender has no address yet, and is checking that nobody has this one. */
	if (gid_is_zero(&in->src))
		back.dst = all_nodes;
	else
		flags |= ND_NA_FLAG_SOLICITED;
	send_nd(link, &back, ND_NEIGHBOR_ADVERT, flags, target);
}

static void receive_nd(struct link *link, const struct route *route, const uint8_t *message,
		       size_t size)
{
	const uint8_t *mac;
	struct gid target;

	if (size < sizeof(struct nd_neighbor_advert) || route->hop_limit != ND_HOP_LIMIT)
		return;
	memcpy(&target, message + offsetof(struct nd_neighbor_advert, nd_na_target),
	       sizeof(target));
	if (gid_is_ipv4(&target))
		return;
	if (message[0] == ND_NEIGHBOR_ADVERT) {
		mac = find_mac_option(message, size, ND_OPT_TARGET_LINKADDR);
		if (mac)
			neighbor_learn(link, &target, mac, false);
	} else if (link_is_local(link, &target)) {
		answer_solicitation(link, route, &target);
		mac = find_mac_option(message, size, ND_OPT_SOURCE_LINKADDR);
		if (mac)
			neighbor_learn(link, &route->src, mac, true);
	}
}

static void answer_echo(struct link *link, const struct route *in, uint8_t type,
			const uint8_t *message, size_t size)
{
	bool to_all = gid_equal(&in->dst, &all_nodes);
	struct route back = route_back(in, to_all ? &link->info.link_local : &in->dst);

	if ((to_all || link_is_local(link, &in->dst)) && gid_is_unicast(&in->src))
		send_icmp(link, &back, type, message, size);
}

void discovery_receive(struct link *link, const uint8_t *frame, size_t size,
		       const struct frame_layout *layout)
{
	const struct route *route = &layout->route;
	const uint8_t *message = frame + layout->transport;
	size_t length = layout->end - layout->transport;
	bool icmp4 = layout->ethertype == ETHERTYPE_IP && layout->protocol == IPPROTO_ICMP;
	bool icmp6 = layout->ethertype == ETHERTYPE_IPV6 && layout->protocol == IPPROTO_ICMPV6 &&
		     !gid_is_ipv4(&route->src) && !gid_is_ipv4(&route->dst);

	if (layout->ethertype == ETHERTYPE_ARP)
		receive_arp(link, frame + layout->network, size - layout->network);
	if (!(icmp4 || icmp6) || layout->fragment || length < sizeof(struct icmp6_hdr) ||
	    checksum_transport(frame, layout) != UINT16_MAX)
		return;
	if (icmp4 && message[0] == ICMP_ECHO)
		answer_echo(link, route, ICMP_ECHOREPLY, message, length);
	else if (icmp6 && message[0] == ICMP6_ECHO_REQUEST)
		answer_echo(link, route, ICMP6_ECHO_REPLY, message, length);
	else if (icmp6 && (message[0] == ND_NEIGHBOR_SOLICIT || message[0] == ND_NEIGHBOR_ADVERT))
		receive_nd(link, route, message, length);
}
