/* rnicemu translate and rnicemu pgsz, and the table of rnicemu show mrs. */
#pragma once

#include "tools/cli/cli.h"
#include "tools/cli/table.h"

subcommand translate_main, pgsz_main;

extern const struct column mr_columns[];
