/* Gathering from and scattering to the SGEs of a work request. */
#pragma once

#include "hw/core/work.h"

struct sgl {
	struct qp *qp;
	uint32_t pd;
	uint32_t count;
	const struct sge *sge;
	unsigned int remote_rights; /* if any, the one SGE is a peer's range, with an rkey */
};

uint64_t sgl_length(const struct sge *sge, uint32_t count);

/* The range is within the list. These fail, and queue DMA, as mkey_read() does. */
int sgl_read(const struct sgl *sgl, uint64_t offset, uint8_t *buf, uint64_t length,
	     struct refusal *why);
int sgl_write(const struct sgl *sgl, uint64_t offset, const uint8_t *buf, uint64_t length,
	      unsigned int dma_flags, struct refusal *why);
/* Whether the first `length` bytes could be written. */
int sgl_check(const struct sgl *sgl, uint64_t length, struct refusal *why);
