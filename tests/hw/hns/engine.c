/*
 * The engine, driven through its rings. Descriptors are written as 32-bit words, from the bit
 * positions in libhns's hns_roce_u_hw_v2.h.
 */
#include <fnmatch.h>
#include <stdlib.h>

#include "hw/mem/key_op.h"
#include "tests/hw/hns/board.h"
#include "tests/support/test.h"

#define OWNER 0x80
#define FENCE 0x200
#define STRONG_ORDER 0x400
#define INLINE 0x1000
#define WRITE (OWNER | 3)
#define SGES(count) ((uint32_t)(count) << 24)
#define IN_EXT 0x80000000
/* Words 5 to 15 of a UD WQE to ::ffff:127.0.0.2, from GID 1. */
#define UD_ADDRESS 0, 0, 0, 0, 0, 0, 0x10000, 0, 0, 0xffff0000, 0x0200007f

static struct board *board;

static void start(const char *model, enum qp_type type, bool strict)
{
	board = board_new(model, type, strict);
	for (uint32_t i = 0; i < BOARD_EXT_SGES; i++)
		memcpy(board->memory.ext[i], (uint32_t[]){ 8, 0x300, i, 0 }, HNS_SGE_SIZE);
}

static void ring(uint32_t qpn, uint32_t parameter)
{
	uint64_t doorbell = htole64((uint64_t)parameter << 32 | qpn);

	nic_write_uar(board->nic, board->uar, 0x230, &doorbell, sizeof(doorbell));
}

static void write_wqe(const uint32_t words[16])
{
	memcpy(board->memory.sq[board->memory.sq_record++ % BOARD_DEPTH], words, HNS_WQE_SIZE);
}

static void put(const uint32_t words[16])
{
	write_wqe(words);
	ring(board->qp->qpn, board->memory.sq_record);
}

/* Takes what was fetched off the QP's queue, and returns the last. */
static struct send_wr *fetch(void)
{
	static struct send_wr *last;
	struct send_list *queue = &board->qp->req.queue;

	ck_assert_int_ge(hns_engine.fetch_send(board->qp, BOARD_DEPTH, &board->why), 0);
	ck_assert(!STAILQ_EMPTY(queue));
	while (!STAILQ_EMPTY(queue)) {
		if (last)
			send_wr_free(last);
		last = STAILQ_FIRST(queue);
		STAILQ_REMOVE_HEAD(queue, link);
	}
	requester_reset(board->qp);
	return last;
}

static void expect_finding(const char *pattern)
{
	ck_assert_uint_eq(board->host.findings, 1);
	ck_assert_msg(!fnmatch(pattern, board->host.last_finding, 0), "'%s' does not match: %s",
		      pattern, board->host.last_finding);
}

static const struct wqe_case {
	enum qp_type type;
	enum ibv_wc_status status; /* with or without --strict */
	const char *finding;
	uint32_t words[16];
} wqe_cases[] = {
	{ QP_RC, IBV_WC_SUCCESS, "*owner bit is 0 in slot 0*=> * owner *", { 3 } },
	{ QP_RC, IBV_WC_SUCCESS, "*=> * direct_wqe *", { WRITE | 0x80000000 } },
	{ QP_RC, IBV_WC_SUCCESS, "*=> * direct_sl *", { WRITE | 0x20 } },
	{ QP_RC, IBV_WC_SUCCESS, "*=> * reserved *", { WRITE, 0, 0, 0, 0x1000000 } },
	{ QP_RC,
	  IBV_WC_SUCCESS,
	  "*msg_len is 7, and its 1 SGEs add up to 8*=> *msg_len*",
	  { WRITE, 7, 0, SGES(1), [8] = 8 } },
	{ QP_RC,
	  IBV_WC_SUCCESS,
	  "*index 256 is outside the ring of 256*=> *ext_sge_index*",
	  { WRITE, 24, 0, SGES(3), 256, [8] = 8, [12] = 8 } },
	{ QP_RC,
	  IBV_WC_SUCCESS,
	  "*index 5 does not follow*=> *ext_sge_index*",
	  { WRITE, 24, 0, SGES(3), 5, [8] = 8, [12] = 8 } },
	{ QP_RC,
	  IBV_WC_SUCCESS,
	  "*takes 5 extended SGEs*has 4 for each*=> *sge_num*",
	  { WRITE | INLINE, 80, 0, SGES(5), IN_EXT } },
	{ QP_RC,
	  IBV_WC_SUCCESS,
	  "*sge_num is 4, and 33 inline bytes fill 3*=> *sge_num*",
	  { WRITE | INLINE, 33, 0, SGES(4), IN_EXT } },
	{ QP_UD, IBV_WC_SUCCESS, "*=> * fence *", { OWNER | 0x200, 0, 0, 1, 0, UD_ADDRESS } },

	{ QP_RC, IBV_WC_LOC_QP_OP_ERR, "*31 is no opcode*=> *opcode*", { OWNER | 31 } },
	{ QP_UD, IBV_WC_LOC_QP_OP_ERR, "*3 is no opcode of a UD QP*", { WRITE } },
	{ QP_RC, IBV_WC_LOC_QP_OP_ERR, "*only for the kernel's QPs*", { OWNER | 10 } },
	{ QP_RC,
	  IBV_WC_LOC_QP_OP_ERR,
	  "*an atomic with 2 SGEs*=> *sge_num*",
	  { OWNER | 7, 8, 0, SGES(2), [8] = 4, [12] = 4 } },
	{ QP_RC,
	  IBV_WC_LOC_LEN_ERR,
	  "*msg_len is 200, and its 1 SGEs hold only 72; libhns 39*=> *msg_len*",
	  { WRITE, 200, 0, SGES(1), [8] = 72 } },
	{ QP_RC,
	  IBV_WC_LOC_LEN_ERR,
	  "*SGE 1 of 2 is empty*=> SGE 1 *length*",
	  { WRITE, 8, 0, SGES(2), [8] = 8 } },
	{ QP_RC,
	  IBV_WC_LOC_LEN_ERR,
	  "*inline with 33 bytes*room for 32*=> * inline *",
	  { WRITE | INLINE, 33, 0, SGES(1) } },
	{ QP_RC,
	  IBV_WC_LOC_LEN_ERR,
	  "*inline with 49 bytes*room for 48*",
	  { WRITE | INLINE, 49, 0, SGES(3), IN_EXT } },
	{ QP_RC,
	  IBV_WC_LOC_LEN_ERR,
	  "*1025 inline bytes; HIP09 allows 1024*",
	  { WRITE | INLINE, 1025, 0, SGES(65), IN_EXT } },
	{ QP_UD,
	  IBV_WC_LOC_LEN_ERR,
	  "*inline with 9 bytes*room for 8*",
	  { OWNER | INLINE, 9, 0, 0, 0, UD_ADDRESS } },

	/* What libhns leaves stale in fields that the form does not use. */
	{ QP_RC, IBV_WC_SUCCESS, NULL, { WRITE | INLINE, 32, 7, SGES(200), 999 } },
	{ QP_RC, IBV_WC_SUCCESS, NULL, { WRITE, 8, 7, SGES(1) | 9, IN_EXT | 999, [8] = 8 } },
	{ QP_RC, IBV_WC_SUCCESS, NULL, { OWNER | INLINE | 6, 8, 0, SGES(1), [8] = 8 } },
	{ QP_RC, IBV_WC_SUCCESS, NULL, { OWNER | STRONG_ORDER | 11, 77, 0x300, SGES(200), 999 } },
};

START_TEST(strict_marks_the_field_and_changes_no_result)
{
	const struct wqe_case *c = &wqe_cases[_i / 2];
	bool strict = _i % 2;

	start("hip09", c->type, strict);
	put(c->words);
	ck_assert_int_eq(fetch()->status, c->status);
	if (strict && c->finding)
		expect_finding(c->finding);
	else
		ck_assert_msg(!board->host.findings, "%s", board->host.last_finding);
}
END_TEST

/* As libhns 39 posts 100 bytes, and a list that is longer by more than its last SGE. */
START_TEST(a_message_ends_at_msg_len)
{
	start("hip08", QP_RC, false);
	put((uint32_t[16]){ 3, 100, 0, SGES(1), [8] = 100 | OWNER });
	ck_assert_uint_eq(fetch()->length, 100);
	put((uint32_t[16]){ WRITE, 10, 0, SGES(3), [8] = 8, [12] = 8 });
	ck_assert_uint_eq(fetch()->length, 10);
}
END_TEST

START_TEST(the_owner_bit_flips_each_lap)
{
	start("hip08", QP_RC, true);
	for (uint32_t i = 0; i < 3 * BOARD_DEPTH - 1; i++) {
		put((uint32_t[16]){ i / BOARD_DEPTH == 1 ? 3 : WRITE });
		fetch();
	}
	ck_assert_uint_eq(board->host.findings, 0);
	put((uint32_t[16]){ 3 });
	fetch();
	expect_finding("*send WQE 191: the owner bit is 0 in slot 63 of 64*");
}
END_TEST

START_TEST(strong_order_left_by_an_invalidate_is_found)
{
	start("hip08", QP_RC, true);
	put((uint32_t[16]){ OWNER | STRONG_ORDER | 11 });
	for (uint32_t i = 1; i <= BOARD_DEPTH; i++) {
		fetch();
		put((uint32_t[16]){ (i < BOARD_DEPTH ? WRITE : 3) | STRONG_ORDER });
	}
	fetch();
	expect_finding("*send WQE 64: *=> * strong_order *");
}
END_TEST

/* After a READ into 64 bytes at 0x1000. */
static const struct {
	uint32_t flags, address;
	bool found;
} fence_cases[] = {
	{ FENCE, 0x103f, true },	 { FENCE, 0xff9, true },
	{ FENCE, 0x1040, false },	 { FENCE, 0xff8, false },
	{ STRONG_ORDER, 0x1000, false }, { FENCE | STRONG_ORDER, 0x1000, false },
};

START_TEST(a_fence_that_guards_a_buffer_needs_strong_order)
{
	start("hip09", QP_RC, true);
	put((uint32_t[16]){ OWNER | 5, 64, 0, SGES(1), [8] = 64, 0x300, 0x1000 });
	put((uint32_t[16]){ WRITE | fence_cases[_i].flags, 8, 0, SGES(1), [8] = 8, 0x300,
			    fence_cases[_i].address });
	ck_assert(fetch()->flags & WR_FENCE);
	if (fence_cases[_i].found)
		expect_finding("*send WQE 1: *RDMA READ of WQE 0 *=> * strong_order *");
	else
		ck_assert_uint_eq(board->host.findings, 0);
}
END_TEST

START_TEST(a_bind_with_the_sge_index_in_its_length_is_found)
{
	start("hip08", QP_RC, true);
	put((uint32_t[16]){ WRITE, 24, 0, SGES(3), [8] = 8, [12] = 8 });
	put((uint32_t[16]){ OWNER | 12, 0, 0x401, 4096, 1 });
	ck_assert_uint_eq(fetch()->key_op->length, 4 * GiB + 4096);
	expect_finding("*index 1 has overwritten the high word*=> * length *");
}
END_TEST

static const struct {
	bool old_library;
	uint32_t header, word8;
} bind_cases[] = { { false, 0, 0x9 }, { true, 1 << 14 | 1 << 21, 0x1c } };

START_TEST(a_binds_rights_are_read_where_the_release_put_them)
{
	const struct key_op *op;

	start("hip08", QP_RC, true);
	board->qp_rings->bind_in_header = bind_cases[_i].old_library;
	put((uint32_t[16]){ OWNER | 12 | bind_cases[_i].header, 0, 0x401, 100, 0, 0x300, 0x5000, 1,
			    bind_cases[_i].word8 });
	op = fetch()->key_op;
	ck_assert(op->fields & KEY_SET_QPN);
	ck_assert_uint_eq(op->access, IBV_ACCESS_REMOTE_READ);
	ck_assert_uint_eq(op->key, 0x401);
	ck_assert_uint_eq(op->length, 100);
	ck_assert_uint_eq(op->list->extents[0].key, 0x300);
	ck_assert_uint_eq(op->list->extents[0].addr, 0x100005000);
	ck_assert_uint_eq(board->host.findings, 0);
}
END_TEST

/* Ring entry n has the address n. */
START_TEST(the_sge_ring_wraps_at_the_size_that_it_was_given)
{
	uint32_t depth = _i ? 128 : BOARD_EXT_SGES;

	start("hip08", QP_RC, false);
	board->qp_rings->ext.depth = depth;
	put((uint32_t[16]){ WRITE, 32, 0, SGES(4), 127, [8] = 8, [12] = 8 });
	ck_assert_uint_eq(fetch()->sge[3].addr, 128 % depth);
}
END_TEST

START_TEST(a_batch_takes_one_transfer_and_one_more_for_its_sges)
{
	start("hip08", QP_RC, false);
	for (int i = 0; i < 8; i++)
		put((uint32_t[16]){ WRITE });
	ck_assert_uint_eq(fetch()->index, 7);
	ck_assert_uint_eq(board->host.read_syncs, 1);
	for (uint32_t i = 0; i < 8; i++)
		put((uint32_t[16]){ WRITE, 24, 0, SGES(3), i, [8] = 8, [12] = 8 });
	ck_assert_uint_eq(fetch()->sge[2].addr, 7);
	ck_assert_uint_eq(board->host.read_syncs, 3);
}
END_TEST

START_TEST(work_posted_behind_known_work_is_not_missed)
{
	start("hip08", QP_RC, false);
	put((uint32_t[16]){ WRITE });
	put((uint32_t[16]){ WRITE });
	ck_assert_int_eq(hns_engine.fetch_send(board->qp, 1, &board->why), 1);
	put((uint32_t[16]){ WRITE });
	while (hns_engine.fetch_send(board->qp, 1, &board->why))
		;
	ck_assert_uint_eq(board->qp->req.queued, 3);
}
END_TEST

START_TEST(a_record_past_the_ring_fails_the_queue)
{
	struct recv_list list = STAILQ_HEAD_INITIALIZER(list);
	struct recv_wr *wr;

	start("hip09", QP_RC, true);
	board->memory.sq_record = BOARD_DEPTH + 1;
	board->memory.rq_record = BOARD_DEPTH + 1;
	board->memory.srq_record = BOARD_DEPTH + 1;
	board->memory.cq_record = 1;
	ring(board->qp->qpn, BOARD_DEPTH + 1);
	ck_assert_int_lt(hns_engine.fetch_send(board->qp, 1, &board->why), 0);
	expect_finding("*send queue overrun: producer index 65*");
	ck_assert_int_lt(hns_engine.fetch_recv(board->qp, &list, 1, &board->why), 0);
	ck_assert_int_lt(hns_engine.fetch_srq(board->srq, &wr, &board->why), 0);
	ck_assert_int_lt(hns_engine.cq_unread(board->cq, &board->why), 0);
	ck_assert_uint_eq(board->host.findings, 4);
}
END_TEST

START_TEST(reusing_an_incomplete_wqes_slot_is_found)
{
	start("hip08", QP_RC, true);
	for (int i = 0; i < BOARD_DEPTH; i++)
		put((uint32_t[16]){ WRITE });
	while (hns_engine.fetch_send(board->qp, BOARD_DEPTH, &board->why))
		;
	put((uint32_t[16]){ 3 });
	fetch();
	expect_finding("*overrun: 1 WQEs posted behind 64*");
}
END_TEST

static const struct {
	uint32_t qpn, parameter; /* against a record of 2 */
	uint32_t fetched;
	const char *while_posting, *at_reset;
} doorbell_cases[] = {
	{ 8, 2, 2, NULL, NULL },
	{ 8, 2 + 2 * BOARD_DEPTH, 2, NULL, NULL },
	{ 9, 1, 0, NULL, NULL },
	{ 8, 1, 1, NULL, "*producer index 1, and the record has 2" },
	{ 8, 3, 3, NULL, "*producer index 3, and the record has 2" },
	{ 8, 2 * BOARD_DEPTH - 1, 2, "*producer index 127, and the record has 2", NULL },
	{ 8, 2 | 5 << 16, 2, "*has SL 5, and the QP's path has 0", NULL },
};

START_TEST(doorbells_are_held_to_the_record)
{
	const typeof(doorbell_cases[0]) *c = &doorbell_cases[_i];

	start("hip08", QP_RC, true);
	for (int i = 0; i < 3; i++)
		write_wqe((uint32_t[16]){ WRITE });
	board->memory.sq_record = 2;
	ring(c->qpn, c->parameter);
	ck_assert_int_eq(hns_engine.fetch_send(board->qp, BOARD_DEPTH, &board->why), 0);
	ck_assert_uint_eq(board->qp->req.queued, c->fetched);
	if (c->while_posting) {
		expect_finding(c->while_posting);
		return;
	}
	hns_engine.reset_qp(board->qp);
	if (c->at_reset)
		expect_finding(c->at_reset);
	else
		ck_assert_uint_eq(board->host.findings, 0);
}
END_TEST

/* In Linux 6.1, clear_qp() is only for the kernel's own QPs. */
START_TEST(a_reset_writes_no_record_and_starts_no_old_work)
{
	struct queue_fill send, recv;

	start("hip08", QP_RC, true);
	put((uint32_t[16]){ WRITE });
	put((uint32_t[16]){ WRITE });
	fetch();
	board->memory.rq_record = 3;
	hns_engine.reset_qp(board->qp);
	nic_sync(board->nic);
	ck_assert_uint_eq(board->memory.sq_record, 2);
	ck_assert_uint_eq(board->memory.rq_record, 3);

	nic_assume_qp_rung(board->nic, board->qp->qpn);
	ck_assert_int_eq(hns_engine.fetch_send(board->qp, BOARD_DEPTH, &board->why), 0);
	ck_assert(STAILQ_EMPTY(&board->qp->req.queue));
	hns_engine.queue_fill(board->qp, &send, &recv);
	ck_assert_uint_eq(send.posted, 0);

	board->memory.sq_record = 1;
	nic_assume_qp_rung(board->nic, board->qp->qpn);
	ck_assert_uint_eq(fetch()->index, 0);
}
END_TEST

/* Linux's HNS_ROCE_V2_WQE_OP_ATOM_MSK_CMP_AND_SWAP, and an extended atomic. */
START_TEST(what_only_the_real_chip_has_is_not_called_a_mistake)
{
	const struct send_wr *wr;

	start("hip09", QP_RC, true);
	put((uint32_t[16]){ OWNER | (_i ? 8 : 6), _i ? 8 : 16, 0, SGES(1) });
	wr = fetch();
	ck_assert_int_eq(wr->status, IBV_WC_LOC_QP_OP_ERR);
	ck_assert_int_eq(wr->why->kind, NOTE_NOT_MODELLED);
	ck_assert_uint_eq(board->host.findings, 0);
}
END_TEST

#define SGE                      \
	{                        \
		8, 0x300, 0x1000 \
	}

static const struct {
	const char *finding;
	enum hns_list_end list_end;
	uint32_t count;
	uint32_t words[BOARD_RECV_SGES][4];
} recv_cases[] = {
	{ NULL, HNS_END_SPARE, 1, { SGE, { 0x80000000 }, SGE } },
	{ NULL, HNS_END_SPARE, 1, { { 0x80000000, 0x300 }, { 0x80000000 } } },
	{ NULL, HNS_END_ZEROS, 4, { SGE, SGE, SGE, SGE } },
	{ NULL, HNS_END_ZEROS, 1, { { 8, 0x100, 0 } } },
	{ NULL, HNS_END_KEY, 2, { SGE, SGE, { 8, 0x100, 0 }, SGE } },
	{ NULL, HNS_END_KEY, 2, { SGE, { 0, 0x300, 0x1000 }, SGE, { 0, 0x100, 0 } } },
	{ "*none of its 4 SGEs ends the list*=> SGE 3 *",
	  HNS_END_SPARE,
	  4,
	  { SGE, SGE, SGE, SGE } },
	{ "*SGE 2 is not cleared*=> SGE 2 *", HNS_END_ZEROS, 1, { SGE, { 0 }, SGE } },
};

START_TEST(a_receive_list_ends_as_its_library_ends_it)
{
	struct recv_list list = STAILQ_HEAD_INITIALIZER(list);

	start("hip08", QP_RC, true);
	board->qp_rings->list_end = recv_cases[_i].list_end;
	memcpy(board->memory.rq[0], recv_cases[_i].words, sizeof(board->memory.rq[0]));
	board->memory.rq_record = 1;
	ck_assert_int_eq(hns_engine.fetch_recv(board->qp, &list, 16, &board->why), 1);
	ck_assert_uint_eq(STAILQ_FIRST(&list)->num_sge, recv_cases[_i].count);
	recv_list_free(&list);
	if (recv_cases[_i].finding)
		expect_finding(recv_cases[_i].finding);
	else
		ck_assert_uint_eq(board->host.findings, 0);
}
END_TEST

START_TEST(an_srq_slot_outside_the_ring_fails_it)
{
	struct recv_wr *wr;

	start("hip09", QP_RC, true);
	board->memory.srq_indexes[0] = BOARD_DEPTH - 1;
	board->memory.srq_indexes[1] = BOARD_DEPTH;
	board->memory.srq_record = 2;
	ck_assert_int_eq(hns_engine.fetch_srq(board->srq, &wr, &board->why), 2);
	ck_assert_uint_eq(wr->index, BOARD_DEPTH - 1);
	free(wr);
	ck_assert_int_lt(hns_engine.fetch_srq(board->srq, &wr, &board->why), 0);
	expect_finding("*names slot 64, and there are 64");
}
END_TEST

START_TEST(a_consumer_index_left_out_of_the_record_is_blamed)
{
	start("hip08", QP_RC, true);
	board->cq_rings->has_ignored_consumer = true;
	board->cq_rings->ignored_consumer = 60;
	board->cq->producer = BOARD_DEPTH - 1;
	ck_assert_int_eq(hns_engine.cq_unread(board->cq, &board->why), BOARD_DEPTH - 1);
	ck_assert_uint_eq(board->host.findings, 0);
	board->cq->producer = BOARD_DEPTH;
	ck_assert_int_eq(hns_engine.cq_unread(board->cq, &board->why), BOARD_DEPTH);
	expect_finding("*consumer index to 60 by doorbell and left the record at 0*");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("hns engine");

	test_add(suite, strict_marks_the_field_and_changes_no_result, 2 * ARRAY_SIZE(wqe_cases));
	ADD_TEST(suite, a_message_ends_at_msg_len);
	ADD_TEST(suite, the_owner_bit_flips_each_lap);
	ADD_TEST(suite, strong_order_left_by_an_invalidate_is_found);
	ADD_ROWS(suite, a_fence_that_guards_a_buffer_needs_strong_order, fence_cases);
	ADD_TEST(suite, a_bind_with_the_sge_index_in_its_length_is_found);
	ADD_ROWS(suite, a_binds_rights_are_read_where_the_release_put_them, bind_cases);
	test_add(suite, the_sge_ring_wraps_at_the_size_that_it_was_given, 2);
	ADD_TEST(suite, a_batch_takes_one_transfer_and_one_more_for_its_sges);
	ADD_TEST(suite, work_posted_behind_known_work_is_not_missed);
	ADD_TEST(suite, a_record_past_the_ring_fails_the_queue);
	ADD_TEST(suite, reusing_an_incomplete_wqes_slot_is_found);
	ADD_ROWS(suite, doorbells_are_held_to_the_record, doorbell_cases);
	ADD_TEST(suite, a_reset_writes_no_record_and_starts_no_old_work);
	test_add(suite, what_only_the_real_chip_has_is_not_called_a_mistake, 2);
	ADD_ROWS(suite, a_receive_list_ends_as_its_library_ends_it, recv_cases);
	ADD_TEST(suite, an_srq_slot_outside_the_ring_fails_it);
	ADD_TEST(suite, a_consumer_index_left_out_of_the_record_is_blamed);
	return suite;
}
