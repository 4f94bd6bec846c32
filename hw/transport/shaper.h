/*
 * A tree that shares out the port. Each shaper may have a highest rate, and gets of what its parent
 * sends a part that goes by its share among the siblings that have something to send.
 */
#pragma once

#include <sys/queue.h>

#include "util/base.h"

#define MBIT UINT64_C(1000000)
/* A burst under a rate lasts this long, and a late one may catch up by as much. */
#define SHAPER_SLICE (100 * USEC)

struct shaper {
	uint64_t rate;	/* bits a second; 0 for no limit */
	uint32_t share; /* 0 counts as 1 */

	struct shaper *parent;
	LIST_HEAD(, shaper) children;
	LIST_ENTRY(shaper) link;
	uint32_t references;
	uint64_t busy_until;
	uint64_t service;	   /* what it has sent, divided by its share */
	uint64_t backlogged_until; /* it has more to send, and is expected back by then */
};

/* The caller has a reference. `parent` may be NULL, and so is the result if memory has run out. */
struct shaper *shaper_new(struct shaper *parent);
/* Makes `*reference` hold `shaper`, or NULL, in place of what it held. */
void shaper_use(struct shaper **reference, struct shaper *shaper);

/* The rest take NULL for a sender that has no shaper. */

/* Whether it must let a sibling catch up, and ask again after a SHAPER_SLICE. */
bool shaper_is_ahead(const struct shaper *shaper, uint64_t now);
/* The most bytes in a burst. */
uint32_t shaper_burst_limit(const struct shaper *shaper);
/* After a burst. Returns when the sender's next may follow. */
uint64_t shaper_charge(struct shaper *shaper, uint64_t now, uint64_t bytes, bool has_more);
