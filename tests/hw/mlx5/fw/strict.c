/*
 * What --strict finds in a guest's kernel. The UMRs are those of Linux's mlx5_ib, in its wr.c and
 * umr.c, and the fence modes those of its mlx5/qp.h.
 */
#include "tests/hw/mlx5/fw/card.h"
#include "tests/support/test.h"
#include "wire/switch/switch.h"

enum {
	ST_RC = 0,
	ST_UMR = 0xc,
	NO_RECEIVES = 3,
	PRESENT = 3,
	PAGE_LIST = 4,
};

enum fence {
	NO_FENCE,
	SMALL_FENCE,
	READ_FENCE,
	STRONG_ORDERING,
	SMALL_AND_READ_FENCE,
};

#define K64 (64 * KiB)
#define DATA (6 * K64)

struct registration {
	uint8_t shift;
	uint64_t iova, length;
	uint64_t pages[8];
};

static const struct registration one_page = { 12, 0, PAGE, { DATA } };

static struct ethernet_switch *sw;
static struct card *card;
static struct queue cq, qp;
static uint8_t *send_ring;

static void boot(bool strict)
{
	struct nic_config config = { "mlx5_0", *model_find("connectx5"), .strict = strict };

	config.model.page_list = PAGE_LIST;
	ck_assert(!switch_open(&(struct vxlan_config){ 0 }, NULL, &sw, NULL));
	card = card_new_as(&config, sw);
	card_boot(card);
}

static void unplug(void)
{
	card_free(card);
	switch_close(sw);
}

static void open_qp(uint8_t service, bool of_kernel)
{
	static const uint16_t steps[] = { OP_RST2INIT_QP, OP_INIT2RTR_QP, OP_RTR2RTS_QP };

	cq = card_create_cq(card);
	qp = card_begin_qp(card, service, cq.number);
	IFC_SET(qpc, IFC_AT(create_qp_in, card->in, qpc), rlky, of_kernel);
	if (service == ST_UMR)
		IFC_SET(qpc, IFC_AT(create_qp_in, card->in, qpc), rq_type, NO_RECEIVES);
	send_ring = card->memory + qp.ring + (service == ST_UMR ? 0 : PAGE);
	qp.number = card_do(card);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		IFC_SET(qpc, card_begin_transition(card, steps[i], qp.number), pd, card->pd);
		card_do(card);
	}
}

/* NULL for none. */
static void expect_finding(const char *text)
{
	ck_assert_msg(card->host.findings == !!text, "%u findings; the last line is: %s",
		      card->host.findings, card->host.last_line);
	if (text)
		ck_assert_msg(strstr(card->host.last_finding, text), "%s", card->host.last_finding);
}

static uint8_t *begin_key(void)
{
	uint8_t *context =
		IFC_AT(create_mkey_in, card_begin(card, OP_CREATE_MKEY), memory_key_mkey_entry);

	IFC_SET(mkc, context, access_mode_1_0, MODE_MTT);
	IFC_SET(mkc, context, pd, card->pd);
	IFC_SET(mkc, context, translations_octword_size, 4);
	return context;
}

static uint32_t create_free_key(void)
{
	uint8_t *context = begin_key();

	IFC_SET(mkc, context, free, 1);
	IFC_SET(mkc, context, umr_en, 1);
	IFC_SET(mkc, context, log_page_size, 12);
	return card_do(card) << 8;
}

static void write_pages(uint8_t *list, const struct registration *mr)
{
	for (size_t i = 0; i < ARRAY_SIZE(mr->pages); i++)
		memcpy(list + 8 * i,
		       &(__be64){ htobe64(mr->pages[i] ? mr->pages[i] | PRESENT : 0) }, 8);
}

/* The ring is never gone round, so a WQE's blocks lie together. */
static void *begin_wqe(uint8_t opcode, enum fence fence, size_t size, uint32_t key)
{
	struct mlx5_wqe_ctrl_seg *ctrl =
		(void *)(send_ring + (size_t)qp.produced * MLX5_SEND_WQE_BB);

	mlx5dv_set_ctrl_seg(ctrl, qp.produced, opcode, 0, qp.number,
			    fence << 5 | MLX5_WQE_CTRL_CQ_UPDATE, size / MLX5_DS, 0, htobe32(key));
	qp.produced += howmany(size, MLX5_SEND_WQE_BB);
	ck_assert_uint_le(qp.produced, DEPTH);
	return ctrl + 1;
}

static void post_registration(uint32_t key, const struct registration *mr, enum fence fence)
{
	struct mlx5_wqe_umr_ctrl_seg *umr = begin_wqe(MLX5_OPCODE_UMR, fence, 192, key);
	uint8_t *context = (uint8_t *)(umr + 1);

	umr->flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE;
	umr->klm_octowords = htobe16(4);
	umr->mkey_mask =
		htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | 1 << 1 /* the page size */ |
			MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR | MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN);
	IFC_SET64(mkc, context, start_addr, mr->iova);
	IFC_SET64(mkc, context, len, mr->length);
	IFC_SET(mkc, context, log_page_size, mr->shift);
	write_pages(context + sizeof(struct mlx5_wqe_mkey_context_seg), mr);
}

static void post_invalidation(uint32_t key)
{
	struct mlx5_wqe_umr_ctrl_seg *umr = begin_wqe(MLX5_OPCODE_UMR, NO_FENCE, 128, key);

	umr->flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE;
	umr->mkey_mask = htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE);
	IFC_SET(mkc, (uint8_t *)(umr + 1), free, 1);
}

static void post_send(uint32_t lkey, enum fence fence)
{
	card_post_receive(card, &qp, DATA + PAGE, 8);
	mlx5dv_set_data_seg(begin_wqe(MLX5_OPCODE_SEND, fence, 32, 0), 8, lkey, 0);
}

/* The doorbell is that of the WQE at `index`. */
static void ring_for(size_t index)
{
	store_dword(card->memory + qp.record, MLX5_SND_DBR, htobe32(qp.produced));
	card_store(card, (uint64_t)card->uar * PAGE + MLX5_BFREG_OFFSET,
		   send_ring + index * MLX5_SEND_WQE_BB, sizeof(uint64_t));
	card_wait(card, MSEC);
}

/* Takes every completion. */
static unsigned int count_errors(void)
{
	unsigned int errors = 0;

	for (const struct mlx5_cqe64 *cqe; (cqe = card_poll_cq(card, &cq));)
		errors += cqe->op_own >> 4 == MLX5_CQE_REQ_ERR;
	return errors;
}

static const struct {
	struct registration mr;
	const char *finding;
	bool fine_for_a_consumer;
} lists[] = {
	{ { 12, 0x7ffc, 8, { DATA, DATA + 2 * PAGE } }, NULL, false },
	{ { 16, 0x10000, 2 * K64, { DATA, K64 } }, NULL, false },
	{ { 16, 0x10001, K64, { DATA } },
	  "65536 bytes at 0x10001 take 2 pages of 64 KiB, but its list has 1",
	  false },
	{ { 12, 0, 3 * PAGE, { DATA, 0, K64 } },
	  "take 3 pages of 4 KiB, but its list has 1",
	  false },
	{ { 16, 0, K64, { DATA, K64 } }, "its list has 2", true },
	{ { 16, 0, 2 * K64, { DATA, K64 + PAGE } },
	  "entry 1 of its list is 0x11000, which starts no page of 64 KiB",
	  false },
	{ { 12, 0x200, 8, { DATA + 0x200 } }, "entry 0 of its list is 0x60200", false },
};

START_TEST(a_regions_pages_must_agree_with_its_key)
{
	boot(true);
	open_qp(ST_UMR, true);
	post_registration(create_free_key(), &lists[_i].mr, SMALL_FENCE);
	ring_for(0);
	ck_assert_uint_eq(count_errors(), 0);
	expect_finding(lists[_i].finding);
	unplug();
}
END_TEST

START_TEST(so_must_those_of_a_fast_mr)
{
	boot(true);
	open_qp(ST_RC, true);
	post_registration(create_free_key(), &lists[_i].mr, SMALL_FENCE);
	ring_for(0);
	ck_assert_uint_eq(count_errors(), 0);
	expect_finding(lists[_i].fine_for_a_consumer ? NULL : lists[_i].finding);
	unplug();
}
END_TEST

START_TEST(so_must_those_of_a_command)
{
	const struct registration *mr = &lists[_i].mr;
	uint8_t *context;

	boot(true);
	context = begin_key();
	IFC_SET64(mkc, context, start_addr, mr->iova);
	IFC_SET64(mkc, context, len, mr->length);
	IFC_SET(mkc, context, log_page_size, mr->shift);
	IFC_SET(create_mkey_in, card->in, translations_octword_actual_size, 4);
	write_pages(IFC_AT(create_mkey_in, card->in, klm_pas_mtt), mr);
	card_do(card);
	expect_finding(lists[_i].finding);
	unplug();
}
END_TEST

START_TEST(pages_have_a_least_size)
{
	boot(true);
	open_qp(ST_RC, true);
	post_registration(create_free_key(), &(struct registration){ 9, 0, 512, { DATA } },
			  SMALL_FENCE);
	ring_for(0);
	expect_finding("pages have 2^9 bytes");
	unplug();
}
END_TEST

START_TEST(a_rings_pages_must_be_aligned)
{
	boot(true);
	card->next_page = 4 * K64 - PAGE + _i * PAGE;
	card_begin_cq(card);
	IFC_SET(cqc, IFC_AT(create_cq_in, card->in, cq_context), log_page_size, 4);
	card_do(card);
	expect_finding(_i ? "CREATE_CQ: entry 0 of its list is 0x41000" : NULL);
	unplug();
}
END_TEST

START_TEST(a_consumer_is_held_to_the_depth_of_a_fast_registration)
{
	struct registration mr = { 12, 0, PAGE_LIST * PAGE + _i, { DATA, DATA, DATA, DATA, DATA } };

	boot(true);
	open_qp(ST_RC, true);
	post_registration(create_free_key(), &mr, SMALL_FENCE);
	ring_for(0);
	ck_assert_uint_eq(count_errors(), _i);
	expect_finding(_i ? "5 entries; ConnectX-5 allows 4 (page_list)" : NULL);
	unplug();
}
END_TEST

/* A card failed such a list in the report of Linux's commit da343b6d90e1. */
START_TEST(empty_entries_do_not_excuse_a_list_that_is_longer_than_its_key)
{
	struct mlx5_wqe_ctrl_seg *ctrl;

	boot(true);
	open_qp(ST_RC, true);
	post_registration(create_free_key(), &one_page, SMALL_FENCE);
	ctrl = (void *)send_ring;
	ctrl->qpn_ds = htobe32(be32toh(ctrl->qpn_ds) + MLX5_SEND_WQE_BB / MLX5_DS);
	((struct mlx5_wqe_umr_ctrl_seg *)(ctrl + 1))->klm_octowords = htobe16(8);
	qp.produced++;
	ring_for(0);
	ck_assert_uint_eq(count_errors(), 1);
	expect_finding("has room for 8 entries, not 16");
	unplug();
}
END_TEST

START_TEST(a_failed_card_flushes_no_qp_of_the_kernel)
{
	boot(true);
	open_qp(ST_RC, _i);
	card_post_receive(card, &qp, DATA, 8);
	card_fault(card, "fatal=device");
	card_wait(card, SEC);
	ck_assert_int_eq(!card_poll_cq(card, &cq), _i);
	unplug();
}
END_TEST

static const struct {
	bool strict, of_kernel;
} posters[] = { { true, true }, { true, false }, { false, true } };

/* A program sees its error, and may well be a test that wants it. */
START_TEST(using_a_free_key_is_a_finding_in_a_kernel_alone)
{
	boot(posters[_i].strict);
	open_qp(ST_RC, posters[_i].of_kernel);
	post_send(create_free_key(), NO_FENCE);
	ring_for(0);
	ck_assert_uint_eq(count_errors(), 1);
	expect_finding(posters[_i].strict && posters[_i].of_kernel ? "is not valid" : NULL);
	unplug();
}
END_TEST

START_TEST(so_is_receiving_into_one)
{
	uint32_t good;

	boot(true);
	open_qp(ST_RC, true);
	good = card->lkey;
	card->lkey = create_free_key();
	post_send(good, NO_FENCE);
	ring_for(0);
	expect_finding("the receive for its peer's SEND fails");
	unplug();
}
END_TEST

START_TEST(an_injected_error_is_no_finding)
{
	boot(true);
	open_qp(ST_RC, true);
	card_fault(card, "status=loc_prot_err");
	post_send(card->lkey, NO_FENCE);
	ring_for(0);
	ck_assert_uint_eq(count_errors(), 1);
	expect_finding(NULL);
	unplug();
}
END_TEST

START_TEST(a_key_is_invalidated_before_it_is_registered_again)
{
	uint32_t key;

	boot(true);
	open_qp(ST_RC, true);
	key = create_free_key();
	post_registration(key, &one_page, SMALL_FENCE);
	ring_for(0);
	if (_i)
		post_invalidation(key);
	post_registration(key, &one_page, SMALL_FENCE);
	ring_for(qp.produced - 3);
	expect_finding(_i ? NULL : "is still valid");
	unplug();
}
END_TEST

START_TEST(a_send_behind_a_registration_needs_a_fence)
{
	bool waits = _i != NO_FENCE && _i != READ_FENCE;
	uint32_t key;

	boot(true);
	open_qp(ST_RC, true);
	key = create_free_key();
	post_registration(key, &one_page, SMALL_FENCE);
	post_send(key, _i);
	post_send(key, NO_FENCE);
	ring_for(0);
	ck_assert_uint_eq(count_errors(), 0);
	expect_finding(waits ? NULL : "WQE 3 (SEND) has no fence, and may overtake WQE 0");
	unplug();
}
END_TEST

START_TEST(a_completed_registration_needs_none)
{
	uint32_t key;

	boot(true);
	open_qp(ST_RC, true);
	key = create_free_key();
	post_registration(key, &one_page, SMALL_FENCE);
	ring_for(0);
	post_send(key, NO_FENCE);
	ring_for(3);
	ck_assert_uint_eq(count_errors(), 0);
	expect_finding(NULL);
	unplug();
}
END_TEST

START_TEST(nor_does_a_send_behind_an_invalidation)
{
	boot(true);
	open_qp(ST_RC, true);
	post_invalidation(create_free_key());
	post_send(card->lkey, NO_FENCE);
	ring_for(0);
	ck_assert_uint_eq(count_errors(), 0);
	expect_finding(NULL);
	unplug();
}
END_TEST

START_TEST(a_consumers_registration_has_the_advertised_fence)
{
	boot(true);
	open_qp(ST_RC, true);
	post_registration(create_free_key(), &one_page, NO_FENCE);
	ring_for(0);
	expect_finding("umr_fence");
	unplug();
}
END_TEST

START_TEST(an_invalidation_holds_up_its_own_key_alone)
{
	uint32_t keys[2];

	boot(true);
	open_qp(ST_UMR, true);
	keys[0] = create_free_key();
	keys[1] = create_free_key();
	post_invalidation(keys[0]);
	post_registration(keys[_i], &one_page, NO_FENCE);
	ring_for(0);
	expect_finding(_i ? NULL : "may overtake WQE 0, the UMR that invalidates");
	unplug();
}
END_TEST

START_TEST(a_kernel_must_not_overfill_a_cq)
{
	boot(posters[_i].strict);
	open_qp(ST_RC, posters[_i].of_kernel);
	for (unsigned int i = 0; i <= DEPTH / 2; i++)
		post_send(card->lkey, NO_FENCE);
	ring_for(0);
	ck_assert_uint_gt(card->host.lines, 0);
	expect_finding(posters[_i].strict && posters[_i].of_kernel ? "overrun" : NULL);
	unplug();
}
END_TEST

START_TEST(nor_a_send_ring)
{
	boot(true);
	open_qp(ST_RC, true);
	post_send(card->lkey, NO_FENCE);
	qp.produced = DEPTH + 1;
	ring_for(0);
	ck_assert_ptr_nonnull(strstr(card->host.last_finding, "send queue overrun"));
	unplug();
}
END_TEST

START_TEST(nor_an_ethernet_ring)
{
	boot(true);
	qp = card_create_netdev(card).sq;
	qp.produced = DEPTH;
	card_post_send(card, &qp, qp.ring, MLX5_OPCODE_NOP, NULL, (struct mlx5_wqe_data_seg){ 0 });
	expect_finding("the doorbell record went from 0 to 17");
	unplug();
}
END_TEST

/* Each of these commands has its object's number in its third word. */
static void destroy(uint16_t opcode, uint32_t number)
{
	store_dword(card_begin(card, opcode), 2, htobe32(number));
	card_do(card);
}

static const struct {
	uint16_t opcode;
	const char *finding;
} leaks[] = {
	{ OP_NOP, NULL },
	{ OP_ALLOC_PD, "never destroyed PD 0x2 and 1 more" },
	{ OP_ALLOC_UAR, "never destroyed UAR 0x" },
	{ OP_ALLOC_XRCD, "never destroyed XRC domain" },
	{ OP_ALLOC_Q_COUNTER, "never destroyed counter set" },
	{ OP_ALLOC_TRANSPORT_DOMAIN, "never destroyed transport domain" },
};

START_TEST(a_driver_leaves_nothing_behind)
{
	boot(true);
	for (int i = 0; i < 2; i++) {
		card_begin(card, leaks[_i].opcode);
		card_do(card);
	}
	destroy(OP_DESTROY_MKEY, card->lkey >> 8);
	destroy(OP_DESTROY_EQ, card->eq.number);
	destroy(OP_DEALLOC_PD, card->pd);
	destroy(OP_DEALLOC_UAR, card->uar);
	destroy(OP_TEARDOWN_HCA, 0);
	expect_finding(leaks[_i].finding);
	unplug();
}
END_TEST

/* The kinds are QP, CQ, key, PD, UAR and EQ. A reset is no unloading. */
START_TEST(each_kind_that_has_leaked_gets_a_finding)
{
	boot(true);
	open_qp(ST_RC, true);
	if (_i)
		destroy(OP_TEARDOWN_HCA, 0);
	else
		card_reset(card);
	ck_assert_uint_eq(card->host.findings, _i ? 6 : 0);
	unplug();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("--strict in a guest");

	ADD_ROWS(suite, a_regions_pages_must_agree_with_its_key, lists);
	ADD_ROWS(suite, so_must_those_of_a_fast_mr, lists);
	ADD_ROWS(suite, so_must_those_of_a_command, lists);
	ADD_TEST(suite, pages_have_a_least_size);
	test_add(suite, a_rings_pages_must_be_aligned, 2);
	test_add(suite, a_consumer_is_held_to_the_depth_of_a_fast_registration, 2);
	ADD_TEST(suite, empty_entries_do_not_excuse_a_list_that_is_longer_than_its_key);
	test_add(suite, a_failed_card_flushes_no_qp_of_the_kernel, 2);
	ADD_ROWS(suite, using_a_free_key_is_a_finding_in_a_kernel_alone, posters);
	ADD_TEST(suite, so_is_receiving_into_one);
	ADD_TEST(suite, an_injected_error_is_no_finding);
	test_add(suite, a_key_is_invalidated_before_it_is_registered_again, 2);
	test_add(suite, a_send_behind_a_registration_needs_a_fence, SMALL_AND_READ_FENCE + 1);
	ADD_TEST(suite, a_completed_registration_needs_none);
	ADD_TEST(suite, nor_does_a_send_behind_an_invalidation);
	ADD_TEST(suite, a_consumers_registration_has_the_advertised_fence);
	test_add(suite, an_invalidation_holds_up_its_own_key_alone, 2);
	ADD_ROWS(suite, a_kernel_must_not_overfill_a_cq, posters);
	ADD_TEST(suite, nor_a_send_ring);
	ADD_TEST(suite, nor_an_ethernet_ring);
	ADD_ROWS(suite, a_driver_leaves_nothing_behind, leaks);
	test_add(suite, each_kind_that_has_leaked_gets_a_finding, 2);
	return suite;
}
