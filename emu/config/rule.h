/* The text after --fault: FAULT[=VALUE][,key=value]... */
#pragma once

#include "hw/faults.h"

/* -EINVAL, with a reason that quotes the rule and names the bad word. */
int fault_rule_parse(const char *text, struct fault_rule *rule, struct refusal *why);
/* Starts the reason as fault_rule_parse() does, and returns -EINVAL. */
int fault_rule_refuse(const struct fault_rule *rule, struct refusal *why, const char *format, ...)
	PRINTF(3, 4);
