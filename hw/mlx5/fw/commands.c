/* Finding a command's handler, and turning its refusal into a status and a line. */
#include "hw/mlx5/fw/commands.h"

#include <inttypes.h>

static const struct command_kind {
	const char *name;
	fw_handler *handler;
	uint16_t opcode;
	uint16_t in_size, out_size;
	enum fw_stage stage;
} kinds[] = {
#define COMMAND(name, opcode, layout, handler, stage) \
	{ #name, handler, opcode, IFC_BITS_##layout##_in / 8, IFC_BITS_##layout##_out / 8, stage },
#include "hw/mlx5/fw/commands.def"
#undef COMMAND
};

static const struct command_kind *find_kind(uint16_t opcode)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kinds[i].opcode == opcode)
			return &kinds[i];
	return NULL;
}

static enum fw_status status_of(const struct refusal *why)
{
	static const struct {
		const char *name;
		enum fw_status status;
	} causes[] = {
		{ "unknown-command", STATUS_BAD_OPCODE },
		{ "command-op-mod", STATUS_BAD_OPCODE },
		{ "command-too-early", STATUS_BAD_SYSTEM_STATE },
		{ "command-too-late", STATUS_BAD_SYSTEM_STATE },
		{ "command-input-length", STATUS_BAD_INPUT_LENGTH },
		{ "command-output-length", STATUS_BAD_OUTPUT_LENGTH },
		{ "no-such-object", STATUS_BAD_RESOURCE },
		{ "other-context", STATUS_BAD_RESOURCE },
		{ "no-such-key", STATUS_BAD_RESOURCE },
		{ "queue-state", STATUS_BAD_RESOURCE_STATE },
		{ "gid-index-range", STATUS_BAD_INDEX },
		{ "no-such-transition", STATUS_BAD_QP_STATE },
		{ "resize-too-small", STATUS_TOO_MANY_CQES },
	};

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (!strcmp(causes[i].name, why->name))
			return causes[i].status;
	switch (why->code) {
	case ENOMEM:
		return STATUS_LIMIT_EXCEEDED;
	case EBUSY:
		return STATUS_RESOURCE_BUSY;
	case EIO:
		return STATUS_INTERNAL_ERROR;
	default:
		return STATUS_BAD_PARAMETER;
	}
}

/* One number for each cause, which pairs the driver's message with our line. This is FNV-1a. */
static uint32_t syndrome_of(const struct refusal *why)
{
	uint32_t hash = 0x811c9dc5;

	for (const char *c = why->name; *c; c++)
		hash = (hash ^ (uint8_t)*c) * 0x01000193;
	return hash >> 8;
}

static int run(const struct command_kind *kind, const struct fw_command *command)
{
	struct refusal *why = command->why;
	enum fw_stage stage = command->fw->stage;

	if (command->nic->dead && !command->caller->cleans_up)
		return refuse_as(why, NOTE_ROUTINE, "device-failed", EIO, "the device has failed");
	if (!kind)
		return refuse_as(why, NOTE_NOT_MODELLED, "unknown-command", EOPNOTSUPP,
				 "opcode %#x is unknown, or not modelled", command->opcode);
	if (stage < kind->stage)
		return refuse(why, "command-too-early", EINVAL, "%s must come first",
			      stage == STAGE_DISABLED ? "ENABLE_HCA" : "INIT_HCA");
	if (command->in_size < kind->in_size)
		return refuse(why, "command-input-length", EINVAL,
			      "its input has %zu bytes, and needs %u", command->in_size,
			      kind->in_size);
	if (command->out_size < kind->out_size && command->opcode != OP_QUERY_HCA_CAP)
		return refuse(why, "command-output-length", EINVAL,
			      "its output has room for %zu bytes, and needs %u", command->out_size,
			      kind->out_size);
	if (command->uid && !fw_object_get(command->fw, FW_UCTX, command->uid))
		return refuse(why, "no-such-object", EINVAL, "uid: there is no user context %#x",
			      command->uid);
	if (!command->caller->cleans_up && fw_check_fault_rules(command))
		return fw_refused(command);
	return kind->handler(command);
}

const char *fw_command_name(const struct fw_command *command)
{
	const struct command_kind *kind = find_kind(command->opcode);

	return kind ? kind->name : "a firmware command";
}

int fw_execute(struct firmware *fw, const struct fw_caller *caller, const uint8_t *in,
	       size_t in_size, uint8_t *out, size_t out_size, struct refusal *why)
{
	uint16_t uid = IFC_GET(general_obj_in_cmd_hdr, in, uid);
	const struct fw_command command = {
		.fw = fw,
		.nic = fw->nic,
		.caller = caller,
		.opcode = IFC_GET(nop_in, in, opcode),
		.op_mod = IFC_GET(nop_in, in, op_mod),
		.uid = uid == UID_SHARED ? 0 : uid,
		.in = in,
		.in_size = in_size,
		.out = out,
		.out_size = out_size,
		.why = why,
	};

	if (!run(find_kind(command.opcode), &command))
		return 0;
	memset(out, 0, out_size);
	IFC_SET(nop_out, out, status, status_of(why));
	IFC_SET(nop_out, out, syndrome, syndrome_of(why));
	return refusal_prefix(why, "%s failed with status %#x, syndrome %#x: ",
			      fw_command_name(&command), status_of(why), syndrome_of(why));
}

int fw_check_kernels(const struct fw_command *command, const char *what)
{
	if (!command->uid)
		return 0;
	return refuse(command->why, "kernel-only", EPERM, "%s is for the kernel alone", what);
}

int fw_not_modelled(const struct fw_command *command, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vrefuse(command->why, NOTE_NOT_MODELLED, "not-modelled", EOPNOTSUPP, format, args);
	va_end(args);
	return refusal_append(command->why, " is not modelled");
}

int fw_check_unmodelled(const struct fw_command *command, const uint8_t *context,
			const struct field *fields)
{
	for (const struct field *field = fields; field->name; field++)
		if (field_get_be(context, *field))
			return fw_not_modelled(command, "%s = %u", field->name,
					       field_get_be(context, *field));
	return 0;
}

int fw_refuse_op_mod(const struct fw_command *command)
{
	return refuse(command->why, "command-op-mod", EINVAL, "it has no op_mod %#x",
		      command->op_mod);
}

int fw_check_list(const struct fw_command *command, const uint8_t *list, uint64_t count,
		  size_t size)
{
	size_t held = (command->in + command->in_size - list) / size;

	if (count <= held)
		return 0;
	return refuse(command->why, "command-input-length", EINVAL,
		      "it announces a list of %" PRIu64 " entries, and its input holds %zu", count,
		      held);
}
