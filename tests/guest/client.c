/*
 * Runs in a guest, as root.
 *
 *	client large    moves data to and from places all over a region of several GiB
 *	client sloppy   arms a CQ with a reserved bit set, which only --strict minds
 *	client hold     prints a QP, a key, an address in it and the kernel's idea of where that is,
 *	                and then WRITEs until it is killed or the QP fails
 */
#include <endian.h>
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/regress/rig.h"

#define PAGE (4 * KiB)
#define PAGEMAP_FRAME ((UINT64_C(1) << 55) - 1)
#define LARGE_SIZE (5 * GiB)
#define FILLER_SIZE (64 * MiB)
#define MESSAGE (3 * PAGE)
#define RESERVED_ARM_BIT (UINT64_C(1) << 63)

void rig_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	_Exit(EXIT_FAILURE);
}

static uint8_t *map(void *address, size_t size, int flags, int fd)
{
	void *data = mmap(address, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	if (data == MAP_FAILED)
		rig_fail("mapping %zu bytes: %s", size, strerror(errno));
	return data;
}

static void transfer(struct rig_end *end, enum ibv_wr_opcode opcode, struct ibv_mr *mr,
		     uint8_t *place)
{
	struct ibv_sge sge = rig_sge(&end->buf, 0, MESSAGE);
	struct ibv_send_wr wr = rig_wr(end, opcode, &sge, 1);

	wr.wr.rdma.remote_addr = (uintptr_t)place;
	wr.wr.rdma.rkey = mr->rkey;
	rig_post(end, &wr);
	rig_expect(end->cq, IBV_WC_SUCCESS);
}

/* The guest has less memory than that, so only the places under test have pages of their own. */
static void use_large_region(struct rig_dev *dev, struct rig_end *end)
{
	static const uint64_t offsets[] = { 0, 512 * MiB - PAGE, 2 * GiB - PAGE, 4 * GiB - PAGE,
					    LARGE_SIZE - MESSAGE };
	int filler = memfd_create("filler", MFD_CLOEXEC);
	struct ibv_mr *mr;
	uint8_t *data;

	RIG_OK(ftruncate(filler, FILLER_SIZE));
	data = map(NULL, LARGE_SIZE, MAP_SHARED, filler);
	for (uint64_t offset = 0; offset < LARGE_SIZE; offset += FILLER_SIZE)
		map(data + offset, FILLER_SIZE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, filler);
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
		map(data + offsets[i], MESSAGE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
	mr = RIG_NEW(ibv_reg_mr(dev->pd, data, LARGE_SIZE, RIG_ACCESS));
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		rig_fill(end->buf.data, MESSAGE, i);
		transfer(end, IBV_WR_RDMA_WRITE, mr, data + offsets[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		rig_check_fill(data + offsets[i], MESSAGE, i);
		transfer(end, IBV_WR_RDMA_READ, mr, data + offsets[i]);
		rig_check_fill(end->buf.data, MESSAGE, i);
	}
	RIG_OK(ibv_dereg_mr(mr));
}

static uint64_t physical_address(uintptr_t address)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t entry;

	if (pread(pagemap, &entry, sizeof(entry), address / PAGE * sizeof(entry)) != sizeof(entry))
		rig_fail("reading the page map: %s", strerror(errno));
	close(pagemap);
	return (entry & PAGEMAP_FRAME) * PAGE + address % PAGE;
}

static _Noreturn void hold(struct rig_end *end)
{
	uintptr_t address = (uintptr_t)end->buf.data + 5 * PAGE + 123;

	printf("%u %#x %#" PRIxPTR " %#" PRIx64 "\n", end->qp->qp_num, end->buf.mr->lkey, address,
	       physical_address(address));
	fflush(stdout);
	for (;;) {
		rig_post_op(end, IBV_WR_RDMA_WRITE, MESSAGE);
		rig_expect(end->cq, IBV_WC_SUCCESS);
		usleep(20000);
	}
}

static void arm_sloppily(struct ibv_cq *cq)
{
	struct mlx5dv_cq ring = { 0 };

	RIG_OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq, &ring } }, MLX5DV_OBJ_CQ));
	*(volatile __be64 *)((uint8_t *)ring.cq_uar + MLX5_CQ_DOORBELL) =
		htobe64(RESERVED_ARM_BIT | ring.cqn);
}

int main(int argc, char **argv)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = rig_open(NULL);
	struct rig_pair pair = rig_pair(dev, dev, &config);
	const char *mode = argc == 2 ? argv[1] : "";

	if (!strcmp(mode, "hold"))
		hold(pair.a);
	else if (!strcmp(mode, "large"))
		use_large_region(dev, pair.a);
	else if (!strcmp(mode, "sloppy"))
		arm_sloppily(pair.a->cq);
	else
		rig_fail("usage: client large|sloppy|hold\n");
	/* The rig frees nothing, which a leak check at exit() would report. */
	_Exit(EXIT_SUCCESS);
}
