/*
 * Lets go of large pins and page lists in the background, a step at a time. Both functions are
 * called under the NIC's lock, and finish at once with a small one.
 */
#pragma once

#include "verbs/mem/phys.h"

struct device;

/* Until the pin is gone, it counts in process->unpinning. */
void reclaim_pin(struct device *dev, struct process *process, struct pin *pin);
/* Takes over what malloc() gave, or NULL. */
void reclaim_list(struct device *dev, void *list);
/* Finishes everything, as the device goes. */
void reclaim_all(struct device *dev);
