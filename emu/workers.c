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
#define ALL_NICS (((1U << MAX_DEVICES) - 1) * WORKER_NIC)

_Static_assert(MAX_DEVICES <= WAKE_NICS, "the wake page holds every NIC");
_Static_assert(WAKE_CPUS <= CPU_SETSIZE, "a cpu_set_t holds every worker");

struct worker {
	struct workers *workers;
	_Atomic uint32_t *state; /* in the wake page, which clients can write: only ever a hint */
	unsigned int cpu;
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
	struct worker by_cpu[WAKE_CPUS];
};

static __thread struct worker *self;

static void serve(struct worker *worker, unsigned int nic_index, bool is_lone)
{
	struct machine *machine = worker->workers->daemon->machines[nic_index];
	_Atomic uint32_t *busy_cpu = &worker->workers->page->busy_cpu[nic_index];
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
			return;
		}
	}
	result = machine_serve(machine);
	busy = result == ROUND_UNFINISHED ? worker->cpu + 1 : 0;
	if (*busy_cpu != busy)
		*busy_cpu = busy;
	machine->server = NULL;
	if (result == ROUND_SENT && is_lone)
		busy_poll(machine, worker->state);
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
	for (struct worker *w = workers->by_cpu; w < workers->by_cpu + WAKE_CPUS; w++)
		if (!w->started && CPU_ISSET(w->cpu, &workers->allowed) &&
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

static void *work(void *arg)
{
	struct worker *worker = self = arg;
	struct workers *workers = worker->workers;
	cpu_set_t own;

	CPU_ZERO(&own);
	CPU_SET(worker->cpu, &own);
	sched_setaffinity(0, sizeof(own), &own);
	prctl(PR_SET_NAME, "worker");
	thread_prefer_latency();
	for (;;) {
		uint32_t bits = atomic_exchange(worker->state, WORKER_PRESENT);

		if (workers->stopping)
			return NULL;
		if (bits & WORKER_START && worker == workers->first)
			start_wanted(workers);
		for (unsigned int i = 0; i < workers->daemon->machine_count; i++) {
			uint32_t nic_bit = WORKER_NIC << i;

			if (bits & nic_bit)
				serve(worker, i, (bits & (ALL_NICS | WORKER_STREAM)) == nic_bit);
		}
		idle(worker, bits & WORKER_STREAM ? monotonic_now() + STREAM_LINGER : 0);
	}
}

void workers_wake(struct workers *workers, unsigned int nic_index)
{
	struct worker *worker =
		self ? self : &workers->by_cpu[(unsigned int)sched_getcpu() % WAKE_CPUS];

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

	for (struct worker *w = workers->by_cpu; w < workers->by_cpu + WAKE_CPUS; w++)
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
	workers->first = &workers->by_cpu[next];
	for (unsigned int cpu = WAKE_CPUS; cpu--;) {
		workers->by_cpu[cpu] = (struct worker){
			.workers = workers,
			.state = &workers->page->workers[cpu].state,
			.cpu = cpu,
		};
		workers->page->workers[cpu].next_cpu = next;
		if (CPU_ISSET(cpu, &workers->allowed))
			next = cpu;
	}
	workers->nudge = event_new(daemon->base, -1, EV_PERSIST, on_nudge, workers);
	event_add(workers->nudge, &(struct timeval){ .tv_sec = 1 });
	errno = start(workers->first);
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
	for (struct worker *w = workers->by_cpu; w < workers->by_cpu + WAKE_CPUS; w++)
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
