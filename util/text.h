/* Strings in buffers of a fixed size. */
#pragma once

#include <stdarg.h>

#include "util/base.h"

/* These add to the string in `text` as much as fits. */
void text_append(char *text, size_t size, const char *format, ...) PRINTF(3, 4);
void text_vappend(char *text, size_t size, const char *format, va_list args) PRINTF(3, 0);
/* Cuts white space off the end, and returns what follows that at the start. */
char *text_trim(char *text);
