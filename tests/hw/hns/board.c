#include "tests/hw/hns/board.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>

static struct board *board_of(struct host *host)
{
	return container_of(host, struct board, host);
}

static void *at_bus_address(struct host *host, uint64_t bus, size_t length)
{
	struct board_memory *memory = &board_of(host)->memory;

	if (bus > sizeof(*memory) || length > sizeof(*memory) - bus)
		return NULL;
	return (uint8_t *)memory + bus;
}

static int dma_read(struct host *host, uint64_t bus, void *buf, size_t length)
{
	const void *from = at_bus_address(host, bus, length);

	if (!from)
		return -EFAULT;
	memcpy(buf, from, length);
	board_of(host)->reads_queued = true;
	return 0;
}

static int dma_write(struct host *host, uint64_t bus, const void *buf, size_t length,
		     unsigned int flags)
{
	void *to = at_bus_address(host, bus, length);

	if (!to)
		return -EFAULT;
	memcpy(to, buf, length);
	return 0;
}

static int sync_reads(struct host *host)
{
	struct board *board = board_of(host);

	board->transfers += board->reads_queued;
	board->reads_queued = false;
	return 0;
}

static void sync_writes(struct host *host)
{
}

static uint64_t now(struct host *host)
{
	return 0;
}

static void explain(struct host *host, owner_t owner, enum note_kind kind, const char *name,
		    const char *line)
{
	struct board *board = board_of(host);

	if (kind != NOTE_FINDING)
		return;
	board->findings++;
	snprintf(board->last_finding, sizeof(board->last_finding), "%s", line);
}

static void drop_trace(struct host *host, const struct trace_event *event)
{
}

static const struct host_ops host_ops = {
	.dma_read = dma_read,
	.dma_write = dma_write,
	.sync_reads = sync_reads,
	.sync_writes = sync_writes,
	.now = now,
	.explain = explain,
	.trace = drop_trace,
};

static struct mtt mtt_from(struct board *board, size_t offset)
{
	return (struct mtt){
		.pages = &board->page,
		.count = 1,
		.first = offset,
		.length = sizeof(board->memory) - offset,
		.shift = 21,
	};
}

#define AT(member) offsetof(struct board_memory, member)

static struct hns_ring ring(struct board *board, size_t record, size_t offset, uint8_t shift)
{
	return (struct hns_ring){
		.memory = &board->mtt,
		.record = { &board->mtt, record },
		.offset = offset,
		.depth = BOARD_DEPTH,
		.shift = shift,
	};
}

static void lay_out(struct board *board)
{
	enum hns_list_end list_end =
		board->nic.model->quirks & QUIRK_SPARE_RECV_SGE ? HNS_END_SPARE : HNS_END_ZEROS;
	uint8_t recv_shift = ilog2(sizeof(board->memory.rq[0]));

	board->mtt = mtt_from(board, 0);
	board->rq_mtt = mtt_from(board, AT(rq));
	board->cq_mtt = mtt_from(board, AT(cq));
	board->qp_rings = (struct hns_qp){
		.sq = ring(board, AT(sq_record), AT(sq), HNS_WQE_SHIFT),
		.rq = ring(board, AT(rq_record), AT(rq), recv_shift),
		.ext = { AT(ext), BOARD_EXT_SGES, BOARD_EXT_SGES },
		.list_end = list_end,
		.doorbell = &board->doorbell,
		.slot_history = board->slot_history,
	};
	board->srq_rings = (struct hns_srq){
		.indexes = ring(board, AT(srq_record), AT(srq_indexes), HNS_SRQ_INDEX_SHIFT),
		.wqes = &board->rq_mtt,
		.wqe_shift = recv_shift,
		.list_end = list_end,
	};
	board->cq_rings = (struct hns_cq){
		.memory = &board->cq_mtt,
		.record = { &board->mtt, AT(cq_record) },
		.cqe_size = sizeof(board->memory.cq[0]),
		.arm_latch = &board->arm_latch,
	};
}

struct board *board_new(const char *model, enum ibv_qp_type type, bool strict)
{
	static const struct nic_interrupts none;
	struct nic_config config = {
		.name = "hns_0", .model = *model_find(model), .link.offline = true, .strict = strict
	};
	struct board *board = xzalloc(sizeof(*board));
	struct refusal why;

	board->host.ops = &host_ops;
	gid_parse("127.0.0.2", &config.link.addr);
	if (nic_init(&board->nic, &config, &hns_engine, &board->host, &none, &why))
		errx(EXIT_FAILURE, "%s", why.text);
	lay_out(board);
	board->cq = (struct cq){ .depth = BOARD_DEPTH, .rings = &board->cq_rings };
	board->srq = (struct srq){ .rings = &board->srq_rings };
	board->qp = (struct qp){ .type = type, .rings = &board->qp_rings };
	cq_add(&board->nic, &board->cq);
	srq_add(&board->nic, &board->srq);
	qp_add(&board->nic, &board->qp);
	board->qp.state = IBV_QPS_RTS;
	return board;
}

void board_free(struct board *board)
{
	qp_remove(&board->qp);
	srq_remove(&board->srq);
	cq_remove(&board->cq);
	nic_fini(&board->nic);
	free(board);
}
