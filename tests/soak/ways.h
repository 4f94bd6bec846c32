/* The ways in which a program gets memory, gives it up, and comes to own its address again. */
#pragma once

#include "util/base.h"

/* A multiple of every page size. */
#define AREA_SIZE (64 * KiB)

struct area {
	uint8_t *data;
	int fd;
};

/* What the ways call back. */
struct trial {
	/* Registers the area and uses it. With `busy`, WRITEs to it are left in flight. */
	void (*before)(uint8_t *data, bool busy);
	/* One of these follows. The area's pages are new ones, or still the registered ones. */
	void (*replaced)(uint8_t *data);
	void (*kept)(uint8_t *data);
	/* Or this, if the allocator or another thread did not play along. */
	void (*abandoned)(void);
};

struct way {
	const char *name;
	void (*run)(const struct way *way, const struct trial *trial);
	/* For ways that work on a mapping of their own. */
	void (*call)(const struct area *area);
	unsigned int flags;
};

extern const struct way ways[];
extern const unsigned int way_count;

/* Call this and the ways from the main thread. */
void ways_prepare(void);
