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

static bool grow(struct id_table *table)
{
	uint32_t capacity = MAX(16, 2 * table->capacity);
	void **objects = reallocarray(table->objects, capacity, sizeof(*objects));
	uint32_t *next_free;

	if (!objects)
		return false;
	table->objects = objects;
	next_free = reallocarray(table->next_free, capacity, sizeof(*next_free));
	if (!next_free)
		return false;
	table->next_free = next_free;
	table->capacity = capacity;
	return true;
}

int id_table_add(struct id_table *table, void *object, uint32_t *id)
{
	uint32_t slot, freed = table->used - table->count;
	bool fresh = table->used < table->limit && freed < REUSE_RESERVE;

	if (fresh && table->used == table->capacity)
		fresh = grow(table);
	if (!fresh && !freed)
		return -ENOMEM;
	if (fresh) {
		slot = table->used++;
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

void *id_table_next(const struct id_table *table, uint32_t *id)
{
	for (*id = MAX(*id, table->first); *id - table->first < table->used; ++*id)
		if (id_table_get(table, *id))
			return id_table_get(table, *id);
	return NULL;
}
