/* Joining a group on RoCE only names its GID: the library then attaches the QP itself. */
#pragma once

#include "verbs/cm/id.h"

int multicast_join(struct cm_id *id, const struct endpoint *group, uint64_t uid,
		   struct membership **joined, struct refusal *why);
/* Its event goes with it. */
void multicast_leave(struct membership *membership);
