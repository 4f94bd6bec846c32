/*
 * Workers only copy an event into one queue. The control thread, which knows the pids, deals the
 * queue out to the readers. Every queue is bounded, and what does not fit is counted.
 */
#include "emu/control/tracer.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <unistd.h>

#include "emu/machine.h"
#include "emu/workers.h"
#include "util/shortage.h"

#define QUEUE_SIZE (8 * MiB)
#define MAX_READERS 16
#define ANY (-1)

struct reader {
	struct tracer *tracer;
	struct bufferevent *stream;
	json_int_t nic, pid, qpn;
	uint64_t lost;
	bool closing;
	LIST_ENTRY(reader) link;
};

struct tracer {
	struct daemon *daemon;
	struct event *deal;
	LIST_HEAD(, reader) readers;
	unsigned int reader_count;
	struct evbuffer *batch; /* what is being dealt out */

	pthread_mutex_t lock;
	struct evbuffer *queue; /* its records have the owner in place of the pid */
	uint64_t lost;
};

void tracer_record(struct tracer *tracer, unsigned int nic_index, const struct trace_event *event)
{
	struct trace_record record = {
		.time = event->time,
		.nic = nic_index,
		.pid = event->owner,
		.qpn = event->qpn,
		.index = event->index,
		.length = strnlen(event->text, TRACE_TEXT_MAX),
		.point = event->point,
		.is_recv = event->is_recv,
	};
	size_t queued;

	pthread_mutex_lock(&tracer->lock);
	queued = evbuffer_get_length(tracer->queue);
	if (queued < QUEUE_SIZE &&
	    !evbuffer_expand(tracer->queue, sizeof(record) + record.length)) {
		evbuffer_add(tracer->queue, &record, sizeof(record));
		evbuffer_add(tracer->queue, event->text, record.length);
	} else {
		tracer->lost++;
	}
	pthread_mutex_unlock(&tracer->lock);
	if (!queued)
		event_active(tracer->deal, 0, 0);
}

static bool matches(json_int_t filter, uint32_t value)
{
	return filter == ANY || filter == value;
}

static void report_loss(struct reader *reader)
{
	struct trace_record record = { .lost = reader->lost, .time = monotonic_now() };

	if (reader->lost && !bufferevent_write(reader->stream, &record, sizeof(record)))
		reader->lost = 0;
}

static void offer(struct reader *reader, const struct trace_record *record, const char *text)
{
	struct evbuffer *output = bufferevent_get_output(reader->stream);

	if (reader->closing || !matches(reader->nic, record->nic) ||
	    !matches(reader->pid, record->pid) || !matches(reader->qpn, record->qpn))
		return;
	/* After a loss the reader catches up first, so that it sees few gaps. */
	if (reader->lost || evbuffer_get_length(output) >= QUEUE_SIZE ||
	    evbuffer_expand(output, sizeof(*record) + record->length)) {
		reader->lost++;
		return;
	}
	bufferevent_write(reader->stream, record, sizeof(*record));
	bufferevent_write(reader->stream, text, record->length);
}

static void deal(evutil_socket_t unused, short what, void *arg)
{
	struct tracer *tracer = arg;
	struct evbuffer *batch = tracer->batch;
	struct trace_record record;
	struct reader *reader;
	uint64_t lost;

	pthread_mutex_lock(&tracer->lock);
	evbuffer_add_buffer(batch, tracer->queue);
	lost = tracer->lost;
	tracer->lost = 0;
	pthread_mutex_unlock(&tracer->lock);

	while (evbuffer_remove(batch, &record, sizeof(record)) == sizeof(record)) {
		char text[TRACE_TEXT_MAX];

		evbuffer_remove(batch, text, record.length);
		record.pid = record.pid ? daemon_owner_pid(tracer->daemon, record.pid) : 0;
		LIST_FOREACH(reader, &tracer->readers, link)
			offer(reader, &record, text);
	}
	LIST_FOREACH(reader, &tracer->readers, link) {
		reader->lost += lost;
		if (!evbuffer_get_length(bufferevent_get_output(reader->stream)))
			report_loss(reader);
	}
}

static void switch_nics(struct tracer *tracer)
{
	const struct daemon *daemon = tracer->daemon;
	uint32_t traced = 0;

	for (unsigned int i = 0; i < daemon->machine_count; i++) {
		struct nic *nic = daemon->machines[i]->nic;
		bool wanted = false;
		struct reader *reader;

		LIST_FOREACH(reader, &tracer->readers, link)
			wanted |= !reader->closing && matches(reader->nic, i);
		nic_lock(nic);
		nic_set_tracing(nic, wanted);
		nic_unlock(nic);
		traced |= (uint32_t)wanted << i;
	}
	if (daemon->workers)
		workers_set_traced(daemon->workers, traced);
}

static void reader_free(struct reader *reader)
{
	reader->tracer->reader_count--;
	LIST_REMOVE(reader, link);
	bufferevent_free(reader->stream);
	free(reader);
}

static void caught_up(struct bufferevent *stream, void *arg)
{
	struct reader *reader = arg;

	report_loss(reader);
	if (reader->closing && !evbuffer_get_length(bufferevent_get_output(stream)))
		reader_free(reader);
}

static void reader_left(struct bufferevent *stream, short what, void *arg)
{
	struct reader *reader = arg;
	struct tracer *tracer = reader->tracer;

	deal(-1, 0, tracer);
	reader->closing = true;
	switch_nics(tracer);
	if (what & BEV_EVENT_ERROR || !evbuffer_get_length(bufferevent_get_output(stream)))
		reader_free(reader);
}

int tracer_add_reader(struct daemon *daemon, json_t *request, struct refusal *why)
{
	struct reader filter = { .tracer = daemon->tracer, .nic = ANY, .pid = ANY, .qpn = ANY };
	struct tracer *tracer = daemon->tracer;
	const char *name = NULL;
	struct reader *reader;
	struct machine *machine;
	int ends[2], err;

	if (json_unpack(request, "{s?s s?I s?I}", "nic", &name, "pid", &filter.pid, "qpn",
			&filter.qpn))
		return refuse(why, "bad-control-request", EINVAL,
			      "a filter of the trace has the wrong type");
	if (name) {
		machine = control_machine(daemon, name, why);
		if (!machine)
			return -ENODEV;
		filter.nic = machine->index;
	}
	if (tracer->reader_count == MAX_READERS)
		return refuse_as(why, NOTE_EMULATOR, "too-many-traces", EBUSY,
				 "%d traces are running, which is the limit", MAX_READERS);
	err = control_socket_pair(ends, why);
	if (err)
		return err;
	reader = malloc(sizeof(*reader));
	if (reader)
		filter.stream =
			bufferevent_socket_new(daemon->base, ends[0], BEV_OPT_CLOSE_ON_FREE);
	if (!reader || !filter.stream) {
		free(reader);
		close(ends[0]);
		close(ends[1]);
		return refuse_memory(why, "a trace");
	}
	*reader = filter;
	bufferevent_setcb(reader->stream, NULL, caught_up, reader_left, reader);
	bufferevent_setwatermark(reader->stream, EV_READ, 0, 1);
	bufferevent_set_max_single_write(reader->stream, MiB);
	bufferevent_enable(reader->stream, EV_READ);
	LIST_INSERT_HEAD(&tracer->readers, reader, link);
	tracer->reader_count++;
	switch_nics(tracer);
	return ends[1];
}

struct tracer *tracer_new(struct daemon *daemon)
{
	struct tracer *tracer = xzalloc(sizeof(*tracer));

	tracer->daemon = daemon;
	tracer->deal = event_new(daemon->base, -1, 0, deal, tracer);
	tracer->queue = evbuffer_new();
	tracer->batch = evbuffer_new();
	pthread_mutex_init(&tracer->lock, NULL);
	return tracer;
}

void tracer_free(struct tracer *tracer)
{
	struct reader *reader, *next;

	for (reader = LIST_FIRST(&tracer->readers); reader; reader = next) {
		next = LIST_NEXT(reader, link);
		reader_free(reader);
	}
	event_free(tracer->deal);
	evbuffer_free(tracer->queue);
	evbuffer_free(tracer->batch);
	pthread_mutex_destroy(&tracer->lock);
	free(tracer);
}
