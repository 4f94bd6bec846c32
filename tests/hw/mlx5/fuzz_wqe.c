/*
 * A libFuzzer target for the mlx5 engine. The first byte of the input chooses the kind of QP, and
 * the rest is the host memory that holds its doorbell records and rings.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/mlx5/rings.h"

#define PAGE_SHIFT 12
#define RECV_WQES 4
#define RECV_SHIFT 6
#define SEND_BLOCKS 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct memory {
	__be32 qp_record[2], srq_record[2], cq_record[2];
	uint8_t sq[SEND_BLOCKS][MLX5_SEND_WQE_BB];
	uint8_t rq[RECV_WQES][1 << RECV_SHIFT];
} memory;

static uint64_t page;
static const struct mtt mtt = { &page, 1, 0, sizeof(memory), PAGE_SHIFT };

static int dma_read(struct host *host, uint64_t bus, void *buf, size_t length)
{
	if (bus > sizeof(memory) || length > sizeof(memory) - bus)
		return -EFAULT;
	memcpy(buf, (uint8_t *)&memory + bus, length);
	return 0;
}

static int dma_write(struct host *host, uint64_t bus, const void *buf, size_t length,
		     unsigned int flags)
{
	return 0;
}

static int sync_reads(struct host *host)
{
	return 0;
}

static void sync_writes(struct host *host)
{
}

static uint64_t now(struct host *host)
{
	return 1;
}

static void explain(struct host *host, owner_t owner, enum note_kind kind, const char *name,
		    const char *line)
{
}

static void trace(struct host *host, const struct trace_event *event)
{
}

static void qp_event(struct qp *qp, enum ibv_event_type type)
{
}

static void qp_flushing(struct qp *qp, bool flushing)
{
}

static struct nic *the_nic(void)
{
	static const struct host_ops ops = { .dma_read = dma_read,
					     .dma_write = dma_write,
					     .sync_reads = sync_reads,
					     .sync_writes = sync_writes,
					     .now = now,
					     .explain = explain,
					     .trace = trace };
	static const struct nic_interrupts interrupts = { .qp_event = qp_event,
							  .qp_flushing = qp_flushing };
	static struct host host = { .ops = &ops };
	static struct nic nic;
	struct nic_config config = { .name = "mlx5_0", .link.offline = true };
	struct refusal why;

	config.model = *model_find("mlx5");
	if (!nic.model && nic_init(&nic, &config, &mlx5_engine, &host, &interrupts, &why))
		abort();
	return &nic;
}

static void drain_srq(struct nic *nic, const struct mlx5_ring *ring)
{
	struct mlx5_srq_rings rings = { .wqes = *ring,
					.record = { &mtt, offsetof(struct memory, srq_record) } };
	struct srq srq = { .nic = nic, .rings = &rings };

	for (struct recv_wr *wr; mlx5_engine.fetch_srq(&srq, &wr) > 0;)
		free(wr);
}

static void run_qp(struct nic *nic, uint8_t choice, struct mlx5_qp_rings *rings)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
						  IBV_QPT_XRC_SEND };
	struct mlx5_cq_rings cq_rings = { .buf = &mtt, .cqe_size = 128 };
	struct cq cq = { .depth = 1, .ignore_overrun = true, .rings = &cq_rings };
	struct qp qp = { .type = types[choice % ARRAY_SIZE(types)],
			 .send_cq = &cq,
			 .recv_cq = &cq,
			 .rings = rings,
			 .attr = { .route = { .src = nic->port->addr, .dst = nic->port->addr },
				   .mtu = 256 } };

	if (cq_add(nic, &cq) || qp_add(nic, &qp))
		abort();
	qp.attr.dest_qpn = qp.qpn;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		qp_set_state(&qp, state);
	while (nic_run(nic))
		continue;
	qp_set_state(&qp, IBV_QPS_ERR);
	qp_remove(&qp);
	cq_remove(&cq);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const _Atomic uint32_t provider_posts = 1;
	struct nic *nic = the_nic();
	struct mlx5_qp_rings rings = {
		.sq = { &mtt, offsetof(struct memory, sq), SEND_BLOCKS, MLX5_SEND_WQE_SHIFT, 0, 0 },
		.rq = { &mtt, offsetof(struct memory, rq), RECV_WQES, RECV_SHIFT, 0, 0 },
		.record = { &mtt, offsetof(struct memory, qp_record) },
		.provider_posts = &provider_posts,
	};

	if (!size)
		return 0;
	memset(&memory, 0, sizeof(memory));
	memcpy(&memory, data + 1, MIN(size - 1, sizeof(memory)));
	nic->config.strict = data[0] & 1 << 2;
	nic->tracing = data[0] & 1 << 3;
	rings.signatures = data[0] & 1 << 4;
	rings.send_to_cqe = data[0] & 1 << 5 ? 64 : 0;
	drain_srq(nic, &rings.rq);
	run_qp(nic, data[0], &rings);
	return 0;
}
