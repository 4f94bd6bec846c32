/* The queue in guest memory by which a driver gives the firmware its commands. */
#pragma once

#include "hw/mlx5/fw/firmware.h"

#define LOG_COMMAND_SLOTS 5
#define LOG_COMMAND_STRIDE 6

/* Executes the commands in these slots, one a bit, of the queue at bus address `queue`. */
void command_queue_ring(struct firmware *fw, uint64_t queue, uint32_t slots);
