/* The mlx5 engine, and its loop that fetches send WQEs. */
#include "hw/core/trace.h"
#include "hw/mlx5/decode.h"
#include "util/shortage.h"

/* Blocks read along with the record, in the hope that they hold all that it announces. */
#define GUESSED_BLOCKS 4
#define READ_AHEAD_BLOCKS 64

/* A copy of the send ring from sq.fetched on. It holds only blocks that the record covers. */
struct read_ahead {
	uint32_t start, end;
	struct mlx5_doorbells doorbells;
	uint8_t blocks[READ_AHEAD_BLOCKS][MLX5_SEND_WQE_BB];
};

static int read_send_record(struct qp *qp, struct read_ahead *ahead, struct refusal *why)
{
	struct mlx5_qp_rings *rings = qp->rings;
	struct queue_name queue = queue_of_sends(qp);
	struct wqe_ring *sq = &rings->sq;
	uint32_t guess = MIN(GUESSED_BLOCKS, sq->depth);
	int count;

	ahead->doorbells = rings->doorbells;
	rings->doorbells.count = 0;
	count = ring_peek(&queue, sq, guess, ahead->blocks, guess, why);
	if (count < 0)
		return count;

	ahead->start = 0;
	ahead->end = count;
	if (unlikely(qp->nic->config.strict))
		mlx5_check_record(qp, &ahead->doorbells);
	if (ring_waiting(sq))
		trace(qp, TRACE_DOORBELL, "send record %u: %u new blocks", sq->posted,
		      ring_waiting(sq));
	return 0;
}

/* Makes `ahead` hold the next WQE, and returns its blocks. It reads ahead for `wanted` WQEs. */
static int load_wqe(struct qp *qp, struct read_ahead *ahead, unsigned int wanted,
		    struct refusal *why)
{
	struct mlx5_qp_rings *rings = qp->rings;
	uint32_t waiting = ring_waiting(&rings->sq);

	for (;;) {
		uint32_t held = ahead->end - ahead->start;
		uint32_t size =
			held ? field_get_be(ahead->blocks[ahead->start], ctrl_ds) * MLX5_DS : 0;
		uint32_t needed = MIN(MAX(mlx5_wqe_blocks(MIN(size, MLX5_MAX_WQE)), 1), waiting);
		uint32_t count;
		int err;

		if (needed <= held)
			return (int)needed;
		count = MIN(MIN(waiting, READ_AHEAD_BLOCKS),
			    needed * MIN(wanted, READ_AHEAD_BLOCKS));
		err = ring_read(qp->nic, &rings->sq, rings->sq.fetched, count, ahead->blocks, why);
		if (err)
			return err;
		ahead->start = 0;
		ahead->end = count;
	}
}

static int fetch_send(struct qp *qp, unsigned int max, struct refusal *why)
{
	struct mlx5_qp_rings *rings = qp->rings;
	struct wqe_ring *sq = &rings->sq;
	struct read_ahead ahead;

	if (!sq->depth)
		return 0;
	ahead.start = ahead.end = ahead.doorbells.count = 0;
	for (; max; max--) {
		const uint8_t *bytes;
		struct send_wr *wr;
		int blocks;

		if (!ring_waiting(sq) && qp_take_doorbell(qp)) {
			int err = read_send_record(qp, &ahead, why);

			if (err)
				return err;
		}
		if (!ring_waiting(sq))
			break;
		blocks = load_wqe(qp, &ahead, max, why);
		if (blocks < 0)
			return blocks;
		bytes = ahead.blocks[ahead.start];
		if (unlikely(ahead.doorbells.count))
			mlx5_check_doorbells(qp, &ahead.doorbells, bytes, blocks);
		wr = mlx5_decode_send(qp, sq->fetched, bytes, blocks * MLX5_SEND_WQE_BB);
		if (!wr)
			return refuse_memory(why, "a work request");
		qp_queue_send(qp, wr);
		sq->fetched += blocks;
		ahead.start += blocks;
	}
	return ring_waiting(sq) || qp->rung;
}

static void reset_qp(struct qp *qp)
{
	struct mlx5_qp_rings *rings = qp->rings;

	ring_reset(&rings->sq);
	ring_reset(&rings->rq);
	rings->retired = 0;
	rings->unfenced_umr.exists = false;
	rings->doorbells.count = 0;
}

static void queue_fill(struct qp *qp, struct queue_fill *send, struct queue_fill *recv)
{
	struct mlx5_qp_rings *rings = qp->rings;

	*send = ring_fill(qp->nic, &rings->sq);
	send->unreported = (uint16_t)(rings->sq.fetched - rings->retired);
	*recv = ring_fill(qp->nic, &rings->rq);
}

const struct engine mlx5_engine = {
	.create_qp = mlx5_set_up_qp,
	.create_srq = mlx5_set_up_srq,
	.create_cq = mlx5_set_up_cq,
	.reset_qp = reset_qp,
	.write_uar = mlx5_write_uar,
	.assume_cq_rung = mlx5_arm_cq_by_record,
	.assume_sq_rung = fw_assume_sq_rung,
	.fetch_send = fetch_send,
	.fetch_recv = mlx5_fetch_recv,
	.fetch_srq = mlx5_fetch_srq,
	.srq_posted = mlx5_srq_posted,
	.queue_fill = queue_fill,
	.write_cqe = mlx5_write_cqe,
	.cq_unread = mlx5_cq_unread,
	.end_cq_ring = mlx5_end_cq_ring,
};
