#pragma once

#include <stdint.h>

/*
 * Measures the rate of this machine's time stamp counter, which a guest shares. Left to itself on a
 * busy host, a guest's kernel can get that wrong a hundredfold, and then reports lockups.
 */
uint64_t tsc_khz(void);
