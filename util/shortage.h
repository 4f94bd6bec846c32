/* What a client is told when the daemon runs short of descriptors or of memory. */
#pragma once

#include "util/refusal.h"

/*
 * The highest descriptor numbers stay free of whatever lasts. So a daemon that is full can still
 * open what it needs for a moment, say why it refuses, and serve `rnicemu show` and `stop`.
 */
enum descriptor_reserve {
	RESERVE_FROM_CONNECTIONS = 12, /* this many are left by connections and their streams */
	RESERVE_FROM_OBJECTS = 32,     /* and this many by what applications open and create */
};

bool descriptor_is_reserved(int fd, enum descriptor_reserve reserve);
/*
 * Takes what open() or the like returned for a descriptor that is to last. Returns it, or else
 * closes it and refuses.
 */
int descriptor_keep(int fd, enum descriptor_reserve reserve, struct refusal *why);
/* For the errno of a call that should have given a descriptor. */
int refuse_descriptor(struct refusal *why, int err);
/* -ENOMEM. `what` is as in "a QP". */
int refuse_memory(struct refusal *why, const char *what);
