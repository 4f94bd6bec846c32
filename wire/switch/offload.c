#include "wire/switch/offload.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* Congestion window reduced, of RFC 3168, which libc's header lacks. */
#define TCP_FLAG_CWR 0x80

static bool is_ip(const struct frame_layout *layout)
{
	return (layout->routed || layout->truncated) && !layout->route.roce_v1;
}

static bool carries(const struct frame_layout *layout, uint8_t protocol, size_t header_size)
{
	return is_ip(layout) && !layout->fragment && layout->protocol == protocol &&
	       layout->end - layout->transport >= header_size;
}

static bool is_tcp(const struct frame_layout *layout)
{
	return carries(layout, IPPROTO_TCP, sizeof(struct tcphdr));
}

static bool is_udp(const struct frame_layout *layout)
{
	return carries(layout, IPPROTO_UDP, sizeof(struct udphdr));
}

void offload_checksums(uint8_t *frame, const struct frame_layout *layout,
		       const struct send_offloads *offloads)
{
	if (offloads->ip_checksum)
		checksum_insert_ipv4(frame, layout);
	if (offloads->l4_checksum && (is_tcp(layout) || is_udp(layout)))
		checksum_insert_transport(frame, layout);
}

struct frame_checks offload_check(const uint8_t *frame, const struct frame_layout *layout)
{
	struct frame_checks checks = { 0 };
	const uint8_t *ip = frame + layout->network;

	if (!is_ip(layout))
		return checks;
	checks.ipv4 = layout->ethertype == ETHERTYPE_IP;
	checks.ipv6 = !checks.ipv4;
	checks.tcp = is_tcp(layout);
	checks.udp = is_udp(layout);
	checks.sum = ntohs(checksum_add(0, ip, layout->end - layout->network));
	/* A card still steers it by its headers. */
	if (layout->truncated)
		return checks;
	checks.ip_ok = checks.ipv6 ||
		       checksum_add(0, ip, layout->transport - layout->network) == UINT16_MAX;
	if (checks.udp && !load_be16(frame + layout->transport + offsetof(struct udphdr, check)))
		checks.l4_ok = checks.ipv4;
	else if (checks.tcp || checks.udp)
		checks.l4_ok = checksum_transport(frame, layout) == UINT16_MAX;
	return checks;
}

/* Where the payload starts, or 0 unless the frame holds a whole TCP or UDP header. */
static size_t payload_offset(const uint8_t *frame, const struct frame_layout *layout)
{
	struct tcphdr tcp;
	size_t offset;

	if (is_udp(layout))
		return layout->transport + sizeof(struct udphdr);
	if (!is_tcp(layout))
		return 0;
	memcpy(&tcp, frame + layout->transport, sizeof(tcp));
	offset = layout->transport + (size_t)tcp.doff * 4;
	return offset >= layout->transport + sizeof(tcp) && offset <= layout->end ? offset : 0;
}

bool segmenter_init(struct segmenter *segmenter, const uint8_t *frame, size_t size,
		    const struct frame_layout *layout, uint16_t mss)
{
	size_t header_size = payload_offset(frame, layout);

	if (!header_size || layout->truncated)
		return false;
	*segmenter = (struct segmenter){
		.frame = frame,
		.layout = *layout,
		.header_size = header_size,
		.mss = mss,
		.count = MAX(1, howmany(size - header_size, mss)),
	};
	/* The length in the IP header does not count: for UDP, Linux gives that of one segment. */
	segmenter->layout.end = size;
	return true;
}

size_t segmenter_size(const struct segmenter *segmenter)
{
	size_t rest = segmenter->layout.end - segmenter->done * segmenter->mss;

	return MIN(rest, segmenter->header_size + segmenter->mss);
}

static void renumber_ip(uint8_t *frame, const struct frame_layout *layout, unsigned int index)
{
	uint8_t *ip = frame + layout->network, *id = ip + offsetof(struct iphdr, id);
	size_t length = layout->end - layout->network;

	if (layout->ethertype == ETHERTYPE_IP) {
		store_be16(ip + offsetof(struct iphdr, tot_len), length);
		store_be16(id, load_be16(id) + index);
	} else {
		store_be16(ip + offsetof(struct ip6_hdr, ip6_plen),
			   length - sizeof(struct ip6_hdr));
	}
}

static void renumber_tcp(uint8_t *header, const struct segmenter *segmenter)
{
	struct tcphdr tcp;

	memcpy(&tcp, header, sizeof(tcp));
	tcp.th_seq = htonl(ntohl(tcp.th_seq) + segmenter->done * segmenter->mss);
	if (segmenter->done)
		tcp.th_flags &= ~TCP_FLAG_CWR;
	if (segmenter->done + 1 < segmenter->count)
		tcp.th_flags &= ~(TH_FIN | TH_PUSH);
	memcpy(header, &tcp, sizeof(tcp));
}

void segmenter_next(struct segmenter *segmenter, uint8_t *out)
{
	size_t headers = segmenter->header_size, offset = segmenter->done * segmenter->mss;
	struct frame_layout layout = segmenter->layout;
	uint8_t *transport = out + layout.transport;

	layout.end = segmenter_size(segmenter);
	memcpy(out, segmenter->frame, headers);
	memcpy(out + headers, segmenter->frame + headers + offset, layout.end - headers);
	renumber_ip(out, &layout, segmenter->done);
	if (layout.protocol == IPPROTO_TCP)
		renumber_tcp(transport, segmenter);
	else
		store_be16(transport + offsetof(struct udphdr, len), layout.end - layout.transport);
	segmenter->done++;

	checksum_insert_ipv4(out, &layout);
	checksum_insert_transport(out, &layout);
}
