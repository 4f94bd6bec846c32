#include "tests/oracle/ioctl.h"

#include <infiniband/mlx5dv.h>
#include <rdma/rdma_user_ioctl.h>
#include <sys/ioctl.h>

#define RECORD_OFFSET (ARENA_SIZE - PAGE)

static uint32_t uar_page;

void request_init(union request *request, uint16_t object, uint16_t method)
{
	*request = (union request){ .header = { .length = sizeof(request->header),
						.object_id = object,
						.method_id = method,
						.driver_id = RDMA_DRIVER_MLX5 } };
}

struct ib_uverbs_attr *add_object(union request *request, uint16_t id, uint64_t value)
{
	struct ib_uverbs_attr *attr = &request->header.attrs[request->header.num_attrs++];

	request->header.length += sizeof(*attr);
	*attr = (struct ib_uverbs_attr){ .attr_id = id,
					 .flags = UVERBS_ATTR_F_MANDATORY,
					 .data = value };
	return attr;
}

void add_number(union request *request, uint16_t id, uint64_t value, size_t size)
{
	add_object(request, id, size == sizeof(uint32_t) ? (uint32_t)value : value)->len = size;
}

void add_input(union request *request, uint16_t id, const void *input, size_t size)
{
	struct ib_uverbs_attr *attr = add_object(request, id, (uintptr_t)input);

	attr->len = size;
	if (size <= sizeof(attr->data)) {
		attr->data = 0;
		memcpy(&attr->data, input, size);
	}
}

void add_output(union request *request, uint16_t id, void *output, size_t size)
{
	add_object(request, id, (uintptr_t)output)->len = size;
}

int request_send(union request *request)
{
	return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, request) ? errno : 0;
}

int destroy_by_handle(enum object_kind kind, uint32_t handle)
{
	static const uint32_t commands[OBJECT_KINDS] = {
		[PD] = IB_USER_VERBS_CMD_DEALLOC_PD,   [CQ] = IB_USER_VERBS_CMD_DESTROY_CQ,
		[SRQ] = IB_USER_VERBS_CMD_DESTROY_SRQ, [QP] = IB_USER_VERBS_CMD_DESTROY_QP,
		[MR] = IB_USER_VERBS_CMD_DEREG_MR,     [MW] = IB_USER_VERBS_CMD_DEALLOC_MW,
		[AH] = IB_USER_VERBS_CMD_DESTROY_AH,   [XRCD] = IB_USER_VERBS_CMD_CLOSE_XRCD,
	};
	bool has_response = kind == CQ || kind == SRQ || kind == QP;
	struct ib_uverbs_destroy_qp in = { .qp_handle = handle };
	union request request;
	uint64_t out;

	request_init(&request, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
	add_number(&request, UVERBS_ATTR_WRITE_CMD, commands[kind], sizeof(uint64_t));
	if (has_response) {
		add_input(&request, UVERBS_ATTR_CORE_IN, &in, sizeof(in));
		add_output(&request, UVERBS_ATTR_CORE_OUT, &out, sizeof(out));
	} else {
		add_input(&request, UVERBS_ATTR_CORE_IN, &in.qp_handle, sizeof(uint64_t));
	}
	return request_send(&request);
}

struct mlx5_ib_create_cq cq_driver_args(void)
{
	return (struct mlx5_ib_create_cq){
		.buf_addr = address_arg("buf_addr", OF(0, PAGE)),
		.db_addr = address_arg("db_addr", OF(RECORD_OFFSET, RECORD_OFFSET + 64)),
		.cqe_size = arg("cqe_size", OF(64, 128), OF(0, 32, 256)),
		.cqe_comp_en = arg("cqe_comp_en", OF(0), OF(1)),
		.flags = MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX ^
			 arg("driver_flags", OF(0),
			     OF(MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD,
				MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX, 0x100)),
		.uar_page_index = uar_page,
		.reserved0 = arg("driver_reserved", OF(0), OF(1)),
	};
}

struct mlx5_ib_create_srq srq_driver_args(void)
{
	return (struct mlx5_ib_create_srq){
		.buf_addr = address_arg("buf_addr", OF(0, PAGE)),
		.db_addr = address_arg("db_addr", OF(RECORD_OFFSET, RECORD_OFFSET + 64)),
		.flags = arg("driver_flags", OF(0), OF(MLX5_SRQ_FLAG_SIGNATURE, 2)),
		.reserved0 = arg("driver_reserved", OF(0), OF(1)),
		.uidx = arg("uidx", OF(0, 77), OF(0xfffffe, 0xffffff, 0x1000000)),
	};
}

struct mlx5_ib_create_qp qp_driver_args(bool has_rq)
{
	return (struct mlx5_ib_create_qp){
		.buf_addr = address_arg("buf_addr", OF(0, PAGE)),
		.db_addr = address_arg("db_addr", OF(RECORD_OFFSET, RECORD_OFFSET + 64)),
		.sq_wqe_count = arg("sq_wqe_count", OF(64), OF(0, 3, 65536)),
		.rq_wqe_count = arg("rq_wqe_count", OF(has_rq ? 16 : 0), OF(0, 16, 32)),
		.rq_wqe_shift = arg("rq_wqe_shift", has_rq ? OF(5, 6) : OF(0), OF(3, 4, 9, 10, 33)),
		.bfreg_index = uar_page,
		.flags = MLX5_QP_FLAG_UAR_PAGE_INDEX ^
			 arg("driver_flags", OF(0, MLX5_QP_FLAG_SCATTER_CQE),
			     OF(MLX5_QP_FLAG_SIGNATURE, MLX5_QP_FLAG_TUNNEL_OFFLOADS,
				MLX5_QP_FLAG_ALLOW_SCATTER_CQE,
				MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE, MLX5_QP_FLAG_UAR_PAGE_INDEX,
				MLX5_QP_FLAG_BFREG_INDEX, 1 << 20)),
		.uidx = arg("uidx", OF(0, 77), OF(0xfffffe, 0xffffff, 0x1000000)),
		.ece_options = arg("ece_options", OF(0), OF(1)),
	};
}

struct ib_uverbs_qp_cap qp_cap_args(void)
{
	return (struct ib_uverbs_qp_cap){
		.max_send_wr = arg("max_send_wr", OF(16), OF(0, 32769, -1)),
		.max_recv_wr = arg("max_recv_wr", OF(16), OF(0, 32769, -1)),
		.max_send_sge = arg("max_send_sge", OF(1), OF(0, 100, -1)),
		.max_recv_sge = arg("max_recv_sge", OF(1), OF(0, 100, -1)),
		.max_inline_data = arg("max_inline_data", OF(0), OF(2000, -1)),
	};
}

void make_busy_objects(void)
{
	const struct mlx5dv_devx_uar *uar =
		mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC);
	struct ibv_mr *mr;

	MUST(uar);
	uar_page = uar->page_id;
	make_basic_objects();
	make_qp(IBV_QPT_RC, pool_first(SRQ));
	make_qp(IBV_QPT_XRC_RECV, NULL);
	mr = ibv_reg_mr(pool_first(PD), arena, PAGE, IBV_ACCESS_LOCAL_WRITE);
	MUST(mr);
	pool_add(MR, mr, &mr->handle);
}
