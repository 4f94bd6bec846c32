/*
 * The soak runs its activities side by side, each in both directions between two NICs. A
 * process has at most one thread of each activity, so an activity keeps its state in statics.
 */
#pragma once

#include "tests/support/emu.h"

#define MAX_TALLIES 32

/* One activity in one direction. It is in memory that all the processes share. */
struct worker {
	const char *from, *to; /* the NICs */
	uint64_t random;
	uint64_t quota;
	_Atomic bool ready;
	_Atomic uint64_t done;
	/* What was done, by kind. The soak fails if one that the activity names stays at 0. */
	_Atomic uint64_t tallies[MAX_TALLIES];
};

struct activity {
	const char *name;
	const char *variable; /* of the environment, which replaces `count` */
	uint64_t count;
	void (*open)(struct worker *worker);
	/* Does some work, leaves none in flight, and returns how much counts towards the quota. */
	uint64_t (*step)(struct worker *worker);
	/* If set, makes the last checks. */
	void (*finish)(struct worker *worker);
	/* NULL past the last. */
	const char *(*tally_name)(unsigned int index);
};

extern const struct activity traffic, releases, forks, kills;

static inline uint64_t worker_random(struct worker *worker, uint64_t bound)
{
	return random_next(&worker->random) % bound;
}

/* An RC QP that recovers from a loss soon, and takes no late packet of an earlier connection. */
void worker_tune(struct worker *worker, struct ibv_qp_attr *attr);
