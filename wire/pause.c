/*
 * Stands in for a fabric's pause frames, for traffic that has no acknowledgements to go by: the
 * kernel tells how full the socket of a peer on loopback is, and the switch how full a queue is.
 */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include "wire/socket.h"
#include "wire/switch/port.h"

static bool is_watchable(const struct gid *peer)
{
	return gid_is_ipv4(peer) && gid_is_loopback(peer);
}

struct link_backlog socket_backlog(int diag_fd, const struct udp_endpoint *local,
				   const struct udp_endpoint *peer)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST },
		{ AF_INET, IPPROTO_UDP,
		  .id = { htons(local->port), htons(peer->port),
			  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply;

	if (!is_watchable(&peer->addr))
		return (struct link_backlog){ .is_known = false };
	memcpy(request.body.id.idiag_src, &local->addr.raw[GID_IPV4_OFFSET],
	       sizeof(struct in_addr));
	memcpy(request.body.id.idiag_dst, &peer->addr.raw[GID_IPV4_OFFSET], sizeof(struct in_addr));
	if (send(diag_fd, &request, sizeof(request), 0) < 0 ||
	    recv(diag_fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
	    reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return (struct link_backlog){ .is_known = false };
	return (struct link_backlog){ .cost = reply.body.idiag_rqueue, .is_known = true };
}

struct link_backlog link_backlog(struct link *link, const struct route *route)
{
	uint16_t port = link->config.udp_port;

	if (!link_is_switched(link))
		return socket_backlog(link->pause.fd,
				      &(struct udp_endpoint){ link->info.addr, port },
				      &(struct udp_endpoint){ route->dst, port });
	link->now = monotonic_now();
	return port_backlog(link, route, link->now);
}

uint32_t link_admit(struct link *link, const struct route *route, uint32_t length, uint32_t count,
		    bool all_sent)
{
	const struct gid *peer = &route->dst;
	uint32_t cost = link_cost(length), window = MAX(link->info.window, cost), admitted = 0;

	if (link->config.offline || link_loops_back(link, route) ||
	    !(link_is_switched(link) || is_watchable(peer)))
		return count;
	if (!gid_equal(&link->pause.peer, peer))
		link->pause.credit = 0;
	if (link->pause.credit < cost && all_sent) {
		uint32_t backlog = link_backlog(link, route).cost;

		link->pause.peer = *peer;
		link->pause.credit = window - MIN(window, backlog);
	}
	for (; admitted < count && link->pause.credit >= cost; admitted++)
		link->pause.credit -= cost;
	return admitted;
}
