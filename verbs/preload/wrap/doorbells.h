/*
 * Passing on what a provider's call has written to a doorbell register, as a trap would.
 *
 * Threads that share a register can overwrite each other's doorbells. No lock round the call may
 * prevent that: it could deadlock with the provider's own, and would hide the lack of one. So each
 * call learns whether it had the register to itself, and only then is what it finds there its own.
 */
#pragma once

#include "verbs/preload/wrap/wrap.h"

/* A call that may write to a register. */
struct doorbell_watch {
	const struct wrapped *w;
	const struct doorbell_register *format;
	uint32_t handle, offset;
	_Atomic uint64_t *calls;
	uint64_t calls_before;
};

/* Before the provider's call. One of the next two must follow it. */
struct doorbell_watch watch_register(const struct wrapped *w, enum doorbell_kind kind,
				     uint32_t handle);
void forward_send_doorbell(const struct doorbell_watch *watch);
void forward_srq_doorbell(const struct doorbell_watch *watch, uint32_t receives);
/* Makes the provider's call too, and returns its result. */
int arm_and_forward(const struct wrapped *w, struct ibv_cq *cq, int solicited_only);
/* After a call that is not on the data path, in which a provider may tidy a CQ. */
void forward_stray_doorbell(const struct wrapped *w);
/* Has the QP flush its new receives, if it is in ERR. */
void announce_receives(const struct wrapped *w, uint32_t handle);

/* Polls tell a stream of posts from lone messages, which are best served by different workers. */
void note_poll(void);
