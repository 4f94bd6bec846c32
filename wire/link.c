#include <errno.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "util/prefetch.h"
#include "util/shortage.h"
#include "wire/capture.h"
#include "wire/socket.h"
#include "wire/switch/port.h"

/* Takes over `fd`. */
static void inlet_open(struct link *link, struct inlet *inlet, const struct gid *addr, int fd)
{
	*inlet = (struct inlet){ .addr = *addr, .fd = fd };
	if (link->config.capture)
		capture_attach(link->config.capture, link, addr, link->config.udp_port);
}

static void inlet_close(struct link *link, const struct inlet *inlet)
{
	if (link_is_switched(link))
		return;
	if (link->config.capture)
		capture_detach(link->config.capture, link, &inlet->addr);
	close(inlet->fd);
}

static int go_online(struct link *link, struct refusal *why)
{
	link->info.group_fd = epoll_create1(EPOLL_CLOEXEC);
	if (link->info.group_fd < 0)
		return refuse(why, "daemon-resources", errno,
			      "cannot create an epoll descriptor: %m");
	link->info.fd = socket_open(&link->config, &link->info, why);
	if (link->info.fd < 0)
		return link->info.fd;
	inlet_open(link, &link->socket, &link->info.addr, link->info.fd);
	link->outbox = outbox_new();
	link->inbox = inbox_new();
	return 0;
}

int link_open(const struct link_config *config, struct link **out, struct refusal *why)
{
	struct link *link = xzalloc(sizeof(*link));
	int err = 0;

	link->config = *config;
	if (!config->udp_port || config->kind != LINK_SOCKET)
		link->config.udp_port = ROCE_UDP_PORT;
	link->info.kind = config->kind;
	link->info.fd = link->info.group_fd = link->pause.fd = -1;
	if (!config->offline)
		link->pause.fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (config->kind != LINK_SOCKET)
		err = port_plug(link, why);
	else if (config->offline)
		socket_pretend(config, &link->info);
	else
		err = go_online(link, why);
	if (err)
		link_close(link);
	else
		*out = link;
	return err;
}

void link_attach(struct link *link, const struct link_ops *ops, void *nic)
{
	link->ops = ops;
	link->nic = nic;
}

void link_close(struct link *link)
{
	if (link->queue)
		port_unplug(link);
	for (unsigned int i = 0; i < link->group_count; i++)
		inlet_close(link, &link->groups[i]);
	if (link->info.fd >= 0)
		inlet_close(link, &link->socket);
	if (link->info.group_fd >= 0)
		close(link->info.group_fd);
	if (link->pause.fd >= 0)
		close(link->pause.fd);
	timer_stop(&link->timers, &link->delayed_ack.timer);
	impair_fini(link);
	free(link->outbox);
	free(link->inbox);
	free(link);
}

void link_prefetch(const struct link *link)
{
	PREFETCH_OBJECT(link->now);
}

const struct link_info *link_info(const struct link *link)
{
	return &link->info;
}

int link_read_interface(const struct link *link, struct interface_state *state, struct refusal *why)
{
	return socket_read_interface(&link->config, &link->info, state, why);
}

int link_follow(struct link *link, const struct interface_state *state, struct refusal *why)
{
	struct gid before = link->info.addr;
	int err = socket_follow(&link->config, &link->info, state, why);

	if (gid_equal(&before, &link->info.addr))
		return err;
	if (link->config.capture)
		capture_detach(link->config.capture, link, &before);
	inlet_open(link, &link->socket, &link->info.addr, link->info.fd);
	return err;
}

bool link_is_local(const struct link *link, const struct gid *addr)
{
	if (link->config.kind == LINK_GUEST)
		return false;
	return gid_equal(addr, &link->info.addr) || gid_equal(addr, &link->info.link_local);
}

bool link_loops_back(const struct link *link, const struct route *route)
{
	if (link->config.kind != LINK_GUEST)
		return link_is_local(link, &route->dst);
	return mac_equal(route->dmac, link->info.mac) ||
	       (!mac_is_zero(route->smac) && mac_equal(route->dmac, route->smac));
}

const char *link_mtu_setting(const struct link *link)
{
	return link->config.kind == LINK_GUEST ? "the interface's MTU" : "mtu=";
}

static bool socket_reaches(const struct link *link, const struct gid *addr)
{
	return !link->config.offline && gid_is_ipv4(addr) == gid_is_ipv4(&link->info.addr);
}

int link_join(struct link *link, const struct gid *group)
{
	int fd;

	if (!link_is_switched(link) && !socket_reaches(link, group))
		return 0;
	if (link->group_count == LINK_MAX_GROUPS)
		return -ENOMEM;
	if (link_is_switched(link)) {
		link->groups[link->group_count++] = (struct inlet){ .addr = *group, .fd = -1 };
		return 0;
	}
	fd = socket_open_group(&link->config, &link->info, group);
	if (fd < 0)
		return fd;
	if (descriptor_is_reserved(fd, RESERVE_FROM_OBJECTS)) {
		close(fd);
		return -EMFILE;
	}
	if (epoll_ctl(link->info.group_fd, EPOLL_CTL_ADD, fd,
		      &(struct epoll_event){ .events = EPOLLIN, .data.fd = fd })) {
		close(fd);
		return -ENOMEM;
	}
	inlet_open(link, &link->groups[link->group_count++], group, fd);
	return 0;
}

void link_leave(struct link *link, const struct gid *group)
{
	for (unsigned int i = 0; i < link->group_count; i++) {
		if (gid_equal(&link->groups[i].addr, group)) {
			inlet_close(link, &link->groups[i]);
			link->groups[i] = link->groups[--link->group_count];
			return;
		}
	}
}

bool link_has_joined(const struct link *link, const struct gid *group)
{
	for (unsigned int i = 0; i < link->group_count; i++)
		if (gid_equal(&link->groups[i].addr, group))
			return true;
	return false;
}

void link_drop(struct link *link, enum link_drop kind, uint32_t qpn, const char *format, ...)
{
	struct refusal why;
	va_list args;

	va_start(args, format);
	vsnprintf(why.text, sizeof(why.text), format, args);
	va_end(args);
	link->ops->dropped(link->nic, kind, qpn, why.text);
}

struct envelope link_envelope(const struct link *link, const struct route *route)
{
	struct envelope envelope = { .route = *route, .dst_port = link->config.udp_port };

	if (link_is_switched(link)) {
		port_complete_route(link, &envelope.route);
		envelope.id_known = true;
	} else {
		envelope.route.src_port = link->config.udp_port;
		envelope.route.roce_v1 = false;
		envelope.stands_for_v1 = route->roce_v1;
		/* No router forwards RoCE v1. */
		if (route->roce_v1)
			envelope.route.hop_limit = 1;
	}
	return envelope;
}

static void capture_datagram(struct link *link, const struct envelope *envelope, uint8_t *data,
			     size_t size)
{
	if (link->config.capture)
		capture_add(link->config.capture, envelope, data, size);
}

static void capture_packets(struct link *link, const struct route *route,
			    const struct packet *packets, unsigned int count)
{
	struct envelope envelope = link_envelope(link, route);
	uint8_t data[MAX_DATAGRAM];

	for (unsigned int i = 0; i < count; i++)
		capture_datagram(link, &envelope, data,
				 datagram_build(&envelope, &packets[i], data));
}

enum way {
	WAY_LOOP = 1 << 0,
	WAY_SOCKET = 1 << 1,
	WAY_SWITCH = 1 << 2,
};

static unsigned int ways_of(const struct link *link, const struct route *route)
{
	unsigned int ways = 0;

	if (link_loops_back(link, route))
		return WAY_LOOP;
	if (gid_is_multicast(&route->dst))
		ways |= WAY_LOOP;
	if (link_is_switched(link)) {
		if (route->roce_v1 || gid_is_ipv4(&route->src) == gid_is_ipv4(&route->dst))
			ways |= WAY_SWITCH;
	} else if (socket_reaches(link, &route->dst) && gid_equal(&route->src, &link->info.addr)) {
		ways |= WAY_SOCKET;
	}
	return ways;
}

void link_emit(struct link *link, const struct route *route, uint32_t src_qpn,
	       const struct packet *packets, unsigned int count)
{
	unsigned int ways = ways_of(link, route);
	struct envelope envelope;

	if (link_is_switched(link)) {
		envelope = link_envelope(link, route);
		route = &envelope.route;
	}
	if (ways & WAY_SWITCH)
		port_transmit_packets(link, &envelope, src_qpn, packets, count);
	else if (ways & WAY_SOCKET)
		delayed_ack_transmit(link, route, src_qpn, packets, count);
	else if (unlikely(ways && link->config.capture))
		capture_packets(link, route, packets, count);
	if (ways & WAY_LOOP)
		link->ops->receive(link->nic, route, packets, count);
	for (unsigned int i = 0; !ways && i < count; i++)
		link_drop(link, LINK_DROP_SEND, src_qpn, "there is no route from %s to %s",
			  gid_format(&route->src).text, gid_format(&route->dst).text);
}

void link_emit_corrupt(struct link *link, const struct route *route, uint32_t src_qpn,
		       const struct packet *packet, uint32_t bit)
{
	struct envelope envelope = link_envelope(link, route);
	unsigned int ways = ways_of(link, route);
	uint8_t data[MAX_DATAGRAM];
	size_t size = datagram_build(&envelope, packet, data);

	icrc_corrupt(&envelope, data, size, bit);
	if (ways & WAY_SWITCH)
		port_transmit_datagram(link, &envelope, src_qpn, data, size);
	else
		capture_datagram(link, &envelope, data, size);
	if (ways & WAY_SOCKET)
		transmit_datagram(link, &envelope.route, src_qpn, data, size);
	if (ways & WAY_LOOP)
		link_inject(link, &envelope.route, data, size);
}

void link_send(struct link *link, const struct route *route, uint32_t src_qpn,
	       const struct packet *packets, unsigned int count, uint64_t now)
{
	link->now = now;
	for (unsigned int start = 0, end; start < count; start = end + 1) {
		for (end = start; end < count && packets[end].length <= link->info.mtu;)
			end++;
		if (unlikely(link->judge))
			impair_packets(link, route, src_qpn, packets + start, end - start, now);
		else if (end > start)
			link_emit(link, route, src_qpn, packets + start, end - start);
		if (end < count)
			link_drop(
				link, LINK_DROP_OVERSIZE, src_qpn,
				"a packet of %u bytes exceeds the port's active MTU of %u; lower the path MTU, or raise %s",
				packets[end].length, link->info.mtu, link_mtu_setting(link));
	}
}
