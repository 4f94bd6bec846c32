/* Raw packet QPs and their flows, between two NICs on the daemon's switch. */
#include <arpa/inet.h>
#include <infiniband/mlx5dv.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <unistd.h>

#include "tests/support/emu.h"

#define SLOT 2048
#define SLOTS 16
#define PORT 1766

struct frame {
	struct ether_header ethernet;
	struct iphdr ip;
	struct tcphdr tcp;
	uint8_t payload[3000];
} __attribute__((packed));

#define HEADERS offsetof(struct frame, payload)

static struct rig_end *sender;
static struct rig_dev *receiving;

static struct rig_end *open_raw(struct rig_dev *dev)
{
	struct rig_config config = rig_defaults(IBV_QPT_RAW_PACKET);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = RIG_PORT };
	struct rig_end *end;

	config.init.comp_mask |= IBV_QP_INIT_ATTR_MAX_TSO_HEADER;
	config.init.max_tso_header = HEADERS;
	end = rig_end(dev, &config);
	for (; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		RIG_OK(ibv_modify_qp(end->qp, &attr,
				     IBV_QP_STATE |
					     (attr.qp_state == IBV_QPS_INIT ? IBV_QP_PORT : 0)));
	return end;
}

static void start(void)
{
	emu_start("--nic connectx7,name=a --nic connectx7,name=b");
	if (unshare(CLONE_NEWUSER))
		test_skip("there are no user namespaces");
	sender = open_raw(rig_open("a"));
	receiving = rig_open("b");
}

static struct rig_end *open_receiver(void)
{
	struct rig_end *end = open_raw(receiving);

	for (int slot = 0; slot < SLOTS; slot++)
		rig_post_recv(end, slot, slot * SLOT, SLOT);
	return end;
}

/* The addresses and ports are the first row of Microsoft's table for verifying an RSS hash. */
static struct frame *compose(uint16_t port, size_t length)
{
	struct frame *frame = (void *)sender->buf.data;

	*frame = (struct frame){
		.ethernet = { { 2, 0, 0, 0, 0, 2 }, { 2, 0, 0, 0, 0, 1 }, htons(ETHERTYPE_IP) },
		.ip = { .version = 4,
			.ihl = 5,
			.tot_len = htons(HEADERS - ETHER_HDR_LEN + length),
			.ttl = 64,
			.protocol = IPPROTO_TCP,
			.saddr = inet_addr("66.9.149.187"),
			.daddr = inet_addr("161.142.100.80") },
		.tcp = { .th_sport = htons(2794), .th_dport = htons(port), .th_off = 5 },
	};
	rig_fill(frame->payload, length, port);
	return frame;
}

static void send_frame(uint16_t port, unsigned int flags)
{
	struct ibv_sge sge = rig_sge(&sender->buf, 0, HEADERS + 100);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_SIGNALED | flags };

	compose(port, 100);
	rig_post(sender, &wr);
	rig_expect(sender->cq, IBV_WC_SUCCESS);
}

/* Frames keep their order, so one that should not have come would be found first. */
static struct ibv_wc expect_frame(const struct rig_end *end, uint16_t port)
{
	struct ibv_wc wc = rig_expect(end->cq, IBV_WC_SUCCESS);
	const struct frame *frame = (void *)(end->buf.data + wc.wr_id * SLOT);

	ck_assert_uint_eq(ntohs(frame->tcp.th_dport), port);
	ck_assert_uint_eq(wc.byte_len, HEADERS + 100);
	rig_check_fill(frame->payload, 100, port);
	return wc;
}

/* It matches TCP to that port, or to any for 0. `action` is a specification, or NULL. */
static struct ibv_flow *steer(struct ibv_qp *qp, struct ibv_flow_attr attr, uint16_t port,
			      const void *action)
{
	const struct ibv_flow_spec_tcp_udp tcp = {
		IBV_FLOW_SPEC_TCP, sizeof(tcp), { htons(port), 0 }, { port ? UINT16_MAX : 0, 0 }
	};
	_Alignas(uint64_t) uint8_t bytes[sizeof(attr) + sizeof(tcp) + sizeof(struct ibv_flow_spec)];
	size_t size = action ? ((const struct ibv_flow_spec_action_drop *)action)->size : 0;

	attr.port = RIG_PORT;
	attr.num_of_specs = attr.type == IBV_FLOW_ATTR_NORMAL ? 1 + !!action : 0;
	attr.size = sizeof(attr) + (attr.num_of_specs ? sizeof(tcp) + size : 0);
	memcpy(mempcpy(mempcpy(bytes, &attr, sizeof(attr)), &tcp, sizeof(tcp)), action ?: &tcp,
	       size);
	return RIG_NEW(ibv_create_flow(qp, (void *)bytes));
}

#define PRIORITY(n) ((struct ibv_flow_attr){ .priority = (n) })

START_TEST(a_raw_qp_needs_cap_net_raw)
{
	struct rig_config config = rig_defaults(IBV_QPT_RAW_PACKET);

	if (!geteuid())
		test_skip("root has it");
	emu_start("--nic mlx5");
	ck_assert_ptr_null(rig_try_end(rig_open(NULL), &config));
	ck_assert_int_eq(errno, EPERM);
	emu_expect_line("needs CAP_NET_RAW*unshare -Ur");
}
END_TEST

START_TEST(the_first_flow_that_matches_takes_a_frame)
{
	start();
	struct rig_end *low = open_receiver(), *high = open_receiver(), *twin = open_receiver(),
		       *rest = open_receiver();
	struct rig_end *sniffer = open_receiver(), *tap = open_receiver();
	struct ibv_flow *first = steer(high->qp, PRIORITY(1), 1, NULL);

	steer(low->qp, PRIORITY(2), 1, NULL);
	steer(low->qp, PRIORITY(2), 2, NULL);
	steer(twin->qp, PRIORITY(2), 2, NULL);
	steer(tap->qp, (struct ibv_flow_attr){ .flags = IBV_FLOW_ATTR_FLAGS_DONT_TRAP }, 2, NULL);
	steer(rest->qp, (struct ibv_flow_attr){ .type = IBV_FLOW_ATTR_ALL_DEFAULT }, 0, NULL);
	steer(sniffer->qp, (struct ibv_flow_attr){ .type = IBV_FLOW_ATTR_SNIFFER }, 0, NULL);
	for (uint16_t port = 1; port <= 3; port++) {
		send_frame(port, 0);
		expect_frame(sniffer, port);
	}
	expect_frame(high, 1);
	expect_frame(low, 2);
	expect_frame(twin, 2);
	expect_frame(tap, 2);
	expect_frame(rest, 3);
	ck_assert_int_eq(ibv_destroy_qp(high->qp), EBUSY);
	RIG_OK(ibv_destroy_flow(first));
	send_frame(1, 0);
	expect_frame(low, 1);
	rig_expect_empty(high->cq);
}
END_TEST

START_TEST(flows_drop_and_count_in_both_directions)
{
	const struct ibv_flow_spec_action_drop drop = { IBV_FLOW_SPEC_ACTION_DROP, sizeof(drop) };
	uint64_t values[2];

	start();
	struct rig_end *end = open_receiver();
	struct ibv_counters *counters = RIG_NEW(
		ibv_create_counters(receiving->context, &(struct ibv_counters_init_attr){ 0 }));
	const struct ibv_flow_spec_counter_action count = { IBV_FLOW_SPEC_ACTION_COUNT,
							    sizeof(count), counters };

	for (uint32_t i = 0; i < ARRAY_SIZE(values); i++)
		RIG_OK(ibv_attach_counters_point_flow(
			counters,
			&(struct ibv_counter_attach_attr){ .counter_desc = i ? IBV_COUNTER_PACKETS :
									       IBV_COUNTER_BYTES,
							   .index = i },
			NULL));
	steer(end->qp, PRIORITY(1), 0, &count);
	steer(end->qp, PRIORITY(0), 1, &drop);
	steer(open_raw(sender->dev)->qp,
	      (struct ibv_flow_attr){ .flags = IBV_FLOW_ATTR_FLAGS_EGRESS }, 2, &drop);
	for (uint16_t port = 1; port <= 4; port++)
		send_frame(port, 0);
	expect_frame(end, 3);
	expect_frame(end, 4);
	RIG_OK(ibv_read_counters(counters, values, ARRAY_SIZE(values), 0));
	ck_assert_uint_eq(values[0], 2 * (HEADERS + 100));
	ck_assert_uint_eq(values[1], 2);
}
END_TEST

START_TEST(the_nic_makes_checksums_and_segments)
{
	enum {
		MSS = 1400,
		LENGTH = 3000
	};

	start();
	struct rig_end *end = open_receiver();
	struct ibv_sge sge = rig_sge(&sender->buf, HEADERS, LENGTH);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_TSO,
				  .send_flags = IBV_SEND_IP_CSUM,
				  .tso = { sender->buf.data, HEADERS, MSS } };

	steer(end->qp, PRIORITY(0), 0, NULL);
	send_frame(1, 0);
	ck_assert(!(expect_frame(end, 1).wc_flags & IBV_WC_IP_CSUM_OK));
	send_frame(2, IBV_SEND_IP_CSUM);
	ck_assert(expect_frame(end, 2).wc_flags & IBV_WC_IP_CSUM_OK);
	const struct frame *whole = compose(3, LENGTH);

	rig_post(sender, &wr);
	for (uint32_t done = 0; done < LENGTH; done += MSS) {
		struct ibv_wc wc = rig_expect(end->cq, IBV_WC_SUCCESS);
		const struct frame *segment = (void *)(end->buf.data + wc.wr_id * SLOT);

		ck_assert_uint_eq(wc.byte_len, HEADERS + MIN(MSS, LENGTH - done));
		ck_assert(wc.wc_flags & IBV_WC_IP_CSUM_OK);
		ck_assert_uint_eq(ntohl(segment->tcp.th_seq), done);
		rig_check_same("a segment", segment->payload, whole->payload + done,
			       wc.byte_len - HEADERS);
	}
}
END_TEST

/* Microsoft's key, and the hashes that its table gives. */
static uint8_t rss_key[] = { 0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67,
			     0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb,
			     0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30,
			     0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa };

static const struct {
	uint64_t fields;
	uint32_t hash;
} hashes[] = {
	{ IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4, 0x323e8fc2 },
	{ IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4 | IBV_RX_HASH_SRC_PORT_TCP |
		  IBV_RX_HASH_DST_PORT_TCP,
	  0x51ccc178 },
};

START_TEST(rss_picks_the_wq_by_the_toeplitz_hash)
{
	enum {
		LOG_WQS = 4
	};
	struct ibv_wq *wqs[1 << LOG_WQS];

	start();
	struct ibv_cq *cq = rig_cq(receiving, ARRAY_SIZE(wqs));
	struct rig_buf buf = rig_buf(receiving, SLOT, RIG_ACCESS);
	struct ibv_sge sge = rig_sge(&buf, 0, SLOT);

	for (size_t i = 0; i < ARRAY_SIZE(wqs); i++) {
		struct ibv_recv_wr wr = { .wr_id = i, .sg_list = &sge, .num_sge = 1 }, *bad;

		wqs[i] = RIG_NEW(ibv_create_wq(
			receiving->context,
			&(struct ibv_wq_init_attr){
				.max_wr = 4, .max_sge = 1, .pd = receiving->pd, .cq = cq }));
		RIG_OK(ibv_modify_wq(wqs[i], &(struct ibv_wq_attr){ .attr_mask = IBV_WQ_ATTR_STATE,
								    .wq_state = IBV_WQS_RDY }));
		RIG_OK(ibv_post_wq_recv(wqs[i], &wr, &bad));
	}
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
		.pd = receiving->pd,
		.rwq_ind_tbl = RIG_NEW(ibv_create_rwq_ind_table(
			receiving->context,
			&(struct ibv_rwq_ind_table_init_attr){ LOG_WQS, wqs, 0 })),
		.rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(rss_key), rss_key,
				  hashes[_i].fields },
	};

	steer(RIG_NEW(ibv_create_qp_ex(receiving->context, &init)), PRIORITY(0), 0, NULL);
	send_frame(PORT, 0);
	ck_assert_uint_eq(rig_expect(cq, IBV_WC_SUCCESS).wr_id, hashes[_i].hash % ARRAY_SIZE(wqs));
	ck_assert_int_eq(ibv_destroy_wq(wqs[0]), EBUSY);
}
END_TEST

/* At 1 kbit/s, a frame keeps the next one waiting for longer than any test lasts. */
START_TEST(a_rate_limit_holds_back_its_own_qp_alone)
{
	start();
	struct rig_end *end = open_receiver(), *limited = sender;
	struct ibv_sge sge = rig_sge(&limited->buf, 0, 9000);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_SIGNALED };

	steer(end->qp, PRIORITY(0), 0, NULL);
	RIG_OK(ibv_modify_qp_rate_limit(limited->qp,
					&(struct ibv_qp_rate_limit_attr){ .rate_limit = 1 }));
	rig_post(limited, &wr);
	rig_expect(limited->cq, IBV_WC_SUCCESS);
	sge.length = HEADERS + 100;
	compose(1, 100);
	rig_post(limited, &wr);
	sender = open_raw(limited->dev);
	send_frame(2, 0);
	expect_frame(end, 2);
	RIG_OK(ibv_modify_qp(limited->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			     IBV_QP_STATE));
	rig_expect(limited->cq, IBV_WC_WR_FLUSH_ERR);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("ethernet");

	ADD_TEST(suite, a_raw_qp_needs_cap_net_raw);
	ADD_TEST(suite, the_first_flow_that_matches_takes_a_frame);
	ADD_TEST(suite, flows_drop_and_count_in_both_directions);
	ADD_TEST(suite, the_nic_makes_checksums_and_segments);
	ADD_ROWS(suite, rss_picks_the_wq_by_the_toeplitz_hash, hashes);
	ADD_TEST(suite, a_rate_limit_holds_back_its_own_qp_alone);
	return suite;
}
