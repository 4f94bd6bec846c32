/* Creating SRQs. The provider passes no geometry, so both sides must work out the same one. */
#include "verbs/mlx5/mlx5.h"

static int check_request(struct command *cmd, const struct mlx5_ib_create_srq *req,
			 const struct usrq *srq)
{
	const struct model *model = cmd->model;

	if (req->reserved0 || req->reserved1)
		return refuse(&cmd->why, "reserved-field", EINVAL, "a reserved field is set");
	if (mlx5_check_tail(cmd, sizeof(*req), EINVAL))
		return -EINVAL;
	/* The provider has rounded both up already, so the limits can only count whole steps. */
	if (srq->max_wr >= roundup_pow2((uint64_t)model->max_srq_wr + 1))
		return refuse(&cmd->why, "max-srq-wr", EINVAL,
			      "max_wr rounds up to %u; %s allows %u (max_srq_wr)", srq->max_wr,
			      model->title, model->max_srq_wr);
	if (mlx5_recv_stride(srq->max_sge, true) > mlx5_recv_stride(model->max_srq_sge, true))
		return refuse(&cmd->why, "max-srq-sge", EINVAL,
			      "max_sge rounds up to %u; %s allows %u (max_srq_sge)", srq->max_sge,
			      model->title, model->max_srq_sge);
	if (!srq->xrcd)
		return 0;
	if (cmd->driver.in_length < offsetof(struct mlx5_ib_create_srq, reserved1))
		return refuse(&cmd->why, "driver-data-size", EINVAL,
			      "the driver's request for an XRC SRQ lacks the user index");
	return mlx5_check_uidx(cmd, req->uidx);
}

int mlx5_create_srq(struct command *cmd, struct usrq *srq, struct srq_config *config)
{
	const struct mlx5_ib_create_srq *req = cmd->driver.in;
	struct mlx5_ib_create_srq_resp *resp = cmd->driver.out;
	uint64_t stride = mlx5_recv_stride(srq->max_sge, true);
	uint64_t count = roundup_pow2((uint64_t)srq->max_wr + 1);
	struct mlx5_srq_config mlx5 = { .uidx = req->uidx };
	struct queue_memory *memory = &srq->memory;
	int err = check_request(cmd, req, srq);

	if (!err)
		err = umem_pin_queue(cmd, &memory->buffer, req->buf_addr, count * stride,
				     "SRQ ring");
	if (!err)
		err = record_map(cmd, &memory->record, req->db_addr, MLX5_RECORD_SIZE);
	if (err)
		return err;
	config->buffer = memory->buffer.mtt;
	config->ring = (struct ring_config){ .depth = count,
					     .shift = ilog2(stride),
					     .record = memory->record.bus };
	err = nic_create_srq(cmd->dev->nic, config, &mlx5, &srq->srqn, &cmd->why);
	srq->max_wr = count - 1;
	resp->srqn = srq->srqn;
	return err;
}
