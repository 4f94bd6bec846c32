/*
 * The application reads the events straight from a pipe. Those that do not fit wait in a backlog,
 * where each object can find its own, so that destroying one never costs more than the pipe's size.
 */
#include "verbs/objects/event_file.h"

#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/kernel.h"

#define PIPE_SIZE (16 * KiB)
/* A pipe has at least one page. */
#define PIPE_SIZE_MAX (64 * KiB)

/* One event, or several alike that came in a row. */
struct waiting_event {
	TAILQ_ENTRY(waiting_event) file_link;
	LIST_ENTRY(waiting_event) object_link;
	struct event_file *events;
	struct uobject *object; /* or NULL */
	uint32_t count;
	uint8_t record[];
};

/* So one record serves for both kinds of file. */
_Static_assert(offsetof(struct ib_uverbs_async_event_desc, element) == 0 &&
		       sizeof(struct ib_uverbs_comp_event_desc) == sizeof(uint64_t),
	       "a completion event is the start of an asynchronous one");

struct event_file {
	struct file file;
	struct device *dev;
	LIST_ENTRY(event_file) link; /* while a file of asynchronous events is open */
	unsigned int refs;
	size_t record_size;
	TAILQ_HEAD(backlog, waiting_event) backlog;
	struct event *writable;
};

static void waiting_free(struct waiting_event *waiting)
{
	TAILQ_REMOVE(&waiting->events->backlog, waiting, file_link);
	if (waiting->object)
		LIST_REMOVE(waiting, object_link);
	free(waiting);
}

/* A pipe takes up to PIPE_BUF bytes whole or not at all. False if it is full. */
static bool push_batch(struct event_file *events)
{
	size_t size = events->record_size, length = 0;
	struct waiting_event *waiting, *next;
	size_t room = events->file.kind == FILE_DRIVER_EVENTS ? size : PIPE_BUF;
	char batch[PIPE_BUF];

	for (waiting = TAILQ_FIRST(&events->backlog); waiting && length < room;
	     waiting = TAILQ_NEXT(waiting, file_link))
		for (uint32_t i = 0; i < waiting->count && length < room; i++, length += size)
			memcpy(batch + length, waiting->record, size);
	if (write(events->file.fd, batch, length) < 0)
		return false;
	for (waiting = TAILQ_FIRST(&events->backlog); length; waiting = next) {
		uint32_t written = MIN(waiting->count, length / size);

		next = TAILQ_NEXT(waiting, file_link);
		length -= written * size;
		waiting->count -= written;
		if (!waiting->count)
			waiting_free(waiting);
	}
	return true;
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	struct event_file *events = arg;
	bool room = true;

	nic_lock(events->dev->nic);
	for (size_t i = 0; room && i < PIPE_SIZE / PIPE_BUF && !TAILQ_EMPTY(&events->backlog); i++)
		room = push_batch(events);
	if (!TAILQ_EMPTY(&events->backlog))
		event_add(events->writable, NULL);
	nic_unlock(events->dev->nic);
}

static bool add_to_backlog(struct event_file *events, struct uobject *object, const void *record)
{
	struct waiting_event *waiting = TAILQ_LAST(&events->backlog, backlog);

	if (waiting && waiting->object == object && waiting->count < UINT32_MAX &&
	    !memcmp(waiting->record, record, events->record_size)) {
		waiting->count++;
		return true;
	}
	waiting = malloc(sizeof(*waiting) + events->record_size);
	if (!waiting)
		return false;
	*waiting = (struct waiting_event){ .events = events, .object = object, .count = 1 };
	memcpy(waiting->record, record, events->record_size);
	if (TAILQ_EMPTY(&events->backlog))
		event_add(events->writable, NULL);
	TAILQ_INSERT_TAIL(&events->backlog, waiting, file_link);
	if (object)
		LIST_INSERT_HEAD(&object->waiting_events, waiting, object_link);
	return true;
}

bool event_file_post(struct event_file *events, struct uobject *object, uint64_t element,
		     enum ibv_event_type type)
{
	struct ib_uverbs_async_event_desc record = { .element = element, .event_type = type };

	return event_file_post_record(events, object, &record);
}

void event_file_set_record_size(struct event_file *events, size_t size)
{
	events->record_size = size;
	/* This makes each write to a pipe a packet of its own. */
	fcntl(events->file.fd, F_SETFL, O_NONBLOCK | O_DIRECT);
}

bool event_file_post_record(struct event_file *events, struct uobject *object, const void *record)
{
	struct refusal why;

	if (events->file.fd < 0)
		return false;
	if (TAILQ_EMPTY(&events->backlog) &&
	    write(events->file.fd, record, events->record_size) > 0)
		return true;
	if (add_to_backlog(events, object, record))
		return true;
	refuse_memory(&why, "one more unread event, which is lost");
	nic_report(events->dev->nic, object ? object->owner : 0, NULL, &why);
	return false;
}

void event_files_broadcast(struct device *dev, uint64_t element, enum ibv_event_type type)
{
	struct event_file *events;

	LIST_FOREACH(events, &dev->async_files, link)
		event_file_post(events, NULL, element, type);
}

void uobject_drop_backlog(struct uobject *object)
{
	for (struct waiting_event *next, *waiting = LIST_FIRST(&object->waiting_events); waiting;
	     waiting = next) {
		next = LIST_NEXT(waiting, object_link);
		if (waiting->events->file.kind == FILE_COMP_CHANNEL)
			object->comp_events -= waiting->count;
		else
			object->async_events -= waiting->count;
		waiting_free(waiting);
	}
}

void uobject_inherit_backlog(struct uobject *object)
{
	struct waiting_event *waiting = LIST_FIRST(&object->waiting_events);

	if (waiting)
		waiting->object_link.le_prev = &object->waiting_events.lh_first;
	LIST_FOREACH(waiting, &object->waiting_events, object_link)
		waiting->object = object;
}

uint32_t event_file_take_back(struct event_file *events, uint64_t user_handle)
{
	size_t stride = events->record_size / sizeof(uint64_t), count, kept = 0;
	uint64_t words[PIPE_SIZE_MAX / sizeof(uint64_t)];

	if (events->file.fd < 0)
		return 0;
	count = file_take_back(&events->file, words, sizeof(words)) / sizeof(uint64_t);
	for (size_t at = 0; at + stride <= count; at += stride) {
		if (words[at] == user_handle)
			continue;
		for (size_t i = 0; i < stride; i++)
			words[kept++] = words[at + i];
	}
	/* They fit, since the pipe has just held them. */
	if (kept && write(events->file.fd, words, kept * sizeof(uint64_t)) < 0)
		kept = 0;
	if (!kept && !TAILQ_EMPTY(&events->backlog))
		push_batch(events);
	return (count - kept) / stride;
}

struct event_file *event_file_get(struct event_file *events)
{
	events->refs++;
	return events;
}

void event_file_put(struct event_file *events)
{
	if (!--events->refs)
		free(events);
}

static void release(struct file *file)
{
	struct event_file *events = container_of(file, struct event_file, file);
	struct nic *nic = events->dev->nic;
	uint64_t since = monotonic_now();

	nic_lock(nic);
	if (file->kind == FILE_ASYNC_EVENTS)
		LIST_REMOVE(events, link);
	event_free(events->writable);
	file_fini(file);
	for (struct waiting_event *next, *waiting = TAILQ_FIRST(&events->backlog); waiting;
	     waiting = next) {
		next = TAILQ_NEXT(waiting, file_link);
		waiting_free(waiting);
		device_share_lock(events->dev, &since);
	}
	event_file_put(events);
	nic_unlock(nic);
}

void event_files_hang_up(struct device *dev)
{
	struct event_file *events;

	nic_lock(dev->nic);
	event_files_broadcast(dev, 0, IBV_EVENT_DEVICE_FATAL);
	/* Unless the mode says that it has come, the preload gives that event at the file's end. */
	LIST_FOREACH(events, &dev->async_files, link)
		if (TAILQ_EMPTY(&events->backlog))
			fchmod(events->file.fd,
			       (FILE_MARK & ~(S_IFMT | S_IWUSR)) | FILE_ASYNC_EVENTS);
	nic_unlock(dev->nic);
	for (struct file *file = LIST_FIRST(&dev->kernel->files), *next; file; file = next) {
		next = LIST_NEXT(file, link);
		if (file->ops->release == release &&
		    container_of(file, struct event_file, file)->dev == dev)
			release(file);
	}
}

int event_file_new(struct command *cmd, enum file_kind kind, uint64_t address, uint32_t width,
		   struct event_file **out)
{
	static const struct file_ops ops = { .release = release };
	struct kernel *kernel = cmd->dev->kernel;
	struct event_file *events = calloc(1, sizeof(*events));
	int fd;

	if (!events)
		return refuse_memory(&cmd->why, "an event file");
	fd = file_init(&events->file, kernel, kind, &ops, &cmd->why);
	if (fd < 0)
		goto free_events;
	events->writable = event_new(kernel->base, events->file.fd, EV_WRITE, on_writable, events);
	if (!events->writable) {
		file_fini(&events->file);
		close(fd);
		fd = refuse_memory(&cmd->why, "an event file");
		goto free_events;
	}
	fcntl(fd, F_SETPIPE_SZ, (int)PIPE_SIZE);
	events->dev = cmd->dev;
	events->refs = 1;
	events->record_size = kind == FILE_COMP_CHANNEL ? sizeof(struct ib_uverbs_comp_event_desc) :
							  sizeof(struct ib_uverbs_async_event_desc);
	TAILQ_INIT(&events->backlog);
	if (kind == FILE_ASYNC_EVENTS)
		LIST_INSERT_HEAD(&cmd->dev->async_files, events, link);
	call_give_fd(cmd->call, fd, address, width);
	*out = events;
	return 0;

free_events:
	free(events);
	return fd;
}

struct event_file *event_file_find(struct command *cmd, int fd, enum file_kind kind)
{
	struct file *file = call_file(cmd->call, fd, kind);
	struct event_file *events = file ? container_of(file, struct event_file, file) : NULL;

	return events && events->dev == cmd->dev ? events : NULL;
}
