/* The objects of a device, for `rdma resource`. These take the NIC's lock themselves. */
#pragma once

#include "verbs/netlink/nldev.h"

enum resource_kind {
	RESOURCE_PD,
	RESOURCE_CQ,
	RESOURCE_QP,
	RESOURCE_CM_ID,
	RESOURCE_MR,
	RESOURCE_CONTEXT,
	RESOURCE_SRQ,
	RESOURCE_MR_COUNTERS, /* of on-demand regions */
};

/* How many there are of each kind. */
void resources_put_summary(struct device *dev, union message *reply);
/* As nldev_answer(). Without a `place`, it describes the one whose number the request has. */
int resources_put(struct device *dev, enum resource_kind kind, const struct nlmsghdr *request,
		  struct dump_place *place, union message *reply);
void put_counter(union message *reply, const char *name, uint64_t value);
