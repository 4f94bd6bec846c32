/* Setting fault rules, from the command line and from applications. */
#pragma once

#include "verbs/abi/command.h"
#include "verbs/kernel.h"

extern const struct method fault_methods[];

/* Whether a daemon that starts with these NICs will take the rules. */
int fault_rules_check(const char *const *texts, size_t count, const struct device_config *nics,
		      unsigned int nic_count, struct refusal *why);
/* Sets them all, or none. No NIC may be locked. */
int kernel_add_faults(struct kernel *kernel, const char *const *texts, size_t count,
		      struct refusal *why);
