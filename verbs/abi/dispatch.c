/*
 * The uverbs ioctl. Most commands arrive in their write() form inside INVOKE_WRITE: libibverbs
 * falls back to that for every native method that gets EPROTONOSUPPORT.
 */
#include <rdma/ib_user_ioctl_cmds.h>

#include "verbs/abi/attributes.h"
#include "verbs/abi/context.h"
#include "verbs/abi/handlers.h"
#include "verbs/abi/progress.h"
#include "verbs/driver.h"
#include "verbs/mem/mem.h"

struct write_command {
	uint32_t number;
	const char *verb;
	int (*handler)(struct command *cmd); /* NULL: `verb` is not modelled */
	uint16_t min_in, min_out;
	bool destroys; /* so it works on a dead device */
};

#define SIZE(name) sizeof(struct ib_uverbs_##name)
#define PLAIN(NAME, name) IB_USER_VERBS_CMD_##NAME, #name, cmd_##name, SIZE(name), SIZE(name##_resp)
#define NO_RESPONSE(NAME, name) IB_USER_VERBS_CMD_##NAME, #name, cmd_##name, SIZE(name), 0
#define EX(NAME) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##NAME)

static const struct write_command write_commands[] = {
	{ IB_USER_VERBS_CMD_GET_CONTEXT, "open_device", cmd_get_context, SIZE(get_context),
	  SIZE(get_context_resp), false },
	{ PLAIN(QUERY_DEVICE, query_device), false },
	{ PLAIN(QUERY_PORT, query_port), false },
	{ PLAIN(ALLOC_PD, alloc_pd), false },
	{ NO_RESPONSE(DEALLOC_PD, dealloc_pd), true },
	{ PLAIN(CREATE_AH, create_ah), false },
	{ NO_RESPONSE(DESTROY_AH, destroy_ah), true },
	{ PLAIN(REG_MR, reg_mr), false },
	{ PLAIN(REREG_MR, rereg_mr), false },
	{ NO_RESPONSE(DEREG_MR, dereg_mr), true },
	{ PLAIN(ALLOC_MW, alloc_mw), false },
	{ NO_RESPONSE(DEALLOC_MW, dealloc_mw), true },
	{ PLAIN(CREATE_COMP_CHANNEL, create_comp_channel), false },
	{ PLAIN(CREATE_CQ, create_cq), false },
	{ PLAIN(RESIZE_CQ, resize_cq), false },
	{ PLAIN(DESTROY_CQ, destroy_cq), true },
	{ PLAIN(CREATE_QP, create_qp), false },
	{ PLAIN(QUERY_QP, query_qp), false },
	{ NO_RESPONSE(MODIFY_QP, modify_qp), false },
	{ PLAIN(DESTROY_QP, destroy_qp), true },
	{ NO_RESPONSE(ATTACH_MCAST, attach_mcast), false },
	{ NO_RESPONSE(DETACH_MCAST, detach_mcast), true },
	{ PLAIN(CREATE_SRQ, create_srq), false },
	{ NO_RESPONSE(MODIFY_SRQ, modify_srq), false },
	{ PLAIN(QUERY_SRQ, query_srq), false },
	{ PLAIN(DESTROY_SRQ, destroy_srq), true },
	{ PLAIN(OPEN_XRCD, open_xrcd), false },
	{ NO_RESPONSE(CLOSE_XRCD, close_xrcd), true },
	{ IB_USER_VERBS_CMD_CREATE_XSRQ, "create_srq", cmd_create_xsrq, SIZE(create_xsrq),
	  SIZE(create_srq_resp), false },
	{ IB_USER_VERBS_CMD_OPEN_QP, "open_qp", cmd_open_qp, SIZE(open_qp), SIZE(create_qp_resp),
	  false },
	{ EX(QUERY_DEVICE), "query_device", cmd_query_device_ex, SIZE(ex_query_device),
	  offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps), false },
	{ EX(CREATE_CQ), "create_cq", cmd_create_cq_ex,
	  offsetof(struct ib_uverbs_ex_create_cq, flags), SIZE(ex_create_cq_resp), false },
	{ EX(CREATE_QP), "create_qp", cmd_create_qp_ex,
	  offsetof(struct ib_uverbs_ex_create_qp, create_flags), SIZE(ex_create_qp_resp), false },
	{ EX(MODIFY_QP), "modify_qp", cmd_modify_qp_ex, SIZE(modify_qp), 0, false },
	{ .number = EX(CREATE_FLOW), .verb = "create_flow" },
	{ .number = EX(CREATE_WQ), .verb = "create_wq" },
	{ .number = EX(CREATE_RWQ_IND_TBL), .verb = "create_rwq_ind_table" },
	{ .number = EX(MODIFY_CQ), .verb = "modify_cq" },
};

/* Native methods that have no write() form to fall back to. */
static const struct {
	uint16_t object, id;
	const char *verb, *what;
} unmodelled_methods[] = {
	{ UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, "alloc_dm", "device memory" },
	{ UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_CREATE, "create_counters",
	  "flow counting" },
	{ UVERBS_OBJECT_FLOW_ACTION, UVERBS_METHOD_FLOW_ACTION_ESP_CREATE, "create_flow_action_esp",
	  "IPsec offload" },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, "reg_dmabuf_mr", "dma-buf memory" },
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, "import_device",
	  "importing a context" },
};

static int run(struct command *cmd, int (*handler)(struct command *), bool destroys)
{
	int err;

	if (!cmd->uctx->allocated && handler != cmd_get_context)
		return refuse(&cmd->why, "no-context", EINVAL, "the file has no context yet");
	if (nic_query(cmd->dev->nic).dead && !destroys)
		return refuse(&cmd->why, "device-failed", EIO, "the device has failed");
	/* A rule counts calls, not attempts. */
	err = cmd->progress->id ? 0 : check_fault_rules(cmd);
	return err ? err : handler(cmd);
}

struct buffers {
	_Alignas(uint64_t) uint8_t in[UDATA_MAX];
	uint8_t out[UDATA_MAX];
};

static int load(struct command *cmd, struct udata *udata, struct buffers *buffers, uint16_t in_id,
		uint16_t out_id)
{
	const struct ib_uverbs_attr *out = attr_find(cmd, out_id);
	int length = attr_present(cmd, in_id) ? attr_read(cmd, in_id, buffers->in, UDATA_MAX) : 0;

	*udata = (struct udata){
		.in = buffers->in,
		.out = buffers->out,
		.in_length = MAX(length, 0),
		.out_length = out ? MIN(out->len, UDATA_MAX) : 0,
		.out_address = out ? out->data : 0,
	};
	return MIN(length, 0);
}

static int store(struct command *cmd, const struct udata *udata, uint16_t out_id)
{
	return udata->out_length ? attr_write(cmd, out_id, udata->out, udata->out_length) : 0;
}

static int invoke_write(struct command *cmd)
{
	const struct write_command *command = write_commands;
	struct buffers core = { 0 }, driver = { 0 };
	uint64_t number;
	int err = attr_value(cmd, UVERBS_ATTR_WRITE_CMD, &number);

	if (err)
		return err;
	while (command->number != number)
		if (++command == write_commands + ARRAY_SIZE(write_commands))
			return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "command-not-modelled",
					 EOPNOTSUPP, "command %#x is not modelled",
					 (uint32_t)number);
	cmd->verb = command->verb;
	if (!command->handler)
		return not_modelled(cmd, "this verb");
	err = load(cmd, &cmd->core, &core, UVERBS_ATTR_CORE_IN, UVERBS_ATTR_CORE_OUT);
	if (!err)
		err = load(cmd, &cmd->driver, &driver, UVERBS_ATTR_UHW_IN, UVERBS_ATTR_UHW_OUT);
	if (err)
		return err;
	/* Not explained: libibverbs provokes this to learn that INVOKE_WRITE exists. */
	if (cmd->core.in_length < command->min_in || cmd->core.out_length < command->min_out)
		return -ENOSPC;
	err = run(cmd, command->handler, command->destroys);
	if (!err)
		err = store(cmd, &cmd->core, UVERBS_ATTR_CORE_OUT);
	return err ? err : store(cmd, &cmd->driver, UVERBS_ATTR_UHW_OUT);
}

static int invoke_method(struct command *cmd)
{
	const struct method *const tables[] = { query_methods, memory_methods, fault_methods,
						cmd->dev->driver->methods };
	uint16_t object = cmd->attributes->object, id = cmd->attributes->method;

	if (object == UVERBS_OBJECT_DEVICE && id == UVERBS_METHOD_INVOKE_WRITE)
		return invoke_write(cmd);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct method *method = tables[i]; method && method->handler; method++) {
			if (method->object == object && method->id == id) {
				cmd->library = "";
				cmd->verb = method->function;
				return run(cmd, method->handler, method->destroys);
			}
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(unmodelled_methods); i++) {
		if (unmodelled_methods[i].object == object && unmodelled_methods[i].id == id) {
			cmd->verb = unmodelled_methods[i].verb;
			return not_modelled(cmd, unmodelled_methods[i].what);
		}
	}
	return -EPROTONOSUPPORT;
}

int context_ioctl(struct file *file, struct call *call, uint64_t argument)
{
	struct command cmd = command_begin(file, call, "cmd");
	struct attributes attributes;
	struct progress progress;
	int err = progress_begin(&cmd, &progress);

	cmd.attributes = &attributes;
	if (!err)
		err = attributes_load(&cmd, argument);
	if (!err) {
		int result = invoke_method(&cmd);

		/* Some methods have outputs when they fail, too. */
		err = attributes_store(&cmd);
		err = result ? result : err;
	}
	err = progress_end(&cmd, err);
	command_end(&cmd);
	return err;
}
