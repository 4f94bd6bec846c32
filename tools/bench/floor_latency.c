/*
 * The least latency that a daemon can have on this machine: its wake-ups and system calls, with no
 * NIC between them. Two programs on two CPUs exchange a byte as perftest's do, as a rule each
 * through the daemon's thread on its own CPU. Prints a name and a median in nanoseconds for each
 * kind of message.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/bench/floor.h"
#include "util/thread.h"

#define MESSAGES 20000
#define TIME_LIMIT SEC
/* As in the daemon's sweep. */
#define SWEEP_LINGER (3 * USEC)
#define SWEEP_PAUSE (15 * USEC)

enum doorbell {
	DOORBELL_NONE,
	DOORBELL_RUNG,
	DOORBELL_STOP
};

static const struct model {
	const char *name;
	bool reads_payload; /* else it is inline, and comes with the doorbell */
	bool is_read;	    /* a round trip to a peer that takes no part */
	bool is_send;	    /* the peer waits for a completion, and yields while there is none */
	/* With either of these the daemon has one thread, which no program wakes. */
	bool is_swept;	/* it shares a CPU with a program, and sleeps between its looks */
	bool is_polled; /* it has a CPU to itself */
} models[] = {
	{ "inline_write", .reads_payload = false },
	{ "write", .reads_payload = true },
	{ "send", .reads_payload = true, .is_send = true },
	{ "read", .reads_payload = true, .is_read = true },
	{ "polled_read", .reads_payload = true, .is_read = true, .is_polled = true },
	{ "swept_write", .is_swept = true },
}, *model;

/* What a program shares with the daemon. */
static struct side {
	_Alignas(128) _Atomic uint32_t doorbell;
	_Atomic uint8_t inline_data, completed, received;
	_Atomic bool is_ready;
	int mem_fd;
} * sides;

/* Private to each program. */
static _Alignas(4096) _Atomic uint8_t outgoing;
static _Alignas(4096) _Atomic uint8_t incoming;

static bool programs_wake_daemon(void)
{
	return !model->is_swept && !model->is_polled;
}

static void transfer(struct side *own)
{
	struct side *peer = &sides[own == sides];
	const struct side *from = model->is_read ? peer : own, *to = model->is_read ? own : peer;
	uint8_t byte = own->inline_data;

	if (model->reads_payload && pread(from->mem_fd, &byte, 1, (off_t)&outgoing) != 1)
		floor_fail("pread");
	if (pwrite(to->mem_fd, &byte, 1, (off_t)&incoming) != 1)
		floor_fail("pwrite");
	if (model->is_send)
		peer->received++;
	own->completed++;
}

static void *serve(void *arg)
{
	struct side *own = arg;

	floor_take_cpu(own - sides);
	thread_prefer_latency();
	own->is_ready = true;
	for (uint32_t doorbell; (doorbell = atomic_exchange(&own->doorbell, 0)) != DOORBELL_STOP;) {
		if (doorbell == DOORBELL_RUNG)
			transfer(own);
		syscall(SYS_futex, &own->doorbell, FUTEX_WAIT, 0, NULL, NULL, 0);
	}
	return NULL;
}

static void *sweep(void *arg)
{
	floor_take_cpu(1);
	thread_prefer_latency();
	sides[0].is_ready = sides[1].is_ready = true;
	for (uint64_t last_rang = 0;;) {
		for (struct side *side = sides; side < sides + 2; side++) {
			uint32_t doorbell =
				side->doorbell ? atomic_exchange(&side->doorbell, 0) : 0;

			if (doorbell == DOORBELL_STOP)
				return NULL;
			if (doorbell == DOORBELL_RUNG) {
				transfer(side);
				last_rang = monotonic_now();
			}
		}
		if (model->is_swept && monotonic_now() >= last_rang + SWEEP_LINGER)
			nanosleep(&(struct timespec){ .tv_nsec = SWEEP_PAUSE }, NULL);
	}
}

static void ring(struct side *own, enum doorbell doorbell)
{
	own->doorbell = doorbell;
	if (programs_wake_daemon())
		syscall(SYS_futex, &own->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void post(struct side *own, uint8_t sequence)
{
	outgoing = own->inline_data = sequence;
	ring(own, DOORBELL_RUNG);
	while (own->completed != sequence)
		if (programs_wake_daemon())
			sched_yield();
}

static void await_message(const struct side *own, uint8_t sequence)
{
	while (model->is_send && own->received != sequence)
		sched_yield();
	while (incoming != sequence)
		;
}

static int compare(const void *a, const void *b)
{
	return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static void run_client(void)
{
	static int times[MESSAGES];
	uint64_t start, deadline = monotonic_now() + TIME_LIMIT;
	int count = 0;

	for (; count < MESSAGES && (start = monotonic_now()) < deadline; count++) {
		post(&sides[0], count + 1);
		if (!model->is_read)
			await_message(&sides[0], count + 1);
		times[count] = (int)(monotonic_now() - start);
	}
	qsort(times, count, sizeof(*times), compare);
	printf("%s %d\n", model->name, times[count / 2] / (model->is_read ? 1 : 2));
}

static void run_server(void)
{
	for (int i = 0; !model->is_read && i < MESSAGES; i++) {
		await_message(&sides[1], i + 1);
		post(&sides[1], i + 1);
	}
	pause();
}

static pid_t start_program(int index)
{
	pid_t pid = floor_fork();
	char path[32];

	if (!pid) {
		floor_take_cpu(index);
		while (!sides[0].is_ready || !sides[1].is_ready)
			sched_yield();
		(index ? run_server : run_client)();
		exit(0);
	}
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	sides[index].mem_fd = open(path, O_RDWR | O_CLOEXEC);
	return pid;
}

static void measure(void)
{
	int thread_count = programs_wake_daemon() ? 2 : 1;
	pthread_t threads[2];
	pid_t client, server;

	sides = floor_shared(2 * sizeof(*sides));
	client = start_program(0);
	server = start_program(1);
	for (int i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, programs_wake_daemon() ? serve : sweep,
			       &sides[i]);
	waitpid(client, NULL, 0);
	for (int i = 0; i < thread_count; i++) {
		ring(&sides[i], DOORBELL_STOP);
		pthread_join(threads[i], NULL);
	}
	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
}

int main(void)
{
	for (model = models; model < models + ARRAY_SIZE(models); model++)
		measure();
	return 0;
}
