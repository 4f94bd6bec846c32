#include "hw/transport/placement.h"

#include <stdlib.h>

#include "hw/core/qp.h"
#include "hw/fault/match.h"
#include "hw/mem/mkey.h"
#include "hw/transport/receive.h"

/* The start of a message, which a fault rule places last. */
struct held_bytes {
	uint64_t delay;
	uint32_t length;
	uint8_t data[];
};

/* Where the message goes. For a WRITE, the list is `range`. */
static struct sgl destination(struct qp *qp, struct sge *range)
{
	const struct responder *resp = &qp->resp;

	if (resp->message != MSG_WRITE)
		return receive_sgl(qp);
	*range = (struct sge){ .addr = resp->va, .length = resp->capacity, .lkey = resp->rkey };
	return (struct sgl){ .qp = qp,
			     .pd = resp->pd,
			     .sge = range,
			     .count = 1,
			     .remote_rights = IBV_ACCESS_REMOTE_WRITE };
}

/* Returns how many bytes it keeps for the end of the message. */
static uint32_t hold_start(const struct sgl *sgl, const struct packet *packet)
{
	struct qp *qp = sgl->qp;
	uint32_t length = packet->length / 2 - word_bytes_before(sgl, packet->length / 2);
	uint64_t delay = length ? fault_placement_delay(qp) : 0;
	struct held_bytes *held = delay ? malloc(sizeof(*held) + length) : NULL;

	if (!held)
		return 0;
	held->delay = delay;
	held->length = length;
	memcpy(held->data, packet->payload, length);
	qp->resp.held = held;
	return length;
}

static int store_held(const struct sgl *sgl, struct refusal *why)
{
	struct qp *qp = sgl->qp;
	struct host *host = qp->nic->host;
	struct held_bytes *held = qp->resp.held;
	int err;

	host->ops->sync_writes(host);
	host->ops->stall(host, held->delay);
	err = sgl_write(sgl, 0, held->data, held->length, 0, why);
	host->ops->sync_writes(host);
	if (err)
		return err;
	qp->resp.held = NULL;
	free(held);
	return 0;
}

/* `length` bytes from the start of the packet's payload, which may run on into the next ones. */
static int store(struct qp *qp, const struct packet *packet, uint32_t length, struct refusal *why)
{
	struct responder *resp = &qp->resp;
	bool first = opcodes[packet->opcode].flags & MSG_FIRST;
	bool last = opcodes[packet->opcode].flags & MSG_LAST;
	struct sge range;
	struct sgl sgl = destination(qp, &range);
	uint32_t held = 0;
	int err;

	if (!journal_begin_request(qp, packet->psn, resp->message == MSG_SEND))
		return 0;
	if (first)
		resp->split.length = 0;
	if (unlikely(qp->nic->faults) && first)
		held = hold_start(&sgl, packet);
	err = words_write(&sgl, &resp->split, resp->offset + held, packet->payload + held,
			  length - held, last, why);
	if (!err && last && unlikely(resp->held))
		err = store_held(&sgl, why);
	journal_end(qp->nic);
	return err;
}

int place_packet(struct qp *qp, const struct packet *packet, struct refusal *why)
{
	return store(qp, packet, packet->length, why);
}

int place_in_cqe(struct qp *qp, const struct packet *packet, struct refusal *why)
{
	struct sgl sgl = receive_sgl(qp);

	journal_begin_request(qp, packet->psn, true);
	journal_end(qp->nic);
	return sgl_check(&sgl, packet->length, why);
}

bool place_run(struct qp *qp, const struct packet *first, uint32_t count)
{
	struct responder *resp = &qp->resp;
	uint32_t length = count * first->length;
	bool continues_message =
		first->psn == resp->expected_psn && opcodes[first->opcode].flags & resp->message;
	bool leaves_room_for_last = resp->offset + length < resp->capacity;
	struct refusal ignored;

	if (!continues_message || !leaves_room_for_last)
		return false;
	if (store(qp, first, length, &ignored))
		return false;
	resp->offset += length;
	resp->expected_psn = psn_add(first->psn, count);
	resp->discarding = false;
	return true;
}
