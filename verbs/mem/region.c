#include "verbs/mem/region.h"

#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdlib.h>

#include "verbs/fastreg/fastreg.h"

/* Pinning commits nothing here, so a small machine may stand in for one of this size. */
#define MIN_HOST_MEMORY (256 * GiB)

void device_memory_init(struct device *dev)
{
	dev->regions = xzalloc(sizeof(*dev->regions));
	/* Twice, because overlapping regions count again. */
	dev->regions->page_limit = MAX(2 * installed_pages(), MIN_HOST_MEMORY / HOST_PAGE);
}

void device_memory_fini(struct device *dev)
{
	free(dev->regions);
}

int reserve_pages(struct device *dev, uint64_t count, struct refusal *why)
{
	struct device_memory *memory = dev->regions;

	if (count > memory->page_limit - memory->pages)
		return refuse(why, "pinned-memory-limit", ENOMEM,
			      "rnicemu holds at most %s of pages for one NIC, and %s are in use",
			      format_size(memory->page_limit * HOST_PAGE).text,
			      format_size(memory->pages * HOST_PAGE).text);
	memory->pages += count;
	return 0;
}

void release_pages(struct device *dev, uint64_t count)
{
	dev->regions->pages -= count;
}

int check_access_flags(struct command *cmd, unsigned int access)
{
	unsigned int unknown =
		access & ~(ACCESS_RIGHTS | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
			   IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE);

	if (access & ACCESS_WRITES && !(access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(&cmd->why, "access-needs-local-write", EINVAL,
			      "remote writes and atomics need LOCAL_WRITE beside %s",
			      format_rights(access).text);
	if (unknown)
		return refuse(&cmd->why, "unknown-flags", EINVAL,
			      "access flags %#x are unknown to %s", unknown, cmd->model->title);
	if (access & IBV_ACCESS_ON_DEMAND && !(cmd->model->features & FEATURE_ODP))
		return refuse(&cmd->why, "model-lacks-feature", EINVAL,
			      "%s has no on-demand paging (IBV_ACCESS_ON_DEMAND)",
			      cmd->model->title);
	return 0;
}

int check_mtt_room(struct command *cmd, const struct region *region, uint64_t entries)
{
	uint64_t pool = cmd->model->mtt_entries;
	uint64_t used = cmd->dev->regions->mtt_entries - region->mtt_entries;

	if (pool && entries > pool - used)
		return refuse(&cmd->why, "mtt-entries", ENOMEM,
			      "it needs %" PRIu64 " MTT entries, and %" PRIu64 " of %" PRIu64
			      " are free (mtt_entries); larger pages need fewer",
			      entries, pool - used, pool);
	return 0;
}

void region_take_mtt(struct device *dev, struct region *region, uint64_t entries)
{
	dev->regions->mtt_entries += entries - region->mtt_entries;
	region->mtt_entries = entries;
}

int region_add(struct command *cmd, struct region *region, struct upd *pd)
{
	struct nic *nic = &cmd->dev->nic;
	int err = mkey_add(nic, &region->key);

	region->pd = pd;
	region->key.pd = pd->pdn;
	pd->base.users++;
	if (err)
		err = refuse(&cmd->why, nic->why.name, -err, "%s", nic->why.text);
	else
		err = uobject_add(cmd, &region->base,
				  mkey_is_window(&region->key) ? OBJECT_MW : OBJECT_MR);
	if (err)
		region->base.destroy(&region->base);
	return err;
}

/* As on both chips, a window does not hold its region: it only stops working. */
void region_destroy(struct uobject *object)
{
	struct region *region = container_of(object, struct region, base);
	struct device *dev = region->pd->base.uctx->dev;

	if (region->key.key)
		mkey_remove(&dev->nic, &region->key);
	region_take_mtt(dev, region, 0);
	umem_release(&region->umem);
	region->pd->base.users--;
	free(region);
}

struct region *region_find(struct command *cmd, uint32_t handle, enum mkey_kind kind)
{
	struct region *region = uobject_find(cmd, OBJECT_MR, handle);

	if (!region || region->key.kind == kind)
		return region;
	refuse(&cmd->why, "wrong-kind-of-key", EINVAL,
	       "handle %u is of the kind \"%s\", not \"%s\"", handle,
	       mkey_kind_name(region->key.kind), mkey_kind_name(kind));
	return NULL;
}

const struct method memory_methods[] = {
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, "ibv_advise_mr", method_advise_mr },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, "ibv_import_mr", method_query_mr },
	{ FASTREG_OBJECT, FASTREG_QUERY, "rnicemu_query_fastreg", method_query_fastreg },
	{ FASTREG_OBJECT, FASTREG_ALLOC_MR, "rnicemu_alloc_mr", method_alloc_fast_mr },
	{ FASTREG_OBJECT, FASTREG_MAP_SG, "rnicemu_map_mr_sg", method_map_mr_sg },
	{ FASTREG_OBJECT, FASTREG_REGISTER, "rnicemu_reg_mr", method_register_fast_mr },
	{ FASTREG_OBJECT, FASTREG_INVALIDATE, "rnicemu_invalidate_mr", method_invalidate_fast_mr },
	{ FASTREG_OBJECT, FASTREG_ALLOC_FMR, "rnicemu_alloc_fmr", method_alloc_fmr },
	{ FASTREG_OBJECT, FASTREG_MAP_FMR, "rnicemu_map_fmr", method_map_fmr },
	{ FASTREG_OBJECT, FASTREG_UNMAP_FMR, "rnicemu_unmap_fmr", method_unmap_fmr },
	{ FASTREG_OBJECT, FASTREG_FREE, "rnicemu_dereg_mr", method_free_key },
	{ 0 },
};
