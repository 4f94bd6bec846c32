/*
 * The state of a QP's responder. connected.c and datagram.c take its packets, execute.c does what
 * they ask, and response.c answers them.
 */
#pragma once

#include "hw/core/journal.h"
#include "hw/mem/words.h"
#include "util/timer.h"

struct atomic_result;
struct held_bytes;
struct response;

struct responder {
	uint32_t expected_psn;
	uint32_t msn;
	/* A gap has been reported. Packets are dropped in silence until one can be executed. */
	bool discarding;
	uint64_t not_ready_since; /* NEVER once it is explained */
	bool not_ready;		  /* the last message that needed a receive found none */
	bool failing; /* it has refused a request, and still sends the responses before the NAK */

	/* The message in progress. */
	unsigned int message; /* MSG_SEND, MSG_WRITE or 0 */
	uint32_t pd;
	uint64_t offset;
	uint64_t capacity; /* of the receive, or the RETH's length */
	uint64_t va;
	uint32_t rkey;
	struct recv_wr *recv;
	struct srq *srq;
	struct held_bytes *held;
	struct split_word split;
	struct lost_write lost;

	struct recv_list receives; /* fetched ahead */

	STAILQ_HEAD(, response) responses; /* to READs and atomics, by PSN */
	uint32_t response_count;
	uint32_t new_responses;	       /* those that do not answer a duplicate */
	struct response *spare;	       /* see response_reserve() */
	struct atomic_result *atomics; /* the latest, for duplicates */
	uint32_t atomic_count, atomic_slots;

	bool ack_due; /* with `syndrome`, after the responses */
	bool acking;  /* it is on nic->acking */
	uint8_t syndrome;
	uint32_t nak_psn; /* of the request that failed */
	TAILQ_ENTRY(qp) acking_link;
};

void responder_init(struct qp *qp);
/* On the move to RTR. */
void responder_start(struct qp *qp);
/* Drops all work without completions. */
void responder_reset(struct qp *qp);
/* The receive that it has taken, if any, will be the next to be taken. */
void responder_return_receive(struct qp *qp);
/* Forgets the message in progress. Its receive will take the next one. */
void responder_abandon_message(struct qp *qp);
/* Completes all posted receives with a flush error. */
void responder_flush(struct qp *qp);
