/* RoCEv2 addresses. */
#pragma once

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

/* What the IP and UDP headers of a packet say. */
struct route {
	struct gid src, dst;
	uint32_t flow_label;
	uint16_t src_port; /* as received; 0 when sending */
	uint8_t traffic_class, hop_limit;
};

struct gid_text {
	char text[INET6_ADDRSTRLEN];
};

static inline bool gid_equal(const struct gid *a, const struct gid *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* `addr` is four bytes in network order. */
struct gid gid_from_ipv4(const void *addr);
bool gid_is_zero(const struct gid *gid);
bool gid_is_ipv4(const struct gid *gid);
bool gid_is_loopback(const struct gid *gid);   /* 127/8 or ::1 */
bool gid_is_link_local(const struct gid *gid); /* fe80::/10 */
bool gid_is_multicast(const struct gid *gid);  /* 224/4 or ff00::/8 */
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
struct gid gid_link_local(const struct gid *addr);
/* The IPv4 address of the NIC that has this link-local GID; false if it is not of that form. */
bool gid_from_link_local(const struct gid *link_local, struct gid *addr);
