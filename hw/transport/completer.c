#include <inttypes.h>

#include "hw/core/cq.h"
#include "hw/core/qp.h"
#include "hw/engine/engine.h"
#include "hw/transport/dc.h"
#include "hw/transport/window.h"

#define IN_FLIGHT_MIN 8
#define RNR_RETRY_FOREVER 7
#define FLUSH_BATCH 128
/* A wait that people notice. */
#define SLOW_RETRY (250 * MSEC)

/*
 * Another daemon can be off the CPU for longer than any NIC takes. So the last try waits at least
 * this long, the one before it half as long, and so on.
 */
#define LAST_TRY_OVER_UDP (250 * MSEC)

/* The RNR timer codes of IBA 9.7.5.2.8, in units of 10 us. */
static const uint32_t rnr_delays[32] = {
	65536, 1,    2,	   3,	 4,    6,     8,     12,    16,	   24,	  32,
	48,    64,   96,   128,	 192,  256,   384,   512,   768,   1024,  1536,
	2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
};

static void count_error(struct nic *nic, enum ibv_wc_status status)
{
	static const enum counter counters[] = {
		[IBV_WC_WR_FLUSH_ERR] = COUNTER_req_cqe_flush_error,
		[IBV_WC_REM_INV_REQ_ERR] = COUNTER_req_remote_invalid_request,
		[IBV_WC_REM_ACCESS_ERR] = COUNTER_req_remote_access_errors,
		[IBV_WC_RETRY_EXC_ERR] = COUNTER_req_transport_retries_exceeded,
		[IBV_WC_RNR_RETRY_EXC_ERR] = COUNTER_req_rnr_retries_exceeded,
	};

	nic_count(nic, COUNTER_req_cqe_error);
	if (status < ARRAY_SIZE(counters) && counters[status])
		nic_count(nic, counters[status]);
}

static void complete_oldest(struct qp *qp, enum ibv_wc_status status)
{
	struct requester *req = &qp->req;
	struct send_wr *wr = STAILQ_FIRST(&req->queue);

	if (req->sending == wr)
		req->sending = STAILQ_NEXT(wr, link);
	STAILQ_REMOVE_HEAD(&req->queue, link);
	req->queued--;
	if (status)
		count_error(qp->nic, status);
	if (status || wr->flags & WR_SIGNALED) {
		struct completion completion = {
			.qp = qp,
			.status = status,
			.opcode = wr->opcode,
			.index = wr->index,
			.native_opcode = wr->native_opcode,
			.byte_len = wr->length,
			.data = !status && wr->flags & WR_TO_CQE ? wr->data : NULL,
		};

		cq_complete(qp->send_cq, &completion);
	}
	send_wr_free(wr);
}

static void forget_outstanding(struct qp *qp)
{
	struct requester *req = &qp->req;

	req->unacked_psn = req->next_psn = req->fresh_psn;
	req->resume_at = 0;
	req->split.length = 0;
	timer_stop(&qp->nic->timers, &req->timer);
	window_withdraw(qp);
}

/* The other streams of a DC initiator go on, over a new connection. */
static void flush_started(struct qp *qp)
{
	struct requester *req = &qp->req;

	while (req->queued && STAILQ_FIRST(&req->queue)->flags & WR_STARTED)
		complete_oldest(qp, IBV_WC_WR_FLUSH_ERR);
	forget_outstanding(qp);
	req->reads = req->timeouts = req->gaps = req->rnr_retries = 0;
	req->rnr_wait = req->gap_retried = false;
	req->unsignalled = 0;
	qp_schedule(qp);
}

void requester_retire(struct qp *qp)
{
	const struct send_wr *wr = STAILQ_FIRST(&qp->req.queue);
	enum ibv_wc_status status = wr->status;
	enum stream_error error = STREAM_FAILS_QP;

	if (!status) {
		complete_oldest(qp, status);
		requester_check_drained(qp);
		return;
	}
	qp_report_request(qp, status, wr->why);
	if (qp->transport->dynamic)
		error = dci_fail_stream(qp, wr->to.dc_stream);
	complete_oldest(qp, status);
	if (error == STREAM_FAILS_QP)
		qp_set_state(qp, qp->transport->send_error_state);
	else if (error == STREAM_FAILS_ALONE)
		flush_started(qp);
}

void requester_flush(struct qp *qp)
{
	struct requester *req = &qp->req;
	unsigned int flushed = 0;
	int more = qp->send_cq != NULL;
	struct refusal ignored;

	/* A flush goes by the record, and needs no doorbell. */
	qp->rung = RUNG_ASSUMED;
	for (int fetched = 0; req->queued || (more > 0 && fetched < FLUSH_MAX);) {
		if (req->queued) {
			complete_oldest(qp, IBV_WC_WR_FLUSH_ERR);
			flushed++;
		} else {
			more = qp->nic->engine->fetch_send(qp, FLUSH_BATCH, &ignored);
			fetched += FLUSH_BATCH;
		}
	}
	if (flushed)
		qp_explain(qp, NOTE_ROUTINE, "sends-flushed",
			   "%u sends end with IBV_WC_WR_FLUSH_ERR: the QP is in %s", flushed,
			   qp_state_name(qp->state));
	req->may_fetch = false;
	forget_outstanding(qp);
}

bool qp_draining(const struct qp *qp)
{
	const struct send_wr *oldest = STAILQ_FIRST(&qp->req.queue);

	return qp->state == IBV_QPS_SQD && oldest && oldest->flags & WR_STARTED;
}

void requester_check_drained(struct qp *qp)
{
	if (qp->state != IBV_QPS_SQD || qp->req.drained || qp_draining(qp))
		return;
	qp->req.drained = true;
	if (qp->attr.notify_drained) {
		nic_sync(qp->nic);
		qp_raise(qp, IBV_EVENT_SQ_DRAINED);
	}
}

/* IBA 9.7.6.1.3. */
static uint64_t ack_timeout(const struct qp *qp)
{
	return UINT64_C(4096) << qp->attr.timeout;
}

static uint64_t response_deadline(const struct qp *qp)
{
	const struct requester *req = &qp->req;
	uint64_t timeout = ack_timeout(qp);

	if (!qp->attr.timeout || req->next_psn == req->unacked_psn || !qp->transport->reliable)
		return NEVER;
	if (qp->share.peer && req->timeouts <= qp->attr.retry_cnt)
		timeout = MAX(timeout, LAST_TRY_OVER_UDP >> (qp->attr.retry_cnt - req->timeouts));
	return req->waiting_since + timeout;
}

void requester_arm_timer(struct qp *qp)
{
	struct requester *req = &qp->req;
	uint64_t due = response_deadline(qp);
	uint64_t present = timer_running(&req->timer) ? req->timer.due : NEVER;

	if (req->resume_at)
		due = MIN(due, req->resume_at);
	if (due < present)
		timer_start(&qp->nic->timers, &req->timer, due);
}

/* Sends again from the oldest PSN that has no response. */
static void go_back(struct qp *qp)
{
	struct requester *req = &qp->req;

	window_withdraw(qp);
	req->next_psn = req->unacked_psn;
	req->sending = STAILQ_FIRST(&req->queue);
	req->reads = 0;
}

/* What can be seen from here of why the peer does not answer. */
static const char *silence_hint(const struct qp *qp)
{
	struct nic *nic = qp->nic;
	const struct qp *peer = id_table_get(&nic->qps, qp->attr.dest_qpn);

	if (nic->port_down)
		return "the port is down";
	if (qp->attr.mtu > nic->port->mtu && STAILQ_FIRST(&qp->req.queue)->length > nic->port->mtu)
		return "path_mtu is above the port's active MTU, so full packets are dropped";
	if (nic->faults && nic->counters[COUNTER_fault_drops])
		return "a fault rule drops packets";
	if (!link_loops_back(nic->link, &qp->attr.route))
		return qp->transport->dynamic ? "check the target's GID, number and DC key" :
						"check the peer's GID, QP number, PSN and state";
	if (!peer)
		return "there is no such QP";
	if (peer->state < IBV_QPS_RTR)
		return "that QP has not reached RTR";
	if (peer->state == IBV_QPS_ERR)
		return "that QP is in ERR";
	if (qp->transport->dynamic)
		return dci_silence_hint(qp, peer) ?: "its connection has failed at that target";
	if (peer->attr.dest_qpn != qp->qpn ||
	    !gid_equal(&peer->attr.route.dst, &qp->attr.route.src))
		return "that QP is connected to another QP number or GID";
	return "check that its rq_psn was this QP's sq_psn";
}

static void retry(struct qp *qp, uint8_t *used)
{
	struct requester *req = &qp->req;
	struct send_wr *wr = STAILQ_FIRST(&req->queue);

	if (*used >= qp->attr.retry_cnt) {
		send_wr_fail(wr, IBV_WC_RETRY_EXC_ERR, "retry-exceeded",
			     "%s got no response from QP %#x at %s (retry_cnt %u, timeout %u): %s",
			     wr_opcode_name(wr->opcode), qp->attr.dest_qpn,
			     gid_format(&qp->attr.route.dst).text, qp->attr.retry_cnt,
			     qp->attr.timeout, silence_hint(qp));
		requester_retire(qp);
		return;
	}
	++*used;
	req->max_in_flight = MAX(IN_FLIGHT_MIN, req->max_in_flight / 2);
	go_back(qp);
	qp_schedule(qp);
}

/* On this NIC, a response can be late only because other QPs have had their turns first. */
static bool response_is_queued(const struct qp *qp)
{
	const struct qp *peer = id_table_get(&qp->nic->qps, qp->attr.dest_qpn);

	if (peer && peer->type == QP_DC_TARGET)
		peer = dct_find_responder(peer, &qp->attr.route.src, qp->qpn);
	if (qp->share.peer || !peer || !peer->resp.response_count)
		return false;
	return peer->runnable.queued || timer_running(&peer->pace);
}

/* rdma_cm's default timeout is about a second, which makes a short test with losses look hung. */
static void explain_slow_retry(struct qp *qp)
{
	uint64_t waited = qp->nic->now - qp->req.waiting_since;
	bool rule_drops = qp->nic->faults && qp->nic->counters[COUNTER_fault_drops];

	if (!rule_drops || waited < SLOW_RETRY || qp->req.slow_retry_explained)
		return;
	qp->req.slow_retry_explained = true;
	qp_explain(
		qp, NOTE_HINT, "slow-retry",
		"each dropped packet that nothing follows costs %" PRIu64
		" ms, as on a card, since the QP's timeout is %u; under rdma_cm, RDMA_OPTION_ID_ACK_TIMEOUT lowers it",
		waited / MSEC, qp->attr.timeout);
}

void requester_timer(struct timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, req.timer);
	struct requester *req = &qp->req;
	uint64_t now = qp->nic->now;

	if (req->resume_at && req->resume_at <= now) {
		req->resume_at = 0;
		req->rnr_wait = false;
		qp_schedule(qp);
	}
	if (response_deadline(qp) <= now) {
		if (qp->suspended || response_is_queued(qp)) {
			req->waiting_since = now;
		} else {
			nic_count(qp->nic, COUNTER_local_ack_timeout_err);
			explain_slow_retry(qp);
			req->gap_retried = false;
			/* A QP whose remote end is gone then takes little from the others. */
			req->max_in_flight = IN_FLIGHT_MIN;
			retry(qp, &req->timeouts);
		}
	}
	requester_arm_timer(qp);
}

/* `count` more PSNs of the oldest request have had their response. */
static void progress(struct qp *qp, const struct send_wr *wr, uint32_t count)
{
	struct requester *req = &qp->req;

	req->unacked_psn = psn_add(req->unacked_psn, count);
	req->max_in_flight = MIN(IN_FLIGHT_MAX, req->max_in_flight + count);
	req->timeouts = req->gaps = req->rnr_retries = 0;
	req->gap_retried = false;
	req->waiting_since = qp->nic->now;
	if (wr_packet_index(wr, req->unacked_psn) == wr->psn_count)
		requester_retire(qp);
	/* Responses to an earlier try can overtake a retry. */
	if (requester_in_flight(req) > psn_offset(req->unacked_psn, req->fresh_psn)) {
		go_back(qp);
		qp_schedule(qp);
	}
}

bool requester_acknowledge(struct qp *qp, uint32_t psn)
{
	struct requester *req = &qp->req;

	while (req->queued && req->unacked_psn != psn) {
		const struct send_wr *wr = STAILQ_FIRST(&req->queue);
		uint32_t count = psn_offset(req->unacked_psn, psn);
		uint32_t left = wr->psn_count - wr_packet_index(wr, req->unacked_psn);

		if (wr_has_response(wr))
			return false;
		progress(qp, wr, MIN(count, left));
	}
	return true;
}

/* A sequence error NAK, or a response that shows an earlier one to be lost (IBA 9.7.6.1). */
static void retry_gap(struct qp *qp, enum counter counter)
{
	if (qp->req.gap_retried || qp->req.rnr_wait)
		return;
	nic_count(qp->nic, counter);
	qp->req.gap_retried = true;
	retry(qp, &qp->req.gaps);
}

static void receive_rnr(struct qp *qp, struct send_wr *wr, uint8_t code)
{
	struct requester *req = &qp->req;
	bool takes_receive = wr->opcode != WR_WRITE && !wr_has_response(wr);

	if (req->rnr_wait)
		return;
	nic_count(qp->nic, COUNTER_rnr_nak_retry_err);
	if (qp->attr.rnr_retry != RNR_RETRY_FOREVER && req->rnr_retries == qp->attr.rnr_retry) {
		send_wr_fail(
			wr, IBV_WC_RNR_RETRY_EXC_ERR, "rnr-retry-exceeded",
			"%s found %s on QP %#x at %s (rnr_retry %u; 7 waits for ever; under rdma_cm it is the rnr_retry_count that the peer gave rdma_connect or rdma_accept)",
			wr_opcode_name(wr->opcode),
			takes_receive ? "no receive posted" : "a slow page fault",
			qp->attr.dest_qpn, gid_format(&qp->attr.route.dst).text,
			qp->attr.rnr_retry);
		requester_retire(qp);
		return;
	}
	if (!req->rnr_retries)
		req->rnr_since = qp->nic->now;
	if (takes_receive && has_become_a_hang(&req->rnr_since, qp->nic->now))
		qp_explain(
			qp, NOTE_HINT, "peer-not-ready",
			"%s has waited %d s for a receive to be posted on QP %#x at %s, and rnr_retry %u lets it wait on",
			wr_opcode_name(wr->opcode), HANG_SECONDS, qp->attr.dest_qpn,
			gid_format(&qp->attr.route.dst).text, qp->attr.rnr_retry);
	req->rnr_retries = MIN(req->rnr_retries + 1, RNR_RETRY_FOREVER);
	req->timeouts = req->gaps = 0;
	req->rnr_wait = true;
	req->resume_at = qp->nic->now + rnr_delays[code] * (10 * USEC);
	req->max_in_flight = IN_FLIGHT_MIN;
	go_back(qp);
}

/* A NAK gives no reason, but a peer on this NIC has just failed with one. */
static const char *peer_error(const struct qp *qp)
{
	const struct qp *peer = id_table_get(&qp->nic->qps, qp->attr.dest_qpn);
	bool is_ours = peer && link_loops_back(qp->nic->link, &qp->attr.route) &&
		       peer->attr.dest_qpn == qp->qpn;

	return is_ours && peer->last_error ? peer->last_error->text : NULL;
}

/* The statuses are those of IBA 9.9.2. */
static void receive_nak(struct qp *qp, struct send_wr *wr, uint8_t syndrome)
{
	const char *name = wr_opcode_name(wr->opcode);
	struct gid_text addr = gid_format(&qp->attr.route.dst);
	uint32_t qpn = qp->attr.dest_qpn;

	if (syndrome == NAK_REMOTE_ACCESS && wr->opcode == WR_SEND_INV)
		send_wr_fail(wr, IBV_WC_REM_ACCESS_ERR, "remote-invalidate-refused",
			     "QP %#x at %s refused to invalidate key %#x", qpn, addr.text, wr->imm);
	else if (syndrome == NAK_REMOTE_ACCESS)
		send_wr_fail(wr, IBV_WC_REM_ACCESS_ERR, "remote-access-error",
			     "%s of %" PRIu64 " bytes at %#" PRIx64
			     " was refused by QP %#x at %s: rkey %#x does not allow it; %s%s",
			     name, wr->length, wr->remote_addr, qpn, addr.text, wr->rkey,
			     peer_error(qp) ? "that QP " : "",
			     peer_error(qp) ?: "the peer's own line says why");
	else if (syndrome == NAK_INVALID_REQUEST)
		send_wr_fail(
			wr, IBV_WC_REM_INV_REQ_ERR, "remote-invalid-request",
			"%s of %" PRIu64
			" bytes is an invalid request to QP %#x at %s: check its access flags, max_dest_rd_atomic, path MTU and receive size, and an atomic's alignment",
			name, wr->length, qpn, addr.text);
	else if (syndrome == NAK_REMOTE_OPERATION)
		send_wr_fail(wr, IBV_WC_REM_OP_ERR, "remote-operation-error",
			     "%s failed at QP %#x at %s, most likely on its receive's lkey", name,
			     qpn, addr.text);
	else
		send_wr_fail(wr, IBV_WC_BAD_RESP_ERR, "reserved-syndrome",
			     "%s got the reserved syndrome %#x from %s", name, syndrome, addr.text);
	requester_retire(qp);
}

/* `psn` is that of the first packet. */
static int write_response(struct qp *qp, const struct send_wr *wr, uint32_t psn, const void *data,
			  uint32_t length, struct refusal *why)
{
	struct requester *req = &qp->req;
	struct sgl sgl = requester_sgl(qp, wr);
	uint64_t offset = (uint64_t)wr_packet_index(wr, psn) * qp->attr.mtu;
	int err;

	if (!journal_begin_response(qp, wr, psn))
		return 0;
	if (wr->opcode == WR_READ)
		err = words_write(&sgl, &req->split, offset, data, length,
				  offset + length == wr->length, why);
	else
		err = sgl_write(&sgl, 0, data, length, DMA_COPY, why);
	journal_end(qp->nic);
	return err;
}

/* False if the response must be asked for again, once a page fault has been served. */
static bool place_response(struct qp *qp, struct send_wr *wr, uint32_t psn, const void *data,
			   uint32_t length)
{
	struct sgl sgl = requester_sgl(qp, wr);
	struct refusal why;
	int err;

	if (wr->flags & WR_TO_CQE) {
		err = sgl_check(&sgl, wr->length, &why);
		if (length)
			memcpy(wr->data + (uint64_t)wr_packet_index(wr, psn) * qp->attr.mtu, data,
			       length);
	} else {
		err = write_response(qp, wr, psn, data, length, &why);
	}
	if (err == -EAGAIN) {
		qp->req.timeouts = qp->req.gaps = 0;
		qp->req.gap_retried = true;
		go_back(qp);
		requester_wait_for_page(qp);
		return false;
	}
	if (err) {
		refusal_prefix(&why, "%s cannot write its buffer: ", wr_opcode_name(wr->opcode));
		send_wr_refuse(wr, IBV_WC_LOC_PROT_ERR, &why);
	}
	return true;
}

static bool is_response_to(const struct send_wr *wr, const struct opcode_desc *desc)
{
	if (desc->flags & MSG_READ)
		return wr->opcode == WR_READ;
	return wr->opcode == WR_CMP_SWAP || wr->opcode == WR_FETCH_ADD;
}

/* A READ response or an atomic's result, for the oldest PSN. */
static void receive_data(struct qp *qp, struct send_wr *wr, const struct packet *packet)
{
	struct requester *req = &qp->req;
	const struct opcode_desc *desc = &opcodes[packet->opcode];
	uint32_t index = wr_packet_index(wr, packet->psn);
	uint64_t offset = (uint64_t)index * qp->attr.mtu;
	uint32_t expected = MIN(wr->length - offset, qp->attr.mtu);
	bool is_last_due = index + 1 == wr->psn_count;
	bool taken = true;

	if (!is_response_to(wr, desc) || (is_last_due && !(desc->flags & MSG_LAST)))
		send_wr_fail(wr, IBV_WC_BAD_RESP_ERR, "wrong-response", "%s was answered with %s",
			     wr_opcode_name(wr->opcode), desc->name);
	else if (wr->opcode != WR_READ)
		taken = place_response(qp, wr, packet->psn, &packet->original,
				       sizeof(packet->original));
	else if (packet->length != expected)
		send_wr_fail(
			wr, IBV_WC_LOC_LEN_ERR, "wrong-response-length",
			"RDMA READ got a response of %u bytes where %u were due; both QPs need the same path MTU, %u here",
			packet->length, expected, qp->attr.mtu);
	else
		taken = place_response(qp, wr, packet->psn, packet->payload, expected);
	if (!taken)
		return;
	if (wr->status) {
		requester_retire(qp);
		return;
	}
	if (req->reads && desc->flags & MSG_LAST)
		req->reads--;
	progress(qp, wr, 1);
}

static void take_response(struct qp *qp, const struct packet *packet)
{
	struct requester *req = &qp->req;
	bool is_ack = (packet->opcode & ~SERVICE_MASK) == OP_ACK;
	uint8_t kind = packet->syndrome & AETH_KIND_MASK;
	bool positive = is_ack && kind == AETH_ACK;
	/* Any response acknowledges what came before its PSN, and an ACK that PSN too. */
	uint32_t acked = psn_add(packet->psn, positive);
	struct send_wr *wr;

	if (psn_offset(req->unacked_psn, acked) > psn_offset(req->unacked_psn, req->fresh_psn)) {
		nic_count(qp->nic, COUNTER_rx_stale_response);
		return;
	}
	if (!requester_acknowledge(qp, acked)) {
		retry_gap(qp, COUNTER_implied_nak_seq_err);
		return;
	}
	wr = STAILQ_FIRST(&req->queue);
	if (positive || req->unacked_psn == req->fresh_psn)
		return;
	if (!is_ack)
		receive_data(qp, wr, packet);
	else if (kind == AETH_RNR)
		receive_rnr(qp, wr, packet->syndrome & AETH_VALUE_MASK);
	else if (packet->syndrome == NAK_SEQUENCE)
		retry_gap(qp, COUNTER_packet_seq_err);
	else
		receive_nak(qp, wr, packet->syndrome);
}

/* How many of its packets, or of the responses that it has made room for, are on their way. */
static uint32_t packets_in_window(const struct requester *req)
{
	const struct send_wr *oldest = STAILQ_FIRST(&req->queue);
	uint32_t in_flight = requester_in_flight(req);

	if (!in_flight || !(oldest->flags & WR_PACED))
		return in_flight;
	return in_flight - (oldest->psn_count - wr_packet_index(oldest, req->unacked_psn)) + 1;
}

static void resume_after_response(struct qp *qp)
{
	struct requester *req = &qp->req;

	window_answered(qp, packets_in_window(req));
	requester_arm_timer(qp);
	if (req->sending || req->may_fetch)
		qp_schedule(qp);
}

void requester_receive(struct qp *qp, const struct packet *packet)
{
	bool is_middle = (packet->opcode & ~SERVICE_MASK) == OP_READ_RESPONSE_MIDDLE;

	take_response(qp, packet);
	/* One packet from the middle of a READ frees nothing that is worth a turn. */
	if (is_middle && !qp->req.gap_retried)
		window_answered(qp, packets_in_window(&qp->req));
	else
		resume_after_response(qp);
}

bool requester_receive_run(struct qp *qp, const struct packet *first, uint32_t count)
{
	struct requester *req = &qp->req;
	struct send_wr *wr = STAILQ_FIRST(&req->queue);
	struct refusal ignored;
	uint32_t index;

	if (first->psn != req->unacked_psn || requester_in_flight(req) <= count)
		return false;
	if (wr->opcode != WR_READ || wr->status || wr->flags & WR_TO_CQE)
		return false;
	index = wr_packet_index(wr, first->psn);
	if (index + count >= wr->psn_count)
		return false;
	if (write_response(qp, wr, first->psn, first->payload, count * first->length, &ignored))
		return false;
	progress(qp, wr, count);
	resume_after_response(qp);
	return true;
}
