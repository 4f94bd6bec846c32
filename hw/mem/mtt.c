#include "hw/mem/mtt.h"

#include <errno.h>

static size_t left_in_page(const struct mtt *mtt, uint64_t offset)
{
	return mtt_page_size(mtt) - ((mtt->first + offset) & (mtt_page_size(mtt) - 1));
}

int mtt_read(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length)
{
	if (unlikely(offset > mtt->length || length > mtt->length - offset))
		return -EFAULT;
	for (uint8_t *to = buf; length;) {
		size_t piece = MIN(length, left_in_page(mtt, offset));

		if (unlikely(host->ops->dma_read(host, mtt_translate(mtt, offset), to, piece)))
			return -EFAULT;
		to += piece;
		offset += piece;
		length -= piece;
	}
	return 0;
}

int mtt_write(struct host *host, const struct mtt *mtt, uint64_t offset, const void *buf,
	      size_t length, unsigned int flags)
{
	if (unlikely(offset > mtt->length || length > mtt->length - offset))
		return -EFAULT;
	for (const uint8_t *from = buf; length;) {
		size_t piece = MIN(length, left_in_page(mtt, offset));

		if (unlikely(host->ops->dma_write(host, mtt_translate(mtt, offset), from, piece,
						  piece < length ? flags & ~DMA_RELEASE : flags)))
			return -EFAULT;
		from += piece;
		offset += piece;
		length -= piece;
	}
	return 0;
}

int mtt_fetch(struct host *host, const struct mtt *mtt, uint64_t offset, void *buf, size_t length)
{
	int queued = mtt_read(host, mtt, offset, buf, length);
	int done = host->ops->sync_reads(host);

	return queued ?: done;
}
