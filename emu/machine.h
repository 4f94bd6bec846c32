/* The machine around one NIC: its host interface, its front end, and a thread for link and timers.
 */
#pragma once

#include <pthread.h>

#include "emu/busy_poll.h"
#include "emu/daemon.h"

struct machine;

/* What differs between the front ends. */
struct machine_kind {
	size_t size;	     /* of its own struct, which starts with the machine */
	struct host_ops dma; /* only the operations on memory */
	/* Puts the front end on the new NIC. detach() follows even if this fails. */
	int (*attach)(struct machine *machine, const struct device_config *config,
		      struct refusal *why);
	void (*detach)(struct machine *machine);

	const struct key_details *key_details; /* may be NULL */

	/* The rest is optional. The first two are for threads of its own. */
	int (*start)(struct machine *machine);
	void (*stop)(struct machine *machine);
	void (*prefetch)(struct machine *machine);
	/* Under the lock and before the NIC runs, on a worker. */
	void (*answer_doorbells)(struct machine *machine);
	/* The same on the machine's thread. If it returns true, the thread does not sleep. */
	bool (*watch)(struct machine *machine, uint64_t time, bool received);
};

extern const struct machine_kind process_machine, guest_machine;

struct machine {
	const struct machine_kind *kind;
	struct daemon *daemon;
	unsigned int index; /* among the daemon's */
	struct device_config config;
	struct host_ops host_ops;
	struct nic *nic;
	struct link *link;

	pthread_t thread;
	bool started;
	int timer_fd, epoll_fd;
	struct busy_poll busy_poll;

	/* Under the NIC's lock. */
	bool stopping;
	uint64_t timer_due;
	uint64_t front_end_due; /* when watch() is next needed, or NEVER */

	/* Each round writes to these two, so they have a cache line of their own. */
	_Alignas(CACHE_LINE) struct worker *_Atomic server; /* the one in machine_serve() */
	struct host host;
};

static inline struct machine *machine_of(struct host *host)
{
	return container_of(host, struct machine, host);
}

/* Adds it to the daemon. */
int machine_new(struct daemon *daemon, const struct device_config *config, struct refusal *why);
int machine_start(struct machine *machine);
void machine_stop(struct machine *machine);
/* After kernel_fini(). */
void machine_free(struct machine *machine);

enum round_result {
	ROUND_DONE,
	ROUND_SENT, /* it is done, and a payload has left for another NIC */
	ROUND_UNFINISHED,
};

/* What machine_serve() will write to; see util/prefetch.h. */
void machine_prefetch(struct machine *machine);
/* Answers the doorbells and runs one round of the NIC. */
enum round_result machine_serve(struct machine *machine);
/* Whether packets wake the machine's thread. Whoever turns that off must take them instead. */
void machine_watch_link(struct machine *machine, bool on);
/* If the thread's timer would fire before `soon`, moves it to `due`, or to what is due before. */
void machine_postpone_timer(struct machine *machine, uint64_t soon, uint64_t due);
