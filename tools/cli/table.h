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
/* For a table that comes in parts, whose columns widen as they must. The caller frees it. */
struct table *table_new(const struct column *columns);
void print_table_part(FILE *out, struct table *table, const json_t *rows);
/* A column for each object, headed by its `title_key`, and a row for each other key. */
void print_sideways(FILE *out, const json_t *objects, const char *title_key, const char *corner);
/* Text that a client may have chosen: control characters show as '?', and lines get `indent`. */
void print_text(FILE *out, const char *text, int indent);
/* On standard output. */
void print_json(const json_t *value);
