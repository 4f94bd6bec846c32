/* Multicast groups, and the QPs attached to them. */
#include <errno.h>
#include <stdlib.h>

#include "hw/core/port.h"
#include "hw/core/qp.h"

struct group {
	LIST_ENTRY(group) link;
	struct gid mgid;
	uint32_t count;
	struct qp **members;
};

static struct group *find_group(const struct nic *nic, const struct gid *mgid)
{
	struct group *group;

	LIST_FOREACH(group, &nic->groups, link)
		if (gid_equal(&group->mgid, mgid))
			break;
	return group;
}

static struct qp **find_member(const struct group *group, const struct qp *qp)
{
	for (uint32_t i = 0; group && i < group->count; i++)
		if (group->members[i] == qp)
			return &group->members[i];
	return NULL;
}

static int past_limit(struct nic *nic, const char *name, uint32_t limit)
{
	return refuse(&nic->why, "multicast-limit", ENOMEM, "%s has reached its %s of %u",
		      nic->model->title, name, limit);
}

int qp_attach_group(struct qp *qp, const struct gid *mgid)
{
	struct nic *nic = qp->nic;
	const struct model *model = nic->model;
	struct group *group = find_group(nic, mgid);

	if (find_member(group, qp))
		return 0;
	if (!group && nic->group_count == model->max_mcast_grp)
		return past_limit(nic, "max_mcast_grp", model->max_mcast_grp);
	if ((group ? group->count : 0) == model->max_mcast_qp_attach)
		return past_limit(nic, "max_mcast_qp_attach", model->max_mcast_qp_attach);
	if (nic->attachments == model->max_total_mcast_qp_attach)
		return past_limit(nic, "max_total_mcast_qp_attach",
				  model->max_total_mcast_qp_attach);
	if (!group) {
		int err = link_join(nic->link, mgid);

		if (err)
			return refuse(&nic->why, "cannot-join-group", ENOMEM,
				      "the host cannot join %s: %s", gid_format(mgid).text,
				      strerror(-err));
		group = xzalloc(sizeof(*group));
		group->mgid = *mgid;
		LIST_INSERT_HEAD(&nic->groups, group, link);
		nic->group_count++;
	}
	group->members = xreallocarray(group->members, group->count + 1, sizeof(struct qp *));
	group->members[group->count++] = qp;
	nic->attachments++;
	qp->groups++;
	return 0;
}

static int detach(struct qp *qp, struct group *group)
{
	struct qp **member = find_member(group, qp);
	struct nic *nic = qp->nic;

	if (!member)
		return -EINVAL;
	*member = group->members[--group->count];
	nic->attachments--;
	qp->groups--;
	if (!group->count) {
		link_leave(nic->link, &group->mgid);
		LIST_REMOVE(group, link);
		nic->group_count--;
		free(group->members);
		free(group);
	}
	return 0;
}

int qp_detach_group(struct qp *qp, const struct gid *mgid)
{
	return detach(qp, find_group(qp->nic, mgid));
}

void qp_detach_groups(struct qp *qp)
{
	for (struct group *group = LIST_FIRST(&qp->nic->groups), *next; qp->groups; group = next) {
		next = LIST_NEXT(group, link);
		detach(qp, group);
	}
}

void group_receive(struct nic *nic, const struct route *route, const struct packet *packet)
{
	const struct group *group = find_group(nic, &route->dst);
	bool ours = link_is_local(nic->link, &route->src);

	if (!group)
		return;
	nic_count(nic, COUNTER_multicast_rcv_packets);
	for (uint32_t i = 0; i < group->count; i++) {
		struct qp *qp = group->members[i];

		if (!(ours && qp->no_self_multicast && packet->src_qpn == qp->qpn))
			port_deliver(qp, route, packet, 1);
	}
}
