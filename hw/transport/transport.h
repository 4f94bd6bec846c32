/* What sets one type of QP apart from the others. */
#pragma once

#include "hw/core/work.h"
#include "wire/packet.h"

struct transport {
	const char *name;
	unsigned int feature; /* that the model needs for it */
	const char *feature_name;
	enum service service;
	/* A bit for each wr_opcode that it can send. With none, it has no send queue. */
	uint32_t operations;
	enum ibv_qp_state send_error_state; /* where a failed send leaves it */
	bool has_receive_queue;
	bool reliable; /* its requests are acknowledged, and sent again if they are not */
	bool datagram; /* each request brings its own address, and the port gives the MTU */
	bool dynamic;  /* it is connected for each request, and has no peer of its own */

	/* These three are optional. The first allocates qp->dc, which the core frees. */
	int (*create)(struct qp *qp, const struct qp_config *config, struct refusal *why);
	/* The QP has entered ERR or RESET. It passes through RESET when it is destroyed. */
	void (*stop)(struct qp *qp);
	/* The part of the QP that takes this packet; or NULL, if it has dropped that. */
	struct qp *(*responder_for)(struct qp *qp, const struct route *route,
				    const struct packet *packet);
	/*
	 * Takes the first of `count` packets of its service, or a run that starts with it, and
	 * returns how many it took. NULL for a type that no packet can reach.
	 */
	unsigned int (*receive)(struct qp *qp, const struct route *route,
				const struct packet *packets, unsigned int count);
};

extern const struct transport transports[QP_TYPES];

static inline bool transport_can_send(const struct transport *transport, enum wr_opcode opcode)
{
	return transport->operations & 1U << opcode;
}
