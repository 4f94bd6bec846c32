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

static int store(struct qp *qp, uint64_t offset, const uint8_t *data, uint32_t length,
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
		return mkey_write(qp->nic, &access, data, dma_flags, why);
	sgl = receive_sgl(qp);
	return sgl_write(&sgl, offset, data, length, dma_flags, why);
}

/* Returns how many bytes it keeps for the end of the message. */
static uint32_t hold_start(struct qp *qp, const struct packet *packet)
{
	uint32_t length = packet->length / 2;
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

static int store_held(struct qp *qp, struct refusal *why)
{
	struct host *host = qp->nic->host;
	struct held_bytes *held = qp->resp.held;
	int err;

	host->ops->sync_writes(host);
	host->ops->stall(host, held->delay);
	err = store(qp, 0, held->data, held->length, 0, why);
	host->ops->sync_writes(host);
	qp->resp.held = NULL;
	free(held);
	return err;
}

int place_packet(struct qp *qp, const struct packet *packet, struct refusal *why)
{
	bool first = opcodes[packet->opcode].flags & MSG_FIRST;
	bool last = opcodes[packet->opcode].flags & MSG_LAST;
	uint32_t held = 0;
	int err;

	if (unlikely(qp->nic->faults) && first)
		held = hold_start(qp, packet);
	/* Applications poll on the last byte of a message, so it lands last. */
	err = store(qp, qp->resp.offset + held, packet->payload + held, packet->length - held,
		    last ? DMA_RELEASE : 0, why);
	if (!err && last && unlikely(qp->resp.held))
		err = store_held(qp, why);
	return err;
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
	if (store(qp, resp->offset, first->payload, length, 0, &ignored))
		return false;
	resp->offset += length;
	resp->expected_psn = psn_add(first->psn, count);
	resp->discarding = false;
	return true;
}
