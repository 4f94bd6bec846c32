/* Device memory, and a context that another is imported from. */
#include <unistd.h>

#include "tests/support/emu.h"

#define DM_SIZE 5000

static struct ibv_dm *try_dm(struct rig_dev *dev, size_t length)
{
	return ibv_alloc_dm(dev->context, &(struct ibv_alloc_dm_attr){ .length = length });
}

START_TEST(a_peer_writes_and_reads_device_memory)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	uint8_t bytes[DM_SIZE];

	emu_start("--nic mlx5 --nic hns");
	struct rig_pair pair = rig_pair(rig_open("hns_0"), rig_open("mlx5_0"), &config);
	struct ibv_dm *dm = RIG_NEW(try_dm(pair.b->dev, DM_SIZE));
	struct ibv_mr *mr = RIG_NEW(ibv_reg_dm_mr(pair.b->dev->pd, dm, 8, DM_SIZE - 8,
						  RIG_ACCESS | IBV_ACCESS_ZERO_BASED));
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, DM_SIZE - 8);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

	wr.wr.rdma.remote_addr = 0;
	wr.wr.rdma.rkey = mr->rkey;
	rig_fill(pair.a->buf.data, sge.length, 1);
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	RIG_OK(ibv_memcpy_from_dm(bytes, dm, 0, DM_SIZE));
	rig_check_zero(bytes, 8);
	rig_check_fill(bytes + 8, sge.length, 1);
	rig_fill(bytes, sge.length, 2);
	RIG_OK(ibv_memcpy_to_dm(dm, 8, bytes, sge.length));
	wr.opcode = IBV_WR_RDMA_READ;
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.a->buf.data, sge.length, 2);
	wr.wr.rdma.remote_addr = 1;
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_eq(ibv_free_dm(dm), EBUSY);
}
END_TEST

START_TEST(contexts_share_the_pool_and_see_nothing_of_each_other)
{
	struct ibv_device_attr_ex attr;
	uint8_t bytes[DM_SIZE];

	emu_start("--nic mlx5");
	struct rig_dev *first = rig_open(NULL), *second = rig_open(NULL);

	RIG_OK(ibv_query_device_ex(first->context, NULL, &attr));
	struct ibv_dm *dm = RIG_NEW(try_dm(first, attr.max_dm_size));

	rig_fill(bytes, DM_SIZE, 1);
	RIG_OK(ibv_memcpy_to_dm(dm, 0, bytes, DM_SIZE));
	ck_assert_ptr_null(try_dm(second, 64));
	ck_assert_int_eq(errno, ENOMEM);
	emu_expect_line("max_dm_size*0 are free");
	RIG_OK(ibv_free_dm(dm));
	RIG_OK(ibv_memcpy_from_dm(bytes, RIG_NEW(try_dm(_i ? first : second, DM_SIZE)), 0,
				  DM_SIZE));
	rig_check_zero(bytes, DM_SIZE);
}
END_TEST

/* The importer has a UAR of its own, on which it arms its CQs. */
START_TEST(an_imported_context_uses_a_region_and_gets_events)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic mlx5 --strict");
	struct rig_dev *owner = rig_open(NULL);
	struct rig_buf shared = rig_buf(owner, DM_SIZE, RIG_ACCESS);
	struct rig_dev *importer =
		rig_adopt(RIG_NEW(ibv_import_device(dup(owner->context->cmd_fd))));
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(importer->context));

	importer->pd = RIG_NEW(ibv_import_pd(importer->context, owner->pd->handle));
	config.init.send_cq = RIG_NEW(ibv_create_cq(importer->context, 8, NULL, channel, 0));
	struct rig_pair pair = rig_pair(importer, importer, &config);
	struct ibv_sge sge = { (uintptr_t)shared.data, DM_SIZE,
			       RIG_NEW(ibv_import_mr(importer->pd, shared.mr->handle))->lkey };
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

	rig_fill(shared.data, DM_SIZE, 1);
	RIG_OK(ibv_req_notify_cq(pair.a->cq, 0));
	rig_post(pair.a, &wr);
	ck_assert_ptr_eq(rig_wait_cq_event(channel), pair.a->cq);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, DM_SIZE, 1);
	emu_expect_silence();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("sharing");

	ADD_TEST(suite, a_peer_writes_and_reads_device_memory);
	test_add(suite, contexts_share_the_pool_and_see_nothing_of_each_other, 2);
	ADD_TEST(suite, an_imported_context_uses_a_region_and_gets_events);
	return suite;
}
