/* Creating and resizing CQs. */
#include "verbs/mlx5/mlx5.h"

#define KNOWN_FLAGS                                                                      \
	(MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD | MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX | \
	 MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS)

/* Pins a ring for `cqe` completions, and returns how many entries it has. */
static int pin_ring(struct command *cmd, uint64_t address, uint32_t cqe, uint32_t cqe_size,
		    struct umem *buf)
{
	const struct model *model = cmd->model;
	uint64_t depth = roundup_pow2((uint64_t)cqe + 1);
	int err;

	if (cqe_size != 64 && cqe_size != 128)
		return refuse(&cmd->why, "cqe-size", EINVAL, "CQEs of %u bytes; %s has 64 and 128",
			      cqe_size, model->title);
	/* The provider has rounded up already, so max_cqe can only count whole rings. */
	if (depth > roundup_pow2((uint64_t)model->max_cqe + 1))
		return refuse(&cmd->why, "max-cqe", EINVAL,
			      "the request rounds up to %llu entries; %s allows %u (max_cqe)",
			      (unsigned long long)depth - 1, model->title, model->max_cqe);
	err = umem_pin_queue(cmd, buf, address, depth * cqe_size, "CQ ring");
	return err ? err : (int)depth;
}

static int check_request(struct command *cmd, const struct mlx5_ib_create_cq *req)
{
	if (req->flags & ~KNOWN_FLAGS || req->reserved0 || req->reserved1)
		return refuse(&cmd->why, "unknown-flags", EINVAL,
			      "unknown flags %#x, or a reserved field is set", req->flags);
	if (!cmd->driver.out_address)
		return refuse(&cmd->why, "driver-data-size", EFAULT,
			      "there is no room for the driver's response");
	if (req->flags & MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS)
		return not_modelled(cmd, "the real-time clock");
	return 0;
}

static enum mlx5_mini_format mini_format(uint8_t format)
{
	if (format == MLX5_IB_CQE_RES_FORMAT_HASH)
		return MINI_CQE_HASH;
	return format == MLX5_IB_CQE_RES_FORMAT_CSUM ? MINI_CQE_CHECKSUM :
						       MINI_CQE_CHECKSUM_AND_INDEX;
}

static int decode_options(struct command *cmd, const struct mlx5_ib_create_cq *req,
			  struct mlx5_cq_config *options)
{
	bool is_long = req->cqe_size == 128;
	uint8_t format = req->cqe_comp_res_format;

	*options = (struct mlx5_cq_config){
		.is_padded = req->flags & MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD,
		.compresses = req->cqe_comp_en,
		.mini_format = mini_format(format),
	};
	if (options->is_padded && !is_long)
		return refuse(&cmd->why, "cqe-padding", EOPNOTSUPP,
			      "only CQEs of 128 bytes can be padded");
	if (options->compresses && (!is_pow2(format) || format & ~MLX5_MINI_FORMATS))
		return refuse(&cmd->why, "cqe-compression-format", EINVAL,
			      "cqe_comp_res_format %#x is none of HASH, CSUM and CSUM_STRIDX",
			      format);
	if (is_long && (options->is_padded || options->compresses))
		return require_feature(cmd, FEATURE_CQE_128,
				       "padding or compression of 128-byte CQEs");
	return 0;
}

static int assign_uar(struct command *cmd, const struct mlx5_ib_create_cq *req, struct ucq *cq,
		      struct cq_config *config)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	const struct mlx5_uar *uar;

	if (attr_present(cmd, MLX5_ATTR_CQ_UAR))
		uar = mlx5_find_uar(cmd, attr_value(cmd, MLX5_ATTR_CQ_UAR));
	else if (req->flags & MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX)
		uar = mlx5_find_uar(cmd, req->uar_page_index);
	else if (context->has_uar_objects)
		return refuse(&cmd->why, "uar-not-named", EINVAL,
			      "the context has no static UARs, so a CQ must name one");
	else
		return 0;
	if (!uar)
		return -EINVAL;
	cq->arm_offset = mlx5_arm_offset(uar->page);
	config->uar = uar->number;
	return 0;
}

static int mark_never_armed(struct command *cmd, uint64_t record)
{
	const uint32_t marker = MLX5_NEVER_ARMED;

	if (command_write(cmd, MLX5_RECORD_WORD(record, MLX5_CQ_ARM_DB), &marker, sizeof(marker)))
		return refuse(&cmd->why, "not-mapped", EFAULT,
			      "the doorbell record cannot be written");
	return 0;
}

int mlx5_create_cq(struct command *cmd, struct ucq *cq, struct cq_config *config)
{
	const struct mlx5_ib_create_cq *req = cmd->driver.in;
	struct mlx5_ib_create_cq_resp *resp = cmd->driver.out;
	struct queue_memory *memory = &cq->memory;
	struct mlx5_cq_config options;
	int depth, err = check_request(cmd, req) ?: decode_options(cmd, req, &options);

	if (!err)
		err = assign_uar(cmd, req, cq, config);
	if (err)
		return err;
	depth = pin_ring(cmd, req->buf_addr, cq->cqe, req->cqe_size, &memory->buffer);
	if (depth < 0)
		return depth;
	err = record_map(cmd, &memory->record, req->db_addr, MLX5_RECORD_SIZE);
	if (!err)
		err = mark_never_armed(cmd, req->db_addr);
	if (err)
		return err;
	config->buffer = memory->buffer.mtt;
	config->ring = (struct ring_config){ .depth = depth,
					     .shift = ilog2(req->cqe_size),
					     .record = memory->record.bus };
	config->vendor = &options;
	err = nic_create_cq(cmd->dev->nic, config, &cq->cqn, &cmd->why);
	config->vendor = NULL;
	cq->depth = depth;
	cq->cqe_size = req->cqe_size;
	cq->cqe = depth - 1;
	resp->cqn = cq->cqn;
	return err;
}

/* Moderation bounds how late an event may come, and ours come at once. */
int mlx5_moderate_cq(struct command *cmd, uint16_t period)
{
	if (period > MLX5_MAX_CQ_PERIOD)
		return refuse(&cmd->why, "max-cq-period", EINVAL,
			      "cq_period %u; %s allows %u (max_cq_period)", period,
			      cmd->model->title, MLX5_MAX_CQ_PERIOD);
	return 0;
}

int mlx5_resize_cq(struct command *cmd, struct ucq *cq, uint32_t cqe)
{
	const struct mlx5_ib_resize_cq *req = cmd->driver.in;
	struct umem buf = { 0 };
	int depth, err;

	if (!cqe)
		return refuse(&cmd->why, "cq-empty", EINVAL, "a CQ needs at least 1 entry");
	if (roundup_pow2((uint64_t)cqe + 1) == cq->depth)
		return 0;
	if (req->reserved0 || req->reserved1)
		return refuse(&cmd->why, "reserved-field", EINVAL, "a reserved field is set");
	if (req->cqe_size != cq->cqe_size)
		return not_modelled(cmd, "a change of CQE size");
	depth = pin_ring(cmd, req->buf_addr, cqe, req->cqe_size, &buf);
	err = depth < 0 ? depth : nic_resize_cq(cmd->dev->nic, cq->cqn, &buf.mtt, depth, &cmd->why);
	if (err) {
		umem_release(&buf);
		return err;
	}
	umem_release(&cq->memory.buffer);
	cq->memory.buffer = buf;
	cq->depth = depth;
	cq->cqe = depth - 1;
	return 0;
}
