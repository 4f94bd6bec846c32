/* The data path: posting and arming ring the daemon, and an empty poll gives it the CPU. */
#include "verbs/preload/wrap/wrap.h"

#include <errno.h>
#include <sched.h>

/* This many posts with no poll between them are a stream, best served from another CPU. */
#define STREAM_POSTS 4
#define POLLS_PER_LIFE_CHECK 4096

static __thread struct {
	unsigned int posts, empty_polls;
	/* The largest since the last ibv_wr_complete(). */
	uint32_t num_sge;
	uint64_t inline_length;
} thread __attribute__((tls_model("initial-exec")));

/* The worker on our own CPU runs as soon as we yield, with our cache and without an interrupt. */
static void wake_worker(const struct wrapped *w, bool streaming)
{
	struct wake_page *wake = w->wake;
	uint32_t cpu = (uint32_t)sched_getcpu() % WAKE_CPUS;
	uint32_t bits = WORKER_NIC << w->bells->nic_index;
	uint32_t busy = wake->busy_cpu[w->bells->nic_index];

	if (streaming)
		bits |= WORKER_STREAM;
	if (busy && busy - 1 != cpu)
		cpu = busy - 1;
	else if (streaming)
		cpu = wake->workers[cpu].next_cpu;
	cpu %= WAKE_CPUS;
	if (!(wake->workers[cpu].state & WORKER_PRESENT)) {
		if (!(atomic_fetch_or(&wake->workers[cpu].state, WORKER_WANTED) & WORKER_WANTED))
			bits |= WORKER_START;
		cpu = wake->first_cpu % WAKE_CPUS;
	}
	worker_wake(&wake->workers[cpu].state, bits);
}

static void ring_qp(const struct wrapped *w, const struct ibv_qp *qp)
{
	bell_ring(&w->bells->qps, qp->handle);
	wake_worker(w, ++thread.posts >= STREAM_POSTS);
}

/* The error with which a post fails before the provider sees it, or 0. */
static int refusal(const struct wrapped *w, int verb)
{
	struct request request = { .op = REQUEST_POSTING, .inode = w->inode, .verb = verb };

	if (w->dead)
		return EIO;
	return w->bells->faulty ? (int)-daemon_call(request, NULL, NULL) : 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	const struct wrapped *w = wrapped_of(qp->context);
	struct failed_verb failed;
	int error = refusal(w, VERB_POST_SEND);

	if (error) {
		*bad_wr = wr;
		return error;
	}
	error = w->ops.post_send(qp, wr, bad_wr);
	ring_qp(w, qp);
	if (!error)
		return 0;
	failed = (struct failed_verb){ .verb = VERB_POST_SEND,
				       .error = error,
				       .handle = qp->handle };
	/* A provider may fail without saying at which request. */
	while (wr && wr != *bad_wr)
		wr = wr->next;
	if (wr) {
		failed.opcode = wr->opcode;
		failed.num_sge = wr->num_sge;
		for (int i = 0; wr->send_flags & IBV_SEND_INLINE && i < wr->num_sge; i++)
			failed.inline_length += wr->sg_list[i].length;
	}
	report_failure(w, &failed);
	return error;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	const struct wrapped *w = wrapped_of(qp->context);
	struct failed_verb failed = { .verb = VERB_POST_SEND,
				      .handle = qp->handle,
				      .opcode = IBV_WR_BIND_MW };

	if (w->dead)
		return EIO;
	failed.error = w->ops.bind_mw(qp, mw, bind);
	ring_qp(w, qp);
	if (failed.error)
		report_failure(w, &failed);
	return failed.error;
}

/* Returns how many were posted before the one that failed. */
static uint32_t conclude_recv(const struct wrapped *w, struct failed_verb failed,
			      const struct ibv_recv_wr *wr, struct ibv_recv_wr *const *bad_wr)
{
	uint32_t posted = 0;

	for (; wr && !(failed.error && wr == *bad_wr); wr = wr->next)
		posted++;
	if (!failed.error)
		return posted;
	failed.num_sge = wr ? wr->num_sge : 0;
	report_failure(w, &failed);
	return wr ? posted : 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct wrapped *w = wrapped_of(qp->context);
	int error = refusal(w, VERB_POST_RECV);

	if (error) {
		*bad_wr = wr;
		return error;
	}
	error = w->ops.post_recv(qp, wr, bad_wr);
	/* The daemon sets `flushing` and then reads the record; we do the opposite. */
	atomic_thread_fence(memory_order_seq_cst);
	if (w->bells->flushing)
		ring_qp(w, qp);
	if (error)
		conclude_recv(w,
			      (struct failed_verb){ .verb = VERB_POST_RECV,
						    .error = error,
						    .handle = qp->handle },
			      wr, bad_wr);
	return error;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct wrapped *w = wrapped_of(srq->context);
	struct failed_verb failed = { .verb = VERB_POST_SRQ_RECV, .handle = srq->handle };

	failed.error = refusal(w, VERB_POST_SRQ_RECV);
	if (failed.error) {
		*bad_wr = wr;
		return failed.error;
	}
	failed.error = w->ops.post_srq_recv(srq, wr, bad_wr);
	w->bells->srq_posted[srq->handle] += conclude_recv(w, failed, wr, bad_wr);
	return failed.error;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	const struct wrapped *w = wrapped_of(cq->context);
	struct bell_page *bells = w->bells;
	struct arm_latch *latch = &bells->arms[cq->handle];
	const volatile uint64_t *uar = (void *)((char *)bells + UAR_BASE + bells->arm_offset);
	uint64_t doorbell;
	int error, tries = 1000;

	do {
		error = w->dead ? EIO : w->ops.req_notify_cq(cq, solicited_only);
		if (error)
			return error;
		doorbell = *uar;
	} while (bells->arm_mask && (doorbell & bells->arm_mask) != latch->match && --tries);
	if (bells->arm_mask)
		latch->doorbell = doorbell;
	/* Also the fence that the daemon's look at the arm, after it writes a CQE, pairs with. */
	bell_ring(&bells->cqs, cq->handle);
	wake_worker(w, false);
	return 0;
}

/* False once the daemon is gone. */
static bool after_poll(const struct wrapped *w, bool empty)
{
	thread.posts = 0;
	collect_notes();
	if (!empty)
		return true;
	if (++thread.empty_polls % POLLS_PER_LIFE_CHECK == 0)
		contexts_check_daemon();
	sched_yield();
	return !w->dead;
}

static int poll_cq(struct ibv_cq *cq, int entries, struct ibv_wc *wc)
{
	const struct wrapped *w = wrapped_of(cq->context);
	int count = w->ops.poll_cq(cq, entries, wc);

	return after_poll(w, !count) ? count : -EIO;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	const struct wrapped *w = wrapped_of(cq->context);
	int error = w->objects->start_poll[cq->handle](cq, attr);

	return after_poll(w, error == ENOENT) ? error : EIO;
}

static const struct qp_entries *entries_of(const struct ibv_qp_ex *qp)
{
	return &wrapped_of(qp->qp_base.context)->objects->qps[qp->qp_base.handle];
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	if (count > thread.num_sge)
		thread.num_sge = count;
	entries_of(qp)->wr_set_sge_list(qp, count, list);
}

static void note_inline(uint64_t length)
{
	if (length > thread.inline_length)
		thread.inline_length = length;
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
	note_inline(length);
	entries_of(qp)->wr_set_inline_data(qp, addr, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
				    const struct ibv_data_buf *list)
{
	uint64_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += list[i].length;
	note_inline(length);
	entries_of(qp)->wr_set_inline_data_list(qp, count, list);
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	const struct wrapped *w = wrapped_of(qp->qp_base.context);
	struct failed_verb failed = {
		.verb = VERB_WR_COMPLETE,
		.error = refusal(w, VERB_POST_SEND),
		.handle = qp->qp_base.handle,
		.num_sge = thread.num_sge,
		.inline_length = thread.inline_length,
	};

	thread.num_sge = thread.inline_length = 0;
	if (failed.error) {
		qp->wr_abort(qp);
		return failed.error;
	}
	failed.error = entries_of(qp)->wr_complete(qp);
	ring_qp(w, &qp->qp_base);
	if (failed.error)
		report_failure(w, &failed);
	return failed.error;
}

void wrap_data_path(struct ibv_context *context)
{
	context->ops.post_send = post_send;
	context->ops.bind_mw = context->ops.bind_mw ? bind_mw : NULL;
	context->ops.post_recv = post_recv;
	context->ops.post_srq_recv = post_srq_recv;
	context->ops.req_notify_cq = req_notify_cq;
	context->ops.poll_cq = poll_cq;
}

void wrap_qp(struct wrapped *w, struct ibv_qp_ex *qp)
{
	struct qp_entries *provider = &w->objects->qps[qp->qp_base.handle];

#define WRAP(entry)                          \
	if (qp->entry != (entry)) {          \
		provider->entry = qp->entry; \
		qp->entry = entry;           \
	}
	WRAP(wr_complete)
	WRAP(wr_set_sge_list)
	WRAP(wr_set_inline_data)
	WRAP(wr_set_inline_data_list)
}

void wrap_cq(struct wrapped *w, struct ibv_cq_ex *cq)
{
	w->objects->start_poll[cq->handle] = cq->start_poll;
	cq->start_poll = start_poll;
}
