#include "hw/mem/sgl.h"

#include "hw/core/qp.h"
#include "hw/mem/mkey.h"

struct cursor {
	const struct sge *sge;
	uint64_t skip, left;
	struct key_access piece;
};

uint64_t sgl_length(const struct sge *sge, uint32_t count)
{
	uint64_t length = 0;

	for (uint32_t i = 0; i < count; i++)
		length += sge[i].length;
	return length;
}

static struct cursor cursor_at(const struct sgl *sgl, uint64_t offset, uint64_t length,
			       unsigned int rights)
{
	return (struct cursor){
		.sge = sgl->sge,
		.skip = offset,
		.left = length,
		.piece = { .qp = sgl->qp, .pd = sgl->pd, .rights = sgl->remote_rights ?: rights },
	};
}

/* Moves `piece` to the next stretch of the range that lies in one SGE. */
static bool next_piece(struct cursor *c)
{
	if (!c->left)
		return false;
	for (; c->skip >= c->sge->length; c->sge++)
		c->skip -= c->sge->length;
	c->piece.key = c->sge->lkey;
	c->piece.addr = c->sge->addr + c->skip;
	c->piece.length = MIN(c->left, c->sge->length - c->skip);
	c->skip += c->piece.length;
	c->left -= c->piece.length;
	c->piece.ahead = c->sge->length - c->skip;
	return true;
}

int sgl_read(const struct sgl *sgl, uint64_t offset, uint8_t *buf, uint64_t length,
	     struct refusal *why)
{
	for (struct cursor c = cursor_at(sgl, offset, length, 0); next_piece(&c);
	     buf += c.piece.length)
		if (mkey_read(sgl->qp->nic, &c.piece, buf, why))
			return -why->code;
	return 0;
}

int sgl_write(const struct sgl *sgl, uint64_t offset, const uint8_t *buf, uint64_t length,
	      unsigned int dma_flags, struct refusal *why)
{
	for (struct cursor c = cursor_at(sgl, offset, length, IBV_ACCESS_LOCAL_WRITE);
	     next_piece(&c); buf += c.piece.length)
		if (mkey_write(sgl->qp->nic, &c.piece, buf,
			       c.left ? dma_flags & ~DMA_RELEASE : dma_flags, why))
			return -why->code;
	return 0;
}

int sgl_check(const struct sgl *sgl, uint64_t length, struct refusal *why)
{
	for (struct cursor c = cursor_at(sgl, 0, length, IBV_ACCESS_LOCAL_WRITE); next_piece(&c);)
		if (mkey_check(sgl->qp->nic, &c.piece, why))
			return -why->code;
	return 0;
}
