/* The hns engine on a byte array, with one QP, SRQ and CQ whose rings a test writes itself. */
#pragma once

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/hns/rings.h"
#include "tests/support/host.h"

#define BOARD_DEPTH 64
#define BOARD_EXT_SGES 256
#define BOARD_RECV_SGES 4

/* Entries are 32-bit words, as the chip's layouts are given. */
struct board_memory {
	uint32_t unused; /* no record is at bus address 0 */
	uint32_t sq_record, rq_record, srq_record, cq_record;
	uint32_t sq[BOARD_DEPTH][16];
	uint32_t ext[BOARD_EXT_SGES][4];
	uint32_t rq[BOARD_DEPTH][BOARD_RECV_SGES][4];
	uint32_t srq_indexes[BOARD_DEPTH];
	uint32_t cq[BOARD_DEPTH][8];
};

struct board {
	struct test_host host;
	struct nic *nic;
	struct board_memory memory;

	uint32_t pd, uar;
	struct qp *qp;
	struct srq *srq; /* its WQEs are memory.rq */
	struct cq *cq;
	struct hns_qp *qp_rings;
	struct hns_cq *cq_rings;
	struct refusal why;

	uint64_t page;
};

struct board *board_new(const char *model, enum qp_type type, bool strict);
void board_free(struct board *board);
