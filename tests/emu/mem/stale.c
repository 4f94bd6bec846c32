/* Memory that goes away while it is registered. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/memory.h"

#define SIZE (256 * KiB)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* A way to get SIZE bytes, and one to lose them. */
struct way {
	uint8_t *(*get)(void);
	void (*lose)(uint8_t *data);
};

/* Zeroed pages where `data` was, unless it has been replaced already. */
static uint8_t *map_again(uintptr_t data)
{
	uintptr_t start = align_down(data, PAGE);
	void *mapped = mmap((void *)start, align_up(data + SIZE, PAGE) - start, READ_WRITE,
			    ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	if (mapped == MAP_FAILED && errno != EEXIST)
		rig_fail("mmap: %m");
	return (uint8_t *)data;
}

static uint8_t *get_pages(void)
{
	return fresh_pages(SIZE);
}

static void unmap(uint8_t *data)
{
	RIG_OK(munmap(data, SIZE));
}

static void map_over(uint8_t *data)
{
	ck_assert_ptr_eq(mmap(data, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0), data);
}

static void move_away(uint8_t *data)
{
	ck_assert_ptr_ne(mremap(data, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, get_pages()),
			 MAP_FAILED);
}

static void move_over(uint8_t *data)
{
	ck_assert_ptr_eq(mremap(get_pages(), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, data),
			 data);
}

static uint8_t *attach(void *address, int flags)
{
	int id = shmget(IPC_PRIVATE, SIZE, 0600);
	void *data = shmat(id, address, flags);

	RIG_OK(shmctl(id, IPC_RMID, NULL));
	return data;
}

static uint8_t *get_segment(void)
{
	return attach(NULL, 0);
}

static void detach(uint8_t *data)
{
	RIG_OK(shmdt(data));
}

static void attach_over(uint8_t *data)
{
	ck_assert_ptr_eq(attach(data, SHM_REMAP), data);
}

static void drop(uint8_t *data)
{
	RIG_OK(madvise(data, SIZE, MADV_DONTNEED));
}

static uint8_t *get_shared_pages(void)
{
	return mmap(NULL, SIZE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void punch_hole(uint8_t *data)
{
	RIG_OK(madvise(data, SIZE, MADV_REMOVE));
}

static int file;

static uint8_t *get_file_pages(void)
{
	file = memfd_create("pages", 0);
	RIG_OK(ftruncate(file, PAGE + SIZE));
	return mmap(NULL, SIZE, READ_WRITE, MAP_SHARED, file, PAGE);
}

static void punch_file(uint8_t *data)
{
	RIG_OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, PAGE, SIZE));
}

static void truncate_file(uint8_t *data)
{
	RIG_OK(ftruncate(file, PAGE));
	RIG_OK(ftruncate(file, PAGE + SIZE));
}

static void truncate_path(uint8_t *data)
{
	RIG_OK(truncate(xasprintf("/proc/self/fd/%d", file), 0));
	RIG_OK(ftruncate(file, PAGE + SIZE));
}

static const struct way by_system_call[] = {
	{ get_pages, drop },
	{ get_shared_pages, punch_hole },
	{ get_pages, unmap },
	{ get_pages, map_over },
	{ get_pages, move_away },
	{ get_pages, move_over },
	{ get_pages, attach_over },
	{ get_segment, detach },
	{ get_file_pages, punch_file },
	{ get_file_pages, truncate_file },
	{ get_file_pages, truncate_path },
};

static void *volatile moved;

static uint8_t *get_mapped_chunk(void)
{
	mallopt(M_MMAP_THRESHOLD, SIZE / 2);
	mallopt(M_TOP_PAD, 0);
	malloc_trim(0);
	return malloc(SIZE);
}

static uint8_t *get_aligned_chunk(void)
{
	free(get_mapped_chunk());
	return aligned_alloc(PAGE, SIZE);
}

/* The margin in front stays in the heap when its top is trimmed. */
#define MARGIN (4 * PAGE)

/* A small chunk that came from the top later, as for a region, would keep it from being trimmed. */
static void leave_room_below_the_top(void)
{
	static void *volatile room, *volatile fence;

	if (fence)
		return;
	room = malloc(SIZE / 4);
	fence = malloc(SIZE / 4);
	free(room);
}

static uint8_t *get_heap_chunk(void)
{
	uint8_t *chunk;

	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TOP_PAD, 0);
	leave_room_below_the_top();
	chunk = malloc(MARGIN + SIZE);
	return chunk + MARGIN;
}

static void free_chunk(uint8_t *data)
{
	free(data);
}

static void free_heap_chunk(uint8_t *data)
{
	free(data - MARGIN);
}

static void grow_chunk(uint8_t *data)
{
	uintptr_t end = align_up((uintptr_t)data + SIZE, PAGE);

	/* With this page taken, by us or by another, the chunk has to move. */
	(void)mmap((void *)end, PAGE, PROT_NONE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	moved = realloc(data, 64 * SIZE);
}

static const struct way by_allocator[] = {
	{ get_mapped_chunk, free_chunk },
	{ get_aligned_chunk, free_chunk },
	{ get_mapped_chunk, grow_chunk },
	{ get_heap_chunk, free_heap_chunk },
};

static void check_orphaned(struct rig_pair pair, const struct way *way)
{
	uint8_t *data = way->get();
	uintptr_t address = (uintptr_t)data;
	struct ibv_mr *old = register_memory(pair, data, SIZE, RIG_ACCESS), *new;

	rig_fill(data, SIZE, 1);
	way->lose(data);
	data = map_again(address);
	/* A heap chunk's last page is not its own, and its content is not kept. */
	read_fill(pair, old->rkey, address, way->get == get_heap_chunk ? SIZE - PAGE : SIZE, 1);
	write_fill(pair, old->rkey, address, SIZE, 2);
	rig_check_zero(data, SIZE);
	emu_expect_line("DMA read from %#lx, which was unmapped or freed", (unsigned long)address);

	new = register_memory(pair, data, SIZE, RIG_ACCESS);
	write_fill(pair, new->rkey, address, SIZE, 3);
	rig_check_fill(data, SIZE, 3);
	read_fill(pair, old->rkey, address, SIZE, 2);
	RIG_OK(ibv_dereg_mr(old));
	read_fill(pair, new->rkey, address, SIZE, 3);
}

START_TEST(nic_keeps_pages_that_are_unmapped)
{
	check_orphaned(start_pair("mlx5"), &by_system_call[_i]);
}
END_TEST

START_TEST(nic_keeps_pages_that_are_freed)
{
	test_need_glibc_allocator();
	check_orphaned(start_pair("mlx5"), &by_allocator[_i]);
}
END_TEST

static void deny_userfaultfd(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(steps), steps };

	RIG_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	RIG_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0));
}

START_TEST(sandbox_without_userfaultfd_keeps_the_wrappers_and_is_told_once)
{
	deny_userfaultfd();
	check_orphaned(start_pair("mlx5"), &by_system_call[_i]);
	ck_assert_int_eq(emu_count_lines(emu_stderr(),
					 "cannot have a userfaultfd (Operation not permitted)"),
			 1);
}
END_TEST

/* With no watch, only the preload's own connection stands between the munmap and the new owner. */
START_TEST(vfork_child_leaves_its_parents_tracking_alone)
{
	struct rig_pair pair;
	uint8_t *data = get_pages();
	struct ibv_mr *mr;
	char *path;
	pid_t child;
	int status;

	deny_userfaultfd();
	pair = start_pair("mlx5");
	mr = register_memory(pair, data, SIZE, RIG_ACCESS);
	path = "/sys/class/infiniband/mlx5_0/ports/1/state";
	child = vfork(); // NOLINT(*vfork*)
	if (!child) {
		if (_i)
			closefrom(STDERR_FILENO + 1); // NOLINT(*Vfork*)
		_exit(open(path, O_RDONLY) < 0);      // NOLINT(*Vfork*)
	}
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
	unmap(data);
	map_again((uintptr_t)data);
	write_fill(pair, mr->rkey, (uintptr_t)data, SIZE, 1);
	rig_check_zero(data, SIZE);
}
END_TEST

START_TEST(chunk_that_stays_in_the_heap_stays_shared_until_it_is_trimmed)
{
	test_need_glibc_allocator();
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = get_heap_chunk(), *volatile above = get_heap_chunk();
	uintptr_t address = (uintptr_t)data;
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	free_heap_chunk(data);
	data = get_heap_chunk();
	ck_assert_uint_eq((uintptr_t)data, address);
	write_fill(pair, mr->rkey, address, SIZE, 1);
	rig_check_fill(data, SIZE, 1);
	free_heap_chunk(data);
	free_heap_chunk(above);
	data = map_again(address);
	write_fill(pair, mr->rkey, address, SIZE, 2);
	rig_check_zero(data, SIZE);
}
END_TEST

START_TEST(chunk_that_shrinks_in_place_loses_only_its_tail)
{
	test_need_glibc_allocator();
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = get_mapped_chunk();
	uintptr_t address = (uintptr_t)data;
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	data = realloc(data, SIZE / 2);
	ck_assert_uint_eq((uintptr_t)data, address);
	write_fill(pair, mr->rkey, address, SIZE, 1);
	rig_check_fill(data, SIZE / 2, 1);
	read_fill(pair, mr->rkey, address, SIZE, 1);
	free(data);
}
END_TEST

START_TEST(pages_that_stay_are_still_shared)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = get_pages();
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	ck_assert(munmap(data + 1, PAGE) && errno == EINVAL);
	ck_assert(mmap(data, SIZE, READ_WRITE, MAP_PRIVATE | MAP_FIXED, -1, 0) == MAP_FAILED &&
		  errno == EBADF);
	RIG_OK(munmap(data, PAGE));
	ck_assert_ptr_eq(mremap(data + PAGE, SIZE - PAGE, 2 * PAGE, MREMAP_MAYMOVE), data + PAGE);
	write_fill(pair, mr->rkey, (uintptr_t)data + PAGE, 2 * PAGE, 1);
	rig_check_fill(data + PAGE, 2 * PAGE, 1);
	ck_assert_int_eq(emu_count_lines(emu_log(), "unmapped"), 0);
	write_fill(pair, mr->rkey, (uintptr_t)data, SIZE, 2);
	read_fill(pair, mr->rkey, (uintptr_t)data, SIZE, 2);
	emu_expect_line("DMA wrote to %p", data);
}
END_TEST

START_TEST(advice_that_drops_no_page_leaves_it_shared)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *areas[] = { get_shared_pages(), get_pages() };
	const struct ibv_mr *mrs[] = { register_memory(pair, areas[0], SIZE, RIG_ACCESS),
				       register_memory(pair, areas[1], SIZE, RIG_ACCESS) };

	drop(areas[0]);
	ck_assert(madvise(areas[1], SIZE, MADV_REMOVE) && errno == EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
		write_fill(pair, mrs[i]->rkey, (uintptr_t)areas[i], SIZE, 1);
		rig_check_fill(areas[i], SIZE, 1);
	}
	emu_expect_silence();
}
END_TEST

static void resize_in_place(uint8_t *data)
{
	ck_assert_ptr_eq(mremap(data, 2 * SIZE, SIZE, MREMAP_MAYMOVE), data);
	ck_assert_ptr_eq(mremap(data, SIZE, 2 * SIZE, MREMAP_MAYMOVE), data);
}

static uint8_t *get_twice_the_pages(void)
{
	return fresh_pages(2 * SIZE);
}

static uint8_t *get_locked_pages(void)
{
	uint8_t *data = get_pages();

	RIG_OK(syscall(SYS_mlock, data, PAGE));
	return data;
}

static void drop_raw(uint8_t *data)
{
	RIG_OK(syscall(SYS_madvise, data, SIZE, MADV_DONTNEED));
}

static void fail_to_drop(uint8_t *data)
{
	ck_assert(madvise(data, SIZE, MADV_DONTNEED) && errno == EINVAL);
}

static void fail_every_way(uint8_t *data)
{
	ck_assert(munmap(data + 1, SIZE) && errno == EINVAL);
	ck_assert(madvise(data, SIZE, MADV_REMOVE) && errno == EINVAL);
	ck_assert(mmap(data, SIZE, READ_WRITE, MAP_PRIVATE | MAP_FIXED, -1, 0) == MAP_FAILED &&
		  errno == EBADF);
	ck_assert(mremap(data, SIZE, SIZE, MREMAP_FIXED, data + SIZE) == MAP_FAILED &&
		  errno == EINVAL);
	ck_assert(mremap(data, SIZE, 2 * SIZE, 0) == MAP_FAILED && errno == ENOMEM);
}

/* Here `lose` loses nothing. */
static const struct way keeping_calls[] = {
	{ get_twice_the_pages, resize_in_place },
	{ get_shared_pages, drop },
	{ get_shared_pages, drop_raw },
	{ get_locked_pages, fail_to_drop },
	{ get_pages, fail_every_way },
};

struct repeater {
	void (*call)(uint8_t *data);
	uint8_t *data;
	_Atomic bool done;
};

static void *repeat_call(void *arg)
{
	struct repeater *repeater = arg;

	for (int i = 0; i < 300; i++)
		repeater->call(repeater->data);
	repeater->done = true;
	return NULL;
}

START_TEST(completed_write_is_in_memory_during_calls_that_keep_the_pages)
{
	struct rig_pair pair = start_pair("mlx5");
	struct repeater repeater = { keeping_calls[_i].lose, keeping_calls[_i].get(), false };
	struct ibv_mr *mr = register_memory(pair, repeater.data, SIZE, RIG_ACCESS);
	pthread_t thread;
	uint64_t seed = 0;

	RIG_OK(pthread_create(&thread, NULL, repeat_call, &repeater));
	do {
		write_fill(pair, mr->rkey, (uintptr_t)repeater.data, 8, ++seed);
		rig_check_fill(repeater.data, 8, seed);
	} while (!repeater.done);
	RIG_OK(pthread_join(thread, NULL));
}
END_TEST

START_TEST(only_pages_that_are_not_pinned_are_freed_lazily)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = fresh_pages(2 * SIZE);
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	RIG_OK(madvise(data, 2 * SIZE, MADV_NOHUGEPAGE));
	rig_fill(data, SIZE, 1);
	memset(data + SIZE, 1, SIZE);
	RIG_OK(madvise(data, 2 * SIZE, MADV_FREE));
	RIG_OK(madvise(data, 2 * SIZE, MADV_PAGEOUT));
	ck_assert_ptr_nonnull(memchr(data + SIZE, 0, SIZE));
	rig_check_fill(data, SIZE, 1);
	write_fill(pair, mr->rkey, (uintptr_t)data, SIZE, 2);
	rig_check_fill(data, SIZE, 2);
}
END_TEST

/* A fault may take seconds, for which the daemon would keep its other clients waiting. */
START_TEST(client_takes_the_faults_that_a_copy_needs)
{
	struct rig_pair pair = start_pair("mlx5");
	const size_t size = 16 * MiB;
	int fd = memfd_create("pages", 0);
	struct rusage before, after;
	struct ibv_mr *mr;
	uint8_t *data;

	rig_fill(pair.a->buf.data, SIZE, 1);
	ck_assert_int_eq(pwrite(fd, pair.a->buf.data, SIZE, size - SIZE), SIZE);
	data = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	mr = register_memory(pair, data, size, IBV_ACCESS_REMOTE_READ);
	/* The pages leave the page tables, as under memory pressure. */
	RIG_OK(madvise(data, size, MADV_DONTNEED));
	getrusage(RUSAGE_THREAD, &before);
	RIG_OK(munmap(data, size));
	getrusage(RUSAGE_THREAD, &after);
	/* With huge pages, one fault brings in 2 MiB. */
	ck_assert_int_ge(after.ru_minflt - before.ru_minflt, size / (2 * MiB));
	read_fill(pair, mr->rkey, (uintptr_t)data + size - SIZE, SIZE, 1);
}
END_TEST

START_TEST(unmapping_an_untouched_region_copies_nothing)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = fresh_pages(GiB);
	struct ibv_mr *mr = register_memory(pair, data, GiB, RIG_ACCESS);
	uint64_t before = memory_status(emu_pid(), "VmHWM");

	rig_fill(data + GiB / 2, PAGE, 1);
	RIG_OK(munmap(data, GiB));
	ck_assert_uint_lt(memory_status(emu_pid(), "VmHWM") - before, 32 * MiB);
	read_fill(pair, mr->rkey, (uintptr_t)data + GiB / 2, PAGE, 1);
}
END_TEST

START_TEST(writes_in_flight_never_reach_the_next_mapping)
{
	struct rig_pair pair = start_pair("mlx5 --quiet");
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, SIZE);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);
	uint8_t *data = get_pages();

	rig_fill(pair.a->buf.data, SIZE, 1);
	for (int round = 0; round < 100; round++) {
		struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

		wr.wr.rdma.remote_addr = (uintptr_t)data;
		wr.wr.rdma.rkey = mr->rkey;
		for (int i = 0; i < 16; i++)
			rig_post(pair.a, &wr);
		(round % 2 ? unmap : map_over)(data);
		map_again((uintptr_t)data);
		for (int i = 0; i < 16; i++)
			rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		rig_check_zero(data, SIZE);
		RIG_OK(ibv_dereg_mr(mr));
	}
}
END_TEST

/* As a registration cache does, it deregisters each buffer only some time after freeing it. */
static void *churn_heap(void *arg)
{
	struct rig_pair pair = *(struct rig_pair *)arg;
	uint64_t state = pair.a->qp->qp_num;
	struct ibv_mr *cache[8] = { 0 };

	for (size_t round = 0; round < 1000; round++) {
		size_t size = 1 + random_next(&state) % (SIZE >> round % 8);
		struct ibv_mr **mr = &cache[round % ARRAY_SIZE(cache)];
		uint8_t *data = malloc(size);

		if (*mr)
			RIG_OK(ibv_dereg_mr(*mr));
		*mr = register_memory(pair, data, size, RIG_ACCESS);
		write_fill(pair, (*mr)->rkey, (uintptr_t)data, size, state);
		rig_check_fill(data, size, state);
		free(data);
	}
	return NULL;
}

START_TEST(free_in_one_thread_never_hides_the_data_of_another)
{
	struct rig_pair pairs[4] = { start_pair("mlx5") };
	pthread_t threads[ARRAY_SIZE(pairs)];

	mallopt(M_ARENA_MAX, 1);
	for (size_t i = 1; i < ARRAY_SIZE(pairs); i++)
		pairs[i] = another_pair(pairs[0]);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		RIG_OK(pthread_create(&threads[i], NULL, churn_heap, &pairs[i]));
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		RIG_OK(pthread_join(threads[i], NULL));
}
END_TEST

/* Were the daemon asked, the stopped daemon would never answer. */
START_TEST(neighbours_of_a_region_go_without_asking_the_daemon)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = get_pages();
	void *volatile chunks[3];

	for (size_t i = 0; i < ARRAY_SIZE(chunks); i++)
		chunks[i] = malloc(100);
	/* This makes the region a mapping of its own, for the daemon watches whole mappings. */
	RIG_OK(mprotect(data, PAGE, PROT_READ));
	RIG_OK(mprotect(data + 2 * PAGE, PAGE, PROT_READ));
	register_memory(pair, chunks[1], 100, RIG_ACCESS);
	register_memory(pair, data + PAGE, PAGE, RIG_ACCESS);
	RIG_OK(kill(emu_pid(), SIGSTOP));
	free(chunks[0]);
	free(realloc(chunks[2], 200));
	RIG_OK(munmap(data, PAGE));
	RIG_OK(munmap(data + 2 * PAGE, PAGE));
	RIG_OK(kill(emu_pid(), SIGCONT));
}
END_TEST

/* The loader frees the message of a failed lookup during the next one. */
START_TEST(free_works_after_a_failed_symbol_lookup)
{
	struct rig_pair pair = start_pair("mlx5");
	void *volatile chunk = malloc(100);

	ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "no_such_symbol"));
	ck_assert_ptr_nonnull(chunk = realloc(chunk, 200));
	ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "no_such_symbol"));
	free(chunk);
	write_fill(pair, pair.b->buf.mr->rkey, (uintptr_t)pair.b->buf.data, 8, 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("stale");

	ADD_ROWS(suite, nic_keeps_pages_that_are_unmapped, by_system_call);
	ADD_ROWS(suite, nic_keeps_pages_that_are_freed, by_allocator);
	ADD_TEST(suite, chunk_that_shrinks_in_place_loses_only_its_tail);
	ADD_TEST(suite, chunk_that_stays_in_the_heap_stays_shared_until_it_is_trimmed);
	ADD_ROWS(suite, sandbox_without_userfaultfd_keeps_the_wrappers_and_is_told_once,
		 by_system_call);
	test_add(suite, vfork_child_leaves_its_parents_tracking_alone, 2);
	ADD_ROWS(suite, completed_write_is_in_memory_during_calls_that_keep_the_pages,
		 keeping_calls);
	ADD_TEST(suite, only_pages_that_are_not_pinned_are_freed_lazily);
	ADD_TEST(suite, pages_that_stay_are_still_shared);
	ADD_TEST(suite, advice_that_drops_no_page_leaves_it_shared);
	ADD_TEST(suite, client_takes_the_faults_that_a_copy_needs);
	ADD_TEST(suite, unmapping_an_untouched_region_copies_nothing);
	ADD_TEST(suite, writes_in_flight_never_reach_the_next_mapping);
	ADD_TEST(suite, free_in_one_thread_never_hides_the_data_of_another);
	ADD_TEST(suite, neighbours_of_a_region_go_without_asking_the_daemon);
	ADD_TEST(suite, free_works_after_a_failed_symbol_lookup);
	return suite;
}
