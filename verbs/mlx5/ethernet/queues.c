/* The firmware's commands for an SQ or an RQ. Those for the two differ in little but their names.
 */
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mlx5/ethernet/ethernet.h"

/* The unit of a ring's offset in its first page is this part of the page. */
#define PAGE_OFFSET_UNITS 64

static void describe_ring(uint8_t *wq, const struct raw_queue *queue, const struct mtt *mtt)
{
	IFC_SET(wq, wq, wq_type, WQ_CYCLIC);
	IFC_SET(wq, wq, pd, queue->pd);
	IFC_SET(wq, wq, uar_page, queue->uar);
	IFC_SET64(wq, wq, dbr_addr, queue->record);
	IFC_SET(wq, wq, log_wq_sz, ilog2(queue->depth));
	IFC_SET(wq, wq, log_wq_stride, queue->shift);
	IFC_SET(wq, wq, log_wq_pg_sz, mtt->shift - ADAPTER_PAGE_SHIFT);
	IFC_SET(wq, wq, page_offset, mtt->first / (mtt_page_size(mtt) / PAGE_OFFSET_UNITS));
	mlx5_encode_pages(IFC_AT(wq, wq, pas), mtt, 0);
}

static void describe_sq(uint8_t *sqc, const struct raw_queue *queue, uint32_t tis)
{
	IFC_SET(sqc, sqc, flush_in_error_en, 1);
	IFC_SET(sqc, sqc, user_index, queue->uidx);
	IFC_SET(sqc, sqc, cqn, queue->cq);
	IFC_SET(sqc, sqc, tis_lst_sz, 1);
	IFC_SET(sqc, sqc, tis_num_0, tis);
}

static void describe_rq(uint8_t *rqc, const struct raw_queue *queue)
{
	IFC_SET(rqc, rqc, flush_in_error_en, 1);
	IFC_SET(rqc, rqc, user_index, queue->uidx);
	IFC_SET(rqc, rqc, cqn, queue->cq);
	IFC_SET(rqc, rqc, vsd, !queue->strips_vlan);
}

static int pin_ring(struct command *cmd, const struct raw_queue *queue, struct umem *ring)
{
	if (!is_pow2(queue->depth) || queue->depth > MLX5_MAX_RING ||
	    queue->shift > ilog2(MLX5_MAX_WQE))
		return refuse(
			&cmd->why, "ring-not-power-of-two", EINVAL,
			"a ring of %u entries of 2^%u bytes; it takes a power of two up to %u, of up to %u bytes",
			queue->depth, queue->shift, MLX5_MAX_RING, MLX5_MAX_WQE);
	if (queue->address % (getpagesize() / PAGE_OFFSET_UNITS))
		return refuse(&cmd->why, "ring-unaligned", EINVAL,
			      "the ring is not aligned to %u bytes",
			      getpagesize() / PAGE_OFFSET_UNITS);
	return umem_pin_queue(cmd, ring, queue->address, (uint64_t)queue->depth << queue->shift,
			      queue->sends ? "send ring" : "receive ring");
}

int raw_queue_create(struct command *cmd, const struct raw_queue *queue, struct umem *ring,
		     uint32_t *number)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	int err = pin_ring(cmd, queue, ring);
	size_t size = IFC_SIZE(create_sq_in) + ring->mtt.count * sizeof(__be64);
	uint8_t *in, *queue_context;

	if (err)
		return err;
	in = calloc(1, size);
	if (!in)
		return refuse_memory(&cmd->why, "a page list");
	queue_context = IFC_AT(create_sq_in, in, ctx);
	if (queue->sends)
		describe_sq(queue_context, queue, context->tis);
	else
		describe_rq(queue_context, queue);
	describe_ring(IFC_AT(sqc, queue_context, wq), queue, &ring->mtt);
	err = mlx5_create(cmd, context->uid, queue->sends ? OP_CREATE_SQ : OP_CREATE_RQ, in, size,
			  number);
	free(in);
	return err;
}

enum wq_state raw_queue_state(struct device *dev, bool sends, uint32_t number)
{
	uint8_t in[IFC_SIZE(query_sq_in)] = { 0 }, out[IFC_SIZE(query_sq_out)];

	IFC_SET(query_sq_in, in, sqn, number);
	mlx5_clean_up(dev, sends ? OP_QUERY_SQ : OP_QUERY_RQ, in, sizeof(in), out, sizeof(out),
		      NULL);
	return IFC_GET(sqc, IFC_AT(query_sq_out, out, sq_context), state);
}

int raw_queue_move(struct command *cmd, bool sends, uint32_t number, enum wq_state to)
{
	uint8_t in[IFC_SIZE(modify_sq_in)] = { 0 };

	if (!number)
		return 0;
	IFC_SET(modify_sq_in, in, sqn, number);
	IFC_SET(modify_sq_in, in, sq_state, raw_queue_state(cmd->dev, sends, number));
	IFC_SET(sqc, IFC_AT(modify_sq_in, in, ctx), state, to);
	return mlx5_create(cmd, mlx5_uid(cmd), sends ? OP_MODIFY_SQ : OP_MODIFY_RQ, in, sizeof(in),
			   NULL);
}

int raw_queue_limit_rate(struct command *cmd, uint32_t sqn, uint16_t index)
{
	uint8_t in[IFC_SIZE(modify_sq_in)] = { 0 }, *context = IFC_AT(modify_sq_in, in, ctx);

	IFC_SET(modify_sq_in, in, sqn, sqn);
	IFC_SET(modify_sq_in, in, sq_state, WQ_READY);
	IFC_SET64(modify_sq_in, in, modify_bitmask, SQ_CHANGE_RATE_LIMIT);
	IFC_SET(sqc, context, state, WQ_READY);
	IFC_SET(sqc, context, packet_pacing_rate_limit_index, index);
	return mlx5_create(cmd, mlx5_uid(cmd), OP_MODIFY_SQ, in, sizeof(in), NULL);
}

_Static_assert(IFC_SIZE(create_sq_in) == IFC_SIZE(create_rq_in) &&
		       IFC_SIZE(modify_sq_in) == IFC_SIZE(modify_rq_in) &&
		       IFC_SIZE(query_sq_out) == IFC_SIZE(query_rq_out) &&
		       IFC_OFFSET_sqc_wq == IFC_OFFSET_rqc_wq &&
		       IFC_OFFSET_sqc_state == IFC_OFFSET_rqc_state,
	       "the layouts for an SQ serve for an RQ");
