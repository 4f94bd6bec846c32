#include "tools/regress/cases/kinds.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/regress/cases/suite.h"

static struct {
	struct ibv_pd *pd; /* never a parent domain */
	struct ibv_cq *cq;
	struct ibv_xrcd *xrcd;
	struct ibv_qp *xrc_qp;
} given;

static void *make_cq_ex(struct rig_dev *dev)
{
	struct ibv_cq_init_attr_ex init = {
		.cqe = 64,
		.comp_mask = dev->pd == given.pd ? 0 : IBV_CQ_INIT_ATTR_MASK_PD,
		.parent_domain = dev->pd == given.pd ? NULL : dev->pd,
	};

	return ibv_create_cq_ex(dev->context, &init);
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static void *make_qp(struct rig_dev *dev, enum ibv_qp_type type, uint64_t send_ops)
{
	struct ibv_qp_init_attr_ex init = {
		.send_cq = given.cq,
		.recv_cq = given.cq,
		.cap = { 16, 16, 4, 4, 0 },
		.qp_type = type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = dev->pd,
		.send_ops_flags = send_ops,
	};

	return ibv_create_qp_ex(dev->context, &init);
}

static void *make_rc_qp(struct rig_dev *dev)
{
	return make_qp(dev, IBV_QPT_RC, 0);
}

static void *make_wr_qp(struct rig_dev *dev)
{
	return make_qp(dev, IBV_QPT_RC, IBV_QP_EX_WITH_SEND);
}

static void *make_ud_qp(struct rig_dev *dev)
{
	return make_qp(dev, IBV_QPT_UD, 0);
}

static void *make_xrc_qp(struct rig_dev *dev)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = given.xrcd };

	return ibv_create_qp_ex(dev->context, &init);
}

static void *open_xrc_qp(struct rig_dev *dev)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = given.xrc_qp->qp_num,
		.xrcd = given.xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(dev->context, &attr);
}

static int destroy_qp(void *qp)
{
	return ibv_destroy_qp(qp);
}

static void *make_xrc_srq(struct rig_dev *dev)
{
	return try_xrc_srq(dev->pd, given.xrcd, given.cq);
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

static void *make_xrcd(struct rig_dev *dev)
{
	struct ibv_xrcd_init_attr init = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	return ibv_open_xrcd(dev->context, &init);
}

static int destroy_xrcd(void *xrcd)
{
	return ibv_close_xrcd(xrcd);
}

static void *make_mw(struct rig_dev *dev)
{
	return ibv_alloc_mw(dev->pd, IBV_MW_TYPE_1);
}

static int destroy_mw(void *mw)
{
	return ibv_dealloc_mw(mw);
}

static void *make_td(struct rig_dev *dev)
{
	return ibv_alloc_td(dev->context, &(struct ibv_td_init_attr){});
}

static int destroy_td(void *td)
{
	return ibv_dealloc_td(td);
}

static void *make_parent(struct rig_dev *dev)
{
	return ibv_alloc_parent_domain(dev->context,
				       &(struct ibv_parent_domain_init_attr){ .pd = dev->pd });
}

static int destroy_parent(void *pd)
{
	return ibv_dealloc_pd(pd);
}

#define OWN(name, make, destroy) (&(const struct rig_kind){ name, make, destroy })

const struct kind kinds[] = {
	{ &rig_kinds[RIG_CONTEXT], .create_verb = "open_device" },
	{ &rig_kinds[RIG_PD], 0, "alloc_pd", "dealloc_pd", .few = "max_pd=8" },
	{ &rig_kinds[RIG_MR], 0, "reg_mr", "dereg_mr", .few = "max_mr=8" },
	{ &rig_kinds[RIG_AH], 0, "create_ah", .destroy_verb = "destroy_ah" },
	{ &rig_kinds[RIG_CQ], 0, "create_cq", "destroy_cq", "max_cq=8", .crowds = true },
	{ &rig_kinds[RIG_SRQ], 0, "create_srq", "destroy_srq", "max_srq=8", .in_domain = true,
	  .crowds = true },
	{ &rig_kinds[RIG_QP], .few = "max_qp=8", .in_domain = true, .holds_domain = true,
	  .composite = true },
	{ &rig_kinds[RIG_XRC], .few = "max_srq=8", .in_domain = true, .composite = true },
	{ OWN("cq-ex", make_cq_ex, destroy_cq), 0, "create_cq", "destroy_cq", "max_cq=8",
	  .in_domain = true, .holds_domain = true },
	{ OWN("rc-qp", make_rc_qp, destroy_qp), NEEDS_CQ, "create_qp", "destroy_qp", "max_qp=8",
	  .in_domain = true, .holds_domain = true, .crowds = true },
	{ OWN("wr-qp", make_wr_qp, destroy_qp), NEEDS_CQ, .create_verb = "create_qp" },
	{ OWN("ud-qp", make_ud_qp, destroy_qp), NEEDS_CQ, .create_verb = "create_qp" },
	{ OWN("xrcd", make_xrcd, destroy_xrcd), 0, "open_xrcd", .destroy_verb = "close_xrcd" },
	{ OWN("xrc-qp", make_xrc_qp, destroy_qp), NEEDS_XRCD, "create_qp",
	  .destroy_verb = "destroy_qp" },
	{ OWN("xrc-opened-qp", open_xrc_qp, destroy_qp), NEEDS_XRCD | NEEDS_XRC_QP,
	  .create_verb = "open_qp" },
	{ OWN("xrc-srq", make_xrc_srq, destroy_srq), NEEDS_XRCD | NEEDS_CQ, "create_srq",
	  "destroy_srq", "max_srq=8", .in_domain = true },
	{ OWN("mw", make_mw, destroy_mw), 0, "alloc_mw", .destroy_verb = "dealloc_mw" },
	{ .calls = OWN("td", make_td, destroy_td) },
	{ .calls = OWN("parent-domain", make_parent, destroy_parent) },
	{},
};

void kind_prepare(struct rig_dev *dev, const struct kind *kind)
{
	given.pd = dev->pd;
	if (kind->needs & NEEDS_CQ)
		given.cq = rig_cq(dev, 64);
	if (kind->needs & NEEDS_XRCD) {
		given.xrcd = make_xrcd(dev);
		skip_if_lacking(given.xrcd, "an XRC domain");
	}
	if (kind->needs & NEEDS_XRC_QP)
		given.xrc_qp = RIG_NEW(make_xrc_qp(dev));
}

void kind_release(void)
{
	if (given.xrc_qp)
		RIG_OK(ibv_destroy_qp(given.xrc_qp));
	if (given.xrcd)
		RIG_OK(ibv_close_xrcd(given.xrcd));
	if (given.cq)
		RIG_OK(ibv_destroy_cq(given.cq));
}

bool allocator_declines;
int allocator_loans;

struct loan {
	void *start;
	uint64_t type;
};

/* A type has the driver in its upper half. Each buffer follows the record of its loan. */
static void *lend(struct ibv_pd *pd, void *context, size_t size, size_t alignment, uint64_t type)
{
	size_t header = MAX(alignment, (size_t)getpagesize());
	uint8_t *memory;

	if (context != &allocator_loans || !is_pow2(alignment) || !(type >> 32))
		rig_fail("the allocator got a wrong context, alignment or type of resource");
	if (allocator_declines)
		return IBV_ALLOCATOR_USE_DEFAULT;
	if (heap_fails_now())
		return NULL;
	memory = memset(RIG_NEW(aligned_alloc(header, header + align_up(size, header))), 0,
			header + size);
	((struct loan *)(memory + header))[-1] = (struct loan){ memory, type };
	allocator_loans++;
	return memory + header;
}

static void take_back(struct ibv_pd *pd, void *context, void *memory, uint64_t type)
{
	const struct loan *loan = (struct loan *)memory - 1;

	if (context != &allocator_loans || type != loan->type)
		rig_fail(
			"a buffer was given back with another context or type than it was lent with");
	allocator_loans--;
	free(loan->start);
}

struct ibv_pd *allocating_domain(struct rig_dev *dev)
{
	struct ibv_parent_domain_init_attr init = {
		.pd = dev->pd, .alloc = lend, .free = take_back, .pd_context = &allocator_loans
	};
	struct ibv_pd *domain;

	if (dev->attr.vendor_id == MELLANOX)
		init.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
				 IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
	domain = ibv_alloc_parent_domain(dev->context, &init);
	skip_if_lacking(domain, "a parent domain");
	return domain;
}
