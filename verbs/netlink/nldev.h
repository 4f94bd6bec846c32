/* The commands of RDMA_NL_NLDEV, as Linux answers an ordinary user. */
#pragma once

#include "verbs/kernel.h"
#include "verbs/netlink/message.h"

/* Where a dump goes on. All zeros at its start. */
struct dump_place {
	uint32_t context, entry;
};

bool nldev_can_dump(const struct nlmsghdr *request);
/*
 * Adds to `reply`, which has its header, and returns 1; or returns a negative errno. A dump has a
 * `place`, and is asked again until it fails or gives 0 for its end.
 */
int nldev_answer(struct kernel *kernel, const struct nlmsghdr *request, struct dump_place *place,
		 union message *reply);
/* The whole message that says that the device has come or gone. */
void nldev_describe_event(const struct device *dev, union message *event);
