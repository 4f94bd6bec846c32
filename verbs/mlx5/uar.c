/* UARs and their registers. Since rdma-core 29, libmlx5 uses only UARs that are objects. */
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/shortage.h"
#include "verbs/doorbell.h"
#include "verbs/mlx5/firmware.h"

/* The provider's numbering leaves room for two more registers in each page. */
#define BFREG_NUMBERS_PER_UAR 4
#define NO_BFREG (1U << 31)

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
	fw_assign_uar(mlx5_device(cmd->dev)->fw, uar->number, context->uid);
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

static uint32_t bfreg_offset(uint32_t first_page, uint32_t bfreg)
{
	return mlx5_page_offset(first_page + bfreg / MLX5_BFREGS_PER_UAR) + MLX5_BFREG_OFFSET +
	       bfreg % MLX5_BFREGS_PER_UAR * MLX5_BFREG_SIZE;
}

/* Returns the register's number, as the provider counts. */
static uint32_t assign_shared_bfreg(struct mlx5_context *context, struct uqp *qp)
{
	/* Register 0 has no BlueFlame, and the provider takes no lock for the low-latency ones. */
	uint32_t shared = context->static_bfregs - context->low_latency_bfregs - 1;
	uint32_t bfreg = shared ? 1 + context->next_bfreg++ % shared : 0;

	qp->doorbell.offset = bfreg_offset(FIRST_STATIC_PAGE, bfreg);
	return bfreg / MLX5_BFREGS_PER_UAR * BFREG_NUMBERS_PER_UAR + bfreg % MLX5_BFREGS_PER_UAR;
}

int mlx5_assign_register(struct command *cmd, struct uqp *qp, struct qp_config *config)
{
	const struct mlx5_ib_create_qp *req = cmd->driver.in;
	struct mlx5_ib_create_qp_resp *resp = cmd->driver.out;
	struct mlx5_context *context = cmd->uctx->driver_data;

	resp->bfreg_index = NO_BFREG;
	if (req->flags & MLX5_QP_FLAG_UAR_PAGE_INDEX) {
		const struct mlx5_uar *uar = mlx5_find_uar(cmd, req->bfreg_index);

		if (!uar)
			return -EINVAL;
		config->uar = uar->number;
		qp->doorbell.offset = bfreg_offset(uar->page, 0);
	} else if (context->has_uar_objects) {
		return refuse(&cmd->why, "uar-not-named", EINVAL,
			      "the context has no static UARs, so a QP must name one");
	} else if (req->flags & MLX5_QP_FLAG_BFREG_INDEX) {
		if (req->bfreg_index >= DYNAMIC_BFREGS)
			return refuse(&cmd->why, "blueflame-index", EINVAL,
				      "BlueFlame register %u; a context has %u for thread domains",
				      req->bfreg_index, DYNAMIC_BFREGS);
		qp->doorbell.offset = bfreg_offset(FIRST_DYNAMIC_PAGE, req->bfreg_index);
	} else {
		resp->bfreg_index = assign_shared_bfreg(context, qp);
	}
	return 0;
}

int mlx5_sweep_uar(struct command *cmd, uint32_t number, enum doorbell_kind kind)
{
	const struct mlx5_uar *uar;

	/* A static UAR has been swept since its number was asked for. */
	if (number == cmd->uctx->uar_number)
		return 0;
	uar = mlx5_find_uar(cmd, number);
	if (!uar)
		return -EINVAL;
	return doorbells_sweep(cmd->uctx, kind,
			       kind == DOORBELL_SEND ? bfreg_offset(uar->page, 0) :
						       mlx5_arm_offset(uar->page),
			       &cmd->why);
}

static int query_uar(struct command *cmd)
{
	const struct mlx5_context *context = cmd->uctx->driver_data;
	uint32_t bfreg = attr_value(cmd, MLX5_IB_ATTR_DEVX_QUERY_UAR_USER_IDX);
	uint32_t page = FIRST_DYNAMIC_PAGE + bfreg / MLX5_BFREGS_PER_UAR;

	if (context->has_uar_objects || bfreg >= DYNAMIC_BFREGS)
		return refuse(&cmd->why, "blueflame-index", EINVAL,
			      "the context has no BlueFlame register %u", bfreg);
	if (doorbells_sweep(cmd->uctx, DOORBELL_SEND, bfreg_offset(FIRST_DYNAMIC_PAGE, bfreg),
			    &cmd->why) ||
	    doorbells_sweep(cmd->uctx, DOORBELL_ARM, mlx5_arm_offset(page), &cmd->why))
		return -cmd->why.code;
	return attr_write_u32(cmd, MLX5_IB_ATTR_DEVX_QUERY_UAR_DEV_IDX, cmd->uctx->uar_number);
}

const struct method mlx5_uar_methods[] = {
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_UAR, "mlx5dv_devx_alloc_uar", query_uar,
	  ATTRS(ATTR_IN(MLX5_IB_ATTR_DEVX_QUERY_UAR_USER_IDX, uint32_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_DEVX_QUERY_UAR_DEV_IDX, uint32_t, MANDATORY)),
	  0 },
	{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, "mlx5_alloc_dyn_uar", alloc_uar,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, OBJECT_UAR),
		ATTR_CONST(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uint32_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, uint32_t, MANDATORY),
		ATTR_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, uint64_t, MANDATORY)),
	  0 },
	DESTROYER(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, "mlx5_free_uar",
		  MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE, OBJECT_UAR),
	{ 0 },
};
