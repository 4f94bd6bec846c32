/* The control command behind `rnicemu fault`. */
#pragma once

#include "emu/control/control.h"

/*
 * Takes "rules", an array of strings, or "clear". Answers with "seed", as a string, and "rules":
 * those in force afterwards.
 */
control_handler control_fault;
