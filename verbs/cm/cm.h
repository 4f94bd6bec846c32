/* The connection manager and /dev/infiniband/rdma_cm, as the rest of the kernel half sees them. */
#pragma once

#include "verbs/kernel.h"

struct cm *cm_new(struct kernel *kernel);
/* Its files have been released by now. */
void cm_free(struct cm *cm);
/* Gives the call a new rdma_cm file. */
int cm_open(struct call *call);
/* From any thread, under the NIC's lock: a datagram for QP1. It must not send. */
void cm_receive(struct device *dev, const struct route *route, const struct packet *packet);
