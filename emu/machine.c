#include "emu/machine.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <time.h>

#include "emu/bulk.h"
#include "emu/control/tracer.h"
#include "emu/mem/hostmem.h"
#include "emu/notes.h"
#include "emu/workers.h"
#include "verbs/doorbell.h"

/* The sweep waits a sixteenth of the time for which it has found nothing, within these bounds. */
#define SWEEP_MIN (15 * USEC)
#define SWEEP_MAX (8 * MSEC)

static struct machine *machine_of(struct host *host)
{
	return container_of(host, struct machine, host);
}

static struct timespec to_timespec(uint64_t time)
{
	return (struct timespec){ .tv_sec = (time_t)(time / SEC), .tv_nsec = (long)(time % SEC) };
}

static int dma_read(struct host *host, uint64_t bus, void *buf, size_t length)
{
	return hostmem_read(machine_of(host)->mem, bus, buf, length);
}

static int dma_write(struct host *host, uint64_t bus, const void *buf, size_t length,
		     unsigned int flags)
{
	return hostmem_write(machine_of(host)->mem, bus, buf, length, flags);
}

static int sync_reads(struct host *host)
{
	return hostmem_sync_reads(machine_of(host)->mem);
}

static void sync_writes(struct host *host)
{
	hostmem_sync_writes(machine_of(host)->mem);
}

static uint64_t now(struct host *host)
{
	return monotonic_now();
}

static void stall(struct host *host, uint64_t duration)
{
	struct timespec pause = to_timespec(duration);

	nanosleep(&pause, NULL);
}

/* The timer only ever moves closer: to fire early costs less than to move it for each packet. */
static void wake_thread_by(struct machine *machine, uint64_t due)
{
	struct itimerspec timer = { .it_value = to_timespec(due) };

	if (due >= machine->timer_due)
		return;
	machine->timer_due = due;
	timerfd_settime(machine->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

static void reschedule(struct host *host, uint64_t deadline)
{
	struct machine *machine = machine_of(host);

	if (machine->stopping)
		return;
	if (!deadline)
		workers_wake(machine->daemon->workers, machine->dev->index);
	wake_thread_by(machine, MIN(deadline ? deadline : NEVER, machine->sweep_due));
}

static void explain(struct host *host, owner_t owner, enum note_kind kind, const char *name,
		    const char *line)
{
	struct daemon *daemon = machine_of(host)->daemon;

	if (kind == NOTE_FINDING)
		daemon->findings++;
	notes_add(daemon->notes, owner, kind, name, line);
}

static void record_trace(struct host *host, const struct trace_event *event)
{
	struct machine *machine = machine_of(host);

	tracer_record(machine->daemon->tracer, machine->dev->index, event);
}

static const struct host_ops host_ops = {
	.dma_read = dma_read,
	.dma_write = dma_write,
	.sync_reads = sync_reads,
	.sync_writes = sync_writes,
	.now = now,
	.stall = stall,
	.reschedule = reschedule,
	.explain = explain,
	.trace = record_trace,
};

bool machine_serve(struct machine *machine)
{
	struct nic *nic = machine->nic;
	bool more;

	nic_lock(nic);
	device_answer_bells(machine->dev);
	more = nic_run(nic);
	nic_unlock(nic);
	return more;
}

void machine_sweep_soon(struct machine *machine)
{
	struct nic *nic = machine->nic;

	nic_lock(nic);
	machine->last_rang = monotonic_now();
	machine->sweep_due = MIN(machine->sweep_due, machine->last_rang + MSEC);
	nic_unlock(nic);
}

static uint64_t next_sweep(const struct machine *machine, enum sweep_result result, uint64_t time)
{
	uint64_t pause = (time - machine->last_rang) / 16;

	if (result == SWEEP_UNNEEDED)
		return NEVER;
	if (result == SWEEP_CHECKS_ONLY)
		return machine->last_check + DOORBELL_CHECK_PERIOD;
	return time + MIN(SWEEP_MAX, MAX(SWEEP_MIN, pause));
}

static void sweep(struct machine *machine, uint64_t time)
{
	bool check = time - machine->last_check >= DOORBELL_CHECK_PERIOD;
	enum sweep_result result = device_sweep(machine->dev, check);

	if (check)
		machine->last_check = time;
	if (result == SWEEP_RANG)
		machine->last_rang = time;
	machine->sweeps_registers = result >= SWEEP_QUIET;
	machine->sweep_due = next_sweep(machine, result, time);
}

static void *watch(void *arg)
{
	struct machine *machine = arg;
	struct nic *nic = machine->nic;
	struct pollfd fds[] = { { .fd = link_info(machine->link)->fd, .events = POLLIN },
				{ .fd = machine->timer_fd, .events = POLLIN },
				{ .fd = link_info(machine->link)->group_fd, .events = POLLIN } };
	struct bulk_placement placement = { 0 };

	prctl(PR_SET_NAME, nic_config(nic)->name);
	thread_prefer_latency();
	for (bool stopping = false; !stopping;) {
		uint64_t expirations, time;

		poll(fds, ARRAY_SIZE(fds), -1);
		nic_lock(nic);
		time = monotonic_now();
		stopping = machine->stopping;
		if (fds[1].revents &&
		    read(machine->timer_fd, &expirations, sizeof(expirations)) > 0)
			machine->timer_due = NEVER;
		/* A packet is often answered by a post. */
		if ((fds[0].revents || fds[2].revents) && nic_poll(nic) &&
		    machine->sweeps_registers) {
			machine->last_rang = time;
			machine->sweep_due = MIN(machine->sweep_due, time + SWEEP_MIN);
		}
		if (machine->sweep_due <= time)
			sweep(machine, time);
		nic_run(nic);
		bulk_place(&placement, nic, time);
		nic_unlock(nic);
	}
	return NULL;
}

int machine_new(struct daemon *daemon, const struct device_config *config, struct machine **out,
		struct refusal *why)
{
	struct machine *machine = xzalloc(sizeof(*machine));
	struct kernel *kernel = &daemon->kernel;
	int err;

	machine->host.ops = &host_ops;
	machine->daemon = daemon;
	machine->timer_due = machine->sweep_due = NEVER;
	machine->mem = hostmem_new(config, &machine->host);
	machine->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (machine->timer_fd < 0)
		err = refuse(why, "daemon-resources", errno, "cannot make a timer: %m");
	else
		err = link_open(&config->link, &machine->link, why);
	if (!err) {
		machine->nic = nic_new(&config->nic, &machine->host, machine->link);
		err = kernel_add_device(kernel, config, machine->nic, machine->link,
					hostmem_phys(machine->mem), why);
	}
	if (err) {
		machine_free(machine);
		return err;
	}
	machine->dev = kernel->devices[kernel->device_count - 1];
	*out = machine;
	return 0;
}

int machine_start(struct machine *machine)
{
	int error = pthread_create(&machine->thread, NULL, watch, machine);

	machine->started = !error;
	return -error;
}

void machine_stop(struct machine *machine)
{
	nic_lock(machine->nic);
	machine->stopping = true;
	wake_thread_by(machine, 1);
	nic_unlock(machine->nic);
	if (machine->started)
		pthread_join(machine->thread, NULL);
}

void machine_free(struct machine *machine)
{
	if (machine->nic) {
		nic_free(machine->nic);
		link_close(machine->link);
	}
	hostmem_free(machine->mem);
	close(machine->timer_fd);
	free(machine);
}
