/* A memory translation table: the bus address of each page of a region, a ring or a record. */
#pragma once

#include "hw/host.h"

struct mtt {
	uint64_t *pages;
	uint64_t count;
	uint64_t first; /* where byte 0 lies in the first page */
	uint64_t length;
	uint8_t shift;
};

static inline uint64_t mtt_page_size(const struct mtt *mtt)
{
	return UINT64_C(1) << mtt->shift;
}

static inline uint64_t mtt_index(const struct mtt *mtt, uint64_t offset)
{
	return (mtt->first + offset) >> mtt->shift;
}

/* The bus address of byte `offset`, which is below the table's length. */
static inline uint64_t mtt_translate(const struct mtt *mtt, uint64_t offset)
{
	return mtt->pages[mtt_index(mtt, offset)] |
	       ((mtt->first + offset) & (mtt_page_size(mtt) - 1));
}

/* These queue DMA as host_ops describes; -EFAULT also for a range outside the table. */
int mtt_read(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length);
int mtt_write(struct host *host, const struct mtt *mtt, uint64_t offset, const void *buf,
	      size_t length, unsigned int flags);
/* Reads now, along with the reads already queued. */
int mtt_fetch(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length);
