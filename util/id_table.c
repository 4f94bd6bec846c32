#include "util/id_table.h"

#include <errno.h>
#include <stdlib.h>

#define REUSE_RESERVE 256

void id_table_init(struct id_table *table, uint32_t first, uint32_t limit)
{
	*table = (struct id_table){ .first = first, .limit = limit };
}

void id_table_fini(struct id_table *table)
{
	free(table->objects);
	free(table->next_free);
}

static uint32_t take_fresh_slot(struct id_table *table)
{
	if (table->used == table->capacity) {
		table->capacity = MAX(16, 2 * table->capacity);
		table->objects = xreallocarray(table->objects, table->capacity, sizeof(void *));
		table->next_free =
			xreallocarray(table->next_free, table->capacity, sizeof(uint32_t));
	}
	return table->used++;
}

int id_table_add(struct id_table *table, void *object, uint32_t *id)
{
	uint32_t slot;

	if (table->count == table->limit)
		return -ENOMEM;
	if (table->used < table->limit && table->used - table->count < REUSE_RESERVE) {
		slot = take_fresh_slot(table);
	} else {
		slot = table->free_head;
		table->free_head = table->next_free[slot];
	}
	table->objects[slot] = object;
	table->count++;
	*id = table->first + slot;
	return 0;
}

void id_table_remove(struct id_table *table, uint32_t id)
{
	uint32_t slot = id - table->first;

	if (table->count == table->used)
		table->free_head = slot;
	else
		table->next_free[table->free_tail] = slot;
	table->free_tail = slot;
	table->next_free[slot] = slot;
	table->objects[slot] = NULL;
	table->count--;
}
