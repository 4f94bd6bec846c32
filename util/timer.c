#include "util/timer.h"

#include <stdlib.h>

void timers_fini(struct timers *timers)
{
	free(timers->heap);
}

static void place(struct timers *timers, struct timer *timer, uint32_t position)
{
	timers->heap[position] = timer;
	timer->position = position;
}

/* Fills the hole at `position` with `timer`, sifting it up or down. */
static void settle(struct timers *timers, struct timer *timer, uint32_t position)
{
	struct timer **heap = timers->heap;

	for (; position > 1 && heap[position / 2]->due > timer->due; position /= 2)
		place(timers, heap[position / 2], position);
	for (uint32_t child; (child = 2 * position) <= timers->count; position = child) {
		if (child < timers->count && heap[child + 1]->due < heap[child]->due)
			child++;
		if (heap[child]->due >= timer->due)
			break;
		place(timers, heap[child], position);
	}
	place(timers, timer, position);
}

void timer_start(struct timers *timers, struct timer *timer, uint64_t due)
{
	timer->due = due;
	if (timer_running(timer)) {
		settle(timers, timer, timer->position);
		return;
	}
	if (timers->count + 1 >= timers->capacity) {
		timers->capacity = MAX(16, 2 * timers->capacity);
		timers->heap = xreallocarray(timers->heap, timers->capacity, sizeof(void *));
	}
	settle(timers, timer, ++timers->count);
}

void timer_stop(struct timers *timers, struct timer *timer)
{
	struct timer *last;

	if (!timer_running(timer))
		return;
	last = timers->heap[timers->count--];
	if (last != timer)
		settle(timers, last, timer->position);
	timer->position = 0;
}

void timers_expire(struct timers *timers, uint64_t now)
{
	while (timers->count && timers->heap[1]->due <= now) {
		struct timer *timer = timers->heap[1];

		timer_stop(timers, timer);
		timer->expired(timer);
	}
}
