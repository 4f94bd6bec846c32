/* Packets that reach a connected QP: whose they are, and whether they come in sequence. */
#pragma once

#include "wire/packet.h"

struct qp;

/* These are transport.receive for RC and XRC, and for UC. */
unsigned int rc_receive(struct qp *qp, const struct route *route, const struct packet *packets,
			unsigned int count);
unsigned int uc_receive(struct qp *qp, const struct route *route, const struct packet *packets,
			unsigned int count);
