/* How full a receiver's buffer is. */
#pragma once

#include "util/base.h"

struct link_backlog {
	uint32_t cost; /* in the units of link_cost() */
	bool is_known; /* if not, there may be more: a socket on another host cannot be seen */
};
