/* The data path: posting and arming reach the daemon, and an empty poll gives it the CPU. */
#include "verbs/preload/wrap/wrap.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/param.h>

#include "verbs/preload/wrap/buffers.h"
#include "verbs/preload/wrap/doorbells.h"
#include "verbs/preload/wrap/hangs.h"

#define POLLS_PER_LIFE_CHECK 4096

/* The error with which a post fails before the provider sees it, or 0. */
static int refusal(const struct wrapped *w, enum verb verb)
{
	struct request request = { .op = REQUEST_POSTING, .inode = w->inode, .verb = verb };

	if (w->dead)
		return EIO;
	return w->doorbell_page->faulty ? (int)-daemon_call(request, NULL, NULL) : 0;
}

static bool is_traced(const struct wrapped *w)
{
	return atomic_load_explicit(&w->wake->traced_nics, memory_order_relaxed) >>
		       w->doorbell_page->nic_index &
	       1;
}

/* No WQE has the wr_id, so the daemon learns it only from here. */
static void trace_post(const struct wrapped *w, uint32_t qpn, const char *call, uint64_t wr_id)
{
	struct request request = { .op = REQUEST_TRACE_POST, .inode = w->inode, .address = qpn };
	char text[80];

	if (!is_traced(w))
		return;
	snprintf(text, sizeof(text), "%s wr_id %#" PRIx64, call, wr_id);
	daemon_call(request, text, NULL);
}

static void inspect_sends(const struct wrapped *w, const struct ibv_qp *qp,
			  const struct ibv_send_wr *wr)
{
	for (; wr && (has_memory_checker || is_traced(w)); wr = wr->next) {
		bool is_written = wr->opcode == IBV_WR_RDMA_READ ||
				  wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
				  wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
		bool has_buffers = wr->opcode != IBV_WR_BIND_MW && wr->opcode != IBV_WR_LOCAL_INV &&
				   !(wr->send_flags & IBV_SEND_INLINE);

		if (has_memory_checker && has_buffers && wr->num_sge > 0)
			check_buffers(w, wr->sg_list, wr->num_sge, is_written);
		trace_post(w, qp->qp_num, "ibv_post_send", wr->wr_id);
	}
}

static void inspect_receives(const struct wrapped *w, uint32_t qpn, const struct ibv_recv_wr *wr)
{
	for (; wr && (has_memory_checker || is_traced(w)); wr = wr->next) {
		if (has_memory_checker && wr->num_sge > 0)
			check_buffers(w, wr->sg_list, wr->num_sge, true);
		trace_post(w, qpn, qpn ? "ibv_post_recv" : "ibv_post_srq_recv", wr->wr_id);
	}
}

static struct failed_verb failed_post(enum verb verb, int err, uint32_t handle)
{
	return (struct failed_verb){ .verb = verb, .error = err, .post.handle = handle };
}

static void report_send(const struct wrapped *w, struct failed_verb failed,
			const struct ibv_send_wr *wr, const struct ibv_send_wr *bad_wr)
{
	/* A provider may fail without saying at which request. */
	while (wr && wr != bad_wr)
		wr = wr->next;
	if (wr) {
		failed.post.opcode = wr->opcode;
		failed.post.num_sge = wr->num_sge;
		for (int i = 0; wr->send_flags & IBV_SEND_INLINE && i < wr->num_sge; i++)
			failed.post.inline_length += wr->sg_list[i].length;
	}
	report_failure(w, &failed);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	const struct wrapped *w = wrapped_of(qp->context);
	int err = refusal(w, VERB_POST_SEND);
	struct doorbell_watch watch;

	if (err) {
		*bad_wr = wr;
		return err;
	}
	inspect_sends(w, qp, wr);
	watch = watch_register(w, DOORBELL_SEND, qp_handle(w, qp));
	err = w->ops.post_send(qp, wr, bad_wr);
	forward_send_doorbell(&watch);
	if (err)
		report_send(w, failed_post(VERB_POST_SEND, err, watch.handle), wr, *bad_wr);
	return err;
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	const struct wrapped *w = wrapped_of(qp->context);
	struct failed_verb failed = failed_post(VERB_POST_SEND, 0, qp_handle(w, qp));
	struct doorbell_watch watch;

	if (w->dead)
		return EIO;
	watch = watch_register(w, DOORBELL_SEND, failed.post.handle);
	failed.error = w->ops.bind_mw(qp, mw, bind);
	forward_send_doorbell(&watch);
	failed.post.opcode = IBV_WR_BIND_MW;
	if (failed.error)
		report_failure(w, &failed);
	return failed.error;
}

/* How many come before `end`; 0 if the provider failed without saying at which request. */
static uint32_t count_receives(const struct ibv_recv_wr *wr, const struct ibv_recv_wr *end)
{
	uint32_t count = 0;

	for (; wr && wr != end; wr = wr->next)
		count++;
	return wr == end ? count : 0;
}

static void report_recv(const struct wrapped *w, struct failed_verb failed,
			const struct ibv_recv_wr *wr, const struct ibv_recv_wr *bad_wr)
{
	while (wr && wr != bad_wr)
		wr = wr->next;
	failed.post.num_sge = wr ? wr->num_sge : 0;
	report_failure(w, &failed);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct wrapped *w = wrapped_of(qp->context);
	int err = refusal(w, VERB_POST_RECV);

	if (err) {
		*bad_wr = wr;
		return err;
	}
	inspect_receives(w, qp->qp_num, wr);
	err = w->ops.post_recv(qp, wr, bad_wr);
	/* The daemon sets `flushing` and then reads the record; we do the opposite. */
	atomic_thread_fence(memory_order_seq_cst);
	if (w->doorbell_page->flushing)
		announce_receives(w, qp_handle(w, qp));
	if (err)
		report_recv(w, failed_post(VERB_POST_RECV, err, qp_handle(w, qp)), wr, *bad_wr);
	return err;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const struct wrapped *w = wrapped_of(srq->context);
	uint32_t handle = handle_of(&w->objects->srqs, srq, srq->handle);
	int err = refusal(w, VERB_POST_SRQ_RECV);

	if (err) {
		*bad_wr = wr;
		return err;
	}
	inspect_receives(w, 0, wr);
	if (w->doorbell_page->registers[DOORBELL_SRQ].exists) {
		struct doorbell_watch watch = watch_register(w, DOORBELL_SRQ, handle);

		err = w->ops.post_srq_recv(srq, wr, bad_wr);
		forward_srq_doorbell(&watch, count_receives(wr, err ? *bad_wr : NULL));
	} else {
		err = w->ops.post_srq_recv(srq, wr, bad_wr);
	}
	if (err)
		report_recv(w, failed_post(VERB_POST_SRQ_RECV, err, handle), wr, *bad_wr);
	return err;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	const struct wrapped *w = wrapped_of(cq->context);

	note_arming(w, cq);
	return w->dead ? EIO : arm_and_forward(w, cq, solicited_only);
}

/* False once the daemon is gone. */
static bool after_poll(const struct wrapped *w, bool empty)
{
	static __thread unsigned int empty_polls;

	note_poll();
	collect_notes();
	if (!empty)
		return true;
	if (++empty_polls % POLLS_PER_LIFE_CHECK == 0)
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
	uint32_t handle = handle_of(&w->objects->cqs, cq, cq->handle);
	int err = w->objects->start_poll[handle](cq, attr);

	return after_poll(w, err == ENOENT) ? err : EIO;
}

static struct extended_qp *record_of(const struct wrapped *w, const struct ibv_qp_ex *qp)
{
	return &w->objects->extended_qps[qp_handle(w, &qp->qp_base)];
}

static int wr_complete(struct ibv_qp_ex *qp);

/* A provider may have chosen the QP's entries anew, as libmlx5 does at each change of its state. */
static void wr_start(struct ibv_qp_ex *qp)
{
	struct wrapped *w = wrapped_of(qp->qp_base.context);
	struct extended_qp *record = record_of(w, qp);

	if (qp->wr_complete != wr_complete)
		wrap_qp(w, qp);
	record->wr_start(qp);
	record->num_sge = 0;
	record->inline_length = 0;
}

/* A request gets its data once, while the QP still has its wr_id. Returns the QP's record. */
static struct extended_qp *inspect_built_request(const struct ibv_qp_ex *qp,
						 const struct ibv_sge *list, size_t count)
{
	const struct wrapped *w = wrapped_of(qp->qp_base.context);

	if (has_memory_checker)
		check_buffers(w, list, count, false);
	trace_post(w, qp->qp_base.qp_num, "ibv_wr", qp->wr_id);
	return record_of(w, qp);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct ibv_sge sge = { addr, length, lkey };

	inspect_built_request(qp, &sge, 1)->wr_set_sge(qp, lkey, addr, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	struct extended_qp *record = inspect_built_request(qp, list, count);

	record->num_sge = MAX(record->num_sge, count);
	record->wr_set_sge_list(qp, count, list);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t length)
{
	struct extended_qp *record = inspect_built_request(qp, NULL, 0);

	record->inline_length = MAX(record->inline_length, length);
	record->wr_set_inline_data(qp, addr, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
				    const struct ibv_data_buf *list)
{
	struct extended_qp *record = inspect_built_request(qp, NULL, 0);
	uint64_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += list[i].length;
	record->inline_length = MAX(record->inline_length, length);
	record->wr_set_inline_data_list(qp, count, list);
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	const struct wrapped *w = wrapped_of(qp->qp_base.context);
	uint32_t handle = qp_handle(w, &qp->qp_base);
	const struct extended_qp *record = &w->objects->extended_qps[handle];
	struct failed_verb failed =
		failed_post(VERB_WR_COMPLETE, refusal(w, VERB_POST_SEND), handle);
	struct doorbell_watch watch;

	if (failed.error) {
		qp->wr_abort(qp);
		return failed.error;
	}
	failed.post.num_sge = record->num_sge;
	failed.post.inline_length = record->inline_length;
	watch = watch_register(w, DOORBELL_SEND, handle);
	failed.error = record->wr_complete(qp);
	forward_send_doorbell(&watch);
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
	struct extended_qp *record = record_of(w, qp);

#define WRAP(entry)                        \
	if (qp->entry != (entry)) {        \
		record->entry = qp->entry; \
		qp->entry = entry;         \
	}
	WRAP(wr_start)
	WRAP(wr_complete)
	WRAP(wr_set_sge)
	WRAP(wr_set_sge_list)
	WRAP(wr_set_inline_data)
	WRAP(wr_set_inline_data_list)
}

void wrap_cq(struct wrapped *w, struct ibv_cq_ex *cq)
{
	handle_set(&w->objects->cqs, cq->handle, cq);
	w->objects->start_poll[cq->handle % HANDLE_LIMIT] = cq->start_poll;
	cq->start_poll = start_poll;
}
