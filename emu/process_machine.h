/* The uverbs front end: a device of the daemon's kernel, over the memory of processes. */
#pragma once

#include "emu/machine.h"

/* Both are for a machine of this kind alone. */

struct hostmem *machine_memory(struct machine *machine);
/* There may be a new register whose doorbells the preload does not see. */
void machine_sweep_soon(struct machine *machine);
