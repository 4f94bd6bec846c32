/* The limits that only mlx5 has, at the limit and one past it, through stock libmlx5. */
#include <infiniband/mlx5dv.h>

#include "tests/support/emu.h"

#define SEND_ONLY IBV_QP_EX_WITH_SEND
#define WRITE_ONLY IBV_QP_EX_WITH_RDMA_WRITE
#define CAP(member) offsetof(struct ibv_qp_cap, member)

static const struct {
	const char *name, *title;
} chips[] = {
	{ "connectx4", "ConnectX-4" },
	{ "connectx5", "ConnectX-5" },
	{ "connectx6", "ConnectX-6" },
};

static struct rig_dev *open_chip(int chip)
{
	emu_start("--nic %s", chips[chip].name);
	return rig_open("mlx5_0");
}

static struct rig_config smallest(enum ibv_qp_type type)
{
	struct rig_config config = rig_defaults(type);

	config.init.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	config.buf_size = 0;
	return config;
}

/* The figures are those of libmlx5's arithmetic, and of public reports from real cards. */
static const struct {
	enum ibv_qp_type type;
	uint32_t limit;
	uint64_t ops;
	size_t cap;
	const char *line;
} qp_limits[] = {
	{ IBV_QPT_RC, 8192, 0, CAP(max_send_wr),
	  "max_send_wr 8193*can have 8192*32768 blocks*each request takes 4" },
	{ IBV_QPT_RC, 32768, WRITE_ONLY, CAP(max_send_wr), "max_send_wr 32769*can have 32768" },
	{ IBV_QPT_UD, 16384, 0, CAP(max_send_wr), "max_send_wr 16385*UD QP can have 16384" },
	{ IBV_QPT_RC, 32768, 0, CAP(max_recv_wr), "max_recv_wr 32769*allows 32768" },
	{ IBV_QPT_RC, 52, 0, CAP(max_send_sge), "max_send_sge 53*can have 52*headers take 192" },
	{ IBV_QPT_RC, 62, WRITE_ONLY, CAP(max_send_sge), "max_send_sge 63*can have 62" },
	{ IBV_QPT_RC, 63, SEND_ONLY, CAP(max_send_sge), "max_send_sge 64*can have 63" },
	{ IBV_QPT_UD, 60, 0, CAP(max_send_sge), "max_send_sge 61*UD QP can have 60" },
	{ IBV_QPT_RC, 32, 0, CAP(max_recv_sge), "max_recv_sge 33*can have 32*512 bytes" },
	{ IBV_QPT_RC, 828, 0, CAP(max_inline_data), "max_inline_data 829*RC QP can have 828" },
	{ IBV_QPT_UC, 828, 0, CAP(max_inline_data), "max_inline_data 829*UC QP can have 828" },
	{ IBV_QPT_UD, 956, 0, CAP(max_inline_data), "max_inline_data 957*UD QP can have 956" },
	{ IBV_QPT_RC, 988, WRITE_ONLY, CAP(max_inline_data), "max_inline_data 989*can have 988" },
	{ IBV_QPT_RC, 1004, SEND_ONLY, CAP(max_inline_data), "max_inline_data 1005*can have 1004" },
};

START_TEST(qp_is_made_at_each_limit_and_refused_past_it)
{
	struct rig_dev *dev = open_chip(_i);

	for (size_t i = 0; i < ARRAY_SIZE(qp_limits); i++) {
		struct rig_config config = smallest(qp_limits[i].type);
		uint32_t *cap = (void *)((char *)&config.init.cap + qp_limits[i].cap);

		config.init.send_ops_flags = qp_limits[i].ops;
		*cap = qp_limits[i].limit;
		rig_end(dev, &config);
		++*cap;
		ck_assert_msg(!rig_try_end(dev, &config), "no refusal: %s", qp_limits[i].line);
		ck_assert_int_eq(errno, EINVAL);
		emu_expect_line("%s", qp_limits[i].line);
	}
	emu_expect_line("%s", chips[_i].title);
}
END_TEST

static int post_read(struct rig_end *end, int count)
{
	struct ibv_sge sges[64];
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_READ, sges, count);

	for (int i = 0; i < count; i++)
		sges[i] = rig_sge(&end->buf, i * 512UL, 512);
	return rig_try_post(end, &wr);
}

static struct rig_pair pair_with_sges(struct rig_dev *dev, uint32_t sges)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	config.init.cap.max_send_sge = sges;
	return rig_pair(dev, dev, &config);
}

START_TEST(read_of_31_sges_posts_and_then_fails)
{
	struct rig_pair pair = pair_with_sges(open_chip(_i), 31);

	rig_fill(pair.b->buf.data, pair.b->buf.size, 1);
	RIG_OK(post_read(pair.a, 30));
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_SUCCESS).byte_len, 15360);
	rig_check_fill(pair.a->buf.data, 15360, 1);
	emu_expect_silence();

	RIG_OK(post_read(pair.a, 31));
	rig_expect(pair.a->cq, IBV_WC_LOC_QP_OP_ERR);
	emu_expect_line(
		"rnicemu: mlx5_0 QP %#x: RDMA READ with 31 SGEs is a 528-byte WQE; %s allows 512 (max_sge_rd 30)",
		pair.a->qp->qp_num, chips[_i].title);
	ck_assert_int_eq(rig_state(pair.a), IBV_QPS_ERR);
}
END_TEST

START_TEST(more_sges_than_the_qp_has_are_refused_by_the_provider)
{
	struct rig_pair pair = pair_with_sges(open_chip(_i), 30);

	ck_assert_int_eq(post_read(pair.a, 31), ENOMEM);
	emu_expect_line("31*30");
}
END_TEST

static const struct {
	int limit;
	const char *line;
} read_overrides[] = {
	{ 4, "READ with 5 SGEs; ConnectX-5 allows 4 (max_sge_rd)" },
	{ 32, "READ with 33 SGEs is a 560-byte WQE*allows 544 (max_sge_rd 32)" },
};

START_TEST(max_sge_rd_can_be_moved_either_way)
{
	int limit = read_overrides[_i].limit;
	struct rig_pair pair;

	emu_start("--nic mlx5,max_sge_rd=%d", limit);
	pair = pair_with_sges(rig_open("mlx5_0"), 40);
	RIG_OK(post_read(pair.a, limit));
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	RIG_OK(post_read(pair.a, limit + 1));
	rig_expect(pair.a->cq, IBV_WC_LOC_QP_OP_ERR);
	emu_expect_line("%s", read_overrides[_i].line);
}
END_TEST

static const char *const overstatements[] = { "advertised_max_sge_rd=32",
					      "max_sge_rd=32,max_read_wqe=512" };

START_TEST(a_nic_can_advertise_32_read_sges_and_take_30)
{
	struct rig_pair pair;

	emu_start("--nic mlx5,%s", overstatements[_i]);
	pair = pair_with_sges(rig_open("mlx5_0"), 40);
	ck_assert_int_eq(pair.a->dev->attr.max_sge_rd, 32);
	RIG_OK(post_read(pair.a, 30));
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	RIG_OK(post_read(pair.a, 31));
	rig_expect(pair.a->cq, IBV_WC_LOC_QP_OP_ERR);
	emu_expect_line("READ with 31 SGEs is a 528-byte WQE*allows 512");
}
END_TEST

START_TEST(largest_wqe_carries_its_inline_data)
{
	struct rig_dev *dev = open_chip(_i);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_send_wr wr;
	struct rig_pair pair;
	struct ibv_sge sge;

	config.init.send_ops_flags = SEND_ONLY;
	config.init.cap.max_inline_data = 1004;
	pair = rig_pair(dev, dev, &config);
	rig_fill(pair.a->buf.data, 1004, 2);
	rig_post_recv(pair.b, 0, 0, 2000);
	sge = rig_sge(&pair.a->buf, 0, 1004);
	wr = rig_wr(pair.a, IBV_WR_SEND, &sge, 1);
	wr.send_flags |= IBV_SEND_INLINE;
	rig_post(pair.a, &wr);
	ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_SUCCESS).byte_len, 1004);
	rig_check_fill(pair.b->buf.data, 1004, 2);
	sge.length++;
	ck_assert_int_eq(rig_try_post(pair.a, &wr), ENOMEM);
}
END_TEST

START_TEST(max_recv_wr_is_checked_even_with_an_srq)
{
	struct rig_dev *dev = open_chip(_i);
	struct ibv_cq *cq = rig_cq(dev, 1);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .srq = rig_srq(dev, 16, 1), .qp_type = IBV_QPT_RC
	};

	init.cap.max_recv_wr = 32768;
	RIG_NEW(ibv_create_qp(dev->pd, &init));
	init.cap.max_recv_wr = 32769;
	ck_assert_ptr_null(ibv_create_qp(dev->pd, &init));
	ck_assert_int_eq(errno, EINVAL);
	emu_expect_line("max_recv_wr 32769*even with an SRQ");
}
END_TEST

static const struct {
	struct ibv_srq_attr good, bad;
	const char *line;
} srq_limits[] = {
	{ { 32767, 1, 0 }, { 32768, 1, 0 }, "allows 32767 (max_srq_wr)" },
	{ { 32767, 1, 0 }, { 40000, 1, 0 }, "max_wr 40000*allows 32767" },
	{ { 1, 31, 0 }, { 1, 32, 0 }, "allows 31 (max_srq_sge)" },
	{ { 1, 31, 0 }, { 1, 33, 0 }, "max_sge 33*allows 31" },
};

START_TEST(srq_is_made_at_each_limit_and_refused_past_it)
{
	struct rig_dev *dev = open_chip(_i);

	for (size_t i = 0; i < ARRAY_SIZE(srq_limits); i++) {
		struct ibv_srq_init_attr init = { .attr = srq_limits[i].bad };

		rig_srq(dev, srq_limits[i].good.max_wr, srq_limits[i].good.max_sge);
		ck_assert_ptr_null(ibv_create_srq(dev->pd, &init));
		ck_assert_int_eq(errno, EINVAL);
		emu_expect_line("%s", srq_limits[i].line);
	}
}
END_TEST

START_TEST(sixteen_reads_may_be_outstanding)
{
	struct rig_dev *dev = open_chip(_i);
	struct rig_config config = smallest(IBV_QPT_RC);
	struct rig_end *end = rig_end(dev, &config);

	end->peer = end;
	rig_move(end, IBV_QPS_INIT);
	end->config.attr.max_dest_rd_atomic = 17;
	ck_assert_int_eq(rig_try_move(end, IBV_QPS_RTR), EINVAL);
	emu_expect_line("max_dest_rd_atomic is 17*allows 16");
	end->config.attr.max_dest_rd_atomic = 16;
	rig_move(end, IBV_QPS_RTR);
	end->config.attr.max_rd_atomic = 128;
	ck_assert_int_eq(rig_try_move(end, IBV_QPS_RTS), EINVAL);
	emu_expect_line("max_rd_atomic is 128*allows 16");
	end->config.attr.max_rd_atomic = 16;
	rig_move(end, IBV_QPS_RTS);
}
END_TEST

START_TEST(read_depth_rounds_up_to_a_power_of_two)
{
	struct rig_dev *dev = open_chip(1);
	struct rig_config config = smallest(IBV_QPT_RC);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	config.attr.max_rd_atomic = 3;
	config.attr.max_dest_rd_atomic = 9;
	RIG_OK(ibv_query_qp(rig_pair(dev, dev, &config).a->qp, &attr,
			    IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC, &init));
	ck_assert_uint_eq(attr.max_rd_atomic, 4);
	ck_assert_uint_eq(attr.max_dest_rd_atomic, 16);
}
END_TEST

static const struct {
	const char *option;
	size_t cap;
	uint32_t good, bad;
	const char *line;
} lowered[] = {
	{ "max_sge=13", CAP(max_send_sge), 13, 14, "max_send_sge 14*allows 13 (max_sge)" },
	{ "max_sge=13", CAP(max_recv_sge), 13, 14, "max_recv_sge 14*allows 13 (max_sge)" },
	{ "max_sge=30", CAP(max_send_sge), 30, 31, "max_send_sge 31*allows 30 (max_sge)" },
	{ "max_inline_data=101", CAP(max_inline_data), 101, 220, "max_inline_data*allows 101" },
	{ "max_qp_wr=4063", CAP(max_recv_wr), 4063, 4064, "max_recv_wr 4064*allows 4063" },
	{ "max_qp_wr=4063", CAP(max_send_wr), 1024, 1025, "max_send_wr 1025*can have 1024" },
	{ "max_send_wqe=512", CAP(max_inline_data), 316, 317, "can have 316*512 bytes" },
};

START_TEST(lowered_limit_is_enforced)
{
	struct rig_config config = smallest(IBV_QPT_RC);
	uint32_t *cap = (void *)((char *)&config.init.cap + lowered[_i].cap);
	struct rig_dev *dev;

	emu_start("--nic mlx5,%s", lowered[_i].option);
	dev = rig_open("mlx5_0");
	*cap = lowered[_i].good;
	rig_end(dev, &config);
	*cap = lowered[_i].bad;
	ck_assert_ptr_null(rig_try_end(dev, &config));
	ck_assert_int_eq(errno, EINVAL);
	emu_expect_line("%s", lowered[_i].line);
}
END_TEST

static const char *const inexpressible[] = {
	"max_qp_wr=32769",  "max_sge=33",      "max_sge_rd=63", "max_send_wqe=2048",
	"max_srq_wr=65536", "gid_tbl_len=257", "cqe_size=32",
};

START_TEST(limit_that_libmlx5_cannot_express_starts_nothing)
{
	const char *option = inexpressible[_i];
	char *pattern = xasprintf("%.*s is %s*libmlx5", (int)strcspn(option, "="), option,
				  strchr(option, '=') + 1);
	char *output;
	int status;

	emu_start("--nic mlx5");
	output = emu_shell(&status, "rnicemu run --nic mlx5,%s echo started 2>&1", option);
	ck_assert_int_ne(status, 0);
	ck_assert_msg(emu_count_lines(output, pattern) == 1, "%s", output);
	ck_assert_int_eq(emu_count_lines(output, "started"), 0);
}
END_TEST

START_TEST(search_for_the_inline_limit_stays_in_the_log)
{
	struct rig_dev *dev = open_chip(1);
	struct rig_config config = smallest(IBV_QPT_RC);
	struct rig_end *end;

	for (config.init.cap.max_inline_data = 2; (end = rig_try_end(dev, &config));
	     config.init.cap.max_inline_data *= 2)
		rig_end_destroy(end);
	emu_expect_log("max_inline_data 1024*can have 828");
	emu_expect_silence();
}
END_TEST

START_TEST(address_handle_without_a_gid_is_explained)
{
	struct rig_dev *dev = open_chip(1);
	struct ibv_ah_attr attr = { .dlid = 1, .port_num = RIG_PORT };

	ck_assert_ptr_null(ibv_create_ah(dev->pd, &attr));
	ck_assert_int_eq(errno, EINVAL);
	emu_expect_line("is_global 1*GID is index 3");
}
END_TEST

START_TEST(operation_that_the_qp_type_lacks_is_named)
{
	struct rig_config config = smallest(IBV_QPT_RC);

	config.init.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_TSO;
	ck_assert_ptr_null(rig_try_end(open_chip(1), &config));
	ck_assert_int_eq(errno, EOPNOTSUPP);
	emu_expect_line("no send_ops_flags 0x400 on this RC QP");
}
END_TEST

START_TEST(query_reports_the_receive_queue_as_rounded)
{
	struct rig_config config = smallest(IBV_QPT_RC);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	config.init.cap.max_recv_wr = 100;
	config.init.cap.max_recv_sge = 3;
	RIG_OK(ibv_query_qp(rig_end(open_chip(1), &config)->qp, &attr, IBV_QP_CAP, &init));
	ck_assert_uint_eq(attr.cap.max_recv_wr, 128);
	ck_assert_uint_eq(attr.cap.max_recv_sge, 4);
}
END_TEST

START_TEST(context_has_1534_thread_domains)
{
	struct rig_dev *dev = open_chip(_i);
	struct ibv_td_init_attr init = { 0 };

	/* The first UAR is for the CQs. */
	for (int i = 0; i < 2 * 767; i++)
		RIG_NEW(ibv_alloc_td(dev->context, &init));
	ck_assert_ptr_null(ibv_alloc_td(dev->context, &init));
	ck_assert_int_eq(errno, ENOMEM);
	emu_expect_line("768 UARs*thread domains");
}
END_TEST

START_TEST(dc_is_refused_on_a_chip_that_lacks_it)
{
	struct rig_dev *dev = open_chip(0);
	struct ibv_cq *cq = rig_cq(dev, 1);
	struct ibv_qp_init_attr_ex init = { .send_cq = cq,
					    .recv_cq = cq,
					    .cap = { .max_send_wr = 1 },
					    .qp_type = IBV_QPT_DRIVER,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = dev->pd };
	struct mlx5dv_qp_init_attr dv = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI };

	ck_assert_ptr_null(mlx5dv_create_qp(dev->context, &init, &dv));
	ck_assert_int_eq(errno, EOPNOTSUPP);
	emu_expect_log("create_qp*has no DC transport");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 limits");

	ADD_ROWS(suite, qp_is_made_at_each_limit_and_refused_past_it, chips);
	ADD_ROWS(suite, read_of_31_sges_posts_and_then_fails, chips);
	ADD_ROWS(suite, more_sges_than_the_qp_has_are_refused_by_the_provider, chips);
	ADD_ROWS(suite, max_sge_rd_can_be_moved_either_way, read_overrides);
	ADD_ROWS(suite, a_nic_can_advertise_32_read_sges_and_take_30, overstatements);
	ADD_ROWS(suite, largest_wqe_carries_its_inline_data, chips);
	ADD_ROWS(suite, max_recv_wr_is_checked_even_with_an_srq, chips);
	ADD_ROWS(suite, srq_is_made_at_each_limit_and_refused_past_it, chips);
	ADD_ROWS(suite, sixteen_reads_may_be_outstanding, chips);
	ADD_TEST(suite, read_depth_rounds_up_to_a_power_of_two);
	ADD_ROWS(suite, lowered_limit_is_enforced, lowered);
	ADD_ROWS(suite, limit_that_libmlx5_cannot_express_starts_nothing, inexpressible);
	ADD_TEST(suite, search_for_the_inline_limit_stays_in_the_log);
	ADD_TEST(suite, address_handle_without_a_gid_is_explained);
	ADD_TEST(suite, operation_that_the_qp_type_lacks_is_named);
	ADD_TEST(suite, query_reports_the_receive_queue_as_rounded);
	ADD_ROWS(suite, context_has_1534_thread_domains, chips);
	ADD_TEST(suite, dc_is_refused_on_a_chip_that_lacks_it);
	return suite;
}
