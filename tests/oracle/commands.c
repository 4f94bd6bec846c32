/* The write() commands of uverbs, sent raw, and inside the INVOKE_WRITE method. */
#include <unistd.h>

#include "tests/oracle/ioctl.h"

#define STEPS 60
#define PART_MAX 512
#define EXTENDED(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)

struct part {
	const void *in;
	size_t in_size;
	void *out;
	size_t out_size;
};

#define PART(request, response) \
	((struct part){ &(request), sizeof(request), &(response), sizeof(response) })
#define REQUEST_ONLY(request) ((struct part){ &(request), sizeof(request), NULL, 0 })
#define NO_PART ((struct part){})

/* The odd sizes are 8 bytes too few, and 8 more that are not zero. */
static size_t size_arg(const char *name, size_t size)
{
	int change = below(2) && size >= 8 ? -8 : 8;

	if (!size || !next_is_odd())
		return size;
	show_arg(name, true, "%+d", change);
	return size + change;
}

static bool send_command(uint32_t number, struct part core, struct part driver)
{
	const struct part *parts[] = { &core, &driver };
	static const uint16_t in_ids[] = { UVERBS_ATTR_CORE_IN, UVERBS_ATTR_UHW_IN };
	static const uint16_t out_ids[] = { UVERBS_ATTR_CORE_OUT, UVERBS_ATTR_UHW_OUT };
	uint8_t in[2][PART_MAX], out[2][PART_MAX] = {};
	union request request;
	int error;

	memset(in, 1, sizeof(in));
	request_init(&request, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
	add_number(&request, UVERBS_ATTR_WRITE_CMD, number, sizeof(uint64_t));
	for (int i = 0; i < 2; i++) {
		const struct part *part = parts[i];

		if (part->in) {
			memcpy(in[i], part->in, part->in_size);
			add_input(&request, in_ids[i], in[i],
				  size_arg(i ? "driver_in" : "core_in", part->in_size));
		}
		if (part->out)
			add_output(&request, out_ids[i], out[i],
				   size_arg(i ? "driver_out" : "core_out", part->out_size));
	}
	error = request_send(&request);
	for (int i = 0; i < 2; i++)
		if (parts[i]->out)
			memcpy(parts[i]->out, out[i], parts[i]->out_size);
	return result(error);
}

static void discard(enum object_kind kind, uint32_t handle)
{
	number_field("destroy", destroy_by_handle(kind, handle));
}

static void query_device(void)
{
	struct ib_uverbs_ex_query_device_resp resp;
	struct ib_uverbs_ex_query_device req;

	call("EX_QUERY_DEVICE", 6);
	req.comp_mask = arg("comp_mask", OF(0), OF(1));
	req.reserved = arg("reserved", OF(0), OF(1));
	if (send_command(EXTENDED(QUERY_DEVICE), PART(req, resp), NO_PART)) {
		FIELD(resp, comp_mask);
		FIELD(resp, response_length);
	}
}

static void query_port(void)
{
	struct ib_uverbs_query_port_resp resp;
	struct ib_uverbs_query_port req = {};

	call("QUERY_PORT", 5);
	req.port_num = arg("port_num", OF(1), OF(0, 2));
	if (send_command(IB_USER_VERBS_CMD_QUERY_PORT, PART(req, resp), NO_PART)) {
		FIELD(resp, port_cap_flags);
		FIELD(resp, flags);
	}
}

static void alloc_pd(void)
{
	struct mlx5_ib_alloc_pd_resp driver_resp;
	struct ib_uverbs_alloc_pd_resp resp;
	struct ib_uverbs_alloc_pd req = {};

	call("ALLOC_PD", 4);
	if (send_command(IB_USER_VERBS_CMD_ALLOC_PD, PART(req, resp),
			 (struct part){ NULL, 0, &driver_resp, sizeof(driver_resp) }))
		discard(PD, resp.pd_handle);
}

static void reg_mr(void)
{
	struct ib_uverbs_reg_mr_resp resp;
	struct ib_uverbs_reg_mr req = {};

	call("REG_MR", 9);
	req.pd_handle = handle_arg("pd", PD);
	req.start = address_arg("start", OF(0, 5));
	req.hca_va = req.start + arg("iova_shift", OF(0), OF(PAGE));
	req.length = arg("length", OF(1, 2 * PAGE), OF(-1, INT64_MAX));
	req.access_flags = arg("access", OF(1, 15), OF(2, 1 << 19, 1 << 20, 1 << 29, 1U << 31));
	if (send_command(IB_USER_VERBS_CMD_REG_MR, PART(req, resp), NO_PART))
		discard(MR, resp.mr_handle);
}

static void rereg_mr(void)
{
	struct ib_uverbs_rereg_mr_resp resp;
	struct ib_uverbs_rereg_mr req = { .start = (uintptr_t)arena, .length = PAGE };

	call("REREG_MR", 9);
	req.mr_handle = handle_arg("mr", MR);
	req.flags = arg("flags", OF(7), OF(0, 8, 15));
	req.pd_handle = handle_arg("pd", PD);
	req.hca_va = req.start + arg("iova_shift", OF(0), OF(1, PAGE));
	req.access_flags = arg("access", OF(1, 15), OF(2, 1 << 19));
	send_command(IB_USER_VERBS_CMD_REREG_MR, PART(req, resp), NO_PART);
}

static void alloc_mw(void)
{
	struct mlx5_ib_alloc_mw driver_req = {};
	struct ib_uverbs_alloc_mw_resp resp;
	struct ib_uverbs_alloc_mw req = {};

	call("ALLOC_MW", 10);
	req.pd_handle = handle_arg("pd", PD);
	req.mw_type = arg("type", OF(1, 2), OF(0, 3));
	driver_req.comp_mask = arg("comp_mask", OF(0), OF(1));
	driver_req.num_klms = arg("num_klms", OF(0, 1), OF(255));
	driver_req.reserved1 = arg("driver_reserved", OF(0), OF(1));
	if (send_command(IB_USER_VERBS_CMD_ALLOC_MW, PART(req, resp), REQUEST_ONLY(driver_req)))
		discard(MW, resp.mw_handle);
}

static void create_cq(void)
{
	struct mlx5_ib_create_cq_resp driver_resp;
	struct ib_uverbs_ex_create_cq_resp resp;
	struct ib_uverbs_ex_create_cq req = {};
	struct mlx5_ib_create_cq driver_req;

	call("EX_CREATE_CQ", 20);
	req.cqe = arg("cqe", OF(1, 63, 64), OF(0, 1 << 22, -1));
	req.comp_vector = arg("comp_vector", OF(0), OF(1000));
	req.comp_channel = (int32_t)arg("comp_channel", OF(-1), OF(-2, STDOUT_FILENO, 999));
	req.comp_mask = arg("comp_mask", OF(0), OF(1));
	req.flags = arg("flags", OF(0), OF(1, 2, 4));
	req.reserved = arg("reserved", OF(0), OF(1));
	driver_req = cq_driver_args();
	if (!send_command(EXTENDED(CREATE_CQ), PART(req, resp), PART(driver_req, driver_resp)))
		return;
	FIELD(resp, base.cqe);
	FIELD(resp, response_length);
	discard(CQ, resp.base.cq_handle);
}

/* The library's own CQ would lose its ring, so only what must fail or change nothing is tried. */
static void resize_cq(void)
{
	struct mlx5_ib_resize_cq driver_req = { .buf_addr = (uintptr_t)arena, .cqe_size = 64 };
	struct ib_uverbs_resize_cq_resp resp;
	struct ib_uverbs_resize_cq req = {};

	call("RESIZE_CQ", 6);
	req.cq_handle = handle_arg("cq", CQ);
	req.cqe = arg("cqe", OF(100, 127), OF(0, 1 << 22, 1 << 23, -1));
	driver_req.reserved0 = arg("driver_reserved", OF(0), OF(1));
	if (send_command(IB_USER_VERBS_CMD_RESIZE_CQ, PART(req, resp), REQUEST_ONLY(driver_req)))
		FIELD(resp, cqe);
}

static void create_srq(void)
{
	struct mlx5_ib_create_srq_resp driver_resp;
	struct ib_uverbs_create_srq_resp resp;
	struct ib_uverbs_create_xsrq req = {};
	struct mlx5_ib_create_srq driver_req;

	call("CREATE_XSRQ", 20);
	req.srq_type = arg("type", OF(IB_UVERBS_SRQT_BASIC, IB_UVERBS_SRQT_XRC), OF(2, 3));
	req.pd_handle = handle_arg("pd", PD);
	req.max_wr = arg("max_wr", OF(1, 15, 16), OF(0, 32768, -1));
	req.max_sge = arg("max_sge", OF(1, 2, 3), OF(0, 31, 32, 64, -1));
	req.srq_limit = arg("srq_limit", OF(0), OF(1, -1));
	req.xrcd_handle = handle_arg("xrcd", XRCD);
	req.cq_handle = handle_arg("cq", CQ);
	driver_req = srq_driver_args();
	if (!send_command(IB_USER_VERBS_CMD_CREATE_XSRQ, PART(req, resp),
			  PART(driver_req, driver_resp)))
		return;
	FIELD(resp, max_wr);
	FIELD(resp, max_sge);
	discard(SRQ, resp.srq_handle);
}

static void create_qp(void)
{
	struct mlx5_ib_create_qp_resp driver_resp;
	struct ib_uverbs_ex_create_qp_resp resp;
	struct ib_uverbs_ex_create_qp req = {};
	struct mlx5_ib_create_qp driver_req;
	struct ib_uverbs_qp_cap cap;

	call("EX_CREATE_QP", 28);
	req.qp_type = arg("type", OF(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND),
			  OF(0, 1, 5, IBV_QPT_RAW_PACKET, 11));
	req.pd_handle = handle_arg("pd", PD);
	req.send_cq_handle = handle_arg("send_cq", CQ);
	req.recv_cq_handle = handle_arg("recv_cq", CQ);
	req.is_srq = plain_arg("is_srq", OF(0, 0, 1));
	req.srq_handle = handle_arg("srq", SRQ);
	cap = qp_cap_args();
	memcpy(&req.max_send_wr, &cap, sizeof(cap));
	req.reserved = arg("reserved", OF(0), OF(1));
	req.comp_mask = arg("comp_mask", OF(0), OF(1, 2));
	req.create_flags = arg("create_flags", OF(0), OF(1, 2, 4, 1 << 8, 1 << 10, 1 << 20));
	driver_req = qp_driver_args(!req.is_srq && req.qp_type != IBV_QPT_XRC_SEND);
	if (!send_command(EXTENDED(CREATE_QP), PART(req, resp), PART(driver_req, driver_resp)))
		return;
	FIELD(resp.base, max_send_wr);
	FIELD(resp.base, max_recv_wr);
	FIELD(resp.base, max_send_sge);
	FIELD(resp.base, max_recv_sge);
	FIELD(resp.base, max_inline_data);
	FIELD(resp, response_length);
	discard(QP, resp.base.qp_handle);
}

static void open_qp(void)
{
	struct ib_uverbs_create_qp_resp resp;
	struct ib_uverbs_open_qp req = {};
	const struct ibv_qp *target;

	call("OPEN_QP", 8);
	req.pd_handle = handle_arg("xrcd", XRCD);
	req.qp_type = arg("type", OF(IBV_QPT_XRC_RECV), OF(IBV_QPT_RC));
	target = object_arg("qp", QP);
	restore_handle();
	req.qpn = target->qp_num;
	if (!send_command(IB_USER_VERBS_CMD_OPEN_QP, PART(req, resp), NO_PART))
		return;
	qp_number_field("qpn", resp.qpn);
	discard(QP, resp.qp_handle);
}

static void modify_qp(void)
{
	struct ib_uverbs_ex_modify_qp req = { .base.qp_state = IBV_QPS_RESET };
	struct ib_uverbs_ex_modify_qp_resp resp;
	struct mlx5_ib_modify_qp driver_req = {};

	call("EX_MODIFY_QP", 9);
	req.base.qp_handle = handle_arg("qp", QP);
	req.base.attr_mask = arg("attr_mask", OF(IBV_QP_STATE), OF(0, 1 << 21, 1 << 25, 1 << 26));
	driver_req.comp_mask = arg("comp_mask", OF(0), OF(1, 2));
	driver_req.burst_info.reserved = arg("driver_reserved", OF(0), OF(1));
	if (send_command(EXTENDED(MODIFY_QP), PART(req, resp), REQUEST_ONLY(driver_req)))
		FIELD(resp, response_length);
}

static void destroy_busy(void)
{
	enum object_kind kind = one_of(OF(PD, CQ, SRQ, XRCD));

	call("DESTROY", 2);
	plain_arg("kind", OF(kind));
	result(destroy_by_handle(kind, handle_arg("handle", kind)));
}

/* The kernel has no data path for mlx5, and others of these numbers name no command at all. */
static void other_command(void)
{
	uint64_t req[16] = {}, resp[16];

	call("COMMAND", 0);
	send_command(
		plain_arg("number", OF(IB_USER_VERBS_CMD_GET_CONTEXT, IB_USER_VERBS_CMD_QUERY_AH,
				       IB_USER_VERBS_CMD_BIND_MW, IB_USER_VERBS_CMD_POLL_CQ,
				       IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, IB_USER_VERBS_CMD_POST_SEND,
				       IB_USER_VERBS_CMD_POST_RECV, IB_USER_VERBS_CMD_POST_SRQ_RECV,
				       100, 0x100, IB_USER_VERBS_CMD_FLAG_EXTENDED | 100)),
		PART(req, resp), NO_PART);
}

static void plain_write(void)
{
	struct ib_uverbs_query_port_resp resp = {};
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_query_port body;
	} req = { .body.response = (uintptr_t)&resp };
	ssize_t written;

	call("write", 8);
	req.header.command = arg("command", OF(IB_USER_VERBS_CMD_QUERY_PORT), OF(100, 0x100));
	req.header.in_words = arg("in_words", OF(sizeof(req) / 4), OF(0, 5, 7));
	req.header.out_words = arg("out_words", OF(sizeof(resp) / 4), OF(0, 9));
	req.body.port_num = arg("port_num", OF(1), OF(2));
	written = write(context->cmd_fd, &req, arg("count", OF(sizeof(req)), OF(4, 20)));
	if (!result_of_status(written))
		return;
	number_field("written", written);
	FIELD(resp, state);
}

void commands_sequence(void)
{
	static void (*const steps[])(void) = {
		query_device, query_port,    alloc_pd,	  reg_mr,    rereg_mr,
		alloc_mw,     create_cq,     create_cq,	  resize_cq, create_srq,
		create_srq,   create_qp,     create_qp,	  create_qp, modify_qp,
		destroy_busy, other_command, plain_write, open_qp,
	};

	open_context();
	make_busy_objects();
	for (int i = 0; i < STEPS; i++)
		steps[below(ARRAY_SIZE(steps))]();
}
