/* NETLINK_RDMA, as the rest of the daemon sees it. All of it runs with no NIC locked. */
#pragma once

#include "verbs/kernel.h"

/* Returns the application's end of a new socket. */
int netlink_open(struct kernel *kernel, struct refusal *why);
void netlink_close_all(struct kernel *kernel);
/* Tells the sockets that monitor devices that this one has come or gone. */
void netlink_announce(const struct device *dev);
