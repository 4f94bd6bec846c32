/* The files that stand in for /sys and /dev on RDMA paths, under kernel->root. */
#pragma once

#include "verbs/kernel.h"

int sysfs_create(struct kernel *kernel, struct refusal *why);
void sysfs_remove(struct kernel *kernel);
/* A client is about to read `path`: completes the tree, and updates a counter or a state. */
void sysfs_refresh(struct kernel *kernel, const char *path);
/* The index of the interface that carries the device's address, as clients see it. */
unsigned int sysfs_ifindex(const struct device *dev);
