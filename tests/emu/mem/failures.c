/* Memory that cannot be pinned, and pinned memory that DMA can no longer reach. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/memory.h"

#define SIZE (64 * KiB)
#define LENGTH 3000
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define TRUNCATED "DMA cannot*it was truncated after the registration"

static const char *const models[] = { "mlx5", "hip09" };

static uint8_t *map_file(int fd, size_t size)
{
	uint8_t *data = mmap(NULL, size, READ_WRITE, MAP_SHARED, fd, 0);

	ck_assert_ptr_ne(data, MAP_FAILED);
	return data;
}

static int file_of(size_t size)
{
	int fd = memfd_create("pages", 0);

	RIG_OK(ftruncate(fd, (off_t)size));
	return fd;
}

/* As another process would do it: no wrapper sees this. */
static void cut_file(int fd)
{
	RIG_OK(syscall(SYS_ftruncate, fd, 0));
}

static struct rig_buf truncated_buffer(struct rig_dev *dev)
{
	int fd = file_of(SIZE);
	struct rig_buf buf = { map_file(fd, SIZE), .size = SIZE };

	buf.mr = RIG_NEW(ibv_reg_mr(dev->pd, buf.data, SIZE, RIG_ACCESS));
	cut_file(fd);
	return buf;
}

START_TEST(range_past_the_end_of_its_file_is_not_pinned)
{
	struct rig_pair pair = start_pair(models[_i]);
	uint8_t *data = map_file(file_of(SIZE), 2 * SIZE);

	expect_reg_error(pair, data, SIZE + 1, RIG_ACCESS, _i ? ENOMEM : EFAULT);
	expect_reg_error(pair, data, SIZE + 1, 0, _i ? ENOMEM : EFAULT);
	emu_expect_line("cannot pin the region*passes the end of its file");
	write_fill(pair, register_memory(pair, data, SIZE, RIG_ACCESS)->rkey, (uintptr_t)data, SIZE,
		   1);
	rig_check_fill(data, SIZE, 1);
}
END_TEST

static bool map_id(const char *path, unsigned int id)
{
	int fd = open(path, O_WRONLY);

	return dprintf(fd, "0 %u 1", id) > 0;
}

/* The child has namespaces of its own, and shares our descriptors. */
static int file_on_small_tmpfs(void)
{
	unsigned int uid = geteuid(), gid = getegid();
	int fd = dup(STDERR_FILENO), status = 1;
	pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | CLONE_NEWUSER | CLONE_NEWNS | SIGCHLD,
				     0, 0, 0, 0);

	if (!child) {
		bool mounted = dprintf(open("/proc/self/setgroups", O_WRONLY), "deny") > 0 &&
			       map_id("/proc/self/uid_map", uid) &&
			       map_id("/proc/self/gid_map", gid) &&
			       !mount("small", "/tmp", "tmpfs", 0, "size=256k");

		syscall(SYS_exit, !mounted || dup2(open("/tmp", O_TMPFILE | O_RDWR, 0600), fd) < 0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		test_skip("a user namespace cannot mount a tmpfs here");
	return fd;
}

START_TEST(file_on_a_full_file_system_is_not_pinned)
{
	int fd = file_on_small_tmpfs();
	struct rig_pair pair = start_pair("mlx5");

	RIG_OK(ftruncate(fd, MiB));
	register_memory(pair, map_file(fd, MiB), SIZE, RIG_ACCESS);
	expect_reg_error(pair, map_file(fd, MiB), MiB, RIG_ACCESS, EFAULT);
	emu_expect_line("cannot pin the region*its file system*is full");
}
END_TEST

/* On most kernels, some of the vDSO's data is mapped by page frame, as a device's memory is. */
START_TEST(device_memory_is_not_pinned)
{
	struct rig_pair pair = start_pair("mlx5");
	const char *line = emu_shell(
		NULL, "sed -n '/^[0-9a-f]*-/h; /^VmFlags: rd .*pf /{g;p;q}' /proc/%d/smaps",
		getpid());

	if (!*line)
		test_skip("this process has no mapping by page frame");
	expect_reg_error(pair, (void *)strtoul(line, NULL, 16), 1, 0, EFAULT);
	emu_expect_line("no pages that Linux could pin");
}
END_TEST

static const struct {
	const char *model;
	enum ibv_wr_opcode opcode;
	bool is_local; /* the truncated buffer is the requester's */
	enum ibv_wc_status status;
} requests[] = {
	{ "mlx5", IBV_WR_RDMA_WRITE, false, IBV_WC_REM_ACCESS_ERR },
	{ "hns", IBV_WR_RDMA_WRITE, false, IBV_WC_REM_ACCESS_ERR },
	{ "mlx5", IBV_WR_RDMA_READ, false, IBV_WC_REM_ACCESS_ERR },
	{ "mlx5", IBV_WR_ATOMIC_FETCH_AND_ADD, false, IBV_WC_REM_ACCESS_ERR },
	{ "mlx5", IBV_WR_RDMA_WRITE, true, IBV_WC_LOC_PROT_ERR },
	{ "mlx5", IBV_WR_RDMA_READ, true, IBV_WC_LOC_PROT_ERR },
	{ "hns", IBV_WR_RDMA_READ, true, IBV_WC_LOC_PROT_ERR },
	{ "hns", IBV_WR_ATOMIC_FETCH_AND_ADD, true, IBV_WC_LOC_PROT_ERR },
};

/* Three requests go together. The second is unsignalled, and is the one that cannot be done. */
START_TEST(failed_dma_ends_its_own_request)
{
	struct rig_pair pair = start_pair(requests[_i].model);
	struct rig_buf bad = truncated_buffer(pair.a->dev);
	bool is_atomic = requests[_i].opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	struct ibv_sge good = rig_sge(&pair.a->buf, 0, LENGTH);
	struct ibv_sge own = rig_sge(requests[_i].is_local ? &bad : &pair.a->buf, 2 * PAGE,
				     is_atomic ? sizeof(uint64_t) : LENGTH);
	struct ibv_send_wr wrs[] = { rig_wr(pair.a, IBV_WR_RDMA_WRITE, &good, 1),
				     rig_wr(pair.a, requests[_i].opcode, &own, 1),
				     rig_wr(pair.a, IBV_WR_RDMA_WRITE, &good, 1) };

	for (size_t i = 0; i < ARRAY_SIZE(wrs); i++) {
		wrs[i].wr_id = i;
		wrs[i].next = i + 1 < ARRAY_SIZE(wrs) ? &wrs[i + 1] : NULL;
	}
	wrs[0].wr.rdma.remote_addr += 4 * PAGE;
	wrs[2].wr.rdma.remote_addr += 8 * PAGE;
	wrs[1].send_flags = 0;
	if (!requests[_i].is_local) {
		wrs[1].wr.rdma.remote_addr = (uintptr_t)bad.data;
		*(is_atomic ? &wrs[1].wr.atomic.rkey : &wrs[1].wr.rdma.rkey) = bad.mr->rkey;
	}
	rig_fill(pair.a->buf.data, LENGTH, 1);
	rig_post(pair.a, wrs);
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_SUCCESS).wr_id, 0);
	ck_assert_uint_eq(rig_expect(pair.a->cq, requests[_i].status).wr_id, 1);
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	ck_assert_int_eq(rig_state(pair.a), IBV_QPS_ERR);
	rig_expect_empty(pair.a->cq);
	rig_check_fill(pair.b->buf.data + 4 * PAGE, LENGTH, 1);
	/* A WRITE may overtake a READ or an atomic, but never another WRITE. */
	if (requests[_i].opcode == IBV_WR_RDMA_WRITE)
		rig_check_zero(pair.b->buf.data + 8 * PAGE, LENGTH);
	if (!requests[_i].is_local)
		rig_expect_event(pair.b->dev, IBV_EVENT_QP_ACCESS_ERR);
	emu_expect_line(TRUNCATED);
}
END_TEST

static void post_sends(struct rig_end *end, uint32_t length, const uint32_t *qpns)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, length);
	struct ibv_send_wr wrs[3];

	rig_fill(end->buf.data, length, 1);
	for (size_t i = 0; i < ARRAY_SIZE(wrs); i++) {
		wrs[i] = rig_wr(end, IBV_WR_SEND, &sge, 1);
		wrs[i].next = i + 1 < ARRAY_SIZE(wrs) ? &wrs[i + 1] : NULL;
		if (qpns)
			wrs[i].wr.ud.remote_qpn = qpns[i];
	}
	rig_post(end, wrs);
}

static const struct {
	const char *options;
	uint32_t length;
} sends[] = {
	{ "mlx5", 100 },
	{ "hns", 100 },
	{ "mlx5", SIZE },
	{ "mlx5 --fault late_completion=1ms", 100 },
};

START_TEST(receive_whose_data_is_lost_completes_with_an_error)
{
	struct rig_pair pair = start_pair(sends[_i].options);
	struct rig_buf bad = truncated_buffer(pair.b->dev);
	struct ibv_sge sge = rig_sge(&bad, 0, SIZE);

	rig_post_recv(pair.b, 0, 0, SIZE);
	rig_post_recv_sges(pair.b, 1, &sge, 1);
	rig_post_recv(pair.b, 2, SIZE, SIZE);
	post_sends(pair.a, sends[_i].length, NULL);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_expect(pair.a->cq, IBV_WC_REM_OP_ERR);
	ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS).wr_id, 0);
	ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_LOC_PROT_ERR).wr_id, 1);
	ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	ck_assert_int_eq(rig_state(pair.b), IBV_QPS_ERR);
	rig_expect_empty(pair.b->recv_cq);
	rig_check_fill(pair.b->buf.data, sends[_i].length, 1);
	rig_check_zero(pair.b->buf.data + SIZE, SIZE);
	emu_expect_line("the receive for its peer's SEND fails: " TRUNCATED);
}
END_TEST

/* One burst reaches two QPs that have one CQ, so one system call carries all of it. */
START_TEST(other_qp_of_the_same_system_call_is_unharmed)
{
	struct rig_config config = rig_defaults(IBV_QPT_UD);
	struct rig_pair healthy, broken;
	struct rig_dev *dev;
	struct rig_buf bad;
	struct ibv_sge sge;
	uint32_t qpns[3];

	emu_start("--nic %s", models[_i]);
	dev = rig_open(NULL);
	config.init.recv_cq = rig_cq(dev, 16);
	healthy = rig_pair(dev, dev, &config);
	broken = rig_pair(dev, dev, &config);
	bad = truncated_buffer(dev);
	sge = rig_sge(&bad, 0, PAGE);
	rig_post_recv(healthy.b, 0, 0, PAGE);
	rig_post_recv_sges(broken.b, 1, &sge, 1);
	rig_post_recv(healthy.b, 2, PAGE, PAGE);
	qpns[0] = qpns[2] = healthy.b->qp->qp_num;
	qpns[1] = broken.b->qp->qp_num;
	post_sends(healthy.a, 100, qpns);
	ck_assert_uint_eq(rig_expect(config.init.recv_cq, IBV_WC_SUCCESS).wr_id, 0);
	ck_assert_uint_eq(rig_expect(config.init.recv_cq, IBV_WC_LOC_PROT_ERR).wr_id, 1);
	ck_assert_uint_eq(rig_expect(config.init.recv_cq, IBV_WC_SUCCESS).wr_id, 2);
	rig_check_fill(healthy.b->buf.data + PAGE + RIG_GRH_SIZE, 100, 1);
	ck_assert_int_eq(rig_state(healthy.b), IBV_QPS_RTS);
	ck_assert_int_eq(rig_state(broken.b), IBV_QPS_ERR);
}
END_TEST

static int ring_file;

/* Each of a CQ's buffers gets a file, and the largest is the ring. */
static void *allocate_in_file(struct ibv_pd *pd, void *context, size_t size, size_t alignment,
			      uint64_t type)
{
	int fd = file_of(size);

	if (size >= PAGE)
		ring_file = fd;
	return map_file(fd, size);
}

static void free_nothing(struct ibv_pd *pd, void *context, void *memory, uint64_t type)
{
}

START_TEST(cq_whose_ring_cannot_be_written_fails)
{
	struct rig_pair pair = start_pair("mlx5");
	struct rig_dev *dev = pair.a->dev;
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_parent_domain_init_attr domain = {
		.pd = dev->pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS,
		.alloc = allocate_in_file,
		.free = free_nothing,
	};
	struct ibv_cq_init_attr_ex init = {
		.cqe = 255,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
		.parent_domain = RIG_NEW(ibv_alloc_parent_domain(dev->context, &domain)),
	};
	struct rig_pair broken;

	config.init.send_cq = ibv_cq_ex_to_cq(RIG_NEW(ibv_create_cq_ex(dev->context, &init)));
	broken = rig_pair(dev, dev, &config);
	rig_post_op(broken.a, IBV_WR_RDMA_WRITE, LENGTH);
	rig_expect(broken.a->cq, IBV_WC_SUCCESS);
	cut_file(ring_file);
	rig_post_op(broken.a, IBV_WR_RDMA_WRITE, LENGTH);
	rig_expect_event(dev, IBV_EVENT_CQ_ERR);
	rig_expect_event(dev, IBV_EVENT_QP_FATAL);
	emu_expect_line("CQ*has failed*" TRUNCATED);
	write_fill(pair, pair.b->buf.mr->rkey, (uintptr_t)pair.b->buf.data, LENGTH, 1);
}
END_TEST

static int mappings_of_the_file(void)
{
	return emu_count_lines(emu_shell(NULL, "cat /proc/%d/maps", getpid()), "memfd:pages");
}

static const int protections[] = { PROT_READ, PROT_NONE };

START_TEST(shared_mapping_that_is_protected_still_takes_the_data)
{
	struct rig_pair pair = start_pair("mlx5");
	int fd = file_of(SIZE);
	uint8_t *data = map_file(fd, SIZE);
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	close(fd);
	for (uint64_t seed = 1; seed < 4; seed++) {
		RIG_OK(mprotect(data + PAGE, SIZE - 2 * PAGE, protections[_i]));
		write_fill(pair, mr->rkey, (uintptr_t)data, SIZE, seed);
		read_fill(pair, mr->rkey, (uintptr_t)data, SIZE, seed);
		RIG_OK(mprotect(data, SIZE, READ_WRITE));
		rig_check_fill(data, SIZE, seed);
	}
	RIG_OK(ibv_dereg_mr(mr));
	RIG_OK(munmap(data, SIZE));
	ck_assert_int_eq(mappings_of_the_file(), 0);
	emu_expect_silence();
}
END_TEST

START_TEST(shared_mapping_that_is_protected_unseen_fails_the_write)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = map_file(file_of(SIZE), SIZE);
	struct ibv_mr *mr = register_memory(pair, data, SIZE, RIG_ACCESS);

	RIG_OK(syscall(SYS_mprotect, data, SIZE, PROT_READ));
	rdma(pair, IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)data, SIZE, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("DMA cannot write %p*made read-only while registered", (void *)data);
}
END_TEST

START_TEST(on_demand_access_past_the_end_of_a_file_fails)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = map_file(file_of(SIZE), 2 * SIZE);
	struct ibv_mr *mr =
		register_memory(pair, data, 2 * SIZE, RIG_ACCESS | IBV_ACCESS_ON_DEMAND);

	write_fill(pair, mr->rkey, (uintptr_t)data, SIZE, 1);
	rig_check_fill(data, SIZE, 1);
	rdma(pair, IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)data + SIZE, 1, IBV_WC_REM_ACCESS_ERR);
	emu_expect_line("page fault*past the end of its file");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("failures");

	ADD_ROWS(suite, range_past_the_end_of_its_file_is_not_pinned, models);
	ADD_TEST(suite, file_on_a_full_file_system_is_not_pinned);
	ADD_TEST(suite, device_memory_is_not_pinned);
	ADD_ROWS(suite, failed_dma_ends_its_own_request, requests);
	ADD_ROWS(suite, receive_whose_data_is_lost_completes_with_an_error, sends);
	ADD_ROWS(suite, other_qp_of_the_same_system_call_is_unharmed, models);
	ADD_TEST(suite, cq_whose_ring_cannot_be_written_fails);
	ADD_ROWS(suite, shared_mapping_that_is_protected_still_takes_the_data, protections);
	ADD_TEST(suite, shared_mapping_that_is_protected_unseen_fails_the_write);
	ADD_TEST(suite, on_demand_access_past_the_end_of_a_file_fails);
	return suite;
}
