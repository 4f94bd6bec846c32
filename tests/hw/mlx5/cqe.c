/* CQEs as the provider sees them: error bytes, data in the CQE, timestamps, resizing, arming. */
#include <stdlib.h>
#include <time.h>

#include "tests/hw/mlx5/raw.h"

static struct rig_dev *start(void)
{
	emu_start("--nic mlx5 --strict");
	return rig_open("mlx5_0");
}

static const uint8_t *raw_cqe(struct ibv_cq *cq, size_t index)
{
	struct mlx5dv_cq dv = { 0 };
	struct mlx5dv_obj object = { .cq = { cq, &dv } };

	RIG_OK(mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ));
	return (uint8_t *)dv.buf + (index + 1) * dv.cqe_size - sizeof(struct mlx5_cqe64);
}

enum mistake {
	BAD_RKEY,
	BAD_LKEY,
	BAD_RECEIVE,
	NO_PEER,
};

/* The last 12 bytes of each are as in CQEs pasted into public reports, less the QP number. */
static const struct {
	enum mistake mistake;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
	uint32_t syndromes;
	uint8_t wqe_opcode;
} errors[] = {
	{ BAD_RKEY, IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR, 0x8813, 0x10 },
	{ BAD_RKEY, IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR, 0x8813, 0x08 },
	{ BAD_LKEY, IBV_WR_SEND, IBV_WC_LOC_PROT_ERR, 0x5204, 0x0a },
	{ BAD_RECEIVE, IBV_WR_SEND, IBV_WC_REM_OP_ERR, 0x8914, 0x0a },
	{ NO_PEER, IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR, 0x8115, 0x0a },
};

START_TEST(error_cqe_has_the_bytes_of_a_real_one)
{
	struct rig_dev *dev = start();
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	uint32_t expected[16] = { 0 };
	struct ibv_sge sge, receive;
	struct ibv_send_wr wr, second;
	struct rig_pair pair;
	struct ibv_wc wc;

	if (errors[_i].mistake == NO_PEER)
		config.attr.timeout = 8;
	pair = rig_pair(dev, dev, &config);
	sge = rig_sge(&pair.a->buf, 0, 100);
	receive = rig_sge(&pair.b->buf, 0, 100);
	wr = second = rig_wr(pair.a, errors[_i].opcode, &sge, 1);
	wr.next = &second;
	wr.wr.rdma.remote_addr += errors[_i].mistake == BAD_RKEY ? pair.b->buf.size : 0;
	sge.addr += errors[_i].mistake == BAD_LKEY ? pair.a->buf.size : 0;
	receive.addr += errors[_i].mistake == BAD_RECEIVE ? pair.b->buf.size : 0;
	rig_post_recv_sges(pair.b, 0, &receive, 1);
	if (errors[_i].mistake == NO_PEER)
		rig_move(pair.b, IBV_QPS_RESET);
	rig_post(pair.a, &wr);

	wc = rig_expect(pair.a->cq, errors[_i].status);
	ck_assert_uint_eq(wc.vendor_err, errors[_i].syndromes >> 8);
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR).vendor_err, 0xf9);
	if (errors[_i].mistake == BAD_RECEIVE)
		ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_LOC_PROT_ERR).vendor_err, 0x32);
	expected[13] = htobe32(errors[_i].syndromes);
	expected[14] = htobe32((uint32_t)errors[_i].wqe_opcode << 24 | pair.a->qp->qp_num);
	expected[15] = htobe32(0xd2);
	rig_check_same("the CQE", raw_cqe(pair.a->cq, 0), expected, sizeof(expected));
}
END_TEST

static struct rig_pair scatter_pair(int cqe_size, bool enabled)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *dev = start();

	setenv("MLX5_CQE_SIZE", cqe_size == 64 ? "64" : "128", 1);
	setenv("MLX5_SCATTER_TO_CQE", enabled ? "1" : "0", 1);
	config.init.sq_sig_all = 1;
	return rig_pair(dev, dev, &config);
}

static const struct {
	int cqe_size;
	bool enabled;
	uint32_t length;
	uint8_t flag;
} scatters[] = {
	{ 64, true, 1, MLX5_INLINE_SCATTER_32 },
	{ 64, true, 32, MLX5_INLINE_SCATTER_32 },
	{ 64, true, 33, 0 },
	{ 64, false, 32, 0 },
	{ 128, true, 32, MLX5_INLINE_SCATTER_32 },
	{ 128, true, 33, MLX5_INLINE_SCATTER_64 },
	{ 128, true, 64, MLX5_INLINE_SCATTER_64 },
	{ 128, true, 65, 0 },
};

static void check_scatter(const struct mlx5_cqe64 *cqe, int row)
{
	ck_assert_uint_eq(cqe->op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64),
			  scatters[row].flag);
	ck_assert_uint_eq(be32toh(cqe->byte_cnt), scatters[row].length);
	if (scatters[row].flag)
		rig_check_fill(scatters[row].flag == MLX5_INLINE_SCATTER_64 ? cqe - 1 : cqe,
			       scatters[row].length, 3);
}

START_TEST(short_send_arrives_in_the_cqe)
{
	struct rig_pair pair = scatter_pair(scatters[_i].cqe_size, scatters[_i].enabled);
	uint32_t length = scatters[_i].length;

	rig_fill(pair.a->buf.data, length, 3);
	rig_post_recv(pair.b, 0, 0, 1000);
	rig_post_op(pair.a, IBV_WR_SEND, length);
	rig_expect(pair.b->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, length, 3);
	rig_check_zero(pair.b->buf.data + length, 1000);
	check_scatter((const void *)raw_cqe(pair.b->cq, 0), _i);
}
END_TEST

/* From the ring itself, because libmlx5 before 64 copies it out of a 128-byte CQE wrongly. */
START_TEST(short_read_response_arrives_in_the_cqe)
{
	struct rig_pair pair = scatter_pair(scatters[_i].cqe_size, scatters[_i].enabled);
	const volatile struct mlx5_cqe64 *cqe = (const void *)raw_cqe(pair.a->cq, 0);

	rig_fill(pair.b->buf.data, scatters[_i].length, 3);
	rig_post_op(pair.a, IBV_WR_RDMA_READ, scatters[_i].length);
	for (struct rig_timer t = rig_timer(rig_patience); cqe->op_own >> 4 == MLX5_CQE_INVALID;)
		ck_assert(rig_tick(&t));
	check_scatter((const void *)cqe, _i);
	if (scatters[_i].flag)
		rig_check_zero(pair.a->buf.data, scatters[_i].length);
	else
		rig_check_fill(pair.a->buf.data, scatters[_i].length, 3);
}
END_TEST

static uint64_t time_of_day(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * SEC + now.tv_nsec;
}

static uint64_t device_clock(struct rig_dev *dev)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	RIG_OK(ibv_query_rt_values_ex(dev->context, &values));
	return values.raw_clock.tv_nsec;
}

START_TEST(timestamp_lies_between_post_and_poll)
{
	struct rig_dev *dev = start();
	struct ibv_cq_init_attr_ex init = { .cqe = 16,
					    .wc_flags =
						    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
						    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK };
	struct ibv_cq_ex *cq = RIG_NEW(ibv_create_cq_ex(dev->context, &init));
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_poll_cq_attr poll = { 0 };
	uint64_t cycles, wall;
	struct rig_pair pair;

	config.init.send_cq = ibv_cq_ex_to_cq(cq);
	pair = rig_pair(dev, dev, &config);
	cycles = device_clock(dev);
	wall = time_of_day();
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	for (struct rig_timer t = rig_timer(rig_patience); ibv_start_poll(cq, &poll);)
		ck_assert(rig_tick(&t));
	ck_assert_uint_ge(ibv_wc_read_completion_ts(cq), cycles);
	ck_assert_uint_le(ibv_wc_read_completion_ts(cq), device_clock(dev));
	/* The daemon cannot read the two host clocks at the same instant. */
	ck_assert_uint_ge(ibv_wc_read_completion_wallclock_ns(cq) + SEC, wall);
	ck_assert_uint_le(ibv_wc_read_completion_wallclock_ns(cq), time_of_day() + SEC);
	ibv_end_poll(cq);
}
END_TEST

START_TEST(clock_info_turns_156250000_cycles_into_a_second)
{
	struct mlx5dv_clock_info info;

	RIG_OK(mlx5dv_get_clock_info(start()->context, &info));
	ck_assert_double_eq_tol(mlx5dv_ts_to_ns(&info, info.last_cycles + 156250000) - info.nsec,
				SEC, 10);
}
END_TEST

/* Returns once the NIC has completed them all, without polling. */
static void complete_writes(struct rig_end *end, uint64_t first, int count)
{
	volatile uint8_t *flag = end->peer->buf.data;
	struct ibv_sge sge = rig_sge(&end->buf, 0, 1);
	struct ibv_send_wr wr = rig_wr(end, IBV_WR_RDMA_WRITE, NULL, 0);

	for (int i = 0; i < count; i++) {
		wr.wr_id = first + i;
		rig_post(end, &wr);
	}
	/* The second is posted after the first has landed, so after the others' responses. */
	wr = rig_wr(end, IBV_WR_RDMA_WRITE, &sge, 1);
	wr.send_flags = 0;
	for (int round = 0; round < 2; round++) {
		end->buf.data[0] = *flag + 1;
		rig_post(end, &wr);
		for (struct rig_timer t = rig_timer(rig_patience); *flag != end->buf.data[0];)
			ck_assert(rig_tick(&t));
	}
}

static void expect_writes(struct ibv_cq *cq, uint64_t first, int count)
{
	for (int i = 0; i < count; i++)
		ck_assert_uint_eq(rig_expect(cq, IBV_WC_SUCCESS).wr_id, first + i);
	rig_expect_empty(cq);
}

static struct rig_end *end_with_cq(struct rig_dev *dev, struct ibv_cq *cq)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	config.init.send_cq = cq;
	return rig_pair(dev, dev, &config).a;
}

static const struct {
	const char *cqe_size;
	int before, after;
} resizes[] = { { "64", 15, 63 }, { "64", 63, 15 }, { "128", 15, 63 } };

START_TEST(resize_keeps_unread_completions_in_order)
{
	struct rig_dev *dev = start();
	struct rig_end *end;

	setenv("MLX5_CQE_SIZE", resizes[_i].cqe_size, 1);
	end = end_with_cq(dev, rig_cq(dev, resizes[_i].before));
	for (int lap = 0; lap < 8; lap++) {
		int size = lap % 2 ? resizes[_i].before : resizes[_i].after;

		complete_writes(end, 0, 11);
		RIG_OK(ibv_resize_cq(end->cq, size));
		ck_assert_int_eq(end->cq->cqe, size);
		complete_writes(end, 11, 4);
		expect_writes(end->cq, 0, 15);
	}
	emu_expect_silence();
}
END_TEST

START_TEST(resizes_take_no_room)
{
	struct rig_dev *dev = start();
	struct rig_end *end = end_with_cq(dev, rig_cq(dev, 3));

	for (int i = 0; i < 10; i++)
		RIG_OK(ibv_resize_cq(end->cq, i % 2 ? 3 : 7));
	complete_writes(end, 0, 3);
	expect_writes(end->cq, 0, 3);
	emu_expect_silence();
}
END_TEST

START_TEST(resize_below_the_unread_entries_is_refused)
{
	struct rig_dev *dev = start();
	struct rig_end *end = end_with_cq(dev, rig_cq(dev, 31));

	complete_writes(end, 0, 8);
	ck_assert_int_eq(ibv_resize_cq(end->cq, 7), EINVAL);
	emu_expect_line("8 entries are unread");
	expect_writes(end->cq, 0, 8);
}
END_TEST

START_TEST(each_arm_gives_one_event_through_every_sequence_number)
{
	struct rig_dev *dev = start();
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));
	struct ibv_cq *cq = RIG_NEW(ibv_create_cq(dev->context, 16, NULL, channel, 0));
	struct rig_end *end = end_with_cq(dev, cq);

	for (int round = 0; round < 9; round++) {
		complete_writes(end, 0, 1);
		expect_writes(cq, 0, 1);
		ck_assert(!rig_readable(channel->fd, 0));
		RIG_OK(ibv_req_notify_cq(cq, 0));
		complete_writes(end, 0, 2);
		ck_assert_ptr_eq(rig_wait_cq_event(channel), cq);
		expect_writes(cq, 0, 2);
	}
	emu_expect_silence();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 CQEs");

	ADD_ROWS(suite, error_cqe_has_the_bytes_of_a_real_one, errors);
	ADD_ROWS(suite, short_send_arrives_in_the_cqe, scatters);
	ADD_ROWS(suite, short_read_response_arrives_in_the_cqe, scatters);
	ADD_TEST(suite, timestamp_lies_between_post_and_poll);
	ADD_TEST(suite, clock_info_turns_156250000_cycles_into_a_second);
	ADD_ROWS(suite, resize_keeps_unread_completions_in_order, resizes);
	ADD_TEST(suite, resizes_take_no_room);
	ADD_TEST(suite, resize_below_the_unread_entries_is_refused);
	ADD_TEST(suite, each_arm_gives_one_event_through_every_sequence_number);
	return suite;
}
