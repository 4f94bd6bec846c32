/* Dense numbers for objects: QP numbers, key indexes, handles. */
#pragma once

#include "util/base.h"

/*
 * A freed id waits in line behind the other free ones, and is reused only once the table has a
 * reserve of them, so that a stale number usually finds nothing rather than a new object.
 */
struct id_table {
	void **objects;
	uint32_t *next_free;
	uint32_t first, limit; /* ids are first .. first + limit - 1 */
	uint32_t count;	       /* ids in use */
	uint32_t used, capacity;
	uint32_t free_head, free_tail;
};

void id_table_init(struct id_table *table, uint32_t first, uint32_t limit);
void id_table_fini(struct id_table *table);
/* -ENOMEM if id_table_full(), or else if memory runs out. */
int id_table_add(struct id_table *table, void *object, uint32_t *id);
void id_table_remove(struct id_table *table, uint32_t id);
/* The first object whose id is `*id` or higher, and its id; or NULL. */
void *id_table_next(const struct id_table *table, uint32_t *id);

static inline bool id_table_full(const struct id_table *table)
{
	return table->count == table->limit;
}

static inline void *id_table_get(const struct id_table *table, uint32_t id)
{
	return id - table->first < table->used ? table->objects[id - table->first] : NULL;
}

static inline void id_table_replace(struct id_table *table, uint32_t id, void *object)
{
	table->objects[id - table->first] = object;
}

/* The body may remove objects. */
#define ID_TABLE_FOREACH(object, table)                          \
	for (uint32_t slot_ = 0; slot_ < (table)->used; slot_++) \
		for ((object) = (table)->objects[slot_]; (object); (object) = NULL)
