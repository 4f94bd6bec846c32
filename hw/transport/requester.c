#include "hw/transport/requester.h"

#include <inttypes.h>

#include "hw/core/port.h"
#include "hw/core/qp.h"
#include "hw/engine/engine.h"
#include "hw/fault/match.h"
#include "hw/mem/key_op.h"
#include "hw/transport/burst.h"
#include "hw/transport/datagram.h"
#include "hw/transport/dc.h"
#include "hw/transport/window.h"

#define FETCH_BATCH 128
#define QUEUED_MAX 512
#define PAUSE_TIME (100 * USEC)
#define PAGE_FAULT_PAUSE MSEC
/* A responder takes the other half of the PSNs for duplicates (IBA 9.7.1). */
#define PSNS_OUTSTANDING_MAX (1U << 23)

/* How one step of a QP's turn ended. */
enum step {
	STEP_ON, /* another may follow */
	STEP_BURST_FULL,
	STEP_WAIT,	/* for a response, a timer or a doorbell */
	STEP_WAIT_PEER, /* for room in the peer's window */
};

/* One burst of one QP. */
struct turn {
	struct qp *qp;
	uint32_t allowance; /* packets that the peer's window has left for it */
	struct route route;
};

static const struct {
	uint8_t first, middle, last, only;
} operations[] = {
	[WR_SEND] = { OP_SEND_FIRST, OP_SEND_MIDDLE, OP_SEND_LAST, OP_SEND_ONLY },
	[WR_SEND_IMM] = { OP_SEND_FIRST, OP_SEND_MIDDLE, OP_SEND_LAST_IMM, OP_SEND_ONLY_IMM },
	[WR_SEND_INV] = { OP_SEND_FIRST, OP_SEND_MIDDLE, OP_SEND_LAST_INV, OP_SEND_ONLY_INV },
	[WR_WRITE] = { OP_WRITE_FIRST, OP_WRITE_MIDDLE, OP_WRITE_LAST, OP_WRITE_ONLY },
	[WR_WRITE_IMM] = { OP_WRITE_FIRST, OP_WRITE_MIDDLE, OP_WRITE_LAST_IMM, OP_WRITE_ONLY_IMM },
	[WR_READ] = { .only = OP_READ_REQUEST },
	[WR_CMP_SWAP] = { .only = OP_CMP_SWAP },
	[WR_FETCH_ADD] = { .only = OP_FETCH_ADD },
};

void requester_init(struct qp *qp)
{
	qp->req = (struct requester){ .timer.expired = requester_timer };
	STAILQ_INIT(&qp->req.queue);
}

void requester_start(struct qp *qp)
{
	struct requester *req = &qp->req;

	req->unacked_psn = req->next_psn = req->fresh_psn = qp->attr.sq_psn & PSN_MASK;
	req->max_in_flight = IN_FLIGHT_MAX;
}

void requester_reset(struct qp *qp)
{
	struct requester *req = &qp->req;

	for (struct send_wr *wr; (wr = STAILQ_FIRST(&req->queue)); send_wr_free(wr))
		STAILQ_REMOVE_HEAD(&req->queue, link);
	timer_stop(&qp->nic->timers, &req->timer);
	window_withdraw(qp);
	requester_init(qp);
}

struct sgl requester_sgl(struct qp *qp, const struct send_wr *wr)
{
	return (struct sgl){ .qp = qp, .pd = qp->pd, .sge = wr->sge, .count = wr->num_sge };
}

static bool is_local(const struct send_wr *wr)
{
	return wr->opcode == WR_NOP || wr->opcode == WR_KEY;
}

static uint32_t mtu_of(const struct qp *qp)
{
	return qp->transport->datagram ? qp->nic->port->mtu : qp->attr.mtu;
}

static void check_request(struct qp *qp, struct send_wr *wr)
{
	const struct model *model = qp->nic->model;
	const char *name = wr_opcode_name(wr->opcode);

	if (is_local(wr))
		return;
	if (!transport_can_send(qp->transport, wr->opcode))
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "opcode-wrong-transport",
			     "%s is not an operation of a %s QP", name, qp_type_name(qp->type));
	else if (wr_has_response(wr) && wr->flags & WR_INLINE)
		send_wr_fail(wr, IBV_WC_LOC_QP_OP_ERR, "inline-with-response",
			     "%s cannot be inline", name);
	else if (wr->length > model->max_msg_sz)
		send_wr_fail(wr, IBV_WC_LOC_LEN_ERR, "max-msg-sz",
			     "%s of %" PRIu64 " bytes; %s allows %u (max_msg_sz)", name, wr->length,
			     model->title, model->max_msg_sz);
	else if (qp->transport->datagram && wr->length > mtu_of(qp))
		send_wr_fail(wr, IBV_WC_LOC_LEN_ERR, "datagram-too-long",
			     "UD %s of %" PRIu64 " bytes; a datagram must fit the active MTU of %u",
			     name, wr->length, mtu_of(qp));
	else if (wr_has_response(wr) && wr->opcode != WR_READ && wr->length != sizeof(uint64_t))
		send_wr_fail(wr, IBV_WC_LOC_LEN_ERR, "atomic-length",
			     "%s with a %" PRIu64 "-byte buffer; the result takes exactly 8", name,
			     wr->length);
}

static void apply_faults(struct qp *qp, struct send_wr *wr)
{
	enum ibv_wc_status status = fault_work(qp, false);
	uint64_t delay = fault_read_delay(qp);

	if (status)
		send_wr_fail(wr, status, "fault-rule", "a fault rule ends this %s with %s",
			     wr_opcode_name(wr->opcode), wc_status_name(status));
	if (delay)
		wr->not_before = qp->nic->now + delay;
}

bool qp_takes_pushed_send(const struct qp *qp)
{
	return qp->state == IBV_QPS_RTS && !qp->suspended && qp->rung == NOT_RUNG &&
	       qp->req.queued < FETCH_BATCH;
}

void requester_explain_clog(struct qp *qp)
{
	qp_explain(
		qp, NOTE_MISTAKE, "unsignalled-queue-full",
		"the send queue is full of %u unsignalled requests, and only a completion frees slots; set IBV_SEND_SIGNALED on at least one request in every %u, and poll for it",
		qp->req.unsignalled, qp->req.capacity);
}

void qp_queue_send(struct qp *qp, struct send_wr *wr)
{
	struct requester *req = &qp->req;

	wr->inline_length = wr->flags & WR_INLINE ? wr->length : 0;
	wr->length = wr->inline_length + sgl_length(wr->sge, wr->num_sge);
	check_request(qp, wr);
	if (unlikely(qp->nic->faults) && qp->state == IBV_QPS_RTS && !qp->manages_keys)
		apply_faults(qp, wr);
	STAILQ_INSERT_TAIL(&req->queue, wr, link);
	req->queued++;
	req->unsignalled = wr->flags & WR_SIGNALED ? 0 : req->unsignalled + 1;
	if (unlikely(req->capacity && req->unsignalled == req->capacity) &&
	    qp->state == IBV_QPS_RTS)
		requester_explain_clog(qp);
	if (!req->sending)
		req->sending = wr;
}

static uint32_t read_limit(const struct qp *qp)
{
	/* The context holds a logarithm, so there is no way to say "none". */
	return MAX(1, qp->attr.max_rd_atomic);
}

/* `wr` has had `count` more of its PSNs sent. */
static void advance(struct turn *turn, struct send_wr *wr, uint32_t count)
{
	struct qp *qp = turn->qp;
	struct requester *req = &qp->req;
	uint32_t charge = wr->flags & WR_PACED ? 1 : count;

	if (req->next_psn != req->fresh_psn)
		qp->nic->counters[COUNTER_retransmitted_packets] += wr_has_response(wr) ? 1 : count;
	if (!requester_in_flight(req))
		req->waiting_since = qp->nic->now;
	req->next_psn = psn_add(req->next_psn, count);
	if (requester_in_flight(req) > psn_offset(req->unacked_psn, req->fresh_psn))
		req->fresh_psn = req->next_psn;
	if (wr_packet_index(wr, req->next_psn) == wr->psn_count)
		req->sending = STAILQ_NEXT(wr, link);
	turn->allowance -= MIN(turn->allowance, charge);
	window_charge(qp, charge);
}

static struct packet *add_packet(struct qp *qp, const struct send_wr *wr, enum operation operation,
				 uint32_t psn)
{
	struct packet *packet = burst_add(qp, operation, psn);

	packet->xrc_srqn = wr->xrc_srqn;
	packet->rkey = wr->rkey;
	packet->va = wr->remote_addr;
	if (unlikely(qp->transport->dynamic))
		dci_address(qp, packet);
	return packet;
}

/* A READ or an atomic is one packet. A retry asks only for the rest of a READ (IBA 9.7.6.1.2). */
static enum step send_request(struct turn *turn, struct send_wr *wr)
{
	struct qp *qp = turn->qp;
	struct requester *req = &qp->req;
	uint32_t index = wr_packet_index(wr, req->next_psn);
	uint32_t count = wr->psn_count - index;
	uint32_t in_flight = requester_in_flight(req);
	bool paced = peer_paces(qp, count);
	uint64_t offset = (uint64_t)index * qp->attr.mtu;
	struct packet *packet;

	if (req->reads >= read_limit(qp))
		return STEP_WAIT;
	if (in_flight >= req->max_in_flight || in_flight + count > PSNS_OUTSTANDING_MAX)
		return STEP_WAIT;
	if (!window_admits(qp, paced ? 1 : count))
		return STEP_WAIT_PEER;
	if (!burst_room(qp->nic->burst, 0))
		return STEP_BURST_FULL;
	packet = add_packet(qp, wr, operations[wr->opcode].only, req->next_psn);
	packet->ack_request = true;
	packet->va += offset;
	packet->dma_length = wr->length - offset;
	packet->swap_add = wr->swap_add;
	packet->compare = wr->compare;
	req->reads++;
	wr->flags = paced ? wr->flags | WR_PACED : wr->flags & ~WR_PACED;
	advance(turn, wr, count);
	return STEP_ON;
}

void requester_wait_for_page(struct qp *qp)
{
	qp->req.resume_at = qp->req.page_fault_until = qp->nic->now + PAGE_FAULT_PAUSE;
}

/* Puts the payload of `count` packets, from next_psn on, into the burst. */
static int gather(struct qp *qp, struct send_wr *wr, uint64_t offset, uint32_t length,
		  uint32_t count)
{
	struct requester *req = &qp->req;
	struct sgl sgl = requester_sgl(qp, wr);
	uint32_t copied = offset < wr->inline_length ? MIN(length, wr->inline_length - offset) : 0;
	struct refusal why;
	int err = 0;

	if (copied)
		memcpy(burst_reserve(qp->nic->burst, copied), wr->data + offset, copied);
	if (!offset || req->read_ahead_psn != req->next_psn)
		req->read_ahead.length = 0;
	if (copied < length)
		err = burst_read(&sgl, offset + copied - wr->inline_length, length - copied,
				 &req->read_ahead, &why);
	if (!err) {
		req->read_ahead_psn = psn_add(req->next_psn, count);
	} else if (err == -EAGAIN) {
		requester_wait_for_page(qp);
	} else {
		refusal_prefix(&why, "%s cannot read its buffer: ", wr_opcode_name(wr->opcode));
		send_wr_refuse(wr, IBV_WC_LOC_PROT_ERR, &why);
	}
	return err;
}

/* Cuts `length` bytes at `payload` into packets, of which the first is number `index` of `wr`. */
static void segment(struct qp *qp, const struct send_wr *wr, uint32_t index, const uint8_t *payload,
		    uint32_t length)
{
	const typeof(operations[0]) *ops = &operations[wr->opcode];
	uint32_t mtu = mtu_of(qp);
	struct packet *packet =
		add_packet(qp, wr, index ? ops->middle : ops->first, psn_add(wr->first_psn, index));
	bool last = index + packet_count(length, mtu) == wr->psn_count;

	packet->dma_length = wr->length;
	packet = burst_segment(qp, payload, length, mtu, ops->middle);
	if (last)
		packet->opcode = opcode_of(qp->transport->service,
					   wr->psn_count == 1 ? ops->only : ops->last);

	/* Whatever stopped us here may be waiting for this acknowledgement. */
	packet->ack_request = qp->transport->reliable;
	packet->imm = wr->imm;
	packet->solicited = last && wr->flags & WR_SOLICITED && wr->opcode != WR_WRITE;
	if (qp->transport->datagram)
		ud_address(qp, wr, packet);
}

/* A SEND or a WRITE. */
static enum step send_payload(struct turn *turn, struct send_wr *wr)
{
	struct qp *qp = turn->qp;
	struct requester *req = &qp->req;
	struct burst *burst = qp->nic->burst;
	uint32_t mtu = mtu_of(qp), index = wr_packet_index(wr, req->next_psn);
	uint32_t count = burst_room(burst, MIN(wr->length, mtu)), length;
	uint64_t offset = (uint64_t)index * mtu;
	const uint8_t *payload = burst_reserve(burst, 0);

	if (requester_in_flight(req) >= req->max_in_flight)
		return STEP_WAIT;
	if (!turn->allowance)
		return STEP_WAIT_PEER;
	if (qp->transport->datagram) {
		if (burst->count && memcmp(&turn->route, &wr->to.route, sizeof(turn->route)) != 0)
			return STEP_BURST_FULL;
		turn->route = wr->to.route;
	}
	if (!count)
		return STEP_BURST_FULL;
	count = MIN(MIN(count, wr->psn_count - index),
		    MIN(turn->allowance, req->max_in_flight - requester_in_flight(req)));
	if (!qp->transport->reliable)
		count = link_admit(qp->nic->link, &turn->route, MIN(wr->length, mtu), count,
				   !burst->count);
	if (!count && burst->count)
		return STEP_BURST_FULL;
	if (!count) {
		req->resume_at = qp->nic->now + PAUSE_TIME;
		return STEP_WAIT;
	}
	length = MIN(wr->length - offset, (uint64_t)count * mtu);
	if (gather(qp, wr, offset, length, count))
		return wr->status ? STEP_ON : STEP_WAIT;
	segment(qp, wr, index, payload, length);
	advance(turn, wr, count);
	return STEP_ON;
}

/* A request that sends nothing waits for those before it, which a retry might send again. */
static enum step finish_locally(struct qp *qp, struct send_wr *wr)
{
	struct refusal why;
	int applied = 0;

	if (qp->nic->burst->count)
		return STEP_BURST_FULL;
	if (wr != STAILQ_FIRST(&qp->req.queue))
		return STEP_WAIT;
	if (!wr->status && wr->opcode == WR_KEY)
		applied = key_op_apply(qp, wr->key_op, &why);
	if (applied < 0)
		send_wr_refuse(wr, IBV_WC_MW_BIND_ERR, &why);
	requester_retire(qp);
	return applied > 0 ? STEP_BURST_FULL : STEP_ON;
}

static bool may_start(struct qp *qp, const struct send_wr *wr)
{
	bool fenced = wr->flags & WR_FENCE && qp->req.reads;

	if (qp->state != IBV_QPS_RTS || fenced)
		return false;
	if (unlikely(wr->not_before > qp->nic->now)) {
		qp->req.resume_at = wr->not_before;
		return false;
	}
	return true;
}

/* The turn's route and allowance were those of the old target, so a new one takes a new turn. */
static enum step reconnect(struct qp *qp, struct send_wr *wr)
{
	if (wr != STAILQ_FIRST(&qp->req.queue))
		return STEP_WAIT;
	dci_connect_for(qp, wr);
	return STEP_BURST_FULL;
}

static enum step step(struct turn *turn)
{
	struct qp *qp = turn->qp;
	struct requester *req = &qp->req;
	struct send_wr *wr = req->sending;
	enum step result;

	if (!wr)
		return STEP_WAIT;
	if (!(wr->flags & WR_STARTED) && !may_start(qp, wr))
		return STEP_WAIT;
	if (unlikely(qp->transport->dynamic))
		dci_check_stream(qp, wr);
	if (wr->status || is_local(wr))
		return finish_locally(qp, wr);
	if (unlikely(qp->transport->dynamic) && !dci_is_connected_for(qp, wr))
		return reconnect(qp, wr);
	if (!(wr->flags & WR_STARTED)) {
		wr->first_psn = req->next_psn;
		wr->psn_count = packet_count(wr->length, mtu_of(qp));
	}
	result = wr_has_response(wr) ? send_request(turn, wr) : send_payload(turn, wr);
	if (result == STEP_ON)
		wr->flags |= WR_STARTED;
	return result;
}

static bool wants_fetch(const struct qp *qp)
{
	const struct requester *req = &qp->req;

	return req->may_fetch && !req->sending && req->queued < QUEUED_MAX &&
	       qp->state == IBV_QPS_RTS;
}

/*
 * Completes the burst's reads. If one fails, so does its request, and it is as if the packets from
 * there on had not been made. The turn began with `fresh_psn`.
 */
static bool finish_reads(struct qp *qp, uint32_t fresh_psn)
{
	struct requester *req = &qp->req;
	const struct burst *burst = qp->nic->burst;
	struct refusal why;
	unsigned int count = burst_finish_reads(qp, &why);
	const struct packet *cut = &burst->packets[burst->count];
	struct send_wr *wr = STAILQ_FIRST(&req->queue);

	if (!count)
		return true;
	while (wr_packet_index(wr, cut->psn) >= wr->psn_count)
		wr = STAILQ_NEXT(wr, link);
	refusal_prefix(&why, "%s cannot read its buffer: ", wr_opcode_name(wr->opcode));
	send_wr_refuse(wr, IBV_WC_LOC_PROT_ERR, &why);
	req->sending = wr;
	req->next_psn = cut->psn;
	req->fresh_psn = psn_distance(fresh_psn, cut->psn) > 0 ? cut->psn : fresh_psn;
	for (unsigned int i = 0; i < count; i++)
		req->reads -= !!(opcodes[cut[i].opcode].flags & (MSG_READ | MSG_ATOMIC));
	return false;
}

bool requester_send(struct qp *qp)
{
	struct requester *req = &qp->req;
	struct turn turn = { .qp = qp, .route = qp->attr.route };
	enum step last = STEP_WAIT;
	uint32_t fresh_psn = req->fresh_psn;
	bool sent;

	if (wants_fetch(qp)) {
		struct refusal why;
		int more = qp->nic->engine->fetch_send(qp, FETCH_BATCH, &why);

		if (more < 0) {
			qp_fail(qp, IBV_EVENT_QP_FATAL, &why);
			return false;
		}
		req->may_fetch = more;
	}
	turn.allowance = window_room(qp);
	if (!req->resume_at)
		while ((last = step(&turn)) == STEP_ON)
			;
	/* The next turn retires a request that has failed here. */
	if (unlikely(!finish_reads(qp, fresh_psn)))
		last = STEP_BURST_FULL;
	sent = qp->nic->burst->count;
	requester_arm_timer(qp);
	window_end_turn(qp, last == STEP_WAIT_PEER, sent);
	burst_send(qp, &turn.route);
	if (!qp->transport->reliable) {
		/* What has been sent is complete, and no response will bring the next turn. */
		requester_acknowledge(qp, req->next_psn);
		if (sent && req->sending)
			return true;
	}
	return last == STEP_BURST_FULL || wants_fetch(qp);
}

const char *requester_waiting(const struct qp *qp)
{
	const struct requester *req = &qp->req;
	const struct send_wr *wr = req->sending;

	if (req->rnr_wait || req->rnr_retries)
		return "its peer has no receive posted (RNR)";
	if (req->resume_at && wr && wr->not_before == req->resume_at)
		return "a fault rule delays the reading of its buffers";
	if (req->resume_at && req->resume_at == req->page_fault_until)
		return "it waits for a page fault in an on-demand region";
	if (req->resume_at)
		return "it is paused, because its peer's socket is full";
	if (qp->congestion.rate && timer_running(&qp->pace))
		return "CNPs have lowered its rate";
	if (qp->request_shaper && timer_running(&qp->pace))
		return "its scheduling element holds it back";
	if (req->timeouts || req->gaps)
		return "its peer does not answer, and it is retrying";
	if (qp->share.window_wait.queued)
		return "the window that it shares with other QPs to the same address is full";
	if (wr && qp->transport->dynamic && !dci_is_connected_for(qp, wr))
		return "its next request is for another target or stream, and waits for the earlier ones";
	if (wr && qp->state == IBV_QPS_SQD)
		return "it is in SQD";
	if (wr && wr->flags & WR_FENCE && req->reads)
		return "a fence waits for earlier READs and atomics";
	if (wr && wr_has_response(wr) && req->reads >= read_limit(qp))
		return "max_rd_atomic READs and atomics are outstanding";
	if (requester_in_flight(req) && !qp->attr.timeout)
		return "it waits for a response, and with timeout 0 will never retry";
	return requester_in_flight(req) ? "it waits for a response" : NULL;
}
