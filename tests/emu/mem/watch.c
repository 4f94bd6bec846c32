/* Registered memory that is released by calls which no wrapper sees. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/memory.h"

#define SIZE (64 * KiB)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static struct rig_pair pair;

/* A userfaultfd of the test's own. */
static int open_monitor(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);

	if (fd < 0 || ioctl(fd, UFFDIO_API, &api) ||
	    !(api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP))
		test_skip("there is no userfaultfd with write protection here");
	return fd;
}

static void start(void)
{
	close(open_monitor());
	pair = start_pair("mlx5");
}

static uint8_t *map(int flags)
{
	uint8_t *data = mmap(NULL, SIZE, READ_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(data, MAP_FAILED);
	return data;
}

static struct ibv_mr *fill_and_register(uint8_t *data)
{
	rig_fill(data, SIZE, 1);
	return register_memory(pair, data, SIZE, RIG_ACCESS);
}

static void check_shared(const struct ibv_mr *mr, uint64_t seed)
{
	write_fill(pair, mr->rkey, (uintptr_t)mr->addr, SIZE, seed);
	rig_check_fill(mr->addr, SIZE, seed);
}

/* The region's address has a new owner, with whom it must share nothing. */
static void check_parted(const struct ibv_mr *old)
{
	uintptr_t address = (uintptr_t)old->addr;

	rig_fill(old->addr, SIZE, 2);
	write_fill(pair, old->rkey, address, SIZE, 3);
	rig_check_fill(old->addr, SIZE, 2);
	emu_expect_line("DMA wrote to %p, which was unmapped or freed", old->addr);
	check_shared(register_memory(pair, old->addr, SIZE, RIG_ACCESS), 4);
	read_fill(pair, old->rkey, address, SIZE, 3);
}

static void map_raw(uint8_t *data, int flags)
{
	ck_assert_int_eq(syscall(SYS_mmap, data, SIZE, READ_WRITE, ANONYMOUS | flags, -1, 0),
			 (long)data);
}

static void unmap(uint8_t *data)
{
	RIG_OK(syscall(SYS_munmap, data, SIZE));
	map_raw(data, MAP_FIXED_NOREPLACE);
}

static void map_over(uint8_t *data)
{
	map_raw(data, MAP_FIXED);
}

static void move(uint8_t *from, uint8_t *to, int flags)
{
	ck_assert_int_eq(
		syscall(SYS_mremap, from, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to),
		(long)to);
}

static void move_away(uint8_t *data)
{
	move(data, map(MAP_PRIVATE), 0);
	map_raw(data, MAP_FIXED_NOREPLACE);
}

static void move_only_the_pages(uint8_t *data)
{
	move(data, map(MAP_PRIVATE), MREMAP_DONTUNMAP);
}

static void move_over(uint8_t *data)
{
	move(map(MAP_PRIVATE), data, 0);
}

static void drop(uint8_t *data)
{
	RIG_OK(syscall(SYS_madvise, data, SIZE, MADV_DONTNEED));
}

static void punch_hole(uint8_t *data)
{
	RIG_OK(syscall(SYS_madvise, data, SIZE, MADV_REMOVE));
}

static void free_lazily(uint8_t *data)
{
	RIG_OK(syscall(SYS_madvise, data, SIZE, MADV_FREE));
}

static const struct {
	int flags;
	void (*call)(uint8_t *data);
} releasing_calls[] = {
	{ MAP_PRIVATE, unmap }, { MAP_SHARED, unmap }, { MAP_PRIVATE, map_over },
	{ MAP_PRIVATE, move_away }, { MAP_PRIVATE, move_only_the_pages }, { MAP_PRIVATE, move_over },
	{ MAP_PRIVATE, drop }, { MAP_SHARED, punch_hole },
}, keeping_calls[] = { { MAP_SHARED, drop }, { MAP_PRIVATE, free_lazily } };

START_TEST(raw_call_parts_a_region_from_its_address)
{
	struct ibv_mr *mr;

	start();
	mr = fill_and_register(map(releasing_calls[_i].flags));
	releasing_calls[_i].call(mr->addr);
	check_parted(mr);
}
END_TEST

START_TEST(raw_advice_that_drops_no_pinned_page_leaves_it_shared)
{
	struct ibv_mr *mr;

	start();
	mr = fill_and_register(map(keeping_calls[_i].flags));
	keeping_calls[_i].call(mr->addr);
	check_shared(mr, 2);
	emu_expect_silence();
}
END_TEST

START_TEST(read_of_content_that_went_unseen_fails)
{
	struct ibv_mr *mr;

	start();
	mr = fill_and_register(map(MAP_PRIVATE));
	unmap(mr->addr);
	rdma(pair, IBV_WR_RDMA_READ, mr->rkey, (uintptr_t)mr->addr, SIZE, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("DMA fails to read %p*gone before rnicemu could copy them", mr->addr);
}
END_TEST

START_TEST(lowered_break_parts_a_region_from_its_address)
{
	struct ibv_mr *mr;
	uint8_t *data;

	start();
	sbrk((intptr_t)(-(uintptr_t)sbrk(0) % PAGE));
	data = sbrk(SIZE);
	mr = fill_and_register(data);
	ck_assert_ptr_eq(sbrk(-(intptr_t)SIZE), data + SIZE);
	ck_assert_ptr_eq(sbrk(SIZE), data);
	check_parted(mr);
}
END_TEST

static uint8_t *page_within(uint8_t *bytes)
{
	return (uint8_t *)align_up((uintptr_t)bytes + 1, PAGE);
}

static void run_thread(void *(*function)(void *), void *arg, void **result)
{
	pthread_t thread;

	RIG_OK(pthread_create(&thread, NULL, function, arg));
	RIG_OK(pthread_join(thread, result));
}

static void *shrink_own_heap(void *unused)
{
	void *volatile chunks[32], *volatile for_the_region = malloc(SIZE);
	uint8_t *volatile whole;
	struct ibv_mr *mr;

	for (size_t i = 0; i < ARRAY_SIZE(chunks); i++)
		chunks[i] = malloc(SIZE + 2 * PAGE);
	free(for_the_region);
	mr = fill_and_register(page_within(chunks[20]));
	for (size_t i = ARRAY_SIZE(chunks); i--;)
		free(chunks[i]);
	mallopt(M_MMAP_THRESHOLD, 16 * MiB);
	whole = malloc(ARRAY_SIZE(chunks) * SIZE);
	ck_assert(whole < (uint8_t *)mr->addr &&
		  (uint8_t *)mr->addr + SIZE < whole + ARRAY_SIZE(chunks) * SIZE);
	check_parted(mr);
	return NULL;
}

START_TEST(heap_of_another_thread_parts_a_region_when_it_shrinks)
{
	test_need_glibc_allocator();
	start();
	run_thread(shrink_own_heap, NULL, NULL);
}
END_TEST

START_TEST(trimming_inside_the_heap_parts_a_region)
{
	void *volatile chunk, *volatile above;
	struct ibv_mr *mr;

	test_need_glibc_allocator();
	start();
	chunk = malloc(SIZE + 3 * PAGE);
	above = malloc(SIZE + 3 * PAGE);
	mr = fill_and_register(page_within(chunk) + PAGE);
	free(chunk);
	malloc_trim(0);
	chunk = malloc(SIZE + 3 * PAGE);
	ck_assert_ptr_eq(page_within(chunk) + PAGE, mr->addr);
	check_parted(mr);
	free(above);
}
END_TEST

/* The second thread gets the stack that the first one left. */
static void *use_stack(void *old)
{
	uint8_t bytes[4 * SIZE], *data = page_within(bytes);
	struct ibv_mr *mr = old;

	if (!mr)
		return fill_and_register(data);
	if (data != mr->addr)
		test_skip("the second thread's buffer is elsewhere, as under a sanitizer");
	check_parted(mr);
	return NULL;
}

START_TEST(exit_of_a_thread_parts_a_region_from_its_stack)
{
	void *mr;

	start();
	run_thread(use_stack, NULL, &mr);
	run_thread(use_stack, mr, NULL);
}
END_TEST

/* The daemon goes through such a range in steps, and the WRITE comes before the last. */
START_TEST(end_of_a_huge_region_is_parted_at_once)
{
	const size_t size = 16 * GiB;
	uint8_t *data, *end;
	struct ibv_mr *mr;

	start();
	data = fresh_pages(size);
	end = data + size - SIZE;
	mr = register_memory(pair, data, size, RIG_ACCESS);
	RIG_OK(syscall(SYS_madvise, data, size, MADV_DONTNEED));
	write_fill(pair, mr->rkey, (uintptr_t)end, SIZE, 1);
	rig_check_zero(end, SIZE);
	check_shared(register_memory(pair, end, SIZE, RIG_ACCESS), 2);
}
END_TEST

START_TEST(writes_in_flight_succeed_and_miss_the_next_mapping)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	uint8_t *data;

	start();
	sge = rig_sge(&pair.a->buf, 0, SIZE);
	wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);
	data = fresh_pages(2 * SIZE) + SIZE;
	rig_fill(pair.a->buf.data, SIZE, 1);
	for (int round = 0; round < 200; round++) {
		struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

		wr.wr.rdma.remote_addr = (uintptr_t)data;
		wr.wr.rdma.rkey = mr->rkey;
		for (int i = 0; i < 16; i++)
			rig_post(pair.a, &wr);
		(round % 2 ? unmap : drop)(data);
		for (int i = 0; i < 16; i++)
			rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		rig_check_zero(data, SIZE);
		RIG_OK(ibv_dereg_mr(mr));
	}
	ck_assert_int_eq(emu_count_lines(emu_log(), "DMA cannot"), 0);
}
END_TEST

/* Each thread's new mapping tends to land where another's has just been. */
static void *churn_mappings(void *arg)
{
	struct rig_pair own = *(struct rig_pair *)arg;

	for (uint64_t round = 0; round < 500; round++) {
		uint8_t *data = map(MAP_PRIVATE);
		struct ibv_mr *mr = register_memory(own, data, SIZE, RIG_ACCESS);

		write_fill(own, mr->rkey, (uintptr_t)data, PAGE, round);
		rig_check_fill(data, PAGE, round);
		RIG_OK(ibv_dereg_mr(mr));
		RIG_OK(munmap(data, SIZE));
	}
	return NULL;
}

START_TEST(late_event_spares_the_next_region_at_its_address)
{
	struct rig_pair pairs[4];
	pthread_t threads[ARRAY_SIZE(pairs)];

	start();
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		pairs[i] = another_pair(pair);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		RIG_OK(pthread_create(&threads[i], NULL, churn_mappings, &pairs[i]));
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		RIG_OK(pthread_join(threads[i], NULL));
	ck_assert_int_eq(emu_count_lines(emu_log(), "unmapped or freed"), 0);
}
END_TEST

static int monitor(int fd, unsigned long request, uint8_t *data)
{
	struct uffdio_register argument = { .range = { (uintptr_t)data, SIZE },
					    .mode = UFFDIO_REGISTER_MODE_MISSING };

	return ioctl(fd, request, &argument);
}

/* Like libfabric's, this monitor handles no faults, since pinned pages are present. */
START_TEST(programs_own_monitor_gets_its_range_in_either_order)
{
	const size_t apart = 2 * MiB;
	bool monitor_first = _i;
	struct ibv_mr *mrs[3];
	uint8_t *data, *middle;
	int fd;

	start();
	fd = open_monitor();
	data = fresh_pages(3 * apart);
	middle = data + apart;
	if (monitor_first) {
		memset(middle, 0, SIZE);
		RIG_OK(monitor(fd, UFFDIO_REGISTER, middle));
	}
	for (size_t i = 0; i < ARRAY_SIZE(mrs); i++)
		mrs[i] = register_memory(pair, data + i * apart, SIZE, RIG_ACCESS);
	if (!monitor_first)
		RIG_OK(monitor(fd, UFFDIO_REGISTER, middle));
	ck_assert(monitor(open_monitor(), UFFDIO_REGISTER, middle) && errno == EBUSY);
	rig_check_zero(middle, SIZE);
	check_shared(mrs[1], 1);

	unmap(data);
	check_parted(mrs[0]);
	RIG_OK(monitor(fd, UFFDIO_UNREGISTER, middle));
	unmap(middle);
	check_parted(mrs[1]);
}
END_TEST

START_TEST(wrappers_guard_the_range_of_another_monitor)
{
	struct ibv_mr *mr;

	start();
	mr = fill_and_register(map(MAP_PRIVATE));
	RIG_OK(monitor(open_monitor(), UFFDIO_REGISTER, mr->addr));
	RIG_OK(munmap(mr->addr, SIZE));
	map_raw(mr->addr, MAP_FIXED_NOREPLACE);
	check_parted(mr);
}
END_TEST

static long count_mappings(void)
{
	return strtol(emu_shell(NULL, "wc -l </proc/%d/maps", getpid()), NULL, 10);
}

START_TEST(regions_do_not_split_their_mapping)
{
	const size_t count = 1000, size = 2 * count * PAGE;
	uint8_t *data;
	long before;

	start();
	data = fresh_pages(size);
	before = count_mappings();
	for (size_t i = 0; i < count; i++)
		register_memory(pair, data + 2 * i * PAGE, PAGE, RIG_ACCESS);
	ck_assert_int_lt(count_mappings() - before, count / 20);
	ck_assert_int_ne(syscall(SYS_mremap, data, size, 2 * size, MREMAP_MAYMOVE), -1);
}
END_TEST

START_TEST(mremap_takes_a_watched_mapping_with_its_later_neighbour)
{
	uint8_t *data;

	start();
	data = fresh_pages(2 * SIZE);
	RIG_OK(mprotect(data + SIZE, SIZE, PROT_NONE));
	fill_and_register(data);
	map_raw(data + SIZE, MAP_FIXED | MAP_NORESERVE);
	data = mremap(data, 2 * SIZE, 4 * SIZE, MREMAP_MAYMOVE);
	ck_assert_ptr_ne(data, MAP_FAILED);
	rig_check_fill(data, SIZE, 1);
}
END_TEST

START_TEST(process_with_very_many_mappings_is_told_once_that_no_more_are_watched)
{
	const size_t count = 34000;
	uint8_t *data;

	start();
	data = fresh_pages(count * PAGE);
	for (size_t i = 0; i < count; i += 2)
		RIG_OK(mprotect(data + i * PAGE, PAGE, PROT_READ));
	/* The daemon counts them after every few thousand that it is to watch. */
	for (int i = 0; i < 3; i++)
		register_memory(pair, data, 5000 * PAGE, IBV_ACCESS_REMOTE_READ);
	ck_assert_int_eq(emu_count_lines(emu_stderr(), "has over * mappings"), 1);
}
END_TEST

START_TEST(fork_child_releases_only_its_own_pages)
{
	struct ibv_mr *mr;
	pid_t child;
	int status;

	start();
	mr = fill_and_register(map(MAP_PRIVATE));
	child = fork();
	if (!child)
		_exit(syscall(SYS_munmap, mr->addr, SIZE) != 0);
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
	check_shared(mr, 2);
	unmap(mr->addr);
	check_parted(mr);
}
END_TEST

START_TEST(release_does_not_wait_for_a_dead_daemon)
{
	struct ibv_mr *mr;

	start();
	mr = fill_and_register(map(MAP_PRIVATE));
	emu_kill(SIGKILL);
	unmap(mr->addr);
	rig_check_zero(mr->addr, SIZE);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("watch");

	ADD_ROWS(suite, raw_call_parts_a_region_from_its_address, releasing_calls);
	ADD_ROWS(suite, raw_advice_that_drops_no_pinned_page_leaves_it_shared, keeping_calls);
	ADD_TEST(suite, read_of_content_that_went_unseen_fails);
	ADD_TEST(suite, lowered_break_parts_a_region_from_its_address);
	ADD_TEST(suite, heap_of_another_thread_parts_a_region_when_it_shrinks);
	ADD_TEST(suite, trimming_inside_the_heap_parts_a_region);
	ADD_TEST(suite, exit_of_a_thread_parts_a_region_from_its_stack);
	ADD_TEST(suite, end_of_a_huge_region_is_parted_at_once);
	ADD_TEST(suite, writes_in_flight_succeed_and_miss_the_next_mapping);
	ADD_TEST(suite, late_event_spares_the_next_region_at_its_address);
	test_add(suite, programs_own_monitor_gets_its_range_in_either_order, 2);
	ADD_TEST(suite, wrappers_guard_the_range_of_another_monitor);
	ADD_TEST(suite, regions_do_not_split_their_mapping);
	ADD_TEST(suite, mremap_takes_a_watched_mapping_with_its_later_neighbour);
	ADD_TEST(suite, process_with_very_many_mappings_is_told_once_that_no_more_are_watched);
	ADD_TEST(suite, fork_child_releases_only_its_own_pages);
	ADD_TEST(suite, release_does_not_wait_for_a_dead_daemon);
	return suite;
}
