/* DEVX: a program's own commands to the firmware, which keeps it to the objects of its context. */
#pragma once

#include <rdma/mlx5_user_ioctl_cmds.h>

#include "verbs/mlx5/firmware.h"

/* An OBJECT_DEVX. */
struct devx_object {
	struct uobject base;
	const struct devx_kind *kind;
	uint32_t number;
	uint16_t general_type; /* of an object that CREATE_GENERAL_OBJECT has made */
	struct subscriptions subscriptions;
};

/* The commands for one kind of object. The lists end with 0. */
struct devx_kind {
	uint16_t create, destroy;
	uint16_t query;
	uint16_t modify[9];
};

/* NULL if that command makes no object that a program may have. */
const struct devx_kind *devx_kind_of(uint16_t create);
/* -EINVAL, explained, unless the context was opened for DEVX. */
int devx_check_context(struct command *cmd);

extern const struct method devx_command_methods[], devx_umem_methods[], devx_event_methods[];
