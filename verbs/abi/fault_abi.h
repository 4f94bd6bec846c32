/* The ioctl methods behind <rnicemu/fault.h>, numbered far from those of any real driver. */
#pragma once

enum {
	FAULT_OBJECT = 0x1ffa,
	FAULT_METHOD_ADD = 0x1000,
	FAULT_METHOD_CLEAR,
	FAULT_ATTR_RULE = 0, /* its text, without a NUL */
};
