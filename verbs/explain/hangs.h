/* Why a call that the preload has seen wait for HANG_SECONDS does not return. */
#pragma once

#include "verbs/abi/context.h"
#include "verbs/preload/failed_verb.h"

static inline bool is_hang(const struct failed_verb *failed)
{
	return failed->verb >= VERB_GET_CQ_EVENT && failed->verb <= VERB_DESTROY_SRQ;
}

/* Leaves the command without a refusal if the wait may be a healthy one. */
void explain_hang(struct command *cmd, const struct failed_verb *hung);
