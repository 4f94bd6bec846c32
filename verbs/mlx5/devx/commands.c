/* Passing a program's commands on to the firmware, after the checks that Linux makes. */
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/mem/region.h"
#include "verbs/mlx5/devx/devx.h"
#include "verbs/mlx5/ethernet/ethernet.h"

#define HEADER_SIZE IFC_SIZE(general_obj_in_cmd_hdr)
#define NUMBER_MASK (QUEUE_NUMBERS - 1)

/* The input is padded with zeros, so any field may be read or set whatever its length. */
struct mailbox {
	uint16_t opcode;
	uint16_t out_id;
	size_t in_size, out_size;
	uint8_t in[UINT16_MAX], out[UINT16_MAX];
};

static int load(struct command *cmd, struct mailbox *box, uint16_t in_id, uint16_t out_id)
{
	int length = attr_read(cmd, in_id, box->in, sizeof(box->in));

	box->in_size = length;
	box->out_size = attr_length(cmd, out_id);
	box->out_id = out_id;
	box->opcode = IFC_GET(general_obj_in_cmd_hdr, box->in, opcode);
	return MIN(length, 0);
}

/* When the firmware refuses, the caller gets its status and syndrome. */
static int execute(struct command *cmd, struct mailbox *box)
{
	struct refusal why;

	if (!mlx5_execute(cmd, mlx5_uid(cmd), box->opcode, box->in, box->in_size, box->out,
			  box->out_size))
		return 0;
	why = cmd->why;
	if (attr_write(cmd, box->out_id, box->out, box->out_size))
		return -EFAULT;
	cmd->why = why;
	cmd->why.code = EREMOTEIO;
	return -EREMOTEIO;
}

static int execute_and_reply(struct command *cmd, struct mailbox *box)
{
	return execute(cmd, box) ?: attr_write(cmd, box->out_id, box->out, box->out_size);
}

static int refuse_opcode(struct command *cmd, const struct mailbox *box, const char *what)
{
	return refuse(&cmd->why, "devx-opcode", EINVAL, "opcode %#x is no command that %s",
		      box->opcode, what);
}

static bool is_general(uint16_t opcode)
{
	static const uint16_t general[] = {
		OP_QUERY_VPORT_STATE,
		OP_QUERY_ADAPTER,
		OP_QUERY_ISSI,
		OP_QUERY_NIC_VPORT_CONTEXT,
		OP_QUERY_ROCE_ADDRESS,
		OP_QUERY_VPORT_COUNTER,
		OP_NOP,
		OP_QUERY_CONG_STATISTICS,
		OP_QUERY_LAG,
	};

	for (size_t i = 0; i < ARRAY_SIZE(general); i++)
		if (general[i] == opcode)
			return true;
	return false;
}

static int general_command(struct command *cmd)
{
	struct mailbox box;
	int err = load(cmd, &box, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT);

	if (err || box.opcode == OP_QUERY_HCA_CAP)
		return err ?: execute_and_reply(cmd, &box);
	if (!is_general(box.opcode))
		return refuse_opcode(cmd, &box, "a program may give without an object");
	return devx_check_context(cmd) ?: execute_and_reply(cmd, &box);
}

static void confine_ring(uint8_t *wq)
{
	IFC_SET(wq, wq, wq_umem_valid, 1);
	IFC_SET(wq, wq, dbr_umem_valid, 1);
}

/* A program names its memory by umems, and never by bus addresses. */
static void confine_to_umems(uint16_t opcode, uint8_t *in)
{
	switch (opcode) {
	case OP_CREATE_MKEY:
		IFC_SET(create_mkey_in, in, mkey_umem_valid, 1);
		break;
	case OP_CREATE_CQ:
		IFC_SET(create_cq_in, in, cq_umem_valid, 1);
		IFC_SET(cqc, IFC_AT(create_cq_in, in, cq_context), dbr_umem_valid, 1);
		break;
	case OP_MODIFY_CQ:
		IFC_SET(modify_cq_in, in, cq_umem_valid, 1);
		break;
	case OP_CREATE_QP:
		IFC_SET(create_qp_in, in, wq_umem_valid, 1);
		IFC_SET(qpc, IFC_AT(create_qp_in, in, qpc), dbr_umem_valid, 1);
		break;
	case OP_CREATE_XRC_SRQ:
		IFC_SET(create_xrc_srq_in, in, xrc_srq_umem_valid, 1);
		IFC_SET(xrc_srqc, IFC_AT(create_xrc_srq_in, in, xrc_srq_context_entry),
			dbr_umem_valid, 1);
		break;
	case OP_CREATE_RMP:
		confine_ring(IFC_AT(rmpc, IFC_AT(create_rmp_in, in, ctx), wq));
		break;
	case OP_CREATE_SQ:
		confine_ring(IFC_AT(sqc, IFC_AT(create_sq_in, in, ctx), wq));
		break;
	case OP_CREATE_RQ:
		confine_ring(IFC_AT(rqc, IFC_AT(create_rq_in, in, ctx), wq));
		break;
	}
}

/* No call of the provider's rings for such a queue. */
static int sweep_doorbells(struct command *cmd, const struct mailbox *box)
{
	const uint8_t *in = box->in;

	switch (box->opcode) {
	case OP_CREATE_CQ:
		return mlx5_sweep_uar(cmd,
				      IFC_GET(cqc, IFC_AT(create_cq_in, in, cq_context), uar_page),
				      DOORBELL_ARM);
	case OP_CREATE_QP:
		if (IFC_GET(qpc, IFC_AT(create_qp_in, in, qpc), no_sq))
			return 0;
		return mlx5_sweep_uar(cmd, IFC_GET(qpc, IFC_AT(create_qp_in, in, qpc), uar_page),
				      DOORBELL_SEND);
	case OP_CREATE_SQ:
		return mlx5_sweep_uar(
			cmd, IFC_GET(wq, IFC_AT(sqc, IFC_AT(create_sq_in, in, ctx), wq), uar_page),
			DOORBELL_SEND);
	default:
		return 0;
	}
}

static int release_object(struct uobject *base, struct refusal *why)
{
	const struct devx_object *object = container_of(base, struct devx_object, base);
	uint8_t in[HEADER_SIZE] = { 0 }, out[MLX5_SHORT_OUTPUT];

	IFC_SET(general_obj_in_cmd_hdr, in, obj_type, object->general_type);
	IFC_SET(general_obj_in_cmd_hdr, in, obj_id, object->number);
	return mlx5_clean_up(base->uctx->dev, object->kind->destroy, in, sizeof(in), out,
			     sizeof(out), why);
}

static void destroy_object(struct uobject *base)
{
	struct devx_object *object = container_of(base, struct devx_object, base);

	mlx5_unsubscribe(base->uctx->dev, &object->subscriptions);
	free(object);
}

static int add_object(struct command *cmd, const struct devx_kind *kind, struct mailbox *box)
{
	struct devx_object *object = calloc(1, sizeof(*object));
	int err = object ? execute(cmd, box) : refuse_memory(&cmd->why, "a DEVX object");

	if (err || !object) {
		free(object);
		return err;
	}
	object->base.release = release_object;
	object->base.destroy = destroy_object;
	object->kind = kind;
	object->number = IFC_GET(general_obj_out_cmd_hdr, box->out, obj_id);
	if (kind->create == OP_CREATE_GENERAL_OBJECT)
		object->general_type = IFC_GET(general_obj_in_cmd_hdr, box->in, obj_type);
	return uobject_publish(cmd, &object->base, OBJECT_DEVX,
			       MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE);
}

static int create_object(struct command *cmd)
{
	struct mlx5_context *context = cmd->uctx->driver_data;
	const struct devx_kind *kind;
	struct mailbox box;

	if (devx_check_context(cmd) || load(cmd, &box, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN,
					    MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT))
		return -cmd->why.code;
	kind = devx_kind_of(box.opcode);
	if (!kind)
		return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "devx-opcode", EOPNOTSUPP,
				 "opcode %#x creates no object, or one that is not modelled",
				 box.opcode);
	confine_to_umems(box.opcode, box.in);
	if (add_object(cmd, kind, &box) || sweep_doorbells(cmd, &box))
		return -cmd->why.code;
	context->has_indirect_keys |= box.opcode == OP_CREATE_MKEY;
	return attr_write(cmd, box.out_id, box.out, box.out_size);
}

static uint32_t number_in(const struct mailbox *box)
{
	if (box->opcode == OP_QUERY_Q_COUNTER)
		return IFC_GET(query_q_counter_in, box->in, counter_set_id);
	if (box->opcode == OP_QUERY_FLOW_COUNTER)
		return IFC_GET(query_flow_counter_in, box->in, flow_counter_id);
	return IFC_GET(general_obj_in_cmd_hdr, box->in, obj_id) & NUMBER_MASK;
}

/* Whether the command queries, or else modifies, the object with that number that `create` makes.
 */
static bool is_about(const struct mailbox *box, bool queries, uint16_t create, uint32_t number)
{
	const struct devx_kind *kind = devx_kind_of(create);
	bool is_listed = queries && box->opcode == kind->query;

	for (const uint16_t *modify = kind->modify; !queries && *modify; modify++)
		is_listed |= box->opcode == *modify;
	return box->opcode && is_listed && number_in(box) == number;
}

static bool is_about_qp(const struct mailbox *box, bool queries, const struct uqp *qp)
{
	const struct raw_qp *raw = qp->driver_data;

	if (qp->type != IBV_QPT_RAW_PACKET)
		return is_about(box, queries, qp->hides_qpn ? OP_CREATE_DCT : OP_CREATE_QP,
				qp->qpn);
	return is_about(box, queries, OP_CREATE_SQ, raw->sqn) ||
	       is_about(box, queries, OP_CREATE_RQ, raw->rqn) ||
	       is_about(box, queries, OP_CREATE_TIR, raw->tirn);
}

static bool is_about_object(const struct mailbox *box, bool queries, struct uobject *object)
{
	const struct devx_object *devx = (void *)object;
	const struct usrq *srq = (void *)object;

	switch (object->type) {
	case OBJECT_DEVX:
		return is_about(box, queries, devx->kind->create, devx->number);
	case OBJECT_CQ:
		return is_about(box, queries, OP_CREATE_CQ, ((struct ucq *)object)->cqn);
	case OBJECT_QP:
		return is_about_qp(box, queries, uqp_of_object(object));
	case OBJECT_SRQ:
		return is_about(box, queries, srq->xrcd ? OP_CREATE_XRC_SRQ : OP_CREATE_RMP,
				srq->srqn);
	case OBJECT_WQ:
		return is_about(box, queries, OP_CREATE_RQ, ((struct uwq *)object)->rqn);
	case OBJECT_WQ_TABLE:
		return is_about(box, queries, OP_CREATE_RQT, ((struct wq_table *)object)->rqtn);
	case OBJECT_MR:
		return is_about(box, queries, OP_CREATE_MKEY,
				((struct region *)object)->key >> KEY_TAG_BITS);
	default:
		return false;
	}
}

/* The methods that modify and that query give their attributes the same ids. */
static int command_object(struct command *cmd, bool queries)
{
	struct mailbox box;

	if (devx_check_context(cmd) || load(cmd, &box, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN,
					    MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT))
		return -cmd->why.code;
	if (!is_about_object(&box, queries, attr_object(cmd, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE)))
		return refuse(
			&cmd->why, "devx-wrong-object", EINVAL,
			"opcode %#x with the number %#x does not %s the object that was passed",
			box.opcode, number_in(&box), queries ? "query" : "modify");
	confine_to_umems(box.opcode, box.in);
	return execute_and_reply(cmd, &box);
}

static int modify_object(struct command *cmd)
{
	return command_object(cmd, false);
}

static int query_object(struct command *cmd)
{
	return command_object(cmd, true);
}

#define MAILBOX(method)                                                                  \
	ATTR_IN_BUFFER(MLX5_IB_ATTR_DEVX_##method##_CMD_IN, HEADER_SIZE, MANDATORY),     \
		ATTR_OUT_BUFFER(MLX5_IB_ATTR_DEVX_##method##_CMD_OUT, MLX5_SHORT_OUTPUT, \
				MANDATORY)

const struct method devx_command_methods[] = {
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, "mlx5dv_devx_general_cmd",
	  general_command, ATTRS(MAILBOX(OTHER)), 0 },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, "mlx5dv_devx_obj_create",
	  create_object,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, OBJECT_DEVX), MAILBOX(OBJ_CREATE)),
	  0 },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, "mlx5dv_devx_obj_modify",
	  modify_object,
	  ATTRS(ATTR_OBJECT(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE, OBJECT_TYPES, MANDATORY),
		MAILBOX(OBJ_MODIFY)),
	  0 },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, "mlx5dv_devx_obj_query",
	  query_object,
	  ATTRS(ATTR_OBJECT(MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE, OBJECT_TYPES, MANDATORY),
		MAILBOX(OBJ_QUERY)),
	  0 },
	DESTROYER(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY,
		  "mlx5dv_devx_obj_destroy", MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE, OBJECT_DEVX),
	{ 0 },
};
