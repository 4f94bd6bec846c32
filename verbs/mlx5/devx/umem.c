/* Pinned memory that a program's commands can name. */
#include <inttypes.h>
#include <stdlib.h>

#include "util/shortage.h"
#include "verbs/mlx5/devx/devx.h"

/* The firmware copies the list of pages while it holds the NIC's lock. */
#define MAX_UMEM_SIZE (4 * GiB)
#define UMEM_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

struct devx_umem {
	struct uobject base;
	uint32_t id;
	struct umem umem;
};

static int release_umem(struct uobject *object, struct refusal *why)
{
	return mlx5_destroy(object->uctx->dev, OP_DESTROY_UMEM, ((struct devx_umem *)object)->id,
			    why);
}

static void destroy_umem(struct uobject *object)
{
	struct devx_umem *umem = container_of(object, struct devx_umem, base);

	umem_release(&umem->umem);
	free(umem);
}

static int tell_firmware(struct command *cmd, struct devx_umem *umem, bool is_writable)
{
	const struct mtt *mtt = &umem->umem.mtt;
	size_t size = IFC_SIZE(create_umem_in) + mtt->count * sizeof(__be64);
	uint8_t *in = calloc(1, size), *context;
	int err;

	if (!in)
		return refuse_memory(&cmd->why, "a page list");
	context = IFC_AT(create_umem_in, in, umem);
	IFC_SET(umem, context, log_page_size, mtt->shift - ADAPTER_PAGE_SHIFT);
	IFC_SET(umem, context, page_offset, mtt->first);
	IFC_SET64(umem, context, num_of_mtt, mtt->count);
	mlx5_encode_pages(IFC_AT(umem, context, mtt), mtt,
			  UMEM_PAGE_READABLE | (is_writable ? UMEM_PAGE_WRITABLE : 0));
	err = mlx5_create(cmd, mlx5_uid(cmd), OP_CREATE_UMEM, in, size, &umem->id);
	free(in);
	return err;
}

static int check_request(struct command *cmd, uint64_t length, uint32_t *access)
{
	uint16_t sizes_id = MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP;

	if (devx_check_context(cmd) ||
	    attr_flags(cmd, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, UMEM_ACCESS, access))
		return -EINVAL;
	if ((*access & ACCESS_WRITES) == IBV_ACCESS_REMOTE_WRITE)
		return refuse(&cmd->why, "access-needs-local-write", EINVAL,
			      "remote writes need IBV_ACCESS_LOCAL_WRITE");
	if (attr_present(cmd, sizes_id) && !(attr_value(cmd, sizes_id) & getpagesize()))
		return not_modelled(cmd, "a umem whose pgsz_bitmap lacks the system's page size");
	if (!length)
		return refuse(&cmd->why, "umem-empty", EINVAL, "a umem needs at least 1 byte");
	if (length > MAX_UMEM_SIZE)
		return refuse_as(&cmd->why, NOTE_EMULATOR, "umem-limit", ENOMEM,
				 "%" PRIu64 " bytes; rnicemu takes umems of up to %s", length,
				 format_size(MAX_UMEM_SIZE).text);
	return 0;
}

static int register_umem(struct command *cmd)
{
	uint64_t length = attr_value(cmd, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
	struct devx_umem *umem;
	uint32_t access;
	int err = check_request(cmd, length, &access);

	if (err)
		return err;
	umem = calloc(1, sizeof(*umem));
	if (!umem)
		return refuse_memory(&cmd->why, "a umem");
	umem->base.release = release_umem;
	umem->base.destroy = destroy_umem;
	err = umem_pin(cmd, &umem->umem, attr_value(cmd, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR), length,
		       UMEM_LOCKED | (access & ACCESS_WRITES ? UMEM_WRITABLE : 0), "umem");
	if (!err)
		err = tell_firmware(cmd, umem, access & ACCESS_WRITES);
	if (err) {
		destroy_umem(&umem->base);
		return err;
	}
	return uobject_publish(cmd, &umem->base, OBJECT_UMEM, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE) ?:
		       attr_write_u32(cmd, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem->id);
}

const struct method devx_umem_methods[] = {
	{ MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, "mlx5dv_devx_umem_reg",
	  register_umem,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, OBJECT_UMEM),
		ATTR_IN(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, uint64_t, MANDATORY),
		ATTR_IN(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, uint64_t, MANDATORY),
		ATTR_FLAGS(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, OPTIONAL),
		ATTR_CONST(MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP, OPTIONAL),
		ATTR_OUT(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, uint32_t, MANDATORY)),
	  0 },
	DESTROYER(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG,
		  "mlx5dv_devx_umem_dereg", MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE, OBJECT_UMEM),
	{ 0 },
};
