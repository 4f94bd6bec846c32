/* One small object of each kind, for tests that count them or watch for leaks. */
#include "tools/regress/rig.h"

static void *make_context(struct rig_dev *dev)
{
	return ibv_open_device(dev->context->device);
}

static int destroy_context(void *context)
{
	return ibv_close_device(context);
}

static void *make_pd(struct rig_dev *dev)
{
	return ibv_alloc_pd(dev->context);
}

static int destroy_pd(void *pd)
{
	return ibv_dealloc_pd(pd);
}

static void *make_mr(struct rig_dev *dev)
{
	static char memory[8 * KiB];

	return (ibv_reg_mr)(dev->pd, memory, sizeof(memory), RIG_ACCESS);
}

static int destroy_mr(void *mr)
{
	return ibv_dereg_mr(mr);
}

static void *make_ah(struct rig_dev *dev)
{
	return rig_try_ah(dev, dev);
}

static int destroy_ah(void *ah)
{
	return ibv_destroy_ah(ah);
}

static void *make_cq(struct rig_dev *dev)
{
	return ibv_create_cq(dev->context, 64, NULL, NULL, 0);
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static void *make_srq(struct rig_dev *dev)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 60, .max_sge = 2 } };

	return ibv_create_srq(dev->pd, &init);
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

static void *make_end(struct rig_dev *dev, enum ibv_qp_type type)
{
	struct rig_config config = rig_defaults(type);

	config.buf_size = 0;
	return rig_try_end(dev, &config);
}

static void *make_qp(struct rig_dev *dev)
{
	return make_end(dev, IBV_QPT_RC);
}

/* An XRC domain with its SRQ and its QP. */
static void *make_xrc(struct rig_dev *dev)
{
	return make_end(dev, IBV_QPT_XRC_RECV);
}

static int destroy_end(void *end)
{
	rig_end_destroy(end);
	return 0;
}

const struct rig_kind rig_kinds[RIG_KINDS] = {
	[RIG_CONTEXT] = { "context", make_context, destroy_context },
	[RIG_PD] = { "pd", make_pd, destroy_pd },
	[RIG_MR] = { "mr", make_mr, destroy_mr },
	[RIG_AH] = { "ah", make_ah, destroy_ah },
	[RIG_CQ] = { "cq", make_cq, destroy_cq },
	[RIG_SRQ] = { "srq", make_srq, destroy_srq },
	[RIG_QP] = { "qp", make_qp, destroy_end },
	[RIG_XRC] = { "xrc", make_xrc, destroy_end },
};
