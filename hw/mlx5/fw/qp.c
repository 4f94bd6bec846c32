/* Creating and destroying QPs, and their multicast groups. qp_states.c modifies them. */
#include <stdlib.h>

#include "hw/mlx5/fw/commands.h"
#include "hw/mlx5/queues.h"

enum service_type {
	ST_RC = 0x0,
	ST_UC = 0x1,
	ST_UD = 0x2,
	ST_XRC = 0x3,
	ST_QP1 = 0x8,
	ST_UMR = 0xc,
};

enum rq_type {
	RQ_OWN = 0,
	RQ_SHARED = 1,
	RQ_NONE = 3,
};

static int decode_type(const struct fw_command *command, const uint8_t *context, enum qp_type *type)
{
	uint32_t service = IFC_GET(qpc, context, st);

	switch (service) {
	case ST_RC:
		*type = QP_RC;
		return 0;
	case ST_UC:
		*type = QP_UC;
		return 0;
	case ST_UD:
		*type = QP_UD;
		return 0;
	case ST_XRC:
		*type = IFC_GET(qpc, context, no_sq) ? QP_XRC_TARGET : QP_XRC_INITIATOR;
		return 0;
	case ST_QP1:
		*type = QP_GSI;
		return 0;
	case ST_UMR:
		*type = QP_LOCAL;
		return 0;
	default:
		return fw_not_modelled(command, "a QP of service type %#x", service);
	}
}

/* A context names a CQ, an SRQ and an XRC domain even where its type has no use for them. */
static void decode_resources(const uint8_t *context, struct qp_config *config)
{
	enum qp_type type = config->type;
	bool is_target = type == QP_XRC_TARGET;
	bool receives = !is_target && type != QP_XRC_INITIATOR && type != QP_LOCAL;
	bool shares = receives && IFC_GET(qpc, context, rq_type) == RQ_SHARED;

	config->uar = is_target ? NO_OBJECT : IFC_GET(qpc, context, uar_page);
	config->pd = is_target || type == QP_LOCAL ? NO_OBJECT : IFC_GET(qpc, context, pd);
	config->xrcd = is_target ? IFC_GET(qpc, context, xrcd) : NO_OBJECT;
	config->send_cq = is_target ? NO_OBJECT : IFC_GET(qpc, context, cqn_snd);
	config->recv_cq = receives ? IFC_GET(qpc, context, cqn_rcv) : NO_OBJECT;
	config->srq = shares ? IFC_GET(qpc, context, srqn_rmpn_xrqn) : NO_OBJECT;
}

/* The receive ring comes first in the buffer. Returns the length of both. */
static uint64_t decode_rings(const uint8_t *context, struct qp_config *config)
{
	uint64_t record = IFC_GET64(qpc, context, dbr_addr);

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

static int set_up_qp(const struct fw_command *command, struct fw_qp *qp)
{
	const uint8_t *context = qp->context;
	struct qp_config config = {
		.owner = command->caller->owner,
		.cookie = qp,
		.privileged = IFC_GET(qpc, context, rlky),
		.no_self_multicast = IFC_GET(qpc, context, block_lb_mc),
	};
	const struct mlx5_qp_config vendor = {
		.uidx = IFC_GET(qpc, context, user_index),
		.signatures = IFC_GET(qpc, context, wq_signature),
		.scatter_receives = IFC_GET(qpc, context, cs_res),
		.scatter_responses = IFC_GET(qpc, context, cs_req),
		/* The context does not say what the application asked for. */
		.max_send_sge = MLX5_MAX_WQE / MLX5_DS,
		.max_inline_data = MLX5_MAX_WQE,
	};
	struct fw_buffer buffer = {
		.list = IFC_AT(create_qp_in, command->in, pas),
		.log_page_size = IFC_GET(qpc, context, log_page_size),
		.page_offset = IFC_GET(qpc, context, page_offset),
	};
	int err = check_context(command, context);

	if (!err)
		err = decode_type(command, context, &config.type);
	if (err)
		return err;
	config.manages_keys = config.type == QP_LOCAL;
	config.reserved = config.type == QP_LOCAL || config.type == QP_GSI;
	decode_resources(context, &config);
	buffer.length = decode_rings(context, &config);
	qp->has_receive_ring = config.rq.depth;
	err = fw_resolve_buffer(command, &buffer, &config.buffer);
	if (!err)
		err = nic_create_qp(command->nic, &config, &vendor, &qp->object.number,
				    command->why);
	free(config.buffer.pages);
	return err;
}

int fw_create_qp(const struct fw_command *command)
{
	struct fw_qp *qp = fw_object_new(command, FW_QP, sizeof(*qp));
	int err;

	if (!qp)
		return fw_refused(command);
	memcpy(qp->context, IFC_AT(create_qp_in, command->in, qpc), sizeof(qp->context));
	err = set_up_qp(command, qp);
	if (err)
		fw_object_free(command->fw, &qp->object);
	else
		IFC_SET(create_qp_out, command->out, qpn, qp->object.number);
	return err;
}

int fw_destroy_qp(const struct fw_command *command)
{
	uint32_t qpn = IFC_GET(destroy_qp_in, command->in, qpn);
	struct fw_qp *qp = fw_object_find(command, FW_QP, qpn);
	int err = qp ? nic_destroy_qp(command->nic, qpn, command->why) : fw_refused(command);

	if (!err)
		fw_object_free(command->fw, &qp->object);
	return err;
}

int fw_attach_to_mcg(const struct fw_command *command)
{
	struct gid mgid;

	memcpy(&mgid, IFC_AT(attach_to_mcg_in, command->in, multicast_gid), sizeof(mgid));
	return nic_attach_group(command->nic, IFC_GET(attach_to_mcg_in, command->in, qpn), &mgid,
				command->why);
}

int fw_detach_from_mcg(const struct fw_command *command)
{
	struct gid mgid;

	memcpy(&mgid, IFC_AT(detach_from_mcg_in, command->in, multicast_gid), sizeof(mgid));
	return nic_detach_group(command->nic, IFC_GET(detach_from_mcg_in, command->in, qpn), &mgid,
				command->why);
}
