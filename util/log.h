/* The daemon's log, on its standard error. */
#pragma once

#include "util/base.h"

/* From here to log_stop() a thread does the writing, so that log_line() never waits. */
void log_start(void);
void log_stop(void);
/* Lines that a stalled reader leaves no room for are counted and dropped. */
void log_line(const char *format, ...) PRINTF(1, 2);
/* A line that must be seen even where the log is not: the latest is kept. */
void log_alert(const char *format, ...) PRINTF(1, 2);
/* NULL if there has been none. For use after log_stop(). */
const char *log_last_alert(void);
