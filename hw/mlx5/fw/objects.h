/*
 * The firmware's records of objects. The first kinds exist only here. For the others the core has
 * the object and gives the number, and a record holds what else a command has said of it.
 */
#pragma once

#include <sys/queue.h>

#include "hw/mlx5/fw/firmware.h"
#include "hw/mlx5/fw/ifc.h"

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
	FW_FLOW_COUNTER,
	FW_UCTX,
	FW_UMEM,
	FW_RESERVED_QPN,
	FW_SCHEDULING_ELEMENT,
	FW_AV_MAPPING,
	FW_OWN_KINDS,
	FW_CQ = FW_OWN_KINDS,
	FW_QP,
	FW_SRQ,
	FW_MKEY, /* by its index */
	FW_PD,
	FW_XRCD,
	FW_UAR,
	FW_KINDS,
};

/* How many objects of a kind there can be, as the capabilities say it. */
enum {
	LOG_MAX_EQS = 7,
	MAX_COUNTER_SETS = 255,
	LOG_MAX_ETHERNET_OBJECTS = 15,
	MAX_FLOW_COUNTERS = UINT16_MAX,
	LOG_MAX_UCTXS = 16,
	LOG_MAX_UMEMS = 20,
};

/* In a command, it stands for the kernel, as 0 does. */
#define UID_SHARED 0xffff

/* The first member of every record. */
struct fw_object {
	enum fw_kind kind;
	uint32_t number;
	LIST_ENTRY(fw_object) link;
	owner_t owner;
	uint16_t uid; /* the user context that it belongs to, or 0 */
	bool is_indexed;
	uint32_t users;
	/* Optional. It lets go of what the record holds, and must not touch another record. */
	void (*release)(struct firmware *fw, struct fw_object *object);
	/* These cannot be destroyed before it. */
	struct fw_object *uses[2];
	struct fw_object *buffer_umem, *record_umem;
};

struct fw_command;

const char *fw_kind_name(enum fw_kind kind);
void fw_objects_init(struct firmware *fw);
/* Frees every record, whatever uses it. */
void fw_objects_clear(struct firmware *fw);

/* Zeroed, and numbered if it is of the firmware's own kinds. NULL with a refusal. */
void *fw_object_new(const struct fw_command *command, enum fw_kind kind, size_t size);
/* For the other kinds, once the core has given it its number. */
int fw_object_index(const struct fw_command *command, struct fw_object *object);
/* Does nothing with NULL. */
void fw_object_free(struct firmware *fw, struct fw_object *object);
/* NULL if there is none. */
void *fw_object_get(const struct firmware *fw, enum fw_kind kind, uint32_t number);

/*
 * Refuses unless the object exists, and the command is the kernel's or of its user context. `field`
 * is where the command names it, or NULL for the object that the command is about.
 */
int fw_reach(const struct fw_command *command, enum fw_kind kind, uint32_t number,
	     const char *field);
#define FW_REACH(command, kind, layout, bytes, field) \
	fw_reach(command, kind, IFC_GET(layout, bytes, field), #field)
/* The record of one of the firmware's own kinds, after fw_reach(). NULL with a refusal. */
void *fw_object_find(const struct fw_command *command, enum fw_kind kind, uint32_t number,
		     const char *field);
#define FW_FIND(command, kind, layout, bytes, field) \
	fw_object_find(command, kind, IFC_GET(layout, bytes, field), #field)
/* Frees one of the firmware's own kinds, unless it is in use. */
int fw_object_destroy(const struct fw_command *command, enum fw_kind kind, uint32_t number);

/* Makes `*reference` hold `object`, or NULL, in place of what it held. */
void fw_object_use(struct fw_object **reference, struct fw_object *object);
