#include "emu/machine.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <time.h>

#include "emu/bulk.h"
#include "emu/control/tracer.h"
#include "emu/notes.h"
#include "emu/workers.h"

static struct timespec to_timespec(uint64_t time)
{
	return (struct timespec){ .tv_sec = (time_t)(time / SEC), .tv_nsec = (long)(time % SEC) };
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
		workers_wake(machine->daemon->workers, machine->index);
	wake_thread_by(machine, MIN(deadline ? deadline : NEVER, machine->front_end_due));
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

	tracer_record(machine->daemon->tracer, machine->index, event);
}

bool machine_serve(struct machine *machine)
{
	struct nic *nic = machine->nic;
	bool more;

	nic_lock(nic);
	if (machine->kind->answer_doorbells)
		machine->kind->answer_doorbells(machine);
	more = nic_run(nic);
	nic_unlock(nic);
	return more;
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
		bool received = false;

		poll(fds, ARRAY_SIZE(fds), -1);
		nic_lock(nic);
		time = monotonic_now();
		stopping = machine->stopping;
		if (fds[1].revents &&
		    read(machine->timer_fd, &expirations, sizeof(expirations)) > 0)
			machine->timer_due = NEVER;
		if (fds[0].revents || fds[2].revents)
			received = nic_poll(nic);
		if (machine->kind->watch)
			machine->kind->watch(machine, time, received);
		nic_run(nic);
		bulk_place(&placement, nic, time);
		nic_unlock(nic);
	}
	return NULL;
}

static void set_host(struct machine *machine)
{
	machine->host_ops = machine->kind->dma;
	machine->host_ops.now = now;
	machine->host_ops.stall = stall;
	machine->host_ops.reschedule = reschedule;
	machine->host_ops.explain = explain;
	machine->host_ops.trace = record_trace;
	machine->host.ops = &machine->host_ops;
}

int machine_new(struct daemon *daemon, const struct device_config *config, struct refusal *why)
{
	const struct machine_kind *kind =
		config->link.kind == LINK_GUEST ? &guest_machine : &process_machine;
	struct machine *machine = xzalloc(kind->size);
	int err;

	machine->kind = kind;
	machine->daemon = daemon;
	machine->index = daemon->machine_count;
	machine->config = *config;
	machine->timer_due = machine->front_end_due = NEVER;
	set_host(machine);
	machine->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (machine->timer_fd < 0)
		err = refuse(why, "daemon-resources", errno, "cannot make a timer: %m");
	else
		err = link_open(&config->link, &machine->link, why);
	if (!err) {
		machine->nic = nic_new(&config->nic, &machine->host, machine->link);
		err = kind->attach(machine, config, why);
	}
	if (err)
		machine_free(machine);
	else
		daemon->machines[daemon->machine_count++] = machine;
	return err;
}

int machine_start(struct machine *machine)
{
	int err = pthread_create(&machine->thread, NULL, watch, machine);

	machine->started = !err;
	if (err)
		return -err;
	return machine->kind->start ? machine->kind->start(machine) : 0;
}

void machine_stop(struct machine *machine)
{
	if (machine->kind->stop)
		machine->kind->stop(machine);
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
		machine->kind->detach(machine);
		nic_free(machine->nic);
		link_close(machine->link);
	}
	close(machine->timer_fd);
	free(machine);
}
