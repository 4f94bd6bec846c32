/* Every limit that like= can give is usable in full, though it is not a power of two. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/emu.h"

#define VALUES_PER_VENDOR 4
#define MOST_SGES 64

static struct rig_config small_config(enum ibv_qp_type type)
{
	struct rig_config config = rig_defaults(type);

	config.init.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	return config;
}

static void *make_qp(struct rig_dev *dev)
{
	struct rig_config config = small_config(IBV_QPT_RC);

	config.buf_size = 0;
	return rig_try_end(dev, &config);
}

static void *make_cq(struct rig_dev *dev)
{
	return ibv_create_cq(dev->context, 1, NULL, NULL, 0);
}

static void *make_mr(struct rig_dev *dev)
{
	static char data[64];

	return ibv_reg_mr(dev->pd, data, sizeof(data), 0);
}

static void *make_pd(struct rig_dev *dev)
{
	return ibv_alloc_pd(dev->context);
}

static void *make_mw(struct rig_dev *dev)
{
	return ibv_alloc_mw(dev->pd, IBV_MW_TYPE_1);
}

static bool has_windows(struct rig_dev *dev)
{
	struct ibv_mw *window = make_mw(dev);

	if (!window)
		return errno != EOPNOTSUPP;
	RIG_OK(ibv_dealloc_mw(window));
	return true;
}

static void *make_ah(struct rig_dev *dev)
{
	return rig_try_ah(dev, dev);
}

static void *make_srq(struct rig_dev *dev)
{
	return ibv_create_srq(dev->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } });
}

/* Group `index` of a family that only loops back, and so needs no socket. */
static int attach(struct rig_end *end, uint32_t index)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = index + 1 } };

	return ibv_attach_mcast(end->qp, &group, 0);
}

static void use_groups(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_UD);
	struct rig_end *end = rig_end(dev, &config);

	for (uint32_t i = 0; i < count; i++)
		RIG_OK(attach(end, i));
	ck_assert_int_ne(attach(end, count), 0);
}

static void use_group_members(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_UD);

	for (uint32_t i = 0; i < count; i++)
		RIG_OK(attach(rig_end(dev, &config), 0));
	ck_assert_int_ne(attach(rig_end(dev, &config), 0), 0);
}

/* Has `count` SENDs and their receives outstanding at once, and their completions unread. */
static void send_all(struct rig_pair pair, uint32_t count)
{
	rig_fill(pair.a->buf.data, count * sizeof(uint64_t), count);
	for (uint32_t i = 0; i < count; i++)
		rig_post_recv(pair.b, i, i * sizeof(uint64_t), sizeof(uint64_t));
	for (uint32_t i = 0; i < count; i++) {
		struct ibv_sge sge = rig_sge(&pair.a->buf, i * sizeof(uint64_t), sizeof(uint64_t));
		struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, &sge, 1);

		rig_post(pair.a, &wr);
	}
	for (uint32_t i = 0; i < count; i++)
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	for (uint32_t i = 0; i < count; i++)
		ck_assert_uint_eq(rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS).wr_id, i);
	rig_check_fill(pair.b->buf.data, count * sizeof(uint64_t), count);
}

static void use_work_requests(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_RC);

	/* libmlx5 counts the limit in blocks, and only such a QP takes one for each request. */
	if (dev->attr.vendor_id == 0x02c9)
		config.init.send_ops_flags = IBV_QP_EX_WITH_SEND;
	config.init.cap.max_send_wr = config.init.cap.max_recv_wr = count;
	send_all(rig_pair(dev, dev, &config), count);
	config.init.cap.max_recv_wr++;
	ck_assert_ptr_null(rig_try_end(dev, &config));
	config.init.cap.max_recv_wr--;
	config.init.cap.max_send_wr++;
	ck_assert_ptr_null(rig_try_end(dev, &config));
}

static void use_srq_requests(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_RC);

	config.init.cap.max_send_wr = config.init.cap.max_recv_wr = count;
	config.own_srq = true;
	send_all(rig_pair(dev, dev, &config), count);
	ck_assert_ptr_null(
		ibv_create_srq(dev->pd, &(struct ibv_srq_init_attr){ .attr = { count + 1, 1 } }));
}

static void use_cq_entries(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_RC);

	config.init.cap.max_send_wr = config.init.cap.max_recv_wr = count;
	config.init.send_cq = rig_cq(dev, (int)count);
	config.init.recv_cq = rig_cq(dev, (int)count);
	send_all(rig_pair(dev, dev, &config), count);
	ck_assert_ptr_null(ibv_create_cq(dev->context, 2 * (int)count + 2, NULL, NULL, 0));
}

static void cut_in_pieces(const struct rig_end *end, struct ibv_sge *sges, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		sges[i] = rig_sge(&end->buf, (size_t)i * 10, 10);
}

static void send_in_pieces(struct rig_pair pair, uint32_t sent, uint32_t received)
{
	struct ibv_sge sges[MOST_SGES];
	struct ibv_send_wr wr = rig_wr(pair.a, IBV_WR_SEND, sges, (int)sent);
	size_t length = (size_t)received * 10;

	rig_fill(pair.a->buf.data, length, received);
	cut_in_pieces(pair.b, sges, received);
	rig_post_recv_sges(pair.b, 0, sges, (int)received);
	cut_in_pieces(pair.a, sges, sent);
	sges[sent - 1].length += (received - sent) * 10;
	rig_post(pair.a, &wr);
	rig_expect(pair.b->recv_cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.b->buf.data, length, received);
}

static void use_sges(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_RC);

	config.init.cap.max_send_sge = config.init.cap.max_recv_sge = count;
	send_in_pieces(rig_pair(dev, dev, &config), count, count);
	config.init.cap.max_send_sge++;
	ck_assert_ptr_null(rig_try_end(dev, &config));
}

static void use_srq_sges(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_RC);

	config.init.cap.max_recv_sge = count;
	config.own_srq = true;
	send_in_pieces(rig_pair(dev, dev, &config), 1, count);
	/* libmlx5 rounds the number up before the kernel sees it. */
	ck_assert_ptr_null(ibv_create_srq(
		dev->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 2 * count + 2 } }));
}

static void use_read_sges(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_RC);
	struct ibv_sge sges[MOST_SGES];
	struct ibv_send_wr wr;
	struct rig_pair pair;

	config.init.cap.max_send_sge = count + 1;
	pair = rig_pair(dev, dev, &config);
	rig_fill(pair.b->buf.data, (size_t)count * 10, count);
	cut_in_pieces(pair.a, sges, count + 1);
	wr = rig_wr(pair.a, IBV_WR_RDMA_READ, sges, (int)count);
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	rig_check_fill(pair.a->buf.data, (size_t)count * 10, count);
	wr.num_sge++;
	rig_post(pair.a, &wr);
	rig_expect(pair.a->cq, IBV_WC_LOC_QP_OP_ERR);
}

static void use_reads(struct rig_dev *dev, uint32_t count)
{
	struct rig_config config = small_config(IBV_QPT_RC);
	struct ibv_send_wr *wrs = xzalloc((size_t)2 * count * sizeof(*wrs));
	struct rig_pair pair;
	struct ibv_sge sge;

	config.init.cap.max_send_wr = 2 * count;
	config.attr.max_rd_atomic = MIN(count, (uint32_t)dev->attr.max_qp_init_rd_atom);
	config.attr.max_dest_rd_atomic = MIN(count, (uint32_t)dev->attr.max_qp_rd_atom);
	config.attr.max_rd_atomic = MIN(config.attr.max_rd_atomic, config.attr.max_dest_rd_atomic);
	pair = rig_pair(dev, dev, &config);
	sge = rig_sge(&pair.a->buf, 0, 8);
	for (uint32_t i = 0; i < 2 * count; i++) {
		wrs[i] = rig_wr(pair.a, IBV_WR_RDMA_READ, &sge, 1);
		wrs[i].next = i + 1 < 2 * count ? &wrs[i + 1] : NULL;
	}
	rig_post(pair.a, wrs);
	for (uint32_t i = 0; i < 2 * count; i++)
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	free(wrs);
}

static void use_message_size(struct rig_dev *dev, uint32_t size)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	struct rig_config config = small_config(IBV_QPT_RC);
	struct rig_pair pair = rig_pair(dev, dev, &config);

	rig_post_recv(pair.b, 0, 0, size);
	rig_fill(pair.a->buf.data, size, size);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		rig_post_op(pair.a, opcodes[i], size);
		rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	}
	rig_check_fill(pair.b->buf.data, size, size);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, size + 1);
	rig_expect(pair.a->cq, IBV_WC_LOC_LEN_ERR);
}

static void use_region_size(struct rig_dev *dev, uint32_t size)
{
	struct rig_config config = small_config(IBV_QPT_RC);
	struct rig_pair pair;

	config.buf_size = size;
	pair = rig_pair(dev, dev, &config);
	rig_post_op(pair.a, IBV_WR_RDMA_WRITE, size);
	rig_expect(pair.a->cq, IBV_WC_SUCCESS);
	ck_assert_ptr_null(ibv_reg_mr(dev->pd, pair.a->buf.data, size + 1, 0));
}

static void use_gid_table(struct rig_dev *dev, uint32_t length)
{
	union ibv_gid gid;

	ck_assert_int_eq(dev->port.gid_tbl_len, length);
	ck_assert_int_eq(ibv_query_gid(dev->context, RIG_PORT, (int)length - 1, &gid), 0);
	ck_assert_int_ne(ibv_query_gid(dev->context, RIG_PORT, (int)length, &gid), 0);
}

static const struct limit {
	const char *name;
	uint32_t least, most;
	/* A limit either counts what `make` makes, of which the rig has `made` already, or is used.
	 */
	void (*use)(struct rig_dev *dev, uint32_t value);
	void *(*make)(struct rig_dev *dev);
	uint32_t made;
	bool mlx5_only;
} limits[] = {
	{ "max_qp", 1, 41, .make = make_qp },
	{ "max_cq", 1, 41, .make = make_cq },
	{ "max_mr", 1, 301, .make = make_mr },
	{ "max_pd", 1, 41, .make = make_pd, .made = 1 },
	{ "max_mw", 1, 41, .make = make_mw },
	{ "max_ah", 1, 41, .make = make_ah },
	{ "max_srq", 1, 41, .make = make_srq },
	{ "max_mcast_grp", 1, 41, .use = use_groups, .mlx5_only = true },
	{ "max_total_mcast_qp_attach", 1, 41, .use = use_groups, .mlx5_only = true },
	{ "max_mcast_qp_attach", 1, 41, .use = use_group_members, .mlx5_only = true },
	{ "max_qp_wr", 1, 1001, .use = use_work_requests },
	{ "max_srq_wr", 1, 1001, .use = use_srq_requests },
	{ "max_cqe", 1, 1001, .use = use_cq_entries },
	{ "max_sge", 1, 31, .use = use_sges },
	{ "max_srq_sge", 1, 31, .use = use_srq_sges },
	{ "max_sge_rd", 1, 33, .use = use_read_sges },
	{ "max_qp_rd_atom", 1, 127, .use = use_reads },
	{ "max_qp_init_rd_atom", 1, 127, .use = use_reads },
	{ "max_msg_sz", 1, 60001, .use = use_message_size },
	{ "max_mr_size", 1, 60001, .use = use_region_size },
	{ "gid_tbl_len", 5, 255, .use = use_gid_table },
};

static void use_in_full(const struct limit *limit, struct rig_dev *dev, uint32_t value)
{
	if (limit->use) {
		limit->use(dev, value);
		return;
	}
	for (uint32_t i = limit->made; i < value; i++)
		RIG_NEW(limit->make(dev));
	ck_assert_ptr_null(limit->make(dev));
}

/* Both ends of the range, and two odd values between them. */
static uint32_t pick_value(const struct limit *limit, unsigned int index, uint64_t *seed)
{
	if (index < 2)
		return index ? limit->most : limit->least;
	return (limit->least + random_next(seed) % (limit->most - limit->least)) | 1;
}

START_TEST(odd_limit_is_usable_in_full)
{
	static const char *const models[] = { "mlx5", "hip09" };
	const struct limit *limit = &limits[_i];
	unsigned int count = VALUES_PER_VENDOR * (limit->mlx5_only ? 1 : 2);
	uint32_t values[2 * VALUES_PER_VENDOR];
	char *options = "";
	uint64_t seed = _i;

	for (unsigned int i = 0; i < count; i++) {
		char *path = xasprintf("%s/%u", emu_dir(), i);
		FILE *file = RIG_NEW(fopen(path, "we"));

		values[i] = pick_value(limit, i % VALUES_PER_VENDOR, &seed);
		fprintf(file, "%s: %u\n", limit->name, values[i]);
		fclose(file);
		options = xasprintf("%s --nic %s,like=%s,name=%s.%u.%u", options,
				    models[i / VALUES_PER_VENDOR], path, limit->name, values[i], i);
	}
	emu_start("%s", options);
	for (unsigned int i = 0; i < count; i++) {
		char *name = xasprintf("%s.%u.%u", limit->name, values[i], i);
		struct rig_dev *dev = rig_open(name);

		/* libhns has had no windows since release 59. */
		if (limit->make == make_mw && i >= VALUES_PER_VENDOR && !has_windows(dev))
			continue;
		fprintf(stderr, "using %s on %s\n", name, models[i / VALUES_PER_VENDOR]);
		use_in_full(limit, dev, values[i]);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("odd_limits");

	ADD_ROWS(suite, odd_limit_is_usable_in_full, limits);
	return suite;
}
