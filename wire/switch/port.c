/* A link's port on the switch: what it sends there, and which of what arrives is for it. */
#include "wire/switch/port.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "util/shortage.h"
#include "wire/socket.h"
#include "wire/switch/forward.h"
#include "wire/switch/offload.h"
#include "wire/switch/queue.h"

/* RoCEv2 keeps its entropy in the low 14 bits of the source port. */
#define SOURCE_PORT_BASE 0xc000
#define SOURCE_PORT_BITS 14

/* Random, because the switches of several daemons may be joined. */
static void choose_mac(uint8_t mac[ETH_ALEN])
{
	uint64_t seed = monotonic_now(), bits;

	if (getrandom(&bits, sizeof(bits), GRND_NONBLOCK) != sizeof(bits))
		bits = random_next(&seed);
	mac[0] = 0x0a; /* locally administered, and unlike those that gid_to_mac() gives */
	memcpy(mac + 1, &bits, ETH_ALEN - 1);
}

int port_plug(struct link *link, struct refusal *why)
{
	const struct link_config *config = &link->config;
	struct link_info *info = &link->info;
	int port;

	if (config->kind == LINK_NET) {
		info->addr = config->addr;
		info->prefix_length = config->prefix_length;
		gid_to_mac(&info->addr, info->mac);
	} else {
		choose_mac(info->mac);
	}
	port = switch_plug(config->ethernet_switch, info->mac, why);
	if (port < 0)
		return port;
	link->port = port;
	link->queue = switch_queue(config->ethernet_switch, port);
	if (config->kind == LINK_NET)
		link->neighbors = neighbors_new();
	info->link_local = gid_from_mac(info->mac);
	info->fd = queue_fd(link->queue);
	info->window = switch_window(config->ethernet_switch);
	link_set_mtu(link, MAX(ETH_DATA_LEN, config->mtu + ROCE_OVERHEAD));
	if (config->mtu)
		info->mtu = config->mtu;
	return 0;
}

int link_open_frames(struct link *link, struct refusal *why)
{
	struct ethernet_switch *sw = link->config.ethernet_switch;
	struct epoll_event readable = { .events = EPOLLIN, .data.fd = -1 };
	int port;

	if (link->queue)
		return 0;
	if (!sw)
		return refuse_as(why, NOTE_EMULATOR, "no-switch", EOPNOTSUPP,
				 "this NIC has no switch for Ethernet frames");
	port = switch_plug(sw, link->info.mac, why);
	if (port < 0)
		return port;
	if (epoll_ctl(link->info.group_fd, EPOLL_CTL_ADD, queue_fd(switch_queue(sw, port)),
		      &readable)) {
		switch_unplug(sw, port);
		return refuse_memory(why, "a port on the switch");
	}
	link->port = port;
	link->queue = switch_queue(sw, port);
	link->info.ethernet_mtu = MAX(ETH_DATA_LEN, link->info.mtu + ROCE_OVERHEAD);
	return 0;
}

void port_unplug(struct link *link)
{
	neighbors_free(link);
	switch_unplug(link->config.ethernet_switch, link->port);
}

void link_set_mac(struct link *link, const uint8_t mac[ETH_ALEN])
{
	memmove(link->info.mac, mac, ETH_ALEN);
	link->info.link_local = gid_from_mac(mac);
	switch_set_mac(link->config.ethernet_switch, link->port, mac);
}

void link_set_mtu(struct link *link, uint32_t ethernet_mtu)
{
	uint32_t room;

	link->info.ethernet_mtu = MIN(ethernet_mtu, MAX_ETHERNET_MTU);
	room = MAX(link->info.ethernet_mtu, MIN_MTU + ROCE_OVERHEAD) - ROCE_OVERHEAD;
	link->info.mtu = 1U << ilog2(MIN(room, MAX_PAYLOAD));
}

void link_set_down(struct link *link, bool down)
{
	link->down = down;
}

bool link_prefix_has(const struct link *link, const struct gid *addr)
{
	return link->info.kind == LINK_NET &&
	       gid_same_prefix(&link->info.addr, addr, link->info.prefix_length);
}

int link_check_route(const struct link *link, const struct route *route, struct refusal *why)
{
	const struct link_info *info = &link->info;
	bool link_local = gid_is_link_local(&route->dst);

	if (info->kind != LINK_NET || gid_is_multicast(&route->dst))
		return 0;
	if (!link_local && !link_prefix_has(link, &route->dst))
		return refuse(
			why, "outside-prefix", ENETUNREACH,
			"%s is outside of net=%s/%u, and the switch has no router; give both ends addresses in one prefix",
			gid_format(&route->dst).text, gid_format(&info->addr).text,
			info->prefix_length);
	if (link_local != gid_is_link_local(&route->src))
		return refuse(
			why, "no-neighbour", ETIMEDOUT,
			"no neighbour answers for %s from %s: only one of them is link-local; choose the GID index that has %s",
			gid_format(&route->dst).text, gid_format(&route->src).text,
			gid_format(link_local ? &info->link_local : &info->addr).text);
	return 0;
}

/* As rdma_flow_label_to_udp_sport() in Linux. */
static uint16_t source_port_of(uint32_t flow_label)
{
	flow_label &= FLOW_LABEL_MASK;
	return SOURCE_PORT_BASE | (flow_label ^ flow_label >> SOURCE_PORT_BITS);
}

void port_complete_route(const struct link *link, struct route *route)
{
	if (mac_is_zero(route->smac))
		memcpy(route->smac, link->info.mac, ETH_ALEN);
	if (mac_is_zero(route->dmac) && gid_is_multicast(&route->dst))
		gid_to_mac(&route->dst, route->dmac);
	if (link->config.kind == LINK_NET && link_is_local(link, &route->dst))
		memcpy(route->dmac, link->info.mac, ETH_ALEN);
	if (link->config.kind == LINK_NET && !route->hop_limit)
		route->hop_limit = DEFAULT_HOP_LIMIT;
	if (route->roce_v1)
		route->src_port = 0;
	else if (!route->src_port)
		route->src_port = source_port_of(route->flow_label);
	if (route_is_ipv4(route))
		route->flow_label = 0;
}

static void report_tunnel(struct link *link, uint32_t src_qpn, int err)
{
	if (err)
		link_drop(link, LINK_DROP_SEND, src_qpn, "cannot send to a peer of --vxlan: %s",
			  strerror(-err));
}

void port_transmit_frames(struct link *link, uint32_t src_qpn, const struct iovec *frames,
			  unsigned int count)
{
	report_tunnel(link, src_qpn,
		      switch_send_frames(link->config.ethernet_switch, link->port, frames, count));
}

static bool find_dmac(struct link *link, struct route *route)
{
	if (link->config.kind != LINK_NET || gid_is_multicast(&route->dst))
		return true;
	return neighbor_resolve(link, &route->dst, route->dmac);
}

void port_transmit_packets(struct link *link, const struct envelope *envelope, uint32_t src_qpn,
			   const struct packet *packets, unsigned int count)
{
	struct envelope addressed = *envelope;
	uint8_t frame[MAX_ROCE_FRAME];

	if (find_dmac(link, &addressed.route)) {
		report_tunnel(link, src_qpn,
			      switch_send_burst(link->config.ethernet_switch, link->port,
						&addressed, packets, count));
		return;
	}
	for (unsigned int i = 0; i < count; i++)
		neighbor_hold(link, &envelope->route.dst, src_qpn, frame,
			      frame_build(envelope, &packets[i], frame));
}

void port_transmit_datagram(struct link *link, const struct envelope *envelope, uint32_t src_qpn,
			    const uint8_t *data, size_t size)
{
	struct envelope addressed = *envelope;
	bool resolved = find_dmac(link, &addressed.route);
	uint8_t frame[MAX_ROCE_FRAME];
	size_t headers = frame_build_headers(&addressed, size, frame);

	memcpy(frame + headers, data, size);
	if (resolved)
		port_transmit_frames(link, src_qpn, &(struct iovec){ frame, headers + size }, 1);
	else
		neighbor_hold(link, &envelope->route.dst, src_qpn, frame, headers + size);
}

struct link_backlog port_backlog(struct link *link, const struct route *route, uint64_t now)
{
	struct route addressed = *route;

	port_complete_route(link, &addressed);
	if (!find_dmac(link, &addressed))
		return (struct link_backlog){
			.cost = neighbor_awaited(link, &route->dst) ? link->info.window : 0,
			.is_known = true,
		};
	return switch_backlog(link->config.ethernet_switch, link->port, addressed.dmac,
			      link->pause.fd, now);
}

static bool fits_mtu(struct link *link, const struct frame_layout *layout, size_t size)
{
	if (size - layout->network <= link->info.ethernet_mtu)
		return true;
	link_drop(
		link, LINK_DROP_OVERSIZE, 0,
		"a frame from %s carries %zu bytes, and the port's MTU is %u; give both ends the same MTU",
		mac_format(layout->route.smac).text, size - layout->network,
		link->info.ethernet_mtu);
	return false;
}

static void emit_frames(struct link *link, const struct send_offloads *offloads,
			const uint8_t dmac[ETH_ALEN], const struct iovec *frames,
			unsigned int count)
{
	bool loops = offloads->loop_back &&
		     (mac_is_multicast(dmac) ||
		      switch_port_has(link->config.ethernet_switch, link->port, dmac));

	port_transmit_frames(link, 0, frames, count);
	for (const struct iovec *frame = frames; loops && frame < frames + count; frame++) {
		struct frame_layout layout;
		struct frame_checks checks;

		if (!frame_parse(frame->iov_base, frame->iov_len, &layout))
			continue;
		checks = offload_check(frame->iov_base, &layout);
		offloads->loop_back(offloads->sender, frame->iov_base, frame->iov_len, &checks);
	}
}

static struct frames_sent send_segments(struct link *link, const struct send_offloads *offloads,
					struct segmenter *segmenter)
{
	struct frames_sent sent = { .frames = segmenter->count };
	struct iovec frames[GSO_MAX_SEGMENTS];
	uint8_t data[64 * KiB];

	while (segmenter->done < segmenter->count) {
		unsigned int count = 0;
		size_t used = 0;

		while (segmenter->done < segmenter->count && count < GSO_MAX_SEGMENTS &&
		       used + segmenter_size(segmenter) <= sizeof(data)) {
			frames[count] = (struct iovec){ data + used, segmenter_size(segmenter) };
			segmenter_next(segmenter, data + used);
			used += frames[count++].iov_len;
		}
		emit_frames(link, offloads, segmenter->frame, frames, count);
		sent.bytes += used;
	}
	return sent;
}

struct frames_sent link_send_frame(struct link *link, uint8_t *frame, size_t size,
				   const struct send_offloads *offloads)
{
	const struct frames_sent nothing = { 0 };
	struct frame_layout layout;
	struct segmenter segmenter;

	if (!frame_parse(frame, size, &layout)) {
		link_drop(link, LINK_DROP_SEND, 0,
			  "a frame of %zu bytes is too short for its Ethernet header", size);
		return nothing;
	}
	if (!offloads->mss) {
		if (!fits_mtu(link, &layout, size))
			return nothing;
		offload_checksums(frame, &layout, offloads);
		emit_frames(link, offloads, frame, &(struct iovec){ frame, size }, 1);
		return (struct frames_sent){ 1, size };
	}
	if (!segmenter_init(&segmenter, frame, size, &layout, offloads->mss)) {
		link_drop(
			link, LINK_DROP_SEND, 0,
			"cannot segment a frame of %zu bytes: it is not TCP or UDP over IPv4 or IPv6",
			size);
		return nothing;
	}
	if (!fits_mtu(link, &layout, segmenter_size(&segmenter)))
		return nothing;
	return send_segments(link, offloads, &segmenter);
}

/* A LINK_NET has one MAC, and is in no VLAN. A tag with an ID of 0 only gives a priority. */
static bool net_hears(const struct link *link, const struct route *route)
{
	return !(route->vlan & VLAN_ID_MASK) &&
	       (mac_is_multicast(route->dmac) || mac_equal(route->dmac, link->info.mac));
}

/* The switch floods what it cannot place, so RoCE for others arrives too. */
static bool wants_roce(const struct link *link, const struct route *route)
{
	if (!link_is_switched(link))
		return false;
	if (link->config.kind == LINK_NET && !net_hears(link, route))
		return false;
	if (gid_is_multicast(&route->dst))
		return link_has_joined(link, &route->dst);
	if (link->config.kind == LINK_NET)
		return link_is_local(link, &route->dst);
	return switch_port_has(link->config.ethernet_switch, link->port, route->dmac);
}

static void take_plain_frame(struct link *link, const uint8_t *frame, size_t size,
			     const struct frame_layout *layout)
{
	bool discovers = link->config.kind == LINK_NET && !link->down &&
			 net_hears(link, &layout->route) && !layout->truncated;
	struct frame_checks checks;

	if (!(discovers || link->ops->frame) || !fits_mtu(link, layout, size))
		return;
	if (discovers)
		discovery_receive(link, frame, size, layout);
	if (!link->ops->frame)
		return;
	checks = offload_check(frame, layout);
	receive_flush(link);
	link->ops->frame(link->nic, frame, size, &checks);
}

static void take_frame(struct link *link, const uint8_t *frame, size_t size)
{
	struct frame_layout layout;
	struct envelope envelope;

	if (!frame_parse(frame, size, &layout)) {
		link_drop(link, LINK_DROP_MALFORMED, 0,
			  "a frame of %zu bytes is too short for its Ethernet header", size);
	} else if (frame_is_roce(frame, &layout)) {
		size_t bth = frame_envelope(frame, &layout, &envelope);

		if (wants_roce(link, &envelope.route))
			receive_datagram(link, &envelope, frame + bth, layout.end - bth);
	} else {
		take_plain_frame(link, frame, size, &layout);
	}
}

static void take_entry(struct link *link, const struct queue_entry *entry)
{
	if (!entry->count)
		take_frame(link, entry->frame.iov_base, entry->frame.iov_len);
	else if (wants_roce(link, &entry->route))
		for (unsigned int i = 0; i < entry->count; i++)
			receive_packet(link, &entry->route, &entry->packets[i]);
}

unsigned int port_poll(struct link *link)
{
	unsigned int entries = 0;

	for (unsigned int lost = queue_refill(link->queue); lost; lost--)
		link->ops->dropped(link->nic, LINK_DROP_OVERFLOW, 0,
				   "the switch's queue for this port was full");
	for (size_t bytes = 0; bytes < LINK_BURST_BYTES; entries++) {
		const struct queue_entry *entry = queue_next(link->queue);

		if (!entry)
			break;
		take_entry(link, entry);
		bytes += entry->size;
	}
	receive_flush(link);
	queue_rearm(link->queue);
	return entries;
}
