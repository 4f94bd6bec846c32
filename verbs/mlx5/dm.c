/* Device memory. Each allocation has whole pages of its context's mapping to itself. */
#include <inttypes.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mem/region.h"
#include "verbs/mlx5/firmware.h"

#define DM_ACCESS \
	(ACCESS_WRITES | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_OPTIONAL_RANGE)

struct udm {
	struct uobject base;
	uint64_t address, length; /* the length that was asked for */
};

static uint32_t offset_in_context(uint64_t address)
{
	return mlx5_page_offset(FIRST_DM_PAGE) + address;
}

static void destroy_dm(struct uobject *object)
{
	struct udm *dm = container_of(object, struct udm, base);

	nic_free_dm(object->uctx->dev->nic, dm->address, NULL);
	free(dm);
}

static int check_request(struct command *cmd, uint64_t length, uint32_t log_alignment)
{
	const struct model *model = cmd->model;

	if (attr_value(cmd, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE) != MLX5_IB_UAPI_DM_TYPE_MEMIC)
		return not_modelled(cmd, "memory for software steering");
	if (!model->max_dm_size)
		return refuse_as(&cmd->why, NOTE_ROUTINE, "model-lacks-feature", EOPNOTSUPP,
				 "%s has no device memory", model->title);
	if (!length || length > model->max_dm_size)
		return refuse(&cmd->why, "max-dm-size", EINVAL,
			      "%" PRIu64 " bytes of device memory; %s gives 1 to %u (max_dm_size)",
			      length, model->title, model->max_dm_size);
	if (log_alignment > LOG_MAX_DM_ALIGNMENT + ilog2(DEVICE_MEMORY_UNIT))
		return refuse(&cmd->why, "dm-alignment", EINVAL, "log_align_req %u; %s allows %u",
			      log_alignment, model->title,
			      LOG_MAX_DM_ALIGNMENT + ilog2(DEVICE_MEMORY_UNIT));
	return 0;
}

static int take_range(struct command *cmd, struct udm *dm, uint32_t log_alignment)
{
	uint64_t length = align_up(dm->length, DEVICE_MEMORY_UNIT);
	int64_t address =
		nic_find_free_dm(cmd->dev->nic, length,
				 MAX(1U << log_alignment, (unsigned int)getpagesize()), &cmd->why);
	uint8_t *bytes;

	if (address < 0)
		return (int)address;
	dm->address = address;
	bytes = cmd->uctx->uar + offset_in_context(address);
	memset(bytes, 0, length);
	return nic_alloc_dm(cmd->dev->nic, address, length, bytes, &cmd->why);
}

/* The methods that allocate and that query give these attributes under ids of their own. */
static int describe_dm(struct command *cmd, const struct udm *dm, uint16_t offset_id,
		       uint16_t page_id)
{
	const uint64_t offset = 0;
	uint16_t page = dm->address / getpagesize();

	return attr_write(cmd, offset_id, &offset, sizeof(offset)) ?:
		       attr_write(cmd, page_id, &page, sizeof(page));
}

static int alloc_dm(struct command *cmd)
{
	uint64_t length = attr_value(cmd, UVERBS_ATTR_ALLOC_DM_LENGTH);
	uint32_t log_alignment = attr_value(cmd, UVERBS_ATTR_ALLOC_DM_ALIGNMENT);
	struct udm *dm;
	int err = check_request(cmd, length, log_alignment);

	if (err)
		return err;
	dm = calloc(1, sizeof(*dm));
	if (!dm)
		return refuse_memory(&cmd->why, "device memory");
	dm->base.destroy = destroy_dm;
	dm->length = length;
	err = take_range(cmd, dm, log_alignment);
	if (err) {
		free(dm);
		return err;
	}
	return uobject_publish(cmd, &dm->base, OBJECT_DM, UVERBS_ATTR_ALLOC_DM_HANDLE) ?:
		       describe_dm(cmd, dm, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET,
				   MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX);
}

static int query_dm(struct command *cmd)
{
	const struct udm *dm = attr_object(cmd, MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE);

	return attr_write(cmd, MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, &dm->length, sizeof(dm->length)) ?:
		       describe_dm(cmd, dm, MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET,
				   MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX);
}

int64_t mlx5_map_dm(struct command *cmd, uint32_t page, uint64_t length)
{
	const struct udm *dm;

	ID_TABLE_FOREACH(dm, &cmd->uctx->objects[OBJECT_DM])
		if (dm->address == mlx5_page_offset(page) &&
		    length == align_up(dm->length, getpagesize()))
			return offset_in_context(dm->address);
	return refuse(&cmd->why, "uar-mapping", EINVAL,
		      "this context has no device memory of %" PRIu64 " bytes at page %u", length,
		      page);
}

static int check_region(struct command *cmd, const struct udm *dm, uint64_t offset,
			const struct mkey_config *config)
{
	if (!(config->access & IBV_ACCESS_ZERO_BASED))
		return refuse(&cmd->why, "dm-not-zero-based", EINVAL,
			      "a region of device memory needs IBV_ACCESS_ZERO_BASED");
	if (check_access_flags(cmd, config->access))
		return -cmd->why.code;
	if (offset > dm->length || config->length > dm->length - offset)
		return refuse(&cmd->why, "dm-range", EINVAL,
			      "%" PRIu64 " bytes from offset %" PRIu64
			      " pass the end of the allocation's %" PRIu64,
			      config->length, offset, dm->length);
	return 0;
}

static int register_dm(struct command *cmd)
{
	struct udm *dm = attr_object(cmd, UVERBS_ATTR_REG_DM_MR_DM_HANDLE);
	uint64_t offset = attr_value(cmd, UVERBS_ATTR_REG_DM_MR_OFFSET);
	struct mkey_config config = region_config(REGION_DEVICE);
	struct region *region;

	config.valid = true;
	config.length = attr_value(cmd, UVERBS_ATTR_REG_DM_MR_LENGTH);
	config.device_address = dm->address + offset;
	if (attr_flags(cmd, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, DM_ACCESS, &config.access) ||
	    check_region(cmd, dm, offset, &config))
		return -cmd->why.code;
	region = calloc(1, sizeof(*region));
	if (!region)
		return refuse_memory(&cmd->why, "a region");
	region->base.destroy = region_destroy;
	region->kind = REGION_DEVICE;
	region->dm = &dm->base;
	dm->base.users++;
	if (region_add(cmd, region, attr_object(cmd, UVERBS_ATTR_REG_DM_MR_PD_HANDLE), &config))
		return -cmd->why.code;
	attr_set_handle(cmd, UVERBS_ATTR_REG_DM_MR_HANDLE, region->base.handle);
	return attr_write_u32(cmd, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, region->key) ?:
		       attr_write_u32(cmd, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, region->key);
}

const struct method mlx5_dm_methods[] = {
	{ UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, "ibv_alloc_dm", alloc_dm,
	  ATTRS(ATTR_NEW(UVERBS_ATTR_ALLOC_DM_HANDLE, OBJECT_DM),
		ATTR_IN(UVERBS_ATTR_ALLOC_DM_LENGTH, uint64_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_ALLOC_DM_ALIGNMENT, uint32_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, uint64_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, uint16_t, OPTIONAL),
		ATTR_CONST(MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, OPTIONAL)),
	  0 },
	{ UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_QUERY, "ibv_import_dm", query_dm,
	  ATTRS(ATTR_OBJECT(MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE, OBJECT_DM, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET, uint64_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX, uint16_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, uint64_t, MANDATORY)),
	  0 },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, "ibv_reg_dm_mr", register_dm,
	  ATTRS(ATTR_NEW(UVERBS_ATTR_REG_DM_MR_HANDLE, OBJECT_MR),
		ATTR_IN(UVERBS_ATTR_REG_DM_MR_OFFSET, uint64_t, MANDATORY),
		ATTR_IN(UVERBS_ATTR_REG_DM_MR_LENGTH, uint64_t, MANDATORY),
		ATTR_OBJECT(UVERBS_ATTR_REG_DM_MR_PD_HANDLE, OBJECT_PD, MANDATORY),
		ATTR_FLAGS(UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, OPTIONAL),
		ATTR_OBJECT(UVERBS_ATTR_REG_DM_MR_DM_HANDLE, OBJECT_DM, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_REG_DM_MR_RESP_LKEY, uint32_t, MANDATORY),
		ATTR_OUT(UVERBS_ATTR_REG_DM_MR_RESP_RKEY, uint32_t, MANDATORY)),
	  0 },
	DESTROYER(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, "ibv_free_dm",
		  UVERBS_ATTR_FREE_DM_HANDLE, OBJECT_DM),
	{ 0 },
};
