/*
 * The requester. requester.c sends a QP's work as packets; completer.c completes it as responses
 * arrive, and retries when they do not.
 */
#pragma once

#include "hw/core/journal.h"
#include "hw/mem/words.h"
#include "util/timer.h"
#include "wire/packet.h"

struct requester {
	struct send_list queue;	 /* fetched and not complete, oldest first */
	struct send_wr *sending; /* holds next_psn; NULL when all have been sent */
	uint32_t queued;
	bool may_fetch; /* the ring may hold more that has been rung */
	bool drained;

	uint32_t unacked_psn;		     /* the oldest that still needs a response */
	uint32_t next_psn;		     /* the next to send; it goes back on a retry */
	uint32_t fresh_psn;		     /* the first that has never been sent */
	uint32_t max_in_flight;		     /* PSNs; loss lowers it */
	uint32_t reads;			     /* READ requests and atomics outstanding */
	uint8_t timeouts, gaps, rnr_retries; /* retries of each kind since the last progress */
	bool gap_retried;		     /* the present gap has already caused a retry */
	bool rnr_wait;
	uint64_t rnr_since; /* when the present run of RNR NAKs began; NEVER once it is explained */
	uint32_t unsignalled; /* requests since the last signalled one */
	uint32_t capacity;    /* requests that fill the send queue; 0 until it has been full */
	bool slow_retry_explained;

	/* The timer is not moved for every packet, so it may fire before any of these. */
	struct timer timer;
	uint64_t waiting_since; /* for a response */
	uint64_t resume_at;	/* after an RNR wait, a pause or a fault rule's delay; or 0 */

	uint64_t page_fault_until; /* resume_at, if that waits for a page fault */

	struct split_word read_ahead; /* the first bytes of the packet read_ahead_psn */
	uint32_t read_ahead_psn;
	struct split_word split; /* of the READ response in progress */
	struct lost_write lost;
};

#define IN_FLIGHT_MAX 1024

void requester_init(struct qp *qp);
/* On the move from RTR to RTS. */
void requester_start(struct qp *qp);
/* Drops all work without completions. */
void requester_reset(struct qp *qp);
/* Sends one burst. True if it could send more. */
bool requester_send(struct qp *qp);
/* Why it is not sending. */
const char *requester_waiting(const struct qp *qp);

void requester_receive(struct qp *qp, const struct packet *packet);
/* As place_run(), for the middle of a READ response. */
bool requester_receive_run(struct qp *qp, const struct packet *first, uint32_t count);
/* Completes all posted work with a flush error. */
void requester_flush(struct qp *qp);
/* In SQD, raises the event once the started requests have completed. */
void requester_check_drained(struct qp *qp);

/* Between the two files. */

/* Sends nothing for a moment. */
void requester_wait_for_page(struct qp *qp);
/* Completes the oldest request with its status. A failure also fails the QP. */
void requester_retire(struct qp *qp);
/* Treats the PSNs before `psn` as acknowledged. False if a READ or atomic is in the way. */
bool requester_acknowledge(struct qp *qp, uint32_t psn);
/* Makes sure that the timer fires by the next deadline. */
void requester_arm_timer(struct qp *qp);
void requester_timer(struct timer *timer);
struct sgl requester_sgl(struct qp *qp, const struct send_wr *wr);

static inline bool wr_has_response(const struct send_wr *wr)
{
	return wr->opcode == WR_READ || wr->opcode == WR_CMP_SWAP || wr->opcode == WR_FETCH_ADD;
}

/* Which of the request's packets has this PSN. */
static inline uint32_t wr_packet_index(const struct send_wr *wr, uint32_t psn)
{
	return psn_offset(wr->first_psn, psn);
}

static inline uint32_t requester_in_flight(const struct requester *req)
{
	return psn_offset(req->unacked_psn, req->next_psn);
}

/* A provider frees a request's slot only when it polls that completion, or a later one. */
static inline bool requester_is_clogged(const struct requester *req)
{
	return req->capacity && req->unsignalled >= req->capacity;
}

void requester_explain_clog(struct qp *qp);
