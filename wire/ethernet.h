/* The headers of an Ethernet frame, down to where IP's payload starts, and Internet checksums. */
#pragma once

#include "wire/addr.h"

#define ETHERTYPE_ROCE_V1 0x8915
#define VLAN_TAG_SIZE 4
#define VLAN_ID_MASK 0xfff
#define MAX_ETHERNET_HEADER (ETH_HLEN + VLAN_TAG_SIZE)
/* The largest that a ConnectX takes. */
#define MAX_ETHERNET_MTU 9978
#define MAX_FRAME (MAX_ETHERNET_HEADER + MAX_ETHERNET_MTU)
/* The next header of a GRH. */
#define PROTOCOL_BTH 0x1b

struct frame_layout {
	struct route route; /* but for the UDP port */
	uint16_t ethertype; /* after the VLAN tag */
	size_t network;	    /* the offset of what the Ethertype names */

	/* The rest is set only with an IPv4 or IPv6 header, or a GRH. */
	bool routed;	/* the frame holds the whole packet */
	bool truncated; /* it holds less than the header's length says */
	bool fragment;
	uint8_t protocol;
	size_t transport, end; /* the offsets of its payload, and of any padding after that */
};

/* False if the frame is too short for its Ethernet header. */
bool frame_parse(const uint8_t *frame, size_t size, struct frame_layout *layout);
/* Writes the route's MACs and tag. Returns where the payload goes. */
uint8_t *ethernet_build(const struct route *route, uint16_t ethertype, uint8_t *out);

/* A ones' complement sum, which is in network order as its data is. Parts start at even offsets. */
uint16_t checksum_add(uint16_t sum, const void *data, size_t size);
/* The sum of a packet's payload and pseudo-header. It is 0xffff if the checksum is right. */
uint16_t checksum_transport(const uint8_t *frame, const struct frame_layout *layout);
/* Fills in the checksum of the IPv4 header, if the frame has one. */
void checksum_insert_ipv4(uint8_t *frame, const struct frame_layout *layout);
/* Fills in that of TCP, UDP, ICMP or ICMPv6, if the frame has a whole datagram of one. */
void checksum_insert_transport(uint8_t *frame, const struct frame_layout *layout);

static inline uint16_t load_be16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static inline void store_be16(uint8_t *at, uint16_t value)
{
	at[0] = value >> 8;
	at[1] = value;
}
