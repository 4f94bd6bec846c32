/* What a reliable responder owes its peer: ACKs, NAKs, and the responses to READs and atomics. */
#pragma once

#include <sys/queue.h>

#include "hw/mem/words.h"
#include "wire/packet.h"

struct qp;

/* The response to a READ or an atomic, until all of it has been sent. */
struct response {
	STAILQ_ENTRY(response) link;
	uint32_t psn, msn;
	uint32_t sent; /* packets */
	bool is_atomic, duplicate;
	uint32_t pd, rkey, length;
	uint64_t va;
	uint64_t original;
	struct split_word read_ahead;
};

static inline struct response response_to_read(const struct packet *request, uint32_t pd)
{
	return (struct response){
		.psn = request->psn,
		.pd = pd,
		.rkey = request->rkey,
		.va = request->va,
		.length = request->dma_length,
	};
}

/* Owes an ACK, unless it already owes a NAK. */
void response_ack(struct qp *qp);
/* Owes a NAK or an RNR NAK for expected_psn. */
void response_nak(struct qp *qp, uint8_t syndrome);

/* Comes before a request is executed, so that response_queue() cannot fail afterwards. */
int response_reserve(struct qp *qp, bool is_atomic, struct refusal *why);
/* Owes a copy of `response`. */
void response_queue(struct qp *qp, const struct response *response);
/* The same for a duplicate request. It replaces what is queued from its PSN on. */
void response_repeat(struct qp *qp, const struct response *response);
/* False if the atomic with this PSN is not among the latest. */
bool response_recall_atomic(const struct qp *qp, uint32_t psn, uint64_t *original);
void response_discard_all(struct qp *qp);

/* Sends one burst of READ and atomic responses. True if it could send more. */
bool response_send(struct qp *qp);
/* For a QP on nic->acking. */
void response_send_ack(struct qp *qp);
/* The requests from `psn` on have failed after all. It owes only the answers to earlier ones. */
void response_take_back(struct qp *qp, uint32_t psn);
