/* The argument of --vxlan. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/parse.h"
#include "wire/switch/vxlan.h"

struct udp_endpoint_text udp_endpoint_format(const struct udp_endpoint *endpoint)
{
	struct udp_endpoint_text out;

	snprintf(out.text, sizeof(out.text), gid_is_ipv4(&endpoint->addr) ? "%s:%u" : "[%s]:%u",
		 gid_format(&endpoint->addr).text, endpoint->port);
	return out;
}

static bool parse_endpoint(const char *text, struct udp_endpoint *endpoint)
{
	bool bracketed = text[0] == '[';
	const char *start = text + bracketed, *end = strchr(start, bracketed ? ']' : ':'), *rest;
	char addr[INET6_ADDRSTRLEN];
	uint64_t port;

	endpoint->port = VXLAN_UDP_PORT;
	if (gid_parse(text, &endpoint->addr))
		return true;
	if (!end || (size_t)(end - start) >= sizeof(addr))
		return false;
	*(char *)mempcpy(addr, start, end - start) = '\0';
	if (!gid_parse(addr, &endpoint->addr))
		return false;
	rest = end + bracketed;
	if (!*rest)
		return true;
	if (*rest != ':' || !parse_number(rest + 1, &port) || !port || port > UINT16_MAX)
		return false;
	endpoint->port = port;
	return true;
}

static int read_endpoint(const char *text, struct udp_endpoint *endpoint, struct refusal *why)
{
	if (!parse_endpoint(text, endpoint))
		return refuse(
			why, "bad-vxlan", EINVAL,
			"'%s' is not an address such as 192.0.2.1, 192.0.2.1:4789 or [2001:db8::1]:4789",
			text);
	if (!gid_is_unicast(&endpoint->addr) || gid_is_link_local(&endpoint->addr))
		return refuse(
			why, "bad-vxlan", EINVAL,
			"%s is a wildcard, multicast or link-local address; give a routable one of one host",
			text);
	return 0;
}

static bool same_endpoint(const struct udp_endpoint *a, const struct udp_endpoint *b)
{
	return gid_equal(&a->addr, &b->addr) && a->port == b->port;
}

static int add_peer(struct vxlan_config *config, const char *text, struct refusal *why)
{
	struct udp_endpoint peer;
	int err = read_endpoint(text, &peer, why);
	bool repeated;

	if (err)
		return err;
	if (config->peer_count == VXLAN_MAX_PEERS)
		return refuse(why, "bad-vxlan", EINVAL, "%s is one more than the limit of %u peers",
			      text, VXLAN_MAX_PEERS);
	if (gid_is_ipv4(&peer.addr) != gid_is_ipv4(&config->local.addr) ||
	    (gid_is_loopback(&config->local.addr) && !gid_is_loopback(&peer.addr)))
		return refuse(
			why, "bad-vxlan", EINVAL,
			"the peer %s cannot be reached from %s; give a local address on its network",
			text, gid_format(&config->local.addr).text);
	repeated = same_endpoint(&peer, &config->local);
	for (unsigned int i = 0; i < config->peer_count; i++)
		repeated |= same_endpoint(&peer, &config->peers[i]);
	if (repeated)
		return refuse(why, "bad-vxlan", EINVAL,
			      "%s is named twice; each end needs an address or a port of its own",
			      udp_endpoint_format(&peer).text);
	config->peers[config->peer_count++] = peer;
	return 0;
}

int vxlan_parse(const char *text, struct vxlan_config *config, struct refusal *why)
{
	char *copy = xasprintf("%s", text), *rest = copy;
	int err;

	*config = (struct vxlan_config){ 0 };
	err = read_endpoint(strsep(&rest, ","), &config->local, why);
	if (!err && !rest)
		err = refuse(why, "bad-vxlan", EINVAL,
			     "'%s' names no peer; the form is LOCAL,PEER[,PEER]...", text);
	while (!err && rest)
		err = add_peer(config, strsep(&rest, ","), why);
	free(copy);
	return err ? refusal_prefix(why, "--vxlan: ") : 0;
}
