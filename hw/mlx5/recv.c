/* Receive WQEs, from a QP's own ring or from the linked list of an SRQ. */
#include "hw/core/srq.h"
#include "hw/core/trace.h"
#include "hw/mlx5/decode.h"
#include "util/shortage.h"

#define BATCH_BYTES 2048

/* The list ends with the WQE, or at the first entry with the reserved key. NULL without memory. */
static struct recv_wr *decode_scatter_list(struct mlx5_wqe *wqe)
{
	struct recv_wr *wr = recv_wr_new((wqe->size - wqe->taken) / MLX5_DS);
	const uint8_t *segment;

	if (!wr)
		return NULL;
	wr->index = wqe->base.index;
	wr->num_sge = 0;
	while ((segment = mlx5_wqe_take(wqe, SEG_DATA, MLX5_DS))) {
		if (field_get_be(segment, data_lkey) == MLX5_INVALID_LKEY)
			break;
		wr->sge[wr->num_sge++] = mlx5_decode_sge(segment);
	}
	return wr;
}

static struct recv_wr *decode_recv(const struct queue_name *queue, const uint8_t *bytes)
{
	struct qp *qp = queue->qp;
	const struct mlx5_qp_rings *rings = qp->rings;
	struct recv_wr *wr;
	struct mlx5_wqe wqe;

	mlx5_wqe_init(&wqe, queue, rings->rq.fetched, bytes, 1U << rings->rq.shift);
	if (rings->signatures)
		mlx5_wqe_take(&wqe, SEG_SIGNATURE, MLX5_DS);
	wr = decode_scatter_list(&wqe);
	if (!wr)
		return NULL;
	if (unlikely(qp->nic->config.strict)) {
		mlx5_check_recv(qp, &wqe);
		wqe_report(&wqe.base);
	}
	if (unlikely(qp->nic->tracing))
		trace_emit(qp,
			   (struct trace_event){
				   .point = TRACE_WQE, .index = wr->index, .is_recv = true },
			   "receive: %u SGEs", wr->num_sge);
	return wr;
}

int mlx5_fetch_recv(struct qp *qp, struct recv_list *list, unsigned int max, struct refusal *why)
{
	struct queue_name queue = queue_of_receives(qp);
	struct mlx5_qp_rings *rings = qp->rings;
	struct wqe_ring *rq = &rings->rq;
	uint8_t batch[BATCH_BYTES];
	uint32_t wanted = MIN(MIN(max, rq->depth), sizeof(batch) >> rq->shift);
	uint32_t guess = ring_waiting(rq) < wanted ? wanted : 0;
	int count = ring_peek(&queue, rq, guess, batch, wanted, why);

	for (int i = 0; i < count; i++) {
		struct recv_wr *wr = decode_recv(&queue, batch + ((size_t)i << rq->shift));

		if (!wr)
			return refuse_memory(why, "a receive");
		STAILQ_INSERT_TAIL(list, wr, link);
		rq->fetched++;
	}
	return count;
}

static void follow_link(struct mlx5_srq_rings *rings, struct mlx5_wqe *wqe)
{
	const uint8_t *link = mlx5_wqe_take(wqe, SEG_NEXT, MLX5_DS);
	uint32_t next = rings->is_cyclic ? (rings->next + 1) & (rings->wqes.depth - 1) :
					   field_get_be(link, srq_next);

	if (next >= rings->wqes.depth)
		wqe_finding(&wqe->base, link, &srq_next, "it links to WQE %u, in a ring of %u",
			    next, rings->wqes.depth);
	else if (next == rings->next)
		wqe_finding(&wqe->base, link, &srq_next, "it links to itself");
	rings->next = next & (rings->wqes.depth - 1);
}

int mlx5_srq_posted(struct srq *srq, struct refusal *why)
{
	struct queue_name queue = queue_of_srq(srq);
	struct mlx5_srq_rings *rings = srq->rings;
	uint8_t bytes[MLX5_MAX_WQE];

	return ring_refresh(&queue, &rings->wqes, rings->next, 1, bytes, why) ?:
		       (int)ring_waiting(&rings->wqes);
}

int mlx5_fetch_srq(struct srq *srq, struct recv_wr **wr, struct refusal *why)
{
	struct queue_name queue = queue_of_srq(srq);
	struct mlx5_srq_rings *rings = srq->rings;
	struct wqe_ring *ring = &rings->wqes;
	/* Only a limit event depends on the exact count. */
	bool known = ring_waiting(ring) > srq->limit;
	uint8_t bytes[MLX5_MAX_WQE];
	struct mlx5_wqe wqe;
	int err;

	if (known)
		err = ring_read(srq->nic, ring, rings->next, 1, bytes, why);
	else
		err = ring_refresh(&queue, ring, rings->next, 1, bytes, why);
	if (err || !ring_waiting(ring))
		return err;
	mlx5_wqe_init(&wqe, &queue, rings->next, bytes, 1U << ring->shift);
	follow_link(rings, &wqe);
	*wr = decode_scatter_list(&wqe);
	wqe_report(&wqe.base);
	if (!*wr)
		return refuse_memory(why, "a receive");
	for (uint32_t i = 0; i < (*wr)->num_sge; i++)
		if ((*wr)->sge[i].length == 2 * GiB)
			nic_explain(
				srq->nic, srq->owner, NOTE_MISTAKE, "zero-length-sge",
				"SRQ %#x: SGE %u of a receive has length 0, which mlx5 takes for 2 GiB; leave it out",
				srq->srqn, i);
	ring->fetched++;
	return ring_waiting(ring) + 1;
}
