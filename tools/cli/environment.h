/* The variables that give a program the NICs. These change our own environment, or die. */
#pragma once

#include <stdbool.h>

/* Starts this program again without the preload, if it has it: a daemon needs the real host. */
void environment_leave_preload(char **argv);
/* Makes programs load the rdma-core build in `lib_dir`. A bad one is a usage error. */
void environment_add_rdma_core(const char *lib_dir);
void environment_enter(const char *socket_path, bool quiet);
/* Prints what has been set, for a POSIX shell. */
void environment_print(void);
/* Puts a copy of the preload in `folder`, which is made if need be, and names a socket beside it.
 */
void environment_export(const char *folder);
