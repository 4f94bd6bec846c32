/*
 * The CRC that ends a RoCE packet, and covers all from IP or the GRH on. Each of these takes a UDP
 * payload of BTH_SIZE + ICRC_SIZE to MAX_DATAGRAM bytes, which includes the ICRC.
 */
#pragma once

#include "wire/envelope.h"

#define MAX_TRAILER (3 + ICRC_SIZE)
#define MAX_DATAGRAM (MAX_HEADERS + MAX_PAYLOAD + MAX_TRAILER)

void icrc_write(const struct envelope *envelope, uint8_t *data, size_t size);
/*
 * For IPv4 the envelope's `id` and `may_fragment` may be a guess: if other values make the ICRC
 * right, they take its place.
 */
bool icrc_verify(struct envelope *envelope, const uint8_t *data, size_t size);
/* Flips the first bit from number `bit` on that makes icrc_verify() fail. */
void icrc_corrupt(const struct envelope *envelope, uint8_t *data, size_t size, uint32_t bit);
