/*
 * The native methods that make and destroy objects. Each is decoded into the write() form of its
 * verb, whose handler does the work.
 */
#include <rdma/ib_user_ioctl_verbs.h>

#include "verbs/abi/handlers.h"
#include "verbs/objects/event_file.h"

#define CQ_FLAGS (IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN)
#define RAW_PACKET_FLAGS (IB_UVERBS_QP_CREATE_SCATTER_FCS | IB_UVERBS_QP_CREATE_CVLAN_STRIPPING)
#define QP_FLAGS                                                           \
	(IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK | RAW_PACKET_FLAGS | \
	 IB_UVERBS_QP_CREATE_PCI_WRITE_END_PADDING | IB_UVERBS_QP_CREATE_SQ_SIG_ALL)

/* Finding a descriptor takes a look into /proc, which a context with one such file is spared. */
static int choose_event_file(struct command *cmd, uint16_t id)
{
	int64_t fd = (int64_t)attr_value(cmd, id);

	if (!attr_present(cmd, id) || (fd >= 0 && cmd->uctx->async_files == 1))
		return 0;
	cmd->async = fd == (int)fd ? event_file_find(cmd, (int)fd, FILE_ASYNC_EVENTS) : NULL;
	if (!cmd->async)
		return refuse(&cmd->why, "not-an-event-file", EBADF,
			      "descriptor %lld is not an async_fd of this device", (long long)fd);
	return 0;
}

static int create_cq(struct command *cmd)
{
	bool has_channel = attr_present(cmd, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL);
	int64_t channel = (int64_t)attr_value(cmd, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL);
	struct ib_uverbs_ex_create_cq req = {
		.user_handle = attr_value(cmd, UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
		.cqe = attr_value(cmd, UVERBS_ATTR_CREATE_CQ_CQE),
		.comp_vector = attr_value(cmd, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR),
		.comp_channel = has_channel ? (int)channel : -1,
	};
	struct ib_uverbs_ex_create_cq_resp resp = { 0 };
	int err;

	if (channel < 0 || channel > INT32_MAX)
		return refuse(&cmd->why, "not-a-channel", EBADF,
			      "descriptor %lld is not a completion channel of this device",
			      (long long)channel);
	err = choose_event_file(cmd, UVERBS_ATTR_CREATE_CQ_EVENT_FD);
	if (!err)
		err = attr_flags(cmd, UVERBS_ATTR_CREATE_CQ_FLAGS, CQ_FLAGS, &req.flags);
	if (!err)
		err = RUN_WRITE_FORM(cmd, cmd_create_cq_ex, req, resp);
	if (err)
		return err;
	attr_set_handle(cmd, UVERBS_ATTR_CREATE_CQ_HANDLE, resp.base.cq_handle);
	return attr_write_u32(cmd, UVERBS_ATTR_CREATE_CQ_RESP_CQE, resp.base.cqe);
}

static int destroy_cq(struct command *cmd)
{
	struct ib_uverbs_destroy_cq req = {
		.cq_handle = attr_value(cmd, UVERBS_ATTR_DESTROY_CQ_HANDLE),
	};
	struct ib_uverbs_destroy_cq_resp resp = { 0 };
	int err = RUN_WRITE_FORM(cmd, cmd_destroy_cq, req, resp);

	return err ? err : attr_write(cmd, UVERBS_ATTR_DESTROY_CQ_RESP, &resp, sizeof(resp));
}

/* Linux's verdict on an optional handle that this kind of object needs. */
static int require_handle(struct command *cmd, uint16_t id, const char *object, const char *what)
{
	if (attr_present(cmd, id))
		return 0;
	return refuse(&cmd->why, "missing-object", ENOENT, "this type of %s needs %s", object,
		      what);
}

static int check_srq_type(struct command *cmd, uint64_t type)
{
	if (type > IB_UVERBS_SRQT_TM)
		return refuse(&cmd->why, "no-such-srq-type", EINVAL, "there is no SRQ type %llu",
			      (unsigned long long)type);
	if (type != IB_UVERBS_SRQT_BASIC &&
	    require_handle(cmd, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, "SRQ", "a CQ"))
		return -ENOENT;
	if (type != IB_UVERBS_SRQT_XRC)
		return 0;
	return require_handle(cmd, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, "SRQ", "an XRC domain");
}

static int create_srq(struct command *cmd)
{
	struct ib_uverbs_create_xsrq req = {
		.user_handle = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE),
		.srq_type = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_TYPE),
		.pd_handle = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE),
		.max_wr = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_MAX_WR),
		.max_sge = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_MAX_SGE),
		.srq_limit = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_LIMIT),
		.max_num_tags = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_MAX_NUM_TAGS),
		.xrcd_handle = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE),
		.cq_handle = attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE),
	};
	struct ib_uverbs_create_srq_resp resp = { 0 };
	int err = choose_event_file(cmd, UVERBS_ATTR_CREATE_SRQ_EVENT_FD);

	if (!err)
		err = check_srq_type(cmd, attr_value(cmd, UVERBS_ATTR_CREATE_SRQ_TYPE));
	if (!err)
		err = RUN_WRITE_FORM(cmd, cmd_create_xsrq, req, resp);
	if (err)
		return err;
	attr_set_handle(cmd, UVERBS_ATTR_CREATE_SRQ_HANDLE, resp.srq_handle);
	err = attr_write_u32(cmd, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, resp.max_wr);
	if (!err)
		err = attr_write_u32(cmd, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, resp.max_sge);
	if (!err && req.srq_type == IB_UVERBS_SRQT_XRC)
		err = attr_write_u32(cmd, UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, resp.srqn);
	return err;
}

static int destroy_srq(struct command *cmd)
{
	struct ib_uverbs_destroy_srq req = {
		.srq_handle = attr_value(cmd, UVERBS_ATTR_DESTROY_SRQ_HANDLE),
	};
	struct ib_uverbs_destroy_srq_resp resp = { 0 };
	int err = RUN_WRITE_FORM(cmd, cmd_destroy_srq, req, resp);

	return err ? err : attr_write(cmd, UVERBS_ATTR_DESTROY_SRQ_RESP, &resp, sizeof(resp));
}

/* The write() form ignores the handles that a type of QP has no use for; this one refuses them. */
static int check_qp_handles(struct command *cmd, enum ibv_qp_type type)
{
	const struct usrq *srq = attr_object(cmd, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE);
	bool is_target = type == IBV_QPT_XRC_RECV, is_initiator = type == IBV_QPT_XRC_SEND;
	bool has_queues = !is_target && !attr_present(cmd, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE);
	const struct {
		uint16_t id;
		const char *what;
		bool is_needed, is_refused;
	} handles[] = {
		{ UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, "an XRC domain", is_target, !is_target },
		{ UVERBS_ATTR_CREATE_QP_PD_HANDLE, "a PD", !is_target, is_target },
		{ UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, "a send CQ", has_queues, is_target },
		{ UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, "a receive CQ", has_queues && !is_initiator,
		  !has_queues },
		{ UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, srq && srq->xrcd ? "an XRC SRQ" : "a basic SRQ",
		  false, is_initiator || (srq && !!srq->xrcd != is_target) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(handles); i++)
		if (handles[i].is_refused && attr_present(cmd, handles[i].id))
			return refuse(&cmd->why, "object-not-for-qp-type", EINVAL,
				      "this type of QP cannot have %s", handles[i].what);
	for (size_t i = 0; i < ARRAY_SIZE(handles); i++)
		if (handles[i].is_needed &&
		    require_handle(cmd, handles[i].id, "QP", handles[i].what))
			return -ENOENT;
	return 0;
}

static int decode_qp_flags(struct command *cmd, struct ib_uverbs_ex_create_qp *req)
{
	uint32_t flags, allowed = req->qp_type == IBV_QPT_UD ? ~RAW_PACKET_FLAGS : 0;

	if (attr_flags(cmd, UVERBS_ATTR_CREATE_QP_FLAGS, QP_FLAGS, &flags))
		return -EINVAL;
	req->sq_sig_all = !!(flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL);
	req->create_flags = flags & ~IB_UVERBS_QP_CREATE_SQ_SIG_ALL;
	if (req->qp_type == IBV_QPT_RAW_PACKET || req->qp_type == IBV_QPT_DRIVER)
		allowed = UINT32_MAX;
	if (req->create_flags & ~allowed)
		return refuse(&cmd->why, "create-flags-not-for-qp-type", EINVAL,
			      "create_flags %#x are for UD or raw packet QPs",
			      req->create_flags & ~allowed);
	if (attr_present(cmd, UVERBS_ATTR_CREATE_QP_SOURCE_QPN))
		req->create_flags |= IBV_QP_CREATE_SOURCE_QPN;
	return 0;
}

static int decode_qp(struct command *cmd, struct ib_uverbs_ex_create_qp *req)
{
	uint64_t type = attr_value(cmd, UVERBS_ATTR_CREATE_QP_TYPE);
	uint16_t domain = type == IBV_QPT_XRC_RECV ? UVERBS_ATTR_CREATE_QP_XRCD_HANDLE :
						     UVERBS_ATTR_CREATE_QP_PD_HANDLE;
	struct ib_uverbs_qp_cap cap;

	if (attr_read(cmd, UVERBS_ATTR_CREATE_QP_CAP, &cap, sizeof(cap)) < 0)
		return -cmd->why.code;
	if (type > UINT8_MAX)
		return refuse(&cmd->why, "no-such-qp-type", EINVAL, "there is no QP type %llu",
			      (unsigned long long)type);
	*req = (struct ib_uverbs_ex_create_qp){
		.user_handle = attr_value(cmd, UVERBS_ATTR_CREATE_QP_USER_HANDLE),
		.pd_handle = attr_value(cmd, domain),
		.send_cq_handle = attr_value(cmd, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE),
		.recv_cq_handle = attr_value(cmd, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE),
		.srq_handle = attr_value(cmd, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE),
		.max_send_wr = cap.max_send_wr,
		.max_recv_wr = cap.max_recv_wr,
		.max_send_sge = cap.max_send_sge,
		.max_recv_sge = cap.max_recv_sge,
		.max_inline_data = cap.max_inline_data,
		.qp_type = type,
		.is_srq = attr_present(cmd, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE),
		.source_qpn = attr_value(cmd, UVERBS_ATTR_CREATE_QP_SOURCE_QPN),
		.rwq_ind_tbl_handle = attr_value(cmd, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE),
	};
	if (attr_present(cmd, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE))
		req->comp_mask = IB_UVERBS_CREATE_QP_MASK_IND_TABLE;
	return check_qp_handles(cmd, type) ?: decode_qp_flags(cmd, req);
}

static int create_qp(struct command *cmd)
{
	struct ib_uverbs_ex_create_qp req;
	struct ib_uverbs_ex_create_qp_resp resp = { 0 };
	struct ib_uverbs_qp_cap cap;
	int err = choose_event_file(cmd, UVERBS_ATTR_CREATE_QP_EVENT_FD);

	if (!err)
		err = decode_qp(cmd, &req);
	if (!err)
		err = RUN_WRITE_FORM(cmd, cmd_create_qp_ex, req, resp);
	if (err)
		return err;
	attr_set_handle(cmd, UVERBS_ATTR_CREATE_QP_HANDLE, resp.base.qp_handle);
	cap = (struct ib_uverbs_qp_cap){
		.max_send_wr = resp.base.max_send_wr,
		.max_recv_wr = resp.base.max_recv_wr,
		.max_send_sge = resp.base.max_send_sge,
		.max_recv_sge = resp.base.max_recv_sge,
		.max_inline_data = resp.base.max_inline_data,
	};
	err = attr_write(cmd, UVERBS_ATTR_CREATE_QP_RESP_CAP, &cap, sizeof(cap));
	return err ? err : attr_write_u32(cmd, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, resp.base.qpn);
}

static int destroy_qp(struct command *cmd)
{
	struct ib_uverbs_destroy_qp req = {
		.qp_handle = attr_value(cmd, UVERBS_ATTR_DESTROY_QP_HANDLE),
	};
	struct ib_uverbs_destroy_qp_resp resp = { 0 };
	int err = RUN_WRITE_FORM(cmd, cmd_destroy_qp, req, resp);

	return err ? err : attr_write(cmd, UVERBS_ATTR_DESTROY_QP_RESP, &resp, sizeof(resp));
}

// clang-format off
#define DESTROY_QUEUE(TYPE, type) \
	{ UVERBS_OBJECT_##TYPE, UVERBS_METHOD_##TYPE##_DESTROY, "ibv_destroy_" #type, destroy_##type, \
	  ATTRS(ATTR_OBJECT(UVERBS_ATTR_DESTROY_##TYPE##_HANDLE, OBJECT_##TYPE, MANDATORY), \
		ATTR_OUT(UVERBS_ATTR_DESTROY_##TYPE##_RESP, \
			 struct ib_uverbs_destroy_##type##_resp, MANDATORY)), \
	  METHOD_DESTROYS }
#define DESTROY(TYPE, function) \
	DESTROYER(UVERBS_OBJECT_##TYPE, UVERBS_METHOD_##TYPE##_DESTROY, function, \
		  UVERBS_ATTR_DESTROY_##TYPE##_HANDLE, OBJECT_##TYPE)
// clang-format on

const struct method object_methods[] = {
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, "ibv_create_cq", create_cq,
	  ATTRS(ATTR_NEW(UVERBS_ATTR_CREATE_CQ_HANDLE, OBJECT_CQ),
		ATTR_IN(UVERBS_ATTR_CREATE_CQ_CQE, uint32_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, uint64_t, MANDATORY),
		ATTR_FD(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, OPTIONAL),
		ATTR_IN(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, uint32_t, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_CREATE_CQ_FLAGS, OPTIONAL),
		ATTR_OUT(UVERBS_ATTR_CREATE_CQ_RESP_CQE, uint32_t, MANDATORY),
		ATTR_FD(UVERBS_ATTR_CREATE_CQ_EVENT_FD, OPTIONAL), ATTR_DRIVER_DATA),
	  0 },
	{ UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, "ibv_create_srq", create_srq,
	  ATTRS(ATTR_NEW(UVERBS_ATTR_CREATE_SRQ_HANDLE, OBJECT_SRQ),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, OBJECT_PD, MANDATORY),
		ATTR_CONST(UVERBS_ATTR_CREATE_SRQ_TYPE, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, uint64_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_SRQ_MAX_WR, uint32_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_SRQ_MAX_SGE, uint32_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_SRQ_LIMIT, uint32_t, MANDATORY),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, OBJECT_XRCD, OPTIONAL),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, OBJECT_CQ, OPTIONAL),
		ATTR_IN(UVERBS_ATTR_CREATE_SRQ_MAX_NUM_TAGS, uint32_t, OPTIONAL),
		ATTR_FD(UVERBS_ATTR_CREATE_SRQ_EVENT_FD, OPTIONAL),
		ATTR_OUT(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, uint32_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, uint32_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, uint32_t, OPTIONAL),
		ATTR_DRIVER_DATA),
	  0 },
	{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, "ibv_create_qp", create_qp,
	  ATTRS(ATTR_NEW(UVERBS_ATTR_CREATE_QP_HANDLE, OBJECT_QP),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, OBJECT_XRCD, OPTIONAL),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_QP_PD_HANDLE, OBJECT_PD, OPTIONAL),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, OBJECT_SRQ, OPTIONAL),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, OBJECT_CQ, OPTIONAL),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, OBJECT_CQ, OPTIONAL),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE, OBJECT_WQ_TABLE, OPTIONAL),
		ATTR_IN(UVERBS_ATTR_CREATE_QP_USER_HANDLE, uint64_t, MANDATORY),
		ATTR_STRUCT(ATTR_INPUT, UVERBS_ATTR_CREATE_QP_CAP, sizeof(struct ib_uverbs_qp_cap),
			    struct ib_uverbs_qp_cap, MANDATORY),
		ATTR_CONST(UVERBS_ATTR_CREATE_QP_TYPE, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_CREATE_QP_FLAGS, OPTIONAL),
		ATTR_IN(UVERBS_ATTR_CREATE_QP_SOURCE_QPN, uint32_t, OPTIONAL),
		ATTR_FD(UVERBS_ATTR_CREATE_QP_EVENT_FD, OPTIONAL),
		ATTR_STRUCT(ATTR_OUTPUT, UVERBS_ATTR_CREATE_QP_RESP_CAP,
			    sizeof(struct ib_uverbs_qp_cap), struct ib_uverbs_qp_cap, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, uint32_t, MANDATORY), ATTR_DRIVER_DATA),
	  0 },
	DESTROY_QUEUE(CQ, cq),
	DESTROY_QUEUE(SRQ, srq),
	DESTROY_QUEUE(QP, qp),
	DESTROY(PD, "ibv_dealloc_pd"),
	DESTROY(MR, "ibv_dereg_mr"),
	DESTROY(MW, "ibv_dealloc_mw"),
	DESTROY(AH, "ibv_destroy_ah"),
	DESTROY(XRCD, "ibv_close_xrcd"),
	{ 0 },
};
