/* How the kernel half pins pages and learns their bus addresses. emu/ supplies it. */
#pragma once

#include <unistd.h>

#include "hw/host.h"
#include "util/parse.h"

struct phys_mem;
struct pin;
struct process;

/* The host's page, as the NIC's drivers see it on every machine. */
#define HOST_PAGE_SHIFT 12
#define HOST_PAGE (UINT64_C(1) << HOST_PAGE_SHIFT)

/* Whole pages that lie in one mapping. */
struct page_range {
	uint64_t address;
	uint64_t count;
	uint64_t page_size; /* of the mapping; unused for the daemon's own pages */
};

enum survey_flag {
	SURVEY_WRITABLE = 1 << 0, /* the NIC is to write there */
	SURVEY_FOR_PIN = 1 << 1,
	SURVEY_ONWARD = 1 << 2, /* the address is where the mapping of the last survey ended */
};

/* A mapping of a process. */
struct survey {
	uint64_t end;
	uint64_t page_size;
	bool readable, writable;
	/* A fault there is quick, and fails only if the machine is out of memory. */
	bool is_plain_memory;
	bool has_file;
};

/* All but `survey` are called under the NIC's lock. They set `why` when they fail. */
struct phys_ops {
	/* Gives an empty pin on the memory of a process, or with no process, of the daemon itself.
	 */
	int (*open)(struct phys_mem *phys, struct process *process, struct pin **pin,
		    struct refusal *why);
	/* On the control thread; it may wait for the process. -EFAULT if DMA cannot go there. */
	int (*survey)(struct phys_mem *phys, struct pin *pin, uint64_t address, unsigned int flags,
		      struct survey *survey, struct refusal *why);
	/*
	 * Adds pages to the pin, which may move, and stores a bus address for each; the daemon's
	 * own are contiguous. After -ENOMEM the pin has some of them.
	 */
	int (*pin)(struct phys_mem *phys, struct pin **pin, const struct page_range *range,
		   uint64_t *bus, struct refusal *why);
	/* Lets go of a bounded number of pages. True once the pin is gone. */
	bool (*unpin)(struct phys_mem *phys, struct pin *pin);
	/*
	 * The rest is for on-demand regions. This makes bytes of the pin's process reachable at
	 * `*bus` until the next call, and returns how many pages the NIC had to map for that.
	 * -EAGAIN while they are being read in.
	 */
	int64_t (*fault)(struct phys_mem *phys, struct pin *pin, const struct page_request *request,
			 uint64_t *bus, struct refusal *why);
	/* Maps those pages of the range that are in memory, and returns how many are new. */
	int64_t (*map)(struct phys_mem *phys, struct pin *pin, uint64_t address, uint64_t length,
		       struct refusal *why);
	/* How many mapped pages the process has been found to have lost. */
	uint64_t (*invalidations)(struct phys_mem *phys, struct pin *pin);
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
