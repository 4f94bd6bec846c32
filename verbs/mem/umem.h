/* Pinned memory. */
#pragma once

#include "hw/mtt.h"

struct command;
struct device;
struct pin;
struct process;

/* Pages that the NIC reaches through `mtt`, whose offset 0 is the first byte. Zeros are empty. */
struct umem {
	struct mtt mtt;
	struct device *dev;
	struct process *process; /* NULL for the kernel's own memory */
	struct pin *pin;
	uint64_t address;
	uint64_t pages;
	bool read_only; /* some of it was mapped so, when it was pinned */
	bool locked;	/* it counts against the process's memlock limit */
};

enum umem_flag {
	UMEM_WRITABLE = 1 << 0,
	UMEM_LOCKED = 1 << 1,
};

/*
 * Pins the caller's memory, with an entry for each host page. A refusal names `what`. It may be
 * unfinished, as progress.h describes: a verb that pins only a few ranges need save nothing for
 * that.
 */
int umem_pin(struct command *cmd, struct umem *umem, uint64_t address, uint64_t length,
	     unsigned int flags, const char *what);
/* Pins a ring or a doorbell record of the caller. A refusal is explained, and names `what`. */
int umem_pin_queue(struct command *cmd, struct umem *umem, uint64_t address, uint64_t length,
		   const char *what);
/*
 * Zeroed memory of the daemon's own, for the kernel's queues: page-aligned, and contiguous on the
 * bus. Returns where the CPU sees it, or NULL.
 */
void *umem_alloc(struct device *dev, struct umem *umem, size_t length);
/* Does nothing to an empty one. */
void umem_release(struct umem *umem);
