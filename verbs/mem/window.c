/* Keys that lead to other keys: memory windows and indirect keys. Work requests fill them in. */
#include <rdma/ib_user_verbs.h>

#include "verbs/mem/region.h"

static struct region *empty_key(enum mkey_kind kind, uint32_t room)
{
	struct region *region = xzalloc(sizeof(*region));

	region->base.destroy = region_destroy;
	region->key.kind = kind;
	region->key.room = room;
	return region;
}

int cmd_alloc_mw(struct command *cmd)
{
	const struct ib_uverbs_alloc_mw *req = cmd->core.in;
	struct ib_uverbs_alloc_mw_resp *resp = cmd->core.out;
	struct region *window;
	struct upd *pd;
	int err = require_feature(cmd, FEATURE_WINDOWS, "memory windows");

	if (err)
		return err;
	pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	if (!pd)
		return -EINVAL;
	if (req->mw_type != IBV_MW_TYPE_1 && req->mw_type != IBV_MW_TYPE_2)
		return refuse(&cmd->why, "window-type", EINVAL, "a window's type is 1 or 2, not %u",
			      req->mw_type);
	window = empty_key(req->mw_type == IBV_MW_TYPE_1 ? MKEY_WINDOW_1 : MKEY_WINDOW_2, 1);
	err = region_add(cmd, window, pd);
	if (err)
		return err;
	resp->mw_handle = window->base.handle;
	resp->rkey = window->key.key;
	return 0;
}

int cmd_dealloc_mw(struct command *cmd)
{
	const struct ib_uverbs_dealloc_mw *req = cmd->core.in;

	return uobject_destroy(cmd, OBJECT_MW, req->mw_handle);
}

int indirect_key_create(struct command *cmd, struct upd *pd, uint32_t max_extents, uint32_t *handle,
			uint32_t *key)
{
	struct region *region = empty_key(MKEY_INDIRECT, max_extents);
	int err = region_add(cmd, region, pd);

	if (err)
		return err;
	/* The provider is told only the index. */
	region->key.key &= ~KEY_TAG_MASK;
	*handle = region->base.handle;
	*key = region->key.key;
	return 0;
}
