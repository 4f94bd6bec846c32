/*
 * The uverbs ioctl, with the methods of Linux 6.12. A verb that has no native method there arrives
 * in its write() form, inside INVOKE_WRITE.
 */
#include <inttypes.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "verbs/abi/attributes.h"
#include "verbs/abi/context.h"
#include "verbs/abi/handlers.h"
#include "verbs/abi/progress.h"
#include "verbs/driver.h"
#include "verbs/mem/mem.h"

#define SIZE(name) sizeof(struct ib_uverbs_##name)
#define WHOLE(name) SIZE(name), SIZE(name)
#define PLAIN(NAME, name) \
	IB_USER_VERBS_CMD_##NAME, #name, cmd_##name, WHOLE(name), SIZE(name##_resp)
#define NO_RESPONSE(NAME, name) IB_USER_VERBS_CMD_##NAME, #name, cmd_##name, WHOLE(name), 0
/* Linux takes the request and the response of an extended command at any length. */
#define EXTENDED(NAME, name) EXTENDED_COMMAND(NAME), #name, cmd_##name##_ex, 0, SIZE(ex_##name), 0

static const struct write_command write_commands[] = {
	{ IB_USER_VERBS_CMD_GET_CONTEXT, "open_device", cmd_get_context, WHOLE(get_context),
	  SIZE(get_context_resp), METHOD_NEEDS_NO_CONTEXT },
	{ PLAIN(QUERY_DEVICE, query_device), 0 },
	{ PLAIN(QUERY_PORT, query_port), 0 },
	{ PLAIN(ALLOC_PD, alloc_pd), 0 },
	{ NO_RESPONSE(DEALLOC_PD, dealloc_pd), METHOD_DESTROYS },
	{ PLAIN(CREATE_AH, create_ah), 0 },
	{ NO_RESPONSE(DESTROY_AH, destroy_ah), METHOD_DESTROYS },
	{ PLAIN(REG_MR, reg_mr), 0 },
	{ PLAIN(REREG_MR, rereg_mr), 0 },
	{ NO_RESPONSE(DEREG_MR, dereg_mr), METHOD_DESTROYS },
	{ PLAIN(ALLOC_MW, alloc_mw), 0 },
	{ NO_RESPONSE(DEALLOC_MW, dealloc_mw), METHOD_DESTROYS },
	{ PLAIN(CREATE_COMP_CHANNEL, create_comp_channel), 0 },
	{ PLAIN(CREATE_CQ, create_cq), 0 },
	{ PLAIN(RESIZE_CQ, resize_cq), 0 },
	{ PLAIN(DESTROY_CQ, destroy_cq), METHOD_DESTROYS },
	{ PLAIN(CREATE_QP, create_qp), 0 },
	{ PLAIN(QUERY_QP, query_qp), 0 },
	{ NO_RESPONSE(MODIFY_QP, modify_qp), 0 },
	{ PLAIN(DESTROY_QP, destroy_qp), METHOD_DESTROYS },
	{ NO_RESPONSE(ATTACH_MCAST, attach_mcast), 0 },
	{ NO_RESPONSE(DETACH_MCAST, detach_mcast), METHOD_DESTROYS },
	{ PLAIN(CREATE_SRQ, create_srq), 0 },
	{ NO_RESPONSE(MODIFY_SRQ, modify_srq), 0 },
	{ PLAIN(QUERY_SRQ, query_srq), 0 },
	{ PLAIN(DESTROY_SRQ, destroy_srq), METHOD_DESTROYS },
	{ PLAIN(OPEN_XRCD, open_xrcd), 0 },
	{ NO_RESPONSE(CLOSE_XRCD, close_xrcd), METHOD_DESTROYS },
	{ IB_USER_VERBS_CMD_CREATE_XSRQ, "create_srq", cmd_create_xsrq, WHOLE(create_xsrq),
	  SIZE(create_srq_resp), 0 },
	{ IB_USER_VERBS_CMD_OPEN_QP, "open_qp", cmd_open_qp, WHOLE(open_qp), SIZE(create_qp_resp),
	  0 },
	{ EXTENDED(QUERY_DEVICE, query_device), 0 },
	{ EXTENDED(CREATE_CQ, create_cq), 0 },
	{ EXTENDED(MODIFY_CQ, modify_cq), 0 },
	{ EXTENDED(CREATE_QP, create_qp), 0 },
	{ EXTENDED(MODIFY_QP, modify_qp), 0 },
	{ 0 },
};

static const struct {
	uint16_t object, id;
	const char *verb, *what;
} unmodelled_methods[] = {
	{ UVERBS_OBJECT_FLOW_ACTION, UVERBS_METHOD_FLOW_ACTION_ESP_CREATE, "create_flow_action_esp",
	  "IPsec offload" },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, "reg_dmabuf_mr", "dma-buf memory" },
};

static int check_not_removed(struct command *cmd)
{
	if (cmd->dev->present && cmd->uctx->ibdev_index == cmd->dev->ibdev_index)
		return 0;
	return refuse(&cmd->why, "device-removed", EIO,
		      "the device was removed, and this context's objects with it");
}

static int run(struct command *cmd, int (*handler)(struct command *), unsigned int flags)
{
	int err;

	if (flags & METHOD_CARRIES_COMMAND)
		return handler(cmd);
	if (check_not_removed(cmd))
		return -EIO;
	if (!cmd->uctx->allocated && !(flags & METHOD_NEEDS_NO_CONTEXT))
		return refuse(&cmd->why, "no-context", EINVAL, "the file has no context yet");
	if (nic_query(cmd->dev->nic).dead && !(flags & METHOD_DESTROYS))
		return refuse(&cmd->why, "device-failed", EIO, "the device has failed");
	/* A rule counts calls, not attempts. */
	err = cmd->progress->id || cmd->call->described_count ? 0 : check_fault_rules(cmd);
	return err ? err : handler(cmd);
}

int run_write_form(struct command *cmd, int (*handler)(struct command *cmd), struct udata core)
{
	cmd->core = core;
	return handler(cmd);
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

static const struct write_command *find_command(const struct write_command *table, uint64_t number)
{
	for (; table && table->handler; table++)
		if (table->number == number)
			return table;
	return NULL;
}

static int invoke_write(struct command *cmd)
{
	uint64_t number = attr_value(cmd, UVERBS_ATTR_WRITE_CMD);
	const struct write_command *command =
		find_command(write_commands, number) ?:
			find_command(cmd->dev->driver->write_commands, number);
	struct buffers core = { 0 };
	int err;

	if (number & ~(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK))
		return refuse(&cmd->why, "unknown-flags", EINVAL,
			      "command %#" PRIx64 " has unknown flags", number);
	if (!command)
		return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "command-not-modelled", EOPNOTSUPP,
				 "the %s driver has no command %#x", cmd->dev->driver->vendor,
				 (uint32_t)number);
	cmd->verb = command->verb;
	err = load(cmd, &cmd->core, &core, UVERBS_ATTR_CORE_IN, UVERBS_ATTR_CORE_OUT);
	if (err)
		return err;
	/* Not explained: libibverbs provokes this to learn that INVOKE_WRITE exists. */
	if (cmd->core.in_length < command->min_in || cmd->core.out_length < command->min_out)
		return -ENOSPC;
	if (!udata_is_clear(&cmd->core, command->known_in))
		return refuse(&cmd->why, "request-too-new", EOPNOTSUPP,
			      "the request sets more than the %u bytes that are known",
			      command->known_in);
	err = run(cmd, command->handler, command->flags);
	return err ? err : store(cmd, &cmd->core, UVERBS_ATTR_CORE_OUT);
}

static const struct method write_methods[] = {
	{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, "ibv_cmd", invoke_write,
	  ATTRS(ATTR_CONST(UVERBS_ATTR_WRITE_CMD, MANDATORY),
		ATTR_IN_BUFFER(UVERBS_ATTR_CORE_IN, sizeof(uint32_t), OPTIONAL),
		ATTR_OUT_BUFFER(UVERBS_ATTR_CORE_OUT, 0, OPTIONAL), ATTR_DRIVER_DATA),
	  METHOD_CARRIES_COMMAND },
	{ 0 },
};

static const struct method *const core_methods[] = {
	write_methods, object_methods, context_methods, query_methods, memory_methods,
	fault_methods, NULL,
};

static const struct method *find_method(const struct method *const *tables,
					const struct attributes *attrs)
{
	for (; tables && *tables; tables++)
		for (const struct method *method = *tables; method->function; method++)
			if (method->object == attrs->object && method->id == attrs->method_id)
				return method;
	return NULL;
}

/* Libraries register the descriptor -1 to learn whether dma-buf exists. */
static bool is_dmabuf_probe(const struct command *cmd)
{
	const struct attributes *attrs = cmd->attributes;

	for (unsigned int i = 0; attrs->object == UVERBS_OBJECT_MR && i < attrs->count; i++)
		if (attrs->list[i].attr_id == UVERBS_ATTR_REG_DMABUF_MR_FD)
			return (int)attrs->list[i].data < 0;
	return false;
}

static int refuse_method(struct command *cmd)
{
	uint16_t object = cmd->attributes->object, id = cmd->attributes->method_id;

	for (size_t i = 0; i < ARRAY_SIZE(unmodelled_methods); i++) {
		if (unmodelled_methods[i].object == object && unmodelled_methods[i].id == id) {
			cmd->verb = unmodelled_methods[i].verb;
			not_modelled(cmd, unmodelled_methods[i].what);
			if (is_dmabuf_probe(cmd))
				cmd->why.kind = NOTE_ROUTINE;
			return -cmd->why.code;
		}
	}
	return refuse_as(&cmd->why, NOTE_ROUTINE, "no-such-method", EPROTONOSUPPORT,
			 "object %#x has no method %#x", object, id);
}

/* Fault rules know a verb of libibverbs by its bare name. */
static void name_command(struct command *cmd, const char *function)
{
	size_t length = strlen(cmd->library);

	if (strncmp(function, cmd->library, length) == 0)
		function += length;
	else
		cmd->library = "";
	cmd->verb = function;
}

/* The driver's own attributes may have the same ids as its data. */
static bool takes_driver_data(const struct method *method)
{
	for (const struct attr_spec *spec = method->attrs; spec && spec->type != ATTR_END; spec++)
		if (spec->is_driver_data)
			return true;
	return false;
}

static int run_with_driver_data(struct command *cmd, const struct method *method)
{
	struct buffers driver = { 0 };
	int err = load(cmd, &cmd->driver, &driver, UVERBS_ATTR_UHW_IN, UVERBS_ATTR_UHW_OUT);

	if (!err)
		err = run(cmd, method->handler, method->flags);
	return err ? err : store(cmd, &cmd->driver, UVERBS_ATTR_UHW_OUT);
}

static int invoke_method(struct command *cmd)
{
	const struct attributes *attrs = cmd->attributes;
	const struct driver *driver = cmd->dev->driver;
	const struct method *own = find_method(driver->methods, attrs);
	const struct method *method = own && own->handler ? own : find_method(core_methods, attrs);
	int err;

	if (attrs->object < FIRST_OWN_OBJECT && attrs->driver_id != driver->id)
		return refuse(&cmd->why, "wrong-driver", EINVAL,
			      "the command is for driver %u, and %s is driver %u", attrs->driver_id,
			      driver->vendor, driver->id);
	if (!method)
		return refuse_method(cmd);
	name_command(cmd, method->function);
	/* Before the handles are looked up, which would be refused as unknown. */
	if (!(method->flags & METHOD_CARRIES_COMMAND) && check_not_removed(cmd))
		return -EIO;
	err = attributes_check(cmd, method, own && own != method ? own->attrs : NULL);
	if (err)
		return err;
	return takes_driver_data(method) ? run_with_driver_data(cmd, method) :
					   run(cmd, method->handler, method->flags);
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
		if (err)
			attributes_undo(&cmd);
	}
	err = progress_end(&cmd, err);
	command_end(&cmd);
	return err;
}
