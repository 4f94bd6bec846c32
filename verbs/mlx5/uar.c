/* UARs that are objects of their own. Since rdma-core 29, libmlx5 uses no others. */
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/shortage.h"
#include "verbs/doorbell.h"
#include "verbs/mlx5/mlx5.h"

static void destroy_uar(struct uobject *object)
{
	struct mlx5_uar *uar = container_of(object, struct mlx5_uar, base);
	struct mlx5_context *context = object->uctx->driver_data;

	context->uars[uar->page] = NULL;
	doorbells_free_page(object->uctx, uar->page);
	free(uar);
}

struct mlx5_uar *mlx5_find_uar(struct command *cmd, uint32_t number)
{
	struct mlx5_uar *uar;

	ID_TABLE_FOREACH(uar, &cmd->uctx->objects[OBJECT_UAR])
		if (uar->number == number)
			return uar;
	refuse(&cmd->why, "no-such-uar", EINVAL, "this context has no UAR %u", number);
	return NULL;
}

static struct mlx5_uar *add_uar(struct command *cmd)
{
	struct mlx5_context *context = cmd->uctx->driver_data;
	struct mlx5_uar *uar;
	uint32_t page = 0;

	while (page < MLX5_DOORBELL_PAGES && context->uars[page])
		page++;
	if (page == MLX5_DOORBELL_PAGES) {
		refuse_as(&cmd->why, NOTE_EMULATOR, "uar-limit", ENOMEM,
			  "rnicemu holds at most %u UARs in a context, each for two thread domains",
			  MLX5_DOORBELL_PAGES);
		return NULL;
	}
	uar = calloc(1, sizeof(*uar));
	if (!uar) {
		refuse_memory(&cmd->why, "a UAR");
		return NULL;
	}
	uar->base.destroy = destroy_uar;
	uar->page = page;
	if (doorbells_alloc_page(cmd->uctx, cmd->call->process->id, page, &uar->number,
				 &cmd->why)) {
		free(uar);
		return NULL;
	}
	context->uars[page] = uar;
	if (!uobject_add(cmd, &uar->base, OBJECT_UAR))
		return uar;
	destroy_uar(&uar->base);
	return NULL;
}

static int alloc_uar(struct command *cmd)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	uint64_t type = attr_value(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE), offset;
	uint32_t length = getpagesize();
	const struct mlx5_uar *uar;
	int err;

	if (type != MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF && type != MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC)
		return refuse(&cmd->why, "no-such-uar-type", EOPNOTSUPP,
			      "there is no UAR type %llu", (unsigned long long)type);
	if (!context->has_uar_objects)
		return not_modelled(cmd, "a UAR object in a context with static UARs");
	uar = add_uar(cmd);
	if (!uar)
		return -cmd->why.code;
	attr_set_handle(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, uar->base.handle);
	offset = mlx5_mmap_offset(MLX5_MMAP_UAR_OBJECT, uar->page);
	err = attr_write(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset, sizeof(offset));
	if (!err)
		err = attr_write(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &uar->number,
				 sizeof(uar->number));
	if (!err)
		err = attr_write(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &length,
				 sizeof(length));
	return err;
}

const struct method mlx5_uar_methods[] = {
	{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, "mlx5_alloc_dyn_uar", alloc_uar,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, OBJECT_UAR),
		ATTR_CONST(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uint32_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, uint32_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, uint64_t, MANDATORY)),
	  0 },
	{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, "mlx5_free_uar", method_destroy,
	  ATTRS(ATTR_OBJECT(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE, OBJECT_UAR, MANDATORY)),
	  METHOD_DESTROYS },
	{ 0 },
};
