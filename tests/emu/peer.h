/* A QP of the test, connected to one in a child process. */
#pragma once

#include <sys/types.h>

#include "tests/support/emu.h"

struct peer {
	pid_t pid;
	int socket; /* to the child */
	struct rig_end *end;
};

/* Runs `child` on its own connected end, with the socket to the parent, and exits with 0. */
struct peer peer_start(struct rig_dev *dev, const char *child_device,
		       const struct rig_config *config, void (*child)(struct rig_end *, int));
/* One byte over the socket, to tell the other side that a step is done. */
void peer_signal(int socket);
void peer_await(int socket);
/* Returns the wait status. */
int peer_reap(const struct peer *peer);

/* Waits until the daemon has that many of "qps", "cqs" or "mrs". */
void await_objects(const char *kind, size_t count);
