/* Contexts, and the pages that they map. */
#include <event2/event.h>
#include <linux/capability.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <stdlib.h>
#include <time.h>

#include "util/shortage.h"
#include "verbs/kernel.h"
#include "verbs/mlx5/firmware.h"

#define CACHE_LINE_SIZE 64
#define CQE_VERSION 1

#define CLOCK_BITS 41
#define CLOCK_SHIFT 23
#define CLOCK_REFRESH (10 * SEC)

/* Pairs the device clock with the time of day, under the sequence count that readers retry on. */
static void refresh_clock_info(evutil_socket_t fd, short what, void *arg)
{
	struct ucontext *uctx = arg;
	const struct model *model = uctx->dev->model;
	struct mlx5_ib_clock_info *info = (void *)(uctx->uar + mlx5_page_offset(CLOCK_PAGE));
	_Atomic uint32_t *sign = (void *)&info->sign;
	uint32_t updating = *sign | MLX5_IB_CLOCK_INFO_KERNEL_UPDATING;
	uint64_t now = monotonic_now();
	uint32_t khz = model->hca_core_clock;
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	*sign = updating;
	info->nsec = wall.tv_sec * SEC + wall.tv_nsec;
	info->cycles = mlx5_cycles(model, now);
	info->mult = ((MSEC << CLOCK_SHIFT) + khz / 2) / khz;
	info->shift = CLOCK_SHIFT;
	info->mask = (UINT64_C(1) << CLOCK_BITS) - 1;
	info->overflow_period = CLOCK_REFRESH;
	*sign = updating + 1;
}

static int start_clock(struct command *cmd, struct mlx5_context *context)
{
	static const struct timeval period = { .tv_sec = CLOCK_REFRESH / SEC };

	if (!context->clock_timer)
		context->clock_timer = event_new(cmd->dev->kernel->base, -1, EV_PERSIST,
						 refresh_clock_info, cmd->uctx);
	if (!context->clock_timer || event_add(context->clock_timer, &period))
		return refuse_memory(&cmd->why, "the clock's page");
	refresh_clock_info(-1, EV_TIMEOUT, cmd->uctx);
	return 0;
}

static uint32_t dynamic_bfregs(const struct mlx5_context *context)
{
	return context->has_uar_objects ? 0 : DYNAMIC_BFREGS;
}

static bool has_clock(const struct model *model)
{
	return model->features & FEATURE_TIMESTAMPS && model->hca_core_clock;
}

static int check_context(struct command *cmd, const struct mlx5_ib_alloc_ucontext_req_v2 *req)
{
	if (req->flags & ~MLX5_IB_ALLOC_UCTX_DEVX || req->comp_mask || req->reserved0 ||
	    req->reserved1 || req->reserved2)
		return refuse(&cmd->why, "unknown-flags", EOPNOTSUPP,
			      "unknown flags %#x, or a reserved field is set", req->flags);
	if (!(req->lib_caps & MLX5_LIB_CAP_DYN_UAR) && req->total_num_bfregs > MAX_STATIC_BFREGS)
		return refuse(&cmd->why, "blueflame-limit", ENOMEM,
			      "%u BlueFlame registers; %s allows %u (MLX5_TOTAL_UUARS)",
			      req->total_num_bfregs, cmd->model->title, MAX_STATIC_BFREGS);
	if (req->num_low_latency_bfregs >= req->total_num_bfregs)
		return refuse(
			&cmd->why, "blueflame-all-low-latency", EINVAL,
			"%u of %u BlueFlame registers are low-latency, which leaves none to share (MLX5_NUM_LOW_LAT_UUARS)",
			req->num_low_latency_bfregs, req->total_num_bfregs);
	if (req->max_cqe_version < CQE_VERSION)
		return not_modelled(cmd, "CQE version 0");
	return 0;
}

/*
 * A card gives the size of its ring, which is one more than max_srq_wr, and the kernel refuses that
 * last one when it is rounded up. Any other limit is for the provider alone to enforce.
 */
static uint32_t srq_size_limit(const struct model *model)
{
	return is_pow2(model->max_srq_wr + 1) ? model->max_srq_wr + 1 : model->max_srq_wr;
}

/*
 * A QP names a UAR object, and not the register in it, so its doorbell may be in either. An SRQ has
 * only its record.
 */
static void describe_registers(struct doorbell_register *registers, bool has_uar_objects)
{
	registers[DOORBELL_SEND] = (struct doorbell_register){
		.exists = true,
		.more_slots = has_uar_objects ? MLX5_DOORBELL_SLOTS - 1 : 1,
		.stride = MLX5_BF_BUFFER,
		.lines = MLX5_BF_BUFFER / COMBINED_LINE,
	};
	registers[DOORBELL_ARM] =
		(struct doorbell_register){ .exists = true, .offset = MLX5_CQ_DOORBELL };
}

static struct mlx5_ib_alloc_ucontext_resp describe_context(const struct ucontext *uctx, size_t room)
{
	const struct mlx5_context *context = uctx->driver_data;
	const struct model *model = uctx->dev->model;

	return (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = roundup_pow2(model->max_qp),
		.bf_reg_size = MLX5_BFREG_SIZE,
		.tot_bfregs = context->static_bfregs,
		.cache_line_size = CACHE_LINE_SIZE,
		.max_sq_desc_sz = model->max_send_wqe,
		.max_rq_desc_sz = model->max_recv_wqe,
		.max_send_wqebb = roundup_pow2(model->max_qp_wr),
		.max_recv_wr = model->max_qp_wr,
		.max_srq_recv_wr = srq_size_limit(model),
		.num_ports = 1,
		.response_length = MIN(room, sizeof(struct mlx5_ib_alloc_ucontext_resp)),
		.cqe_version = CQE_VERSION,
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.eth_min_inline = MLX5_USER_INLINE_MODE_NONE,
		.clock_info_versions = has_clock(model) << MLX5_IB_CLOCK_INFO_V1,
		.log_uar_size = ilog2(getpagesize()),
		.num_uars_per_page = 1,
		.num_dyn_bfregs = dynamic_bfregs(context),
	};
}

/* Every context is a user context of the firmware, so that it can serve raw packet QPs too. */
static int create_user_context(struct command *cmd, struct mlx5_context *context)
{
	uint8_t in[IFC_SIZE(create_uctx_in)] = { 0 };
	uint32_t uid;

	if (process_has_capability(cmd->call->process, CAP_NET_RAW))
		IFC_SET(uctx, IFC_AT(create_uctx_in, in, uctx), cap, UCTX_CAP_RAW_TX);
	if (mlx5_create(cmd, 0, OP_CREATE_UCTX, in, sizeof(in), &uid))
		return -cmd->why.code;
	context->uid = uid;
	fw_assign_uar(mlx5_device(cmd->dev)->fw, cmd->uctx->uar_number, uid);
	return 0;
}

int mlx5_alloc_context(struct command *cmd)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *req = cmd->driver.in;
	struct mlx5_ib_alloc_ucontext_resp *resp = cmd->driver.out;
	struct mlx5_context *context;
	int err = check_context(cmd, req);

	if (err)
		return err;
	context = calloc(1, sizeof(*context));
	if (!context)
		return refuse_memory(&cmd->why, "a context");
	err = create_user_context(cmd, context);
	if (err) {
		free(context);
		return err;
	}
	context->uctx = cmd->uctx;
	context->has_devx = req->flags & MLX5_IB_ALLOC_UCTX_DEVX;
	context->has_uar_objects = req->lib_caps & MLX5_LIB_CAP_DYN_UAR;
	if (!context->has_uar_objects) {
		context->static_bfregs = align_up(req->total_num_bfregs, MLX5_BFREGS_PER_UAR);
		context->low_latency_bfregs = req->num_low_latency_bfregs;
	}
	cmd->uctx->driver_data = context;
	describe_registers(cmd->uctx->doorbells.registers, context->has_uar_objects);
	*resp = describe_context(cmd->uctx, cmd->driver.out_length);
	return 0;
}

int mlx5_query_context(struct command *cmd)
{
	struct mlx5_ib_alloc_ucontext_resp resp =
		describe_context(cmd->uctx, attr_length(cmd, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX));

	return attr_write(cmd, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, &resp, sizeof(resp));
}

void mlx5_free_context(struct ucontext *uctx)
{
	struct mlx5_context *context = uctx->driver_data;

	if (context->clock_timer)
		event_free(context->clock_timer);
	mlx5_unsubscribe(uctx->dev, &context->subscriptions);
	mlx5_destroy(uctx->dev, OP_DESTROY_TIS, context->tis, NULL);
	mlx5_destroy(uctx->dev, OP_DEALLOC_TRANSPORT_DOMAIN, context->transport_domain, NULL);
	mlx5_destroy(uctx->dev, OP_DESTROY_UCTX, context->uid, NULL);
	free(context);
}

uint64_t mlx5_mmap_offset(uint8_t command, uint16_t index)
{
	return (uint64_t)((index >> 8) << 16 | command << 8 | (index & 0xff)) * getpagesize();
}

int64_t mlx5_mmap(struct command *cmd, uint64_t offset, uint64_t length)
{
	struct mlx5_context *context = cmd->uctx->driver_data;
	uint64_t page = offset / getpagesize();
	uint8_t command = page >> 8;
	uint32_t index = (page & 0xff) | (page >> 16 & 0xff) << 8;
	uint32_t bfregs = context->static_bfregs, first_page = FIRST_STATIC_PAGE;

	if (command == MLX5_IB_MMAP_DEVICE_MEM)
		return mlx5_map_dm(cmd, index, length);
	if (length != (uint64_t)getpagesize())
		return refuse(&cmd->why, "uar-mapping", EINVAL,
			      "a mapping of %llu bytes; each is one page",
			      (unsigned long long)length);
	switch (command) {
	case MLX5_IB_MMAP_ALLOC_WC:
		bfregs = dynamic_bfregs(context);
		first_page = FIRST_DYNAMIC_PAGE;
		/* fall through */
	case MLX5_IB_MMAP_REGULAR_PAGE:
	case MLX5_IB_MMAP_WC_PAGE:
	case MLX5_IB_MMAP_NC_PAGE:
		if (index >= bfregs / MLX5_BFREGS_PER_UAR)
			return refuse(
				&cmd->why, "uar-mapping", EINVAL,
				"UAR page %u; a context has %u, for %u BlueFlame registers or thread domains",
				index, bfregs / MLX5_BFREGS_PER_UAR, bfregs);
		return mlx5_page_offset(first_page + index);
	case MLX5_MMAP_UAR_OBJECT:
		if (index >= MLX5_DOORBELL_PAGES || !context->uars[index])
			return refuse(&cmd->why, "uar-mapping", EINVAL,
				      "no UAR of this context has the offset %#llx",
				      (unsigned long long)offset);
		return mlx5_page_offset(index);
	case MLX5_IB_MMAP_CLOCK_INFO:
		if (!has_clock(cmd->model) || index != MLX5_IB_CLOCK_INFO_V1)
			return not_modelled(cmd, "this clock page");
		return start_clock(cmd, context) ? -ENOMEM : (int64_t)mlx5_page_offset(CLOCK_PAGE);
	case MLX5_IB_MMAP_GET_CONTIGUOUS_PAGES:
		return refuse_as(&cmd->why, NOTE_ROUTINE, "contiguous-pages", ENOSYS,
				 "mlx5 hands out no contiguous pages");
	default:
		return not_modelled(cmd, "a mapping of the clock register");
	}
}
