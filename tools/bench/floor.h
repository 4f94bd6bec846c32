/* What the bare models of the data path share. Each ends the program on failure. */
#pragma once

#include <sched.h>
#include <signal.h>
#include <sys/types.h>

#include "util/base.h"

_Noreturn void floor_fail(const char *call);
/* Zeroed memory that fork children share. */
void *floor_shared(size_t size);
/* The child is killed when its parent ends. */
pid_t floor_fork(void);
/* A child that has a copy of our memory, and calls `wait` for ever. */
pid_t floor_start_holder(int (*wait)(void));
/* Keeps this thread to the first or the second of the CPUs that the program may use. */
void floor_take_cpu(long index);
