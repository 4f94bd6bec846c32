#include "tools/cli/rows.h"

#include <stdlib.h>
#include <string.h>

#include "tools/cli/cli.h"
#include "tools/cli/client.h"

struct rows rows_open(const char *command)
{
	int fd = stream_from_daemon(json_pack("{ss}", "command", command));

	return (struct rows){ .stream = fdopen(fd, "r") };
}

json_t *rows_next(struct rows *rows)
{
	json_t *row = NULL;

	if (!rows->stream)
		return NULL;
	if (getline(&rows->line, &rows->size, rows->stream) > 0)
		row = json_loads(rows->line, JSON_DECODE_ANY, NULL);
	if (json_is_object(row))
		return row;
	if (!json_is_null(row))
		die("%s", row ? json_string_value(row) : "the daemon has gone");
	fclose(rows->stream);
	free(rows->line);
	*rows = (struct rows){ 0 };
	return NULL;
}

void rows_print_json(struct rows *rows)
{
	bool any = false;

	putchar('[');
	for (json_t *row; !ferror(stdout) && (row = rows_next(rows)); any = true) {
		char *text = json_dumps(row, JSON_INDENT(2));

		if (!text)
			die("out of memory");
		if (any)
			putchar(',');
		for (char *rest = text; rest;)
			printf("\n  %s", strsep(&rest, "\n"));
		free(text);
		json_decref(row);
	}
	puts(any ? "\n]" : "]");
}
