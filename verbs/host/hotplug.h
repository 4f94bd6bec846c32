/* Keeps each device in step with its NIC, which faults remove, and with the host's interface. */
#pragma once

#include "verbs/kernel.h"

int hotplug_start(struct kernel *kernel, struct refusal *why);
/* Also where it was never started. The NICs' threads have ended. */
void hotplug_stop(struct kernel *kernel);
/* From any thread, under a NIC's lock: its status has changed. */
void hotplug_announce(struct kernel *kernel);
/* With no NIC locked: acts on that now, so that whoever set the fault finds it done. */
void hotplug_catch_up(struct kernel *kernel);
