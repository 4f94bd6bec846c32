#include "verbs/cm/inspect.h"

#include <stdio.h>

static const char *const state_names[] = {
	[ID_IDLE] = "IDLE",
	[ID_BOUND] = "BOUND",
	[ID_LISTENING] = "LISTENING",
	[ID_ADDR_RESOLVED] = "ADDR_RESOLVED",
	[ID_ROUTE_RESOLVED] = "ROUTE_RESOLVED",
	[ID_REQ_SENT] = "REQ_SENT",
	[ID_REQ_RECEIVED] = "REQ_RECEIVED",
	[ID_REP_SENT] = "REP_SENT",
	[ID_REP_RECEIVED] = "REP_RECEIVED",
	[ID_ESTABLISHED] = "ESTABLISHED",
	[ID_DREQ_SENT] = "DREQ_SENT",
	[ID_DREQ_RECEIVED] = "DREQ_RECEIVED",
	[ID_TIMEWAIT] = "TIMEWAIT",
	[ID_CLOSED] = "CLOSED",
};

static const char *const event_names[] = {
	[EVENT_ADDR_RESOLVED] = "ADDR_RESOLVED",
	[EVENT_ADDR_ERROR] = "ADDR_ERROR",
	[EVENT_ROUTE_RESOLVED] = "ROUTE_RESOLVED",
	[EVENT_CONNECT_REQUEST] = "CONNECT_REQUEST",
	[EVENT_CONNECT_RESPONSE] = "CONNECT_RESPONSE",
	[EVENT_UNREACHABLE] = "UNREACHABLE",
	[EVENT_REJECTED] = "REJECTED",
	[EVENT_ESTABLISHED] = "ESTABLISHED",
	[EVENT_DISCONNECTED] = "DISCONNECTED",
	[EVENT_DEVICE_REMOVAL] = "DEVICE_REMOVAL",
	[EVENT_MULTICAST_JOIN] = "MULTICAST_JOIN",
	[EVENT_TIMEWAIT_EXIT] = "TIMEWAIT_EXIT",
};

bool cm_next_status(const struct cm *cm, uint32_t first, struct cm_status *status)
{
	uint32_t handle = first;
	const struct cm_id *id = id_table_next(&cm->ids, &handle);

	if (!id)
		return false;
	*status = (struct cm_status){
		.handle = handle,
		.owner = id->owner,
		.dev = id->dev,
		.state = state_names[id->state],
		.qpn = id->conn.local_qpn,
		.dest_qpn = id->conn.remote_qpn,
		.events_waiting = id->events_waiting,
	};
	if (id->src.family)
		status->local = endpoint_format(&id->src);
	if (id->state >= ID_ADDR_RESOLVED)
		status->peer = endpoint_format(&id->dst);
	return true;
}

/* A listener on every NIC has none, so its events go to the first. */
void cm_trace_event(const struct cm_id *id, enum cm_event_type type, int status)
{
	const struct device *dev = id->dev ?: id->cm->kernel->devices[0];
	char text[80];

	if (!dev)
		return;
	snprintf(text, sizeof(text), "RDMA_CM_EVENT_%s on id %u, status %d", event_names[type],
		 id->handle, status);
	nic_trace(dev->nic, (struct trace_event){ .point = TRACE_CM,
						  .owner = id->owner,
						  .qpn = id->conn.local_qpn,
						  .text = text });
}
