/* The containers and parsers that the NIC is built on. */
#include <errno.h>

#include "tests/support/test.h"
#include "util/fair_queue.h"
#include "util/id_table.h"
#include "util/parse.h"
#include "util/timer.h"

START_TEST(ids_are_unique_and_all_can_be_had)
{
	enum {
		FIRST = 8,
		LIMIT = 600
	};
	static char objects[LIMIT];
	void *model[LIMIT] = { 0 };
	struct id_table table;
	uint64_t seed = 1;
	uint32_t count = 0, id;

	id_table_init(&table, FIRST, LIMIT);
	for (int step = 0; step < 50000; step++) {
		uint32_t slot = random_next(&seed) % LIMIT;
		bool filling = step / 5000 % 2 == 0;

		ck_assert_ptr_eq(id_table_get(&table, FIRST + slot), model[slot]);
		if (model[slot] && !(filling && random_next(&seed) % 4)) {
			id_table_remove(&table, FIRST + slot);
			model[slot] = NULL;
			count--;
		} else if (count == LIMIT) {
			ck_assert_int_eq(id_table_add(&table, objects, &id), -ENOMEM);
		} else if (filling) {
			ck_assert_int_eq(id_table_add(&table, &objects[slot], &id), 0);
			ck_assert_ptr_null(model[id - FIRST]);
			model[id - FIRST] = &objects[slot];
			count++;
		}
	}
	ck_assert_ptr_null(id_table_get(&table, FIRST - 1));
	ck_assert_ptr_null(id_table_get(&table, FIRST + LIMIT));
	id_table_fini(&table);
}
END_TEST

static uint64_t last_due;
static int expirations;

static void record(struct timer *timer)
{
	ck_assert_uint_ge(timer->due, last_due);
	last_due = timer->due;
	expirations++;
}

START_TEST(timers_expire_in_order_unless_stopped)
{
	static struct timer all[500];
	struct timers timers = { 0 };
	uint64_t seed = 2;
	int running = 0;

	for (int step = 0; step < 5000; step++) {
		struct timer *timer = &all[random_next(&seed) % ARRAY_SIZE(all)];

		timer->expired = record;
		running -= timer_running(timer);
		if (random_next(&seed) % 4)
			timer_start(&timers, timer, random_next(&seed) % 1000);
		else
			timer_stop(&timers, timer);
		running += timer_running(timer);
	}
	timers_expire(&timers, 500);
	ck_assert_uint_gt(timers_next(&timers), 500);
	ck_assert_uint_le(last_due, 500);
	timers_expire(&timers, 1000);
	ck_assert_int_eq(expirations, running);
	ck_assert_uint_eq(timers_next(&timers), NEVER);
}
END_TEST

static const struct {
	const char *text;
	bool valid;
	uint64_t bytes;
} sizes[] = {
	{ "0", true, 0 },	   { "010", true, 10 },
	{ "0x1b", true, 27 },	   { "4k", true, 4096 },
	{ "2MiB", true, 2097152 }, { "1GB", true, 1073741824 },
	{ "", false, 0 },	   { "-1", false, 0 },
	{ " 1", false, 0 },	   { "1.5M", false, 0 },
	{ "4KK", false, 0 },	   { "0x", false, 0 },
	{ "16777216T", false, 0 }, { "18446744073709551616", false, 0 },
};

START_TEST(a_size_is_read_whole_or_refused)
{
	uint64_t bytes;

	ck_assert(parse_size(sizes[_i].text, &bytes) == sizes[_i].valid);
	if (sizes[_i].valid)
		ck_assert_uint_eq(bytes, sizes[_i].bytes);
}
END_TEST

START_TEST(owners_take_turns_and_each_keeps_its_order)
{
	static const uint64_t owners[] = { 1, 1, 1, 1, 2, 3, 2 };
	static const size_t served[] = { 0, 4, 5, 2, 6, 3 };
	struct fair_entry entries[ARRAY_SIZE(owners)] = { 0 };
	struct fair_queue queue;

	fair_queue_init(&queue);
	for (size_t i = 0; i < ARRAY_SIZE(owners); i++)
		fair_queue_add(&queue, &entries[i], owners[i]);
	fair_queue_add(&queue, &entries[0], owners[0]);
	fair_queue_remove(&queue, &entries[1]);
	for (size_t i = 0; i < ARRAY_SIZE(served); i++) {
		ck_assert_ptr_eq(fair_queue_first(&queue), &entries[served[i]]);
		fair_queue_remove(&queue, &entries[served[i]]);
	}
	ck_assert_ptr_null(fair_queue_first(&queue));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("util");

	ADD_TEST(suite, ids_are_unique_and_all_can_be_had);
	ADD_TEST(suite, timers_expire_in_order_unless_stopped);
	ADD_TEST(suite, owners_take_turns_and_each_keeps_its_order);
	ADD_ROWS(suite, a_size_is_read_whole_or_refused, sizes);
	return suite;
}
