/* A flow's queues. */
#include "tools/regress/flow.h"

#include <stdlib.h>

static LIST_HEAD(, flow) flows;

struct setup setup_defaults(enum ibv_qp_type type, enum interface interface)
{
	return (struct setup){
		.type = type,
		.interface = interface,
		.cap = { .max_send_wr = 16,
			 .max_recv_wr = 16,
			 .max_send_sge = 6,
			 .max_recv_sge = 6,
			 .max_inline_data = 32 },
	};
}

struct rig_config setup_config(const struct setup *setup)
{
	struct rig_config config = rig_defaults(setup->type);

	config.init.cap = setup->cap;
	config.init.sq_sig_all = setup->sig_all;
	config.init.pd = setup->pd;
	if (setup->interface != POST_SEND)
		config.init.send_ops_flags = setup->send_ops ?: rig_send_ops(setup->type);
	if (setup->interface != POST_SEND && setup->windows)
		config.init.send_ops_flags |= IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV |
					      IBV_QP_EX_WITH_SEND_WITH_INV;
	config.list_setters = setup->interface == WR_LIST;
	config.create_qp = setup->create_qp;
	config.attr.path_mtu = setup->mtu;
	config.buf_size = 0;
	return config;
}

struct ibv_cq *setup_try_cq(const struct setup *setup, struct rig_dev *dev,
			    struct ibv_comp_channel *channel)
{
	int ample = 4 * (setup->cap.max_send_wr + setup->cap.max_recv_wr) + 512;
	struct ibv_cq_init_attr_ex init = {
		.cqe = setup->cqe ?: MIN(ample, dev->attr.max_cqe),
		.channel = channel,
		/* A CQ with a context is polled with ibv_start_poll(). */
		.cq_context = setup->cq_ex ? dev : NULL,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
			    IBV_WC_EX_WITH_SRC_QP | setup->wc_flags,
		.comp_mask = setup->cq_flags ? IBV_CQ_INIT_ATTR_MASK_FLAGS : 0,
		.flags = setup->cq_flags,
	};

	if (!setup->cq_ex && !setup->create_cq)
		return ibv_create_cq(dev->context, init.cqe, NULL, channel, 0);
	return ibv_cq_ex_to_cq((setup->create_cq ?: ibv_create_cq_ex)(dev->context, &init));
}

static void choose_cqs(const struct flow *flow, int index, struct rig_dev *dev,
		       struct ibv_qp_init_attr_ex *init)
{
	const struct setup *setup = &flow->setup;

	if (setup->cqs_of) {
		init->send_cq = setup->cqs_of->sides[index].end->cq;
		init->recv_cq = setup->cqs_of->sides[index].end->recv_cq;
	} else if (setup->one_cq && index) {
		init->send_cq = flow->sides[0].end->cq;
	} else {
		init->send_cq = rig_new(setup_try_cq(setup, dev, NULL), "creating a CQ");
		if (!setup->one_cq)
			init->recv_cq =
				rig_new(setup_try_cq(setup, dev, index ? setup->channel : NULL),
					"creating a CQ");
	}
}

static void open_side(struct flow *flow, int index, struct rig_dev *dev, struct rig_config config)
{
	const struct setup *setup = &flow->setup;
	struct side *side = &flow->sides[index];

	config.attr.max_rd_atomic = MIN(config.attr.max_rd_atomic, dev->attr.max_qp_init_rd_atom);
	config.attr.max_dest_rd_atomic = MIN(16, dev->attr.max_qp_rd_atom);
	choose_cqs(flow, index, dev, &config.init);
	side->end = rig_end(dev, &config);
	arena_init(&side->arena, dev, setup->memory ?: 128 * KiB,
		   RIG_ACCESS | (setup->windows ? IBV_ACCESS_MW_BIND : 0));
}

static void check_granted(const char *name, uint32_t granted, uint32_t asked)
{
	if (granted < asked)
		rig_fail("%s %u was asked for, and only %u granted", name, asked, granted);
}

static void choose_limits(struct flow *flow)
{
	const struct ibv_qp_cap *asked = &flow->setup.cap;
	const struct ibv_qp_cap *receiver = &flow->to->end->config.init.cap;
	struct ibv_qp_cap granted = flow->from->end->config.init.cap;

	granted.max_recv_wr = receiver->max_recv_wr;
	granted.max_recv_sge = receiver->max_recv_sge;
	check_granted("max_send_wr", granted.max_send_wr, asked->max_send_wr);
	check_granted("max_recv_wr", granted.max_recv_wr, asked->max_recv_wr);
	check_granted("max_send_sge", granted.max_send_sge, asked->max_send_sge);
	check_granted("max_recv_sge", granted.max_recv_sge, asked->max_recv_sge);
	flow->cap = flow->setup.to_the_brim ? granted : flow->setup.cap;
	/* A provider may grant less of this than was asked. */
	flow->cap.max_inline_data = MIN(flow->cap.max_inline_data, granted.max_inline_data);
}

struct flow *flow_open(struct rig_dev *from, struct rig_dev *to, const struct setup *setup)
{
	static uint64_t seeds = 1;
	struct rig_config sender = setup_config(setup), receiver = rig_mirror(&sender);
	struct flow *flow = xzalloc(sizeof(*flow));

	flow->setup = *setup;
	flow->random = random_next(&seeds);
	flow->from = &flow->sides[0];
	flow->to = &flow->sides[1];
	STAILQ_INIT(&flow->jobs);
	if (setup->srq_of)
		receiver.init.srq = setup->srq_of->to->end->srq;
	else
		receiver.own_srq = setup->srq;
	open_side(flow, 0, from, sender);
	open_side(flow, 1, to, receiver);
	choose_limits(flow);
	rig_connect(flow->from->end, flow->to->end);
	LIST_INSERT_HEAD(&flows, flow, link);
	return flow;
}

void flow_destroy(struct flow *flow)
{
	struct ibv_cq *cqs[] = { flow->from->end->cq, flow->from->end->recv_cq, flow->to->end->cq,
				 flow->to->end->recv_cq };
	size_t own_cqs = flow->setup.one_cq ? 1 : ARRAY_SIZE(cqs);

	LIST_REMOVE(flow, link);
	flow_forget(flow);
	rig_end_destroy(flow->from->end);
	rig_end_destroy(flow->to->end);
	arena_destroy(&flow->from->arena);
	arena_destroy(&flow->to->arena);
	for (size_t i = 0; i < own_cqs && !flow->setup.cqs_of; i++)
		RIG_OK(ibv_destroy_cq(cqs[i]));
	free(flow);
}

void flow_close(struct flow *flow)
{
	flow_finish(flow);
	arena_recycle(&flow->from->arena);
	arena_recycle(&flow->to->arena);
	if (!flow->setup.cqs_of) {
		rig_expect_empty(flow->from->end->cq);
		rig_expect_empty(flow->to->end->recv_cq);
	}
	flow_destroy(flow);
}

void flow_reset(struct flow *flow)
{
	rig_move(flow->from->end, IBV_QPS_RESET);
	rig_move(flow->to->end, IBV_QPS_RESET);
	flow_forget(flow);
	rig_connect(flow->from->end, flow->to->end);
}

void flow_turn(struct flow *flow)
{
	struct side *sender = flow->from;

	flow_finish(flow);
	flow->from = flow->to;
	flow->to = sender;
}

static bool side_has(const struct side *side, const struct ibv_context *context, uint32_t qp_num)
{
	return side->end->dev->context == context && side->end->qp->qp_num == qp_num;
}

struct flow *flow_find(const struct ibv_context *context, uint32_t qp_num)
{
	struct flow *flow;

	LIST_FOREACH(flow, &flows, link)
		if (side_has(flow->from, context, qp_num) || side_has(flow->to, context, qp_num))
			return flow;
	return NULL;
}
