/* A verb that the provider refused without asking the kernel, or that seems to hang. */
#pragma once

#include <stdint.h>

enum verb {
	VERB_CREATE_CQ,
	VERB_CREATE_QP,
	VERB_CREATE_SRQ,
	VERB_CREATE_AH,
	VERB_REG_MR,
	VERB_REREG_MR,
	VERB_RESIZE_CQ,
	VERB_ADVISE_MR,
	VERB_ALLOC_DM,
	VERB_ALLOC_MW,
	VERB_ALLOC_NULL_MR,
	VERB_ALLOC_PARENT_DOMAIN,
	VERB_ALLOC_TD,
	VERB_ATTACH_MCAST,
	VERB_DETACH_MCAST,
	VERB_CREATE_COUNTERS,
	VERB_CREATE_FLOW,
	VERB_CREATE_IND_TABLE,
	VERB_CREATE_WQ,
	VERB_IMPORT_MR,
	VERB_IMPORT_PD,
	VERB_OPEN_QP,
	VERB_OPEN_XRCD,
	VERB_RATE_LIMIT,
	VERB_REG_DMABUF_MR,
	VERB_RT_VALUES,
	VERB_SRQ_OPS,
	VERB_GET_CQ_EVENT, /* these four hang */
	VERB_DESTROY_CQ,
	VERB_DESTROY_QP,
	VERB_DESTROY_SRQ,
	VERB_POST_SEND, /* from here on they post */
	VERB_POST_RECV,
	VERB_POST_SRQ_RECV,
	VERB_WR_COMPLETE,
};

struct asked_qp {
	uint32_t type; /* an enum ibv_qp_type */
	uint32_t has_srq, has_send_ops;
	uint64_t send_ops_flags;
	uint32_t max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data;
};

struct asked_cq {
	uint32_t entries;
};

struct asked_srq {
	uint32_t max_wr, max_sge;
};

struct asked_mr {
	uint64_t address, length;
};

/* The refused request. For VERB_WR_COMPLETE, the largest sizes that were set in the batch. */
struct asked_post {
	uint32_t handle; /* of the QP or SRQ */
	uint32_t opcode; /* of VERB_POST_SEND */
	uint32_t num_sge;
	uint64_t inline_length;
};

struct hung_call {
	int32_t channel_fd;					  /* of VERB_GET_CQ_EVENT */
	uint32_t unacked_completion_events, unacked_async_events; /* of the others */
};

struct failed_verb {
	uint32_t verb; /* an enum verb */
	int32_t error;
	union {
		struct asked_qp qp;	/* VERB_CREATE_QP */
		struct asked_cq cq;	/* VERB_CREATE_CQ and VERB_RESIZE_CQ */
		struct asked_srq srq;	/* VERB_CREATE_SRQ */
		struct asked_mr mr;	/* VERB_REG_MR */
		struct hung_call hung;	/* from VERB_GET_CQ_EVENT to VERB_DESTROY_SRQ */
		struct asked_post post; /* from VERB_POST_SEND on */
	};
};
