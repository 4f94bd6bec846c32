/*
 * A flow is a connected pair of QPs whose every effect is predicted. Requests are added one by one
 * and posted in batches; each completion field and each byte is then compared with the prediction.
 * All choices come from fixed seeds, so a case posts the same work every time.
 */
#pragma once

#include <sys/queue.h>

#include "tools/regress/arena.h"

enum interface {
	POST_SEND,
	WR_SINGLE, /* ibv_wr_set_sge() and ibv_wr_set_inline_data() */
	WR_LIST,   /* their _list forms */
};

struct setup {
	enum ibv_qp_type type; /* RC, UC, UD or XRC_SEND */
	enum interface interface;
	struct ibv_qp_cap cap;
	/* Use all that the provider grants. Otherwise a fault in that would fail every case. */
	bool to_the_brim;
	bool sig_all;
	bool srq;
	bool cq_ex;  /* poll with ibv_start_poll() */
	bool one_cq; /* for both queues of both ends */
	bool windows;
	uint64_t send_ops;	  /* for ibv_wr_*; 0: all that the type has */
	uint64_t wc_flags;	  /* of an extended CQ, beyond those that a flow reads */
	uint32_t cq_flags;	  /* of an extended CQ */
	unsigned int completions; /* asked for by each poll; 0: a different number each time */
	int cqe;		  /* 0: ample */
	enum ibv_mtu mtu;	  /* 0: the active MTU */
	size_t memory;		  /* the size of each region; 0: 128 KiB */
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel; /* for the receiver's receive CQ */
	const struct flow *cqs_of;	  /* share that flow's CQs */
	const struct flow *srq_of;	  /* share that flow's SRQ */
	/* In place of ibv_create_qp_ex() and ibv_create_cq_ex(), if set. */
	struct ibv_qp *(*create_qp)(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
	struct ibv_cq_ex *(*create_cq)(struct ibv_context *context,
				       struct ibv_cq_init_attr_ex *init);
};

struct flow_operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	unsigned int flags; /* IBV_SEND_INLINE or none */
};

#define OPERATION_COUNT 11
extern const struct flow_operation operations[OPERATION_COUNT];

struct flow_request {
	enum ibv_wr_opcode opcode;
	unsigned int flags; /* IBV_SEND_*; the last of a batch is signalled in any case */
	uint32_t length;
	int sges, recv_sges; /* the length is split among them at random; some may get nothing */
};

/* A request that has memory. A case may change it before the batch is posted. */
struct job {
	uint64_t number;
	struct flow_request request;
	struct ibv_send_wr wr;
	struct ibv_recv_wr recv;
	struct ibv_sge remote; /* of RDMA and atomics */
	/* With any other than success, no receive is posted and no data may move. */
	enum ibv_wc_status status;
	/* With any other than success, the receive is posted after all, and fails. */
	enum ibv_wc_status recv_status;
	bool recv_is_posted; /* by the case itself */
	bool dropped;	     /* an unreliable message that succeeds, and never arrives */
	bool refused;	     /* the provider must not accept it */
	uint32_t vendor_err; /* once it has completed */
	STAILQ_ENTRY(job) link;
};

struct side {
	struct rig_end *end;
	struct arena arena;
};

struct flow {
	struct setup setup;
	struct side sides[2], *from, *to;
	struct ibv_qp_cap cap; /* what requests may use */
	uint64_t random;
	/* Jobs to a batch; 0: a different number each time. FLOW_MANUAL leaves it to the case. */
	unsigned int batch;
	bool post_send; /* post with ibv_post_send(), though the QP has ibv_wr_* */

	STAILQ_HEAD(, job) jobs;
	unsigned int job_count, batch_now;
	uint64_t next_number;
	struct job *unposted;		   /* the first that is not posted yet */
	struct job *next_send, *next_recv; /* completions are due from these on */
	LIST_ENTRY(flow) link;
};

#define FLOW_MANUAL UINT32_MAX
#define FLOW_MAX_POLL 64

static inline bool job_is_received(const struct job *job)
{
	bool arrives = job->status == IBV_WC_SUCCESS || job->recv_status != IBV_WC_SUCCESS;

	return job->recv.sg_list && !job->refused && !job->dropped && arrives;
}

/* flow.c: the queues */

/* 16 WRs and 6 SGEs each way, and 32 bytes inline. */
struct setup setup_defaults(enum ibv_qp_type type, enum interface interface);
struct rig_config setup_config(const struct setup *setup);
/* NULL, with errno set, if the provider refuses. */
struct ibv_cq *setup_try_cq(const struct setup *setup, struct rig_dev *dev,
			    struct ibv_comp_channel *channel);

struct flow *flow_open(struct rig_dev *from, struct rig_dev *to, const struct setup *setup);
/* Finishes, checks all memory and destroys everything. */
void flow_close(struct flow *flow);
/* Destroys everything at once, whatever is outstanding. */
void flow_destroy(struct flow *flow);
/* Takes both QPs through RESET to RTS, whatever is outstanding. */
void flow_reset(struct flow *flow);
/* Finishes, and makes the receiver the sender. */
void flow_turn(struct flow *flow);
/* The open flow that has this QP. */
struct flow *flow_find(const struct ibv_context *context, uint32_t qp_num);

/* flow_request.c: what can be asked of the queues */

bool operation_exists(const struct flow_operation *operation, enum ibv_qp_type type);
bool opcode_is_atomic(enum ibv_wr_opcode opcode);
bool opcode_is_send(enum ibv_wr_opcode opcode);
bool opcode_takes_receive(enum ibv_wr_opcode opcode);
/* From `low` to `high`, both included. */
uint32_t flow_random(struct flow *flow, uint32_t low, uint32_t high);
uint32_t flow_mtu(const struct flow *flow);
bool flow_is_reliable(const struct flow *flow);
/* Jobs that fit both the send and the receive queue. */
uint32_t flow_depth(const struct flow *flow);
/* The request of this kind with the most SGEs and inline bytes; otherwise about `length` bytes. */
struct flow_request flow_largest(const struct flow *flow, const struct flow_operation *operation,
				 uint32_t length);
/* Any request of this kind, or for NULL of any kind, of one byte or more. */
struct flow_request flow_any(struct flow *flow, const struct flow_operation *operation);
/* Adds that many of flow_any(). */
void flow_mix(struct flow *flow, unsigned int count);

/* flow_post.c: posting, and the prediction of what it does to memory */

/* Finishes the batch first if it is full. The job lasts until the next flow_finish(). */
struct job *flow_add(struct flow *flow, struct flow_request request);
void flow_post(struct flow *flow);
/* Builds the batch with ibv_wr_*, and ends it with ibv_wr_abort(). */
void flow_abort(struct flow *flow);
/* Drops all jobs. */
void flow_forget(struct flow *flow);

/* flow_check.c: completions and the comparison */

/* These post, then wait for and check one queue's completions. */
void flow_await_sends(struct flow *flow);
void flow_await_receives(struct flow *flow);
/* Both of those, then the memory. */
void flow_finish(struct flow *flow);
/* The next completion of a CQ from setup_try_cq(), unchecked. */
struct ibv_wc flow_wait(struct ibv_cq *cq);
_Noreturn void job_fail(const struct job *job, const char *format, ...) PRINTF(2, 3);

/* If set, called whenever a batch has finished. */
extern void (*flow_progress)(void);
