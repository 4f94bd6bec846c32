/*
 * The window that the requesters of one peer share. A QP is charged for each packet that may still
 * be in a socket: its own, or the responses that it has asked for. Owners take turns when it is
 * full.
 */
#pragma once

#include "hw/transport/peer.h"

void window_init(struct peer *peer);
/* How many packets of SENDs and WRITEs the QP may send now. */
uint32_t window_room(const struct qp *qp);
/* Whether it may now ask for a response of this many packets, which cannot be cut in parts. */
bool window_admits(const struct qp *qp, uint32_t packets);
void window_charge(struct qp *qp, uint32_t packets);
/* After its turn: the QP waits for room if it was `blocked`, behind the others if it has `sent`. */
void window_end_turn(struct qp *qp, bool blocked, bool sent);
/* A response has come, and at most `outstanding` of the QP's packets can still be in a socket. */
void window_answered(struct qp *qp, uint32_t outstanding);
/* Takes back its charge and its place among those that wait. */
void window_withdraw(struct qp *qp);
