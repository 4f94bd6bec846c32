/* The attributes of one RDMA_VERBS_IOCTL call, copied out of the caller. */
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include "verbs/abi/method.h"

/* Linux takes a command of one page. */
#define ATTRIBUTES_MAX ((4096 - sizeof(struct ib_uverbs_ioctl_hdr)) / sizeof(struct ib_uverbs_attr))

struct attributes {
	uint16_t object, method_id;
	uint32_t driver_id;
	uint16_t count;
	uint64_t address; /* of the first, in the caller */
	struct ib_uverbs_attr list[ATTRIBUTES_MAX];
	bool changed;

	/* attributes_check() sets these. */
	const struct method *method;
	const struct attr_spec *specs[ATTRIBUTES_MAX]; /* NULL for one that is unknown */
	const struct attr_spec *created;	       /* once it has been given its handle */
};

int attributes_load(struct command *cmd, uint64_t argument);
/* `extension` has the attributes that the driver adds to the method, or is NULL. */
int attributes_check(struct command *cmd, const struct method *method,
		     const struct attr_spec *extension);
/* Tells the caller which outputs are valid, and its new handles. */
int attributes_store(struct command *cmd);
/* After a failure: destroys the object that the call has made, if any. */
void attributes_undo(struct command *cmd);
/* NULL if the call has none with that id. */
struct ib_uverbs_attr *attr_find(const struct command *cmd, uint16_t id);
