/* A memory translation table: the bus address of each page of a region, a ring or a record. */
#pragma once

#include "hw/host.h"

/* Byte `offset` is at pages[(first + offset) >> shift] | ((first + offset) & mask). */
struct mtt {
	uint64_t *pages;
	uint64_t count;
	uint64_t first;
	uint64_t length;
	uint8_t shift;
};

/* These queue DMA as host_ops describes; -EFAULT also for a range outside the table. */
int mtt_read(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length);
int mtt_write(struct host *host, const struct mtt *mtt, uint64_t offset, const void *buf,
	      size_t length, unsigned int flags);
/* Reads now, along with the reads already queued. */
int mtt_fetch(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length);
