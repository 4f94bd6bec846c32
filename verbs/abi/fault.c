/* The methods behind <rnicemu/fault.h>. */
#include "hw/faults.h"
#include "verbs/abi/fault_abi.h"
#include "verbs/abi/handlers.h"
#include "verbs/kernel.h"

static int method_add(struct command *cmd)
{
	struct nic *nic = cmd->dev->nic;
	char text[FAULT_TEXT_SIZE + 1] = "";
	int err = attr_read(cmd, FAULT_ATTR_RULE, text, sizeof(text) - 1);

	if (err < 0)
		return err;
	nic_unlock(nic);
	err = cmd->dev->kernel->set_fault(nic, cmd->call->process->id, text, &cmd->why);
	nic_lock(nic);
	return err;
}

static int method_clear(struct command *cmd)
{
	faults_forget(cmd->dev->nic, cmd->call->process->id);
	return 0;
}

const struct method fault_methods[] = {
	{ FAULT_OBJECT, FAULT_METHOD_ADD, "rnicemu_fault", method_add,
	  ATTRS(ATTR_IN_BUFFER(FAULT_ATTR_RULE, 0, MANDATORY)), 0 },
	{ FAULT_OBJECT, FAULT_METHOD_CLEAR, "rnicemu_fault_clear", method_clear, NULL,
	  METHOD_DESTROYS },
	{ 0 },
};
