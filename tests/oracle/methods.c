/* The native ioctl methods of uverbs, with odd values and with damaged requests. */
#include <unistd.h>

#include "tests/oracle/ioctl.h"

#define STEPS 60
#define UNKNOWN_ID 0xfff

static void damage_header(union request *request)
{
	struct ib_uverbs_ioctl_hdr *header = &request->header;

	switch (below(7)) {
	case 0:
		show_arg("header", true, "length");
		header->length -= 8;
		break;
	case 1:
		show_arg("header", true, "reserved");
		header->reserved1 = 1;
		break;
	case 2:
		show_arg("header", true, "driver_id");
		header->driver_id = RDMA_DRIVER_HNS;
		break;
	case 3:
		show_arg("header", true, "object_id");
		header->object_id = UNKNOWN_ID;
		break;
	case 4:
		show_arg("header", true, "method_id");
		header->method_id = UNKNOWN_ID;
		break;
	case 5:
		show_arg("header", true, "unknown-mandatory-attribute");
		add_object(request, UNKNOWN_ID, 0);
		break;
	default:
		show_arg("header", true, "unknown-optional-attribute");
		add_object(request, UNKNOWN_ID, 0)->flags = 0;
	}
}

static void damage_attribute(union request *request)
{
	struct ib_uverbs_attr *attr = &request->header.attrs[below(request->header.num_attrs)];

	switch (below(5)) {
	case 0:
		show_arg("missing", true, "%#x", attr->attr_id);
		*attr = (struct ib_uverbs_attr){ .attr_id = UNKNOWN_ID };
		break;
	case 1:
		show_arg("twice", true, "%#x", attr->attr_id);
		*add_object(request, 0, 0) = *attr;
		break;
	case 2:
		show_arg("unknown_flag_on", true, "%#x", attr->attr_id);
		attr->flags |= 4;
		break;
	case 3:
		show_arg("reserved_set_in", true, "%#x", attr->attr_id);
		attr->attr_data.reserved = 1;
		break;
	default:
		show_arg("length_1_for", true, "%#x", attr->attr_id);
		attr->len = 1;
	}
}

static bool send_method(union request *request)
{
	if (next_is_odd())
		damage_header(request);
	for (int i = 0; i < 3; i++)
		if (next_is_odd())
			damage_attribute(request);
	return result(request_send(request));
}

static void query_port(void)
{
	struct ib_uverbs_query_port_resp_ex resp = {};
	union request request;

	call("METHOD_QUERY_PORT", 7);
	request_init(&request, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT);
	add_number(&request, UVERBS_ATTR_QUERY_PORT_PORT_NUM, arg("port", OF(1), OF(0, 2, 257)), 8);
	add_output(&request, UVERBS_ATTR_QUERY_PORT_RESP, &resp, sizeof(resp));
	if (send_method(&request))
		FIELD(resp.legacy_resp, state);
}

static void query_gid_entry(void)
{
	struct ib_uverbs_gid_entry entry = {};
	union request request;

	call("METHOD_QUERY_GID_ENTRY", 9);
	request_init(&request, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY);
	add_number(&request, UVERBS_ATTR_QUERY_GID_ENTRY_PORT, arg("port", OF(1), OF(0, 2)), 8);
	add_number(&request, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX,
		   arg("index", OF(2, 3), OF(4, 255, 1LL << 32)), 8);
	add_number(&request, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, arg("flags", OF(0), OF(1)), 4);
	add_output(&request, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &entry, sizeof(entry));
	if (send_method(&request))
		FIELD(entry, gid_type);
}

static void query_mr(void)
{
	const struct ibv_mr *mr = pool_first(MR);
	uint32_t lkey = 0, rkey = 0;
	union request request;
	uint64_t length = 0;

	call("METHOD_QUERY_MR", 7);
	request_init(&request, UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR);
	add_object(&request, UVERBS_ATTR_QUERY_MR_HANDLE, handle_arg("mr", MR));
	add_output(&request, UVERBS_ATTR_QUERY_MR_RESP_LKEY, &lkey, sizeof(lkey));
	add_output(&request, UVERBS_ATTR_QUERY_MR_RESP_RKEY, &rkey, sizeof(rkey));
	add_output(&request, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, &length, sizeof(length));
	if (!send_method(&request))
		return;
	number_field("keys_are_right", lkey == mr->lkey && rkey == mr->rkey);
	number_field("length", (int64_t)length);
}

static void add_event_fd(union request *request, uint16_t id)
{
	int fd = (int)arg("event_fd", OF(0), OF(-1, STDOUT_FILENO, 999));

	add_object(request, id, fd ? fd : context->async_fd);
}

/* The new handle comes back in the first attribute. */
static void discard(enum object_kind kind, const union request *request)
{
	number_field("destroy", destroy_by_handle(kind, request->header.attrs[0].data));
}

static void create_cq(void)
{
	struct mlx5_ib_create_cq_resp driver_resp;
	struct mlx5_ib_create_cq driver_req;
	union request request;
	uint32_t cqe = 0;

	call("METHOD_CQ_CREATE", 18);
	request_init(&request, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
	add_object(&request, UVERBS_ATTR_CREATE_CQ_HANDLE, 0);
	add_number(&request, UVERBS_ATTR_CREATE_CQ_CQE, arg("cqe", OF(1, 64), OF(0, 1 << 22, -1)),
		   4);
	add_number(&request, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 0, 8);
	add_number(&request, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, arg("vector", OF(0), OF(1000)), 4);
	add_number(&request, UVERBS_ATTR_CREATE_CQ_FLAGS, arg("flags", OF(0), OF(1, 2, 4)), 4);
	add_event_fd(&request, UVERBS_ATTR_CREATE_CQ_EVENT_FD);
	add_output(&request, UVERBS_ATTR_CREATE_CQ_RESP_CQE, &cqe, sizeof(cqe));
	driver_req = cq_driver_args();
	add_input(&request, UVERBS_ATTR_UHW_IN, &driver_req, sizeof(driver_req));
	add_output(&request, UVERBS_ATTR_UHW_OUT, &driver_resp, sizeof(driver_resp));
	if (!send_method(&request))
		return;
	number_field("cqe", cqe);
	discard(CQ, &request);
}

static void create_srq(void)
{
	struct mlx5_ib_create_srq_resp driver_resp;
	struct mlx5_ib_create_srq driver_req;
	uint32_t max_wr = 0, max_sge = 0;
	union request request;

	call("METHOD_SRQ_CREATE", 18);
	request_init(&request, UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE);
	add_object(&request, UVERBS_ATTR_CREATE_SRQ_HANDLE, 0);
	add_object(&request, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, handle_arg("pd", PD));
	add_number(&request, UVERBS_ATTR_CREATE_SRQ_TYPE, arg("type", OF(0), OF(1, 2, 3)), 8);
	add_number(&request, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, 0, 8);
	add_number(&request, UVERBS_ATTR_CREATE_SRQ_MAX_WR, arg("max_wr", OF(15), OF(0, 32768)), 4);
	add_number(&request, UVERBS_ATTR_CREATE_SRQ_MAX_SGE, arg("max_sge", OF(1), OF(0, 64)), 4);
	add_number(&request, UVERBS_ATTR_CREATE_SRQ_LIMIT, arg("limit", OF(0), OF(1)), 4);
	add_event_fd(&request, UVERBS_ATTR_CREATE_SRQ_EVENT_FD);
	add_output(&request, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, &max_wr, sizeof(max_wr));
	add_output(&request, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, &max_sge, sizeof(max_sge));
	driver_req = srq_driver_args();
	add_input(&request, UVERBS_ATTR_UHW_IN, &driver_req, sizeof(driver_req));
	add_output(&request, UVERBS_ATTR_UHW_OUT, &driver_resp, sizeof(driver_resp));
	if (!send_method(&request))
		return;
	number_field("max_wr", max_wr);
	number_field("max_sge", max_sge);
	discard(SRQ, &request);
}

static void create_qp(void)
{
	struct mlx5_ib_create_qp_resp driver_resp;
	struct ib_uverbs_qp_cap cap, granted = {};
	struct mlx5_ib_create_qp driver_req;
	union request request;
	bool has_srq = !below(3);
	uint32_t qpn;

	call("METHOD_QP_CREATE", 26);
	request_init(&request, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE);
	add_object(&request, UVERBS_ATTR_CREATE_QP_HANDLE, 0);
	add_number(&request, UVERBS_ATTR_CREATE_QP_TYPE,
		   arg("type", OF(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD),
		       OF(0, 5, IBV_QPT_RAW_PACKET, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV, 256)),
		   8);
	add_object(&request, UVERBS_ATTR_CREATE_QP_PD_HANDLE, handle_arg("pd", PD));
	add_object(&request, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, handle_arg("send_cq", CQ));
	add_object(&request, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, handle_arg("recv_cq", CQ));
	if (has_srq)
		add_object(&request, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, handle_arg("srq", SRQ));
	add_number(&request, UVERBS_ATTR_CREATE_QP_USER_HANDLE, 0, 8);
	add_number(&request, UVERBS_ATTR_CREATE_QP_FLAGS,
		   arg("flags", OF(0, IB_UVERBS_QP_CREATE_SQ_SIG_ALL), OF(1, 2, 1 << 8, 1 << 20)),
		   4);
	cap = qp_cap_args();
	add_input(&request, UVERBS_ATTR_CREATE_QP_CAP, &cap, sizeof(cap));
	add_event_fd(&request, UVERBS_ATTR_CREATE_QP_EVENT_FD);
	add_output(&request, UVERBS_ATTR_CREATE_QP_RESP_CAP, &granted, sizeof(granted));
	add_output(&request, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, &qpn, sizeof(qpn));
	driver_req = qp_driver_args(!has_srq);
	add_input(&request, UVERBS_ATTR_UHW_IN, &driver_req, sizeof(driver_req));
	add_output(&request, UVERBS_ATTR_UHW_OUT, &driver_resp, sizeof(driver_resp));
	if (!send_method(&request))
		return;
	FIELD(granted, max_send_wr);
	FIELD(granted, max_recv_wr);
	FIELD(granted, max_send_sge);
	FIELD(granted, max_recv_sge);
	FIELD(granted, max_inline_data);
	discard(QP, &request);
}

/* Each of these is in use, so it stays. A method's first two attributes are the same for all. */
static void destroy_busy(void)
{
	static const struct {
		enum object_kind kind;
		uint16_t object, method, response_size;
	} methods[] = {
		{ PD, UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, 0 },
		{ XRCD, UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY, 0 },
		{ CQ, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, 8 },
		{ SRQ, UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, 4 },
	};
	uint32_t choice = below(ARRAY_SIZE(methods));
	union request request;
	uint64_t resp;

	call("METHOD_DESTROY", 6);
	request_init(&request, plain_arg("object", OF(methods[choice].object)),
		     methods[choice].method);
	add_object(&request, UVERBS_ATTR_DESTROY_CQ_HANDLE,
		   handle_arg("handle", methods[choice].kind));
	if (methods[choice].response_size)
		add_output(&request, UVERBS_ATTR_DESTROY_CQ_RESP, &resp,
			   methods[choice].response_size);
	send_method(&request);
}

void methods_sequence(void)
{
	static void (*const steps[])(
		void) = { query_port, query_gid_entry, query_mr,  create_cq,
			  create_srq, create_qp,       create_qp, destroy_busy };

	open_context();
	make_busy_objects();
	for (int i = 0; i < STEPS; i++)
		steps[below(ARRAY_SIZE(steps))]();
}
