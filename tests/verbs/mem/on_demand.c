/* Page faults in on-demand regions, their counters, prefetching and invalidation. */
#include "tests/support/memory.h"

#define ON_DEMAND (RIG_ACCESS | IBV_ACCESS_ON_DEMAND)

/* With no RNR retries, any fault at the responder ends the request. */
static struct rig_pair impatient_pair(struct rig_pair pair)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	config.attr.rnr_retry = 0;
	return rig_pair(pair.a->dev, pair.b->dev, &config);
}

static void expect_counts(const struct ibv_mr *mr, uint64_t faults, uint64_t invalidations,
			  uint64_t prefetched)
{
	const json_t *row = shown_key(mr->rkey);

	ck_assert_uint_eq(number_in(row, "page_faults"), faults);
	ck_assert_uint_eq(number_in(row, "page_invalidations"), invalidations);
	ck_assert_uint_eq(number_in(row, "page_prefetch"), prefetched);
}

/* The counts are of small pages. */
static uint8_t *small_pages(size_t size)
{
	uint8_t *data = fresh_pages(size);

	madvise(data, size, MADV_NOHUGEPAGE);
	return data;
}

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

START_TEST(the_first_access_to_a_page_gets_an_rnr_nak)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = small_pages(PAGE);
	struct ibv_mr *mr = register_memory(pair, data, PAGE, ON_DEMAND);

	rdma(impatient_pair(pair), opcodes[_i], mr->rkey, (uintptr_t)data, 8,
	     IBV_WC_RNR_RETRY_EXC_ERR);
	emu_expect_log("RNR NAK for*page fault in on-demand region %#x", mr->rkey);
	rdma(pair, opcodes[_i], mr->rkey, (uintptr_t)data, 8, IBV_WC_SUCCESS);
	rdma(impatient_pair(pair), opcodes[_i], mr->rkey, (uintptr_t)data, 8, IBV_WC_SUCCESS);
	expect_counts(mr, 1, 0, 0);
}
END_TEST

START_TEST(only_an_explicit_region_starts_with_the_pages_that_are_in_memory)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = memset(small_pages(2 * PAGE), 1, PAGE);
	struct ibv_mr *explicit = register_memory(pair, data, 2 * PAGE, ON_DEMAND);
	struct ibv_mr *implicit = register_memory(pair, NULL, SIZE_MAX, ON_DEMAND);

	data[PAGE] = 1;
	write_fill(impatient_pair(pair), explicit->rkey, (uintptr_t)data, PAGE, 1);
	rdma(impatient_pair(pair), IBV_WR_RDMA_WRITE, explicit->rkey, (uintptr_t)data + PAGE, 8,
	     IBV_WC_RNR_RETRY_EXC_ERR);
	rdma(impatient_pair(pair), IBV_WR_RDMA_WRITE, implicit->rkey, (uintptr_t)data, 8,
	     IBV_WC_RNR_RETRY_EXC_ERR);
}
END_TEST

static const enum ibv_wr_opcode transfers[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND };

START_TEST(a_long_message_between_unmapped_buffers_arrives_whole)
{
	const uint32_t length = 9 * MiB + 100;
	struct rig_pair pair = start_pair("mlx5");
	struct rig_end *from = transfers[_i] == IBV_WR_RDMA_READ ? pair.b : pair.a,
		       *to = from->peer;

	for (int i = 0; i < 2; i++) {
		struct rig_buf *buf = i ? &pair.a->buf : &pair.b->buf;

		*buf = (struct rig_buf){ small_pages(16 * MiB) + 3, .size = length };
		buf->mr = register_memory(pair, buf->data, 15 * MiB, ON_DEMAND);
	}
	rig_fill(from->buf.data, length, 1);
	rig_post_recv(pair.b, 0, 0, length);
	rig_post_op(pair.a, transfers[_i], length);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(to->buf.data, length, 1);
	expect_counts(from->buf.mr, howmany(length, PAGE), 0, 0);
	expect_counts(to->buf.mr, howmany(length, PAGE), 0, 0);
}
END_TEST

START_TEST(a_page_that_the_process_loses_faults_again)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = small_pages(4 * PAGE);
	struct ibv_mr *mr = register_memory(pair, data, 4 * PAGE, ON_DEMAND);

	write_fill(pair, mr->rkey, (uintptr_t)data, 4 * PAGE, 1);
	expect_counts(mr, 4, 0, 0);
	RIG_OK(madvise(data, PAGE, MADV_DONTNEED));
	RIG_OK(munmap(data + 2 * PAGE, 2 * PAGE));
	expect_counts(mr, 4, 3, 0);
	write_fill(impatient_pair(pair), mr->rkey, (uintptr_t)data + PAGE, PAGE, 2);
	rdma(impatient_pair(pair), IBV_WR_RDMA_WRITE, mr->rkey, (uintptr_t)data, 8,
	     IBV_WC_RNR_RETRY_EXC_ERR);
	write_fill(pair, mr->rkey, (uintptr_t)data, PAGE, 3);
	rig_check_fill(data, PAGE, 3);
	expect_counts(mr, 5, 3, 0);
}
END_TEST

/* Of the three pages that are asked for, the process has touched the first. */
static const struct {
	enum ibv_advise_mr_advice advice;
	unsigned int flags, pages;
} prefetches[] = {
	{ IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH, 3 },
	{ IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH, 3 },
	{ IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, 3 },
	{ IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, IBV_ADVISE_MR_FLAG_FLUSH, 1 },
};

START_TEST(prefetched_pages_do_not_fault)
{
	struct rig_pair pair = start_pair("mlx5");
	uint8_t *data = small_pages(4 * PAGE);
	struct ibv_mr *mr = register_memory(pair, data, 4 * PAGE, ON_DEMAND);
	struct ibv_sge sges[] = { { (uintptr_t)data, PAGE, mr->lkey },
				  { (uintptr_t)data + PAGE, 2 * PAGE, mr->lkey } };
	uint32_t length = prefetches[_i].pages * PAGE;

	data[0] = 1;
	RIG_OK(ibv_advise_mr(mr->pd, prefetches[_i].advice, prefetches[_i].flags, sges,
			     ARRAY_SIZE(sges)));
	rdma(impatient_pair(pair), IBV_WR_RDMA_READ, mr->rkey, (uintptr_t)data, length,
	     IBV_WC_SUCCESS);
	expect_counts(mr, 0, 0, prefetches[_i].pages);
	rdma(impatient_pair(pair), IBV_WR_RDMA_READ, mr->rkey, (uintptr_t)data + length, 8,
	     IBV_WC_RNR_RETRY_EXC_ERR);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("on demand");

	ADD_ROWS(suite, the_first_access_to_a_page_gets_an_rnr_nak, opcodes);
	ADD_TEST(suite, only_an_explicit_region_starts_with_the_pages_that_are_in_memory);
	ADD_ROWS(suite, a_long_message_between_unmapped_buffers_arrives_whole, transfers);
	ADD_TEST(suite, a_page_that_the_process_loses_faults_again);
	ADD_ROWS(suite, prefetched_pages_do_not_fault, prefetches);
	return suite;
}
