/* The layouts of firmware commands, under the names that Linux's mlx5_ifc.h gives them. */
#pragma once

#include "util/field.h"

enum {
#define LAYOUT(layout, bits) IFC_BITS_##layout = (bits),
#define FIELD(layout, field, offset, bits) \
	IFC_OFFSET_##layout##_##field = (offset), IFC_WIDTH_##layout##_##field = (bits),
#define LIST(layout, field, offset) IFC_OFFSET_##layout##_##field = (offset),
#include "hw/mlx5/fw/devx/layouts.def"
#include "hw/mlx5/fw/layouts.def"
#undef LIST
#undef LAYOUT
#undef FIELD
};

enum fw_opcode {
#define COMMAND(name, opcode, layout, handler, stage) OP_##name = (opcode),
#include "hw/mlx5/fw/commands.def"
#undef COMMAND
};

/* In bytes, without any list that follows. */
#define IFC_SIZE(layout) (IFC_BITS_##layout / 8)
/* Where a field that is a layout, a list or a string of bytes starts. */
#define IFC_AT(layout, bytes, field) ((bytes) + IFC_OFFSET_##layout##_##field / 8)

/* Bits are counted from the top of each big-endian word. */
#define IFC_INITIALIZER(name, offset, width)                                                 \
	{                                                                                    \
		name, (offset) / 32, 31 - (offset) % 32, 32 - (offset) % 32 - MIN(width, 32) \
	}
#define IFC_FIELD(layout, name) \
	IFC_INITIALIZER(#name, IFC_OFFSET_##layout##_##name, IFC_WIDTH_##layout##_##name)

#define IFC_GET(layout, bytes, name) field_get_be(bytes, (struct field)IFC_FIELD(layout, name))
#define IFC_SET(layout, bytes, name, value) \
	field_set_be(bytes, (struct field)IFC_FIELD(layout, name), value)
#define IFC_GET64(layout, bytes, name) field_get_be64(bytes, (struct field)IFC_FIELD(layout, name))
#define IFC_SET64(layout, bytes, name, value) \
	field_set_be64(bytes, (struct field)IFC_FIELD(layout, name), value)

enum general_object_type {
	OBJECT_TYPE_SCHEDULING_ELEMENT = 0x26,
	OBJECT_TYPE_RESERVED_QPN = 0x2c,
	OBJECT_TYPE_AV_QP_MAPPING = 0x3a,
};

/* The table of rates that an SQ can be held to. They are in kbit/s, and entry 0 is no limit. */
enum {
	RATE_LIMITS = 128,
	MIN_RATE_LIMIT = 1,
	MAX_RATE_LIMIT = 100000000,
};

/* A key's, in two fields of its context. */
enum access_mode {
	MODE_PHYSICAL,
	MODE_MTT,
	MODE_KLM,
	MODE_KSM, /* a KLM list whose entries all have one size */
	MODE_MEMIC = 5,
};

/* The states of an SQ or an RQ, and the kind of ring that they have. */
enum wq_state {
	WQ_RESET = 0,
	WQ_READY = 1,
	WQ_FAILED = 3,
};

enum wq_type {
	WQ_LINKED_LIST,
	WQ_CYCLIC,
};

/* Of flow tables and TIRs. */
enum {
	TABLE_NIC_RECEIVE = 0,
	TABLE_NIC_TRANSMIT = 1,
	TABLE_TYPES = 2,
	CRITERIA_OUTER_HEADERS = 1 << 0,
	MISS_DEFAULT = 0,
	MISS_TO_TABLE = 1,
	ENTRY_CREATE = 0,
	ENTRY_MODIFY = 1,
	ACTION_ALLOW = 1 << 0,
	ACTION_DROP = 1 << 1,
	ACTION_FORWARD = 1 << 2,
	ACTION_COUNT = 1 << 3,
	DESTINATION_TABLE = 1,
	DESTINATION_TIR = 2,
	DISPATCH_DIRECT = 0,
	DISPATCH_INDIRECT = 1,
	SELF_LOOPBACK_UNICAST = 1 << 0,
	SELF_LOOPBACK_MULTICAST = 1 << 1,
	SQ_CHANGE_RATE_LIMIT = 1 << 0,
	SQ_CHANGE_QUEUE_GROUP = 1 << 2,
	RQ_CHANGE_VLAN_STRIPPING = 1 << 1,
	RQ_CHANGE_COUNTER_SET = 1 << 3,
};

enum hash_function {
	HASH_NONE,
	HASH_XOR8,
	HASH_TOEPLITZ,
};

#define TOEPLITZ_KEY_SIZE 40
/* Of the outer headers, which are all that a flow entry can match. */
#define MATCH_SIZE IFC_SIZE(fte_match_set_lyr_2_4)

/* What the capabilities say of Ethernet objects. */
enum {
	LOG_MAX_WQ_SIZE = 15,
	LOG_MAX_RQT_SIZE = 11,
	LOG_MAX_LSO = 18,
	LOG_MAX_FLOW_TABLE_SIZE = 24,
	LOG_MAX_DESTINATIONS = 6,
	LOG_MAX_FLOW_ENTRIES = 16,
};

/* Of device memory, in the units in which it is allocated. */
#define LOG_MAX_DM_ALIGNMENT 6

/* Page sizes are given as a shift from this one. A UAR is one such page. */
#define ADAPTER_PAGE_SHIFT 12

enum fw_status {
	STATUS_OK = 0,
	STATUS_INTERNAL_ERROR = 0x1,
	STATUS_BAD_OPCODE = 0x2,
	STATUS_BAD_PARAMETER = 0x3,
	STATUS_BAD_SYSTEM_STATE = 0x4,
	STATUS_BAD_RESOURCE = 0x5,
	STATUS_RESOURCE_BUSY = 0x6,
	STATUS_LIMIT_EXCEEDED = 0x8,
	STATUS_BAD_RESOURCE_STATE = 0x9,
	STATUS_BAD_INDEX = 0xa,
	STATUS_BAD_QP_STATE = 0x10,
	STATUS_TOO_MANY_CQES = 0x40,
	STATUS_BAD_INPUT_LENGTH = 0x50,
	STATUS_BAD_OUTPUT_LENGTH = 0x51,
};
