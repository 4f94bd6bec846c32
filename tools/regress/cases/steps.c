/* Pieces of traffic that several files of cases use. */
#include "tools/regress/cases/suite.h"

#include <inttypes.h>

uint32_t stale_key(uint32_t key)
{
	return key ^ 0x55;
}

void warm_up(struct flow *flow)
{
	flow_finish(flow);
	flow->batch = 0;
	flow_add(flow, plain("send", 8));
	flow_mix(flow, flow_random(flow, 1, 80));
	flow_finish(flow);
	flow->batch = FLOW_MANUAL;
}

void post_doomed(struct flow *flow, unsigned int count)
{
	while (count--) {
		struct flow_request request = flow_any(flow, operation_named("send"));

		request.length = MIN(request.length, 96);
		flow_add(flow, request)->status = IBV_WC_WR_FLUSH_ERR;
	}
	flow_post(flow);
}

static struct ibv_sge idle_sge(const struct flow *flow)
{
	const struct arena_region *region = flow->to->arena.regions;

	return (struct ibv_sge){ (uintptr_t)region->start, 4, region->mr->lkey };
}

void post_idle_receives(struct flow *flow, unsigned int count)
{
	struct ibv_sge sge = idle_sge(flow);

	for (unsigned int i = 0; i < count; i++)
		rig_post_recv_sges(flow->to->end, i, &sge, 1);
}

void expect_flushed_receives(struct flow *flow, unsigned int count)
{
	const struct rig_end *end = flow->to->end;

	for (unsigned int i = 0; i < count; i++) {
		struct ibv_wc wc = flow_wait(end->recv_cq);

		if (wc.status != IBV_WC_WR_FLUSH_ERR || wc.wr_id != i ||
		    wc.qp_num != end->qp->qp_num)
			rig_fail("receive %u was to be flushed, but %" PRIu64 " ended with '%s'", i,
				 wc.wr_id, ibv_wc_status_str(wc.status));
	}
}

void expect_refused_receive(struct rig_end *end, struct ibv_recv_wr *list,
			    const struct ibv_recv_wr *refused, const char *what)
{
	struct ibv_recv_wr *bad = NULL;
	int err = rig_try_post_recv(end, list, &bad);

	if (err <= 0)
		rig_fail("%s: the post returned %d, not an error number", what, err);
	if (bad != refused)
		rig_fail("%s: bad_wr does not point to it", what);
}

static void fill_send_queue(struct flow *flow, bool overfill)
{
	uint32_t granted = flow->from->end->config.init.cap.max_send_wr;
	/* A WRITE needs no receive, and a datagram can do without. */
	bool datagram = flow->setup.type == IBV_QPT_UD;

	for (uint32_t n = 0; n < granted + overfill; n++) {
		struct job *job = flow_add(flow, plain(datagram ? "send" : "write", 8));

		job->dropped = datagram;
		job->refused = overfill && (n == granted || flow->setup.interface != POST_SEND);
	}
	flow_finish(flow);
}

static void fill_receive_queue(struct flow *flow)
{
	uint32_t granted = flow->to->end->config.init.cap.max_recv_wr;
	struct ibv_sge sge = idle_sge(flow);
	struct ibv_recv_wr extra = { .sg_list = &sge, .num_sge = 1 };

	for (uint32_t n = 1; n <= granted; n++) {
		flow_add(flow, plain("send", 8));
		if (n == granted || !(n % flow->cap.max_send_wr))
			flow_await_sends(flow);
	}
	/* A receive keeps its place until its completion has been polled. */
	expect_refused_receive(flow->to->end, &extra, &extra, "a receive on a full queue");
	flow_finish(flow);
}

void expect_exact_room(struct flow *flow)
{
	flow_finish(flow);
	flow->batch = FLOW_MANUAL;
	fill_receive_queue(flow);
	fill_receive_queue(flow);
	fill_send_queue(flow, true);
	fill_send_queue(flow, false);
}

struct ibv_wc expect_delivery(struct rig_end *sender, uint64_t seed)
{
	struct rig_end *receiver = sender->peer;
	size_t header = sender->qp->qp_type == IBV_QPT_UD ? RIG_GRH_SIZE : 0;
	uint32_t length = 1 + seed % 100;
	struct ibv_wc wc;

	rig_fill(sender->buf.data, length, seed);
	rig_post_recv(receiver, seed, 0, header + length);
	rig_post_op(sender, IBV_WR_SEND, length);
	rig_expect(sender->cq, IBV_WC_SUCCESS);
	wc = rig_expect(receiver->recv_cq, IBV_WC_SUCCESS);
	check_value("the receive's wr_id", wc.wr_id, seed);
	check_value("the receive's byte_len", wc.byte_len, header + length);
	rig_check_fill(receiver->buf.data + header, length, seed);
	return wc;
}

const struct remote_right remote_rights[] = {
	{ IBV_ACCESS_REMOTE_WRITE, IBV_WR_RDMA_WRITE },
	{ IBV_ACCESS_REMOTE_READ, IBV_WR_RDMA_READ },
	{ IBV_ACCESS_REMOTE_ATOMIC, IBV_WR_ATOMIC_FETCH_AND_ADD },
	{},
};

void expect_access(struct rig_end *end, enum ibv_wr_opcode opcode, struct ibv_sge remote,
		   uint8_t *memory, enum ibv_wc_status status)
{
	struct ibv_sge local = rig_sge(&end->buf, 0, remote.length);
	struct ibv_send_wr wr = rig_wr(end, opcode, &local, 1);

	rig_fill(end->buf.data, remote.length, 1);
	rig_fill(memory, remote.length, 2);
	if (opcode_is_atomic(opcode)) {
		wr.wr.atomic.remote_addr = remote.addr;
		wr.wr.atomic.rkey = remote.lkey;
	} else {
		wr.wr.rdma.remote_addr = remote.addr;
		wr.wr.rdma.rkey = remote.lkey;
	}
	rig_post(end, &wr);
	rig_expect(end->cq, status);
	if (status == IBV_WC_SUCCESS)
		rig_check_same("what was moved", end->buf.data, memory, remote.length);
	else
		rig_check_fill(memory, remote.length, 2);
}

struct ibv_srq *try_xrc_srq(struct ibv_pd *pd, struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 16, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
		.xrcd = xrcd,
		.cq = cq,
	};

	return ibv_create_srq_ex(pd->context, &init);
}
