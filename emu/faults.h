/* The one way to set fault rules, for --fault, `rnicemu fault` and applications alike. */
#pragma once

#include "hw/nic.h"

struct fault_target {
	const char *name;
	struct nic
		*nic; /* NULL to learn only whether a new NIC of that name would take the rules */
};

/*
 * Sets all the rules, each on the targets that it is for, or refuses before it sets any. With an
 * `owner`, they watch that client's work. On the control thread, with no NIC locked.
 */
int faults_set(const struct fault_target *targets, unsigned int target_count, owner_t owner,
	       const char *const *texts, size_t count, struct refusal *why);

struct daemon;

/* The same for one rule of one client. */
int client_set_fault(struct nic *nic, owner_t owner, const char *text, struct refusal *why);
/* The same on every NIC of the daemon, for no owner. */
int daemon_set_faults(struct daemon *daemon, const char *const *texts, size_t count,
		      struct refusal *why);
/* Whether the rules that have been set so far could have caused a line of this name. */
bool faults_can_cause(const char *name);
