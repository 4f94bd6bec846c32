/* The commands of the rnicemu tool, which arrive as JSON. */
#pragma once

#include "emu/daemon.h"

/* On the control thread. Returns a descriptor from which the client reads the answer. */
int control_request(struct daemon *daemon, const char *json);
