#include "hw/mlx5/fw/objects.h"

#include <stdlib.h>

#include "hw/core/cq.h"
#include "hw/core/objects.h"
#include "hw/core/qp.h"
#include "hw/mlx5/fw/commands.h"

#define MAX_ETHERNET_OBJECTS (1U << LOG_MAX_ETHERNET_OBJECTS)
/* A doorbell names an SQ as it names a QP, so SQs take numbers that no QP reaches. */
#define FIRST_SQ (QUEUE_NUMBERS - 2 * MAX_ETHERNET_OBJECTS)
#define FIRST_RQ (FIRST_SQ - MAX_ETHERNET_OBJECTS)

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
	[FW_CQ] = { .name = "CQ" },
	[FW_QP] = { .name = "QP" },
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

void fw_objects_clear(struct firmware *fw)
{
	struct fw_object *object = LIST_FIRST(&fw->objects), *next;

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
	LIST_INSERT_HEAD(&fw->objects, object, link);
	return object;
}

void fw_object_free(struct firmware *fw, struct fw_object *object)
{
	if (object->release)
		object->release(fw, object);
	for (size_t i = 0; i < ARRAY_SIZE(object->uses); i++)
		fw_object_use(&object->uses[i], NULL);
	if (object->kind < FW_OWN_KINDS)
		id_table_remove(&fw->tables[object->kind], object->number);
	LIST_REMOVE(object, link);
	free(object);
}

void *fw_object_get(const struct firmware *fw, enum fw_kind kind, uint32_t number)
{
	if (kind == FW_CQ) {
		const struct cq *cq = id_table_get(&fw->nic->cqs, number);

		return cq ? cq->cookie : NULL;
	}
	if (kind == FW_QP) {
		const struct qp *qp = id_table_get(&fw->nic->qps, number);

		return qp ? qp->cookie : NULL;
	}
	return id_table_get(&fw->tables[kind], number);
}

void *fw_object_find(const struct fw_command *command, enum fw_kind kind, uint32_t number)
{
	void *object = fw_object_get(command->fw, kind, number);

	if (!object)
		refuse(command->why, "no-such-object", EINVAL, "there is no %s %#x",
		       kinds[kind].name, number);
	return object;
}

void *fw_object_find_unused(const struct fw_command *command, enum fw_kind kind, uint32_t number)
{
	struct fw_object *object = fw_object_find(command, kind, number);

	if (!object || check_unused(kinds[kind].name, number, object->users, command->why))
		return NULL;
	return object;
}

int fw_object_destroy(const struct fw_command *command, enum fw_kind kind, uint32_t number)
{
	struct fw_object *object = fw_object_find_unused(command, kind, number);

	if (!object)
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
