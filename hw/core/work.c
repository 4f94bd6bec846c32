#include "hw/core/work.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hw/mem/key_op.h"
#include "util/parse.h"

/* Shared by all requests, and never written. */
static struct refusal reason_lost = {
	.name = "daemon-memory",
	.kind = NOTE_EMULATOR,
	.text = "a work request failed, and the daemon had no memory left to keep the reason",
};

/* Work requests avoid calloc(), which in glibc takes a lock where malloc() needs none. */
struct send_wr *send_wr_new(uint32_t num_sge, size_t data_size)
{
	size_t tail = num_sge * sizeof(struct sge) + data_size;
	struct send_wr *wr = malloc(sizeof(*wr) + tail);

	if (!wr)
		return NULL;
	*wr = (struct send_wr){ .num_sge = num_sge, .data = (uint8_t *)&wr->sge[num_sge] };
	memset(wr->sge, 0, tail);
	return wr;
}

void send_wr_free(struct send_wr *wr)
{
	if (wr->why != &reason_lost)
		free(wr->why);
	key_op_free(wr->key_op);
	free(wr);
}

void send_wr_refuse(struct send_wr *wr, enum ibv_wc_status status, const struct refusal *why)
{
	if (wr->status)
		return;
	wr->status = status;
	wr->why = malloc(sizeof(*wr->why));
	if (!wr->why) {
		wr->why = &reason_lost;
		return;
	}
	*wr->why = *why;
	wr->why->code = status;
}

void send_wr_fail(struct send_wr *wr, enum ibv_wc_status status, const char *name,
		  const char *format, ...)
{
	struct refusal why;
	va_list args;

	va_start(args, format);
	vrefuse(&why, NOTE_MISTAKE, name, status, format, args);
	va_end(args);
	send_wr_refuse(wr, status, &why);
}

struct recv_wr *recv_wr_new(uint32_t num_sge)
{
	struct recv_wr *wr = malloc(sizeof(*wr) + num_sge * sizeof(struct sge));

	if (!wr)
		return NULL;
	*wr = (struct recv_wr){ .num_sge = num_sge };
	memset(wr->sge, 0, num_sge * sizeof(struct sge));
	return wr;
}

void recv_list_free(struct recv_list *list)
{
	for (struct recv_wr *wr; (wr = STAILQ_FIRST(list)); free(wr))
		STAILQ_REMOVE_HEAD(list, link);
}

#define NAME_IN(names, value) \
	((size_t)(value) < ARRAY_SIZE(names) && (names)[value] ? (names)[value] : "unknown")

const char *wr_opcode_name(enum wr_opcode opcode)
{
	static const char *const names[] = {
		[WR_NOP] = "NOP",
		[WR_SEND] = "SEND",
		[WR_SEND_IMM] = "SEND with immediate",
		[WR_SEND_INV] = "SEND with invalidate",
		[WR_WRITE] = "RDMA WRITE",
		[WR_WRITE_IMM] = "RDMA WRITE with immediate",
		[WR_READ] = "RDMA READ",
		[WR_CMP_SWAP] = "compare and swap",
		[WR_FETCH_ADD] = "fetch and add",
		[WR_KEY] = "key operation",
	};

	return NAME_IN(names, opcode);
}

const char *wc_status_name(enum ibv_wc_status status)
{
#define STATUS(name) [name] = #name
	static const char *const names[] = {
		STATUS(IBV_WC_SUCCESS),		  STATUS(IBV_WC_LOC_LEN_ERR),
		STATUS(IBV_WC_LOC_QP_OP_ERR),	  STATUS(IBV_WC_LOC_PROT_ERR),
		STATUS(IBV_WC_WR_FLUSH_ERR),	  STATUS(IBV_WC_MW_BIND_ERR),
		STATUS(IBV_WC_BAD_RESP_ERR),	  STATUS(IBV_WC_LOC_ACCESS_ERR),
		STATUS(IBV_WC_REM_INV_REQ_ERR),	  STATUS(IBV_WC_REM_ACCESS_ERR),
		STATUS(IBV_WC_REM_OP_ERR),	  STATUS(IBV_WC_RETRY_EXC_ERR),
		STATUS(IBV_WC_RNR_RETRY_EXC_ERR), STATUS(IBV_WC_REM_ABORT_ERR),
		STATUS(IBV_WC_FATAL_ERR),	  STATUS(IBV_WC_RESP_TIMEOUT_ERR),
		STATUS(IBV_WC_GENERAL_ERR),
	};

	return NAME_IN(names, status);
}

const char *qp_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return NAME_IN(names, state);
}
