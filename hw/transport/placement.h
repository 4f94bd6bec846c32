/* Writes the payload of the SEND or WRITE in progress to the responder's memory. */
#pragma once

#include "wire/packet.h"

struct qp;

/* The packet's payload goes at resp.offset. -EAGAIN while a page fault is being served. */
int place_packet(struct qp *qp, const struct packet *packet, struct refusal *why);
/* For a SEND whose payload is about to go into its completion instead. */
int place_in_cqe(struct qp *qp, const struct packet *packet, struct refusal *why);
/*
 * Takes full middle packets that have one payload, and moves the message on past them. Unless all
 * is in order it returns false, so that they are looked at one by one.
 */
bool place_run(struct qp *qp, const struct packet *first, uint32_t count);
