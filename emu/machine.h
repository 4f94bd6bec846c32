/* The machine around one NIC: its host interface, and a thread for its socket, timers and sweep. */
#pragma once

#include "emu/daemon.h"

struct machine {
	struct host host;
	struct daemon *daemon;
	struct nic *nic;
	struct link *link;
	struct device *dev;
	struct hostmem *mem;
	struct worker *_Atomic server; /* the worker that is in machine_serve() */

	pthread_t thread;
	bool started;
	int timer_fd;

	/* Under the NIC's lock. */
	bool stopping;
	uint64_t timer_due;
	uint64_t sweep_due; /* NEVER while there is nothing to sweep or check */
	uint64_t last_rang, last_check;
	bool sweeps_registers;
};

/* Adds its device to the daemon's kernel. */
int machine_new(struct daemon *daemon, const struct device_config *config, struct machine **machine,
		struct refusal *why);
int machine_start(struct machine *machine);
void machine_stop(struct machine *machine);
/* After kernel_fini(). */
void machine_free(struct machine *machine);

/* Answers the doorbells and runs one round of the NIC. True if it has more to do. */
bool machine_serve(struct machine *machine);
/* There may be a new register whose doorbells the preload does not see. */
void machine_sweep_soon(struct machine *machine);
