#include "tests/soak/footprint.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/memory.h"

#define STILL_TIME (250 * MSEC)

static const struct {
	const char *name;
	uint64_t slack;
} rows[FIGURES] = {
	/* The allocator keeps the pages of its busiest moment. */
	[RESIDENT_KIB] = { "resident-KiB", 2048 },
	/*
	 * Tables of numbers double at each new peak, and keep their size. This is still less than
	 * the smallest chunk, of 32 bytes, for each of 10,000 kills.
	 */
	[HEAP_KIB] = { "heap-KiB", 256 },
	[DESCRIPTORS] = { "descriptors", 0 },
	[THREADS] = { "threads", 0 },
	[MAPPINGS] = { "mappings", 0 },
	[QPS] = { "QPs", 0 },
	[CQS] = { "CQs", 0 },
	[SRQS] = { "SRQs", 0 },
	[KEYS] = { "keys", 0 },
};

static uint64_t count_lines(const char *command)
{
	char *output = emu_shell(NULL, "cd /proc/%d && %s | wc -l", emu_pid(), command);
	uint64_t count = strtoull(output, NULL, 10);

	free(output);
	return count;
}

static struct footprint measure(void)
{
	struct footprint footprint = {};
	uint64_t *figures = footprint.figures;
	json_t *daemon, *nics, *nic, *keys;
	size_t i;

	/* These come first, since `show` is a client too. */
	figures[RESIDENT_KIB] = memory_status(emu_pid(), "VmRSS") / KiB;
	figures[DESCRIPTORS] = count_lines("ls fd");
	figures[THREADS] = count_lines("ls task");
	figures[MAPPINGS] = count_lines("cat maps");
	daemon = emu_json("show daemon --json");
	figures[HEAP_KIB] = number_in(daemon, "heap_bytes") / KiB;
	nics = emu_json("show nics --json");
	json_array_foreach(nics, i, nic) {
		figures[QPS] += number_in(nic, "qps");
		figures[CQS] += number_in(nic, "cqs");
		figures[SRQS] += number_in(nic, "srqs");
	}
	keys = emu_json("show mrs --json");
	figures[KEYS] = json_array_size(keys);
	json_decref(keys);
	json_decref(nics);
	json_decref(daemon);
	return footprint;
}

static bool same_counts(const struct footprint *a, const struct footprint *b)
{
	for (int i = 0; i < FIGURES; i++)
		if (!rows[i].slack && a->figures[i] != b->figures[i])
			return false;
	return true;
}

struct footprint footprint_at_rest(void)
{
	struct footprint last = {};

	for (struct rig_timer timer = rig_timer(rig_patience); rig_tick(&timer);) {
		struct footprint now;

		usleep(STILL_TIME / USEC);
		now = measure();
		if (same_counts(&now, &last))
			return now;
		last = now;
	}
	rig_fail("the daemon does not come to rest");
}

void footprint_print_heading(void)
{
	printf("# round  seconds");
	for (int i = 0; i < FIGURES; i++)
		printf("  %s", rows[i].name);
	printf("\n");
}

void footprint_print(unsigned int round, uint64_t elapsed, const struct footprint *footprint)
{
	printf("# %5u  %7" PRIu64, round, elapsed / SEC);
	for (int i = 0; i < FIGURES; i++)
		printf("  %*" PRIu64, (int)strlen(rows[i].name), footprint->figures[i]);
	printf("\n");
}

void footprint_expect_no_growth(const struct footprint *before, const struct footprint *after)
{
	bool grew = false;

	for (int i = 0; i < FIGURES; i++) {
		if (after->figures[i] <= before->figures[i] + rows[i].slack)
			continue;
		printf("# %s grew from %" PRIu64 " to %" PRIu64 "\n", rows[i].name,
		       before->figures[i], after->figures[i]);
		grew = true;
	}
	ck_assert_msg(!grew, "the daemon has grown");
}
