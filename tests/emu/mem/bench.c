/* How registration scales, and what the preload adds to free() and munmap(). */
#include <dlfcn.h>
#include <stdlib.h>

#include "tests/support/memory.h"
#include "util/parse.h"

static const struct {
	size_t regions, size;
} loads[] = {
	{ 10000, PAGE },       { 100000, PAGE },  { 10000, 256 * KiB },
	{ 100000, 256 * KiB }, { 1, 1600 * MiB }, { 1, 16 * GiB },
};

START_TEST(registration)
{
	struct rig_pair pair = start_pair("mlx5 --quiet");
	size_t regions = loads[_i].regions, size = loads[_i].size;
	uint8_t *data = fresh_pages(regions * size);
	double memory = (double)memory_status(emu_pid(), "VmHWM");
	uint64_t start = monotonic_now(), time;

	for (size_t i = 0; i < regions; i++)
		register_memory(pair, data + i * size, size, RIG_ACCESS);
	time = monotonic_now() - start;
	memory = (double)memory_status(emu_pid(), "VmHWM") - memory;
	printf("# %zu x %s: %.1f us and %.0f bytes a region, %.1f bytes a page\n", regions,
	       format_size(size).text, (double)time / USEC / regions, memory / regions,
	       memory * PAGE / (regions * size));
	fflush(stdout);
}
END_TEST

static double time_frees(void (*release)(void *))
{
	enum {
		ROUNDS = 1000000
	};
	uint64_t start = monotonic_now();

	for (int i = 0; i < ROUNDS; i++)
		release(malloc(64));
	return (double)(monotonic_now() - start) / ROUNDS;
}

static double time_unmaps(int (*unmap)(void *, size_t))
{
	enum {
		ROUNDS = 20000
	};
	uint64_t start = monotonic_now();

	for (int i = 0; i < ROUNDS; i++)
		unmap(mmap(NULL, 64 * KiB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		      64 * KiB);
	return (double)(monotonic_now() - start) / ROUNDS;
}

START_TEST(wrappers)
{
	void *libc = dlopen("libc.so.6", RTLD_NOW);
	double best[4] = { 1e9, 1e9, 1e9, 1e9 };

	register_memory(start_pair("mlx5"), malloc(64), 64, RIG_ACCESS);
	for (int round = 0; round < 9; round++) {
		double times[] = { time_frees(dlsym(RTLD_DEFAULT, "free")),
				   time_frees(dlsym(libc, "free")), time_unmaps(munmap),
				   time_unmaps(dlsym(libc, "munmap")) };

		for (size_t i = 0; i < ARRAY_SIZE(times); i++)
			best[i] = MIN(best[i], times[i]);
	}
	printf("# malloc and free: %.1f ns, and %.1f ns past the preload\n", best[0], best[1]);
	printf("# mmap and munmap: %.0f ns, and %.0f ns past the preload\n", best[2], best[3]);
	fflush(stdout);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("bench");

	ADD_ROWS(suite, registration, loads);
	ADD_TEST(suite, wrappers);
	return suite;
}
