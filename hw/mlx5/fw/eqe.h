/* The entries of an event queue. */
#pragma once

#include <linux/types.h>

#include "util/base.h"

enum eqe_type {
	EQE_COMPLETION = 0x00,
	EQE_PATH_MIGRATED = 0x01,
	EQE_ESTABLISHED = 0x02,
	EQE_SQ_DRAINED = 0x03,
	EQE_CQ_ERROR = 0x04,
	EQE_QP_FATAL = 0x05,
	EQE_MIGRATION_FAILED = 0x07,
	EQE_PORT_CHANGE = 0x09,
	EQE_COMMANDS = 0x0a,
	EQE_INVALID_REQUEST = 0x10,
	EQE_ACCESS_ERROR = 0x11,
	EQE_SRQ_FATAL = 0x12,
	EQE_LAST_WQE = 0x13,
	EQE_SRQ_LIMIT = 0x14,
	EQE_XRQ_ERROR = 0x18,
	EQE_DCT_DRAINED = 0x1c,
	EQE_DCT_KEY_VIOLATION = 0x1d,
};

/* The words of its data. */
enum {
	DATA_COMMAND_SLOTS = 0,
	DATA_FAILED_CQ = 0,
	DATA_CQ_SYNDROME = 2,
	DATA_PORT = 2,
	DATA_QUEUE_TYPE = 5,
	DATA_QUEUE = 6,
};

struct eqe {
	uint8_t reserved0, type, reserved2, subtype;
	uint8_t reserved4[28];
	__be32 data[7];
	uint8_t reserved60[3];
	uint8_t owner;
};

_Static_assert(sizeof(struct eqe) == 64, "an EQE has 64 bytes");
