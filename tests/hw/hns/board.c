#include "tests/hw/hns/board.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>

#include "verbs/hns/releases.h"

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
	struct hns_qp_config hns_qp = { .ext = { AT(ext), BOARD_EXT_SGES },
					.list_end = list_end,
					.owner_bit_advice = LIBHNS_OWNER_BIT_ADVICE };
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
	struct nic_config config = { .name = "hns_0",
				     .model = *model_find(model),
				     .strict = strict };
	struct board *board = xzalloc(sizeof(*board));
	struct refusal *why = &board->why;
	struct gid_entry gid = { .roce_v2 = true };

	config.model.features |= FEATURE_UD;
	board->host.memory = &board->memory;
	board->host.size = sizeof(board->memory);
	test_host_start(&board->host, &config, NULL);
	board->nic = board->host.nic;
	gid.gid = link_info(board->host.link)->addr;
	if (nic_set_gid(board->nic, 1, &gid, why) || nic_alloc_pd(board->nic, &board->pd, why) ||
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
	test_host_stop(&board->host);
	free(board);
}
