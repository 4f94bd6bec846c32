/* Finding out which queues an application has rung. Any thread, under the NIC's lock. */
#pragma once

#include "verbs/objects/objects.h"

/* Hands the NIC the queues that the preload has flagged. True if there were any. */
bool context_answer_bells(struct ucontext *uctx);
bool device_answer_bells(struct device *dev);

enum sweep_result {
	SWEEP_UNNEEDED, /* the preload sees every doorbell */
	SWEEP_QUIET,
	SWEEP_RANG,
};

/*
 * For programs that write doorbells themselves: rings every queue of each such context whose UAR
 * has changed. `thorough` does so even if it has not, since a doorbell can repeat an earlier one.
 */
enum sweep_result device_sweep(struct device *dev, bool thorough);
/* For front_end_ops. */
void srq_flush_doorbells(void *front_end, void *srq);
