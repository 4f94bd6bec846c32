#include "wire/addr.h"

#include <arpa/inet.h>
#include <stdio.h>

static const uint8_t ipv4_prefix[GID_IPV4_OFFSET] = { [10] = 0xff, 0xff };
static const uint8_t link_local_prefix[8] = { 0xfe, 0x80 };

/* Locally administered, and different for the two families so that only one can be undone. */
static const uint8_t ipv4_mac_prefix[2] = { 0x02, 'R' }, ipv6_mac_prefix[2] = { 0x06, 'R' };

struct gid gid_from_ipv4(const void *addr)
{
	struct gid gid;

	memcpy(gid.raw, ipv4_prefix, GID_IPV4_OFFSET);
	memcpy(gid.raw + GID_IPV4_OFFSET, addr, 4);
	return gid;
}

bool gid_is_zero(const struct gid *gid)
{
	return gid_equal(gid, &(struct gid){ 0 });
}

bool gid_is_ipv4(const struct gid *gid)
{
	return !memcmp(gid->raw, ipv4_prefix, GID_IPV4_OFFSET);
}

bool gid_is_loopback(const struct gid *gid)
{
	if (gid_is_ipv4(gid))
		return gid->raw[GID_IPV4_OFFSET] == IN_LOOPBACKNET;
	return !memcmp(gid, &in6addr_loopback, sizeof(*gid));
}

bool gid_is_link_local(const struct gid *gid)
{
	return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80;
}

bool gid_is_multicast(const struct gid *gid)
{
	return gid_is_ipv4(gid) ? gid->raw[GID_IPV4_OFFSET] >> 4 == 0xe : gid->raw[0] == 0xff;
}

bool gid_is_unicast(const struct gid *gid)
{
	in_addr_t ipv4;

	memcpy(&ipv4, gid->raw + GID_IPV4_OFFSET, sizeof(ipv4));
	if (gid_is_ipv4(gid) && (ipv4 == INADDR_ANY || ipv4 == INADDR_BROADCAST))
		return false;
	return !gid_is_zero(gid) && !gid_is_multicast(gid);
}

bool gid_same_prefix(const struct gid *a, const struct gid *b, unsigned int length)
{
	unsigned int bits = gid_is_ipv4(a) ? 8 * GID_IPV4_OFFSET + length : length;
	unsigned int whole = bits / 8, rest = bits % 8;

	if (gid_is_ipv4(a) != gid_is_ipv4(b) || memcmp(a, b, whole) != 0)
		return false;
	return !rest || !((a->raw[whole] ^ b->raw[whole]) >> (8 - rest));
}

bool route_is_ipv4(const struct route *route)
{
	return !route->roce_v1 && gid_is_ipv4(&route->dst);
}

struct mac_text mac_format(const uint8_t mac[ETH_ALEN])
{
	struct mac_text out;

	snprintf(out.text, sizeof(out.text), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1],
		 mac[2], mac[3], mac[4], mac[5]);
	return out;
}

bool gid_parse(const char *text, struct gid *gid)
{
	struct in_addr ipv4;

	if (inet_pton(AF_INET, text, &ipv4) != 1)
		return inet_pton(AF_INET6, text, gid->raw) == 1;
	*gid = gid_from_ipv4(&ipv4);
	return true;
}

struct gid_text gid_format(const struct gid *gid)
{
	struct gid_text out;

	if (gid_is_ipv4(gid))
		inet_ntop(AF_INET, gid->raw + GID_IPV4_OFFSET, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, gid->raw, out.text, sizeof(out.text));
	return out;
}

socklen_t gid_to_sockaddr(const struct gid *gid, uint16_t port, struct sockaddr_storage *addr)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 in6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };

	memset(addr, 0, sizeof(*addr));
	if (gid_is_ipv4(gid)) {
		memcpy(&in.sin_addr, gid->raw + GID_IPV4_OFFSET, sizeof(in.sin_addr));
		memcpy(addr, &in, sizeof(in));
		return sizeof(in);
	}
	memcpy(&in6.sin6_addr, gid, sizeof(*gid));
	memcpy(addr, &in6, sizeof(in6));
	return sizeof(in6);
}

bool gid_from_sockaddr(const struct sockaddr *addr, struct gid *gid, uint16_t *port)
{
	struct sockaddr_in in;
	struct sockaddr_in6 in6;

	if (addr->sa_family != AF_INET && addr->sa_family != AF_INET6)
		return false;
	/* Both families keep the port in the same place. */
	memcpy(&in, addr, sizeof(in));
	if (port)
		*port = ntohs(in.sin_port);
	if (addr->sa_family == AF_INET) {
		*gid = gid_from_ipv4(&in.sin_addr);
	} else {
		memcpy(&in6, addr, sizeof(in6));
		memcpy(gid, &in6.sin6_addr, sizeof(*gid));
	}
	return true;
}

/* Undoes the modified EUI-64 of RFC 4291. False if the GID was not made that way. */
static bool link_local_to_mac(const struct gid *gid, uint8_t mac[6])
{
	if (memcmp(gid->raw, link_local_prefix, sizeof(link_local_prefix)) != 0 ||
	    gid->raw[11] != 0xff || gid->raw[12] != 0xfe)
		return false;
	memcpy(mac, gid->raw + 8, 3);
	memcpy(mac + 3, gid->raw + 13, 3);
	mac[0] ^= 0x02;
	return true;
}

void gid_to_mac(const struct gid *addr, uint8_t mac[6])
{
	if (link_local_to_mac(addr, mac))
		return;
	memcpy(mac + 2, addr->raw + GID_IPV4_OFFSET, 4);
	if (gid_is_multicast(addr) && gid_is_ipv4(addr)) {
		memcpy(mac, (uint8_t[]){ 0x01, 0x00, 0x5e, mac[3] & 0x7f }, 4);
	} else if (gid_is_multicast(addr)) {
		mac[0] = mac[1] = 0x33;
	} else if (gid_is_ipv4(addr)) {
		memcpy(mac, ipv4_mac_prefix, 2);
	} else {
		memcpy(mac, ipv6_mac_prefix, 2);
		for (size_t i = 0; i < GID_IPV4_OFFSET; i++)
			mac[2 + i % 3] ^= addr->raw[i];
	}
}

struct gid gid_from_mac(const uint8_t mac[ETH_ALEN])
{
	struct gid gid = { { [11] = 0xff, 0xfe } };

	memcpy(gid.raw, link_local_prefix, sizeof(link_local_prefix));
	memcpy(gid.raw + 8, mac, 3);
	memcpy(gid.raw + 13, mac + 3, 3);
	gid.raw[8] ^= 0x02;
	return gid;
}

struct gid gid_link_local(const struct gid *addr)
{
	uint8_t mac[ETH_ALEN];

	gid_to_mac(addr, mac);
	return gid_from_mac(mac);
}

bool gid_from_link_local(const struct gid *link_local, struct gid *addr)
{
	uint8_t mac[6];

	if (!link_local_to_mac(link_local, mac) || memcmp(mac, ipv4_mac_prefix, 2) != 0)
		return false;
	*addr = gid_from_ipv4(mac + 2);
	return true;
}
