/* Carries trace events to the readers that asked for them. */
#pragma once

#include "emu/control/control.h"
#include "hw/host.h"

#define TRACE_TEXT_MAX 4096

/* A reader's stream is a series of these, each followed by `length` bytes of text. */
struct trace_record {
	uint64_t time;
	uint64_t lost; /* if not 0, the record says only that this many events were dropped here */
	uint32_t nic;  /* its place among the daemon's NICs */
	uint32_t pid;
	uint32_t qpn, index;
	uint32_t length;
	uint16_t point;
	uint16_t is_recv;
};

struct tracer *tracer_new(struct daemon *daemon);
void tracer_free(struct tracer *tracer);
/* From any thread, under the NIC's lock. It never waits for a reader. */
void tracer_record(struct tracer *tracer, unsigned int nic_index, const struct trace_event *event);

/*
 * The request may have the filters "nic", "pid" and "qpn". Returns a socket; a reader that shuts
 * down its sending side gets the events so far, and then the end of the stream.
 */
control_stream tracer_add_reader;
