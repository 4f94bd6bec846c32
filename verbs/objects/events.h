/* Completion channels and asynchronous event files, and the NIC's events that fill them. */
#pragma once

#include "verbs/abi/command.h"

extern const struct front_end_ops uverbs_front_end;

/* Gives its descriptor to the call, for 32 bits at `address`. The file has the one reference. */
int event_file_new(struct command *cmd, enum file_kind kind, uint64_t address,
		   struct event_file **events);
/* NULL unless `fd` is a completion channel of the command's NIC. */
struct event_file *comp_channel_find(struct command *cmd, int fd);
struct event_file *event_file_get(struct event_file *events);
void event_file_put(struct event_file *events);
/* Discards the unread events of an object that is going away, and returns how many. */
uint32_t event_file_forget(struct event_file *events, uint64_t user_handle);
