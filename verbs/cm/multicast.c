#include "verbs/cm/multicast.h"

#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/cm/address.h"

/* The kernel's own ENOTSUPP, which reaches applications here. */
#define KERNEL_ENOTSUPP 524

static int find_path(struct cm_id *id, const struct endpoint *group, struct cm_path *path,
		     struct refusal *why)
{
	struct gid_text name = gid_format(&group->addr);

	if (!id->dev || (id->state != ID_BOUND && id->state != ID_ADDR_RESOLVED))
		return id_out_of_order(id, "rdma_join_multicast",
				       "an id on one NIC's address, with no route", why);
	if (!id_is_datagram(id))
		return refuse(why, "cm-multicast-not-ud", EINVAL,
			      "cannot join %s: multicast needs a UD id, as of RDMA_PS_UDP",
			      name.text);
	if (group->family != AF_INET)
		return refuse(why, "cm-multicast-not-ipv4", KERNEL_ENOTSUPP,
			      "cannot join %s: on RoCE v2, Linux joins only IPv4 groups",
			      name.text);
	if (!gid_is_multicast(&group->addr))
		return refuse(why, "cm-multicast-address", EINVAL,
			      "cannot join %s: groups are 224.0.0.0 to 239.255.255.255", name.text);
	if (path_between(id->dev, &id->path.sgid, &group->addr, path, why))
		return refusal_prefix(why, "cannot join %s: ", name.text);
	return 0;
}

int multicast_join(struct cm_id *id, const struct endpoint *group, uint64_t uid,
		   struct membership **joined, struct refusal *why)
{
	struct membership *membership;
	struct cm_path path = {};
	struct cm_event *event;
	int err = find_path(id, group, &path, why);

	if (err)
		return err;
	if (id_table_full(&id->cm->memberships))
		return refuse_as(why, NOTE_EMULATOR, "cm-multicast-limit", ENOMEM,
				 "there are %u multicast joins, which is the limit; leave some",
				 ID_LIMIT);
	if (id_reserve_events(id, 1, why))
		return -ENOMEM;
	membership = calloc(1, sizeof(*membership));
	if (!membership || id_table_add(&id->cm->memberships, membership, &membership->handle)) {
		free(membership);
		return refuse_memory(why, "a multicast join");
	}
	membership->id = id;
	LIST_INSERT_HEAD(&id->memberships, membership, link);

	event = id_report(id, EVENT_MULTICAST_JOIN, 0);
	event->membership = membership;
	event->response.uid = uid;
	event->response.id = membership->handle;
	event->response.param.ud.qp_num = QPN_MULTICAST;
	event->response.param.ud.qkey = RDMA_UDP_QKEY;
	path_to_ah_attr(&path, &event->response.param.ud.ah_attr);
	membership->event = event;
	*joined = membership;
	return 0;
}

void multicast_leave(struct membership *membership)
{
	if (membership->event)
		cm_event_free(membership->event);
	LIST_REMOVE(membership, link);
	id_table_remove(&membership->id->cm->memberships, membership->handle);
	free(membership);
}
