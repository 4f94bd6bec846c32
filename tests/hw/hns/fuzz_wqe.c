/* A libFuzzer target: the input is settings, a doorbell, and the memory of every hns ring. */
#include <stdlib.h>

#include "tests/hw/hns/board.h"

enum {
	HIP09 = 1 << 0,
	UD = 1 << 1,
	STRICT = 1 << 2,
	PRIVILEGED = 1 << 3,
	OTHER_FORMATS = 1 << 4,
	TRACING = 1 << 5,
	NO_EXT_RING = 1 << 6,
};

struct input {
	uint8_t settings;
	uint8_t start; /* both of the rings' indexes and of the CQ's, in steps that reach a wrap */
	uint8_t doorbell[8];
	uint8_t records[4];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct board *set_up(const struct input *input)
{
	unsigned int settings = input->settings;
	struct board *board = board_new(settings & HIP09 ? "hip09" : "hip08",
					settings & UD ? QP_UD : QP_RC, settings & STRICT);
	struct hns_qp *rings = board->qp_rings;
	struct hns_srq *srq_rings = board->srq->rings;
	struct wqe_ring *all[] = { &rings->sq, &rings->rq, &srq_rings->indexes };
	uint16_t start = input->start * 257;
	uint64_t doorbell;

	board->qp->privileged = settings & PRIVILEGED;
	nic_set_tracing(board->nic, settings & TRACING);
	if (settings & OTHER_FORMATS) {
		rings->ext.depth = BOARD_DEPTH;
		rings->list_end = HNS_END_KEY;
		rings->bind_in_header = true;
	}
	if (settings & NO_EXT_RING)
		rings->ext = (struct wqe_ring){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		all[i]->posted = all[i]->fetched = start;
	board->cq->producer = start;

	memcpy(&doorbell, input->doorbell, sizeof(doorbell));
	nic_assume_qp_rung(board->nic, board->qp->qpn);
	nic_write_uar(board->nic, board->uar, HNS_DOORBELL_OFFSET, &doorbell, sizeof(doorbell));
	board->memory.sq_record = start + input->records[0];
	board->memory.rq_record = start + input->records[1];
	board->memory.srq_record = start + input->records[2];
	board->memory.cq_record = start - input->records[3];
	return board;
}

/* Repeats the bytes over all the rings, so that a short input reaches each of them. */
static void fill_rings(struct board_memory *memory, const uint8_t *data, size_t size)
{
	for (size_t at = offsetof(struct board_memory, sq); at < sizeof(*memory); at += size)
		memcpy((uint8_t *)memory + at, data, MIN(size, sizeof(*memory) - at));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct recv_list receives = STAILQ_HEAD_INITIALIZER(receives);
	struct board *board;
	struct recv_wr *wr;
	struct input input;

	if (size < sizeof(input) + HNS_SGE_SIZE)
		return 0;
	memcpy(&input, data, sizeof(input));
	board = set_up(&input);
	fill_rings(&board->memory, data + sizeof(input), size - sizeof(input));

	while (hns_engine.fetch_send(board->qp, BOARD_DEPTH, &board->why) > 0)
		;
	while (hns_engine.fetch_recv(board->qp, &receives, BOARD_DEPTH, &board->why) > 0)
		;
	while (hns_engine.fetch_srq(board->srq, &wr, &board->why) > 0)
		free(wr);
	hns_engine.cq_unread(board->cq, &board->why);
	hns_engine.reset_qp(board->qp);

	recv_list_free(&receives);
	board_free(board);
	return 0;
}
