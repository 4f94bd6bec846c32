/* The hns engine on a byte array, with one QP, SRQ and CQ whose rings a test writes itself. */
#pragma once

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/hns/rings.h"

#define BOARD_DEPTH 64
#define BOARD_EXT_SGES 256
#define BOARD_RECV_SGES 4

/* Entries are 32-bit words, as the chip's layouts are given. */
struct board_memory {
	uint32_t sq_record, rq_record, srq_record, cq_record;
	uint32_t sq[BOARD_DEPTH][16];
	uint32_t ext[BOARD_EXT_SGES][4];
	uint32_t rq[BOARD_DEPTH][BOARD_RECV_SGES][4];
	uint32_t srq_indexes[BOARD_DEPTH];
	uint32_t cq[BOARD_DEPTH][8];
};

struct board {
	struct host host;
	struct nic nic;
	struct board_memory memory;
	_Atomic uint64_t doorbell, arm_latch;

	struct qp qp;
	struct srq srq; /* its WQEs are memory.rq */
	struct cq cq;
	struct hns_qp qp_rings;
	struct hns_srq srq_rings;
	struct hns_cq cq_rings;

	unsigned int findings, transfers;
	char last_finding[4096];

	uint64_t page;
	struct mtt mtt, rq_mtt, cq_mtt;
	uint8_t slot_history[BOARD_DEPTH];
	bool reads_queued;
};

struct board *board_new(const char *model, enum ibv_qp_type type, bool strict);
void board_free(struct board *board);
