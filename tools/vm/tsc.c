#include "tools/vm/tsc.h"

#include <unistd.h>

#include "util/base.h"

#define READING_TRIES 16
#define INTERVAL_US 10000

struct reading {
	uint64_t ticks, time;
};

static uint64_t read_tsc(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 0; /* no guest boots here */
#endif
}

/* The quickest try is one that nothing has interrupted. */
static struct reading read_both_clocks(void)
{
	struct reading best = { 0 };
	uint64_t shortest = UINT64_MAX;

	for (int i = 0; i < READING_TRIES; i++) {
		uint64_t before = monotonic_now(), ticks = read_tsc(),
			 took = monotonic_now() - before;

		if (took < shortest) {
			shortest = took;
			best = (struct reading){ ticks, before + took / 2 };
		}
	}
	return best;
}

uint64_t tsc_khz(void)
{
	struct reading start = read_both_clocks(), end;

	usleep(INTERVAL_US);
	end = read_both_clocks();
	return (uint64_t)((double)(end.ticks - start.ticks) * MSEC /
			  (double)(end.time - start.time));
}
