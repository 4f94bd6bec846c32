/* The requests that a flow's queues allow. */
#include "tools/regress/flow.h"

const struct flow_operation operations[OPERATION_COUNT] = {
	{ "send", IBV_WR_SEND, 0 },
	{ "send-imm", IBV_WR_SEND_WITH_IMM, 0 },
	{ "write", IBV_WR_RDMA_WRITE, 0 },
	{ "write-imm", IBV_WR_RDMA_WRITE_WITH_IMM, 0 },
	{ "read", IBV_WR_RDMA_READ, 0 },
	{ "cmp-swap", IBV_WR_ATOMIC_CMP_AND_SWP, 0 },
	{ "fetch-add", IBV_WR_ATOMIC_FETCH_AND_ADD, 0 },
	{ "inline-send", IBV_WR_SEND, IBV_SEND_INLINE },
	{ "inline-send-imm", IBV_WR_SEND_WITH_IMM, IBV_SEND_INLINE },
	{ "inline-write", IBV_WR_RDMA_WRITE, IBV_SEND_INLINE },
	{ "inline-write-imm", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_SEND_INLINE },
};

bool opcode_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool opcode_takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode_is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

bool opcode_is_send(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV;
}

bool operation_exists(const struct flow_operation *operation, enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD)
		return opcode_is_send(operation->opcode);
	if (type == IBV_QPT_UC)
		return operation->opcode != IBV_WR_RDMA_READ &&
		       !opcode_is_atomic(operation->opcode);
	return true;
}

uint32_t flow_random(struct flow *flow, uint32_t low, uint32_t high)
{
	return low + random_next(&flow->random) % ((uint64_t)(high - low) + 1);
}

uint32_t flow_mtu(const struct flow *flow)
{
	return 128U << (flow->setup.mtu ?: flow->from->end->dev->port.active_mtu);
}

bool flow_is_reliable(const struct flow *flow)
{
	return flow->setup.type == IBV_QPT_RC || flow->setup.type == IBV_QPT_XRC_SEND;
}

uint32_t flow_depth(const struct flow *flow)
{
	return MIN(flow->cap.max_send_wr, flow->cap.max_recv_wr);
}

static int most_sges(const struct flow *flow, enum ibv_wr_opcode opcode)
{
	const struct rig_end *end = flow->from->end;
	int sges = MIN((int)flow->cap.max_send_sge, end->dev->attr.max_sge);
	/* An XRC WQE has one segment more, which the advertised limit does not allow for. */
	int read_limit = end->dev->attr.max_sge_rd - (flow->setup.type == IBV_QPT_XRC_SEND);

	if (flow->setup.interface == WR_SINGLE || opcode_is_atomic(opcode))
		return 1;
	return opcode == IBV_WR_RDMA_READ ? MIN(sges, MAX(read_limit, 1)) : sges;
}

struct flow_request flow_largest(const struct flow *flow, const struct flow_operation *operation,
				 uint32_t length)
{
	if (opcode_is_atomic(operation->opcode))
		length = sizeof(uint64_t);
	if (operation->flags & IBV_SEND_INLINE)
		length = flow->cap.max_inline_data;
	/* Some devices inline no more than a packet. */
	if (flow->setup.type == IBV_QPT_UD || operation->flags & IBV_SEND_INLINE)
		length = MIN(length, flow_mtu(flow));
	return (struct flow_request){
		.opcode = operation->opcode,
		.flags = length ? operation->flags : 0,
		.length = length,
		.sges = most_sges(flow, operation->opcode),
		.recv_sges = flow->cap.max_recv_sge,
	};
}

static const struct flow_operation *any_operation(struct flow *flow)
{
	bool inlines = flow->cap.max_inline_data;

	for (;;) {
		const struct flow_operation *op =
			&operations[flow_random(flow, 0, OPERATION_COUNT - 1)];

		if (operation_exists(op, flow->setup.type) && (inlines || !op->flags))
			return op;
	}
}

struct flow_request flow_any(struct flow *flow, const struct flow_operation *operation)
{
	/* Mostly short, around the sizes that fit in a CQE; now and then several packets. */
	uint32_t longest = flow_random(flow, 0, 7) ? 96 : 3 * flow_mtu(flow);
	struct flow_request request = flow_largest(flow, operation ?: any_operation(flow), longest);

	if (!opcode_is_atomic(request.opcode))
		request.length = flow_random(flow, 1, MAX(request.length, 1));
	request.sges = flow_random(flow, 1, MIN((uint32_t)request.sges, request.length));
	request.recv_sges = flow_random(flow, 1, request.recv_sges);
	if (flow_random(flow, 0, 1))
		request.flags |= IBV_SEND_SIGNALED;
	if (flow_is_reliable(flow) && !flow_random(flow, 0, 7))
		request.flags |= IBV_SEND_FENCE;
	if (opcode_takes_receive(request.opcode) && !flow_random(flow, 0, 3))
		request.flags |= IBV_SEND_SOLICITED;
	return request;
}

void flow_mix(struct flow *flow, unsigned int count)
{
	while (count--)
		flow_add(flow, flow_any(flow, NULL));
}
