/* One-shot timers on a clock that the caller supplies. */
#pragma once

#include "util/base.h"

struct timer {
	void (*expired)(struct timer *timer);
	uint64_t due;
	bool running;
	/* The previous of a first child is its parent. The root has neither that nor a sibling. */
	struct timer *child, *sibling, *previous;
};

/* A pairing heap, so that starting a timer needs no memory. All zeros is an empty set. */
struct timers {
	struct timer *first; /* the next to expire */
};

/* Moves the timer if it is already running. */
void timer_start(struct timers *timers, struct timer *timer, uint64_t due);
void timer_stop(struct timers *timers, struct timer *timer);
void timers_expire(struct timers *timers, uint64_t now);

static inline bool timer_running(const struct timer *timer)
{
	return timer->running;
}

static inline uint64_t timers_next(const struct timers *timers)
{
	return timers->first ? timers->first->due : NEVER;
}
