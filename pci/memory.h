/* A guest's memory, which the device reaches by guest address. Its users hold the NIC's lock. */
#pragma once

#include "hw/host.h"

#define GUEST_MAX_REGIONS 256
#define GUEST_MAX_COMPLETIONS 128

struct guest_region {
	uint64_t address, size;
	uint8_t *bytes;
	bool writable;
};

struct guest_completion {
	uint64_t address;
	size_t length;
	uint8_t bytes[DMA_COPY_MAX];
};

/* All zeros is a guest with no memory. */
struct guest_memory {
	bool bus_master; /* without it, every transfer fails */
	unsigned int region_count, completion_count;
	struct guest_region regions[GUEST_MAX_REGIONS];
	struct guest_completion completions[GUEST_MAX_COMPLETIONS];
};

/* `region` lacks its bytes, which are at `offset` in `fd`. The caller keeps the descriptor. */
int guest_memory_map(struct guest_memory *memory, struct guest_region region, int fd,
		     uint64_t offset, struct refusal *why);
/* Removes the regions from `first` to `last`, both included. None may lie partly there. */
int guest_memory_unmap(struct guest_memory *memory, uint64_t first, uint64_t last,
		       struct refusal *why);

/*
 * The DMA of struct host_ops. Only a DMA_COMPLETION waits for the sync. An aligned word of up to
 * 8 bytes moves in one piece.
 */
int guest_memory_read(struct guest_memory *memory, uint64_t address, void *buf, size_t length);
int guest_memory_write(struct guest_memory *memory, uint64_t address, const void *buf,
		       size_t length, unsigned int flags);
void guest_memory_sync(struct guest_memory *memory);
