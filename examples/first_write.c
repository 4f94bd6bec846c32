/*
 * One RDMA WRITE between two QPs of one process. It has a bug, which docs/getting-started.md
 * finds. Build it with: cc first_write.c -libverbs
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define PORT 1
#define GID_INDEX 3

static void require(int condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "cannot %s\n", what);
	exit(1);
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.ah_attr = { .is_global = 1,
			     .port_num = PORT,
			     .grh = { .sgid_index = GID_INDEX, .hop_limit = 64 } },
		.timeout = 14,
		.retry_cnt = 7,
	};
	const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};

	require(!ibv_query_gid(qp->context, PORT, GID_INDEX, &attr.ah_attr.grh.dgid), "get a GID");
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		attr.qp_state = steps[i].state;
		require(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask), "connect the QP");
	}
}

static enum ibv_wc_status write_and_wait(struct ibv_qp *qp, struct ibv_mr *from, struct ibv_mr *to)
{
	struct ibv_sge sge = { (uintptr_t)from->addr, from->length, from->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { (uintptr_t)to->addr, to->rkey } };
	struct ibv_wc wc;
	int count;

	require(!ibv_post_send(qp, &wr, &bad), "post the WRITE");
	do
		count = ibv_poll_cq(qp->send_cq, 1, &wc);
	while (!count);
	require(count > 0, "poll the CQ");
	return wc.status;
}

int main(void)
{
	static char source[16] = "hello", target[16];
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };
	struct ibv_context *context;
	struct ibv_mr *from, *to;
	enum ibv_wc_status status;
	struct ibv_pd *pd;
	struct ibv_qp *qp, *peer;

	require(devices && *devices, "find an RDMA device");
	context = ibv_open_device(*devices);
	require(context != NULL, "open the device");
	pd = ibv_alloc_pd(context);
	init.send_cq = init.recv_cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	require(pd && init.send_cq, "make a PD and a CQ");
	qp = ibv_create_qp(pd, &init);
	peer = ibv_create_qp(pd, &init);
	from = ibv_reg_mr(pd, source, sizeof(source), 0);
	to = ibv_reg_mr(pd, target, sizeof(target), IBV_ACCESS_LOCAL_WRITE);
	require(qp && peer && from && to, "make two QPs and two regions");

	connect_qp(qp, peer);
	connect_qp(peer, qp);
	status = write_and_wait(qp, from, to);
	printf("%s: the target holds \"%s\"\n", ibv_wc_status_str(status), target);
	return status != IBV_WC_SUCCESS;
}
