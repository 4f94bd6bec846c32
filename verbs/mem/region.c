#include "verbs/mem/region.h"

#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <stdlib.h>
#include <sys/random.h>

#include "verbs/fastreg/fastreg.h"
#include "verbs/mem/reclaim.h"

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
	reclaim_all(dev);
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

/* IBV_ACCESS_FLUSH_GLOBAL and _PERSISTENT, which older headers lack. */
#define ACCESS_FLUSHES (3 << 8)

int check_access_flags(struct command *cmd, unsigned int access)
{
	unsigned int unknown =
		access & ~(ACCESS_RIGHTS | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |
			   IBV_ACCESS_HUGETLB | ACCESS_FLUSHES | IBV_ACCESS_OPTIONAL_RANGE);

	if (access & ACCESS_WRITES && !(access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(&cmd->why, "access-needs-local-write", EINVAL,
			      "remote writes and atomics need LOCAL_WRITE beside %s",
			      format_rights(access).text);
	if (unknown)
		return refuse(&cmd->why, "unknown-flags", EINVAL,
			      "access flags %#x are unknown to %s", unknown, cmd->model->title);
	if (access & ACCESS_FLUSHES)
		return refuse(&cmd->why, "model-lacks-feature", EOPNOTSUPP,
			      "%s has no FLUSH operation (IBV_ACCESS_FLUSH_*)", cmd->model->title);
	if (access & IBV_ACCESS_ON_DEMAND)
		return require_feature(cmd, FEATURE_ODP, "on-demand paging (IBV_ACCESS_ON_DEMAND)");
	return 0;
}

struct mkey_status region_status(const struct region *region)
{
	struct mkey_status status;

	nic_query_mkey(region->pd->base.uctx->dev->nic, region->key, &status, NULL);
	return status;
}

struct mkey_config region_config(enum region_kind kind)
{
	enum {
		BY_REQUEST = MKEY_CHANGEABLE | MKEY_INVALIDATABLE
	};
	static const struct {
		const char *title;
		enum mkey_mode mode;
		unsigned int flags;
	} kinds[] = {
		[REGION_PINNED] = { "region", MKEY_MTT, 0 },
		[REGION_ON_DEMAND] = { "on-demand region", MKEY_ON_DEMAND, 0 },
		[REGION_FAST] = { "fast MR", MKEY_MTT, BY_REQUEST },
		[REGION_FAST_GAPS] = { "indirect key", MKEY_KLM, BY_REQUEST },
		[REGION_FMR] = { "FMR", MKEY_MTT, 0 },
		[REGION_DEVICE] = { "device memory", MKEY_DEVICE, 0 },
		[REGION_WINDOW_1] = { "type 1 window", MKEY_KLM, MKEY_WINDOW | MKEY_CHANGEABLE },
		[REGION_WINDOW_2] = { "type 2 window", MKEY_KLM, MKEY_WINDOW | BY_REQUEST },
	};

	return (struct mkey_config){ .title = kinds[kind].title,
				     .mode = kinds[kind].mode,
				     .flags = kinds[kind].flags };
}

/* Other local users can reach the NIC's socket, and a random tag is one more thing to guess. */
static int draw_tag(uint8_t *tag, struct refusal *why)
{
	if (getrandom(tag, sizeof(*tag), 0) >= 0)
		return 0;
	return refuse_as(why, NOTE_EMULATOR, "key-tag", ENOMEM, "no random tag for the key: %m");
}

int region_add(struct command *cmd, struct region *region, struct upd *pd,
	       struct mkey_config *config)
{
	enum object_type type = config->flags & MKEY_WINDOW ? OBJECT_MW : OBJECT_MR;
	int err = draw_tag(&config->tag, &cmd->why);

	region->pd = pd;
	pd->base.users++;
	config->owner = cmd->call->process->id;
	config->cookie = region;
	config->pd = pd->pdn;
	config->room = region->room;
	if (!err)
		err = nic_create_mkey(cmd->dev->nic, config, &region->key, &cmd->why);
	if (err)
		reclaim_list(cmd->dev, config->mtt.pages);
	else
		err = uobject_add(cmd, &region->base, type);
	if (err)
		region->base.destroy(&region->base);
	return err;
}

/* As on both chips, a window does not hold its region: it only stops working. */
void region_destroy(struct uobject *object)
{
	struct region *region = container_of(object, struct region, base);
	struct device *dev = region->pd->base.uctx->dev;
	void *list = NULL;

	if (region->key)
		nic_destroy_mkey(dev->nic, region->key, &list, NULL);
	reclaim_list(dev, list);
	umem_release(&region->umem);
	if (region->dm)
		region->dm->users--;
	region->pd->base.users--;
	free(region);
}

struct region *region_find(struct command *cmd, uint32_t handle, enum region_kind kind)
{
	struct region *region = uobject_find(cmd, OBJECT_MR, handle);

	if (!region || region->kind == kind)
		return region;
	refuse(&cmd->why, "wrong-kind-of-key", EINVAL,
	       "handle %u is of the kind \"%s\", not \"%s\"", handle,
	       region_config(region->kind).title, region_config(kind).title);
	return NULL;
}

static const struct attr_spec fastreg_attrs[] = {
	ATTR_IN(FASTREG_ATTR_REQUEST, struct fastreg_request, OPTIONAL),
	ATTR_OUT_BUFFER(FASTREG_ATTR_RESPONSE, 0, OPTIONAL),
	{ .type = ATTR_END },
};

#define FASTREG(id, name, handler) \
	FASTREG_OBJECT, FASTREG_##id, "rnicemu_" name, handler, fastreg_attrs

const struct method memory_methods[] = {
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, "ibv_advise_mr", method_advise_mr,
	  ATTRS(ATTR_OBJECT(UVERBS_ATTR_ADVISE_MR_PD_HANDLE, OBJECT_PD, MANDATORY),
		ATTR_CONST(UVERBS_ATTR_ADVISE_MR_ADVICE, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_ADVISE_MR_FLAGS, MANDATORY),
		ATTR_IN_BUFFER(UVERBS_ATTR_ADVISE_MR_SGE_LIST, sizeof(struct ibv_sge), MANDATORY)),
	  0 },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, "ibv_import_mr", method_query_mr,
	  ATTRS(ATTR_OBJECT(UVERBS_ATTR_QUERY_MR_HANDLE, OBJECT_MR, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_QUERY_MR_RESP_RKEY, uint32_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_QUERY_MR_RESP_LKEY, uint32_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, uint64_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_QUERY_MR_RESP_IOVA, uint64_t, OPTIONAL)),
	  0 },
	{ FASTREG(QUERY, "query_fastreg", method_query_fastreg), 0 },
	{ FASTREG(ALLOC_MR, "alloc_mr", method_alloc_fast_mr), 0 },
	{ FASTREG(MAP_SG, "map_mr_sg", method_map_mr_sg), 0 },
	{ FASTREG(REGISTER, "reg_mr", method_register_fast_mr), 0 },
	{ FASTREG(INVALIDATE, "invalidate_mr", method_invalidate_fast_mr), 0 },
	{ FASTREG(ALLOC_FMR, "alloc_fmr", method_alloc_fmr), 0 },
	{ FASTREG(MAP_FMR, "map_fmr", method_map_fmr), 0 },
	{ FASTREG(UNMAP_FMR, "unmap_fmr", method_unmap_fmr), 0 },
	{ FASTREG(FREE, "dereg_mr", method_free_key), METHOD_DESTROYS },
	{ 0 },
};
