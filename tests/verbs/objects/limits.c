/* The limits that every model has, each at the limit and one past it. */
#include "tests/support/topology.h"

static const struct {
	const char *name;
	int reads, gids;
	uint32_t max_msg_sz;
} chips[] = {
	{ "connectx4", 16, 255, 1U << 30 }, { "connectx5", 16, 255, 1U << 30 },
	{ "connectx6", 16, 255, 1U << 30 }, { "hip08", 128, 16, 1U << 31 },
	{ "hip09", 128, 16, 1U << 31 },	    { "connectx6dx", 16, 255, 1U << 30 },
	{ "connectx7", 16, 255, 1U << 30 },
};

static struct rig_dev *open_chip(int row, const char *overrides)
{
	emu_start("--nic %s%s", chips[row].name, overrides);
	return rig_open(NULL);
}

/* Leaves none to spare. */
static void use_up(struct rig_dev *dev, const struct rig_kind *kind, int room, const char *line)
{
	void *last = NULL;

	for (int i = 0; i < room; i++)
		last = RIG_NEW(kind->make(dev));
	ck_assert_ptr_null(kind->make(dev));
	emu_expect_line("%s", line);
	RIG_OK(kind->destroy(last));
	RIG_NEW(kind->make(dev));
}

START_TEST(object_counts_are_enforced_and_given_back)
{
	struct rig_dev *dev = open_chip(_i, ",max_pd=3,max_cq=20,max_mr=5,max_srq=8,max_qp=16");

	ck_assert_int_eq(dev->attr.max_qp, 16);
	use_up(dev, &rig_kinds[RIG_PD], 2, "max_pd of 3");
	use_up(dev, &rig_kinds[RIG_MR], 5, "ibv_reg_mr*max_mr");
	use_up(dev, &rig_kinds[RIG_SRQ], 8, "max_srq of 8");
	use_up(dev, &rig_kinds[RIG_QP], 16, "max_qp of 16");
	use_up(dev, &rig_kinds[RIG_CQ], 20 - 16, "max_cq of 20");
}
END_TEST

START_TEST(address_handles_and_groups_are_counted)
{
	struct rig_dev *dev = open_chip(1, ",max_ah=2,max_mcast_grp=2,max_mcast_qp_attach=1");
	struct rig_config config = rig_defaults(IBV_QPT_UD);
	struct ibv_qp *qp = rig_end(dev, &config)->qp;
	union ibv_gid group = { .raw = { 0xff, 0x0e } };

	use_up(dev, &rig_kinds[RIG_AH], 2, "max_ah of 2");
	for (group.raw[15] = 1; group.raw[15] <= 2; group.raw[15]++)
		RIG_OK(ibv_attach_mcast(qp, &group, 0));
	ck_assert_int_eq(ibv_attach_mcast(qp, &group, 0), ENOMEM);
	emu_expect_line("max_mcast_grp of 2");
	group.raw[15] = 1;
	ck_assert_int_eq(ibv_attach_mcast(rig_end(dev, &config)->qp, &group, 0), ENOMEM);
	emu_expect_line("max_mcast_qp_attach of 1");
	ck_assert_int_eq(ibv_destroy_qp(qp), EBUSY);
}
END_TEST

START_TEST(outstanding_reads_stop_at_the_models_limit)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_end *end = rig_end(open_chip(_i, ""), &config);
	struct ibv_qp_attr *attr = &end->config.attr;
	int limit = chips[_i].reads;

	end->peer = end;
	rig_move(end, IBV_QPS_INIT);
	attr->max_rd_atomic = attr->max_dest_rd_atomic = limit + 1;
	ck_assert_int_eq(rig_try_move(end, IBV_QPS_RTR), EINVAL);
	emu_expect_line("max_dest_rd_atomic is %d;*allows %d", limit + 1, limit);
	attr->max_dest_rd_atomic = limit;
	rig_move(end, IBV_QPS_RTR);
	ck_assert_int_eq(rig_try_move(end, IBV_QPS_RTS), EINVAL);
	emu_expect_line("max_rd_atomic is %d;*allows %d", limit + 1, limit);
	attr->max_rd_atomic = limit;
	rig_move(end, IBV_QPS_RTS);
}
END_TEST

static struct ibv_wc last_of_reads(struct rig_dev *dev, int initiator, int responder)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_send_wr wrs[8];
	struct rig_pair pair;
	struct ibv_sge sge;
	struct ibv_wc wc;

	config.attr.max_rd_atomic = initiator;
	config.attr.max_dest_rd_atomic = responder;
	pair = rig_pair(dev, dev, &config);
	sge = rig_sge(&pair.a->buf, 0, 100);
	for (size_t i = 0; i < ARRAY_SIZE(wrs); i++) {
		wrs[i] = rig_wr(pair.a, IBV_WR_RDMA_READ, &sge, 1);
		wrs[i].wr_id = i + 1;
		wrs[i].next = i + 1 < ARRAY_SIZE(wrs) ? &wrs[i + 1] : NULL;
	}
	rig_post(pair.a, wrs);
	do
		wc = rig_wait(pair.a->cq);
	while (!wc.status && wc.wr_id < ARRAY_SIZE(wrs));
	return wc;
}

START_TEST(more_reads_than_the_responder_takes_are_invalid)
{
	struct rig_dev *dev = open_chip(_i, "");
	struct ibv_wc wc;

	ck_assert_int_eq(last_of_reads(dev, 4, 4).status, IBV_WC_SUCCESS);
	wc = last_of_reads(dev, 8, 4);
	ck_assert_int_eq(wc.status, IBV_WC_REM_INV_REQ_ERR);
	ck_assert_uint_eq(wc.wr_id, 5);
	emu_expect_line("number 5 outstanding, and max_dest_rd_atomic is 4");
}
END_TEST

START_TEST(a_read_depth_that_is_no_power_of_two_suits_both_ends)
{
	struct rig_dev *dev = open_chip(_i, ",max_qp_rd_atom=5");

	ck_assert_int_eq(last_of_reads(dev, 5, 5).status, IBV_WC_SUCCESS);
}
END_TEST

START_TEST(a_message_stops_at_max_msg_sz)
{
	struct rig_dev *dev = open_chip(_i, ",max_msg_sz=4096");
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 4096);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 4097);
	rig_expect(pair.a->cq, IBV_WC_LOC_LEN_ERR);
	emu_expect_line("4097 bytes;*allows 4096 (max_msg_sz)");
}
END_TEST

/* 16 SGEs over one buffer make the real limit without the memory. */
START_TEST(the_real_max_msg_sz_is_advertised_and_enforced)
{
	struct rig_dev *dev = open_chip(_i, "");
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	uint32_t piece = chips[_i].max_msg_sz / 16;
	struct rig_buf buf = rig_buf(dev, piece + 1, 0);
	struct ibv_sge sges[16];
	struct ibv_send_wr wr;
	struct rig_pair pair;

	ck_assert_uint_eq(dev->port.max_msg_sz, chips[_i].max_msg_sz);
	config.init.cap.max_send_sge = ARRAY_SIZE(sges);
	config.attr.rnr_retry = 0;
	for (uint32_t extra = 0; extra < 2; extra++) {
		pair = rig_pair(dev, dev, &config);
		for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
			sges[i] = rig_sge(&buf, 0, piece + (i ? 0 : extra));
		wr = rig_wr(pair.a, IBV_WR_SEND, sges, ARRAY_SIZE(sges));
		rig_post(pair.a, &wr);
		rig_expect(pair.a->cq, extra ? IBV_WC_LOC_LEN_ERR : IBV_WC_RNR_RETRY_EXC_ERR);
	}
}
END_TEST

START_TEST(the_gid_table_ends_where_it_says)
{
	struct rig_dev *dev = open_chip(_i, "");
	struct ibv_gid_entry entry;

	ck_assert_int_eq(dev->port.gid_tbl_len, chips[_i].gids);
	ck_assert_int_eq(ibv_query_gid_ex(dev->context, RIG_PORT, chips[_i].gids - 1, &entry, 0),
			 ENODATA);
	emu_expect_silence();
	ck_assert_int_eq(ibv_query_gid_ex(dev->context, RIG_PORT, chips[_i].gids, &entry, 0),
			 EINVAL);
	emu_expect_line("GID index %d is past the table", chips[_i].gids);
}
END_TEST

START_TEST(a_full_cq_holds_and_one_more_overruns_it)
{
	struct rig_dev *dev = open_chip(_i, "");
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_end *a, *b = rig_end(dev, &config);
	int depth;

	config.init.send_cq = rig_cq(dev, 63);
	depth = config.init.send_cq->cqe + 1;
	config.init.cap.max_send_wr = 2 * depth;
	a = rig_end(dev, &config);
	rig_connect(a, b);
	for (int i = 0; i < depth; i++) {
		rig_post_recv(b, i, 0, 8);
		rig_post_op(a, IBV_WR_SEND, 8);
		expect_done(b, IBV_WC_RECV);
	}
	ck_assert_int_eq(rig_state(a), IBV_QPS_RTS);
	emu_expect_silence();
	rig_post_op(a, IBV_WR_RDMA_WRITE, 8);
	ck_assert_ptr_eq(rig_expect_event(dev, IBV_EVENT_CQ_ERR).element.cq, a->cq);
	ck_assert_ptr_eq(rig_expect_event(dev, IBV_EVENT_QP_FATAL).element.qp, a->qp);
	emu_expect_line("overrun: all %d entries are unread", depth);
}
END_TEST

START_TEST(the_providers_own_refusals_are_explained)
{
	struct rig_dev *dev = open_chip(_i, "");
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_sge sges[64];

	for (int builders = 0; builders < 2; builders++) {
		struct rig_pair pair;
		struct ibv_send_wr wr;
		uint32_t length;

		config.init.send_ops_flags = builders ? rig_send_ops(IBV_QPT_RC) : 0;
		pair = rig_pair(dev, dev, &config);
		/* libhns's builders take 32 bytes whatever the QP was created for. */
		length = pair.a->config.init.cap.max_inline_data + 1 + 32 * builders;
		for (size_t i = 0; i < ARRAY_SIZE(sges); i++)
			sges[i] = rig_sge(&pair.a->buf, 0, length);
		wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, sges, 60 + builders);
		ck_assert_int_ne(rig_try_post(pair.a, &wr), 0);
		emu_expect_line("%s*%d SGEs", builders ? "wr_complete" : "post_send",
				60 + builders);
		wr.num_sge = 1;
		wr.send_flags |= IBV_SEND_INLINE;
		ck_assert_int_ne(rig_try_post(pair.a, &wr), 0);
		emu_expect_line("%s*%u*inline", builders ? "wr_complete" : "post_send", length);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("limits");

	ADD_ROWS(suite, object_counts_are_enforced_and_given_back, chips);
	ADD_TEST(suite, address_handles_and_groups_are_counted);
	ADD_ROWS(suite, outstanding_reads_stop_at_the_models_limit, chips);
	ADD_ROWS(suite, more_reads_than_the_responder_takes_are_invalid, chips);
	ADD_ROWS(suite, a_read_depth_that_is_no_power_of_two_suits_both_ends, chips);
	ADD_ROWS(suite, a_message_stops_at_max_msg_sz, chips);
	ADD_ROWS(suite, the_real_max_msg_sz_is_advertised_and_enforced, chips);
	ADD_ROWS(suite, the_gid_table_ends_where_it_says, chips);
	ADD_ROWS(suite, a_full_cq_holds_and_one_more_overruns_it, chips);
	ADD_ROWS(suite, the_providers_own_refusals_are_explained, chips);
	return suite;
}
