#include "hw/mem/words.h"

#include <string.h>

/* False past the end of the list. */
static bool address_at(const struct sgl *sgl, uint64_t offset, uint64_t *address)
{
	for (const struct sge *sge = sgl->sge; sge < sgl->sge + sgl->count; sge++) {
		if (offset < sge->length) {
			*address = sge->addr + offset;
			return true;
		}
		offset -= sge->length;
	}
	return false;
}

static bool lies_at(const struct sgl *sgl, uint64_t offset, uint64_t expected)
{
	uint64_t address;

	return address_at(sgl, offset, &address) && address == expected;
}

unsigned int word_bytes_before(const struct sgl *sgl, uint64_t offset)
{
	unsigned int count = 0;
	uint64_t address;

	if (!address_at(sgl, offset, &address))
		return 0;
	while (count < address % DMA_WORD && lies_at(sgl, offset - count - 1, address - count - 1))
		count++;
	return count;
}

unsigned int word_bytes_after(const struct sgl *sgl, uint64_t offset)
{
	unsigned int count = 0;
	uint64_t address;

	if (!address_at(sgl, offset, &address))
		return 0;
	while ((address + count) % DMA_WORD && lies_at(sgl, offset + count, address + count))
		count++;
	return count;
}

int words_write(const struct sgl *sgl, struct split_word *held, uint64_t offset,
		const uint8_t *data, uint32_t length, bool last, struct refusal *why)
{
	unsigned int flags = last ? DMA_RELEASE : 0;
	uint32_t head = 0, tail = last ? 0 : word_bytes_before(sgl, offset + length);
	int err = 0;

	if (unlikely(held->length)) {
		head = MIN(length, word_bytes_after(sgl, offset));
		memcpy(held->bytes + held->length, data, head);
		err = sgl_write(sgl, offset - held->length, held->bytes, held->length + head,
				DMA_COPY | (head == length ? flags : 0), why);
	}
	if (!err)
		err = sgl_write(sgl, offset + head, data + head, length - head - tail, flags, why);
	if (err)
		return err;
	held->length = tail;
	if (unlikely(tail))
		memcpy(held->bytes, data + length - tail, tail);
	return 0;
}
