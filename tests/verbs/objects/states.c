/* The QP state machine, and the kernel's checks of a QP's attributes and of objects in use. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/topology.h"

#define TO_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                                          \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS                                                                                 \
	(IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

static const char *const vendors[] = { "mlx5", "hns" };

/* An RC QP that is its own peer, with valid values for every attribute in `*attr`. */
static struct rig_end *end_in(const char *model, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_end *end;

	emu_start("--nic %s", model);
	end = rig_end(rig_open(NULL), &config);
	end->peer = end;
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= state; next++)
		rig_move(end, next);
	*attr = config.attr;
	attr->port_num = RIG_PORT;
	attr->path_mtu = IBV_MTU_1024;
	attr->dest_qp_num = end->qp->qp_num;
	attr->ah_attr = rig_path(end->dev, end->dev);
	return end;
}

static const struct {
	enum ibv_qp_state from, to;
	int mask;
	const char *line;
} refusals[] = {
	{ IBV_QPS_RESET, IBV_QPS_RTR, TO_RTR, "cannot go from RESET to RTR" },
	{ IBV_QPS_RESET, IBV_QPS_ERR, IBV_QP_STATE, "cannot go from RESET to ERR" },
	{ IBV_QPS_INIT, IBV_QPS_RTS, TO_RTS, "cannot go from INIT to RTS" },
	{ IBV_QPS_RTS, IBV_QPS_INIT, TO_INIT, "cannot go from RTS to INIT" },
	{ IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT & ~IBV_QP_PORT, "also needs IBV_QP_PORT" },
	{ IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT | IBV_QP_QKEY, "does not take IBV_QP_QKEY" },
	{ IBV_QPS_INIT, IBV_QPS_RTR, TO_RTR & ~(IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER),
	  "also needs IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER" },
	{ IBV_QPS_RTR, IBV_QPS_RTS, TO_RTS & ~IBV_QP_MAX_QP_RD_ATOMIC,
	  "also needs IBV_QP_MAX_QP_RD_ATOMIC" },
	{ IBV_QPS_RTS, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_TIMEOUT, "does not take IBV_QP_TIMEOUT" },
	{ IBV_QPS_RTS, IBV_QPS_ERR, IBV_QP_STATE | IBV_QP_PORT, "does not take IBV_QP_PORT" },
};

START_TEST(a_bad_transition_is_refused_by_name_and_changes_nothing)
{
	struct ibv_qp_attr attr;
	struct rig_end *end = end_in(vendors[_i % 2], refusals[_i / 2].from, &attr);

	attr.qp_state = refusals[_i / 2].to;
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, refusals[_i / 2].mask), EINVAL);
	ck_assert_int_eq(rig_state(end), refusals[_i / 2].from);
	emu_expect_line("%s", refusals[_i / 2].line);
}
END_TEST

static void expect_rtr_refused(struct rig_end *end, struct ibv_qp_attr attr, int error,
			       const char *line)
{
	attr.qp_state = IBV_QPS_RTR;
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, TO_RTR), error);
	emu_expect_line("%s", line);
}

START_TEST(a_bad_path_is_refused_at_rtr)
{
	struct ibv_qp_attr good, attr;
	struct rig_end *end = end_in(vendors[_i], IBV_QPS_INIT, &good);

	attr = good;
	attr.ah_attr.is_global = 0;
	expect_rtr_refused(end, attr, EINVAL, "RoCE has no LIDs");
	attr = good;
	attr.ah_attr.port_num = 2;
	expect_rtr_refused(end, attr, EINVAL, "there is no port 2");
	attr = good;
	attr.path_mtu = 6;
	expect_rtr_refused(end, attr, EINVAL, "path_mtu 6");
	attr = good;
	attr.ah_attr.grh.sgid_index = end->dev->gid_index + 1;
	expect_rtr_refused(end, attr, EINVAL, "GID index ? is empty");
	/* The link-local RoCE v2 GID, towards a peer that needs routing. */
	attr.ah_attr.grh.sgid_index = end->dev->gid_index / 2;
	expect_rtr_refused(end, attr, ETIMEDOUT, "no neighbour answers for 127.*from GID index");
	good.qp_state = IBV_QPS_RTR;
	RIG_OK(ibv_modify_qp(end->qp, &good, TO_RTR));
}
END_TEST

START_TEST(link_local_gids_join_two_nics)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *devs[2];
	struct rig_pair pair;

	emu_start("--nic mlx5 --nic hns");
	for (int i = 0; i < 2; i++) {
		devs[i] = rig_open(i ? "hns_0" : "mlx5_0");
		devs[i]->gid_index = 0;
		RIG_OK(ibv_query_gid(devs[i]->context, RIG_PORT, 0, &devs[i]->gid));
		ck_assert_uint_eq(devs[i]->gid.raw[0], 0xfe);
	}
	pair = rig_pair(devs[0], devs[1], &config);
	rig_fill(pair.a->buf.data, 3000, 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 3000);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_check_fill(pair.b->buf.data, 3000, 1);
}
END_TEST

START_TEST(a_query_gives_what_was_set_and_the_moving_psns)
{
	struct ibv_qp_attr set, got;
	struct rig_end *end = end_in(vendors[_i], IBV_QPS_INIT, &set);
	struct ibv_qp_init_attr init;

	set.rq_psn = set.sq_psn = 0x1fffffe;
	set.timeout = 17;
	set.retry_cnt = 5;
	set.qp_state = IBV_QPS_RTR;
	RIG_OK(ibv_modify_qp(end->qp, &set, TO_RTR));
	set.qp_state = IBV_QPS_RTS;
	RIG_OK(ibv_modify_qp(end->qp, &set, TO_RTS));
	rig_post_op(end, IBV_WR_RDMA_READ, 3000);
	expect_done(end, IBV_WC_RDMA_READ);
	RIG_OK(ibv_query_qp(end->qp, &got, TO_RTR | TO_RTS, &init));
	ck_assert_uint_eq(got.sq_psn, 1);
	ck_assert_uint_eq(got.rq_psn, 1);
	ck_assert_uint_eq(got.timeout, 17);
	ck_assert_uint_eq(got.retry_cnt, 5);
	ck_assert_uint_eq(got.dest_qp_num, end->qp->qp_num);
	ck_assert_mem_eq(&got.ah_attr.grh.dgid, &end->dev->gid, sizeof(end->dev->gid));
}
END_TEST

START_TEST(sqd_finishes_started_work_and_holds_the_rest)
{
	struct rig_pair pair = topology_pair(&(struct topology){ .from = "mlx5" }, IBV_QPT_RC);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	struct ibv_qp_init_attr init;

	rig_post_op(pair.a, IBV_WR_SEND, 8);
	emu_expect_log("RNR NAK");
	RIG_OK(ibv_modify_qp(pair.a->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	rig_fill(pair.a->buf.data, 100, 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 100);
	RIG_OK(ibv_query_qp(pair.a->qp, &attr, IBV_QP_STATE, &init));
	ck_assert(attr.sq_draining);
	rig_post_recv(pair.b, 1, 200, 8);
	rig_expect_event(pair.a->dev, IBV_EVENT_SQ_DRAINED);
	expect_done(pair.a, IBV_WC_SEND);
	ck_assert_int_eq(rig_state(pair.a), IBV_QPS_SQD);
	rig_check_zero(pair.b->buf.data, 100);
	attr.qp_state = IBV_QPS_RTS;
	RIG_OK(ibv_modify_qp(pair.a->qp, &attr, IBV_QP_STATE));
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_check_fill(pair.b->buf.data, 100, 1);
}
END_TEST

START_TEST(an_object_in_use_is_not_destroyed)
{
	struct ibv_qp_attr attr;
	struct rig_end *end = end_in(vendors[_i], IBV_QPS_RTS, &attr);

	ck_assert_int_eq(ibv_destroy_cq(end->cq), EBUSY);
	emu_expect_line("ibv_destroy_cq: the CQ is still in use by 1 other object");
	ck_assert_int_eq(ibv_dealloc_pd(end->dev->pd), EBUSY);
	rig_post_op(end, IBV_WR_RDMA_WRITE, 8);
	expect_done(end, IBV_WC_RDMA_WRITE);
}
END_TEST

static struct ibv_xrcd *open_domain(struct rig_dev *dev, int fd, int oflags)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = oflags,
	};

	return ibv_open_xrcd(dev->context, &attr);
}

START_TEST(an_xrc_target_lives_until_its_last_handle_goes)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD };
	struct ibv_qp_open_attr open_attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = RIG_PORT };
	int fd = fileno(tmpfile());
	struct rig_dev *first, *second;
	struct ibv_qp *opened;

	emu_start("--nic mlx5");
	first = rig_open(NULL);
	second = rig_open(NULL);
	ck_assert_ptr_null(open_domain(first, fd, 0));
	init.xrcd = RIG_NEW(open_domain(first, fd, O_CREAT));
	ck_assert_ptr_null(open_domain(second, fd, O_CREAT | O_EXCL));
	open_attr.xrcd = RIG_NEW(open_domain(second, fd, 0));
	open_attr.qp_num = RIG_NEW(ibv_create_qp_ex(first->context, &init))->qp_num;
	opened = RIG_NEW(ibv_open_qp(second->context, &open_attr));
	RIG_OK(ibv_close_device(first->context));
	RIG_OK(ibv_modify_qp(opened, &attr, TO_INIT));
	ck_assert_int_eq(ibv_close_xrcd(open_attr.xrcd), EBUSY);
	ck_assert_uint_eq(json_array_size(emu_json("show qps --json")), 1);
	/* libmlx5 crashes in destroying an opened QP, on a doorbell record that it lacks. */
	RIG_OK(ibv_close_device(second->context));
	ck_assert_uint_eq(json_array_size(emu_json("show qps --json")), 0);
}
END_TEST

START_TEST(what_is_not_built_says_so)
{
	struct rig_config config = rig_defaults(IBV_QPT_RAW_PACKET);
	struct ibv_wq_init_attr wq = { .max_wr = 1, .max_sge = 1 };
	struct rig_dev *dev;

	emu_start("--nic mlx5");
	dev = rig_open(NULL);
	ck_assert_ptr_null(rig_try_end(dev, &config));
	ck_assert_int_eq(errno, EOPNOTSUPP);
	emu_expect_line("a raw packet QP is not modelled");
	wq.pd = dev->pd;
	wq.cq = rig_cq(dev, 1);
	ck_assert_ptr_null(ibv_create_wq(dev->context, &wq));
	ck_assert_int_eq(errno, EOPNOTSUPP);
	emu_expect_line("ibv_create_wq: this verb is not modelled");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("states");

	test_add(suite, a_bad_transition_is_refused_by_name_and_changes_nothing,
		 2 * ARRAY_SIZE(refusals));
	ADD_ROWS(suite, a_bad_path_is_refused_at_rtr, vendors);
	ADD_TEST(suite, link_local_gids_join_two_nics);
	ADD_ROWS(suite, a_query_gives_what_was_set_and_the_moving_psns, vendors);
	ADD_TEST(suite, sqd_finishes_started_work_and_holds_the_rest);
	ADD_ROWS(suite, an_object_in_use_is_not_destroyed, vendors);
	ADD_TEST(suite, an_xrc_target_lives_until_its_last_handle_goes);
	ADD_TEST(suite, what_is_not_built_says_so);
	return suite;
}
