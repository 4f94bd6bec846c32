#include "emu/machine.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <time.h>

#include "emu/bulk.h"
#include "emu/control/tracer.h"
#include "emu/notes.h"
#include "emu/workers.h"
#include "util/prefetch.h"
#include "util/thread.h"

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

void machine_postpone_timer(struct machine *machine, uint64_t soon, uint64_t due)
{
	nic_lock(machine->nic);
	if (machine->timer_due < soon && machine->front_end_due >= due && !machine->stopping) {
		machine->timer_due = NEVER;
		wake_thread_by(machine, due);
	}
	nic_unlock(machine->nic);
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

/* The payload that has left for other NICs. What loops back counts as both sent and received. */
static uint64_t bytes_out(const struct nic *nic)
{
	return nic_counter(nic, COUNTER_port_xmit_data) - nic_counter(nic, COUNTER_port_rcv_data);
}

void machine_prefetch(struct machine *machine)
{
	PREFETCH_OBJECT(machine->host);
	if (machine->kind->prefetch)
		machine->kind->prefetch(machine);
	nic_prefetch(machine->nic);
}

enum round_result machine_serve(struct machine *machine)
{
	struct nic *nic = machine->nic;
	enum round_result result = ROUND_DONE;
	uint64_t out;

	nic_lock(nic);
	out = bytes_out(nic);
	if (machine->kind->answer_doorbells)
		machine->kind->answer_doorbells(machine);
	if (nic_run(nic))
		result = ROUND_UNFINISHED;
	else if ((int64_t)(bytes_out(nic) - out) > 0)
		result = ROUND_SENT;
	nic_unlock(nic);
	return result;
}

static int set_events(const struct machine *machine, int operation, int fd, uint32_t events)
{
	return epoll_ctl(machine->epoll_fd, operation, fd,
			 &(struct epoll_event){ .events = events, .data.fd = fd });
}

void machine_watch_link(struct machine *machine, bool on)
{
	set_events(machine, EPOLL_CTL_MOD, link_info(machine->link)->fd, on ? EPOLLIN : 0);
}

/* Tells whether the timer has expired, and whether the link has packets. */
static void take_events(const struct machine *machine, bool may_sleep, bool *expired,
			bool *readable)
{
	struct epoll_event ready[3];
	int count = epoll_wait(machine->epoll_fd, ready, ARRAY_SIZE(ready), may_sleep ? -1 : 0);

	*expired = *readable = false;
	for (int i = 0; i < count; i++)
		*(ready[i].data.fd == machine->timer_fd ? expired : readable) = true;
}

static void *watch(void *arg)
{
	struct machine *machine = arg;
	struct nic *nic = machine->nic;
	const struct link_info *link = link_info(machine->link);
	struct bulk_placement placement = { 0 };
	struct gid address = { 0 };
	bool polls_front_end = false, polls_link = false;

	prctl(PR_SET_NAME, nic_config(nic)->name);
	thread_prefer_latency();
	for (bool stopping = false; !stopping;) {
		bool expired, readable, received = false;
		uint64_t expirations, time;

		take_events(machine, !polls_front_end && !polls_link, &expired, &readable);
		nic_lock(nic);
		time = monotonic_now();
		stopping = machine->stopping;
		/* A link that has moved has a new socket under the old one's descriptor. */
		if (!gid_equal(&address, &link->addr))
			set_events(machine, EPOLL_CTL_ADD, link->fd, EPOLLIN);
		address = link->addr;
		if (expired && read(machine->timer_fd, &expirations, sizeof(expirations)) > 0)
			machine->timer_due = NEVER;
		if (readable || polls_link)
			received = nic_poll(nic);
		polls_front_end =
			machine->kind->watch && machine->kind->watch(machine, time, received);
		nic_run(nic);
		bulk_place(&placement, nic, time);
		nic_unlock(nic);
		if (link->kind == LINK_SOCKET && bulk_poll(&placement, received) != polls_link) {
			polls_link = !polls_link;
			/* Even a socket that is watched for no event costs its sender a callback.
			 */
			set_events(machine, polls_link ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, link->fd,
				   EPOLLIN);
		}
	}
	return NULL;
}

static int watch_descriptors(struct machine *machine, struct refusal *why)
{
	const struct link_info *link = link_info(machine->link);
	const int fds[] = { machine->timer_fd, link->fd, link->group_fd };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0 && set_events(machine, EPOLL_CTL_ADD, fds[i], EPOLLIN))
			return refuse(why, "daemon-resources", errno,
				      "cannot wait for packets: %m");
	return 0;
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
	struct machine *machine = xzalloc_aligned(_Alignof(struct machine), kind->size);
	int err;

	machine->kind = kind;
	machine->daemon = daemon;
	machine->index = daemon->machine_count;
	machine->config = *config;
	machine->timer_due = machine->front_end_due = NEVER;
	set_host(machine);
	machine->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	machine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (machine->timer_fd < 0 || machine->epoll_fd < 0)
		err = refuse(why, "daemon-resources", errno, "cannot make a NIC's descriptors: %m");
	else
		err = link_open(&config->link, &machine->link, why);
	if (!err) {
		machine->nic = nic_new(&config->nic, &machine->host, machine->link);
		err = kind->attach(machine, config, why) ?: watch_descriptors(machine, why);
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
	link_flush_ack(machine->link);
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
	close(machine->epoll_fd);
	close(machine->timer_fd);
	free(machine);
}
