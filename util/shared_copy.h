/*
 * Copies from and to memory that a driver uses at the same time. memcpy() may split a word, go
 * backwards or store a byte twice. These go forwards, in aligned acquiring loads and releasing
 * stores, which pair with the driver's barriers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

void copy_from_shared(uint8_t *to, const uint8_t *shared, size_t length);
void copy_to_shared(uint8_t *shared, const uint8_t *from, size_t length);
