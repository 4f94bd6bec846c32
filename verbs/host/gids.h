/* The GID table of a device, which follows its address. The caller holds the NIC's lock. */
#pragma once

#include "verbs/device.h"

/* Those from config.first_gid on that are ever filled. */
#define GID_SLOTS_USED 4

/* For a new device. */
int gids_fill(struct device *dev, struct refusal *why);
/* Brings the table up to date, and returns how many entries were added and removed. */
unsigned int gids_update(struct device *dev);
