/* The mlx5 driver: contexts and the pages that they map, protection domains, address handles. */
#include <event2/event.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "util/shortage.h"
#include "verbs/kernel.h"
#include "verbs/mlx5/mlx5.h"

#define MAX_STATIC_BFREGS 512
#define DYNAMIC_BFREGS 1024

/* The pages that a context can map. UAR objects take the place of the first two kinds. */
enum {
	FIRST_STATIC_PAGE,
	FIRST_DYNAMIC_PAGE = MAX_STATIC_BFREGS / MLX5_BFREGS_PER_UAR,
	CLOCK_PAGE = FIRST_DYNAMIC_PAGE + DYNAMIC_BFREGS / MLX5_BFREGS_PER_UAR,
	UAR_PAGES,
};

_Static_assert(CLOCK_PAGE == MLX5_DOORBELL_PAGES, "any page before the clock's may be a UAR");

/* The provider's numbering leaves room for two more registers in each page. */
#define BFREG_NUMBERS_PER_UAR 4
#define NO_BFREG (1U << 31)
#define CACHE_LINE_SIZE 64
#define CQE_VERSION 1
#define NO_UIDX 0xffffff
/* In entries of the MTT. */
#define SMALLEST_KEY 4

#define CLOCK_BITS 41
#define CLOCK_SHIFT 23
#define CLOCK_REFRESH (10 * SEC)

static uint32_t page_offset(uint32_t page)
{
	return page * getpagesize();
}

/* Pairs the device clock with the time of day, under the sequence count that readers retry on. */
static void refresh_clock_info(evutil_socket_t fd, short what, void *arg)
{
	struct ucontext *uctx = arg;
	const struct model *model = uctx->dev->model;
	struct mlx5_ib_clock_info *info = (void *)(uctx->uar + page_offset(CLOCK_PAGE));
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
 * A QP names a UAR object, and not the register in it, so its doorbell may be in either. Arms go to
 * the context's first page. An SRQ has only its record.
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

static int alloc_context(struct command *cmd)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *req = cmd->driver.in;
	struct mlx5_ib_alloc_ucontext_resp *resp = cmd->driver.out;
	const struct model *model = cmd->model;
	struct mlx5_context *context;
	int err = check_context(cmd, req);

	if (err)
		return err;
	context = calloc(1, sizeof(*context));
	if (!context)
		return refuse_memory(&cmd->why, "a context");
	context->uctx = cmd->uctx;
	context->has_uar_objects = req->lib_caps & MLX5_LIB_CAP_DYN_UAR;
	if (!context->has_uar_objects) {
		context->static_bfregs = align_up(req->total_num_bfregs, MLX5_BFREGS_PER_UAR);
		context->low_latency_bfregs = req->num_low_latency_bfregs;
	}
	cmd->uctx->driver_data = context;
	describe_registers(cmd->uctx->doorbells.registers, context->has_uar_objects);

	*resp = (struct mlx5_ib_alloc_ucontext_resp){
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
		.response_length = MIN(cmd->driver.out_length, sizeof(*resp)),
		.cqe_version = CQE_VERSION,
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.eth_min_inline = MLX5_USER_INLINE_MODE_NONE,
		.clock_info_versions = has_clock(model) << MLX5_IB_CLOCK_INFO_V1,
		.log_uar_size = ilog2(getpagesize()),
		.num_uars_per_page = 1,
		.num_dyn_bfregs = dynamic_bfregs(context),
	};
	return 0;
}

static void free_context(struct ucontext *uctx)
{
	struct mlx5_context *context = uctx->driver_data;

	if (context->clock_timer)
		event_free(context->clock_timer);
	free(context);
}

uint64_t mlx5_mmap_offset(uint8_t command, uint16_t index)
{
	return (uint64_t)((index >> 8) << 16 | command << 8 | (index & 0xff)) * getpagesize();
}

static int64_t map_page(struct command *cmd, uint64_t offset, uint64_t length)
{
	struct mlx5_context *context = cmd->uctx->driver_data;
	uint64_t page = offset / getpagesize();
	uint8_t command = page >> 8;
	uint32_t index = (page & 0xff) | (page >> 16 & 0xff) << 8;
	uint32_t bfregs = context->static_bfregs, first_page = FIRST_STATIC_PAGE;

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
		return page_offset(first_page + index);
	case MLX5_MMAP_UAR_OBJECT:
		if (index >= MLX5_DOORBELL_PAGES || !context->uars[index])
			return refuse(&cmd->why, "uar-mapping", EINVAL,
				      "no UAR of this context has the offset %#llx",
				      (unsigned long long)offset);
		return page_offset(index);
	case MLX5_IB_MMAP_CLOCK_INFO:
		if (!has_clock(cmd->model) || index != MLX5_IB_CLOCK_INFO_V1)
			return not_modelled(cmd, "this clock page");
		return start_clock(cmd, context) ? -ENOMEM : (int64_t)page_offset(CLOCK_PAGE);
	case MLX5_IB_MMAP_GET_CONTIGUOUS_PAGES:
		return refuse_as(&cmd->why, NOTE_ROUTINE, "contiguous-pages", ENOSYS,
				 "mlx5 hands out no contiguous pages");
	default:
		return not_modelled(cmd, "a mapping of the clock register or of device memory");
	}
}

static uint32_t bfreg_offset(uint32_t first_page, uint32_t bfreg)
{
	return page_offset(first_page + bfreg / MLX5_BFREGS_PER_UAR) + MLX5_BFREG_OFFSET +
	       bfreg % MLX5_BFREGS_PER_UAR * MLX5_BFREG_SIZE;
}

/* Returns the register's number, as the provider counts. */
static uint32_t assign_shared_bfreg(struct mlx5_context *context, struct uqp *qp)
{
	/* Register 0 has no BlueFlame, and the provider takes no lock for the low-latency ones. */
	uint32_t shared = context->static_bfregs - context->low_latency_bfregs - 1;
	uint32_t bfreg = shared ? 1 + context->next_bfreg++ % shared : 0;

	qp->doorbell.offset = bfreg_offset(FIRST_STATIC_PAGE, bfreg);
	return bfreg / MLX5_BFREGS_PER_UAR * BFREG_NUMBERS_PER_UAR + bfreg % MLX5_BFREGS_PER_UAR;
}

int mlx5_assign_register(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	const struct mlx5_ib_create_qp *req = cmd->driver.in;
	struct mlx5_ib_create_qp_resp *resp = cmd->driver.out;
	struct mlx5_context *context = cmd->uctx->driver_data;

	resp->bfreg_index = NO_BFREG;
	if (req->flags & MLX5_QP_FLAG_UAR_PAGE_INDEX) {
		const struct mlx5_uar *uar = mlx5_find_uar(cmd, req->bfreg_index);

		if (!uar)
			return -EINVAL;
		config->uar = uar->number;
		qp->doorbell.offset = bfreg_offset(uar->page, 0);
	} else if (context->has_uar_objects) {
		return refuse(&cmd->why, "uar-not-named", EINVAL,
			      "the context has no static UARs, so a QP must name one");
	} else if (req->flags & MLX5_QP_FLAG_BFREG_INDEX) {
		if (req->bfreg_index >= DYNAMIC_BFREGS)
			return refuse(&cmd->why, "blueflame-index", EINVAL,
				      "BlueFlame register %u; a context has %u for thread domains",
				      req->bfreg_index, DYNAMIC_BFREGS);
		qp->doorbell.offset = bfreg_offset(FIRST_DYNAMIC_PAGE, req->bfreg_index);
	} else {
		resp->bfreg_index = assign_shared_bfreg(context, qp);
	}
	return 0;
}

int mlx5_check_tail(struct command *cmd, size_t known, int code)
{
	if (udata_is_clear(&cmd->driver, known))
		return 0;
	return refuse(&cmd->why, "request-too-new", code,
		      "the driver's request sets more than the %zu bytes that are known", known);
}

int mlx5_check_uidx(struct command *cmd, uint32_t uidx)
{
	if (uidx >= NO_UIDX)
		return refuse(&cmd->why, "user-index", EINVAL,
			      "user index %#x; a CQE holds up to %#x", uidx, NO_UIDX - 1);
	return 0;
}

/* All that the driver's own response could advertise is for raw packet QPs or compressed CQEs. */
static int query_device(struct command *cmd)
{
	struct ib_uverbs_ex_query_device_resp *core = cmd->core.out;
	struct mlx5_ib_query_device_resp *resp = cmd->driver.out;

	core->cq_moderation_caps.max_cq_moderation_count = UINT16_MAX;
	core->cq_moderation_caps.max_cq_moderation_period = MLX5_MAX_CQ_PERIOD;
	resp->response_length = MIN(cmd->driver.out_length, sizeof(*resp));
	return 0;
}

static int alloc_pd(struct command *cmd, struct upd *pd)
{
	struct mlx5_ib_alloc_pd_resp *resp = cmd->driver.out;

	resp->pdn = pd->pdn;
	return 0;
}

static int create_ah(struct command *cmd, const struct route *route)
{
	const struct ib_uverbs_create_ah *req = cmd->core.in;
	struct mlx5_ib_create_ah_resp *resp = cmd->driver.out;

	resp->response_length = offsetof(struct mlx5_ib_create_ah_resp, reserved);
	gid_to_mac(&route->dst, resp->dmac);
	return mlx5_check_static_rate(cmd, req->attr.static_rate);
}

static int alloc_mw(struct command *cmd)
{
	const struct mlx5_ib_alloc_mw *req = cmd->driver.in;

	if (req->comp_mask || req->reserved1 || req->reserved2)
		return refuse(&cmd->why, "reserved-field", EOPNOTSUPP, "a reserved field is set");
	return mlx5_check_tail(cmd, sizeof(*req), EOPNOTSUPP);
}

/* The driver changes a key with a UMR if it can. Its keys have room for a power of two entries. */
static bool replaces_key(unsigned int changed, uint64_t first_entries, uint64_t entries)
{
	const unsigned int changeable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
					IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
					IBV_ACCESS_RELAXED_ORDERING;

	return changed & ~changeable || entries > MAX(roundup_pow2(first_entries), SMALLEST_KEY);
}

const struct driver mlx5_driver = {
	.vendor = "mlx5",
	.module = "mlx5_core",
	.id = RDMA_DRIVER_MLX5,
	.abi_version = MLX5_IB_UVERBS_ABI_VERSION,
	.srq_resize_error = EINVAL,
	.echoes_receive_caps = true,
	.uar_pages = UAR_PAGES,
	.methods = mlx5_methods,
	.bounds = mlx5_bounds,
	.alloc_context = alloc_context,
	.free_context = free_context,
	.mmap = map_page,
	.query_device = query_device,
	.alloc_pd = alloc_pd,
	.create_ah = create_ah,
	.create_cq = mlx5_create_cq,
	.resize_cq = mlx5_resize_cq,
	.create_srq = mlx5_create_srq,
	.create_qp = mlx5_create_qp,
	.destroy_qp = mlx5_destroy_qp,
	.modify_qp = mlx5_modify_qp,
	.query_qp = mlx5_query_qp,
	.moderate_cq = mlx5_moderate_cq,
	.alloc_mw = alloc_mw,
	.replaces_key = replaces_key,
	.describe_key_queue = mlx5_describe_key_queue,
	.post_key_request = mlx5_post_key_request,
};
