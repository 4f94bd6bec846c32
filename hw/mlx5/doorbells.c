/* The doorbells that a ConnectX takes, and the copies of WQEs that BlueFlame sends with them. */
#include "hw/core/cq.h"
#include "hw/core/trace.h"
#include "hw/core/uar.h"
#include "hw/mlx5/decode.h"

/*
 * A copy spares the NIC its reads of the record and of the ring, if it is the next WQE and whole.
 * Otherwise it is just a doorbell. Returns whether the NIC now has that WQE.
 */
static bool take_blueflame(struct qp *qp, const uint8_t *copy, size_t size)
{
	struct wqe_ring *sq = &((struct mlx5_qp_rings *)qp->rings)->sq;
	uint32_t blocks = mlx5_wqe_blocks(field_get_be(copy, ctrl_ds) * MLX5_DS);
	uint16_t behind = sq->fetched - field_get_be(copy, ctrl_index);
	bool is_whole = size == (size_t)blocks * MLX5_SEND_WQE_BB && blocks <= sq->depth;
	struct send_wr *wr;

	if (!is_whole || behind > sq->depth)
		return false;
	/* The record ran ahead of this copy, so the WQE has come from the ring. */
	if (behind)
		return true;
	if (ring_waiting(sq) || !qp_takes_pushed_send(qp))
		return false;
	trace(qp, TRACE_DOORBELL, "BlueFlame copy of send WQE %u: %u new blocks", sq->fetched,
	      blocks);
	wr = mlx5_decode_send(qp, sq->fetched, copy, size);
	if (!wr)
		return false;
	qp_queue_send(qp, wr);
	sq->fetched += blocks;
	sq->posted = sq->fetched;
	qp_schedule(qp);
	return true;
}

/* A card may use either the copy or the ring, so --strict uses the ring and compares the two. */
static void ring_send_queue(const struct uar *uar, const uint8_t *ctrl, size_t size)
{
	struct qp *qp = uar_find_qp(uar, field_get_be(ctrl, ctrl_qpn));
	bool is_copy = size >= MLX5_SEND_WQE_BB;
	struct mlx5_doorbells *doorbells;

	if (!qp)
		return;
	if (!uar->nic->config.strict) {
		if (!is_copy || !take_blueflame(qp, ctrl, size))
			qp_ring(qp, RUNG_BY_DOORBELL);
		return;
	}
	doorbells = &((struct mlx5_qp_rings *)qp->rings)->doorbells;
	if (doorbells->count < ARRAY_SIZE(doorbells->values))
		memcpy(&doorbells->values[doorbells->count++], ctrl, sizeof(*doorbells->values));
	if (is_copy)
		mlx5_check_blueflame(qp, ctrl, size);
	qp_ring(qp, RUNG_BY_DOORBELL);
}

/* The doorbell is the word of the arm record, and then the CQ's number. */
static void ring_cq(const struct uar *uar, const void *doorbell)
{
	static const struct field cqn = { "cqn", 1, 23, 0 };
	struct cq *cq = uar_find_cq(uar, field_get_be(doorbell, cqn));

	if (cq)
		mlx5_arm_cq(cq, load_dword(doorbell, 0));
}

void mlx5_write_uar(const struct uar *uar, uint32_t offset, const void *data, size_t size)
{
	bool starts_blueflame = offset >= MLX5_BFREG_OFFSET && offset % MLX5_BF_BUFFER == 0;

	if (starts_blueflame && !fw_ring_sq(uar, field_get_be(data, ctrl_qpn)))
		ring_send_queue(uar, data, MIN(size, MLX5_BF_BUFFER));
	else if (offset == MLX5_CQ_DOORBELL)
		ring_cq(uar, data);
}
