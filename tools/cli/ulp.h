/* The largest I/O that the kernel's upper-layer protocols make of a page-list limit. */
#pragma once

#include "hw/model.h"
#include "tools/cli/table.h"

extern const struct column ulp_columns[];

/* One row of `rnicemu models --ulp`. */
json_t *ulp_describe(const struct model *model);
/* Appends a row for each driver that page_list= can name. */
void ulp_add_drivers(json_t *rows);
