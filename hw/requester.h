/* The requester: sends a QP's work as packets, and completes it as responses arrive. */
#pragma once

#include "hw/work.h"
#include "util/timer.h"
#include "wire/packet.h"

struct burst;
struct peer;

struct requester {
	struct send_list queue;	 /* fetched and not complete, oldest first */
	struct send_wr *sending; /* holds next_psn; NULL when all have been sent */
	uint32_t queued;
	bool doorbell; /* the ring may hold more */

	uint32_t unacked_psn;	      /* the oldest that still needs a response */
	uint32_t next_psn;	      /* the next to send; it goes back on a retry */
	uint32_t fresh_psn;	      /* the first that has never been sent */
	uint32_t read_end_psn;	      /* where the READ request that holds unacked_psn ends */
	uint8_t reads;		      /* READ requests and atomics outstanding */
	uint8_t retries, rnr_retries; /* used since the last progress */
	bool rnr_wait;
	bool rewound; /* a gap in the responses has already caused a retry */
	bool drained;

	struct timer timer;
	uint64_t deadline; /* for a response, or the end of a wait; the timer may fire sooner */

	struct peer *peer; /* NULL while packets loop back */
	uint32_t charge;   /* on the peer's window */
	uint64_t charge_lapses;
	bool waiting;
	TAILQ_ENTRY(qp) waiting_link;
};

void requester_init(struct qp *qp);
/* On the move to RTS. */
void requester_start(struct qp *qp);
/* Drops all work without completions. */
void requester_reset(struct qp *qp);
/* Completes all posted work with a flush error. */
void requester_flush(struct qp *qp);
/* Sends one burst. True if it could send more. */
bool requester_send(struct qp *qp);
void requester_receive(struct qp *qp, const struct packet *packet);
/* Why it is not sending, or NULL. */
const char *requester_waiting(const struct qp *qp);
