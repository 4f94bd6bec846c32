#include "hw/counters.h"

#define COUNTER_NAME(name) #name,

const char *const counter_names[COUNTER_COUNT] = { PORT_COUNTERS(COUNTER_NAME)
							   HW_COUNTERS(COUNTER_NAME) };
