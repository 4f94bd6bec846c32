/* Creating and destroying QPs, and their multicast groups. qp_states.c modifies them. */
#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/core/uar.h"
#include "hw/mlx5/fw/commands.h"
#include "hw/mlx5/rings.h"

enum service_type {
	ST_RC = 0x0,
	ST_UC = 0x1,
	ST_UD = 0x2,
	ST_XRC = 0x3,
	ST_DCI = 0x5,
	ST_QP1 = 0x8,
	ST_UMR = 0xc,
};

enum rq_type {
	RQ_OWN = 0,
	RQ_SHARED = 1,
	RQ_NONE = 3,
};

static const struct {
	enum qp_type type;
	enum service_type service;
} services[] = {
	{ QP_RC, ST_RC },	   { QP_UC, ST_UC },
	{ QP_UD, ST_UD },	   { QP_XRC_INITIATOR, ST_XRC },
	{ QP_XRC_TARGET, ST_XRC }, { QP_DC_INITIATOR, ST_DCI },
	{ QP_GSI, ST_QP1 },	   { QP_LOCAL, ST_UMR },
};

static int decode_type(const struct fw_command *command, const uint8_t *context, enum qp_type *type)
{
	uint32_t service = IFC_GET(qpc, context, st);
	size_t row = 0;

	while (services[row].service != service)
		if (++row == ARRAY_SIZE(services))
			return fw_not_modelled(command, "a QP of service type %#x", service);
	*type = service == ST_XRC && IFC_GET(qpc, context, no_sq) ? QP_XRC_TARGET :
								    services[row].type;
	if (*type == QP_GSI || *type == QP_LOCAL)
		return fw_check_kernels(command, "that st");
	return IFC_GET(qpc, context, rlky) ? fw_check_kernels(command, "rlky") : 0;
}

/* A context names a CQ, an SRQ and an XRC domain even where its type has no use for them. */
static int decode_resources(const struct fw_command *command, const uint8_t *context,
			    struct qp_config *config)
{
	enum qp_type type = config->type;
	bool is_target = type == QP_XRC_TARGET;
	bool receives = transports[type].has_receive_queue;
	const struct {
		bool is_used;
		enum fw_kind kind;
		struct field field;
		uint32_t *number;
	} resources[] = {
		{ !is_target, FW_UAR, IFC_FIELD(qpc, uar_page), &config->uar },
		{ !is_target && type != QP_LOCAL, FW_PD, IFC_FIELD(qpc, pd), &config->pd },
		{ is_target, FW_XRCD, IFC_FIELD(qpc, xrcd), &config->xrcd },
		{ !is_target, FW_CQ, IFC_FIELD(qpc, cqn_snd), &config->send_cq },
		{ receives, FW_CQ, IFC_FIELD(qpc, cqn_rcv), &config->recv_cq },
		{ receives && IFC_GET(qpc, context, rq_type) == RQ_SHARED, FW_SRQ,
		  IFC_FIELD(qpc, srqn_rmpn_xrqn), &config->srq },
	};

	for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
		uint32_t number = field_get_be(context, resources[i].field);

		*resources[i].number = resources[i].is_used ? number : NO_OBJECT;
		if (resources[i].is_used &&
		    fw_reach(command, resources[i].kind, number, resources[i].field.name))
			return fw_refused(command);
	}
	return 0;
}

/* The receive ring comes first in the buffer. Returns the length of both. */
static uint64_t decode_rings(const uint8_t *context, uint64_t record, struct qp_config *config)
{
	if (IFC_GET(qpc, context, rq_type) == RQ_OWN)
		config->rq = (struct ring_config){
			.depth = 1U << IFC_GET(qpc, context, log_rq_size),
			.shift = ilog2(MLX5_DS) + IFC_GET(qpc, context, log_rq_stride),
			.record = MLX5_RECORD_WORD(record, MLX5_RCV_DBR),
		};
	config->sq.offset = config->rq.depth << config->rq.shift;
	if (!IFC_GET(qpc, context, no_sq)) {
		config->sq.depth = 1U << IFC_GET(qpc, context, log_sq_size);
		config->sq.shift = MLX5_SEND_WQE_SHIFT;
		config->sq.record = MLX5_RECORD_WORD(record, MLX5_SND_DBR);
	}
	return config->sq.offset + ((uint64_t)config->sq.depth << config->sq.shift);
}

static int check_context(const struct fw_command *command, const uint8_t *context)
{
	static const struct field unmodelled[] = {
		IFC_FIELD(qpc, offload_type),
		IFC_FIELD(qpc, ulp_stateless_offload_mode),
		IFC_FIELD(qpc, req_e2e_credit_mode),
		IFC_FIELD(qpc, cd_master),
		IFC_FIELD(qpc, cd_slave_send),
		IFC_FIELD(qpc, cd_slave_receive),
		{ 0 },
	};
	uint32_t rq_type = IFC_GET(qpc, context, rq_type);

	if (rq_type != RQ_OWN && rq_type != RQ_SHARED && rq_type != RQ_NONE)
		return fw_not_modelled(command, "rq_type = %u", rq_type);
	return fw_check_unmodelled(command, context, unmodelled);
}

static int decode_qp(const struct fw_command *command, struct fw_qp *qp, struct qp_config *config)
{
	const uint8_t *context = qp->context;
	struct fw_buffer buffer = {
		.umem = FW_UMEM_REFERENCE(create_qp_in, command->in, wq_umem,
					  IFC_GET64(create_qp_in, command->in, wq_umem_offset)),
		.list = IFC_AT(create_qp_in, command->in, pas),
		.log_page_size = IFC_GET(qpc, context, log_page_size),
		.page_offset = IFC_GET(qpc, context, page_offset),
	};
	const struct fw_umem_reference reference =
		FW_UMEM_REFERENCE(qpc, context, dbr_umem, IFC_GET64(qpc, context, dbr_addr));
	uint64_t record = 0;

	if (check_context(command, context) || decode_type(command, context, &config->type) ||
	    decode_resources(command, context, config))
		return fw_refused(command);
	if (config->type != QP_XRC_TARGET &&
	    fw_resolve_record(command, &reference, &qp->object, &record))
		return fw_refused(command);
	config->privileged = IFC_GET(qpc, context, rlky);
	config->no_self_multicast = IFC_GET(qpc, context, block_lb_mc);
	config->manages_keys = config->type == QP_LOCAL;
	config->reserved = config->type == QP_LOCAL || config->type == QP_GSI;
	config->log_streams = IFC_GET(qpc, context, log_num_dci_stream_channels);
	config->log_errored_streams = IFC_GET(qpc, context, log_num_dci_errored_streams);
	buffer.length = decode_rings(context, record, config);
	qp->has_receive_ring = config->rq.depth;
	return fw_resolve_buffer(command, &buffer, &qp->object, &config->buffer);
}

int fw_add_qp(const struct fw_command *command, struct fw_qp *qp, struct qp_config *config,
	      const void *vendor)
{
	int err;

	config->owner = command->caller->owner;
	err = nic_create_qp(command->nic, config, vendor, &qp->object.number, command->why);
	free(config->buffer.pages);
	if (!err) {
		err = fw_object_index(command, &qp->object);
		if (err)
			nic_destroy_qp(command->nic, qp->object.number, NULL);
	}
	if (err)
		fw_object_free(command->fw, &qp->object);
	return err;
}

int fw_create_qp(const struct fw_command *command)
{
	const uint8_t *context = IFC_AT(create_qp_in, command->in, qpc);
	const struct mlx5_qp_config vendor = {
		.uidx = IFC_GET(qpc, context, user_index),
		.signatures = IFC_GET(qpc, context, wq_signature),
		.scatter_receives = IFC_GET(qpc, context, cs_res),
		.scatter_responses = IFC_GET(qpc, context, cs_req),
		/* The context does not say what the application asked for. */
		.max_send_sge = MLX5_MAX_WQE / MLX5_DS,
		.max_inline_data = MLX5_MAX_WQE,
	};
	struct fw_qp *qp = fw_object_new(command, FW_QP, sizeof(*qp));
	struct qp_config config = { 0 };

	if (!qp)
		return fw_refused(command);
	memcpy(qp->context, context, sizeof(qp->context));
	if (decode_qp(command, qp, &config)) {
		fw_object_free(command->fw, &qp->object);
		return fw_refused(command);
	}
	if (fw_add_qp(command, qp, &config, &vendor))
		return fw_refused(command);
	IFC_SET(create_qp_out, command->out, qpn, qp->object.number);
	return 0;
}

int fw_find_qp(const struct fw_command *command, uint32_t qpn, bool is_dct,
	       struct qp_status *status)
{
	if (fw_reach(command, FW_QP, qpn, NULL) ||
	    nic_query_qp(command->nic, qpn, status, command->why))
		return fw_refused(command);
	if (is_dct == (status->type == QP_DC_TARGET))
		return 0;
	return refuse(command->why, "no-such-object", EINVAL, "%#x is the number of a %s QP", qpn,
		      qp_type_name(status->type));
}

int fw_remove_qp(const struct fw_command *command, uint32_t qpn, bool is_dct)
{
	struct qp_status status;

	if (fw_find_qp(command, qpn, is_dct, &status) ||
	    nic_destroy_qp(command->nic, qpn, command->why))
		return fw_refused(command);
	fw_object_free(command->fw, fw_object_get(command->fw, FW_QP, qpn));
	return 0;
}

int fw_destroy_qp(const struct fw_command *command)
{
	return fw_remove_qp(command, IFC_GET(destroy_qp_in, command->in, qpn), false);
}

static void describe_rings(const struct qp *qp, uint8_t *context)
{
	const struct mlx5_qp_rings *rings = qp->rings;

	IFC_SET(qpc, context, user_index, rings->uidx);
	IFC_SET(qpc, context, wq_signature, rings->signatures);
	IFC_SET(qpc, context, no_sq, !rings->sq.depth);
	IFC_SET(qpc, context, log_sq_size, ilog2(MAX(rings->sq.depth, 1)));
	IFC_SET(qpc, context, rq_type, qp->srq ? RQ_SHARED : RQ_NONE);
	if (!rings->rq.depth)
		return;
	IFC_SET(qpc, context, rq_type, RQ_OWN);
	IFC_SET(qpc, context, log_rq_size, ilog2(rings->rq.depth));
	IFC_SET(qpc, context, log_rq_stride, rings->rq.shift - ilog2(MLX5_DS));
}

void fw_describe_qp(struct nic *nic, uint32_t qpn, uint8_t *context)
{
	const struct qp *qp = id_table_get(&nic->qps, qpn);

	for (size_t row = 0; row < ARRAY_SIZE(services); row++)
		if (services[row].type == qp->type)
			IFC_SET(qpc, context, st, services[row].service);
	IFC_SET(qpc, context, pd, qp->pd == NO_OBJECT ? 0 : qp->pd);
	IFC_SET(qpc, context, uar_page, qp->uar ? qp->uar->number : 0);
	IFC_SET(qpc, context, cqn_snd, qp->send_cq ? qp->send_cq->cqn : 0);
	IFC_SET(qpc, context, cqn_rcv, qp->recv_cq ? qp->recv_cq->cqn : 0);
	IFC_SET(qpc, context, srqn_rmpn_xrqn, qp->srq ? qp->srq->srqn : 0);
	IFC_SET(qpc, context, log_msg_max, ilog2(MAX(nic->model->max_msg_sz, 1)));
	IFC_SET(qpc, context, mtu, qp->attr.mtu ? ilog2(qp->attr.mtu / MTU_UNIT) : 0);
	describe_rings(qp, context);
}

int fw_attach_to_mcg(const struct fw_command *command)
{
	uint32_t qpn = IFC_GET(attach_to_mcg_in, command->in, qpn);
	struct gid mgid;

	memcpy(&mgid, IFC_AT(attach_to_mcg_in, command->in, multicast_gid), sizeof(mgid));
	return fw_reach(command, FW_QP, qpn, NULL) ?:
		       nic_attach_group(command->nic, qpn, &mgid, command->why);
}

int fw_detach_from_mcg(const struct fw_command *command)
{
	uint32_t qpn = IFC_GET(detach_from_mcg_in, command->in, qpn);
	struct gid mgid;

	memcpy(&mgid, IFC_AT(detach_from_mcg_in, command->in, multicast_gid), sizeof(mgid));
	return fw_reach(command, FW_QP, qpn, NULL) ?:
		       nic_detach_group(command->nic, qpn, &mgid, command->why);
}
