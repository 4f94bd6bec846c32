#include "emu/releases.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

#include "emu/mem/hostmem.h"
#include "emu/mem/watch.h"
#include "emu/process_machine.h"
#include "util/shortage.h"
#include "verbs/mem/phys.h"

/* A NIC is locked for one piece of an announced range, and a request takes pieces for so long. */
#define REQUEST_TIME (2 * MSEC)
/*
 * A delayed request goes on regardless after so long, or after so many events: threads that
 * release memory all the time must not shut it out.
 */
#define DELAY_MAX (100 * MSEC)
#define DELAY_MAX_EVENTS 256

struct releases {
	struct daemon *daemon;
	struct process *process;
	struct watch watch;
	struct event *readable;
	struct event *next_step; /* pending while an event's pages are being made orphans */
	uint64_t delayed_since;	 /* 0 unless a request is being delayed */
	unsigned int events_in_delay;
};

static void lock_nic(const struct machine *machine)
{
	nic_lock(machine->nic);
}

static void unlock_nic(const struct machine *machine)
{
	nic_unlock(machine->nic);
}

/* The next event is not read until every NIC is done with this one. */
static void on_next_step(evutil_socket_t fd, short what, void *arg)
{
	static const struct timeval at_once;
	struct releases *releases = arg;
	const struct daemon *daemon = releases->daemon;
	bool more = false;

	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		lock_nic(daemon->machines[i]);
		more |= hostmem_released_step(machine_memory(daemon->machines[i]),
					      releases->process);
		unlock_nic(daemon->machines[i]);
	}
	if (more) {
		event_del(releases->readable);
		evtimer_add(releases->next_step, &at_once);
	} else {
		event_add(releases->readable, NULL);
	}
}

/* No DMA may run between the read, which lets the releasing thread go on, and each NIC's knowing.
 */
static void on_event(evutil_socket_t fd, short what, void *arg)
{
	struct releases *releases = arg;
	const struct daemon *daemon = releases->daemon;
	struct process *process = releases->process;
	unsigned int count = daemon->kernel.device_count;
	struct advice_calls advice;
	struct release release;
	bool released, pinned = false;

	advice.count = 0;
	if (process->page->pins.spans)
		watch_find_advice(&releases->watch, &advice);
	for (unsigned int i = 0; i < count; i++)
		lock_nic(daemon->machines[i]);
	released = watch_read(&releases->watch, &advice, &release);
	for (unsigned int i = 0; i < count; i++) {
		if (released)
			pinned |= hostmem_released(machine_memory(daemon->machines[i]), process,
						   release.start, release.end, release.fate);
		unlock_nic(daemon->machines[i]);
	}
	releases->events_in_delay++;
	if (pinned)
		on_next_step(-1, 0, releases);
}

static void releases_free(struct releases *releases)
{
	if (releases->readable)
		event_free(releases->readable);
	if (releases->next_step)
		event_free(releases->next_step);
	watch_close(&releases->watch);
	free(releases);
}

int releases_watch(struct daemon *daemon, struct process *process, int fd, struct refusal *why)
{
	struct releases *releases = calloc(1, sizeof(*releases));

	if (!releases) {
		if (fd >= 0)
			close(fd);
		return refuse_memory(why, "a process");
	}
	releases->daemon = daemon;
	releases->process = process;
	watch_open(&releases->watch, process, fd);
	releases->readable = event_new(daemon->base, releases->watch.fd, EV_READ | EV_PERSIST,
				       on_event, releases);
	releases->next_step = evtimer_new(daemon->base, on_next_step, releases);
	if (!releases->readable || !releases->next_step ||
	    (releases->watch.fd >= 0 && event_add(releases->readable, NULL))) {
		releases_free(releases);
		return refuse_memory(why, "a process");
	}
	process->watch = &releases->watch;
	return 0;
}

static struct releases *releases_of(const struct process *process)
{
	return process->watch ? container_of(process->watch, struct releases, watch) : NULL;
}

void releases_stop(struct process *process)
{
	struct releases *releases = releases_of(process);

	if (!releases)
		return;
	process->watch = NULL;
	releases_free(releases);
}

static bool must_delay(struct releases *releases)
{
	uint64_t now;

	if (evtimer_pending(releases->next_step, NULL))
		return true;
	if (!watch_is_changing(&releases->watch))
		return false;
	now = monotonic_now();
	if (!releases->delayed_since) {
		releases->delayed_since = now;
		releases->events_in_delay = 0;
	}
	return now - releases->delayed_since < DELAY_MAX &&
	       releases->events_in_delay < DELAY_MAX_EVENTS;
}

bool releases_allow_request(const struct process *process)
{
	struct releases *releases = releases_of(process);

	/* Otherwise an munmap() after a deregistration would find the pages still pinned. */
	if (process->unpinning)
		return false;
	if (!releases)
		return true;
	if (must_delay(releases))
		return false;
	releases->delayed_since = 0;
	watch_count_mappings(&releases->watch);
	return true;
}

static uint64_t first_pinned(const struct daemon *daemon, const struct process *process,
			     uint64_t start, uint64_t end)
{
	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		lock_nic(daemon->machines[i]);
		end = hostmem_first_pinned(machine_memory(daemon->machines[i]), process, start,
					   end);
		unlock_nic(daemon->machines[i]);
	}
	return end;
}

/* A fault can take seconds, so the client is left to take it. */
static bool copy_would_fault(const struct process *process, uint64_t start, uint64_t end)
{
	enum page_presence presence[UNMAP_PIECE / HOST_PAGE];
	unsigned int count = (end - start) / HOST_PAGE;
	struct mappings mappings;

	mappings_open(&mappings, process);
	mappings_rewind(&mappings);
	mappings_presence(&mappings, start, count, presence);
	mappings_close(&mappings);
	for (unsigned int i = 0; i < count; i++)
		if (presence[i] == PRESENCE_ABSENT)
			return true;
	return false;
}

static void announce_piece(const struct daemon *daemon, const struct process *process,
			   const struct request *request, uint64_t start, uint64_t end)
{
	for (unsigned int i = 0; i < daemon->kernel.device_count; i++) {
		struct hostmem *mem = machine_memory(daemon->machines[i]);

		lock_nic(daemon->machines[i]);
		if (request->op == REQUEST_UNMAP_BEGIN)
			hostmem_unmap_begin(mem, process, start, end, request->fate);
		else
			hostmem_unmap_end(mem, process, start, end, request->fate);
		unlock_nic(daemon->machines[i]);
	}
}

int64_t releases_announce(const struct daemon *daemon, const struct process *process,
			  const struct request *request)
{
	uint64_t at = request->address, end = at + request->length;
	uint64_t deadline = monotonic_now() + REQUEST_TIME;

	if (end < at || request->length > INT64_MAX)
		return -EINVAL;
	while ((at = first_pinned(daemon, process, at, end)) < end) {
		uint64_t stop = at + MIN(end - at, UNMAP_PIECE);
		bool populated = request->populated && at == request->address;

		if (request->op == REQUEST_UNMAP_BEGIN && !populated &&
		    copy_would_fault(process, at, stop))
			break;
		announce_piece(daemon, process, request, at, stop);
		at = stop;
		if (monotonic_now() >= deadline)
			break;
	}
	return (int64_t)(at - request->address);
}
