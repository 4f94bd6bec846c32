/* The text after --nic: MODEL[,key=value]... */
#pragma once

#include "verbs/device.h"

/*
 * Fills `config`, but for the seed and strictness. The name stays empty unless it was given.
 * `remark` gets a line for the user if there is something to say, and is empty otherwise.
 */
int spec_parse(const char *spec, struct device_config *config, struct refusal *remark,
	       struct refusal *why);
/* Sets one key, as if it stood after --nic. */
int spec_set(struct device_config *config, const char *name, const char *value,
	     struct refusal *why);
/* Names the NICs that have no name, and refuses two of one name or one address. */
int spec_complete(struct device_config *configs, unsigned int count, struct refusal *why);
