/* The stock libhns against the engine, under --strict: rings, arming and flushing. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/support/emu.h"

static const char *const chips[] = { "hip08", "hip09" };

static struct rig_dev *open_nic(const char *spec)
{
	emu_start("--strict --nic %s", spec);
	return rig_open(NULL);
}

static const struct {
	const char *chip;
	enum ibv_qp_type type;
	uint32_t depth, sges;
} ring_cases[] = {
	{ "hip08", IBV_QPT_RC, 64, 3 },	 { "hip08", IBV_QPT_RC, 64, 4 },
	{ "hip08", IBV_QPT_RC, 100, 7 }, { "hip08", IBV_QPT_RC, 64, 64 },
	{ "hip09", IBV_QPT_RC, 64, 5 },	 { "hip09", IBV_QPT_RC, 64, 64 },
	{ "hip09", IBV_QPT_UD, 64, 1 },	 { "hip09", IBV_QPT_UD, 64, 5 },
};

/* Full queues of lists of every length, so that they straddle each ring's end. */
START_TEST(sge_lists_survive_the_wrap_of_every_ring)
{
	const typeof(ring_cases[0]) *c = &ring_cases[_i];
	const size_t piece = 8, slot = 1024, grh = c->type == IBV_QPT_UD ? RIG_GRH_SIZE : 0;
	struct rig_dev *dev = open_nic(c->chip);
	struct rig_config config = rig_defaults(c->type);
	struct ibv_sge sges[64];
	struct rig_pair pair;

	config.init.cap = (struct ibv_qp_cap){ c->depth, c->depth, c->sges, 1, 0 };
	config.buf_size = c->depth * slot;
	pair = rig_pair(dev, dev, &config);
	for (uint32_t lap = 0; lap < 12; lap++) {
		rig_fill(pair.a->buf.data, pair.a->buf.size, lap);
		for (uint32_t i = 0; i < c->depth; i++) {
			uint32_t count = 1 + (i + lap) % c->sges;
			struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, sges, (int)count);

			for (uint32_t j = 0; j < count; j++)
				sges[j] = rig_sge(&pair.a->buf, i * slot + j * piece, piece);
			rig_post_recv(pair.b, i, i * slot, slot);
			rig_post(pair.a, &wr);
		}
		for (uint32_t i = 0; i < c->depth; i++) {
			size_t length = (1 + (i + lap) % c->sges) * piece;

			rig_expect(pair.a->cq, IBV_WC_SUCCESS);
			ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_SUCCESS).byte_len,
					  grh + length);
			rig_check_same("a message", pair.b->buf.data + i * slot + grh,
				       pair.a->buf.data + i * slot, length);
		}
	}
	emu_expect_silence();
}
END_TEST

static const struct {
	const char *chip;
	enum ibv_qp_type type;
	uint32_t longest;
} inline_cases[] = {
	{ "hip08", IBV_QPT_RC, 32 },
	{ "hip09", IBV_QPT_RC, 64 },
	{ "hip09", IBV_QPT_UD, 64 },
};

START_TEST(inline_data_of_every_length_arrives)
{
	const typeof(inline_cases[0]) *c = &inline_cases[_i];
	const size_t grh = c->type == IBV_QPT_UD ? RIG_GRH_SIZE : 0;
	struct rig_dev *dev = open_nic(c->chip);
	struct rig_config config = rig_defaults(c->type);
	struct rig_pair pair;

	config.init.cap.max_send_sge = 6;
	config.init.cap.max_inline_data = c->longest;
	pair = rig_pair(dev, dev, &config);
	for (uint32_t length = 0; length <= c->longest; length++) {
		uint8_t data[64];
		struct ibv_sge sge = { .addr = (uintptr_t)data, .length = length };
		struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, &sge, 1);

		wr.send_flags |= IBV_SEND_INLINE;
		rig_fill(data, length, length);
		rig_post_recv(pair.b, 0, 0, 1024);
		rig_post(pair.a, &wr);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_SUCCESS).byte_len, grh + length);
		rig_check_fill(pair.b->buf.data + grh, length, length);
	}
	emu_expect_silence();
}
END_TEST

/* The same bytes as from a library that leaves the inline flag set in a slot that it reuses. */
START_TEST(an_sge_sent_as_inline_data_is_found)
{
	struct rig_dev *dev = open_nic("hip08");
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct {
		uint32_t length, lkey;
		uint64_t addr;
	} payload = { 0 };
	struct ibv_sge sge = { .addr = (uintptr_t)&payload, .length = sizeof(payload) };
	struct ibv_send_wr wr;
	struct rig_end *a;

	config.init.cap.max_inline_data = sizeof(payload);
	a = rig_pair(dev, dev, &config).a;
	wr = rig_wr(a, IBV_WR_RDMA_WRITE, &sge, 1);
	wr.send_flags |= IBV_SEND_INLINE;
	payload.length = sizeof(payload);
	payload.lkey = a->buf.mr->lkey;
	payload.addr = (uintptr_t)a->buf.data;
	for (int i = 0; i <= 64; i++) {
		emu_expect_silence();
		rig_post(a, &wr);
		rig_expect(a->cq, IBV_WC_SUCCESS);
	}
	emu_expect_line("send WQE 64: the inline flag is left from the slot's last use");
	emu_expect_line("=> * inline ");
	ck_assert_int_ne(emu_kill(SIGTERM), 0);
}
END_TEST

START_TEST(sq_sig_all_completes_unmarked_work)
{
	struct rig_dev *dev = open_nic("hip08");
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_send_wr wr;
	struct rig_pair pair;

	config.init.sq_sig_all = _i;
	pair = rig_pair(dev, dev, &config);
	wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, NULL, 0);
	wr.send_flags = 0;
	rig_post(pair.a, &wr);
	wr.wr_id = 1;
	wr.send_flags = IBV_SEND_SIGNALED;
	rig_post(pair.a, &wr);
	if (config.init.sq_sig_all)
		ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_SUCCESS).wr_id, 0);
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_SUCCESS).wr_id, 1);
}
END_TEST

START_TEST(srq_slots_come_back_in_any_order)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pairs[2];

	config.init.srq = rig_srq(dev, 4, 2);
	pairs[0] = rig_pair(dev, dev, &config);
	pairs[1] = rig_pair(dev, dev, &config);
	for (uint64_t round = 0; round < 40; round++) {
		for (int i = 0; i < 2; i++) {
			rig_post_recv(pairs[i].b, 2 * round + i, 0, 64);
			rig_fill(pairs[i].a->buf.data, 64, 2 * round + i);
			rig_post_op(pairs[i].a, IBV_WR_SEND, 64);
			rig_expect(pairs[i].a->cq, IBV_WC_SUCCESS);
		}
		for (int i = 1; i >= 0; i--) {
			ck_assert_uint_eq(rig_expect(pairs[i].b->cq, IBV_WC_SUCCESS).wr_id,
					  2 * round + i);
			rig_check_fill(pairs[i].b->buf.data, 64, 2 * round + i);
		}
	}
	emu_expect_silence();
}
END_TEST

static struct ibv_cq *cq_with_channel(struct rig_dev *dev)
{
	struct ibv_comp_channel *channel = RIG_NEW(ibv_create_comp_channel(dev->context));

	return RIG_NEW(ibv_create_cq(dev->context, 64, NULL, channel, 0));
}

static atomic_bool rival_stops;

static void *overwrite_the_doorbell(void *cq)
{
	while (!rival_stops)
		ibv_req_notify_cq(cq, 0);
	return NULL;
}

/* Arming leaves no trace but the UAR word, which the post after it and a rival both overwrite. */
START_TEST(arming_loses_no_event)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_cq *cq = cq_with_channel(dev);
	struct rig_pair pair;
	pthread_t rival;

	config.init.send_cq = cq;
	pair = rig_pair(dev, dev, &config);
	RIG_OK(pthread_create(&rival, NULL, overwrite_the_doorbell, cq_with_channel(dev)));
	for (int round = 0; round < 300; round++) {
		RIG_OK(ibv_req_notify_cq(cq, 0));
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
		ck_assert_ptr_eq(rig_wait_cq_event(cq->channel), cq);
		rig_expect(cq, IBV_WC_SUCCESS);
	}
	rival_stops = true;
	RIG_OK(pthread_join(rival, NULL));
	ck_assert(!rig_readable(cq->channel->fd, 0));
}
END_TEST

static void send_and_receive(struct rig_pair pair, unsigned int flags)
{
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, NULL, 0);

	wr.send_flags |= flags;
	rig_post_recv(pair.b, 0, 0, 8);
	rig_post(pair.a, &wr);
	rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
}

/* The doorbell's consumer index counts modulo twice the depth, and the wait outlasts that. */
START_TEST(a_solicited_arm_waits_over_many_laps)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct ibv_cq *cq = cq_with_channel(dev);
	struct rig_pair pair;

	config.init.recv_cq = cq;
	pair = rig_pair(dev, dev, &config);
	RIG_OK(ibv_req_notify_cq(cq, 1));
	for (int i = 0; i < 2 * 64 - 1; i++)
		send_and_receive(pair, 0);
	ck_assert(!rig_readable(cq->channel->fd, 0));
	send_and_receive(pair, IBV_SEND_SOLICITED);
	ck_assert_ptr_eq(rig_wait_cq_event(cq->channel), cq);
}
END_TEST

static void expect_flushed(struct ibv_cq *cq, uint64_t first, uint64_t end)
{
	for (uint64_t id = first; id < end; id++)
		ck_assert_uint_eq(rig_expect(cq, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	rig_expect_empty(cq);
}

/* libhns asks for ERR from inside ibv_poll_cq, and again after each later post. */
START_TEST(an_error_flushes_all_that_is_ever_posted)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_end *a;
	struct ibv_send_wr wr;

	config.init.recv_cq = rig_cq(dev, 256);
	a = rig_pair(dev, dev, &config).a;
	wr = rig_wr(a, IBV_WR_SEND, &(struct ibv_sge){ 0, 8, ~a->buf.mr->lkey }, 1);
	for (uint64_t id = 0; id < 60; id++) {
		wr.wr_id = id;
		rig_post_recv(a, id, 0, 8);
		rig_post(a, &wr);
	}
	ck_assert_uint_eq(rig_expect(a->cq, IBV_WC_LOC_PROT_ERR).wr_id, 0);
	expect_flushed(a->cq, 1, 60);
	expect_flushed(a->recv_cq, 0, 60);

	for (uint64_t id = 60; id < 140; id++) {
		wr.wr_id = id;
		rig_post(a, &wr);
		expect_flushed(a->cq, id, id + 1);
		rig_post_recv(a, id, 0, 8);
		expect_flushed(a->recv_cq, id, id + 1);
	}
}
END_TEST

START_TEST(a_reset_replays_nothing)
{
	struct rig_dev *dev = open_nic(chips[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 3 - round; i++)
			send_and_receive(pair, 0);
		rig_move(pair.a, IBV_QPS_ERR);
		rig_move(pair.b, IBV_QPS_ERR);
		rig_expect_empty(pair.a->cq);
		rig_expect_empty(pair.b->cq);
		rig_move(pair.a, IBV_QPS_RESET);
		rig_move(pair.b, IBV_QPS_RESET);
		rig_connect(pair.a, pair.b);
	}
	emu_expect_silence();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns queues");

	ADD_ROWS(suite, sge_lists_survive_the_wrap_of_every_ring, ring_cases);
	ADD_ROWS(suite, inline_data_of_every_length_arrives, inline_cases);
	ADD_TEST(suite, an_sge_sent_as_inline_data_is_found);
	test_add(suite, sq_sig_all_completes_unmarked_work, 2);
	ADD_ROWS(suite, srq_slots_come_back_in_any_order, chips);
	ADD_ROWS(suite, arming_loses_no_event, chips);
	ADD_ROWS(suite, a_solicited_arm_waits_over_many_laps, chips);
	ADD_ROWS(suite, an_error_flushes_all_that_is_ever_posted, chips);
	ADD_ROWS(suite, a_reset_replays_nothing, chips);
	return suite;
}
