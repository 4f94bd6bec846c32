/* What the uverbs front end adds to the device's own account of a key. */
#pragma once

#include "emu/control/keys.h"
#include "verbs/mem/pgsz.h"

extern const struct key_details region_details;

/* Adds sg_entries, page_size, mtt_entries, table_size and the reason for them to `row`. */
void describe_pgsz(json_t *row, const struct pgsz *pgsz, const struct model *model);
