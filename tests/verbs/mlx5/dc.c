/* The DC transport, through stock libmlx5. */
#include <infiniband/mlx5dv.h>

#include "tests/support/emu.h"

#define KEY UINT64_C(0x0123456789abcdef)
#define NICS "--nic connectx7,name=a --nic connectx7,name=b"
#define SIZE 20000

struct target {
	struct rig_dev *dev;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct rig_buf buf;
};

struct initiator {
	struct rig_dev *dev;
	struct ibv_qp_ex *qp;
	struct ibv_cq *cq;
	struct rig_buf buf;
};

static void move(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
	attr.qp_state = state;
	RIG_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask));
}

static int query(struct ibv_qp *qp, int mask)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	return ibv_query_qp(qp, &attr, mask, &init);
}

/* It is left in INIT. */
static struct target make_target(struct rig_dev *dev, size_t size)
{
	struct target target = { dev, NULL, rig_cq(dev, 256), rig_srq(dev, 256, 1),
				 rig_buf(dev, size, RIG_ACCESS) };
	struct ibv_qp_init_attr_ex init = { .send_cq = target.cq,
					    .recv_cq = target.cq,
					    .srq = target.srq,
					    .qp_type = IBV_QPT_DRIVER,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = dev->pd };
	struct mlx5dv_qp_init_attr dv = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr = { .dc_type = MLX5DV_DCTYPE_DCT,
							    .dct_access_key = KEY } };
	struct ibv_qp_attr attr = { .port_num = RIG_PORT, .qp_access_flags = RIG_ACCESS };

	target.qp = RIG_NEW(mlx5dv_create_qp(dev->context, &init, &dv));
	/* Linux makes the target only on the move to RTR. */
	ck_assert_uint_eq(target.qp->qp_num, 0);
	move(target.qp, attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return target;
}

static void enable_target(const struct target *target)
{
	struct ibv_qp_attr attr = { .path_mtu = IBV_MTU_1024,
				    .min_rnr_timer = 1,
				    .ah_attr = rig_path(target->dev, target->dev) };

	move(target->qp, attr, IBV_QPS_RTR, IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU);
	ck_assert_uint_ne(target->qp->qp_num, 0);
}

static struct target open_target(struct rig_dev *dev, size_t size)
{
	struct target target = make_target(dev, size);

	enable_target(&target);
	return target;
}

START_TEST(a_target_is_queried_only_in_rtr_and_for_what_it_has)
{
	emu_start(NICS);
	struct target target = make_target(rig_open("a"), SIZE);

	ck_assert_int_eq(query(target.qp, IBV_QP_STATE), EINVAL);
	emu_expect_line("only in RTR, and this one is in INIT");
	enable_target(&target);
	ck_assert_int_eq(query(target.qp, IBV_QP_STATE | IBV_QP_PATH_MTU), 0);
	ck_assert_int_eq(query(target.qp, IBV_QP_STATE | IBV_QP_SQ_PSN), EINVAL);
}
END_TEST

static struct initiator open_initiator(struct rig_dev *dev, uint8_t log_streams)
{
	struct initiator dci = { dev, NULL, rig_cq(dev, 64), rig_buf(dev, SIZE, RIG_ACCESS) };
	struct ibv_qp_init_attr_ex init = { .send_cq = dci.cq,
					    .recv_cq = dci.cq,
					    .cap = { .max_send_wr = 64, .max_send_sge = 1 },
					    .qp_type = IBV_QPT_DRIVER,
					    .sq_sig_all = 1,
					    .comp_mask = IBV_QP_INIT_ATTR_PD |
							 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .pd = dev->pd,
					    .send_ops_flags = rig_send_ops(IBV_QPT_RC) };
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC |
			     (log_streams ? MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS : 0),
		.dc_init_attr = { .dc_type = MLX5DV_DCTYPE_DCI,
				  .dci_streams = { log_streams, log_streams } }
	};
	struct ibv_qp_attr attr = { .port_num = RIG_PORT,
				    .path_mtu = IBV_MTU_1024,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7,
				    .max_rd_atomic = 16 };
	struct ibv_qp *qp = RIG_NEW(mlx5dv_create_qp(dev->context, &init, &dv));

	move(qp, attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT);
	move(qp, attr, IBV_QPS_RTR, IBV_QP_PATH_MTU);
	move(qp, attr, IBV_QPS_RTS,
	     IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		     IBV_QP_MAX_QP_RD_ATOMIC);
	dci.qp = ibv_qp_to_qp_ex(qp);
	return dci;
}

struct request {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	size_t remote_offset;
	uint16_t stream;
	uint32_t lkey_flips, rkey_flips;
	uint64_t key_flips;
};

static void post(const struct initiator *dci, const struct target *to, struct request request)
{
	uint64_t remote = (uintptr_t)to->buf.data + request.remote_offset;
	uint32_t rkey = to->buf.mr->rkey ^ request.rkey_flips;

	ibv_wr_start(dci->qp);
	if (request.opcode == IBV_WR_SEND)
		ibv_wr_send(dci->qp);
	else if (request.opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(dci->qp, rkey, remote);
	else if (request.opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(dci->qp, rkey, remote);
	else
		ibv_wr_atomic_fetch_add(dci->qp, rkey, remote, 1);
	mlx5dv_wr_set_dc_addr_stream(mlx5dv_qp_ex_from_ibv_qp_ex(dci->qp),
				     RIG_NEW(rig_try_ah(dci->dev, to->dev)), to->qp->qp_num,
				     KEY ^ request.key_flips, request.stream);
	ibv_wr_set_sge(dci->qp, dci->buf.mr->lkey ^ request.lkey_flips, (uintptr_t)dci->buf.data,
		       request.length);
	RIG_OK(ibv_wr_complete(dci->qp));
}

static void perform(const struct initiator *dci, const struct target *to, struct request request,
		    enum ibv_wc_status status)
{
	post(dci, to, request);
	rig_expect(dci->cq, status);
}

static void post_receive(const struct target *target, size_t offset)
{
	struct ibv_sge sge = rig_sge(&target->buf, offset, SIZE);
	struct ibv_recv_wr wr = { .wr_id = offset, .sg_list = &sge, .num_sge = 1 }, *bad;

	RIG_OK(ibv_post_srq_recv(target->srq, &wr, &bad));
}

START_TEST(one_initiator_takes_turns_among_targets)
{
	emu_start(NICS);
	struct initiator dci = open_initiator(rig_open("a"), 0);
	struct target targets[] = { open_target(rig_open("a"), 2 * SIZE),
				    open_target(rig_open("b"), 2 * SIZE) };

	rig_fill(dci.buf.data, SIZE, 1);
	for (int i = 0; i < 4; i++) {
		if (i < 2)
			post_receive(&targets[i], 0);
		post(&dci, &targets[i % 2],
		     (struct request){
			     .opcode = i < 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, SIZE, SIZE });
	}
	for (int i = 0; i < 4; i++)
		rig_expect(dci.cq, IBV_WC_SUCCESS);
	for (int i = 0; i < 2; i++) {
		ck_assert_uint_eq(rig_expect(targets[i].cq, IBV_WC_SUCCESS).byte_len, SIZE);
		rig_check_fill(targets[i].buf.data, SIZE, 1);
		rig_check_fill(targets[i].buf.data + SIZE, SIZE, 1);
		rig_fill(targets[i].buf.data, SIZE, 2 + i);
		perform(&dci, &targets[i], (struct request){ .opcode = IBV_WR_RDMA_READ, SIZE },
			IBV_WC_SUCCESS);
		rig_check_fill(dci.buf.data, SIZE, 2 + i);
	}
	emu_expect_silence();
}
END_TEST

/* The packets of their messages interleave, and each atomic must count once. */
START_TEST(many_initiators_share_a_target_over_a_lossy_link)
{
	enum {
		COUNT = 48,
		ADDS = 8
	};
	struct initiator dcis[COUNT];
	bool seen[COUNT] = { false };

	emu_start(NICS " --seed 1 --fault drop=2%%");
	struct rig_dev *dev = rig_open("a");
	struct target target = open_target(rig_open("b"), (COUNT + 1) * SIZE);
	const struct request add = { .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				     sizeof(uint64_t),
				     COUNT * SIZE };

	for (int i = 0; i < COUNT; i++) {
		dcis[i] = open_initiator(dev, 0);
		rig_fill(dcis[i].buf.data + 1, SIZE - 1, i);
		dcis[i].buf.data[0] = i;
		post_receive(&target, i * SIZE);
	}
	for (int i = 0; i < COUNT; i++)
		post(&dcis[i], &target, (struct request){ .opcode = IBV_WR_SEND, SIZE });
	for (int i = 0; i < COUNT; i++) {
		const uint8_t *message =
			target.buf.data + rig_expect(target.cq, IBV_WC_SUCCESS).wr_id;

		ck_assert(message[0] < COUNT && !seen[message[0]]);
		seen[message[0]] = true;
		rig_check_fill(message + 1, SIZE - 1, message[0]);
		rig_expect(dcis[i].cq, IBV_WC_SUCCESS);
	}
	for (int i = 0; i < COUNT * ADDS; i++)
		post(&dcis[i % COUNT], &target, add);
	for (int i = 0; i < COUNT * ADDS; i++)
		rig_expect(dcis[i % COUNT].cq, IBV_WC_SUCCESS);
	ck_assert_uint_eq(*(uint64_t *)(target.buf.data + add.remote_offset), COUNT * ADDS);
	rig_expect_empty(target.cq);
}
END_TEST

static const struct {
	struct request request;
	enum ibv_wc_status status;
	const char *line;
} mistakes[] = {
	{ { IBV_WR_RDMA_WRITE, 8, .key_flips = 1 }, IBV_WC_RETRY_EXC_ERR, "DC key" },
	{ { IBV_WR_RDMA_WRITE, 8, .rkey_flips = 1 }, IBV_WC_REM_ACCESS_ERR, "key" },
	{ { IBV_WR_ATOMIC_FETCH_AND_ADD, 8, .remote_offset = 4 },
	  IBV_WC_REM_INV_REQ_ERR,
	  "multiple of 8" },
};

START_TEST(a_mistake_fails_its_initiator_and_not_the_target)
{
	emu_start(NICS);
	struct initiator wrong = open_initiator(rig_open("a"), 0),
			 right = open_initiator(rig_open("a"), 0);
	struct target target = open_target(rig_open("b"), SIZE);

	rig_fill(wrong.buf.data, SIZE, 1);
	perform(&wrong, &target, mistakes[_i].request, mistakes[_i].status);
	emu_expect_line("%s", mistakes[_i].line);
	perform(&wrong, &target, (struct request){ .opcode = IBV_WR_RDMA_WRITE, 8 },
		IBV_WC_WR_FLUSH_ERR);
	rig_check_zero(target.buf.data, SIZE);
	rig_fill(right.buf.data, SIZE, 2);
	perform(&right, &target, (struct request){ .opcode = IBV_WR_RDMA_WRITE, SIZE },
		IBV_WC_SUCCESS);
	rig_check_fill(target.buf.data, SIZE, 2);
}
END_TEST

START_TEST(a_stream_fails_alone_until_too_many_have)
{
	emu_start(NICS);
	struct initiator dci = open_initiator(rig_open("a"), 1);
	struct target target = open_target(rig_open("b"), SIZE);
	struct request good = { .opcode = IBV_WR_RDMA_WRITE, SIZE }, bad = good;

	bad.lkey_flips = !_i;
	bad.rkey_flips = _i;
	perform(&dci, &target, good, IBV_WC_SUCCESS);
	perform(&dci, &target, bad, _i ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
	perform(&dci, &target, good, IBV_WC_WR_FLUSH_ERR);
	good.stream = 1;
	perform(&dci, &target, good, IBV_WC_SUCCESS);
	ck_assert_int_eq(mlx5dv_dci_stream_id_reset(&dci.qp->qp_base, 1), EINVAL);
	RIG_OK(mlx5dv_dci_stream_id_reset(&dci.qp->qp_base, 0));
	good.stream = 0;
	perform(&dci, &target, good, IBV_WC_SUCCESS);
	for (bad.stream = 0; bad.stream < 2; bad.stream++)
		perform(&dci, &target, bad, _i ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
	good.stream = 2;
	perform(&dci, &target, good, IBV_WC_WR_FLUSH_ERR);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("dc");

	ADD_TEST(suite, a_target_is_queried_only_in_rtr_and_for_what_it_has);
	ADD_TEST(suite, one_initiator_takes_turns_among_targets);
	ADD_TEST(suite, many_initiators_share_a_target_over_a_lossy_link);
	ADD_ROWS(suite, a_mistake_fails_its_initiator_and_not_the_target, mistakes);
	test_add(suite, a_stream_fails_alone_until_too_many_have, 2);
	return suite;
}
