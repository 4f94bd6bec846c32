/* The responder: executes the requests that reach a QP, and answers them. */
#pragma once

#include "hw/work.h"
#include "wire/packet.h"

struct responder {
	uint32_t expected_psn;
};
