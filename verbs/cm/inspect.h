/* What `rnicemu show cm` and `rnicemu trace` see of rdma_cm identifiers. */
#pragma once

#include "verbs/cm/address.h"

struct cm_status {
	uint32_t handle;
	owner_t owner;
	const struct device *dev; /* NULL while its address is a wildcard */
	const char *state;
	struct endpoint_text local, peer; /* empty until they are set */
	uint32_t qpn, dest_qpn;		  /* 0 until they are known */
	uint32_t events_waiting;
};

/* The first id from the handle `first` on. False if there is none. */
bool cm_next_status(const struct cm *cm, uint32_t first, struct cm_status *status);
void cm_trace_event(const struct cm_id *id, enum cm_event_type type, int status);
