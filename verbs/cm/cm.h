/* The connection manager and /dev/infiniband/rdma_cm, as the rest of the kernel half sees them. */
#pragma once

#include <sys/socket.h>

#include "verbs/kernel.h"

struct cm *cm_new(struct kernel *kernel);
/* Its files have been released by now. */
void cm_free(struct cm *cm);
/* Gives the call a new rdma_cm file. */
int cm_open(struct call *call);
/* Ends the ids that are on the device, each with RDMA_CM_EVENT_DEVICE_REMOVAL. */
void cm_remove_device(struct device *dev);

/* An id, as Linux's resource tracking has it. */
struct cm_resource {
	uint32_t handle;
	owner_t owner;
	bool on_port; /* false for a listener on all devices */
	uint8_t state, qp_type;
	uint32_t qpn, port_space;
	struct sockaddr_storage src, dst;
};

/* The first id from the handle `first` on that is on the device. False if there is none. */
bool cm_next_resource(const struct device *dev, uint32_t first, struct cm_resource *resource);
/* From any thread, under the NIC's lock: a datagram for QP1. It must not send. */
void cm_receive(struct device *dev, const struct route *route, const struct packet *packet);
