/* Sends packets through the socket, as few large datagrams that the kernel splits (GSO). */
#include <errno.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include "wire/capture.h"
#include "wire/link_private.h"
#include "wire/socket.h"

/* The traffic class, the hop limit, the flow label and the segment size. */
struct control {
	_Alignas(struct cmsghdr) uint8_t data[4 * CMSG_SPACE(sizeof(int))];
};

struct outbox {
	struct sockaddr_storage peer;
	struct mmsghdr messages[LINK_BURST_PACKETS];
	struct control controls[LINK_BURST_PACKETS];
	struct iovec datagrams[LINK_BURST_PACKETS];
	/* The kernel copies one long vector quicker than it gathers two for each packet. */
	uint8_t data[LINK_BURST_PACKETS * MAX_DATAGRAM];
};

struct outbox *outbox_new(void)
{
	return xzalloc(sizeof(struct outbox));
}

static struct msghdr *start_message(struct link *link, unsigned int index,
				    const struct route *route)
{
	struct outbox *outbox = link->outbox;
	struct msghdr *message = &outbox->messages[index].msg_hdr;
	int traffic_class = route->traffic_class, hop_limit = route->hop_limit;
	uint32_t flow_label = htonl(route->flow_label & FLOW_LABEL_MASK);
	bool ipv4 = gid_is_ipv4(&route->dst);
	int level = ipv4 ? SOL_IP : SOL_IPV6;

	*message = (struct msghdr){
		.msg_name = &outbox->peer,
		.msg_namelen = gid_to_sockaddr(&route->dst, link->config.udp_port, &outbox->peer),
		.msg_iov = &outbox->datagrams[index],
		.msg_iovlen = 1,
		.msg_control = &outbox->controls[index],
	};
	if (traffic_class)
		socket_add_control(message, level, ipv4 ? IP_TOS : IPV6_TCLASS, &traffic_class,
				   sizeof(int));
	if (hop_limit)
		socket_add_control(message, level, ipv4 ? IP_TTL : IPV6_HOPLIMIT, &hop_limit,
				   sizeof(int));
	if (flow_label && !ipv4)
		socket_add_control(message, level, IPV6_FLOWINFO, &flow_label, sizeof(flow_label));
	return message;
}

/* How many packets can share a datagram: all are of one size, but the last may be shorter. */
static unsigned int count_segments(const struct packet *packets, unsigned int count)
{
	size_t first = packet_size(packets);
	unsigned int segments = 1;

	count = MIN(count, MIN(GSO_MAX_SEGMENTS, GSO_MAX_BYTES / first));
	while (segments < count) {
		size_t size = packet_size(&packets[segments]);

		segments += size <= first;
		if (size != first)
			break;
	}
	return segments;
}

/*
 * Returns their size. Each ICRC is one packet behind the copying, because bytes that have only just
 * been stored are slow to read back.
 */
static size_t build_segments(struct link *link, struct envelope *envelope,
			     const struct packet *packets, unsigned int count, uint8_t *out)
{
	size_t size = datagram_fill(envelope, packets, out), total = 0;

	for (unsigned int i = 0; i < count; i++) {
		uint8_t *data = out + total;
		size_t next_size =
			i + 1 < count ? datagram_fill(envelope, &packets[i + 1], data + size) : 0;

		envelope->id = i;
		icrc_write(envelope, data, size);
		if (unlikely(link->config.capture))
			capture_add(link->config.capture, envelope, data, size);
		total += size;
		size = next_size;
	}
	return total;
}

/*
 * `segments` holds the number of packets in each message. Returns how many packets are done with:
 * all, unless the rest must be built again without GSO.
 */
static unsigned int send_messages(struct link *link, const struct route *route, uint32_t src_qpn,
				  const uint8_t *segments, unsigned int count)
{
	unsigned int packets = 0;

	for (unsigned int done = 0; done < count;) {
		int sent =
			sendmmsg(link->socket.fd, link->outbox->messages + done, count - done, 0);
		int err = errno;

		/* Before Linux 6.11 only an interface that offloads checksums takes GSO. */
		if (sent < 0 && err == EIO && segments[done] > 1) {
			link->config.no_gso = true;
			break;
		}
		for (unsigned int i = 0; sent < 0 && i < segments[done]; i++)
			link_drop(link, LINK_DROP_SEND, src_qpn, "cannot send from %s to %s: %s",
				  gid_format(&route->src).text, gid_format(&route->dst).text,
				  strerror(err));
		for (int i = 0; i < MAX(sent, 1); i++)
			packets += segments[done++];
	}
	return packets;
}

static unsigned int transmit_burst(struct link *link, const struct route *route, uint32_t src_qpn,
				   const struct packet *packets, unsigned int count)
{
	uint8_t *unused = link->outbox->data;
	struct envelope envelope = link_envelope(link, route);
	uint8_t segments[LINK_BURST_PACKETS];
	unsigned int messages = 0;

	while (count) {
		struct msghdr *message = start_message(link, messages, &envelope.route);
		unsigned int taken = link->config.no_gso ? 1 : count_segments(packets, count);
		uint16_t size = packet_size(packets);

		if (taken > 1)
			socket_add_control(message, SOL_UDP, UDP_SEGMENT, &size, sizeof(size));
		message->msg_iov->iov_base = unused;
		message->msg_iov->iov_len = build_segments(link, &envelope, packets, taken, unused);
		unused += message->msg_iov->iov_len;
		segments[messages++] = taken;
		packets += taken;
		count -= taken;
	}
	return send_messages(link, route, src_qpn, segments, messages);
}

void transmit_packets(struct link *link, const struct route *route, uint32_t src_qpn,
		      const struct packet *packets, unsigned int count)
{
	for (unsigned int done = 0; done < count;)
		done += transmit_burst(link, route, src_qpn, packets + done,
				       MIN(count - done, LINK_BURST_PACKETS));
}

void transmit_datagram(struct link *link, const struct route *route, uint32_t src_qpn,
		       const uint8_t *data, size_t size)
{
	struct msghdr *message = start_message(link, 0, route);

	*message->msg_iov = (struct iovec){ (void *)data, size };
	send_messages(link, route, src_qpn, &(uint8_t){ 1 }, 1);
}
