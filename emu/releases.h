/*
 * Tells every NIC of the pages that a client releases: those that its preload announces, and those
 * that its watch reports. All of it runs on the control thread, in steps of a few milliseconds.
 */
#pragma once

#include "emu/daemon.h"

/* Takes over `fd`, the process's userfaultfd, which may be a negative errno. */
int releases_watch(struct daemon *daemon, struct process *process, int fd, struct refusal *why);
/* After the process has been stopped. */
void releases_stop(struct process *process);
/*
 * A request may register a new mapping at an address whose release is not yet known here. This
 * says whether the process's next request may be served; if not, ask again in a moment.
 */
bool releases_allow_request(const struct process *process);
/* REQUEST_UNMAP_BEGIN or REQUEST_UNMAP_END. */
int64_t releases_announce(const struct daemon *daemon, const struct process *process,
			  const struct request *request);
