/* What Linux's drivers tell upper layers about fast registration, for page_list= and --ulp. */
#pragma once

#include "util/base.h"

struct driver_limits {
	const char *name;
	uint32_t page_list;
	uint32_t max_sge_rd;
	uint32_t max_map_per_fmr; /* 0: it reports none */
	bool gaps;
	bool assumed; /* firmware decides, or the driver reports nothing */
};

/* Ends with a NULL name. */
extern const struct driver_limits driver_limits[];
