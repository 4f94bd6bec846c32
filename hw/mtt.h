/* A memory translation table: the bus address of each page of a region, a ring or a record. */
#pragma once

#include "util/base.h"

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
