/*
 * --strict: a ConnectX starts a WQE while the UMR before it is still under way, unless the WQE has
 * a fence. This device does them in order, so a missing fence would do no harm here.
 */
#include "hw/mem/key_op.h"
#include "hw/mlx5/decode.h"

/* Of the fence modes in Linux's mlx5/qp.h, this one alone waits for nothing but READs. */
#define FENCE_READS_ONLY (2 << 5)

static bool waits_for_umrs(const struct mlx5_wqe *wqe)
{
	uint32_t mode = field_get_be(wqe->base.bytes, ctrl_flags) & CTRL_FENCE_MASK;

	return mode && mode != FENCE_READS_ONLY;
}

/* A program that has waited for the UMR's completion needs no fence. */
static bool is_outstanding(const struct mlx5_qp_rings *rings, uint16_t index)
{
	return (uint16_t)(index - rings->retired) < (uint16_t)(rings->sq.fetched - rings->retired);
}

/* Any message may carry the new key to the peer, whereas a UMR depends on its own key alone. */
static bool depends_on(const struct send_wr *wr, const struct mlx5_unfenced_umr *umr)
{
	if (wr->key_op)
		return wr->key_op->key >> KEY_TAG_BITS == umr->key >> KEY_TAG_BITS;
	return wr->opcode != WR_NOP && !umr->invalidates;
}

/* The firmware's umr_fence capability asks for this. The driver's own QP carries no data. */
static bool must_have_fence(const struct qp *qp, const struct send_wr *wr)
{
	bool registers = wr->key_op && !key_op_invalidates(wr->key_op);

	return registers && qp_is_guest_kernels(qp) && !qp->manages_keys;
}

void mlx5_check_fence(struct qp *qp, struct mlx5_wqe *wqe, const struct send_wr *wr)
{
	struct mlx5_qp_rings *rings = qp->rings;
	struct mlx5_unfenced_umr *umr = &rings->unfenced_umr;

	if (waits_for_umrs(wqe) || !is_outstanding(rings, umr->index))
		umr->exists = false;
	if (umr->exists && !wr->status && depends_on(wr, umr)) {
		queue_finding(
			wqe->base.queue, "fence-missing",
			"send WQE %u (%s) has no fence, and may overtake WQE %u, the UMR that %s key %#x",
			wr->index, wr->key_op ? "UMR" : wr_opcode_name(wr->opcode), umr->index,
			umr->invalidates ? "invalidates" : "sets up", umr->key);
		umr->exists = false;
	} else if (must_have_fence(qp, wr) && !waits_for_umrs(wqe)) {
		queue_finding(
			wqe->base.queue, "fence-missing",
			"send WQE %u, the UMR that sets up key %#x, lacks the small fence that the umr_fence capability asks for",
			wr->index, wr->key_op->key);
	}
	/* An invalidation must not hide a registration that still needs its fence. */
	if (wr->key_op && !(umr->exists && !umr->invalidates && key_op_invalidates(wr->key_op)))
		*umr = (struct mlx5_unfenced_umr){
			.exists = true,
			.invalidates = key_op_invalidates(wr->key_op),
			.index = wr->index,
			.key = wr->key_op->key,
		};
}
