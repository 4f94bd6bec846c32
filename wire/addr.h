/* RoCE and Ethernet addresses. */
#pragma once

#include <net/ethernet.h>
#include <netinet/in.h>
#include <string.h>

#include "util/base.h"

#define ROCE_UDP_PORT 4791
#define GID_IPV4_OFFSET 12
#define FLOW_LABEL_MASK 0xfffffU

/* An IPv6 address, or an IPv4 one mapped into ::ffff:0:0/96. */
struct gid {
	uint8_t raw[16];
};

_Static_assert(sizeof(struct gid) == 16, "as on the wire");

/* What the headers before the BTH say. */
struct route {
	struct gid src, dst;
	uint32_t flow_label;
	uint16_t src_port; /* a sender may leave it 0, and a socket always uses its own */
	uint8_t traffic_class, hop_limit;

	/* Of the rest, a socket heeds only `roce_v1`. */
	uint8_t smac[ETH_ALEN]; /* a sender may leave it 0, for the link's own */
	uint8_t dmac[ETH_ALEN]; /* the link finds it for a LINK_NET, and for a group if it is 0 */
	uint16_t vlan;		/* the priority, DEI and ID of the 802.1Q tag; 0 if not `tagged` */
	bool tagged;
	bool roce_v1; /* Ethertype 0x8915 and a GRH, in place of IP and UDP */
};

_Static_assert(sizeof(struct route) == 56, "a route has no padding, so memcmp() can compare two");

/* The low bits of a traffic class (RFC 3168). RoCE v1 has none. */
#define ECN_BITS 2
#define ECN_CAPABLE 0x2
#define ECN_CONGESTED 0x3

static inline bool route_is_marked(const struct route *route)
{
	return (route->traffic_class & ECN_CONGESTED) == ECN_CONGESTED && !route->roce_v1;
}

struct udp_endpoint {
	struct gid addr;
	uint16_t port;
};

struct mac_text {
	char text[3 * ETH_ALEN];
};

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool gid_equal(const struct gid *a, const struct gid *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static inline bool mac_equal(const uint8_t a[ETH_ALEN], const uint8_t b[ETH_ALEN])
{
	return !memcmp(a, b, ETH_ALEN);
}

static inline bool mac_is_zero(const uint8_t mac[ETH_ALEN])
{
	return mac_equal(mac, (uint8_t[ETH_ALEN]){ 0 });
}

/* Broadcast included. */
static inline bool mac_is_multicast(const uint8_t mac[ETH_ALEN])
{
	return mac[0] & 1;
}

struct mac_text mac_format(const uint8_t mac[ETH_ALEN]);

/* `addr` is four bytes in network order. */
struct gid gid_from_ipv4(const void *addr);
bool gid_is_zero(const struct gid *gid);
bool gid_is_ipv4(const struct gid *gid);
bool gid_is_loopback(const struct gid *gid);   /* 127/8 or ::1 */
bool gid_is_link_local(const struct gid *gid); /* fe80::/10 */
bool gid_is_multicast(const struct gid *gid);  /* 224/4 or ff00::/8 */
/* Neither a wildcard, a group nor IPv4's broadcast. */
bool gid_is_unicast(const struct gid *gid);
/* Whether they are of one family, and their first `length` bits of that family are the same. */
bool gid_same_prefix(const struct gid *a, const struct gid *b, unsigned int length);
/* Whether its packets have an IPv4 header. */
bool route_is_ipv4(const struct route *route);
bool gid_parse(const char *text, struct gid *gid);
struct gid_text gid_format(const struct gid *gid);
socklen_t gid_to_sockaddr(const struct gid *gid, uint16_t port, struct sockaddr_storage *addr);
/* False unless the family is AF_INET or AF_INET6. `port` may be NULL. */
bool gid_from_sockaddr(const struct sockaddr *addr, struct gid *gid, uint16_t *port);

/*
 * A NIC's MAC is derived from its address, and its link-local GID from the MAC. For an IPv4
 * address both steps can be undone, which stands in for neighbour discovery.
 */
void gid_to_mac(const struct gid *addr, uint8_t mac[6]);
/* The link-local GID of a MAC. */
struct gid gid_from_mac(const uint8_t mac[ETH_ALEN]);
struct gid gid_link_local(const struct gid *addr);
/* The IPv4 address of the NIC that has this link-local GID; false if it is not of that form. */
bool gid_from_link_local(const struct gid *link_local, struct gid *addr);
