/* The values that a limit can have: its key allows some, and the vendor's provider fewer. */
#pragma once

#include "emu/config/keys.h"
#include "verbs/device.h"

/* Refuses the first limit that the provider cannot express. */
int bounds_check(const struct device_config *config, struct refusal *why);
uint64_t bounds_most(const struct key *key, const struct model *model);

/* A process's NIC fills this many slots of its GID table. */
static inline uint32_t bounds_least_gids(const struct model *model)
{
	return model->features & FEATURE_ROCE_V1 ? 4 : 2;
}
