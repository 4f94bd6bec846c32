/* RoCE packets as they are on the wire: UDP payloads, and whole Ethernet frames. */
#pragma once

#include "wire/icrc.h"

#define MAX_ROCE_FRAME (MAX_ETHERNET_HEADER + MAX_ENVELOPE + MAX_DATAGRAM)
/* As Linux does, an interface's MTU leaves room for the longest headers of either family. */
#define ROCE_OVERHEAD (MAX_ENVELOPE + MAX_STANDARD_HEADERS + ICRC_SIZE)
#define MIN_MTU 256

/* The first of the seven reserved bits that follow AckReq. The ICRC covers it. */
#define V1_MARK_BYTE 8
#define V1_MARK 0x40

/* Writes the whole UDP payload, and returns its size. */
size_t datagram_build(const struct envelope *envelope, const struct packet *packet,
		      uint8_t out[MAX_DATAGRAM]);
/* The same, but it leaves the ICRC to icrc_write(). */
size_t datagram_fill(const struct envelope *envelope, const struct packet *packet,
		     uint8_t out[MAX_DATAGRAM]);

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
