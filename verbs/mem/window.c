/* Memory windows. Work requests fill them in. */
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/driver.h"
#include "verbs/mem/region.h"

static struct region *add_window(struct command *cmd, struct upd *pd, enum region_kind kind)
{
	struct mkey_config config = region_config(kind);
	struct region *region = calloc(1, sizeof(*region));

	if (!region) {
		refuse_memory(&cmd->why, "a key");
		return NULL;
	}
	region->base.destroy = region_destroy;
	region->kind = kind;
	region->room = 1;
	return region_add(cmd, region, pd, &config) ? NULL : region;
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
		return -cmd->why.code;
	if (req->mw_type != IBV_MW_TYPE_1 && req->mw_type != IBV_MW_TYPE_2)
		return refuse(&cmd->why, "window-type", EINVAL, "a window's type is 1 or 2, not %u",
			      req->mw_type);
	if (cmd->dev->driver->alloc_mw && cmd->dev->driver->alloc_mw(cmd))
		return -cmd->why.code;
	window = add_window(cmd, pd,
			    req->mw_type == IBV_MW_TYPE_1 ? REGION_WINDOW_1 : REGION_WINDOW_2);
	if (!window)
		return -cmd->why.code;
	resp->mw_handle = window->base.handle;
	resp->rkey = window->key;
	return 0;
}

int cmd_dealloc_mw(struct command *cmd)
{
	const struct ib_uverbs_dealloc_mw *req = cmd->core.in;

	return uobject_destroy(cmd, OBJECT_MW, req->mw_handle);
}
