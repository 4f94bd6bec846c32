/* Each error of the specification's transport gives its status, its event and its line. */
#include "tests/support/topology.h"

static const struct topology rows[] = {
	{ "mlx5", NULL, false },
	{ "hip08", NULL, false },
	{ "mlx5", "hip09", true },
	{ "hip09", "mlx5", false },
};

static void post(struct rig_end *end, enum ibv_wr_opcode opcode, struct ibv_sge sge,
		 const struct rig_buf *remote, size_t offset)
{
	struct ibv_send_wr wr = rig_wr(end, opcode, &sge, 1);

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = (uintptr_t)remote->data + offset;
		wr.wr.atomic.rkey = remote->mr->rkey;
	} else if (remote) {
		wr.wr.rdma.remote_addr = (uintptr_t)remote->data + offset;
		wr.wr.rdma.rkey = remote->mr->rkey;
	}
	rig_post(end, &wr);
}

static void expect_failure(struct rig_end *end, enum ibv_wc_status status)
{
	rig_expect(end->cq, status);
	ck_assert_int_eq(rig_state(end), IBV_QPS_ERR);
}

static struct rig_pair pair_with(int row, const struct rig_config *config)
{
	struct devices devices = topology_open(&rows[row]);

	return rig_pair(devices.from, devices.to, config);
}

START_TEST(a_send_past_its_region_is_a_local_protection_error)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	rig_post_recv(pair.b, 1, 0, 4096);
	post(pair.a, IBV_WR_SEND, rig_sge(&pair.a->buf, pair.a->buf.size - 99, 100), NULL, 0);
	expect_failure(pair.a, IBV_WC_LOC_PROT_ERR);
	emu_expect_line("SEND cannot read its buffer");
	rig_expect_empty(pair.b->cq);
	ck_assert_int_eq(rig_state(pair.b), IBV_QPS_RTS);
}
END_TEST

START_TEST(a_read_into_a_read_only_region_is_a_local_protection_error)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	struct rig_buf sink = rig_buf(pair.a->dev, 4096, 0);

	rig_fill(pair.b->buf.data, 4096, 1);
	post(pair.a, IBV_WR_RDMA_READ, rig_sge(&sink, 0, 4096), &pair.b->buf, 0);
	expect_failure(pair.a, IBV_WC_LOC_PROT_ERR);
	rig_check_zero(sink.data, sink.size);
	emu_expect_line("RDMA READ cannot write its buffer");
}
END_TEST

static const struct {
	enum ibv_wr_opcode opcode;
	int withheld;
	size_t offset;
} denials[] = {
	{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE, 0 },
	{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ, 0 },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC, 0 },
	{ IBV_WR_RDMA_WRITE, 0, 4089 },
	{ IBV_WR_RDMA_READ, 0, 4089 },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 4096 },
};

START_TEST(a_key_that_does_not_allow_it_is_a_remote_access_error)
{
	struct devices devices = topology_open(&rows[_i]);
	struct rig_config config = topology_config(&rows[_i], IBV_QPT_RC);

	for (size_t i = 0; i < ARRAY_SIZE(denials); i++) {
		struct rig_pair pair = rig_pair(devices.from, devices.to, &config);
		struct rig_buf target =
			rig_buf(devices.to, 4096, RIG_ACCESS & ~denials[i].withheld);

		rig_fill(pair.a->buf.data, 8, 1);
		post(pair.a, denials[i].opcode, rig_sge(&pair.a->buf, 0, 8), &target,
		     denials[i].offset);
		expect_failure(pair.a, IBV_WC_REM_ACCESS_ERR);
		ck_assert_ptr_eq(rig_expect_event(devices.to, IBV_EVENT_QP_ACCESS_ERR).element.qp,
				 pair.b->qp);
		ck_assert_int_eq(rig_state(pair.b), IBV_QPS_ERR);
		rig_check_zero(target.data, target.size);
		rig_check_fill(pair.a->buf.data, 8, 1);
	}
	emu_expect_line("was refused by QP*rkey");
	emu_expect_line("refused RC*from QP");
}
END_TEST

START_TEST(a_denied_write_with_immediate_data_fails_its_receive)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	struct rig_buf target = rig_buf(pair.b->dev, 4096, IBV_ACCESS_LOCAL_WRITE);

	rig_fill(pair.a->buf.data, 8, 1);
	rig_post_recv(pair.b, 7, 0, 8);
	rig_post_recv(pair.b, 8, 0, 8);
	post(pair.a, IBV_WR_RDMA_WRITE_WITH_IMM, rig_sge(&pair.a->buf, 0, 8), &target, 0);
	expect_failure(pair.a, IBV_WC_REM_ACCESS_ERR);
	ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_LOC_ACCESS_ERR).wr_id, 7);
	ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_WR_FLUSH_ERR).wr_id, 8);
	rig_check_zero(target.data, target.size);

	pair = rig_pair(pair.a->dev, pair.b->dev, &pair.a->config);
	post(pair.a, IBV_WR_RDMA_WRITE_WITH_IMM, rig_sge(&pair.a->buf, 0, 8), &target, 0);
	expect_failure(pair.a, IBV_WC_REM_ACCESS_ERR);
	rig_expect_event(pair.b->dev, IBV_EVENT_QP_ACCESS_ERR);
}
END_TEST

START_TEST(an_empty_write_needs_no_key)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 0);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 0);

	wr.wr.rdma.rkey = 0xdead00;
	rig_post(pair.a, &wr);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
}
END_TEST

START_TEST(a_message_longer_than_its_receive_is_a_length_error)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	rig_fill(pair.a->buf.data, 3001, 1);
	rig_post_recv(pair.b, 7, 0, 3000);
	rig_post_recv(pair.b, 8, 0, 4000);
	rig_post_op(pair.a, IBV_WR_SEND, 3001);
	expect_failure(pair.a, IBV_WC_REM_INV_REQ_ERR);
	ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_LOC_LEN_ERR).wr_id, 7);
	ck_assert_uint_eq(rig_expect(pair.b->cq, IBV_WC_WR_FLUSH_ERR).wr_id, 8);
	rig_check_zero(pair.b->buf.data + 3000, 1000);
	emu_expect_line("3001 bytes, and the receive holds 3000");
}
END_TEST

START_TEST(a_receive_with_a_bad_key_is_a_remote_operation_error)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	struct ibv_sge sge = rig_sge(&pair.b->buf, 0, 4096);

	sge.lkey ^= 0x5a00;
	rig_post_recv_sges(pair.b, 1, &sge, 1);
	rig_post_op(pair.a, IBV_WR_SEND, 100);
	expect_failure(pair.a, IBV_WC_REM_OP_ERR);
	expect_failure(pair.b, IBV_WC_LOC_PROT_ERR);
	emu_expect_line("the receive for its peer's SEND fails");
}
END_TEST

static void expect_invalid_request(struct rig_pair pair, const char *line)
{
	expect_failure(pair.a, IBV_WC_REM_INV_REQ_ERR);
	rig_expect_event(pair.b->dev, IBV_EVENT_QP_REQ_ERR);
	emu_expect_line("%s", line);
}

START_TEST(a_misaligned_atomic_is_an_invalid_request)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	post(pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD, rig_sge(&pair.a->buf, 0, 8), &pair.b->buf, 4);
	expect_invalid_request(pair, "is not a multiple of 8");
}
END_TEST

START_TEST(a_write_to_a_qp_that_allows_none_is_an_invalid_request)
{
	struct rig_config config = topology_config(&rows[_i], IBV_QPT_RC);
	struct rig_pair pair;

	config.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
	pair = pair_with(_i, &config);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	expect_invalid_request(pair, "qp_access_flags lacks IBV_ACCESS_REMOTE_WRITE");
}
END_TEST

START_TEST(unequal_path_mtus_are_an_invalid_request)
{
	struct devices devices = topology_open(&rows[_i]);
	struct rig_config config = topology_config(&rows[_i], IBV_QPT_RC);
	struct rig_pair pair = { rig_end(devices.from, &config), rig_end(devices.to, &config) };

	pair.a->config.attr.path_mtu = IBV_MTU_512;
	rig_connect(pair.a, pair.b);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 2000);
	expect_invalid_request(pair, "carries 512 bytes, and this QP's path MTU is 1024");
}
END_TEST

static json_int_t counter(const char *name)
{
	json_t *nics = emu_json("show counters --json"), *nic;
	json_int_t total = 0;
	size_t i;

	json_array_foreach(nics, i, nic)
		total += json_integer_value(json_object_get(nic, name));
	return total;
}

#define LONG_READ (16 * MiB)

static const struct {
	const char *from, *to;
} long_read_nics[] = {
	{ "mlx5", "hip09" },
	{ "hip08,socket_buffer=212992", "mlx5,socket_buffer=212992" },
	{ "mlx5,net=10.9.0.1/24", "mlx5,net=10.9.0.2/24" },
};

static struct rig_pair long_read_pair(int row, const char *responder_keys)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;

	emu_start("--nic %s,name=from --nic %s,name=to%s", long_read_nics[row].from,
		  long_read_nics[row].to, responder_keys);
	config.buf_size = LONG_READ;
	pair = rig_pair(rig_open("from"), rig_open("to"), &config);
	rig_fill(pair.b->buf.data, LONG_READ, 1);
	return pair;
}

START_TEST(a_long_read_is_one_request)
{
	struct rig_pair pair = long_read_pair(_i, "");

	rig_post_op(pair.a, IBV_WR_RDMA_READ, LONG_READ);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.a->buf.data, LONG_READ, 1);
	ck_assert_int_eq(counter("rx_read_requests"), 1);
}
END_TEST

START_TEST(a_long_read_one_byte_past_its_region_brings_nothing)
{
	struct rig_pair pair = long_read_pair(_i, "");
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, LONG_READ);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_READ, &sge, 1);

	wr.wr.rdma.remote_addr++;
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_REM_ACCESS_ERR);
	rig_check_zero(pair.a->buf.data, LONG_READ);
}
END_TEST

START_TEST(a_long_read_above_the_responders_max_msg_sz_brings_nothing)
{
	struct rig_pair pair = long_read_pair(_i, ",max_msg_sz=8M");

	rig_post_op(pair.a, IBV_WR_RDMA_READ, LONG_READ);
	rig_expect(pair.a->cq, IBV_WC_REM_INV_REQ_ERR);
	rig_check_zero(pair.a->buf.data, LONG_READ);
	emu_expect_line("it is for 16777216 bytes;*(max_msg_sz)");
}
END_TEST

START_TEST(a_send_without_a_receive_uses_up_rnr_retry)
{
	struct rig_config config = topology_config(&rows[_i], IBV_QPT_RC);
	struct rig_pair pair;

	config.attr.rnr_retry = 2;
	pair = pair_with(_i, &config);
	rig_post_op(pair.a, IBV_WR_SEND, 10);
	expect_failure(pair.a, IBV_WC_RNR_RETRY_EXC_ERR);
	/* Soft-RoCE too sends three RNR NAKs for rnr_retry 2. */
	ck_assert_int_eq(counter("out_of_buffer"), 3);
	ck_assert_int_eq(rig_state(pair.b), IBV_QPS_RTS);
	emu_expect_line("found no receive posted*rnr_retry 2");
}
END_TEST

START_TEST(rnr_retry_7_waits_for_the_receive)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);

	rig_fill(pair.a->buf.data, 5000, 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE_WITH_IMM, 5000);
	for (struct rig_timer t = rig_timer(rig_patience); counter("out_of_buffer") < 10;)
		ck_assert(rig_tick(&t));
	rig_expect_empty(pair.a->cq);
	rig_post_recv(pair.b, 1, 0, 0);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	ck_assert_uint_eq(expect_done(pair.b, IBV_WC_RECV_RDMA_WITH_IMM).byte_len, 5000);
	rig_check_fill(pair.b->buf.data, 5000, 1);
	emu_expect_silence();
}
END_TEST

START_TEST(a_silent_peer_uses_up_retry_cnt_and_the_rest_is_flushed)
{
	struct rig_config config = topology_config(&rows[_i], IBV_QPT_RC);
	struct rig_pair pair;

	config.attr.timeout = 8;
	config.attr.retry_cnt = 3;
	config.attr.rnr_retry = 7;
	pair = pair_with(_i, &config);
	rig_move(pair.b, IBV_QPS_RESET);
	rig_post_recv(pair.a, 9, 0, 8);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_post_op(pair.a, IBV_WR_RDMA_READ, 8);
	expect_failure(pair.a, IBV_WC_RETRY_EXC_ERR);
	rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR);
	rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR);
	ck_assert_int_eq(counter("local_ack_timeout_err"), 4);
	emu_expect_line("RDMA WRITE got no response*retry_cnt 3, timeout 8");
}
END_TEST

START_TEST(work_posted_in_the_error_state_is_flushed_signalled_or_not)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 8);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_RDMA_WRITE, &sge, 1);

	rig_fill(pair.a->buf.data, 8, 1);
	rig_post_recv(pair.a, 1, 0, 8);
	rig_move(pair.a, IBV_QPS_ERR);
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	rig_post_recv(pair.a, 2, 0, 8);
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	wr.wr_id = 3;
	wr.send_flags = 0;
	rig_post(pair.a, &wr);
	ck_assert_uint_eq(rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR).wr_id, 3);
	rig_check_zero(pair.b->buf.data, 8);
	emu_expect_silence();
}
END_TEST

START_TEST(work_before_a_failed_request_still_succeeds)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_RC);
	struct ibv_sge good = rig_sge(&pair.a->buf, 0, 30000);
	struct ibv_send_wr wrs[] = {
		rig_wr(pair.a, IBV_WR_RDMA_READ, &good, 1),
		rig_wr(pair.a, IBV_WR_RDMA_WRITE, &good, 1),
		rig_wr(pair.a, IBV_WR_RDMA_READ, &good, 1),
	};

	rig_fill(pair.b->buf.data, 30000, 1);
	wrs[0].next = &wrs[1];
	wrs[1].next = &wrs[2];
	wrs[1].wr.rdma.rkey ^= 0x5a00;
	rig_post(pair.a, wrs);
	expect_done(pair.a, IBV_WC_RDMA_READ);
	rig_check_fill(pair.a->buf.data, 30000, 1);
	rig_expect(pair.a->cq, IBV_WC_REM_ACCESS_ERR);
	rig_expect(pair.a->cq, IBV_WC_WR_FLUSH_ERR);
}
END_TEST

/* mlx5 takes a path MTU that the link cannot carry, and then only short messages arrive. */
START_TEST(packets_above_the_active_mtu_are_lost)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_pair pair;

	emu_start("--nic mlx5 --nic mlx5");
	config.attr.path_mtu = IBV_MTU_4096;
	config.attr.timeout = 10;
	pair = rig_pair(rig_open("mlx5_0"), rig_open("mlx5_1"), &config);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 1024);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 4096);
	expect_failure(pair.a, IBV_WC_RETRY_EXC_ERR);
	emu_expect_line("path_mtu is above the port's active MTU");
}
END_TEST

START_TEST(a_datagram_that_cannot_be_delivered_is_dropped_and_explained)
{
	struct rig_pair pair = topology_pair(&(struct topology){ .from = "mlx5" }, IBV_QPT_UD);
	struct ibv_sge sge = rig_sge(&pair.a->buf, 0, 8);
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, &sge, 1);

	rig_post(pair.a, &wr);
	expect_done(pair.a, IBV_WC_SEND);
	emu_expect_line("dropped a datagram*no receive is posted");
	rig_post_recv(pair.b, 1, 0, 100);
	wr.wr.ud.remote_qkey = 5;
	rig_post(pair.a, &wr);
	expect_done(pair.a, IBV_WC_SEND);
	emu_expect_line("its Q_Key is 0x5, and this QP's is 0x11223344");
	rig_expect_empty(pair.b->cq);
}
END_TEST

START_TEST(a_ud_send_error_stops_only_the_send_queue)
{
	struct rig_pair pair = topology_pair(&(struct topology){ .from = "mlx5" }, IBV_QPT_UD);
	struct ibv_qp_attr resume = { .qp_state = IBV_QPS_RTS };

	rig_post_recv(pair.a, 1, 0, 100);
	rig_post_recv(pair.b, 2, 0, 2000);
	rig_post_op(pair.a, IBV_WR_SEND, 1025);
	rig_expect(pair.a->cq, IBV_WC_LOC_LEN_ERR);
	emu_expect_line("1025 bytes; a datagram must fit the active MTU of 1024");
	ck_assert_int_eq(rig_state(pair.a), IBV_QPS_SQE);
	rig_post_op(pair.b, IBV_WR_SEND, 8);
	expect_done(pair.b, IBV_WC_SEND);
	expect_done(pair.a, IBV_WC_RECV);
	RIG_OK(ibv_modify_qp(pair.a->qp, &resume, IBV_QP_STATE));
	rig_post_op(pair.a, IBV_WR_SEND, 1024);
	expect_done(pair.b, IBV_WC_RECV);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("errors");

	ADD_ROWS(suite, a_send_past_its_region_is_a_local_protection_error, rows);
	ADD_ROWS(suite, a_read_into_a_read_only_region_is_a_local_protection_error, rows);
	ADD_ROWS(suite, a_key_that_does_not_allow_it_is_a_remote_access_error, rows);
	ADD_ROWS(suite, a_denied_write_with_immediate_data_fails_its_receive, rows);
	ADD_ROWS(suite, an_empty_write_needs_no_key, rows);
	ADD_ROWS(suite, a_message_longer_than_its_receive_is_a_length_error, rows);
	ADD_ROWS(suite, a_receive_with_a_bad_key_is_a_remote_operation_error, rows);
	ADD_ROWS(suite, a_misaligned_atomic_is_an_invalid_request, rows);
	ADD_ROWS(suite, a_write_to_a_qp_that_allows_none_is_an_invalid_request, rows);
	ADD_ROWS(suite, unequal_path_mtus_are_an_invalid_request, rows);
	ADD_ROWS(suite, a_send_without_a_receive_uses_up_rnr_retry, rows);
	ADD_ROWS(suite, rnr_retry_7_waits_for_the_receive, rows);
	ADD_ROWS(suite, a_silent_peer_uses_up_retry_cnt_and_the_rest_is_flushed, rows);
	ADD_ROWS(suite, work_posted_in_the_error_state_is_flushed_signalled_or_not, rows);
	ADD_ROWS(suite, work_before_a_failed_request_still_succeeds, rows);
	ADD_TEST(suite, packets_above_the_active_mtu_are_lost);
	ADD_TEST(suite, a_datagram_that_cannot_be_delivered_is_dropped_and_explained);
	ADD_TEST(suite, a_ud_send_error_stops_only_the_send_queue);
	ADD_ROWS(suite, a_long_read_is_one_request, long_read_nics);
	ADD_ROWS(suite, a_long_read_one_byte_past_its_region_brings_nothing, long_read_nics);
	ADD_ROWS(suite, a_long_read_above_the_responders_max_msg_sz_brings_nothing, long_read_nics);
	return suite;
}
