#include "emu/config/bounds.h"

#include <errno.h>
#include <string.h>

#include "verbs/driver.h"

int bounds_check(const struct device_config *config, struct refusal *why)
{
	const struct model *model = &config->nic.model;
	struct provider_bounds bounds = driver_find(model)->bounds(model);

	for (const struct limit_bounds *limit = bounds.limits; limit->name; limit++) {
		uint32_t value = key_get(key_find(limit->name, KEY_LIMIT), config);
		bool is_in_range = value >= limit->least && value <= limit->most;

		if (!is_in_range || (limit->is_power_of_two && !is_pow2(value)))
			return refuse(why, "inexpressible-limit", EINVAL,
				      "%s is %u, but %s can express only %s%u to %u: %s",
				      limit->name, value, bounds.library,
				      limit->is_power_of_two ? "powers of two from " : "",
				      limit->least, limit->most, limit->cause);
	}
	return 0;
}

uint64_t bounds_most(const struct key *key, const struct model *model)
{
	struct provider_bounds bounds = driver_find(model)->bounds(model);

	for (const struct limit_bounds *limit = bounds.limits; limit->name; limit++)
		if (!strcmp(limit->name, key->name))
			return MIN(limit->most, key->max);
	return key->max;
}
