/* The daemon's log, on its standard error. */
#pragma once

#include "util/base.h"

/* From here to log_stop() a thread does the writing, so that log_line() never waits. */
void log_start(void);
void log_stop(void);
/* Lines that a stalled reader leaves no room for are counted and dropped. */
void log_line(const char *format, ...) PRINTF(1, 2);
/* A line that must be seen even where the log is not. */
void log_alert(const char *format, ...) PRINTF(1, 2);

struct log_alerts {
	char text[2048];
};

/* The alerts so far, and any failure of the log itself, as one line; or an empty text. */
struct log_alerts log_alerts(void);
