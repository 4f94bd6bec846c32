#include "wire/frame.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

size_t datagram_fill(const struct envelope *envelope, const struct packet *packet,
		     uint8_t out[MAX_DATAGRAM])
{
	uint8_t *payload = out + packet_header_size(packet->opcode);

	packet_build_headers(packet, out);
	if (unlikely(envelope->stands_for_v1))
		out[V1_MARK_BYTE] |= V1_MARK;
	if (packet->length)
		memcpy(payload, packet->payload, packet->length);
	if (packet_padding(packet))
		memset(payload + packet->length, 0, packet_padding(packet));
	return payload + packet->length + packet_padding(packet) + ICRC_SIZE - out;
}

size_t datagram_build(const struct envelope *envelope, const struct packet *packet,
		      uint8_t out[MAX_DATAGRAM])
{
	size_t size = datagram_fill(envelope, packet, out);

	icrc_write(envelope, out, size);
	return size;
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

	return network - out + envelope_build(envelope, size, network);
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
