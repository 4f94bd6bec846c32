#include "hw/transport/execute.h"

#include <inttypes.h>

#include "hw/core/qp.h"
#include "hw/core/srq.h"
#include "hw/mem/dma.h"
#include "hw/mem/mkey.h"
#include "hw/transport/burst.h"
#include "hw/transport/placement.h"
#include "hw/transport/receive.h"
#include "hw/transport/response.h"

/* Passes on a refusal of the keys or of the host as the responder's verdict. */
static int give_verdict(struct request_packet *request, enum request_verdict verdict)
{
	request->why->code = verdict;
	return -request->why->code;
}

static bool is_first(const struct request_packet *request)
{
	return request->opcode->flags & MSG_FIRST;
}

static bool is_last(const struct request_packet *request)
{
	return request->opcode->flags & MSG_LAST;
}

/* A message is a First packet, Middles and a Last of one operation, or an Only (IBA 9.7.4.1.3). */
static int check_opcode_sequence(const struct qp *qp, struct request_packet *request)
{
	unsigned int message = qp->resp.message;
	bool continues_message = !is_first(request) && request->opcode->flags & message;

	if (message && !continues_message)
		return refuse(request->why, "packet-out-of-order", VERDICT_BAD_OPCODE,
			      "it came in the middle of another message");
	if (!message && !is_first(request))
		return refuse(request->why, "packet-out-of-order", VERDICT_BAD_OPCODE,
			      "it came with no first packet");
	return 0;
}

/* Every packet but the last is full, and only an Only packet may be empty (IBA 9.7.4.1.6). */
static int check_length(const struct qp *qp, struct request_packet *request)
{
	uint32_t length = request->packet->length, mtu = qp->attr.mtu;
	uint32_t least = mtu;

	if (is_last(request))
		least = is_first(request) ? 0 : 1;
	if (length >= least && length <= mtu)
		return 0;
	return refuse(request->why, "packet-length", VERDICT_BAD_LENGTH,
		      "it carries %u bytes, and this QP's path MTU is %u; both QPs need the same",
		      length, mtu);
}

/* An XRC request names the SRQ whose receives and PD it uses. */
static int find_queue(struct qp *qp, struct request_packet *request)
{
	struct responder *resp = &qp->resp;
	struct srq *srq;

	if (!(request->opcode->headers & HDR_XRCETH)) {
		resp->srq = qp->srq;
		resp->pd = qp->pd;
		return 0;
	}
	srq = srq_find_xrc(qp, request->packet->xrc_srqn);
	if (!srq)
		return refuse(request->why, "no-such-xrc-srq", VERDICT_INVALID_REQUEST,
			      "this QP's XRC domain has no SRQ %#x", request->packet->xrc_srqn);
	resp->srq = srq;
	resp->pd = srq->pd;
	return 0;
}

static struct key_access remote_access(struct qp *qp, const struct packet *packet,
				       unsigned int rights, uint64_t length)
{
	return (struct key_access){
		.qp = qp,
		.pd = qp->resp.pd,
		.key = packet->rkey,
		.rights = rights,
		.addr = packet->va,
		.length = length,
	};
}

/* The whole of a message is checked before any of it is done (IBA 9.7.4.1.5). */
static int check_access(struct qp *qp, struct request_packet *request, unsigned int rights,
			uint64_t length)
{
	static const char *const names[] = {
		[IBV_ACCESS_REMOTE_WRITE] = "WRITE",
		[IBV_ACCESS_REMOTE_READ] = "READ",
		[IBV_ACCESS_REMOTE_ATOMIC] = "ATOMIC",
	};
	const struct model *model = qp->nic->model;
	struct key_access access = remote_access(qp, request->packet, rights, length);
	bool needs_response = rights != IBV_ACCESS_REMOTE_WRITE;

	if (!(qp->attr.access & rights))
		return refuse(request->why, "qp-lacks-rights", VERDICT_INVALID_REQUEST,
			      "qp_access_flags lacks IBV_ACCESS_REMOTE_%s", names[rights]);
	if (needs_response && qp->resp.new_responses >= qp->attr.max_dest_rd_atomic)
		return refuse(
			request->why, "max-dest-rd-atomic", VERDICT_INVALID_REQUEST,
			"it is READ or atomic number %u outstanding, and max_dest_rd_atomic is %u",
			qp->resp.new_responses + 1, qp->attr.max_dest_rd_atomic);
	if (length > model->max_msg_sz)
		return refuse(request->why, "max-msg-sz", VERDICT_INVALID_REQUEST,
			      "it is for %" PRIu64 " bytes; %s allows %u (max_msg_sz)", length,
			      model->title, model->max_msg_sz);
	/* An empty READ or WRITE touches no memory, and its key is not looked at (C9-88). */
	if (mkey_check(qp->nic, &access, request->why))
		return give_verdict(request, VERDICT_ACCESS_DENIED);
	return 0;
}

static int fail_receive(struct request_packet *request, enum ibv_wc_status status)
{
	request->receive_status = status;
	return give_verdict(request, VERDICT_RECEIVE_FAILED);
}

static int take_receive(struct qp *qp, struct request_packet *request)
{
	const struct srq *srq = qp->resp.srq;
	enum ibv_wc_status status;

	if (srq && srq->failed)
		return refuse(request->why, "srq-failed", VERDICT_INVALID_REQUEST,
			      "SRQ %#x has failed", srq->srqn);
	if (!receive_take(qp))
		return refuse(request->why, "no-receive-posted", VERDICT_NOT_READY,
			      "no receive is posted");
	status = receive_check(qp, request->why);
	return status ? fail_receive(request, status) : 0;
}

/* The packet will come again, and must find things as they were. */
static int wait_for_page(struct qp *qp, struct request_packet *request)
{
	if (is_first(request))
		responder_abandon_message(qp);
	else if (qp->resp.message == MSG_WRITE)
		responder_return_receive(qp);
	return give_verdict(request, VERDICT_NOT_READY);
}

static bool fits_in_cqe(const struct qp *qp, const struct request_packet *request)
{
	uint32_t length = request->packet->length;

	return is_first(request) && is_last(request) && length && length <= qp->recv_to_cqe;
}

/* IBA 9.4.1. */
static int execute_send(struct qp *qp, struct request_packet *request)
{
	struct responder *resp = &qp->resp;
	const struct packet *packet = request->packet;
	bool in_cqe = fits_in_cqe(qp, request);
	struct completion completion;
	int err;

	if (is_first(request)) {
		err = take_receive(qp, request);
		if (err)
			return err;
		resp->message = MSG_SEND;
		resp->offset = 0;
	}
	if (resp->offset + packet->length > resp->capacity) {
		refuse(request->why, "receive-too-short", 0,
		       "the message has %s%" PRIu64 " bytes, and the receive holds %" PRIu64,
		       is_last(request) ? "" : "over ", resp->offset + packet->length,
		       resp->capacity);
		return fail_receive(request, IBV_WC_LOC_LEN_ERR);
	}
	err = (in_cqe ? place_in_cqe : place_packet)(qp, packet, request->why);
	if (err == -EAGAIN)
		return wait_for_page(qp, request);
	if (err)
		return fail_receive(request, IBV_WC_LOC_PROT_ERR);
	resp->offset += packet->length;
	if (!is_last(request))
		return 0;
	if (request->opcode->headers & HDR_IETH)
		err = mkey_invalidate_remote(qp, packet->imm, request->why);
	if (err)
		return give_verdict(request, VERDICT_ACCESS_DENIED);
	completion = receive_completion(packet, resp->offset);
	completion.data = in_cqe ? packet->payload : NULL;
	receive_complete(qp, &completion);
	return 0;
}

static int start_write(struct qp *qp, struct request_packet *request)
{
	struct responder *resp = &qp->resp;
	const struct packet *packet = request->packet;
	int err = check_access(qp, request, IBV_ACCESS_REMOTE_WRITE, packet->dma_length);

	if (err)
		return err;
	resp->message = MSG_WRITE;
	resp->offset = 0;
	resp->capacity = packet->dma_length;
	resp->va = packet->va;
	resp->rkey = packet->rkey;
	return 0;
}

/* IBA 9.4.3. */
static int execute_write(struct qp *qp, struct request_packet *request)
{
	struct responder *resp = &qp->resp;
	const struct packet *packet = request->packet;
	bool has_immediate = request->opcode->headers & HDR_IMM;
	int err = is_first(request) ? start_write(qp, request) : 0;
	uint64_t end = resp->offset + packet->length;
	bool ends_message = end == resp->capacity;
	struct completion completion;

	if (err)
		return err;
	if (end > resp->capacity || ends_message != is_last(request))
		return refuse(request->why, "write-length", VERDICT_BAD_LENGTH,
			      "it brings the message to %" PRIu64
			      " bytes, and the RETH said %" PRIu64,
			      end, resp->capacity);
	if (has_immediate)
		err = take_receive(qp, request);
	/* An Only packet that gets an RNR NAK will come again as the start of a message. */
	if (err == -VERDICT_NOT_READY && is_first(request))
		resp->message = 0;
	if (err)
		return err;
	err = place_packet(qp, packet, request->why);
	if (err == -EAGAIN)
		return wait_for_page(qp, request);
	if (err)
		return give_verdict(request, VERDICT_ACCESS_DENIED);
	resp->offset = end;
	if (is_last(request))
		nic_count(qp->nic, COUNTER_rx_write_requests);
	if (has_immediate) {
		completion = receive_completion(packet, end);
		receive_complete(qp, &completion);
	}
	return 0;
}

/* IBA 9.4.4. The memory is read as the response is sent. */
static int execute_read(struct qp *qp, struct request_packet *request, struct response *response)
{
	const struct packet *packet = request->packet;
	int err = check_access(qp, request, IBV_ACCESS_REMOTE_READ, packet->dma_length);

	if (err)
		return err;
	*response = response_to_read(packet, qp->resp.pd);
	nic_count(qp->nic, COUNTER_rx_read_requests);
	return 0;
}

static int fetch_word(const struct key_access *access, uint64_t *word, struct refusal *why)
{
	struct nic *nic = access->qp->nic;
	int err;

	nic->host->ops->sync_writes(nic->host);
	err = mkey_read(nic, access, word, why);
	if (dma_finish_reads(nic->host, word, err ? NULL : why) && !err)
		err = -why->code;
	return err;
}

static int store_word(struct qp *qp, const struct key_access *access, uint32_t psn, uint64_t word,
		      struct refusal *why)
{
	int err;

	if (!journal_begin_request(qp, psn, false))
		return 0;
	err = mkey_write(qp->nic, access, &word, DMA_COPY, why);
	journal_end(qp->nic);
	return err;
}

/* IBA 9.4.5. */
static int execute_atomic(struct qp *qp, struct request_packet *request, struct response *response)
{
	const struct packet *packet = request->packet;
	struct nic *nic = qp->nic;
	struct key_access access =
		remote_access(qp, packet, IBV_ACCESS_REMOTE_ATOMIC, sizeof(uint64_t));
	bool adds = (packet->opcode & ~SERVICE_MASK) == OP_FETCH_ADD;
	uint64_t original = 0, value;
	int err;

	if (packet->va % sizeof(value))
		return refuse(request->why, "atomic-unaligned", VERDICT_INVALID_REQUEST,
			      "its address %#" PRIx64 " is not a multiple of 8", packet->va);
	err = check_access(qp, request, access.rights, access.length);
	if (err)
		return err;
	err = fetch_word(&access, &original, request->why);
	value = adds ? original + packet->swap_add : packet->swap_add;
	if (!err && (adds || original == packet->compare))
		err = store_word(qp, &access, packet->psn, value, request->why);
	if (err == -EAGAIN)
		return wait_for_page(qp, request);
	if (err)
		return give_verdict(request, VERDICT_ACCESS_DENIED);
	*response =
		(struct response){ .psn = packet->psn, .is_atomic = true, .original = original };
	nic_count(nic, COUNTER_rx_atomic_requests);
	return 0;
}

static void advance(struct responder *resp, const struct request_packet *request, uint32_t psns)
{
	resp->expected_psn = psn_add(request->packet->psn, psns);
	resp->discarding = false;
	if (is_last(request)) {
		resp->message = 0;
		resp->msn = psn_add(resp->msn, 1);
	}
}

static int execute_with_response(struct qp *qp, struct request_packet *request)
{
	bool is_atomic = request->opcode->flags & MSG_ATOMIC;
	struct response response = { 0 };
	int err;

	if (response_reserve(qp, is_atomic, request->why))
		return give_verdict(request, VERDICT_NO_MEMORY);
	err = is_atomic ? execute_atomic(qp, request, &response) :
			  execute_read(qp, request, &response);
	if (err)
		return err;
	/* A READ takes a PSN for each packet of its response (IBA 9.7.3.1). */
	advance(&qp->resp, request, packet_count(response.length, qp->attr.mtu));
	response_queue(qp, &response);
	return 0;
}

int execute_request(struct qp *qp, struct request_packet *request)
{
	unsigned int flags = request->opcode->flags;
	int err = check_opcode_sequence(qp, request);

	if (!err)
		err = check_length(qp, request);
	if (!err && is_first(request))
		err = find_queue(qp, request);
	if (err)
		return err;
	if (flags & (MSG_READ | MSG_ATOMIC))
		return execute_with_response(qp, request);
	err = flags & MSG_WRITE ? execute_write(qp, request) : execute_send(qp, request);
	if (err)
		return err;
	advance(&qp->resp, request, 1);
	if (request->packet->ack_request && qp->transport->reliable)
		response_ack(qp);
	return 0;
}
