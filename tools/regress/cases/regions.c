/* Memory regions: their rights, their addresses, and registering them again. */
#include "tools/regress/cases/suite.h"

#include <unistd.h>

#include "tools/lib/rnicemu/fastreg.h"

#define SIZE (16 * KiB)

/* Works on `length` bytes of the region, from a new pair of QPs in the PD of `dev`. */
static void access_region(struct rig_dev *dev, enum ibv_wr_opcode opcode, uint32_t rkey,
			  uint64_t address, uint8_t *memory, enum ibv_wc_status status)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	expect_access(pair.a, opcode, (struct ibv_sge){ address, 8, rkey }, memory, status);
	rig_end_destroy(pair.a);
	rig_end_destroy(pair.b);
}

static void expect_rights(struct rig_dev *dev, const struct ibv_mr *mr, uint8_t *memory, int access)
{
	for (const struct remote_right *right = remote_rights; right->access; right++)
		access_region(dev, right->opcode, mr->rkey, (uintptr_t)memory, memory,
			      access & right->access ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
}

static void each_right(struct rig_dev *dev, const struct test_case *test)
{
	for (const struct remote_right *right = remote_rights; right->access; right++) {
		struct rig_buf buf = rig_buf(dev, SIZE, IBV_ACCESS_LOCAL_WRITE | right->access);

		expect_rights(dev, buf.mr, buf.data, right->access);
		RIG_OK(ibv_dereg_mr(buf.mr));
	}
}

static void expect_bounds(struct rig_dev *dev, const struct ibv_mr *mr, uint64_t address,
			  uint8_t *memory, size_t size)
{
	size_t last = size - 8;

	access_region(dev, IBV_WR_RDMA_WRITE, mr->rkey, address, memory, IBV_WC_SUCCESS);
	access_region(dev, IBV_WR_RDMA_READ, mr->rkey, address + last, memory + last,
		      IBV_WC_SUCCESS);
	access_region(dev, IBV_WR_RDMA_WRITE, mr->rkey, address - 1, memory, IBV_WC_REM_ACCESS_ERR);
	access_region(dev, IBV_WR_RDMA_WRITE, mr->rkey, address + last + 1, memory + last,
		      IBV_WC_REM_ACCESS_ERR);
}

static void chosen_address(struct rig_dev *dev, const struct test_case *test)
{
	const uint64_t iova = UINT64_C(0x123456780000) + 200;
	struct rig_buf buf = rig_buf(dev, SIZE, 0);
	struct ibv_mr *mr = RIG_NEW(
		LATE(LIBIBVERBS, ibv_reg_mr_iova)(dev->pd, buf.data + 200, 9000, iova, RIG_ACCESS));

	expect_bounds(dev, mr, iova, buf.data + 200, 9000);
	RIG_OK(ibv_dereg_mr(mr));
	RIG_OK(ibv_dereg_mr(buf.mr));
}

static void reregister(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *memory, size_t size,
		       int access)
{
	if (ibv_rereg_mr(mr, flags, pd, memory, size, access))
		rig_fail("ibv_rereg_mr with flags %#x: %s", flags, strerror(errno));
}

/* Each kind of change alone keeps the rest, and then all come together. */
static void reregistration(struct rig_dev *dev, const struct test_case *test)
{
	const int only_reads = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	struct rig_buf buf = rig_buf(dev, SIZE, RIG_ACCESS);
	uint8_t *moved = buf.data + 5000;
	struct rig_dev other = *dev;

	other.pd = RIG_NEW(ibv_alloc_pd(dev->context));
	reregister(buf.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, moved, 6000, 0);
	expect_bounds(dev, buf.mr, (uintptr_t)moved, moved, 6000);
	reregister(buf.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, only_reads);
	expect_rights(dev, buf.mr, moved, only_reads);
	reregister(buf.mr, IBV_REREG_MR_CHANGE_PD, other.pd, NULL, 0, 0);
	expect_rights(dev, buf.mr, moved, 0);
	expect_rights(&other, buf.mr, moved, only_reads);
	reregister(buf.mr, IBV_REREG_MR_FLAGS_SUPPORTED, dev->pd, buf.data, SIZE, RIG_ACCESS);
	expect_bounds(dev, buf.mr, (uintptr_t)buf.data, buf.data, SIZE);
	RIG_OK(ibv_dealloc_pd(other.pd));
	RIG_OK(ibv_dereg_mr(buf.mr));
}

static void on_demand(struct rig_dev *dev, const struct test_case *test)
{
	struct ibv_device_attr_ex attr;
	struct ibv_sge whole;
	struct rig_buf buf;

	RIG_OK(ibv_query_device_ex(dev->context, NULL, &attr));
	if (!(attr.odp_caps.general_caps & IBV_ODP_SUPPORT))
		suite_skip("the device has no on-demand paging");
	buf = rig_buf(dev, SIZE, RIG_ACCESS | IBV_ACCESS_ON_DEMAND);
	whole = rig_sge(&buf, 0, SIZE);
	RIG_OK(ibv_advise_mr(dev->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
			     &whole, 1));
	expect_bounds(dev, buf.mr, whole.addr, buf.data, SIZE);
	whole.length++;
	if (!ibv_advise_mr(dev->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH, &whole,
			   1))
		rig_fail("advice was taken on more than the region");
	RIG_OK(ibv_dereg_mr(buf.mr));
}

/* These are newer than some of the headers that the suite is built against. */
struct ibv_buf;
typedef void *alloc_buf_function(struct ibv_pd *pd, size_t size, struct ibv_buf **buf);
typedef void free_buf_function(struct ibv_buf *buf);

static void providers_buffer(struct rig_dev *dev, const struct test_case *test)
{
	alloc_buf_function *alloc_buf =
		(alloc_buf_function *)require_function(LIBIBVERBS, "ibv_alloc_buf");
	free_buf_function *free_buf =
		(free_buf_function *)require_function(LIBIBVERBS, "ibv_free_buf");
	struct ibv_buf *buf;
	struct ibv_mr *mr;
	uint8_t *memory;

	if (alloc_buf(dev->pd, 0, &buf))
		rig_fail("a buffer of no bytes was given");
	check_error("a buffer of no bytes", errno, EINVAL);
	for (unsigned int nth = 1;; nth++) {
		heap_fail_nth(nth);
		errno = 0;
		memory = alloc_buf(dev->pd, SIZE, &buf);
		if (!heap_end_failure())
			break;
		check_error("a buffer that is short of memory", memory ? 0 : errno, ENOMEM);
	}
	check_value("the buffer's offset in its page", (uintptr_t)RIG_NEW(memory) % getpagesize(),
		    0);
	mr = RIG_NEW(ibv_reg_mr(dev->pd, memory, SIZE, RIG_ACCESS));
	expect_bounds(dev, mr, (uintptr_t)memory, memory, SIZE);
	RIG_OK(ibv_dereg_mr(mr));
	free_buf(buf);
}

/* A peer can invalidate a fast region, which stands in for the windows that libhns has lost. */
static void remote_invalidation(struct rig_dev *dev, const struct test_case *test)
{
	static _Alignas(4096) uint8_t page[4096];
	struct rnicemu_mr *mr = rnicemu_alloc_mr(dev->pd, RNICEMU_MR_TYPE_MEM_REG, 1);
	struct setup setup = test->setup;
	struct flow *flow;

	skip_if_lacking(mr, "a fast region");
	setup.send_ops = rig_send_ops(setup.type) | IBV_QP_EX_WITH_SEND_WITH_INV;
	flow = open_flow(dev, &setup);
	for (int n = 0; n < 16; n++) {
		struct flow_request request = { IBV_WR_SEND_WITH_INV, 0, 8, 1, 1 };

		check_value("the pages mapped",
			    rnicemu_map_mr_sg(mr, &(struct iovec){ page, sizeof(page) }, 1, NULL,
					      sizeof(page)),
			    1);
		RIG_OK(rnicemu_reg_mr(mr, RIG_ACCESS));
		warm_up(flow);
		flow_add(flow, request)->wr.invalidate_rkey = mr->rkey;
		flow_finish(flow);
	}
	flow_close(flow);
	RIG_OK(rnicemu_dereg_mr(mr));
}

void add_region_cases(void)
{
	struct test_case *buffer = suite_add(providers_buffer, variants, "mr/alloc-buf");

	buffer->vendor_id = MELLANOX;
	buffer->checks_leaks = true;
	suite_add(each_right, variants, "mr/rights");
	suite_add(chosen_address, variants, "mr/iova");
	suite_add(reregistration, variants, "mr/rereg");
	for (const struct variant *variant = variants; variant->name; variant++) {
		struct test_case *test;

		if (variant->type != IBV_QPT_RC || variant->interface == WR_LIST)
			continue;
		test = suite_add(remote_invalidation, variant, "mr/%s/send-invalidate",
				 variant->name);
		test->setup.cq_ex = variant->interface != POST_SEND;
		test->vendor_id = HISILICON;
	}
	suite_add(on_demand, variants, "mr/on-demand")->vendor_id = MELLANOX;
}
