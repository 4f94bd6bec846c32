/* rnicemu translate and rnicemu pgsz, and the table of rnicemu show mrs. */
#pragma once

#include "tools/cli/cli.h"
#include "tools/cli/table.h"

subcommand cmd_translate, cmd_pgsz;

extern const struct column mr_columns[];
