/* Frames between two cards on a switch, from an SQ through the flow tables to an RQ. */
#include "wire/ethernet.h"
#include "tests/hw/mlx5/fw/card.h"
#include "tests/support/test.h"
#include "wire/switch/switch.h"

static struct ethernet_switch *sw;
static struct side {
	struct card *card;
	struct netdev netdev;
} sender, receiver;
static uint64_t frame;

static void connect_cards(void)
{
	ck_assert(!switch_open(&(struct vxlan_config){ 0 }, NULL, &sw, NULL));
	for (struct side *side = &sender; side; side = side == &sender ? &receiver : NULL) {
		side->card = card_new(model_find("connectx5"), sw);
		card_boot(side->card);
		side->netdev = card_create_netdev(side->card);
	}
	frame = card_page(sender.card);
}

static void disconnect_cards(void)
{
	card_free(sender.card);
	card_free(receiver.card);
	switch_close(sw);
}

/* From 66.9.149.187:2794 to 161.142.100.80:1766, the first of the RSS specification's examples. */
static size_t build_frame(uint16_t vlan, uint8_t protocol, size_t payload)
{
	static const uint8_t ip[] = { 0x45, 0, 0,  0, 0,   0,	0,   0,	  64,  0,
				      0,    0, 66, 9, 149, 187, 161, 142, 100, 80 };
	size_t transport_size = protocol == IPPROTO_TCP ? 20 : 8;
	struct route route = { .tagged = vlan, .vlan = vlan };
	uint8_t *start = sender.card->memory + frame, *at;

	memcpy(route.smac, link_info(sender.card->host.link)->mac, ETH_ALEN);
	memcpy(route.dmac, link_info(receiver.card->host.link)->mac, ETH_ALEN);
	at = ethernet_build(&route, ETHERTYPE_IP, start);
	memcpy(at, ip, sizeof(ip));
	store_be16(at + 2, sizeof(ip) + transport_size + payload);
	at[9] = protocol;
	at += sizeof(ip);
	store_be16(at, 2794);
	store_be16(at + 2, 1766);
	if (protocol == IPPROTO_TCP)
		at[12] = 5 << 4;
	at += transport_size;
	for (size_t i = 0; i < payload; i++)
		at[i] = i % 251;
	return at + payload - start;
}

static void send_frame(size_t size, uint16_t mss, uint32_t lkey)
{
	const uint8_t ethernet[MLX5_DS] = {
		[4] = MLX5_ETH_WQE_L3_CSUM | MLX5_ETH_WQE_L4_CSUM, [6] = mss >> 8, [7] = mss & 0xff
	};
	struct queue *sq = &sender.netdev.sq;

	card_post_send(sender.card, sq, sq->ring, mss ? MLX5_OPCODE_TSO : MLX5_OPCODE_SEND,
		       ethernet,
		       (struct mlx5_wqe_data_seg){ htobe32(size), htobe32(lkey), htobe64(frame) });
	card_wait(receiver.card, 0);
}

static const uint8_t *post_buffer(uint32_t size)
{
	uint64_t page = card_page(receiver.card);

	card_post_receive(receiver.card, &receiver.netdev.rq, page, size);
	return receiver.card->memory + page;
}

static const struct mlx5_cqe64 *next_cqe(struct side *side, uint8_t opcode)
{
	const struct mlx5_cqe64 *cqe = card_poll_cq(side->card, &side->netdev.cq);

	ck_assert_msg(cqe, "no CQE; the last line is: %s", side->card->host.last_line);
	ck_assert_uint_eq(cqe->op_own >> 4, opcode);
	return cqe;
}

static uint8_t next_syndrome(struct side *side, uint8_t opcode)
{
	return ((const struct mlx5_err_cqe *)next_cqe(side, opcode))->syndrome;
}

/* For UDP, Linux leaves the length of one segment in the IP header. */
static const struct {
	uint8_t protocol;
	size_t headers;
	uint16_t ip_length;
} segmented[] = { { IPPROTO_TCP, 54, 2540 }, { IPPROTO_UDP, 42, 1028 } };

START_TEST(a_large_send_arrives_in_segments_with_checksums)
{
	size_t headers = segmented[_i].headers, size;
	const uint8_t *buffers[3];

	connect_cards();
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		buffers[i] = post_buffer(PAGE);
	size = build_frame(0, segmented[_i].protocol, 2500);
	store_be16(sender.card->memory + frame + ETH_HLEN + 2, segmented[_i].ip_length);
	send_frame(size, 1000, sender.card->lkey);
	next_cqe(&sender, MLX5_CQE_REQ);
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		const struct mlx5_cqe64 *cqe = next_cqe(&receiver, MLX5_CQE_RESP_SEND);
		size_t payload = i < 2 ? 1000 : 500;

		ck_assert_uint_eq(be32toh(cqe->byte_cnt), headers + payload);
		ck_assert_uint_eq(cqe->hds_ip_ext,
				  MLX5_CQE_L2_OK | MLX5_CQE_L3_OK | MLX5_CQE_L4_OK);
		ck_assert_mem_eq(buffers[i] + headers,
				 sender.card->memory + frame + headers + i * 1000, payload);
		if (segmented[_i].protocol == IPPROTO_UDP)
			ck_assert_uint_eq(load_be16(buffers[i] + 38), 8 + payload);
	}
	disconnect_cards();
}
END_TEST

START_TEST(a_vlan_tag_moves_into_the_cqe)
{
	const struct mlx5_cqe64 *cqe;
	const uint8_t *buffer;

	connect_cards();
	buffer = post_buffer(PAGE);
	send_frame(build_frame(0x6007, IPPROTO_TCP, 10), 0, sender.card->lkey);
	cqe = next_cqe(&receiver, MLX5_CQE_RESP_SEND);
	ck_assert_uint_eq(be32toh(cqe->byte_cnt), 64);
	ck_assert_uint_eq(cqe->l4_hdr_type_etc & 1, 1);
	ck_assert_uint_eq(be16toh(cqe->vlan_info), 0x6007);
	ck_assert_uint_eq(load_be16(buffer + 12), ETHERTYPE_IP);
	disconnect_cards();
}
END_TEST

/* rdma-core's own tests send such frames to a card, and steer them by their ports. */
START_TEST(a_packet_shorter_than_its_length_is_still_classified)
{
	const struct mlx5_cqe64 *cqe;

	connect_cards();
	post_buffer(PAGE);
	send_frame(build_frame(0, IPPROTO_TCP, 50) - 40, 0, sender.card->lkey);
	cqe = next_cqe(&receiver, MLX5_CQE_RESP_SEND);
	ck_assert_uint_eq(cqe->l4_hdr_type_etc, 1 << 4 | MLX5_CQE_L3_HDR_TYPE_IPV4 << 2);
	ck_assert_uint_eq(cqe->hds_ip_ext, MLX5_CQE_L2_OK);
	disconnect_cards();
}
END_TEST

static const struct {
	uint32_t fields, hash;
} hashes[] = { { 0x3, 0x323e8fc2 }, { 0xf, 0x51ccc178 } };

START_TEST(the_hash_is_the_specifications)
{
	static const uint8_t key[] = { 0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2,
				       0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0 };
	uint8_t *in, *context;

	connect_cards();
	in = card_begin(receiver.card, OP_MODIFY_TIR);
	context = IFC_AT(modify_tir_in, in, ctx);
	IFC_SET(modify_tir_in, in, tirn, receiver.netdev.tir);
	IFC_SET(modify_tir_bitmask, IFC_AT(modify_tir_in, in, bitmask), hash, 1);
	IFC_SET(tirc, context, rx_hash_fn, 2);
	IFC_SET(tirc, context, rx_hash_field_selector_outer, hashes[_i].fields);
	memcpy(IFC_AT(tirc, context, rx_hash_toeplitz_key), key, sizeof(key));
	card_do(receiver.card);
	post_buffer(PAGE);
	send_frame(build_frame(0, IPPROTO_TCP, 10), 0, sender.card->lkey);
	ck_assert_uint_eq(be32toh(load_dword(next_cqe(&receiver, MLX5_CQE_RESP_SEND), 3)),
			  hashes[_i].hash);
	disconnect_cards();
}
END_TEST

START_TEST(frames_with_no_entry_or_no_buffer_are_dropped)
{
	struct card *card;
	size_t size;

	connect_cards();
	card = receiver.card;
	size = build_frame(0, IPPROTO_TCP, 10);
	send_frame(size, 0, sender.card->lkey);
	post_buffer(PAGE);
	sender.card->memory[frame + 5] ^= 1;
	send_frame(size, 0, sender.card->lkey);
	ck_assert_ptr_null(card_poll_cq(card, &receiver.netdev.cq));

	IFC_SET(query_q_counter_in, card_begin(card, OP_QUERY_Q_COUNTER), counter_set_id,
		receiver.netdev.counter_set);
	card_do(card);
	ck_assert_uint_eq(IFC_GET(query_q_counter_out, card->out, out_of_buffer), 1);
	card_begin(card, OP_QUERY_VPORT_COUNTER);
	card_do(card);
	ck_assert_uint_eq(
		IFC_GET64(traffic_counter,
			  IFC_AT(query_vport_counter_out, card->out, received_eth_unicast), octets),
		2 * size);
	disconnect_cards();
}
END_TEST

/* mlx5e sets bit 0 for its self-test. Bit 1 is for multicast. */
static const struct {
	uint8_t self_lb_block;
	bool heard;
} loopbacks[] = { { 0, false }, { 1, true }, { 2, false } };

START_TEST(a_domain_hears_itself_only_where_its_tir_asks)
{
	uint8_t *in;
	size_t size;

	connect_cards();
	in = card_begin(sender.card, OP_MODIFY_TIR);
	IFC_SET(modify_tir_in, in, tirn, sender.netdev.tir);
	IFC_SET(modify_tir_bitmask, IFC_AT(modify_tir_in, in, bitmask), self_lb_en, 1);
	IFC_SET(tirc, IFC_AT(modify_tir_in, in, ctx), self_lb_block, loopbacks[_i].self_lb_block);
	card_do(sender.card);
	card_post_receive(sender.card, &sender.netdev.rq, card_page(sender.card), PAGE);
	size = build_frame(0, IPPROTO_TCP, 10);
	memcpy(sender.card->memory + frame, link_info(sender.card->host.link)->mac, ETH_ALEN);
	send_frame(size, 0, sender.card->lkey);
	if (loopbacks[_i].heard)
		ck_assert_uint_eq(be32toh(next_cqe(&sender, MLX5_CQE_RESP_SEND)->byte_cnt), size);
	next_cqe(&sender, MLX5_CQE_REQ);
	ck_assert_ptr_null(card_poll_cq(sender.card, &sender.netdev.cq));
	disconnect_cards();
}
END_TEST

START_TEST(a_bad_wqe_fails_its_queue)
{
	const uint8_t *buffer;
	size_t size;

	connect_cards();
	size = build_frame(0, IPPROTO_TCP, 100);
	buffer = post_buffer(size - 1);
	send_frame(size, 0, sender.card->lkey);
	next_cqe(&sender, MLX5_CQE_REQ);
	ck_assert_uint_eq(next_syndrome(&receiver, MLX5_CQE_RESP_ERR),
			  MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
	ck_assert_str_eq(receiver.card->host.last_name, "receive-too-short");
	ck_assert_uint_eq(buffer[size - 1], 0);

	send_frame(size, 0, sender.card->lkey + 1);
	ck_assert_uint_eq(next_syndrome(&sender, MLX5_CQE_REQ_ERR),
			  MLX5_CQE_SYNDROME_LOCAL_PROT_ERR);
	send_frame(size, 0, sender.card->lkey);
	ck_assert_uint_eq(next_syndrome(&sender, MLX5_CQE_REQ_ERR), MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	ck_assert_uint_eq(sender.card->host.lines, 1);
	disconnect_cards();
}
END_TEST

START_TEST(flow_tables_cannot_form_a_circle)
{
	uint8_t *in, *context;

	connect_cards();
	in = card_begin(receiver.card, OP_MODIFY_FLOW_TABLE);
	context = IFC_AT(modify_flow_table_in, in, flow_table_context);
	IFC_SET(destroy_flow_table_in, in, table_id, receiver.netdev.table);
	IFC_SET(modify_flow_table_in, in, modify_field_select, 1);
	IFC_SET(flow_table_context, context, table_miss_action, 1);
	IFC_SET(flow_table_context, context, table_miss_id, receiver.netdev.table);
	ck_assert_int_eq(card_try(receiver.card), STATUS_BAD_PARAMETER);
	ck_assert_str_eq(receiver.card->host.last_name, "flow-table-level");
	disconnect_cards();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("Ethernet queues");

	ADD_ROWS(suite, a_large_send_arrives_in_segments_with_checksums, segmented);
	ADD_TEST(suite, a_vlan_tag_moves_into_the_cqe);
	ADD_TEST(suite, a_packet_shorter_than_its_length_is_still_classified);
	ADD_ROWS(suite, the_hash_is_the_specifications, hashes);
	ADD_TEST(suite, frames_with_no_entry_or_no_buffer_are_dropped);
	ADD_ROWS(suite, a_domain_hears_itself_only_where_its_tir_asks, loopbacks);
	ADD_TEST(suite, a_bad_wqe_fails_its_queue);
	ADD_TEST(suite, flow_tables_cannot_form_a_circle);
	return suite;
}
