/* Regions, windows and fast registration, as the rest of the kernel half sees them. */
#pragma once

#include "verbs/abi/method.h"

void device_memory_init(struct device *dev);
void device_memory_fini(struct device *dev);

int cmd_reg_mr(struct command *cmd);
int cmd_rereg_mr(struct command *cmd);
int cmd_dereg_mr(struct command *cmd);
int cmd_alloc_mw(struct command *cmd);
int cmd_dealloc_mw(struct command *cmd);
extern const struct method memory_methods[];

/* For front_end_ops. */
int region_page_fault(void *front_end, void *cookie, const struct page_request *request,
		      uint64_t *bus, struct refusal *why);
