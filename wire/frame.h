/* The IP and UDP headers around a packet, and the ICRC that covers them all. */
#pragma once

#include "wire/packet.h"

#define MAX_ENVELOPE 48 /* IPv6 and UDP */
#define MAX_TRAILER (3 + ICRC_SIZE)
#define MAX_DATAGRAM (MAX_HEADERS + MAX_PAYLOAD + MAX_TRAILER)

struct envelope {
	struct route route;
	uint16_t dst_port;
	/* IPv4 only. A UDP socket shows neither, though the ICRC covers both. */
	uint16_t id;
	bool may_fragment;
};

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
 * `may_fragment` are a guess: if other values make the ICRC right, they take its place.
 */
bool datagram_verify(struct envelope *envelope, const uint8_t *data, size_t size);
/* Flips the first bit from number `bit` on that makes datagram_verify() fail. */
void datagram_corrupt(const struct envelope *envelope, uint8_t *data, size_t size, uint32_t bit);
