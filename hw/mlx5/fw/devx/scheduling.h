/* Scheduling elements, each of which is a shaper. Queues hang on the leaves, which are groups. */
#pragma once

#include "hw/mlx5/fw/commands.h"
#include "hw/transport/shaper.h"

enum element_type {
	ELEMENT_NODE = 0,
	ELEMENT_QUEUE_GROUP = 4,
};

int element_create(const struct fw_command *command, struct fw_object **object);
int element_modify(const struct fw_command *command, struct fw_object *object);
/* The shaper of the group with that number, which is NULL for 0. */
int element_find_group(const struct fw_command *command, uint32_t number, struct shaper **shaper);

/* As the capabilities list them. */
uint64_t fw_general_object_types(const struct model *model);
