/* Host memory as one NIC sees it: bus addresses for pinned pages, and DMA to them. */
#pragma once

#include "verbs/kernel.h"

struct hostmem;

struct hostmem *hostmem_new(const struct device_config *config, struct host *host);
void hostmem_free(struct hostmem *mem);
/* For the kernel half to pin pages with. */
struct phys_mem *hostmem_phys(struct hostmem *mem);

/* The DMA of host_ops, under the NIC's lock. */
int hostmem_read(struct hostmem *mem, uint64_t bus, void *buf, size_t length);
int hostmem_write(struct hostmem *mem, uint64_t bus, const void *buf, size_t length,
		  unsigned int flags);
int hostmem_sync_reads(struct hostmem *mem);
void hostmem_sync_writes(struct hostmem *mem);

/*
 * Around a call that may unmap the range, under the NIC's lock. The first is true if pages are
 * pinned there; the second may come in parts, for the pages that went and those that stayed.
 */
bool hostmem_unmap_begin(struct hostmem *mem, struct process *process, uint64_t address,
			 uint64_t length);
void hostmem_unmap_end(struct hostmem *mem, struct process *process, uint64_t address,
		       uint64_t length, enum page_fate fate);
