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

int resolve_path(struct command *cmd, const struct ibv_ah_attr *attr, struct route *route)
{
	struct nic *nic = cmd->dev->nic;
	struct gid dgid;
	int err = check_port(cmd, attr->port_num);

	if (err)
		return err;
	if (!attr->is_global)
		return refuse(&cmd->why, "ah-not-global", EINVAL,
			      "RoCE has no LIDs: set is_global, the peer's GID and sgid_index %u",
			      nic_default_gid_index(nic));
	memcpy(&dgid, &attr->grh.dgid, sizeof(dgid));
	*route = (struct route){
		.flow_label = attr->grh.flow_label,
		.traffic_class = attr->grh.traffic_class,
		/* For RoCE v2 the kernel takes this from the route. */
		.hop_limit = gid_is_multicast(&dgid) ? attr->grh.hop_limit : IPDEFTTL,
	};
	if (gid_is_zero(&dgid))
		return refuse(&cmd->why, "zero-gid", EINVAL, "the destination GID is all zeros");
	return nic_route(nic, attr->grh.sgid_index, &dgid, route, &cmd->why);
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
		return -EINVAL;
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
