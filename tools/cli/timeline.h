/* Trace events in Chrome's JSON format, which Perfetto shows as a timeline. */
#pragma once

#include "emu/control/tracer.h"

struct timeline;

struct timeline *timeline_begin(FILE *out);
/* `time` is in nanoseconds since the start; `point` and `nic` are the record's, by name. */
void timeline_add(struct timeline *timeline, const struct trace_record *record, uint64_t time,
		  const char *point, const char *nic, const char *text);
void timeline_add_gap(struct timeline *timeline, uint64_t time, uint64_t lost);
/* Completes the JSON, and frees the timeline. */
void timeline_end(struct timeline *timeline);
