/* UC, UD, multicast, SRQ and XRC move the right bytes to the right queue. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include "tests/support/topology.h"
#include "tools/regress/flow.h"

#define MULTICAST_QPN 0xffffff

static const struct topology mlx5_rows[] = {
	BOTH_INTERFACES("mlx5", NULL),
	BOTH_INTERFACES("mlx5", "mlx5"),
};

/* The models that have UD and XRC. */
static const struct topology rows[] = {
	BOTH_INTERFACES("mlx5", NULL),
	BOTH_INTERFACES("hip09", NULL),
	BOTH_INTERFACES("mlx5", "hip09"),
	BOTH_INTERFACES("hip09", "mlx5"),
};

static const struct topology srq_rows[] = {
	{ "mlx5", NULL, false },    { "hip08", NULL, false },	{ "hip09", NULL, false },
	{ "mlx5", "hip08", false }, { "hip08", "mlx5", false },
};

START_TEST(uc_carries_sends_and_writes)
{
	struct rig_pair pair = topology_pair(&mlx5_rows[_i], IBV_QPT_UC);

	for (uint32_t length = 1; length < 20000; length *= 3) {
		rig_fill(pair.a->buf.data, length, length);
		rig_post_recv(pair.b, 1, 64 * KiB, length);
		rig_post_recv(pair.b, 2, 0, 0);
		rig_post_op(pair.a, IBV_WR_SEND, length);
		rig_post_op(pair.a, IBV_WR_RDMA_WRITE_WITH_IMM, length);
		expect_done(pair.a, IBV_WC_SEND);
		expect_done(pair.a, IBV_WC_RDMA_WRITE);
		ck_assert_uint_eq(expect_done(pair.b, IBV_WC_RECV).byte_len, length);
		ck_assert_uint_eq(expect_done(pair.b, IBV_WC_RECV_RDMA_WITH_IMM).byte_len, length);
		rig_check_fill(pair.b->buf.data + 64 * KiB, length, length);
		rig_check_fill(pair.b->buf.data, length, length);
	}
}
END_TEST

static struct ibv_wc expect_datagram(struct rig_end *to, const struct rig_end *from,
				     uint32_t length)
{
	struct ibv_wc wc = expect_done(to, IBV_WC_RECV);

	ck_assert(wc.wc_flags & IBV_WC_GRH);
	ck_assert_uint_eq(wc.src_qp, from->qp->qp_num);
	ck_assert_uint_eq(wc.byte_len, RIG_GRH_SIZE + length);
	rig_check_fill(to->buf.data + RIG_GRH_SIZE, length, length);
	return wc;
}

/* Annex A17 puts the IPv4 header in the last 20 bytes of the GRH's place. */
START_TEST(a_datagram_comes_behind_its_ip_header)
{
	static const uint32_t lengths[] = { 1, 8, 100, 1024 };
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_UD);
	const struct iphdr *ip = (struct iphdr *)(pair.b->buf.data + RIG_GRH_SIZE) - 1;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		rig_fill(pair.a->buf.data, lengths[i], lengths[i]);
		rig_post_recv(pair.b, 0, 0, RIG_GRH_SIZE + lengths[i]);
		rig_post_op(pair.a, IBV_WR_SEND, lengths[i]);
		expect_done(pair.a, IBV_WC_SEND);
		expect_datagram(pair.b, pair.a, lengths[i]);
		ck_assert_uint_eq(ip->version, 4);
		ck_assert_uint_eq(ip->protocol, IPPROTO_UDP);
		/* IP, UDP, BTH, DETH, the padded payload and the ICRC. */
		ck_assert_uint_eq(ntohs(ip->tot_len),
				  20 + 8 + 12 + 8 + align_up(lengths[i], 4) + 4);
		ck_assert_mem_eq(&ip->saddr, pair.a->dev->gid.raw + 12, 4);
		ck_assert_mem_eq(&ip->daddr, pair.b->dev->gid.raw + 12, 4);
	}
}
END_TEST

START_TEST(a_reply_can_be_addressed_from_the_completion)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_UD);
	struct ibv_wc wc;

	rig_fill(pair.a->buf.data, 50, 50);
	rig_post_recv(pair.b, 0, 0, KiB);
	rig_post_op(pair.a, IBV_WR_SEND, 50);
	expect_done(pair.a, IBV_WC_SEND);
	wc = expect_datagram(pair.b, pair.a, 50);

	pair.b->ah = RIG_NEW(ibv_create_ah_from_wc(pair.b->dev->pd, &wc,
						   (struct ibv_grh *)pair.b->buf.data, RIG_PORT));
	rig_fill(pair.b->buf.data, 60, 60);
	rig_post_recv(pair.a, 0, 0, KiB);
	rig_post_op(pair.b, IBV_WR_SEND, 60);
	expect_datagram(pair.a, pair.b, 60);
}
END_TEST

static void send_to_group(struct rig_end *sender, const union ibv_gid *group, uint32_t length)
{
	struct ibv_ah_attr path = rig_path(sender->dev, sender->dev);
	struct ibv_sge sge = rig_sge(&sender->buf, 0, length);
	struct ibv_send_wr wr = rig_wr(sender, IBV_WR_SEND, &sge, 1);

	path.grh.dgid = *group;
	wr.wr.ud.ah = RIG_NEW(ibv_create_ah(sender->dev->pd, &path));
	wr.wr.ud.remote_qpn = MULTICAST_QPN;
	rig_fill(sender->buf.data, length, length);
	rig_post(sender, &wr);
	expect_done(sender, IBV_WC_SEND);
}

START_TEST(multicast_reaches_the_members_alone)
{
	struct rig_pair pair = topology_pair(&mlx5_rows[_i], IBV_QPT_UD);
	struct rig_end *stayer = pair.b, *leaver = rig_end(stayer->dev, &stayer->config);
	/* A group of this NIC's own, as tests run side by side. */
	union ibv_gid group = pair.a->dev->gid;

	group.raw[12] = 239;
	rig_connect(leaver, leaver);
	RIG_OK(ibv_attach_mcast(stayer->qp, &group, 0));
	RIG_OK(ibv_attach_mcast(leaver->qp, &group, 0));
	for (int n = 0; n < 2; n++) {
		rig_post_recv(stayer, n, 0, KiB);
		rig_post_recv(leaver, n, 0, KiB);
	}
	send_to_group(pair.a, &group, 300);
	expect_datagram(stayer, pair.a, 300);
	expect_datagram(leaver, pair.a, 300);

	RIG_OK(ibv_detach_mcast(leaver->qp, &group, 0));
	send_to_group(pair.a, &group, 400);
	expect_datagram(stayer, pair.a, 400);
	ck_assert_int_eq(rig_state(leaver), IBV_QPS_RTS);
	rig_expect_empty(leaver->cq);
}
END_TEST

START_TEST(qps_draw_from_one_srq_in_order)
{
	struct devices devices = topology_open(&srq_rows[_i]);
	struct rig_config config = rig_defaults(IBV_QPT_RC), shared = config;
	struct rig_end *senders[3], *receivers[3];

	shared.init.srq = rig_srq(devices.to, 8, 1);
	for (int i = 0; i < 3; i++) {
		senders[i] = rig_end(devices.from, &config);
		receivers[i] = rig_end(devices.to, &shared);
		rig_connect(senders[i], receivers[i]);
	}
	for (uint32_t n = 0; n < 40; n++) {
		size_t offset = n % 8 * 8 * KiB;

		for (uint32_t i = 0; i < 8 && !offset; i++)
			rig_post_recv(receivers[0], n + i, 8 * KiB * i, 8 * KiB);
		rig_fill(senders[n % 3]->buf.data, 1 + 200 * n, n);
		rig_post_op(senders[n % 3], IBV_WR_SEND, 1 + 200 * n);
		expect_done(senders[n % 3], IBV_WC_SEND);
		ck_assert_uint_eq(expect_done(receivers[n % 3], IBV_WC_RECV).wr_id, n);
		rig_check_fill(receivers[0]->buf.data + offset, 1 + 200 * n, n);
	}
}
END_TEST

START_TEST(xrc_delivers_to_the_srq_that_the_sender_names)
{
	struct rig_pair pair = topology_pair(&rows[_i], IBV_QPT_XRC_SEND);
	struct rig_end second = *pair.b, *targets[] = { pair.b, &second };
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 8, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = second.dev->pd,
		.xrcd = second.xrcd,
		.cq = rig_cq(second.dev, 16),
	};

	second.srq = RIG_NEW(ibv_create_srq_ex(second.dev->context, &init));
	second.recv_cq = init.cq;
	second.buf = rig_buf(second.dev, 8 * KiB, RIG_ACCESS);
	for (uint32_t n = 0; n < 20; n++) {
		struct rig_end *target = targets[n % 2];

		pair.a->peer = target;
		rig_fill(pair.a->buf.data, 1 + 300 * n, n);
		rig_post_recv(target, n, 0, 8 * KiB);
		rig_post_op(pair.a, IBV_WR_SEND, 1 + 300 * n);
		expect_done(pair.a, IBV_WC_SEND);
		ck_assert_uint_eq(expect_done(target, IBV_WC_RECV).wr_id, n);
		rig_check_fill(target->buf.data, 1 + 300 * n, n);
	}
}
END_TEST

static const struct {
	enum ibv_qp_type type;
	struct topology topology;
} mixes[] = {
	{ IBV_QPT_RC, { "mlx5", "hip08", true } },
	{ IBV_QPT_RC, { "hip08", "mlx5", false } },
	{ IBV_QPT_RC, { "hip09", "mlx5", true } },
	{ IBV_QPT_UC, { "mlx5", "mlx5", false } },
	{ IBV_QPT_UD, { "mlx5", "hip09", false } },
	{ IBV_QPT_UD, { "hip09", "mlx5", true } },
	{ IBV_QPT_XRC_SEND, { "mlx5", "hip09", true } },
	{ IBV_QPT_XRC_SEND, { "hip09", "mlx5", false } },
};

START_TEST(a_stream_of_every_kind_crosses_the_wire_intact)
{
	const struct topology *topology = &mixes[_i].topology;
	struct devices devices = topology_open(topology);
	struct setup setup =
		setup_defaults(mixes[_i].type, topology->builders ? WR_LIST : POST_SEND);
	struct flow *flow;

	/* What fits in an hns datagram WQE: older libraries overrun their ring with more. */
	setup.cap.max_inline_data = 8;
	flow = flow_open(devices.from, devices.to, &setup);
	flow_mix(flow, 2000);
	flow_close(flow);
	emu_expect_silence();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("transports");

	ADD_ROWS(suite, uc_carries_sends_and_writes, mlx5_rows);
	ADD_ROWS(suite, a_datagram_comes_behind_its_ip_header, rows);
	ADD_ROWS(suite, a_reply_can_be_addressed_from_the_completion, rows);
	ADD_ROWS(suite, multicast_reaches_the_members_alone, mlx5_rows);
	ADD_ROWS(suite, qps_draw_from_one_srq_in_order, srq_rows);
	ADD_ROWS(suite, xrc_delivers_to_the_srq_that_the_sender_names, rows);
	ADD_ROWS(suite, a_stream_of_every_kind_crosses_the_wire_intact, mixes);
	return suite;
}
