/* Host memory as one NIC sees it: bus addresses for pinned pages, and DMA to them. */
#pragma once

#include "verbs/kernel.h"

struct alias;
struct hostmem;

struct hostmem *hostmem_new(const struct device_config *config, struct host *host);
void hostmem_free(struct hostmem *mem);
/* For the kernel half to pin pages with. */
struct phys_mem *hostmem_phys(struct hostmem *mem);
void hostmem_prefetch(const struct hostmem *mem);

/* The DMA of host_ops, under the NIC's lock. */
int hostmem_read(struct hostmem *mem, uint64_t bus, void *buf, size_t length);
int hostmem_write(struct hostmem *mem, uint64_t bus, const void *buf, size_t length,
		  unsigned int flags);
int hostmem_sync_reads(struct hostmem *mem);
void hostmem_sync_writes(struct hostmem *mem);
const void *hostmem_read_failure(struct hostmem *mem, struct refusal *why);
bool hostmem_take_loss(struct hostmem *mem, struct dma_loss *loss);

/* As alias_attach(), under the NIC's lock. */
uint64_t hostmem_attach_alias(struct hostmem *mem, struct alias *alias, uint64_t start);

/* The rest is about pages that a process releases, as in stale.h, and needs the NIC's lock. */

/* No page from `start` up to the result is pinned. That is `end` if none in the range is. */
uint64_t hostmem_first_pinned(struct hostmem *mem, const struct process *process, uint64_t start,
			      uint64_t end);
/* Around a call that is announced. They take time in proportion to the range. */
void hostmem_unmap_begin(struct hostmem *mem, const struct process *process, uint64_t start,
			 uint64_t end, enum page_fate fate);
void hostmem_unmap_end(struct hostmem *mem, const struct process *process, uint64_t start,
		       uint64_t end, enum page_fate fate);
/*
 * For a call that is already under way: DMA keeps off the pages from now on. While these return
 * true, another step is due before the process's next release or pin.
 */
bool hostmem_released(struct hostmem *mem, const struct process *process, uint64_t start,
		      uint64_t end, enum page_fate fate);
bool hostmem_released_step(struct hostmem *mem, const struct process *process);
