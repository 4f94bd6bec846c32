#include "verbs/preload/wrap/doorbells.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

/* This many posts with no poll between them are a stream, best served from another CPU. */
#define STREAM_POSTS 4
/* An arm is repeated until its doorbell is seen, but a provider may never write one. */
#define ARM_ATTEMPTS 1000

static __thread unsigned int posts_since_poll;
/* A stream that has paused to poll will most likely go on, so its next posts count as one too. */
static __thread bool was_streaming;

void note_poll(void)
{
	if (posts_since_poll)
		was_streaming = posts_since_poll >= STREAM_POSTS;
	posts_since_poll = 0;
}

/* The worker on our own CPU runs as soon as we yield, with our cache and without an interrupt. */
static uint32_t choose_worker(const struct wake_page *wake, uint32_t nic_index, bool streaming)
{
	uint32_t cpu = (uint32_t)sched_getcpu() % WAKE_CPUS;
	uint32_t busy = wake->busy_worker[nic_index];

	if (busy && busy - 1 != cpu)
		return busy - 1;
	if (streaming)
		return wake->workers[cpu].next_cpu;
	return wake->polled_nic == (uint32_t)WORKER_NIC << nic_index ? WAKE_POLLER : cpu;
}

static void wake_worker(const struct wrapped *w, bool streaming)
{
	struct wake_page *wake = w->wake;
	uint32_t nic_index = w->doorbell_page->nic_index;
	uint32_t worker = choose_worker(wake, nic_index, streaming) % WAKE_WORKERS;
	uint32_t bits = WORKER_NIC << nic_index | (streaming ? WORKER_STREAM : 0);
	_Atomic uint32_t *state = &wake->workers[worker].state;

	if (!(*state & WORKER_PRESENT)) {
		if (!(atomic_fetch_or(state, WORKER_WANTED) & WORKER_WANTED))
			bits |= WORKER_START;
		state = &wake->workers[wake->first_cpu % WAKE_CPUS].state;
	}
	worker_wake(state, bits);
}

static void wake_for_post(const struct wrapped *w)
{
	wake_worker(w, ++posts_since_poll >= STREAM_POSTS || was_streaming);
}

/* A process that died with it has left nothing half done: one store publishes a report. */
static void lock_shared(pthread_mutex_t *mutex)
{
	if (pthread_mutex_lock(mutex) == EOWNERDEAD)
		pthread_mutex_consistent(mutex);
}

static bool has_room(const struct doorbell_page *page)
{
	return page->produced - page->seen_consumed < REPORT_QUEUE_SIZE - 2 * MAX_DOORBELL_LINES;
}

/* Locks the queue once it has room for a report. False, and unlocked, if the daemon is gone. */
static bool lock_queue(const struct wrapped *w)
{
	struct doorbell_page *page = w->doorbell_page;

	for (;;) {
		lock_shared(&page->queueing);
		if (!has_room(page))
			page->seen_consumed = page->consumed;
		if (has_room(page))
			return true;
		pthread_mutex_unlock(&page->queueing);
		if (daemon_call((struct request){ .op = REQUEST_DRAIN, .inode = w->inode }, NULL,
				NULL))
			return false;
	}
}

/* `copy` holds the report's lines. */
static void push_and_unlock(struct doorbell_page *page, const struct doorbell_report *report,
			    const void *copy)
{
	uint32_t produced = page->produced;
	union report_slot *slot = &page->queue[produced % REPORT_QUEUE_SIZE];

	slot->report = *report;
	if (copy)
		memcpy(slot + 1, copy, report->lines * sizeof(*slot));
	/* Pairs with the daemon's load in drain_queue(). */
	atomic_store_explicit(&page->produced, produced + 1 + report->lines, memory_order_release);
	pthread_mutex_unlock(&page->queueing);
}

static void push(const struct wrapped *w, const struct doorbell_report *report)
{
	if (lock_queue(w))
		push_and_unlock(w->doorbell_page, report, NULL);
}

static bool is_of_format(uint64_t value, const struct doorbell_register *format)
{
	return value != NO_DOORBELL && (value & format->mask) == format->match;
}

struct doorbell_watch watch_register(const struct wrapped *w, enum doorbell_kind kind,
				     uint32_t handle)
{
	struct doorbell_page *page = w->doorbell_page;
	struct doorbell_watch watch = { .w = w,
					.format = &page->registers[kind],
					.handle = handle };

	watch.offset = kind == DOORBELL_SRQ ? watch.format->offset : page->offsets[handle];
	watch.calls = calls_of_register(page, watch.offset);
	watch.calls_before = atomic_fetch_add(watch.calls, CALL_BEGUN + CALL_UNDER_WAY);
	return watch;
}

static void end_watch(const struct doorbell_watch *watch)
{
	atomic_fetch_sub(watch->calls, CALL_UNDER_WAY);
}

static void take_doorbells(const struct doorbell_watch *watch, struct doorbell_report *report)
{
	report->handle = watch->handle;
	take_register(watch->w->doorbell_page, watch->offset, watch->format, report);
}

static bool may_be_overwritten(const struct doorbell_watch *watch,
			       const struct doorbell_report *report)
{
	bool others_were_under_way = watch->calls_before % CALL_BEGUN != 0;
	bool others_came = *watch->calls != watch->calls_before + CALL_BEGUN + CALL_UNDER_WAY;
	bool holds_other_kind =
		report->values[0] != NO_DOORBELL && !is_of_format(report->values[0], watch->format);

	return others_were_under_way || others_came || holds_other_kind;
}

/* The verdict is reached under the lock, so that no doorbell is queued behind a later one. */
static void forward(const struct doorbell_watch *watch, struct doorbell_report *report,
		    const void *copy)
{
	if (lock_queue(watch->w)) {
		report->overwritten = may_be_overwritten(watch, report);
		push_and_unlock(watch->w->doorbell_page, report, copy);
	}
	end_watch(watch);
}

/* Takes the lines that have been written at `offset`, and returns how many lead unbroken. */
static uint32_t take_lines(const struct doorbell_watch *watch, uint32_t offset, void *copy)
{
	struct doorbell_page *page = watch->w->doorbell_page;
	uint32_t count = 0;

	while (count < watch->format->lines && *line_end(page, offset, count) != UNWRITTEN_LINE)
		count++;
	if (copy)
		memcpy(copy, (void *)doorbell_word(page, offset), (size_t)count * COMBINED_LINE);
	for (uint32_t i = 0; i < watch->format->lines; i++)
		atomic_store_explicit(line_end(page, offset, i), UNWRITTEN_LINE,
				      memory_order_relaxed);
	return count;
}

/*
 * Lines are taken even where no doorbell is found. Another thread may have taken that, and they
 * must not pass for a part of the next.
 */
static void take_copy(const struct doorbell_watch *watch, struct doorbell_report *report,
		      void *copy)
{
	uint32_t own = only_slot(report);

	for (uint32_t slot = 0; slot <= watch->format->more_slots; slot++) {
		uint32_t lines = take_lines(watch, watch->offset + slot * watch->format->stride,
					    slot == own ? copy : NULL);

		if (slot == own)
			report->lines = lines;
	}
}

void forward_send_doorbell(const struct doorbell_watch *watch)
{
	struct doorbell_report report = { .kind = REPORT_SEND };
	uint8_t copy[MAX_DOORBELL_LINES][COMBINED_LINE];

	take_doorbells(watch, &report);
	if (watch->format->lines)
		take_copy(watch, &report, copy);
	forward(watch, &report, copy);
	wake_for_post(watch->w);
}

/* The daemon looks for these when it needs a receive, so it is not woken. */
void forward_srq_doorbell(const struct doorbell_watch *watch, uint32_t receives)
{
	struct doorbell_report report = { .kind = REPORT_SRQ, .receives = receives };

	take_doorbells(watch, &report);
	forward(watch, &report, NULL);
}

/*
 * An arm may have no record to fall back on, but it can be repeated: the NIC hears of no attempt
 * but the last. It takes no lock of the provider's, so arms can wait for each other, and then any
 * arm that is found in the register is this one.
 */
int arm_and_forward(const struct wrapped *w, struct ibv_cq *cq, int solicited_only)
{
	uint32_t handle = cq_handle(w, cq);
	bool is_known = false;
	struct doorbell_report report = { .kind = REPORT_OTHER };
	int err;

	lock_shared(&w->doorbell_page->arming);
	for (int attempt = 0; !is_known && attempt < ARM_ATTEMPTS; attempt++) {
		struct doorbell_watch watch = watch_register(w, DOORBELL_ARM, handle);

		err = w->ops.req_notify_cq(cq, solicited_only);
		take_doorbells(&watch, &report);
		is_known = err || is_of_format(report.values[0], watch.format) ||
			   !may_be_overwritten(&watch, &report);
		end_watch(&watch);
	}
	report.overwritten = !is_known;
	push(w, &report);
	pthread_mutex_unlock(&w->doorbell_page->arming);
	wake_worker(w, false);
	return err;
}

/* It stays in the register, where it tells a call under way that its own is overwritten. */
void forward_stray_doorbell(const struct wrapped *w)
{
	struct doorbell_page *page = w->doorbell_page;
	uint32_t offset = page->registers[DOORBELL_ARM].offset;
	uint64_t value = *doorbell_word(page, offset);
	struct doorbell_report report = { .kind = REPORT_OTHER, .offset = offset };
	bool is_stray = value != NO_DOORBELL;

	for (int kind = 0; kind < DOORBELL_KINDS; kind++)
		is_stray &= !is_of_format(value, &page->registers[kind]);
	for (uint32_t slot = 0; slot < DOORBELL_SLOTS; slot++)
		report.values[slot] = slot ? NO_DOORBELL : value;
	if (is_stray)
		push(w, &report);
}

void announce_receives(const struct wrapped *w, uint32_t handle)
{
	push(w, &(struct doorbell_report){ .kind = REPORT_RECEIVES, .handle = handle });
	wake_for_post(w);
}
