#include <stdlib.h>

#include "hw/core/qp.h"
#include "hw/mem/mkey.h"
#include "hw/transport/burst.h"

/* Duplicates are not held against max_dest_rd_atomic, so they need a bound of their own. */
#define REPLIES_MAX 512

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
	set_acking(qp, !qp->resp.reply_count);
}

void reply_ack(struct qp *qp)
{
	if (!qp->resp.ack_due)
		owe(qp, AETH_ACK | AETH_NO_CREDITS);
}

void reply_nak(struct qp *qp, uint8_t syndrome)
{
	qp->resp.naked = true;
	qp->resp.nak_psn = qp->resp.expected_psn;
	owe(qp, syndrome);
}

static void add_ack(struct qp *qp, uint8_t syndrome, uint32_t psn)
{
	struct packet *packet = burst_add(qp, OP_ACK, psn);

	packet->syndrome = syndrome;
	packet->msn = qp->resp.msn;
}

void responder_send_ack(struct qp *qp)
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

static void free_reply(struct responder *resp, struct owed_reply *reply)
{
	resp->reply_count--;
	resp->new_replies -= !reply->duplicate;
	free(reply);
}

static uint32_t end_psn(const struct qp *qp, const struct owed_reply *reply)
{
	return psn_add(reply->psn, packet_count(reply->length, qp->attr.mtu));
}

/* Keeps only the replies that end by `psn`, or none if `all`. */
static void cut_replies(struct qp *qp, uint32_t psn, bool all)
{
	struct responder *resp = &qp->resp;
	struct owed_reply *reply = STAILQ_FIRST(&resp->replies), *next;

	STAILQ_INIT(&resp->replies);
	for (; reply; reply = next) {
		next = STAILQ_NEXT(reply, link);
		if (all || psn_distance(psn, end_psn(qp, reply)) > 0)
			free_reply(resp, reply);
		else
			STAILQ_INSERT_TAIL(&resp->replies, reply, link);
	}
}

void reply_queue(struct qp *qp, const struct owed_reply *reply)
{
	struct responder *resp = &qp->resp;
	struct owed_reply *copy;

	if (reply->duplicate) {
		cut_replies(qp, reply->psn, false);
		if (resp->reply_count >= REPLIES_MAX)
			return;
	}
	copy = xzalloc(sizeof(*copy));
	*copy = *reply;
	copy->msn = resp->msn;
	STAILQ_INSERT_TAIL(&resp->replies, copy, link);
	resp->reply_count++;
	resp->new_replies += !reply->duplicate;
	/* The response acknowledges everything before it. */
	if ((resp->syndrome & AETH_KIND_MASK) == AETH_ACK)
		resp->ack_due = false;
	set_acking(qp, false);
	qp_schedule(qp);
}

void reply_discard(struct qp *qp)
{
	cut_replies(qp, 0, true);
	set_acking(qp, false);
	qp->resp.ack_due = false;
}

void reply_remember_atomic(struct qp *qp, uint32_t psn, uint64_t original)
{
	struct responder *resp = &qp->resp;

	if (!resp->atomics) {
		/* As many as a requester can have outstanding on any NIC of this model. */
		resp->atomic_slots = roundup_pow2(qp->nic->model->max_qp_rd_atom);
		resp->atomics = xzalloc(resp->atomic_slots * sizeof(*resp->atomics));
	}
	resp->atomics[resp->atomic_count++ % resp->atomic_slots] =
		(struct atomic_result){ psn, original };
}

bool reply_recall_atomic(const struct qp *qp, uint32_t psn, uint64_t *original)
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

static void add_response(struct qp *qp, const struct owed_reply *reply, enum operation operation)
{
	struct packet *packet = burst_add(qp, operation, psn_add(reply->psn, reply->sent));

	packet->syndrome = AETH_ACK | AETH_NO_CREDITS;
	packet->msn = reply->msn;
	packet->original = reply->original;
}

/* Adds up to `room` packets of a READ's response. False if the key no longer allows it. */
static bool add_read(struct qp *qp, struct owed_reply *reply, uint32_t room, struct refusal *why)
{
	uint32_t mtu = qp->attr.mtu, total = packet_count(reply->length, mtu);
	uint64_t offset = (uint64_t)reply->sent * mtu;
	struct key_access access = {
		.qp = qp,
		.pd = reply->pd,
		.key = reply->rkey,
		.rights = IBV_ACCESS_REMOTE_READ,
		.addr = reply->va + offset,
		.length = MIN(reply->length - offset, (uint64_t)room * mtu),
	};
	uint8_t *payload = burst_reserve(qp->nic->burst, access.length);
	struct packet *last;

	if (mkey_read(qp->nic, &access, payload, why))
		return false;
	add_response(qp, reply, reply->sent ? OP_READ_RESPONSE_MIDDLE : OP_READ_RESPONSE_FIRST);
	last = burst_segment(qp, payload, access.length, mtu, OP_READ_RESPONSE_MIDDLE);
	reply->sent += packet_count(access.length, mtu);
	if (reply->sent == total)
		last->opcode = opcode_of(qp_service(qp), total == 1 ? OP_READ_RESPONSE_ONLY :
								      OP_READ_RESPONSE_LAST);
	return true;
}

static void fail_read(struct qp *qp, const struct owed_reply *reply, struct refusal *why)
{
	/* A duplicate may be a stray copy of a request that completed long ago. */
	bool fatal = !reply->duplicate && qp->state != IBV_QPS_ERR;

	add_ack(qp, NAK_REMOTE_ACCESS, psn_add(reply->psn, reply->sent));
	reply_discard(qp);
	if (fatal) {
		nic_count(qp->nic, COUNTER_resp_remote_access_errors);
		refusal_prefix(why, "its peer's RDMA READ lost access midway: ");
		qp_fail(qp, IBV_EVENT_QP_ACCESS_ERR, why);
	}
}

bool responder_send(struct qp *qp)
{
	struct responder *resp = &qp->resp;
	struct owed_reply *reply;
	struct refusal why;
	uint32_t room;

	if (!resp->reply_count)
		return false;
	while ((reply = STAILQ_FIRST(&resp->replies)) &&
	       (room = burst_room(qp->nic->burst, MIN(reply->length, qp->attr.mtu)))) {
		if (reply->is_atomic) {
			add_response(qp, reply, OP_ATOMIC_ACK);
			reply->sent++;
		} else if (!add_read(qp, reply, room, &why)) {
			fail_read(qp, reply, &why);
			break;
		}
		if (reply->sent == packet_count(reply->length, qp->attr.mtu)) {
			STAILQ_REMOVE_HEAD(&resp->replies, link);
			free_reply(resp, reply);
		}
	}
	set_acking(qp, resp->ack_due && !resp->reply_count);
	burst_send(qp, &qp->attr.route);
	return resp->reply_count;
}
