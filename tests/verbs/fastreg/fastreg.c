/* The kernel's own registration verbs, through librnicemu. */
#include "tools/lib/rnicemu/fastreg.h"

#include <infiniband/mlx5dv.h>

#include "tests/support/memory.h"

static const char *const engines[] = { "mlx5 --strict", "hip09 --strict" };

static struct rnicemu_mr *fast_mr(struct rig_pair pair, uint32_t pages)
{
	return RIG_NEW(rnicemu_alloc_mr(pair.b->dev->pd, RNICEMU_MR_TYPE_MEM_REG, pages));
}

static void map_all(struct rnicemu_mr *mr, const struct iovec *sg, int count)
{
	ck_assert_int_eq(rnicemu_map_mr_sg(mr, sg, count, NULL, PAGE), count);
	RIG_OK(rnicemu_reg_mr(mr, RIG_ACCESS));
}

/* Writes through the MR, and finds the bytes in the elements. */
static void check_scatter(struct rig_pair pair, const struct rnicemu_mr *mr, const struct iovec *sg,
			  size_t count, uint64_t seed)
{
	const uint8_t *sent = pair.a->buf.data;

	write_fill(pair, mr->rkey, mr->iova, mr->length, seed);
	for (size_t i = 0; i < count; sent += sg[i++].iov_len)
		rig_check_same("an element", sg[i].iov_base, sent, sg[i].iov_len);
}

START_TEST(keys_roll_and_either_invalidation_ends_them)
{
	struct rig_pair pair = start_pair(engines[_i]);
	struct rnicemu_mr *mr = fast_mr(pair, 8);
	uint8_t *data = fresh_pages(16 * PAGE);
	struct iovec sg[] = { { data + 9 * PAGE + 2048, 2048 },
			      { data, 2 * PAGE },
			      { data + 5 * PAGE, 512 } };
	struct ibv_send_wr reply = rig_wr(pair.a, IBV_WR_SEND_WITH_INV, NULL, 0);
	uint32_t key = mr->rkey;

	for (int round = 0; round < 300; round++) {
		map_all(mr, sg, ARRAY_SIZE(sg));
		ck_assert_uint_eq(mr->rkey, key = ibv_inc_rkey(key));
		ck_assert_uint_eq(mr->length, 2048 + 2 * PAGE + 512);
		check_scatter(pair, mr, sg, ARRAY_SIZE(sg), round);
		if (round % 2) {
			RIG_OK(rnicemu_invalidate_mr(mr));
			continue;
		}
		reply.invalidate_rkey = key;
		rig_post_recv(pair.b, 0, 0, 8);
		rig_post(pair.a, &reply);
		ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_SUCCESS).invalidated_rkey, key);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	}
	rdma(another_pair(pair), IBV_WR_RDMA_READ, key, mr->iova, 8, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("key %#x is not valid: the fast MR was invalidated", key);
	map_all(mr, sg, ARRAY_SIZE(sg));
	ck_assert_int_eq(rnicemu_reg_mr(mr, RIG_ACCESS), EINVAL);
	emu_expect_line("rnicemu_reg_mr: * is still valid; invalidate it first");
	rdma(pair, IBV_WR_RDMA_READ, key, mr->iova, 8, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("key %#x has the wrong tag", key);
	RIG_OK(rnicemu_dereg_mr(mr));
}
END_TEST

START_TEST(a_send_over_xrc_invalidates_a_key_of_the_srqs_pd)
{
	struct rig_dev *dev = start_pair(engines[_i]).b->dev;
	struct rig_config config = rig_defaults(IBV_QPT_XRC_SEND);
	struct rig_pair pair = rig_pair(dev, dev, &config);
	struct rnicemu_mr *own = fast_mr(pair, 1);
	struct rnicemu_mr *foreign = RIG_NEW(
		rnicemu_alloc_mr(RIG_NEW(ibv_alloc_pd(dev->context)), RNICEMU_MR_TYPE_MEM_REG, 1));
	struct ibv_send_wr reply = rig_wr(pair.a, IBV_WR_SEND_WITH_INV, NULL, 0);
	struct iovec sg = { fresh_pages(PAGE), PAGE };

	map_all(own, &sg, 1);
	map_all(foreign, &sg, 1);
	rig_post_recv(pair.b, 0, 0, 8);
	rig_post_recv(pair.b, 1, 0, 8);
	reply.invalidate_rkey = own->rkey;
	rig_post(pair.a, &reply);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS).invalidated_rkey, own->rkey);
	reply.invalidate_rkey = foreign->rkey;
	rig_post(pair.a, &reply);
	rig_expect(pair.a->cq, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("fast MR %#x is in PD *, and the queue is in PD", foreign->rkey);
}
END_TEST

START_TEST(valid_key_keeps_its_pages_while_the_next_list_is_mapped)
{
	struct rig_pair pair = start_pair(engines[_i]);
	struct rnicemu_mr *mr = fast_mr(pair, 1), before;
	struct iovec first = { fresh_pages(PAGE), PAGE }, second = { fresh_pages(PAGE), PAGE };

	map_all(mr, &first, 1);
	before = *mr;
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(rnicemu_map_mr_sg(mr, &second, 1, NULL, PAGE), 1);
	check_scatter(pair, &before, &first, 1, 1);
	RIG_OK(rnicemu_invalidate_mr(mr));
	RIG_OK(rnicemu_reg_mr(mr, RIG_ACCESS));
	check_scatter(pair, mr, &second, 1, 2);
}
END_TEST

/* clang-format off */
static const struct map_case {
	const char *nic;
	struct { size_t at, length; } sg[2];
	size_t offset, page_size;
	uint32_t room;
	int mapped;
	size_t resume, length;
} maps[] = {
	{ "mlx5", { { 0, 0x800 }, { 0x3000, 0x1000 } }, 0, PAGE, 8, 1, 0, 0x800 },
	{ "mlx5", { { 0, 0x800 }, { 0x800, 0x1000 } }, 0, PAGE, 8, 2, 0, 0x1800 },
	{ "mlx5", { { 0, 0x4000 }, { 0x8000, 1 } }, 0, PAGE, 2, 0, 0x2000, 0x2000 },
	{ "mlx5,pages=contiguous", { { 0, 0x4000 }, { 0x8000, 1 } }, 0, PAGE, 2, 0, 0x1000, 0x1000 },
	{ "mlx5,pages=contiguous", { { 0, 0x4000 }, { 0x8000, 1 } }, 0, PAGE, 1, -ENOMEM, 0, 0 },
	{ "mlx5", { { 0, 0x4000 }, { 0x8000, 1 } }, 0x2001, PAGE, 8, 2, 0, 0x2000 },
	{ "mlx5", { { 0, 0x4000 }, { 0x8000, 1 } }, 0x4001, PAGE, 8, -EINVAL, 0x4001, 0 },
	{ "hip09", { { 0, 0x4000 }, { 0x8000, 1 } }, 128, PAGE, 8, 2, 0, 0x4001 - 128 },
	{ "hip09", { { 0, 0x4000 }, { 0x8000, 1 } }, 64, PAGE, 8, -EINVAL, 64, 0 },
	{ "hip09,pages=64K", { { 0, 0x20000 }, { 0x40000, 1 } }, 0, 64 * KiB, 3, 2, 0, 0x20001 },
	{ "mlx5,pages=64K", { { 0, 0x20000 }, { 0x40000, 1 } }, 0, 64 * KiB, 3, 2, 0, 0x20001 },
	{ "hip09", { { 0, 0x4000 }, { 0x8000, 1 } }, 0, 256 * MiB, 8, -EINVAL, 0, 0 },
};
/* clang-format on */

START_TEST(map_takes_what_fits_and_says_where_to_go_on)
{
	const struct map_case *c = &maps[_i];
	struct rig_pair pair = start_pair(c->nic);
	struct rnicemu_mr *mr = fast_mr(pair, c->room);
	uint8_t *data = fresh_pages(MiB);
	struct iovec sg[] = { { data + c->sg[0].at, c->sg[0].length },
			      { data + c->sg[1].at, c->sg[1].length } };
	size_t offset = c->offset;

	ck_assert_int_eq(rnicemu_map_mr_sg(mr, sg, 2, &offset, c->page_size), c->mapped);
	ck_assert_uint_eq(offset, c->resume);
	ck_assert_uint_eq(mr->length, c->length);
	ck_assert_int_eq(rnicemu_reg_mr(mr, RIG_ACCESS), c->length ? 0 : EINVAL);
	sg[0] = (struct iovec){ data + c->offset, MIN(c->length, sg[0].iov_len - c->offset) };
	if (c->length)
		check_scatter(pair, mr, sg, c->mapped == 2 ? 2 : 1, 1);
}
END_TEST

START_TEST(gaps_mr_maps_pieces_of_any_alignment)
{
	struct rig_pair pair = start_pair("mlx5 --strict");
	struct rnicemu_mr *mr =
		RIG_NEW(rnicemu_alloc_mr(pair.b->dev->pd, RNICEMU_MR_TYPE_SG_GAPS, 4));
	uint8_t *data = fresh_pages(MiB);
	struct iovec sg[] = { { data + 7, 100 },
			      { data + 3 * PAGE - 1, 300 },
			      { data + 500, 1 },
			      { data + 600, 1 } };

	ck_assert_int_eq(rnicemu_map_mr_sg(mr, sg, 4, NULL, PAGE), 3);
	RIG_OK(rnicemu_reg_mr(mr, RIG_ACCESS));
	ck_assert_uint_eq(mr->length, 401);
	check_scatter(pair, mr, sg, 3, 1);
	RIG_OK(rnicemu_invalidate_mr(mr));
	rdma(pair, IBV_WR_RDMA_READ, mr->rkey, mr->iova, 8, IBV_WC_REM_ACCESS_ERR);
}
END_TEST

START_TEST(bad_lists_are_refused)
{
	struct rig_pair pair = start_pair("mlx5");
	struct rnicemu_mr *mr = fast_mr(pair, 4);
	uint8_t *data = fresh_pages(2 * PAGE);
	struct iovec sg = { data, 2 * PAGE };

	ck_assert_int_eq(rnicemu_map_mr_sg(mr, &sg, 0, NULL, PAGE), -EINVAL);
	ck_assert_int_eq(rnicemu_map_mr_sg(mr, NULL, 1, NULL, PAGE), -EFAULT);
	RIG_OK(mprotect(data, PAGE, PROT_READ));
	ck_assert_int_eq(rnicemu_map_mr_sg(mr, &sg, 1, NULL, PAGE), 1);
	ck_assert_int_eq(rnicemu_reg_mr(mr, RIG_ACCESS), EFAULT);
	RIG_OK(rnicemu_reg_mr(mr, IBV_ACCESS_REMOTE_READ));
	RIG_OK(munmap(data + PAGE, PAGE));
	ck_assert_int_eq(rnicemu_map_mr_sg(mr, &sg, 1, NULL, PAGE), -EFAULT);
	ck_assert_int_eq(rnicemu_unmap_fmr(mr), EINVAL);
}
END_TEST

static const struct {
	const char *nic;
	uint32_t pages, gaps, fmr_maps;
} limits[] = {
	{ "mlx5", 65536, 1, 32 },
	{ "hip09", 512, 0, 32 },
	{ "hip08", 0, 0, 32 },
	{ "hip08,page_list=2000", 2000, 0, 32 },
	{ "mlx5,page_list=cxgb3", 10, 0, 32 },
	{ "mlx5,page_list=mlx4", 511, 0, 32 },
	{ "hip09,page_list=i40iw", 512, 0, 1 },
	{ "mlx5,page_list=usnic", 0, 0, 0 },
};

START_TEST(page_list_can_be_overstated)
{
	struct ibv_pd *pd = start_pair("mlx5,page_list=16,advertised_page_list=256").b->dev->pd;
	struct rnicemu_fastreg_attr attr;

	RIG_OK(rnicemu_query_fastreg(pd->context, &attr));
	ck_assert_uint_eq(attr.max_fast_reg_page_list_len, 256);
	ck_assert_ptr_nonnull(rnicemu_alloc_mr(pd, RNICEMU_MR_TYPE_MEM_REG, 16));
	ck_assert_ptr_null(rnicemu_alloc_mr(pd, RNICEMU_MR_TYPE_MEM_REG, 17));
}
END_TEST

START_TEST(page_list_limit_is_reported_reached_and_enforced)
{
	struct rig_pair pair = start_pair(limits[_i].nic);
	struct ibv_pd *pd = pair.b->dev->pd;
	uint32_t pages = limits[_i].pages;
	struct iovec sg = { fresh_pages(pages * PAGE), pages * PAGE };
	struct rnicemu_fastreg_attr attr;
	struct rnicemu_mr *mr;

	RIG_OK(rnicemu_query_fastreg(pd->context, &attr));
	ck_assert_uint_eq(attr.max_fast_reg_page_list_len, pages);
	ck_assert_uint_eq(attr.sg_gaps, limits[_i].gaps);
	ck_assert_uint_eq(attr.max_map_per_fmr, limits[_i].fmr_maps);
	ck_assert_int_eq(!!rnicemu_alloc_mr(pd, RNICEMU_MR_TYPE_SG_GAPS, 1), limits[_i].gaps);
	ck_assert_int_eq(!!rnicemu_alloc_fmr(pd, 0, &(struct rnicemu_fmr_attr){ 1, 1, 12 }),
			 !!limits[_i].fmr_maps);
	ck_assert(!rnicemu_alloc_mr(pd, RNICEMU_MR_TYPE_MEM_REG, pages + 1) &&
		  errno == (pages ? EINVAL : EOPNOTSUPP));
	emu_expect_line("alloc_mr*page_list");
	if (!pages)
		return;
	mr = fast_mr(pair, pages);
	map_all(mr, &sg, 1);
	ck_assert_uint_eq(number_in(shown_key(mr->rkey), "mtt_entries"), pages);
	write_fill(pair, mr->rkey, mr->iova + mr->length - 5000, 5000, 1);
	rig_check_fill((uint8_t *)sg.iov_base + sg.iov_len - 5000, 5000, 1);
}
END_TEST

static const struct {
	const char *nic;
	uint32_t pages;
} fmr_limits[] = {
	{ "mlx5", 64 },
	{ "mlx5,page_list=mthca", 512 },
	{ "hip09,page_list=10", 10 },
	{ "hip08,fmr_pages=100", 100 },
	{ "mlx5,fmr_pages=64,page_list=cxgb3", 64 },
	{ "mlx5,page_list=usnic,fmr_pages=3", 3 },
};

START_TEST(fmr_limit_is_reported_reached_and_enforced)
{
	struct rig_pair pair = start_pair(fmr_limits[_i].nic);
	struct ibv_pd *pd = pair.b->dev->pd;
	uint32_t count = fmr_limits[_i].pages;
	uint8_t *data = fresh_pages(count * PAGE);
	struct rnicemu_fastreg_attr attr;
	struct rnicemu_mr *fmr;
	void *pages[512];

	RIG_OK(rnicemu_query_fastreg(pd->context, &attr));
	ck_assert_uint_eq(attr.max_fmr_pages, count);
	ck_assert(!rnicemu_alloc_fmr(pd, 0, &(struct rnicemu_fmr_attr){ count + 1, 1, 12 }) &&
		  errno == EINVAL);
	emu_expect_line("the limit is 1 to %u (fmr_pages)", count);
	fmr = RIG_NEW(
		rnicemu_alloc_fmr(pd, RIG_ACCESS, &(struct rnicemu_fmr_attr){ count, 1, 12 }));
	for (uint32_t i = 0; i < count; i++)
		pages[i] = data + (count - 1 - i) * PAGE;
	RIG_OK(rnicemu_map_fmr(fmr, pages, count, 0));
	write_fill(pair, fmr->rkey, (count - 1) * PAGE, PAGE, 1);
	rig_check_fill(data, PAGE, 1);
}
END_TEST

START_TEST(fmr_has_64_pages_and_a_remap_count)
{
	struct rig_pair pair = start_pair(_i ? "hip08" : "mlx5");
	struct ibv_pd *pd = pair.b->dev->pd;
	uint8_t *data = fresh_pages(MiB);
	struct iovec sg[65];
	void *pages[65];
	struct rnicemu_mr *fmr;

	ck_assert(!rnicemu_alloc_fmr(pd, 0, &(struct rnicemu_fmr_attr){ 65, 1, 12 }) &&
		  errno == EINVAL);
	ck_assert(!rnicemu_alloc_fmr(pd, 0, &(struct rnicemu_fmr_attr){ 64, 33, 12 }) &&
		  errno == EINVAL);
	fmr = RIG_NEW(rnicemu_alloc_fmr(pd, RIG_ACCESS, &(struct rnicemu_fmr_attr){ 64, 32, 12 }));
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
		pages[i] = data + i * 37 % 256 * PAGE;
		sg[i] = (struct iovec){ pages[i], PAGE };
	}
	ck_assert_int_eq(rnicemu_map_fmr(fmr, pages, 65, 0), EINVAL);
	ck_assert_int_eq(rnicemu_map_fmr(fmr, pages, 1, 1), EINVAL);
	ck_assert_int_eq(rnicemu_map_fmr(fmr, (void *[]){ data + 1 }, 1, 0), EINVAL);
	for (int round = 0; round < 32; round++) {
		uint32_t key = fmr->rkey;

		RIG_OK(rnicemu_map_fmr(fmr, pages + round % 2, 64, round * GiB));
		ck_assert_uint_eq(fmr->rkey, ibv_inc_rkey(key));
		check_scatter(pair, fmr, sg + round % 2, 64, round);
	}
	ck_assert_int_eq(rnicemu_map_fmr(fmr, pages, 64, 0), EINVAL);
	emu_expect_line("has had its 32 maps; unmap it first");
	RIG_OK(rnicemu_unmap_fmr(fmr));
	rdma(pair, IBV_WR_RDMA_READ, fmr->rkey, fmr->iova, 8, IBV_WC_REM_ACCESS_ERR);
	RIG_OK(rnicemu_map_fmr(fmr, pages, 64, 0));
	RIG_OK(rnicemu_dereg_mr(fmr));
}
END_TEST

static const char *const two_qps[] = { "mlx5,max_qp=2", "hip09,max_qp=2" };

START_TEST(registration_takes_none_of_the_users_qps)
{
	struct rig_pair pair = start_pair(two_qps[_i]);
	struct rnicemu_mr *mr = fast_mr(pair, 1);
	struct iovec sg = { fresh_pages(PAGE), PAGE };

	map_all(mr, &sg, 1);
	check_scatter(pair, mr, &sg, 1, 1);
	RIG_OK(rnicemu_invalidate_mr(mr));
}
END_TEST

static struct rnicemu_mr *mapped_mr(struct rig_dev *dev)
{
	struct rnicemu_mr *mr = RIG_NEW(rnicemu_alloc_mr(dev->pd, RNICEMU_MR_TYPE_MEM_REG, 1));
	struct iovec sg = { fresh_pages(PAGE), PAGE };

	ck_assert_int_eq(rnicemu_map_mr_sg(mr, &sg, 1, NULL, PAGE), 1);
	return mr;
}

START_TEST(a_umr_that_the_engine_refuses_says_why)
{
	emu_start("--nic mlx5,max_send_wqe=128");
	ck_assert_int_eq(rnicemu_reg_mr(mapped_mr(rig_open(NULL)), RIG_ACCESS), EINVAL);
	emu_expect_line("rnicemu_reg_mr: *192-byte WQE*allows 128 (max_send_wqe)");
}
END_TEST

START_TEST(a_failed_device_makes_and_loads_no_key)
{
	struct mlx5dv_mkey_init_attr init = { NULL, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, 4 };
	struct rnicemu_mr *mr;
	struct rig_dev *dev;

	emu_start("--nic mlx5");
	dev = rig_open(NULL);
	init.pd = dev->pd;
	mr = mapped_mr(dev);
	RIG_NEW(mlx5dv_create_mkey(&init));
	emu_command("fault fatal=device");
	ck_assert_ptr_null(mlx5dv_create_mkey(&init));
	ck_assert_int_eq(errno, EIO);
	ck_assert_ptr_null(rnicemu_alloc_mr(dev->pd, RNICEMU_MR_TYPE_MEM_REG, 1));
	ck_assert_int_eq(errno, EIO);
	ck_assert_int_eq(rnicemu_reg_mr(mr, RIG_ACCESS), EIO);
	RIG_OK(rnicemu_dereg_mr(mr));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("fastreg");

	ADD_ROWS(suite, keys_roll_and_either_invalidation_ends_them, engines);
	ADD_ROWS(suite, a_send_over_xrc_invalidates_a_key_of_the_srqs_pd, engines);
	ADD_ROWS(suite, valid_key_keeps_its_pages_while_the_next_list_is_mapped, engines);
	ADD_ROWS(suite, map_takes_what_fits_and_says_where_to_go_on, maps);
	ADD_TEST(suite, gaps_mr_maps_pieces_of_any_alignment);
	ADD_TEST(suite, bad_lists_are_refused);
	ADD_TEST(suite, page_list_can_be_overstated);
	ADD_ROWS(suite, page_list_limit_is_reported_reached_and_enforced, limits);
	ADD_ROWS(suite, fmr_limit_is_reported_reached_and_enforced, fmr_limits);
	test_add(suite, fmr_has_64_pages_and_a_remap_count, 2);
	ADD_ROWS(suite, registration_takes_none_of_the_users_qps, two_qps);
	ADD_TEST(suite, a_umr_that_the_engine_refuses_says_why);
	ADD_TEST(suite, a_failed_device_makes_and_loads_no_key);
	return suite;
}
