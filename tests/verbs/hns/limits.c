/* What libhns and the hns driver take and refuse, at each limit and one past it. */
#include <rdma/hns-abi.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include "tests/support/emu.h"

static const char *const chips[] = { "hip08", "hip09" };

static struct rig_dev *open_nic(const char *spec)
{
	emu_start("--nic %s", spec);
	return rig_open(NULL);
}

/* The same rows on each chip: `_i` counts through both. */
#define CHIP(rows) chips[_i / ARRAY_SIZE(rows)]
#define ROW(rows) (&(rows)[_i % ARRAY_SIZE(rows)])
#define ADD_CHIP_ROWS(suite, test, rows) test_add(suite, test, ARRAY_SIZE(chips) * ARRAY_SIZE(rows))

static const struct cap_case {
	struct ibv_qp_cap fits, refused;
	const char *line;
} cap_cases[] = {
	{ { 32768, 1, 1, 1, 0 }, { 32769, 1, 1, 1, 0 }, "max_send_wr 32769; HIP0? allows 32768" },
	{ { 1, 32768, 1, 1, 0 }, { 1, 32769, 1, 1, 0 }, "max_recv_wr 32769; HIP0? allows 32768" },
	{ { 1, 1, 64, 1, 0 }, { 1, 1, 65, 1, 0 }, "max_send_sge 65; HIP0? allows 64 (max_sge)" },
	{ { 1, 1, 1, 64, 0 }, { 1, 1, 1, 65, 0 }, "max_recv_sge 65; HIP0? allows 64 (max_sge)" },
	{ { 1, 0, 1, 0, 0 }, { 0, 1, 1, 1, 0 }, "max_send_wr 0; libhns needs at least 1" },
	{ { 1, 0, 1, 0, 0 }, { 1, 1, 1, 0, 0 }, "max_recv_sge 0; libhns needs at least 1" },
};

START_TEST(qp_capacities_end_at_the_limit)
{
	const struct cap_case *c = ROW(cap_cases);
	struct rig_dev *dev = open_nic(CHIP(cap_cases));
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;

	config.init.send_cq = rig_cq(dev, 64);
	config.init.cap = c->fits;
	pair = rig_pair(dev, dev, &config);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);

	config.init.cap = c->refused;
	ck_assert_ptr_null(rig_try_end(dev, &config));
	ck_assert_int_eq(errno, EINVAL);
	emu_expect_line("%s", c->line);
}
END_TEST

static const struct {
	const char *chip;
	enum ibv_qp_type type;
	int error;
	const char *line;
} type_cases[] = {
	{ "hip08", IBV_QPT_UD, EINVAL, "HIP08 has no UD QPs for userspace" },
	{ "hip08", IBV_QPT_UC, EOPNOTSUPP, "libhns has no UC QPs" },
	{ "hip09", IBV_QPT_UC, EOPNOTSUPP, "libhns has no UC QPs" },
	{ "hip08", IBV_QPT_XRC_SEND, EOPNOTSUPP, "XRC" },
};

START_TEST(missing_qp_types_are_named)
{
	struct rig_config config = rig_defaults(type_cases[_i].type);

	ck_assert_ptr_null(rig_try_end(open_nic(type_cases[_i].chip), &config));
	ck_assert_int_eq(errno, type_cases[_i].error);
	emu_expect_line("%s", type_cases[_i].line);
}
END_TEST

START_TEST(refusals_that_set_no_errno_are_explained)
{
	struct rig_dev *dev = open_nic("hip08");
	struct ibv_ah_attr path = rig_path(dev, dev);

	ck_assert_ptr_null(ibv_create_ah(dev->pd, &path));
	emu_expect_line("HIP08 has no address handles");
	ck_assert_ptr_null(ibv_reg_mr(dev->pd, &path, 0, 0));
	emu_expect_line("libhns refuses a region of length 0");
	ck_assert_ptr_null(ibv_reg_mr(dev->pd, NULL, 8, 0));
	emu_expect_line("libhns refuses a region at address 0");
}
END_TEST

START_TEST(cq_size_ends_at_the_limit)
{
	struct rig_dev *dev = open_nic(xasprintf("%s,max_cqe=1000", chips[_i]));

	ck_assert_int_eq(rig_cq(dev, 1)->cqe, 63);
	ck_assert_int_eq(rig_cq(dev, 1000)->cqe, 1023);
	ck_assert_ptr_null(ibv_create_cq(dev->context, 1001, NULL, NULL, 0));
	emu_expect_line("cqe 1001; HIP0? allows 1000 (max_cqe)");
}
END_TEST

static const struct srq_case {
	struct ibv_srq_attr fits, refused;
	const char *line;
} srq_cases[] = {
	{ { 32768, 1, 0 }, { 32769, 1, 0 }, "max_wr 32769; HIP0? allows 32768 (max_srq_wr)" },
	{ { 1, 64, 0 }, { 1, 65, 0 }, "max_sge 65; HIP0? allows 64 (max_srq_sge)" },
	{ { 1, 1, 0 }, { 1, 0, 0 }, "max_sge 0; libhns needs at least 1" },
};

START_TEST(srq_capacities_end_at_the_limit)
{
	const struct srq_case *c = ROW(srq_cases);
	struct rig_dev *dev = open_nic(CHIP(srq_cases));
	struct ibv_srq_init_attr init = { .attr = c->refused };

	rig_srq(dev, c->fits.max_wr, c->fits.max_sge);
	ck_assert_ptr_null(ibv_create_srq(dev->pd, &init));
	emu_expect_line("%s", c->line);
}
END_TEST

static int post_inline(struct rig_end *end, uint32_t length)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, length);
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, &sge, 1);

	wr.send_flags |= IBV_SEND_INLINE;
	rig_fill(end->buf.data, length, length);
	return rig_try_post(end, &wr);
}

static const struct {
	const char *chip;
	uint32_t sges, asked, granted, longest;
	enum ibv_mtu mtu;
	const char *line;
} inline_cases[] = {
	{ "hip08", 1, 220, 32, 32, IBV_MTU_1024, "33 inline bytes; QP * was granted 32" },
	{ "hip09", 18, 220, 256, 256, IBV_MTU_1024, "257 inline bytes; QP * was granted 256" },
	{ "hip09", 64, 1025, 1024, 1024, IBV_MTU_1024, "1025 inline bytes; * HIP09 allows 1024" },
	{ "hip09", 64, 1024, 1024, 512, IBV_MTU_512, "513 inline bytes; * path MTU of 512" },
};

/* A size that suits mlx5 is lowered without a word, and fails only when it is used. */
START_TEST(inline_data_ends_at_what_was_granted)
{
	const typeof(inline_cases[0]) *c = &inline_cases[_i];
	struct rig_dev *dev = open_nic(c->chip);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;

	config.init.cap.max_send_sge = c->sges;
	config.init.cap.max_inline_data = c->asked;
	config.attr.path_mtu = c->mtu;
	pair = rig_pair(dev, dev, &config);
	ck_assert_uint_eq(pair.a->config.init.cap.max_inline_data, c->granted);

	RIG_OK(post_inline(pair.a, c->longest));
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, c->longest, c->longest);
	ck_assert_int_eq(post_inline(pair.a, c->longest + 1), EINVAL);
	emu_expect_line("%s", c->line);
}
END_TEST

static int post_read(struct rig_end *end, int count)
{
	struct ibv_sge sges[65];
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_READ, sges, count);

	for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
		sges[i] = rig_sge(&end->buf, i * 512, 512);
	return rig_try_post(end, &wr);
}

static const struct {
	const char *chip;
	int sges;
} read_cases[] = { { "hip08", 30 }, { "hip08", 64 }, { "hip09", 34 }, { "hip09", 64 } };

START_TEST(a_read_has_at_most_the_qps_sges)
{
	int sges = read_cases[_i].sges;
	struct rig_dev *dev = open_nic(read_cases[_i].chip);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;

	config.init.cap.max_send_sge = sges;
	pair = rig_pair(dev, dev, &config);
	rig_fill(pair.b->buf.data, pair.b->buf.size, 1);
	RIG_OK(post_read(pair.a, sges));
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.a->buf.data, (size_t)sges * 512, 1);

	ck_assert_int_eq(post_read(pair.a, sges + 1), EINVAL);
	emu_expect_line("%d SGEs; QP * takes %d,", sges + 1, sges);
}
END_TEST

START_TEST(a_lowered_max_sge_rd_fails_the_read)
{
	struct rig_dev *dev = open_nic(xasprintf("%s,max_sge_rd=3", chips[_i]));
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	RIG_OK(post_read(pair.a, 3));
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	RIG_OK(post_read(pair.a, 4));
	rig_expect(pair.a->cq, IBV_WC_LOC_QP_OP_ERR);
	emu_expect_line("RDMA READ with 4 SGEs; HIP0? allows 3 (max_sge_rd)");
}
END_TEST

static const struct {
	const char *chip;
	int granted;
} recv_sge_cases[] = { { "hip08", 7 }, { "hip09", 4 } };

START_TEST(hip08_keeps_a_spare_receive_sge)
{
	int granted = recv_sge_cases[_i].granted;
	struct rig_dev *dev = open_nic(recv_sge_cases[_i].chip);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);
	struct ibv_sge sges[8];
	struct ibv_recv_wr wr = { .sg_list = sges, .num_sge = granted + 1 }, *bad;

	ck_assert_int_eq(pair.b->config.init.cap.max_recv_sge, granted);
	for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
		sges[i] = rig_sge(&pair.b->buf, i * 10, 10);
	ck_assert_int_eq(ibv_post_recv(pair.b->qp, &wr, &bad), EINVAL);
	emu_expect_line("%d SGEs; QP * takes %d", granted + 1, granted);

	rig_post_recv_sges(pair.b, 0, sges, granted);
	rig_fill(pair.a->buf.data, 80, 1);
	rig_post_op(pair.a, IBV_WR_SEND, granted * 10);
	rig_expect(pair.b->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, (size_t)granted * 10, 1);
}
END_TEST

static const struct depth_case {
	const char *override;
	uint32_t asked, depth;
} depth_cases[] = { { "", 1, 64 }, { "", 65, 128 }, { ",max_qp_wr=100", 100, 100 } };

START_TEST(a_full_queue_is_only_logged)
{
	const struct depth_case *c = ROW(depth_cases);
	struct rig_dev *dev = open_nic(xasprintf("%s%s", CHIP(depth_cases), c->override));
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_recv_wr recv = { 0 }, *bad;
	struct ibv_send_wr wr;
	struct rig_pair pair;

	config.init.cap.max_send_wr = c->asked;
	config.init.cap.max_recv_wr = c->asked;
	pair = rig_pair(dev, dev, &config);
	wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, NULL, 0);
	for (uint32_t i = 0; i < c->depth; i++) {
		rig_post(pair.a, &wr);
		RIG_OK(ibv_post_recv(pair.a->qp, &recv, &bad));
	}
	ck_assert_int_eq(rig_try_post(pair.a, &wr), ENOMEM);
	emu_expect_log("send queue of QP * is full: all %u WRs", c->depth);
	ck_assert_int_eq(ibv_post_recv(pair.a->qp, &recv, &bad), ENOMEM);
	emu_expect_log("receive queue of QP * is full: all %u WRs", c->depth);
	emu_expect_silence();
}
END_TEST

START_TEST(the_whole_receive_sge_must_be_registered)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;

	config.init.srq = rig_srq(dev, 8, 1);
	pair = rig_pair(dev, dev, &config);
	rig_post_recv(pair.b, 0, pair.b->buf.size - 1024, 1024);
	rig_post_recv(pair.b, 1, pair.b->buf.size - 1024, 1025);
	rig_post_op(pair.a, IBV_WR_SEND, 2);
	rig_expect(pair.b->cq, IBV_WC_SUCCESS);
	rig_post_op(pair.a, IBV_WR_SEND, 2);
	ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_LOC_PROT_ERR).wr_id, 1);
}
END_TEST

START_TEST(a_short_ud_receive_leaves_the_qp_usable)
{
	struct rig_dev *dev = open_nic("hip09");
	struct rig_config config = rig_defaults(IBV_QPT_UD);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	rig_post_recv(pair.b, 0, 0, RIG_GRH_SIZE + 99);
	rig_post_recv(pair.b, 1, 0, RIG_GRH_SIZE + 100);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	rig_expect(pair.b->cq, IBV_WC_GENERAL_ERR);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_SUCCESS).byte_len, RIG_GRH_SIZE + 100);
	ck_assert_int_eq(rig_state(pair.b), IBV_QPS_RTS);
}
END_TEST

static struct rig_end *self_connecting_end(struct rig_dev *dev)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_end *end = rig_end(dev, &config);

	end->peer = end;
	rig_move(end, IBV_QPS_INIT);
	return end;
}

START_TEST(path_mtu_ends_at_the_active_mtu)
{
	struct rig_end *end = self_connecting_end(open_nic(xasprintf("%s,mtu=1024", chips[_i])));

	end->config.attr.path_mtu = IBV_MTU_2048;
	ck_assert_int_eq(rig_try_move(end, IBV_QPS_RTR), EINVAL);
	emu_expect_line("2048*1024");
	end->config.attr.path_mtu = IBV_MTU_1024;
	rig_move(end, IBV_QPS_RTR);
}
END_TEST

START_TEST(service_levels_end_at_7)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_end *end = self_connecting_end(dev);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .path_mtu = IBV_MTU_256,
				    .ah_attr = rig_path(dev, dev) };
	int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;

	attr.ah_attr.sl = 8;
	ck_assert_ptr_null(ibv_create_ah(dev->pd, &attr.ah_attr));
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, mask), EINVAL);
	emu_expect_line("service level 8; HIP0? allows 0 to 7");
	attr.ah_attr.sl = 7;
	RIG_OK(ibv_modify_qp(end->qp, &attr, mask));
}
END_TEST

static const struct {
	const char *chip;
	uint8_t asked, kept;
} timeout_cases[] = {
	{ "hip08", 20, 20 }, { "hip08", 21, 0 }, { "hip09", 31, 31 }, { "hip09", 33, 0 }
};

START_TEST(the_qp_context_keeps_what_it_can_hold)
{
	struct rig_end *end = self_connecting_end(open_nic(timeout_cases[_i].chip));
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	end->config.attr.timeout = timeout_cases[_i].asked;
	end->config.attr.max_rd_atomic = 5;
	rig_move(end, IBV_QPS_RTR);
	rig_move(end, IBV_QPS_RTS);
	RIG_OK(ibv_query_qp(end->qp, &attr, IBV_QP_TIMEOUT | IBV_QP_MAX_QP_RD_ATOMIC, &init));
	ck_assert_uint_eq(attr.timeout, timeout_cases[_i].kept);
	ck_assert_uint_eq(attr.max_rd_atomic, 8);
	if (timeout_cases[_i].kept != timeout_cases[_i].asked)
		emu_expect_line("timeout %u is ignored*HIP0? takes 0 to", timeout_cases[_i].asked);
}
END_TEST

START_TEST(query_reads_the_context_back)
{
	struct rig_end *end = self_connecting_end(open_nic(chips[_i]));
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	end->config.attr.min_rnr_timer = 20;
	end->config.attr.max_rd_atomic = end->config.attr.max_dest_rd_atomic = 0;
	rig_move(end, IBV_QPS_RTR);
	rig_move(end, IBV_QPS_RTS);
	RIG_OK(ibv_query_qp(end->qp, &attr, IBV_QP_MIN_RNR_TIMER, &init));
	ck_assert_uint_eq(attr.min_rnr_timer, _i ? 20 : 1);
	ck_assert_uint_eq(attr.max_rd_atomic, 1);
	ck_assert_uint_eq(attr.max_dest_rd_atomic, 1);
	ck_assert_uint_eq(attr.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
	ck_assert_int_eq(attr.path_mig_state, IBV_MIG_ARMED);
}
END_TEST

START_TEST(the_driver_reports_what_linux_does)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	ck_assert_uint_eq(dev->port.port_cap_flags, 0x950000);
	ck_assert_int_eq(dev->attr.max_mw, 0);
	ck_assert_int_eq(dev->attr.max_ah, INT32_MAX);
	ck_assert_uint_eq(rig_end(dev, &config)->qp->qp_num, _i ? 2 : 8);
	ck_assert_int_eq(ibv_modify_srq(rig_srq(dev, 64, 1),
					&(struct ibv_srq_attr){ .max_wr = 128 }, IBV_SRQ_MAX_WR),
			 EOPNOTSUPP);
}
END_TEST

/* As libibverbs passes a buffer to the kernel. */
static struct ib_uverbs_attr buffer_attr(uint16_t id, const void *buf, uint16_t length)
{
	return (struct ib_uverbs_attr){ .attr_id = id, .len = length, .data = (uintptr_t)buf };
}

/* The CREATE_QP of release 27 for 64 WRs and one SGE each way. Returns the errno. */
static int create_qp_with_shifts(struct rig_dev *dev, uint8_t log_count, uint8_t log_stride)
{
	uint8_t *memory = rig_buf(dev, 64 * KiB, 0).data;
	uint32_t cq = rig_cq(dev, 64)->handle;
	struct ib_uverbs_create_qp_resp response;
	uint64_t cap_flags;
	struct ib_uverbs_create_qp core = {
		.pd_handle = dev->pd->handle,
		.send_cq_handle = cq,
		.recv_cq_handle = cq,
		.max_send_wr = 64,
		.max_recv_wr = 64,
		.max_send_sge = 1,
		.max_recv_sge = 1,
		.max_inline_data = 32,
		.qp_type = IBV_QPT_RC,
	};
	struct hns_roce_ib_create_qp driver = {
		.buf_addr = (uintptr_t)memory + 4096,
		.db_addr = (uintptr_t)memory,
		.sdb_addr = (uintptr_t)memory + 4,
		.log_sq_bb_count = log_count,
		.log_sq_stride = log_stride,
	};
	struct ib_uverbs_attr attrs[] = {
		{ .attr_id = UVERBS_ATTR_WRITE_CMD, .len = 8, .data = IB_USER_VERBS_CMD_CREATE_QP },
		buffer_attr(UVERBS_ATTR_CORE_IN, &core, sizeof(core)),
		buffer_attr(UVERBS_ATTR_CORE_OUT, &response, sizeof(response)),
		buffer_attr(UVERBS_ATTR_UHW_IN, &driver, 32),
		buffer_attr(UVERBS_ATTR_UHW_OUT, &cap_flags, sizeof(cap_flags)),
	};
	struct ib_uverbs_ioctl_hdr *header = xzalloc(sizeof(*header) + sizeof(attrs));

	header->length = sizeof(*header) + sizeof(attrs);
	header->object_id = UVERBS_OBJECT_DEVICE;
	header->method_id = UVERBS_METHOD_INVOKE_WRITE;
	header->num_attrs = ARRAY_SIZE(attrs);
	header->driver_id = RDMA_DRIVER_HNS;
	memcpy(header->attrs, attrs, sizeof(attrs));
	return ioctl(dev->context->cmd_fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
}

static const struct shift_case {
	uint8_t log_count, log_stride;
	const char *line;
} shift_cases[] = {
	{ 7, 7, "log_sq_stride 7, expected 6*log_sq_bb_count 7, expected 6" },
	{ 6, 5, "log_sq_stride 5, expected 6" },
	{ 16, 6, "log_sq_bb_count 16, expected at most 15" },
	{ 255, 6, "log_sq_bb_count 255, expected at most 15" },
};

START_TEST(wrong_shifts_get_check_sq_size_error)
{
	const struct shift_case *c = ROW(shift_cases);
	struct rig_dev *dev = open_nic(CHIP(shift_cases));

	ck_assert_int_eq(create_qp_with_shifts(dev, 6, 6), 0);
	ck_assert_int_eq(create_qp_with_shifts(dev, c->log_count, c->log_stride), EINVAL);
	emu_expect_line("check SQ size error*%s", c->line);
}
END_TEST

static const char *const inexpressible[] = {
	"max_qp_wr=32769", "max_srq_wr=32769", "max_sge=256", "max_inline_data=100", "cqe_size=128",
};

START_TEST(a_limit_that_libhns_cannot_express_is_refused)
{
	const char *option = inexpressible[_i];
	char *pattern = xasprintf("%.*s is %s, but libhns can express only",
				  (int)strcspn(option, "="), option, strchr(option, '=') + 1);
	int status;
	char *output;

	emu_start("--nic hns");
	output = emu_shell(&status, "rnicemu run --nic hip09,%s true 2>&1", option);
	ck_assert_int_ne(status, 0);
	ck_assert_int_eq(emu_count_lines(output, pattern), 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns limits");

	ADD_CHIP_ROWS(suite, qp_capacities_end_at_the_limit, cap_cases);
	ADD_ROWS(suite, missing_qp_types_are_named, type_cases);
	ADD_TEST(suite, refusals_that_set_no_errno_are_explained);
	ADD_ROWS(suite, cq_size_ends_at_the_limit, chips);
	ADD_CHIP_ROWS(suite, srq_capacities_end_at_the_limit, srq_cases);
	ADD_ROWS(suite, inline_data_ends_at_what_was_granted, inline_cases);
	ADD_ROWS(suite, a_read_has_at_most_the_qps_sges, read_cases);
	ADD_ROWS(suite, a_lowered_max_sge_rd_fails_the_read, chips);
	ADD_ROWS(suite, hip08_keeps_a_spare_receive_sge, recv_sge_cases);
	ADD_CHIP_ROWS(suite, a_full_queue_is_only_logged, depth_cases);
	ADD_ROWS(suite, the_whole_receive_sge_must_be_registered, chips);
	ADD_TEST(suite, a_short_ud_receive_leaves_the_qp_usable);
	ADD_ROWS(suite, path_mtu_ends_at_the_active_mtu, chips);
	ADD_ROWS(suite, service_levels_end_at_7, chips);
	ADD_ROWS(suite, the_qp_context_keeps_what_it_can_hold, timeout_cases);
	ADD_ROWS(suite, query_reads_the_context_back, chips);
	ADD_ROWS(suite, the_driver_reports_what_linux_does, chips);
	ADD_CHIP_ROWS(suite, wrong_shifts_get_check_sq_size_error, shift_cases);
	ADD_ROWS(suite, a_limit_that_libhns_cannot_express_is_refused, inexpressible);
	return suite;
}
