/* Which files the tree has, and what is in them. `root` is its top, and no NIC is locked. */
#pragma once

#include "verbs/host/tree.h"
#include "verbs/kernel.h"

/* What belongs to no device. It ends with TREE_COMPLETE, so the devices come first. */
void layout_write_common(struct folder root);
void layout_write_device(struct folder root, struct device *dev);
void layout_remove_device(const char *root, const struct device *dev);
void layout_write_aliases(struct folder root, const struct kernel *kernel);

void layout_update_gids(struct folder root, const struct device *dev);
/* The first rewrites `path` if it is a counter or a state of the device, and the second all. */
void layout_update_file(struct folder root, struct device *dev, const char *path);
void layout_update_port(struct folder root, struct device *dev);
