/* The last lines of a guest's console, and the first report of a kernel bug among them. */
#pragma once

#include "util/base.h"

#define CONSOLE_LINES 120
#define CONSOLE_LINE_SIZE 256

/* All zeros is an empty console. */
struct console {
	char lines[CONSOLE_LINES][CONSOLE_LINE_SIZE]; /* a ring */
	uint64_t count;				      /* of whole lines */
	size_t length;				      /* of the line after them */
	bool has_bug;
	uint64_t first_relevant; /* with a bug, this line is never overwritten */
};

/* Whether a line of the kernel's log starts the report of a warning, an oops or a hang. */
bool console_starts_bug(const char *line);
void console_add(struct console *console, const char *bytes, size_t length);
/* Prints the bug's report, or else the last lines, on standard error. */
void console_print(const struct console *console);
