/* /dev/infiniband/uverbsN. */
#pragma once

#include "verbs/abi/command.h"

/* Gives the call a new file, which GET_CONTEXT makes a context. */
int context_open(struct call *call, struct device *dev);
/* Gives the call the memfd with the doorbell page and the UAR, and returns its size. */
int64_t context_doorbell_page(struct file *file, struct call *call);
/* Empties the doorbell page's queue. */
int context_drain(struct file *file, struct call *call);
/* The program is to write the doorbells of that enum doorbell_kind by itself. */
int context_raw_queue(struct file *file, struct call *call, uint32_t kind, uint32_t handle);

/* Locks the NIC, and lets it catch up with what the context has posted. */
struct command command_begin(struct file *file, struct call *call, const char *verb);
void command_end(struct command *cmd);

int context_ioctl(struct file *file, struct call *call, uint64_t argument);
/* Explains the struct failed_verb at `address`. */
int context_explain(struct file *file, struct call *call, uint64_t address);
/* Fails if a fault rule fails this call of a posting verb. */
int context_posting(struct file *file, struct call *call, uint64_t verb);
