/* What a ConnectX asks of a new queue. */
#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/srq.h"
#include "hw/mlx5/decode.h"

/* `header` says that each WQE starts with a segment that is no SGE. */
static int check_recv_ring(const struct ring_config *ring, bool header, uint32_t max_wqe,
			   struct refusal *why)
{
	unsigned int least_shift = ilog2(MLX5_DS) + header;

	if (ring->depth > MLX5_MAX_RING)
		return refuse(why, "ring-depth", EINVAL,
			      "a receive ring of %u entries; the most is %u", ring->depth,
			      MLX5_MAX_RING);
	if (ring->shift < least_shift || 1U << ring->shift > max_wqe)
		return refuse(why, "recv-wqe-size", EINVAL,
			      "receive WQEs of %u bytes; this queue's have %u to %u",
			      1U << ring->shift, 1U << least_shift, max_wqe);
	return 0;
}

static int check_qp(const struct model *model, const struct qp_config *config, bool signatures,
		    struct refusal *why)
{
	if (config->sq.depth > MLX5_MAX_RING ||
	    (config->sq.depth && config->sq.shift != MLX5_SEND_WQE_SHIFT))
		return refuse(why, "ring-depth", EINVAL,
			      "a send ring of %u entries of %u bytes; the most is %u blocks of %u",
			      config->sq.depth, 1U << config->sq.shift, MLX5_MAX_RING,
			      MLX5_SEND_WQE_BB);
	if (!config->rq.depth)
		return 0;
	return check_recv_ring(&config->rq, signatures, model->max_recv_wqe, why);
}

/* The data takes the half of the CQE that holds no field. */
static uint32_t room_in_cqe(const struct cq *cq)
{
	return cq ? cq->cqe_size / 2 : 0;
}

int mlx5_set_up_qp(struct qp *qp, const struct qp_config *config, const void *vendor,
		   struct refusal *why)
{
	const struct mlx5_qp_config *mlx5 = vendor;
	struct mlx5_qp_rings *rings;
	int err = check_qp(qp->nic->model, config, mlx5->signatures, why);

	if (err)
		return err;
	rings = qp->rings = object_alloc(qp->nic, sizeof(*rings), why);
	if (!rings)
		return -why->code;
	*rings = (struct mlx5_qp_rings){
		.sq = ring_of(&qp->buffer, &config->sq, true),
		.rq = ring_of(&qp->buffer, &config->rq, true),
		.uidx = mlx5->uidx,
		.signatures = mlx5->signatures,
		.max_send_sge = mlx5->max_send_sge,
		.max_inline_data = mlx5->max_inline_data,
	};
	if (mlx5->scatter_receives)
		qp->recv_to_cqe = room_in_cqe(qp->recv_cq);
	if (mlx5->scatter_responses)
		rings->send_to_cqe = room_in_cqe(qp->send_cq);
	return 0;
}

int mlx5_set_up_srq(struct srq *srq, const struct srq_config *config, const void *vendor,
		    struct refusal *why)
{
	const struct mlx5_srq_config *mlx5 = vendor;
	struct mlx5_srq_rings *rings;
	uint32_t max_wqe = roundup_pow2((MAX(srq->nic->model->max_srq_sge, 1) + 1ULL) * MLX5_DS);
	int err = check_recv_ring(&config->ring, true, max_wqe, why);

	if (err)
		return err;
	if (!config->ring.record)
		return refuse(why, "record-missing", EINVAL, "an SRQ needs a doorbell record");
	rings = srq->rings = object_alloc(srq->nic, sizeof(*rings), why);
	if (!rings)
		return -why->code;
	rings->wqes = ring_of(&srq->buffer, &config->ring, true);
	rings->uidx = mlx5->uidx;
	rings->is_cyclic = mlx5->is_cyclic;
	return 0;
}

static int check_cq(const struct cq *cq, const struct mlx5_cq_config *mlx5, struct refusal *why)
{
	const struct model *model = cq->nic->model;
	bool is_long = cq->cqe_size == 2 * sizeof(struct mlx5_cqe64);

	if (cq->cqe_size != sizeof(struct mlx5_cqe64) && !is_long)
		return refuse(why, "cqe-size", EINVAL, "CQEs of %u bytes; %s has 64 and 128",
			      cq->cqe_size, model->title);
	if (mlx5->is_padded && !is_long)
		return refuse(why, "cqe-padding", EOPNOTSUPP, "only CQEs of 128 bytes are padded");
	if (mlx5->is_collapsed && mlx5->compresses)
		return refuse(why, "cq-layout", EINVAL, "a collapsed CQ cannot be compressed");
	if (mlx5->is_padded || (mlx5->compresses && is_long))
		return model_require(model, FEATURE_CQE_128,
				     "padding or compression of 128-byte CQEs", why);
	return 0;
}

int mlx5_set_up_cq(struct cq *cq, const void *vendor, struct refusal *why)
{
	static const struct mlx5_cq_config plain;
	const struct mlx5_cq_config *mlx5 = vendor ?: &plain;
	struct mlx5_cq_rings *rings;

	if (check_cq(cq, mlx5, why))
		return -why->code;
	rings = cq->rings = object_alloc(cq->nic, sizeof(*rings), why);
	if (!rings)
		return -why->code;
	rings->config = *mlx5;
	if (cq->nic->config.strict && !mlx5->is_collapsed)
		mlx5_check_empty_ring(cq);
	return 0;
}
