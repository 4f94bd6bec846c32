/* The QP state machine, and the kernel's checks of a QP's attributes and of objects in use. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/topology.h"

#define TO_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                                          \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS                                                                                 \
	(IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

#define INITIAL_USER_NAMESPACE 0xeffffffd /* its inode number */

static const char *const vendors[] = { "mlx5", "hns" };

/* An RC QP that is its own peer, with valid values for every attribute in `*attr`. */
static struct rig_end *end_in(const char *model, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_end *end;

	emu_start("--nic %s", model);
	end = rig_end(rig_open(NULL), &config);
	end->peer = end;
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= state; next++)
		rig_move(end, next);
	*attr = config.attr;
	attr->port_num = RIG_PORT;
	attr->path_mtu = IBV_MTU_1024;
	attr->dest_qp_num = end->qp->qp_num;
	attr->ah_attr = rig_path(end->dev, end->dev);
	return end;
}

static const struct {
	enum ibv_qp_state from, to;
	int mask;
	const char *line;
} refusals[] = {
	{ IBV_QPS_RESET, IBV_QPS_RTR, TO_RTR, "cannot go from RESET to RTR" },
	{ IBV_QPS_RESET, IBV_QPS_ERR, IBV_QP_STATE, "cannot go from RESET to ERR" },
	{ IBV_QPS_INIT, IBV_QPS_RTS, TO_RTS, "cannot go from INIT to RTS" },
	{ IBV_QPS_RTS, IBV_QPS_INIT, TO_INIT, "cannot go from RTS to INIT" },
	{ IBV_QPS_RTS, IBV_QPS_SQD, IBV_QP_STATE, "SQD*no-sqd-state" },
	{ IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT & ~IBV_QP_PORT, "also needs IBV_QP_PORT" },
	{ IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT | IBV_QP_QKEY, "does not take IBV_QP_QKEY" },
	{ IBV_QPS_INIT, IBV_QPS_RTR, TO_RTR & ~(IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER),
	  "also needs IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER" },
	{ IBV_QPS_RTR, IBV_QPS_RTS, TO_RTS & ~IBV_QP_MAX_QP_RD_ATOMIC,
	  "also needs IBV_QP_MAX_QP_RD_ATOMIC" },
	{ IBV_QPS_RTS, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_TIMEOUT, "does not take IBV_QP_TIMEOUT" },
	{ IBV_QPS_RTS, IBV_QPS_ERR, IBV_QP_STATE | IBV_QP_PORT, "does not take IBV_QP_PORT" },
};

START_TEST(a_bad_transition_is_refused_by_name_and_changes_nothing)
{
	struct ibv_qp_attr attr;
	struct rig_end *end = end_in(vendors[_i % 2], refusals[_i / 2].from, &attr);

	attr.qp_state = refusals[_i / 2].to;
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, refusals[_i / 2].mask), EINVAL);
	ck_assert_int_eq(rig_state(end), refusals[_i / 2].from);
	emu_expect_line("%s", refusals[_i / 2].line);
}
END_TEST

static void expect_rtr_refused(struct rig_end *end, struct ibv_qp_attr attr, int error,
			       const char *line)
{
	attr.qp_state = IBV_QPS_RTR;
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, TO_RTR), error);
	emu_expect_line("%s", line);
}

START_TEST(a_bad_path_is_refused_at_rtr)
{
	struct ibv_qp_attr good, attr;
	struct rig_end *end = end_in(vendors[_i], IBV_QPS_INIT, &good);

	attr = good;
	attr.ah_attr.is_global = 0;
	expect_rtr_refused(end, attr, EINVAL, "RoCE has no LIDs");
	attr = good;
	attr.ah_attr.port_num = 2;
	expect_rtr_refused(end, attr, EINVAL, "there is no port 2");
	attr = good;
	attr.path_mtu = 6;
	expect_rtr_refused(end, attr, EINVAL, "path_mtu 6");
	good.qp_state = IBV_QPS_RTR;
	RIG_OK(ibv_modify_qp(end->qp, &good, TO_RTR));
}
END_TEST

/* The errors are those of Linux's rdma_get_gid_attr() and rdma_resolve_ip(), and of a failed ARP.
 */
static const struct {
	uint8_t index;
	const char *dgid;
	int error;
	const char *line;
} bad_gids[] = {
	{ 4, "::ffff:127.0.0.1", ENODATA, "GID index 4 is empty" },
	{ 4, "::", ENODATA, "GID index 4 is empty" },
	{ 255, "::ffff:127.0.0.1", EINVAL, "GID index 255 is out of range" },
	{ 3, "::", EINVAL, "all zeros" },
	{ 0, "::ffff:127.0.0.1", EINVAL, "one is IPv4 and the other IPv6*is index 3" },
	{ 1, "::ffff:127.0.0.1", EINVAL, "one is IPv4 and the other IPv6*is index 3" },
	{ 3, "fe80::1", EINVAL, "one is IPv4 and the other IPv6" },
	{ 3, "2001:db8::1", EINVAL, "one is IPv4 and the other IPv6" },
	{ 1, "2001:db8::1", ETIMEDOUT, "no neighbour answers for 2001:db8::1 from GID index 1" },
};

START_TEST(bad_gids_get_the_kernels_error_for_a_qp_and_for_an_address_handle)
{
	struct ibv_qp_attr attr;
	struct rig_end *end = end_in("mlx5", IBV_QPS_INIT, &attr);

	attr.ah_attr.grh.sgid_index = bad_gids[_i].index;
	ck_assert_int_eq(inet_pton(AF_INET6, bad_gids[_i].dgid, &attr.ah_attr.grh.dgid), 1);
	expect_rtr_refused(end, attr, bad_gids[_i].error, bad_gids[_i].line);
	ck_assert_ptr_null(ibv_create_ah(end->dev->pd, &attr.ah_attr));
	ck_assert_int_eq(errno, bad_gids[_i].error);
}
END_TEST

/* Linux 6.12's ib_rate_to_mlx5() takes 0, and 2 to 23. The hns driver does not look. */
static const struct {
	const char *model;
	uint8_t rate;
	int error;
} static_rates[] = {
	{ "mlx5", 1, EINVAL },	{ "mlx5", 2, 0 }, { "mlx5", 23, 0 },
	{ "mlx5", 24, EINVAL }, { "hns", 24, 0 },
};

START_TEST(an_undefined_static_rate_is_refused_on_mlx5)
{
	struct ibv_qp_attr attr;
	struct rig_end *end = end_in(static_rates[_i].model, IBV_QPS_INIT, &attr);

	attr.qp_state = IBV_QPS_RTR;
	attr.ah_attr.static_rate = static_rates[_i].rate;
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, TO_RTR), static_rates[_i].error);
	if (static_rates[_i].error)
		emu_expect_line("static_rate %u is no enum ibv_rate", static_rates[_i].rate);
}
END_TEST

/* Returns whether the process had it in the initial user namespace, where alone it counts. */
static bool drop_cap_net_raw(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct stat ns;
	bool had;

	RIG_OK(syscall(SYS_capget, &header, caps));
	had = caps[0].effective & CAP_TO_MASK(CAP_NET_RAW);
	caps[0].effective &= ~CAP_TO_MASK(CAP_NET_RAW);
	RIG_OK(syscall(SYS_capset, &header, caps));
	RIG_OK(stat("/proc/self/ns/user", &ns));
	return had && ns.st_ino == INITIAL_USER_NAMESPACE;
}

START_TEST(a_controlled_qkey_needs_cap_net_raw)
{
	struct rig_config config = rig_defaults(IBV_QPT_UD);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = RIG_PORT,
				    .qkey = 0x80000001 };
	struct rig_end *end;
	int first;

	emu_start("--nic mlx5");
	end = rig_end(rig_open(NULL), &config);
	rig_move(end, IBV_QPS_INIT);
	first = ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_QKEY);
	ck_assert_int_eq(first, drop_cap_net_raw() ? 0 : EPERM);
	ck_assert_int_eq(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_QKEY), EPERM);
	emu_expect_line("Q_Key 0x80000001 *needs CAP_NET_RAW");
	RIG_OK(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_PORT));
}
END_TEST

/* The indexes of the address, in its RoCE v1 and its v2 entry. */
static const struct {
	int from, to;
	enum ibv_wc_status status;
	bool on_switch;
} versions[] = {
	{ 2, 2, IBV_WC_SUCCESS, true },	       { 2, 3, IBV_WC_RETRY_EXC_ERR, true },
	{ 3, 2, IBV_WC_RETRY_EXC_ERR, true },  { 2, 2, IBV_WC_SUCCESS, false },
	{ 2, 3, IBV_WC_RETRY_EXC_ERR, false }, { 3, 2, IBV_WC_RETRY_EXC_ERR, false },
};

START_TEST(both_ends_need_one_roce_version)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *from, *to;
	struct rig_pair pair;

	emu_start(versions[_i].on_switch ?
			  "--nic mlx5,net=192.0.2.1/24 --nic hns,net=192.0.2.2/24" :
			  "--nic mlx5 --nic hns");
	from = rig_open("mlx5_0");
	to = rig_open("hns_0");
	from->gid_index = versions[_i].from;
	to->gid_index = versions[_i].to;
	if (versions[_i].status)
		config.attr.timeout = 10;
	pair = rig_pair(from, to, &config);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 8);
	rig_expect(pair.a->cq, versions[_i].status);
	if (versions[_i].status)
		emu_expect_log("hns_0*it is RoCE v%d, and this QP's GID is not",
			       versions[_i].from - 1);
}
END_TEST

START_TEST(link_local_gids_join_two_nics)
{
	struct rig_config config = rig_defaults(IBV_QPT_RC);
	struct rig_dev *devs[2];
	struct rig_pair pair;

	emu_start("--nic mlx5 --nic hns");
	for (int i = 0; i < 2; i++) {
		devs[i] = rig_open(i ? "hns_0" : "mlx5_0");
		devs[i]->gid_index = 0;
		RIG_OK(ibv_query_gid(devs[i]->context, RIG_PORT, 0, &devs[i]->gid));
		ck_assert_uint_eq(devs[i]->gid.raw[0], 0xfe);
	}
	pair = rig_pair(devs[0], devs[1], &config);
	rig_fill(pair.a->buf.data, 3000, 1);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, 3000);
	expect_done(pair.a, IBV_WC_RDMA_WRITE);
	rig_check_fill(pair.b->buf.data, 3000, 1);
}
END_TEST

START_TEST(a_query_gives_what_was_set_and_the_moving_psns)
{
	struct ibv_qp_attr set, got;
	struct rig_end *end = end_in(vendors[_i], IBV_QPS_INIT, &set);
	struct ibv_qp_init_attr init;

	set.rq_psn = set.sq_psn = 0x1fffffe;
	set.timeout = 17;
	set.retry_cnt = 5;
	set.qp_state = IBV_QPS_RTR;
	RIG_OK(ibv_modify_qp(end->qp, &set, TO_RTR));
	set.qp_state = IBV_QPS_RTS;
	RIG_OK(ibv_modify_qp(end->qp, &set, TO_RTS));
	rig_post_op(end, IBV_WR_RDMA_READ, 3000);
	expect_done(end, IBV_WC_RDMA_READ);
	RIG_OK(ibv_query_qp(end->qp, &got, TO_RTR | TO_RTS, &init));
	ck_assert_uint_eq(got.sq_psn, 1);
	ck_assert_uint_eq(got.rq_psn, 1);
	ck_assert_uint_eq(got.timeout, 17);
	ck_assert_uint_eq(got.retry_cnt, 5);
	ck_assert_uint_eq(got.dest_qp_num, end->qp->qp_num);
	ck_assert_mem_eq(&got.ah_attr.grh.dgid, &end->dev->gid, sizeof(end->dev->gid));
}
END_TEST

START_TEST(an_object_in_use_is_not_destroyed)
{
	struct ibv_qp_attr attr;
	struct rig_end *end = end_in(vendors[_i], IBV_QPS_RTS, &attr);

	ck_assert_int_eq(ibv_destroy_cq(end->cq), EBUSY);
	emu_expect_line("ibv_destroy_cq: the CQ is still in use by 1 other object");
	ck_assert_int_eq(ibv_dealloc_pd(end->dev->pd), EBUSY);
	rig_post_op(end, IBV_WR_RDMA_WRITE, 8);
	expect_done(end, IBV_WC_RDMA_WRITE);
}
END_TEST

static struct ibv_xrcd *open_domain(struct rig_dev *dev, int fd, int oflags)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = oflags,
	};

	return ibv_open_xrcd(dev->context, &attr);
}

START_TEST(an_xrc_target_lives_until_its_last_handle_goes)
{
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD };
	struct ibv_qp_open_attr open_attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_type = IBV_QPT_XRC_RECV,
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = RIG_PORT };
	int fd = fileno(tmpfile());
	struct rig_dev *first, *second;
	struct ibv_qp *opened;

	emu_start("--nic mlx5");
	emu_share_uars();
	first = rig_open(NULL);
	second = rig_open(NULL);
	ck_assert_ptr_null(open_domain(first, fd, 0));
	init.xrcd = RIG_NEW(open_domain(first, fd, O_CREAT));
	ck_assert_ptr_null(open_domain(second, fd, O_CREAT | O_EXCL));
	open_attr.xrcd = RIG_NEW(open_domain(second, fd, 0));
	open_attr.qp_num = RIG_NEW(ibv_create_qp_ex(first->context, &init))->qp_num;
	opened = RIG_NEW(ibv_open_qp(second->context, &open_attr));
	RIG_OK(ibv_close_device(first->context));
	RIG_OK(ibv_modify_qp(opened, &attr, TO_INIT));
	ck_assert_int_eq(ibv_close_xrcd(open_attr.xrcd), EBUSY);
	ck_assert_uint_eq(json_array_size(emu_json("show qps --json")), 1);
	/* libmlx5 crashes in destroying an opened QP, on a doorbell record that it lacks. */
	RIG_OK(ibv_close_device(second->context));
	ck_assert_uint_eq(json_array_size(emu_json("show qps --json")), 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("states");

	test_add(suite, a_bad_transition_is_refused_by_name_and_changes_nothing,
		 2 * ARRAY_SIZE(refusals));
	ADD_ROWS(suite, a_bad_path_is_refused_at_rtr, vendors);
	ADD_ROWS(suite, bad_gids_get_the_kernels_error_for_a_qp_and_for_an_address_handle,
		 bad_gids);
	ADD_ROWS(suite, an_undefined_static_rate_is_refused_on_mlx5, static_rates);
	ADD_TEST(suite, a_controlled_qkey_needs_cap_net_raw);
	ADD_ROWS(suite, both_ends_need_one_roce_version, versions);
	ADD_TEST(suite, link_local_gids_join_two_nics);
	ADD_ROWS(suite, a_query_gives_what_was_set_and_the_moving_psns, vendors);
	ADD_ROWS(suite, an_object_in_use_is_not_destroyed, vendors);
	ADD_TEST(suite, an_xrc_target_lives_until_its_last_handle_goes);
	return suite;
}
