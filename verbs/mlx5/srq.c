/* Creating SRQs. The provider passes no geometry, so both sides must work out the same one. */
#include <stdlib.h>

#include "verbs/mlx5/mlx5.h"

struct mlx5_srq {
	struct mlx5_srq_rings rings;
	struct umem buf;
};

static void free_srq(struct mlx5_srq *msrq)
{
	record_unmap(&msrq->rings.record);
	umem_release(&msrq->buf);
	free(msrq);
}

static int check_request(struct command *cmd, const struct mlx5_ib_create_srq *req,
			 const struct usrq *srq)
{
	const struct model *model = cmd->model;

	if (req->reserved0 || req->reserved1)
		return refuse(&cmd->why, "reserved-field", EINVAL, "a reserved field is set");
	/* The provider has rounded both up already, so the limits can only count whole steps. */
	if (srq->max_wr >= roundup_pow2((uint64_t)model->max_srq_wr + 1))
		return refuse(&cmd->why, "max-srq-wr", EINVAL,
			      "max_wr rounds up to %u; %s allows %u (max_srq_wr)", srq->max_wr,
			      model->title, model->max_srq_wr);
	if (mlx5_recv_stride(srq->max_sge, true) > mlx5_recv_stride(model->max_srq_sge, true))
		return refuse(&cmd->why, "max-srq-sge", EINVAL,
			      "max_sge rounds up to %u; %s allows %u (max_srq_sge)", srq->max_sge,
			      model->title, model->max_srq_sge);
	return srq->xrcd ? mlx5_check_uidx(cmd, req->uidx) : 0;
}

int mlx5_create_srq(struct command *cmd, struct usrq *srq)
{
	const struct mlx5_ib_create_srq *req = cmd->driver.in;
	struct mlx5_ib_create_srq_resp *resp = cmd->driver.out;
	uint64_t stride = mlx5_recv_stride(srq->max_sge, true);
	uint64_t count = roundup_pow2((uint64_t)srq->max_wr + 1);
	struct mlx5_srq *msrq;
	int error = check_request(cmd, req, srq);

	if (error)
		return error;
	msrq = xzalloc(sizeof(*msrq));
	error = umem_pin_queue(cmd, &msrq->buf, req->buf_addr, count * stride, "SRQ ring");
	if (!error)
		error = record_map(cmd, &msrq->rings.record, req->db_addr, MLX5_RECORD_SIZE);
	if (error) {
		free_srq(msrq);
		return error;
	}
	msrq->rings.wqes =
		(struct mlx5_ring){ .buf = &msrq->buf.mtt, .count = count, .shift = ilog2(stride) };
	msrq->rings.uidx = req->uidx;
	srq->hw.rings = &msrq->rings;
	srq->max_wr = count - 1;
	resp->srqn = srq->hw.srqn;
	return 0;
}

void mlx5_destroy_srq(struct usrq *srq)
{
	free_srq(container_of(srq->hw.rings, struct mlx5_srq, rings));
}
