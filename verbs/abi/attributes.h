/* The attributes of one RDMA_VERBS_IOCTL call, copied out of the caller. */
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include "verbs/abi/command.h"

#define ATTRIBUTES_MAX 64

struct attributes {
	uint16_t object, method;
	uint16_t count;
	uint64_t address; /* of the first, in the caller */
	struct ib_uverbs_attr list[ATTRIBUTES_MAX];
	bool changed;
};

int attributes_load(struct command *cmd, uint64_t argument);
/* Tells the caller which outputs are valid, and its new handles. */
int attributes_store(struct command *cmd);
/* NULL if the call has none with that id. */
struct ib_uverbs_attr *attr_find(const struct command *cmd, uint16_t id);
