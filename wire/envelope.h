/* The headers between Ethernet and the BTH: IP and UDP, or the GRH of RoCE v1. */
#pragma once

#include "wire/ethernet.h"
#include "wire/packet.h"

#define MAX_ENVELOPE 48 /* IPv6 and UDP */

struct envelope {
	struct route route;
	uint16_t dst_port;
	/* IPv4 only. A UDP socket shows neither, though the ICRC covers both. */
	uint16_t id;
	bool may_fragment;
	bool id_known;	    /* those two are not a guess */
	bool stands_for_v1; /* a socket has only UDP, so a reserved bit of the BTH says so */
};

/* Writes the IP header or the GRH for `size` bytes of another protocol. Returns where they go. */
uint8_t *ip_build(const struct route *route, uint8_t protocol, size_t size, uint8_t *out);
/* Writes the headers for `size` bytes of UDP payload, with no UDP checksum. Returns their size. */
size_t envelope_build(const struct envelope *envelope, size_t size, uint8_t out[MAX_ENVELOPE]);
/* The same as the ICRC sees them, with ones in the fields that routers may change. */
size_t envelope_build_masked(const struct envelope *envelope, size_t size,
			     uint8_t out[MAX_ENVELOPE]);
