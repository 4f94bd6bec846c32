/* As much of DEVX as mlx5dv_create_mkey needs. Whatever else is asked for is a probe. */
#include <rdma/mlx5_user_ioctl_cmds.h>

#include "hw/mlx5/wqe.h"
#include "verbs/mem/mem.h"
#include "verbs/mlx5/mlx5.h"

#define CMD_QUERY_HCA_CAP 0x100
#define CMD_CREATE_MKEY 0x200
#define CREATE_MKEY_IN_SIZE 272
#define CMD_HEADER_SIZE 16
#define CREATE_MKEY_CONTEXT_AT 16
#define ACCESS_MODE_KLM 2

/* The groups of QUERY_HCA_CAP of which we have nothing, so that their true answer is all zeros. */
enum {
	CAPS_ETHERNET_OFFLOADS = 0x1,
	CAPS_FLOW_TABLE = 0x7,
	CAPS_DEVICE_MEMORY = 0xf,
};

static const struct field cmd_opcode = { "opcode", 0, 31, 16 };
static const struct field cmd_cap_group = { "op_mod", 1, 15, 1 };
static const struct field out_mkey_index = { "mkey_index", 2, 23, 0 };

static const struct field mkc_mode = BITS("access_mode", mlx5_wqe_mkey_context_seg, free, 9, 8);
static const struct field mkc_bsf = BITS("bsf_en", mlx5_wqe_mkey_context_seg, flags_pd, 30, 30);
static const struct field mkc_entries =
	WHOLE("translations_octword_size", mlx5_wqe_mkey_context_seg, translations_octword_size);

/* Libraries try DEVX first, and fall back to plain verbs on this errno. */
static int refuse_probe(struct command *cmd)
{
	return refuse_as(&cmd->why, NOTE_ROUTINE, "devx-not-modelled", EOPNOTSUPP,
			 "DEVX is not modelled, except for indirect keys");
}

static struct upd *find_pd(struct command *cmd, uint32_t pdn)
{
	struct upd *pd;

	ID_TABLE_FOREACH(pd, &cmd->uctx->objects[OBJECT_PD])
		if (pd->pdn == pdn)
			return pd;
	return NULL;
}

static int create_mkey(struct command *cmd, const uint8_t *mkc)
{
	struct mlx5_context *context = cmd->uctx->driver_data;
	struct upd *pd = find_pd(cmd, field_get_be(mkc, mkc_pd));
	uint8_t out[CMD_HEADER_SIZE] = { 0 };
	uint32_t handle, key;
	int err;

	if (field_get_be(mkc, mkc_mode) != ACCESS_MODE_KLM || !field_get_be(mkc, mkc_free))
		return refuse_probe(cmd);
	if (field_get_be(mkc, mkc_bsf))
		return not_modelled(cmd, "a key with signature or crypto offload");
	if (!pd)
		return refuse(&cmd->why, "no-such-pd", EINVAL, "this context has no PD number %u",
			      field_get_be(mkc, mkc_pd));
	err = indirect_key_create(cmd, pd, field_get_be(mkc, mkc_entries), &handle, &key);
	if (err)
		return err;
	context->has_indirect_keys = true;
	field_set_be(out, out_mkey_index, key >> 8);
	attr_set_handle(cmd, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, handle);
	return attr_write(cmd, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, out, sizeof(out));
}

static int create_object(struct command *cmd)
{
	uint8_t in[UINT16_MAX];
	int length = attr_read(cmd, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, in, sizeof(in));

	if (length < 0)
		return length;
	if (field_get_be(in, cmd_opcode) != CMD_CREATE_MKEY)
		return refuse_probe(cmd);
	if (length < CREATE_MKEY_IN_SIZE)
		return refuse(&cmd->why, "devx-command-length", EINVAL,
			      "CREATE_MKEY of %d bytes; the command has %u", length,
			      CREATE_MKEY_IN_SIZE);
	return create_mkey(cmd, in + CREATE_MKEY_CONTEXT_AT);
}

static int general_command(struct command *cmd)
{
	uint8_t in[UINT16_MAX], out[CMD_HEADER_SIZE] = { 0 };
	int length = attr_read(cmd, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, in, sizeof(in));
	uint32_t group;

	if (length < 0)
		return length;
	group = field_get_be(in, cmd_cap_group);
	if (field_get_be(in, cmd_opcode) != CMD_QUERY_HCA_CAP ||
	    (group != CAPS_ETHERNET_OFFLOADS && group != CAPS_FLOW_TABLE &&
	     group != CAPS_DEVICE_MEMORY))
		return refuse_probe(cmd);
	return attr_write(cmd, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, out, sizeof(out));
}

static int refuse_steering(struct command *cmd)
{
	return not_modelled(cmd, "flow steering");
}

static int refuse_object(struct command *cmd)
{
	return not_modelled(cmd, "this kind of object");
}

#define METHOD(object, method, name, handler)                                                      \
	{                                                                                          \
		MLX5_IB_OBJECT_##object, MLX5_IB_METHOD_##method, "mlx5dv_" name, handler, NULL, 0 \
	}

const struct method mlx5_devx_methods[] = {
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, "mlx5dv_devx_obj_create",
	  create_object,
	  ATTRS(ATTR_NEW(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, OBJECT_MR),
		ATTR_IN_BUFFER(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, CMD_HEADER_SIZE, MANDATORY),
		ATTR_OUT_BUFFER(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, CMD_HEADER_SIZE, MANDATORY)),
	  0 },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, "mlx5dv_devx_obj_destroy",
	  method_destroy,
	  ATTRS(ATTR_OBJECT(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE, OBJECT_MR, MANDATORY)),
	  METHOD_DESTROYS },
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, "mlx5dv_devx_general_cmd",
	  general_command,
	  ATTRS(ATTR_IN_BUFFER(MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, CMD_HEADER_SIZE, MANDATORY),
		ATTR_OUT_BUFFER(MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, CMD_HEADER_SIZE, MANDATORY)),
	  0 },
	METHOD(DEVX_OBJ, DEVX_OBJ_MODIFY, "devx_obj_modify", refuse_probe),
	METHOD(DEVX_OBJ, DEVX_OBJ_QUERY, "devx_obj_query", refuse_probe),
	METHOD(DEVX, DEVX_QUERY_UAR, "devx_alloc_uar", refuse_probe),
	METHOD(DEVX, DEVX_QUERY_EQN, "devx_query_eqn", refuse_probe),
	METHOD(DEVX_UMEM, DEVX_UMEM_REG, "devx_umem_reg", refuse_probe),
	METHOD(DEVX_ASYNC_CMD_FD, DEVX_ASYNC_CMD_FD_ALLOC, "devx_create_cmd_comp", refuse_probe),
	METHOD(DEVX_ASYNC_EVENT_FD, DEVX_ASYNC_EVENT_FD_ALLOC, "devx_create_event_channel",
	       refuse_probe),
	METHOD(FLOW_MATCHER, FLOW_MATCHER_CREATE, "create_flow_matcher", refuse_steering),
	METHOD(VAR, VAR_OBJ_ALLOC, "alloc_var", refuse_object),
	METHOD(PP, PP_OBJ_ALLOC, "pp_alloc", refuse_object),
	{ 0 },
};
