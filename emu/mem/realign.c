#include "emu/mem/realign.h"

#include <string.h>

bool realign_has_room(const struct realigner *realigner, uint64_t address)
{
	unsigned int reads = address % DMA_WORD ? 1 : DMA_WORD;

	return realigner->count + reads <= ARRAY_SIZE(realigner->reads) &&
	       realigner->used + reads * (REALIGN_PIECE + DMA_WORD) <= sizeof(realigner->bytes);
}

uint8_t *realign_add(struct realigner *realigner, uint64_t address, uint8_t *buf, size_t length)
{
	size_t start = realigner->used + (address - realigner->used) % DMA_WORD;
	uint8_t *from = realigner->bytes + start;

	realigner->reads[realigner->count++] = (struct realigned_read){ buf, from, length };
	realigner->used = start + length;
	return from;
}

const uint8_t *realign_destination(const struct realigner *realigner, const uint8_t *byte)
{
	for (unsigned int i = 0; i < realigner->count; i++) {
		const struct realigned_read *read = &realigner->reads[i];
		size_t offset = (uintptr_t)byte - (uintptr_t)read->from;

		if (offset < read->length)
			return read->to + offset;
	}
	return byte;
}

void realign_finish(struct realigner *realigner)
{
	for (unsigned int i = 0; i < realigner->count; i++)
		memcpy(realigner->reads[i].to, realigner->reads[i].from,
		       realigner->reads[i].length);
	realigner->used = realigner->count = 0;
}
