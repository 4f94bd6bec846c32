/* Resetting a NIC, for a front end whose driver may vanish and leave everything behind. */
#pragma once

#include "hw/core/nic.h"

/* Destroys every object, empties the GID table and revives it. Counters and fault rules stay. */
void nic_reset(struct nic *nic);
