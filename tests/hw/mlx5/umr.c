/* UMR WQEs from stock libmlx5: windows, local invalidation and indirect keys. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/hw/mlx5/raw.h"

#define ALL_KEY_OPS                                                     \
	(MLX5DV_QP_EX_WITH_MR_LIST | MLX5DV_QP_EX_WITH_MR_INTERLEAVED | \
	 MLX5DV_QP_EX_WITH_MKEY_CONFIGURE)

static struct rig_dev *start(void)
{
	emu_start("--nic mlx5 --strict");
	return rig_open("mlx5_0");
}

/* Writes the start of the end's buffer, freshly filled, to its peer. */
static void write_through(struct rig_end *end, uint32_t rkey, uint64_t addr, uint32_t length,
			  enum ibv_wc_status status)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, length);
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, &sge, 1);

	rig_fill(end->buf.data, length, addr);
	wr.wr.rdma.rkey = rkey;
	wr.wr.rdma.remote_addr = addr;
	rig_post(end, &wr);
	rig_expect(end->cq, status);
}

static void invalidate(struct rig_end *end, uint32_t key)
{
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_LOCAL_INV, NULL, 0);

	wr.invalidate_rkey = key;
	rig_post(end, &wr);
	ck_assert_int_eq(rig_expect(end->cq, IBV_WC_SUCCESS).opcode, IBV_WC_LOCAL_INV);
}

static void bind_window(struct rig_end *end, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	struct ibv_mw_bind type1 = { .send_flags = IBV_SEND_SIGNALED, .bind_info = info };
	struct ibv_send_wr type2 = rig_wr(end, IBV_WR_BIND_MW, NULL, 0);

	if (mw->type == IBV_MW_TYPE_1) {
		RIG_OK(ibv_bind_mw(end->qp, mw, &type1));
	} else {
		type2.bind_mw = (typeof(type2.bind_mw)){ mw, ibv_inc_rkey(mw->rkey), info };
		rig_post(end, &type2);
		mw->rkey = type2.bind_mw.rkey;
	}
	ck_assert_int_eq(rig_expect(end->cq, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
}

static void unbind_window(struct rig_end *end, struct ibv_mw *mw, struct ibv_mr *mr)
{
	if (mw->type == IBV_MW_TYPE_1)
		bind_window(end, mw, (struct ibv_mw_bind_info){ .mr = mr });
	else
		invalidate(end, mw->rkey);
}

static const struct {
	enum ibv_mw_type type;
	uint64_t send_ops;
	unsigned int access;
} windows[] = {
	{ IBV_MW_TYPE_1, 0, 0 },
	{ IBV_MW_TYPE_2, 0, 0 },
	{ IBV_MW_TYPE_2, 0, IBV_ACCESS_ZERO_BASED },
	{ IBV_MW_TYPE_2,
	  IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV, 0 },
};

/* A bind and an unbind take five blocks, which is coprime with the ring. */
START_TEST(window_binds_in_every_slot_of_the_ring)
{
	struct rig_dev *dev = start();
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_buf target = rig_buf(dev, 64 * KiB, RIG_ACCESS | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = RIG_NEW(ibv_alloc_mw(dev->pd, windows[_i].type));
	uint64_t addr = 0;
	struct rig_pair pair;

	config.init.cap.max_send_wr = 8;
	config.init.send_ops_flags = windows[_i].send_ops;
	pair = rig_pair(dev, dev, &config);
	for (size_t slot = 0; slot < 32; slot++) {
		uint8_t *place = target.data + 100 * slot;

		addr = windows[_i].access ? 0 : (uintptr_t)place;
		bind_window(
			pair.b, mw,
			(struct ibv_mw_bind_info){ target.mr, (uintptr_t)place, 50 + slot,
						   IBV_ACCESS_REMOTE_WRITE | windows[_i].access });
		write_through(pair.a, mw->rkey, addr, 50 + slot, IBV_WC_SUCCESS);
		rig_check_fill(place, 50 + slot, addr);
		unbind_window(pair.b, mw, target.mr);
	}
	emu_expect_silence();
	write_through(pair.a, mw->rkey, addr, 1, IBV_WC_REM_ACCESS_ERR);
}
END_TEST

struct indirect {
	struct rig_end *owner, *writer;
	struct mlx5dv_qp_ex *dv;
	struct mlx5dv_mkey *mkey;
};

static struct indirect indirect_open(uint16_t entries)
{
	struct rig_dev *dev = start();
	struct rig_pair pair = dv_pair(dev, ALL_KEY_OPS, 828);
	struct mlx5dv_mkey_init_attr init = { dev->pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT,
					      entries };

	pair.a->qpx->wr_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED;
	return (struct indirect){ pair.a, pair.b, mlx5dv_qp_ex_from_ibv_qp_ex(pair.a->qpx),
				  RIG_NEW(mlx5dv_create_mkey(&init)) };
}

static void finish_umr(const struct indirect *key)
{
	RIG_OK(ibv_wr_complete(key->owner->qpx));
	ck_assert_int_eq(rig_expect(key->owner->cq, IBV_WC_SUCCESS).opcode, MLX5DV_WC_UMR);
}

static const int list_lengths[] = { 1, 3, 4, 5, 52 };

START_TEST(list_key_scatters_a_write_over_its_entries)
{
	int count = list_lengths[_i];
	struct indirect key = indirect_open(count);
	struct ibv_sge sges[52];

	for (int i = 0; i < count; i++)
		sges[i] = rig_sge(&key.owner->buf, (count - i) * 1000UL, 100);
	ibv_wr_start(key.owner->qpx);
	mlx5dv_wr_mr_list(key.dv, key.mkey, RIG_ACCESS, count, sges);
	finish_umr(&key);
	write_through(key.writer, key.mkey->rkey, 0, count * 100, IBV_WC_SUCCESS);
	for (int i = 0; i < count; i++) {
		const uint8_t *piece = key.owner->buf.data + (count - i) * 1000UL;

		rig_check_same("a piece", piece, key.writer->buf.data + i * 100UL, 100);
		rig_check_zero(piece + 100, 900);
	}
	emu_expect_silence();
	write_through(key.writer, key.mkey->rkey, 1, count * 100, IBV_WC_REM_ACCESS_ERR);
	RIG_OK(mlx5dv_destroy_mkey(key.mkey));
}
END_TEST

START_TEST(interleaved_key_repeats_its_pattern)
{
	struct indirect key = indirect_open(3);
	const struct rig_buf *buf = &key.owner->buf;
	struct mlx5dv_mr_interleaved pattern[] = {
		{ (uintptr_t)buf->data, 512, 4, buf->mr->lkey },
		{ (uintptr_t)buf->data + 32 * KiB, 8, 0, buf->mr->lkey },
	};

	ibv_wr_start(key.owner->qpx);
	mlx5dv_wr_mr_interleaved(key.dv, key.mkey, RIG_ACCESS, 10, 2, pattern);
	finish_umr(&key);
	write_through(key.writer, key.mkey->rkey, 0, 5200, IBV_WC_SUCCESS);
	for (size_t i = 0; i < 10; i++) {
		const uint8_t *sent = key.writer->buf.data + 520 * i;

		rig_check_same("a block", buf->data + 516 * i, sent, 512);
		rig_check_zero(buf->data + 516 * i + 512, 4);
		rig_check_same("a trailer", buf->data + 32 * KiB + 8 * i, sent + 512, 8);
	}
	invalidate(key.owner, key.mkey->rkey);
	emu_expect_silence();
	write_through(key.writer, key.mkey->rkey, 0, 1, IBV_WC_REM_ACCESS_ERR);
}
END_TEST

static void set_access(const struct indirect *key, uint32_t access)
{
	ibv_wr_start(key->owner->qpx);
	mlx5dv_wr_mkey_configure(key->dv, key->mkey, 1, &(struct mlx5dv_mkey_conf_attr){ 0 });
	mlx5dv_wr_set_mkey_access_flags(key->dv, access);
	finish_umr(key);
}

START_TEST(configuring_one_part_of_a_key_keeps_the_other)
{
	struct indirect key = indirect_open(1);
	struct ibv_sge sge = rig_sge(&key.owner->buf, 500, 100);

	set_access(&key, RIG_ACCESS);
	ibv_wr_start(key.owner->qpx);
	mlx5dv_wr_mkey_configure(key.dv, key.mkey, 1, &(struct mlx5dv_mkey_conf_attr){ 0 });
	mlx5dv_wr_set_mkey_layout_list(key.dv, 1, &sge);
	finish_umr(&key);
	write_through(key.writer, key.mkey->rkey, 0, 50, IBV_WC_SUCCESS);
	set_access(&key, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	write_through(key.writer, key.mkey->rkey, 50, 50, IBV_WC_SUCCESS);
	rig_check_fill(key.owner->buf.data + 500, 50, 0);
	rig_check_fill(key.owner->buf.data + 550, 50, 50);
	set_access(&key, IBV_ACCESS_LOCAL_WRITE);
	write_through(key.writer, key.mkey->rkey, 0, 1, IBV_WC_REM_ACCESS_ERR);
}
END_TEST

static const struct {
	unsigned int flags;
	int entries, error;
	const char *line;
} refused_layouts[] = {
	{ IBV_SEND_SIGNALED, 1, EOPNOTSUPP, "only with IBV_SEND_INLINE" },
	{ IBV_SEND_INLINE, 53, ENOMEM, "too many entries*52 for max_inline_data 828" },
};

START_TEST(layout_that_the_provider_refuses_is_explained)
{
	struct indirect key = indirect_open(64);
	struct ibv_sge sges[64] = { 0 };

	ibv_wr_start(key.owner->qpx);
	key.owner->qpx->wr_flags = refused_layouts[_i].flags;
	mlx5dv_wr_mr_list(key.dv, key.mkey, RIG_ACCESS, refused_layouts[_i].entries, sges);
	ck_assert_int_eq(ibv_wr_complete(key.owner->qpx), refused_layouts[_i].error);
	emu_expect_line("%s", refused_layouts[_i].line);
}
END_TEST

/* The bind is not signalled. Row 0 posts through libmlx5, and row 1 by hand, with no fence. */
START_TEST(request_behind_a_bind_needs_its_fence)
{
	struct rig_dev *dev = start();
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);
	struct ibv_mw *mw = RIG_NEW(ibv_alloc_mw(dev->pd, IBV_MW_TYPE_1));
	struct rig_buf buf = rig_buf(dev, 64, IBV_ACCESS_MW_BIND);
	struct ibv_mw_bind bind = { .bind_info = { buf.mr, (uintptr_t)buf.data, 64,
						   IBV_ACCESS_REMOTE_READ } };
	struct raw_sq sq;
	union raw_wqe wqe;

	RIG_OK(ibv_bind_mw(pair.a->qp, mw, &bind));
	if (!_i) {
		write_through(pair.a, pair.b->buf.mr->rkey, (uintptr_t)pair.b->buf.data, 8,
			      IBV_WC_SUCCESS);
		emu_expect_silence();
		return;
	}
	sq = raw_open(pair.a);
	sq.producer = be32toh(sq.dv.dbrec[MLX5_SND_DBR]);
	wqe = raw_write(pair.a, sq.producer, 8);
	raw_post(&sq, &wqe, 1);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	emu_expect_line("RDMA WRITE*has no fence*the UMR that sets up key*fence-missing");
	ck_assert_int_eq(WEXITSTATUS(emu_kill(SIGTERM)), 3);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 UMR");

	ADD_ROWS(suite, window_binds_in_every_slot_of_the_ring, windows);
	ADD_ROWS(suite, list_key_scatters_a_write_over_its_entries, list_lengths);
	ADD_TEST(suite, interleaved_key_repeats_its_pattern);
	ADD_TEST(suite, configuring_one_part_of_a_key_keeps_the_other);
	ADD_ROWS(suite, layout_that_the_provider_refuses_is_explained, refused_layouts);
	test_add(suite, request_behind_a_bind_needs_its_fence, 2);
	return suite;
}
