/* Attributes, each with several values: what a query gives back, and what reaches the peer. */
#include "tools/regress/cases/suite.h"

#include <netinet/ip.h>
#include <stdio.h>
#include <stdlib.h>

#define CONTROLLED_QKEY 0x80000000
#define ECN_BITS 3
/* On RoCE, a completion has the kind of the network header in place of a service level. */
#define ROCE_V2_IPV6 1
#define ROCE_V2_IPV4 2

#define CHECK_ATTRIBUTE(field, want) check_value("ibv_query_qp's " #field, attr.field, want)

static void check_capabilities(const struct rig_end *end, const struct ibv_qp_cap *cap)
{
	const struct ibv_qp_cap *granted = &end->config.init.cap;

	check_value("ibv_query_qp's max_send_wr", cap->max_send_wr, granted->max_send_wr);
	check_value("ibv_query_qp's max_send_sge", cap->max_send_sge, granted->max_send_sge);
	check_value("ibv_query_qp's max_inline_data", cap->max_inline_data,
		    granted->max_inline_data);
	check_value("ibv_query_qp's max_recv_wr", cap->max_recv_wr,
		    end->srq ? 0 : granted->max_recv_wr);
	if (!end->srq)
		check_value("ibv_query_qp's max_recv_sge", cap->max_recv_sge,
			    granted->max_recv_sge);
}

static void check_query(const struct rig_end *end)
{
	const struct ibv_qp_attr *set = &end->config.attr;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	RIG_OK(ibv_query_qp(end->qp, &attr, (IBV_QP_DEST_QPN << 1) - 1, &init));
	CHECK_ATTRIBUTE(qp_state, IBV_QPS_RTS);
	CHECK_ATTRIBUTE(path_mtu, set->path_mtu ?: end->dev->port.active_mtu);
	CHECK_ATTRIBUTE(dest_qp_num, end->peer->qp->qp_num);
	CHECK_ATTRIBUTE(timeout, set->timeout);
	CHECK_ATTRIBUTE(retry_cnt, set->retry_cnt);
	CHECK_ATTRIBUTE(rnr_retry, set->rnr_retry);
	CHECK_ATTRIBUTE(max_rd_atomic, set->max_rd_atomic);
	CHECK_ATTRIBUTE(max_dest_rd_atomic, set->max_dest_rd_atomic);
	/* On RoCE, mlx5_ib gives the card only a priority, and reads back a service level of 0. */
	if (end->dev->attr.vendor_id != MELLANOX)
		CHECK_ATTRIBUTE(ah_attr.sl, set->ah_attr.sl);
	check_capabilities(end, &attr.cap);
	check_capabilities(end, &init.cap);
	if (init.srq != end->srq || init.send_cq != end->cq || init.recv_cq != end->recv_cq)
		rig_fail("ibv_query_qp names other queues than the QP's");
}

static void query_qp(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	check_query(flow->from->end);
	check_query(flow->to->end);
	flow_close(flow);
}

/* The same QPs, connected again and again with other values. */
static void connections(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (unsigned int n = 0; n < 8; n++) {
		struct ibv_qp_attr *attr = &flow->from->end->config.attr;

		flow->setup.mtu = IBV_MTU_256 + n % dev->port.active_mtu;
		attr->path_mtu = flow->setup.mtu;
		attr->ah_attr.sl = 7 - n;
		attr->sq_psn = attr->rq_psn = flow_random(flow, 0, 0xffffff);
		attr->timeout = 18 + n % 3;
		attr->retry_cnt = 7 - n % 3;
		attr->rnr_retry = 7 - n % 4;
		attr->max_rd_atomic = attr->max_dest_rd_atomic = 1 << n % 5;
		flow->to->end->config.attr = *attr;
		flow_reset(flow);
		check_query(flow->from->end);
		warm_up(flow);
	}
	flow_close(flow);
}

/* A change of one attribute leaves the others, and the traffic, as they were. */
static void modify_in_rts(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (int n = 0; n < 8; n++) {
		struct ibv_qp_attr attr;

		memset(&attr, 0xff, sizeof(attr));
		attr.qp_state = IBV_QPS_RTS;
		attr.min_rnr_timer = 1 + n;
		RIG_OK(ibv_modify_qp(flow->from->end->qp, &attr,
				     IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER));
		flow_mix(flow, LAP / 4);
		flow_post(flow);
	}
	flow_close(flow);
}

/* The state in an attribute structure means nothing unless the mask names it. */
static void modify_without_state(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	for (enum ibv_qp_state unused = IBV_QPS_RESET; unused <= IBV_QPS_ERR; unused++) {
		struct ibv_qp_attr attr = { .qp_state = unused, .min_rnr_timer = 1 };

		flow_mix(flow, LAP / 8);
		flow_post(flow);
		RIG_OK(ibv_modify_qp(flow->from->end->qp, &attr, IBV_QP_MIN_RNR_TIMER));
	}
	warm_up(flow);
	flow_close(flow);
}

static void query_srq(struct rig_dev *dev, const struct test_case *test)
{
	require(dev, &test->setup);
	for (uint32_t sges = 1; sges <= 9; sges++) {
		struct ibv_srq_init_attr init = {
			.attr = { .max_wr = 20 * sges, .max_sge = sges, .srq_limit = 3 }
		};
		struct ibv_srq *srq = RIG_NEW(ibv_create_srq(dev->pd, &init));
		struct ibv_srq_attr attr = { .srq_limit = 0 };

		RIG_OK(ibv_query_srq(srq, &attr));
		check_value("ibv_query_srq's max_sge", attr.max_sge, init.attr.max_sge);
		check_value("a new SRQ's limit, which creation ignores", attr.srq_limit, 0);
		if (dev->attr.vendor_id == HISILICON)
			check_value("the limit that libhns gives back", init.attr.srq_limit, 0);
		if (attr.max_wr < init.attr.max_wr)
			rig_fail("ibv_query_srq's max_wr is %u, and %u were granted", attr.max_wr,
				 init.attr.max_wr);
		RIG_OK(ibv_destroy_srq(srq));
	}
}

/* The provider makes the firmware's version from a number, and the kernel writes it in sysfs. */
static void query_device(struct rig_dev *dev, const struct test_case *test)
{
	char *path = xasprintf("%s/fw_ver", dev->context->device->ibdev_path);
	FILE *file = rig_new(fopen(path, "re"), path);
	struct ibv_device_attr_ex extended;
	char in_sysfs[64] = "", *got = dev->attr.fw_ver, *want = in_sysfs;

	rig_new(fgets(in_sysfs, sizeof(in_sysfs), file), path);
	fclose(file);
	for (int part = 0; part < 3; part++, got++, want++)
		if (strtoul(got, &got, 10) != strtoul(want, &want, 10))
			rig_fail("fw_ver is '%s', and sysfs has %s", dev->attr.fw_ver, in_sysfs);
	memset(&extended, 0xa5, sizeof(extended));
	RIG_OK(ibv_query_device_ex(dev->context, NULL, &extended));
	rig_check_same("ibv_query_device_ex", &extended.orig_attr.node_guid, &dev->attr.node_guid,
		       offsetof(struct ibv_device_attr, phys_port_cnt) -
			       offsetof(struct ibv_device_attr, node_guid));
	check_value("the port's state", dev->port.state, IBV_PORT_ACTIVE);
	check_error("querying a port past the last",
		    ibv_query_port(dev->context, dev->attr.phys_port_cnt + 1,
				   &(struct ibv_port_attr){}),
		    EINVAL);
}

static void check_ipv4_header(const uint8_t *grh, const struct ibv_global_route *route,
			      const union ibv_gid *source)
{
	struct iphdr ip;

	memcpy(&ip, grh + RIG_GRH_SIZE - sizeof(ip), sizeof(ip));
	check_value("the TTL", ip.ttl, route->hop_limit);
	check_value("the TOS", ip.tos & ~ECN_BITS, route->traffic_class);
	rig_check_same("the source address", &ip.saddr, source->raw + 12, sizeof(ip.saddr));
	rig_check_same("the destination address", &ip.daddr, route->dgid.raw + 12,
		       sizeof(ip.daddr));
}

static void check_ipv6_header(const uint8_t *bytes, const struct ibv_global_route *route,
			      const union ibv_gid *source)
{
	struct ibv_grh grh;
	uint32_t first_word;

	memcpy(&grh, bytes, sizeof(grh));
	first_word = be32toh(grh.version_tclass_flow);
	check_value("the hop limit", grh.hop_limit, route->hop_limit);
	check_value("the traffic class", first_word >> 20 & 0xff & ~ECN_BITS, route->traffic_class);
	check_value("the flow label", first_word & 0xfffff, route->flow_label);
	rig_check_same("the source GID", &grh.sgid, source, sizeof(*source));
	rig_check_same("the destination GID", &grh.dgid, &route->dgid, sizeof(route->dgid));
}

/* Sends by turns through handles that differ in every field. `value` asks for a link-local GID. */
static void address_handles(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_config config = setup_config(&test->setup);
	struct ibv_ah_attr paths[7];
	struct ibv_ah *handles[ARRAY_SIZE(paths)], *usual;
	struct rig_dev port = *dev;
	uint64_t seed = 1;
	struct rig_pair pair;
	struct ibv_wc wc;
	bool ipv4;

	require(dev, &test->setup);
	if (test->value) {
		port.gid_index = 1;
		RIG_OK(ibv_query_gid(dev->context, RIG_PORT, port.gid_index, &port.gid));
	}
	ipv4 = !port.gid.global.subnet_prefix;
	config.buf_size = 4 * KiB;
	pair = rig_pair(dev, dev, &config);
	usual = pair.a->ah;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		paths[i] = rig_path(&port, &port);
		paths[i].sl = 7 - i;
		paths[i].grh.hop_limit = 255 - 41 * i;
		paths[i].grh.traffic_class = (uint8_t) ~(37 * i) & ~ECN_BITS;
		paths[i].grh.flow_label = i ? 1 + random_next(&seed) % 0xfffff : 0xfffff;
		handles[i] = RIG_NEW(ibv_create_ah(dev->pd, &paths[i]));
	}
	for (size_t n = 0; n < LAP / 2; n++) {
		size_t i = n % ARRAY_SIZE(paths);

		pair.a->ah = handles[i];
		wc = expect_delivery(pair.a, n);
		(ipv4 ? check_ipv4_header : check_ipv6_header)(pair.b->buf.data, &paths[i].grh,
							       &port.gid);
	}
	check_value("the kind of header in sl", wc.sl, ipv4 ? ROCE_V2_IPV4 : ROCE_V2_IPV6);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		RIG_OK(ibv_destroy_ah(handles[i]));
	pair.a->ah = usual;
	rig_end_destroy(pair.a);
	rig_end_destroy(pair.b);
}

static void set_qkey(struct rig_end *end, uint32_t qkey)
{
	end->config.attr.qkey = qkey;
	RIG_OK(ibv_modify_qp(end->qp, &end->config.attr, IBV_QP_QKEY));
}

/* A Q_Key with its top bit stands for the sender's own. A wrong one loses the datagram. */
static void qkeys(struct rig_dev *dev, const struct test_case *test)
{
	struct flow *flow = open_flow(dev, &test->setup);

	flow->batch = FLOW_MANUAL;
	for (int n = 0; n < 16; n++) {
		uint32_t qkey = flow_random(flow, 1, CONTROLLED_QKEY - 1);
		struct job *job;

		set_qkey(flow->from->end, n % 2 ? qkey : qkey ^ 1);
		set_qkey(flow->to->end, qkey);
		job = flow_add(flow, plain("send", 20));
		job->wr.wr.ud.remote_qkey ^= 1U << flow_random(flow, 0, 30);
		job->dropped = true;
		job = flow_add(flow, plain("send", 30));
		job->wr.wr.ud.remote_qkey = CONTROLLED_QKEY | flow_random(flow, 0, 0xffff);
		job->dropped = !(n % 2);
		flow_add(flow, plain("send", 40));
		flow_finish(flow);
	}
	flow_close(flow);
}

/* One QP reaches any SRQ of the domain. */
static void xrc_targets(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_config config = setup_config(&test->setup);
	struct ibv_srq *srqs[3];
	struct rig_pair pair;

	require(dev, &test->setup);
	config.buf_size = 4 * KiB;
	pair = rig_pair(dev, dev, &config);
	srqs[0] = pair.b->srq;
	for (size_t i = 1; i < ARRAY_SIZE(srqs); i++)
		srqs[i] = RIG_NEW(try_xrc_srq(dev->pd, pair.b->xrcd, pair.b->cq));
	for (size_t n = 0; n < LAP / 2; n++) {
		pair.b->srq = srqs[n % ARRAY_SIZE(srqs)];
		expect_delivery(pair.a, n);
	}
	pair.b->srq = srqs[0];
	for (size_t i = 1; i < ARRAY_SIZE(srqs); i++)
		RIG_OK(ibv_destroy_srq(srqs[i]));
	rig_end_destroy(pair.a);
	rig_end_destroy(pair.b);
}

/* A second handle on a receiving QP has its number, and leaves its traffic alone. */
static void xrc_opened(struct rig_dev *dev, const struct test_case *test)
{
	struct rig_config config = rig_defaults(IBV_QPT_XRC_SEND);
	struct ibv_qp_open_attr open = { .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
						      IBV_QP_OPEN_ATTR_TYPE,
					 .qp_type = IBV_QPT_XRC_RECV };
	struct rig_pair pair, bystander;
	struct ibv_qp *opened;

	require(dev, &test->setup);
	bystander = rig_pair(dev, dev, &config);
	pair = rig_pair(dev, dev, &config);
	open.qp_num = pair.b->qp->qp_num;
	open.xrcd = pair.b->xrcd;
	opened = RIG_NEW(ibv_open_qp(dev->context, &open));
	check_value("the opened QP's number", opened->qp_num, open.qp_num);
	expect_delivery(pair.a, 0);
	rig_end_destroy(pair.a);
	RIG_OK(ibv_destroy_qp(opened));
	rig_end_destroy(pair.b);
	/* The provider's table of QPs goes when its count of them falls to zero. */
	rig_end_destroy(bystander.b);
	rig_move(bystander.a, IBV_QPS_ERR);
	RIG_OK(rig_try_post(bystander.a, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND }));
	rig_expect(bystander.a->cq, IBV_WC_WR_FLUSH_ERR);
	rig_end_destroy(bystander.a);
}

/* The group has the scope of one interface, and nothing is sent to it. */
static void multicast_membership(struct rig_dev *dev, const struct test_case *test)
{
	const union ibv_gid group = { .raw = { 0xff, 0x11, [15] = 1 } };
	struct flow *flow = open_flow(dev, &test->setup);
	struct ibv_qp *qp = flow->to->end->qp;

	RIG_OK(ibv_attach_mcast(qp, &group, 0));
	check_error("destroying a member of a group", ibv_destroy_qp(qp), EBUSY);
	warm_up(flow);
	RIG_OK(ibv_detach_mcast(qp, &group, 0));
	check_error("leaving a group twice", ibv_detach_mcast(qp, &group, 0), EINVAL);
	flow_close(flow);
}

void add_attribute_cases(void)
{
	struct test_case *test;

	suite_add(query_qp, variants, "objects/query");
	suite_copy("srq", "objects/query")->setup.srq = true;
	suite_add(modify_in_rts, variants, "objects/modify");
	suite_add(modify_without_state, variants, "attributes/no-state");
	suite_add(query_srq, variants, "attributes/srq")->setup.srq = true;
	suite_add(query_device, variants, "attributes/device");
	suite_add(xrc_opened, variants, "attributes/xrc/opened")->setup.type = IBV_QPT_XRC_SEND;
	test = suite_add(multicast_membership, variants, "attributes/multicast");
	test->setup.type = IBV_QPT_UD;
	test->vendor_id = MELLANOX;
	for (const struct variant *variant = variants; variant->name; variant++) {
		const char *name = variant->name;

		if (variant->interface == WR_LIST)
			continue;
		if (variant->type == IBV_QPT_RC)
			suite_add(connections, variant, "attributes/%s/connections", name);
		if (variant->type == IBV_QPT_XRC_SEND)
			suite_add(xrc_targets, variant, "attributes/%s/targets", name);
		if (variant->type != IBV_QPT_UD)
			continue;
		suite_add(address_handles, variant, "attributes/%s/paths", name);
		suite_add(address_handles, variant, "attributes/%s/link-local", name)->value = true;
		suite_add(qkeys, variant, "attributes/%s/qkeys", name);
	}
}
