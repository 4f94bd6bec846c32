#include "hw/transport/shaper.h"

#include <stdlib.h>

/* Service counts in this fraction of a byte, so that a large share still leaves some. */
#define SERVICE_SCALE 1024
/* Bursts are this short, so that siblings take turns. */
#define QUANTUM (16 * KiB)
/* One that has not come back for this long has been destroyed, or waits for its peer. */
#define PATIENCE (2 * MSEC)

struct shaper *shaper_new(struct shaper *parent)
{
	struct shaper *shaper = calloc(1, sizeof(*shaper));

	if (!shaper)
		return NULL;
	shaper->references = 1;
	shaper_use(&shaper->parent, parent);
	if (parent)
		LIST_INSERT_HEAD(&parent->children, shaper, link);
	return shaper;
}

void shaper_use(struct shaper **reference, struct shaper *shaper)
{
	struct shaper *old = *reference;

	if (shaper)
		shaper->references++;
	*reference = shaper;
	for (struct shaper *parent; old && !--old->references; old = parent) {
		parent = old->parent;
		if (parent)
			LIST_REMOVE(old, link);
		free(old);
	}
}

/* Of the siblings that could send now. UINT64_MAX if there is none. */
static uint64_t least_service(const struct shaper *shaper, uint64_t now)
{
	const struct shaper *sibling;
	uint64_t least = UINT64_MAX;

	LIST_FOREACH(sibling, &shaper->parent->children, link)
		if (sibling != shaper && sibling->backlogged_until > now &&
		    sibling->busy_until <= now)
			least = MIN(least, sibling->service);
	return least;
}

bool shaper_is_ahead(const struct shaper *shaper, uint64_t now)
{
	for (; shaper && shaper->parent; shaper = shaper->parent)
		if (shaper->service > least_service(shaper, now))
			return true;
	return false;
}

uint32_t shaper_burst_limit(const struct shaper *shaper)
{
	uint64_t limit = shaper ? QUANTUM : UINT32_MAX;

	for (; shaper; shaper = shaper->parent)
		if (shaper->rate)
			limit = MIN(limit, shaper->rate / NBBY * SHAPER_SLICE / SEC);
	return limit;
}

/* Time spent idle earns nothing, so one that starts to send joins the others where they are. */
static void count_service(struct shaper *shaper, uint64_t now, uint64_t bytes)
{
	const struct shaper *sibling;

	if (shaper->backlogged_until <= now)
		LIST_FOREACH(sibling, &shaper->parent->children, link)
			shaper->service = MAX(shaper->service, sibling->service);
	shaper->service += bytes * SERVICE_SCALE / MAX(shaper->share, 1);
}

uint64_t shaper_charge(struct shaper *shaper, uint64_t now, uint64_t bytes, bool has_more)
{
	uint64_t next = now;

	for (struct shaper *each = shaper; each; each = each->parent) {
		if (each->rate)
			each->busy_until = MAX(each->busy_until, now - MIN(now, SHAPER_SLICE)) +
					   NBBY * bytes * SEC / each->rate;
		next = MAX(next, each->busy_until);
	}
	for (struct shaper *each = shaper; each && each->parent; each = each->parent) {
		count_service(each, now, bytes);
		each->backlogged_until = has_more ? next + PATIENCE : 0;
	}
	return next;
}
