/* Receive WQEs, from a QP's own ring or from the linked list of an SRQ. */
#include <errno.h>

#include "hw/core/srq.h"
#include "hw/core/trace.h"
#include "hw/mlx5/decode.h"

#define BATCH_BYTES 2048

/* The list ends with the WQE, or at the first entry with the reserved key. */
static struct recv_wr *decode_scatter_list(struct wqe *wqe)
{
	struct recv_wr *wr = recv_wr_new((wqe->size - wqe->taken) / MLX5_DS);
	const uint8_t *segment;

	wr->index = wqe->index;
	wr->num_sge = 0;
	while ((segment = wqe_take(wqe, SEG_DATA, MLX5_DS))) {
		if (field_get_be(segment, data_lkey) == MLX5_INVALID_LKEY)
			break;
		wr->sge[wr->num_sge++] = mlx5_decode_sge(segment);
	}
	return wr;
}

static struct recv_wr *decode_recv(struct qp *qp, const uint8_t *bytes)
{
	const struct mlx5_qp_rings *rings = qp->rings;
	struct recv_wr *wr;
	struct wqe wqe;

	wqe_init(&wqe, qp_queue(qp, "receive"), rings->rq.fetched, bytes, 1U << rings->rq.shift);
	if (rings->signatures)
		wqe_take(&wqe, SEG_SIGNATURE, MLX5_DS);
	wr = decode_scatter_list(&wqe);
	if (unlikely(qp->nic->config.strict)) {
		mlx5_check_recv(qp, &wqe);
		wqe_report(&wqe);
	}
	if (unlikely(qp->nic->tracing))
		trace_emit(qp,
			   (struct trace_event){
				   .point = TRACE_WQE, .index = wr->index, .is_recv = true },
			   "receive: %u SGEs", wr->num_sge);
	return wr;
}

/* Reads the record, if asked to, and then `count` entries from `index` on. */
static int read_recvs(struct queue_name queue, struct mlx5_ring *ring, bool with_record,
		      uint32_t index, uint32_t count, uint8_t *buf, struct refusal *why)
{
	struct nic *nic = queue.nic;
	__be32 word = htobe32(ring->posted);
	int error = with_record ? record_read(nic, ring->record, &word) : 0;

	error = ring_sync(nic, error ? error : ring_read(nic, ring, index, count, buf), why);
	return error ? error : ring_advance(queue, ring, be32toh(word), why);
}

int mlx5_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why)
{
	struct mlx5_qp_rings *rings = qp->rings;
	struct mlx5_ring *rq = &rings->rq;
	uint8_t batch[BATCH_BYTES];
	uint32_t count = MIN(MIN(max, rq->count), sizeof(batch) >> rq->shift);
	int error;

	if (!count)
		return 0;
	error = read_recvs(qp_queue(qp, "receive"), rq, ring_waiting(rq) < count, rq->fetched,
			   count, batch, why);
	if (error)
		return error;
	count = MIN(count, ring_waiting(rq));
	for (size_t i = 0; i < count; i++) {
		struct recv_wr *wr = decode_recv(qp, batch + (i << rq->shift));

		STAILQ_INSERT_TAIL(list, wr, link);
		rq->fetched++;
	}
	return (int)count;
}

static void follow_link(struct mlx5_srq_rings *rings, struct wqe *wqe)
{
	const uint8_t *link = wqe_take(wqe, SEG_NEXT, MLX5_DS);
	uint32_t next = field_get_be(link, srq_next);

	if (next >= rings->wqes.count)
		wqe_flag(wqe, link, &srq_next, "it links to WQE %u, in a ring of %u", next,
			 rings->wqes.count);
	else if (next == rings->next)
		wqe_flag(wqe, link, &srq_next, "it links to itself");
	rings->next = next & (rings->wqes.count - 1);
}

int mlx5_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why)
{
	struct queue_name queue = { srq->nic, srq->owner, "SRQ", srq->srqn, "receive" };
	struct mlx5_srq_rings *rings = srq->rings;
	struct mlx5_ring *ring = &rings->wqes;
	/* Only a limit event depends on the exact count. */
	bool known = ring_waiting(ring) > srq->limit;
	uint8_t bytes[MLX5_MAX_WQE];
	struct wqe wqe;
	int error = read_recvs(queue, ring, !known, rings->next, 1, bytes, why);

	if (error || !ring_waiting(ring))
		return error;
	wqe_init(&wqe, queue, rings->next, bytes, 1U << ring->shift);
	follow_link(rings, &wqe);
	*wr = decode_scatter_list(&wqe);
	wqe_report(&wqe);
	for (uint32_t i = 0; i < (*wr)->num_sge; i++)
		if ((*wr)->sge[i].length == 2 * GiB)
			nic_explain(
				srq->nic, srq->owner, NOTE_MISTAKE, "zero-length-sge",
				"SRQ %#x: SGE %u of a receive has length 0, which mlx5 takes for 2 GiB; leave it out",
				srq->srqn, i);
	ring->fetched++;
	return ring_waiting(ring) + 1;
}
