/* The headers around a RoCE packet, and the ICRC that covers those from IP or the GRH on. */
#pragma once

#include "wire/ethernet.h"
#include "wire/packet.h"

#define MAX_ENVELOPE 48 /* IPv6 and UDP */
#define MAX_TRAILER (3 + ICRC_SIZE)
#define MAX_DATAGRAM (MAX_HEADERS + MAX_PAYLOAD + MAX_TRAILER)
#define MAX_ROCE_FRAME (MAX_ETHERNET_HEADER + MAX_ENVELOPE + MAX_DATAGRAM)
/* As Linux does, an interface's MTU leaves room for the longest headers of either family. */
#define ROCE_OVERHEAD (MAX_ENVELOPE + MAX_STANDARD_HEADERS + ICRC_SIZE)
#define MIN_MTU 256

/* The first of the seven reserved bits that follow AckReq. The ICRC covers it. */
#define V1_MARK_BYTE 8
#define V1_MARK 0x40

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

/* Writes the padding and the ICRC that follow `headers` and the payload. Returns their size. */
size_t datagram_trailer(const struct envelope *envelope, const struct packet *packet,
			const uint8_t *headers, uint8_t out[MAX_TRAILER]);
/* Writes the whole UDP payload, and returns its size. */
size_t datagram_build(const struct envelope *envelope, const struct packet *packet,
		      uint8_t out[MAX_DATAGRAM]);
/*
 * Checks the ICRC of BTH_SIZE + ICRC_SIZE to MAX_DATAGRAM bytes. For IPv4 the envelope's `id` and
 * `may_fragment` may be a guess: if other values make the ICRC right, they take its place.
 */
bool datagram_verify(struct envelope *envelope, const uint8_t *data, size_t size);
/* Flips the first bit from number `bit` on that makes datagram_verify() fail. */
void datagram_corrupt(const struct envelope *envelope, uint8_t *data, size_t size, uint32_t bit);

/* Writes all that precedes a datagram of `size` bytes in a frame, and returns the size of that. */
size_t frame_build_headers(const struct envelope *envelope, size_t size, uint8_t *out);
/* Writes a whole frame, and returns its size. */
size_t frame_build(const struct envelope *envelope, const struct packet *packet,
		   uint8_t out[MAX_ROCE_FRAME]);
/* RoCE v1, or v2 in an IP packet that is whole and has no options. */
bool frame_is_roce(const uint8_t *frame, const struct frame_layout *layout);
/* Reads the envelope of such a frame. Returns the offset of the BTH. */
size_t frame_envelope(const uint8_t *frame, const struct frame_layout *layout,
		      struct envelope *envelope);
