#include "hw/transport/connected.h"

#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/transport/burst.h"
#include "hw/transport/execute.h"
#include "hw/transport/placement.h"
#include "hw/transport/receive.h"
#include "hw/transport/response.h"

static void count_verdict(struct nic *nic, enum request_verdict verdict)
{
	if (verdict == VERDICT_BAD_OPCODE)
		nic_count(nic, COUNTER_rx_bad_opcode);
	else if (verdict == VERDICT_BAD_LENGTH)
		nic_count(nic, COUNTER_rx_bad_length);
	else if (verdict == VERDICT_ACCESS_DENIED)
		nic_count(nic, COUNTER_resp_remote_access_errors);
}

static void fail_receive(struct qp *qp, struct request_packet *request)
{
	struct completion completion = receive_completion(request->packet, 0);

	refusal_prefix(request->why,
		       "the receive for its peer's %s fails: ", wr_opcode_name(completion.opcode));
	qp_report_request(qp, request->receive_status, request->why);
	completion.status = request->receive_status;
	receive_complete(qp, &completion);
	qp_set_state(qp, IBV_QPS_ERR);
}

/* Only the packet that has the immediate data shows that a WRITE takes a receive. */
static bool take_receive_of_write(struct qp *qp, const struct request_packet *request)
{
	if (!(request->opcode->flags & MSG_WRITE) || !(request->opcode->headers & HDR_IMM))
		return false;
	return qp->resp.recv || receive_try_take(qp);
}

/* The responder's errors, and the NAK and the event for each, are those of IBA 9.9.3. */
static void rc_fail_request(struct qp *qp, struct request_packet *request)
{
	enum request_verdict verdict = request->why->code;
	bool too_long = request->receive_status == IBV_WC_LOC_LEN_ERR;
	bool denied = verdict == VERDICT_ACCESS_DENIED;

	count_verdict(qp->nic, verdict);
	qp->resp.failing = true;
	if (verdict == VERDICT_RECEIVE_FAILED) {
		response_nak(qp, too_long ? NAK_INVALID_REQUEST : NAK_REMOTE_OPERATION);
		fail_receive(qp, request);
		return;
	}
	response_nak(qp, denied ? NAK_REMOTE_ACCESS : NAK_INVALID_REQUEST);
	if (denied && take_receive_of_write(qp, request)) {
		request->receive_status = IBV_WC_LOC_ACCESS_ERR;
		fail_receive(qp, request);
		return;
	}
	refusal_prefix(request->why, "refused %s from QP %#x at %s: ", request->opcode->name,
		       qp->attr.dest_qpn, gid_format(&qp->attr.route.dst).text);
	qp_fail(qp, denied ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR, request->why);
}

static void rc_execute(struct qp *qp, struct request_packet *request)
{
	if (!execute_request(qp, request))
		return;
	switch (request->why->code) {
	case VERDICT_NOT_READY:
		/* IBA 9.7.5.2.8. */
		response_nak(qp, AETH_RNR | qp->attr.min_rnr_timer);
		qp_explain(qp, NOTE_ROUTINE, "rnr-nak", "RNR NAK for %s: %s", request->opcode->name,
			   request->why->text);
		break;
	case VERDICT_NO_MEMORY:
		/* Nothing has been done, so the request may come again like one that was lost. */
		qp_report(qp, request->why);
		break;
	default:
		rc_fail_request(qp, request);
	}
}

/* A duplicate READ is read again, if it could be a part of one that was taken (C9-105). */
static void rc_repeat_read(struct qp *qp, const struct request_packet *request)
{
	const struct packet *packet = request->packet;
	uint32_t psns_taken = psn_offset(packet->psn, qp->resp.expected_psn);
	struct response read = response_to_read(packet, qp->pd);

	if (!(qp->attr.access & IBV_ACCESS_REMOTE_READ))
		return;
	if (packet_count(packet->dma_length, qp->attr.mtu) > psns_taken)
		return;
	if (request->opcode->headers & HDR_XRCETH) {
		const struct srq *srq = srq_find_xrc(qp, packet->xrc_srqn);

		if (!srq)
			return;
		read.pd = srq->pd;
	}
	response_repeat(qp, &read);
}

/* Its effects have happened once, and only the response is repeated (IBA 9.7.5.1.4). */
static void rc_answer_duplicate(struct qp *qp, const struct request_packet *request)
{
	struct response atomic = { .psn = request->packet->psn, .is_atomic = true };

	nic_count(qp->nic, COUNTER_duplicate_request);
	if (request->opcode->flags & MSG_READ)
		rc_repeat_read(qp, request);
	else if (!(request->opcode->flags & MSG_ATOMIC))
		response_ack(qp);
	else if (response_recall_atomic(qp, atomic.psn, &atomic.original))
		response_repeat(qp, &atomic);
}

/* A PSN is the expected one, a duplicate, or past a gap that earns one NAK (IBA 9.7.4.1). */
static void rc_take_request(struct qp *qp, struct request_packet *request)
{
	int32_t ahead = psn_distance(qp->resp.expected_psn, request->packet->psn);

	if (!ahead) {
		rc_execute(qp, request);
	} else if (ahead < 0) {
		rc_answer_duplicate(qp, request);
	} else if (!qp->resp.discarding) {
		qp_drop(qp, COUNTER_out_of_sequence, NOTE_ROUTINE, "out-of-sequence",
			"got PSN %#x where %#x was due, and asks for it again",
			request->packet->psn, qp->resp.expected_psn);
		response_nak(qp, NAK_SEQUENCE);
	}
}

/* Whether this packet is the first sign that part of a message was lost. */
static bool uc_shows_loss(const struct responder *resp, const struct request_packet *request)
{
	bool starts_message = request->opcode->flags & MSG_FIRST;

	if (resp->message)
		return starts_message || request->packet->psn != resp->expected_psn;
	return !starts_message && !resp->discarding;
}

static void uc_discard_message(struct qp *qp)
{
	qp->resp.discarding = true;
	responder_abandon_message(qp);
}

/* UC drops what is left of a broken message, and starts again at any first packet (IBA 9.8.2). */
static void uc_take_request(struct qp *qp, struct request_packet *request)
{
	bool starts_message = request->opcode->flags & MSG_FIRST;

	if (uc_shows_loss(&qp->resp, request)) {
		qp_drop(qp, COUNTER_out_of_sequence, NOTE_MISTAKE, "uc-out-of-sequence",
			"dropped a message: got PSN %#x where %#x was due, and UC does not retry",
			request->packet->psn, qp->resp.expected_psn);
		uc_discard_message(qp);
	}
	if (!qp->resp.message && !starts_message)
		return;
	if (!execute_request(qp, request))
		return;
	if (request->why->code == VERDICT_RECEIVE_FAILED) {
		fail_receive(qp, request);
		return;
	}
	count_verdict(qp->nic, request->why->code);
	qp_explain(qp, NOTE_MISTAKE, "uc-message-dropped",
		   "dropped %s, and the rest of its message: %s", request->opcode->name,
		   request->why->text);
	uc_discard_message(qp);
}

static bool continues_run(const struct packet *first, const struct packet *next)
{
	const struct packet *previous = next - 1;
	bool same_headers = next->opcode == first->opcode && next->dest_qpn == first->dest_qpn &&
			    next->src_qpn == first->src_qpn && next->pkey == first->pkey &&
			    !next->ack_request;
	bool adjoins = next->length == first->length &&
		       next->payload == previous->payload + previous->length;

	return same_headers && adjoins && next->psn == psn_add(previous->psn, 1);
}

/*
 * Like receive offload in a network stack: full middle packets that differ only in their PSNs, and
 * whose payloads follow each other in memory, can be placed with one walk of the key and the MTT.
 */
static unsigned int count_run(const struct qp *qp, const struct packet *first, unsigned int count)
{
	bool is_middle = !(opcodes[first->opcode].flags & (MSG_FIRST | MSG_LAST));
	unsigned int run = 1;

	if (!is_middle || first->ack_request || first->length != qp->attr.mtu)
		return 1;
	/* A trace shows each packet. */
	if (unlikely(qp->nic->tracing))
		return 1;
	while (run < count && continues_run(first, &first[run]))
		run++;
	return run;
}

typedef void request_taker(struct qp *qp, struct request_packet *request);

static unsigned int receive_requests(struct qp *qp, const struct packet *packets,
				     unsigned int count, request_taker *take)
{
	unsigned int run = count_run(qp, packets, count);
	struct refusal why;
	struct request_packet request = {
		.packet = packets,
		.opcode = &opcodes[packets->opcode],
		.why = &why,
	};

	if (run > 1 && place_run(qp, packets, run))
		return run;
	if (unlikely(qp->state == IBV_QPS_RTR && !qp->established)) {
		qp->established = true;
		qp_raise(qp, IBV_EVENT_COMM_EST);
	}
	take(qp, &request);
	return 1;
}

static unsigned int receive_responses(struct qp *qp, const struct packet *packets,
				      unsigned int count)
{
	unsigned int run = count_run(qp, packets, count);

	if (run > 1 && requester_receive_run(qp, packets, run))
		return run;
	requester_receive(qp, packets);
	return 1;
}

/* IBA 9.6.1.2. */
static bool is_from_peer(struct qp *qp, const struct route *route, const struct packet *packet)
{
	bool right_address = gid_equal(&route->src, &qp->attr.route.dst);

	if (right_address && route->roce_v1 == qp->attr.route.roce_v1)
		return true;
	if (right_address)
		qp_drop(qp, COUNTER_rx_bad_source_address, NOTE_MISTAKE, "roce-versions-differ",
			"dropped %s from %s: it is RoCE v%d, and this QP's GID is not; give both ends a GID index of one version",
			opcodes[packet->opcode].name, gid_format(&route->src).text,
			route->roce_v1 ? 1 : 2);
	else
		qp_drop(qp, COUNTER_rx_bad_source_address, NOTE_MISTAKE, "wrong-source",
			"dropped %s from %s: the QP is connected to %s",
			opcodes[packet->opcode].name, gid_format(&route->src).text,
			gid_format(&qp->attr.route.dst).text);
	return false;
}

unsigned int rc_receive(struct qp *qp, const struct route *route, const struct packet *packets,
			unsigned int count)
{
	if (!is_from_peer(qp, route, packets))
		return 1;
	if (opcodes[packets->opcode].flags & MSG_RESPONSE)
		return receive_responses(qp, packets, count);
	return receive_requests(qp, packets, count, rc_take_request);
}

unsigned int uc_receive(struct qp *qp, const struct route *route, const struct packet *packets,
			unsigned int count)
{
	if (!is_from_peer(qp, route, packets))
		return 1;
	return receive_requests(qp, packets, count, uc_take_request);
}
