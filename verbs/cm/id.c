#include "verbs/cm/id.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/random.h>

#include "util/shortage.h"
#include "verbs/cm/address.h"
#include "verbs/cm/connection.h"
#include "verbs/cm/inspect.h"
#include "verbs/cm/multicast.h"

static const char *const state_names[] = {
	[ID_IDLE] = "has no address",
	[ID_BOUND] = "is bound",
	[ID_LISTENING] = "is listening",
	[ID_ADDR_RESOLVED] = "has a resolved address",
	[ID_ROUTE_RESOLVED] = "has a resolved route",
	[ID_REQ_SENT] = "is connecting",
	[ID_REQ_RECEIVED] = "is a connection request",
	[ID_REP_SENT] = "has been accepted",
	[ID_REP_RECEIVED] = "has the peer's reply",
	[ID_ESTABLISHED] = "is connected",
	[ID_DREQ_SENT] = "is disconnecting",
	[ID_DREQ_RECEIVED] = "was disconnected by the peer",
	[ID_TIMEWAIT] = "is disconnected",
	[ID_CLOSED] = "has ended its connection or its attempt",
};

void cm_report(struct cm *cm, struct device *dev, owner_t owner, const struct refusal *why)
{
	struct nic *nic = (dev ? dev : cm->kernel->devices[0])->nic;

	nic_lock(nic);
	nic_report(nic, owner, "rdma_cm", why);
	nic_unlock(nic);
}

void id_note(const struct cm_id *id, enum note_kind kind, const char *name, const char *format, ...)
{
	struct refusal note;
	va_list args;

	va_start(args, format);
	vrefuse(&note, kind, name, 0, format, args);
	va_end(args);
	cm_report(id->cm, id->dev, id->owner, &note);
}

int id_out_of_order(struct cm_id *id, const char *call, const char *needs, struct refusal *why)
{
	/* A peer can end a connection at any moment, so that is no mistake of the caller's. */
	return refuse_as(why, id->state >= ID_DREQ_SENT ? NOTE_ROUTINE : NOTE_MISTAKE,
			 "cm-wrong-state", EINVAL, "%s needs %s, and this id %s", call, needs,
			 state_names[id->state]);
}

uint32_t cm_random(void)
{
	uint32_t value;

	if (getrandom(&value, sizeof(value), 0) != sizeof(value))
		abort();
	return value;
}

struct cm_id *id_new(struct channel *channel, owner_t owner, uint16_t port_space,
		     enum ibv_qp_type qp_type, struct refusal *why)
{
	struct cm *cm = channel->file.kernel->cm;
	struct cm_id *id = calloc(1, sizeof(*id));

	if (!id || id_table_add(&cm->ids, id, &id->handle)) {
		if (id_table_full(&cm->ids))
			refuse_as(why, NOTE_EMULATOR, "cm-id-limit", ENOMEM,
				  "all %u ids are in use; destroy those that are done with",
				  ID_LIMIT);
		else
			refuse_memory(why, "an id");
		free(id);
		return NULL;
	}
	id->cm = cm;
	id->channel = channel;
	id->owner = owner;
	id->port_space = port_space;
	id->qp_type = qp_type;
	TAILQ_INIT(&id->events);
	LIST_INSERT_HEAD(&channel->ids, id, channel_link);
	return id;
}

void id_destroy(struct cm_id *id)
{
	connection_abandon(id);
	while (!LIST_EMPTY(&id->memberships))
		multicast_leave(LIST_FIRST(&id->memberships));
	for (struct cm_event *next, *event = TAILQ_FIRST(&id->events); event; event = next) {
		struct cm_id *request = event->request;

		next = TAILQ_NEXT(event, id_link);
		cm_event_free(event);
		if (request)
			id_destroy(request);
	}
	while (id->spare_count)
		free(id->spare_events[--id->spare_count]);
	id_release_port(id);
	LIST_REMOVE(id, channel_link);
	id_table_remove(&id->cm->ids, id->handle);
	free(id);
}

void id_migrate(struct cm_id *id, struct channel *to)
{
	struct cm_event *event;

	TAILQ_FOREACH(event, &id->events, id_link) {
		TAILQ_REMOVE(&id->channel->events, event, channel_link);
		TAILQ_INSERT_TAIL(&to->events, event, channel_link);
		if (event->request)
			id_migrate(event->request, to);
	}
	LIST_REMOVE(id, channel_link);
	LIST_INSERT_HEAD(&to->ids, id, channel_link);
	id->channel = to;
}

int id_reserve_events(struct cm_id *id, unsigned int count, struct refusal *why)
{
	for (; id->spare_count < count; id->spare_count++) {
		id->spare_events[id->spare_count] = calloc(1, sizeof(struct cm_event));
		if (!id->spare_events[id->spare_count])
			return refuse_memory(why, "an event");
	}
	return 0;
}

struct cm_event *id_report(struct cm_id *id, enum cm_event_type type, int status)
{
	struct cm_event *event;

	assert(id->spare_count);
	event = id->spare_events[--id->spare_count];
	event->id = id;
	event->response.uid = id->uid;
	event->response.id = id->handle;
	event->response.event = type;
	event->response.status = status;
	TAILQ_INSERT_TAIL(&id->events, event, id_link);
	TAILQ_INSERT_TAIL(&id->channel->events, event, channel_link);
	id->events_waiting++;
	cm_trace_event(id, type, status);
	file_signal(&id->channel->file);
	return event;
}

void cm_event_free(struct cm_event *event)
{
	struct cm_id *id = event->id;

	TAILQ_REMOVE(&id->events, event, id_link);
	TAILQ_REMOVE(&id->channel->events, event, channel_link);
	id->events_waiting--;
	if (event->membership)
		event->membership->event = NULL;
	free(event);
}

void channel_update_readiness(struct channel *channel)
{
	/* The thread that took an event may have taken the last byte on its way. */
	if (TAILQ_EMPTY(&channel->events))
		file_clear(&channel->file);
	else
		file_signal(&channel->file);
}
