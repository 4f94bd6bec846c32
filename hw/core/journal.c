#include "hw/core/journal.h"

#include <string.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/transport/receive.h"
#include "hw/transport/response.h"
#include "util/prefetch.h"

/* No CQE carries more of a message. */
#define CQE_DATA_MAX 64

struct journal_step {
	bool is_cqe; /* otherwise it places a packet, and `completion` only names the request */
	bool lost, owner_gone;
	uint32_t psn;
	struct cq *cq; /* NULL for a packet that no work request takes */
	struct completion completion;
	uint8_t data[CQE_DATA_MAX];
};

struct journal {
	uint32_t count;
	SLIST_HEAD(, lost_write) lost_writes;
	struct journal_step steps[DMA_STEPS_MAX];
};

struct journal *journal_new(void)
{
	return xzalloc(sizeof(struct journal));
}

/* A SEND takes a step for its packet, and one for each of its two completions. */
void journal_prefetch(const struct journal *journal)
{
	prefetch_range((uintptr_t)journal, offsetof(struct journal, steps[3]));
}

static struct lost_write *side_of(struct qp *qp, bool is_responder)
{
	return is_responder ? &qp->resp.lost : &qp->req.lost;
}

static struct journal_step *add_step(struct nic *nic, const void *stream, struct cq *cq,
				     bool is_cqe)
{
	struct journal *journal = nic->journal;
	struct journal_step *step = &journal->steps[journal->count];

	nic->host->origin = (struct dma_origin){ stream, journal->count++ };
	step->is_cqe = is_cqe;
	step->lost = false;
	step->cq = cq;
	return step;
}

void journal_make_room(struct nic *nic)
{
	if (unlikely(nic->journal->count == DMA_STEPS_MAX))
		journal_sync(nic);
}

static bool begin_packet(const struct completion *request, struct cq *cq, uint32_t psn)
{
	struct nic *nic = request->qp->nic;
	const struct lost_write *side = side_of(request->qp, request->is_recv);
	struct journal_step *step;

	journal_make_room(nic);
	if (unlikely(side->qp))
		return false;
	step = add_step(nic, side, cq, false);
	step->psn = psn;
	step->completion = *request;
	return true;
}

bool journal_begin_response(struct qp *qp, const struct send_wr *wr, uint32_t psn)
{
	struct completion request = { .qp = qp,
				      .opcode = wr->opcode,
				      .index = wr->index,
				      .native_opcode = wr->native_opcode };

	return begin_packet(&request, qp->send_cq, psn);
}

bool journal_begin_request(struct qp *qp, uint32_t psn, bool uses_receive)
{
	struct completion request = { .qp = qp, .is_recv = true, .opcode = WR_SEND };

	if (!uses_receive)
		return begin_packet(&request, NULL, psn);
	request.srq = qp->resp.srq;
	request.index = qp->resp.recv->index;
	return begin_packet(&request, receive_cq(qp), psn);
}

void journal_begin_completion(struct cq *cq, const struct completion *completion)
{
	struct journal_step *step = add_step(cq->nic, cq, cq, true);

	step->completion = *completion;
	if (completion->data)
		memcpy(step->data, completion->data, MIN(completion->byte_len, CQE_DATA_MAX));
}

void journal_end(struct nic *nic)
{
	nic->host->origin.stream = NULL;
}

bool journal_amend(struct completion *completion)
{
	struct lost_write *side = side_of(completion->qp, completion->is_recv);
	bool repeats;

	if (!side->qp)
		return true;
	repeats = side->may_repeat && side->index == completion->index;
	side->may_repeat = false;
	completion->status = IBV_WC_WR_FLUSH_ERR;
	completion->data = NULL;
	return !repeats;
}

static void lose_packet(struct journal_step *step, const struct refusal *cause)
{
	const struct completion *request = &step->completion;
	struct refusal why = *cause;

	step->lost = true;
	step->owner_gone = why.code == ESRCH;
	if (!request->is_recv)
		refusal_prefix(&why,
			       "%s cannot write its buffer: ", wr_opcode_name(request->opcode));
	else if (step->cq)
		refusal_prefix(&why, "the receive for its peer's SEND fails: ");
	else
		refusal_prefix(&why, "its peer's RDMA WRITE or atomic fails: ");
	qp_report(request->qp, &why);
}

/* The CQ's later entries are lost too, and with them any message that travelled inside one. */
static void lose_cqe(struct journal *journal, struct journal_step *first, const struct refusal *why)
{
	cq_fail(first->cq, why);
	for (struct journal_step *step = first; step < journal->steps + journal->count; step++) {
		bool carries_message = step->is_cqe && step->cq == first->cq &&
				       step->completion.is_recv && step->completion.data;

		if (carries_message && step > journal->steps && !step[-1].is_cqe &&
		    step[-1].completion.qp == step->completion.qp)
			lose_packet(step - 1, why);
	}
}

static void blame_request(struct journal *journal, struct journal_step *step)
{
	struct completion *request = &step->completion;
	struct qp *qp = request->qp;
	struct lost_write *side = side_of(qp, request->is_recv);

	if (side->qp)
		return;
	*side = (struct lost_write){ .qp = qp,
				     .psn = step->psn,
				     .owner_gone = step->owner_gone,
				     .has_request = step->cq,
				     .may_repeat = step->cq,
				     .index = request->index };
	SLIST_INSERT_HEAD(&journal->lost_writes, side, link);
	if (!step->cq)
		return;
	nic_count(qp->nic, request->is_recv ? COUNTER_resp_cqe_error : COUNTER_req_cqe_error);
	request->status = IBV_WC_LOC_PROT_ERR;
	cq_add_entry(step->cq, request, 0);
}

/* Each old step adds at most one new one, so the new never overtake the old. */
static void replay(struct journal *journal, uint32_t first_withheld)
{
	uint32_t count = journal->count;

	for (uint32_t i = first_withheld; i < count; i++)
		if (journal->steps[i].is_cqe)
			cq_take_back_entry(journal->steps[i].cq);
	journal->count = 0;
	for (uint32_t i = 0; i < count; i++) {
		struct journal_step step = journal->steps[i];

		if (step.lost)
			blame_request(journal, &step);
		if (!step.is_cqe || i < first_withheld)
			continue;
		if (step.completion.data)
			step.completion.data = step.data;
		if (journal_amend(&step.completion))
			cq_write_entry(step.cq, &step.completion);
	}
}

/* `loss` is the first of them. */
static __attribute__((noinline)) void take_losses(struct nic *nic, struct dma_loss *loss)
{
	struct journal *journal = nic->journal;
	uint32_t first_withheld = journal->count;

	do {
		struct journal_step *step = &journal->steps[loss->step];

		if (loss->withheld)
			first_withheld = loss->step;
		else if (step->is_cqe)
			lose_cqe(journal, step, &loss->why);
		else
			lose_packet(step, &loss->why);
	} while (nic->host->ops->take_loss(nic->host, loss));
	replay(journal, first_withheld);
}

void journal_sync(struct nic *nic)
{
	struct host *host = nic->host;
	struct dma_loss loss;

	host->ops->sync_writes(host);
	while (host->ops->take_loss && unlikely(host->ops->take_loss(host, &loss))) {
		take_losses(nic, &loss);
		host->ops->sync_writes(host);
	}
	nic->journal->count = 0;
}

void journal_begin_direct(struct nic *nic)
{
	journal_sync(nic);
	nic->host->origin = (struct dma_origin){ .stream = nic->journal };
}

int journal_end_direct(struct nic *nic, struct refusal *why)
{
	struct host *host = nic->host;
	struct dma_loss loss;
	int err = 0;

	journal_end(nic);
	host->ops->sync_writes(host);
	while (host->ops->take_loss && host->ops->take_loss(host, &loss)) {
		if (!loss.withheld)
			*why = loss.why;
		err = -EFAULT;
	}
	return err;
}

/* The errors are those of a packet whose key leads nowhere. A QP whose owner is gone is silent. */
static void fail_responder(struct qp *qp, const struct lost_write *lost)
{
	if (qp->transport->reliable) {
		response_take_back(qp, lost->psn);
		if (!lost->owner_gone)
			response_nak(qp,
				     lost->has_request ? NAK_REMOTE_OPERATION : NAK_REMOTE_ACCESS);
	}
	if (lost->has_request)
		return;
	nic_count(qp->nic, COUNTER_resp_remote_access_errors);
	qp_raise(qp, IBV_EVENT_QP_ACCESS_ERR);
}

void journal_fail_qps(struct nic *nic)
{
	struct journal *journal = nic->journal;

	for (struct lost_write *lost; unlikely(lost = SLIST_FIRST(&journal->lost_writes));) {
		struct qp *qp = lost->qp;

		SLIST_REMOVE_HEAD(&journal->lost_writes, link);
		if (lost == &qp->resp.lost)
			fail_responder(qp, lost);
		qp_set_state(qp, IBV_QPS_ERR);
		lost->qp = NULL;
		nic_sync(nic);
	}
}
