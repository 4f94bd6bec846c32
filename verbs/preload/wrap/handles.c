#include "verbs/preload/wrap/handles.h"

void handle_set(struct handle_table *table, uint32_t handle, const void *object)
{
	uint32_t end = table->end;

	if (handle >= HANDLE_LIMIT)
		return;
	table->objects[handle] = object;
	while (end <= handle && !atomic_compare_exchange_weak(&table->end, &end, handle + 1))
		;
}

uint32_t handle_find(const struct handle_table *table, const void *object, uint32_t claimed)
{
	if (claimed < HANDLE_LIMIT && table->objects[claimed] == object)
		return claimed;
	for (uint32_t handle = 0; handle < table->end; handle++)
		if (table->objects[handle] == object)
			return handle;
	return HANDLE_LIMIT;
}

uint32_t handle_take(struct handle_table *table, const void *object, uint32_t claimed)
{
	uint32_t handle = handle_find(table, object, claimed);

	handle_set(table, handle, NULL);
	return handle;
}
