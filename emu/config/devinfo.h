/* like=FILE: a saved `ibv_devinfo`. */
#pragma once

#include "emu/config/keys.h"
#include "verbs/device.h"

#define MAX_LISTED_LIMITS 32

/* What a file says of a device, before it is fitted to the model. */
struct devinfo {
	struct listed_limit {
		const struct key *key;
		uint64_t value;
		bool is_overridden; /* the caller's to set */
	} limits[MAX_LISTED_LIMITS];
	unsigned int count;
	char not_taken[320];
};

/*
 * Takes the model and the MTU from `text`, and lists its limits. `hca` names the device, or is
 * NULL. `model` names the row that supplies the engine and whatever the text does not say; if it
 * is NULL or only a vendor, the device's PCI ids choose.
 */
int devinfo_parse(const char *text, const char *hca, const char *model, struct devinfo *devinfo,
		  struct device_config *config, struct refusal *remark, struct refusal *why);
/* Sets the limits, as nearly as the model can have them, and adds what differs to `remark`. */
void devinfo_take_limits(struct devinfo *devinfo, struct device_config *config,
			 struct refusal *remark);
