/* Address vectors and address handles. */
#include <netinet/ip.h>
#include <stdlib.h>

#include "hw/port.h"
#include "util/shortage.h"
#include "verbs/abi/handlers.h"
#include "verbs/driver.h"

struct uah {
	struct uobject base;
	struct upd *pd;
};

/* Linux finds the peer's MAC through the IP stack, unless the GID itself gives it. */
static bool gid_gives_mac(const struct gid_entry *source, const struct gid *dgid)
{
	return gid_is_multicast(dgid) || (!source->roce_v2 && gid_is_link_local(dgid));
}

static int check_families(struct command *cmd, uint32_t index, const struct gid_entry *source,
			  const struct gid *dgid)
{
	if (gid_gives_mac(source, dgid) || gid_is_ipv4(&source->gid) == gid_is_ipv4(dgid))
		return 0;
	return refuse(
		&cmd->why, "gid-families-differ", EINVAL,
		"cannot reach %s from GID index %u (%s): one is IPv4 and the other IPv6; this NIC's routable GID is index %u (%s)",
		gid_format(dgid).text, index, gid_format(&source->gid).text,
		nic_default_gid_index(cmd->dev->nic), gid_format(&cmd->dev->port->addr).text);
}

int check_path(struct command *cmd, const struct ibv_ah_attr *attr, struct route *route)
{
	*route = (struct route){
		.flow_label = attr->grh.flow_label,
		.traffic_class = attr->grh.traffic_class,
		.hop_limit = attr->grh.hop_limit,
	};
	if (check_port(cmd, attr->port_num))
		return -EINVAL;
	if (!attr->is_global)
		return refuse(&cmd->why, "ah-not-global", EINVAL,
			      "RoCE has no LIDs: set is_global, the peer's GID and sgid_index %u",
			      nic_default_gid_index(cmd->dev->nic));
	return 0;
}

int resolve_path(struct command *cmd, struct ibv_ah_attr *attr, struct route *route)
{
	struct nic *nic = cmd->dev->nic;
	uint32_t index = attr->grh.sgid_index;
	struct gid_entry source;
	struct gid dgid;
	int err = check_path(cmd, attr, route);

	if (err)
		return err;
	memcpy(&dgid, &attr->grh.dgid, sizeof(dgid));
	/* For RoCE v2 the kernel takes this from the route. */
	if (!gid_is_multicast(&dgid))
		route->hop_limit = IPDEFTTL;
	/* The device says what is wrong with a slot that has no GID. */
	if (nic_gid(nic, index, &source)) {
		if (gid_is_zero(&dgid))
			return refuse(&cmd->why, "zero-gid", EINVAL,
				      "the destination GID is all zeros");
		if (check_families(cmd, index, &source, &dgid))
			return -EINVAL;
		if (!gid_gives_mac(&source, &dgid))
			attr->grh.hop_limit = route->hop_limit;
	}
	err = nic_route(nic, index, &dgid, route, &cmd->why);
	/* The GID names an interface, on which Linux asks for any address that has no route. */
	if (err == -ENETUNREACH)
		cmd->why.code = ETIMEDOUT;
	return err ? -cmd->why.code : 0;
}

static void destroy_ah(struct uobject *object)
{
	struct uah *ah = container_of(object, struct uah, base);

	ah->pd->base.users--;
	object->uctx->dev->ah_count--;
	free(ah);
}

int cmd_create_ah(struct command *cmd)
{
	const struct ib_uverbs_create_ah *req = cmd->core.in;
	struct ib_uverbs_create_ah_resp *resp = cmd->core.out;
	struct upd *pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	struct ibv_ah_attr attr = {
		.grh.flow_label = req->attr.grh.flow_label,
		.grh.sgid_index = req->attr.grh.sgid_index,
		.grh.hop_limit = req->attr.grh.hop_limit,
		.grh.traffic_class = req->attr.grh.traffic_class,
		.is_global = req->attr.is_global,
		.port_num = req->attr.port_num,
	};
	struct route route;
	struct uah *ah;
	int err;

	if (!pd)
		return -cmd->why.code;
	memcpy(&attr.grh.dgid, req->attr.grh.dgid, sizeof(attr.grh.dgid));
	err = resolve_path(cmd, &attr, &route);
	if (!err)
		err = cmd->dev->driver->create_ah(cmd, &route);
	if (err)
		return err;
	if (cmd->dev->ah_count == cmd->model->max_ah)
		return refuse_exhausted(cmd, "max_ah", cmd->model->max_ah);
	ah = calloc(1, sizeof(*ah));
	if (!ah)
		return refuse_memory(&cmd->why, "an address handle");
	ah->base.destroy = destroy_ah;
	ah->pd = pd;
	pd->base.users++;
	cmd->dev->ah_count++;
	err = uobject_add(cmd, &ah->base, OBJECT_AH);
	resp->ah_handle = ah->base.handle;
	if (err)
		destroy_ah(&ah->base);
	return err;
}

int cmd_destroy_ah(struct command *cmd)
{
	const struct ib_uverbs_destroy_ah *req = cmd->core.in;

	return uobject_destroy(cmd, OBJECT_AH, req->ah_handle);
}
