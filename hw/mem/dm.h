/* Device memory: the card's own, which a driver maps and a key reaches without DMA. */
#pragma once

#include "hw/core/nic.h"

struct dm {
	LIST_ENTRY(dm) link;
	uint64_t address, length;
	uint8_t *bytes;
	uint32_t users; /* keys */
};

/* The allocation that holds all of the range. NULL with a refusal. */
struct dm *dm_find(const struct nic *nic, uint64_t address, uint64_t length, struct refusal *why);
