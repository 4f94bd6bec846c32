/* Data in hugetlb pages. Few hosts reserve any, so this runs in the guest of `make check-rxe`. */
#include "tests/support/memory.h"

#define HUGE_PAGE (2 * MiB)
#define SIZE (2 * HUGE_PAGE)
#define LENGTH 200000
#define BEFORE_BOUNDARY (HUGE_PAGE - 70001)

static const struct {
	const char *nic;
	int sharing;
} rows[] = { { "mlx5", MAP_PRIVATE }, { "hns", MAP_SHARED } };

static uint8_t *map_huge(void *address, int flags)
{
	void *data = mmap(address, SIZE, PROT_READ | PROT_WRITE,
			  flags | MAP_ANONYMOUS | MAP_HUGETLB | ilog2(HUGE_PAGE) << MAP_HUGE_SHIFT,
			  -1, 0);

	ck_assert_msg(data != MAP_FAILED, "too few huge pages; raise vm.nr_hugepages");
	return data;
}

START_TEST(data_crosses_from_one_huge_page_to_the_next)
{
	struct rig_pair pair = start_pair(rows[_i].nic);
	uint8_t *data = map_huge(NULL, rows[_i].sharing), *across = data + BEFORE_BOUNDARY;
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	ck_assert_uint_eq(number_in(shown_key(mr->rkey), "page_size"), HUGE_PAGE);
	write_fill(pair, mr->rkey, (uintptr_t)across, LENGTH, 1);
	rig_check_zero(data, BEFORE_BOUNDARY);
	rig_check_fill(across, LENGTH, 1);
	rig_check_zero(across + LENGTH, SIZE - BEFORE_BOUNDARY - LENGTH);
	read_fill(pair, mr->rkey, (uintptr_t)across, LENGTH, 1);
}
END_TEST

START_TEST(region_keeps_huge_pages_that_are_unmapped)
{
	struct rig_pair pair = start_pair(rows[_i].nic);
	uint8_t *data = map_huge(NULL, rows[_i].sharing), *across = data + BEFORE_BOUNDARY;
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	write_fill(pair, mr->rkey, (uintptr_t)across, LENGTH, 1);
	RIG_OK(munmap(data, SIZE));
	map_huge(data, rows[_i].sharing | MAP_FIXED_NOREPLACE);
	read_fill(pair, mr->rkey, (uintptr_t)across, LENGTH, 1);
	write_fill(pair, mr->rkey, (uintptr_t)across, LENGTH, 2);
	read_fill(pair, mr->rkey, (uintptr_t)across, LENGTH, 2);
	rig_check_zero(data, SIZE);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hugetlb");

	ADD_ROWS(suite, data_crosses_from_one_huge_page_to_the_next, rows);
	ADD_ROWS(suite, region_keeps_huge_pages_that_are_unmapped, rows);
	return suite;
}
