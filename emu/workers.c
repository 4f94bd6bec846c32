#include "emu/workers.h"

#include <errno.h>
#include <event2/event.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "emu/machine.h"
#include "util/shm.h"
#include "util/thread.h"

#define STREAM_LINGER (50 * USEC)
#define HANDOVER_WAIT (5 * USEC)
/* How long the poller waits for the next doorbell. */
#define POLL_LINGER (10 * USEC)
/* A round that takes this long has lost its CPU, or is too large for a wake-up to matter. */
#define POLL_STALL (200 * USEC)
/* The least that the poller saves for each message. */
#define POLL_SAVING USEC
/* How many lone messages in a row a worker answers before it calls the poller. */
#define POLL_AFTER_MESSAGES 64
/* The poller rests for this multiple of the time that it has lost, up to a limit. */
#define POLL_REST_FACTOR 500
#define POLL_REST_MAX (200 * MSEC)
#define ALL_NICS (((1U << MAX_DEVICES) - 1) * WORKER_NIC)

_Static_assert(MAX_DEVICES <= WAKE_NICS, "the wake page holds every NIC");
_Static_assert(WAKE_CPUS <= CPU_SETSIZE, "a cpu_set_t holds every worker");

struct worker {
	struct workers *workers;
	_Atomic uint32_t *state; /* in the wake page, which clients can write: only ever a hint */
	unsigned int index;	 /* its CPU, or WAKE_POLLER */
	_Atomic bool started;
	pthread_t thread;
};

struct workers {
	struct daemon *daemon;
	struct wake_page *page;
	int fd;
	cpu_set_t allowed;
	struct worker *first;
	_Atomic bool stopping;
	struct event *nudge;
	_Atomic uint64_t poller_rests_until;
	struct worker all[WAKE_WORKERS];
};

static __thread struct worker *self;

/* True if this worker has finished the NIC's work, and no payload has left for another NIC. */
static bool serve(struct worker *worker, unsigned int nic_index, bool is_lone)
{
	struct machine *machine = worker->workers->daemon->machines[nic_index];
	_Atomic uint32_t *busy_worker = &worker->workers->page->busy_worker[nic_index];
	uint64_t give_up = 0;
	enum round_result result;
	uint32_t busy;
	struct worker *other;

	machine_prefetch(machine);
	/*
	 * To wait for the lock would put this thread to sleep. Another worker is usually about to
	 * finish, and its own application needs that CPU; if it has more to do, it takes this too.
	 */
	while (other = NULL, !atomic_compare_exchange_strong(&machine->server, &other, worker)) {
		uint64_t now = monotonic_now();

		if (!give_up) {
			give_up = now + HANDOVER_WAIT;
		} else if (now >= give_up) {
			worker_wake(other->state, WORKER_NIC << nic_index);
			return false;
		}
	}
	result = machine_serve(machine);
	busy = result == ROUND_UNFINISHED ? worker->index + 1 : 0;
	if (*busy_worker != busy)
		*busy_worker = busy;
	machine->server = NULL;
	if (result == ROUND_SENT && is_lone)
		busy_poll(machine, worker->state);
	return result == ROUND_DONE;
}

/* Returns the NIC's bit if `bits` stood for one lone message, and serve() was true of it; or 0. */
static uint32_t serve_all(struct worker *worker, uint32_t bits)
{
	uint32_t lone_nic = 0;

	for (unsigned int i = 0; i < worker->workers->daemon->machine_count; i++) {
		uint32_t nic_bit = WORKER_NIC << i;
		bool is_lone = (bits & (ALL_NICS | WORKER_STREAM)) == nic_bit;

		if (bits & nic_bit && serve(worker, i, is_lone) && is_lone)
			lone_nic = nic_bit;
	}
	return lone_nic;
}

/*
 * The scheduler has put the poller on an idle CPU if there was one. If not, it keeps some program
 * from running, and then either the messages stop or it is preempted. The more it has lost by
 * that, the longer the workers wait before they call it again.
 */
static void poll_doorbells(struct worker *poller, uint32_t nic_bit)
{
	struct workers *workers = poller->workers;
	uint64_t now = monotonic_now(), saved = 0, lost, round_time;
	bool goes_on;

	workers->page->polled_nic = nic_bit;
	do {
		uint64_t start = now;

		while (*poller->state == WORKER_PRESENT && monotonic_now() < start + POLL_LINGER)
			;
		goes_on = serve_all(poller, atomic_exchange(poller->state, WORKER_PRESENT));
		now = monotonic_now();
		round_time = now - start;
		saved += POLL_SAVING;
	} while (goes_on && round_time < POLL_STALL && !workers->stopping);
	workers->page->polled_nic = 0;
	/* It has lost its last round, and about as much as a linger in being woken. */
	lost = round_time + POLL_LINGER;
	lost -= MIN(lost, saved);
	workers->poller_rests_until = now + MIN(lost * POLL_REST_FACTOR, POLL_REST_MAX);
}

static void *work(void *arg);

static int start(struct worker *worker)
{
	int err = pthread_create(&worker->thread, NULL, work, worker);

	worker->started = !err;
	return err;
}

static void start_wanted(struct workers *workers)
{
	for (struct worker *w = workers->all; w < workers->all + WAKE_CPUS; w++)
		if (!w->started && CPU_ISSET(w->index, &workers->allowed) &&
		    *w->state & WORKER_WANTED)
			start(w);
}

static void idle(struct worker *worker, uint64_t linger_until)
{
	uint32_t awake = WORKER_PRESENT, asleep = WORKER_PRESENT | WORKER_ASLEEP;

	while (linger_until && *worker->state == awake && monotonic_now() < linger_until)
		sched_yield();
	if (atomic_compare_exchange_strong(worker->state, &awake, asleep))
		syscall(SYS_futex, worker->state, FUTEX_WAIT, asleep, NULL, NULL, 0);
}

static void pin(const struct worker *worker)
{
	cpu_set_t own;

	CPU_ZERO(&own);
	CPU_SET(worker->index, &own);
	sched_setaffinity(0, sizeof(own), &own);
}

static void *work(void *arg)
{
	struct worker *worker = self = arg;
	struct workers *workers = worker->workers;
	struct worker *poller = &workers->all[WAKE_POLLER];
	unsigned int lone_messages = 0;

	if (worker != poller)
		pin(worker);
	prctl(PR_SET_NAME, worker == poller ? "poller" : "worker");
	thread_prefer_latency();
	for (;;) {
		uint32_t bits = atomic_exchange(worker->state, WORKER_PRESENT), lone_nic;

		if (workers->stopping)
			return NULL;
		if (bits & WORKER_START && worker == workers->first)
			start_wanted(workers);
		lone_nic = serve_all(worker, bits);
		lone_messages = lone_nic ? lone_messages + 1 : 0;
		if (worker == poller && bits & WORKER_POLL) {
			poll_doorbells(poller, bits & ALL_NICS);
			continue;
		}
		if (lone_messages == POLL_AFTER_MESSAGES) {
			if (poller->started && monotonic_now() >= workers->poller_rests_until)
				worker_wake(poller->state, WORKER_POLL | lone_nic);
			lone_messages = 0;
		}
		idle(worker, bits & WORKER_STREAM ? monotonic_now() + STREAM_LINGER : 0);
	}
}

void workers_wake(struct workers *workers, unsigned int nic_index)
{
	struct worker *worker =
		self ? self : &workers->all[(unsigned int)sched_getcpu() % WAKE_CPUS];

	worker_wake((worker->started ? worker : workers->first)->state, WORKER_NIC << nic_index);
}

/* Whatever the worker's state says. */
static void force_awake(struct worker *worker, uint32_t bits)
{
	*worker->state |= bits;
	syscall(SYS_futex, worker->state, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

/*
 * Any client can write to the wake page, and must not stop the others for good. A time limit on
 * the workers' sleep would do, but would start and cancel a timer for each message.
 */
static void on_nudge(evutil_socket_t fd, short what, void *arg)
{
	struct workers *workers = arg;

	for (struct worker *w = workers->all; w < workers->all + WAKE_WORKERS; w++)
		if (w->started)
			force_awake(w, ALL_NICS);
}

int workers_fd(const struct workers *workers)
{
	return workers->fd;
}

struct workers *workers_new(struct daemon *daemon)
{
	struct workers *workers = xzalloc(sizeof(*workers));
	unsigned int next = 0;

	workers->daemon = daemon;
	workers->page = shm_create("rnicemu-wake", sizeof(*workers->page), &workers->fd);
	if (!workers->page) {
		free(workers);
		return NULL;
	}
	if (sched_getaffinity(0, sizeof(workers->allowed), &workers->allowed))
		CPU_SET(0, &workers->allowed);
	while (!CPU_ISSET(next, &workers->allowed))
		next++;
	workers->page->first_cpu = next;
	workers->first = &workers->all[next];
	for (unsigned int i = 0; i < WAKE_WORKERS; i++)
		workers->all[i] = (struct worker){
			.workers = workers,
			.state = &workers->page->workers[i].state,
			.index = i,
		};
	for (unsigned int cpu = WAKE_CPUS; cpu--;) {
		workers->page->workers[cpu].next_cpu = next;
		if (CPU_ISSET(cpu, &workers->allowed))
			next = cpu;
	}
	workers->nudge = event_new(daemon->base, -1, EV_PERSIST, on_nudge, workers);
	event_add(workers->nudge, &(struct timeval){ .tv_sec = 1 });
	errno = start(workers->first);
	if (!errno && CPU_COUNT(&workers->allowed) > 1)
		errno = start(&workers->all[WAKE_POLLER]);
	if (!errno)
		return workers;
	workers_free(workers);
	return NULL;
}

static void join(struct worker *worker)
{
	if (!worker->started)
		return;
	force_awake(worker, WORKER_START);
	pthread_join(worker->thread, NULL);
}

void workers_free(struct workers *workers)
{
	event_free(workers->nudge);
	workers->stopping = true;
	/* It is the one that starts the others. */
	join(workers->first);
	for (struct worker *w = workers->all; w < workers->all + WAKE_WORKERS; w++)
		if (w != workers->first)
			join(w);
	munmap(workers->page, sizeof(*workers->page));
	close(workers->fd);
	free(workers);
}

void workers_set_traced(struct workers *workers, uint32_t nics)
{
	workers->page->traced_nics = nics;
}
