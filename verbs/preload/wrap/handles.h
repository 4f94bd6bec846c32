/*
 * The handle that the kernel gave each queue. The program can overwrite the copy in the queue's
 * struct, and on a card posting, arming and polling go on working when it does.
 */
#pragma once

#include "verbs/preload/doorbell_page.h"

struct handle_table {
	_Atomic uint32_t end; /* past the highest handle so far */
	const void *_Atomic objects[HANDLE_LIMIT];
};

/* A handle past the limit is ignored. */
void handle_set(struct handle_table *table, uint32_t handle, const void *object);
/* HANDLE_LIMIT if the table does not have the object. `claimed` is what its struct says. */
uint32_t handle_find(const struct handle_table *table, const void *object, uint32_t claimed);
/* The same, and removes the object. */
uint32_t handle_take(struct handle_table *table, const void *object, uint32_t claimed);

/* Always below the limit. An object that was made behind our back is taken at its word. */
static inline uint32_t handle_of(const struct handle_table *table, const void *object,
				 uint32_t claimed)
{
	uint32_t handle;

	if (claimed < HANDLE_LIMIT && table->objects[claimed] == object)
		return claimed;
	handle = handle_find(table, object, claimed);
	return handle < HANDLE_LIMIT ? handle : claimed % HANDLE_LIMIT;
}
