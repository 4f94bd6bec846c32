/* /dev/infiniband/uverbsN. */
#pragma once

#include "verbs/abi/command.h"

/* Gives the call a new file, which GET_CONTEXT makes a context. */
int context_open(struct call *call, struct device *dev);
/* Gives the call the memfd with the bell page. */
int context_bells(struct file *file, struct call *call);

/* Locks the NIC, and lets it catch up with what the context has posted. */
struct command command_begin(struct file *file, struct call *call, const char *verb);
void command_end(struct command *cmd);

int context_ioctl(struct file *file, struct call *call, uint64_t argument);
/* Explains the struct failed_verb at `address`. */
int context_explain(struct file *file, struct call *call, uint64_t address);
/* Fails if a fault rule fails this call of a posting verb. */
int context_posting(struct file *file, struct call *call, uint64_t verb);
