/* What `rnicemu show mrs` and `rnicemu translate` see of a NIC's keys. */
#pragma once

#include "emu/control/control.h"
#include "verbs/mem/pgsz.h"

/* The second takes "key" and "address" as text, and optionally "nic". */
control_handler control_mrs, control_translate;

/* Adds sg_entries, page_size, mtt_entries, table_size and the reason for them to `row`. */
void describe_pgsz(json_t *row, const struct pgsz *pgsz, const struct model *model);
