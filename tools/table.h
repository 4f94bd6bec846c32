/* Prints the daemon's answers, for people or for programs. */
#pragma once

#include <jansson.h>
#include <stdio.h>

enum cell_format {
	CELL_PLAIN,
	CELL_HEX,
	CELL_SIZE, /* "2 MiB" */
	CELL_NOTE, /* long text: "title: text" on a line of its own under the row, unless null */
};

struct column {
	const char *title; /* NULL ends a list of columns */
	const char *key;
	enum cell_format format; /* strings are printed as they are */
};

/* `rows` is an array of objects. A null or missing value prints as "-". */
void print_table(FILE *out, const struct column *columns, const json_t *rows);
/* On standard output. */
void print_json(const json_t *value);
