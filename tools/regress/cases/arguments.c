/* Arguments that no provider may accept. Each must give an error, and leave nothing behind. */
#include "tools/regress/cases/suite.h"

#include <fcntl.h>

/* Providers and releases differ in which of these errors they choose. */
static void check_refusal(const void *object, const char *what)
{
	if (object)
		rig_fail("%s was accepted", what);
	if (errno != EINVAL && errno != EOPNOTSUPP && errno != ENOSYS)
		rig_fail("%s was refused with errno %d", what, errno);
}

#define EXPECT_REFUSED(call, what) (errno = 0, check_refusal(call, what))

static void refuse_cq(struct rig_dev *dev, struct ibv_cq_init_attr_ex init, const char *what)
{
	EXPECT_REFUSED(ibv_create_cq_ex(dev->context, &init), what);
}

static void bad_cqs(struct rig_dev *dev, const struct test_case *test)
{
	typedef struct ibv_cq_init_attr_ex init;
	struct ibv_context *context = dev->context;

	EXPECT_REFUSED(ibv_create_cq(context, 0, NULL, NULL, 0), "a CQ of no entries");
	EXPECT_REFUSED(ibv_create_cq(context, -1, NULL, NULL, 0), "a CQ of -1 entries");
	EXPECT_REFUSED(ibv_create_cq(context, 1 << 25, NULL, NULL, 0), "a CQ of 2^25 entries");
	EXPECT_REFUSED(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors),
		       "a completion vector past the last");
	refuse_cq(dev, (init){ .cqe = 0 }, "an extended CQ of no entries");
	refuse_cq(dev, (init){ .cqe = 1, .comp_mask = UNKNOWN_BIT }, "an unknown comp_mask");
	refuse_cq(dev, (init){ .cqe = 1, .wc_flags = UNKNOWN_BIT }, "unknown wc_flags");
	refuse_cq(
		dev,
		(init){ .cqe = 1, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = dev->pd },
		"a plain PD as the parent domain");
	if (dev->attr.vendor_id == MELLANOX)
		refuse_cq(dev,
			  (init){ .cqe = 1,
				  .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
				  .flags = UNKNOWN_BIT },
			  "unknown flags");
}

/* A resize that is refused, or that fails, leaves the CQ and its completions as they were. */
static void bad_resizes(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_cq *cq = flow->to->end->recv_cq;
	int entries = cq->cqe;

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < 12; n++)
		flow_add(flow, plain("send", 8));
	flow_await_sends(flow);
	check_error("resizing to -1", ibv_resize_cq(cq, -1), EINVAL);
	check_error("resizing to 2^26", ibv_resize_cq(cq, 1 << 26), EINVAL);
	check_error("resizing below what it holds", ibv_resize_cq(cq, 3), EINVAL);
	heap_fail_nth(1);
	if (!ibv_resize_cq(cq, 2 * entries))
		rig_fail("the CQ was resized without memory");
	heap_end_failure();
	check_value("the size after failed resizes", cq->cqe, entries);
	flow_finish(flow);
	warm_up(flow);
	flow_close(flow);
}

static void refuse_qp(struct rig_dev *dev, struct rig_config config, const char *what)
{
	config.buf_size = 0;
	EXPECT_REFUSED(rig_try_end(dev, &config), what);
}

static void refuse_send_ops(struct rig_dev *dev, enum ibv_qp_type type, uint64_t ops,
			    const char *what)
{
	struct rig_config config = rig_defaults(type);

	config.init.send_ops_flags = IBV_QP_EX_WITH_SEND | ops;
	refuse_qp(dev, config, what);
}

static void bad_qps(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	refuse_qp(dev, rig_defaults((enum ibv_qp_type)77), "an unknown type");
	refuse_send_ops(dev, (enum ibv_qp_type)77, 0, "an unknown type for ibv_wr_*");
	refuse_send_ops(dev, IBV_QPT_RC, IBV_QP_EX_WITH_TSO, "TSO on RC");
	refuse_send_ops(dev, IBV_QPT_XRC_SEND, IBV_QP_EX_WITH_TSO, "TSO on XRC");
	refuse_send_ops(dev, IBV_QPT_UC, IBV_QP_EX_WITH_RDMA_READ, "READ on UC");
	refuse_send_ops(dev, IBV_QPT_UD, IBV_QP_EX_WITH_RDMA_WRITE, "WRITE on UD");
	config.init.cap.max_send_wr = 1 << 24;
	refuse_qp(dev, config, "2^24 sends");
	config = rig_defaults(IBV_QPT_RC);
	config.init.cap.max_recv_wr = 1 << 24;
	refuse_qp(dev, config, "2^24 receives");
	if (dev->attr.vendor_id != HISILICON)
		return;
	config.init.cap = (struct ibv_qp_cap){ .max_recv_wr = 1, .max_recv_sge = 1 };
	refuse_qp(dev, config, "no send queue");
	config.init.cap = (struct ibv_qp_cap){ .max_send_wr = 1, .max_recv_wr = 1 };
	refuse_qp(dev, config, "receives of no SGEs");
}

static void bad_qp_masks(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_cq *cq = rig_cq(dev, 1);
	struct ibv_qp_init_attr_ex init = { .send_cq = cq,
					    .recv_cq = cq,
					    .cap = { 1, 1, 1, 1, 0 },
					    .qp_type = IBV_QPT_RC,
					    .comp_mask = IBV_QP_INIT_ATTR_PD | UNKNOWN_BIT,
					    .pd = dev->pd };

	if (ibv_create_qp_ex(dev->context, &init))
		rig_fail("an unknown comp_mask was accepted");
	if (dev->attr.vendor_id == HISILICON)
		check_error("an unknown comp_mask", errno, EOPNOTSUPP);
	init.comp_mask = 0;
	EXPECT_REFUSED(ibv_create_qp_ex(dev->context, &init), "a QP with no PD");
	init.comp_mask = IBV_QP_INIT_ATTR_PD;
	init.qp_type = IBV_QPT_XRC_RECV;
	if (dev->attr.vendor_id == HISILICON)
		EXPECT_REFUSED(ibv_create_qp_ex(dev->context, &init), "an XRC QP with no domain");
	RIG_OK(ibv_destroy_cq(cq));
}

static void bad_srqs(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_srq_init_attr_ex init = { .attr = { .max_wr = 1, .max_sge = 1 },
					     .comp_mask =
						     IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
					     .srq_type = (enum ibv_srq_type)77,
					     .pd = dev->pd };
	struct ibv_srq *srq = rig_srq(dev, 64, 1);

	EXPECT_REFUSED(ibv_create_srq_ex(dev->context, &init), "an unknown type");
	init.srq_type = IBV_SRQT_BASIC;
	init.attr.max_sge = 1000;
	EXPECT_REFUSED(ibv_create_srq_ex(dev->context, &init), "1000 SGEs");
	init.attr.max_sge = 0;
	if (dev->attr.vendor_id == HISILICON)
		EXPECT_REFUSED(ibv_create_srq_ex(dev->context, &init), "receives of no SGEs");
	check_error("a limit above the SRQ's size",
		    ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 1000 }, IBV_SRQ_LIMIT),
		    EINVAL);
	RIG_OK(ibv_destroy_srq(srq));
}

static void bad_xrc_srqs(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_config config = rig_defaults(IBV_QPT_XRC_RECV);
	struct ibv_srq_init_attr_ex matching = {
		.attr = { .max_wr = 1, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_TM,
		.pd = dev->pd,
	};

	require(dev, &test->setup);
	config.init.cap.max_recv_sge = 1 << 24;
	refuse_qp(dev, config, "an XRC SRQ of 2^24 SGEs");
	config = rig_defaults(IBV_QPT_XRC_RECV);
	config.init.cap.max_recv_wr = 1 << 24;
	refuse_qp(dev, config, "an XRC SRQ of 2^24 receives");
	EXPECT_REFUSED(ibv_create_srq_ex(dev->context, &matching), "tag matching with no CQ");
}

/* Providers leave errno alone for some of these. */
static void bad_paths(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_ah_attr paths[4];

	require(dev, &test->setup);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		paths[i] = rig_path(dev, dev);
	paths[0].port_num = 0;
	paths[1].port_num = dev->attr.phys_port_cnt + 1;
	paths[2].is_global = false;
	paths[3].grh.sgid_index = MIN(dev->port.gid_tbl_len, UINT8_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (ibv_create_ah(dev->pd, &paths[i]))
			rig_fail("a handle was made for port %u and GID %u, with%s a GRH",
				 paths[i].port_num, paths[i].grh.sgid_index,
				 paths[i].is_global ? "" : "out");
}

static void bad_regions(struct rig_dev *dev, const struct test_case *test)
{
	static char memory[100];

	EXPECT_REFUSED((ibv_reg_mr)(dev->pd, memory, sizeof(memory), IBV_ACCESS_REMOTE_WRITE),
		       "remote writes without local ones");
	if ((ibv_reg_mr)(dev->pd, NULL, sizeof(memory), 0) || (ibv_reg_mr)(dev->pd, memory, 0, 0))
		rig_fail("a region was made of no memory");
	EXPECT_REFUSED(ibv_alloc_mw(dev->pd, (enum ibv_mw_type)77), "an unknown type of window");
}

static void bad_domains(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_parent_domain_init_attr parent = { .pd = NULL };
	struct ibv_td_init_attr thread = { .comp_mask = UNKNOWN_BIT };
	struct ibv_xrcd_init_attr xrc = { .comp_mask = 0, .fd = -1, .oflags = O_CREAT };

	EXPECT_REFUSED(ibv_alloc_parent_domain(dev->context, &parent), "a parent domain of no PD");
	parent = (struct ibv_parent_domain_init_attr){ .pd = dev->pd, .comp_mask = UNKNOWN_BIT };
	EXPECT_REFUSED(ibv_alloc_parent_domain(dev->context, &parent), "an unknown comp_mask");
	EXPECT_REFUSED(ibv_alloc_td(dev->context, &thread), "a thread domain's unknown comp_mask");
	if (ibv_open_xrcd(dev->context, &xrc))
		rig_fail("an XRC domain was opened with an empty comp_mask");
}

/* A transition that is refused changes nothing that the provider keeps. */
static void bad_transitions(struct rig_dev *dev, const struct test_case *test)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_ERR };
	struct flow *flow = open_flow(dev, &test->setup);

	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		struct ibv_qp_attr attr = { .qp_state = states[i], .path_mtu = IBV_MTU_256 };

		flow_mix(flow, LAP / 4);
		flow_post(flow);
		check_error(
			"an attribute that the transition does not take",
			ibv_modify_qp(flow->from->end->qp, &attr, IBV_QP_STATE | IBV_QP_PATH_MTU),
			EINVAL);
		check_value("the state after a refusal", flow->from->end->qp->state, IBV_QPS_RTS);
	}
	flow_mix(flow, LAP / 4);
	flow_close(flow);
}

static struct test_case *add_arguments(void (*run)(struct rig_dev *, const struct test_case *),
				       const char *subject)
{
	struct test_case *test = suite_add(run, variants, "arguments/%s", subject);

	test->checks_leaks = true;
	return test;
}

void add_argument_cases(void)
{
	add_arguments(bad_cqs, "cq");
	add_arguments(bad_resizes, "resize")->vendor_id = MELLANOX;
	add_arguments(bad_qps, "qp");
	add_arguments(bad_qp_masks, "qp-mask");
	add_arguments(bad_srqs, "srq");
	add_arguments(bad_xrc_srqs, "xrc-srq")->setup.type = IBV_QPT_XRC_SEND;
	add_arguments(bad_paths, "ah")->setup.type = IBV_QPT_UD;
	add_arguments(bad_regions, "mr");
	add_arguments(bad_domains, "domains");
	add_arguments(bad_transitions, "modify");
}
