/* Memory regions, pinned and on demand. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/driver.h"
#include "verbs/mem/backing.h"
#include "verbs/mem/reclaim.h"

static bool allows_writes(unsigned int access)
{
	return access & (ACCESS_WRITES | IBV_ACCESS_MW_BIND);
}

static void adopt_backing(struct region *region, const struct backing *backing)
{
	umem_release(&region->umem);
	region->kind = backing->kind;
	region->umem = backing->umem;
	region->pgsz = backing->pgsz;
	region->page_faults = region->page_prefetches = 0;
}

int cmd_reg_mr(struct command *cmd)
{
	const struct ib_uverbs_reg_mr *req = cmd->core.in;
	struct ib_uverbs_reg_mr_resp *resp = cmd->core.out;
	struct registration reg = { req->start, req->length, req->hca_va, req->access_flags };
	struct backing backing;
	struct region *region;
	struct upd *pd;
	int err = check_access_flags(cmd, reg.access);

	if (err)
		return err;
	pd = uobject_find(cmd, OBJECT_PD, req->pd_handle);
	if (!pd)
		return -cmd->why.code;
	region = calloc(1, sizeof(*region));
	if (!region)
		return refuse_memory(&cmd->why, "a region");
	err = backing_prepare(cmd, &reg, &backing);
	if (err) {
		free(region);
		return err;
	}
	region->base.destroy = region_destroy;
	adopt_backing(region, &backing);
	region->first_entries = backing.pgsz.mtt_entries;
	region->access = reg.access;
	region->was_writable = allows_writes(reg.access);
	backing.config.access = reg.access;
	backing.config.valid = true;
	err = region_add(cmd, region, pd, &backing.config);
	if (err)
		return err;
	resp->mr_handle = region->base.handle;
	resp->lkey = resp->rkey = region->key;
	return 0;
}

static struct region *find_user_region(struct command *cmd, uint32_t handle)
{
	struct region *region = uobject_find(cmd, OBJECT_MR, handle);

	return !region || region->kind == REGION_ON_DEMAND ?
		       region :
		       region_find(cmd, handle, REGION_PINNED);
}

static bool needs_new_key(const struct command *cmd, const struct region *region,
			  unsigned int access, uint64_t entries)
{
	const struct driver *driver = cmd->dev->driver;

	return driver->replaces_key &&
	       driver->replaces_key(region->access ^ access, region->first_entries, entries);
}

/* Without `moves`, the key keeps its memory. On failure the region stays as it was. */
static int reregister(struct command *cmd, struct region *region, struct upd *pd,
		      const struct registration *reg, bool moves)
{
	unsigned int changes =
		MKEY_CHANGE_PD | MKEY_CHANGE_ACCESS | (moves ? MKEY_CHANGE_TRANSLATION : 0);
	struct backing backing = { 0 };
	void *old_list = NULL;
	uint64_t entries;
	int err = moves ? backing_prepare(cmd, reg, &backing) : 0;

	if (err)
		return err;
	entries = moves ? backing.pgsz.mtt_entries : region->pgsz.mtt_entries;
	/* To the program, another tag is as good as another key. */
	if (needs_new_key(cmd, region, reg->access, entries))
		changes |= MKEY_CHANGE_TAG;
	backing.config.tag = region->key + 1;
	backing.config.pd = pd->pdn;
	backing.config.access = reg->access;
	err = nic_modify_mkey(cmd->dev->nic, region->key, &backing.config, changes, &old_list,
			      &cmd->why);
	if (err) {
		backing_release(cmd->dev, &backing);
		return err;
	}
	reclaim_list(cmd->dev, old_list);
	if (moves) {
		adopt_backing(region, &backing);
		region->was_writable = allows_writes(reg->access);
	}
	if (changes & MKEY_CHANGE_TAG) {
		region->key = (region->key & ~KEY_TAG_MASK) | backing.config.tag;
		region->first_entries = entries;
	}
	region->access = reg->access;
	region->pd->base.users--;
	pd->base.users++;
	region->pd = pd;
	return 0;
}

int cmd_rereg_mr(struct command *cmd)
{
	const struct ib_uverbs_rereg_mr *req = cmd->core.in;
	struct ib_uverbs_rereg_mr_resp *resp = cmd->core.out;
	struct registration reg = { req->start, req->length, req->hca_va, req->access_flags };
	bool moves = req->flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct mkey_status old;
	struct region *region;
	struct upd *pd;
	int err;

	if (!req->flags || req->flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
		return refuse(&cmd->why, "rereg-arguments", req->flags ? EOPNOTSUPP : EINVAL,
			      "flags %#x: name one or more of translation, PD and access",
			      req->flags);
	region = find_user_region(cmd, req->mr_handle);
	if (!region)
		return -cmd->why.code;
	old = region_status(region);
	if (!(req->flags & IBV_REREG_MR_CHANGE_ACCESS))
		reg.access = region->access;
	err = check_access_flags(cmd, reg.access);
	if (err)
		return err;
	pd = req->flags & IBV_REREG_MR_CHANGE_PD ? uobject_find(cmd, OBJECT_PD, req->pd_handle) :
						   region->pd;
	if (!pd)
		return -cmd->why.code;
	if (!moves && allows_writes(reg.access) && !region->was_writable)
		return refuse(
			&cmd->why, "rereg-gains-write", EACCES,
			"the region's pages were pinned for reading; to allow writes, add IBV_REREG_MR_CHANGE_TRANSLATION");
	if (!moves)
		reg = (struct registration){ region->umem.address, old.length, old.iova,
					     reg.access };
	if ((region->access ^ reg.access) & IBV_ACCESS_ON_DEMAND)
		moves = true;
	err = reregister(cmd, region, pd, &reg, moves);
	resp->lkey = resp->rkey = region->key;
	return err;
}

int cmd_dereg_mr(struct command *cmd)
{
	const struct ib_uverbs_dereg_mr *req = cmd->core.in;

	return uobject_destroy(cmd, OBJECT_MR, req->mr_handle);
}

int method_query_mr(struct command *cmd)
{
	struct mkey_status key = region_status(attr_object(cmd, UVERBS_ATTR_QUERY_MR_HANDLE));
	int err;

	err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_LKEY, &key.key, sizeof(key.key));
	if (!err)
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_RKEY, &key.key, sizeof(key.key));
	if (!err)
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, &key.length,
				 sizeof(key.length));
	if (!err && attr_present(cmd, UVERBS_ATTR_QUERY_MR_RESP_IOVA))
		err = attr_write(cmd, UVERBS_ATTR_QUERY_MR_RESP_IOVA, &key.iova, sizeof(key.iova));
	return err;
}
