/*
 * A queue whose owners take turns, so that one with a thousand entries keeps another waiting for
 * only one of them. Each owner's entries are served in order. It allocates nothing.
 */
#pragma once

#include <sys/queue.h>

#include "util/base.h"

TAILQ_HEAD(fair_list, fair_entry);

/* All zeros is an entry that is in no queue. */
struct fair_entry {
	TAILQ_ENTRY(fair_entry) link;
	struct fair_list followers; /* of an owner's first entry: the rest */
	uint64_t owner;
	bool queued;
};

struct fair_queue {
	struct fair_list firsts; /* the first entry of each owner */
};

void fair_queue_init(struct fair_queue *queue);
/* An entry that is already queued keeps its place. */
void fair_queue_add(struct fair_queue *queue, struct fair_entry *entry, uint64_t owner);
/* Takes it out if it is queued. If it was its owner's first, that owner goes to the back. */
void fair_queue_remove(struct fair_queue *queue, struct fair_entry *entry);

/* NULL if the queue is empty. */
static inline struct fair_entry *fair_queue_first(const struct fair_queue *queue)
{
	return TAILQ_FIRST(&queue->firsts);
}

/* Whether nobody is ahead of `entry`, which need not be queued. */
static inline bool fair_queue_is_next(const struct fair_queue *queue,
				      const struct fair_entry *entry)
{
	return !fair_queue_first(queue) || fair_queue_first(queue) == entry;
}

#define FAIR_QUEUE_FOREACH_OWNER(first, queue) TAILQ_FOREACH(first, &(queue)->firsts, link)
