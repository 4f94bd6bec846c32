/* The ids that are on one device: listing them, and ending them when it goes. */
#include "verbs/cm/address.h"
#include "verbs/cm/connection.h"
#include "verbs/cm/multicast.h"

/* Linux's enum rdma_cm_state, which `rdma resource` prints. */
enum {
	RESOURCE_ADDR_RESOLVED = 2,
	RESOURCE_ROUTE_RESOLVED = 4,
	RESOURCE_CONNECT,
	RESOURCE_DISCONNECT,
	RESOURCE_ADDR_BOUND,
	RESOURCE_LISTEN,
};

static uint8_t resource_state(enum id_state state)
{
	switch (state) {
	case ID_BOUND:
		return RESOURCE_ADDR_BOUND;
	case ID_LISTENING:
		return RESOURCE_LISTEN;
	case ID_ADDR_RESOLVED:
		return RESOURCE_ADDR_RESOLVED;
	case ID_ROUTE_RESOLVED:
		return RESOURCE_ROUTE_RESOLVED;
	default:
		return state < ID_DREQ_RECEIVED ? RESOURCE_CONNECT : RESOURCE_DISCONNECT;
	}
}

static bool is_on(const struct cm_id *id, const struct device *dev)
{
	return id->dev == dev && !id->is_removed;
}

bool cm_next_resource(const struct device *dev, uint32_t first, struct cm_resource *resource)
{
	const struct cm_id *id;

	for (uint32_t handle = first; (id = id_table_next(&dev->kernel->cm->ids, &handle));
	     handle++) {
		bool listens_on_all = !id->dev && id->state == ID_LISTENING;

		if (!is_on(id, dev) && !listens_on_all)
			continue;
		*resource = (struct cm_resource){
			.handle = handle,
			.owner = id->owner,
			.on_port = id->dev,
			.state = resource_state(id->state),
			.qp_type = id->qp_type,
			.qpn = id->conn.local_qpn,
			.port_space = id->port_space,
		};
		endpoint_to_sockaddr(&id->src, (struct sockaddr_in6 *)&resource->src);
		endpoint_to_sockaddr(&id->dst, (struct sockaddr_in6 *)&resource->dst);
		return true;
	}
	return false;
}

/* The peer is not told, for nothing can be sent any more. */
static void remove_id(struct cm_id *id)
{
	struct refusal why;

	if (id->conn.timer)
		connection_move(id, ID_CLOSED);
	id->state = ID_CLOSED;
	id->is_removed = true;
	id_release_port(id);
	while (!LIST_EMPTY(&id->memberships))
		multicast_leave(LIST_FIRST(&id->memberships));
	if (!id->uid)
		return;
	if (id_reserve_events(id, 1, &why))
		cm_report(id->cm, id->dev, id->owner, &why);
	else
		id_report(id, EVENT_DEVICE_REMOVAL, 0);
}

void cm_remove_device(struct device *dev)
{
	struct cm_id *id;

	ID_TABLE_FOREACH(id, &dev->kernel->cm->ids)
		if (is_on(id, dev))
			remove_id(id);
}
