/* WRITEs and READs between two processes, of which one may go at any moment. */
#pragma once

#include "tests/emu/peer.h"
#include "tests/soak/soak.h"

#define STREAM_BUFFER (64 * KiB)

/* Connects a child on the worker's second NIC to a new QP of `dev`, and runs `child` in it. */
struct peer stream_start(struct worker *worker, struct rig_dev *dev,
			 void (*child)(struct rig_end *end, int socket));
/* The child calls this first. It returns once both buffers are ready. */
void stream_join(struct rig_end *end, int socket);
/* Keeps requests in flight, and checks what they bring, until `fd` is readable or `time` is up. */
void stream_run(struct rig_end *end, int fd, uint64_t time);
/* For the survivor: checks its buffer and destroys its QP. */
void stream_stop(struct rig_end *end);
