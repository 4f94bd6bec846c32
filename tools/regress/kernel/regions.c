/*
 * A process's regions on known physical layouts. The kernel chooses their page size and writes
 * their page lists, and a mistake in either makes the NIC reach other bytes than the process does.
 */
#include <inttypes.h>

#include "tools/regress/kernel/pages.h"
#include "tools/regress/kernel/system.h"

#define MEMORY_SIZE (3 * HUGE_PAGE)
#define MAX_LENGTH (2 * HUGE_PAGE)

static const struct layout {
	const char *name;
	unsigned int runs[4]; /* for pages_in_runs(); none for hugetlbfs */
} layouts[] = {
	{ "hugetlb", { 0 } },
	{ "contiguous", { MEMORY_SIZE / PAGE } },
	{ "scattered", { 1 } },
	{ "runs-of-64k", { 16 } },
	{ "runs-of-2m", { 512 } },
	{ "short-first-run", { 16, 496 } },
	{ "short-last-run", { 511, 1 } },
	{ "odd-runs", { 3, 61, 200 } },
};

static const struct extent {
	size_t offset, length;
	uint64_t iova_shift; /* from the address in the process */
} extents[] = {
	{ 0, 1, 0 },
	{ PAGE - 1, 2, 0 },
	{ 0, 17 * PAGE, 0 },
	{ 15 * PAGE + 1, 2 * PAGE, 0 },
	{ 0, HUGE_PAGE, 0 },
	{ PAGE - 1, HUGE_PAGE - PAGE + 1, 0 },
	{ HUGE_PAGE - PAGE, 2 * PAGE, 0 },
	{ HUGE_PAGE - 1, HUGE_PAGE + 2, 0 },
	{ 0, MAX_LENGTH, 0 },
	{ 0, HUGE_PAGE, PAGE },
	{ 8 * PAGE + 5, 32 * PAGE, 16 * PAGE },
	{ HUGE_PAGE / 2, HUGE_PAGE, UINT64_C(1) << 62 },
};

static void transfer(struct rig_pair pair, enum ibv_wr_opcode opcode, const struct ibv_mr *mr,
		     uint64_t iova)
{
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, mr->length);
	struct ibv_send_wr wr = rig_wr(pair.a, opcode, &sge, 1);

	wr.wr.rdma.remote_addr = iova;
	wr.wr.rdma.rkey = mr->rkey;
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
}

/* The READ comes first, since it does no harm if the page list is wrong. */
static void check_extent(struct rig_pair pair, uint8_t *memory, const struct extent *extent)
{
	uint8_t *start = memory + extent->offset, *buffer = pair.a->buf.data;
	uint64_t iova = (uintptr_t)start + extent->iova_shift;
	size_t length = extent->length;
	const char *region =
		text_of("a region of %zu bytes at offset %#zx, with its IOVA %#" PRIx64 " higher",
			length, extent->offset, extent->iova_shift);
	struct ibv_mr *mr = rig_new(
		(ibv_reg_mr_iova)(pair.b->dev->pd, start, length, iova, RIG_ACCESS), region);

	rig_fill(start, length, extent - extents);
	transfer(pair, IBV_WR_RDMA_READ, mr, iova);
	rig_check_same(text_of("READ of %s", region), buffer, start, length);
	memset(start, 0, length);
	transfer(pair, IBV_WR_RDMA_WRITE, mr, iova);
	rig_check_same(text_of("WRITE to %s", region), start, buffer, length);
	memset(start, 0, length);
	RIG_OK(ibv_dereg_mr(mr));
}

static void run_layout(const struct kernel_case *test)
{
	const struct layout *layout = test->detail;
	uint8_t *memory = layout->runs[0] ? pages_in_runs(MEMORY_SIZE, layout->runs) :
					    pages_huge(MEMORY_SIZE);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = rig_open(DEVICE);
	struct rig_pair pair;

	config.buf_size = 0;
	pair = rig_pair(dev, dev, &config);
	pair.a->buf = pair.b->buf = rig_buf(dev, MAX_LENGTH, RIG_ACCESS);
	for (size_t i = 0; i < ARRAY_SIZE(extents); i++)
		check_extent(pair, memory, &extents[i]);
	check_zeros("the memory outside every region", memory, MEMORY_SIZE);
}

void add_region_cases(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		add_case(run_layout, "regions/%s", layouts[i].name)->detail = &layouts[i];
}
