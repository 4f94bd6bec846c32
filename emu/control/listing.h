/*
 * Streams a row for each object of one kind, as fast as the reader takes them. Each row is a line
 * of JSON. A last line is null, or a string that says why the rows end early.
 */
#pragma once

#include "emu/control/control.h"

struct machine;

/* Adds to `row` with the NIC locked, and returns the object's owner. */
typedef owner_t row_describer(json_t *row, const struct machine *machine, uint32_t number);

/* For a control_stream. Objects that come or go meanwhile may be left out; the rest come once. */
int listing_start(struct daemon *daemon, enum nic_object kind, row_describer *describe,
		  struct refusal *why);
/* Ends those that are under way. */
void listings_end(struct daemon *daemon);
