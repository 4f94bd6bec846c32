/* A command's refusals. */
#include <stdio.h>

#include "hw/fault/match.h"
#include "verbs/abi/command.h"

static PRINTF(4, 0) int vrefuse(struct command *cmd, enum note_kind kind, int error,
				const char *format, va_list args)
{
	char verb[48];

	snprintf(verb, sizeof(verb), "%s%s", cmd->library, cmd->verb);
	nic_vexplain(&cmd->dev->nic, cmd->call->process->id, kind, verb, format, args);
	return -error;
}

int refuse(struct command *cmd, int error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error = vrefuse(cmd, NOTE_MISTAKE, error, format, args);
	va_end(args);
	return error;
}

int refuse_as(struct command *cmd, enum note_kind kind, int error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	error = vrefuse(cmd, kind, error, format, args);
	va_end(args);
	return error;
}

int not_modelled(struct command *cmd, const char *what)
{
	return refuse_as(cmd, NOTE_NOT_MODELLED, EOPNOTSUPP, "%s is not modelled", what);
}

int refuse_exhausted(struct command *cmd, const char *name, uint32_t limit)
{
	return refuse(cmd, ENOMEM, "%s has reached its %s of %u", cmd->model->title, name, limit);
}

int require_feature(struct command *cmd, unsigned int feature, const char *what)
{
	if (cmd->model->features & feature)
		return 0;
	return refuse(cmd, EOPNOTSUPP, "%s has no %s", cmd->model->title, what);
}

int check_port(struct command *cmd, unsigned int port)
{
	return port == 1 ? 0 : refuse(cmd, EINVAL, "there is no port %u; the only one is 1", port);
}

int check_fault_rules(struct command *cmd)
{
	struct nic *nic = &cmd->dev->nic;
	int error = nic->faults ? fault_verb(nic, cmd->call->process->id, cmd->verb) : 0;

	return error ? refuse(cmd, error, "a fault rule fails this call with %s",
			      strerrorname_np(error)) :
		       0;
}
