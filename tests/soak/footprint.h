/* What the daemon holds. */
#pragma once

#include <stdint.h>

enum figure {
	RESIDENT_KIB,
	HEAP_KIB,
	DESCRIPTORS,
	THREADS,
	MAPPINGS,
	QPS,
	CQS,
	SRQS,
	KEYS,
	FIGURES,
};

struct footprint {
	uint64_t figures[FIGURES];
};

/* Waits until the figures stand still, since the daemon cleans up after a client in its own time.
 */
struct footprint footprint_at_rest(void);
void footprint_print_heading(void);
void footprint_print(unsigned int round, uint64_t elapsed, const struct footprint *footprint);
void footprint_expect_no_growth(const struct footprint *before, const struct footprint *after);
