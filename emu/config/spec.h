/* The text after --nic: MODEL[,key=value]... */
#pragma once

#include "verbs/device.h"

/* A number of struct model that users may set, under the name that they know it by. */
struct limit {
	const char *name;
	size_t offset, size;
	uint64_t min, max;
	enum {
		LIMIT_DEVINFO = 1 << 0,	 /* ibv_devinfo -v shows it */
		LIMIT_OPTIONAL = 1 << 1, /* but not for every device */
		LIMIT_HEX = 1 << 2,
	} flags;
};

extern const struct limit limits[];
extern const size_t limit_count;

/* NULL if there is none. */
const struct limit *limit_find(const char *name);
uint64_t limit_get(const struct limit *limit, const struct model *model);
int limit_set(const struct limit *limit, struct model *model, const char *text,
	      struct refusal *why);
int mtu_parse(const char *text, uint32_t *mtu, struct refusal *why);

/*
 * Fills `config`, but for the seed and strictness. The name stays empty unless it was given.
 * `remark` gets a line for the user if there is something to say, and is empty otherwise.
 */
int spec_parse(const char *spec, struct device_config *config, struct refusal *remark,
	       struct refusal *why);
/* Names the NICs that have no name, and refuses two of one name or one address. */
int spec_complete(struct device_config *configs, unsigned int count, struct refusal *why);

/*
 * Takes the model and the MTU from `text`, a saved `ibv_devinfo -v`. `hca` names the device, or is
 * NULL. `model` names the row that supplies the engine and whatever the text does not say; if it
 * is NULL or only a vendor, the device's PCI ids choose.
 */
int devinfo_parse(const char *text, const char *hca, const char *model, struct nic_config *config,
		  struct refusal *remark, struct refusal *why);

/* Adds to the string in `text` as much as fits. */
void text_append(char *text, size_t size, const char *format, ...) PRINTF(3, 4);
