/* What sets one type of QP apart from the others. */
#pragma once

#include "hw/core/work.h"
#include "wire/packet.h"

struct transport {
	const char *name;
	unsigned int feature; /* that the model needs for it */
	const char *feature_name;
	enum service service;
	/* A bit for each wr_opcode that it can send. With none, it has no queues and no PD. */
	uint32_t operations;
	enum ibv_qp_state send_error_state; /* where a failed send leaves it */
	bool has_receive_queue;
	bool reliable; /* its requests are acknowledged, and sent again if they are not */
	bool datagram; /* each request brings its own address, and the port gives the MTU */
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
