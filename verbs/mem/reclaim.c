#include "verbs/mem/reclaim.h"

#include <event2/event.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "verbs/kernel.h"
#include "verbs/mem/region.h"

#define TURN_TIME (2 * MSEC)
/* The kernel takes well under a millisecond to free this much. */
#define LIST_STEP (4 * MiB)

/* A pin or a list. */
struct leftover {
	SLIST_ENTRY(leftover) link;
	struct process *process;
	struct pin *pin;
	uint8_t *list;
	size_t size; /* of the part of the list that still has its pages */
};

static bool free_list_step(struct leftover *leftover)
{
	uintptr_t end = align_down((uintptr_t)leftover->list + leftover->size, system_page_size());

	if (leftover->size <= 2 * LIST_STEP) {
		free(leftover->list);
		return true;
	}
	madvise((void *)(end - LIST_STEP), LIST_STEP, MADV_DONTNEED);
	leftover->size -= LIST_STEP;
	return false;
}

static bool unpin_step(struct device *dev, struct leftover *leftover)
{
	bool done;

	nic_lock(dev->nic);
	done = dev->phys->ops->unpin(dev->phys, leftover->pin);
	nic_unlock(dev->nic);
	if (done) {
		leftover->process->unpinning--;
		process_put(leftover->process);
	}
	return done;
}

/* False if nothing is left. */
static bool work_until(struct device *dev, uint64_t deadline)
{
	struct leftover *leftover;

	while ((leftover = SLIST_FIRST(&dev->regions->leftovers)) && monotonic_now() < deadline) {
		if (leftover->pin ? unpin_step(dev, leftover) : free_list_step(leftover)) {
			SLIST_REMOVE_HEAD(&dev->regions->leftovers, link);
			free(leftover);
		}
	}
	return leftover;
}

static int schedule(struct device *dev)
{
	static const struct timeval at_once;

	return evtimer_add(dev->regions->reclaimer, &at_once);
}

static void on_turn(evutil_socket_t fd, short what, void *dev)
{
	if (work_until(dev, monotonic_now() + TURN_TIME) && schedule(dev))
		work_until(dev, NEVER);
}

/*
 * The newest goes first, since its process waits, and most are soon done. False for lack of memory,
 * which makes it right to free everything at once.
 */
static bool defer(struct device *dev, struct leftover leftover)
{
	struct device_memory *memory = dev->regions;
	struct leftover *copy;

	if (!memory->reclaimer)
		memory->reclaimer = evtimer_new(dev->kernel->base, on_turn, dev);
	if (!memory->reclaimer || schedule(dev))
		return false;
	copy = malloc(sizeof(*copy));
	if (!copy)
		return false;
	*copy = leftover;
	SLIST_INSERT_HEAD(&memory->leftovers, copy, link);
	return true;
}

void reclaim_pin(struct device *dev, struct process *process, struct pin *pin)
{
	while (!dev->phys->ops->unpin(dev->phys, pin)) {
		if (process && defer(dev, (struct leftover){ .process = process, .pin = pin })) {
			process_get(process)->unpinning++;
			return;
		}
	}
}

void reclaim_list(struct device *dev, void *list)
{
	size_t size = malloc_usable_size(list);

	if (size <= LIST_STEP || !defer(dev, (struct leftover){ .list = list, .size = size }))
		free(list);
}

void reclaim_all(struct device *dev)
{
	work_until(dev, NEVER);
	if (dev->regions->reclaimer)
		event_free(dev->regions->reclaimer);
}
