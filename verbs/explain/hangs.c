#include "verbs/explain/hangs.h"

#include "verbs/objects/event_file.h"
#include "verbs/objects/objects.h"

static void explain_silent_channel(struct command *cmd, int fd)
{
	const struct event_file *channel = event_file_find(cmd, fd, FILE_COMP_CHANNEL);
	struct uobject *object;

	if (!channel)
		return;
	ID_TABLE_FOREACH(object, &cmd->uctx->objects[OBJECT_CQ]) {
		const struct ucq *cq = container_of(object, struct ucq, base);
		struct cq_status status;

		if (cq->channel != channel || nic_query_cq(cmd->dev->nic, cq->cqn, &status, NULL) ||
		    status.armed || status.unread <= 0)
			continue;
		refuse_as(
			&cmd->why, NOTE_HINT, "cq-not-armed", 0,
			"CQ %#x has unread completions (%d) and is not armed, so no event will come for them; call ibv_req_notify_cq %s, and then poll until the CQ is empty",
			cq->cqn, status.unread,
			status.events ? "again after each event" : "before waiting");
		return;
	}
}

void explain_hang(struct command *cmd, const struct failed_verb *hung)
{
	if (hung->verb == VERB_GET_CQ_EVENT)
		explain_silent_channel(cmd, hung->hung.channel_fd);
	else if (hung->hung.unacked_completion_events)
		refuse_as(
			&cmd->why, NOTE_HINT, "event-not-acknowledged", 0,
			"it waits for ibv_ack_cq_events, since events from ibv_get_cq_event are unacknowledged (%u)",
			hung->hung.unacked_completion_events);
	else
		refuse_as(
			&cmd->why, NOTE_HINT, "event-not-acknowledged", 0,
			"it waits for ibv_ack_async_event, since events from ibv_get_async_event are unacknowledged (%u)",
			hung->hung.unacked_async_events);
}
