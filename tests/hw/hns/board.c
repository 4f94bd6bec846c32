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

static struct ring_config ring(size_t record, size_t offset, uint8_t shift)
{
	return (struct ring_config){
		.offset = offset, .depth = BOARD_DEPTH, .shift = shift, .record = record
	};
}

static void ignore_event(void *board, const struct nic_event *event)
{
}

static int create_queues(struct board *board, enum qp_type type)
{
	struct nic *nic = board->nic;
	enum hns_list_end list_end =
		nic->model->quirks & QUIRK_SPARE_RECV_SGE ? HNS_END_SPARE : HNS_END_ZEROS;
	uint8_t recv_shift = ilog2(sizeof(board->memory.rq[0]));
	struct cq_config cq = { .uar = board->uar,
				.raises_events = true,
				.buffer = mtt_from(board, AT(cq)),
				.ring = ring(AT(cq_record), 0,
					     ilog2(sizeof(board->memory.cq[0]))) };
	struct srq_config srq = { .uar = board->uar,
				  .pd = board->pd,
				  .xrcd = NO_OBJECT,
				  .cq = NO_OBJECT,
				  .buffer = mtt_from(board, 0),
				  .ring = ring(AT(srq_record), AT(rq), recv_shift) };
	struct hns_srq_config hns_srq = { .indexes = mtt_from(board, AT(srq_indexes)),
					  .list_end = list_end };
	struct qp_config qp = { .type = type,
				.uar = board->uar,
				.pd = board->pd,
				.srq = NO_OBJECT,
				.buffer = mtt_from(board, 0),
				.sq = ring(AT(sq_record), AT(sq), HNS_WQE_SHIFT),
				.rq = ring(AT(rq_record), AT(rq), recv_shift) };
	struct hns_qp_config hns_qp = { .ext = { AT(ext), BOARD_EXT_SGES, BOARD_EXT_SGES },
					.list_end = list_end };
	uint32_t srqn, qpn;

	if (nic_create_cq(nic, &cq, &qp.send_cq, &board->why))
		return -EINVAL;
	qp.recv_cq = qp.send_cq;
	if (nic_create_srq(nic, &srq, &hns_srq, &srqn, &board->why) ||
	    nic_create_qp(nic, &qp, &hns_qp, &qpn, &board->why))
		return -EINVAL;
	board->cq = id_table_get(&nic->cqs, qp.send_cq);
	board->srq = id_table_get(&nic->srqs, srqn);
	board->qp = id_table_get(&nic->qps, qpn);
	return 0;
}

struct board *board_new(const char *model, enum qp_type type, bool strict)
{
	static const struct front_end_ops front_end_ops = { .event = ignore_event };
	struct nic_config config = { .name = "hns_0",
				     .model = *model_find(model),
				     .strict = strict };
	struct link_config link = { .offline = true };
	struct board *board = xzalloc(sizeof(*board));
	struct refusal *why = &board->why;

	board->host.ops = &host_ops;
	config.model.features |= FEATURE_UD;
	gid_parse("127.0.0.2", &link.addr);
	if (link_open(&link, &board->link, why))
		errx(EXIT_FAILURE, "%s", why->text);
	board->nic = nic_new(&config, &board->host, board->link);
	nic_attach(board->nic, &front_end_ops, board);
	if (nic_set_gid(board->nic, 1, &(struct gid_entry){ .gid = link.addr, .roce_v2 = true },
			why) ||
	    nic_alloc_pd(board->nic, &board->pd, why) ||
	    nic_alloc_uar(board->nic, 0, &board->uar, why) || create_queues(board, type))
		errx(EXIT_FAILURE, "%s", why->text);
	board->qp_rings = board->qp->rings;
	board->cq_rings = board->cq->rings;
	board->qp->state = IBV_QPS_RTS;
	return board;
}

void board_free(struct board *board)
{
	nic_destroy_qp(board->nic, board->qp->qpn, NULL);
	nic_destroy_srq(board->nic, board->srq->srqn, NULL);
	nic_destroy_cq(board->nic, board->cq->cqn, NULL);
	nic_free_uar(board->nic, board->uar, NULL);
	nic_free_pd(board->nic, board->pd, NULL);
	nic_free(board->nic);
	link_close(board->link);
	free(board);
}
