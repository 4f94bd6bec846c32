/*
 * Keeps aligned words whole where a message is cut in the middle of one: into packets when it is
 * written, and into bursts when it is read.
 */
#pragma once

#include "hw/host.h"
#include "hw/mem/sgl.h"

/* The bytes of a word that lie on the other side of a cut. */
struct split_word {
	uint8_t length;
	uint8_t bytes[DMA_WORD];
};

/* If a cut at `offset` splits a word, how many of its bytes lie before the cut, and after it. */
unsigned int word_bytes_before(const struct sgl *sgl, uint64_t offset);
unsigned int word_bytes_after(const struct sgl *sgl, uint64_t offset);

/*
 * As sgl_write(), for the successive pieces of a message, of which all but the last are longer than
 * two words. `held` is empty for the first, and keeps the end of each for the next. The last word
 * of the message lands last. A piece that fails may be given again.
 */
int words_write(const struct sgl *sgl, struct split_word *held, uint64_t offset,
		const uint8_t *data, uint32_t length, bool last, struct refusal *why);
