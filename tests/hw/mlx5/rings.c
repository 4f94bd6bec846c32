/* Rings that the program writes itself: what works, what fails, and what --strict finds. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/hw/mlx5/raw.h"

#define LENGTH 100

static struct rig_pair start(const char *options)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;
	struct rig_dev *dev;

	emu_start("--nic mlx5 %s", options);
	dev = rig_open("mlx5_0");
	pair = rig_pair(dev, dev, &config);
	rig_fill(pair.a->buf.data, pair.a->buf.size, 1);
	return pair;
}

START_TEST(inline_header_and_pointer_make_one_message_in_every_slot)
{
	struct rig_pair pair = start("--strict");
	struct raw_sq sq = raw_open(pair.a);
	union raw_wqe nop = { .bytes = { 0 } };

	for (uint32_t i = 0; i < sq.dv.sq.wqe_cnt; i++) {
		union raw_wqe wqe = raw_write(pair.a, sq.producer, LENGTH);
		uint32_t header = htobe32(MLX5_INLINE_SEG | 40);

		wqe.rdma.data[3] = wqe.rdma.data[0];
		memcpy(wqe.rdma.data, &header, sizeof(header));
		rig_fill((uint8_t *)wqe.rdma.data + sizeof(header), 40, i);
		raw_set_ds(&wqe, 6);
		raw_put(&sq, &wqe, 2);
		mlx5dv_set_ctrl_seg(&nop.rdma.ctrl, sq.producer, MLX5_OPCODE_NOP, 0,
				    pair.a->qp->qp_num, 0, 1, 0, 0);
		raw_post(&sq, &nop, 1);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		rig_check_fill(pair.b->buf.data, 40, i);
		rig_check_fill(pair.b->buf.data + 40, LENGTH, 1);
	}
	emu_expect_silence();
}
END_TEST

/* A correct WRITE with one byte changed. */
struct damage {
	uint8_t offset, value;
	enum ibv_wc_status status;
	const char *line, *field;
};

static const struct damage damages[] = {
	{ 0, 1, IBV_WC_SUCCESS, "opmod is 0x1", "opmod" },
	{ 2, 7, IBV_WC_SUCCESS, "its index is 7", "index" },
	{ 1, 0xff, IBV_WC_SUCCESS, "left from an earlier lap", "index" },
	{ 4, 1, IBV_WC_SUCCESS, "it names QP 0x10", "qpn" },
	{ 11, 0x18, IBV_WC_SUCCESS, "reserved bits 0x10", "fm_ce_se" },
	{ 3, 0x77, IBV_WC_LOC_QP_OP_ERR, "no WQE opcode 0x77", "opcode" },
	{ 7, 0, IBV_WC_LOC_QP_OP_ERR, "ds is 0", "ds" },
	{ 7, 1, IBV_WC_LOC_QP_OP_ERR, "ds 1 is too small for this RDMA WRITE", "ds" },
	{ 7, 5, IBV_WC_LOC_QP_OP_ERR, "ds 5 takes 2 blocks*covers only 1", "ds" },
	{ 7, 200, IBV_WC_LOC_QP_OP_ERR, "3200-byte WQE*allows 1024", "ds" },
	{ 3, MLX5_OPCODE_UMR, IBV_WC_LOC_QP_OP_ERR, "too small for this UMR", "ds" },
	{ 32, 0x80, IBV_WC_LOC_QP_OP_ERR, "inline segment of 100 bytes runs past", "byte_count" },
	{ 35, 0, IBV_WC_LOC_LEN_ERR, "byte_count 0 means 2 GiB", "byte_count" },
};

static void post_damaged(struct rig_pair pair, const struct damage *damage)
{
	struct raw_sq sq = raw_open(pair.a);
	union raw_wqe wqe = raw_write(pair.a, 0, LENGTH);

	wqe.bytes[damage->offset] = damage->value;
	raw_post(&sq, &wqe, 1);
	rig_expect(pair.a->cq, damage->status);
}

static void expect_failed_run(void)
{
	int status = emu_kill(SIGTERM);

	ck_assert(WIFEXITED(status) && WEXITSTATUS(status) == 3);
}

static void expect_finding(const char *line, const char *field)
{
	emu_expect_line("WQE 0: *%s", line);
	emu_expect_line("=> * %s ", field);
	ck_assert_int_eq(emu_count_lines(emu_stderr(), "=>"), 1);
	expect_failed_run();
}

START_TEST(strict_shows_the_wqe_with_the_bad_field_marked)
{
	post_damaged(start("--strict"), &damages[_i]);
	expect_finding(damages[_i].line, damages[_i].field);
}
END_TEST

START_TEST(without_strict_only_a_wqe_that_cannot_run_is_reported)
{
	struct rig_pair pair = start("");

	post_damaged(pair, &damages[_i]);
	if (damages[_i].status) {
		emu_expect_line("rnicemu: mlx5_0 QP %#x: ", pair.a->qp->qp_num);
		rig_check_zero(pair.b->buf.data, LENGTH);
	} else {
		emu_expect_silence();
		rig_check_fill(pair.b->buf.data, LENGTH, 1);
	}
}
END_TEST

static const struct damage provider_damages[] = {
	{ 8, 0x55, IBV_WC_SUCCESS, "signature is 0x55, and must be 0", "signature" },
	{ 10, 1, IBV_WC_SUCCESS, "reserved is 0x1", "reserved" },
	{ 31, 2, IBV_WC_SUCCESS, "reserved is 0x2", "reserved" },
	{ 7, 7, IBV_WC_SUCCESS, "5 SGEs, on a QP with max_send_sge 4", "ds" },
};

START_TEST(strict_holds_the_provider_to_more)
{
	const struct damage *damage = &provider_damages[_i];
	struct rig_pair pair;
	union raw_wqe wqe;

	emu_start("--nic mlx5 --strict");
	pair = dv_pair(rig_open("mlx5_0"), MLX5DV_QP_EX_WITH_RAW_WQE, 0);
	wqe = raw_write(pair.a, 0, LENGTH);
	for (size_t i = 1; i < ARRAY_SIZE(wqe.rdma.data); i++)
		wqe.rdma.data[i] = wqe.rdma.data[0];
	wqe.bytes[damage->offset] = damage->value;
	ibv_wr_start(pair.a->qpx);
	mlx5dv_wr_raw_wqe(mlx5dv_qp_ex_from_ibv_qp_ex(pair.a->qpx), &wqe);
	RIG_OK(ibv_wr_complete(pair.a->qpx));
	rig_expect(pair.a->cq, damage->status);
	expect_finding(damage->line, damage->field);
}
END_TEST

/* As when the provider writes a bind's last segment past the end of the ring. */
START_TEST(strict_finds_a_bind_with_a_stale_entry)
{
	struct rig_pair pair = start("--strict");
	struct ibv_mw *mw = RIG_NEW(ibv_alloc_mw(pair.a->dev->pd, IBV_MW_TYPE_1));
	struct raw_sq sq = raw_open(pair.a);
	union raw_wqe wqe = { .bytes = { 0 } }, stale = raw_write(pair.a, 0, LENGTH);
	const uint64_t length = htobe64(LENGTH);

	mlx5dv_set_ctrl_seg(&wqe.umr.ctrl, 0, MLX5_OPCODE_UMR, 0, pair.a->qp->qp_num,
			    MLX5_WQE_CTRL_CQ_UPDATE, 12, 0, htobe32(mw->rkey));
	wqe.umr.umr.flags =
		MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET;
	wqe.umr.umr.klm_octowords = htobe16(4);
	wqe.umr.umr.mkey_mask = htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN);
	memcpy(wqe.umr.mkc + offsetof(struct mlx5_wqe_mkey_context_seg, len), &length,
	       sizeof(length));
	memcpy(wqe.umr.klm, &stale, sizeof(wqe.umr.klm));
	raw_post(&sq, &wqe, 3);
	rig_expect(pair.a->cq, IBV_WC_MW_BIND_ERR);
	expect_finding("the window is 100 bytes long, but its KLM entry covers 8", "byte_count");
}
END_TEST

START_TEST(strict_finds_a_doorbell_that_is_not_the_wqe)
{
	struct rig_pair pair = start("--strict");
	struct raw_sq sq = raw_open(pair.a);
	union raw_wqe wqe = raw_write(pair.a, 0, LENGTH), doorbell = wqe;

	raw_set_ds(&doorbell, 4);
	raw_put(&sq, &wqe, 1);
	raw_ring(&sq, 1, &doorbell);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	emu_expect_line("the doorbell holds 00000008 *04, but send WQE 0 starts 00000008 *03");
	expect_failed_run();
}
END_TEST

START_TEST(strict_finds_a_doorbell_before_its_record)
{
	struct rig_pair pair = start("--strict");
	struct raw_sq sq = raw_open(pair.a);
	union raw_wqe wqe = raw_write(pair.a, 0, LENGTH);

	raw_put(&sq, &wqe, 1);
	raw_ring(&sq, 0, &wqe);
	emu_expect_log("doorbell rang for send WQE 0 with the record at 0");
	expect_failed_run();
}
END_TEST

START_TEST(strict_finds_blocks_reused_before_a_completion)
{
	struct rig_pair pair = start("--strict");
	struct raw_sq sq = raw_open(pair.a);
	volatile uint8_t *landed = pair.b->buf.data;

	for (uint32_t i = 0; i <= sq.dv.sq.wqe_cnt; i++) {
		union raw_wqe wqe = raw_write(pair.a, i, 1);

		if (i == sq.dv.sq.wqe_cnt)
			emu_expect_silence();
		pair.a->buf.data[0] = *landed + 1;
		wqe.rdma.ctrl.fm_ce_se = 0;
		raw_post(&sq, &wqe, 1);
		for (struct rig_timer t = rig_timer(rig_patience); *landed != pair.a->buf.data[0];)
			ck_assert(rig_tick(&t));
	}
	emu_expect_log("send ring overrun*257 blocks past the last completion, in a ring of 256");
	expect_failed_run();
}
END_TEST

START_TEST(record_past_the_ring_fails_the_qp_alone)
{
	struct rig_pair pair = start("");
	struct rig_pair other = rig_pair(pair.a->dev, pair.a->dev, &pair.b->config);
	struct raw_sq sq = raw_open(pair.a);
	union raw_wqe wqe = raw_write(pair.a, 0, LENGTH);

	raw_ring(&sq, 5000, &wqe);
	ck_assert_ptr_eq(rig_expect_event(pair.a->dev, IBV_EVENT_QP_FATAL).element.qp, pair.a->qp);
	rig_post_op(other.a, IBV_WR_RDMA_WRITE, LENGTH);
	rig_expect(other.a->cq, IBV_WC_SUCCESS);
	emu_expect_line("send doorbell record went from 0 to 5000, in a ring of 256");
}
END_TEST

static void send_one(struct rig_pair pair)
{
	rig_post_op(pair.a, IBV_WR_SEND, LENGTH);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_expect(pair.b->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, LENGTH, 1);
}

START_TEST(strict_checks_signatures_when_the_qp_has_them)
{
	struct rig_pair pair;
	struct ibv_sge sges[3];
	struct mlx5dv_qp rq;

	setenv("MLX5_QP_SIGNATURE", "1", 1);
	pair = start("--strict");
	for (int i = 0; i < 300; i++) {
		sges[0] = rig_sge(&pair.b->buf, 0, LENGTH);
		sges[1] = sges[2] = rig_sge(&pair.b->buf, i, i % 2);
		rig_post_recv_sges(pair.b, 0, sges, 1 + i % 3);
		send_one(pair);
	}
	emu_expect_silence();

	rig_post_recv(pair.b, 0, 0, LENGTH);
	rq = raw_open(pair.b).dv;
	((uint8_t *)rq.rq.buf)[300 % rq.rq.wqe_cnt * rq.rq.stride + 4] ^= 0x80;
	send_one(pair);
	emu_expect_line("receive WQE 300: its signature is");
	expect_failed_run();
}
END_TEST

START_TEST(strict_finds_a_broken_srq_link)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct mlx5dv_srq dv = { 0 };
	struct mlx5dv_obj object;
	struct rig_pair pair;
	struct rig_dev *dev;

	emu_start("--nic mlx5 --strict");
	dev = rig_open("mlx5_0");
	config.init.srq = rig_srq(dev, 7, 1);
	pair = rig_pair(dev, dev, &config);
	rig_fill(pair.a->buf.data, LENGTH, 1);
	rig_post_recv(pair.b, 0, 0, LENGTH);
	object = (struct mlx5dv_obj){ .srq = { config.init.srq, &dv } };
	RIG_OK(mlx5dv_init_obj(&object, MLX5DV_OBJ_SRQ));
	((struct mlx5_wqe_srq_next_seg *)dv.buf)->next_wqe_index = htobe16(99);
	send_one(pair);
	expect_finding("it links to WQE 99, in a ring of 16", "next_wqe_index");
}
END_TEST

START_TEST(thread_domain_qp_moves_data)
{
	struct rig_pair pair = start("--strict");
	struct rig_dev *dev = pair.a->dev;
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_td_init_attr td_init = { 0 };
	struct ibv_parent_domain_init_attr init = { .pd = dev->pd };

	for (int i = 0; i < 5; i++) {
		init.td = RIG_NEW(ibv_alloc_td(dev->context, &td_init));
		config.init.pd = RIG_NEW(ibv_alloc_parent_domain(dev->context, &init));
		pair = rig_pair(dev, dev, &config);
		rig_fill(pair.a->buf.data, LENGTH, 1);
		rig_post_recv(pair.b, 0, 0, LENGTH);
		send_one(pair);
	}
	emu_expect_silence();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 rings");

	ADD_TEST(suite, inline_header_and_pointer_make_one_message_in_every_slot);
	ADD_ROWS(suite, strict_shows_the_wqe_with_the_bad_field_marked, damages);
	ADD_ROWS(suite, without_strict_only_a_wqe_that_cannot_run_is_reported, damages);
	ADD_ROWS(suite, strict_holds_the_provider_to_more, provider_damages);
	ADD_TEST(suite, strict_finds_a_bind_with_a_stale_entry);
	ADD_TEST(suite, strict_finds_a_doorbell_that_is_not_the_wqe);
	ADD_TEST(suite, strict_finds_a_doorbell_before_its_record);
	ADD_TEST(suite, strict_finds_blocks_reused_before_a_completion);
	ADD_TEST(suite, record_past_the_ring_fails_the_qp_alone);
	ADD_TEST(suite, strict_checks_signatures_when_the_qp_has_them);
	ADD_TEST(suite, strict_finds_a_broken_srq_link);
	ADD_TEST(suite, thread_domain_qp_moves_data);
	return suite;
}
