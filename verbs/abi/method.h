/*
 * The description of a native ioctl method. Before its handler runs, the dispatcher checks each
 * attribute against it as Linux does, so a handler may take mandatory attributes for granted.
 */
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>

#include "verbs/abi/command.h"

enum attr_type {
	ATTR_END,
	ATTR_INPUT,
	ATTR_OUTPUT,
	ATTR_HANDLE,	 /* of an object that must exist */
	ATTR_NEW_HANDLE, /* see attr_set_handle() */
	ATTR_DESCRIPTOR, /* the handler looks it up, or makes it */
};

enum attr_need {
	OPTIONAL,
	MANDATORY,
};

struct attr_spec {
	enum attr_type type;
	uint16_t id;
	enum attr_need need;
	uint16_t min_length, max_length;
	bool may_grow; /* a newer caller's longer struct will do, if what it adds as input is zero
			*/
	bool is_driver_data;
	enum object_type object;
};

/* OBJECT_TYPES, in a handle's description, stands for any type. */
// clang-format off
#define ATTRS(...) (const struct attr_spec[]){ __VA_ARGS__, { .type = ATTR_END } }
#define ATTR_SIZED(kind, id_, min, max, need_) \
	{ .type = (kind), .id = (id_), .need = (need_), .min_length = (min), .max_length = (max) }
#define ATTR_STRUCT(kind, id_, min, type_, need_) \
	{ .type = (kind), .id = (id_), .need = (need_), .min_length = (min), \
	  .max_length = sizeof(type_), .may_grow = true }
#define ATTR_OBJECT(id_, object_, need_) \
	{ .type = ATTR_HANDLE, .id = (id_), .need = (need_), .object = (object_) }
#define ATTR_NEW(id_, object_) \
	{ .type = ATTR_NEW_HANDLE, .id = (id_), .need = MANDATORY, .object = (object_) }
/* The driver's request and response, which become cmd->driver. */
#define ATTR_DRIVER_DATA \
	{ .type = ATTR_INPUT, .id = UVERBS_ATTR_UHW_IN, .max_length = UINT16_MAX, \
	  .is_driver_data = true }, \
	ATTR_OUT_BUFFER(UVERBS_ATTR_UHW_OUT, 0, OPTIONAL)
// clang-format on
#define ATTR_IN(id, type, need) ATTR_SIZED(ATTR_INPUT, id, sizeof(type), sizeof(type), need)
#define ATTR_OUT(id, type, need) ATTR_SIZED(ATTR_OUTPUT, id, sizeof(type), sizeof(type), need)
#define ATTR_IN_BUFFER(id, min, need) ATTR_SIZED(ATTR_INPUT, id, min, UINT16_MAX, need)
#define ATTR_OUT_BUFFER(id, min, need) ATTR_SIZED(ATTR_OUTPUT, id, min, UINT16_MAX, need)
#define ATTR_CONST(id, need) ATTR_IN(id, uint64_t, need)
#define ATTR_FLAGS(id, need) ATTR_SIZED(ATTR_INPUT, id, sizeof(uint32_t), sizeof(uint64_t), need)
#define ATTR_FD(id, need) ATTR_SIZED(ATTR_DESCRIPTOR, id, 0, 0, need)

enum method_flags {
	METHOD_DESTROYS = 1 << 0, /* so it works on a dead device */
	METHOD_NEEDS_NO_CONTEXT = 1 << 1,
	METHOD_CARRIES_COMMAND = 1 << 2, /* whose own flags count instead */
};

/* A verb in its write() form. */
struct write_command {
	uint32_t number;
	const char *verb;
	int (*handler)(struct command *cmd);
	uint16_t min_in, known_in, min_out;
	unsigned int flags; /* enum method_flags */
};

#define EXTENDED_COMMAND(NAME) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##NAME)

/* Objects from this number on are rnicemu's own, and the same for every driver. */
#define FIRST_OWN_OBJECT 0x1f00

/*
 * A table of methods ends with a zeroed entry. A driver's entry that has no handler adds its
 * attributes to the core's method of the same number.
 */
struct method {
	uint16_t object, id;
	const char *function; /* that the application called */
	int (*handler)(struct command *cmd);
	const struct attr_spec *attrs; /* NULL if the handler looks at none, so that any will do */
	unsigned int flags;
};

/*
 * For handlers. An attribute that the method does not describe is never present. Reading or
 * writing one that is absent gives an explained -EINVAL.
 */
bool attr_present(const struct command *cmd, uint16_t id);
/* 0 if it is absent. */
size_t attr_length(const struct command *cmd, uint16_t id);
/* Returns the attribute's length, which may not exceed `size`; the rest of `buf` is zeroed. */
int attr_read(struct command *cmd, uint16_t id, void *buf, size_t size);
/* Cut or zero-padded to the caller's length. */
int attr_write(struct command *cmd, uint16_t id, const void *buf, size_t size);
int attr_write_u32(struct command *cmd, uint16_t id, uint32_t value);
/* A handle, a descriptor, or an input of up to 8 bytes; 0 if it is absent. */
uint64_t attr_value(const struct command *cmd, uint16_t id);
/* The object that a handle names; NULL if the attribute is absent. */
void *attr_object(const struct command *cmd, uint16_t id);
/* Flags, of which only `known` may be set; 0 if the attribute is absent. */
int attr_flags(struct command *cmd, uint16_t id, uint32_t known, uint32_t *flags);
/* Gives the caller the handle of a new object, which is destroyed if the call then fails. */
void attr_set_handle(struct command *cmd, uint16_t id, uint32_t handle);
/* Both adds a new object and gives the caller its handle. If that fails, it is destroyed. */
int uobject_publish(struct command *cmd, struct uobject *object, enum object_type type,
		    uint16_t id);
/* Where a new descriptor goes, in 64 bits, for call_give_fd(). */
uint64_t attr_address(const struct command *cmd, uint16_t id);

/* The handler of a method whose first attribute is the handle of an object to destroy. */
int method_destroy(struct command *cmd);
/* The entry of such a method that has no other attribute. */
// clang-format off
#define DESTROYER(object, method, function, handle, type) \
	{ object, method, function, method_destroy, ATTRS(ATTR_OBJECT(handle, type, MANDATORY)), \
	  METHOD_DESTROYS }
// clang-format on
