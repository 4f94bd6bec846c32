/* Runs COMMAND in guests, between them and this process's own streams and signals. */
#pragma once

#include "tools/vm/guest.h"

struct vm_job {
	char **command; /* NULL for a shell in the first guest */
	const char *folder;
	int notes; /* the daemon's explaining lines */
};

/* From here on a signal to stop ends supervise() and not the process. */
void catch_stop_signals(void);
/* Returns once every guest has been stopped, with the status of the first that failed. */
int supervise(struct guest *guests, unsigned int count, struct vm_job *job);
/* Copies what is waiting in job->notes to standard error. */
void pass_notes(struct vm_job *job);
/* Ends this process by the signal that was caught, if any was. */
void obey_stop_signal(void);
