/* Keys that are not plain regions: on-demand regions and windows. */
#include "tests/support/memory.h"

#define ON_DEMAND (RIG_ACCESS | IBV_ACCESS_ON_DEMAND)

static void remap(uint8_t *page)
{
	ck_assert_ptr_eq(mmap(page, PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 page);
}

/* Row 0 is an explicit region, and row 1 an implicit one. */
START_TEST(on_demand_region_follows_the_mappings)
{
	struct rig_pair pair = start_pair("mlx5,memlock=7M");
	uint8_t *data = fresh_pages(GiB), *page = data + 5 * PAGE;
	struct ibv_mr *mr = register_memory(pair, _i ? NULL : data, _i ? SIZE_MAX : GiB, ON_DEMAND);

	write_fill(pair, mr->rkey, (uintptr_t)data + 1, 100000, 1);
	rig_check_fill(data + 1, 100000, 1);
	RIG_OK(munmap(page, PAGE));
	rdma(another_pair(pair), IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)page - 4, 8,
	     IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("page fault in on-demand region %#x: nothing is mapped at %p", mr->rkey,
			page);
	remap(page);
	write_fill(pair, mr->rkey, (uintptr_t)page, PAGE, 2);
	rig_check_fill(page, PAGE, 2);
	RIG_OK(mprotect(page, PAGE, PROT_READ));
	read_fill(pair, mr->rkey, (uintptr_t)page, PAGE, 2);
	rdma(pair, IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)page, 8, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("%p is not writable", page);
	ck_assert(json_is_number(json_object_get(shown_key(mr->rkey), "length")));
}
END_TEST

START_TEST(on_demand_lkey_fails_locally_on_a_hole)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *page = fresh_pages(PAGE);
	struct ibv_sge sge = { (uintptr_t)page, PAGE,
			       register_memory(pair, page, PAGE, ON_DEMAND)->lkey };
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

	rig_fill(page, PAGE, 1);
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, PAGE, 1);
	RIG_OK(munmap(page, PAGE));
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_LOC_PROT_ERR);
}
END_TEST

START_TEST(hns_has_no_on_demand_paging)
{
	expect_reg_error(start_pair("hns"), fresh_pages(PAGE), PAGE, ON_DEMAND, EOPNOTSUPP);
	emu_expect_line("HIP08 has no on-demand paging");
}
END_TEST

/* The region has two pages, and the second is unmapped. */
static const struct {
	unsigned int access, advice, flags;
	uint32_t length;
	int error;
} prefetches[] = {
	{ ON_DEMAND, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH, PAGE, 0 },
	{ ON_DEMAND, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH, 2 * PAGE, EFAULT },
	{ ON_DEMAND, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, 2 * PAGE, 0 },
	{ ON_DEMAND, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, IBV_ADVISE_MR_FLAG_FLUSH, 2 * PAGE,
	  0 },
	{ IBV_ACCESS_ON_DEMAND, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, PAGE, EPERM },
	{ RIG_ACCESS, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, PAGE, ENOENT },
};

START_TEST(prefetch_answers_as_the_mlx5_driver)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = fresh_pages(2 * PAGE);
	struct ibv_sge sge = { (uintptr_t)data, prefetches[_i].length,
			       register_memory(pair, data, 2 * PAGE, prefetches[_i].access)->lkey };

	RIG_OK(munmap(data + PAGE, PAGE));
	ck_assert_int_eq(ibv_advise_mr(pair.b->dev->pd, prefetches[_i].advice, prefetches[_i].flags,
				       &sge, 1),
			 prefetches[_i].error);
}
END_TEST

#define BINDABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)

/* Binds a new type 2 window, for remote writes, from pair.b. Returns its key. */
static uint32_t bind_window(struct rig_pair pair, struct ibv_mr *mr, size_t offset, size_t length,
			    enum ibv_wc_status status)
{
	struct ibv_mw *mw = RIG_NEW(ibv_alloc_mw(mr->pd, IBV_MW_TYPE_2));
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { mw,
			     ibv_inc_rkey(mw->rkey),
			     { mr, (uintptr_t)mr->addr + offset, length,
			       IBV_ACCESS_REMOTE_WRITE } },
	};

	rig_post(pair.b, &wr);
	rig_expect(pair.b->cq, status);
	return wr.bind_mw.rkey;
}

/* The status is that of a WRITE to the window's last byte. */
static const struct {
	unsigned int access;
	size_t length;
	const char *line;
	enum ibv_wc_status status;
} bad_binds[] = {
	{ IBV_ACCESS_LOCAL_WRITE, PAGE, "needs a region with MW_BIND", IBV_WC_SUCCESS },
	{ IBV_ACCESS_MW_BIND, PAGE, "a writable window needs LOCAL_WRITE", IBV_WC_REM_ACCESS_ERR },
	{ BINDABLE, PAGE + 1, "+ 4097 is outside key", IBV_WC_REM_ACCESS_ERR },
};

START_TEST(connectx_checks_a_windows_region_only_when_it_is_used)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = fresh_pages(2 * PAGE);
	uint32_t key = bind_window(pair, register_memory(pair, data, PAGE, bad_binds[_i].access), 0,
				   bad_binds[_i].length, IBV_WC_SUCCESS);

	emu_expect_line("binds window %#x, though*%s", key, bad_binds[_i].line);
	rdma(pair, IBV_WR_RDMA_WRITE, key, (uintptr_t)data + bad_binds[_i].length - 1, 1,
	     bad_binds[_i].status);
}
END_TEST

static struct rig_pair start_hns_with_windows(void)
{
	struct rig_pair pair = start_pair("hip09");

	if (!ibv_alloc_mw(pair.b->dev->pd, IBV_MW_TYPE_2))
		test_skip("this libhns has no windows");
	return pair;
}

START_TEST(hns_refuses_a_window_that_grants_more_than_its_region)
{
	struct rig_pair pair = start_hns_with_windows();

	bind_window(pair, register_memory(pair, fresh_pages(PAGE), PAGE, bad_binds[_i].access), 0,
		    bad_binds[_i].length, IBV_WC_MW_BIND_ERR);
	emu_expect_line("%s", bad_binds[_i].line);
}
END_TEST

START_TEST(another_qp_cannot_invalidate_a_type_2_window)
{
	struct rig_pair pair = start_pair("mlx5"), other = another_pair(pair);
	uint8_t *data = fresh_pages(PAGE);
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_LOCAL_INV,
		.send_flags = IBV_SEND_SIGNALED,
		.invalidate_rkey = bind_window(pair, register_memory(pair, data, PAGE, BINDABLE), 0,
					       PAGE, IBV_WC_SUCCESS),
	};

	rig_post(other.b, &wr);
	rig_expect(other.b->cq, IBV_WC_MW_BIND_ERR);
	write_fill(pair, wr.invalidate_rkey, (uintptr_t)data, PAGE, 1);
	rig_post(pair.b, &wr);
	rig_expect(pair.b->cq, IBV_WC_SUCCESS);
}
END_TEST

START_TEST(type_2_window_cannot_be_bound_with_no_length)
{
	struct rig_pair pair = _i ? start_hns_with_windows() : start_pair("mlx5");

	bind_window(pair, register_memory(pair, fresh_pages(PAGE), PAGE, BINDABLE), 0, 0,
		    IBV_WC_MW_BIND_ERR);
	emu_expect_line("a length of 0");
}
END_TEST

START_TEST(window_needs_its_qp_and_its_region)
{
	struct rig_pair pair = start_pair("mlx5"), doomed = another_pair(pair);
	uint8_t *data = fresh_pages(2 * PAGE);
	struct ibv_mr *mr = register_memory(pair, data, 2 * PAGE, BINDABLE);
	uint32_t key = bind_window(pair, mr, 100, PAGE, IBV_WC_SUCCESS);
	uint32_t orphan = bind_window(doomed, mr, 0, PAGE, IBV_WC_SUCCESS);

	write_fill(pair, key, (uintptr_t)data + 100, PAGE, 1);
	rig_check_fill(data + 100, PAGE, 1);
	ck_assert_int_eq(emu_count_lines(emu_command("translate %#x %p", key, data + 100), "IOVA"),
			 2);
	rdma(doomed, IBV_WR_RDMA_WRITE, key, (uintptr_t)data + 100, 8, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("bound to QP %#x", pair.b->qp->qp_num);
	rig_end_destroy(doomed.b);
	ck_assert(json_is_false(json_object_get(shown_key(orphan), "valid")));
	RIG_OK(ibv_dereg_mr(mr));
	rdma(pair, IBV_WR_RDMA_WRITE, key, (uintptr_t)data + 100, 8, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("behind type 2 window %#x, key * names nothing", key);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("keys");

	test_add(suite, on_demand_region_follows_the_mappings, 2);
	ADD_TEST(suite, on_demand_lkey_fails_locally_on_a_hole);
	ADD_TEST(suite, hns_has_no_on_demand_paging);
	ADD_ROWS(suite, prefetch_answers_as_the_mlx5_driver, prefetches);
	ADD_ROWS(suite, connectx_checks_a_windows_region_only_when_it_is_used, bad_binds);
	ADD_ROWS(suite, hns_refuses_a_window_that_grants_more_than_its_region, bad_binds);
	ADD_TEST(suite, another_qp_cannot_invalidate_a_type_2_window);
	test_add(suite, type_2_window_cannot_be_bound_with_no_length, 2);
	ADD_TEST(suite, window_needs_its_qp_and_its_region);
	return suite;
}
