/* Writing to a file whose reader may stall, from a thread that must be able to end. */
#pragma once

#include "util/base.h"

#define STALLED_SECONDS 5

/*
 * Writes it all, however long that takes. But once `*closing` is set, it gives up with -ETIMEDOUT
 * on a reader that takes nothing for STALLED_SECONDS.
 */
int write_all(int fd, const void *data, size_t length, const _Atomic bool *closing);
/* For the errno that write_all() gave. */
const char *write_error_text(int err);
