#include "verbs/objects/events.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "verbs/cm/cm.h"
#include "verbs/doorbell.h"
#include "verbs/kernel.h"
#include "verbs/mem/mem.h"

#define BACKLOG_MAX (4 * MiB)
#define PORT_NUMBER 1

struct event_file {
	struct file file;
	struct device *dev;
	unsigned int refs;
	size_t record_size;
	struct evbuffer *backlog; /* what the pipe has no room for */
	struct event *writable;
};

static void push_backlog(struct event_file *events)
{
	if (evbuffer_get_length(events->backlog))
		evbuffer_write(events->backlog, events->file.fd);
	if (evbuffer_get_length(events->backlog))
		event_add(events->writable, NULL);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	struct event_file *events = arg;

	nic_lock(events->dev->nic);
	push_backlog(events);
	nic_unlock(events->dev->nic);
}

struct event_file *event_file_get(struct event_file *events)
{
	events->refs++;
	return events;
}

void event_file_put(struct event_file *events)
{
	if (--events->refs)
		return;
	evbuffer_free(events->backlog);
	free(events);
}

static void release(struct file *file)
{
	struct event_file *events = container_of(file, struct event_file, file);
	struct nic *nic = events->dev->nic;

	nic_lock(nic);
	event_free(events->writable);
	file_fini(file);
	event_file_put(events);
	nic_unlock(nic);
}

int event_file_new(struct command *cmd, enum file_kind kind, uint64_t address,
		   struct event_file **out)
{
	static const struct file_ops ops = { .release = release };
	struct kernel *kernel = cmd->dev->kernel;
	struct event_file *events = xzalloc(sizeof(*events));
	int fd = file_init(&events->file, kernel, kind, &ops);

	if (fd < 0) {
		free(events);
		return refuse(&cmd->why, "daemon-resources", -fd,
			      "the daemon cannot make an event file: %s", strerror(-fd));
	}
	events->dev = cmd->dev;
	events->refs = 1;
	events->record_size = kind == FILE_COMP_CHANNEL ? sizeof(struct ib_uverbs_comp_event_desc) :
							  sizeof(struct ib_uverbs_async_event_desc);
	events->backlog = evbuffer_new();
	events->writable = event_new(kernel->base, events->file.fd, EV_WRITE, on_writable, events);
	call_give_fd(cmd->call, fd, address, sizeof(uint32_t));
	*out = events;
	return 0;
}

struct event_file *comp_channel_find(struct command *cmd, int fd)
{
	struct file *file = call_file(cmd->call, fd, FILE_COMP_CHANNEL);
	struct event_file *events = file ? container_of(file, struct event_file, file) : NULL;

	return events && events->dev == cmd->dev ? events : NULL;
}

uint32_t event_file_forget(struct event_file *events, uint64_t user_handle)
{
	struct evbuffer *unread;
	uint64_t records[512];
	uint32_t discarded = 0;
	size_t length;

	if (events->file.fd < 0)
		return 0;
	unread = evbuffer_new();
	while ((length = file_take_back(&events->file, records, sizeof(records))))
		evbuffer_add(unread, records, length);
	evbuffer_add_buffer(unread, events->backlog);
	/* Both kinds of record start with the object's handle. */
	while (evbuffer_remove(unread, records, events->record_size) == (int)events->record_size) {
		if (records[0] == user_handle)
			discarded++;
		else
			evbuffer_add(events->backlog, records, events->record_size);
	}
	evbuffer_free(unread);
	push_backlog(events);
	return discarded;
}

/* Returns the number of events that it added. */
static uint32_t post(struct event_file *events, owner_t owner, const void *record)
{
	size_t backlog = evbuffer_get_length(events->backlog);

	if (events->file.fd < 0)
		return 0;
	if (!backlog && write(events->file.fd, record, events->record_size) > 0)
		return 1;
	if (backlog >= BACKLOG_MAX) {
		nic_explain(events->dev->nic, owner, NOTE_MISTAKE, "event-lost",
			    "an event is lost: the application has left over %zu unread",
			    backlog / events->record_size);
		return 0;
	}
	evbuffer_add(events->backlog, record, events->record_size);
	event_add(events->writable, NULL);
	return 1;
}

static void post_async(struct uobject *object, enum ibv_event_type type)
{
	struct ib_uverbs_async_event_desc record = {
		.element = object->user_handle,
		.event_type = type,
	};

	object->async_events += post(object->uctx->async, object->owner, &record);
}

static void on_completion(struct ucq *cq)
{
	struct ib_uverbs_comp_event_desc record = { .cq_handle = cq->base.user_handle };

	cq->base.comp_events += post(cq->channel, cq->base.owner, &record);
}

static void on_qp_event(struct uqp *qp, enum ibv_event_type type)
{
	struct opened_qp *opened;

	post_async(&qp->base, type);
	LIST_FOREACH(opened, &qp->openers, link)
		post_async(&opened->base, type);
}

static void on_device_event(struct device *dev, enum ibv_event_type type)
{
	struct ib_uverbs_async_event_desc record = {
		.element = type == IBV_EVENT_DEVICE_FATAL ? 0 : PORT_NUMBER,
		.event_type = type,
	};
	struct ucontext *uctx;

	LIST_FOREACH(uctx, &dev->contexts, link)
		post(uctx->async, 0, &record);
}

/* The cookie of a queue is its object, and the kernel's own queues have none. */
static void on_event(void *dev, const struct nic_event *event)
{
	struct uobject *object = event->cookie;

	if (!object && event->kind != NIC_EVENT_DEVICE)
		return;
	switch (event->kind) {
	case NIC_EVENT_COMPLETION:
		on_completion(container_of(object, struct ucq, base));
		break;
	case NIC_EVENT_CQ:
	case NIC_EVENT_SRQ:
		post_async(object, event->type);
		break;
	case NIC_EVENT_QP:
		on_qp_event(container_of(object, struct uqp, base), event->type);
		break;
	case NIC_EVENT_DEVICE:
		on_device_event(dev, event->type);
		break;
	case NIC_EVENT_FLUSH_START:
		object->uctx->bells->flushing++;
		break;
	case NIC_EVENT_FLUSH_END:
		object->uctx->bells->flushing--;
		break;
	}
}

static void on_mad(void *dev, const struct route *route, const struct packet *packet)
{
	cm_receive(dev, route, packet);
}

const struct front_end_ops uverbs_front_end = {
	.event = on_event,
	.mad = on_mad,
	.flush_doorbells = srq_flush_doorbells,
	.page_fault = region_page_fault,
};
