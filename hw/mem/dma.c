#include "hw/mem/dma.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/shortage.h"

#define MAX_PAGE_SHIFT 63

int mtt_check_shift(unsigned int shift, struct refusal *why)
{
	if (shift <= MAX_PAGE_SHIFT)
		return 0;
	return refuse(why, "page-size", EINVAL, "pages of 2^%u bytes; the most is 2^%u", shift,
		      MAX_PAGE_SHIFT);
}

int mtt_check(const struct mtt *mtt, struct refusal *why)
{
	uint64_t last;

	if (mtt_check_shift(mtt->shift, why))
		return -EINVAL;
	if (!mtt->length && !mtt->count)
		return 0;
	if (mtt->first >= mtt_page_size(mtt))
		return refuse(why, "page-list-offset", EINVAL,
			      "the offset %" PRIu64 " is not within a page of 2^%u bytes",
			      mtt->first, mtt->shift);
	if (mtt->length && (__builtin_add_overflow(mtt->first, mtt->length - 1, &last) ||
			    last >> mtt->shift >= mtt->count))
		return refuse(why, "page-list-too-short", EINVAL,
			      "%" PRIu64 " pages of 2^%u bytes do not hold %" PRIu64
			      " bytes from offset %" PRIu64,
			      mtt->count, mtt->shift, mtt->length, mtt->first);
	return 0;
}

int mtt_copy(struct mtt *copy, const struct mtt *mtt, struct refusal *why)
{
	int err = mtt_check(mtt, why);

	*copy = (struct mtt){ 0 };
	if (err || !mtt->count)
		return err;
	*copy = *mtt;
	copy->pages = reallocarray(NULL, mtt->count, sizeof(*mtt->pages));
	if (!copy->pages)
		return refuse_memory(why, "a page list");
	memcpy(copy->pages, mtt->pages, mtt->count * sizeof(*mtt->pages));
	return 0;
}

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

const void *dma_finish_reads(struct host *host, const void *buf, struct refusal *why)
{
	struct refusal ignored;

	if (!host->ops->sync_reads(host))
		return NULL;
	if (host->ops->read_failure)
		return host->ops->read_failure(host, why ? why : &ignored);
	refuse(why, "memory-out-of-reach", EFAULT, "the memory is gone");
	return buf;
}
