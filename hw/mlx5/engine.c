/* Reading rings and doorbell records, and the loop that fetches send WQEs. */
#include <errno.h>

#include "hw/core/trace.h"
#include "hw/mlx5/decode.h"

/* Blocks read along with the record, in the hope that they hold all that it announces. */
#define GUESSED_BLOCKS 4
#define WINDOW_BLOCKS 64

/* A copy of the send ring from sq.fetched on. It holds only blocks that the record covers. */
struct window {
	uint32_t start, end;
	struct doorbells doorbells;
	uint8_t blocks[WINDOW_BLOCKS][MLX5_SEND_WQE_BB];
};

int ring_read(struct nic *nic, const struct mlx5_ring *ring, uint32_t index, uint32_t count,
	      uint8_t *buf)
{
	uint32_t slot = index & (ring->count - 1);
	size_t first = (size_t)MIN(count, ring->count - slot) << ring->shift;
	size_t rest = ((size_t)count << ring->shift) - first;
	int error = mtt_read(nic->host, ring->buf, ring->offset + ((uint64_t)slot << ring->shift),
			     buf, first);

	if (!error && rest)
		error = mtt_read(nic->host, ring->buf, ring->offset, buf + first, rest);
	return error;
}

int record_read(struct nic *nic, uint64_t record, __be32 *buf)
{
	return nic->host->ops->dma_read(nic->host, record, buf, sizeof(*buf));
}

int ring_sync(struct nic *nic, int error, struct refusal *why)
{
	/* Even after an error: the reads that were queued point into the caller's stack. */
	if (nic->host->ops->sync_reads(nic->host) || error)
		return refuse(why, "ring-unreadable", EFAULT,
			      "its ring or doorbell record cannot be read");
	return 0;
}

int ring_advance(struct queue_name queue, struct mlx5_ring *ring, uint16_t posted,
		 struct refusal *why)
{
	struct nic *nic = queue.nic;

	if ((uint16_t)(posted - ring->fetched) <= ring->count) {
		ring->posted = posted;
		return 0;
	}
	refuse(why, "ring-overrun", EOVERFLOW,
	       "the %s doorbell record went from %u to %u, in a ring of %u entries", queue.side,
	       ring->posted, posted, ring->count);
	if (nic->config.strict)
		nic_explain(nic, queue.owner, NOTE_FINDING, why->name, "%s %#x: %s", queue.object,
			    queue.number, why->text);
	return -EOVERFLOW;
}

static int read_send_record(struct qp *qp, struct window *window, struct refusal *why)
{
	struct mlx5_qp_rings *rings = qp->rings;
	struct mlx5_ring *sq = &rings->sq;
	struct nic *nic = qp->nic;
	uint32_t guessed = MIN(GUESSED_BLOCKS, sq->count);
	__be32 record;
	int error;

	window->doorbells = rings->doorbells;
	rings->doorbells.count = 0;
	/* The record comes first, which pairs with the provider's barrier before it writes that. */
	error = record_read(nic, sq->record, &record);
	if (!error)
		error = ring_read(nic, sq, sq->fetched, guessed, window->blocks[0]);
	error = ring_sync(nic, error, why);
	if (!error)
		error = ring_advance(qp_queue(qp, "send"), sq, be32toh(record), why);
	if (error)
		return error;

	window->start = 0;
	window->end = MIN(guessed, ring_waiting(sq));
	if (unlikely(nic->config.strict))
		mlx5_check_record(qp, &window->doorbells);
	if (ring_waiting(sq))
		trace(qp, TRACE_DOORBELL, "send record %u: %u new blocks", sq->posted,
		      ring_waiting(sq));
	return 0;
}

/* Makes the window hold the next WQE, and returns its blocks. It reads ahead for `wanted` WQEs. */
static int load_wqe(struct qp *qp, struct window *window, unsigned int wanted, struct refusal *why)
{
	struct mlx5_qp_rings *rings = qp->rings;
	uint32_t waiting = ring_waiting(&rings->sq);

	for (;;) {
		uint32_t held = window->end - window->start;
		uint32_t size =
			held ? field_get_be(window->blocks[window->start], ctrl_ds) * MLX5_DS : 0;
		uint32_t needed = MIN(MAX(wqe_blocks(MIN(size, MLX5_MAX_WQE)), 1), waiting);
		uint32_t count;
		int error;

		if (needed <= held)
			return (int)needed;
		count = MIN(MIN(waiting, WINDOW_BLOCKS), needed * MIN(wanted, WINDOW_BLOCKS));
		error = ring_sync(
			qp->nic,
			ring_read(qp->nic, &rings->sq, rings->sq.fetched, count, window->blocks[0]),
			why);
		if (error)
			return error;
		window->start = 0;
		window->end = count;
	}
}

static int fetch_send(struct qp *qp, unsigned int max, struct refusal *why)
{
	struct mlx5_qp_rings *rings = qp->rings;
	struct mlx5_ring *sq = &rings->sq;
	struct window window;

	if (!sq->count)
		return 0;
	window.start = window.end = window.doorbells.count = 0;
	for (; max; max--) {
		const uint8_t *bytes;
		int blocks;

		if (!ring_waiting(sq) && qp_take_doorbell(qp)) {
			int error = read_send_record(qp, &window, why);

			if (error)
				return error;
		}
		if (!ring_waiting(sq))
			break;
		blocks = load_wqe(qp, &window, max, why);
		if (blocks < 0)
			return blocks;
		bytes = window.blocks[window.start];
		if (unlikely(window.doorbells.count))
			mlx5_check_doorbells(qp, &window.doorbells, bytes, blocks);
		qp_queue_send(qp,
			      mlx5_decode_send(qp, sq->fetched, bytes, blocks * MLX5_SEND_WQE_BB));
		sq->fetched += blocks;
		window.start += blocks;
	}
	return ring_waiting(sq) || qp->rung;
}

static void reset_qp(struct qp *qp)
{
	struct mlx5_qp_rings *rings = qp->rings;

	rings->sq.fetched = rings->sq.posted = rings->retired = 0;
	rings->rq.fetched = rings->rq.posted = 0;
	rings->doorbells.count = 0;
}

static struct queue_fill ring_fill(struct nic *nic, const struct mlx5_ring *ring)
{
	struct queue_fill fill = { .depth = ring->count };
	struct refusal ignored;
	__be32 record;

	if (ring->count && !ring_sync(nic, record_read(nic, ring->record, &record), &ignored))
		fill.posted = (uint16_t)(be32toh(record) - ring->fetched);
	return fill;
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
	.fetch_send = fetch_send,
	.fetch_recv = mlx5_fetch_recv,
	.fetch_srq = mlx5_fetch_srq,
	.queue_fill = queue_fill,
	.write_cqe = mlx5_write_cqe,
	.cq_unread = mlx5_cq_unread,
	.end_cq_ring = mlx5_end_cq_ring,
};
