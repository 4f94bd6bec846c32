#include "tools/lib/rnicemu/fault.h"

#include <string.h>

#include "tools/lib/call.h"
#include "verbs/abi/fault_abi.h"

int rnicemu_fault(struct ibv_context *context, const char *rule)
{
	return device_call(context, FAULT_OBJECT, FAULT_METHOD_ADD, rule, strlen(rule), NULL, 0);
}

int rnicemu_fault_clear(struct ibv_context *context)
{
	return device_call(context, FAULT_OBJECT, FAULT_METHOD_CLEAR, NULL, 0, NULL, 0);
}
