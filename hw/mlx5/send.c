/* From the bytes of a send WQE to a work request. */
#include "hw/core/port.h"
#include "hw/core/trace.h"
#include "hw/mlx5/decode.h"

enum {
	HAS_DATA = 1 << 0, /* and before it, the segment of the QP's transport */
	HAS_RADDR = 1 << 1,
	HAS_ATOMIC = 1 << 2,
	IS_SCATTER = 1 << 3, /* the data segments take the response */
};

struct wqe_kind {
	const char *name;
	enum wr_opcode opcode;
	bool modelled;
	uint8_t parts;
};

static const struct wqe_kind kinds[256] = {
	[MLX5_OPCODE_NOP] = { "NOP", WR_NOP, true, 0 },
	[MLX5_OPCODE_SEND] = { "SEND", WR_SEND, true, HAS_DATA },
	[MLX5_OPCODE_SEND_IMM] = { "SEND with immediate", WR_SEND_IMM, true, HAS_DATA },
	[MLX5_OPCODE_SEND_INVAL] = { "SEND with invalidate", WR_SEND_INV, true, HAS_DATA },
	[MLX5_OPCODE_RDMA_WRITE] = { "RDMA WRITE", WR_WRITE, true, HAS_RADDR | HAS_DATA },
	[MLX5_OPCODE_RDMA_WRITE_IMM] = { "RDMA WRITE with immediate", WR_WRITE_IMM, true,
					 HAS_RADDR | HAS_DATA },
	[MLX5_OPCODE_RDMA_READ] = { "RDMA READ", WR_READ, true, HAS_RADDR | HAS_DATA | IS_SCATTER },
	[MLX5_OPCODE_ATOMIC_CS] = { "compare and swap", WR_CMP_SWAP, true,
				    HAS_RADDR | HAS_ATOMIC | HAS_DATA | IS_SCATTER },
	[MLX5_OPCODE_ATOMIC_FA] = { "fetch and add", WR_FETCH_ADD, true,
				    HAS_RADDR | HAS_ATOMIC | HAS_DATA | IS_SCATTER },
	[MLX5_OPCODE_UMR] = { "UMR", WR_KEY, true, 0 },
	[MLX5_OPCODE_TSO] = { .name = "TSO" },
	[MLX5_OPCODE_ATOMIC_MASKED_CS] = { .name = "masked compare and swap" },
	[MLX5_OPCODE_ATOMIC_MASKED_FA] = { .name = "masked fetch and add" },
	[MLX5_OPCODE_SET_PSV] = { .name = "SET_PSV" },
	[MLX5_OPCODE_TAG_MATCHING] = { .name = "tag matching" },
	[MLX5_OPCODE_MMO] = { .name = "memory-to-memory offload" },
};

const uint8_t *mlx5_wqe_need(struct mlx5_wqe *wqe, enum mlx5_segment kind, uint32_t size)
{
	const uint8_t *segment = mlx5_wqe_take(wqe, kind, size);

	if (!segment)
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &ctrl_ds,
			      "ds %u is too small for this %s, which needs at least %u",
			      wqe->size / MLX5_DS,
			      kinds[field_get_be(wqe->base.bytes, ctrl_opcode)].name,
			      (wqe->taken + size) / MLX5_DS);
	return segment;
}

static void decode_flags(const uint8_t *ctrl, struct send_wr *wr)
{
	uint32_t flags = field_get_be(ctrl, ctrl_flags);

	if (flags & MLX5_WQE_CTRL_CQ_UPDATE)
		wr->flags |= WR_SIGNALED;
	if (flags & MLX5_WQE_CTRL_SOLICITED)
		wr->flags |= WR_SOLICITED;
	/* The small fence waits only for earlier key changes, and those are done in order. */
	if ((flags & CTRL_FENCE_MASK) > MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE)
		wr->flags |= WR_FENCE;
	wr->imm = field_get_be(ctrl, ctrl_imm);
	wr->to.dc_stream = field_get_be(ctrl, ctrl_stream);
}

static bool decode_av(struct mlx5_wqe *wqe, struct send_wr *wr)
{
	const uint8_t *av = mlx5_wqe_need(wqe, SEG_AV, sizeof(struct mlx5_wqe_av));
	struct route *route = &wr->to.route;
	struct refusal why;
	struct gid dgid;

	if (!av)
		return false;
	if (!field_get_be(av, av_extended)) {
		wqe_malformed(
			&wqe->base, IBV_WC_LOC_QP_OP_ERR, av, &av_extended,
			"the address vector is the short form, which has no GID; RoCE needs one");
		return false;
	}
	memcpy(dgid.raw, av + offsetof(struct mlx5_wqe_av, rgid), sizeof(dgid.raw));
	if (nic_route(wqe->base.queue->nic, field_get_be(av, av_sgid_index), &dgid, route, &why)) {
		refusal_prefix(&why, "the address vector has no route: ");
		send_wr_refuse(wr, IBV_WC_LOC_QP_OP_ERR, &why);
	}
	if (wqe->base.queue->nic->port->kind == LINK_GUEST)
		memcpy(route->dmac, av + offsetof(struct mlx5_wqe_av, rmac), ETH_ALEN);
	route->traffic_class = field_get_be(av, av_tclass);
	route->hop_limit = field_get_be(av, av_hop_limit);
	route->flow_label = field_get_be(av, av_flow_label);
	wr->to.qpn = field_get_be(av, av_dqp);
	wr->to.qkey = field_get_be(av, av_qkey);
	wr->to.dc_key = field_get_be64(av, av_dc_key);
	return true;
}

static bool decode_headers(struct qp *qp, struct mlx5_wqe *wqe, const struct wqe_kind *kind,
			   struct send_wr *wr)
{
	const uint8_t *segment;

	if (qp->transport->datagram)
		return decode_av(wqe, wr);
	if (qp->transport->dynamic && !decode_av(wqe, wr))
		return false;
	if (qp->type == QP_XRC_INITIATOR) {
		segment = mlx5_wqe_need(wqe, SEG_XRC, MLX5_DS);
		if (!segment)
			return false;
		wr->xrc_srqn = field_get_be(segment, xrc_srqn);
	}
	if (kind->parts & HAS_RADDR) {
		segment = mlx5_wqe_need(wqe, SEG_RADDR, MLX5_DS);
		if (!segment)
			return false;
		wr->remote_addr = field_get_be64(segment, raddr_addr);
		wr->rkey = field_get_be(segment, raddr_rkey);
	}
	if (kind->parts & HAS_ATOMIC) {
		segment = mlx5_wqe_need(wqe, SEG_ATOMIC, MLX5_DS);
		if (!segment)
			return false;
		wr->swap_add = field_get_be64(segment, atomic_swap_add);
		if (wr->opcode == WR_CMP_SWAP)
			wr->compare = field_get_be64(segment, atomic_compare);
	}
	return true;
}

static void decode_inline(struct mlx5_wqe *wqe, struct send_wr *wr)
{
	const size_t header = sizeof(struct mlx5_wqe_inl_data_seg);
	uint32_t length = field_get_be(wqe->base.bytes + wqe->taken, data_count);
	uint32_t left = wqe->size - wqe->taken;
	const uint8_t *segment =
		mlx5_wqe_take(wqe, SEG_INLINE, MIN(align_up(header + length, MLX5_DS), left));

	if (header + length > left) {
		wqe_malformed(
			&wqe->base, IBV_WC_LOC_QP_OP_ERR, segment, &data_count,
			"an inline segment of %u bytes runs past the WQE, where ds %u leaves %zu; an SGE of over 2 GiB looks like this too",
			length, wqe->size / MLX5_DS, left - header);
	} else if (wr->num_sge) {
		wqe_not_modelled(&wqe->base, "inline-after-pointer",
				 "inline data after a data pointer is not modelled");
	} else {
		memcpy(wr->data + wr->length, segment + header, length);
		wr->length += length;
		wr->flags |= WR_INLINE;
	}
}

/* Returns the bytes that its pointers cover. */
static uint64_t decode_data(struct mlx5_wqe *wqe, struct send_wr *wr)
{
	uint64_t length = 0;

	while (wqe->taken < wqe->size) {
		if (field_get_be(wqe->base.bytes + wqe->taken, data_inline)) {
			decode_inline(wqe, wr);
		} else {
			wr->sge[wr->num_sge] =
				mlx5_decode_sge(mlx5_wqe_take(wqe, SEG_DATA, MLX5_DS));
			length += wr->sge[wr->num_sge++].length;
		}
	}
	return length;
}

static void check_read(const struct model *model, const struct mlx5_wqe *wqe, struct send_wr *wr)
{
	uint32_t allowed = model->max_read_wqe;

	if (wqe->size > allowed)
		send_wr_fail(
			wr, IBV_WC_LOC_QP_OP_ERR, "max-sge-rd",
			"RDMA READ with %u SGEs is a %u-byte WQE; %s allows %u (max_sge_rd %u)",
			wr->num_sge, wqe->size, model->title, allowed, model->max_sge_rd);
	else if (wr->num_sge > model->max_sge_rd)
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "max-sge-rd",
			     "RDMA READ with %u SGEs; %s allows %u (max_sge_rd)", wr->num_sge,
			     model->title, model->max_sge_rd);
}

static void decode_message(struct qp *qp, struct mlx5_wqe *wqe, const struct wqe_kind *kind,
			   struct send_wr *wr)
{
	const struct mlx5_qp_rings *rings = qp->rings;
	const struct model *model = qp->nic->model;
	uint64_t length;

	if (!decode_headers(qp, wqe, kind, wr))
		return;
	length = decode_data(wqe, wr);
	if (model->max_inline_data && wr->length > model->max_inline_data)
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "max-inline-data",
			     "%s with %u bytes inline; %s allows %u (max_inline_data)", kind->name,
			     (uint32_t)wr->length, model->title, model->max_inline_data);
	if (!(kind->parts & IS_SCATTER))
		return;

	if (wr->opcode == WR_READ && !(wr->flags & WR_INLINE))
		check_read(model, wqe, wr);
	if (wr->flags & WR_SIGNALED && length && length <= rings->send_to_cqe)
		wr->flags |= WR_TO_CQE;
}

static bool check_size(struct mlx5_wqe *wqe, struct send_wr *wr)
{
	const struct model *model = wqe->base.queue->nic->model;
	uint32_t ds = field_get_be(wqe->base.bytes, ctrl_ds);

	if (!ds)
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &ctrl_ds,
			      "ds is 0: the doorbell record covers a block that holds no WQE");
	else if (ds * MLX5_DS > model->max_send_wqe)
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &ctrl_ds,
			      "ds %u makes a %u-byte WQE; %s allows %u (max_send_wqe)", ds,
			      ds * MLX5_DS, model->title, model->max_send_wqe);
	else if (ds * MLX5_DS > wqe->size)
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &ctrl_ds,
			      "ds %u takes %u blocks, but the doorbell record covers only %u", ds,
			      mlx5_wqe_blocks(ds * MLX5_DS), mlx5_wqe_blocks(wqe->size));
	return !wr->status;
}

static void decode_body(struct qp *qp, struct mlx5_wqe *wqe, struct send_wr *wr)
{
	uint32_t opcode = field_get_be(wqe->base.bytes, ctrl_opcode);
	const struct wqe_kind *kind = &kinds[opcode];

	if (!kind->name) {
		wqe_malformed(&wqe->base, IBV_WC_LOC_QP_OP_ERR, wqe->base.bytes, &ctrl_opcode,
			      "there is no WQE opcode %#x", opcode);
		return;
	}
	wr->opcode = kind->opcode;
	if (!kind->modelled)
		wqe_not_modelled(&wqe->base, "wqe-opcode-not-modelled",
				 "%s (WQE opcode %#x) is not modelled", kind->name, opcode);
	else if (!transport_can_send(qp->transport, kind->opcode))
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "opcode-wrong-transport",
			     "%s is not an operation of a %s QP", kind->name,
			     qp_type_name(qp->type));
	else if (kind->opcode == WR_KEY)
		mlx5_decode_umr(qp, wqe, wr);
	else if (kind->parts & HAS_DATA)
		decode_message(qp, wqe, kind, wr);
}

static void trace_wqe(struct qp *qp, const struct mlx5_wqe *wqe, const struct send_wr *wr)
{
	const struct wqe_kind *kind = &kinds[field_get_be(wqe->base.bytes, ctrl_opcode)];
	uint64_t length = wr->length;
	char detail[96] = "";

	for (uint32_t i = 0; i < wr->num_sge; i++)
		length += wr->sge[i].length;
	if (kind->parts & HAS_RADDR)
		snprintf(detail, sizeof(detail), ", raddr %#llx rkey %#x",
			 (unsigned long long)wr->remote_addr, wr->rkey);
	else if (kind->opcode == WR_KEY)
		snprintf(detail, sizeof(detail), ", key %#x", wr->imm);
	else if (qp->transport->datagram)
		snprintf(detail, sizeof(detail), ", to QP %#x at %s", wr->to.qpn,
			 gid_format(&wr->to.route.dst).text);
	trace_emit(qp, (struct trace_event){ .point = TRACE_WQE, .index = wr->index },
		   "%s: %llu bytes, %u SGEs, ds %u%s%s%s%s%s", kind->name ? kind->name : "unknown",
		   (unsigned long long)length, wr->num_sge, wqe->size / MLX5_DS, detail,
		   wr->flags & WR_INLINE ? ", inline" : "",
		   wr->flags & WR_SIGNALED ? ", signalled" : "",
		   wr->flags & WR_SOLICITED ? ", solicited" : "",
		   wr->flags & WR_FENCE ? ", fenced" : "");
}

struct send_wr *mlx5_decode_send(struct qp *qp, uint16_t index, const uint8_t *bytes, uint32_t room)
{
	const struct mlx5_qp_rings *rings = qp->rings;
	uint32_t size = MIN(MAX(field_get_be(bytes, ctrl_ds), 1) * MLX5_DS, room);
	uint32_t body = size - MLX5_DS;
	struct send_wr *wr = send_wr_new(body / MLX5_DS, MAX(body, rings->send_to_cqe));
	struct queue_name queue = queue_of_sends(qp);
	struct mlx5_wqe wqe;

	if (!wr)
		return NULL;
	wr->num_sge = 0;
	wr->index = index;
	wr->native_opcode =
		mlx5_wqe_blocks(room) << NATIVE_BLOCKS_SHIFT | field_get_be(bytes, ctrl_opcode);
	mlx5_wqe_init(&wqe, &queue, index, bytes, size);
	wqe.base.wr = wr;
	decode_flags(mlx5_wqe_take(&wqe, SEG_CTRL, MLX5_DS), wr);
	if (check_size(&wqe, wr))
		decode_body(qp, &wqe, wr);
	if (unlikely(qp->nic->config.strict)) {
		mlx5_check_send(qp, &wqe, wr);
		mlx5_check_fence(qp, &wqe, wr);
		wqe_report(&wqe.base);
	}
	if (unlikely(qp->nic->tracing))
		trace_wqe(qp, &wqe, wr);
	return wr;
}
