/* Registration through the stock providers: layouts, limits and refusals. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/memory.h"

static const char *const vendors[] = { "mlx5", "hns" };

static const struct {
	const char *nic;
	uint64_t sg_entries, page_size, mtt_entries;
	const char *why;
} layouts[] = {
	{ "mlx5", 1024, PAGE, 1024, "run 0 has IOVA *, which differ in bit 12" },
	{ "hns,pages=scattered", 1024, PAGE, 1024, "bit 12" },
	{ "mlx5,pages=64K", 64, 64 * KiB, 64, "run 1 starts at IOVA *0000 *bit 16" },
	{ "mlx5,pages=2M", 2, 2 * MiB, 2, "bit 21" },
	{ "hns,pages=2M", 2, 2 * MiB, 2, "bit 21" },
	{ "mlx5,pages=2M,page_sizes=4K:64K", 2, 64 * KiB, 64, "no larger page size" },
	{ "mlx5,pages=contiguous", 1, 4 * MiB, 1, "one page holds the whole region" },
	{ "mlx5,pages=1G,page_sizes=4K:2M:1G", 1, GiB, 1, "no larger page size" },
	{ "mlx5,pages=1G,page_sizes=4K:2M:1G,max_segment=64K", 64, GiB, 1, "no larger page size" },
	{ "mlx5,pages=1G,page_sizes=4K:2M:1G --fault pgsz=2019", 1, 2 * MiB, 2, "region's length" },
	{ "mlx5,pages=1G,page_sizes=4K:2M:1G,max_segment=64K --fault pgsz=2020", 64, PAGE, 1024,
	  "the 2020 form takes bit 16" },
};

START_TEST(layout_decides_the_page_size_and_data_still_arrives)
{
	struct rig_pair pair = start_pair(layouts[_i].nic);
	uint8_t *data = fresh_pages(4 * MiB), *across = data + 2 * MiB - 70001;
	struct ibv_mr *mr = register_memory(pair, data, 4 * MiB, RIG_ACCESS);
	json_t *row = shown_key(mr->rkey);

	ck_assert_uint_eq(number_in(row, "length"), 4 * MiB);
	ck_assert_uint_eq(number_in(row, "sg_entries"), layouts[_i].sg_entries);
	ck_assert_uint_eq(number_in(row, "page_size"), layouts[_i].page_size);
	ck_assert_uint_eq(number_in(row, "mtt_entries"), layouts[_i].mtt_entries);
	ck_assert_int_eq(
		emu_count_lines(json_string_value(json_object_get(row, "why")), layouts[_i].why),
		1);
	write_fill(pair, mr->rkey, (uintptr_t)across, 200000, 1);
	rig_check_fill(across, 200000, 1);
	read_fill(pair, mr->rkey, (uintptr_t)across, 200000, 1);
}
END_TEST

START_TEST(random_layouts_carry_data_at_any_offset_and_iova)
{
	struct rig_pair pair = start_pair("mlx5,pages=random --seed 7");
	uint64_t state = 1, sizes = 0;

	for (int round = 0; round < 24; round++) {
		uint8_t *data = fresh_pages(4 * MiB) + random_next(&state) % (3 * MiB);
		uint32_t length = 1 + random_next(&state) % MiB;
		uint64_t iova = (uintptr_t)data ^ (PAGE << random_next(&state) % 50);
		struct ibv_mr *mr =
			RIG_NEW(ibv_reg_mr_iova(pair.b->dev->pd, data, length, iova, RIG_ACCESS));

		write_fill(pair, mr->rkey, iova, length, round);
		rig_check_fill(data, length, round);
		sizes |= number_in(shown_key(mr->rkey), "page_size");
		RIG_OK(ibv_dereg_mr(mr));
	}
	ck_assert_int_ge(__builtin_popcountll(sizes), 4);
}
END_TEST

/* NULL on a kernel without hugetlb. They need not be reserved while nothing touches them. */
static void *huge_pages(size_t size)
{
	int flags =
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_HUGETLB | 21 << MAP_HUGE_SHIFT;
	void *huge = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);

	return huge == MAP_FAILED ? NULL : huge;
}

START_TEST(hugetlb_memory_gets_huge_pages_or_fails_for_lack_of_them)
{
	struct rig_pair pair = start_pair("mlx5");
	void *data = huge_pages(4 * MiB);
	struct ibv_mr *mr;

	if (madvise(data, 4 * MiB, MADV_POPULATE_READ) && errno == EFAULT) {
		expect_reg_error(pair, data, 4 * MiB, 0, EFAULT);
		emu_expect_line("lacks a page*pool of huge pages is full");
		return;
	}
	mr = register_memory(pair, data, 4 * MiB, 0);
	ck_assert_uint_eq(number_in(shown_key(mr->rkey), "page_size"), 2 * MiB);
}
END_TEST

/* The 2019 form misses the one break of a region of two runs, and takes them for one page. */
START_TEST(page_size_bug_of_2019_misplaces_data)
{
	struct rig_pair pair = start_pair("mlx5,pages=64K");
	uint8_t *data = fresh_pages(2 * MiB);
	unsigned int found = 0;
	struct ibv_mr *mr;

	register_memory(pair, data, 2 * MiB, RIG_ACCESS);
	emu_command("fault pgsz=2019");
	mr = register_memory(pair, data, 128 * KiB, RIG_ACCESS);
	ck_assert_uint_eq(number_in(shown_key(mr->rkey), "page_size"), 128 * KiB);
	write_fill(pair, mr->rkey, (uintptr_t)data, 128 * KiB, 1);
	rig_check_fill(data, 64 * KiB, 1);
	rig_check_zero(data + 64 * KiB, 64 * KiB);
	for (size_t at = 128 * KiB; at < 2 * MiB; at += 64 * KiB)
		found += !memcmp(data + at, pair.a->buf.data + 64 * KiB, 64 * KiB);
	ck_assert_uint_eq(found, 1);
}
END_TEST

static uint64_t translated(uint32_t key, const void *address)
{
	json_t *answer = emu_json("translate %#x %p --json", key, address);

	return strtoull(json_string_value(json_object_get(answer, "pa")), NULL, 0);
}

START_TEST(overlapping_regions_share_their_physical_pages)
{
	struct rig_pair pair = start_pair("hns");
	uint8_t *data = fresh_pages(16 * MiB), *byte = data + 9 * MiB + 5;
	struct ibv_mr *whole = register_memory(pair, data, 16 * MiB, RIG_ACCESS);
	struct ibv_mr *part = register_memory(pair, byte, 100, RIG_ACCESS);
	int status;

	ck_assert_uint_eq(translated(whole->lkey, byte), translated(part->lkey, byte));
	ck_assert_uint_eq(translated(whole->lkey, byte) % PAGE, 5);
	ck_assert_int_eq(emu_count_lines(emu_command("translate %#x %p", whole->lkey, byte),
					 "MTT entry 2304 of 4096 (root entry 1, table entry 256)"),
			 1);
	ck_assert_int_eq(emu_count_lines(emu_shell(&status, "rnicemu translate %#x %p 2>&1",
						   part->lkey, byte + 100),
					 "is outside key"),
			 1);
	ck_assert_int_eq(status, 1);
	RIG_OK(ibv_dereg_mr(whole));
	write_fill(pair, part->rkey, (uintptr_t)byte, 100, 1);
	rig_check_fill(byte, 100, 1);
}
END_TEST

START_TEST(rereg_changes_memory_rights_and_pd)
{
	struct rig_pair pair = start_pair(vendors[_i]);
	struct ibv_pd *pd = pair.b->dev->pd, *other = RIG_NEW(ibv_alloc_pd(pd->context));
	uint8_t *data = fresh_pages(8 * PAGE), *moved = data + 4 * PAGE;
	struct ibv_mr *mr = RIG_NEW(ibv_reg_mr(other, data, PAGE, IBV_ACCESS_REMOTE_READ));

	rdma(another_pair(pair), IBV_WR_RDMA_READ, mr->rkey, (uintptr_t)data, 8,
	     IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("rkey %#x is in PD *, and the queue is in PD", mr->rkey);
	RIG_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0));
	RIG_OK(ibv_dealloc_pd(other));
	rdma(another_pair(pair), IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)data, 8,
	     IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("lacks REMOTE_WRITE; the region has REMOTE_READ");
	ck_assert_int_eq(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, RIG_ACCESS),
			 IBV_REREG_MR_ERR_CMD);
	ck_assert_int_eq(errno, EACCES);
	emu_expect_line("pinned for reading");
	RIG_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS | IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
			    data, PAGE, RIG_ACCESS));
	write_fill(pair, mr->rkey, (uintptr_t)data, PAGE, 1);
	rig_check_fill(data, PAGE, 1);
	RIG_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, moved, 3 * PAGE, 0));
	write_fill(pair, mr->rkey, (uintptr_t)moved, 3 * PAGE, 2);
	rig_check_fill(moved, 3 * PAGE, 2);
	rdma(pair, IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)data, 8, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("%p + 8 is outside key %#x, which covers %p + 12288", data, mr->rkey,
			moved);
}
END_TEST

/* Page 0 is writable, page 1 read-only, page 2 inaccessible and page 3 unmapped. */
static const struct {
	size_t offset, length;
	unsigned int access;
	int mlx5, hns;
	const char *line;
} refusals[] = {
	{ 0, PAGE, IBV_ACCESS_REMOTE_WRITE, EINVAL, EINVAL, "need LOCAL_WRITE" },
	{ 0, PAGE, 1 << 12, EINVAL, EINVAL, "flags 0x1000 are unknown" },
	{ 0, SIZE_MAX, 0, EINVAL, ENOMEM, "wraps around" },
	{ 0, 16384 * GiB, 0, EINVAL, ENOMEM, "2^32 - 1 pages" },
	{ 0, 16383 * GiB, 0, ENOMEM, ENOMEM, "rnicemu holds at most" },
	{ 0, PAGE + 1, IBV_ACCESS_LOCAL_WRITE, EFAULT, ENOMEM, "1000 is not writable" },
	{ 0, 2 * PAGE + 1, 0, EFAULT, ENOMEM, "2000 is not readable" },
	{ 3 * PAGE, 1, 0, EFAULT, ENOMEM, "nothing is mapped at 0x*3000" },
};

START_TEST(bad_region_gets_the_kernels_error_and_a_reason)
{
	bool hns = _i % 2;
	size_t row = _i / 2;
	struct rig_pair pair = start_pair(vendors[hns]);
	uint8_t *data = fresh_pages(4 * PAGE);

	RIG_OK(mprotect(data + PAGE, PAGE, PROT_READ));
	RIG_OK(mprotect(data + 2 * PAGE, PAGE, PROT_NONE));
	RIG_OK(munmap(data + 3 * PAGE, PAGE));
	expect_reg_error(pair, data + refusals[row].offset, refusals[row].length,
			 refusals[row].access, hns ? refusals[row].hns : refusals[row].mlx5);
	emu_expect_line("%s", refusals[row].line);
	register_memory(pair, data, 2 * PAGE, IBV_ACCESS_REMOTE_READ);
}
END_TEST

START_TEST(region_that_fits_no_page_is_refused)
{
	struct ibv_pd *pd;
	uint8_t *data = fresh_pages(2 * MiB);

	emu_start("--nic mlx5,pages=2M,page_sizes=2M");
	pd = rig_open(NULL)->pd;
	RIG_NEW(ibv_reg_mr(pd, data, 2 * MiB, 0));
	ck_assert(!ibv_reg_mr_iova(pd, data, 2 * MiB, PAGE, 0) && errno == EINVAL);
	emu_expect_line("no page size fits: the smallest is 2 MiB*differ in bit 12");
	ck_assert(!ibv_reg_mr_iova(pd, data, 2 * MiB, 1, 0) && errno == EINVAL);
	emu_expect_line("must have the same offset in a 4 KiB page");
	ck_assert(!ibv_reg_mr(pd, data, 0, 0) && errno == EINVAL);
	emu_expect_line("the length must be from 1 byte");
}
END_TEST

START_TEST(mtt_runs_out_on_small_pages_and_not_on_huge_ones)
{
	uint8_t *data = fresh_pages(8 * MiB);
	struct ibv_pd *small, *huge;
	struct ibv_mr *mr;

	emu_start(
		"--nic %s,name=small,mtt_entries=1024 --nic %s,name=huge,mtt_entries=1024,pages=2M",
		vendors[_i], vendors[_i]);
	small = rig_open("small")->pd;
	huge = rig_open("huge")->pd;
	ck_assert(!ibv_reg_mr(small, data, 8 * MiB, 0) && errno == ENOMEM);
	emu_expect_line("needs 2048 MTT entries, and 1024 of 1024 are free");
	RIG_NEW(ibv_reg_mr(huge, data, 8 * MiB, 0));
	mr = RIG_NEW(ibv_reg_mr(small, data, 4 * MiB, 0));
	ck_assert(!ibv_reg_mr(small, data, 1, 0) && errno == ENOMEM);
	RIG_OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, data + 4 * MiB, 4 * MiB, 0));
	RIG_OK(ibv_dereg_mr(mr));
	RIG_NEW(ibv_reg_mr(small, data, 4 * MiB, 0));
}
END_TEST

START_TEST(huge_untouched_region_commits_nothing_and_costs_little)
{
	struct rig_pair pair = start_pair("hns,page_sizes=4K");
	uint8_t *data = fresh_pages(16 * GiB + PAGE), *last = data + 16 * GiB - PAGE;
	uint64_t daemon = memory_status(emu_pid(), "VmHWM"), own = memory_status(getpid(), "VmRSS");
	struct ibv_mr *mr = register_memory(pair, data, 16 * GiB, RIG_ACCESS);

	ck_assert_uint_lt(memory_status(emu_pid(), "VmHWM") - daemon, 32 * (16 * GiB / PAGE));
	write_fill(pair, mr->rkey, (uintptr_t)last, PAGE, 1);
	rig_check_fill(last, PAGE, 1);
	ck_assert_uint_lt(memory_status(getpid(), "VmRSS"), own + 16 * MiB);
	RIG_OK(ibv_dereg_mr(mr));
	expect_reg_error(pair, data, 16 * GiB + 1, 0, ERANGE);
	emu_expect_line("4194305 MTT entries are more than HIP08's two levels");
}
END_TEST

/* Root is not held to the limit. */
static void limit_memlock(rlim_t bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3];

	RIG_OK(syscall(SYS_capget, &header, caps));
	caps[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	RIG_OK(syscall(SYS_capset, &header, caps));
	RIG_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }));
}

START_TEST(memlock_counts_queues_and_each_overlap)
{
	uint8_t *data = fresh_pages(MiB);
	struct rig_dev *dev;
	struct ibv_mr *mr;

	emu_start("--nic %s,memlock=%s", vendors[_i % 2], _i / 2 ? "64K" : "rlimit");
	dev = rig_open(NULL);
	if (_i / 2 == 0)
		limit_memlock(64 * KiB);
	ck_assert(!ibv_create_cq(dev->context, 4096, NULL, NULL, 0) && errno == ENOMEM);
	emu_expect_line("create_cq*passes the memlock limit of 64 KiB");
	mr = RIG_NEW(ibv_reg_mr(dev->pd, data, 32 * KiB, 0));
	RIG_NEW(ibv_reg_mr(dev->pd, data + 1, 28 * KiB, 0));
	ck_assert(!ibv_reg_mr(dev->pd, data, 1, 0) && errno == ENOMEM);
	emu_expect_line("4 KiB more, with 64 KiB already pinned");
	RIG_OK(ibv_dereg_mr(mr));
	RIG_NEW(ibv_reg_mr(dev->pd, data, 32 * KiB, 0));
}
END_TEST

START_TEST(memlock_of_zero_is_eperm_on_mlx5_and_enomem_on_hns)
{
	struct rig_dev *dev;

	emu_start("--nic %s,memlock=rlimit", vendors[_i]);
	dev = rig_open(NULL);
	limit_memlock(0);
	ck_assert(!ibv_reg_mr(dev->pd, fresh_pages(1), 1, 0) && errno == (_i ? ENOMEM : EPERM));
}
END_TEST

START_TEST(memlock_is_only_reported_by_default_and_once)
{
	struct rig_dev *dev;

	emu_start("--nic mlx5 --nic hns");
	dev = rig_open("mlx5_0");
	limit_memlock(64 * KiB);
	RIG_NEW(ibv_reg_mr(dev->pd, fresh_pages(MiB), 64 * KiB, 0));
	emu_expect_silence();
	RIG_NEW(ibv_reg_mr(dev->pd, fresh_pages(MiB), 1, 0));
	RIG_NEW(ibv_reg_mr(rig_open("hns_0")->pd, fresh_pages(MiB), MiB, 0));
	ck_assert_int_eq(emu_count_lines(emu_stderr(), "memlock limit of 64 KiB"), 1);
}
END_TEST

/* Unless the daemon is root's, it then has neither process_vm_writev nor the list of mappings. */
START_TEST(undumpable_process_can_still_register)
{
	uint8_t *data = fresh_pages(4 * MiB);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;
	struct rig_dev *dev;

	emu_start("--nic mlx5");
	dev = rig_open(NULL);
	RIG_OK(prctl(PR_SET_DUMPABLE, 0));
	pair = rig_pair(dev, dev, &config);
	write_fill(pair, register_memory(pair, data, 4 * MiB, RIG_ACCESS)->rkey, (uintptr_t)data,
		   9000, 1);
	rig_check_fill(data, 9000, 1);
	RIG_OK(munmap(data, 4 * MiB));
	expect_reg_error(pair, data, PAGE, 0, EFAULT);
}
END_TEST

static bool child_can_touch(const volatile uint8_t *byte)
{
	pid_t child = fork();
	int status;

	if (!child) {
		prctl(PR_SET_DUMPABLE, 0);
		signal(SIGSEGV, SIG_DFL);
		_exit(*byte);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	return !WIFSIGNALED(status);
}

START_TEST(fork_protection_takes_whole_pages_from_the_child)
{
	uint8_t *data = fresh_pages(2 * PAGE);
	struct rig_pair pair;
	struct ibv_mr *mr;
	void *huge;

	RIG_OK(ibv_fork_init());
	pair = start_pair("mlx5");
	mr = register_memory(pair, data, PAGE / 2, RIG_ACCESS);
	ck_assert(!child_can_touch(data + PAGE / 2));
	ck_assert(child_can_touch(data + PAGE));
	write_fill(pair, mr->rkey, (uintptr_t)data, 100, 1);
	rig_check_fill(data, 100, 1);

	huge = huge_pages(2 * MiB);
	if (huge)
		expect_reg_error(pair, (char *)huge + PAGE, PAGE, RIG_ACCESS, EINVAL);
}
END_TEST

/* Linux's writable_file_mapping_allowed(). */
static const struct {
	int sharing;
	unsigned int access;
	int error;
} disk_mappings[] = {
	{ MAP_SHARED, RIG_ACCESS, EFAULT },
	{ MAP_SHARED, IBV_ACCESS_REMOTE_READ, 0 },
	{ MAP_SHARED, RIG_ACCESS | IBV_ACCESS_ON_DEMAND, 0 },
	{ MAP_PRIVATE, RIG_ACCESS, 0 },
};

START_TEST(a_file_on_disk_is_not_pinned_for_shared_writing)
{
	struct rig_pair pair = start_pair("mlx5");
	int fd = open(xasprintf("%s/file", emu_dir()), O_CREAT | O_RDWR, 0600);
	struct statfs where;
	void *data;

	RIG_OK(fstatfs(fd, &where));
	if (where.f_type == TMPFS_MAGIC)
		test_skip("the folder for temporary files is in memory");
	RIG_OK(ftruncate(fd, PAGE));
	data = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, disk_mappings[_i].sharing, fd, 0);
	if (!disk_mappings[_i].error) {
		register_memory(pair, data, PAGE, disk_mappings[_i].access);
		return;
	}
	expect_reg_error(pair, data, PAGE, disk_mappings[_i].access, disk_mappings[_i].error);
	emu_expect_line("a file on disk");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("regions");

	ADD_ROWS(suite, layout_decides_the_page_size_and_data_still_arrives, layouts);
	ADD_TEST(suite, random_layouts_carry_data_at_any_offset_and_iova);
	if (huge_pages(2 * MiB))
		ADD_TEST(suite, hugetlb_memory_gets_huge_pages_or_fails_for_lack_of_them);
	ADD_TEST(suite, page_size_bug_of_2019_misplaces_data);
	ADD_TEST(suite, overlapping_regions_share_their_physical_pages);
	ADD_ROWS(suite, rereg_changes_memory_rights_and_pd, vendors);
	test_add(suite, bad_region_gets_the_kernels_error_and_a_reason, 2 * ARRAY_SIZE(refusals));
	ADD_TEST(suite, region_that_fits_no_page_is_refused);
	ADD_ROWS(suite, mtt_runs_out_on_small_pages_and_not_on_huge_ones, vendors);
	ADD_TEST(suite, huge_untouched_region_commits_nothing_and_costs_little);
	test_add(suite, memlock_counts_queues_and_each_overlap, 2 * ARRAY_SIZE(vendors));
	ADD_ROWS(suite, memlock_of_zero_is_eperm_on_mlx5_and_enomem_on_hns, vendors);
	ADD_TEST(suite, memlock_is_only_reported_by_default_and_once);
	ADD_TEST(suite, undumpable_process_can_still_register);
	ADD_TEST(suite, fork_protection_takes_whole_pages_from_the_child);
	ADD_ROWS(suite, a_file_on_disk_is_not_pinned_for_shared_writing, disk_mappings);
	return suite;
}
