/* One-shot timers on a clock that the caller supplies. */
#pragma once

#include "util/base.h"

struct timer {
	void (*expired)(struct timer *timer);
	uint64_t due;
	uint32_t position; /* in the heap, from 1; 0 while stopped */
};

/* All zeros is an empty set. */
struct timers {
	struct timer **heap;
	uint32_t count, capacity;
};

void timers_fini(struct timers *timers);
/* Moves the timer if it is already running. */
void timer_start(struct timers *timers, struct timer *timer, uint64_t due);
void timer_stop(struct timers *timers, struct timer *timer);
void timers_expire(struct timers *timers, uint64_t now);

static inline bool timer_running(const struct timer *timer)
{
	return timer->position;
}

static inline uint64_t timers_next(const struct timers *timers)
{
	return timers->count ? timers->heap[1]->due : NEVER;
}
