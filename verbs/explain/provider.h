/*
 * Why a provider refused a call without asking the kernel. These work its checks out afresh, only
 * to word a line: they decide no result. tests/verbs/explain/numbers.c holds them to the provider.
 */
#pragma once

#include "verbs/abi/command.h"
#include "verbs/preload/failed_verb.h"

/*
 * Each leaves a refusal in cmd->why and returns non-zero; or returns 0, and leaves it to the code
 * that knows only the queue's own limits. `qp` is the one that was posted to, or NULL.
 */
int libmlx5_explain(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp);
int libhns_explain(struct command *cmd, const struct failed_verb *failed, const struct uqp *qp);
