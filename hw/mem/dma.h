/* DMA through a page list. */
#pragma once

#include "hw/host.h"
#include "hw/mtt.h"

int mtt_check_shift(unsigned int shift, struct refusal *why);
/* Whether a list from a front end has a page for each of its bytes. */
int mtt_check(const struct mtt *mtt, struct refusal *why);
/* Checks the list, and gives `copy` pages of its own, which free() releases. */
int mtt_copy(struct mtt *copy, const struct mtt *mtt, struct refusal *why);

/* These queue DMA as host_ops describes; -EFAULT also for a range outside the table. */
int mtt_read(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length);
int mtt_write(struct host *host, const struct mtt *mtt, uint64_t offset, const void *buf,
	      size_t length, unsigned int flags);
/* Reads now, along with the reads already queued. */
int mtt_fetch(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length);
/*
 * Performs the queued reads, whose buffers start at `buf`. Returns NULL, or else the first byte
 * that was not read, and the cause in `why` unless that is NULL.
 */
const void *dma_finish_reads(struct host *host, const void *buf, struct refusal *why);
