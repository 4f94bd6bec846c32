/* What the vendors' kernel drivers do in the same way. */
#pragma once

#include "hw/engine/engine.h"
#include "verbs/abi/command.h"

/* Pins the page of a doorbell record, once for all the records of the context that share it. */
int record_map(struct command *cmd, struct record *record, uint64_t address, uint32_t size);
/* Does nothing to an empty one. */
void record_unmap(struct record *record);

/*
 * Runs what has been posted to `qp_rings` on a privileged QP, which lasts as long as this call and
 * completes into the one entry of `cq_rings`. If it fails, the reason is explained.
 */
int run_kernel_qp(struct command *cmd, void *qp_rings, void *cq_rings);
