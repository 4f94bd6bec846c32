/* The firmware's commands and events, through the PCI function, as a driver meets them. */
#include "tests/hw/mlx5/fw/card.h"
#include "tests/support/test.h"
#include "wire/switch/switch.h"

static struct ethernet_switch *sw;
static struct card *card;

static void plug_in(const struct model *model)
{
	ck_assert(!switch_open(&(struct vxlan_config){ 0 }, NULL, &sw, NULL));
	card = card_new(model, sw);
}

static void boot(void)
{
	plug_in(model_find("connectx5"));
	card_boot(card);
}

static void unplug(void)
{
	card_free(card);
	switch_close(sw);
}

#define assert_refused(status, name)                            \
	do {                                                    \
		ck_assert_int_eq(card_try(card), status);       \
		ck_assert_str_eq(card->host.last_name, (name)); \
	} while (0)

static struct mlx5_wqe_data_seg bytes_at(uint64_t address, uint32_t length, uint32_t lkey)
{
	return (struct mlx5_wqe_data_seg){ htobe32(length), htobe32(lkey), htobe64(address) };
}

static uint32_t word_at(const uint8_t *entry, size_t offset)
{
	return be32toh(load_dword(entry + offset, 0));
}

START_TEST(the_function_is_the_models)
{
	struct model model = *model_find("connectx6");
	const uint8_t *caps;

	model.max_qp_wr = 8192;
	model.max_qp = 100;
	model.max_sge = 6;
	model.features &= ~FEATURE_XRC;
	plug_in(&model);
	ck_assert_uint_eq(card->function->identity.device, 0x101b);
	ck_assert_uint_eq(card_read(card, 0), 31 << 16 | 20);
	ck_assert_uint_eq(card_read(card, 4), 5 << 16 | 1014);
	card_enable(card);
	card_begin(card, OP_QUERY_HCA_CAP);
	card_do(card);
	caps = IFC_AT(query_hca_cap_out, card->out, capability);
	ck_assert_uint_eq(IFC_GET(cmd_hca_cap, caps, log_max_qp_sz), 13);
	ck_assert_uint_eq(IFC_GET(cmd_hca_cap, caps, log_max_qp), 6);
	ck_assert_uint_eq(IFC_GET(cmd_hca_cap, caps, max_wqe_sz_sq), 1024);
	ck_assert_uint_eq(IFC_GET(cmd_hca_cap, caps, max_wqe_sz_rq), 64);
	ck_assert_uint_eq(IFC_GET(cmd_hca_cap, caps, xrc), 0);

	IFC_SET(cmd_hca_cap, IFC_AT(set_hca_cap_in, card_begin(card, OP_SET_HCA_CAP), capability),
		log_max_qp, 7);
	assert_refused(STATUS_BAD_PARAMETER, "capability-value");
	unplug();
}
END_TEST

START_TEST(it_may_advertise_more_than_it_takes)
{
	struct nic_config config = { .name = "mlx5_0", .model = *model_find("connectx5") };

	config.advertised = config.model;
	config.model.max_pd = 1;
	ck_assert(!switch_open(&(struct vxlan_config){ 0 }, NULL, &sw, NULL));
	card = card_new_as(&config, sw);
	card_boot(card);
	card_begin(card, OP_QUERY_HCA_CAP);
	card_do(card);
	ck_assert_uint_eq(
		IFC_GET(cmd_hca_cap, IFC_AT(query_hca_cap_out, card->out, capability), log_max_pd),
		24);
	card_begin(card, OP_ALLOC_PD);
	assert_refused(STATUS_LIMIT_EXCEEDED, "limit-reached");
	unplug();
}
END_TEST

START_TEST(commands_wait_for_their_stage)
{
	plug_in(model_find("connectx5"));
	card_enable(card);
	card_begin(card, OP_ALLOC_PD);
	assert_refused(STATUS_BAD_SYSTEM_STATE, "command-too-early");
	card_boot(card);
	card_begin(card, OP_INIT_HCA);
	assert_refused(STATUS_BAD_SYSTEM_STATE, "command-too-late");
	unplug();
}
END_TEST

static const struct {
	uint16_t opcode, in_size, out_size;
	uint32_t third_word; /* where most commands have their object's number */
	enum fw_status status;
	const char *name;
} bad_commands[] = {
	{ 0x717 /* CREATE_XRQ */, 512, 16, 0, STATUS_BAD_OPCODE, "unknown-command" },
	{ OP_CREATE_CQ, 271, 16, 0, STATUS_BAD_INPUT_LENGTH, "command-input-length" },
	{ OP_QUERY_CQ, 16, 271, 0, STATUS_BAD_OUTPUT_LENGTH, "command-output-length" },
	{ OP_DESTROY_QP, 16, 16, 0x123, STATUS_BAD_RESOURCE, "no-such-object" },
	{ OP_DEALLOC_PD, 16, 16, 1, STATUS_RESOURCE_BUSY, "object-busy" },
	{ OP_ACCESS_REG, 64, 64, 0x9014, STATUS_BAD_PARAMETER, "not-modelled" },
	{ OP_ACCESS_REG, 16, 64, 0x5003, STATUS_BAD_INPUT_LENGTH, "command-input-length" },
	{ OP_SET_ROCE_ADDRESS, 48, 16, 255 << 16, STATUS_BAD_INDEX, "gid-index-range" },
};

START_TEST(a_bad_command_gets_a_status_and_a_line)
{
	char syndrome[32];

	boot();
	store_dword(card_begin(card, bad_commands[_i].opcode), 2,
		    htobe32(bad_commands[_i].third_word));
	card->in_size = bad_commands[_i].in_size;
	card->out_size = bad_commands[_i].out_size;
	assert_refused(bad_commands[_i].status, bad_commands[_i].name);
	snprintf(syndrome, sizeof(syndrome),
		 "syndrome %#x:", IFC_GET(nop_out, card->out, syndrome));
	ck_assert_ptr_nonnull(strstr(card->host.last_line, syndrome));
	unplug();
}
END_TEST

static const struct {
	uint32_t address;
	uint8_t byte;
	int status;
} spoilt_deliveries[] = {
	{ COMMAND_QUEUE, 6, 0x10 },	   { COMMAND_QUEUE + 4, 0xff, 0x7 },
	{ COMMAND_QUEUE + 56, 0xff, 0x8 }, { COMMAND_QUEUE + 8, 0xff, 0x5 },
	{ COMMAND_QUEUE + 55, 0x10, 0x4 }, { IN_MAILBOXES + 573, 0, 0x2 },
	{ IN_MAILBOXES + 566, 0x20, 0x3 }, /* the first mailbox leads to itself */
	{ COMMAND_QUEUE + 63, 0, 0 },	   /* the driver keeps the slot */
};

START_TEST(a_command_that_is_not_delivered_does_not_run)
{
	boot();
	card_begin_cq(card);
	card->in_size = MESSAGE_MAX;
	card_lay_out(card);
	card->memory[spoilt_deliveries[_i].address] = spoilt_deliveries[_i].byte;
	ck_assert_int_eq(card_ring(card), spoilt_deliveries[_i].status);
	ck_assert_uint_eq(card->host.lines, 1);
	ck_assert_uint_eq(nic_query(card->host.nic).cqs, 0);
	unplug();
}
END_TEST

START_TEST(commands_raise_events_once_an_eq_asks)
{
	struct queue eq;
	const uint8_t *entry;

	boot();
	eq = card_begin_eq(card, 1 << 0xa);
	eq.number = card_do(card);
	ck_assert_ptr_null(card_poll_eq(card, &eq));
	card_arm_eq(card, &eq);
	for (unsigned int i = 0; i < 2 * DEPTH; i++) {
		card_begin(card, OP_NOP);
		card_do(card);
	}
	ck_assert_uint_eq(card->interrupts, 1);

	/* Those that found the ring full follow when there is room. */
	for (int lap = 0; lap < 2; lap++) {
		for (unsigned int i = 0; i < DEPTH; i++) {
			entry = card_poll_eq(card, &eq);
			ck_assert(entry && entry[1] == 0xa && word_at(entry, 32) == 1);
		}
		ck_assert_ptr_null(card_poll_eq(card, &eq));
		card_arm_eq(card, &eq);
		ck_assert_uint_eq(card->interrupts, 2);
	}
	unplug();
}
END_TEST

START_TEST(a_region_follows_its_page_list)
{
	const uint64_t iova = 0x7000000f00;
	uint64_t high, low, target;
	struct queue cq, qp;
	const uint8_t *entry;
	uint8_t *key, *list;
	uint32_t lkey;

	boot();
	cq = card_create_cq(card);
	qp = card_create_looped_qp(card, cq.number);
	low = card_page(card);
	high = card_page(card);
	target = card_page(card);
	key = IFC_AT(create_mkey_in, card_begin(card, OP_CREATE_MKEY), memory_key_mkey_entry);
	list = IFC_AT(create_mkey_in, card->in, klm_pas_mtt);
	IFC_SET(mkc, key, access_mode_1_0, 1);
	IFC_SET(mkc, key, pd, card->pd);
	IFC_SET(mkc, key, mkey_7_0, 0x42);
	IFC_SET(mkc, key, log_page_size, 12);
	IFC_SET(mkc, key, translations_octword_size, 1);
	IFC_SET(create_mkey_in, card->in, translations_octword_actual_size, 1);
	IFC_SET64(mkc, key, start_addr, iova);
	IFC_SET64(mkc, key, len, 0x100 + PAGE + 1);
	memcpy(list, (__be64[]){ htobe64(high | 3), htobe64(low | 3) }, 2 * sizeof(__be64));
	assert_refused(STATUS_BAD_PARAMETER, "page-list-too-short");
	IFC_SET64(mkc, key, len, 0x100 + PAGE);
	lkey = card_do(card) << 8 | 0x42;

	memcpy(card->memory + high + PAGE - 2, "ab", 2);
	memcpy(card->memory + low, "cd", 2);
	card_arm_eq(card, &card->eq);
	card_arm_cq(card, &cq);
	card_post_receive(card, &qp, target, PAGE);
	card_post_send(card, &qp, qp.ring + PAGE, MLX5_OPCODE_SEND, NULL,
		       bytes_at(iova + 0xfe, 4, lkey));
	ck_assert_str_eq((char *)card->memory + target, "abcd");
	entry = card_poll_eq(card, &card->eq);
	ck_assert(entry && entry[1] == 0 && word_at(entry, 56) == cq.number);
	ck_assert_uint_eq(card->interrupts, 1);
	unplug();
}
END_TEST

START_TEST(a_transition_takes_only_the_rights_that_it_names)
{
	const uint8_t *context;
	struct queue qp;

	boot();
	qp = card_create_looped_qp(card, card_create_cq(card).number);
	card_begin_transition(card, OP_INIT2RTR_QP, qp.number);
	assert_refused(STATUS_BAD_QP_STATE, "no-such-transition");

	memset(card_begin_transition(card, OP_RTS2RTS_QP, qp.number), 0, IFC_SIZE(qpc));
	IFC_SET(qpc, IFC_AT(rst2init_qp_in, card->in, qpc), rre, 1);
	IFC_SET(qpc, IFC_AT(rst2init_qp_in, card->in, qpc), rae, 1);
	IFC_SET(rst2init_qp_in, card->in, opt_param_mask, 1 << 1);
	card_do(card);
	IFC_SET(query_qp_in, card_begin(card, OP_QUERY_QP), qpn, qp.number);
	card_do(card);
	context = IFC_AT(query_qp_out, card->out, qpc);
	ck_assert_uint_eq(IFC_GET(qpc, context, state), 3);
	ck_assert_uint_eq(IFC_GET(qpc, context, mtu), IBV_MTU_1024);
	ck_assert_uint_eq(IFC_GET(qpc, context, rre), 1);
	ck_assert_uint_eq(IFC_GET(qpc, context, rwe), 1);
	ck_assert_uint_eq(IFC_GET(qpc, context, rae), 0);
	unplug();
}
END_TEST

START_TEST(a_receive_posted_in_err_is_flushed_with_no_doorbell)
{
	const struct mlx5_err_cqe *cqe;
	struct queue cq, qp;

	boot();
	cq = card_create_cq(card);
	qp = card_create_looped_qp(card, cq.number);
	IFC_SET(qp_2err_in, card_begin(card, OP_2ERR_QP), qpn, qp.number);
	card_do(card);
	for (int i = 0; i < 20; i++)
		card_wait(card, card->host.deadline - sim_now);
	ck_assert_uint_ge(card->host.deadline - sim_now, 10 * MSEC);
	card_post_receive(card, &qp, card_page(card), PAGE);
	card_wait(card, card->host.deadline - sim_now);
	cqe = (const void *)card_poll_cq(card, &cq);
	ck_assert(cqe && cqe->syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR);

	IFC_SET(qp_2err_in, card_begin(card, OP_2RST_QP), qpn, qp.number);
	card_do(card);
	card_wait(card, SEC);
	ck_assert_uint_eq(card->host.deadline, NEVER);
	unplug();
}
END_TEST

START_TEST(an_srq_raises_its_limit_event)
{
	struct queue srq, qp;
	const uint8_t *entry;
	uint32_t cqn;

	boot();
	cqn = card_create_cq(card).number;
	srq = card_begin_rmp(card);
	IFC_SET(wq, IFC_AT(rmpc, IFC_AT(create_rmp_in, card->in, ctx), wq), lwm, 1);
	srq.number = card_do(card);
	mlx5dv_set_data_seg((void *)(card->memory + srq.ring + MLX5_DS), PAGE, card->lkey,
			    card_page(card));
	store_dword(card->memory + srq.record, 0, htobe32(1));
	qp = card_begin_qp(card, 0, cqn);
	IFC_SET(qpc, IFC_AT(create_qp_in, card->in, qpc), rq_type, 1);
	IFC_SET(qpc, IFC_AT(create_qp_in, card->in, qpc), srqn_rmpn_xrqn, srq.number);
	qp.number = card_do(card);
	for (int opcode = OP_RST2INIT_QP; opcode <= OP_RTR2RTS_QP; opcode++) {
		card_begin_transition(card, opcode, qp.number);
		card_do(card);
	}
	card_post_send(card, &qp, qp.ring, MLX5_OPCODE_SEND, NULL, bytes_at(PAGE, 1, card->lkey));
	entry = card_poll_eq(card, &card->eq);
	ck_assert(entry && entry[1] == 0x14 && word_at(entry, 56) == srq.number);

	IFC_SET(destroy_xrc_srq_in, card_begin(card, OP_DESTROY_XRC_SRQ), xrc_srqn, srq.number);
	assert_refused(STATUS_BAD_RESOURCE, "no-such-object");
	unplug();
}
END_TEST

/* libmlx5 frees its UARs when a program closes the device, whatever that has left behind. */
START_TEST(a_uar_may_be_freed_before_its_cq)
{
	uint32_t cqn;

	boot();
	cqn = card_create_cq(card).number;
	IFC_SET(dealloc_uar_in, card_begin(card, OP_DEALLOC_UAR), uar, card->uar);
	card_do(card);
	assert_refused(STATUS_BAD_RESOURCE, "no-such-object");
	IFC_SET(destroy_cq_in, card_begin(card, OP_DESTROY_CQ), cqn, cqn);
	card_do(card);
	card_begin_cq(card);
	assert_refused(STATUS_BAD_RESOURCE, "no-such-object");
	unplug();
}
END_TEST

START_TEST(a_port_that_goes_down_is_an_event)
{
	const uint8_t *entry;

	boot();
	card_fault(card, "port=down");
	entry = card_poll_eq(card, &card->eq);
	ck_assert(entry && entry[1] == 0x9 && entry[3] == 1 && entry[40] == 1 << 4);
	card_begin(card, OP_QUERY_VPORT_STATE);
	card_do(card);
	ck_assert_uint_eq(IFC_GET(query_vport_state_out, card->out, state), 0);
	card_fault(card, "port=up");
	entry = card_poll_eq(card, &card->eq);
	ck_assert(entry && entry[1] == 0x9 && entry[3] == 4);
	unplug();
}
END_TEST

START_TEST(a_rule_fails_the_command_of_its_verb)
{
	boot();
	card_fault(card, "fail=alloc_pd,nth=2");
	card_begin(card, OP_ALLOC_PD);
	card_do(card);
	card_begin(card, OP_ALLOC_XRCD);
	card_do(card);
	card_begin(card, OP_ALLOC_PD);
	assert_refused(STATUS_LIMIT_EXCEEDED, "fault-rule");
	card_do(card);
	unplug();
}
END_TEST

START_TEST(a_driver_recovers_from_a_fatal_event)
{
	struct queue cq, qp;
	uint32_t heartbeat;

	boot();
	cq = card_create_cq(card);
	qp = card_create_looped_qp(card, cq.number);
	card_fault(card, "fatal=device");
	heartbeat = card_read(card, 0x1010);
	ck_assert_uint_ne(card_read(card, 0x1010), heartbeat);
	ck_assert_uint_eq(card_read(card, BAR_QUEUE_LOW) >> 8 & 7, 1);
	ck_assert_uint_ne(card_read(card, 0x23c) >> 16 & 0xff, 0);
	card_begin(card, OP_ALLOC_PD);
	assert_refused(STATUS_INTERNAL_ERROR, "device-failed");
	card_post_receive(card, &qp, card_page(card), PAGE);
	card_wait(card, SEC);
	ck_assert_ptr_null(card_poll_cq(card, &cq));
	ck_assert_uint_eq(card->host.deadline, NEVER);

	card_boot(card);
	ck_assert_uint_eq(card_read(card, BAR_QUEUE_LOW) >> 8 & 7, 0);
	ck_assert_uint_eq(card_read(card, 0x23c), 0);
	card_create_looped_qp(card, card_create_cq(card).number);
	ck_assert_uint_eq(nic_query(card->host.nic).qps, 1);
	unplug();
}
END_TEST

START_TEST(a_reset_leaves_nothing)
{
	struct nic_status status;
	struct queue qp;

	boot();
	card_create_netdev(card);
	qp = card_create_looped_qp(card, card_create_cq(card).number);
	IFC_SET(qp_2err_in, card_begin(card, OP_2ERR_QP), qpn, qp.number);
	card_do(card);
	card_begin_rmp(card);
	card_do(card);
	IFC_SET(destroy_eq_in, card_begin(card, OP_DESTROY_EQ), eq_number, card->eq.number);
	assert_refused(STATUS_RESOURCE_BUSY, "object-busy");

	card_reset(card);
	status = nic_query(card->host.nic);
	ck_assert_uint_eq(status.qps + status.cqs + status.srqs, 0);
	ck_assert_uint_eq(nic_next_object(card->host.nic, NIC_MKEY, 0), NO_OBJECT);
	ck_assert_uint_eq(card->host.deadline, NEVER);
	unplug();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("firmware commands");

	ADD_TEST(suite, the_function_is_the_models);
	ADD_TEST(suite, it_may_advertise_more_than_it_takes);
	ADD_TEST(suite, commands_wait_for_their_stage);
	ADD_ROWS(suite, a_bad_command_gets_a_status_and_a_line, bad_commands);
	ADD_ROWS(suite, a_command_that_is_not_delivered_does_not_run, spoilt_deliveries);
	ADD_TEST(suite, commands_raise_events_once_an_eq_asks);
	ADD_TEST(suite, a_region_follows_its_page_list);
	ADD_TEST(suite, a_transition_takes_only_the_rights_that_it_names);
	ADD_TEST(suite, a_receive_posted_in_err_is_flushed_with_no_doorbell);
	ADD_TEST(suite, an_srq_raises_its_limit_event);
	ADD_TEST(suite, a_uar_may_be_freed_before_its_cq);
	ADD_TEST(suite, a_port_that_goes_down_is_an_event);
	ADD_TEST(suite, a_rule_fails_the_command_of_its_verb);
	ADD_TEST(suite, a_driver_recovers_from_a_fatal_event);
	ADD_TEST(suite, a_reset_leaves_nothing);
	return suite;
}
