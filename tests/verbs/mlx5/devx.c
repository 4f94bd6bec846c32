/* DEVX: what a context may reach, and its events. UCX and pyverbs run traffic over it. */
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <unistd.h>

#include "hw/mlx5/fw/eqe.h"
#include "hw/mlx5/fw/ifc.h"
#include "tests/support/emu.h"

#define COOKIE UINT64_C(0x1122334455667788)
#define UMEM_SIZE 8192

static uint8_t out[IFC_SIZE(query_qp_out)];

static struct rig_dev *open_devx(void)
{
	struct mlx5dv_context_attr attr = { .flags = MLX5DV_CONTEXT_FLAGS_DEVX };

	return rig_adopt(RIG_NEW(mlx5dv_open_device(rig_find(NULL), &attr)));
}

static uint32_t pd_number(struct ibv_pd *pd)
{
	struct mlx5dv_pd numbers = { 0 };

	RIG_OK(mlx5dv_init_obj(&(struct mlx5dv_obj){ .pd = { pd, &numbers } }, MLX5DV_OBJ_PD));
	return numbers.pdn;
}

struct memory {
	uint8_t *bytes;
	struct mlx5dv_devx_umem *umem;
};

static struct memory new_memory(struct rig_dev *dev, uint32_t access)
{
	uint8_t *bytes = memset(aligned_alloc(getpagesize(), UMEM_SIZE), 0, UMEM_SIZE);

	return (struct memory){ bytes, RIG_NEW(mlx5dv_devx_umem_reg(dev->context, bytes, UMEM_SIZE,
								    access)) };
}

/* A key that a peer can write to, from the address 0. */
static struct mlx5dv_devx_obj *try_key(struct rig_dev *dev, uint32_t pd, uint32_t umem,
				       uint64_t length, enum access_mode mode)
{
	uint8_t in[IFC_SIZE(create_mkey_in)] = { 0 },
		*context = IFC_AT(create_mkey_in, in, memory_key_mkey_entry);

	IFC_SET(nop_in, in, opcode, OP_CREATE_MKEY);
	IFC_SET(create_mkey_in, in, mkey_umem_id, umem);
	IFC_SET(mkc, context, access_mode_1_0, mode);
	IFC_SET(mkc, context, pd, pd);
	IFC_SET(mkc, context, qpn, 0xffffff);
	IFC_SET(mkc, context, lw, 1);
	IFC_SET(mkc, context, rw, 1);
	IFC_SET64(mkc, context, len, length);
	return mlx5dv_devx_obj_create(dev->context, in, sizeof(in), out, IFC_SIZE(create_mkey_out));
}

static void expect_status(const void *object, enum fw_status status, const char *line)
{
	ck_assert_ptr_null(object);
	ck_assert_int_eq(errno, EREMOTEIO);
	ck_assert_uint_eq(IFC_GET(nop_out, out, status), status);
	emu_expect_line("syndrome %#x: %s", IFC_GET(nop_out, out, syndrome), line);
}

START_TEST(a_key_made_by_command_takes_a_write_and_holds_what_it_is_made_of)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic mlx5");
	struct rig_dev *dev = open_devx();
	struct rig_pair pair = rig_pair(dev, dev, &config);
	struct memory memory = new_memory(dev, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_pd *pd = RIG_NEW(ibv_alloc_pd(dev->context));
	struct mlx5dv_devx_obj *other =
		RIG_NEW(try_key(dev, pd_number(pd), memory.umem->umem_id, 1, MODE_MTT));
	struct mlx5dv_devx_obj *key = RIG_NEW(
		try_key(dev, pd_number(dev->pd), memory.umem->umem_id, UMEM_SIZE, MODE_MTT));
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, UMEM_SIZE - 1);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

	wr.wr.rdma.remote_addr = 1;
	wr.wr.rdma.rkey = IFC_GET(create_mkey_out, out, mkey_index) << 8;
	rig_fill(pair.a->buf.data, sge.length, 1);
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(memory.bytes + 1, sge.length, 1);
	ck_assert_ptr_nonnull(strstr(emu_command("show mrs"), "8192"));
	ck_assert_int_eq(ibv_dealloc_pd(pd), EBUSY);
	RIG_OK(mlx5dv_devx_obj_destroy(other));
	RIG_OK(ibv_dealloc_pd(pd));
	ck_assert_int_eq(mlx5dv_devx_umem_dereg(memory.umem), EBUSY);
	RIG_OK(mlx5dv_devx_obj_destroy(key));
	RIG_OK(mlx5dv_devx_umem_dereg(memory.umem));
}
END_TEST

/* UCX makes its keys for atomics so, and adds the same offset to every address. */
START_TEST(a_ksm_key_with_an_offset_starts_at_its_first_entry)
{
	const uint64_t offset = 0x200;
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct {
		uint8_t command[IFC_SIZE(create_mkey_in)];
		struct mlx5_wqe_umr_klm_seg entries[4];
	} in = { 0 };
	uint8_t *context = IFC_AT(create_mkey_in, in.command, memory_key_mkey_entry);

	emu_start("--nic mlx5");
	struct rig_dev *dev = open_devx();
	struct rig_pair pair = rig_pair(dev, dev, &config);
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 64);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

	in.entries->mkey = htobe32(pair.b->buf.mr->lkey);
	in.entries->address = htobe64(wr.wr.rdma.remote_addr);
	wr.wr.rdma.remote_addr += offset;
	IFC_SET(nop_in, in.command, opcode, OP_CREATE_MKEY);
	IFC_SET(create_mkey_in, in.command, translations_octword_actual_size, 1);
	IFC_SET(mkc, context, access_mode_1_0, MODE_KSM);
	IFC_SET(mkc, context, log_page_size, 12);
	IFC_SET(mkc, context, translations_octword_size, 1);
	IFC_SET(mkc, context, pd, pd_number(dev->pd));
	IFC_SET(mkc, context, qpn, 0xffffff);
	IFC_SET(mkc, context, lw, 1);
	IFC_SET(mkc, context, rw, 1);
	IFC_SET64(mkc, context, start_addr, wr.wr.rdma.remote_addr);
	IFC_SET64(mkc, context, len, 4096);
	RIG_NEW(mlx5dv_devx_obj_create(dev->context, &in, sizeof(in), out,
				       IFC_SIZE(create_mkey_out)));
	wr.wr.rdma.rkey = IFC_GET(create_mkey_out, out, mkey_index) << 8;
	rig_fill(pair.a->buf.data, sge.length, 1);
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, sge.length, 1);
}
END_TEST

START_TEST(a_command_reaches_only_its_own_context_and_memory)
{
	emu_start("--nic mlx5");
	struct rig_dev *dev = open_devx(), *other = open_devx();
	uint32_t pd = pd_number(dev->pd),
		 umem = new_memory(dev, IBV_ACCESS_LOCAL_WRITE).umem->umem_id;

	expect_status(try_key(dev, pd_number(other->pd), umem, 1, MODE_MTT), STATUS_BAD_RESOURCE,
		      "pd: PD * is not this context's");
	expect_status(try_key(dev, pd, new_memory(other, IBV_ACCESS_LOCAL_WRITE).umem->umem_id, 1,
			      MODE_MTT),
		      STATUS_BAD_RESOURCE, "mkey_umem_id: umem * is not this context's");
	expect_status(try_key(dev, pd, umem, align_up(UMEM_SIZE, getpagesize()) + 1, MODE_MTT),
		      STATUS_BAD_PARAMETER, "mkey_umem_id: umem * bytes");
	expect_status(try_key(dev, pd, new_memory(dev, 0).umem->umem_id, 1, MODE_MTT),
		      STATUS_BAD_PARAMETER, "mkey_umem_id: *without IBV_ACCESS_LOCAL_WRITE");
	expect_status(try_key(dev, pd, umem, 1, MODE_PHYSICAL), STATUS_BAD_PARAMETER,
		      "that access_mode is for the kernel alone");
}
END_TEST

static int query_qp(struct ibv_qp *qp, uint32_t qpn)
{
	uint8_t in[IFC_SIZE(query_qp_in)] = { 0 };

	IFC_SET(nop_in, in, opcode, OP_QUERY_QP);
	IFC_SET(query_qp_in, in, qpn, qpn);
	return mlx5dv_devx_qp_query(qp, in, sizeof(in), out, sizeof(out));
}

START_TEST(a_qp_of_verbs_can_be_queried_and_modified)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	uint8_t stop[IFC_SIZE(qp_2err_in)] = { 0 };

	emu_start("--nic mlx5");
	struct rig_pair pair = rig_pair(open_devx(), open_devx(), &config);
	struct ibv_qp *qp = pair.a->qp;

	RIG_OK(query_qp(qp, qp->qp_num));
	ck_assert_uint_eq(IFC_GET(qpc, IFC_AT(query_qp_out, out, qpc), remote_qpn),
			  pair.b->qp->qp_num);
	ck_assert_int_eq(query_qp(qp, pair.b->qp->qp_num), EINVAL);
	emu_expect_line("does not query the object that was passed");
	IFC_SET(nop_in, stop, opcode, OP_2ERR_QP);
	IFC_SET(qp_2err_in, stop, qpn, qp->qp_num);
	RIG_OK(mlx5dv_devx_qp_modify(qp, stop, sizeof(stop), out, IFC_SIZE(qp_2err_out)));
	ck_assert_int_eq(rig_state(pair.a), IBV_QPS_ERR);
}
END_TEST

START_TEST(the_commands_of_the_kernel_are_refused)
{
	static const uint16_t opcodes[] = { OP_TEARDOWN_HCA, OP_SET_ROCE_ADDRESS,   OP_CREATE_UCTX,
					    OP_CREATE_EQ,    OP_DESTROY_QP,	    OP_CREATE_UMEM,
					    OP_ALLOC_MEMIC,  OP_SET_FLOW_TABLE_ROOT };
	uint8_t in[512] = { 0 };

	emu_start("--nic mlx5");
	struct ibv_context *context = open_devx()->context;

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		IFC_SET(nop_in, in, opcode, opcodes[i]);
		ck_assert_int_eq(mlx5dv_devx_general_cmd(context, in, sizeof(in), out, sizeof(out)),
				 EINVAL);
		ck_assert_ptr_null(
			mlx5dv_devx_obj_create(context, in, sizeof(in), out, sizeof(out)));
		ck_assert_int_ne(errno, EREMOTEIO);
	}
}
END_TEST

START_TEST(each_read_of_a_channel_gives_one_event_and_none_is_lost)
{
	enum {
		FLAPS = 20
	};
	uint16_t type = EQE_PORT_CHANGE;
	union {
		struct mlx5dv_devx_async_event_hdr header;
		uint8_t bytes[256];
	} event;

	emu_start("--nic mlx5");
	struct mlx5dv_devx_event_channel *channel = RIG_NEW(mlx5dv_devx_create_event_channel(
		open_devx()->context,
		_i ? MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA : 0));

	RIG_OK(mlx5dv_devx_subscribe_devx_event(channel, NULL, sizeof(type), &type, COOKIE));
	emu_shell(NULL,
		  "for i in $(seq %d); do rnicemu fault port=down; rnicemu fault --clear; done",
		  FLAPS);
	for (int i = 0; i < 2 * FLAPS; i++) {
		ck_assert(rig_readable(channel->fd, rig_patience));
		ck_assert_int_eq(mlx5dv_devx_get_event(channel, &event.header, sizeof(event)),
				 sizeof(event.header) + (_i ? 0 : sizeof(struct eqe)));
		ck_assert_uint_eq(event.header.cookie, COOKIE);
		ck_assert(_i ||
			  event.header.out_data[offsetof(struct eqe, type)] == EQE_PORT_CHANGE);
	}
	type = EQE_COMPLETION;
	ck_assert_int_eq(
		mlx5dv_devx_subscribe_devx_event(channel, NULL, sizeof(type), &type, COOKIE),
		EINVAL);
}
END_TEST

START_TEST(closing_a_context_destroys_what_commands_made)
{
	emu_start("--nic mlx5,max_pd=2");
	for (int i = 0; i < 3; i++) {
		struct rig_dev *dev = open_devx();

		RIG_NEW(try_key(dev, pd_number(dev->pd),
				new_memory(dev, IBV_ACCESS_LOCAL_WRITE).umem->umem_id, 1,
				MODE_MTT));
		RIG_OK(ibv_close_device(dev->context));
		for (struct rig_timer timer = rig_timer(rig_patience);
		     json_array_size(emu_json("show mrs --json"));)
			ck_assert(rig_tick(&timer));
	}
	emu_expect_silence();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("devx");

	ADD_TEST(suite, a_key_made_by_command_takes_a_write_and_holds_what_it_is_made_of);
	ADD_TEST(suite, a_ksm_key_with_an_offset_starts_at_its_first_entry);
	ADD_TEST(suite, a_command_reaches_only_its_own_context_and_memory);
	ADD_TEST(suite, a_qp_of_verbs_can_be_queried_and_modified);
	ADD_TEST(suite, the_commands_of_the_kernel_are_refused);
	test_add(suite, each_read_of_a_channel_gives_one_event_and_none_is_lost, 2);
	ADD_TEST(suite, closing_a_context_destroys_what_commands_made);
	return suite;
}
