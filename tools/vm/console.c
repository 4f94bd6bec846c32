#include "tools/vm/console.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define LINES_BEFORE_BUG 5
#define LAST_LINES 40

/* How the kernel starts its reports. */
static const char *const bug_starts[] = {
	"WARNING: ",	 "BUG: ",	"kernel BUG at ",    "Oops: ",
	"Kernel panic ", "UBSAN: ",	"watchdog: BUG: ",   "general protection fault",
	"INFO: task ",	 "rcu: INFO: ", "NETDEV WATCHDOG: ",
};

bool console_starts_bug(const char *line)
{
	/* The time, and perhaps the caller, come first. */
	while (line[0] == '[' && strchr(line, ']'))
		line = strchr(line, ']') + 1;
	line += strspn(line, " ");
	for (size_t i = 0; i < ARRAY_SIZE(bug_starts); i++)
		if (!strncmp(line, bug_starts[i], strlen(bug_starts[i])))
			return true;
	return false;
}

static bool is_full(const struct console *console)
{
	return console->has_bug && console->count - console->first_relevant == CONSOLE_LINES;
}

void console_add(struct console *console, const char *bytes, size_t length)
{
	for (size_t i = 0; i < length && !is_full(console); i++) {
		char *line = console->lines[console->count % CONSOLE_LINES];

		/* A guest does not get to send control characters to the user's terminal. */
		if (isprint((unsigned char)bytes[i]) && console->length < CONSOLE_LINE_SIZE - 1)
			line[console->length++] = bytes[i];
		line[console->length] = '\0';
		if (bytes[i] != '\n')
			continue;
		if (!console->has_bug && console_starts_bug(line)) {
			console->has_bug = true;
			console->first_relevant =
				console->count - MIN(console->count, LINES_BEFORE_BUG);
		}
		console->count++;
		console->length = 0;
	}
}

void console_print(const struct console *console)
{
	uint64_t end = console->count + (console->length > 0);
	uint64_t first = console->has_bug ? console->first_relevant : end - MIN(end, LAST_LINES);

	for (uint64_t i = first; i < end; i++)
		fprintf(stderr, "  %s\n", console->lines[i % CONSOLE_LINES]);
}
