/* Receive work queues, and the indirection tables over which RSS spreads frames. */
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/mlx5/ethernet/ethernet.h"

static void destroy_wq(struct uobject *object)
{
	struct uwq *wq = container_of(object, struct uwq, base);

	mlx5_destroy(object->uctx->dev, OP_DESTROY_RQ, wq->rqn, NULL);
	queue_memory_release(&wq->memory);
	wq->pd->base.users--;
	wq->cq->base.users--;
	free(wq);
}

static int set_up_wq(struct command *cmd, struct uwq *wq, uint32_t flags)
{
	const struct mlx5_ib_create_wq *req = cmd->driver.in;
	struct raw_queue rq = {
		.pd = wq->pd->pdn,
		.cq = wq->cq->cqn,
		.uidx = req->user_index,
		.strips_vlan = flags & IBV_WQ_FLAGS_CVLAN_STRIPPING,
		.address = req->buf_addr,
		.depth = req->rq_wqe_count,
		.shift = req->rq_wqe_shift,
	};

	if (flags & ~IBV_WQ_FLAGS_CVLAN_STRIPPING || req->flags || req->comp_mask)
		return not_modelled(
			cmd, "a WQ with strides, signatures or a flag other than CVLAN_STRIPPING");
	if (mlx5_check_uidx(cmd, req->user_index) ||
	    record_map(cmd, &wq->memory.record, req->db_addr, MLX5_RECORD_SIZE))
		return -cmd->why.code;
	rq.record = wq->memory.record.bus;
	return raw_queue_create(cmd, &rq, &wq->memory.buffer, &wq->rqn);
}

int mlx5_create_wq(struct command *cmd)
{
	const struct ib_uverbs_ex_create_wq *req = cmd->core.in;
	struct ib_uverbs_ex_create_wq_resp *resp = cmd->core.out;
	struct upd *pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	struct ucq *cq = pd ? uobject_find(cmd, OBJECT_CQ, req->cq_handle) : NULL;
	struct uwq *wq;

	if (!cq)
		return -cmd->why.code;
	if (req->wq_type != IBV_WQT_RQ)
		return refuse(&cmd->why, "no-such-wq-type", EINVAL, "there is no WQ type %u",
			      req->wq_type);
	wq = calloc(1, sizeof(*wq));
	if (!wq)
		return refuse_memory(&cmd->why, "a WQ");
	*wq = (struct uwq){ .base = { .uctx = cmd->uctx, .destroy = destroy_wq },
			    .pd = pd,
			    .cq = cq };
	pd->base.users++;
	cq->base.users++;
	if (set_up_wq(cmd, wq, req->create_flags)) {
		destroy_wq(&wq->base);
		return -cmd->why.code;
	}
	if (uobject_adopt(cmd, &wq->base, OBJECT_WQ))
		return -cmd->why.code;
	*resp = (struct ib_uverbs_ex_create_wq_resp){
		.response_length = response_length(cmd, sizeof(*resp)),
		.wq_handle = wq->base.handle,
		.max_wr = req->max_wr,
		.max_sge = req->max_sge,
		.wqn = wq->rqn,
	};
	return 0;
}

static int create_wq(struct command *cmd)
{
	struct ib_uverbs_ex_create_wq req = {
		.wq_type = attr_value(cmd, UVERBS_ATTR_CREATE_WQ_TYPE),
		.pd_handle = attr_value(cmd, UVERBS_ATTR_CREATE_WQ_PD_HANDLE),
		.cq_handle = attr_value(cmd, UVERBS_ATTR_CREATE_WQ_CQ_HANDLE),
		.max_wr = attr_value(cmd, UVERBS_ATTR_CREATE_WQ_MAX_WR),
		.max_sge = attr_value(cmd, UVERBS_ATTR_CREATE_WQ_MAX_SGE),
		.create_flags = attr_value(cmd, UVERBS_ATTR_CREATE_WQ_FLAGS),
	};
	struct ib_uverbs_ex_create_wq_resp resp = { 0 };
	int err = RUN_WRITE_FORM(cmd, mlx5_create_wq, req, resp);

	if (err)
		return err;
	attr_set_handle(cmd, UVERBS_ATTR_CREATE_WQ_HANDLE, resp.wq_handle);
	err = attr_write_u32(cmd, UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR, resp.max_wr) ?:
		      attr_write_u32(cmd, UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE, resp.max_sge);
	return err ?: attr_write_u32(cmd, UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, resp.wqn);
}

int mlx5_modify_wq(struct command *cmd)
{
	static const enum wq_state states[] = {
		[IBV_WQS_RESET] = WQ_RESET, [IBV_WQS_RDY] = WQ_READY, [IBV_WQS_ERR] = WQ_FAILED
	};
	const struct ib_uverbs_ex_modify_wq *req = cmd->core.in;
	const struct uwq *wq = uobject_find(cmd, OBJECT_WQ, req->wq_handle);

	if (!wq)
		return -cmd->why.code;
	if (req->attr_mask & IBV_WQ_ATTR_FLAGS)
		return not_modelled(cmd, "changing the flags of a WQ");
	if (!(req->attr_mask & IBV_WQ_ATTR_STATE) || req->wq_state >= ARRAY_SIZE(states))
		return refuse(&cmd->why, "modify-wq-arguments", EINVAL,
			      "attr_mask %#x and wq_state %u name no state", req->attr_mask,
			      req->wq_state);
	return raw_queue_move(cmd, false, wq->rqn, states[req->wq_state]);
}

/* A WQ has no events. */
static int destroy_wq_counting(struct command *cmd)
{
	return method_destroy(cmd) ?: attr_write_u32(cmd, UVERBS_ATTR_DESTROY_WQ_RESP, 0);
}

static int release_table(struct uobject *object, struct refusal *why)
{
	return mlx5_destroy(object->uctx->dev, OP_DESTROY_RQT, ((struct wq_table *)object)->rqtn,
			    why);
}

static void destroy_table(struct uobject *object)
{
	struct wq_table *table = container_of(object, struct wq_table, base);

	for (uint32_t i = 0; i < table->size; i++)
		table->wqs[i]->base.users--;
	free(table);
}

static int fill_table(struct command *cmd, struct wq_table *table, const uint32_t *handles,
		      uint32_t size)
{
	uint8_t in[IFC_SIZE(create_rqt_in) + (IFC_SIZE(rq_num) << LOG_MAX_RQT_SIZE)] = { 0 };
	uint8_t *context = IFC_AT(create_rqt_in, in, rqt_context),
		*entry = IFC_AT(rqtc, context, rq_num);

	for (; table->size < size; entry += IFC_SIZE(rq_num)) {
		struct uwq *wq = uobject_find(cmd, OBJECT_WQ, handles[table->size]);

		if (!wq)
			return -cmd->why.code;
		IFC_SET(rq_num, entry, rq_num, wq->rqn);
		wq->base.users++;
		table->wqs[table->size++] = wq;
	}
	IFC_SET(rqtc, context, rqt_actual_size, size);
	IFC_SET(rqtc, context, rqt_max_size, size);
	return mlx5_create(cmd, mlx5_uid(cmd), OP_CREATE_RQT, in, sizeof(in), &table->rqtn);
}

int mlx5_create_wq_table(struct command *cmd)
{
	const struct ib_uverbs_ex_create_rwq_ind_table *req = cmd->core.in;
	struct ib_uverbs_ex_create_rwq_ind_table_resp *resp = cmd->core.out;
	struct wq_table *table;

	if (req->log_ind_tbl_size > LOG_MAX_RQT_SIZE)
		return refuse(
			&cmd->why, "rqt-size", EINVAL,
			"a table of 2^%u WQs; %s allows 2^%u (max_rwq_indirection_table_size)",
			req->log_ind_tbl_size, cmd->model->title, LOG_MAX_RQT_SIZE);
	table = calloc(1, sizeof(*table) + (sizeof(struct uwq *) << req->log_ind_tbl_size));
	if (!table)
		return refuse_memory(&cmd->why, "an indirection table");
	table->base.release = release_table;
	table->base.destroy = destroy_table;
	if (fill_table(cmd, table, req->wq_handles, 1U << req->log_ind_tbl_size)) {
		destroy_table(&table->base);
		return -cmd->why.code;
	}
	if (uobject_adopt(cmd, &table->base, OBJECT_WQ_TABLE))
		return -cmd->why.code;
	resp->response_length = response_length(cmd, sizeof(*resp));
	resp->ind_tbl_handle = table->base.handle;
	resp->ind_tbl_num = table->rqtn;
	return 0;
}

const struct method mlx5_wq_methods[] = {
	{ UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE, "ibv_create_wq", create_wq,
	  ATTRS(ATTR_NEW(UVERBS_ATTR_CREATE_WQ_HANDLE, OBJECT_WQ),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_WQ_PD_HANDLE, OBJECT_PD, MANDATORY),
		ATTR_OBJECT(UVERBS_ATTR_CREATE_WQ_CQ_HANDLE, OBJECT_CQ, MANDATORY),
		ATTR_CONST(UVERBS_ATTR_CREATE_WQ_TYPE, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_WQ_USER_HANDLE, uint64_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_WQ_MAX_WR, uint32_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_CREATE_WQ_MAX_SGE, uint32_t, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_CREATE_WQ_FLAGS, MANDATORY),
		ATTR_FD(UVERBS_ATTR_CREATE_WQ_EVENT_FD, OPTIONAL),
		ATTR_OUT(UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR, uint32_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE, uint32_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, uint32_t, MANDATORY), ATTR_DRIVER_DATA),
	  0 },
	{ UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY, "ibv_destroy_wq", destroy_wq_counting,
	  ATTRS(ATTR_OBJECT(UVERBS_ATTR_DESTROY_WQ_HANDLE, OBJECT_WQ, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_DESTROY_WQ_RESP, uint32_t, MANDATORY)),
	  METHOD_DESTROYS },
	DESTROYER(UVERBS_OBJECT_RWQ_IND_TBL, UVERBS_METHOD_RWQ_IND_TBL_DESTROY,
		  "ibv_destroy_rwq_ind_table", UVERBS_ATTR_DESTROY_RWQ_IND_TBL_HANDLE,
		  OBJECT_WQ_TABLE),
	{ 0 },
};
