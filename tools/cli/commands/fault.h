/* `rnicemu fault`: adds, clears or lists the fault rules of a running daemon. */
#pragma once

#include "tools/cli/cli.h"

subcommand fault_main;
