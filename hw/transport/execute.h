/* Checks and executes a request packet that has come in sequence to a connected QP. */
#pragma once

#include <infiniband/verbs.h>

#include "wire/packet.h"

struct qp;

/* The code of the refusal for a request packet. */
enum request_verdict {
	VERDICT_NOT_READY = 1, /* no receive is posted, or a page fault is being served */
	VERDICT_NO_MEMORY,     /* the daemon's */
	VERDICT_BAD_OPCODE,
	VERDICT_BAD_LENGTH,
	VERDICT_INVALID_REQUEST,
	VERDICT_ACCESS_DENIED,
	VERDICT_RECEIVE_FAILED, /* with request_packet.receive_status */
};

struct request_packet {
	const struct packet *packet;
	const struct opcode_desc *opcode;
	struct refusal *why;
	enum ibv_wc_status receive_status;
};

/* On success the expected PSN has moved on, and any response is owed. */
int execute_request(struct qp *qp, struct request_packet *request);
