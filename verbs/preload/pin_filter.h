/* Tells the preload, without a system call, whether a range may hold pinned pages. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct pin_filter {
	_Atomic uint32_t regions;
};
