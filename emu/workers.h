/*
 * The threads that answer doorbells: one for each CPU that a client has posted from, pinned to it
 * and asleep on a futex in the wake page. None ever spins against the application for long.
 * While lone messages follow each other closely, one more, the poller, answers them from an idle
 * CPU with no wake-up at all.
 */
#pragma once

#include "emu/daemon.h"

/* NULL and errno on failure. */
struct workers *workers_new(struct daemon *daemon);
void workers_free(struct workers *workers);
/* The memfd of the wake page. */
int workers_fd(const struct workers *workers);
/* From any thread: this NIC has more to do. */
void workers_wake(struct workers *workers, unsigned int nic_index);
/* Asks clients to report what they post on these NICs, which have a bit each. */
void workers_set_traced(struct workers *workers, uint32_t nics);
