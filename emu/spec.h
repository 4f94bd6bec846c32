/* The text after --nic: MODEL[,key=value]... */
#pragma once

#include <stdio.h>

#include "verbs/device.h"

/* A number of struct model that users may set, under the name that they know it by. */
struct limit {
	const char *name;
	size_t offset, size;
	uint64_t min, max;
	bool in_devinfo;
	bool is_mask;
};

extern const struct limit limits[];
extern const size_t limit_count;

/* NULL if there is none. */
const struct limit *limit_find(const char *name);
uint64_t limit_get(const struct limit *limit, const struct model *model);
int limit_set(const struct limit *limit, struct model *model, const char *text, struct reason *why);

/*
 * Fills `config`, but for the seed and strictness. The name stays empty unless it was given.
 * `remark` gets a line for the user if there is something to say, and is empty otherwise.
 */
int spec_parse(const char *spec, struct device_config *config, struct reason *remark,
	       struct reason *why);
/* Names the NICs that have no name, and refuses two of one name or one address. */
int spec_complete(struct device_config *configs, unsigned int count, struct reason *why);

/*
 * Takes `model` from a saved `ibv_devinfo -v`: that of the device `hca`, or with NULL the first.
 * `base` supplies the engine and whatever the text does not say; NULL chooses it by the PCI ids.
 */
int devinfo_read(FILE *in, const char *hca, const struct model *base, struct model *model,
		 struct reason *remark, struct reason *why);
