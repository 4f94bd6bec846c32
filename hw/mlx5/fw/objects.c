#include "hw/mlx5/fw/objects.h"

#include <search.h>
#include <stdlib.h>

#include "hw/core/objects.h"
#include "hw/mlx5/fw/commands.h"
#include "util/shortage.h"

#define MAX_ETHERNET_OBJECTS (1U << LOG_MAX_ETHERNET_OBJECTS)
/* A doorbell names an SQ as it names a QP, so SQs take numbers that no QP reaches. */
#define FIRST_SQ (QUEUE_NUMBERS - 2 * MAX_ETHERNET_OBJECTS)
#define FIRST_RQ (FIRST_SQ - MAX_ETHERNET_OBJECTS)
#define RESERVED_QPNS (1U << 20)
#define MAX_SCHEDULING_ELEMENTS 1024
#define MAX_AV_MAPPINGS (1U << 20)

static const struct {
	const char *name;
	uint32_t first, limit;
} kinds[FW_KINDS] = {
	[FW_EQ] = { "EQ", 1, 1U << LOG_MAX_EQS },
	[FW_COUNTER_SET] = { "counter set", 1, MAX_COUNTER_SETS },
	[FW_TRANSPORT_DOMAIN] = { "transport domain", 1, MAX_ETHERNET_OBJECTS },
	[FW_TIS] = { "TIS", 1, MAX_ETHERNET_OBJECTS },
	[FW_TIR] = { "TIR", 1, MAX_ETHERNET_OBJECTS },
	[FW_RQT] = { "RQT", 1, MAX_ETHERNET_OBJECTS },
	[FW_SQ] = { "SQ", FIRST_SQ, MAX_ETHERNET_OBJECTS },
	[FW_RQ] = { "RQ", FIRST_RQ, MAX_ETHERNET_OBJECTS },
	[FW_FLOW_TABLE] = { "flow table", 1, MAX_ETHERNET_OBJECTS },
	[FW_FLOW_GROUP] = { "flow group", 1, MAX_ETHERNET_OBJECTS },
	[FW_FLOW_ENTRY] = { "flow entry", 1, 1U << LOG_MAX_FLOW_ENTRIES },
	[FW_FLOW_COUNTER] = { "flow counter", 1, MAX_FLOW_COUNTERS },
	[FW_UCTX] = { "user context", 1, UID_SHARED - 1 },
	[FW_UMEM] = { "umem", 1, 1U << LOG_MAX_UMEMS },
	[FW_RESERVED_QPN] = { "reserved QP number", FIRST_RQ - RESERVED_QPNS, RESERVED_QPNS },
	[FW_SCHEDULING_ELEMENT] = { "scheduling element", 1, MAX_SCHEDULING_ELEMENTS },
	[FW_AV_MAPPING] = { "mapping of an address", 1, MAX_AV_MAPPINGS },
	[FW_CQ] = { .name = "CQ" },
	[FW_QP] = { .name = "QP" },
	[FW_SRQ] = { .name = "SRQ" },
	[FW_MKEY] = { .name = "key with index" },
	[FW_PD] = { .name = "PD" },
	[FW_XRCD] = { .name = "XRC domain" },
	[FW_UAR] = { .name = "UAR" },
};

const char *fw_kind_name(enum fw_kind kind)
{
	return kinds[kind].name;
}

void fw_objects_init(struct firmware *fw)
{
	for (enum fw_kind kind = 0; kind < FW_OWN_KINDS; kind++)
		id_table_init(&fw->tables[kind], kinds[kind].first, kinds[kind].limit);
}

static int compare_records(const void *left, const void *right)
{
	const struct fw_object *a = left, *b = right;

	if (a->kind != b->kind)
		return (int)a->kind - (int)b->kind;
	return (a->number > b->number) - (a->number < b->number);
}

static void leave_record(void *object)
{
}

void fw_objects_clear(struct firmware *fw)
{
	struct fw_object *object = LIST_FIRST(&fw->objects), *next;

	tdestroy(fw->records, leave_record);
	fw->records = NULL;
	for (; object; object = next) {
		next = LIST_NEXT(object, link);
		if (object->release)
			object->release(fw, object);
		free(object);
	}
	LIST_INIT(&fw->objects);
	for (enum fw_kind kind = 0; kind < FW_OWN_KINDS; kind++)
		id_table_fini(&fw->tables[kind]);
	fw_objects_init(fw);
}

void *fw_object_new(const struct fw_command *command, enum fw_kind kind, size_t size)
{
	struct firmware *fw = command->fw;
	struct fw_object *object = object_alloc(fw->nic, size, command->why);

	if (!object)
		return NULL;
	if (kind < FW_OWN_KINDS &&
	    object_add(&fw->tables[kind], object, &object->number, command->why)) {
		free(object);
		return NULL;
	}
	object->kind = kind;
	object->owner = command->caller->owner;
	object->uid = command->uid;
	LIST_INSERT_HEAD(&fw->objects, object, link);
	return object;
}

int fw_object_index(const struct fw_command *command, struct fw_object *object)
{
	object->is_indexed = tsearch(object, &command->fw->records, compare_records);
	return object->is_indexed ? 0 : refuse_memory(command->why, "the firmware's record");
}

void fw_object_free(struct firmware *fw, struct fw_object *object)
{
	if (!object)
		return;
	if (object->release)
		object->release(fw, object);
	for (size_t i = 0; i < ARRAY_SIZE(object->uses); i++)
		fw_object_use(&object->uses[i], NULL);
	fw_object_use(&object->buffer_umem, NULL);
	fw_object_use(&object->record_umem, NULL);
	if (object->kind < FW_OWN_KINDS)
		id_table_remove(&fw->tables[object->kind], object->number);
	else if (object->is_indexed)
		tdelete(object, &fw->records, compare_records);
	LIST_REMOVE(object, link);
	free(object);
}

void *fw_object_get(const struct firmware *fw, enum fw_kind kind, uint32_t number)
{
	const struct fw_object key = { .kind = kind, .number = number };
	struct fw_object **found;

	if (kind < FW_OWN_KINDS)
		return id_table_get(&fw->tables[kind], number);
	found = tfind(&key, &fw->records, compare_records);
	return found ? *found : NULL;
}

void *fw_object_find(const struct fw_command *command, enum fw_kind kind, uint32_t number,
		     const char *field)
{
	if (fw_reach(command, kind, number, field))
		return NULL;
	return fw_object_get(command->fw, kind, number);
}

int fw_object_destroy(const struct fw_command *command, enum fw_kind kind, uint32_t number)
{
	struct fw_object *object = fw_object_find(command, kind, number, NULL);

	if (!object || check_unused(kinds[kind].name, number, object->users, command->why))
		return fw_refused(command);
	fw_object_free(command->fw, object);
	return 0;
}

void fw_object_use(struct fw_object **reference, struct fw_object *object)
{
	if (object)
		object->users++;
	if (*reference)
		(*reference)->users--;
	*reference = object;
}
