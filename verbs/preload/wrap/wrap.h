/*
 * A store to a doorbell wakes no process, so the preload wraps the provider's entries that post,
 * arm and poll. The provider still writes every WQE, record and doorbell.
 */
#pragma once

#include "verbs/preload/preload.h"

#include <infiniband/verbs.h>

#include "verbs/preload/doorbell_page.h"
#include "verbs/preload/failed_verb.h"
#include "verbs/preload/wrap/handles.h"

/* What is kept for one extended QP. */
struct extended_qp {
	/* The provider's own entries. */
	void (*wr_start)(struct ibv_qp_ex *qp);
	int (*wr_complete)(struct ibv_qp_ex *qp);
	void (*wr_set_sge)(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length);
	void (*wr_set_sge_list)(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list);
	void (*wr_set_inline_data)(struct ibv_qp_ex *qp, void *addr, size_t length);
	void (*wr_set_inline_data_list)(struct ibv_qp_ex *qp, size_t count,
					const struct ibv_data_buf *list);
	/* The largest since ibv_wr_start(), from which on the QP belongs to one thread. */
	uint32_t num_sge;
	uint64_t inline_length;
};

/* The events that the program has taken for the queues of one handle. */
struct taken_events {
	_Atomic uint32_t qp, srq, cq_async, cq_completion;
};

#define WATCHED_CHANNELS 1024

/* A region whose addresses are the program's own. */
struct plain_region {
	uint32_t lkey;
	uintptr_t start, end;
};

/* By handle; mapped without being committed. */
struct wrapped_objects {
	struct handle_table qps, cqs, srqs;
	struct extended_qp extended_qps[HANDLE_LIMIT];
	struct taken_events events[HANDLE_LIMIT];
	/* By a channel's descriptor: whether a CQ has been armed since its last event. */
	_Atomic bool rearmed[WATCHED_CHANNELS];
	struct plain_region
		regions[HANDLE_LIMIT]; /* by the index in the key, under a memory checker */
	int (*start_poll[HANDLE_LIMIT])(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
};

/* These are reused and never freed, so that the data path can search them without a lock. */
struct wrapped {
	struct wrapped *next;
	struct ibv_context *_Atomic context; /* NULL while it is free */
	_Atomic bool taken;
	_Atomic bool dead;
	uint64_t inode;
	int fd;
	struct doorbell_page *doorbell_page; /* and after it the UAR */
	size_t doorbell_page_size;
	struct wake_page *wake;
	struct wrapped_objects *objects;
	struct ibv_context_ops ops;
	struct verbs_context ex; /* only its entries are used */
};

extern struct wrapped *_Atomic wrapped_contexts;

/* NULL for a context that was opened behind our back. */
static inline struct wrapped *wrapped_of(const struct ibv_context *context)
{
	struct wrapped *w = wrapped_contexts;

	while (w && atomic_load_explicit(&w->context, memory_order_acquire) != context)
		w = w->next;
	return w;
}

static inline uint32_t qp_handle(const struct wrapped *w, const struct ibv_qp *qp)
{
	return handle_of(&w->objects->qps, qp, qp->handle);
}

static inline uint32_t cq_handle(const struct wrapped *w, const struct ibv_cq *cq)
{
	return handle_of(&w->objects->cqs, cq, cq->handle);
}

/* Puts our function of that name in the place of the provider's, which goes to `w->ex`. */
#define WRAP_EX(entry)                                     \
	if (verbs_get_ctx_op(&extended->context, entry)) { \
		w->ex.entry = extended->entry;             \
		extended->entry = entry;                   \
	}

void wrap_data_path(struct ibv_context *context);
void wrap_objects(struct wrapped *w, struct verbs_context *extended);
void wrap_refusals(struct wrapped *w, struct verbs_context *extended);
/* Wraps those entries that are not ours yet. */
void wrap_qp(struct wrapped *w, struct ibv_qp_ex *qp);
void wrap_cq(struct wrapped *w, struct ibv_cq_ex *cq);
/* Has the daemon explain a refusal of the provider's, unless it is this thread's last one again. */
void report_failure(const struct wrapped *w, const struct failed_verb *failed);

/* A call in progress, which the provider may refuse without asking the kernel. */
struct attempt {
	struct wrapped *w;
	unsigned int refusals;
	struct failed_verb failed;
};

struct attempt attempt_on(const struct ibv_context *context, struct failed_verb asked);
/* Both return the call's result, and report a failure that the daemon has not seen. */
void *conclude(struct attempt *attempt, void *object);
int conclude_error(struct attempt *attempt, int err);
