#include "emu/mem/page_faults.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>

#include "util/shortage.h"
#include "verbs/mem/phys.h"

/* The NIC waits this long for a fault. Most take microseconds, and then cost one RNR NAK at most.
 */
#define PATIENCE (5 * MSEC)
#define FAULTS_MAX 64

enum fault_state {
	FAULT_RUNNING,
	FAULT_SERVED,
	FAULT_FAILED,
};

struct page_fault {
	LIST_ENTRY(page_fault) link;
	struct process *process;
	uint64_t address, end;

	pthread_mutex_t lock;
	pthread_cond_t ended;
	enum fault_state state;
	uint64_t failed_at;
	unsigned int users; /* the list and the thread */
};

static void put_fault(struct page_fault *fault)
{
	bool last;

	pthread_mutex_lock(&fault->lock);
	last = !--fault->users;
	pthread_mutex_unlock(&fault->lock);
	if (!last)
		return;
	process_put(fault->process);
	free(fault);
}

/* A read of /proc/PID/mem would hold the process's mmap lock while it waits. This call does not. */
static bool touch(const struct process *process, uint64_t address)
{
	uint8_t byte;
	struct iovec local = { &byte, 1 }, remote = { (void *)(uintptr_t)address, 1 };

	if (process_vm_readv(process->pid, &local, 1, &remote, 1, 0) > 0)
		return true;
	return errno != EFAULT && !process_read(process, address, &byte, 1);
}

static void *run_fault(void *arg)
{
	struct page_fault *fault = arg;
	uint64_t address = fault->address;

	while (address < fault->end && touch(fault->process, address))
		address += system_page_size();
	pthread_mutex_lock(&fault->lock);
	fault->state = address < fault->end ? FAULT_FAILED : FAULT_SERVED;
	fault->failed_at = address;
	pthread_cond_signal(&fault->ended);
	pthread_mutex_unlock(&fault->lock);
	put_fault(fault);
	return NULL;
}

static struct page_fault *start_fault(struct process *process, uint64_t address, uint64_t end)
{
	struct page_fault *fault = malloc(sizeof(*fault));
	pthread_t thread;

	if (!fault)
		return NULL;
	*fault = (struct page_fault){ .process = process_get(process),
				      .address = align_down(address, system_page_size()),
				      .end = end,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .ended = PTHREAD_COND_INITIALIZER,
				      .users = 2 };
	if (pthread_create(&thread, NULL, run_fault, fault)) {
		process_put(process);
		free(fault);
		return NULL;
	}
	pthread_detach(thread);
	return fault;
}

static enum fault_state await(struct page_fault *fault, uint64_t patience)
{
	uint64_t due = monotonic_now() + patience;
	struct timespec until = { (time_t)(due / SEC), (long)(due % SEC) };
	enum fault_state state;
	int timed_out = !patience;

	pthread_mutex_lock(&fault->lock);
	while (fault->state == FAULT_RUNNING && !timed_out)
		timed_out = pthread_cond_clockwait(&fault->ended, &fault->lock, CLOCK_MONOTONIC,
						   &until);
	state = fault->state;
	pthread_mutex_unlock(&fault->lock);
	return state;
}

static void forget(struct page_fault *fault)
{
	LIST_REMOVE(fault, link);
	put_fault(fault);
}

/* Gives the fault that answers for `address`, and counts and tidies the others. */
static struct page_fault *find_fault(struct page_faults *faults, uint64_t address, uint64_t end,
				     unsigned int *running)
{
	struct page_fault *found = NULL;
	unsigned int failed = 0;

	for (struct page_fault *fault = LIST_FIRST(&faults->list), *next; fault; fault = next) {
		enum fault_state state = await(fault, 0);

		next = LIST_NEXT(fault, link);
		*running += state == FAULT_RUNNING;
		failed += state == FAULT_FAILED;
		if (state == FAULT_SERVED || (state == FAULT_FAILED && failed > FAULTS_MAX))
			forget(fault);
		else if (state == FAULT_RUNNING && fault->address <= address &&
			 address < fault->end)
			found = fault;
		else if (state == FAULT_FAILED && fault->failed_at < end &&
			 address < fault->failed_at + system_page_size())
			found = fault;
	}
	return found;
}

int page_faults_serve(struct page_faults *faults, struct process *process, uint64_t address,
		      uint64_t end, uint64_t limit, struct refusal *why)
{
	unsigned int running = 0;
	struct page_fault *fault = find_fault(faults, address, end, &running);
	enum fault_state state = FAULT_RUNNING;
	int err = 0;

	if (fault) {
		state = await(fault, 0);
	} else if (running < FAULTS_MAX) {
		fault = start_fault(process, address, limit);
		if (!fault)
			return refuse_memory(why, "a thread to serve it");
		LIST_INSERT_HEAD(&faults->list, fault, link);
		/* Slow faults must not add up to a long wait. */
		state = await(fault, running ? 0 : PATIENCE);
	}
	/* One that was started for a shorter range leaves the rest to the next try. */
	if (state == FAULT_RUNNING || (state == FAULT_SERVED && fault->end < end))
		return refuse(why, "page-fault-pending", EAGAIN,
			      "the page at %#" PRIx64 " is being read in", address);
	if (state == FAULT_FAILED && fault->failed_at < end)
		err = refuse(why, "no-page", EFAULT,
			     "the mapping at %#" PRIx64 " has no page: it is past the end of its "
			     "file, the file system is full or failing, or it is device memory",
			     fault->failed_at);
	forget(fault);
	return err;
}

void page_faults_abandon(struct page_faults *faults)
{
	for (struct page_fault *fault = LIST_FIRST(&faults->list), *next; fault; fault = next) {
		next = LIST_NEXT(fault, link);
		forget(fault);
	}
}
