/* The rig's queue pairs. */
#include "tools/regress/rig.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PATH_MASK (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER_MASK (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER_MASK \
	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

struct rig_config rig_defaults(enum ibv_qp_type type)
{
	return (struct rig_config){
		.init = { .qp_type = type,
			  .cap = { .max_send_wr = 64,
				   .max_recv_wr = 64,
				   .max_send_sge = 4,
				   .max_recv_sge = 4 } },
		.attr = { .port_num = RIG_PORT,
			  .qkey = RIG_QKEY,
			  .qp_access_flags = RIG_ACCESS,
			  /* Close to the wrap, so that most tests cross it. */
			  .rq_psn = 0xfffff0,
			  .sq_psn = 0xfffff0,
			  .max_rd_atomic = 16,
			  .max_dest_rd_atomic = 16,
			  .min_rnr_timer = 12,
			  .timeout = 18,
			  .retry_cnt = 7,
			  .rnr_retry = 7 },
		.buf_size = 64 * KiB,
	};
}

uint64_t rig_send_ops(enum ibv_qp_type type)
{
	uint64_t ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (type == IBV_QPT_UD)
		return ops;
	ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type == IBV_QPT_UC)
		return ops;
	return ops | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
	       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
}

static struct ibv_srq *create_srq(struct rig_end *end)
{
	struct ibv_qp_cap *cap = &end->config.init.cap;
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = cap->max_recv_wr, .max_sge = cap->max_recv_sge },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.pd = end->config.init.pd ?: end->dev->pd,
	};
	struct ibv_srq *srq;

	if (end->xrcd) {
		init.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		init.srq_type = IBV_SRQT_XRC;
		init.xrcd = end->xrcd;
		init.cq = end->recv_cq;
	}
	srq = ibv_create_srq_ex(end->dev->context, &init);
	cap->max_recv_wr = init.attr.max_wr;
	cap->max_recv_sge = init.attr.max_sge;
	return srq;
}

static struct ibv_qp *create_qp(struct rig_end *end)
{
	struct ibv_qp_init_attr_ex init = end->config.init;
	struct ibv_qp_cap *cap = &end->config.init.cap;
	bool has_rq = !end->srq && init.qp_type != IBV_QPT_XRC_SEND;
	struct ibv_qp *qp;

	if (init.qp_type == IBV_QPT_XRC_RECV) {
		init.comp_mask |= IBV_QP_INIT_ATTR_XRCD;
		init.xrcd = init.xrcd ?: end->xrcd;
		init.srq = NULL;
		init.cap = (struct ibv_qp_cap){};
		return ibv_create_qp_ex(end->dev->context, &init);
	}
	init.comp_mask |= IBV_QP_INIT_ATTR_PD;
	if (init.send_ops_flags)
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.pd = init.pd ?: end->dev->pd;
	init.send_cq = end->cq;
	init.recv_cq = init.qp_type == IBV_QPT_XRC_SEND ? NULL : end->recv_cq;
	init.srq = end->srq;
	if (!has_rq)
		init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
	qp = (end->config.create_qp ?: ibv_create_qp_ex)(end->dev->context, &init);
	if (!has_rq) {
		init.cap.max_recv_wr = cap->max_recv_wr;
		init.cap.max_recv_sge = cap->max_recv_sge;
	}
	*cap = init.cap;
	return qp;
}

static bool create_queues(struct rig_end *end)
{
	struct ibv_xrcd_init_attr private_domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	if (end->config.init.qp_type == IBV_QPT_XRC_RECV && !end->config.init.xrcd) {
		end->config.own_srq = true;
		end->xrcd = ibv_open_xrcd(end->dev->context, &private_domain);
		if (!end->xrcd)
			return false;
	}
	end->srq = end->config.own_srq ? create_srq(end) : end->config.init.srq;
	if (end->config.own_srq && !end->srq)
		return false;
	end->qp = create_qp(end);
	return end->qp;
}

struct rig_end *rig_try_end(struct rig_dev *dev, const struct rig_config *config)
{
	const struct ibv_qp_cap *cap = &config->init.cap;
	/* Providers round queues up, and a flush completes every entry. */
	uint64_t entries = 4 * ((uint64_t)cap->max_send_wr + cap->max_recv_wr) + 256;
	struct rig_end *end = xzalloc(sizeof(*end));

	end->dev = dev;
	end->config = *config;
	end->cq = config->init.send_cq ?: rig_cq(dev, MIN(entries, (uint64_t)dev->attr.max_cqe));
	end->recv_cq = config->init.recv_cq ?: end->cq;
	if (!create_queues(end)) {
		int err = errno;

		rig_end_destroy(end);
		errno = err;
		return NULL;
	}
	if (config->init.send_ops_flags)
		end->qpx = RIG_NEW(ibv_qp_to_qp_ex(end->qp));
	if (config->buf_size)
		end->buf = rig_buf(dev, config->buf_size, RIG_ACCESS);
	return end;
}

struct rig_end *rig_end(struct rig_dev *dev, const struct rig_config *config)
{
	return rig_new(rig_try_end(dev, config), "creating a QP");
}

void rig_end_destroy(struct rig_end *end)
{
	if (end->qp)
		RIG_OK(ibv_destroy_qp(end->qp));
	if (end->config.own_srq && end->srq)
		RIG_OK(ibv_destroy_srq(end->srq));
	if (end->xrcd)
		RIG_OK(ibv_close_xrcd(end->xrcd));
	if (end->ah)
		RIG_OK(ibv_destroy_ah(end->ah));
	if (!end->config.init.send_cq)
		RIG_OK(ibv_destroy_cq(end->cq));
	if (end->config.buf_size && end->buf.mr) {
		RIG_OK(ibv_dereg_mr(end->buf.mr));
		munmap(end->buf.data, end->buf.size);
	}
	free(end);
}

/* What the specification requires on the way from RESET to RTS. */
static int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state)
{
	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	case IBV_QPS_RTR:
		if (type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV)
			return PATH_MASK | RESPONDER_MASK;
		return type == IBV_QPT_UD ? 0 : PATH_MASK;
	case IBV_QPS_RTS:
		if (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND)
			return IBV_QP_SQ_PSN | REQUESTER_MASK;
		return IBV_QP_SQ_PSN | (type == IBV_QPT_XRC_RECV ? IBV_QP_TIMEOUT : 0);
	default:
		return 0;
	}
}

int rig_try_move(struct rig_end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = end->config.attr;
	int mask = required_attributes(end->qp->qp_type, state);

	if (state == IBV_QPS_RTS && end->qp->state != IBV_QPS_RTR)
		mask = 0;
	attr.qp_state = state;
	attr.path_mtu = attr.path_mtu ?: end->dev->port.active_mtu;
	if (mask & IBV_QP_AV) {
		attr.dest_qp_num = end->peer->qp->qp_num;
		attr.ah_attr = rig_path(end->dev, end->peer->dev);
		attr.ah_attr.sl = end->config.attr.ah_attr.sl;
	}
	return ibv_modify_qp(end->qp, &attr, mask | IBV_QP_STATE);
}

void rig_move(struct rig_end *end, enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };
	int err = rig_try_move(end, state);

	if (err)
		rig_fail("moving a QP to %s: %s", names[state], strerror(err));
}

enum ibv_qp_state rig_state(struct rig_end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	RIG_OK(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

static void bring_up(struct rig_end *end)
{
	rig_move(end, IBV_QPS_INIT);
	rig_move(end, IBV_QPS_RTR);
	rig_move(end, IBV_QPS_RTS);
	if (end->qp->qp_type == IBV_QPT_UD && !end->ah)
		end->ah = rig_new(rig_try_ah(end->dev, end->peer->dev), "ibv_create_ah");
}

void rig_connect(struct rig_end *a, struct rig_end *b)
{
	a->peer = b;
	b->peer = a;
	bring_up(a);
	if (b != a)
		bring_up(b);
}

struct rig_config rig_mirror(const struct rig_config *config)
{
	struct rig_config mirror = *config;

	if (config->init.qp_type == IBV_QPT_XRC_SEND) {
		mirror.init.qp_type = IBV_QPT_XRC_RECV;
		mirror.init.send_ops_flags = 0;
	}
	return mirror;
}

struct rig_pair rig_pair(struct rig_dev *a, struct rig_dev *b, const struct rig_config *config)
{
	struct rig_config mirror = rig_mirror(config);
	struct rig_pair pair;

	pair.a = rig_end(a, config);
	pair.b = rig_end(b, &mirror);
	rig_connect(pair.a, pair.b);
	return pair;
}
