#include "hw/transport/response.h"

#include <stdlib.h>

#include "hw/core/qp.h"
#include "hw/mem/mkey.h"
#include "hw/transport/burst.h"
#include "hw/transport/pacing.h"
#include "util/shortage.h"

/* Duplicates are not held against max_dest_rd_atomic, so they need a bound of their own. */
#define RESPONSES_MAX 512

struct atomic_result {
	uint32_t psn;
	uint64_t original;
};

static void set_acking(struct qp *qp, bool acking)
{
	if (acking && !qp->resp.acking)
		TAILQ_INSERT_TAIL(&qp->nic->acking, qp, resp.acking_link);
	else if (!acking && qp->resp.acking)
		TAILQ_REMOVE(&qp->nic->acking, qp, resp.acking_link);
	qp->resp.acking = acking;
}

/* An ACK follows the responses before it, or it would tell the requester that they were lost. */
static void owe(struct qp *qp, uint8_t syndrome)
{
	qp->resp.ack_due = true;
	qp->resp.syndrome = syndrome;
	set_acking(qp, !qp->resp.response_count);
}

void response_ack(struct qp *qp)
{
	if (!qp->resp.ack_due)
		owe(qp, AETH_ACK | AETH_NO_CREDITS);
}

void response_nak(struct qp *qp, uint8_t syndrome)
{
	qp->resp.discarding = true;
	qp->resp.nak_psn = qp->resp.expected_psn;
	owe(qp, syndrome);
}

static void add_ack(struct qp *qp, uint8_t syndrome, uint32_t psn)
{
	struct packet *packet = burst_add(qp, OP_ACK, psn);

	packet->syndrome = syndrome;
	packet->msn = qp->resp.msn;
}

void response_send_ack(struct qp *qp)
{
	struct responder *resp = &qp->resp;
	uint8_t syndrome = resp->syndrome;

	set_acking(qp, false);
	resp->ack_due = false;
	/* The missing packet, or a receive, may have come since the NAK fell due. */
	if ((syndrome & AETH_KIND_MASK) == AETH_RNR && resp->nak_psn != resp->expected_psn)
		syndrome = NAK_SEQUENCE;
	if ((syndrome & AETH_KIND_MASK) == AETH_ACK)
		add_ack(qp, syndrome, psn_add(resp->expected_psn, -1));
	else
		add_ack(qp, syndrome,
			syndrome == NAK_SEQUENCE ? resp->expected_psn : resp->nak_psn);
	burst_send(qp, &qp->attr.route);
}

static void free_response(struct responder *resp, struct response *response)
{
	resp->response_count--;
	resp->new_responses -= !response->duplicate;
	free(response);
}

static void retire_oldest(struct responder *resp)
{
	struct response *response = STAILQ_FIRST(&resp->responses);

	STAILQ_REMOVE_HEAD(&resp->responses, link);
	free_response(resp, response);
}

static uint32_t end_psn(const struct qp *qp, const struct response *response)
{
	return psn_add(response->psn, packet_count(response->length, qp->attr.mtu));
}

/* Keeps only the responses that end by `psn`. */
static void cut_responses(struct qp *qp, uint32_t psn)
{
	struct responder *resp = &qp->resp;
	struct response *response = STAILQ_FIRST(&resp->responses), *next;
	uint32_t cut_age = psn_offset(psn, resp->expected_psn);

	STAILQ_INIT(&resp->responses);
	for (; response; response = next) {
		next = STAILQ_NEXT(response, link);
		if (psn_offset(end_psn(qp, response), resp->expected_psn) < cut_age)
			free_response(resp, response);
		else
			STAILQ_INSERT_TAIL(&resp->responses, response, link);
	}
	/* It may have been waiting to send one that is gone now. */
	pacing_withdraw(qp);
	qp_schedule(qp);
}

static bool is_paced(const struct qp *qp, const struct response *response)
{
	return peer_paces(qp, packet_count(response->length, qp->attr.mtu));
}

int response_reserve(struct qp *qp, bool is_atomic, struct refusal *why)
{
	struct responder *resp = &qp->resp;

	if (!resp->spare)
		resp->spare = malloc(sizeof(*resp->spare));
	if (is_atomic && !resp->atomics) {
		/* As many as a requester can have outstanding on any NIC of this model. */
		resp->atomic_slots = roundup_pow2(qp->nic->model->max_qp_rd_atom);
		resp->atomics = calloc(resp->atomic_slots, sizeof(*resp->atomics));
	}
	if (!resp->spare || (is_atomic && !resp->atomics))
		return refuse_memory(why, "the response to a READ or an atomic");
	return 0;
}

static void enqueue(struct qp *qp, const struct response *response, bool duplicate)
{
	struct responder *resp = &qp->resp;
	struct response *copy = resp->spare;

	resp->spare = NULL;
	*copy = *response;
	copy->msn = resp->msn;
	copy->duplicate = duplicate;
	STAILQ_INSERT_TAIL(&resp->responses, copy, link);
	resp->response_count++;
	resp->new_responses += !duplicate;
	/* The response acknowledges everything before it (IBA 9.7.5.1.2). */
	if ((resp->syndrome & AETH_KIND_MASK) == AETH_ACK)
		resp->ack_due = false;
	set_acking(qp, false);
	qp_schedule(qp);
}

void response_queue(struct qp *qp, const struct response *response)
{
	struct responder *resp = &qp->resp;

	if (response->is_atomic)
		resp->atomics[resp->atomic_count++ % resp->atomic_slots] =
			(struct atomic_result){ response->psn, response->original };
	enqueue(qp, response, false);
}

void response_repeat(struct qp *qp, const struct response *response)
{
	if (is_paced(qp, response))
		pacing_saw_loss(qp);
	cut_responses(qp, response->psn);
	/* A duplicate that is not answered comes again. */
	if (qp->resp.response_count >= RESPONSES_MAX || response_reserve(qp, false, NULL))
		return;
	enqueue(qp, response, true);
}

void response_discard_all(struct qp *qp)
{
	while (qp->resp.response_count)
		retire_oldest(&qp->resp);
	pacing_withdraw(qp);
	set_acking(qp, false);
	qp->resp.ack_due = false;
}

void response_take_back(struct qp *qp, uint32_t psn)
{
	cut_responses(qp, psn);
	qp->resp.expected_psn = psn;
	qp->resp.failing = true;
	owe(qp, AETH_ACK | AETH_NO_CREDITS);
}

bool response_recall_atomic(const struct qp *qp, uint32_t psn, uint64_t *original)
{
	const struct responder *resp = &qp->resp;

	for (uint32_t age = 1; age <= MIN(resp->atomic_count, resp->atomic_slots); age++) {
		const struct atomic_result *result =
			&resp->atomics[(resp->atomic_count - age) % resp->atomic_slots];

		if (result->psn == psn) {
			*original = result->original;
			return true;
		}
	}
	return false;
}

static void add_response(struct qp *qp, const struct response *response, enum operation operation)
{
	struct packet *packet = burst_add(qp, operation, psn_add(response->psn, response->sent));

	packet->syndrome = AETH_ACK | AETH_NO_CREDITS;
	packet->msn = response->msn;
	packet->original = response->original;
}

/* Adds up to `room` packets of a READ's response. It fails if the key no longer allows that. */
static int add_read(struct qp *qp, struct response *response, uint32_t room, struct refusal *why)
{
	uint32_t mtu = qp->attr.mtu, total = packet_count(response->length, mtu);
	uint64_t offset = (uint64_t)response->sent * mtu;
	uint32_t length = MIN(response->length - offset, (uint64_t)room * mtu);
	struct sge range = { response->va, response->length, response->rkey };
	struct sgl sgl = { qp, response->pd, 1, &range, IBV_ACCESS_REMOTE_READ };
	const uint8_t *payload = burst_reserve(qp->nic->burst, 0);
	int err = burst_read(&sgl, offset, length, &response->read_ahead, why);
	struct packet *last;

	if (err)
		return err;
	add_response(qp, response,
		     response->sent ? OP_READ_RESPONSE_MIDDLE : OP_READ_RESPONSE_FIRST);
	last = burst_segment(qp, payload, length, mtu, OP_READ_RESPONSE_MIDDLE);
	response->sent += packet_count(length, mtu);
	if (response->sent == total)
		last->opcode =
			opcode_of(qp->transport->service,
				  total == 1 ? OP_READ_RESPONSE_ONLY : OP_READ_RESPONSE_LAST);
	return 0;
}

/* The response to the READ stops before `psn`. The requester will ask again after an RNR NAK. */
static void stop_read(struct qp *qp, uint32_t psn, bool is_fatal, struct refusal *why)
{
	response_discard_all(qp);
	if (why->code == ESRCH)
		return;
	if (why->code == EAGAIN) {
		add_ack(qp, AETH_RNR | qp->attr.min_rnr_timer, psn);
		qp_explain(qp, NOTE_ROUTINE, "rnr-nak", "RNR NAK for RDMA READ: %s", why->text);
		return;
	}
	add_ack(qp, NAK_REMOTE_ACCESS, psn);
	if (is_fatal && qp->state != IBV_QPS_ERR) {
		nic_count(qp->nic, COUNTER_resp_remote_access_errors);
		refusal_prefix(why, "its peer's RDMA READ lost access midway: ");
		qp_fail(qp, IBV_EVENT_QP_ACCESS_ERR, why);
	}
}

/* How many more packets of the response may go in this burst. */
static uint32_t room_for(struct qp *qp, const struct response *response)
{
	const struct burst *burst = qp->nic->burst;
	uint32_t left = packet_count(response->length, qp->attr.mtu) - response->sent;
	uint32_t room = burst_room(burst, MIN(response->length, qp->attr.mtu));

	if (!is_paced(qp, response))
		return room;
	return burst->count ? 0 : pacing_admit(qp, MIN(room, left));
}

/* Returns the response that could not go on, or NULL. */
static const struct response *fill_burst(struct qp *qp, struct refusal *why)
{
	struct responder *resp = &qp->resp;

	while (resp->response_count) {
		struct response *response = STAILQ_FIRST(&resp->responses);
		uint32_t room = room_for(qp, response);

		if (!room)
			break;
		if (response->is_atomic) {
			add_response(qp, response, OP_ATOMIC_ACK);
			response->sent++;
		} else if (add_read(qp, response, room, why)) {
			return response;
		}
		if (response->sent == packet_count(response->length, qp->attr.mtu))
			retire_oldest(resp);
	}
	return NULL;
}

bool response_send(struct qp *qp)
{
	struct responder *resp = &qp->resp;
	struct burst *burst = qp->nic->burst;
	const struct response *refused;
	struct refusal why, unread;

	if (!resp->response_count)
		return false;
	refused = fill_burst(qp, &why);
	/* A duplicate that the key refuses may be a stray copy of a request of long ago. */
	if (burst_finish_reads(qp, &unread))
		stop_read(qp, burst->packets[burst->count].psn, true, &unread);
	else if (refused)
		stop_read(qp, psn_add(refused->psn, refused->sent), !refused->duplicate, &why);
	set_acking(qp, resp->ack_due && !resp->response_count);
	burst_send(qp, &qp->attr.route);
	return resp->response_count && !qp->share.pacing_wait.queued;
}
