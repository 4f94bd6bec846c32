/*
 * A client's userfaultfd, through which the kernel reports pages that the client releases, by
 * whatever call. Mappings are registered for write protection and nothing is ever protected, so
 * there are no faults. The releasing thread waits until its event has been read.
 */
#pragma once

#include "emu/mem/mappings.h"

struct watch {
	const struct process *process;
	int fd;		    /* -1 if the client has none */
	int error;	    /* why it has none */
	uint64_t max_count; /* of the client's mappings, for more of them to be watched */
	uint64_t uncounted; /* mappings added since they were last counted */
	bool crowded;
	bool reported;
};

struct release {
	uint64_t start, end;
	enum page_fate fate;
};

/* Takes over `fd`, which is from the client, or is a negative errno. This cannot fail. */
void watch_open(struct watch *watch, const struct process *process, int fd);
/* Threads that wait for their events go on. */
void watch_close(struct watch *watch);

/*
 * Watches the whole mapping, since to watch a part would split it, and mremap() fails across a
 * split. The first time that the client is left without this protection, it gets a line.
 */
void watch_add(struct watch *watch, const struct mapping *mapping, struct host *host);
/* A mapping can have one userfaultfd. These give a range up to the client's own, and take it back.
 */
void watch_yield(struct watch *watch, uint64_t start, uint64_t end);
void watch_reclaim(struct watch *watch, uint64_t start, uint64_t end);
/* To be called now and then with no NIC locked, since it may take some milliseconds. */
void watch_count_mappings(struct watch *watch);

/* Whether some thread has begun to release watched pages, and has not yet got past its event. */
bool watch_is_changing(const struct watch *watch);

/*
 * An event does not say which madvise() caused it, though that decides whether pages go. So the
 * calls in which the client's threads wait are looked up before the event is read.
 */
struct advice_calls {
	unsigned int count;
	struct release calls[256];
};

void watch_find_advice(const struct watch *watch, struct advice_calls *advice);
/* Reads one event, which lets its thread go on. False if there was none. */
bool watch_read(struct watch *watch, const struct advice_calls *advice, struct release *release);
