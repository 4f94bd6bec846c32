/* Aligned words stay whole, wherever a message is cut. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/memory.h"

#define MTU 1024
#define ASKEW 3

static struct rig_pair pair;
static atomic_bool done;

static void start(bool two_nics)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);

	emu_start("--nic mlx5 --nic hns");
	config.buf_size = MiB;
	config.attr.path_mtu = IBV_MTU_1024;
	pair = rig_pair(rig_open("mlx5_0"), rig_open(two_nics ? "hns_0" : "mlx5_0"), &config);
}

static void post(enum ibv_wr_opcode opcode, size_t local, size_t remote, uint32_t length)
{
	struct ibv_sge sge = rig_sge(&pair.a->buf, local, length);
	struct ibv_send_wr wr = rig_wr(pair.a, opcode, &sge, 1);

	wr.wr.rdma.remote_addr += remote;
	rig_post(pair.a, &wr);
}

static bool is_whole(uint64_t word)
{
	return !word || !~word;
}

/* With no receive posted, the last packet is refused for as long as the test likes. */
START_TEST(word_across_two_packets_waits_for_the_second)
{
	const volatile uint8_t *target;

	start(_i);
	target = pair.b->buf.data;
	rig_fill(pair.a->buf.data, 2 * MTU, 1);
	post(IBV_WR_RDMA_WRITE_WITH_IMM, 0, ASKEW, 2 * MTU);
	emu_expect_log("RNR NAK");
	for (struct rig_timer timer = rig_timer(rig_patience); !target[MTU - 1];)
		ck_assert(rig_tick(&timer));
	rig_check_zero(pair.b->buf.data + MTU, MTU);
	rig_post_recv(pair.b, 0, 0, 0);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data + ASKEW, 2 * MTU, 1);
}
END_TEST

static const struct {
	enum ibv_wr_opcode opcode;
	bool two_nics;
	uint32_t start, length, word;
} races[] = {
	{ IBV_WR_RDMA_WRITE, false, 0, 8, 0 },
	{ IBV_WR_RDMA_READ, false, 0, 8, 0 },
	{ IBV_WR_SEND, false, 0, 8, 0 },
	{ IBV_WR_RDMA_WRITE, false, ASKEW, 8000, 4096 },
	{ IBV_WR_RDMA_WRITE, true, ASKEW, 3000, MTU },
	{ IBV_WR_RDMA_READ, true, ASKEW, 3000, 2 * MTU },
	{ IBV_WR_SEND, true, ASKEW, MTU + 5, MTU },
};

/* Returns a torn value, or NULL. */
static void *watch_word(void *word)
{
	uint64_t value = 0;

	while (!done && is_whole(value))
		value = *(volatile uint64_t *)word;
	return is_whole(value) ? NULL : (void *)(uintptr_t)value;
}

START_TEST(polled_word_is_old_or_new)
{
	bool reads = races[_i].opcode == IBV_WR_RDMA_READ;
	uint32_t at = races[_i].start, length = races[_i].length;
	uint8_t *source, *target;
	pthread_t watcher;
	void *torn;

	start(races[_i].two_nics);
	source = (reads ? pair.b : pair.a)->buf.data;
	target = (reads ? pair.a : pair.b)->buf.data;
	RIG_OK(pthread_create(&watcher, NULL, watch_word, target + races[_i].word));
	for (struct rig_timer timer = rig_timer(0); monotonic_now() - timer.start < 150 * MSEC;) {
		memset(source, ~*source, length);
		if (races[_i].opcode == IBV_WR_SEND)
			rig_post_recv(pair.b, 0, at, length);
		post(races[_i].opcode, reads ? at : 0, reads ? 0 : at, length);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		if (races[_i].opcode == IBV_WR_SEND)
			rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS);
		rig_check_same("the message", target + at, source, length);
	}
	done = true;
	RIG_OK(pthread_join(watcher, &torn));
	ck_assert_ptr_null(torn);
}
END_TEST

#define LONG_MESSAGE (600 * KiB)

/* Words at the cuts of packets and pages, and at each place in a cache line. */
static const struct {
	enum ibv_wr_opcode opcode;
	size_t stride, start;
} changing[] = {
	{ IBV_WR_RDMA_WRITE, MTU, ASKEW }, { IBV_WR_RDMA_READ, MTU, ASKEW },
	{ IBV_WR_RDMA_WRITE, 72, ASKEW },  { IBV_WR_RDMA_READ, 72, 4 },
	{ IBV_WR_RDMA_WRITE, 72, 8 },
};

static size_t stride;

static void *flip_words(void *source)
{
	for (uint64_t value = 0; !done; value = ~value)
		for (size_t at = stride; at < LONG_MESSAGE; at += stride)
			atomic_store_explicit((_Atomic uint64_t *)((uint8_t *)source + at), value,
					      memory_order_relaxed);
	return NULL;
}

START_TEST(changing_word_is_read_whole_across_bursts)
{
	bool reads = changing[_i].opcode == IBV_WR_RDMA_READ;
	const uint8_t *target;
	pthread_t flipper;

	start(false);
	stride = changing[_i].stride;
	target = (reads ? pair.a : pair.b)->buf.data;
	RIG_OK(pthread_create(&flipper, NULL, flip_words, (reads ? pair.b : pair.a)->buf.data));
	for (int round = 0; round < 300; round++) {
		post(changing[_i].opcode, changing[_i].start, changing[_i].start, LONG_MESSAGE);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		for (size_t at = stride; at < LONG_MESSAGE; at += stride)
			if (!is_whole(*(const uint64_t *)(target + at)))
				ck_abort_msg("the word at %zu is torn", at);
	}
	done = true;
	RIG_OK(pthread_join(flipper, NULL));
}
END_TEST

/* Cuts of every kind fall inside words: packets, bursts, and SGEs that adjoin or do not. */
START_TEST(askew_message_arrives_intact)
{
	struct ibv_sge sges[3];
	uint64_t state = 1;

	start(_i);
	for (int round = 0; round < 60; round++) {
		uint32_t first = MTU - 8 + random_next(&state) % 16, second = round % 7;
		uint32_t third = round % 10 ? random_next(&state) % (3 * MTU) : 300 * KiB;
		uint32_t at = round % 8, gap = round % 3, length = first + second + 1 + third;
		uint8_t *sent = pair.a->buf.data + round % 5, *got = pair.b->buf.data + at;

		sges[0] = rig_sge(&pair.b->buf, at, first);
		sges[1] = rig_sge(&pair.b->buf, at + first, second + 1);
		sges[2] = rig_sge(&pair.b->buf, at + length - third + gap, third + 1);
		rig_fill(sent, length, round);
		rig_post_recv_sges(pair.b, 0, sges, ARRAY_SIZE(sges));
		post(IBV_WR_SEND, round % 5, 0, length);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
		rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS);
		memmove(got + length - third, got + length - third + gap, third);
		rig_check_fill(got, length, round);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("words");

	test_add(suite, word_across_two_packets_waits_for_the_second, 2);
	ADD_ROWS(suite, polled_word_is_old_or_new, races);
	ADD_ROWS(suite, changing_word_is_read_whole_across_bursts, changing);
	test_add(suite, askew_message_arrives_intact, 2);
	return suite;
}
