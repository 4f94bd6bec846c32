/* How the kernel half pins pages and learns their bus addresses. emu/ supplies it. */
#pragma once

#include <unistd.h>

#include "util/parse.h"

struct phys_mem;
struct pin;
struct process;

/* The host's page, as the NIC's drivers see it on every machine. */
#define HOST_PAGE_SHIFT 12
#define HOST_PAGE (UINT64_C(1) << HOST_PAGE_SHIFT)

/* Whole pages of a process, or with no process, of the daemon itself. */
struct page_range {
	struct process *process;
	uint64_t address;
	uint64_t count;
	bool writable;
};

/* All are called under the NIC's lock, and set `why` when they fail. */
struct phys_ops {
	/*
	 * Stores a bus address for each page; the daemon's own are contiguous. -EFAULT unless all
	 * are mapped. An empty range gives a pin that is good for `fault`.
	 */
	int (*pin)(struct phys_mem *phys, const struct page_range *range, uint64_t *bus,
		   struct pin **pin, struct refusal *why);
	void (*unpin)(struct phys_mem *phys, struct pin *pin);
	/* Makes bytes of the pin's process reachable at `*bus` until the next fault; or -EFAULT. */
	int (*fault)(struct phys_mem *phys, struct pin *pin, uint64_t address, uint64_t length,
		     bool writable, uint64_t *bus, struct refusal *why);
};

struct phys_mem {
	const struct phys_ops *ops;
};

/* What Linux pins, counts and unmaps by: a multiple of HOST_PAGE. */
static inline uint64_t system_page_size(void)
{
	return (uint64_t)getpagesize();
}

static inline uint64_t installed_pages(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / HOST_PAGE;
}

/* The range does not wrap. */
static inline uint64_t pages_spanned(uint64_t address, uint64_t length, uint64_t page_size)
{
	return length ? (address + length - 1) / page_size - address / page_size + 1 : 0;
}
