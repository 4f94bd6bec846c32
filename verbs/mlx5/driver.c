/* The mlx5 driver: its entries, and the verbs that need little of it. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include "verbs/mlx5/ethernet/ethernet.h"

#define NO_UIDX 0xffffff
/* In entries of the MTT. */
#define SMALLEST_KEY 4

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

static void describe_ethernet(struct ib_uverbs_ex_query_device_resp *core,
			      struct mlx5_ib_query_device_resp *resp)
{
	core->raw_packet_caps = IBV_RAW_PACKET_CAP_CVLAN_STRIPPING | IBV_RAW_PACKET_CAP_IP_CSUM;
	core->max_wq_type_rq = MAX_WQS;
	core->rss_caps = (struct ib_uverbs_rss_caps){
		.supported_qpts = 1 << IBV_QPT_RAW_PACKET,
		.max_rwq_indirection_tables = MAX_WQS,
		.max_rwq_indirection_table_size = 1 << LOG_MAX_RQT_SIZE,
	};
	resp->tso_caps = (struct mlx5_ib_tso_caps){ 1 << LOG_MAX_LSO, 1 << IBV_QPT_RAW_PACKET };
	resp->packet_pacing_caps = (struct mlx5_packet_pacing_caps){
		.qp_rate_limit_min = MIN_RATE_LIMIT,
		.qp_rate_limit_max = MAX_RATE_LIMIT,
		.supported_qpts = 1 << IBV_QPT_RAW_PACKET,
	};
	resp->rss_caps.rx_hash_function = MLX5_RX_HASH_FUNC_TOEPLITZ;
	resp->rss_caps.rx_hash_fields_mask = HASH_FIELDS;
}

static int query_device(struct command *cmd)
{
	struct ib_uverbs_ex_query_device_resp *core = cmd->core.out;
	struct mlx5_ib_query_device_resp *resp = cmd->driver.out;
	unsigned int features = cmd->model->features;

	core->cq_moderation_caps.max_cq_moderation_count = UINT16_MAX;
	core->cq_moderation_caps.max_cq_moderation_period = MLX5_MAX_CQ_PERIOD;
	core->max_dm_size = cmd->model->max_dm_size;
	resp->response_length = MIN(cmd->driver.out_length, sizeof(*resp));
	resp->cqe_comp_caps.max_num = MLX5_MAX_COMPRESSED;
	resp->cqe_comp_caps.supported_format = MLX5_MINI_FORMATS;
	if (features & FEATURE_RAW_ETHERNET)
		describe_ethernet(core, resp);
	if (features & FEATURE_CQE_128)
		resp->flags |= MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_COMP |
			       MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD;
	if (features & FEATURE_DC)
		resp->flags |= MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT;
	if (features & FEATURE_DC_STREAMS)
		resp->dci_streams_caps =
			(struct mlx5_ib_dci_streams_caps){ LOG_MAX_DC_STREAMS, LOG_MAX_DC_STREAMS };
	return 0;
}

static int alloc_pd(struct command *cmd, struct upd *pd)
{
	struct mlx5_ib_alloc_pd_resp *resp = cmd->driver.out;

	fw_assign_pd(mlx5_device(cmd->dev)->fw, pd->pdn, mlx5_uid(cmd));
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
	.ring_allocator = RINGS_BY_POSIX_MEMALIGN,
	.uar_pages = UAR_PAGES,
	.methods = mlx5_methods,
	.write_commands = mlx5_write_commands,
	.bounds = mlx5_bounds,
	.attach = mlx5_attach,
	.detach = mlx5_detach,
	.take_event = mlx5_take_event,
	.alloc_context = mlx5_alloc_context,
	.free_context = mlx5_free_context,
	.query_context = mlx5_query_context,
	.mmap = mlx5_mmap,
	.query_device = query_device,
	.alloc_pd = alloc_pd,
	.create_ah = create_ah,
	.create_cq = mlx5_create_cq,
	.resize_cq = mlx5_resize_cq,
	.create_srq = mlx5_create_srq,
	.create_qp = mlx5_create_qp,
	.destroy_qp = mlx5_destroy_qp,
	.modify_qp = mlx5_modify_qp,
	.check_query_qp = mlx5_check_query_qp,
	.query_qp = mlx5_query_qp,
	.moderate_cq = mlx5_moderate_cq,
	.alloc_mw = alloc_mw,
	.replaces_key = replaces_key,
	.describe_key_queue = mlx5_describe_key_queue,
	.post_key_request = mlx5_post_key_request,
};
