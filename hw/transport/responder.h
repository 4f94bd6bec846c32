/*
 * The responder. responder.c checks and executes the requests that reach a QP, receive.c finds and
 * completes their receives, and reply.c answers them.
 */
#pragma once

#include "hw/mem/sgl.h"
#include "wire/packet.h"

struct atomic_result;
struct held_bytes;

/* A READ or an atomic whose response has not all been sent. */
struct owed_reply {
	STAILQ_ENTRY(owed_reply) link;
	uint32_t psn, msn;
	uint32_t sent; /* packets */
	bool is_atomic, duplicate;
	uint32_t pd, rkey, length;
	uint64_t va;
	uint64_t original;
};

struct responder {
	uint32_t expected_psn;
	uint32_t msn;
	bool naked;	/* the gap has been reported, so later packets are dropped in silence */
	bool not_ready; /* the last message that needed a receive found none */
	bool parting;	/* it has failed a request, and still sends what it owes */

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

	struct recv_list receives; /* fetched ahead */

	STAILQ_HEAD(, owed_reply) replies; /* by PSN */
	uint32_t reply_count, new_replies;
	struct atomic_result *atomics; /* the latest, for duplicates */
	uint32_t atomic_count, atomic_slots;

	bool ack_due, acking;
	uint8_t syndrome;
	uint32_t nak_psn; /* of the request that failed */
	TAILQ_ENTRY(qp) acking_link;
};

void responder_init(struct qp *qp);
/* On the move to RTR. */
void responder_start(struct qp *qp);
/* Drops all work without completions. */
void responder_reset(struct qp *qp);
void responder_receive(struct qp *qp, const struct packet *packet);
/* Full middle packets with one payload. False, to have them one by one, unless all is in order. */
bool responder_receive_run(struct qp *qp, const struct packet *first, uint32_t count);
void responder_receive_datagram(struct qp *qp, const struct route *route,
				const struct packet *packet);
/* Forgets the message in progress. Its receive will take the next one. */
void responder_abandon_message(struct qp *qp);
/* Completes all posted receives with a flush error. */
void responder_flush(struct qp *qp);
/* Sends one burst of READ and atomic responses. True if there are more. */
bool responder_send(struct qp *qp);
/* For a QP on nic->acking. */
void responder_send_ack(struct qp *qp);

/* Between the three files. */

/* Sets resp.recv and resp.capacity, from resp.srq if that is set. False if none is posted. */
bool receive_take(struct qp *qp);
struct sgl receive_sgl(struct qp *qp);
/* Checks a receive that has just been taken. If it is bad, fills in `why`. */
enum ibv_wc_status receive_check(struct qp *qp, struct refusal *why);
/* Completes resp.recv. */
void receive_complete(struct qp *qp, struct completion *completion);
/* The completion of a message that ends with this packet. */
struct completion receive_completion(const struct packet *packet, uint32_t byte_len);

/* Owes an ACK, unless it already owes a NAK. */
void reply_ack(struct qp *qp);
/* Owes a NAK or an RNR NAK for expected_psn. */
void reply_nak(struct qp *qp, uint8_t syndrome);
/* Owes a copy of `reply`. A duplicate replaces what is queued from its PSN on. */
void reply_queue(struct qp *qp, const struct owed_reply *reply);
void reply_remember_atomic(struct qp *qp, uint32_t psn, uint64_t original);
bool reply_recall_atomic(const struct qp *qp, uint32_t psn, uint64_t *original);
/* Forgets everything that it owes. */
void reply_discard(struct qp *qp);
