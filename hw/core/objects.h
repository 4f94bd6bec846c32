/* What the commands for every kind of object do in the same way. */
#pragma once

#include "hw/core/nic.h"

/* A PD or an XRC domain. */
struct domain {
	uint32_t users;
	uint16_t uid; /* the user context that firmware holds it for, or 0 */
};

/* NULL, with an EINVAL, unless the table has that number. `kind` is as in "there is no CQ 0x5". */
void *object_find(const struct id_table *table, const char *kind, uint32_t number,
		  struct refusal *why);
/* Zeroed. NULL, with a refusal, if the device has failed or memory has run out. */
void *object_alloc(const struct nic *nic, size_t size, struct refusal *why);
/* Gives the object a number in its table. */
int object_add(struct id_table *table, void *object, uint32_t *number, struct refusal *why);
/* ENOMEM if `used` has reached the limit that ibv_devinfo calls `name`. */
int check_limit(const struct nic *nic, const char *name, uint32_t used, uint32_t limit,
		struct refusal *why);
/* The same for one more queue, where `reserved_used` of the `used` ones are reserved. */
int check_queue_limit(const struct nic *nic, const char *name, uint32_t used, uint32_t limit,
		      bool reserved, uint32_t reserved_used, struct refusal *why);
/* EBUSY while the object has users. */
int check_unused(const char *kind, uint32_t number, uint32_t users, struct refusal *why);

/* The domain exists, or its number is NO_OBJECT. */
void domain_count_user(const struct id_table *domains, uint32_t number, int change);

/* Whether a ring of at most `max_depth` entries lies in the buffer. `name` is as "send ring". */
int check_ring(const struct ring_config *ring, const struct mtt *buffer, const char *name,
	       uint32_t max_depth, struct refusal *why);
/* Drivers round a queue up to a power of two, and some to a least size, after checking `limit`. */
uint32_t deepest_ring(uint32_t limit);
