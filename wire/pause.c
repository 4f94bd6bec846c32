/*
 * Stands in for a fabric's pause frames, for traffic that has no acknowledgements to go by: the
 * kernel tells how full the socket of a peer on loopback is.
 */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include "wire/link_private.h"

/* In the units of link_cost(). 0 if there is no such socket, or the kernel will not say. */
static uint32_t backlog_of(const struct link *link, const struct gid *peer)
{
	uint16_t port = htons(link->config.udp_port);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST },
		{ AF_INET, IPPROTO_UDP,
		  .id = { port, port,
			  .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
	};
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply;

	memcpy(request.body.id.idiag_src, &link->info.addr.raw[12], sizeof(struct in_addr));
	memcpy(request.body.id.idiag_dst, &peer->raw[12], sizeof(struct in_addr));
	if (send(link->pause.fd, &request, sizeof(request), 0) < 0 ||
	    recv(link->pause.fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
	    reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return 0;
	return reply.body.idiag_rqueue;
}

uint32_t link_admit(struct link *link, const struct gid *peer, uint32_t length, uint32_t count,
		    bool all_sent)
{
	uint32_t cost = link_cost(length), window = MAX(link->info.window, cost), admitted = 0;

	if (link->config.offline || link_is_local(link, peer) || !gid_is_loopback(peer) ||
	    !gid_is_ipv4(peer))
		return count;
	if (!gid_equal(&link->pause.peer, peer))
		link->pause.credit = 0;
	if (link->pause.credit < cost && all_sent) {
		uint32_t backlog = backlog_of(link, peer);

		link->pause.peer = *peer;
		link->pause.credit = window - MIN(window, backlog);
	}
	for (; admitted < count && link->pause.credit >= cost; admitted++)
		link->pause.credit -= cost;
	return admitted;
}
