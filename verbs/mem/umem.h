/* Pinned memory. */
#pragma once

#include "hw/mtt.h"

struct command;
struct device;
struct process;

/* Pages that the NIC reaches through `mtt`, whose offset 0 is the first byte. Zeros are empty. */
struct umem {
	struct mtt mtt;
	struct device *dev;
	struct process *process; /* NULL for the kernel's own memory */
};

/* Pins a ring or a doorbell record of the caller. A refusal is explained, and names `what`. */
int umem_pin_queue(struct command *cmd, struct umem *umem, uint64_t address, uint64_t length,
		   const char *what);
/* Zeroed memory of the daemon's own, for the kernel's queues. Returns where the CPU sees it. */
void *umem_alloc(struct device *dev, struct umem *umem, size_t length);
/* Does nothing to an empty one. */
void umem_release(struct umem *umem);
