/* Slow faults and large registrations leave the NIC and the daemon to everyone else. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/memory.h"
#include "tools/lib/rnicemu/fastreg.h"

#define SIZE (16 * KiB)
#define LARGE (4 * GiB)

static struct rig_pair pair, bystander;
static int monitor;

static void start(const char *options)
{
	pair = start_pair(options);
	bystander = another_pair(pair);
}

static void check_others_go_on(void)
{
	struct rig_buf buf = rig_buf(bystander.b->dev, SIZE, RIG_ACCESS);

	write_fill(bystander, buf.mr->rkey, (uintptr_t)buf.data, SIZE, 7);
	rig_check_fill(buf.data, SIZE, 7);
	RIG_OK(ibv_dereg_mr(buf.mr));
}

static uint8_t *shared_pages(size_t size)
{
	uint8_t *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(data, MAP_FAILED);
	return data;
}

/* Its faults last until end_faults(), as those of a stalled network file system would. */
static uint8_t *slow_pages(void)
{
	uint8_t *data = shared_pages(SIZE);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = { { (uintptr_t)data, SIZE },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };

	monitor = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	if (monitor < 0 || ioctl(monitor, UFFDIO_API, &api) ||
	    ioctl(monitor, UFFDIO_REGISTER, &range))
		test_skip(
			"only root may hold up the kernel's faults (vm.unprivileged_userfaultfd)");
	return data;
}

static void await_fault(void)
{
	ck_assert(rig_readable(monitor, rig_patience));
}

static void end_faults(void)
{
	close(monitor);
}

static void *register_slowly(void *data)
{
	return ibv_reg_mr(pair.b->dev->pd, data, SIZE, RIG_ACCESS);
}

START_TEST(registration_takes_its_faults_in_its_own_thread)
{
	pthread_t thread;
	uint8_t *data;
	void *mr;

	start("mlx5");
	data = slow_pages();
	RIG_OK(pthread_create(&thread, NULL, register_slowly, data));
	await_fault();
	check_others_go_on();
	end_faults();
	RIG_OK(pthread_join(thread, &mr));
	write_fill(pair, ((struct ibv_mr *)RIG_NEW(mr))->rkey, (uintptr_t)data, SIZE, 1);
	rig_check_fill(data, SIZE, 1);
}
END_TEST

static const struct {
	enum ibv_wr_opcode opcode;
	bool is_local; /* the slow pages are the requester's */
} accesses[] = {
	{ IBV_WR_RDMA_WRITE, true }, { IBV_WR_RDMA_WRITE, false },
	{ IBV_WR_RDMA_READ, true },  { IBV_WR_RDMA_READ, false },
	{ IBV_WR_SEND, false },	     { IBV_WR_ATOMIC_FETCH_AND_ADD, false },
};

START_TEST(on_demand_fault_holds_up_only_its_own_qp)
{
	enum ibv_wr_opcode opcode = accesses[_i].opcode;
	bool reads = opcode == IBV_WR_RDMA_READ, is_local = accesses[_i].is_local;
	uint32_t length = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? sizeof(uint64_t) : SIZE;
	struct rig_end *slow, *quick;

	start("mlx5");
	slow = is_local ? pair.a : pair.b;
	quick = slow->peer;
	slow->buf = (struct rig_buf){ slow_pages(), .size = SIZE };
	slow->buf.mr =
		register_memory(pair, slow->buf.data, SIZE, RIG_ACCESS | IBV_ACCESS_ON_DEMAND);
	rig_fill(quick->buf.data, SIZE, 1);
	rig_post_recv(pair.b, 0, 0, SIZE);
	rig_post_op(pair.a, opcode, length);
	await_fault();
	check_others_go_on();
	rig_expect_empty(pair.a->cq);
	end_faults();
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	if (reads != is_local || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		rig_check_same("the message", quick->buf.data, slow->buf.data, length);
	else
		rig_check_fill(slow->buf.data, length, 1);
	if (opcode == IBV_WR_SEND)
		ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS).byte_len, SIZE);
}
END_TEST

static const char *const layouts[] = { "mlx5", "mlx5,pages=8K", "hns,pages=contiguous" };

START_TEST(region_that_takes_many_attempts_is_whole)
{
	uint8_t *data = fresh_pages(LARGE);
	struct ibv_mr *mr;

	start(layouts[_i]);
	emu_command("fault fail=reg_mr,nth=2");
	mr = register_memory(pair, data, LARGE, RIG_ACCESS);
	emu_command("fault --clear");
	for (size_t at = PAGE - 5; at < LARGE - SIZE; at += LARGE / 16 + 3 * PAGE) {
		write_fill(pair, mr->rkey, (uintptr_t)data + at, SIZE, at);
		rig_check_fill(data + at, SIZE, at);
	}
	RIG_OK(ibv_dereg_mr(mr));
	RIG_OK(munmap(data, LARGE));
	check_others_go_on();
}
END_TEST

START_TEST(scatterlist_in_a_file_is_mapped_whole)
{
	struct iovec elements[8];
	uint8_t *data = shared_pages(2 * ARRAY_SIZE(elements) * PAGE);
	struct rnicemu_mr *mr;

	start("mlx5");
	mr = RIG_NEW(
		rnicemu_alloc_mr(pair.b->dev->pd, RNICEMU_MR_TYPE_MEM_REG, ARRAY_SIZE(elements)));
	for (size_t i = 0; i < ARRAY_SIZE(elements); i++)
		elements[i] = (struct iovec){ data + 2 * i * PAGE, PAGE };
	ck_assert_int_eq(rnicemu_map_mr_sg(mr, elements, ARRAY_SIZE(elements), NULL, PAGE),
			 ARRAY_SIZE(elements));
	RIG_OK(rnicemu_reg_mr(mr, RIG_ACCESS));
	write_fill(pair, mr->rkey, mr->iova, ARRAY_SIZE(elements) * PAGE, 1);
	for (size_t i = 0; i < ARRAY_SIZE(elements); i++)
		rig_check_same("an element", elements[i].iov_base, pair.a->buf.data + i * PAGE,
			       PAGE);
}
END_TEST

/* The list of pages fits, and the daemon's records of them run out on the way. */
START_TEST(memory_that_runs_out_during_a_registration_is_a_refusal)
{
	const uint64_t size = 64 * GiB;
	uint8_t *data;
	struct rlimit limit;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	test_skip("a sanitizer's allocator needs unlimited addresses");
#endif
	start("mlx5");
	data = fresh_pages(size);
	check_others_go_on();
	RIG_OK(prlimit(emu_pid(), RLIMIT_DATA, NULL, &limit));
	limit.rlim_cur = memory_status(emu_pid(), "VmData") + size / PAGE * 8 + 12 * MiB;
	RIG_OK(prlimit(emu_pid(), RLIMIT_DATA, &limit, NULL));
	expect_reg_error(pair, data, size, RIG_ACCESS, ENOMEM);
	emu_expect_line("cannot pin the region*record of pinned pages*\\[daemon-memory]");
	check_others_go_on();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("isolation");

	ADD_TEST(suite, registration_takes_its_faults_in_its_own_thread);
	ADD_ROWS(suite, on_demand_fault_holds_up_only_its_own_qp, accesses);
	ADD_ROWS(suite, region_that_takes_many_attempts_is_whole, layouts);
	ADD_TEST(suite, scatterlist_in_a_file_is_mapped_whole);
	ADD_TEST(suite, memory_that_runs_out_during_a_registration_is_a_refusal);
	return suite;
}
