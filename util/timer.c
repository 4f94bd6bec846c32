#include "util/timer.h"

/* Makes the later of two roots the first child of the earlier, which it returns. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	struct timer *parent, *child;

	if (!a || !b)
		return a ? a : b;
	parent = b->due < a->due ? b : a;
	child = parent == a ? b : a;
	child->previous = parent;
	child->sibling = parent->child;
	if (child->sibling)
		child->sibling->previous = child;
	parent->child = child;
	return parent;
}

/* Melds a list of siblings in pairs, and then the pairs from the last to the first. */
static struct timer *meld_siblings(struct timer *first)
{
	struct timer *pairs = NULL, *root = NULL;

	while (first) {
		struct timer *second = first->sibling, *rest = second ? second->sibling : NULL;
		struct timer *pair = meld(first, second);

		pair->sibling = pairs;
		pairs = pair;
		first = rest;
	}
	for (struct timer *next; pairs; pairs = next) {
		next = pairs->sibling;
		root = meld(pairs, root);
	}
	return root;
}

void timer_start(struct timers *timers, struct timer *timer, uint64_t due)
{
	timer_stop(timers, timer);
	timer->due = due;
	timer->running = true;
	timer->child = NULL;
	timers->first = meld(timers->first, timer);
}

void timer_stop(struct timers *timers, struct timer *timer)
{
	if (!timer->running)
		return;
	timer->running = false;
	if (timer == timers->first) {
		timers->first = meld_siblings(timer->child);
		return;
	}
	if (timer->previous->child == timer)
		timer->previous->child = timer->sibling;
	else
		timer->previous->sibling = timer->sibling;
	if (timer->sibling)
		timer->sibling->previous = timer->previous;
	timers->first = meld(timers->first, meld_siblings(timer->child));
}

void timers_expire(struct timers *timers, uint64_t now)
{
	while (timers->first && timers->first->due <= now) {
		struct timer *timer = timers->first;

		timer_stop(timers, timer);
		timer->expired(timer);
	}
}
