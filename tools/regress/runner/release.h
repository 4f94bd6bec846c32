/* Releases of rdma-core. Each major one has a stable branch, which takes fixes in its own time. */
#pragma once

#include <limits.h>

#include "util/base.h"

struct release {
	unsigned int major, minor;
};

#define NEWEST_RELEASE ((struct release){ UINT_MAX, 0 })

/* A change, as the first release that has it on each branch. */
struct change {
	struct release *firsts;
	size_t count;
};

/* From a name such as libibverbs.so.1.14.44.0. False if it has none. */
bool release_of_library(const char *path, struct release *release);
/* Adds a first release, as in "47" or "46.1". False if the word is none. */
bool change_add(struct change *change, const char *word);
bool release_has(struct release release, const struct change *change);
