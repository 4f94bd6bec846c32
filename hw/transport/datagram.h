/* Unreliable datagrams (IBA 9.8.3), which QP1 also uses. */
#pragma once

#include "hw/core/work.h"
#include "wire/packet.h"

/* Fills in the DETH, and the QP that the packet is for. */
void ud_address(const struct qp *qp, const struct send_wr *wr, struct packet *packet);
/* This is transport.receive. */
unsigned int ud_receive(struct qp *qp, const struct route *route, const struct packet *packet,
			unsigned int count);
