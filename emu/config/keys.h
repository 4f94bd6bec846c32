/* The one table of keys, for --nic, like= files and fault rules. A new key is a row in keys.c. */
#pragma once

#include "util/parse.h"

struct key;

/* Stores the value in `field`, or returns false if the key does not take it. */
typedef bool key_parser(const struct key *key, const char *value, void *field);

enum key_flag {
	/* Where it may stand. The first two set a device_config, and the others a fault_rule. */
	KEY_NIC = 1 << 0,
	KEY_DEVINFO = 1 << 1,
	KEY_FAULT = 1 << 2, /* the first word of a fault rule */
	KEY_RULE = 1 << 3,  /* a later word of one */

	KEY_LIMIT = 1 << 4,	      /* a number that `rnicemu models` lists */
	KEY_HEX = 1 << 5,	      /* and that it lists in hexadecimal */
	KEY_OPTIONAL = 1 << 6,	      /* ibv_devinfo does not show it for every device */
	KEY_PICKS_PACKET = 1 << 7,    /* it makes a rule that is an event wait for a packet */
	KEY_ZERO_UNREPORTED = 1 << 8, /* some drivers give 0 for it, and have no such limit */
};

struct key {
	const char *name;
	unsigned int flags;
	/* NULL for the keys that choose the model, which are taken before all others. */
	key_parser *parse;
	size_t offset, size; /* of the field */
	/* Follows "must be" in a refusal. NULL stands for a number from `min` to `max`. */
	const char *expected;
	uint64_t min, max;
	/* A bit for each enum fault_kind: a fault's own, or those whose rules take the key. */
	unsigned int kinds;
};

/* Ends with a NULL name. */
extern const struct key config_keys[];

/* The key of that name which has one of `flags`, or NULL. */
const struct key *key_find(const char *name, unsigned int flags);
int key_set(const struct key *key, void *target, const char *value, struct refusal *why);
/* For keys whose field is one unsigned integer. */
uint64_t key_get(const struct key *key, const void *target);

/*
 * Takes the first item off `*rest`, a list with commas, and returns its name. `*value` is what
 * follows an equals sign, or NULL. Two commas stand for one that is part of the item.
 */
char *next_item(char **rest, char **value);

/* For parsers: stores `number` if it is within the key's bounds. */
bool key_store(const struct key *key, uint64_t number, void *field);
