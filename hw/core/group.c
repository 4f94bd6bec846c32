/* Multicast groups, and the QPs attached to them. */
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/core/port.h"
#include "hw/core/qp.h"
#include "util/shortage.h"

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

static int check_attachment(const struct qp *qp, const struct gid *mgid, struct refusal *why)
{
	int err = model_require(qp->nic->model, FEATURE_MULTICAST, "multicast", why);

	if (err)
		return err;
	if (qp->type != QP_UD)
		return refuse(why, "multicast-not-ud", EINVAL,
			      "QP %#x is %s; only UD can join a group", qp->qpn,
			      qp_type_name(qp->type));
	if (!gid_is_multicast(mgid))
		return refuse(why, "not-a-multicast-gid", EINVAL, "%s is not a multicast GID",
			      gid_format(mgid).text);
	return 0;
}

static int check_room(const struct nic *nic, const struct group *group, struct refusal *why)
{
	const struct model *model = nic->model;
	int err = 0;

	if (!group)
		err = check_limit(nic, "max_mcast_grp", nic->group_count, model->max_mcast_grp,
				  why);
	if (!err)
		err = check_limit(nic, "max_mcast_qp_attach", group ? group->count : 0,
				  model->max_mcast_qp_attach, why);
	if (!err)
		err = check_limit(nic, "max_total_mcast_qp_attach", nic->attachments,
				  model->max_total_mcast_qp_attach, why);
	return err;
}

static struct group *add_group(struct nic *nic, const struct gid *mgid, struct refusal *why)
{
	struct group *group = object_alloc(nic, sizeof(*group), why);
	int err;

	if (!group)
		return NULL;
	err = link_join(nic->link, mgid);
	if (err) {
		if (err == -EMFILE)
			refuse_descriptor(why, EMFILE);
		else
			refuse_as(why, NOTE_EMULATOR, "cannot-join-group", ENOMEM,
				  "the host cannot join %s: %s", gid_format(mgid).text,
				  strerror(-err));
		free(group);
		return NULL;
	}
	group->mgid = *mgid;
	LIST_INSERT_HEAD(&nic->groups, group, link);
	nic->group_count++;
	return group;
}

static void remove_if_empty(struct nic *nic, struct group *group)
{
	if (group->count)
		return;
	link_leave(nic->link, &group->mgid);
	LIST_REMOVE(group, link);
	nic->group_count--;
	free(group->members);
	free(group);
}

int nic_attach_group(struct nic *nic, uint32_t qpn, const struct gid *mgid, struct refusal *why)
{
	struct qp *qp = object_find(&nic->qps, "QP", qpn, why), **members;
	struct group *group = find_group(nic, mgid);
	int err = qp ? check_attachment(qp, mgid, why) : -EINVAL;

	if (err || find_member(group, qp))
		return err;
	err = check_room(nic, group, why);
	if (err)
		return err;
	if (!group)
		group = add_group(nic, mgid, why);
	if (!group)
		return -why->code;
	members = reallocarray(group->members, group->count + 1, sizeof(struct qp *));
	if (!members) {
		remove_if_empty(nic, group);
		return refuse_memory(why, "one more object");
	}
	group->members = members;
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
	remove_if_empty(nic, group);
	return 0;
}

int nic_detach_group(struct nic *nic, uint32_t qpn, const struct gid *mgid, struct refusal *why)
{
	struct qp *qp = object_find(&nic->qps, "QP", qpn, why);

	if (!qp)
		return -EINVAL;
	if (detach(qp, find_group(nic, mgid)))
		return refuse(why, "not-attached", EINVAL, "QP %#x is not attached to %s", qpn,
			      gid_format(mgid).text);
	return 0;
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
	bool ours = link_is_local(nic->link, &route->src) || mac_equal(route->smac, nic->port->mac);

	if (!group)
		return;
	nic_count(nic, COUNTER_multicast_rcv_packets);
	for (uint32_t i = 0; i < group->count; i++) {
		struct qp *qp = group->members[i];

		if (!(ours && qp->no_self_multicast && packet->src_qpn == qp->qpn))
			port_deliver(qp, route, packet, 1);
	}
}
