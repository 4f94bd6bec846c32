/* The hns kernel driver: its models, contexts, protection domains and address handles. */
#include <inttypes.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/shortage.h"
#include "verbs/hns/abi.h"
#include "verbs/hns/hns.h"

/* libhns spreads QP and SRQ numbers over this many tables. */
#define LIBRARY_TABLES 256U

static struct provider_bounds bounds(const struct model *model)
{
	/* clang-format off */
	return (struct provider_bounds){ "libhns", {
		{ "max_qp_wr", 1, 1U << 15, .cause = "its ring indexes have 16 bits" },
		{ "max_srq_wr", 0, 1U << 15, .cause = "its ring indexes have 16 bits" },
		{ "max_cqe", 1, 1U << 23, .cause = "its consumer index has 24 bits" },
		{ "max_sge", 1, HNS_RECV_SGES_MAX - 1, .cause = "a WQE counts its SGEs in 8 bits" },
		{ "max_srq_sge", 0, HNS_RECV_SGES_MAX - 1,
		  .cause = "a WQE counts its SGEs in 8 bits" },
		{ "max_inline_data", HNS_RC_INLINE, 2048,
		  .cause = "it rounds inline sizes up, and counts their 16-byte units in 8 bits",
		  .is_power_of_two = true },
		{ "cqe_size", HNS_CQE_SIZE_MIN, HNS_CQE_SIZE_MAX,
		  .cause = "it knows no other CQE",
		  .is_power_of_two = true },
		{ "min_ext_sge", 1, HNS_PAGE_SIZE / HNS_SGE_SIZE,
		  .cause = "the smallest extended SGE ring fits one page",
		  .is_power_of_two = true },
		{ "max_send_wqe", HNS_WQE_SIZE, HNS_WQE_SIZE,
		  .cause = "every send WQE has that size" },
		{ "gid_tbl_len", 1, 256, .cause = "a GID index has 8 bits" },
	} };
	/* clang-format on */
}

static uint32_t table_size(uint32_t numbers)
{
	return roundup_pow2(MAX(LIBRARY_TABLES, numbers));
}

/* All doorbells go to one register, and differ in their command. */
static void describe_registers(struct doorbell_register *registers)
{
	static const uint32_t commands[DOORBELL_KINDS] = {
		[DOORBELL_SEND] = HNS_DB_SQ,
		[DOORBELL_ARM] = HNS_DB_CQ_ARM,
		[DOORBELL_SRQ] = HNS_DB_SRQ,
	};

	for (int kind = 0; kind < DOORBELL_KINDS; kind++) {
		registers[kind] =
			(struct doorbell_register){ .exists = true, .offset = HNS_DOORBELL_OFFSET };
		field_set_le(&registers[kind].mask, db_command, UINT32_MAX);
		field_set_le(&registers[kind].match, db_command, commands[kind]);
	}
}

static int alloc_context(struct command *cmd)
{
	const struct hns_context_request *req = cmd->driver.in;
	struct hns_context_response *resp = cmd->driver.out;
	struct hns_context *ctx = calloc(1, sizeof(*ctx));

	if (!ctx)
		return refuse_memory(&cmd->why, "a context");
	ctx->abi = libhns_abi_of_context(cmd);
	if (cmd->model->features & FEATURE_EXT_INLINE)
		ctx->inline_sizes_ext = req->config & HNS_CONFIG_INLINE_SIZES_EXT;
	cmd->uctx->driver_data = ctx;

	describe_registers(cmd->uctx->doorbells.registers);

	resp->qp_tab_size = table_size(model_qp_numbers(cmd->model));
	resp->srq_tab_size = table_size(model_srq_numbers(cmd->model));
	resp->cqe_size = cmd->model->cqe_size;
	if (ctx->inline_sizes_ext) {
		resp->config = HNS_CONFIG_INLINE_SIZES_EXT;
		resp->max_inline_data = cmd->model->max_inline_data;
	}
	return 0;
}

static void free_context(struct ucontext *uctx)
{
	free(uctx->driver_data);
}

static int64_t map_uar(struct command *cmd, uint64_t offset, uint64_t length)
{
	if (offset || length != (uint64_t)getpagesize())
		return refuse(&cmd->why, "uar-mapping", EINVAL,
			      "%" PRIu64 " bytes at offset %#" PRIx64
			      "; the only mapping is the doorbell page at 0",
			      length, offset);
	return 0;
}

static int alloc_pd(struct command *cmd, struct upd *pd)
{
	struct hns_roce_ib_alloc_pd_resp *resp = cmd->driver.out;

	resp->pdn = pd->pdn;
	return 0;
}

int hns_check_sl(struct command *cmd, unsigned int sl)
{
	if (sl > HNS_MAX_SL)
		return refuse(&cmd->why, "service-level", EINVAL,
			      "service level %u; %s allows 0 to %u", sl, cmd->model->title,
			      HNS_MAX_SL);
	return 0;
}

int hns_check_ah(struct command *cmd)
{
	return require_feature(cmd, FEATURE_UD, "address handles for applications");
}

static int create_ah(struct command *cmd, const struct route *route)
{
	const struct ib_uverbs_create_ah *req = cmd->core.in;

	/* The response starts with the peer's MAC. */
	gid_to_mac(&route->dst, cmd->driver.out);
	if (hns_check_ah(cmd))
		return -cmd->why.code;
	return hns_check_sl(cmd, req->attr.sl);
}

const struct driver hns_driver = {
	.vendor = "hns",
	.module = "hns3",
	.id = RDMA_DRIVER_HNS,
	.abi_version = 1,
	.srq_resize_error = EOPNOTSUPP,
	.ring_allocator = RINGS_BY_MMAP,
	.uar_pages = 1,
	.bounds = bounds,
	.alloc_context = alloc_context,
	.free_context = free_context,
	.mmap = map_uar,
	.srq_doorbell = hns_srq_doorbell,
	.alloc_pd = alloc_pd,
	.create_ah = create_ah,
	.create_cq = hns_create_cq,
	.create_srq = hns_create_srq,
	.create_qp = hns_create_qp,
	.modify_qp = hns_modify_qp,
	.query_qp = hns_query_qp,
	.describe_key_queue = hns_describe_key_queue,
	.post_key_request = hns_post_key_request,
};
