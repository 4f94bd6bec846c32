/* A command's refusals. */
#include <linux/capability.h>

#include <stdio.h>

#include "hw/faults.h"
#include "verbs/abi/command.h"

void command_report(struct command *cmd, const struct refusal *why)
{
	char verb[48];

	snprintf(verb, sizeof(verb), "%s%s", cmd->library, cmd->verb);
	nic_report(cmd->dev->nic, cmd->call->process->id, verb, why);
}

int not_modelled(struct command *cmd, const char *what)
{
	return refuse_as(&cmd->why, NOTE_NOT_MODELLED, "not-modelled", EOPNOTSUPP,
			 "%s is not modelled", what);
}

int refuse_exhausted(struct command *cmd, const char *name, uint32_t limit)
{
	return refuse(&cmd->why, "limit-reached", ENOMEM, "%s has reached its %s of %u",
		      cmd->model->title, name, limit);
}

int require_feature(struct command *cmd, unsigned int feature, const char *what)
{
	return model_require(cmd->model, feature, what, &cmd->why);
}

int check_port(struct command *cmd, unsigned int port)
{
	return port == 1 ? 0 :
			   refuse(&cmd->why, "no-such-port", EINVAL,
				  "there is no port %u; the only one is 1", port);
}

int check_fault_rules(struct command *cmd)
{
	return fault_call(cmd->dev->nic, cmd->call->process->id, cmd->verb, &cmd->why);
}

int require_net_raw(struct command *cmd, const char *what)
{
	if (process_has_capability(cmd->call->process, CAP_NET_RAW))
		return 0;
	return refuse(&cmd->why, "needs-cap-net-raw", EPERM,
		      "%s needs CAP_NET_RAW; run the program under `unshare -Ur`", what);
}
