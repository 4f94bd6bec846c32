/* Takes datagrams from the sockets, splits those that hold many packets (GRO), and checks them. */
#include <netinet/udp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "wire/capture.h"
#include "wire/socket.h"
#include "wire/switch/port.h"

#define INBOX_DATAGRAMS 16
#define READY_GROUPS 8

struct inbox {
	struct mmsghdr messages[INBOX_DATAGRAMS];
	struct datagram_slot {
		struct sockaddr_storage peer;
		struct iovec piece;
		/* The segment size, the overflow count, the traffic class and the hop limit. */
		_Alignas(struct cmsghdr) uint8_t control[4 * CMSG_SPACE(sizeof(int))];
	} slots[INBOX_DATAGRAMS];
	uint8_t data[INBOX_DATAGRAMS][64 * KiB];
};

static void prepare_slot(struct inbox *inbox, int index)
{
	struct datagram_slot *slot = &inbox->slots[index];

	slot->piece = (struct iovec){ inbox->data[index], sizeof(inbox->data[index]) };
	inbox->messages[index].msg_hdr = (struct msghdr){
		.msg_name = &slot->peer,
		.msg_namelen = sizeof(slot->peer),
		.msg_iov = &slot->piece,
		.msg_iovlen = 1,
		.msg_control = slot->control,
		.msg_controllen = sizeof(slot->control),
	};
}

struct inbox *inbox_new(void)
{
	struct inbox *inbox = xzalloc(sizeof(*inbox));

	for (int i = 0; i < INBOX_DATAGRAMS; i++)
		prepare_slot(inbox, i);
	return inbox;
}

bool batch_takes(const struct batch *batch, const struct route *route, const struct packet *packet)
{
	return batch->count < LINK_BURST_PACKETS &&
	       batch->bytes + packet->length <= LINK_BURST_BYTES &&
	       !memcmp(&batch->route, route, sizeof(*route));
}

void batch_add(struct batch *batch, const struct route *route, const struct packet *packet)
{
	if (!batch->count) {
		batch->route = *route;
		batch->bytes = 0;
	}
	batch->packets[batch->count++] = *packet;
	batch->bytes += packet->length;
}

void receive_flush(struct link *link)
{
	struct batch *batch = &link->received;

	if (batch->count)
		link->ops->receive(link->nic, &batch->route, batch->packets, batch->count);
	batch->count = 0;
}

/*
 * Only a NIC can hold its own address and port. Between hosts the source port is entropy, but on
 * loopback any other one means that some other program is posing as a peer.
 */
static bool source_port_allowed(const struct link *link, const struct envelope *envelope)
{
	const struct route *route = &envelope->route;

	return link_is_switched(link) || route->src_port == envelope->dst_port ||
	       !(gid_is_loopback(&route->src) || gid_is_loopback(&route->dst));
}

void receive_packet(struct link *link, const struct route *route, const struct packet *packet)
{
	if (packet->length > link->info.mtu) {
		link_drop(
			link, LINK_DROP_OVERSIZE, packet->dest_qpn,
			"a packet of %u bytes from %s exceeds the port's active MTU of %u; lower the peer's path MTU, or raise %s",
			packet->length, gid_format(&route->src).text, link->info.mtu,
			link_mtu_setting(link));
		return;
	}
	if (!batch_takes(&link->received, route, packet))
		receive_flush(link);
	batch_add(&link->received, route, packet);
}

void receive_datagram(struct link *link, struct envelope *envelope, const uint8_t *data,
		      size_t size)
{
	const struct route *route = &envelope->route;
	struct packet packet;
	const char *defect = packet_parse(data, size, &packet);

	if (!source_port_allowed(link, envelope)) {
		link_drop(link, LINK_DROP_SOURCE_PORT, 0,
			  "a packet from %s has source port %u; on loopback it must be %u",
			  gid_format(&route->src).text, route->src_port, envelope->dst_port);
	} else if (size >= BTH_SIZE + ICRC_SIZE && size <= MAX_DATAGRAM &&
		   !icrc_verify(envelope, data, size)) {
		link_drop(link, LINK_DROP_ICRC, 0, "a packet from %s has a wrong ICRC",
			  gid_format(&route->src).text);
	} else if (defect) {
		link_drop(link, LINK_DROP_MALFORMED, packet.dest_qpn,
			  "a packet of %zu bytes from %s, opcode %#x, is malformed: %s", size,
			  gid_format(&route->src).text, packet.opcode, defect);
	} else if (unlikely(data[V1_MARK_BYTE] & V1_MARK) && !link_is_switched(link)) {
		struct route v1 = *route;

		v1.roce_v1 = true;
		receive_packet(link, &v1, &packet);
	} else {
		receive_packet(link, route, &packet);
	}
}

void link_inject(struct link *link, const struct route *route, const uint8_t *data, size_t size)
{
	struct envelope envelope = { .route = *route, .dst_port = link->config.udp_port };

	envelope.id_known = link_is_switched(link);
	receive_datagram(link, &envelope, data, size);
	receive_flush(link);
}

static void report_overflows(struct link *link, struct inlet *inlet, uint32_t total)
{
	for (; inlet->overflows != total; inlet->overflows++)
		link->ops->dropped(link->nic, LINK_DROP_OVERFLOW, 0,
				   "the socket's receive buffer was full; raise net.core.rmem_max");
}

#define CONTROL(level, type) ((level) << 16 | (type))

/* Returns the size of the segments, or 0 if the datagram is one packet. */
static size_t read_controls(struct link *link, struct inlet *inlet, struct msghdr *message,
			    struct route *route)
{
	size_t segment = 0;

	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		uint32_t value = *CMSG_DATA(c);

		if (c->cmsg_len == CMSG_LEN(sizeof(value)))
			memcpy(&value, CMSG_DATA(c), sizeof(value));
		switch (CONTROL(c->cmsg_level, c->cmsg_type)) {
		case CONTROL(SOL_UDP, UDP_GRO):
			segment = value;
			break;
		case CONTROL(SOL_SOCKET, SO_RXQ_OVFL):
			report_overflows(link, inlet, value);
			break;
		case CONTROL(SOL_IP, IP_TOS):
			route->traffic_class = value;
			break;
		case CONTROL(SOL_IPV6, IPV6_FLOWINFO):
			route->traffic_class = ntohl(value) >> 20;
			route->flow_label = ntohl(value) & FLOW_LABEL_MASK;
			break;
		case CONTROL(SOL_IP, IP_TTL):
		case CONTROL(SOL_IPV6, IPV6_HOPLIMIT):
			route->hop_limit = value;
			break;
		default:
			break;
		}
	}
	return segment;
}

static void take_datagram(struct link *link, struct inlet *inlet, struct mmsghdr *message)
{
	struct envelope envelope = { .route.dst = inlet->addr, .dst_port = link->config.udp_port };
	struct route *route = &envelope.route;
	struct capture *capture = link->config.capture;
	uint8_t *data = message->msg_hdr.msg_iov->iov_base;
	size_t left = message->msg_len;
	size_t segment = read_controls(link, inlet, &message->msg_hdr, route) ?: left;

	gid_from_sockaddr(message->msg_hdr.msg_name, &route->src, &route->src_port);
	/* Our own multicasts have been looped back already. */
	if (inlet != &link->socket && gid_equal(&route->src, &link->info.addr))
		return;
	if (capture && !capture_wants_received(capture, link, &envelope))
		capture = NULL;
	do {
		size_t size = MIN(segment, left);

		receive_datagram(link, &envelope, data, size);
		if (unlikely(capture))
			capture_add(capture, &envelope, data, size);
		envelope.id++;
		data += size;
		left -= size;
	} while (left);
	if (segment < message->msg_len && message->msg_len <= 2 * segment)
		delayed_ack_restore_order(&link->received);
}

static unsigned int poll_inlet(struct link *link, struct inlet *inlet)
{
	struct inbox *inbox = link->inbox;
	int count = recvmmsg(inlet->fd, inbox->messages, INBOX_DATAGRAMS, 0, NULL);

	for (int i = 0; i < count; i++) {
		take_datagram(link, inlet, &inbox->messages[i]);
		prepare_slot(inbox, i);
	}
	receive_flush(link);
	return MAX(count, 0);
}

static unsigned int poll_groups(struct link *link)
{
	struct epoll_event ready[READY_GROUPS];
	int count = epoll_wait(link->info.group_fd, ready, READY_GROUPS, 0);
	unsigned int datagrams = 0;

	for (int i = 0; i < count; i++)
		for (unsigned int group = 0; group < link->group_count; group++)
			if (link->groups[group].fd == ready[i].data.fd)
				datagrams += poll_inlet(link, &link->groups[group]);
	return datagrams;
}

unsigned int link_poll(struct link *link)
{
	unsigned int datagrams;

	if (link_is_switched(link))
		return port_poll(link);
	datagrams = link->config.offline ? 0 : poll_inlet(link, &link->socket);
	if (link->queue)
		datagrams += port_poll(link);
	return link->group_count ? datagrams + poll_groups(link) : datagrams;
}
