/* Carries trace events to the readers that asked for them. */
#pragma once

#include "emu/daemon.h"
#include "hw/trace.h"

struct tracer *tracer_new(struct daemon *daemon);
void tracer_free(struct tracer *tracer);
/* From any thread, under the NIC's lock. It never waits for a reader. */
void tracer_record(struct tracer *tracer, const struct nic *nic, const struct trace_event *event);
