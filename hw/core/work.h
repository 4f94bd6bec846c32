/* Work requests and completions in the neutral form that engines and the transport exchange. */
#pragma once

#include <infiniband/verbs.h>
#include <sys/queue.h>

#include "hw/queues.h"

struct key_op;
struct qp;
struct srq;

struct sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

enum wr_opcode {
	WR_NOP,
	WR_SEND,
	WR_SEND_IMM,
	WR_SEND_INV,
	WR_WRITE,
	WR_WRITE_IMM,
	WR_READ,
	WR_CMP_SWAP,
	WR_FETCH_ADD,
	WR_KEY, /* see key_op */
};

enum wr_flag {
	WR_SIGNALED = 1 << 0,
	WR_SOLICITED = 1 << 1,
	WR_FENCE = 1 << 2,
	WR_INLINE = 1 << 3,  /* the payload starts with `data`, and any SGEs follow */
	WR_TO_CQE = 1 << 4,  /* the response goes to `data`, and from there into the CQE */
	WR_STARTED = 1 << 5, /* the transport's: it has its PSNs */
	WR_PACED = 1 << 6,   /* the transport's: see peer_paces() */
};

struct send_wr {
	STAILQ_ENTRY(send_wr) link;
	enum wr_opcode opcode;
	unsigned int flags;
	uint32_t index, native_opcode; /* the engine's own, handed back in the completion */

	/* Set by send_wr_fail(): the request ends like this when its turn comes. */
	enum ibv_wc_status status;
	struct refusal *why;

	uint32_t imm; /* in host order; or the key to invalidate */
	uint32_t rkey;
	uint32_t xrc_srqn;
	uint64_t remote_addr;
	uint64_t swap_add, compare;
	struct key_op *key_op; /* owned */
	/* Where a datagram or a DC request goes. */
	struct destination {
		struct route route; /* see nic_route() */
		uint32_t qpn, qkey;
		uint64_t dc_key;
		uint16_t dc_stream;
	} to;

	/* The transport's. */
	uint32_t first_psn, psn_count;
	uint32_t inline_length;
	uint64_t not_before;

	uint64_t length; /* the engine sets that of the inline part, and the SGEs are added */
	uint8_t *data;
	uint32_t num_sge;
	struct sge sge[];
};

struct recv_wr {
	STAILQ_ENTRY(recv_wr) link;
	uint32_t index;
	uint32_t num_sge;
	struct sge sge[];
};

STAILQ_HEAD(send_list, send_wr);
STAILQ_HEAD(recv_list, recv_wr);

/* Zeroed, with num_sge set and `data` pointing at `data_size` bytes. NULL without memory. */
struct send_wr *send_wr_new(uint32_t num_sge, size_t data_size);
void send_wr_free(struct send_wr *wr);
/* Only the first failure of a request counts. The reason is shown when it completes. */
void send_wr_fail(struct send_wr *wr, enum ibv_wc_status status, const char *name,
		  const char *format, ...) PRINTF(4, 5);
/* The same for a refusal that was returned. */
void send_wr_refuse(struct send_wr *wr, enum ibv_wc_status status, const struct refusal *why);
/* Zeroed, with num_sge set; or NULL without memory. free() releases it. */
struct recv_wr *recv_wr_new(uint32_t num_sge);
void recv_list_free(struct recv_list *list);

struct datagram_source {
	struct gid gid;
	uint32_t qpn;
	uint16_t pkey;
	uint16_t vlan; /* as in struct route */
	bool tagged, roce_v1;
};

struct completion {
	struct qp *qp;
	struct srq *srq; /* that the receive came from, or NULL */
	bool is_recv;
	enum ibv_wc_status status;
	enum wr_opcode opcode; /* for a receive, what the peer sent */
	uint32_t index, native_opcode;
	uint32_t byte_len;
	uint32_t imm; /* in host order; or the key that was invalidated */
	bool solicited;
	uint64_t timestamp; /* the host's clock */
	/* byte_len bytes that were not placed, and that the CQE must carry; or NULL. */
	const uint8_t *data;

	struct datagram_source from; /* for a datagram, whose buffer always starts with a GRH */
};

/* As people know it: "RDMA READ". */
const char *wr_opcode_name(enum wr_opcode opcode);
