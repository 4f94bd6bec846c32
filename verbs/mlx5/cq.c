/* Creating and resizing CQs. */
#include <stdlib.h>

#include "verbs/mlx5/mlx5.h"

#define KNOWN_FLAGS                                                                      \
	(MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD | MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX | \
	 MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS)

struct mlx5_cq {
	struct mlx5_cq_rings rings;
	struct umem *buf;
};

static void free_ring(struct umem *buf)
{
	if (buf)
		umem_release(buf);
	free(buf);
}

static void free_cq(struct mlx5_cq *mcq)
{
	record_unmap(&mcq->rings.record);
	free_ring(mcq->buf);
	free(mcq);
}

/* Pins a ring for `cqe` completions, and returns how many entries it has. */
static int pin_ring(struct command *cmd, uint64_t address, uint32_t cqe, uint32_t cqe_size,
		    struct umem **buf)
{
	const struct model *model = cmd->model;
	uint64_t depth = roundup_pow2((uint64_t)cqe + 1);
	int error;

	if (cqe_size != 64 && cqe_size != 128)
		return refuse(&cmd->why, "cqe-size", EINVAL, "CQEs of %u bytes; %s has 64 and 128",
			      cqe_size, model->title);
	/* The provider has rounded up already, so max_cqe can only count whole rings. */
	if (depth > roundup_pow2((uint64_t)model->max_cqe + 1))
		return refuse(&cmd->why, "max-cqe", EINVAL,
			      "the request rounds up to %llu entries; %s allows %u (max_cqe)",
			      (unsigned long long)depth - 1, model->title, model->max_cqe);
	*buf = xzalloc(sizeof(**buf));
	error = umem_pin_queue(cmd, *buf, address, depth * cqe_size, "CQ ring");
	return error ? error : (int)depth;
}

static int check_request(struct command *cmd, const struct mlx5_ib_create_cq *req)
{
	if (req->flags & ~KNOWN_FLAGS || req->reserved0 || req->reserved1)
		return refuse(&cmd->why, "unknown-flags", EINVAL,
			      "unknown flags %#x, or a reserved field is set", req->flags);
	if (req->cqe_comp_en)
		return not_modelled(cmd, "CQE compression");
	if (req->flags & MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD)
		return not_modelled(cmd, "CQE padding");
	if (req->flags & MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS)
		return not_modelled(cmd, "the real-time clock");
	return 0;
}

static int mark_never_armed(struct command *cmd, const struct record *record)
{
	const uint32_t marker = MLX5_NEVER_ARMED;
	struct nic *nic = &cmd->dev->nic;
	int error =
		mtt_write(nic->host, record->page, record->offset + MLX5_CQ_ARM_DB * sizeof(marker),
			  &marker, sizeof(marker), DMA_COPY);

	nic_sync(nic);
	return error;
}

int mlx5_create_cq(struct command *cmd, struct ucq *cq)
{
	const struct mlx5_ib_create_cq *req = cmd->driver.in;
	struct mlx5_ib_create_cq_resp *resp = cmd->driver.out;
	struct mlx5_cq *mcq;
	int depth, error = check_request(cmd, req);

	if (error)
		return error;
	mcq = xzalloc(sizeof(*mcq));
	depth = pin_ring(cmd, req->buf_addr, cq->cqe, req->cqe_size, &mcq->buf);
	error = depth < 0 ? depth :
			    record_map(cmd, &mcq->rings.record, req->db_addr, MLX5_RECORD_SIZE);
	if (!error)
		error = mark_never_armed(cmd, &mcq->rings.record);
	if (error) {
		free_cq(mcq);
		return error;
	}
	mcq->rings.buf = &mcq->buf->mtt;
	mcq->rings.cqe_size = req->cqe_size;
	cq->hw.rings = &mcq->rings;
	cq->hw.depth = depth;
	cq->cqe = depth - 1;
	resp->cqn = cq->hw.cqn;
	if (cmd->dev->nic.config.strict)
		mlx5_check_empty_ring(&cq->hw);
	return 0;
}

/* The provider moves the unread entries over, and finds their end by the resize CQE. */
static int end_old_ring(struct command *cmd, struct cq *cq, uint32_t new_depth)
{
	int unread = mlx5_engine.cq_unread(cq);

	if (cq->overrun)
		return refuse(&cmd->why, "cq-failed", EINVAL, "CQ %#x has failed", cq->cqn);
	if (unread >= 0 && !cq->ignore_overrun && (uint32_t)unread >= MIN(cq->depth, new_depth))
		return refuse(
			&cmd->why, "resize-too-small", EINVAL,
			"%d entries are unread, and the old and the new ring must each hold one more than that; they hold %u and %u",
			unread, cq->depth, new_depth);
	if (unread < 0 || mlx5_cq_end_ring(cq))
		return refuse(&cmd->why, cq->nic->why.name, EFAULT, "CQ %#x: %s", cq->cqn,
			      cq->nic->why.text);
	return 0;
}

int mlx5_resize_cq(struct command *cmd, struct ucq *cq, uint32_t cqe)
{
	const struct mlx5_ib_resize_cq *req = cmd->driver.in;
	struct mlx5_cq *mcq = container_of(cq->hw.rings, struct mlx5_cq, rings);
	struct umem *buf = NULL;
	int depth, error;

	if (!cqe)
		return refuse(&cmd->why, "cq-empty", EINVAL, "a CQ needs at least 1 entry");
	if (req->reserved0 || req->reserved1)
		return refuse(&cmd->why, "reserved-field", EINVAL, "a reserved field is set");
	if (roundup_pow2((uint64_t)cqe + 1) == cq->hw.depth)
		return 0;
	if (req->cqe_size != mcq->rings.cqe_size)
		return not_modelled(cmd, "a change of CQE size");
	depth = pin_ring(cmd, req->buf_addr, cqe, req->cqe_size, &buf);
	error = depth < 0 ? depth : end_old_ring(cmd, &cq->hw, depth);
	if (error) {
		free_ring(buf);
		return error;
	}
	free_ring(mcq->buf);
	mcq->buf = buf;
	mcq->rings.buf = &buf->mtt;
	cq->hw.depth = depth;
	cq->hw.room = 0;
	cq->cqe = depth - 1;
	return 0;
}

void mlx5_destroy_cq(struct ucq *cq)
{
	free_cq(container_of(cq->hw.rings, struct mlx5_cq, rings));
}
