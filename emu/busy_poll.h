/*
 * A datagram that wakes a thread on another CPU takes several times as long as one that finds a
 * thread waiting. So a worker that has sent a lone message polls the link for the peer's next one,
 * as the kernel's busy polling does. It keeps its own application off the CPU meanwhile, and so
 * does this ever more rarely while no message comes in time.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct machine;

/* All zeros to begin with. */
struct busy_poll {
	_Atomic bool is_taken; /* by the one worker that may use the rest */
	unsigned int skips_left, skips_after_miss;
	uint64_t received_at; /* the last message that was found by polling */
	unsigned int answers; /* how many of those in a row the program has answered promptly */
};

/* It also ends once `*state` has changed, which is when the worker has other work. */
void busy_poll(struct machine *machine, const _Atomic unsigned int *state);
