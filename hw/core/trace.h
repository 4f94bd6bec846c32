/* The steps of a request through the NIC, reported while somebody listens. */
#pragma once

#include "hw/host.h"

struct packet;
struct qp;

void trace_emit(const struct qp *qp, struct trace_event event, const char *format, ...)
	PRINTF(3, 4);

void trace_packet(const struct qp *qp, enum trace_point point, const struct packet *packet);

/* The arguments are not evaluated while tracing is off. */
#define trace(qp, where, ...)                                                                  \
	do {                                                                                   \
		if (unlikely((qp)->nic->tracing))                                              \
			trace_emit(qp, (struct trace_event){ .point = (where) }, __VA_ARGS__); \
	} while (0)
