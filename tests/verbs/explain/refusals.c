/* Verbs that the library refuses without asking the kernel still get their one line. */
#include <fcntl.h>

#include "tests/support/emu.h"

/* Each makes one call, and says whether it failed. */

static bool empty_region(struct rig_end *end)
{
	/* Flags that are no constant take another way into the library. */
	volatile int access = 0;

	return !ibv_reg_mr(end->dev->pd, end->buf.data, 0, access);
}

static bool region_at_zero(struct rig_end *end)
{
	return !ibv_reg_mr_iova(end->dev->pd, NULL, 1, 0, 0);
}

static bool move_region_nowhere(struct rig_end *end)
{
	return ibv_rereg_mr(end->buf.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, NULL, 0, 0);
}

static bool huge_resize(struct rig_end *end)
{
	return ibv_resize_cq(end->cq, 1 << 25);
}

static bool join_group(struct rig_end *end)
{
	return ibv_attach_mcast(end->qp, &(union ibv_gid){ .raw = { 0xff, 0x0e } }, 0);
}

static bool prefetch(struct rig_end *end)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, 1);

	return ibv_advise_mr(end->dev->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &sge, 1);
}

static bool read_clock(struct rig_end *end)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	return ibv_query_rt_values_ex(end->dev->context, &values);
}

static bool open_xrc_domain(struct rig_end *end)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };

	return !ibv_open_xrcd(end->dev->context, &attr);
}

static bool null_region(struct rig_end *end)
{
	return !ibv_alloc_null_mr(end->dev->pd);
}

static bool steer(struct rig_end *end)
{
	struct ibv_flow_attr attr = { .size = sizeof(attr), .port = RIG_PORT };

	return !ibv_create_flow(end->qp, &attr);
}

static bool import_region(struct rig_end *end)
{
	return !ibv_import_mr(end->dev->pd, end->buf.mr->handle);
}

static const struct {
	const char *model;
	bool (*fails)(struct rig_end *end);
	const char *line;
} calls[] = {
	{ "hip09", empty_region, "ibv_reg_mr: *length" },
	{ "hip09", region_at_zero, "ibv_reg_mr: * 0" },
	{ "mlx5", move_region_nowhere, "ibv_rereg_mr: *an address and a length" },
	{ "mlx5", huge_resize, "ibv_resize_cq: 33554432 entries; *4194303 (max_cqe)" },
	{ "hip09", huge_resize, "ibv_resize_cq: HIP09 has no CQ resizing" },
	{ "hip09", join_group, "ibv_attach_mcast: HIP09 has no multicast" },
	{ "hip09", prefetch, "ibv_advise_mr: HIP09 has no on-demand paging" },
	{ "hip09", read_clock, "ibv_query_rt_values_ex: HIP09 has no clock" },
	{ "hip08", open_xrc_domain, "ibv_open_xrcd: HIP08 has no XRC" },
	{ "mlx5", null_region, "ibv_alloc_null_mr: the null region is not modelled" },
	{ "mlx5", steer, "ibv_create_flow: a flow needs *" },
	{ "hip09", steer, "ibv_create_flow: HIP09 has no flow steering" },
	{ "hip09", import_region, "ibv_import_mr: this release of libhns lacks the verb" },
};

START_TEST(a_refused_verb_gets_one_line)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic %s", calls[_i].model);
	ck_assert(calls[_i].fails(rig_end(rig_open(NULL), &config)));
	emu_expect_line("%s", calls[_i].line);
	ck_assert_int_eq(emu_count_lines(emu_stderr(), "rnicemu: "), 1);
}
END_TEST

START_TEST(an_aborted_batch_is_not_blamed_for_the_next_failure)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_sge sges[40];
	struct ibv_send_wr wr;
	struct rig_end *end;

	emu_start("--nic mlx5");
	struct rig_dev *dev = rig_open(NULL);

	config.init.send_ops_flags = rig_send_ops(IBV_QPT_RC);
	end = rig_pair(dev, dev, &config).a;
	for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
		sges[i] = rig_sge(&end->buf, 0, 1);
	wr = rig_wr(end, IBV_WR_RDMA_WRITE, sges, ARRAY_SIZE(sges));
	for (uint32_t i = 0; i < end->config.init.cap.max_send_wr; i++)
		rig_post_op(end, IBV_WR_RDMA_WRITE, 1);
	ibv_wr_start(end->qpx);
	rig_build(end, &wr);
	ibv_wr_abort(end->qpx);
	wr.num_sge = 1;
	ck_assert_int_eq(rig_try_post(end, &wr), ENOMEM);
	emu_expect_log("the send queue of QP * is full");
	emu_expect_silence();
}
END_TEST

/* UCX asks for it on every start. */
START_TEST(a_probe_for_device_memory_goes_only_to_the_log)
{
	emu_start("--nic connectx4");
	ck_assert_ptr_null(
		ibv_alloc_dm(rig_open(NULL)->context, &(struct ibv_alloc_dm_attr){ .length = 64 }));
	emu_expect_log("ibv_alloc_dm: ConnectX-4* has no device memory");
	emu_expect_silence();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("refusals");

	ADD_ROWS(suite, a_refused_verb_gets_one_line, calls);
	ADD_TEST(suite, an_aborted_batch_is_not_blamed_for_the_next_failure);
	ADD_TEST(suite, a_probe_for_device_memory_goes_only_to_the_log);
	return suite;
}
