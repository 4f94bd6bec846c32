/* The files that stand in for /sys and /dev on RDMA paths, under kernel->root. */
#pragma once

#include "verbs/kernel.h"

int sysfs_create(struct kernel *kernel, struct refusal *why);
void sysfs_remove(struct kernel *kernel);
/* A client is about to read `path`: completes the tree, and updates a counter or a state. */
void sysfs_refresh(struct kernel *kernel, const char *path);
/* The device has come, has gone, or has other GIDs. No NIC is locked. */
void sysfs_add_device(struct device *dev);
void sysfs_remove_device(struct device *dev);
void sysfs_update_gids(struct device *dev);

struct netdev_name {
	char text[IF_NAMESIZE];
};

struct firmware_version {
	char text[24];
};

/* The index and the name of the interface that carries the device's address, as clients see it. */
unsigned int sysfs_ifindex(const struct device *dev);
struct netdev_name sysfs_netdev_name(const struct device *dev);
struct firmware_version sysfs_firmware_version(const struct device *dev);
