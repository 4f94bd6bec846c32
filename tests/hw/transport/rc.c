/* Every kind of RC work moves the right bytes, within each engine and between the two. */
#include <arpa/inet.h>

#include "tests/support/topology.h"

static const struct topology rows[] = {
	BOTH_INTERFACES("mlx5", NULL),	  BOTH_INTERFACES("hip08", NULL),
	BOTH_INTERFACES("hip09", NULL),	  BOTH_INTERFACES("mlx5", "hip08"),
	BOTH_INTERFACES("hip08", "mlx5"), { "mlx5", "mlx5", false },
	{ "mlx5", "hip09", false },	  { "hip09", "mlx5", true },
	{ "hip09", "hip08", false },
};

/* Around the sizes of a CQE's payload, a packet and a page, and a long message. */
static const uint32_t lengths[] = { 0, 1, 3, 32, 33, 64, 65, 1023, 1024, 1025, 2048, 4097, 200001 };

static void prepare(struct rig_end *source, struct rig_end *sink, uint32_t length)
{
	rig_fill(source->buf.data, length, length);
	memset(sink->buf.data, 0, sink->buf.size);
}

static void check_arrived(const struct rig_end *sink, uint32_t length)
{
	rig_check_fill(sink->buf.data, length, length);
	rig_check_zero(sink->buf.data + length, sink->buf.size - length);
}

START_TEST(sends_fill_receives)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct ibv_wc wc;

		prepare(pair.a, pair.b, lengths[i]);
		rig_post_recv(pair.b, 100 + i, 0, pair.b->buf.size);
		rig_post_op(pair.a, IBV_WR_SEND, lengths[i]);
		expect_done(pair.a, IBV_WC_SEND);
		wc = expect_done(pair.b, IBV_WC_RECV);
		ck_assert_uint_eq(wc.wr_id, 100 + i);
		ck_assert_uint_eq(wc.byte_len, lengths[i]);
		ck_assert(!(wc.wc_flags & IBV_WC_WITH_IMM));
		check_arrived(pair.b, lengths[i]);
	}
	emu_expect_silence();
}
END_TEST

START_TEST(writes_and_reads_copy_memory)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		prepare(pair.a, pair.b, lengths[i]);
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE, lengths[i]);
		expect_done(pair.a, IBV_WC_RDMA_WRITE);
		check_arrived(pair.b, lengths[i]);

		prepare(pair.b, pair.a, lengths[i]);
		rig_post_op(pair.a, IBV_WR_RDMA_READ, lengths[i]);
		ck_assert_uint_eq(expect_done(pair.a, IBV_WC_RDMA_READ).byte_len, lengths[i]);
		check_arrived(pair.a, lengths[i]);
	}
	rig_expect_empty(pair.b->cq);
	emu_expect_silence();
}
END_TEST

START_TEST(immediates_arrive_in_network_order)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	for (size_t i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		bool write = i % 2;
		uint32_t length = lengths[i / 2];
		struct ibv_sge sge = rig_sge(&pair.a->buf, 0, length);
		struct ibv_send_wr wr = rig_wr(
			pair.a, write ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM, &sge, 1);
		struct ibv_wc wc;

		wr.imm_data = htonl(0x01020300 + i);
		prepare(pair.a, pair.b, length);
		rig_post_recv(pair.b, i, write ? 250 * KiB : 0, write ? 16 : length);
		rig_post(pair.a, &wr);
		expect_done(pair.a, write ? IBV_WC_RDMA_WRITE : IBV_WC_SEND);
		wc = expect_done(pair.b, write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
		ck_assert(wc.wc_flags & IBV_WC_WITH_IMM);
		ck_assert_uint_eq(ntohl(wc.imm_data), 0x01020300 + i);
		ck_assert_uint_eq(wc.byte_len, length);
		check_arrived(pair.b, length);
	}
}
END_TEST

START_TEST(atomics_return_the_old_value_and_store_the_new)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint64_t before, compare_add, swap, after;
	} steps[] = {
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0x01020304050607ff, 1, 0, 0x0102030405060800 },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, UINT64_MAX, 3, 0, 2 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 0x1122334455667788, 0x1122334455667788, 5, 5 },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, 0x100000007, 7, 5, 0x100000007 },
	};
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	uint64_t *result = (uint64_t *)pair.a->buf.data, *target = (uint64_t *)pair.b->buf.data;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		bool adds = steps[i].opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
		struct ibv_sge sge = rig_sge(&pair.a->buf, 0, sizeof(*result));
		struct ibv_send_wr wr = rig_wr(pair.a, steps[i].opcode, &sge, 1);

		*target = steps[i].before;
		wr.wr.atomic.compare_add = steps[i].compare_add;
		wr.wr.atomic.swap = steps[i].swap;
		rig_post(pair.a, &wr);
		expect_done(pair.a, adds ? IBV_WC_FETCH_ADD : IBV_WC_COMP_SWAP);
		ck_assert_uint_eq(*result, steps[i].before);
		ck_assert_uint_eq(*target, steps[i].after);
	}
}
END_TEST

START_TEST(inline_data_needs_no_key_and_is_copied_at_once)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	for (uint32_t length = 1; length <= 32; length++) {
		uint8_t message[32];
		struct ibv_sge sges[] = { { (uintptr_t)message, length / 2, 0 },
					  { (uintptr_t)message + length / 2, (length + 1) / 2,
					    0 } };
		struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, sges, ARRAY_SIZE(sges));

		rig_fill(message, length, length);
		wr.send_flags |= IBV_SEND_INLINE;
		rig_post(pair.a, &wr);
		/* The message cannot be delivered before the receive is there. */
		explicit_bzero(message, sizeof(message));
		rig_post_recv(pair.b, 0, 0, 64);
		expect_done(pair.a, IBV_WC_SEND);
		expect_done(pair.b, IBV_WC_RECV);
		check_arrived(pair.b, length);
	}
}
END_TEST

#define SGES 30
#define PIECE 333
#define STRIDE 5000

/* Empty pieces, in descending order of address. */
static void lay_out(struct rig_end *end, struct ibv_sge *sges)
{
	memset(end->buf.data, 0, end->buf.size);
	for (size_t i = 0; i < SGES; i++)
		sges[i] = rig_sge(&end->buf, (SGES - i) * STRIDE, PIECE);
}

static void check_scattered(const struct ibv_sge *sges, const uint8_t *message)
{
	for (size_t i = 0; i < SGES; i++) {
		const uint8_t *piece = (const uint8_t *)(uintptr_t)sges[i].addr;

		rig_check_same("a piece", piece, message + i * PIECE, PIECE);
		rig_check_zero(piece + PIECE, STRIDE - PIECE);
	}
}

START_TEST(long_sge_lists_gather_and_scatter_in_order)
{
	struct devices devices = topology_open(&rows[_i]);
	struct rig_config config = topology_config(&rows[_i], IBV_QPT_RC);
	struct ibv_sge local[SGES], remote[SGES];
	uint8_t message[SGES * PIECE];
	struct ibv_send_wr wr;
	struct rig_pair pair;

	config.init.cap.max_send_sge = config.init.cap.max_recv_sge = SGES;
	pair = rig_pair(devices.from, devices.to, &config);
	rig_fill(message, sizeof(message), 1);
	lay_out(pair.a, local);
	memcpy(pair.b->buf.data, message, sizeof(message));
	wr = rig_wr(pair.a, IBV_WR_RDMA_READ, local, SGES);
	rig_post(pair.a, &wr);
	expect_done(pair.a, IBV_WC_RDMA_READ);
	check_scattered(local, message);

	lay_out(pair.b, remote);
	rig_post_recv_sges(pair.b, 0, remote, SGES);
	wr.opcode = IBV_WR_SEND;
	rig_post(pair.a, &wr);
	expect_done(pair.a, IBV_WC_SEND);
	expect_done(pair.b, IBV_WC_RECV);
	check_scattered(remote, message);

	wr.opcode = IBV_WR_RDMA_WRITE;
	rig_post(pair.a, &wr);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_check_fill(pair.b->buf.data, sizeof(message), 1);
}
END_TEST

START_TEST(a_fenced_write_carries_what_the_read_brought)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	const uint32_t length = 100 * KiB;
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, length);
	struct ibv_send_wr read = rig_wr(pair.a, IBV_WR_RDMA_READ, &sge, 1);
	struct ibv_send_wr write = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

	rig_fill(pair.b->buf.data, length, 7);
	read.next = &write;
	write.send_flags |= IBV_SEND_FENCE;
	write.wr.rdma.remote_addr += length;
	rig_post(pair.a, &read);
	expect_done(pair.a, IBV_WC_RDMA_READ);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_check_fill(pair.b->buf.data + length, length, 7);
}
END_TEST

START_TEST(unsignalled_work_runs_silently_and_frees_its_slots)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	const size_t count = 1000, size = 100, period = 50;

	rig_fill(pair.a->buf.data, count * size, 9);
	for (size_t n = 0; n < count; n++) {
		struct ibv_sge sge = rig_sge(&pair.a->buf, n * size, size);
		struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

		wr.wr_id = n;
		wr.wr.rdma.remote_addr += n * size;
		wr.send_flags = n % period == period - 1 ? IBV_SEND_SIGNALED : 0;
		rig_post(pair.a, &wr);
		if (wr.send_flags)
			ck_assert_uint_eq(expect_done(pair.a, IBV_WC_RDMA_WRITE).wr_id, n);
	}
	rig_expect_empty(pair.a->cq);
	rig_check_fill(pair.b->buf.data, count * size, 9);
}
END_TEST

START_TEST(a_channel_wakes_the_receiver_once_for_each_arming)
{
	struct devices devices = topology_open(&rows[_i]);
	struct rig_config config = topology_config(&rows[_i], IBV_QPT_RC);
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(devices.to->context));
	struct rig_end *a = rig_end(devices.from, &config), *b;

	config.init.recv_cq = RIG_NEW(ibv_create_cq(devices.to->context, 16, NULL, channel, 0));
	b = rig_end(devices.to, &config);
	rig_connect(a, b);
	for (uint32_t length = 1; length <= 40; length++) {
		bool armed = length % 4;

		prepare(a, b, length);
		rig_post_recv(b, 0, 0, length);
		if (armed)
			RIG_OK(ibv_req_notify_cq(b->recv_cq, false));
		rig_post_op(a, IBV_WR_SEND, length);
		if (armed)
			ck_assert_ptr_eq(rig_wait_cq_event(channel), b->recv_cq);
		expect_done(b, IBV_WC_RECV);
		expect_done(a, IBV_WC_SEND);
		check_arrived(b, length);
		ck_assert(!rig_readable(channel->fd, 0));
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("rc");

	ADD_ROWS(suite, sends_fill_receives, rows);
	ADD_ROWS(suite, writes_and_reads_copy_memory, rows);
	ADD_ROWS(suite, immediates_arrive_in_network_order, rows);
	ADD_ROWS(suite, atomics_return_the_old_value_and_store_the_new, rows);
	ADD_ROWS(suite, inline_data_needs_no_key_and_is_copied_at_once, rows);
	ADD_ROWS(suite, long_sge_lists_gather_and_scatter_in_order, rows);
	ADD_ROWS(suite, a_fenced_write_carries_what_the_read_brought, rows);
	ADD_ROWS(suite, unsignalled_work_runs_silently_and_frees_its_slots, rows);
	ADD_ROWS(suite, a_channel_wakes_the_receiver_once_for_each_arming, rows);
	return suite;
}
