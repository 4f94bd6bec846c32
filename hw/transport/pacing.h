/*
 * Nothing acknowledges a READ's response, so a long one has no window to go by. Its responder
 * watches the requester's socket where it can. Elsewhere it keeps to a rate, which loss lowers.
 */
#pragma once

#include "hw/transport/peer.h"

void pacing_init(struct peer *peer);
/*
 * How many of `packets` the QP may send now, in a burst that is still empty. With none, it waits
 * its turn, and is scheduled then.
 */
uint32_t pacing_admit(struct qp *qp, uint32_t packets);
/* The peer has asked for a paced response again. */
void pacing_saw_loss(struct qp *qp);
/* Takes back the QP's place among those that wait. */
void pacing_withdraw(struct qp *qp);
