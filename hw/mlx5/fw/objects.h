/*
 * The firmware's records of objects. For a CQ or a QP, the core has the object and gives the
 * number, and the record is its cookie. The other kinds exist only here.
 */
#pragma once

#include <sys/queue.h>

#include "hw/mlx5/fw/firmware.h"

enum fw_kind {
	FW_EQ,
	FW_COUNTER_SET,
	FW_TRANSPORT_DOMAIN,
	FW_TIS,
	FW_TIR,
	FW_RQT,
	FW_SQ,
	FW_RQ,
	FW_FLOW_TABLE,
	FW_FLOW_GROUP,
	FW_FLOW_ENTRY,
	FW_OWN_KINDS,
	FW_CQ = FW_OWN_KINDS,
	FW_QP,
	FW_KINDS,
};

/* How many objects of a kind there can be, as the capabilities say it. */
enum {
	LOG_MAX_EQS = 7,
	MAX_COUNTER_SETS = 255,
	LOG_MAX_ETHERNET_OBJECTS = 15,
	LOG_MAX_FLOW_ENTRIES = 16,
};

/* The first member of every record. */
struct fw_object {
	LIST_ENTRY(fw_object) link;
	enum fw_kind kind;
	uint32_t number;
	owner_t owner;
	uint32_t users;
	/* Optional. It lets go of what the record holds, and must not touch another record. */
	void (*release)(struct firmware *fw, struct fw_object *object);
	struct fw_object *uses[2]; /* which cannot be destroyed before it */
};

struct fw_command;

const char *fw_kind_name(enum fw_kind kind);
void fw_objects_init(struct firmware *fw);
/* Frees every record, whatever uses it. */
void fw_objects_clear(struct firmware *fw);

/* Zeroed, and numbered if it is of the firmware's own kinds. NULL with a refusal. */
void *fw_object_new(const struct fw_command *command, enum fw_kind kind, size_t size);
void fw_object_free(struct firmware *fw, struct fw_object *object);
/* NULL if there is none. */
void *fw_object_get(const struct firmware *fw, enum fw_kind kind, uint32_t number);
/* The same, with a refusal. */
void *fw_object_find(const struct fw_command *command, enum fw_kind kind, uint32_t number);
/* Finds it, and refuses if it is in use. */
void *fw_object_find_unused(const struct fw_command *command, enum fw_kind kind, uint32_t number);
/* Frees one of the firmware's own kinds, unless it is in use. */
int fw_object_destroy(const struct fw_command *command, enum fw_kind kind, uint32_t number);

/* Makes `*reference` hold `object`, or NULL, in place of what it held. */
void fw_object_use(struct fw_object **reference, struct fw_object *object);
