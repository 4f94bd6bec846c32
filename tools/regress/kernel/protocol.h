/*
 * What `rnicemu regress --kernel` and its program in a guest say to each other.
 *
 *	rnicemu-regress-guest list
 *	rnicemu-regress-guest serve SUITE_PROGRAM SECONDS [NAME=VALUE]...
 *
 * `list` runs anywhere. After a case's --nic keys, its line may have a space and words for the
 * kernel's command line. `serve` reads the name of a case, its own or the suite's, from standard
 * input, runs it, and goes on until the input ends. The variables are for the suite's program. Both
 * use the suite's tags, and these.
 */
#pragma once

#include "tools/regress/protocol.h"

#define GUEST_PROGRAM "rnicemu-regress-guest"

#define TAG_READY "ready: "   /* the kernel's release */
#define TAG_KERNEL "kernel: " /* a line of its log */
#define TAG_ENDED "ended: "   /* the case's wait status */
/* Asks for a fault rule to be set, or for all to be cleared. The answer is a line with the hits. */
#define TAG_FAULT "fault: "
#define CLEAR_FAULTS "clear"
