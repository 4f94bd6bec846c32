/*
 * Moves one large, scattered I/O as iSER, SRP and NVMe do. The initiator maps its scatterlist into
 * as many fast MRs as the NIC's page-list limit and the gaps demand. The target reads each of them,
 * and its reply invalidates the key.
 *
 *	cc scattered_io.c $(pkg-config --cflags --libs rnicemu)
 *	rnicemu run --nic mlx5,page_list=cxgb4 ./a.out
 */
#include <err.h>
#include <errno.h>
#include <rnicemu/fastreg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE ((size_t)4096)
#define PIECES 64
#define PIECE_SIZE (16 * PAGE)
#define IO_SIZE (PIECES * PIECE_SIZE)
#define PAGES_PER_MR 512 /* SRP's own limit */
#define PORT 1

struct connection {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *initiator, *target;
};

static void check(int error, const char *what)
{
	if (error)
		errx(EXIT_FAILURE, "%s: %s", what, strerror(error));
}

static void *need(void *object, const char *what)
{
	if (!object)
		err(EXIT_FAILURE, "%s", what);
	return object;
}

/* The last RoCE v2 entry is that of the NIC's address. */
static struct ibv_ah_attr path_to_self(struct ibv_context *context)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = PORT, .grh.hop_limit = 1 };
	struct ibv_gid_entry entry;

	for (int i = 0; !ibv_query_gid_ex(context, PORT, i, &entry, 0); i++) {
		if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) {
			path.grh.sgid_index = i;
			path.grh.dgid = entry.gid;
		}
	}
	return path;
}

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ,
		.ah_attr = path_to_self(qp->context),
		.path_mtu = IBV_MTU_256,
		.dest_qp_num = peer->qp_num,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 18,
		.retry_cnt = 7,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]),
		      "ibv_modify_qp");
}

static struct connection connect_to_self(void)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL), "ibv_get_device_list");
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_context *context;
	struct connection c;

	if (!devices[0])
		errx(EXIT_FAILURE, "no RDMA device; start this with rnicemu run");
	context = need(ibv_open_device(devices[0]), "ibv_open_device");
	ibv_free_device_list(devices);
	c.pd = need(ibv_alloc_pd(context), "ibv_alloc_pd");
	c.cq = init.send_cq = init.recv_cq =
		need(ibv_create_cq(context, 4, NULL, NULL, 0), "ibv_create_cq");
	c.initiator = need(ibv_create_qp(c.pd, &init), "ibv_create_qp");
	c.target = need(ibv_create_qp(c.pd, &init), "ibv_create_qp");
	connect_qp(c.initiator, c.target);
	connect_qp(c.target, c.initiator);
	return c;
}

static void post_and_wait(const struct connection *c, struct ibv_send_wr wr, int completions)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	wr.send_flags = IBV_SEND_SIGNALED;
	check(ibv_post_send(c->target, &wr, &bad), "ibv_post_send");
	while (completions) {
		int polled = ibv_poll_cq(c->cq, 1, &wc);

		if (polled < 0 || (polled && wc.status))
			errx(EXIT_FAILURE, "%s",
			     polled < 0 ? "ibv_poll_cq" : ibv_wc_status_str(wc.status));
		completions -= polled;
	}
}

/* A real target would get the key, IOVA and length in the initiator's command. */
static void serve(const struct connection *c, const struct rnicemu_mr *mr, struct ibv_sge sink)
{
	struct ibv_recv_wr reply = { 0 }, *bad;

	post_and_wait(c,
		      (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ,
					    .sg_list = &sink,
					    .num_sge = 1,
					    .wr.rdma = { mr->iova, mr->rkey } },
		      1);
	check(ibv_post_recv(c->initiator, &reply, &bad), "ibv_post_recv");
	post_and_wait(
		c,
		(struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_INV, .invalidate_rkey = mr->rkey },
		2);
}

/* Maps the list into one MR after another. Returns how many it took. */
static int map_io(struct ibv_pd *pd, const struct iovec *sg, int count, struct rnicemu_mr **mrs)
{
	struct rnicemu_fastreg_attr limits;
	size_t offset = 0;
	uint32_t pages;
	int used = 0;

	check(rnicemu_query_fastreg(pd->context, &limits), "rnicemu_query_fastreg");
	pages = limits.max_fast_reg_page_list_len;
	if (pages > PAGES_PER_MR)
		pages = PAGES_PER_MR;
	for (; count; used++) {
		struct rnicemu_mr *mr = need(rnicemu_alloc_mr(pd, RNICEMU_MR_TYPE_MEM_REG, pages),
					     "rnicemu_alloc_mr");
		int mapped = rnicemu_map_mr_sg(mr, sg, count, &offset, PAGE);

		check(mapped < 0 ? -mapped : 0, "rnicemu_map_mr_sg");
		check(rnicemu_reg_mr(mr, IBV_ACCESS_REMOTE_READ), "rnicemu_reg_mr");
		sg += mapped;
		count -= mapped;
		mrs[used] = mr;
	}
	printf("%zu KiB in %d pieces, at %u pages each: %d MRs\n", IO_SIZE / 1024, PIECES, pages,
	       used);
	return used;
}

int main(void)
{
	static _Alignas(PAGE) uint8_t pool[PIECES][PIECE_SIZE + PAGE];
	static struct rnicemu_mr *mrs[IO_SIZE / PAGE + PIECES];
	static uint8_t sink[IO_SIZE];
	struct connection c = connect_to_self();
	struct ibv_mr *sink_mr =
		need(ibv_reg_mr(c.pd, sink, IO_SIZE, IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
	struct iovec sg[PIECES];
	size_t done = 0;
	int count;

	/* The last piece starts inside a page. That is a gap, which costs an MR of its own. */
	for (size_t i = 0; i < PIECES; i++) {
		uint8_t *piece = pool[i] + (i == PIECES - 1 ? 512 : 0);

		for (size_t at = 0; at < PIECE_SIZE; at++)
			piece[at] = (i * PIECE_SIZE + at) % 251;
		sg[i] = (struct iovec){ piece, PIECE_SIZE };
	}
	count = map_io(c.pd, sg, PIECES, mrs);
	for (int i = 0; i < count; i++) {
		serve(&c, mrs[i],
		      (struct ibv_sge){ (uintptr_t)sink + done, mrs[i]->length, sink_mr->lkey });
		done += mrs[i]->length;
		check(rnicemu_dereg_mr(mrs[i]), "rnicemu_dereg_mr");
	}
	for (size_t at = 0; at < IO_SIZE; at++)
		if (sink[at] != at % 251)
			errx(EXIT_FAILURE, "byte %zu is wrong", at);
	puts("every byte arrived");
	return EXIT_SUCCESS;
}
