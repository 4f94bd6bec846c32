/* The layouts of firmware commands, under the names that Linux's mlx5_ifc.h gives them. */
#pragma once

#include "util/field.h"

enum {
#define LAYOUT(layout, bits) IFC_BITS_##layout = (bits),
#define FIELD(layout, field, offset, bits) \
	IFC_OFFSET_##layout##_##field = (offset), IFC_WIDTH_##layout##_##field = (bits),
#define LIST(layout, field, offset) IFC_OFFSET_##layout##_##field = (offset),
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
