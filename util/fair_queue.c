#include "util/fair_queue.h"

void fair_queue_init(struct fair_queue *queue)
{
	TAILQ_INIT(&queue->firsts);
}

static struct fair_entry *first_of(const struct fair_queue *queue, uint64_t owner)
{
	struct fair_entry *first;

	FAIR_QUEUE_FOREACH_OWNER(first, queue)
		if (first->owner == owner)
			break;
	return first;
}

void fair_queue_add(struct fair_queue *queue, struct fair_entry *entry, uint64_t owner)
{
	struct fair_entry *first;

	if (entry->queued)
		return;
	first = first_of(queue, owner);
	entry->queued = true;
	entry->owner = owner;
	TAILQ_INIT(&entry->followers);
	if (first)
		TAILQ_INSERT_TAIL(&first->followers, entry, link);
	else
		TAILQ_INSERT_TAIL(&queue->firsts, entry, link);
}

void fair_queue_remove(struct fair_queue *queue, struct fair_entry *entry)
{
	struct fair_entry *first, *successor;

	if (!entry->queued)
		return;
	entry->queued = false;
	first = first_of(queue, entry->owner);
	if (first != entry) {
		TAILQ_REMOVE(&first->followers, entry, link);
		return;
	}
	TAILQ_REMOVE(&queue->firsts, entry, link);
	successor = TAILQ_FIRST(&entry->followers);
	if (!successor)
		return;
	TAILQ_REMOVE(&entry->followers, successor, link);
	TAILQ_CONCAT(&successor->followers, &entry->followers, link);
	TAILQ_INSERT_TAIL(&queue->firsts, successor, link);
}
