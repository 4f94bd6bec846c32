#include "hw/transport/responder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/fault/match.h"
#include "hw/mem/mkey.h"
#include "hw/transport/burst.h"

/* How a request packet ends. With any but the first two, request.why says more. */
enum verdict {
	DONE,
	NOT_READY,
	BAD_OPCODE,
	BAD_LENGTH,
	INVALID_REQUEST,
	ACCESS_DENIED,
	RECEIVE_FAILED, /* with request.status */
};

struct request {
	struct qp *qp;
	const struct packet *packet;
	unsigned int flags, headers; /* of its opcode */
	enum ibv_wc_status status;
	struct refusal *why;
};

/* The start of a message, which a fault rule places last. */
struct held_bytes {
	uint64_t delay;
	uint32_t length;
	uint8_t data[];
};

#define reject(request, verdict, name, ...) \
	(refuse((request)->why, name, EINVAL, __VA_ARGS__), (verdict))

void responder_init(struct qp *qp)
{
	qp->resp = (struct responder){ 0 };
	STAILQ_INIT(&qp->resp.receives);
	STAILQ_INIT(&qp->resp.replies);
}

void responder_start(struct qp *qp)
{
	qp->resp.expected_psn = qp->attr.rq_psn & PSN_MASK;
	qp->resp.srq = qp->srq;
}

void responder_reset(struct qp *qp)
{
	responder_abandon_message(qp);
	reply_discard(qp);
	recv_list_free(&qp->resp.receives);
	free(qp->resp.atomics);
	responder_init(qp);
}

static enum verdict check_sequence(struct request *r)
{
	unsigned int message = r->qp->resp.message;

	if (r->flags & MSG_FIRST ? !message : r->flags & message)
		return DONE;
	return reject(r, BAD_OPCODE, "packet-out-of-order", "it came %s",
		      message ? "in the middle of another message" : "with no first packet");
}

static enum verdict check_length(struct request *r)
{
	uint32_t length = r->packet->length, mtu = r->qp->attr.mtu;

	if (r->flags & MSG_LAST ? length <= mtu && (length || r->flags & MSG_FIRST) : length == mtu)
		return DONE;
	return reject(r, BAD_LENGTH, "packet-length",
		      "it carries %u bytes, and this QP's path MTU is %u; both QPs need the same",
		      length, mtu);
}

/* An XRC request names the SRQ whose receives and PD it uses. */
static enum verdict find_queue(struct request *r)
{
	struct qp *qp = r->qp;
	struct srq *srq = qp->srq;

	if (r->headers & HDR_XRCETH) {
		srq = id_table_get(&qp->nic->srqs, r->packet->xrc_srqn);
		if (qp->type != QP_XRC_TARGET || !srq || !srq->cq || srq->xrcd != qp->xrcd)
			return reject(r, INVALID_REQUEST, "no-such-xrc-srq",
				      "this QP's XRC domain has no SRQ %#x", r->packet->xrc_srqn);
	}
	qp->resp.srq = srq;
	qp->resp.pd = r->headers & HDR_XRCETH ? srq->pd : qp->pd;
	return DONE;
}

static struct key_access remote_access(const struct request *r, unsigned int rights,
				       uint64_t length)
{
	return (struct key_access){
		.qp = r->qp,
		.pd = r->qp->resp.pd,
		.key = r->packet->rkey,
		.rights = rights,
		.addr = r->packet->va,
		.length = length,
	};
}

static enum verdict check_access(struct request *r, unsigned int rights, uint64_t length)
{
	static const char *const names[] = {
		[IBV_ACCESS_REMOTE_WRITE] = "WRITE",
		[IBV_ACCESS_REMOTE_READ] = "READ",
		[IBV_ACCESS_REMOTE_ATOMIC] = "ATOMIC",
	};
	struct qp *qp = r->qp;
	struct key_access access = remote_access(r, rights, length);

	if (!(qp->attr.access & rights))
		return reject(r, INVALID_REQUEST, "qp-lacks-rights",
			      "qp_access_flags lacks IBV_ACCESS_REMOTE_%s", names[rights]);
	if (rights != IBV_ACCESS_REMOTE_WRITE &&
	    qp->resp.new_replies >= qp->attr.max_dest_rd_atomic)
		return reject(
			r, INVALID_REQUEST, "max-dest-rd-atomic",
			"it is READ or atomic number %u outstanding, and max_dest_rd_atomic is %u",
			qp->resp.new_replies + 1, qp->attr.max_dest_rd_atomic);
	if (length > qp->nic->model->max_msg_sz)
		return reject(r, INVALID_REQUEST, "max-msg-sz",
			      "it is for %" PRIu64 " bytes; %s allows %u (max_msg_sz)", length,
			      qp->nic->model->title, qp->nic->model->max_msg_sz);
	/* An empty READ or WRITE touches no memory, and its key is not looked at. */
	return mkey_check(qp->nic, &access, r->why) ? ACCESS_DENIED : DONE;
}

static enum verdict take_receive(struct request *r)
{
	struct responder *resp = &r->qp->resp;

	if (resp->srq && resp->srq->failed)
		return reject(r, INVALID_REQUEST, "srq-failed", "SRQ %#x has failed",
			      resp->srq->srqn);
	if (!receive_take(r->qp))
		return NOT_READY;
	r->status = receive_check(r->qp, r->why);
	return r->status ? RECEIVE_FAILED : DONE;
}

static bool store(struct qp *qp, uint64_t offset, const uint8_t *data, uint32_t length,
		  unsigned int dma_flags, struct refusal *why)
{
	const struct responder *resp = &qp->resp;
	struct key_access access = {
		.qp = qp,
		.pd = resp->pd,
		.key = resp->rkey,
		.rights = IBV_ACCESS_REMOTE_WRITE,
		.addr = resp->va + offset,
		.length = length,
	};
	struct sgl sgl;

	if (resp->message == MSG_WRITE)
		return !mkey_write(qp->nic, &access, data, dma_flags, why);
	sgl = receive_sgl(qp);
	return !sgl_write(&sgl, offset, data, length, dma_flags, why);
}

/* Returns how many bytes it keeps for the end of the message. */
static uint32_t hold_start(struct qp *qp, const struct packet *packet)
{
	uint32_t length = packet->length / 2;
	uint64_t delay = length ? fault_placement_delay(qp) : 0;
	struct held_bytes *held;

	if (!delay)
		return 0;
	held = qp->resp.held = xzalloc(sizeof(*held) + length);
	held->delay = delay;
	held->length = length;
	memcpy(held->data, packet->payload, length);
	return length;
}

static bool store_held(struct qp *qp, struct refusal *why)
{
	struct host *host = qp->nic->host;
	struct held_bytes *held = qp->resp.held;
	bool stored;

	host->ops->sync_writes(host);
	host->ops->stall(host, held->delay);
	stored = store(qp, 0, held->data, held->length, 0, why);
	host->ops->sync_writes(host);
	qp->resp.held = NULL;
	free(held);
	return stored;
}

static bool place(struct request *r)
{
	struct qp *qp = r->qp;
	const struct packet *packet = r->packet;
	uint32_t skip =
		unlikely(qp->nic->faults) && r->flags & MSG_FIRST ? hold_start(qp, packet) : 0;

	/* Applications poll on the last byte of a message, so it lands last. */
	if (!store(qp, qp->resp.offset + skip, packet->payload + skip, packet->length - skip,
		   r->flags & MSG_LAST ? DMA_RELEASE : 0, r->why))
		return false;
	return !(unlikely(qp->resp.held) && r->flags & MSG_LAST) || store_held(qp, r->why);
}

static enum verdict execute_send(struct request *r)
{
	struct qp *qp = r->qp;
	struct responder *resp = &qp->resp;
	const struct packet *packet = r->packet;
	bool in_cqe = r->flags & MSG_FIRST && r->flags & MSG_LAST && packet->length &&
		      packet->length <= qp->recv_to_cqe;
	struct completion completion;
	enum verdict verdict;
	struct sgl sgl;

	if (r->flags & MSG_FIRST) {
		verdict = take_receive(r);
		if (verdict)
			return verdict;
		resp->message = MSG_SEND;
		resp->offset = 0;
	}
	if (resp->offset + packet->length > resp->capacity) {
		r->status = IBV_WC_LOC_LEN_ERR;
		return reject(r, RECEIVE_FAILED, "receive-too-short",
			      "the message has %s%" PRIu64 " bytes, and the receive holds %" PRIu64,
			      r->flags & MSG_LAST ? "" : "over ", resp->offset + packet->length,
			      resp->capacity);
	}
	sgl = receive_sgl(qp);
	if (in_cqe ? sgl_check(&sgl, packet->length, r->why) : !place(r)) {
		r->status = IBV_WC_LOC_PROT_ERR;
		return RECEIVE_FAILED;
	}
	resp->offset += packet->length;
	if (!(r->flags & MSG_LAST))
		return DONE;
	if (r->headers & HDR_IETH && mkey_invalidate_remote(qp, packet->imm, r->why))
		return ACCESS_DENIED;
	completion = receive_completion(packet, resp->offset);
	completion.data = in_cqe ? packet->payload : NULL;
	receive_complete(qp, &completion);
	return DONE;
}

static enum verdict execute_write(struct request *r)
{
	struct responder *resp = &r->qp->resp;
	const struct packet *packet = r->packet;
	struct completion completion;
	enum verdict verdict;
	uint64_t end;

	if (r->flags & MSG_FIRST) {
		verdict = check_access(r, IBV_ACCESS_REMOTE_WRITE, packet->dma_length);
		if (verdict)
			return verdict;
		resp->message = MSG_WRITE;
		resp->offset = 0;
		resp->capacity = packet->dma_length;
		resp->va = packet->va;
		resp->rkey = packet->rkey;
	}
	end = resp->offset + packet->length;
	if (r->flags & MSG_LAST ? end != resp->capacity : end >= resp->capacity)
		return reject(r, BAD_LENGTH, "write-length",
			      "it brings the message to %" PRIu64
			      " bytes, and the RETH said %" PRIu64,
			      end, resp->capacity);
	if (r->headers & HDR_IMM) {
		verdict = take_receive(r);
		if (verdict == NOT_READY && r->flags & MSG_FIRST)
			resp->message = 0;
		if (verdict)
			return verdict;
	}
	if (!place(r))
		return ACCESS_DENIED;
	resp->offset = end;
	if (r->flags & MSG_LAST)
		nic_count(r->qp->nic, COUNTER_rx_write_requests);
	if (r->headers & HDR_IMM) {
		completion = receive_completion(packet, end);
		receive_complete(r->qp, &completion);
	}
	return DONE;
}

static struct owed_reply read_reply(const struct qp *qp, const struct packet *packet)
{
	return (struct owed_reply){
		.psn = packet->psn,
		.pd = qp->resp.pd,
		.rkey = packet->rkey,
		.va = packet->va,
		.length = packet->dma_length,
	};
}

static enum verdict execute_atomic(struct request *r, uint64_t *original)
{
	const struct packet *packet = r->packet;
	struct nic *nic = r->qp->nic;
	struct key_access access = remote_access(r, IBV_ACCESS_REMOTE_ATOMIC, sizeof(*original));
	bool adds = (packet->opcode & ~SERVICE_MASK) == OP_FETCH_ADD;
	enum verdict verdict;
	uint64_t value;

	if (packet->va % sizeof(value))
		return reject(r, INVALID_REQUEST, "atomic-unaligned",
			      "its address %#" PRIx64 " is not a multiple of 8", packet->va);
	verdict = check_access(r, access.rights, access.length);
	if (verdict)
		return verdict;
	nic->host->ops->sync_writes(nic->host);
	if (mkey_read(nic, &access, original, r->why)) {
		nic->host->ops->sync_reads(nic->host);
		return ACCESS_DENIED;
	}
	if (nic->host->ops->sync_reads(nic->host))
		return reject(r, ACCESS_DENIED, "memory-gone", "the region's memory is gone");
	value = adds ? *original + packet->swap_add : packet->swap_add;
	if ((adds || *original == packet->compare) &&
	    mkey_write(nic, &access, &value, DMA_COPY, r->why))
		return ACCESS_DENIED;
	reply_remember_atomic(r->qp, packet->psn, *original);
	return DONE;
}

static enum verdict execute(struct request *r)
{
	struct qp *qp = r->qp;
	struct responder *resp = &qp->resp;
	const struct packet *packet = r->packet;
	enum verdict verdict = check_sequence(r);
	struct owed_reply reply = { .psn = packet->psn, .is_atomic = true };
	uint32_t psns = 1;

	if (!verdict)
		verdict = check_length(r);
	if (!verdict && r->flags & MSG_FIRST)
		verdict = find_queue(r);
	if (verdict)
		return verdict;
	if (r->flags & MSG_WRITE) {
		verdict = execute_write(r);
	} else if (r->flags & MSG_SEND) {
		verdict = execute_send(r);
	} else if (r->flags & MSG_READ) {
		verdict = check_access(r, IBV_ACCESS_REMOTE_READ, packet->dma_length);
		reply = read_reply(qp, packet);
		psns = packet_count(packet->dma_length, qp->attr.mtu);
	} else {
		verdict = execute_atomic(r, &reply.original);
	}
	if (verdict)
		return verdict;

	resp->expected_psn = psn_add(packet->psn, psns);
	resp->naked = false;
	if (r->flags & MSG_LAST) {
		resp->message = 0;
		resp->msn = psn_add(resp->msn, 1);
	}
	if (r->flags & (MSG_READ | MSG_ATOMIC)) {
		nic_count(qp->nic,
			  reply.is_atomic ? COUNTER_rx_atomic_requests : COUNTER_rx_read_requests);
		reply_queue(qp, &reply);
	} else if (packet->ack_request && qp_is_reliable(qp)) {
		reply_ack(qp);
	}
	return DONE;
}

static void count_verdict(struct nic *nic, enum verdict verdict)
{
	if (verdict == BAD_OPCODE)
		nic_count(nic, COUNTER_rx_bad_opcode);
	else if (verdict == BAD_LENGTH)
		nic_count(nic, COUNTER_rx_bad_length);
	else if (verdict == ACCESS_DENIED)
		nic_count(nic, COUNTER_resp_remote_access_errors);
}

static void fail_receive(struct request *r)
{
	struct completion completion = receive_completion(r->packet, 0);

	refusal_prefix(r->why,
		       "the receive for its peer's %s fails: ", wr_opcode_name(completion.opcode));
	qp_report(r->qp, r->why);
	completion.status = r->status;
	receive_complete(r->qp, &completion);
	qp_set_state(r->qp, IBV_QPS_ERR);
}

static void refuse_reliably(struct request *r, enum verdict verdict)
{
	struct qp *qp = r->qp;
	const char *name = opcodes[r->packet->opcode].name;

	if (verdict == NOT_READY) {
		reply_nak(qp, AETH_RNR | qp->attr.min_rnr_timer);
		qp_explain(qp, NOTE_ROUTINE, "rnr-nak", "RNR NAK for %s: no receive is posted",
			   name);
		return;
	}
	qp->resp.parting = true;
	if (verdict == RECEIVE_FAILED) {
		reply_nak(qp, r->status == IBV_WC_LOC_LEN_ERR ? NAK_INVALID_REQUEST :
								NAK_REMOTE_OPERATION);
		fail_receive(r);
	} else {
		reply_nak(qp, verdict == ACCESS_DENIED ? NAK_REMOTE_ACCESS : NAK_INVALID_REQUEST);
		refusal_prefix(r->why, "refused %s from QP %#x at %s: ", name, qp->attr.dest_qpn,
			       gid_format(&qp->attr.route.dst).text);
		qp_fail(qp,
			verdict == ACCESS_DENIED ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR,
			r->why);
	}
}

/* Its effects have happened once. Only the response is repeated, and a READ's is read again. */
static void answer_duplicate(struct request *r)
{
	struct qp *qp = r->qp;
	const struct packet *packet = r->packet;
	struct owed_reply reply = { .psn = packet->psn, .is_atomic = true };

	nic_count(qp->nic, COUNTER_duplicate_request);
	if (r->flags & MSG_READ) {
		const struct srq *srq = id_table_get(&qp->nic->srqs, packet->xrc_srqn);

		if (!(qp->attr.access & IBV_ACCESS_REMOTE_READ) ||
		    packet_count(packet->dma_length, qp->attr.mtu) >
			    (uint32_t)psn_distance(packet->psn, qp->resp.expected_psn))
			return;
		if (r->headers & HDR_XRCETH && !(srq && srq->cq && srq->xrcd == qp->xrcd))
			return;
		reply = read_reply(qp, packet);
		reply.pd = r->headers & HDR_XRCETH ? srq->pd : qp->pd;
	} else if (!(r->flags & MSG_ATOMIC)) {
		reply_ack(qp);
		return;
	} else if (!reply_recall_atomic(qp, packet->psn, &reply.original)) {
		return;
	}
	reply.duplicate = true;
	reply_queue(qp, &reply);
}

static void receive_reliably(struct request *r)
{
	struct qp *qp = r->qp;
	int32_t ahead = psn_distance(qp->resp.expected_psn, r->packet->psn);
	enum verdict verdict;

	if (unlikely(ahead < 0)) {
		answer_duplicate(r);
	} else if (unlikely(ahead > 0)) {
		if (qp->resp.naked)
			return;
		qp_drop(qp, COUNTER_out_of_sequence, NOTE_ROUTINE, "out-of-sequence",
			"got PSN %#x where %#x was due, and asks for it again", r->packet->psn,
			qp->resp.expected_psn);
		reply_nak(qp, NAK_SEQUENCE);
	} else if (unlikely(verdict = execute(r))) {
		count_verdict(qp->nic, verdict);
		refuse_reliably(r, verdict);
	}
}

/* UC drops what is left of a broken message, and starts again at any first packet. */
static void receive_unreliably(struct request *r)
{
	struct qp *qp = r->qp;
	bool gap = r->packet->psn != qp->resp.expected_psn;
	enum verdict verdict;

	if (qp->resp.message ? gap || r->flags & MSG_FIRST :
			       !(r->flags & MSG_FIRST || qp->resp.naked)) {
		qp->resp.naked = true;
		qp_drop(qp, COUNTER_out_of_sequence, NOTE_MISTAKE, "uc-out-of-sequence",
			"dropped a message: got PSN %#x where %#x was due, and UC does not retry",
			r->packet->psn, qp->resp.expected_psn);
		responder_abandon_message(qp);
	}
	if (!qp->resp.message && !(r->flags & MSG_FIRST))
		return;
	verdict = execute(r);
	if (verdict == RECEIVE_FAILED) {
		fail_receive(r);
	} else if (verdict) {
		count_verdict(qp->nic, verdict);
		qp_explain(qp, NOTE_MISTAKE, "uc-message-dropped",
			   "dropped %s, and the rest of its message: %s",
			   opcodes[r->packet->opcode].name,
			   verdict == NOT_READY ? "no receive is posted" : r->why->text);
		qp->resp.naked = true;
		responder_abandon_message(qp);
	}
}

void responder_receive(struct qp *qp, const struct packet *packet)
{
	const struct opcode_desc *desc = &opcodes[packet->opcode];
	struct refusal why;
	struct request request = {
		.why = &why,
		.qp = qp,
		.packet = packet,
		.flags = desc->flags,
		.headers = desc->headers,
	};

	if (unlikely(qp->state == IBV_QPS_RTR && !qp->established)) {
		qp->established = true;
		qp_raise(qp, IBV_EVENT_COMM_EST);
	}
	if (qp_is_reliable(qp))
		receive_reliably(&request);
	else
		receive_unreliably(&request);
}

bool responder_receive_run(struct qp *qp, const struct packet *first, uint32_t count)
{
	struct responder *resp = &qp->resp;
	uint32_t length = count * first->length;
	struct refusal ignored;

	if (first->psn != resp->expected_psn || !(opcodes[first->opcode].flags & resp->message) ||
	    resp->offset + length >= resp->capacity ||
	    !store(qp, resp->offset, first->payload, length, 0, &ignored))
		return false;
	resp->offset += length;
	resp->expected_psn = psn_add(first->psn, count);
	resp->naked = false;
	return true;
}
