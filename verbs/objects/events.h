/* What the kernel half does with the NIC's events. */
#pragma once

#include "hw/nic.h"

extern const struct front_end_ops uverbs_front_end;
